/* Gives a run its inputs, from files, from lists of numbers or from a seed.
 *
 * Not all of these say what shape they have: a picture can be resized, and one number fills any tensor. So where
 * sizes vary, the inputs that say most come first, and settle the sizes for the others. */
#include "ir/support/path.h"
#include "tools/run/inputs.h"

Feed feed_new(Arena *arena, Runner *r, const InputOptions *options)
{
    Symbols symbols = r->m->program->symbols;
    Feed feed = {r, options, NEW_ARRAY(arena, int64_t, symbols.len), NEW_ARRAY(arena, bool, symbols.len)};
    EACH (const Symbol, symbol, symbols)
        feed.sizes[symbol->number] = symbol->typical;
    return feed;
}

static bool is_settled(const Feed *feed, Dim size)
{
    Arena arena = {0};
    Symbols symbols = {0};
    dim_collect_symbols(size, &arena, &symbols);
    bool all = true;
    EACH (const Symbol, symbol, symbols)
        all &= feed->is_settled[symbol->number];
    arena_free(&arena);
    return all;
}

TensorRequest feed_request(const Feed *feed, int index)
{
    const Buffer *input = feed->runner->m->program->inputs.at[index];
    TensorRequest request = {input->type.elem, true, .quantization = input->quantization,
                             .picture = &feed->options->picture, .name = input->model_name};
    for (int axis = 0; axis < input->type.rank; axis++) {
        Dim size = input->type.dims[axis];
        ints_push(&request.shape, is_settled(feed, size) ? dim_evaluate(size, feed->sizes) : -1);
    }
    return request;
}

bool feed_tensor(Feed *feed, int index, const Tensor *value, Error *err)
{
    if (!runner_set_input(feed->runner, index, value, err))
        return false;
    const Type *type = &feed->runner->m->program->inputs.at[index]->type;
    for (int axis = 0; axis < type->rank; axis++) {
        const Symbol *symbol = dim_as_symbol(type->dims[axis]);
        if (symbol) {
            feed->sizes[symbol->number] = type_fixed_dim(&value->type, axis);
            feed->is_settled[symbol->number] = true;
        }
    }
    return true;
}

static bool refuse_argument(const Feed *feed, const Buffer *input, Error *err)
{
    for (int axis = 0; axis < input->type.rank; axis++)
        if (!dim_is_fixed(input->type.dims[axis]) && is_settled(feed, input->type.dims[axis]))
            fail_note(err, "its shape is %s, and shares sizes with another input",
                      shape_text(type_shape(&input->type)).text);
    return fail_within(err, "input '%s'", input->model_name);
}

static bool feed_argument(Feed *feed, int index, const char *argument, Error *err)
{
    Arena arena = {0};
    Tensor value;
    TensorRequest request = feed_request(feed, index);
    bool ok = parse_tensor_argument(&arena, argument, &request, &value, err)
                  ? feed_tensor(feed, index, &value, err)
                  : refuse_argument(feed, feed->runner->m->program->inputs.at[index], err);
    arena_free(&arena);
    return ok;
}

typedef enum ArgumentKind { SHAPED_FILE, OTHER_FILE, NUMBERS, ONE_NUMBER, ARGUMENT_KINDS } ArgumentKind;

static ArgumentKind kind_of(const char *argument)
{
    if (!path_exists(argument))
        return strpbrk(argument, ",; ") ? NUMBERS : ONE_NUMBER;
    const char *extension = path_extension(argument);
    return streq(extension, ".npy") || streq(extension, ".npz") || streq(extension, ".pb") ? SHAPED_FILE : OTHER_FILE;
}

bool feed_arguments(Feed *feed, const char *const *arguments, Error *err)
{
    for (ArgumentKind kind = 0; kind < ARGUMENT_KINDS; kind++)
        for (int i = 0; i < feed->runner->m->program->inputs.len; i++)
            if (arguments[i] && kind_of(arguments[i]) == kind && !feed_argument(feed, i, arguments[i], err))
                return false;
    return true;
}

/* Floats lie in [-1, 1) and bytes take any value. Wider integers may be indices, sizes or masks, so they are 1. */
static Tensor seeded_tensor(Arena *arena, Type type, uint64_t seed)
{
    Tensor tensor = tensor_new(arena, type_new(elem_info(type.elem)->compute, type_fixed_shape(&type)));
    for (int64_t i = 0; i < type_fixed_count(&type); i++) {
        Scalar value = {.u = hash_bytes(seed, &i, sizeof i) >> 40};
        if (is_float(type.elem))
            value.f = (double)value.u * 0x1p-23 - 1;
        else if (type.elem != I8 && type.elem != U8)
            value.u = 1;
        tensor_set(&tensor, i, value);
    }
    return tensor_cast(arena, &tensor, type.elem);
}

/* A size that no given input has settled is the typical one. */
static bool feed_the_rest(Feed *feed, const char *const *arguments, bool with_zeros, Error *err)
{
    Buffers inputs = feed->runner->m->program->inputs;
    for (int i = 0; i < inputs.len && !err->failed; i++) {
        if (arguments[i])
            continue;
        Arena arena = {0};
        Type type = type_new(inputs.at[i]->type.elem, shape_evaluate(type_shape(&inputs.at[i]->type), feed->sizes));
        if (check_type(&type, err)) {
            Tensor value = with_zeros ? tensor_new(&arena, type) : seeded_tensor(&arena, type, (uint64_t)i);
            feed_tensor(feed, i, &value, err);
        }
        arena_free(&arena);
    }
    return !err->failed;
}

bool run_on_inputs(Runner *r, const InputOptions *options, bool fill, Error *err)
{
    Feed feed = feed_new(r->m->arena, r, options);
    const char **paths = input_paths(r->m->program, options, !fill, err);
    if (!paths || !feed_arguments(&feed, paths, err) || !feed_the_rest(&feed, paths, false, err))
        return false;
    if (runner_run(r, err))
        return true;
    /* A seeded value was out of range as an index. Zero never is. */
    error_clear(err);
    return feed_the_rest(&feed, paths, true, err) && runner_run(r, err);
}
