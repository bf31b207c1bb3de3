/* The builder's expressions. */
#include "ir/loop/build.h"

Expr *ex_const(Builder *b, Elem elem, Scalar value)
{
    Expr *e = expr_new(b, EX_CONST, elem, 1);
    e->value = value;
    if (elem == INDEX)
        e->low = e->high = value.i;
    return e;
}

Expr *ex_int(Builder *b, Elem elem, int64_t value)
{
    int spare = 64 - elem_bits(elem);
    uint64_t top = (uint64_t)value << spare;
    return ex_const(b, elem, is_signed(elem) ? (Scalar){.i = (int64_t)top >> spare} : (Scalar){.u = top >> spare});
}

Expr *ex_number(Builder *b, Elem elem, double value)
{
    return ex_const(b, elem, scalar_from_double(elem, value));
}

Expr *ex_size(Builder *b, Elem elem, Dim size)
{
    return dim_is_fixed(size) ? ex_number(b, elem, (double)size.constant) : ex_convert(b, ix(b, size), elem);
}

Expr *ex_like(Builder *b, const Expr *x, double value)
{
    return ex_splat(b, ex_number(b, x->elem, value), x->lanes);
}

Expr *ex_symbol(Builder *b, const char *name)
{
    Expr *e = expr_new(b, EX_SYMBOL, POINTER, 1);
    e->name = name;
    return e;
}

static Expr *operation(Builder *b, ExprKind kind, Elem elem, int lanes, Expr *x, Expr *y, Expr *z)
{
    Expr *e = expr_new(b, kind, elem, lanes);
    e->arg[0] = x;
    e->arg[1] = y;
    e->arg[2] = z;
    return e;
}

/* An operation on each lane. y and z may be NULL. */
static Expr *lanewise(Builder *b, ExprKind kind, Elem elem, Expr *x, Expr *y, Expr *z)
{
    int lanes = (int)max_i64(x->lanes, max_i64(y ? y->lanes : 1, z ? z->lanes : 1));
    x = ex_splat(b, x, lanes);
    y = y ? ex_splat(b, y, lanes) : NULL;
    z = z ? ex_splat(b, z, lanes) : NULL;
    return ex_let(b, operation(b, kind, elem, lanes, x, y, z));
}

Expr *ex_splat(Builder *b, Expr *x, int lanes)
{
    if (x->lanes == lanes)
        return x;
    assert(x->lanes == 1);
    if (x->kind != EX_CONST)
        return ex_let(b, operation(b, EX_SPLAT, x->elem, lanes, x, NULL, NULL));
    Expr *constant = expr_new(b, EX_CONST, x->elem, lanes);
    constant->value = x->value;
    return constant;
}

/* true && y, false || y and the like. */
static Expr *known_logic(Builder *b, ExprKind kind, Expr *x, Expr *y)
{
    if (x->kind != EX_CONST || x->lanes != 1 || (kind != EX_AND && kind != EX_OR))
        return NULL;
    return (kind == EX_AND) == (x->value.i != 0) ? ex_let(b, y) : ex_splat(b, x, y->lanes);
}

Expr *ex_binary(Builder *b, ExprKind kind, Expr *x, Expr *y)
{
    assert(x->elem == y->elem);
    Expr *simple = NULL;
    if (x->elem == INDEX)
        simple = index_binary(b, kind, x, y);
    else if (x->elem == BOOL)
        simple = x->kind == EX_CONST ? known_logic(b, kind, x, y) : known_logic(b, kind, y, x);
    return simple ? simple : lanewise(b, kind, kind >= EX_EQ && kind <= EX_LE ? BOOL : x->elem, x, y, NULL);
}

Expr *ex_shl(Builder *b, Expr *x, int bits)
{
    return bits ? ex_binary(b, EX_SHL, x, ex_like(b, x, bits)) : ex_let(b, x);
}

Expr *ex_shr(Builder *b, Expr *x, int bits)
{
    return bits ? ex_binary(b, EX_SHR, x, ex_like(b, x, bits)) : ex_let(b, x);
}

Expr *ex_not(Builder *b, Expr *x)
{
    if (x->kind == EX_CONST && x->elem == BOOL)
        return ex_like(b, x, !x->value.i);
    return ex_xor(b, x, ex_int(b, x->elem, x->elem == BOOL ? 1 : -1));
}

Expr *ex_select(Builder *b, Expr *condition, Expr *x, Expr *y)
{
    if (condition->kind == EX_CONST && condition->lanes == 1)
        return ex_splat(b, ex_let(b, condition->value.i ? x : y), (int)max_i64(x->lanes, y->lanes));
    Expr *result = lanewise(b, EX_SELECT, x->elem, condition, x, y);
    result->low = min_i64(x->low, y->low);
    result->high = max_i64(x->high, y->high);
    if (result->elem == INDEX)
        index_set_last(b, result, dim_larger(ix_last(x), ix_last(y)));
    return result;
}

Expr *ex_any(Builder *b, Expr *condition)
{
    return ex_let(b, condition->lanes == 1 ? condition : operation(b, EX_ANY, BOOL, 1, condition, NULL, NULL));
}

Expr *ex_max(Builder *b, Expr *x, Expr *y)
{
    if (x->elem == INDEX && (x->high <= y->low || y->high <= x->low))
        return ex_let(b, x->high <= y->low ? y : x);
    Expr *result = ex_select(b, ex_lt(b, x, y), y, x);
    result->low = max_i64(x->low, y->low);
    return result;
}

Expr *ex_min(Builder *b, Expr *x, Expr *y)
{
    if (x->elem == INDEX && (x->high <= y->low || y->high <= x->low))
        return ex_let(b, x->high <= y->low ? x : y);
    Expr *result = ex_select(b, ex_lt(b, y, x), y, x);
    result->high = min_i64(x->high, y->high);
    if (result->elem == INDEX)
        index_set_last(b, result, dim_smaller(ix_last(x), ix_last(y)));
    return result;
}

Expr *ex_clamp(Builder *b, Expr *x, double low, double high)
{
    return ex_min(b, ex_max(b, x, ex_like(b, x, low)), ex_like(b, x, high));
}

Expr *ex_fma(Builder *b, Expr *x, Expr *y, Expr *z)
{
    return is_float(x->elem) ? lanewise(b, EX_FMA, x->elem, x, y, z) : ex_add(b, ex_mul(b, x, y), z);
}

Elem dot_factor(ExprKind kind, int operand)
{
    if (kind == EX_DOT_I16)
        return I16;
    return (kind == EX_DOT_U8 || kind == EX_DOT_HALVES) && operand == 0 ? U8 : I8;
}

Expr *ex_dot(Builder *b, ExprKind kind, Expr *x, Expr *y, Expr *sum)
{
    if (kind == EX_DOT_ACROSS)
        return ex_let(b, operation(b, kind, I32, 1, x, y, sum));
    return lanewise(b, kind, sum->elem, x, y, sum);
}

Expr *ex_convert_16_bit(Builder *b, ExprKind kind, Expr *x, int least_lanes)
{
    Expr *filled = x->lanes == 1 ? ex_splat(b, x, least_lanes) : x;
    while (filled->lanes < least_lanes)
        filled = ex_join(b, (Expr *[]){filled, filled}, 2);
    return ex_lanes(b, lanewise(b, kind, kind == EX_WIDEN_F16 ? F32 : U16, filled, NULL, NULL), 0, x->lanes);
}

Expr *ex_sqrt(Builder *b, Expr *x)
{
    return lanewise(b, EX_SQRT, x->elem, x, NULL, NULL);
}

Expr *ex_libm(Builder *b, const char *name, Expr *x, Expr *y)
{
    int lanes = (int)max_i64(x->lanes, y ? y->lanes : 1);
    Expr *results[MAX_LANES] = {0};
    for (int i = 0; i < lanes; i++) {
        Expr *first = ex_lanes(b, x, i % x->lanes, 1);
        Expr *call = operation(b, EX_LIBM, x->elem, 1, first, y ? ex_lanes(b, y, i % y->lanes, 1) : NULL, NULL);
        call->name = name;
        results[i] = ex_let(b, call);
    }
    return ex_join(b, results, lanes);
}

Expr *ex_convert(Builder *b, Expr *x, Elem elem)
{
    if (x->elem == elem)
        return x->is_mutable ? ex_let(b, x) : x;
    if (x->kind == EX_CONST && !is_float(x->elem) && !is_float(elem))
        return ex_splat(b, ex_int(b, elem, x->value.i), x->lanes);
    return lanewise(b, EX_CONVERT, elem, x, NULL, NULL);
}

Expr *ex_bitcast(Builder *b, Expr *x, Elem elem)
{
    if (x->elem == elem)
        return ex_let(b, x);
    return ex_let(b, operation(b, EX_BITCAST, elem, x->lanes * elem_bits(x->elem) / elem_bits(elem), x, NULL, NULL));
}

Expr *ex_shuffle(Builder *b, Expr *x, Expr *y, const int *mask, int lanes)
{
    Expr *e = operation(b, EX_SHUFFLE, x->elem, lanes, x, y, NULL);
    e->mask = arena_copy(b->arena, mask, (size_t)lanes * sizeof *mask);
    return ex_let(b, e);
}

static Expr *shuffle_run(Builder *b, Expr *x, Expr *y, int first, int lanes)
{
    int mask[MAX_LANES];
    for (int i = 0; i < lanes; i++)
        mask[i] = first + i;
    return ex_shuffle(b, x, y, mask, lanes);
}

Expr *ex_lanes(Builder *b, Expr *x, int first, int lanes)
{
    if (x->kind == EX_CONST)
        return ex_splat(b, ex_const(b, x->elem, x->value), lanes);
    return lanes == x->lanes ? ex_let(b, x) : shuffle_run(b, x, x, first, lanes);
}

Expr *ex_join(Builder *b, Expr *const *parts, int count)
{
    if (count <= 1)
        return parts[0];
    Expr *low = ex_join(b, parts, count / 2);
    Expr *high = ex_join(b, parts + count / 2, count / 2);
    return shuffle_run(b, low, high, 0, 2 * low->lanes);
}

Expr *ex_every_second(Builder *b, Expr *x, Expr *y, int first)
{
    int mask[MAX_LANES];
    for (int i = 0; i < x->lanes; i++)
        mask[i] = first + 2 * i;
    return ex_shuffle(b, x, y, mask, x->lanes);
}

Expr *lane_is_active(Builder *b, Lanes lanes, int lane)
{
    return ex_lt(b, ix(b, lane), lanes.actual ? lanes.actual : ix(b, lanes.active));
}

Expr *lane_or_last(Builder *b, Lanes lanes, int lane)
{
    return ex_min(b, ix(b, lane), ix_plus(b, lanes.actual ? lanes.actual : ix(b, lanes.active), -1));
}

Expr *ex_lane_numbers(Builder *b, Elem elem, int lanes)
{
    Expr *numbers[MAX_LANES] = {0};
    for (int i = 0; i < lanes; i++)
        numbers[i] = ex_number(b, elem, i);
    return ex_join(b, numbers, lanes);
}

Expr *ex_fill_tail(Builder *b, Expr *x, Lanes lanes, Expr *filler)
{
    if (lanes.actual)
        return ex_select(b, ex_lt(b, ex_lane_numbers(b, I32, x->lanes), ex_convert(b, lanes.actual, I32)), x, filler);
    if (lanes.active == x->lanes)
        return ex_let(b, x);
    int mask[MAX_LANES];
    for (int i = 0; i < x->lanes; i++)
        mask[i] = i < lanes.active ? i : x->lanes + i;
    return ex_shuffle(b, x, ex_splat(b, filler, x->lanes), mask, x->lanes);
}

Expr *ex_offset(Builder *b, Expr *pointer, Elem elem, Expr *index)
{
    assert(elem != POINTER && elem != INDEX); /* their size is the target's */
    Expr *bytes = ix_times(b, index, elem_size(elem));
    pointer = pointer->is_mutable ? ex_let(b, pointer) : pointer;
    if (bytes->kind == EX_CONST && bytes->value.i == 0)
        return pointer;
    return operation(b, EX_OFFSET, POINTER, 1, pointer, bytes, NULL);
}

Expr *ex_load(Builder *b, Elem elem, Expr *pointer, Expr *index, Lanes lanes)
{
    Expr *load = operation(b, EX_LOAD, elem, lanes.count, pointer, index, lanes.actual);
    load->active = lanes.active;
    return ex_let(b, load);
}
