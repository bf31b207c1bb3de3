/* Stores the weights of a float16 or bfloat16 model's layers in that type again, at -Os.
 *
 * The import widens them, so that every other pass sees a float32 model. This pass comes last, and leaves a weight as
 * it is if one of those has changed its values, as folding a BatchNorm does: it never changes a result. */
#include "passes/passes.h"

typedef struct Narrowing {
    Elem elem;
    Map narrowed; /* Node by float32 constant, so that layers which share weights still do */
} Narrowing;

/* The constant in 16 bits, or itself if that would round it. */
static Node *narrow_constant(Graph *g, Node *constant, Elem elem)
{
    Arena scratch = {0};
    Tensor narrow = tensor_cast(&scratch, &constant->value, elem);
    Tensor back = tensor_widen(&scratch, &narrow);
    Node *result = constant;
    if (memcmp(back.blob->data, constant->value.blob->data, (size_t)type_bytes(&back.type)) == 0) {
        Tensor kept = tensor_new(g->arena, narrow.type);
        memcpy(kept.blob->data, narrow.blob->data, (size_t)type_bytes(&kept.type));
        result = graph_constant(g, constant->name, kept);
    }
    arena_free(&scratch);
    return result;
}

/* Which of the node's operands its layer reads as weights, and for nothing else; or -1. */
static int weights_operand(const Node *node)
{
    const Node *layer = is_chain(node) ? NULL : anchor_of(node);
    if (!layer || (layer->op != OP_MATMUL && layer->op != OP_CONV) || layer->type.elem != F32)
        return -1;
    if (layer == node)
        return 1;
    for (int i = 0; i < node->in.len; i++)
        if (node->bodies[0]->inputs.at[i] == layer->in.at[1] && layer->in.at[1]->uses == 1)
            return i;
    return -1;
}

/* A copy of a kernel's body, whose inputs have the types of these operands. */
static Graph *body_for(Graph *g, const Graph *old, Nodes operands)
{
    Graph *body = graph_new(g->arena, g->err);
    Node **copies = NEW_ARRAY(g->arena, Node *, old->nodes.len);
    for (int i = 0; i < operands.len; i++)
        copies[old->inputs.at[i]->id] = graph_input(body, NULL, operands.at[i]->type);
    EACH (const Node, part, old->nodes) {
        if (part->op == OP_INPUT)
            continue;
        Nodes in = {0};
        EACH (const Node, operand, part->in)
            PUSH(g->arena, in, copies[operand->id]);
        body->origins = part->origins;
        copies[part->id] = op_like(body, part, in.at);
    }
    graph_output(body, NULL, copies[old->outputs.at[0]->id]);
    return body;
}

static Node *narrow(Graph *g, const Node *node, void *context)
{
    Narrowing *n = context;
    int place = weights_operand(node);
    Node *weights = place < 0 ? NULL : defined_by(node->in.at[place], OP_CONSTANT);
    if (!weights || weights->type.elem != F32 || fixed_count(weights) == 0)
        return NULL;
    void **narrowed = map_slot(&n->narrowed, (const void *)&weights, sizeof(Node *));
    *narrowed = *narrowed ? *narrowed : narrow_constant(g, weights, n->elem);
    if (*narrowed == weights)
        return NULL;

    Nodes in = {0};
    for (int i = 0; i < node->in.len; i++)
        PUSH(g->arena, in, i == place ? *narrowed : node->in.at[i]);
    Graph *body = node->bodies[0] ? body_for(g, node->bodies[0], in) : NULL;
    return graph_add_bodies(g, node->op, in, &node->attrs, body, NULL);
}

bool narrow_weights(Graph *g)
{
    Narrowing n = {g->weight_elem, {.arena = g->arena}};
    return is_16_bit_float(n.elem) && graph_rewrite(g, narrow, &n);
}
