/* Reductions along axes. */
#include <math.h>

#include "frontend/tflite/operator.h"
#include "ir/quant/integer_ops.h"

enum { KEEP_AXES };

/* An axis may be given twice. */
static Ints reduced_axes(Graph *g, const TfliteNode *node)
{
    Ints given = operand_ints(g, node, 1, "the list of axes");
    Ints axes = {0};
    for (int i = 0; i < given.len; i++) {
        int axis = checked_axis(g, given.at[i], node->in[0]->type.rank);
        if (!ints_contain(axes, axis))
            ints_push(&axes, axis);
    }
    return axes;
}

static void set_result(Graph *g, const TfliteNode *node, Node *y, Ints axes)
{
    node->out[0] = option_byte(node, KEEP_AXES) ? y : remove_axes(g, y, axes);
}

static void import_reduce(Graph *g, const TfliteNode *node)
{
    Ints axes = reduced_axes(g, node);
    set_result(g, node, op_reduce(g, (ScalarOp)node->op->variant, node->in[0], axes), axes);
}

/* The mean over an image is a pool, whose kernel reads the channels side by side. */
static void import_mean(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    Ints axes = reduced_axes(g, node);
    Attrs image = {.scalar = S_ADD, .mean = true, .kernel = INTS(fixed_dim(x, 1), fixed_dim(x, 2))};
    bool pools = x->type.rank == 4 && is_float(x->type.elem) && fixed_count(x) && ints_equal(axes, INTS(1, 2));
    set_result(g, node, pools ? op_pool(g, x, image) : op_mean(g, x, axes), axes);
}

/* Divides the 31-bit multiplier of a ratio by the count, as LiteRT does: after a shift, and rounding down. The result
 * may have fewer bits than a multiplier made from the quotient would, and then rounds differently. */
static Node *rescale_mean(Graph *g, Node *sum, double ratio, int64_t count)
{
    int exponent = 0;
    int64_t multiplier = llround(ldexp(frexp(ratio, &exponent), 31));
    if (multiplier > INT32_MAX) {
        multiplier /= 2;
        exponent++;
    }
    if (exponent < -31 || exponent > 30 || count < 1 || count > INT32_MAX) {
        fail(g->err, "%" PRId64 " values at a ratio of scales of %g are out of range for fixed point", count, ratio);
        return sum;
    }
    int shift = (int)min_i64(ilogb((double)count), 31 + exponent);
    Node *operands[] = {op_mul(g, sum, op_number(g, I32, ldexp(1, (int)max_i64(exponent - shift, 0)))), NULL, NULL};
    int64_t quotient = (multiplier << shift) / count;
    operands[1] = op_number(g, I32, (double)quotient);
    operands[2] = op_number(g, I32, (double)max_i64(shift - exponent, 0));
    return graph_add(g, OP_MAP, operands, 3, &(Attrs){.scalar = S_SCALE_TWICE});
}

static void import_fixed_sum(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    Ints axes = reduced_axes(g, node);
    Quantization from = quantization_of(g, node->inputs.at[0]);
    double ratio = (double)from.scale / quantization_of(g, node->outputs.at[0]).scale;
    if (g->err->failed)
        return;
    int64_t count = ints_product(ints_permute(fixed_shape(x), axes), 0, axes.len);
    Node *sum = op_integer_sum(g, x, axes);
    sum = op_sub(g, sum, op_number(g, I32, (double)count * from.zero_point));
    Node *steps = rescale_mean(g, sum, ratio, node->op->import == import_mean ? count : 1);
    set_result(g, node, as_output(g, node, steps), axes);
}

static void import_arg_reduce(Graph *g, const TfliteNode *node)
{
    int axis = checked_axis(g, operand_int(g, node, 1, "the axis"), node->in[0]->type.rank);
    Node *places = op_argreduce(g, (ScalarOp)node->op->variant, node->in[0], axis);
    node->out[0] = op_cast(g, remove_axes(g, places, INTS(axis)), node->outputs.at[0]->type.elem);
}

static void import_cumulative_sum(Graph *g, const TfliteNode *node)
{
    enum { EXCLUSIVE, REVERSE };
    Node *x = node->in[0];
    int axis = checked_axis(g, operand_int(g, node, 1, "the axis"), x->type.rank);
    int64_t size = fixed_dim(x, axis);
    int64_t stride = option_byte(node, REVERSE) ? -1 : 1;
    int64_t first = stride < 0 ? size - 1 : 0;
    Ints none = ints_filled(x->type.rank, 0);
    Ints before = none;
    before.at[axis] = option_byte(node, EXCLUSIVE) != 0;
    Node *terms = op_pad(g, op_slice_axis(g, x, axis, first, stride, size), before, none, (Scalar){0});
    node->out[0] = op_slice_axis(g, op_prefix(g, S_ADD, terms, axis), axis, first, stride, size);
}

#define REDUCE(function, op) .options = 27, .inputs = {2, 2}, .import = (function), .variant = (op)

const TfliteOp tflite_reduction_ops[] = {
    {.name = "MEAN", REDUCE(import_mean, S_ADD), .arithmetic = FIXED_POINT, .import_fixed = import_fixed_sum},
    {.name = "SUM", REDUCE(import_reduce, S_ADD), .arithmetic = FIXED_POINT, .import_fixed = import_fixed_sum},
    {.name = "REDUCE_PROD", REDUCE(import_reduce, S_MUL), .arithmetic = VIA_FLOAT},
    {.name = "REDUCE_MAX", REDUCE(import_reduce, S_MAX)},
    {.name = "REDUCE_MIN", REDUCE(import_reduce, S_MIN)},
    {.name = "REDUCE_ANY", REDUCE(import_reduce, S_OR)},
    {.name = "REDUCE_ALL", REDUCE(import_reduce, S_AND)},
    {.name = "ARG_MAX", .inputs = {2, 2}, .import = import_arg_reduce, .variant = S_MAX},
    {.name = "ARG_MIN", .inputs = {2, 2}, .import = import_arg_reduce, .variant = S_MIN},
    {.name = "CUMSUM", .options = 102, .inputs = {2, 2}, .import = import_cumulative_sum, .arithmetic = VIA_FLOAT},
    {0},
};
