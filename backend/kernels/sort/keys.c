/* From elements to keys, and back. */
#include <math.h>

#include "backend/kernels/sort/sort.h"

/* The bits of a float's size rise with it, and those of a NaN are above infinity's. Both zeros get rank 0. */
static Expr *rank_of_float(Builder *b, Expr *x, Elem rank)
{
    Expr *size = ex_bitcast(b, scalar_abs(b, x), rank);
    Expr *is_negative = ex_lt(b, ex_bitcast(b, x, rank), ex_like(b, size, 0));
    Expr *of_number = ex_select(b, is_negative, scalar_negate(b, size), size);
    return ex_select(b, ex_ne(b, x, x), ex_int(b, rank, (int64_t)elem_highest(rank)), of_number);
}

Expr *rank_of(Builder *b, ScalarOp best, Expr *x)
{
    Elem elem = elem_bits(x->elem) == 64 ? I64 : I32;
    Expr *rank = is_float(x->elem) ? rank_of_float(b, x, elem) : ex_convert(b, x, elem);
    if (x->elem == U32 || x->elem == U64)
        rank = ex_xor(b, rank, ex_int(b, elem, elem_lowest(elem)));
    return best == S_MAX ? ex_not(b, rank) : rank;
}

/* The leading 1, and the 2^31 that makes a rank positive. */
#define KEY_OFFSET (INT64_C(3) << (POSITION_BITS + 31))

Expr *key_of(Builder *b, Expr *rank, Expr *position)
{
    Expr *low = ex_add(b, ex_convert(b, position, I64), ex_int(b, I64, KEY_OFFSET));
    return ex_bitcast(b, ex_add(b, ex_shl(b, ex_convert(b, rank, I64), POSITION_BITS), low), F64);
}

Expr *key_rank(Builder *b, Expr *key)
{
    Expr *bits = ex_sub(b, ex_bitcast(b, key, I64), ex_int(b, I64, KEY_OFFSET));
    return ex_convert(b, ex_shr(b, bits, POSITION_BITS), I32);
}

Expr *key_position(Builder *b, Expr *key)
{
    return ex_and(b, ex_bitcast(b, key, I64), ex_int(b, I64, (1 << POSITION_BITS) - 1));
}

Expr *key_after_all(Builder *b, int lanes)
{
    return ex_splat(b, ex_number(b, F64, INFINITY), lanes);
}

Expr *key_extreme(Builder *b, KeyBlock block, ScalarOp op, Expr *x, Expr *y)
{
    if (!block.subtracts)
        return op == S_MIN ? ex_min(b, x, y) : ex_max(b, x, y);
    x = ex_bitcast(b, x, I64);
    y = ex_bitcast(b, y, I64);
    Expr *difference = ex_sub(b, x, y);
    Expr *if_negative = ex_and(b, difference, ex_shr(b, difference, 63));
    return ex_bitcast(b, op == S_MIN ? ex_add(b, y, if_negative) : ex_sub(b, x, if_negative), F64);
}
