/* The primitives between sizes and values: OP_DIM gives a size as a value, OP_SIZE makes a value a size, and OP_STOW
 * takes a tensor past the end of its sizes' scope. */
#include "ir/graph/ops.h"

Node *op_dim(Graph *g, Dim size)
{
    if (!dim_is_fixed(size))
        return graph_add(g, OP_DIM, NULL, 0, &(Attrs){.shape = SHAPE(size)});
    Tensor number = tensor_new(g->arena, type_new(I64, (Shape){0}));
    tensor_set(&number, 0, (Scalar){.i = size.constant});
    return graph_constant(g, NULL, number);
}

Node *build_dim_as(Graph *g, Elem elem, Dim size)
{
    return dim_is_fixed(size) ? op_number(g, elem, (double)size.constant) : op_cast(g, op_dim(g, size), elem);
}

Node *op_dims(Graph *g, const Dim *sizes, int count)
{
    int64_t *numbers = NEW_ARRAY(g->arena, int64_t, count);
    int fixed = 0;
    for (; fixed < count && dim_is_fixed(sizes[fixed]); fixed++)
        numbers[fixed] = sizes[fixed].constant;
    if (fixed == count)
        return op_int64s(g, numbers, count);
    Nodes parts = {0};
    for (int i = 0; i < count; i++)
        PUSH(g->arena, parts, op_reshape(g, op_dim(g, sizes[i]), SHAPE(1)));
    return op_concat(g, parts.at, count, 0);
}

static Dim define_size(Graph *g, Node *value, const char *name, Dim low, Dim high, bool guarded)
{
    if (g->err->failed)
        return DIM(1);
    Symbol *symbol = symbol_new(g->sizes, name, low, high);
    symbol->is_computed = true;
    graph_add(g, OP_SIZE, &value, 1, &(Attrs){.shape = SHAPE(symbol->value), .guarded = guarded});
    return symbol->value;
}

Dim op_size(Graph *g, Node *value, const char *name, Dim low, Dim high)
{
    return define_size(g, value, name, low, high, false);
}

Dim op_guarded_size(Graph *g, Node *value, const char *name, Dim low, Dim high)
{
    return define_size(g, value, name, low, high, true);
}

Node *op_stow(Graph *g, Node *x, Dim start, int64_t room)
{
    return graph_add(g, OP_STOW, &x, 1, &(Attrs){.shape = SHAPE(room), .starts = SHAPE(start)});
}

Node *op_unstow(Graph *g, Node *list, Shape shape)
{
    return op_reshape(g, op_slice_axis(g, list, 0, 0, 1, shape_count(shape)), shape);
}

static void collect_from_shape(Shape shape, Arena *arena, Symbols *list)
{
    for (int i = 0; i < shape.len; i++)
        dim_collect_symbols(shape.at[i], arena, list);
}

Symbol *node_defined_symbol(const Node *node)
{
    return node->op == OP_SIZE ? dim_as_symbol(node->attrs.shape.at[0]) : NULL;
}

void node_collect_symbols(const Node *node, Arena *arena, Symbols *list)
{
    const Symbol *defined = node_defined_symbol(node);
    if (defined) {
        collect_from_shape(SHAPE(defined->low, defined->high), arena, list);
        return;
    }
    collect_from_shape(type_shape(&node->type), arena, list);
    collect_from_shape(node->attrs.shape, arena, list);
    collect_from_shape(node->attrs.starts, arena, list);
    for (int i = 0; i < op_info(node->op)->bodies; i++) {
        const Graph *body = node->bodies[i];
        EACH (const Node, part, body->nodes)
            node_collect_symbols(part, arena, list);
        for (int j = 0; j < body->checks.len; j++)
            dim_collect_symbols(body->checks.at[j], arena, list);
    }
}
