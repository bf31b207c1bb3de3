/* Copies a graph, so that passes can be tried on it without changing the original. */
#include "ir/graph/graph.h"

static Nodes twins_of(const Graph *clone, Nodes nodes)
{
    Nodes twins = {0};
    EACH (const Node, node, nodes) {
        assert(clone->nodes.at && node->id < clone->nodes.len); /* operands come before their users */
        PUSH(clone->arena, twins, clone->nodes.at[node->id]);
    }
    return twins;
}

static Graph *clone_within(const Graph *g, const Graph *outer)
{
    Arena *arena = outer->arena;
    Graph *clone = arena_copy(arena, g, sizeof *g);
    clone->arena = arena;
    clone->err = outer->err;
    clone->fold_budget = outer->fold_budget;
    clone->parent = NULL;
    clone->stand_ins = clone->notes = NULL;
    clone->nodes = clone->captured = (Nodes){0};
    clone->checks = (Dims){0};
    for (int i = 0; i < g->checks.len; i++)
        PUSH(arena, clone->checks, g->checks.at[i]);
    EACH (const Node, node, g->nodes) {
        Node *twin = arena_copy(arena, node, sizeof *node);
        twin->graph = clone;
        twin->in = twins_of(clone, node->in);
        for (int i = 0; i < 2 && node->bodies[i]; i++)
            twin->bodies[i] = clone_within(node->bodies[i], clone);
        if (node->value.blob)
            twin->value.blob = blob_retain(blob_slice(arena, node->value.blob, 0, node->value.blob->size));
        PUSH(arena, clone->nodes, twin);
    }
    clone->inputs = twins_of(clone, g->inputs);
    clone->outputs = twins_of(clone, g->outputs);
    return clone;
}

Graph *graph_clone(Arena *arena, const Graph *g, Error *err)
{
    Graph *outer = graph_new(arena, err);
    *outer->fold_budget = *g->fold_budget;
    return clone_within(g, outer);
}
