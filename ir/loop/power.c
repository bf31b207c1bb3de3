/* pow and fmod as vector code; see math_parts.h. Both can need more bits than a float has, and take them from float64.
 * They compare only float32s, since gcc takes apart a comparison that is wider than a register. */
#include <math.h>

#include "ir/loop/math_parts.h"

/* As an F64, to 2^-36. For s = (m - 1) / (m + 1), log2(m) = 2 atanh(s) / ln 2. */
static Expr *precise_log2(Builder *b, Expr *x)
{
    Expr *e = NULL;
    Expr *m = split_exponent(b, x, &e);
    /* A float32 division and one step of Newton's method are quicker than a float64 division. */
    Expr *rough = ex_convert(b, ex_div(b, ex_like(b, m, 1), ex_add(b, m, ex_like(b, m, 1))), F64);
    Expr *below = ex_convert(b, ex_sub(b, m, ex_like(b, m, 1)), F64);
    Expr *two = ex_like(b, below, 2);
    Expr *correction = ex_fma(b, ex_sub(b, ex_like(b, below, -2), below), rough, two);
    Expr *s = ex_mul(b, ex_mul(b, below, rough), correction);
    Expr *square = ex_mul(b, s, s);
    Expr *curve = POLYNOMIAL(b, square, 2.88539008179, 0.961796673343, 0.577083587858, 0.411672491342, 0.340734616443);
    return ex_fma(b, s, curve, ex_convert(b, e, F64));
}

/* 2^t as an F32, for an F64 t. Beyond the limits the result is 0 or infinite, whatever the fraction. */
static Expr *exp2_of_wide(Builder *b, Expr *t)
{
    Expr *limited = ex_clamp(b, ex_convert(b, t, F32), -160, 160);
    Expr *rounder = ex_like(b, limited, ROUNDER);
    Expr *rounded = ex_add(b, limited, rounder);
    Expr *whole = ex_convert(b, ex_sub(b, rounded, rounder), F64);
    Expr *fraction = ex_clamp(b, ex_convert(b, ex_sub(b, t, whole), F32), -1, 1);
    Expr *near_one = POLYNOMIAL(b, fraction, 1, 0.693147182, 0.240226477, 0.0555035993, 0.00961850584, 0.00133908063,
                                0.000153264613);
    return times_power_of_two(b, near_one, rounded);
}

/* Turns |x|^y into x^y. An odd y keeps the sign of x, and a fraction has no result for a finite negative x. */
static Expr *with_sign_of_base(Builder *b, Expr *power, Expr *x, Expr *y)
{
    Expr *all_even = ex_like(b, y, 0x1p24);
    Expr *size = ex_min(b, all_even, scalar_abs(b, y)); /* also for a NaN */
    Expr *whole = ex_convert(b, size, I32);
    Expr *as_integer = flip_sign(b, power, ex_and(b, ex_shl(b, whole, 31), ex_bitcast(b, x, I32)));
    Expr *is_negative = ex_lt(b, x, ex_like(b, x, 0));
    Expr *has_no_root = ex_and(b, is_negative, ex_lt(b, ex_like(b, x, -INFINITY), x));
    Expr *as_fraction = ex_select(b, has_no_root, ex_like(b, power, NAN), power);
    return ex_select(b, ex_eq(b, ex_convert(b, whole, F32), size), as_integer, as_fraction);
}

/* 2^(y * log2 |x|). An infinite y acts as a huge one, so that its product with log2(1) is 0. */
Expr *math_pow(Builder *b, Expr *x, Expr *y)
{
    Expr *finite = ex_convert(b, ex_clamp(b, y, -0x1p100, 0x1p100), F64);
    Expr *power = exp2_of_wide(b, ex_mul(b, finite, precise_log2(b, scalar_abs(b, x))));
    power = with_sign_of_base(b, power, x, y);
    /* These two give 1 even if the other operand is a NaN. */
    Expr *has_unit_base = ex_eq(b, x, ex_like(b, x, 1));
    Expr *is_one = ex_or(b, has_unit_base, ex_eq(b, y, ex_like(b, y, 0)));
    return ex_select(b, is_one, ex_like(b, power, 1), power);
}

/* An integer near the F64 x that has at most 28 significant bits, so that its product with a float is exact. */
static Expr *short_integer(Builder *b, Expr *x)
{
    Expr *rounder = ex_like(b, x, 0x1.8p52);
    Expr *bits = ex_bitcast(b, ex_sub(b, ex_add(b, x, rounder), rounder), I64);
    return ex_bitcast(b, ex_and(b, bits, ex_int(b, I64, -(1 << (53 - 28)))), F64);
}

/* Long division, in which each step is exact and takes 27 bits off the quotient. Where there is no result the rest
 * becomes a NaN, and that ends it. The test is strict, so that it also ends on a unit that takes subnormals for 0. */
static Expr *rest_of_any_quotient(Builder *b, Expr *x, Expr *y)
{
    Expr *divisor = ex_convert(b, y, F64);
    Expr *rest = ex_local(b, "rest", ex_convert(b, x, F64));
    Expr *is_large = ex_local(b, "is_large", ex_int(b, BOOL, true));
    WHILE (b, is_large) {
        Expr *quotient = short_integer(b, ex_div(b, rest, divisor));
        st_set(b, rest, ex_fma(b, scalar_negate(b, quotient), divisor, rest));
        st_set(b, is_large, ex_any(b, ex_lt(b, y, scalar_abs(b, ex_convert(b, rest, F32)))));
    }
    Expr *narrow = ex_convert(b, rest, F32);
    return ex_select(b, ex_eq(b, narrow, y), ex_like(b, x, 0), narrow);
}

/* x - q * y for a whole q that is near x / y, and so perhaps negative. Neither operand is. Up to 2^10, the products of
 * q with the two halves of y are exact in float32, and so are the differences. */
static Expr *signed_rest(Builder *b, Expr *x, Expr *y)
{
    Expr *rounder = ex_like(b, x, ROUNDER);
    Expr *minus_q = ex_sub(b, rounder, ex_add(b, ex_div(b, x, y), rounder));
    Expr *high = ex_bitcast(b, ex_and(b, ex_bitcast(b, y, I32), ex_int(b, I32, -(1 << 12))), F32);
    Expr *rest = ex_local(b, "rest", ex_fma(b, minus_q, ex_sub(b, y, high), ex_fma(b, minus_q, high, x)));
    Expr *is_long = ex_lt(b, minus_q, ex_like(b, x, -0x1p10));
    Expr *may_overflow = ex_lt(b, ex_like(b, x, 0x1p126), x);
    IF (b, ex_any(b, ex_or(b, is_long, may_overflow)))
        st_set(b, rest, rest_of_any_quotient(b, x, y));
    return ex_let(b, rest);
}

Expr *math_fmod(Builder *b, Expr *x, Expr *y)
{
    Expr *size = ex_splat(b, scalar_abs(b, x), (int)max_i64(x->lanes, y->lanes));
    Expr *modulus = scalar_abs(b, y);
    Expr *rest = signed_rest(b, size, modulus);
    rest = ex_select(b, ex_lt(b, rest, ex_like(b, size, 0)), ex_add(b, rest, modulus), rest);
    return flip_sign(b, ex_select(b, ex_lt(b, size, modulus), size, rest), x);
}
