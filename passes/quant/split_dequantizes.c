/* Gives each element-wise user of a dequantize its own copy. A node with several users cannot be fused into any of
 * them, so its floats would be stored; with a copy each, the users read the integers. */
#include "passes/quant/use_integers.h"

static Node *own_dequantizes(Graph *g, const Node *node, void *context)
{
    (void)context;
    if (op_info(node->op)->only_reorders) /* which have sunk past it again */
        return move_integers(g, node);
    Node *in[3] = {0};
    bool found = false;
    for (int i = 0; node->op == OP_MAP && i < node->in.len; i++) {
        in[i] = node->in.at[i];
        if (!mapped_by(in[i], S_DEQUANTIZE) || in[i]->uses == 1 || !is_quantized_type(in[i]->in.at[0]->type.elem))
            continue;
        in[i] = op_like(g, in[i], in[i]->in.at);
        found = true;
    }
    return found ? op_like(g, node, in) : NULL;
}

bool split_dequantizes(Graph *g)
{
    return graph_rewrite(g, own_dequantizes, NULL);
}
