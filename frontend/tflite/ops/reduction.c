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
    Shape pixels = shape_between(shape_of(x), 1, 3);
    Attrs image = {.scalar = S_ADD, .mean = true, .kernel = shape_max(pixels)};
    bool pools = x->type.rank == 4 && is_float(x->type.elem) && type_max_count(&x->type) && shape_is_fixed(pixels) &&
                 ints_equal(axes, INTS(1, 2));
    set_result(g, node, pools ? op_pool(g, x, image) : op_mean(g, x, axes), axes);
}

/* Divides the 31-bit multiplier of a ratio by the count, as LiteRT does: after a shift, and rounding down. The result
 * may have fewer bits than a multiplier made from the quotient would, and then rounds differently. */
static Node *rescale_mean(Graph *g, Node *sum, double ratio, Dim count)
{
    int exponent = 0;
    int64_t multiplier = llround(ldexp(frexp(ratio, &exponent), 31));
    if (multiplier > INT32_MAX) {
        multiplier /= 2;
        exponent++;
    }
    if (exponent < -31 || exponent > 30 || !require_at_most(g, 1, count) || dim_max(count) > INT32_MAX) {
        fail(g->err, "%s values at a ratio of scales of %g are out of range for fixed point", dim_text(count).text,
             ratio);
        return sum;
    }
    /* The shift is floor(log2(count)), up to a limit: how many of 2, 4, 8, ... the count reaches. */
    Node *divisor = op_dim(g, dim_larger(count, 1));
    Node *bits = op_iota(g, I64, min_i64(ilogb((double)dim_max(count)), 31 + exponent));
    Node *reached = op_binary(g, S_LE, op_binary(g, S_SHL, op_number(g, I64, 2), bits), divisor);
    Node *shift = remove_axis(g, op_reduce(g, S_ADD, op_cast(g, reached, I64), INTS(0)), 0);
    Node *fraction = op_div(g, op_binary(g, S_SHL, op_number(g, I64, (double)multiplier), shift), divisor);
    Node *right = op_cast(g, shifted(g, shift, -exponent), I32);
    Node *zero = op_number(g, I32, 0);
    Node *factor = op_binary(g, S_SHL, op_number(g, I32, 1), op_max(g, op_sub(g, zero, right), zero));
    return op_scale_twice(g, op_mul(g, sum, factor), op_cast(g, fraction, I32), op_max(g, right, zero));
}

static void import_fixed_sum(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    Ints axes = reduced_axes(g, node);
    Quantization from = quantization_of(g, node->inputs.at[0]);
    double ratio = (double)from.scale / quantization_of(g, node->outputs.at[0]).scale;
    if (g->err->failed)
        return;
    Dim count = shape_count(shape_permute(shape_of(x), axes));
    Dim divisor = node->op->import == import_mean ? count : DIM(1);
    /* A ratio above the divisor enlarges the sum before it is multiplied. */
    double reach =
        fmax((double)elem_highest(x->type.elem) - from.zero_point, from.zero_point - (double)elem_lowest(x->type.elem));
    Node *steps = NULL;
    if (reach * (double)dim_max(count) * fmax(1, 4 * ratio / (double)dim_max(divisor)) > INT32_MAX) {
        /* LiteRT's 32 bits would wrap. */
        Node *sum = op_reduce(g, S_ADD, op_cast(g, centred_input(g, node, 0), I64), axes);
        steps = rescaled_in_double(g, sum, op_div(g, op_number(g, F64, ratio), op_dim_as(g, F64, divisor)));
    } else {
        Node *sum = op_sub(g, op_integer_sum(g, x, axes), op_dim_as(g, I32, dim_mul(count, from.zero_point)));
        steps = rescale_mean(g, sum, ratio, divisor);
    }
    set_result(g, node, as_output(g, node, steps), axes);
}

/* As [factors, results], with the factors of each result in the order in which they are stored. */
static Node *factors_first(Graph *g, Node *x, Ints axes, Shape *result_shape)
{
    Ints order = {0};
    *result_shape = shape_of(x);
    for (int axis = 0; axis < x->type.rank; axis++)
        if (ints_contain(axes, axis))
            ints_push(&order, axis);
    for (int axis = 0; axis < x->type.rank; axis++) {
        if (ints_contain(axes, axis))
            result_shape->at[axis] = DIM(1);
        else
            ints_push(&order, axis);
    }
    Dim factors = shape_count(shape_permute(shape_of(x), axes));
    return op_reshape(g, op_transpose(g, x, order), SHAPE(factors, shape_count(*result_shape)));
}

/* LiteRT scales the running product after each factor, by an equal share of the whole ratio. Its roundings add up to
 * several steps of an int16, so nncc makes the same ones. */
static void import_int16_product(Graph *g, const TfliteNode *node)
{
    Ints axes = reduced_axes(g, node);
    Shape shape;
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
