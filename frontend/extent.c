/* Joins the sizes of tensors, and takes such a tensor into and out of control flow. */
#include "frontend/extent.h"

int symbol_count(const Graph *g)
{
    return dim_table_symbols(g->sizes).len;
}

bool is_valid_outside(Dim size, int outer_symbols)
{
    Arena arena = {0};
    Symbols named = {0};
    dim_collect_symbols(size, &arena, &named);
    bool is_valid = true;
    EACH (const Symbol, symbol, named)
        is_valid &= symbol->number < outer_symbols;
    arena_free(&arena);
    return is_valid;
}

Dim bound_outside(Dim size, int outer_symbols)
{
    while (!is_valid_outside(size, outer_symbols))
        size = dim_as_symbol(size) ? dim_as_symbol(size)->high : DIM(dim_max(size));
    return size;
}

Extent extent_of(Type type, int outer_symbols)
{
    Extent extent = {type, shape_min(type_shape(&type))};
    for (int axis = 0; axis < type.rank; axis++) {
        extent.varies |= (unsigned)!is_valid_outside(type.dims[axis], outer_symbols) << axis;
        extent.most.dims[axis] = bound_outside(type.dims[axis], outer_symbols);
    }
    return extent;
}

Extent extents_joined(Extent a, Extent b)
{
    a.varies |= b.varies;
    for (int axis = 0; axis < a.most.rank; axis++) {
        a.varies |= (unsigned)!dim_equal(a.most.dims[axis], b.most.dims[axis]) << axis;
        a.most.dims[axis] = dim_larger(a.most.dims[axis], b.most.dims[axis]);
        a.least.at[axis] = min_i64(a.least.at[axis], b.least.at[axis]);
    }
    return a;
}

/* What a concat adds to `stored`, if that all comes after it in memory; else NULL. */
static Node *appended_part(Graph *g, const Node *x, const Node *stored)
{
    if (!stored || x->op != OP_CONCAT || x->in.len < 2 ||
        !dim_equal(shape_product(shape_of(x), 0, (int)x->attrs.axis), 1))
        return NULL;
    const Node *first = x->in.at[0];
    while (first != stored && first->op == OP_RESHAPE)
        first = first->in.at[0];
    return first == stored ? op_concat(g, x->in.at + 1, x->in.len - 1, (int)x->attrs.axis) : NULL;
}

void pack_tensor(Graph *g, Extent extent, Node *x, const Node *stored, Nodes *parts)
{
    if (!extent.varies) {
        PUSH(g->arena, *parts, x);
        return;
    }
    Node *added = appended_part(g, x, stored);
    Node *list = op_stow(g, added ? added : x, added ? count_of(stored) : DIM(0), type_max_count(&extent.most));
    PUSH(g->arena, *parts, list);
    for (int axis = 0; axis < extent.most.rank; axis++)
        if (axis_varies(extent, axis))
            PUSH(g->arena, *parts, op_dim(g, dim_of(x, axis)));
}

Node *unpack_tensor(Graph *g, Extent extent, const char *name, Node *const **parts)
{
    Node *list = *(*parts)++;
    Shape shape = type_shape(&extent.most);
    for (int axis = 0; axis < shape.len; axis++) {
        int64_t least = min_i64(max_i64(extent.least.at[axis], 0), dim_min(shape.at[axis]));
        if (axis_varies(extent, axis))
            shape.at[axis] = op_guarded_size(g, *(*parts)++, name, DIM(least), shape.at[axis]);
    }
    return extent.varies ? op_unstow(g, list, shape) : list;
}

void require_at_run_time(Graph *g, Node *condition)
{
    op_guarded_size(g, op_cast(g, condition, I64), "holds", DIM(1), DIM(1));
}
