/* Names and writes the output files. */
#include "tools/driver/emit.h"

#include "backend/c/c.h"
#include "backend/llvm/llvm.h"
#include "ir/support/path.h"

extern const char nncc_model_header[], nncc_pool_source[]; /* the text of runtime/; see cmake/Embed.cmake */

#define AT(member) offsetof(EmitOptions, member)

const Flag emit_flags[] = {
    {"emit-obj", FLAG_SWITCH, AT(object), NULL, "write NAME.o and NAME.h", 0},
    {"emit-c", FLAG_SWITCH, AT(c), NULL, "write NAME.c and NAME.h", 0},
    {"emit-shared", FLAG_SWITCH, AT(shared), NULL, "write NAME.so and NAME.h, linked by $CC or cc", 0},
    {"emit-llvm", FLAG_SWITCH, AT(llvm), NULL, "write NAME.ll", 0},
    {"emit-asm", FLAG_SWITCH, AT(assembly), NULL, "write NAME.s", 0},
    {"o", FLAG_TEXT, AT(path), "PATH", "the main output; the others go beside it", 0},
    {0},
};

const Flag target_flags[] = {
    {"name", FLAG_TEXT, offsetof(CompileOptions, codegen.name), "NAME",
     "the C prefix; by default the model's file name", 0},
    {"target", FLAG_TEXT, offsetof(CompileOptions, target.triple), "TRIPLE", "as in LLVM; by default this machine", 0},
    {"float-abi", FLAG_TEXT, offsetof(CompileOptions, target.float_abi), "soft|softfp|hard",
     "how floats are computed and passed, as in gcc", 0},
    {"mabi", FLAG_TEXT, offsetof(CompileOptions, target.abi), "ABI", "the calling convention, such as ilp32f", 0},
    {"relocation-model", FLAG_TEXT, offsetof(CompileOptions, target.relocation), "static|pic",
     "by default pic with an operating system, else static", 0},
    {0},
};

static int output_count(const EmitOptions *o)
{
    return o->object + o->c + o->shared + o->llvm + o->assembly;
}

bool emits_anything(const EmitOptions *options)
{
    return output_count(options) > 0;
}

static const char *path_beside(const Module *m, const EmitOptions *options, const char *extension)
{
    return path_with_extension(m->arena, options->path ? options->path : m->options.name, extension);
}

/* With several outputs, -o gives their folder and stem. */
static const char *main_path(const Module *m, const EmitOptions *options, const char *extension)
{
    return options->path && output_count(options) == 1 ? options->path : path_beside(m, options, extension);
}

static bool emit_llvm(Outputs *outputs, const Module *m, const char *path, LlvmOutput kind, Error *err)
{
    FILE *out = output_open(outputs, path, err);
    return out && llvm_emit(out, m, kind, err);
}

static bool emit_c(Outputs *outputs, const Module *m, const EmitOptions *options, Error *err)
{
    Arena *arena = m->arena;
    const char *header = path_file_name(path_beside(m, options, ".h"));
    if (strpbrk(header, "\"\\\n?"))
        return fail(err, "C cannot include a file named '%s'", header);
    const char *weights = c_needs_weights_file(m) ? path_beside(m, options, ".weights.bin") : NULL;
    FILE *out = output_open(outputs, main_path(m, options, ".c"), err);
    FILE *data = out && weights ? output_open(outputs, weights, err) : NULL;
    if (err->failed)
        return false;
    if (data) {
        write_weights(data, m->program);
        weights = path_join(arena, path_resolve(arena, path_folder(arena, weights)), path_file_name(weights));
    }
    c_print_module(out, m, header, weights);
    return true;
}

static bool write_text(Outputs *outputs, const char *path, const char *text, Error *err)
{
    FILE *out = output_open(outputs, path, err);
    return out && fputs(text, out) >= 0;
}

static bool emit_shared(Outputs *outputs, const Module *m, const char *path, Error *err)
{
    Arena *arena = m->arena;
    const char *folder = temporary_folder(arena, err);
    const char *library = folder ? output_reserve(outputs, path, err) : NULL;
    if (!library)
        return false;
    Outputs parts = {.arena = arena};
    Strings command = c_compiler(arena);
    const char *object = path_join(arena, folder, "model.o");
    const char *pool = path_join(arena, folder, "pool.c");
    const char *words[] = {"-shared", "-o", library, object, "-lm", "-O2", "-fPIC", "-pthread", pool};
    for (int i = 0; i < (m->options.threads ? COUNT_OF(words) : 5); i++)
        PUSH(arena, command, words[i]);
    if (!emit_llvm(&parts, m, object, LLVM_OBJECT, err) || !write_text(&parts, pool, nncc_pool_source, err) ||
        !write_text(&parts, path_join(arena, folder, "nncc_model.h"), nncc_model_header, err) ||
        !outputs_commit(&parts, err))
        return false;
    return run_program(arena, command, err) ||
           fail_note(err, "-emit-shared links with $CC or cc; -emit-obj needs no compiler");
}

bool emit_files(Outputs *outputs, const Module *m, const EmitOptions *o, Error *err)
{
    bool ok = (!o->object || emit_llvm(outputs, m, main_path(m, o, ".o"), LLVM_OBJECT, err)) &&
              (!o->llvm || emit_llvm(outputs, m, main_path(m, o, ".ll"), LLVM_IR, err)) &&
              (!o->assembly || emit_llvm(outputs, m, main_path(m, o, ".s"), LLVM_ASSEMBLY, err)) &&
              (!o->c || emit_c(outputs, m, o, err)) &&
              (!o->shared || emit_shared(outputs, m, main_path(m, o, ".so"), err));
    FILE *header = ok && (o->object || o->c || o->shared) ? output_open(outputs, path_beside(m, o, ".h"), err) : NULL;
    if (header)
        print_header(header, m);
    return !err->failed;
}
