/* The one way in which a graph changes: a forward sweep that replaces nodes and frees those left unused. */
#include "ir/graph/sizes.h"

static void release_value(Node *node)
{
    if (node->value.blob)
        blob_release(node->value.blob);
    node->value.blob = NULL;
}

/* An OP_SIZE is used by name, so remove_unnamed_sizes sees to it. */
static bool is_unused(const Node *node)
{
    return node->uses == 0 && !node->is_dead && node->op != OP_INPUT && node->op != OP_SIZE;
}

/* Removes the node if it is unused, and then whatever only it used. */
static void collect(Node *root, Arena *scratch, Nodes *pending)
{
    PUSH(scratch, *pending, root);
    while (pending->len) {
        Node *node = pending->at[--pending->len];
        if (!is_unused(node))
            continue;
        node->is_dead = true;
        release_value(node);
        EACH (Node, operand, node->in) {
            operand->uses--;
            PUSH(scratch, *pending, operand);
        }
    }
}

static void collect_from(Graph *g, int first)
{
    Arena scratch = {0};
    Nodes pending = {0};
    for (int i = g->nodes.len - 1; i >= first; i--)
        if (is_unused(g->nodes.at[i]))
            collect(g->nodes.at[i], &scratch, &pending);
    arena_free(&scratch);
}

static void compact(Graph *g)
{
    int kept = 0;
    EACH (Node, node, g->nodes) {
        if (node->is_dead)
            continue;
        node->id = kept;
        g->nodes.at[kept++] = node;
    }
    g->nodes.len = kept;
}

static void drop_checks_on(Graph *g, const Symbol *symbol, Arena *scratch)
{
    int kept = 0;
    for (int i = 0; i < g->checks.len; i++) {
        Symbols named = {0};
        dim_collect_symbols(g->checks.at[i], scratch, &named);
        if (!symbols_contain(named, symbol))
            g->checks.at[kept++] = g->checks.at[i];
    }
    g->checks.len = kept;
}

/* Backwards, since only later nodes can name a size. */
static void remove_unnamed_sizes(Graph *g)
{
    int first = 0;
    while (first < g->nodes.len && g->nodes.at[first]->op != OP_SIZE)
        first++;
    Arena scratch = {0};
    Symbols named = {0};
    Nodes pending = {0};
    for (int i = g->nodes.len - 1; i >= first; i--) {
        Node *node = g->nodes.at[i];
        const Symbol *defined = node_defined_symbol(node);
        if (defined && !node->uses && !node->attrs.guarded && !symbols_contain(named, defined)) {
            drop_checks_on(g, defined, &scratch);
            node->is_dead = true;
            node->in.at[0]->uses--;
            collect(node->in.at[0], &scratch, &pending);
        } else if (!node->is_dead) {
            node_collect_symbols(node, &scratch, &named);
        }
    }
    arena_free(&scratch);
}

void graph_remove_dead(Graph *g)
{
    collect_from(g, 0);
    remove_unnamed_sizes(g);
    compact(g);
}

static void follow_replacements(Nodes *list)
{
    for (int i = 0; i < list->len; i++)
        if (list->at[i]->replacement)
            list->at[i] = list->at[i]->replacement;
}

static bool offer(Graph *g, Node *node, Rule rule, void *context)
{
    follow_replacements(&node->in);
    node_update_const_expr(node);

    int place = g->nodes.len;
    PUSH(g->arena, g->nodes, node);
    g->origins = node->origins;
    Node *replacement = node->op == OP_INPUT || node->op == OP_SIZE ? NULL : rule(g, node, context);
    bool replaced = replacement && replacement != node && !g->err->failed;
    if (replaced) {
        assert(type_equal(&node->type, &replacement->type));
        replacement->uses += node->uses;
        node->uses = 0;
        node->replacement = node_annotate(replacement, node->quantization);
    }
    collect_from(g, place);
    return replaced;
}

bool graph_rewrite(Graph *g, Rule rule, void *context)
{
    graph_remove_dead(g);
    int count = g->nodes.len;
    Node **old = (Node **)heap_alloc((size_t)count * sizeof(Node *));
    for (int i = 0; i < count; i++)
        old[i] = g->nodes.at[i];
    g->nodes.len = 0;

    bool changed = false;
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < 2 && op_info(old[i]->op)->is_control_flow && old[i]->bodies[j]; j++)
            changed |= graph_rewrite(old[i]->bodies[j], rule, context);
        changed |= offer(g, old[i], rule, context);
    }
    follow_replacements(&g->outputs);
    compact(g);
    free((void *)old);
    return changed;
}
