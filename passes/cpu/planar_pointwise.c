/* Computes a 1 x 1 convolution that stands alone between channels-first tensors as the matrix product that it is, which
 * spares two transposes. Vectors then lie along the pixels.
 *
 *     transpose(epilogue(conv(transpose(x), w)))  =>  epilogue(matmul(w, x)) */
#include "ir/graph/window.h"
#include "passes/passes.h"

enum {
    MIN_PIXELS = 256, /* measured on Ice Lake: with fewer, packed weights gain more than the transposes cost */
    MAX_EPILOGUE = 8,
};

static bool suits(const Node *conv, Ints perm)
{
    const Node *source = defined_by(conv->in.at[0], OP_TRANSPOSE);
    return source && source->uses == 1 && ints_equal(source->attrs.perm, perm_inverse(perm)) &&
           conv->type.elem == F32 && conv->attrs.group == 1 && layer_has_fixed_channels(conv) &&
           conv_is_pointwise(conv) && dim_typical(shape_product(shape_of(conv), 1, perm.len - 1)) >= MIN_PIXELS;
}

static Node *as_product(Graph *g, const Node *conv, Ints perm)
{
    graph_inherit(g, conv);
    Node *x = conv->in.at[0]->in.at[0];
    int64_t filters = fixed_dim(conv, -1);
    Node *planes = op_reshape(g, x, SHAPE(dim_of(x, 0), dim_of(x, 1), shape_product(shape_of(x), 2, perm.len)));
    Node *y = op_matmul(g, op_reshape(g, conv->in.at[1], INTS(filters, fixed_dim(x, 1))), planes, NULL);
    y = conv->in.len > 2 ? op_add(g, y, op_reshape(g, conv->in.at[2], INTS(filters, 1))) : y;
    return op_reshape(g, y, shape_permute(shape_of(conv), perm));
}

/* The node's value transposed, if it is such a layer with maps by constants after it; else NULL. */
static Node *channels_first(Graph *g, const Node *node, Ints perm, int depth)
{
    if (node->uses != 1 || depth > MAX_EPILOGUE)
        return NULL;
    if (node->op != OP_MAP)
        return node->op == OP_CONV && node->type.rank == perm.len && suits(node, perm) ? as_product(g, node, perm)
                                                                                       : NULL;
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

/* The node is a transpose, or a convolution. One with a single filter has no transpose after it. */
Node *multiply_planes(Graph *g, const Node *node)
{
    int rank = node->type.rank;
    if (rank < 3)
        return NULL;
    Ints perm = perm_moving(rank, rank - 1, 1);
    if (node->op == OP_TRANSPOSE)
        return ints_equal(node->attrs.perm, perm) ? channels_first(g, node->in.at[0], perm, 0) : NULL;
    bool is_one_plane = dim_equal(dim_of(node, -1), 1) && suits(node, perm);
    return is_one_plane ? op_reshape(g, as_product(g, node, perm), shape_of(node)) : NULL;
}
