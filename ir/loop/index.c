/* Index arithmetic.
 *
 * Generators pass row-major indices around and take them apart again with division. Knowing the range of every loop
 * counter, this file turns (i * 64 + j) % 64 back into j, so that no division is left in the common cases. */
#include "ir/loop/build.h"

Expr *ix(Builder *b, int64_t value)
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
        return ix(b, low);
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
        return sum(b, x->arg[0], ix(b, x->arg[1]->value.i + y->value.i));
    if (ends_in_constant(x))
        return sum(b, sum(b, x->arg[0], y), x->arg[1]);
    if (ends_in_constant(y))
        return sum(b, sum(b, x, y->arg[0]), y->arg[1]);
    return tree(b, EX_ADD, x, y, add_bounds(x->low, y->low, INT64_MIN), add_bounds(x->high, y->high, INT64_MAX));
}

Expr *ix_plus(Builder *b, Expr *x, int64_t k)
{
    return sum(b, snapshot(b, x), ix(b, k));
}

Expr *ix_times(Builder *b, Expr *x, int64_t k)
{
    x = snapshot(b, x);
    if (k == 1)
        return x;
    if (x->kind == EX_ADD)
        return sum(b, ix_times(b, x->arg[0], k), ix_times(b, x->arg[1], k));
    if (x->kind == EX_MUL)
        return ix_times(b, x->arg[0], x->arg[1]->value.i * k);
    if (k != 0 && (x->low == INT64_MIN || x->high == INT64_MAX))
        return tree(b, EX_MUL, x, ix(b, k), INT64_MIN, INT64_MAX);
    int64_t first = sat_mul(x->low, k);
    int64_t last = sat_mul(x->high, k);
    return tree(b, EX_MUL, x, ix(b, k), min_i64(first, last), max_i64(first, last));
}

Expr *ix_madd(Builder *b, Expr *x, int64_t k, Expr *y)
{
    return sum(b, ix_times(b, x, k), snapshot(b, y));
}

/* Adds the terms of x to a division: x = quotient * k + rest. */
static void divide_terms(Builder *b, Expr *x, int64_t k, Expr **quotient, Expr **rest)
{
    if (x->kind == EX_ADD) {
        divide_terms(b, x->arg[0], k, quotient, rest);
        divide_terms(b, x->arg[1], k, quotient, rest);
    } else if (is_const(x)) {
        int64_t remainder = (x->value.i % k + k) % k;
        *quotient = ix_plus(b, *quotient, (x->value.i - remainder) / k);
        *rest = ix_plus(b, *rest, remainder);
    } else if (x->kind == EX_MUL && x->arg[1]->value.i % k == 0) {
        *quotient = ix_madd(b, x->arg[0], x->arg[1]->value.i / k, *quotient);
    } else {
        *rest = sum(b, *rest, x);
    }
}

/* Splits off the multiples of k. The rest is not negative. */
static Expr *split(Builder *b, Expr *x, int64_t k, Expr **rest)
{
    Expr *quotient = ix(b, 0);
    *rest = ix(b, 0);
    divide_terms(b, x, k, &quotient, rest);
    if ((*rest)->low >= 0)
        return quotient;
    *rest = x;
    return ix(b, 0);
}

/* The largest coefficient in x that is a proper divisor of k, or 1. */
static int64_t common_factor(const Expr *x, int64_t k)
{
    if (x->kind == EX_ADD)
        return max_i64(common_factor(x->arg[0], k), common_factor(x->arg[1], k));
    int64_t factor = x->kind == EX_MUL ? x->arg[1]->value.i : 1;
    return factor > 1 && factor < k && k % factor == 0 ? factor : 1;
}

/* (i * f + j) / (f * n) is i / n if j < f, and likewise for the remainder. This keeps inner counters out of it. */
static Expr *divide(Builder *b, ExprKind kind, Expr *x, int64_t k)
{
    if (x->high < k)
        return kind == EX_DIV ? ix(b, 0) : x;
    int64_t factor = common_factor(x, k);
    Expr *inner = NULL;
    Expr *outer = split(b, x, factor, &inner);
    if (factor > 1 && inner->high < factor)
        return kind == EX_DIV ? ix_div(b, outer, k / factor) : ix_madd(b, ix_mod(b, outer, k / factor), factor, inner);
    if (kind == EX_REM)
        return tree(b, EX_REM, x, ix(b, k), is_const(x) ? x->low % k : 0, is_const(x) ? x->low % k : k - 1);
    return tree(b, EX_DIV, x, ix(b, k), max_i64(x->low, 0) / k, x->high == INT64_MAX ? INT64_MAX : x->high / k);
}

Expr *ix_div(Builder *b, Expr *x, int64_t k)
{
    if (k == 1)
        return snapshot(b, x);
    Expr *rest = NULL;
    Expr *quotient = split(b, snapshot(b, x), k, &rest);
    return sum(b, quotient, divide(b, EX_DIV, rest, k));
}

Expr *ix_mod(Builder *b, Expr *x, int64_t k)
{
    Expr *rest = ix(b, 0);
    if (k > 1)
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
    switch (kind) {
    case EX_ADD: return ix_madd(b, x, 1, y);
    case EX_SUB: return ix_madd(b, y, -1, x);
    case EX_MUL:
        if (is_const(x))
            return ix_times(b, y, x->value.i);
        return is_const(y) ? ix_times(b, x, y->value.i) : NULL;
    case EX_DIV: return is_const(y) ? ix_div(b, x, y->value.i) : NULL;
    case EX_REM: return is_const(y) ? ix_mod(b, x, y->value.i) : NULL;
    case EX_LT: return known_order(b, x->high < y->low, x->low >= y->high);
    case EX_LE: return known_order(b, x->high <= y->low, x->low > y->high);
    case EX_EQ: return known_order(b, same, apart);
    case EX_NE: return known_order(b, apart, same);
    default: return NULL;
    }
}

Expr *ix_within(Builder *b, Expr *x, int64_t count)
{
    Expr *not_before = ex_le(b, ix(b, 0), x);
    return ex_and(b, not_before, ex_lt(b, x, ix(b, count)));
}

Expr *ix_flatten(Builder *b, Expr *const *coordinates, Ints shape)
{
    Expr *index = ix(b, 0);
    for (int axis = 0; axis < shape.len; axis++)
        index = ix_madd(b, index, shape.at[axis], coordinates[axis]);
    return index;
}

void ix_unflatten(Builder *b, Expr *index, Ints shape, Expr **coordinates)
{
    for (int axis = shape.len - 1; axis >= 0; axis--) {
        coordinates[axis] = axis ? ix_mod(b, index, shape.at[axis]) : index;
        index = ix_div(b, index, shape.at[axis]);
    }
}
