/* The frame of a generated C file: its weights, its functions and its records. */
#include "backend/c/c.h"
#include "ir/support/text.h"

enum { MAX_INLINE_BYTES = 1 << 20, LONGEST_STRING = 4095 /* that C99 promises */ };

/* The assembler finds a file as the compiler found the source, so naming it after __FILE__ works from any folder and
 * after a move. The symbol is global, since link-time optimisation may part the code from the data.
 *
 * clang's assembler knows no distance before it lays the section out, and never does with -S or -flto, so it cannot
 * take the .if. There two .org lines pin the size from both sides, since .org cannot go backwards. */
static const char included_weights[] =
    "#if defined(__APPLE__)\n"
    "#define NNCC_BEGIN(name) \".const\\n.private_extern \" name \"\\n\"\n"
    "#define NNCC_END(name) \".text\"\n"
    "#elif defined(_WIN32)\n"
    "#define NNCC_BEGIN(name) \".section .rdata,\\\"dr\\\"\\n\"\n"
    "#define NNCC_END(name) \".text\"\n"
    "#elif defined(__wasm__)\n"
    "#define NNCC_BEGIN(name) \".section .rodata.\" name \",\\\"\\\",@\\n.hidden \" name \"\\n\"\n"
    "#define NNCC_END(name) \".size \" name \", .-\" name\n"
    "#else\n"
    "#define NNCC_BEGIN(name) \".pushsection .rodata.\" name \",\\\"a\\\"\\n.hidden \" name \"\\n\"\n"
    "#define NNCC_END(name) \".size \" name \", .-\" name \"\\n.popsection\"\n"
    "#endif\n"
    "#ifdef __clang__\n"
    "#define NNCC_CHECK_SIZE(name, file, size) \\\n"
    "    \"1:\\n.org \" name \" + \" size \" /* fails on the weights of another model */\\n\" \\\n"
    "    \".org 1b /* fails on the weights of another model */\\n\"\n"
    "#else\n"
    "#define NNCC_CHECK_SIZE(name, file, size) \\\n"
    "    \".if . - \" name \" - \" size \"\\n.error \\\"\" file \" holds the weights of another "
    "model\\\"\\n.endif\\n\"\n"
    "#endif\n"
    "#define NNCC_INCLUDE(symbol, file, size) \\\n"
    "    __asm__(NNCC_BEGIN(#symbol) \".globl \" #symbol \"\\n.balign 64\\n\" #symbol \":\\n\" \\\n"
    "            \".incbin \\\"\" file \"\\\"\\n\" NNCC_CHECK_SIZE(#symbol, file, #size) NNCC_END(#symbol)); \\\n"
    "    extern const unsigned char symbol[] __asm__(#symbol)\n\n";

bool c_needs_weights_file(const Module *m)
{
    return m->weights_symbol && !m->options.iso_c && m->program->weights_size > MAX_INLINE_BYTES;
}

/* Whole words take a C compiler a fraction of the time and memory that bytes do. */
static void print_inline_weights(FILE *out, const Module *m)
{
    enum { WORD = 8, PER_LINE = 5 };
    Blob *bytes = blob_retain(join_weights(m->arena, m->program));
    fprintf(out, "static const uint64_t %s[]%s = {", m->weights_symbol,
            m->options.iso_c ? "" : " __attribute__((aligned(64)))");
    for (size_t at = 0; at < bytes->size; at += WORD) {
        uint64_t word = 0;
        memcpy(&word, bytes->data + at, (size_t)min_i64(WORD, (int64_t)(bytes->size - at)));
        fprintf(out, "%s0x%016" PRIx64 "u,", at / WORD % PER_LINE ? " " : "\n    ", word);
    }
    fputs("\n};\n\n", out);
    blob_release(bytes);
}

static void print_included_weights(FILE *out, const Module *m)
{
    const char *file = arena_printf(m->arena, "%s_WEIGHTS_FILE", macro_name(m->arena, m->options.name));
    fputs(included_weights, out);
    fprintf(out, "#ifndef %s\n#define %s __FILE__ \"%s\"\n#endif\n", file, file, C_WEIGHTS_SUFFIX);
    const char *symbol = m->weights_symbol;
    fprintf(out, "NNCC_INCLUDE(%s_file, %s, %" PRId64 ");\n", symbol, file, weights_file_size(m->program));
    fprintf(out, "#define %s (%s_file + %d)\n", symbol, symbol, WEIGHTS_HEADER_BYTES);
    fprintf(out, "static const uint64_t %s_header[] = {", symbol);
    for (int i = 0; i < WEIGHTS_IDENTIFYING_WORDS; i++)
        fprintf(out, "%s0x%" PRIx64 "u", i ? ", " : "", weights_header_word(m, i));
    fputs("};\n\n", out);
}

/* The assembler can check only the size of the file, which a retrained model's has too. So each entry point, which
 * comes after the body, checks its header. */
static void print_functions(FILE *out, const Module *m)
{
    const char *symbol = m->weights_symbol;
    const char *check = "";
    EACH (const Function, fn, m->functions) {
        c_print_function(out, fn, fn->returns_status ? check : "", m->options.iso_c);
        if (fn == m->body && c_needs_weights_file(m))
            check = arena_printf(m->arena,
                                 "    if (memcmp(%s_file, %s_header, sizeof %s_header) != 0)\n"
                                 "        return NNCC_ERROR_WEIGHTS;\n",
                                 symbol, symbol, symbol);
    }
}

/* Not the header's macro: what this file's flags take for granted proves nothing to a caller. */
static void print_cpu_supported(FILE *out, const Module *m)
{
    const char *name = m->options.name;
    if (!m->options.iso_c) {
        fprintf(out, "\nNNCC_ANY_CPU int (%s)(void)\n{\n    return nncc_cpu_has(%s_cpu_needs);\n}\n", m->cpu_check,
                name);
        return;
    }
    fprintf(out, "\nint (%s)(void)\n{\n    return 1", m->cpu_check);
    for (int i = 0; i < CPU_WORDS; i++)
        fprintf(out, " && !%s_cpu_needs[%d]", name, i);
    fputs(";\n}\n", out);
}

static bool is_record(const Module *m, const char *name)
{
    EACH (const Global, global, m->globals)
        if (streq(global->name, name))
            return !global->is_array;
    return false;
}

static void print_string(FILE *out, const char *text)
{
    if (strlen(text) <= LONGEST_STRING) {
        print_c_string(out, text);
        return;
    }
    fputs("(const char[]){", out);
    for (size_t i = 0; text[i]; i++)
        fprintf(out, "%s'\\%03o',", i % 16 ? "" : "\n    ", (unsigned char)text[i]);
    fputs(" 0}", out);
}

static void print_global(FILE *out, const Module *m, const Global *global)
{
    fprintf(out, "%s%s %s%s = {", global->is_exported ? "" : "static ", global->c_type, global->name,
            global->is_array ? "[]" : "");
    for (int i = 0; i < global->fields.len; i++) {
        const Field *field = &global->fields.at[i];
        fputs(i ? ", " : "", out);
        if (field->c_text)
            fprintf(out, "(%s)%s", c_scalar_type(field->elem), field->c_text);
        else if (field->kind == FIELD_NUMBER || !field->text)
            c_print_number(out, field->elem, field->number);
        else if (field->kind == FIELD_STRING)
            print_string(out, field->text);
        else
            fprintf(out, "%s%s", is_record(m, field->text) ? "&" : "", field->text);
    }
    fputs("};\n", out);
}

void c_print_module(FILE *out, const Module *m, const char *header_name)
{
    const CodegenOptions *options = &m->options;
    print_origin(out, m);
    if (options->iso_c)
        fputs(", in ISO C99. */\n", out);
    else
        fprintf(out, ", with tiles for %s. */\n", options->target->unit);
    fprintf(out, "#include \"%s\"\n\n#undef %s_run\n#undef %s_run_parallel\n\n", header_name, options->name,
            options->name);
    c_print_preamble(out, options);
    c_print_instructions(out, m);
    c_print_masks(out, m);
    if (c_needs_weights_file(m))
        print_included_weights(out, m);
    else if (m->weights_symbol)
        print_inline_weights(out, m);
    EACH (const Global, table, m->tables)
        print_global(out, m, table);
    print_functions(out, m);
    print_assumed_for_source(out, m);
    EACH (const Global, global, m->globals)
        print_global(out, m, global);
    print_cpu_supported(out, m);
}
