/* Lets a product read a cache where it lies.
 *
 * Exporters scale the keys as well as the queries, and a cache in float16 is cast before it is used. Either would copy
 * all of the cache at every step. A scale can go to the other operand, and a product can widen as it loads:
 *
 *     matmul(a, views(cast(x)) * c)  =>  matmul(a * c, views(x))
 *
 * Only a model with a state is changed, since moving a scale changes the rounding. */
#include "passes/passes.h"

enum { MAX_STEPS = 16 }; /* between the cache and the product */

static bool is_widening(const Node *node)
{
    return mapped_by(node, S_CAST) && node->type.elem == F32 && is_16_bit_float(node->in.at[0]->type.elem);
}

static bool is_scaling(const Node *node)
{
    return (mapped_by(node, S_MUL) || mapped_by(node, S_DIV)) && node->type.elem == F32 &&
           dim_equal(count_of(node->in.at[1]), 1) && node->type.rank == node->in.at[0]->type.rank;
}

/* The state, or an input that is the same for many runs, as the keys of an encoder's result are. */
static bool is_cache(const Node *node)
{
    return node->op == OP_INPUT || op_info(node->op)->updates_operand;
}

static Node *read_cache(Graph *g, const Node *product, void *context)
{
    (void)context;
    if (product->op != OP_MATMUL || product->type.elem != F32)
        return NULL;
    const Node *steps[MAX_STEPS];
    int count = 0;
    bool copies = false;
    Node *in[3] = {product->in.at[0], product->in.at[1], product->in.len > 2 ? product->in.at[2] : NULL};
    for (; count < MAX_STEPS && (is_view(in[1]) || is_widening(in[1]) || is_scaling(in[1])); in[1] = in[1]->in.at[0]) {
        steps[count++] = in[1];
        copies |= !is_view(in[1]);
    }
    if (!copies || !is_cache(in[1]))
        return NULL;
    while (count-- > 0) {
        const Node *step = steps[count];
        if (is_view(step))
            in[1] = op_like(g, step, &in[1]);
        else if (is_scaling(step))
            in[0] = op_binary(g, step->attrs.scalar, in[0], op_reshape(g, step->in.at[1], (Shape){0}));
    }
    return op_like(g, product, in);
}

bool read_caches_in_place(Graph *g)
{
    return g->state.count && graph_rewrite(g, read_cache, NULL);
}
