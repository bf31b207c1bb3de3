/* Takes the zero points out of integer layers, so that the primitives and their kernels multiply plain bytes:
 *
 *     sum (x - p) * (w - q)  =  sum x * w  -  p * sum (w - q)  -  q * sum x
 *
 * The middle term is usually constant, and joins the bias. The last vanishes for the usual symmetric weights. */
#include "ir/quant/integer_ops.h"

/* The values of a static node, or NULL. */
static const Tensor *known(Graph *g, Node *node)
{
    return node->is_const_expr && !g->err->failed ? node_evaluate(node, &(Error){0}) : NULL;
}

static bool is_all_zero(Graph *g, Node *node)
{
    const Tensor *values = known(g, node);
    for (int64_t i = 0; values && i < fixed_count(node); i++)
        if (tensor_get(values, i).i)
            return false;
    return values != NULL;
}

static Node *wide_zero(Graph *g, Node *zero_point)
{
    return zero_point ? op_cast(g, zero_point, I32) : op_number(g, I32, 0);
}

static bool are_bytes(Graph *g, const Node *x, const Node *weights)
{
    return (is_byte(x->type.elem) && is_byte(weights->type.elem)) ||
           fail(g->err, "%s and %s are not both of type int8 or uint8", type_text(&x->type).text,
                type_text(&weights->type).text);
}

/* Unsigned weights become signed, and their zero point moves with them. */
static Node *signed_weights(Graph *g, Node *weights, Node **zero)
{
    if (weights->type.elem == I8)
        return weights;
    *zero = op_sub(g, *zero, op_number(g, I32, 128));
    return op_bitcast(g, op_binary(g, S_XOR, weights, op_number(g, U8, 128)), I8);
}

/* The sum over the axes of weights - zero. */
static Node *centred_sum(Graph *g, Node *weights, Node *zero, Ints axes)
{
    Dim terms = shape_count(shape_permute(shape_of(weights), axes));
    Node *sum = op_integer_sum(g, weights, axes);
    return op_sub(g, sum, op_mul(g, zero, op_dim_as(g, I32, terms)));
}

/* Moves a term that is constant for each column into the bias; else returns it, to be subtracted from the result. */
static Node *subtract_from_bias(Graph *g, Node **bias, Node *term, Dim columns)
{
    if (is_all_zero(g, term))
        return NULL;
    if (!term->is_const_expr || !dim_equal(count_of(term), columns) || !dim_equal(dim_of(term, -1), columns))
        return term;
    term = op_reshape(g, term, SHAPE(columns));
    *bias = *bias ? op_sub(g, *bias, term) : op_unary(g, S_NEG, term);
    return NULL;
}

/* pad(x ^ p, 0) ^ p pads with a p that is known only at run time. */
static Node *pad_with(Graph *g, Node *x, Node *value, Attrs *window)
{
    Node *flipped = op_binary(g, S_XOR, x, value);
    Node *padded = op_pad_for_window(g, flipped, window, (Scalar){0});
    return padded == flipped ? x : op_binary(g, S_XOR, padded, value);
}

Node *op_integer_conv(Graph *g, Node *x, Node *x_zero, Node *filter, Node *filter_zero, Node *bias, Attrs window)
{
    /* The unused node checks the shapes. */
    if (!are_bytes(g, x, filter) || (op_conv(g, x, filter, bias, window), g->err->failed))
        return graph_placeholder(g);
    x_zero = x_zero ? op_reshape(g, x_zero, (Ints){0}) : scalar_like(g, x, 0);
    if (known(g, x_zero))
        window.value = tensor_get(&x_zero->value, 0);
    else
        x = pad_with(g, x, x_zero, &window);

    int64_t channels = fixed_dim(filter, 0);
    Ints per_filter = ints_filled(filter->type.rank, 1);
    per_filter.at[0] = filter_zero ? fixed_count(filter_zero) : 1;
    Node *zero = op_reshape(g, wide_zero(g, filter_zero), per_filter);
    filter = signed_weights(g, filter, &zero);
    Ints taps = {0};
    for (int axis = 1; axis < filter->type.rank; axis++)
        ints_push(&taps, axis);
    Node *filter_sums = op_reshape(g, centred_sum(g, filter, zero, taps), INTS(channels));
    Node *x_term = subtract_from_bias(g, &bias, op_mul(g, filter_sums, wide_zero(g, x_zero)), DIM(channels));

    /* The sums of x would be as large as the result of a depthwise layer, so its few weights are widened instead. */
    bool is_centred = is_all_zero(g, zero);
    if (!is_centred && window.group > 1) {
        filter = op_sub(g, op_cast(g, filter, I16), op_cast(g, zero, I16));
        is_centred = true;
    }
    Node *sum = op_conv(g, x, filter, bias, window);
    if (!is_centred) {
        Ints one_filter = fixed_shape(filter);
        one_filter.at[0] = 1;
        Node *x_sums = op_conv(g, x, op_splat(g, I8, one_filter, 1), NULL, window);
        sum = op_sub(g, sum, op_mul(g, x_sums, op_reshape(g, zero, INTS(fixed_count(zero)))));
    }
    return x_term ? op_sub(g, sum, x_term) : sum;
}

Node *op_integer_matmul(Graph *g, Node *a, Node *a_zero, Node *b, Node *b_zero, Node *bias)
{
    if (!are_bytes(g, a, b) || (op_matmul(g, a, b, bias), g->err->failed))
        return graph_placeholder(g);
    a_zero = wide_zero(g, a_zero);
    b_zero = wide_zero(g, b_zero);
    b = signed_weights(g, b, &b_zero);
    Node *a_term = NULL;
    if (!is_all_zero(g, a_zero)) {
        Node *column_sums = centred_sum(g, b, b_zero, INTS(b->type.rank - 2));
        a_term = subtract_from_bias(g, &bias, op_mul(g, column_sums, a_zero), dim_of(b, -1));
    }
    Node *sum = op_matmul(g, a, b, bias);
    if (!is_all_zero(g, b_zero))
        sum = op_sub(g, sum, op_mul(g, op_integer_sum(g, a, INTS(a->type.rank - 1)), b_zero));
    return a_term ? op_sub(g, sum, a_term) : sum;
}

Node *op_window_sum(Graph *g, Node *x, Attrs window)
{
    window.scalar = S_ADD;
    window.mean = window.count_pads = false;
    return op_pool(g, x, window);
}

Node *op_window_count(Graph *g, const Node *x, Attrs window)
{
    Shape shape = shape_of(x);
    shape.at[0] = shape.at[max_i64(shape.len - 1, 0)] = DIM(1);
    Node *inside = op_window_sum(g, op_splat(g, I8, shape, 1), window);
    if (!window.count_pads || g->err->failed)
        return inside;
    /* Over the padded input. Rounding up may then add a window that starts in the padding. */
    Attrs unpadded = inside->attrs;
    for (int axis = 1; axis < shape.len - 1; axis++)
        shape.at[axis] = dim_add(shape.at[axis], window.pads_begin.at[axis - 1] + window.pads_end.at[axis - 1]);
    unpadded.pads_begin = unpadded.pads_end = (Ints){0};
    Node *counts = op_window_sum(g, op_splat(g, I8, shape, 1), unpadded);
    return op_slice(g, counts, ints_filled(shape.len, 0), ints_filled(shape.len, 1), shape_of(inside));
}

/* Constant weights are summed natively: interpreting would take longer than the rest of compiling. */
static Node *sum_now(Graph *g, const Tensor *x, Ints around)
{
    Tensor sums = tensor_new(g->arena, type_new(I32, INTS(around.at[0], around.at[2])));
    uint32_t *sum = (uint32_t *)sums.blob->data;
    const unsigned char *byte = x->blob->data;
    uint32_t sign = is_signed(x->type.elem) ? 128 : 0;
    for (int64_t outer = 0; outer < around.at[0]; outer++, sum += around.at[2])
        for (int64_t term = 0; term < around.at[1]; term++)
            for (int64_t inner = 0; inner < around.at[2]; inner++)
                sum[inner] += (*byte++ ^ sign) - sign;
    return graph_constant(g, "sums", sums);
}

/* A pool, since that widens as it reads. */
Node *op_integer_sum(Graph *g, Node *x, Ints axes)
{
    Shape shape = shape_of(x);
    Shape result = shape;
    int first = shape.len;
    int end = 0;
    for (int axis = 0; axis < shape.len; axis++) {
        if (!ints_contain(axes, axis))
            continue;
        first = (int)min_i64(first, axis);
        end = axis + 1;
        result.at[axis] = DIM(1);
    }
    Dim terms = shape_product(shape, first, end);
    Shape around = SHAPE(shape_product(shape, 0, first), terms, shape_product(shape, end, shape.len));
    if (!is_byte(x->type.elem) || !axes.len || end - first != axes.len || !type_max_count(&x->type) ||
        !dim_is_fixed(terms) || terms.constant > MAX_WINDOW)
        return op_reduce(g, S_ADD, op_cast(g, x, I32), axes);
    if (known(g, x))
        return op_reshape(g, sum_now(g, &x->value, shape_fixed(around)), result);
    return op_reshape(g, op_window_sum(g, op_reshape(g, x, around), (Attrs){.kernel = INTS(terms.constant)}), result);
}
