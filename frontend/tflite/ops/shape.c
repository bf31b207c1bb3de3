/* Operators that rearrange, join, pad or repeat a tensor, and those that make one from a shape. */
#include "frontend/movement.h"
#include "frontend/tflite/operator.h"

static Node *int_list(Graph *g, Shape values, Elem elem)
{
    return op_cast(g, op_dims(g, values.at, values.len), elem);
}

static void import_shape(Graph *g, const TfliteNode *node)
{
    node->out[0] = int_list(g, shape_of(node->in[0]), node->outputs.at[0]->type.elem);
}

static void import_rank(Graph *g, const TfliteNode *node)
{
    node->out[0] = op_number(g, I32, node->in[0]->type.rank);
}

/* The shape is an operand, or in old models an option, where [0] stands for a scalar. One size may be -1. */
static void import_reshape(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    bool is_operand = node->in[1] && node->in[1]->type.rank == 1;
    Shape shape = is_operand ? operand_shape(g, node, 1, "the shape")
                             : shape_of_ints(decode_ints(flat_vector(node->options, 0, 4)));
    if (!is_operand && shape_equal(shape, SHAPE(0)))
        shape = (Shape){0};
    node->out[0] = reshape_with_rest(g, x, shape);
}

static void import_squeeze(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    Ints axes = decode_ints(flat_vector(node->options, 0, 4));
    for (int i = 0; i < axes.len; i++)
        axes.at[i] = checked_axis(g, axes.at[i], x->type.rank);
    bool all = !axes.len; /* and then the rank must not depend on a size */
    for (int axis = 0; all && axis < x->type.rank; axis++)
        if (!dims_never_equal(dim_of(x, axis), DIM(1)) && fixed_dim(x, axis) == 1)
            ints_push(&axes, axis);
    node->out[0] = remove_axes(g, x, axes);
}

static void import_expand_dims(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    node->out[0] = insert_axis(g, x, checked_axis(g, operand_int(g, node, 1, "the axis"), x->type.rank + 1));
}

static void import_transpose(Graph *g, const TfliteNode *node)
{
    Ints perm = operand_ints(g, node, 1, "the permutation");
    for (int i = 0; i < perm.len; i++)
        perm.at[i] = checked_axis(g, perm.at[i], node->in[0]->type.rank);
    node->out[0] = op_transpose(g, node->in[0], perm);
}

/* The parts of an old uint8 model may each have their own scale. */
static Node *joined_part(Graph *g, const TfliteNode *node, int input)
{
    Quantization from = tensor_quantization(node->inputs.at[input]);
    Quantization to = tensor_quantization(node->outputs.at[0]);
    if (!is_quantized(node->outputs.at[0]) || (from.scale == to.scale && from.zero_point == to.zero_point))
        return node->in[input];
    return quantize_as(g, real_input(g, node, input), node->outputs.at[0]);
}

static void import_concatenation(Graph *g, const TfliteNode *node)
{
    enum { AXIS, ACTIVATION };
    int axis = checked_axis(g, option_int(node, AXIS), node->in[0]->type.rank);
    for (int i = 0; i < node->inputs.len; i++)
        node->in[i] = joined_part(g, node, i);
    node->out[0] = fused_activation(g, node, ACTIVATION, op_concat(g, node->in, node->inputs.len, axis));
}

static void import_pack(Graph *g, const TfliteNode *node)
{
    enum { AXIS = 1 };
    int axis = checked_axis(g, option_int(node, AXIS), node->in[0]->type.rank + 1);
    for (int i = 0; i < node->inputs.len; i++)
        node->in[i] = insert_axis(g, joined_part(g, node, i), axis);
    node->out[0] = op_concat(g, node->in, node->inputs.len, axis);
}

/* An operand of the shape [count, 2], with the amounts before and after each of the axes from `first` on. */
static bool read_margins(Graph *g, const TfliteNode *node, int input, int first, int count, Shape margins[2])
{
    const Dim *pairs = operand_dims(g, node, input, (int64_t)2 * MAX_RANK, "the padding");
    if (!pairs || fixed_count(node->in[input]) != (int64_t)2 * count)
        return fail(g->err, "the padding needs two numbers for each of %d axes", count);
    margins[0] = margins[1] = shape_filled(node->in[0]->type.rank, 0);
    for (int i = 0; i < 2 * count; i++) {
        if (dim_max(pairs[i]) < 0)
            return fail(g->err, "the padding is negative");
        margins[i % 2].at[first + i / 2] = require_not_negative(g, pairs[i]);
    }
    return true;
}

static Scalar zero_of(const TfliteNode *node)
{
    return scalar_from_double(node->in[0]->type.elem, tensor_quantization(node->outputs.at[0]).zero_point);
}

static void import_pad(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    Shape margins[2] = {0};
    if (node->in[2] && (fixed_count(node->in[2]) != 1 || node->in[2]->type.elem != x->type.elem))
        fail(g->err, "the value to pad with is %s, not one %s", type_text(&node->in[2]->type).text,
             elem_name(x->type.elem));
    const Tensor *value = node->in[2] ? require_const(g, node->import, node->in[2], "the value to pad with") : NULL;
    if (read_margins(g, node, 1, 0, x->type.rank, margins))
        node->out[0] = op_pad(g, x, margins[0], margins[1], value ? tensor_get(value, 0) : zero_of(node));
}

static void import_mirror_pad(Graph *g, const TfliteNode *node)
{
    enum { REFLECT, SYMMETRIC };
    int mode = option_byte(node, 0);
    Node *x = node->in[0];
    Shape margins[2] = {0};
    if (mode != REFLECT && mode != SYMMETRIC)
        fail(g->err, "the mode %d is not known", mode);
    read_margins(g, node, 1, 0, x->type.rank, margins);
    for (int axis = 0; axis < x->type.rank; axis++)
        if (!require_at_most(g, dim_larger(margins[0].at[axis], margins[1].at[axis]),
                             dim_larger(dim_sub(dim_of(x, axis), mode == REFLECT), 0)))
            fail(g->err, "the padding of axis %d does not lie within %s", axis, type_text(&x->type).text);
    node->out[0] = extend_axes(g, x, margins[0], margins[1], mode == REFLECT ? EXTEND_REFLECT : EXTEND_SYMMETRIC);
}

static void import_dilate(Graph *g, const TfliteNode *node)
{
    Ints dilations = operand_ints(g, node, 1, "the list of dilations");
    node->out[0] = dilate_axes(g, node->in[0], dilations, op_reshape(g, node->in[2], (Ints){0}));
}

static void import_tile(Graph *g, const TfliteNode *node)
{
    node->out[0] = tile_axes(g, node->in[0], operand_shape(g, node, 1, "the list of repeats"));
}

static void import_broadcast_to(Graph *g, const TfliteNode *node)
{
    node->out[0] = op_broadcast(g, node->in[0], operand_shape(g, node, 1, "the shape"));
}

static void import_broadcast_args(Graph *g, const TfliteNode *node)
{
    Shape first = operand_shape(g, node, 0, "the first shape");
    Shape second = operand_shape(g, node, 1, "the second shape");
    node->out[0] = int_list(g, common_shape(g, first, second), node->in[0]->type.elem);
}

static void import_fill(Graph *g, const TfliteNode *node)
{
    node->out[0] = op_broadcast(g, node->in[1], operand_shape(g, node, 0, "the shape"));
}

static void import_zeros_like(Graph *g, const TfliteNode *node)
{
    Node *zero = scalar_like(g, node->in[0], tensor_quantization(node->outputs.at[0]).zero_point);
    node->out[0] = op_broadcast(g, zero, shape_of(node->in[0]));
}

static Node *rearranged(Graph *g, Node *x, Shape split, Ints perm, Shape shape)
{
    return op_reshape(g, op_transpose(g, op_reshape(g, x, split), perm), shape);
}

static bool are_blocks(Graph *g, Ints sizes)
{
    for (int i = 0; i < sizes.len; i++)
        if (sizes.at[i] < 1 || sizes.at[i] > INT16_MAX)
            return fail(g->err, "a block size of %" PRId64 " is out of range", sizes.at[i]);
    return true;
}

static void import_space_to_depth(Graph *g, const TfliteNode *node)
{
    node->out[0] = space_to_depth(g, node->in[0], (PixelBlocks){option_int(node, 0), .channels_last = true});
}

static void import_depth_to_space(Graph *g, const TfliteNode *node)
{
    node->out[0] = depth_to_space(g, node->in[0], (PixelBlocks){option_int(node, 0), .channels_last = true});
}

/* Converters write dilated convolutions with the next two. A sequence is handled as an image of width 1. */
static bool read_blocks(Graph *g, const TfliteNode *node, Ints *blocks, Shape margins[2])
{
    int spatial = node->in[0]->type.rank - 2;
    *blocks = operand_ints(g, node, 1, "the block's shape");
    if (spatial < 1 || spatial > 2 || blocks->len != spatial)
        return fail(g->err, "the block %s does not fit %s", shape_text(*blocks).text,
                    type_text(&node->in[0]->type).text);
    if (spatial == 1)
        ints_push(blocks, 1);
    return are_blocks(g, *blocks) && read_margins(g, node, 2, 1, spatial, margins);
}

static Shape image_shape(const Node *x)
{
    return SHAPE(dim_of(x, 0), dim_of(x, 1), x->type.rank == 4 ? dim_of(x, 2) : DIM(1), dim_of(x, -1));
}

static Shape of_rank(Shape image, int rank)
{
    return rank == 4 ? image : SHAPE(image.at[0], image.at[1], image.at[3]);
}

static void import_space_to_batch(Graph *g, const TfliteNode *node)
{
    Ints b;
    Shape margins[2] = {0};
    if (!read_blocks(g, node, &b, margins))
        return;
    Node *x = op_pad(g, node->in[0], margins[0], margins[1], zero_of(node));
    Shape s = image_shape(x);
    Shape split = SHAPE(s.at[0], dim_div(s.at[1], b.at[0]), b.at[0], dim_div(s.at[2], b.at[1]), b.at[1], s.at[3]);
    Shape shape = SHAPE(dim_mul(s.at[0], b.at[0] * b.at[1]), split.at[1], split.at[3], s.at[3]);
    node->out[0] = rearranged(g, x, split, INTS(2, 4, 0, 1, 3, 5), of_rank(shape, x->type.rank));
}

static void import_batch_to_space(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    Ints b;
    Shape crops[2] = {0};
    if (!read_blocks(g, node, &b, crops))
        return;
    Shape s = image_shape(x);
    Shape split = SHAPE(b.at[0], b.at[1], dim_div(s.at[0], b.at[0] * b.at[1]), s.at[1], s.at[2], s.at[3]);
    Shape shape = SHAPE(split.at[2], dim_mul(s.at[1], b.at[0]), dim_mul(s.at[2], b.at[1]), s.at[3]);
    shape = of_rank(shape, x->type.rank);
    Node *whole = rearranged(g, x, split, INTS(2, 3, 0, 4, 1, 5), shape);
    for (int axis = 0; axis < shape.len; axis++)
        shape.at[axis] = dim_sub(shape.at[axis], dim_add(crops[0].at[axis], crops[1].at[axis]));
    node->out[0] = op_slice(g, whole, crops[0], ints_filled(shape.len, 1), shape);
}

const TfliteOp tflite_shape_ops[] = {
    {.name = "SHAPE", .inputs = {1, 1}, .import = import_shape},
    {.name = "RANK", .inputs = {1, 1}, .import = import_rank},
    {.name = "RESHAPE", .options = 17, .inputs = {1, 2}, .import = import_reshape},
    {.name = "SQUEEZE", .options = 30, .inputs = {1, 1}, .import = import_squeeze},
    {.name = "EXPAND_DIMS", .inputs = {2, 2}, .import = import_expand_dims},
    {.name = "TRANSPOSE", .inputs = {2, 2}, .import = import_transpose},
    {.name = "CONCATENATION", .options = 10, .inputs = {1, ANY_NUMBER}, .import = import_concatenation},
    {.name = "PACK", .options = 59, .inputs = {1, ANY_NUMBER}, .import = import_pack},
    {.name = "PAD", .inputs = {2, 3}, .import = import_pad},
    {.name = "PADV2", .inputs = {2, 3}, .import = import_pad},
    {.name = "MIRROR_PAD", .options = 77, .inputs = {2, 2}, .import = import_mirror_pad},
    {.name = "DILATE", .inputs = {3, 3}, .import = import_dilate},
    {.name = "TILE", .inputs = {2, 2}, .import = import_tile},
    {.name = "BROADCAST_TO", .inputs = {2, 2}, .import = import_broadcast_to},
    {.name = "BROADCAST_ARGS", .inputs = {2, 2}, .import = import_broadcast_args},
    {.name = "FILL", .inputs = {2, 2}, .import = import_fill},
    {.name = "ZEROS_LIKE", .inputs = {1, 1}, .import = import_zeros_like},
    {.name = "SPACE_TO_DEPTH", .options = 19, .inputs = {1, 1}, .import = import_space_to_depth},
    {.name = "DEPTH_TO_SPACE", .options = 94, .inputs = {1, 1}, .import = import_depth_to_space},
    {.name = "SPACE_TO_BATCH_ND", .inputs = {3, 3}, .import = import_space_to_batch},
    {.name = "BATCH_TO_SPACE_ND", .inputs = {3, 3}, .import = import_batch_to_space},
    {0},
};
