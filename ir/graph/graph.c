/* Making graphs and adding nodes to them. */
#include "ir/graph/ops.h"
#include "ir/support/map.h"

Graph *graph_new(Arena *arena, Error *err)
{
    Graph *g = NEW(arena, Graph);
    *g = (Graph){.arena = arena, .err = err, .fold_budget = NEW(arena, int64_t), .sizes = dim_table_new(arena, err)};
    *g->fold_budget = MAX_FOLD_WORK;
    return g;
}

Graph *graph_new_body(Graph *parent)
{
    Graph *g = NEW(parent->arena, Graph);
    *g =
        (Graph){parent->arena,          parent->err,     .origins = parent->origins, .fold_budget = parent->fold_budget,
                .sizes = parent->sizes, .parent = parent};
    g->stand_ins = NEW(g->arena, Map);
    g->stand_ins->arena = g->arena;
    return g;
}

Graph *graph_new_fused_body(const Graph *outer)
{
    Graph *g = NEW(outer->arena, Graph);
    *g = (Graph){outer->arena, outer->err, .fold_budget = outer->fold_budget};
    return g;
}

static Node *node_new(Graph *g, Op op, Type type)
{
    Node *node = NEW(g->arena, Node);
    node->op = op;
    node->type = type;
    node->graph = g;
    node->origins = g->origins;
    return node;
}

static Node *append(Graph *g, Node *node)
{
    EACH (Node, operand, node->in)
        operand->uses++;
    node->id = g->nodes.len;
    PUSH(g->arena, g->nodes, node);
    return node;
}

Node *graph_placeholder(Graph *g)
{
    assert(g->err->failed);
    return node_new(g, OP_INPUT, type_new(F32, (Ints){0}));
}

Node *graph_input(Graph *g, const char *name, Type type)
{
    if (!check_type(&type, g->err))
        return graph_placeholder(g);
    Node *node = append(g, node_new(g, OP_INPUT, type));
    node->name = name;
    PUSH(g->arena, g->inputs, node);
    return node;
}

Node *graph_constant(Graph *g, const char *name, Tensor value)
{
    Node *node = append(g, node_new(g, OP_CONSTANT, value.type));
    node->name = name;
    node->value = value;
    node->is_const_expr = true;
    blob_retain(value.blob);
    return node;
}

/* The node as g sees it. What is known of an outer node comes in as a constant, so that kernels can pack it. */
static Node *capture(Graph *g, Node *node)
{
    if (node->graph == g || g->err->failed)
        return node;
    Node *known = map_find(g->stand_ins, (const void *)&node, sizeof(Node *));
    if (known)
        return known;
    const Tensor *value = node->is_const_expr ? node_evaluate(node, &(Error){0}) : NULL;
    if (!value) {
        Node *outer = capture(g->parent, node);
        PUSH(g->arena, g->captured, outer);
    }
    Node *stand_in = value ? graph_constant(g, node->name, *value) : graph_input(g, node->name, node->type);
    stand_in->size_values = node->size_values;
    *map_slot(g->stand_ins, (const void *)&node, sizeof(Node *)) = stand_in;
    return stand_in;
}

void graph_output(Graph *g, const char *name, Node *node)
{
    node = capture(g, node);
    node->uses++;
    PUSH(g->arena, g->outputs, node);
    PUSH(g->arena, g->output_names, name);
    PUSH(g->arena, g->output_quantizations, node->quantization);
    PUSH(g->arena, g->output_labels, (Strings){0});
}

/* Whether the node's elements are some of its first operand's. */
static bool only_picks(const Node *node)
{
    return op_info(node->op)->only_reorders || node->op == OP_SLICE ||
           (node->op == OP_POOL && node->attrs.scalar == S_MAX);
}

static bool has_fixed_attrs(const Node *node)
{
    return shape_is_fixed(node->attrs.shape) && shape_is_fixed(node->attrs.starts);
}

bool node_is_fixed(const Node *node)
{
    EACH (const Node, operand, node->in)
        if (!type_is_fixed(&operand->type))
            return false;
    return type_is_fixed(&node->type) && has_fixed_attrs(node);
}

void node_update_const_expr(Node *node)
{
    bool needs_run = node->op == OP_INPUT || node->op == OP_DIM || node->op == OP_SEED || node->op == OP_STOW;
    node->is_const_expr = !needs_run && !node->bodies[0] && has_fixed_attrs(node);
    EACH (const Node, operand, node->in)
        node->is_const_expr &= operand->is_const_expr;
}

Node *graph_add_bodies(Graph *g, Op op, Nodes in, const Attrs *attrs, Graph *first, Graph *second)
{
    if (g->err->failed)
        return graph_placeholder(g);
    Node *node = node_new(g, op == OP_FUSED && attrs->count > 0 ? OP_CHAIN : op, (Type){0});
    node->attrs = *attrs;
    node->bodies[0] = first;
    node->bodies[1] = second;
    EACH (Node, operand, in)
        PUSH(g->arena, node->in, capture(g, operand));
    if (g->sizes)
        reconcile_sizes(g, node);
    if (g->err->failed || !infer_type(node, &node->type, g->err))
        return graph_placeholder(g);
    node_update_const_expr(node);
    if (only_picks(node))
        node->quantization = node->in.at[0]->quantization;
    if (dim_equal(count_of(node), 0) && type_is_fixed(&node->type))
        return graph_constant(g, NULL, tensor_new(g->arena, node->type));
    node->size_values = g->sizes ? compute_size_values(node) : NULL;
    Node *simpler = fold_size_values(g, node);
    return simpler ? simpler : append(g, node);
}

Node *graph_add(Graph *g, Op op, Node *const *in, int count, const Attrs *attrs)
{
    return graph_add_bodies(g, op, (Nodes){.at = (Node **)in, .len = count}, attrs, NULL, NULL);
}

void graph_inherit(Graph *g, const Node *absorbed)
{
    enum { MAX_ORIGINS = 32 }; /* so that a long chain of rewrites takes linear time */
    Origins joined = {0};
    const Origins *parts[] = {&absorbed->origins, &g->origins};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        EACH (const Origin, origin, *parts[i]) {
            bool known = false;
            EACH (const Origin, other, joined)
                known |= other == origin;
            if (!known && joined.len < MAX_ORIGINS)
                PUSH(g->arena, joined, origin);
        }
    }
    g->origins = joined;
}

void graph_set_weight_elem(Graph *g, Elem elem)
{
    while (g->parent)
        g = g->parent;
    g->weight_elem = elem;
}

void graph_remember(Graph *g, const void *key, size_t size, void *value)
{
    g->notes = g->notes ? g->notes : arena_copy(g->arena, &(Map){.arena = g->arena}, sizeof(Map));
    *map_slot(g->notes, key, size) = value;
}

void *graph_recall(const Graph *g, const void *key, size_t size)
{
    void *value = NULL;
    for (; g && !value; g = g->parent)
        value = g->notes ? map_find(g->notes, key, size) : NULL;
    return value;
}

Node *node_annotate(Node *node, Quantization quantization)
{
    for (Node *at = node; at && quantization.scale && !at->quantization.scale;
         at = only_picks(at) ? at->in.at[0] : NULL)
        at->quantization = quantization;
    return node;
}

Node *defined_by(const Node *node, Op op)
{
    return node && node->op == op ? (Node *)node : NULL;
}

Node *mapped_by(const Node *node, ScalarOp op)
{
    return defined_by(node, OP_MAP) && node->attrs.scalar == op ? (Node *)node : NULL;
}

bool node_number(const Node *node, double *value)
{
    if (node->op == OP_SPLAT) {
        *value = scalar_to_double(node->type.elem, node->attrs.value);
        return true;
    }
    if (node->op != OP_CONSTANT || fixed_count(node) != 1)
        return false;
    Arena arena = {0};
    Tensor wide = tensor_widen(&arena, &node->value);
    *value = tensor_get_double(&wide, 0);
    arena_free(&arena);
    return true;
}

bool node_is_number(const Node *node, double value)
{
    double number = 0;
    return node_number(node, &number) && number == value;
}

const char *node_op_name(const Node *node)
{
    return node->op == OP_MAP ? scalar_info(node->attrs.scalar)->name : op_info(node->op)->name;
}

Dim node_macs(const Node *node)
{
    Dim total = {0};
    switch (node->op) {
    case OP_BLOCK_MATMUL:
    case OP_MATMUL: return dim_mul(count_of(node), dim_of(node->in.at[0], -1));
    case OP_CONV:
    case OP_WEIGHT_ONLY_CONV:
        total = dim_mul(count_of(node), shape_product(shape_of(node->in.at[1]), 1, node->type.rank));
        return dim_div(total, ints_product(node->attrs.input_dilations, 0, node->attrs.input_dilations.len));
    case OP_FUSED:
    case OP_CHAIN:
        EACH (const Node, part, node->bodies[0]->nodes)
            total = dim_add(total, node_macs(part));
        return total;
    default: return total;
    }
}
