/* The sizes of a model's inputs: what -dim and -input-shape say of them, and the symbols for those that vary. */
#include "frontend/input_sizes.h"

#include <ctype.h>

#include "ir/support/text.h"

/* N, LOW..HIGH or LOW..HIGH:TYPICAL */
typedef struct Range {
    int64_t low, high, typical; /* typical is -1 if it is not given */
    bool varies;
} Range;

static bool take_number(const char **at, const char *before, int64_t *number)
{
    size_t length = strlen(before);
    if (strncmp(*at, before, length) != 0 || !isdigit((unsigned char)(*at)[length]))
        return false;
    char *end = NULL;
    *number = strtoll(*at + length, &end, 10);
    *at = end;
    return true;
}

static bool read_range(const Binding *dim, Range *range, Error *err)
{
    const char *at = dim->text;
    *range = (Range){.typical = -1, .varies = strstr(at, "..") != NULL};
    if (!range->varies && parse_int(at, &range->low) && range->low >= 0)
        return true;
    bool is_range = take_number(&at, "", &range->low) && take_number(&at, "..", &range->high);
    take_number(&at, ":", &range->typical);
    if (!is_range || *at) {
        fail(err, "'%s' is not a size for the dimension '%s'", dim->text, dim->name);
        return fail_note(err, "write a size such as 8, a range such as 1..8, or one with a typical size, 1..8:2");
    }
    if (range->low > range->high || range->high == 0)
        return fail(err, "the range %s of the dimension '%s' holds no size above 0", dim->text, dim->name);
    if (range->high > MAX_ELEMENTS)
        return fail(err, "the range %s of the dimension '%s' is past the limit of %" PRId64, dim->text, dim->name,
                    MAX_ELEMENTS);
    return range->typical < 0 || (range->typical >= range->low && range->typical <= range->high) ||
           fail(err, "the typical size in %s is outside the range of the dimension '%s'", dim->text, dim->name);
}

/* With commas between the sizes, a name may hold anything. Between x's, one that holds an x must be a -dim's. */
static size_t size_length(const char *at, const char *shape, Bindings dims)
{
    bool has_commas = strchr(shape, ',') && shape[strspn(shape, "0123456789x,")];
    size_t length = strcspn(at, has_commas ? "," : "x,");
    EACH (const Binding, dim, dims) {
        size_t named = strlen(dim->name);
        if (!has_commas && named > length && strncmp(at, dim->name, named) == 0 && (!at[named] || at[named] == 'x'))
            length = named;
    }
    return length;
}

static bool read_shape(Arena *arena, const char *text, Bindings dims, DeclaredInput *input, Error *err)
{
    input->has_shape = true;
    input->shape = (Ints){0};
    for (const char *at = streq(text, "scalar") ? "" : text; *at;) {
        size_t length = size_length(at, text, dims);
        const char *word = arena_strndup(arena, at, length);
        int64_t size = -1;
        bool is_name = word[strspn(word, "0123456789+-. ")];
        at += length;
        if ((!is_name && (!parse_int(word, &size) || size < 0)) || input->shape.len == MAX_RANK || (*at && !at[1]))
            return fail(err, "'%s' is not a shape such as 1x3x224x224 or Nx3xHxW", text);
        at += *at != '\0';
        input->symbols[input->shape.len] = is_name ? word : NULL;
        ints_push(&input->shape, is_name ? -1 : size);
    }
    return true;
}

bool apply_size_flags(Arena *arena, DeclaredInput *input, const ImportOptions *options, Error *err)
{
    const Binding *shape = find_binding(options->shapes, input->name);
    if (shape && !read_shape(arena, shape->text, options->dims, input, err))
        return false;
    for (int i = 0; i < input->shape.len; i++) {
        const Binding *dim = input->symbols[i] ? find_binding(options->dims, input->symbols[i]) : NULL;
        Range range;
        if (dim && !read_range(dim, &range, err))
            return false;
        if (dim)
            input->shape.at[i] = range.varies ? -1 : range.low;
    }
    return true;
}

static const Symbol *find_symbol(const Graph *g, const char *name)
{
    Symbols symbols = dim_table_symbols(g->sizes);
    EACH (const Symbol, symbol, symbols)
        if (!symbol->is_computed && streq(symbol->model_name, name))
            return symbol;
    return NULL;
}

void declare_symbols(Graph *g, const DeclaredInput *inputs, int count, const ImportOptions *options)
{
    for (int i = 0; i < count; i++) {
        DeclaredInput input = inputs[i];
        /* import_input reports a wrong flag, beside the input's other problems. */
        if (find_binding(options->values, input.name) || !apply_size_flags(g->arena, &input, options, &(Error){0}))
            continue;
        for (int axis = 0; axis < input.shape.len; axis++) {
            const char *name = input.symbols[axis];
            const Binding *dim = name ? find_binding(options->dims, name) : NULL;
            Range range;
            if (!dim || find_symbol(g, name) || !read_range(dim, &range, &(Error){0}) || !range.varies)
                continue;
            if (dim_table_symbols(g->sizes).len >= MAX_SYMBOLS) {
                fail(g->err, "the sizes that vary are past the limit of %d", MAX_SYMBOLS);
                return;
            }
            Symbol *symbol = symbol_new(g->sizes, name, DIM(range.low), DIM(range.high));
            symbol->typical = range.typical < 0 ? symbol->typical : range.typical;
        }
    }
}

/* Each name that -dim has given a size or a range, to its Dim. */
static Map bound_names(Graph *g, const ImportOptions *options)
{
    Map names = {.arena = g->arena};
    EACH (const Binding, dim, options->dims) {
        const Symbol *symbol = find_symbol(g, dim->name);
        Range range;
        if (symbol)
            map_put(&names, dim->name, (Dim *)&symbol->value);
        else if (read_range(dim, &range, &(Error){0}) && !range.varies)
            map_put(&names, dim->name, arena_copy(g->arena, &(Dim){range.low}, sizeof(Dim)));
    }
    return names;
}

bool input_size(Graph *g, const DeclaredInput *input, int axis, const ImportOptions *options, Dim *size)
{
    const char *name = input->symbols[axis];
    *size = DIM(input->shape.at[axis]);
    if (size->constant >= 0 || !name)
        return size->constant >= 0;
    Map names = bound_names(g, options);
    const Dim *bound = map_get(&names, name);
    *size = bound ? *bound : *size;
    /* A name that is all digits is no size that the model has stated. */
    return bound || (name[strspn(name, "0123456789-")] && dim_parse(&names, &name, size, &(Error){0}) && !*name);
}
