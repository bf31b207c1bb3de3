/* Computes a lone depthwise convolution channels-first, as a sum of shifted images, each times a weight for each
 * channel. That is one element-wise kernel with vectors along the rows. It spares two transposes, which cost more than
 * the layer does if a pixel's channels fill a multiple of 512 bytes, since neighbouring pixels then evict one another.
 *
 *     transpose(epilogue(conv(transpose(x), w)))  =>  epilogue(the sum over the taps of slice(pad(x)) * w[tap]) */
#include "ir/graph/window.h"
#include "passes/passes.h"

enum {
    MAX_TAPS = 9,            /* whose weights stay in registers */
    MIN_WIDTH = 16,          /* of a row, so that most of its vectors are whole */
    CONFLICTING_BYTES = 512, /* as in the stencil's loops */
    MAX_EPILOGUE = 8,
};

static bool suits(const Node *conv, Ints perm, Window *w)
{
    const Node *source = defined_by(conv->in.at[0], OP_TRANSPOSE);
    return source && source->uses == 1 && ints_equal(source->attrs.perm, perm_inverse(perm)) &&
           conv->type.elem == F32 && conv->type.rank == 4 && conv_is_depthwise(conv) && layer_window(conv, 2, w) &&
           conv->in.at[1]->is_const_expr && w->y.kernel * w->x.kernel <= MAX_TAPS && w->x.stride == 1 &&
           dim_typical(w->x.output) >= MIN_WIDTH && w->channels * elem_size(F32) % CONFLICTING_BYTES == 0 &&
           min_i64(min_i64(w->y.before, w->y.after), min_i64(w->x.before, w->x.after)) >= 0;
}

static Node *sum_of_taps(Graph *g, const Node *conv, const Window *w)
{
    graph_inherit(g, conv);
    Ints per_channel = INTS(w->channels, 1, 1);
    Shape shape = SHAPE(w->images, w->channels, w->y.output, w->x.output);
    Node *x = op_pad(g, conv->in.at[0]->in.at[0], INTS(0, 0, w->y.before, w->x.before),
                     INTS(0, 0, w->y.after, w->x.after), (Scalar){0});
    Node *filter = op_reshape(g, conv->in.at[1], INTS(w->channels, w->y.kernel * w->x.kernel));
    Node *sum = conv->in.len > 2 ? op_reshape(g, conv->in.at[2], per_channel) : NULL;
    for (int64_t tap = 0; tap < w->y.kernel * w->x.kernel; tap++) {
        Ints starts = INTS(0, 0, tap / w->x.kernel * w->y.dilation, tap % w->x.kernel * w->x.dilation);
        Node *shifted = op_slice(g, x, starts, INTS(1, 1, w->y.stride, 1), shape);
        Node *term = op_mul(g, shifted, op_reshape(g, op_slice_axis(g, filter, 1, tap, 1, 1), per_channel));
        sum = sum ? op_add(g, term, sum) : term;
    }
    return sum;
}

/* The node's value transposed, if it is such a layer with maps by constants after it; else NULL. */
static Node *channels_first(Graph *g, const Node *node, Ints perm, int depth)
{
    Window w;
    if (node->uses != 1 || depth > MAX_EPILOGUE)
        return NULL;
    if (node->op != OP_MAP)
        return node->op == OP_CONV && suits(node, perm, &w) ? sum_of_taps(g, node, &w) : NULL;
    for (int i = 1; i < node->in.len; i++)
        if (!node->in.at[i]->is_const_expr)
            return NULL;
    Node *in[3] = {channels_first(g, node->in.at[0], perm, depth + 1)};
    if (!in[0])
        return NULL;
    graph_inherit(g, node);
    for (int i = 1; i < node->in.len; i++) {
        Node *c = node->in.at[i];
        in[i] = c->type.rank ? op_transpose(g, op_with_rank(g, c, perm.len), perm) : c;
    }
    return op_like(g, node, in);
}

Node *convolve_planes(Graph *g, const Node *transpose)
{
    Ints perm = transpose->attrs.perm;
    return ints_equal(perm, INTS(0, 3, 1, 2)) ? channels_first(g, transpose->in.at[0], perm, 0) : NULL;
}
