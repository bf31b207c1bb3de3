/* Orders a graph's nodes for least memory: the better of the model's own order and a depth-first one that computes
 * first the operand that needs the most memory, which is Sethi and Ullman's best order for a tree. */
#include "passes/passes.h"

static int64_t bytes_held(const Node *node)
{
    return node->op == OP_INPUT || node->op == OP_CONSTANT || node->op == OP_SIZE ? 0 : type_bytes(&node->type);
}

static int64_t peak_bytes(Arena *arena, Nodes order)
{
    int *used = NEW_ARRAY(arena, int, order.len);
    int64_t live = 0;
    int64_t peak = 0;
    EACH (const Node, node, order) {
        live += bytes_held(node);
        peak = max_i64(peak, live);
        EACH (const Node, operand, node->in)
            if (++used[operand->id] == operand->uses)
                live -= bytes_held(operand);
    }
    return peak;
}

/* For each node, the memory that computing it takes beyond its result, were the graph a tree. */
static int64_t *estimate_peak_extra_bytes(Arena *arena, const Graph *g)
{
    int64_t *peak_extra_bytes = NEW_ARRAY(arena, int64_t, g->nodes.len);
    EACH (const Node, node, g->nodes) {
        int64_t operands = 0;
        EACH (const Node, operand, node->in) {
            operands += bytes_held(operand);
            peak_extra_bytes[node->id] = max_i64(
                peak_extra_bytes[node->id], peak_extra_bytes[operand->id] + bytes_held(operand) - bytes_held(node));
        }
        peak_extra_bytes[node->id] = max_i64(peak_extra_bytes[node->id], operands);
    }
    return peak_extra_bytes;
}

/* Pushes the operands still to be computed, with the one that needs the most memory on top. */
static void push_operands(Arena *arena, Nodes *pending, const Node *node, const bool *done,
                          const int64_t *peak_extra_bytes)
{
    int first = pending->len;
    for (int i = node->in.len - 1; i >= 0; i--) {
        Node *operand = node->in.at[i];
        if (done[operand->id])
            continue;
        PUSH(arena, *pending, operand);
        Node **top = &pending->at[pending->len - 1];
        if (pending->len > first + 1 && peak_extra_bytes[top[-1]->id] > peak_extra_bytes[operand->id]) {
            *top = top[-1];
            top[-1] = operand;
        }
    }
}

/* A node that names a computed size waits for the OP_SIZE that defines it. */
static void push_sizes(Arena *arena, Nodes *pending, const Node *node, const bool *done, Nodes sizes)
{
    Symbols named = {0};
    if (sizes.len)
        node_collect_symbols(node, arena, &named);
    EACH (Node, size, sizes)
        if (!done[size->id] && symbols_contain(named, node_defined_symbol(size)))
            PUSH(arena, *pending, size);
}

static Nodes depth_first(Arena *arena, const Graph *g)
{
    const int64_t *peak_extra_bytes = estimate_peak_extra_bytes(arena, g);
    bool *done = NEW_ARRAY(arena, bool, g->nodes.len);
    Nodes order = {0};
    Nodes pending = {0};
    Nodes sizes = {0};
    EACH (Node, node, g->nodes)
        if (node->op == OP_SIZE)
            PUSH(arena, sizes, node);
    EACH (Node, size, sizes)
        PUSH(arena, pending, size);
    EACH (Node, input, g->inputs)
        PUSH(arena, pending, input);
    for (int i = g->outputs.len - 1; i >= 0; i--)
        PUSH(arena, pending, g->outputs.at[i]);
    while (pending.len) {
        int depth = pending.len;
        Node *node = pending.at[depth - 1];
        push_operands(arena, &pending, node, done, peak_extra_bytes);
        push_sizes(arena, &pending, node, done, sizes);
        if (pending.len > depth)
            continue;
        pending.len--;
        if (!done[node->id])
            PUSH(arena, order, node);
        done[node->id] = true;
    }
    return order;
}

Nodes schedule(Arena *arena, const Graph *g)
{
    Nodes order = depth_first(arena, g);
    assert(order.len == g->nodes.len);
    return peak_bytes(arena, order) < peak_bytes(arena, g->nodes) ? order : g->nodes;
}
