/* The nest of OP_UPDATE; see ir/graph/update.h. */
#include "ir/kernel/kernel.h"

/* All starts are checked before anything is written, so a run that is refused leaves a cache as it was. */
static void check_starts(Kernel *k, Dim latest)
{
    Builder *b = k->b;
    FOR (b, i, type_count(&k->in[2].type)) {
        Expr *start = operand_load(b, &k->in[2], i, SCALAR);
        IF (b, ex_or(b, ex_lt(b, start, ex_int(b, I64, 0)), ex_lt(b, ex_size(b, I64, latest), start)))
            st_return(b, ex_int(b, I32, STATUS_BAD_SIZE));
    }
}

/* A line is one index of all the axes before the updated one. */
static Expr *start_of_line(Kernel *k, Expr *line)
{
    Builder *b = k->b;
    const Node *node = k->anchor;
    if (node->in.len == 2)
        return ix(b, node->attrs.starts.at[0]);
    Expr *entry = ix_div(b, line, shape_product(shape_of(node), 1, (int)node->attrs.axis));
    Expr *start = ex_convert(b, operand_load(b, &k->in[2], entry, SCALAR), INDEX);
    return ix_assume(b, start, dim_add(dim_of(node, node->attrs.axis), 1));
}

void nest_update(Kernel *k)
{
    Builder *b = k->b;
    const Attrs *a = &k->anchor->attrs;
    Shape whole = shape_around(shape_of(k->anchor), a->axis);
    Shape part = shape_around(type_shape(&k->in[1].type), a->axis);
    Expr *zero = ex_number(b, elem_info(k->anchor->type.elem)->compute, 0);
    if (k->anchor->in.len > 2)
        check_starts(k, dim_sub(a->shape.at[0], part.at[1]));
    FOR (b, line, whole.at[0]) {
        Expr *start = start_of_line(k, line);
        FOR (b, i, part.at[1])
            FOR_VECTORS (b, v, part.at[2], k->lanes) {
                Expr *value = operand_load(b, &k->in[1], index_around(b, part, line, i, v.at), v.lanes);
                operand_store(b, &k->out, index_around(b, whole, line, ex_add(b, start, i), v.at), value, v.lanes);
            }
        if (!a->guarded)
            continue;
        FOR_RANGE (b, i, ix_plus(b, start, part.at[1]), ix(b, a->shape.at[0]))
            FOR_VECTORS (b, v, whole.at[2], k->lanes)
                operand_store(b, &k->out, index_around(b, whole, line, i, v.at), zero, v.lanes);
    }
}
