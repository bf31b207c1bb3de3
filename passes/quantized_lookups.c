/* A costly function of one 8-bit tensor has only 256 results, so it becomes a table. */
#include "passes/quantized.h"

enum { MOST_STEPS = 32 };

typedef struct Function8 {
    Node *source; /* the bytes that it is a function of */
    int steps;
    bool is_costly;
} Function8;

static bool is_costly(ScalarOp op)
{
    return (op >= S_EXP && op <= S_ATANH) || op == S_POW;
}

/* Whether the node is made of maps, single numbers and the one source. */
static bool trace(Function8 *f, const Node *node)
{
    if (node->is_static)
        return count_of(node) == 1;
    if (node->op != OP_MAP || ++f->steps > MOST_STEPS)
        return false;
    f->is_costly |= is_costly(node->attrs.scalar);
    bool starts = node->attrs.scalar == S_DEQUANTIZE;
    if (starts && (!is_byte(node->in.at[0]->type.elem) || (f->source && f->source != node->in.at[0])))
        return false;
    f->source = starts ? node->in.at[0] : f->source;
    for (int i = starts; i < node->in.len; i++)
        if (!trace(f, node->in.at[i]))
            return false;
    return true;
}

/* The same function of other values. */
static Node *replay(Graph *g, const Function8 *f, Node *node, Node *values)
{
    if (node == f->source || node->is_static)
        return node == f->source ? values : node;
    Node *in[3] = {0};
    for (int i = 0; i < node->in.len; i++)
        in[i] = replay(g, f, node->in.at[i], values);
    graph_inherit(g, node);
    return op_like(g, node, in);
}

Node *activation_as_lookup(Graph *g, const Node *quantize)
{
    Function8 f = {0};
    if (!mapped_by(quantize, S_QUANTIZE) || !trace(&f, quantize) || !f.is_costly || !f.source || f.source->is_static)
        return NULL;
    Node *results = replay(g, &f, (Node *)quantize, op_all_values(g, f.source->type.elem));
    Node *table = op_reshape(g, results, INTS(count_of(results)));
    table->name = "table";
    return op_reshape(g, op_lookup(g, f.source, settled(g, table)), shape_of(quantize));
}
