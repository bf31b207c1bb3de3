/* The operations of a binary heap, as loop IR. */
#include "ir/nests/heap.h"

static Dim line_length(const Heap *h)
{
    return type_dim(&h->k->in[0].type, -1);
}

static Expr *slot_index(const Heap *h, Expr *slot)
{
    Builder *b = h->k->b;
    Dim room = type_dim(&h->k->out.type, -1);
    slot = ix_assume(b, slot, room);
    return ix_madd(b, h->line, room, h->from_end ? ix_madd(b, slot, -1, ix(b, dim_sub(room, 1))) : slot);
}

Expr *heap_get(const Heap *h, Expr *slot)
{
    Builder *b = h->k->b;
    return ix_assume(b, ex_convert(b, operand_load(b, &h->k->out, slot_index(h, slot), SCALAR), INDEX), line_length(h));
}

void heap_set(const Heap *h, Expr *slot, Expr *position)
{
    Builder *b = h->k->b;
    Expr *index = slot_index(h, slot);
    operand_store(b, &h->k->out, index, ex_convert(b, position, h->k->out.type.elem), SCALAR);
}

static Expr *is_less(Builder *b, Expr *x, Expr *y)
{
    Expr *less = ex_lt(b, x, y);
    if (!is_float(x->elem))
        return less;
    Expr *is_nan = ex_ne(b, y, y);
    return ex_or(b, less, ex_and(b, is_nan, ex_eq(b, x, x)));
}

static Expr *is_worse(const Heap *h, Expr *i, Expr *j)
{
    Builder *b = h->k->b;
    Expr *x = operand_load(b, &h->k->in[0], ix_madd(b, h->line, line_length(h), h->largest_is_best ? i : j), SCALAR);
    Expr *y = operand_load(b, &h->k->in[0], ix_madd(b, h->line, line_length(h), h->largest_is_best ? j : i), SCALAR);
    Expr *no_better = ex_not(b, is_less(b, y, x));
    Expr *later_tie = ex_and(b, no_better, ex_lt(b, j, i));
    return ex_or(b, is_less(b, x, y), later_tie);
}

Expr *heap_is_above(const Heap *h, Expr *i, Expr *j)
{
    return h->best_on_top ? is_worse(h, j, i) : is_worse(h, i, j);
}

void heap_sift(const Heap *h, Expr *slot, Expr *position, Expr *size)
{
    Builder *b = h->k->b;
    Expr *at = ex_local(b, "slot", slot);
    Expr *sinking = ex_local(b, "sinking", ex_lt(b, ix_madd(b, slot, 2, ix(b, 1)), size));
    WHILE (b, sinking) {
        Expr *left = ex_let(b, ix_madd(b, at, 2, ix(b, 1)));
        Expr *right = ex_min(b, ix_plus(b, left, 1), ix_plus(b, size, -1));
        Expr *on_the_left = heap_get(h, left);
        Expr *child = ex_select(b, heap_is_above(h, heap_get(h, right), on_the_left), right, left);
        Expr *below = heap_get(h, child);
        st_set(b, sinking, heap_is_above(h, below, position));
        IF (b, sinking) {
            heap_set(h, at, below);
            st_set(b, at, child);
            st_set(b, sinking, ex_lt(b, ix_madd(b, child, 2, ix(b, 1)), size));
        }
    }
    heap_set(h, at, position);
}

void heap_pop(const Heap *h, Expr *last)
{
    Builder *b = h->k->b;
    Expr *displaced = heap_get(h, last);
    heap_set(h, last, heap_get(h, ix(b, 0)));
    IF (b, ex_lt(b, ix(b, 0), last))
        heap_sift(h, ix(b, 0), displaced, last);
}
