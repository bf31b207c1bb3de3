/* What can be told of an index from its tree.
 *
 * A tree is a sum of terms. A term is a base, such as a loop counter or a quotient, perhaps times a parameter that is a
 * size, perhaps times a number. A product in a tree always has the size or the number as its second operand. */
#include "ir/loop/build.h"

bool ix_is_size(const Expr *x, Dim *value)
{
    if (x->kind == EX_CONST || x->size) {
        *value = x->size ? *x->size : DIM(x->value.i);
        return true;
    }
    Dim first;
    Dim second;
    if ((x->kind != EX_ADD && x->kind != EX_MUL) || !ix_is_size(x->arg[0], &first) || !ix_is_size(x->arg[1], &second))
        return false;
    *value = x->kind == EX_ADD ? dim_add(first, second) : dim_mul(first, second);
    return true;
}

Expr *ix_term(const Expr *x, Dim *coefficient)
{
    if (ix_is_size(x, coefficient))
        return NULL;
    Dim factor;
    *coefficient = DIM(1);
    for (; x->kind == EX_MUL && ix_is_size(x->arg[1], &factor); x = x->arg[0])
        *coefficient = dim_mul(*coefficient, factor);
    return (Expr *)x;
}

static bool is_unbounded(Dim last)
{
    return dim_equal(last, INT64_MAX);
}

Dim ix_last(const Expr *x)
{
    if (x->kind == EX_ADD) {
        Dim first = ix_last(x->arg[0]);
        Dim second = ix_last(x->arg[1]);
        return is_unbounded(first) || is_unbounded(second) ? DIM(INT64_MAX) : dim_add(first, second);
    }
    Dim coefficient;
    const Expr *base = ix_term(x, &coefficient);
    if (!base)
        return coefficient;
    Dim last = base->last ? *base->last : DIM(base->high);
    if (dim_at_most(0, coefficient) && !is_unbounded(last))
        return dim_mul(last, coefficient);
    return dim_at_most(coefficient, 0) && base->low != INT64_MIN ? dim_mul(base->low, coefficient) : DIM(x->high);
}

bool ix_is_multiple(const Expr *x, int64_t factor)
{
    if (x->kind == EX_ADD)
        return ix_is_multiple(x->arg[0], factor) && ix_is_multiple(x->arg[1], factor);
    Dim coefficient;
    ix_term(x, &coefficient);
    return dim_is_multiple(coefficient, factor, NULL);
}

void index_set_last(Builder *b, Expr *x, Dim last)
{
    if (!dim_is_fixed(last))
        x->last = arena_copy(b->arena, &last, sizeof last);
}
