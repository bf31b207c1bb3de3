/* A shared library holds the model's object and, with -threads, the thread pool. */
#include "ir/support/path.h"
#include "tools/driver/emit.h"

/* The text of runtime/; see cmake/Embed.cmake. */
extern const char nncc_model_header[], nncc_pool_source[];

/* A linker rejects an object for another processor, but not one for another system: GNU ld turns a Windows object
 * into a Linux library without the model in it. So the C compiler must show whose it is, by a predefined macro. */
static void print_system_check(FILE *out, const Target *target)
{
    static const struct {
        const char *in_triple, *macro;
    } systems[] = {
        {"windows", "_WIN32"},    {"mingw", "_WIN32"},        {"apple", "__APPLE__"},
        {"darwin", "__APPLE__"},  {"android", "__ANDROID__"}, {"freebsd", "__FreeBSD__"},
        {"netbsd", "__NetBSD__"}, {"openbsd", "__OpenBSD__"}, {"linux", "__linux__"},
    };
    for (int i = 0; i < COUNT_OF(systems); i++)
        if (strstr(target->triple, systems[i].in_triple))
            fprintf(out, "#ifndef %s\n#error \"this C compiler is not for %s\"\n#endif\n", systems[i].macro,
                    systems[i].in_triple);
}

static bool write_support(Outputs *parts, const Module *m, const char *path, Error *err)
{
    FILE *header = output_open(parts, path_join(m->arena, path_folder(m->arena, path), "nncc_model.h"), err);
    FILE *source = header ? output_open(parts, path, err) : NULL;
    if (!source)
        return false;
    fputs(nncc_model_header, header);
    print_system_check(source, m->options.target);
    fputs(m->options.threads ? nncc_pool_source : "#include \"nncc_model.h\"\n", source);
    return true;
}

/* A DLL and a Mach-O library record their own name, by which programs then look for them. The linker would take that
 * of the temporary file that it writes. Adds the arguments that say otherwise. */
static bool name_library(Outputs *parts, const Target *target, const char *folder, const char *name, Strings *command,
                         Error *err)
{
    Arena *arena = parts->arena;
    if (strstr(target->triple, "windows")) {
        const char *path = path_join(arena, folder, "library.def");
        FILE *definition = output_open(parts, path, err);
        if (definition)
            fprintf(definition, "LIBRARY \"%s\"\n", name);
        PUSH(arena, *command, path);
    } else if (!target_is_elf(target) && target->arch != ARCH_WASM32) {
        PUSH(arena, *command, "-install_name");
        PUSH(arena, *command, arena_printf(arena, "@rpath/%s", name));
    }
    return !err->failed;
}

bool emit_shared(Outputs *outputs, const Module *m, const char *path, Error *err)
{
    Arena *arena = m->arena;
    const Target *target = m->options.target;
    if (target->is_static) {
        fail(err, "a shared library needs position-independent code and an operating system");
        return fail_note(err, "use -emit-obj, or -relocation-model=pic");
    }
    const char *folder = temporary_folder(arena, err);
    const char *library = folder ? output_reserve(outputs, path, err) : NULL;
    if (!library)
        return false;
    Outputs parts = {.arena = arena};
    const char *object = path_join(arena, folder, "model.o");
    const char *support = path_join(arena, folder, "support.c");
    Strings command = c_compiler(arena);
    if (!emit_llvm(&parts, m, object, LLVM_OBJECT, err) || !write_support(&parts, m, support, err) ||
        !name_library(&parts, target, folder, path_file_name(path), &command, err) || !outputs_commit(&parts, err))
        return false;

    const char *words[] = {"-shared", "-O2", "-fPIC", "-o", library, object, support, "-lm"};
    for (int i = 0; i < COUNT_OF(words); i++)
        PUSH(arena, command, words[i]);
    if (m->options.threads)
        PUSH(arena, command, "-pthread");
    return run_program(arena, command, err) ||
           fail_note(err, "-emit-shared links with $CC or cc, which must be a C compiler for %s; -emit-obj needs none",
                     target->triple);
}
