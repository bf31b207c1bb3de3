/* The generated header. It stands alone, and compiles as C99 and as C++. */
#include <ctype.h>

#include "backend/interface/self_test.h"
#include "ir/support/text.h"

extern const char nncc_model_header[], nncc_cpu_header[]; /* the text of runtime/; see cmake/Embed.cmake */

static const char reserved[] =
    " alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class co_await co_return"
    " co_yield compl complex concept const const_cast consteval constexpr constinit continue decltype default delete"
    " do double dynamic_cast else enum errno explicit export extern false far float for friend goto i386 if imaginary"
    " inline int interface linux long math_errhandling mips mutable namespace near new nncc_pool noexcept noreturn not"
    " not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return"
    " short signed sizeof small static static_assert static_cast stderr stdin stdout struct sun switch template this"
    " thread_local throw true try typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void"
    " volatile while xor xor_eq ";

bool is_reserved_word(const char *name)
{
    size_t length = strlen(name);
    for (const char *at = reserved; (at = strstr(at, name)); at++)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return length > 2 && streq(name + length - 2, "_t");
}

/* A name that could be a keyword, a type or a macro goes into a comment. POSIX has macros such as st_mtime, h_addr. */
static bool is_safe_parameter(const char *name)
{
    static const char *const posix[] = {"st_", "sa_", "si_", "h_", "d_", "s6_", "ifr_", "ifc_", "sigev_", "sched_"};
    for (int i = 0; i < COUNT_OF(posix); i++)
        if (strncmp(name, posix[i], strlen(posix[i])) == 0 && strlen(name) > strlen(posix[i]) + 2)
            return false;
    return islower((unsigned char)name[0]) && !is_reserved_word(name);
}

static void print_prototype(FILE *out, const Function *fn)
{
    fprintf(out, "%s %s(", function_result_c_type(fn), fn->name);
    for (int i = 0; i < fn->params.len; i++) {
        const Expr *param = fn->params.at[i];
        fprintf(out, is_safe_parameter(param->name) ? "%s%s%s" : "%s%s /* %s */", i ? ", " : "",
                param->array_length ? "int64_t " : param->c_type, param->name);
        if (param->array_length)
            fprintf(out, "[%d]", param->array_length);
    }
    fputs(");\n", out);
}

char *macro_name(Arena *arena, const char *name)
{
    char *result = mangle(arena, name);
    for (char *c = result; *c; c++)
        *c = (char)toupper((unsigned char)*c);
    return result;
}

static void print_extent(FILE *out, const char *prefix, const char *name, const Type *type)
{
    if (type->rank)
        fprintf(out, "#define %s_%s_SHAPE {%s}\n", prefix, name, ints_text(shape_max(type_shape(type)), ", ").text);
    fprintf(out, "#define %s_%s_COUNT %" PRId64 " /* elements */\n", prefix, name, type_max_count(type));
    fprintf(out, "#define %s_%s_BYTES %" PRId64 "\n", prefix, name, type_bytes(type));
}

static void print_labels(FILE *out, const char *prefix, const char *name, const Buffer *tensor)
{
    fprintf(out, "/* %s */\n",
            labels_are_indexed(tensor) ? "Each value is an index into this list." : "The label of each column.");
    fprintf(out, "#define %s_%s_LABELS {", prefix, name);
    for (int i = 0; i < tensor->labels.len; i++) {
        fputs(i ? ", " : "", out);
        print_c_string(out, tensor->labels.at[i]);
    }
    fputs("}\n", out);
}

/* Where any shape varies, every tensor has the MAX_ macros, so that a caller need not mind which. */
static void print_tensor(FILE *out, const char *prefix, Map *taken, const Buffer *tensor, bool any_varies)
{
    const char *name = unique_name(taken, macro_name(taken->arena, tensor->model_name));
    const Type *type = &tensor->type;
    fprintf(out, "\n/* %s ", tensor->kind == BUFFER_INPUT ? "Input" : "Output");
    print_c_string(out, tensor->model_name);
    fprintf(out, ": %s%s */\n", type_text(type).text,
            dim_depends_on_data(type_count(type)) ? ". The data decides, so it needs room for MAX_BYTES" : "");
    fprintf(out, "#define %s_%s_RANK %d\n", prefix, name, type->rank);
    if (type_is_fixed(type))
        print_extent(out, prefix, name, type);
    if (any_varies)
        print_extent(out, prefix, unique_name(taken, arena_printf(taken->arena, "%s_MAX", name)), type);
    if (tensor->home)
        fprintf(out, "#define %s_%s_OFFSET %" PRId64 " /* bytes into the workspace */\n", prefix, name,
                home_offset(tensor));
    if (tensor->labels.len)
        print_labels(out, prefix, name, tensor);
    Quantization q = tensor->quantization;
    if (q.scale == 0)
        return;
    fprintf(out, "#define %s_%s_SCALE %#.9gf /* q stands for SCALE * (q - ZERO_POINT) */\n", prefix, name, q.scale);
    fprintf(out, q.zero_point < 0 ? "#define %s_%s_ZERO_POINT (%d)\n" : "#define %s_%s_ZERO_POINT %d\n", prefix, name,
            q.zero_point);
}

int64_t declared_workspace_size(const Program *p)
{
    return max_i64(p->workspace_size, BUFFER_ALIGNMENT);
}

/* A member cannot go into a comment, and callers write its name. So it is changed only if it is sure to collide. */
static bool is_safe_member(Arena *arena, const char *name)
{
    static const char macros[] = " BUFSIZ EOF FALSE INFINITY INT_MAX NAN NULL SIZE_MAX TRUE h_addr st_atime st_ctime"
                                 " st_mtime ";
    return !is_reserved_word(name) && !strstr(macros, arena_printf(arena, " %s ", name));
}

static void print_sizes_struct(FILE *out, Arena *arena, const Module *m)
{
    Symbols symbols = caller_sizes(arena, m->program);
    if (!symbols.len)
        return;
    const char *prefix = macro_name(arena, m->options.name);
    Map macros = {.arena = arena};
    fputs("\n/* The sizes that vary. Tensors are dense at their actual shapes, and need only that much room. */\n",
          out);
    EACH (const Symbol, symbol, symbols) {
        const char *name = unique_name(&macros, macro_name(arena, symbol->name));
        fprintf(out, "#define %s_%s_MIN %" PRId64 "\n", prefix, name, dim_min(symbol->value));
        fprintf(out, "#define %s_%s_MAX %" PRId64 "\n", prefix, name, dim_max(symbol->value));
    }
    fprintf(out, "typedef struct %s_sizes {\n", m->options.name);
    Map members = {.arena = arena};
    EACH (const Symbol, symbol, symbols) {
        const char *name =
            arena_printf(arena, "%s%s", symbol->name, is_safe_member(arena, symbol->name) ? "" : "_size");
        fprintf(out, "    int64_t %s;\n", unique_name(&members, name));
    }
    fprintf(out, "} %s_sizes;\n", m->options.name);
}

static void print_state(FILE *out, const char *prefix, const Program *p)
{
    fputs("/* A state must be 64-byte aligned, and reset before its first run. memcpy duplicates it. */\n", out);
    fprintf(out, "#define %s_STATE_SIZE %" PRId64 " /* bytes */\n", prefix, p->state_size);
    if (p->state.length)
        fprintf(out, "#define %s_STATE_LENGTH_MAX %" PRId64 " /* a run is refused if it finds more */\n", prefix,
                dim_max(p->state.length->value));
}

static void print_sizes(FILE *out, const Module *m)
{
    Arena arena = {0};
    const Program *p = m->program;
    const char *prefix = macro_name(&arena, m->options.name);
    fputs("/* The workspace must be 64-byte aligned, and may hold anything. Runs at once need one each. */\n", out);
    fprintf(out, "#define %s_WORKSPACE_SIZE %" PRId64 " /* bytes */\n", prefix, declared_workspace_size(p));
    if (p->io_in_workspace)
        fputs("/* It holds the inputs and the outputs too. A run may overwrite its inputs, and they the last outputs. "
              "*/\n",
              out);
    if (m->options.separate_weights)
        fprintf(out, "#define %s_WEIGHTS_SIZE %" PRId64 " /* bytes in the weights file; align them to 64 */\n", prefix,
                weights_file_size(p));
    if (m->options.self_test)
        fprintf(out, "#define %s_SELF_TEST_WORKSPACE_SIZE %" PRId64 "\n", prefix, self_test_workspace_size(p));
    if (m->options.threads)
        fprintf(out, "#define %s_THREADS %d\n", prefix, m->options.threads);
    if (p->takes_seed)
        fprintf(out, "#define %s_TAKES_SEED 1 /* runs with the same seed draw the same random numbers */\n", prefix);
    if (p->state.count)
        print_state(out, prefix, p);
    print_sizes_struct(out, &arena, m);
    Map taken = {.arena = &arena};
    EACH (const Buffer, tensor, p->inputs)
        print_tensor(out, prefix, &taken, tensor, !program_has_fixed_shapes(p));
    EACH (const Buffer, tensor, p->outputs)
        print_tensor(out, prefix, &taken, tensor, !program_has_fixed_shapes(p));
    arena_free(&arena);
}

const char *header_stamp(const Module *m)
{
    Capture sizes;
    print_sizes(capture_begin(&sizes), m);
    const char *text = capture_end(&sizes, m->arena);
    return arena_printf(m->arena, "%08" PRIx32, (uint32_t)(hash_bytes(0, text, sizes.size) >> 32));
}

static void print_functions(FILE *out, const Module *m, bool stamped)
{
    EACH (const Function, fn, m->functions) {
        const char *suffix = strrchr(fn->name, '_');
        if (!fn->is_exported || streq(suffix + 1, m->stamp) != stamped)
            continue;
        if (fn->comment)
            fprintf(out, "/* %s */\n", fn->comment);
        print_prototype(out, fn);
        if (stamped)
            fprintf(out, "#define %.*s %s\n", (int)(suffix - fn->name), fn->name, fn->name);
    }
}

void print_origin(FILE *out, const Module *m)
{
    fputs("/* Generated by nncc from ", out);
    print_c_string(out, m->program->name);
}

void print_header(FILE *out, const Module *m)
{
    const char *name = m->options.name;
    print_origin(out, m);
    fprintf(out, ". */\n#ifndef NNCC_GENERATED_%s_H\n#define NNCC_GENERATED_%s_H\n\n%s\n", name, name,
            nncc_model_header);
    if (!m->options.iso_c)
        fprintf(out, "%s\n", nncc_cpu_header);
    print_sizes(out, m);

    fputs("\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n", out);
    fputs("/* Tensors are dense and row-major, and must not overlap. A result is NNCC_OK or an NNCC_ERROR. */\n", out);
    print_functions(out, m, false);
    fputs(
        "\n/* Only code that was compiled with the sizes above has these names, so a stale header fails to link. */\n",
        out);
    print_functions(out, m, true);
    fprintf(out, "\nextern const nncc_model %s_model;\n", name);
    print_cpu_check(out, m);
    fputs("\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n", out);
}
