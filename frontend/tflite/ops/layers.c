/* Convolutions, products and pools. TFLite is channels-last, as the primitives are. */
#include <math.h>

#include "frontend/formulas.h"
#include "frontend/movement.h"
#include "frontend/tflite/operator.h"
#include "ir/graph/window.h"
#include "ir/quant/int16_ops.h"
#include "ir/quant/integer_ops.h"

/* The fields that the options of every operator with a window start with. */
enum { PADDING, STRIDES };
enum { PADDING_SAME, PADDING_VALID };

/* A convolution or a product, with its weights in the order that the primitive wants. */
typedef struct Layer {
    int x, weights, bias; /* the inputs */
    int channel_axis;     /* of the weights as they are stored */
    int activation;       /* the field, or -1 */
    Rounding rounding;
    int bias_type; /* the field that gives it for a layer without one, or 0 */
} Layer;

static bool within_limits(Graph *g, const char *what, Ints values)
{
    for (int i = 0; i < values.len; i++)
        if (values.at[i] < 1 || values.at[i] > MAX_WINDOW)
            return fail(g->err, "%s %s is outside the limits of 1 and %" PRId64, what, shape_text(values).text,
                        MAX_WINDOW);
    return true;
}

/* The options give the width's value before the height's, and a depth's before both. */
static Ints per_axis(const TfliteNode *node, int field, int axes, int64_t otherwise)
{
    Ints values = {0};
    if (axes == 3)
        ints_push(&values, flat_int(node->options, field++, 4, otherwise));
    ints_push(&values, flat_int(node->options, field + 1, 4, otherwise));
    ints_push(&values, flat_int(node->options, field, 4, otherwise));
    return values;
}

/* The window over an image of this shape. */
static Attrs read_window(Graph *g, const TfliteNode *node, Shape image, Ints kernel, Ints dilations)
{
    Attrs window = {.kernel = kernel, .dilations = dilations};
    window.strides = per_axis(node, STRIDES, kernel.len, 0);
    int padding = option_byte(node, PADDING);
    if (padding != PADDING_SAME && padding != PADDING_VALID)
        fail(g->err, "the padding %d is not known", padding);
    if (!within_limits(g, "the kernel", kernel) || !within_limits(g, "the stride", window.strides) ||
        !within_limits(g, "the dilation", dilations))
        return window;
    window.pads_begin = window.pads_end = ints_filled(kernel.len, 0);
    for (int i = 0; padding == PADDING_SAME && i < kernel.len; i++)
        window_pad_same(&window, i, image.at[i + 1], false);
    return window;
}

static Ints kernel_of(const Node *filter)
{
    Ints kernel = {0};
    for (int axis = 1; axis < filter->type.rank - 1; axis++)
        ints_push(&kernel, fixed_dim(filter, axis));
    return kernel;
}

static bool is_integer_layer(const TfliteNode *node, const Layer *layer)
{
    return is_quantized(node->inputs.at[layer->x]);
}

/* With float activations, quantised weights are only a way to store floats. */
static Node *layer_weights(Graph *g, const TfliteNode *node, const Layer *layer)
{
    Node *weights = node->in[layer->weights];
    if (is_integer_layer(node, layer))
        return weights->type.elem == I4 ? op_cast(g, weights, I8) : weights;
    return real_weights(g, node, layer->weights);
}

static Node *weights_zero(Graph *g, const TfliteNode *node, const Layer *layer, const Node *weights)
{
    return scalar_like(g, weights, tensor_quantization(node->inputs.at[layer->weights]).zero_point);
}

static Node *layer_bias(Graph *g, const TfliteNode *node, const Layer *layer)
{
    Node *bias = layer->bias < node->inputs.len ? node->in[layer->bias] : NULL;
    if (is_integer_layer(node, layer))
        quantization_of(g, node->inputs.at[layer->x]);
    return bias ? op_reshape(g, bias, INTS(fixed_count(bias))) : NULL;
}

/* Whether a sum times a multiplier can lie exactly between two integers, as with scales that are powers of two. */
static bool has_ties(Graph *g, Node *multipliers)
{
    const Tensor *values = g->err->failed ? NULL : node_evaluate(multipliers, g->err);
    for (int64_t i = 0; values && i < fixed_count(multipliers); i++) {
        double shifted = ldexp(tensor_get_double(values, i), 24);
        if (shifted > 0 && shifted == floor(shifted))
            return true;
    }
    return false;
}

/* What takes the sums to the output's steps. Some kernels multiply the first two scales in float32. */
static Node *layer_multipliers(Graph *g, const TfliteNode *node, const Layer *layer)
{
    const TfliteTensor *x = node->inputs.at[layer->x];
    const TfliteTensor *weights = node->inputs.at[layer->weights];
    bool in_float = layer->rounding == ROUND_FIXED_TWICE && x->type.elem == U8;
    Elem precision = in_float ? F32 : F64;
    Node *scales = op_cast(g, channel_scales(g, weights, layer->channel_axis), precision);
    Node *product = op_cast(g, op_mul(g, scales, op_number(g, precision, quantization_of(g, x).scale)), F64);
    return op_div(g, product, op_number(g, F64, quantization_of(g, node->outputs.at[0]).scale));
}

/* Convolutions round twice. LiteRT's fully connected layer rounds once, half away from zero. */
static Node *requantize(Graph *g, const TfliteNode *node, const Layer *layer, Node *sum)
{
    Node *multipliers = layer_multipliers(g, node, layer);
    Rounding rounding = follows_tflm(node) ? ROUND_FIXED_TWICE : layer->rounding;
    if (sum->type.elem == I64 && rounding == ROUND_FIXED_ONCE)
        return as_output(g, node, rescaled_in_double(g, sum, multipliers));
    if (sum->type.elem == I64)
        return as_output(g, node,
                         op_cast(g, clamped(g, op_rescale_wide(g, sum, multipliers), -MAX_STEPS, MAX_STEPS), I32));
    if (rounding == ROUND_FIXED_TWICE || !has_ties(g, multipliers))
        return op_requantize(g, sum, multipliers, zero_point_of(g, node->outputs.at[0]), rounding);
    Node *magnitude = op_rescale(g, op_unary(g, S_ABS, sum), multipliers, ROUND_FIXED_ONCE);
    return as_output(g, node, op_mul(g, magnitude, op_unary(g, S_SIGN, sum)));
}

static Node *finish_layer(Graph *g, const TfliteNode *node, const Layer *layer, Node *sum)
{
    Node *y = is_integer_layer(node, layer) ? requantize(g, node, layer, sum) : sum;
    return layer->activation < 0 ? y : fused_activation(g, node, layer->activation, y);
}

static bool is_int16_layer(Graph *g, const TfliteNode *node, const Layer *layer)
{
    if (node->in[layer->x]->type.elem != I16)
        return false;
    for (int i = 0; i < 2; i++) {
        const TfliteTensor *operand = node->inputs.at[i ? layer->weights : layer->x];
        if (tensor_quantization(operand).zero_point)
            fail(g->err, "'%s' has a zero point, which a layer with int16 activations does not take", operand->name);
    }
    return true;
}

/* The type of the bias tells how wide LiteRT's sums are, and so which way they are scaled. */
static Node *finish_int16_layer(Graph *g, const TfliteNode *node, const Layer *layer, Node *sum, Node *bias)
{
    enum { TYPE_INT32 = 2 };
    bool is_narrow =
        bias ? bias->type.elem == I32 : layer->bias_type && option_byte(node, layer->bias_type) == TYPE_INT32;
    sum = bias ? op_add(g, sum, op_cast(g, bias, I64)) : sum;
    return finish_layer(g, node, layer, is_narrow ? op_saturate(g, sum, I32) : sum);
}

/* The int16 convolution wants the zeros of a transposed one written out. */
static Node *int16_convolution(Graph *g, Node *x, Node *filter, Attrs window)
{
    Ints dilations = INTS(1);
    for (int i = 0; i < window.input_dilations.len; i++)
        ints_push(&dilations, window.input_dilations.at[i]);
    window.input_dilations = (Ints){0};
    return op_int16_conv(g, dilate_axes(g, x, dilations, scalar_like(g, x, 0)), filter, window);
}

static Node *convolve(Graph *g, const TfliteNode *node, const Layer *layer, Node *filter, Attrs window)
{
    Node *x = node->in[layer->x];
    Node *bias = layer_bias(g, node, layer);
    if (!is_integer_layer(node, layer))
        return finish_layer(g, node, layer, op_conv(g, x, filter, bias, window));
    if (is_int16_layer(g, node, layer))
        return finish_int16_layer(g, node, layer, int16_convolution(g, x, filter, window), bias);
    Node *x_zero = zero_point_of(g, node->inputs.at[layer->x]);
    Node *sum = op_integer_conv(g, x, x_zero, filter, weights_zero(g, node, layer, filter), bias, window);
    return finish_layer(g, node, layer, sum);
}

static Node *multiply(Graph *g, const TfliteNode *node, const Layer *layer, Node *x, Node *weights)
{
    Node *bias = layer_bias(g, node, layer);
    if (!is_integer_layer(node, layer))
        return finish_layer(g, node, layer, op_matmul(g, x, weights, bias));
    if (is_int16_layer(g, node, layer))
        return finish_int16_layer(g, node, layer, op_int16_matmul(g, x, weights), bias);
    Node *x_zero = zero_point_of(g, node->inputs.at[layer->x]);
    Node *sum = op_integer_matmul(g, x, x_zero, weights, weights_zero(g, node, layer, weights), bias);
    return finish_layer(g, node, layer, sum);
}

static bool are_images(Graph *g, const Node *x, const Node *filter)
{
    return require_rank(g, x, 4) && require_rank(g, filter, 4) &&
           ((type_max_count(&x->type) && fixed_count(filter)) || fail(g->err, "its input or its filter is empty"));
}

static void import_conv(Graph *g, const TfliteNode *node)
{
    enum { ACTIVATION = 3, DILATIONS, BIAS_TYPE = 6 };
    const Layer layer = {0, 1, 2, .channel_axis = 0, ACTIVATION, ROUND_FIXED_TWICE, BIAS_TYPE};
    Node *x = node->in[0];
    Node *filter = layer_weights(g, node, &layer);
    if (!are_images(g, x, filter))
        return;
    Attrs window = read_window(g, node, shape_of(x), kernel_of(filter), per_axis(node, DILATIONS, 2, 1));
    window.group = fixed_dim(x, 3) / fixed_dim(filter, 3);
    node->out[0] = convolve(g, node, &layer, filter, window);
}

/* The filter is [1, height, width, output channels]. */
static void import_depthwise(Graph *g, const TfliteNode *node)
{
    enum { ACTIVATION = 4, DILATIONS };
    const Layer layer = {0, 1, 2, .channel_axis = 3, ACTIVATION, ROUND_FIXED_TWICE};
    Node *x = node->in[0];
    Node *filter = layer_weights(g, node, &layer);
    if (!are_images(g, x, filter))
        return;
    Attrs window = read_window(g, node, shape_of(x), kernel_of(filter), per_axis(node, DILATIONS, 2, 1));
    window.group = fixed_dim(x, 3);
    node->out[0] = convolve(g, node, &layer, op_transpose(g, filter, INTS(3, 1, 2, 0)), window);
}

/* The filter is [depth, height, width, input channels, output channels]. */
static void import_conv_3d(Graph *g, const TfliteNode *node)
{
    enum { ACTIVATION = 4, DILATIONS };
    Node *x = node->in[0];
    if (!require_rank(g, x, 5) || !require_rank(g, node->in[1], 5))
        return;
    Node *filter = op_move_axis(g, node->in[1], 4, 0);
    Attrs window = read_window(g, node, shape_of(x), kernel_of(filter), per_axis(node, DILATIONS, 3, 1));
    node->out[0] = fused_activation(g, node, ACTIVATION, op_conv(g, x, filter, node->in[2], window));
}

/* The options are those of the convolution that leads from the result back to the input. */
static Node *convolve_transposed(Graph *g, const TfliteNode *node, const Layer *layer, Node *filter, Ints dilations)
{
    Node *x = node->in[layer->x];
    int rank = dilations.len + 2;
    Shape shape = operand_shape(g, node, 0, "the output's shape");
    if (shape.len != rank)
        fail(g->err, "the output's shape %s is not of rank %d", shape_text(shape).text, rank);
    if (g->err->failed || !within_limits(g, "the output's shape", shape_max(shape)))
        return graph_placeholder(g);
    Attrs back = read_window(g, node, shape, kernel_of(filter), dilations);
    Attrs window = {.input_dilations = back.strides, .dilations = dilations};
    Shape starts = shape_filled(rank, 0);
    for (int i = 0; i < dilations.len && !g->err->failed; i++) {
        /* A border that varies is computed at its widest, and then cut off. */
        Dim before = dim_sub(back.pads_begin.at[i], back.starts.at[i]);
        Dim last = dim_mul(dim_sub(dim_of(x, i + 1), 1), back.strides.at[i]);
        Dim after = dim_sub(dim_add(shape.at[i + 1], before), dim_add(last, 1));
        int64_t least = max_i64(dim_min(before), 0);
        int64_t widest = window_reach(&back, i) + back.strides.at[i] - 2;
        filter = reverse_axis(g, filter, i + 1);
        ints_push(&window.pads_begin, window_reach(&back, i) - 1 - least);
        ints_push(&window.pads_end, dim_is_fixed(after) ? after.constant : min_i64(dim_max(after), widest));
        starts.at[i + 1] = dim_sub(before, least);
    }
    Node *y = convolve(g, node, layer, filter, window);
    shape.at[0] = dim_of(y, 0);
    shape.at[rank - 1] = dim_of(y, -1);
    return op_slice(g, y, starts, ints_filled(rank, 1), shape);
}

static void import_transposed_conv(Graph *g, const TfliteNode *node)
{
    enum { ACTIVATION = 3, BIAS_TYPE };
    const Layer layer = {2, 1, 3, .channel_axis = 0, ACTIVATION, ROUND_FIXED_TWICE, BIAS_TYPE};
    Node *filter = layer_weights(g, node, &layer);
    if (are_images(g, node->in[2], filter))
        node->out[0] = convolve_transposed(g, node, &layer, filter, INTS(1, 1));
}

/* The filter is [depth, height, width, output channels, input channels]. */
static void import_transposed_conv_3d(Graph *g, const TfliteNode *node)
{
    enum { ACTIVATION = 4, DILATIONS };
    const Layer layer = {2, 1, 3, .channel_axis = 3, ACTIVATION, ROUND_FIXED_TWICE};
    Node *filter = layer_weights(g, node, &layer);
    if (require_rank(g, node->in[2], 5) && require_rank(g, filter, 5))
        node->out[0] =
            convolve_transposed(g, node, &layer, op_move_axis(g, filter, 3, 0), per_axis(node, DILATIONS, 3, 1));
}

/* The weights are [outputs, inputs]. The input is read as rows of that many, whatever its shape. */
static void import_fully_connected(Graph *g, const TfliteNode *node)
{
    enum { ACTIVATION, WEIGHTS_FORMAT, KEEP_RANK, BIAS_TYPE = 4, QUANT_SPEC };
    const Layer layer = {0, 1, 2, .channel_axis = 0, ACTIVATION, ROUND_FIXED_ONCE, BIAS_TYPE};
    Node *x = node->in[0];
    Node *weights = layer_weights(g, node, &layer);
    int64_t depth = fixed_dim(weights, 1);
    if (option_byte(node, WEIGHTS_FORMAT))
        fail(g->err, "shuffled weights are not supported");
    if (flat_vector(node->options, QUANT_SPEC, 1).len)
        fail(g->err, "the option quant_spec is not supported");
    if (require_rank(g, weights, 2) && (x->type.rank == 0 || depth == 0 || !require_multiple(g, count_of(x), depth)))
        fail(g->err, "the input %s does not fit the weights %s", type_text(&x->type).text,
             type_text(&weights->type).text);
    if (g->err->failed || depth == 0)
        return;
    Node *rows = op_reshape(g, x, SHAPE(dim_div(count_of(x), depth), depth));
    Node *y = multiply(g, node, &layer, rows, op_transpose(g, weights, INTS(1, 0)));
    Shape shape = shape_of(x);
    shape.at[shape.len - 1] = dim_of(weights, 0);
    node->out[0] = option_byte(node, KEEP_RANK) ? op_reshape(g, y, shape) : y;
}

static Node *transposed_if(Graph *g, Node *x, bool wanted)
{
    return wanted ? op_move_axis(g, x, x->type.rank - 1, x->type.rank - 2) : x;
}

static void import_batch_matmul(Graph *g, const TfliteNode *node)
{
    enum { TRANSPOSE_X, TRANSPOSE_Y };
    bool transposed = option_byte(node, TRANSPOSE_Y);
    int columns = (int)max_i64(node->in[1]->type.rank - 1 - transposed, 0);
    const Layer layer = {0, 1, 2, .channel_axis = columns, -1, ROUND_FIXED_TWICE};
    Node *x = transposed_if(g, node->in[0], option_byte(node, TRANSPOSE_X));
    node->out[0] = multiply(g, node, &layer, x, transposed_if(g, layer_weights(g, node, &layer), transposed));
}

/* The mean of the integers as they are stored, rounded half away from zero. Padding does not count. */
static Node *integer_average(Graph *g, Node *x, Attrs window)
{
    /* A pool widens bytes to I32 as it reads them. */
    bool is_long =
        ldexp((double)ints_product(window.kernel, 0, window.kernel.len), elem_bits(x->type.elem)) > INT32_MAX;
    Node *sum = op_window_sum(g, is_long ? op_cast(g, x, I64) : is_byte(x->type.elem) ? x : op_cast(g, x, I32), window);
    Node *count = op_cast(g, op_window_count(g, x, window), sum->type.elem);
    Node *half = op_mul(g, op_unary(g, S_SIGN, sum), op_div(g, count, scalar_like(g, count, 2)));
    return op_cast(g, op_div(g, op_add(g, sum, half), count), x->type.elem);
}

static Node *pool(Graph *g, const TfliteNode *node, Node *x)
{
    enum { KERNEL = 3 };
    if (!require_rank(g, x, 4))
        return x;
    Attrs window = read_window(g, node, shape_of(x), per_axis(node, KERNEL, 2, 0), INTS(1, 1));
    window.scalar = (ScalarOp)node->op->variant;
    window.mean = window.scalar == S_ADD;
    return window.mean && is_quantized_type(x->type.elem) ? integer_average(g, x, window) : op_pool(g, x, window);
}

enum { POOL_ACTIVATION = 5 };

static void import_pool(Graph *g, const TfliteNode *node)
{
    node->out[0] = fused_activation(g, node, POOL_ACTIVATION, pool(g, node, node->in[0]));
}

/* The root of the mean square. */
static void import_l2_pool(Graph *g, const TfliteNode *node)
{
    Node *mean = pool(g, node, op_mul(g, node->in[0], node->in[0]));
    node->out[0] = fused_activation(g, node, POOL_ACTIVATION, op_unary(g, S_SQRT, mean));
}

#define BOTH_BY(function) .import = (function), .arithmetic = FIXED_POINT, .import_fixed = (function)

const TfliteOp tflite_layer_ops[] = {
    {.name = "CONV_2D", .options = 1, .inputs = {2, 3}, BOTH_BY(import_conv)},
    {.name = "CONV_3D", .options = 106, .inputs = {2, 3}, .import = import_conv_3d, .arithmetic = VIA_FLOAT},
    {.name = "DEPTHWISE_CONV_2D", .options = 2, .inputs = {2, 3}, BOTH_BY(import_depthwise)},
    {.name = "TRANSPOSE_CONV", .options = 49, .inputs = {3, 4}, .data = 2, BOTH_BY(import_transposed_conv)},
    {.name = "CONV_3D_TRANSPOSE", .options = 106, .inputs = {3, 4}, .data = 2, BOTH_BY(import_transposed_conv_3d)},
    {.name = "FULLY_CONNECTED",
     .options = 8,
     .inputs = {2, 3},
     BOTH_BY(import_fully_connected),
     .limit = "no shuffled weights"},
    {.name = "BATCH_MATMUL", .options = 101, .inputs = {2, 2}, BOTH_BY(import_batch_matmul)},
    {.name = "AVERAGE_POOL_2D", .options = 5, .inputs = {1, 1}, BOTH_BY(import_pool), .variant = S_ADD},
    {.name = "MAX_POOL_2D", .options = 5, .inputs = {1, 1}, .import = import_pool, .variant = S_MAX},
    {.name = "L2_POOL_2D",
     .options = 5,
     .inputs = {1, 1},
     .import = import_l2_pool,
     .arithmetic = VIA_FLOAT,
     .variant = S_ADD},
    {0},
};
