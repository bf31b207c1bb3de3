/* Reductions along axes. */
#include <math.h>

#include "frontend/formulas.h"
#include "frontend/tflite/operator.h"
#include "ir/graph/counted_loop.h"
#include "ir/quant/int16_ops.h"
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
    int64_t quotient = (multiplier << shift) / count;
    Node *enlarged = op_mul(g, sum, op_number(g, I32, ldexp(1, (int)max_i64(exponent - shift, 0))));
    Node *fraction = op_number(g, I32, (double)quotient);
    return op_scale_twice(g, enlarged, fraction, op_number(g, I32, (double)max_i64(shift - exponent, 0)));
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
    int64_t divisor = node->op->import == import_mean ? count : 1;
    /* A ratio above the divisor enlarges the sum before it is multiplied. */
    double reach =
        fmax((double)elem_highest(x->type.elem) - from.zero_point, from.zero_point - (double)elem_lowest(x->type.elem));
    Node *steps = NULL;
    if (reach * (double)count * fmax(1, 4 * ratio / (double)divisor) > INT32_MAX) {
        /* LiteRT's 32 bits would wrap. */
        Node *sum = op_reduce(g, S_ADD, op_cast(g, centred_input(g, node, 0), I64), axes);
        steps = rescaled_in_double(g, sum, op_number(g, F64, ratio / (double)divisor));
    } else {
        Node *sum = op_sub(g, op_integer_sum(g, x, axes), op_number(g, I32, (double)count * from.zero_point));
        steps = rescale_mean(g, sum, ratio, divisor);
    }
    set_result(g, node, as_output(g, node, steps), axes);
}

/* As [factors, results], with the factors of each result in the order in which they are stored. */
static Node *factors_first(Graph *g, Node *x, Ints axes, Ints *result_shape)
{
    Ints order = {0};
    *result_shape = fixed_shape(x);
    for (int axis = 0; axis < x->type.rank; axis++)
        if (ints_contain(axes, axis))
            ints_push(&order, axis);
    for (int axis = 0; axis < x->type.rank; axis++) {
        if (ints_contain(axes, axis))
            result_shape->at[axis] = 1;
        else
            ints_push(&order, axis);
    }
    int64_t results = ints_product(*result_shape, 0, result_shape->len);
    return op_reshape(g, op_transpose(g, x, order), INTS(fixed_count(x) / max_i64(results, 1), results));
}

/* LiteRT scales the running product after each factor, by an equal share of the whole ratio. Its roundings add up to
 * several steps of an int16, so nncc makes the same ones. */
static void import_int16_product(Graph *g, const TfliteNode *node)
{
    Ints axes = reduced_axes(g, node);
    Ints shape;
    Node *factors = op_cast(g, factors_first(g, centred_input(g, node, 0), axes, &shape), I64);
    int64_t count = fixed_dim(factors, 0);
    if (count == 0) {
        import_via_float(g, node);
        return;
    }
    double root = pow(quantization_of(g, node->outputs.at[0]).scale, 1 / (double)count);
    Node *share = op_number(g, F64, quantization_of(g, node->inputs.at[0]).scale / root);
    Node *product = op_gather(g, factors, op_number(g, I64, 0), 0);
    if (count > 1) {
        CountedLoop loop = counted_loop_open(g, op_number(g, I64, (double)count - 1), false, &product, 1);
        Node *factor = op_gather(loop.body, factors, shifted(loop.body, loop.index, 1), 0);
        Node *next = op_rescale_wide(loop.body, op_mul(loop.body, loop.state[0], factor), share);
        loop.state[0] = clamped(loop.body, next, INT32_MIN, INT32_MAX);
        counted_loop_close(&loop);
        product = loop.state[0];
    }
    Node *steps = op_cast(g, clamped(g, op_rescale_wide(g, product, share), -MAX_STEPS, MAX_STEPS), I32);
    set_result(g, node, op_reshape(g, as_output(g, node, steps), shape), axes);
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
    int axis = checked_axis(g, operand_int(g, node, 1, "the axis"), node->in[0]->type.rank);
    node->out[0] = cumulative(g, S_ADD, node->in[0], axis, option_byte(node, EXCLUSIVE), option_byte(node, REVERSE));
}

#define REDUCE(function, op) .options = 27, .inputs = {2, 2}, .import = (function), .variant = (op)

const TfliteOp tflite_reduction_ops[] = {
    {.name = "MEAN", REDUCE(import_mean, S_ADD), .arithmetic = FIXED_POINT, .import_fixed = import_fixed_sum},
    {.name = "SUM", REDUCE(import_reduce, S_ADD), .arithmetic = FIXED_POINT, .import_fixed = import_fixed_sum},
    {.name = "REDUCE_PROD",
     REDUCE(import_reduce, S_MUL),
     .arithmetic = VIA_FLOAT,
     .import_int16 = import_int16_product},
    {.name = "REDUCE_MAX", REDUCE(import_reduce, S_MAX)},
    {.name = "REDUCE_MIN", REDUCE(import_reduce, S_MIN)},
    {.name = "REDUCE_ANY", REDUCE(import_reduce, S_OR)},
    {.name = "REDUCE_ALL", REDUCE(import_reduce, S_AND)},
    {.name = "ARG_MAX", .inputs = {2, 2}, .import = import_arg_reduce, .variant = S_MAX},
    {.name = "ARG_MIN", .inputs = {2, 2}, .import = import_arg_reduce, .variant = S_MIN},
    {.name = "CUMSUM", .options = 102, .inputs = {2, 2}, .import = import_cumulative_sum, .arithmetic = VIA_FLOAT},
    {0},
};
