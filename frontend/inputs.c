/* A model's inputs, under -dim, -input-shape and -input-value. */
#include <ctype.h>

#include "frontend/input_sizes.h"
#include "frontend/tensors/tensor_file.h"
#include "ir/support/text.h"

const Binding *find_binding(Bindings bindings, const char *name)
{
    for (int i = bindings.len - 1; i >= 0; i--)
        if (streq(bindings.at[i]->name, name))
            return bindings.at[i];
    return NULL;
}

/* Unknown dimensions go by their names, or as `unknown`. */
static const char *declared_text(Arena *arena, const DeclaredInput *input, const char *separator, const char *unknown)
{
    const char *text = "";
    for (int i = 0; i < input->shape.len; i++) {
        const char *size = unknown[0] == '?' && input->symbols[i] ? input->symbols[i] : unknown;
        if (input->shape.at[i] >= 0)
            size = arena_printf(arena, "%" PRId64, input->shape.at[i]);
        text = arena_printf(arena, "%s%s%s", text, i ? separator : "", size);
    }
    return text;
}

static const char word_characters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

/* Flags for the user to add, each once. */
typedef struct Flags {
    Strings list;
    Map known;
} Flags;

static void add_flag(Flags *flags, const char *flag)
{
    if (!map_get(&flags->known, flag))
        PUSH(flags->known.arena, flags->list, flag);
    map_put(&flags->known, flag, flags);
}

/* The first axis that has neither a size nor a range, or -1. */
static int find_unbound(Graph *g, const DeclaredInput *input, int from, const ImportOptions *options)
{
    for (int axis = from; axis < input->shape.len; axis++)
        if (!input_size(g, input, axis, options, &(Dim){0}))
            return axis;
    return -1;
}

/* The names in an axis's name, which may be arithmetic: two in "past + 2*new". Empty if it is anything else. */
static Strings names_within(Arena *arena, const char *text)
{
    Strings names = {0};
    Map ones = {.arena = arena};
    Dim one = DIM(1);
    for (const char *at = text ? text : ""; *at; at += *at != '\0') {
        const char *word = arena_strndup(arena, at, strspn(at, word_characters));
        at += strlen(word);
        if (word[0] && !isdigit((unsigned char)word[0]) && *at != '(') {
            PUSH(arena, names, word);
            map_put(&ones, word, &one);
        }
    }
    return names.len && dim_parse(&ones, &text, &(Dim){0}, &(Error){0}) && !*text ? names : (Strings){0};
}

/* What the user is offered for the unbound axes: flags for one size of each, or for a range. */
typedef struct Offer {
    Flags flags;
    bool is_range;
} Offer;

static void offer_dim(Offer *offer, const char *name)
{
    add_flag(&offer->flags, arena_printf(offer->flags.known.arena, "-dim %s=%s", name, offer->is_range ? "1..8" : "1"));
}

static void offer_shape(Offer *offer, const DeclaredInput *input)
{
    Arena *arena = offer->flags.known.arena;
    DeclaredInput named = *input;
    for (int axis = 0; axis < named.shape.len; axis++)
        named.symbols[axis] = arena_printf(arena, "%s_%d", mangle(arena, input->name), axis);
    const char *shape =
        offer->is_range ? declared_text(arena, &named, ",", "?") : declared_text(arena, input, "x", "1");
    const char *binding = arena_printf(arena, "%s=%s", input->name, input->has_shape ? shape : "1x2x3");
    add_flag(&offer->flags, arena_printf(arena, "-input-shape %s", shell_word(arena, binding)));
    for (int axis = 0; offer->is_range && axis < named.shape.len; axis++)
        if (named.shape.at[axis] < 0)
            offer_dim(offer, named.symbols[axis]);
}

static void offer_sizes(Graph *g, Offer *offer, const DeclaredInput *input, const ImportOptions *options)
{
    Strings unbound = {0};
    bool all_named = input->has_shape;
    for (int axis = -1; (axis = find_unbound(g, input, axis + 1, options)) >= 0;) {
        Strings names = names_within(g->arena, input->symbols[axis]);
        int before = unbound.len;
        EACH (const char, name, names)
            if (!find_binding(options->dims, name))
                PUSH(g->arena, unbound, name);
        all_named &= unbound.len > before;
    }
    for (int i = 0; all_named && i < unbound.len; i++)
        offer_dim(offer, unbound.at[i]);
    if (!all_named)
        offer_shape(offer, input);
}

static void refuse_unbound(Graph *g, const DeclaredInput *input, const ImportOptions *options)
{
    const char *first = NULL;
    for (int axis = -1; !first && (axis = find_unbound(g, input, axis + 1, options)) >= 0;)
        first = input->symbols[axis];
    if (input->has_shape)
        fail(g->err, "input '%s' has the unbound dimension '%s' in [%s]", input->name, first ? first : "?",
             declared_text(g->arena, input, ", ", "?"));
    else
        fail(g->err, "input '%s' has no shape", input->name);
}

static Node *import_value(Graph *g, const DeclaredInput *input, const Binding *binding)
{
    Tensor value = binding->tensor ? *binding->tensor : (Tensor){0};
    TensorRequest request = {input->elem, input->has_shape, input->shape, .name = input->name};
    if (binding->tensor || parse_tensor_argument(g->arena, binding->text, &request, &value, g->err))
        return graph_constant(g, input->name, value);
    fail_within(g->err, "the value of input '%s'", input->name);
    return graph_placeholder(g);
}

Node *import_input(Graph *g, const DeclaredInput *declared, const ImportOptions *options)
{
    DeclaredInput input = *declared;
    const Binding *value = find_binding(options->values, input.name);
    if (options->input_names)
        PUSH(g->arena, *options->input_names, input.name);
    if (!apply_size_flags(g->arena, &input, options, g->err))
        return graph_placeholder(g);
    if (value)
        return import_value(g, &input, value);
    if (!input.has_shape || find_unbound(g, &input, 0, options) >= 0)
        refuse_unbound(g, &input, options);
    Type type = type_new(input.elem, input.shape);
    for (int axis = 0; axis < type.rank && input_size(g, &input, axis, options, &type.dims[axis]); axis++)
        type.dims[axis] = require_not_negative(g, type.dims[axis]);
    if (!g->err->failed && !check_type(&type, g->err))
        fail_within(g->err, "input '%s'", input.name);
    return g->err->failed ? graph_placeholder(g) : graph_input(g, input.name, type);
}

const char *missing_sizes_note(Graph *g, const DeclaredInput *inputs, int count, const ImportOptions *options)
{
    Arena *arena = g->arena;
    Offer offers[] = {{.flags.known.arena = arena}, {.flags.known.arena = arena, .is_range = true}};
    for (int i = 0; i < count; i++) {
        DeclaredInput input = inputs[i];
        if (find_binding(options->values, input.name) || !apply_size_flags(arena, &input, options, &(Error){0}))
            continue;
        for (int j = 0; j < COUNT_OF(offers); j++)
            offer_sizes(g, &offers[j], &input, options);
    }
    const char *sizes = join_strings(arena, offers[0].flags.list, " ");
    const char *ranges = join_strings(arena, offers[1].flags.list, " ");
    if (streq(sizes, ranges))
        return sizes[0] ? arena_printf(arena, "give it a size with %s", sizes) : NULL;
    return arena_printf(arena, "let it vary at run time (%s), or give it a size with %s", ranges, sizes);
}

static void add_dimension_names(Map *names, const DeclaredInput *input)
{
    for (int axis = 0; axis < input->shape.len; axis++) {
        Strings parts = names_within(names->arena, input->symbols[axis]);
        EACH (const char, part, parts)
            map_put(names, part, names);
        if (input->symbols[axis])
            map_put(names, input->symbols[axis], names);
    }
}

static bool check_bindings(Arena *arena, const DeclaredInput *inputs, int count, const ImportOptions *options,
                           Error *err)
{
    Map dimensions = {.arena = arena};
    Map names = {.arena = arena};
    for (int i = 0; i < count; i++) {
        DeclaredInput input = inputs[i];
        map_put(&names, input.name, &names);
        add_dimension_names(&dimensions, &input);
        apply_size_flags(arena, &input, options, &(Error){0});
        add_dimension_names(&dimensions, &input);
    }
    const Bindings *lists[] = {&options->dims, &options->shapes, &options->values};
    for (int i = 0; i < COUNT_OF(lists); i++)
        EACH (const Binding, binding, *lists[i])
            if (!map_get(i == 0 ? &dimensions : &names, binding->name))
                fail(err, "the model has no %s '%s'", i == 0 ? "dimension" : "input", binding->name);
    if (!err->failed)
        return true;
    Strings known = {0};
    for (int i = 0; i < count; i++)
        PUSH(arena, known,
             arena_printf(arena, "'%s' [%s]", inputs[i].name, declared_text(arena, &inputs[i], ", ", "?")));
    return fail_long_note(err,
                          arena_printf(arena, "its inputs are %s", count ? join_strings(arena, known, ", ") : "none"));
}

bool prepare_inputs(Graph *g, const DeclaredInput *inputs, int count, const ImportOptions *options)
{
    if (check_bindings(g->arena, inputs, count, options, g->err))
        declare_symbols(g, inputs, count, options);
    return !g->err->failed;
}
