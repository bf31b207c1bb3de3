/* Lets a convolution or a product absorb its neighbours: a scale and a shift per channel after it, which is what a
 * BatchNorm is, and zero padding before it. */
#include <math.h>

#include "passes/passes.h"

static bool is_finite(const Tensor *tensor)
{
    for (int64_t i = 0; i < type_fixed_count(&tensor->type); i++)
        if (!isfinite(tensor_get(tensor, i).f))
            return false;
    return true;
}

static bool is_whole(const Tensor *tensor)
{
    for (int64_t i = 0; i < type_fixed_count(&tensor->type); i++)
        if (tensor_get(tensor, i).f != floor(tensor_get(tensor, i).f))
            return false;
    return true;
}

static bool has_constant_weights(const Node *layer)
{
    for (int i = 1; i < layer->in.len; i++)
        if (layer->in.at[i]->op != OP_CONSTANT)
            return false;
    return true;
}

/* layer(x, w, b) * c  =>  layer(x, w * c, b * c)        layer(x, w, b) + c  =>  layer(x, w, b + c) */
static Node *absorb_affine(Graph *g, const Node *map)
{
    const Node *layer = map->in.at[0];
    Node *c = map->in.at[1];
    bool scales = map->attrs.scalar == S_MUL;
    if ((layer->op != OP_CONV && layer->op != OP_MATMUL) || layer->uses != 1 || !has_constant_weights(layer) ||
        c->op != OP_CONSTANT || fixed_count(c) != fixed_dim(c, -1) || !type_equal(&layer->type, &map->type) ||
        (map->type.elem != F32 && map->type.elem != F64) || !is_finite(&c->value))
        return NULL;
    Node *weights = layer->in.at[1];
    if (scales && weights->uses > 1) /* shared weights would have to be stored twice */
        return NULL;
    /* Whole weights count exactly, where nine ninths would not add up to 1. */
    if (scales && is_whole(&weights->value) && !is_whole(&c->value))
        return NULL;

    graph_inherit(g, layer);
    Node *bias = layer->in.len > 2 ? layer->in.at[2] : NULL;
    const char *bias_name = bias ? bias->name : c->name;
    c = op_broadcast(g, op_reshape(g, c, INTS(fixed_count(c))), INTS(fixed_dim(layer, -1)));
    /* Evaluated at once, so that the next scale or shift finds constant weights again. */
    if (scales) {
        Ints per_filter = ints_filled(layer->op == OP_CONV ? weights->type.rank : 1, 1);
        per_filter.at[0] = fixed_count(c);
        weights = try_fold(g, op_mul(g, weights, op_reshape(g, c, per_filter)), weights->name);
    }
    if (bias || !scales)
        bias = try_fold(g, bias ? op_binary(g, map->attrs.scalar, bias, c) : c, bias_name);
    return graph_add(g, layer->op, (Node *[]){layer->in.at[0], weights, bias}, bias ? 3 : 2, &layer->attrs);
}

/* conv(pad(x, 0))  =>  conv(x), padding more */
static Node *absorb_padding(Graph *g, const Node *conv)
{
    const Node *pad = defined_by(conv->in.at[0], OP_PAD);
    if (!pad || type_max_count(&pad->in.at[0]->type) == 0 ||
        scalar_to_double(pad->type.elem, pad->attrs.value) != scalar_to_double(conv->type.elem, conv->attrs.value))
        return NULL;
    Attrs window = conv->attrs;
    for (int axis = 0; axis < pad->type.rank; axis++) {
        int64_t before = pad->attrs.pads_begin.at[axis];
        int64_t after = pad->attrs.pads_end.at[axis];
        int i = axis - 1;
        if (before == 0 && after == 0)
            continue;
        if (i < 0 || i >= window.pads_begin.len || window.input_dilations.at[i] != 1)
            return NULL;
        window.pads_begin.at[i] += before;
        window.pads_end.at[i] += after;
        if (max_i64(window.pads_begin.at[i], window.pads_end.at[i]) > MAX_WINDOW)
            return NULL;
    }
    return op_conv(g, pad->in.at[0], conv->in.at[1], conv->in.len > 2 ? conv->in.at[2] : NULL, window);
}

static Node *absorb(Graph *g, const Node *node, void *context)
{
    (void)context;
    if (mapped_by(node, S_MUL) || mapped_by(node, S_ADD))
        return absorb_affine(g, node);
    return node->op == OP_CONV ? absorb_padding(g, node) : NULL;
}

bool absorb_neighbours(Graph *g)
{
    return graph_rewrite(g, absorb, NULL);
}
