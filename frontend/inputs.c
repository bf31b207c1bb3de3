/* A model's inputs, under -dim, -input-shape and -input-value. */
#include "frontend/frontend.h"
#include "frontend/tensors/tensor_file.h"
#include "ir/support/text.h"

const Binding *find_binding(Bindings bindings, const char *name)
{
    for (int i = bindings.len - 1; i >= 0; i--)
        if (streq(bindings.at[i]->name, name))
            return bindings.at[i];
    return NULL;
}

static bool parse_shape(const char *text, Ints *shape, Error *err)
{
    *shape = (Ints){0};
    for (const char *at = streq(text, "scalar") ? "" : text; *at;) {
        char *end = NULL;
        long long size = strtoll(at, &end, 10);
        if (end == at || size < 0 || shape->len == MAX_RANK || (*end && (!strchr("x,", *end) || !end[1])))
            return fail(err, "'%s' is not a shape such as 1x3x224x224", text);
        ints_push(shape, size);
        at = *end ? end + 1 : end;
    }
    return true;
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

static bool is_plain_word(const char *text)
{
    return text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")] == '\0';
}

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

/* Adds the flags that would give the input a whole shape. */
static void add_size_flags(Arena *arena, const DeclaredInput *input, Flags *flags)
{
    bool all_named = input->has_shape;
    for (int i = 0; i < input->shape.len; i++)
        all_named &= input->shape.at[i] >= 0 || (input->symbols[i] && is_plain_word(input->symbols[i]));
    for (int i = 0; all_named && i < input->shape.len; i++)
        if (input->shape.at[i] < 0)
            add_flag(flags, arena_printf(arena, "-dim %s=1", input->symbols[i]));
    if (all_named)
        return;
    const char *shape = input->has_shape ? declared_text(arena, input, "x", "1") : "1x2x3";
    const char *binding = shell_word(arena, arena_printf(arena, "%s=%s", input->name, shape));
    add_flag(flags, arena_printf(arena, "-input-shape %s", binding));
}

static void refuse_unbound(Arena *arena, const DeclaredInput *input, Error *err)
{
    const char *first = NULL;
    for (int i = 0; i < input->shape.len && !first; i++)
        first = input->shape.at[i] < 0 ? input->symbols[i] : NULL;
    if (input->has_shape)
        fail(err, "input '%s' has the unbound dimension '%s' in [%s]", input->name, first ? first : "?",
             declared_text(arena, input, ", ", "?"));
    else
        fail(err, "input '%s' has no shape", input->name);
}

static bool bind_dims(DeclaredInput *input, const ImportOptions *options, Error *err)
{
    const Binding *shape = find_binding(options->shapes, input->name);
    if (shape) {
        input->has_shape = true;
        return parse_shape(shape->text, &input->shape, err);
    }
    for (int i = 0; i < input->shape.len; i++) {
        const Binding *dim = input->symbols[i] ? find_binding(options->dims, input->symbols[i]) : NULL;
        if (dim && (!parse_int(dim->text, &input->shape.at[i]) || input->shape.at[i] < 0))
            return fail(err, "'%s' is not a size for the dimension '%s'", dim->text, dim->name);
    }
    return true;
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
    if (!bind_dims(&input, options, g->err))
        return graph_placeholder(g);
    if (value)
        return import_value(g, &input, value);
    bool unbound = !input.has_shape;
    for (int i = 0; i < input.shape.len; i++)
        unbound |= input.shape.at[i] < 0;
    if (unbound)
        refuse_unbound(g->arena, &input, g->err);
    Type type = type_new(input.elem, input.shape);
    if (!g->err->failed && !check_type(&type, g->err))
        fail_within(g->err, "input '%s'", input.name);
    return g->err->failed ? graph_placeholder(g) : graph_input(g, input.name, type);
}

const char *missing_sizes_note(Arena *arena, const DeclaredInput *inputs, int count, const ImportOptions *options)
{
    Flags flags = {.known.arena = arena};
    for (int i = 0; i < count; i++) {
        DeclaredInput input = inputs[i];
        if (!find_binding(options->values, input.name) && bind_dims(&input, options, &(Error){0}))
            add_size_flags(arena, &input, &flags);
    }
    return flags.list.len ? arena_printf(arena, "give it a size with %s", join_strings(arena, flags.list, " ")) : NULL;
}

static bool declares(const DeclaredInput *inputs, int count, const char *name, bool as_symbol)
{
    for (int i = 0; i < count; i++) {
        for (int axis = 0; as_symbol && axis < inputs[i].shape.len; axis++)
            if (inputs[i].symbols[axis] && streq(inputs[i].symbols[axis], name))
                return true;
        if (!as_symbol && streq(inputs[i].name, name))
            return true;
    }
    return false;
}

bool check_bindings(Arena *arena, const DeclaredInput *inputs, int count, const ImportOptions *options, Error *err)
{
    const Bindings *lists[] = {&options->dims, &options->shapes, &options->values};
    for (int i = 0; i < COUNT_OF(lists); i++)
        EACH (const Binding, binding, *lists[i])
            if (!declares(inputs, count, binding->name, i == 0))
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
