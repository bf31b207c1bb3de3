/* The operators of linear quantisation. A quantised layer is written as dequantise, the layer in float32, quantise:
 * the same form as in a QDQ model, so that one pass finds the integer kernels for both. */
#include "frontend/onnx/ops/helpers.h"
#include "ir/quant/convert_ops.h"
#include "ir/quant/integer_ops.h"

/* A scale or a zero point that is one number, or one for each place on an axis of x, shaped to broadcast against x. */
static Node *per_axis(Importer *im, Node *parameter, const char *what, const Node *x, int64_t axis)
{
    if (dim_equal(count_of(parameter), 1))
        return op_reshape(im->graph, parameter, (Ints){0});
    int place = checked_axis(im->graph, axis, x->type.rank);
    expect_shape(im, parameter, what, SHAPE(dim_of(x, place)));
    return along_axis(im->graph, parameter, place, x->type.rank);
}

/* An absent zero point is 0. */
static Node *zero_point_of(Importer *im, Node *given, Elem elem)
{
    if (given && given->type.elem != elem)
        fail(im->err, "the zero point is %s, but must be of type %s", type_text(&given->type).text, elem_name(elem));
    return given ? given : op_number(im->graph, elem, 0);
}

static bool check_quantized_type(Importer *im, Elem elem, int most_bits)
{
    return (elem != BOOL && elem != F8E8M0 && elem_bits(elem) <= (is_integer(elem) ? most_bits : 8)) ||
           fail(im->err, "%s is not a type to quantise to", elem_name(elem));
}

static Node *quantize(const OnnxNode *node, Node *x, Node *scale, Node *zero_point)
{
    Graph *g = node->im->graph;
    Elem elem = zero_point->type.elem;
    if (!check_quantized_type(node->im, elem, 16))
        return x;
    if (is_integer(elem))
        return op_quantize(g, x, scale, zero_point);
    Node *y = op_cast(g, op_div(g, x, scale), F32);
    y = node_is_number(zero_point, 0) ? y : op_add(g, y, op_cast(g, zero_point, F32));
    return attr_int(node, "saturate", 1) ? cast_saturating(g, y, elem) : op_cast(g, y, elem);
}

/* The scale and the result are F32. */
static Node *dequantize(const OnnxNode *node, Node *x, Node *scale, Node *zero_point)
{
    Graph *g = node->im->graph;
    if (!check_quantized_type(node->im, x->type.elem, 32))
        return x;
    if (is_integer(x->type.elem))
        return op_dequantize(g, x, scale, zero_point);
    Node *wide = op_cast(g, x, F32);
    return op_mul(g, op_sub(g, wide, op_cast(g, zero_point, F32)), scale);
}

typedef Node *(*Conversion)(const OnnxNode *node, Node *x, Node *scale, Node *zero_point);

/* Splits the axis into blocks and their elements, so that the parameters broadcast and are never repeated. */
static Node *convert_blocks(const OnnxNode *node, Conversion convert, Node *x, Node *scale, Node *zero_point)
{
    Importer *im = node->im;
    Graph *g = im->graph;
    int axis = checked_axis(im->graph, attr_int(node, "axis", 1), x->type.rank);
    Dim size = dim_of(x, axis);
    int64_t block = min_i64(attr_int(node, "block_size", 0), max_i64(dim_max(size), 1));
    if (!expect_range(im, block, "block_size", 1, MAX_ELEMENTS))
        return x;
    assert(block > 0);
    Shape blocks = shape_of(x);
    blocks.at[axis] = dim_ceil_div(size, block);
    Shape split =
        SHAPE(shape_product(blocks, 0, axis), blocks.at[axis], 1, shape_product(blocks, axis + 1, blocks.len));
    expect_shape(im, scale, "the scale", blocks);
    scale = op_reshape(g, scale, split);
    if (node->in[2] && expect_shape(im, zero_point, "the zero point", blocks))
        zero_point = op_reshape(g, zero_point, split);

    Node *whole = zero_padded(g, x, axis, 0, dim_sub(dim_round_up(size, block), size));
    split.at[2] = DIM(block);
    Node *y = convert(node, op_reshape(g, whole, split), scale, zero_point);
    return part_of(g, op_reshape(g, y, shape_of(whole)), axis, 0, size);
}

/* By tensor, by axis or by block, as the node says. */
static Node *convert_all(const OnnxNode *node, Conversion convert, Node *x, Node *scale, Node *zero_point)
{
    if (attr_int(node, "block_size", 0) && !dim_equal(count_of(scale), 1))
        return convert_blocks(node, convert, x, scale, zero_point);
    int64_t axis = attr_int(node, "axis", 1);
    scale = per_axis(node->im, scale, "the scale", x, axis);
    return convert(node, x, scale, per_axis(node->im, zero_point, "the zero point", x, axis));
}

static bool import_quantize(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Elem elem = layer_elem(node, "output_dtype", node->in[2] ? node->in[2]->type.elem : U8);
    Elem of_scale = node->in[1]->type.elem;
    Elem precision = layer_elem(node, "precision", is_float(of_scale) && of_scale != F8E8M0 ? of_scale : F32);
    Node *x = op_cast(g, node->in[0], precision);
    Node *scale = op_cast(g, node->in[1], precision);
    node->out[0] = convert_all(node, quantize, x, scale, zero_point_of(im, node->in[2], elem));
    return true;
}

static bool import_dequantize(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *zero_point = zero_point_of(im, node->in[2], node->in[0]->type.elem);
    Node *y = convert_all(node, dequantize, node->in[0], op_cast(g, node->in[1], F32), zero_point);
    node->out[0] = op_cast(g, y, layer_elem(node, "output_dtype", node->in[1]->type.elem));
    return true;
}

/* To uint8, over the range of x widened to hold zero. */
Quantized quantize_by_range(Graph *g, Node *x)
{
    x = op_cast(g, x, F32);
    Node *all = op_reshape(g, x, SHAPE(count_of(x)));
    Node *zero = op_number(g, F32, 0);
    Node *low = op_min(g, op_reshape(g, op_reduce(g, S_MIN, all, INTS(0)), (Ints){0}), zero);
    Node *high = op_max(g, op_reshape(g, op_reduce(g, S_MAX, all, INTS(0)), (Ints){0}), zero);
    Node *range = op_sub(g, high, low);
    Node *is_flat = op_binary(g, S_EQ, range, zero);
    Node *step = op_div(g, range, op_number(g, F32, UINT8_MAX));
    Node *scale = op_select(g, is_flat, op_number(g, F32, 1), step);
    Node *depth = op_unary(g, S_NEG, low);
    Node *zero_point = op_quantize(g, depth, scale, op_number(g, U8, 0));
    return (Quantized){op_quantize(g, x, scale, zero_point), scale, zero_point};
}

static bool import_dynamic_quantize(Importer *im, const OnnxNode *node)
{
    Quantized y = quantize_by_range(im->graph, node->in[0]);
    node->out[0] = y.values;
    node->out[1] = y.scale;
    node->out[2] = y.zero_point;
    return true;
}

static Node *layer_parameter(Importer *im, Node *parameter, const char *what, const Node *x, Granularity granularity)
{
    static const int axes[] = {[PER_FILTER] = 0, [PER_ROW] = -2, [PER_COLUMN] = -1};
    if (granularity == PER_TENSOR)
        return checked_scalar(im, parameter, what);
    if (granularity == PER_FILTER || dim_equal(count_of(parameter), 1) || parameter->type.rank < 2)
        return per_axis(im, parameter, what, x, axes[granularity]);
    /* One for each row or column of each matrix of a batch. */
    Shape lines = x->type.rank < 2 ? SHAPE(1, 1) : shape_of(x);
    lines.at[lines.len - (granularity == PER_ROW ? 1 : 2)] = DIM(1);
    expect_broadcast(im, parameter, what, lines);
    return parameter;
}

static Node *required_input(const OnnxNode *node, int input)
{
    if (!node->in[input])
        fail(node->im->err, "its input %d is missing", input);
    return node->in[input] ? node->in[input] : graph_placeholder(node->im->graph);
}

Node *dequantized_operand(const OnnxNode *node, int input, Granularity granularity)
{
    Importer *im = node->im;
    Graph *g = im->graph;
    Node *x = required_input(node, input);
    Node *scale = layer_parameter(im, op_cast(g, required_input(node, input + 1), F32), "a scale", x, granularity);
    Node *zero_point =
        layer_parameter(im, zero_point_of(im, node->in[input + 2], x->type.elem), "a zero point", x, granularity);
    return dequantize(node, x, scale, zero_point);
}

Node *quantized_result(const OnnxNode *node, Node *y, int scale_input, Elem elem)
{
    Importer *im = node->im;
    Node *scale = checked_scalar(im, op_cast(im->graph, required_input(node, scale_input), F32), "y_scale");
    Node *zero_point = node->in[scale_input + 1];
    return quantize(node, y, scale,
                    zero_point ? checked_scalar(im, zero_point, "y_zero_point") : op_number(im->graph, elem, 0));
}

static bool import_qlinear_conv(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = dequantized_operand(node, 0, PER_TENSOR);
    Node *filter = dequantized_operand(node, 3, PER_FILTER);
    Node *bias = node->in[8];
    if (bias && expect_integers(im, bias, "the bias")) {
        Node *x_scale = checked_scalar(im, op_cast(g, node->in[1], F32), "x_scale");
        Node *scale = op_mul(g, x_scale, per_axis(im, op_cast(g, node->in[4], F32), "w_scale", bias, 0));
        bias = dequantize(node, bias, scale, scalar_like(g, bias, 0));
    }
    node->out[0] = quantized_result(node, convolve(node, x, filter, bias), 6, U8);
    return true;
}

static bool import_qlinear_matmul(Importer *im, const OnnxNode *node)
{
    Node *a = dequantized_operand(node, 0, PER_ROW);
    node->out[0] = quantized_result(node, multiply_matrices(im, a, dequantized_operand(node, 3, PER_COLUMN)), 6, U8);
    return true;
}

/* Of ConvInteger or MatMulInteger. */
static Node *layer_zero_point(Importer *im, Node *x, Node *zero_point, Granularity granularity)
{
    return layer_parameter(im, zero_point_of(im, zero_point, x->type.elem), "a zero point", x, granularity);
}

static Node *operand_zero_point(const OnnxNode *node, int input, Granularity granularity)
{
    return layer_zero_point(node->im, node->in[input], node->in[input + 2], granularity);
}

static bool import_conv_integer(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x_zero = operand_zero_point(node, 0, PER_TENSOR);
    Node *filter_zero = operand_zero_point(node, 1, PER_FILTER);
    Attrs window;
    if (!read_filter_window(node, node->in[1], &window))
        return false;
    Node *x = channels_last(g, node->in[0]);
    Node *filter = channels_last(g, node->in[1]);
    node->out[0] = channels_first(g, op_integer_conv(g, x, x_zero, filter, filter_zero, NULL, window));
    return true;
}

/* It takes no notice of the scales. */
static Node *multiply_integers(Importer *im, Quantized a, Quantized b)
{
    Graph *g = im->graph;
    Node *a_zero = layer_zero_point(im, a.values, a.zero_point, PER_ROW);
    Node *b_zero = layer_zero_point(im, b.values, b.zero_point, PER_COLUMN);
    Product p = as_product(im, a.values, b.values);
    /* Zero points by row go with the rows as they were given. */
    Node *rows = dim_equal(count_of(a_zero), 1) ? p.a : a.values;
    return op_reshape(g, op_integer_matmul(g, rows, a_zero, p.b, b_zero, NULL), p.shape);
}

Node *multiply_quantized(Importer *im, Quantized a, Quantized b)
{
    Graph *g = im->graph;
    Node *sums = op_cast(g, multiply_integers(im, a, b), F32);
    Node *a_scale = layer_parameter(im, op_cast(g, a.scale, F32), "a scale", a.values, PER_ROW);
    Node *b_scale = layer_parameter(im, op_cast(g, b.scale, F32), "a scale", b.values, PER_COLUMN);
    return op_reshape(g, op_mul(g, sums, op_mul(g, a_scale, b_scale)), shape_of(sums));
}

static bool import_matmul_integer(Importer *im, const OnnxNode *node)
{
    Node *const *in = node->in;
    node->out[0] = multiply_integers(im, (Quantized){in[0], NULL, in[2]}, (Quantized){in[1], NULL, in[3]});
    return true;
}

const OnnxOp quantization_ops[] = {
    {.name = "QuantizeLinear", .since = 10, .inputs = {2, 3}, .types = TYPES_NUMBER, .import = import_quantize},
    {.name = "DequantizeLinear", .since = 10, .inputs = {2, 3}, .types = TYPES_NUMBER, .import = import_dequantize},
    {.name = "DynamicQuantizeLinear",
     .since = 11,
     .inputs = {1, 1},
     .outputs = 3,
     .types = TYPES_FLOAT,
     .import = import_dynamic_quantize},
    {.name = "QLinearConv",
     .since = 10,
     .inputs = {8, 9},
     .types = TYPES_INTEGER,
     .import = import_qlinear_conv,
     .limit = CONV_LIMIT},
    {.name = "QLinearMatMul", .since = 10, .inputs = {8, 8}, .types = TYPES_NUMBER, .import = import_qlinear_matmul},
    {.name = "ConvInteger",
     .since = 10,
     .inputs = {2, 4},
     .types = TYPES_INTEGER,
     .import = import_conv_integer,
     .limit = CONV_LIMIT},
    {.name = "MatMulInteger", .since = 10, .inputs = {2, 4}, .types = TYPES_INTEGER, .import = import_matmul_integer},
    {0},
};
