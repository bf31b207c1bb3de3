/* Checks a graph's order, types and use counts. */
#include "ir/graph/graph.h"

static bool is_before(const Graph *g, const Node *node, int place)
{
    return node->id >= 0 && node->id < place && g->nodes.at[node->id] == node;
}

static bool verify_node(const Graph *g, int place, int *uses, Error *err)
{
    const Node *node = g->nodes.at[place];
    if (node->id != place || node->graph != g || node->is_dead)
        return fail(err, "it is out of place");
    EACH (const Node, operand, node->in) {
        if (!is_before(g, operand, place))
            return fail(err, "an operand does not come before it");
        uses[operand->id]++;
    }
    if (node->op == OP_CONSTANT && (!node->value.blob || (int64_t)node->value.blob->size < type_bytes(&node->type)))
        return fail(err, "its data is missing");
    for (int i = 0; i < 2 && node->bodies[i]; i++)
        if (!graph_verify(node->bodies[i], err))
            return false;
    Type type;
    return infer_type(node, &type, err) && (type_equal(&type, &node->type) || fail(err, "its type is stale"));
}

bool graph_verify(const Graph *g, Error *err)
{
    int *uses = heap_alloc((size_t)g->nodes.len * sizeof *uses);
    for (int i = 0; i < g->nodes.len && !err->failed; i++)
        if (!verify_node(g, i, uses, err))
            fail_within(err, "internal error in node %d (%s)", i, node_op_name(g->nodes.at[i]));
    EACH (const Node, output, g->outputs) {
        if (is_before(g, output, g->nodes.len))
            uses[output->id]++;
        else
            fail(err, "internal error: an output is not in the graph");
    }
    for (int i = 0; i < g->nodes.len; i++)
        if (uses[i] != g->nodes.at[i]->uses)
            fail(err, "internal error: node %d has %d uses, not %d", i, uses[i], g->nodes.at[i]->uses);
    free(uses);
    return !err->failed;
}
