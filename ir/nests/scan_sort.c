/* The nests in which the order of a line's elements matters: prefix and sort. */
#include "ir/kernel/kernel.h"

void nest_prefix(Kernel *k)
{
    Builder *b = k->b;
    ScalarOp op = k->anchor->attrs.scalar;
    Elem elem = elem_info(k->anchor->type.elem)->compute;
    Shape around = shape_around(shape_of(k->anchor), k->anchor->attrs.axis);
    Elem wide = op == S_ADD ? sum_type(elem, dim_max(around.at[1])) : elem;
    FOR_ELEMENTS (k, e, SHAPE(around.at[0], around.at[2]), k->lanes) {
        Expr *total = ex_local(b, "total", ex_splat(b, ex_const(b, wide, scalar_identity(op, wide)), e.lanes.count));
        FOR (b, i, around.at[1]) {
            Expr *index = index_around(b, around, e.at[0], i, e.at[1]);
            Expr *x = ex_convert(b, operand_load(b, &k->in[0], index, e.lanes), wide);
            st_set(b, total, scalar_binary(b, op, total, x));
            kernel_store(k, index, ex_convert(b, total, elem), e.lanes);
        }
    }
}

/* A line of the result, used as a heap of positions with the worst at its root. */
typedef struct Heap {
    Kernel *k;
    Expr *line;
    Dim length, count;
} Heap;

static Expr *heap_get(const Heap *h, Expr *slot)
{
    Builder *b = h->k->b;
    Expr *entry = operand_load(b, &h->k->out, ix_madd(b, h->line, h->count, ix_assume(b, slot, h->count)), SCALAR);
    return ix_assume(b, ex_convert(b, entry, INDEX), h->length);
}

static void heap_set(const Heap *h, Expr *slot, Expr *position)
{
    Builder *b = h->k->b;
    Expr *index = ix_madd(b, h->line, h->count, ix_assume(b, slot, h->count));
    operand_store(b, &h->k->out, index, ex_convert(b, position, I64), SCALAR);
}

/* A NaN sorts above every number. */
static Expr *is_less(Builder *b, Expr *x, Expr *y)
{
    Expr *less = ex_lt(b, x, y);
    if (!is_float(x->elem))
        return less;
    Expr *is_nan = ex_ne(b, y, y);
    return ex_or(b, less, ex_and(b, is_nan, ex_eq(b, x, x)));
}

/* Whether position i comes after position j in the result. */
static Expr *is_worse(const Heap *h, Expr *i, Expr *j)
{
    Builder *b = h->k->b;
    bool largest_first = h->k->anchor->attrs.scalar == S_MAX;
    Expr *x = operand_load(b, &h->k->in[0], ix_madd(b, h->line, h->length, largest_first ? i : j), SCALAR);
    Expr *y = operand_load(b, &h->k->in[0], ix_madd(b, h->line, h->length, largest_first ? j : i), SCALAR);
    Expr *no_better = ex_not(b, is_less(b, y, x));
    Expr *later_tie = ex_and(b, no_better, ex_lt(b, j, i));
    return ex_or(b, is_less(b, x, y), later_tie);
}

/* Puts a position into the slot, and lets it sink among the first `size`. */
static void sift(const Heap *h, Expr *start, Expr *position, Expr *size)
{
    Builder *b = h->k->b;
    Expr *slot = ex_local(b, "slot", start);
    Expr *sinking = ex_local(b, "sinking", ex_lt(b, ix_madd(b, start, 2, ix(b, 1)), size));
    WHILE (b, sinking) {
        Expr *left = ex_let(b, ix_madd(b, slot, 2, ix(b, 1)));
        Expr *right = ex_min(b, ix_plus(b, left, 1), ix_plus(b, size, -1));
        Expr *on_the_left = heap_get(h, left);
        Expr *child = ex_select(b, is_worse(h, heap_get(h, right), on_the_left), right, left);
        Expr *below = heap_get(h, child);
        st_set(b, sinking, is_worse(h, below, position));
        IF (b, sinking) {
            heap_set(h, slot, below);
            st_set(b, slot, child);
            st_set(b, sinking, ex_lt(b, ix_madd(b, child, 2, ix(b, 1)), size));
        }
    }
    heap_set(h, slot, position);
}

void nest_sort(Kernel *k)
{
    Builder *b = k->b;
    Dim count = dim_of(k->anchor, -1);
    PARALLEL_FOR (k, line, shape_product(shape_of(k->anchor), 0, k->anchor->type.rank - 1)) {
        Heap h = {k, line, type_dim(&k->in[0].type, -1), count};
        FOR (b, i, count) {
            Expr *slot = ix_madd(b, i, -1, ix(b, dim_sub(count, 1)));
            sift(&h, slot, slot, ix(b, count));
        }
        FOR_RANGE (b, i, ix(b, count), ix(b, h.length))
            IF (b, is_worse(&h, heap_get(&h, ix(b, 0)), i))
                sift(&h, ix(b, 0), i, ix(b, count));
        FOR (b, i, dim_sub(count, 1)) {
            Expr *last = ix_madd(b, i, -1, ix(b, dim_sub(count, 1)));
            Expr *displaced = heap_get(&h, last);
            heap_set(&h, last, heap_get(&h, ix(b, 0)));
            sift(&h, ix(b, 0), displaced, last);
        }
    }
}
