/* Index arithmetic.
 *
 * Generators pass row-major indices around and take them apart again with division. Knowing the range of every loop
 * counter, this file turns (i * 64 + j) % 64 back into j, so that no division is left in the common cases. It does the
 * same for (i * T + j) % T, where the size T varies at run time and j counts up to it. */
#include "ir/loop/build.h"

static Expr *number(Builder *b, int64_t value)
{
    return ex_const(b, INDEX, (Scalar){.i = value});
}

static bool is_const(const Expr *x)
{
    return x->kind == EX_CONST;
}

/* A tree is evaluated where it is used, so it must not hold a variable that could have changed by then. */
static Expr *snapshot(Builder *b, Expr *x)
{
    return x->is_mutable ? ex_let(b, x) : x;
}

static Expr *tree(Builder *b, ExprKind kind, Expr *x, Expr *y, int64_t low, int64_t high)
{
    if (low == high)
        return number(b, low);
    Expr *e = expr_new(b, kind, INDEX, 1);
    e->arg[0] = x;
    e->arg[1] = y;
    e->low = low;
    e->high = high;
    return e;
}

/* The ends of int64_t stand for "unbounded". */
static int64_t add_bounds(int64_t a, int64_t b, int64_t unbounded)
{
    return a == unbounded || b == unbounded ? unbounded : sat_add(a, b);
}

static bool ends_in_constant(const Expr *x)
{
    return x->kind == EX_ADD && is_const(x->arg[1]);
}

/* Keeps the constant term outermost, where it becomes the displacement of an address. */
static Expr *sum(Builder *b, Expr *x, Expr *y)
{
    if (is_const(x) && !is_const(y))
        return sum(b, y, x);
    if (is_const(y) && y->value.i == 0)
        return x;
    if (ends_in_constant(x) && is_const(y))
        return sum(b, x->arg[0], number(b, x->arg[1]->value.i + y->value.i));
    if (ends_in_constant(x))
        return sum(b, sum(b, x->arg[0], y), x->arg[1]);
    if (ends_in_constant(y))
        return sum(b, sum(b, x, y->arg[0]), y->arg[1]);
    return tree(b, EX_ADD, x, y, add_bounds(x->low, y->low, INT64_MIN), add_bounds(x->high, y->high, INT64_MAX));
}

static Expr *size_parameter(Builder *b, Dim size)
{
    EACH (Expr, known, b->fn->sizes)
        if (dim_equal(*known->size, size))
            return known;
    Expr *var = var_new(b, INDEX, 1, "size");
    var->size = arena_copy(b->arena, &size, sizeof size);
    var->low = dim_min(size);
    var->high = dim_max(size);
    PUSH(b->arena, b->fn->sizes, var);
    return var;
}

/* The factor is a number or a size. */
static Expr *product(Builder *b, Expr *x, Expr *factor)
{
    if (factor->low == 0 && factor->high == 0)
        return factor;
    if (x->low == INT64_MIN || x->high == INT64_MAX)
        return tree(b, EX_MUL, x, factor, INT64_MIN, INT64_MAX);
    int64_t corners[] = {sat_mul(x->low, factor->low), sat_mul(x->low, factor->high), sat_mul(x->high, factor->low),
                         sat_mul(x->high, factor->high)};
    return tree(b, EX_MUL, x, factor, min_i64(min_i64(corners[0], corners[1]), min_i64(corners[2], corners[3])),
                max_i64(max_i64(corners[0], corners[1]), max_i64(corners[2], corners[3])));
}

/* base * k, where NULL stands for 1. Multiples of one size share its parameter. */
static Expr *term(Builder *b, Expr *base, Dim k)
{
    int64_t multiple = dim_is_fixed(k) ? k.constant : dim_content(k);
    if (!dim_is_fixed(k)) {
        Dim primitive;
        dim_is_multiple(k, multiple, &primitive);
        Expr *size = size_parameter(b, primitive);
        base = base ? product(b, base, size) : size;
    }
    if (!base)
        return number(b, multiple);
    return multiple == 1 ? base : product(b, base, number(b, multiple));
}

Expr *ix_dim(Builder *b, Dim k)
{
    Expr *constant = number(b, k.constant);
    return dim_is_fixed(k) ? constant : sum(b, term(b, NULL, dim_sub(k, k.constant)), constant);
}

Expr *ix_plus_dim(Builder *b, Expr *x, Dim k)
{
    return sum(b, snapshot(b, x), ix(b, k));
}

Expr *ix_times_dim(Builder *b, Expr *x, Dim k)
{
    x = snapshot(b, x);
    if (dim_equal(k, 1))
        return x;
    if (x->kind == EX_ADD)
        return sum(b, ix_times(b, x->arg[0], k), ix_times(b, x->arg[1], k));
    Dim coefficient;
    Expr *base = ix_term(x, &coefficient);
    return base ? term(b, base, dim_mul(coefficient, k)) : ix(b, dim_mul(coefficient, k));
}

Expr *ix_madd_dim(Builder *b, Expr *x, Dim k, Expr *y)
{
    return sum(b, ix_times(b, x, k), snapshot(b, y));
}

/* x = quotient * k + rest + sizes, as the terms of x are sorted out. */
typedef struct Division {
    Dim k;
    Expr *quotient, *rest;
    Dim sizes; /* the terms without a base, which are divided as one */
} Division;

static void divide_terms(Builder *b, Expr *x, Division *d)
{
    if (x->kind == EX_ADD) {
        divide_terms(b, x->arg[0], d);
        divide_terms(b, x->arg[1], d);
        return;
    }
    Dim coefficient;
    Dim times;
    Expr *base = ix_term(x, &coefficient);
    if (!base)
        d->sizes = dim_add(d->sizes, coefficient);
    else if (dim_is_multiple(coefficient, d->k, &times))
        d->quotient = ix_madd(b, base, times, d->quotient);
    else
        d->rest = sum(b, d->rest, x);
}

/* Splits off the multiples of k. The rest is not negative. */
static Expr *split(Builder *b, Expr *x, Dim k, Expr **rest)
{
    Division d = {k, number(b, 0), number(b, 0)};
    divide_terms(b, x, &d);
    Dim remainder;
    Dim times = dim_long_division(d.sizes, k, &remainder);
    if (dim_min(remainder) < 0 && dim_at_most(0, dim_add(remainder, k))) {
        times = dim_sub(times, 1);
        remainder = dim_add(remainder, k);
    }
    *rest = ix_plus(b, d.rest, remainder);
    if ((*rest)->low >= 0)
        return ix_plus(b, d.quotient, times);
    *rest = x;
    return number(b, 0);
}

/* The largest coefficient in x that is a proper divisor of k, or 1. */
static Dim common_factor(const Expr *x, Dim k)
{
    if (x->kind == EX_ADD) {
        Dim first = common_factor(x->arg[0], k);
        Dim second = common_factor(x->arg[1], k);
        return dim_max(first) > dim_max(second) ? first : second;
    }
    Dim factor;
    bool is_proper = ix_term(x, &factor) && dim_min(factor) >= 0 && !dim_equal(factor, k);
    return is_proper && dim_is_multiple(k, factor, NULL) ? factor : DIM(1);
}

static bool is_below(const Expr *x, Dim limit)
{
    return x->high < dim_min(limit) || (!dim_is_fixed(limit) && dim_at_most(ix_last(x), dim_sub(limit, 1)));
}

/* A division that is left to the run. A size of 0 empties the loops that use its result, but not always those around
 * the division, so the divisor is kept from 0. One by a size is slow, and compilers do not move it out of a branch. */
static Expr *true_division(Builder *b, ExprKind kind, Expr *x, Dim k)
{
    Expr *divisor = dim_is_fixed(k) ? ix(b, k) : size_parameter(b, dim_larger(k, 1));
    if (kind == EX_REM) {
        Expr *rest = tree(b, EX_REM, x, divisor, 0, divisor->high - 1);
        index_set_last(b, rest, dim_sub(k, 1));
        return dim_is_fixed(k) ? rest : index_hoist(b, rest);
    }
    int64_t high = x->high == INT64_MAX ? INT64_MAX : x->high / divisor->low;
    Expr *quotient = tree(b, EX_DIV, x, divisor, max_i64(x->low, 0) / divisor->high, high);
    Dim last = high == INT64_MAX ? DIM(high) : dim_div(ix_last(x), k);
    index_set_last(b, quotient, last);
    if (dim_is_fixed(last) && !is_const(quotient))
        quotient->high = min_i64(high, last.constant);
    return dim_is_fixed(k) ? quotient : index_hoist(b, quotient);
}

/* (i * f + j) / (f * n) is i / n if j < f, and likewise for the remainder. This keeps inner counters out of it. */
static Expr *divide(Builder *b, ExprKind kind, Expr *x, Dim k)
{
    if (is_below(x, k))
        return kind == EX_DIV ? number(b, 0) : x;
    Dim factor = common_factor(x, k);
    Dim n;
    Expr *inner = NULL;
    Expr *outer = split(b, x, factor, &inner);
    if (dim_equal(factor, 1) || !is_below(inner, factor) || !dim_is_multiple(k, factor, &n))
        return true_division(b, kind, x, k);
    return kind == EX_DIV ? ix_div(b, outer, n) : ix_madd(b, ix_mod(b, outer, n), factor, inner);
}

Expr *ix_div_dim(Builder *b, Expr *x, Dim k)
{
    if (dim_equal(k, 1))
        return snapshot(b, x);
    Expr *rest = NULL;
    Expr *quotient = split(b, snapshot(b, x), k, &rest);
    return sum(b, quotient, divide(b, EX_DIV, rest, k));
}

Expr *ix_mod_dim(Builder *b, Expr *x, Dim k)
{
    Expr *rest = number(b, 0);
    if (dim_max(k) > 1)
        split(b, snapshot(b, x), k, &rest);
    return divide(b, EX_REM, rest, k);
}

static Expr *known_order(Builder *b, bool always, bool never)
{
    return always || never ? ex_int(b, BOOL, always) : NULL;
}

Expr *index_binary(Builder *b, ExprKind kind, Expr *x, Expr *y)
{
    bool apart = x->high < y->low || y->high < x->low;
    bool same = is_const(x) && is_const(y) && !apart;
    Dim k;
    bool by_size = ix_is_size(y, &k);
    switch (kind) {
    case EX_ADD: return ix_madd(b, x, 1, y);
    case EX_SUB: return ix_madd(b, y, -1, x);
    case EX_MUL:
        if (by_size)
            return ix_times(b, x, k);
        return ix_is_size(x, &k) ? ix_times(b, y, k) : NULL;
    case EX_DIV: return by_size ? ix_div(b, x, k) : NULL;
    case EX_REM: return by_size ? ix_mod(b, x, k) : NULL;
    case EX_LT: return known_order(b, x->high < y->low || (by_size && is_below(x, k)), x->low >= y->high);
    case EX_LE: return known_order(b, x->high <= y->low || (by_size && is_below(x, dim_add(k, 1))), x->low > y->high);
    case EX_EQ: return known_order(b, same, apart);
    case EX_NE: return known_order(b, apart, same);
    default: return NULL;
    }
}

Expr *ix_within_dim(Builder *b, Expr *x, Dim count)
{
    Expr *not_before = ex_le(b, number(b, 0), x);
    return ex_and(b, not_before, ex_lt(b, x, ix(b, count)));
}

Expr *ix_flatten(Builder *b, Expr *const *coordinates, Shape shape)
{
    Expr *index = number(b, 0);
    for (int axis = 0; axis < shape.len; axis++)
        index = ix_madd(b, index, shape.at[axis], coordinates[axis]);
    return index;
}

void ix_unflatten_shape(Builder *b, Expr *index, Shape shape, Expr **coordinates)
{
    for (int axis = shape.len - 1; axis >= 0; axis--) {
        coordinates[axis] = axis ? ix_mod(b, index, shape.at[axis]) : index;
        index = ix_div(b, index, shape.at[axis]);
    }
}
