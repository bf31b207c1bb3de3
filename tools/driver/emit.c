/* Names and writes the output files. */
#include "tools/driver/emit.h"

#include <ctype.h>

#include "backend/c/c.h"
#include "ir/support/path.h"

#define AT(member) offsetof(EmitOptions, member)

const Flag emit_flags[] = {
    {"emit-obj", FLAG_SWITCH, AT(object), NULL, "write NAME.o and NAME.h", 0},
    {"emit-c", FLAG_SWITCH, AT(c), NULL, "write NAME.c and NAME.h", 0},
    {"emit-shared", FLAG_SWITCH, AT(shared), NULL, "write NAME.so and NAME.h, linked by $CC or cc", 0},
    {"emit-llvm", FLAG_SWITCH, AT(llvm), NULL, "write NAME.ll", 0},
    {"emit-asm", FLAG_SWITCH, AT(assembly), NULL, "write NAME.s", 0},
    {"o", FLAG_TEXT, AT(path), "PATH", "the main output, with the others beside it; or a folder/", 0},
    {"depfile", FLAG_TEXT, AT(depfile), "FILE", "write a rule for Make or Ninja that lists the files read", 0},
    {0},
};

const Flag target_flags[] = {
    {"name", FLAG_TEXT, offsetof(CompileOptions, codegen.name), "NAME",
     "the C prefix; by default the model's file name", 0},
    {"weights", FLAG_CHOICE, offsetof(CompileOptions, codegen.separate_weights), "embedded|separate",
     "in the code (the default), or in NAME.weights", 0},
    {"self-test", FLAG_SWITCH, offsetof(CompileOptions, codegen.self_test), NULL,
     "add NAME_self_test, which checks the weights and a few runs", 0},
    {"iso-c", FLAG_SWITCH, offsetof(CompileOptions, codegen.iso_c), NULL, "with -emit-c: strict scalar C99", 0},
    {"target", FLAG_TEXT, offsetof(CompileOptions, target.triple), "TRIPLE", "as in LLVM; by default this machine", 0},
    {"float-abi", FLAG_TEXT, offsetof(CompileOptions, target.float_abi), "soft|softfp|hard",
     "how floats are computed and passed, as in gcc", 0},
    {"mabi", FLAG_TEXT, offsetof(CompileOptions, target.abi), "ABI", "the calling convention, such as ilp32f", 0},
    {"relocation-model", FLAG_TEXT, offsetof(CompileOptions, target.relocation), "static|pic",
     "by default pic with an operating system, else static", 0},
    {"g", FLAG_SWITCH, offsetof(CompileOptions, codegen.debug_info), NULL,
     "describe an object's functions and stack frames for debuggers", 0},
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

static bool names_file(const EmitOptions *options)
{
    return options->path && path_file_name(options->path)[0];
}

bool emits_to_stream(const EmitOptions *options)
{
    return options->path && output_is_special(options->path) && !path_is_folder(options->path);
}

bool emits_several(const EmitOptions *options)
{
    return output_count(options) > 1;
}

void warn_of_lost_name(const Module *m, const CompileOptions *options)
{
    const char *name = options->codegen.name ? options->codegen.name : path_file_name(options->model);
    const char *c = name;
    while (*c && isascii(*c))
        c++;
    if (*c)
        report_warning("nncc", arena_printf(m->arena,
                                            "'%s' is not ASCII, so its C name is '%s', and another model's files and "
                                            "symbols may collide with these; choose an ASCII name with -name",
                                            name, m->options.name));
}

static const char *path_beside(const Module *m, const EmitOptions *options, const char *extension)
{
    if (names_file(options) && !emits_to_stream(options))
        return path_with_extension(m->arena, options->path, extension);
    return arena_printf(m->arena, "%s%s%s", options->path && !names_file(options) ? options->path : "", m->options.name,
                        extension);
}

/* With several outputs, -o gives their folder and stem. */
static const char *main_path(const Module *m, const EmitOptions *options, const char *extension)
{
    return names_file(options) && !emits_several(options) ? options->path : path_beside(m, options, extension);
}

bool emit_llvm(Outputs *outputs, const Module *m, const char *path, LlvmOutput kind, Error *err)
{
    FILE *out = output_open(outputs, path, err);
    return out && llvm_emit(out, m, kind, err);
}

static bool emit_c(Outputs *outputs, const Module *m, const EmitOptions *options, Error *err)
{
    const char *path = main_path(m, options, ".c");
    const char *header = path_file_name(path_beside(m, options, ".h"));
    if (strpbrk(header, "\"\\\n\r") || strstr(header, "??"))
        return fail(err, "C cannot include a file named '%s'", header);
    FILE *out = output_open(outputs, path, err);
    if (!out)
        return false;
    c_print_module(out, m, header);
    if (!c_needs_weights_file(m) || emits_to_stream(options))
        return true;
    FILE *data = output_open(outputs, arena_printf(m->arena, "%s%s", path, C_WEIGHTS_SUFFIX), err);
    if (data)
        write_weights_file(data, m);
    return data != NULL;
}

bool can_embed_weights(const Module *m, Error *err)
{
    if (!weights_out_of_reach(m))
        return true;
    fail(err, "%" PRId64 " bytes of weights are too many to link into a program", m->program->weights_size);
    return fail_note(err, "put them in a file of their own with -weights=separate");
}

/* The header and the separate weights. Beside a device such as /dev/stdout there is no place for them. */
static bool emit_companions(Outputs *outputs, const Module *m, const EmitOptions *o, Error *err)
{
    if (emits_to_stream(o))
        return true;
    FILE *header = o->object || o->c || o->shared ? output_open(outputs, path_beside(m, o, ".h"), err) : NULL;
    if (header)
        print_header(header, m);
    FILE *weights = m->options.separate_weights ? output_open(outputs, path_beside(m, o, ".weights"), err) : NULL;
    if (weights)
        write_weights_file(weights, m);
    return !err->failed;
}

bool emit_files(Outputs *outputs, const Module *m, const EmitOptions *o, Error *err)
{
    if (!emits_anything(o))
        return true;
    return can_embed_weights(m, err) &&
           (!o->object || emit_llvm(outputs, m, main_path(m, o, ".o"), LLVM_OBJECT, err)) &&
           (!o->llvm || emit_llvm(outputs, m, main_path(m, o, ".ll"), LLVM_IR, err)) &&
           (!o->assembly || emit_llvm(outputs, m, main_path(m, o, ".s"), LLVM_ASSEMBLY, err)) &&
           (!o->c || emit_c(outputs, m, o, err)) &&
           (!o->shared || emit_shared(outputs, m, main_path(m, o, ".so"), err)) && emit_companions(outputs, m, o, err);
}

static void print_make_word(FILE *out, const char *path)
{
    for (; *path; path++) {
        if (strchr(" #$", *path))
            fputc(*path == '$' ? '$' : '\\', out);
        fputc(*path, out);
    }
}

bool emit_depfile(Outputs *outputs, const Module *m, const EmitOptions *o, Error *err)
{
    FILE *out = output_open(outputs, o->depfile, err);
    if (!out)
        return false;
    print_make_word(out, main_path(m, o, o->object ? ".o" : o->c ? ".c" : o->shared ? ".so" : o->llvm ? ".ll" : ".s"));
    fputc(':', out);
    EACH (const char, source, outputs->sources) {
        if (strchr(source, '\n'))
            return fail(err, "a rule for Make cannot name the file '%s'", source);
        fputs(" \\\n  ", out);
        print_make_word(out, source);
    }
    fputc('\n', out);
    return true;
}
