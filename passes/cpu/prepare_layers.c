/* Puts convolutions, products, pools, reductions and enlargements into the forms that their fastest kernels take, at
 * some cost in memory. */
#include "ir/graph/window.h"
#include "passes/passes.h"

/* layer(x, w) in a storage type  =>  cast(layer(cast(x), cast(w))), which converts each element only once. */
static Node *widen(Graph *g, const Node *layer)
{
    Node *in[3] = {0};
    for (int i = 0; i < layer->in.len; i++)
        in[i] = op_cast(g, layer->in.at[i], F32);
    return op_cast(g, op_like(g, layer, in), layer->type.elem);
}

/* With few channels to a tap, testing each tap for padding costs more than a padded copy of the input. */
static Node *pad_first(Graph *g, const Node *conv)
{
    enum { FEW_IN_GROUP = 32 }; /* a group also has few filters, so more channels are needed to hide the test */
    Node *x = conv->in.at[0];
    Attrs window = conv->attrs;
    int64_t channels = fixed_dim(conv->in.at[1], -1);
    if (conv_is_depthwise(conv) || channels > (window.group > 1 ? FEW_IN_GROUP : FEW_CHANNELS) ||
        conv_is_transposed(conv))
        return NULL;
    Ints before = ints_filled(x->type.rank, 0);
    Ints after = before;
    for (int i = 0; i < window.pads_begin.len; i++) {
        window.pads_begin.at[i] -= before.at[i + 1] = max_i64(window.pads_begin.at[i], 0);
        window.pads_end.at[i] -= after.at[i + 1] = max_i64(window.pads_end.at[i], 0);
    }
    if (ints_equal(window.pads_begin, conv->attrs.pads_begin) && ints_equal(window.pads_end, conv->attrs.pads_end))
        return NULL;
    /* An image is padded as it lies, and the kernel reads it through the transpose. */
    Ints perm = x->op == OP_TRANSPOSE && window.group == 1 ? x->attrs.perm : ints_iota(x->type.rank);
    Ints inverse = perm_inverse(perm);
    Node *source = ints_equal(perm, ints_iota(perm.len)) ? x : x->in.at[0];
    Node *padded = op_transpose(
        g, op_pad(g, source, ints_permute(before, inverse), ints_permute(after, inverse), (Scalar){0}), perm);
    return op_conv(g, padded, conv->in.at[1], conv->in.len > 2 ? conv->in.at[2] : NULL, window);
}

/* If the operand is x * c, perhaps behind views, returns it without the factor, which goes to *scale. Returns NULL if
 * the multiplication can be the epilogue of whatever computes x, where it already costs nothing. */
static Node *unscaled(Graph *g, const Node *operand, Node **scale, int depth)
{
    enum { MAX_VIEWS = 8 }; /* bounds the recursion */
    /* Attention's factor is 1 / sqrt(head size). A smaller one may be there to keep the sums from overflowing. */
    const double min_factor = 0x1p-8;
    if (operand->uses > 1 || depth > MAX_VIEWS)
        return NULL;
    if (is_view(operand)) {
        Node *source = unscaled(g, operand->in.at[0], scale, depth + 1);
        return source ? op_like(g, operand, &source) : NULL;
    }
    const Node *source = mapped_by(operand, S_MUL) ? operand->in.at[0] : NULL;
    double factor = 0;
    if (!source || !type_equal(&source->type, &operand->type) || !node_number(operand->in.at[1], &factor) ||
        !(factor >= min_factor && factor <= 1))
        return NULL;
    for (; source->op == OP_RESHAPE && source->uses == 1; source = source->in.at[0])
        continue;
    *scale = op_number(g, F32, factor);
    return is_view(source) || source->uses > 1 ? operand->in.at[0] : NULL;
}

/* matmul(a * c, b)  =>  matmul(a, b) * c, which the epilogue does for nothing. Attention scales its queries so. */
static Node *scale_afterwards(Graph *g, const Node *matmul)
{
    Node *scales[2] = {0};
    Node *left = unscaled(g, matmul->in.at[0], &scales[0], 0);
    Node *right = unscaled(g, matmul->in.at[1], &scales[1], 0);
    if (matmul->in.len > 2 || (!left && !right))
        return NULL;
    Node *scale = left && right ? op_mul(g, scales[0], scales[1]) : scales[left == NULL];
    return op_mul(g, op_matmul(g, left ? left : matmul->in.at[0], right ? right : matmul->in.at[1], NULL), scale);
}

/* Whether the elements of a matrix's columns are neighbours in memory. */
static bool lies_by_columns(const Node *matrix)
{
    Layout layout;
    Dim stride;
    return view_chain_layout(matrix, &layout) &&
           layout_axis_stride(&layout, shape_of(matrix), matrix->type.rank - 2, &stride) && dim_equal(stride, 1) &&
           !dim_equal(dim_of(matrix, -1), 1);
}

/* matmul(w, x)  =>  matmul(x', w')' for a few columns x, so that vectors lie along the columns of w. That takes weights
 * that are packed, or that lie so already. */
static Node *weights_to_the_right(Graph *g, const Node *matmul)
{
    enum { FEW_COLUMNS = 4 }; /* which would fill at most half of a vector of AVX2 */
    Node *weights = matmul->in.at[0];
    Node *x = matmul->in.at[1];
    bool can_turn = weights->is_const_expr ? !x->is_const_expr && weights->uses == 1 : lies_by_columns(weights);
    if (!can_turn || weights->type.rank != 2 || matmul->in.len > 2 || dim_max(dim_of(x, -1)) > FEW_COLUMNS ||
        dim_typical(dim_of(weights, 0)) <= dim_max(dim_of(x, -1)))
        return NULL;
    int last = x->type.rank - 1;
    Node *rows = op_move_axis(g, x, last, last - 1);
    return op_move_axis(g, op_matmul(g, rows, op_transpose(g, weights, INTS(1, 0)), NULL), last, last - 1);
}

/* The window's extent along one of its two axes. */
static Attrs pool_along(const Node *pool, int axis)
{
    Attrs window = pool->attrs;
    window.kernel.at[!axis] = window.strides.at[!axis] = window.dilations.at[!axis] = 1;
    window.pads_begin.at[!axis] = window.pads_end.at[!axis] = 0;
    return window;
}

/* The maximum over a large window  =>  the maximum down its column, of those along its rows */
static Node *pool_by_axes(Graph *g, const Node *pool)
{
    enum { MIN_GAIN = 2 }; /* in taps, to pay for storing the result in between */
    Ints kernel = pool->attrs.kernel;
    Node *x = pool->in.at[0];
    if (pool->attrs.scalar != S_MAX || kernel.len != 2)
        return NULL;
    /* The taps for one column of the result. */
    int64_t whole = sat_mul(dim_typical(dim_of(pool, 1)), kernel.at[0] * kernel.at[1]);
    int64_t apart = dim_typical(dim_of(x, 1)) * kernel.at[1] + dim_typical(dim_of(pool, 1)) * kernel.at[0];
    return whole / MIN_GAIN >= apart ? op_pool(g, op_pool(g, x, pool_along(pool, 1)), pool_along(pool, 0)) : NULL;
}

/* A reduction over axes that lie apart  =>  one over the longest run of neighbours, and then one over the others */
static Node *reduce_by_runs(Graph *g, const Node *reduce)
{
    Ints axes = reduce->attrs.axes;
    Shape shape = shape_of(reduce->in.at[0]);
    Dim longest = {0};
    Attrs first = reduce->attrs;
    for (int i = 0, end = 0; i < axes.len; i = end) {
        Ints run = {0};
        for (; end < axes.len && axes.at[end] - axes.at[i] == end - i; end++)
            ints_push(&run, axes.at[end]);
        Dim length = shape_product(shape, (int)axes.at[i], (int)axes.at[i] + run.len);
        if (dim_typical(length) >= dim_typical(longest)) {
            first.axes = run;
            longest = length;
        }
    }
    if (reduce->type.elem != F32 || type_max_count(&reduce->type) == 0 ||
        dim_equal(dim_mul(longest, count_of(reduce)), count_of(reduce->in.at[0])))
        return NULL;
    Node *part = graph_add(g, OP_REDUCE, reduce->in.at, 1, &first);
    return op_like(g, reduce, &part);
}

/* How many times a gather repeats each slice of its operand in turn, as an enlargement does; 0 if it does otherwise. */
static int64_t repeats_of(const Node *gather)
{
    const Node *x = gather->in.at[0], *indices = gather->in.at[1];
    int axis = (int)gather->attrs.axis;
    if (indices->op != OP_CONSTANT || indices->type.rank != 1 || !node_is_fixed(x) || axis == x->type.rank - 1)
        return 0;
    int64_t times = fixed_count(indices) / max_i64(fixed_dim(x, axis), 1);
    for (int64_t i = 0; times && i < fixed_count(indices); i++)
        if (tensor_get(&indices->value, i).i != i / times)
            return 0;
    return times * fixed_dim(x, axis) == fixed_count(indices) ? times : 0;
}

/* gather(gather(x, columns), repeated rows)  =>  gather(broadcast(x), columns), which is one pass over the result */
static Node *repeat_by_view(Graph *g, const Node *outer)
{
    const Node *inner = defined_by(outer->in.at[0], OP_GATHER);
    if (!inner || inner->uses > 1 || inner->in.at[1]->type.rank != 1 || inner->attrs.axis <= outer->attrs.axis)
        return NULL;
    int64_t times = repeats_of(outer);
    if (times < 2)
        return NULL;
    Node *x = inner->in.at[0];
    Shape shape = shape_of(x);
    int axis = (int)outer->attrs.axis;
    Dim slices = shape_product(shape, 0, axis + 1), slice = shape_product(shape, axis + 1, shape.len);
    Node *repeated = op_broadcast(g, op_reshape(g, x, SHAPE(slices, 1, slice)), SHAPE(slices, times, slice));
    shape.at[axis] = dim_of(outer, axis);
    return op_like(g, inner, (Node *[]){op_reshape(g, repeated, shape), inner->in.at[1]});
}

static Node *prepare(Graph *g, const Node *node, void *context)
{
    (void)context;
    if (node->op == OP_REDUCE)
        return reduce_by_runs(g, node);
    if (node->op == OP_GATHER)
        return repeat_by_view(g, node);
    if (node->op == OP_TRANSPOSE)
        return multiply_planes(g, node);
    if (node->op == OP_POOL)
        return pool_by_axes(g, node);
    if ((node->op != OP_CONV && node->op != OP_MATMUL) || elem_info(node->type.elem)->compute != F32)
        return NULL;
    if (node->type.elem != F32)
        return widen(g, node);
    if (node->op == OP_CONV) {
        if (!layer_has_fixed_channels(node))
            return NULL;
        Node *better = convolve_by_phase(g, node);
        better = better ? better : multiply_planes(g, node);
        return better ? better : pad_first(g, node);
    }
    Node *swapped = weights_to_the_right(g, node);
    return swapped ? swapped : scale_afterwards(g, node);
}

bool prepare_layers(Graph *g)
{
    if (!graph_rewrite(g, prepare, NULL))
        return false;
    graph_rewrite(g, prepare, NULL); /* what the first round made */
    fold_constants(g);
    return true;
}
