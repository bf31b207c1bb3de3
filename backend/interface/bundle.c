/* The entry point, the symbol table, the header and the weights of a Glow bundle. */
#include "backend/interface/bundle.h"

#include "ir/support/text.h"

/* Both APIs share one guard, so it has to cover what either needs. */
static const char common_definitions[] = "#ifndef _GLOW_BUNDLE_COMMON_DEFS\n"
                                         "#define _GLOW_BUNDLE_COMMON_DEFS\n\n"
                                         "#define GLOW_SUCCESS 0\n"
                                         "#define GLOW_MEM_ALIGN(size) __attribute__((aligned(size)))\n"
                                         "#define GLOW_GET_ADDR(base, offset) ((uint8_t *)(base) + (offset))\n\n"
                                         "typedef struct SymbolTableEntry {\n"
                                         "    const char *name;\n"
                                         "    uint64_t offset; /* in mutableWeight */\n"
                                         "    uint64_t size;   /* in elements */\n"
                                         "    char kind;       /* 1: an input or an output */\n"
                                         "} SymbolTableEntry;\n\n"
                                         "typedef struct BundleConfig {\n"
                                         "    uint64_t constantWeightVarsMemSize;\n"
                                         "    uint64_t mutableWeightVarsMemSize;\n"
                                         "    uint64_t activationsMemSize;\n"
                                         "    uint64_t alignment;\n"
                                         "    uint64_t numSymbols;\n"
                                         "    const SymbolTableEntry *symbolTable;\n"
                                         "} BundleConfig;\n\n"
                                         "#endif\n";

/* What the entry point must not be called, since the kernels or the program around them use the name. */
static const char c_functions[] = " acos acosh asin asinh atan atanh cos cosh erf exp fmod log log1p main memcpy"
                                  " memmove memset pow sin sinh sqrt tan tanh ";

/* An input or an output, in the mutable region. */
typedef struct Placeholder {
    const Buffer *tensor;
    int64_t offset;
} Placeholder;

typedef struct Regions {
    LIST(Placeholder *) placeholders;
    int64_t constant_size, mutable_size, activations_size; /* none is 0, since C has no empty arrays */
} Regions;

static int64_t region_size(int64_t bytes)
{
    return round_up(max_i64(bytes, 1), BUFFER_ALIGNMENT);
}

static Regions lay_out(const Program *p)
{
    Regions regions = {.constant_size = region_size(p->weights_size),
                       .activations_size = region_size(p->workspace_size)};
    int64_t offset = 0;
    for (int i = 0; i < p->inputs.len + p->outputs.len; i++) {
        Placeholder *place = NEW(p->arena, Placeholder);
        *place = (Placeholder){i < p->inputs.len ? p->inputs.at[i] : p->outputs.at[i - p->inputs.len], offset};
        PUSH(p->arena, regions.placeholders, place);
        offset += round_up(type_bytes(&place->tensor->type), BUFFER_ALIGNMENT);
    }
    regions.mutable_size = region_size(offset);
    return regions;
}

static void add_entry(Module *m, const char *name, const Regions *regions)
{
    Builder b = builder_new(m->arena, name);
    b.fn->is_exported = true;
    Exprs args = {0};
    PUSH(m->arena, args, builder_param(&b, POINTER, "constantWeight"));
    Expr *tensors = builder_param(&b, POINTER, "mutableWeight");
    EACH (const Placeholder, place, regions->placeholders)
        PUSH(m->arena, args, ex_offset(&b, tensors, U8, ix(&b, place->offset)));
    PUSH(m->arena, args, builder_param(&b, POINTER, "activations"));
    PUSH(m->arena, args, ex_const(&b, POINTER, (Scalar){0}));
    Expr *status = st_call(&b, m->body, args);
    st_return(&b, status ? status : ex_int(&b, I32, STATUS_OK));
    PUSH(m->arena, m->functions, builder_finish(&b));
}

static void add_config(Module *m, const Regions *regions)
{
    Global *table = add_global(m, "symbols", "const SymbolTableEntry", true);
    table->record_fields = 4;
    EACH (const Placeholder, place, regions->placeholders) {
        add_pointer(m, table, FIELD_STRING, place->tensor->name);
        add_integer(m, table, U64, place->offset);
        add_integer(m, table, U64, type_fixed_count(&place->tensor->type));
        add_integer(m, table, U8, 1);
    }
    Global *config = add_global(m, "config", "BundleConfig", false);
    config->is_exported = true;
    add_integer(m, config, U64, regions->constant_size);
    add_integer(m, config, U64, regions->mutable_size);
    add_integer(m, config, U64, regions->activations_size);
    add_integer(m, config, U64, BUFFER_ALIGNMENT);
    add_integer(m, config, U64, regions->placeholders.len);
    add_pointer(m, config, FIELD_ADDRESS, table->name);
}

static bool is_taken(const Module *m, const char *name)
{
    EACH (const Function, fn, m->functions)
        if (streq(fn->name, name))
            return true;
    return is_reserved_word(name) || strstr(c_functions, arena_printf(m->arena, " %s ", name)) ||
           streq(name, arena_printf(m->arena, "%s_config", m->options.name)) ||
           streq(name, arena_printf(m->arena, "%s_symbols", m->options.name));
}

Module *bundle_module(const Module *m, const char *entry, BundleApi api, Error *err)
{
    if (m->program->state.count) {
        fail(err, "a Glow bundle has no state");
        fail_note(err, "use -emit-obj");
        return NULL;
    }
    if (!program_has_fixed_shapes(m->program)) {
        fail(err, "a Glow bundle has fixed shapes, but those of this model's inputs or outputs vary");
        fail_note(err, "give each -dim one size, or use -emit-obj");
        return NULL;
    }
    Module *bundle = NEW(m->arena, Module);
    *bundle =
        (Module){.arena = m->arena, .options = m->options, .program = m->program, .body = m->body, .choice = m->choice};
    for (int i = 0; i == 0 || m->functions.at[i - 1] != m->body; i++)
        PUSH(m->arena, bundle->functions, m->functions.at[i]);
    entry = mangle(m->arena, entry);
    if (is_taken(bundle, entry)) {
        fail(err, "the bundle's function cannot be called '%s', which has another use in C", entry);
        fail_note(err, "choose a name with -network-name or -main-entry-name");
        return NULL;
    }
    Regions regions = lay_out(m->program);
    add_entry(bundle, entry, &regions);
    if (api == BUNDLE_DYNAMIC)
        add_config(bundle, &regions);
    return bundle;
}

static void print_macro(FILE *out, const char *prefix, Map *taken, const char *name, int64_t value)
{
    fprintf(out, "#define %s_%s %" PRId64 "\n", prefix, unique_name(taken, name), value);
}

static void describe_placeholder(FILE *out, const Buffer *tensor)
{
    fprintf(out, "\n/* %s ", tensor->kind == BUFFER_INPUT ? "Input" : "Output");
    print_c_string(out, tensor->model_name);
    fprintf(out, ": %s", type_text(&tensor->type).text);
    if (tensor->quantization.scale != 0)
        fprintf(out, ", scale %.9g, offset %d", tensor->quantization.scale, tensor->quantization.zero_point);
    fputs(" */\n", out);
}

static void print_static_api(FILE *out, const Module *m)
{
    Regions regions = lay_out(m->program);
    const char *prefix = macro_name(m->arena, m->options.name);
    Map taken = {.arena = m->arena};
    fputs("/* The sizes of the three regions, and then the offsets in mutableWeight, in bytes. */\n", out);
    print_macro(out, prefix, &taken, "CONSTANT_MEM_SIZE", regions.constant_size);
    print_macro(out, prefix, &taken, "MUTABLE_MEM_SIZE", regions.mutable_size);
    print_macro(out, prefix, &taken, "ACTIVATIONS_MEM_SIZE", regions.activations_size);
    print_macro(out, prefix, &taken, "MEM_ALIGN", BUFFER_ALIGNMENT);
    EACH (const Placeholder, place, regions.placeholders) {
        describe_placeholder(out, place->tensor);
        print_macro(out, prefix, &taken, place->tensor->name, place->offset);
    }
    fputc('\n', out);
}

void bundle_print_header(FILE *out, const Module *bundle, BundleApi api)
{
    const char *name = bundle->options.name;
    print_origin(out, bundle);
    fprintf(out, ", as a Glow bundle. */\n#ifndef NNCC_BUNDLE_%s_H\n#define NNCC_BUNDLE_%s_H\n\n", name, name);
    fprintf(out, "#include <stdint.h>\n\n%s\n", common_definitions);
    if (api == BUNDLE_STATIC)
        print_static_api(out, bundle);
    fputs("#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n", out);
    if (api == BUNDLE_DYNAMIC)
        fprintf(out, "extern BundleConfig %s_config; /* read only */\n", name);
    fprintf(out, "int %s(uint8_t *constantWeight, uint8_t *mutableWeight, uint8_t *activations);\n",
            bundle->functions.at[bundle->functions.len - 1]->name);
    fputs("\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n", out);
}

void bundle_write_weights(FILE *out, const Program *p)
{
    write_weights(out, p, BUFFER_ALIGNMENT);
    for (int i = 0; p->weights_size == 0 && i < BUFFER_ALIGNMENT; i++)
        fputc(0, out);
}

void bundle_print_weights(FILE *out, const Program *p)
{
    enum { PER_LINE = 16, ITEM = 6 };
    static const char digits[] = "0123456789ABCDEF";
    Blob *bytes = blob_retain(join_weights(p->arena, p));
    for (size_t at = 0; at < (size_t)region_size(p->weights_size);) {
        char line[PER_LINE * ITEM + 1] = {[PER_LINE * ITEM] = '\n'};
        for (char *item = line; *item != '\n'; item += ITEM, at++) {
            int byte = at < bytes->size ? bytes->data[at] : 0;
            memcpy(item, (char[]){' ', '0', 'X', digits[byte >> 4], digits[byte & 15], ','}, ITEM);
        }
        fwrite(line, 1, sizeof line, out);
    }
    blob_release(bytes);
}
