/* The exponential, the logarithm and the functions that are made of them, as vector code; see math_parts.h.
 * Infinities and NaNs give what libm gives. */
#include <math.h>

#include "ir/loop/math_parts.h"

Expr *horner(Builder *b, Expr *x, const double *coefficients, int count)
{
    Expr *sum = ex_like(b, x, coefficients[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = ex_fma(b, sum, x, ex_like(b, x, coefficients[i]));
    return sum;
}

Expr *flip_sign(Builder *b, Expr *x, Expr *sign)
{
    Expr *bit = ex_and(b, ex_bitcast(b, sign, I32), ex_int(b, I32, INT32_MIN));
    return ex_bitcast(b, ex_xor(b, ex_bitcast(b, x, I32), bit), F32);
}

/* Adding 2^23, or 2^52, leaves no bits for a fraction. */
Expr *math_round(Builder *b, Expr *x)
{
    Elem bits = x->elem == F32 ? I32 : I64;
    Expr *whole = ex_like(b, x, x->elem == F32 ? 0x1p23 : 0x1p52);
    Expr *size = scalar_abs(b, x);
    Expr *rounded = ex_bitcast(b, ex_sub(b, ex_add(b, size, whole), whole), bits);
    Expr *sign = ex_and(b, ex_bitcast(b, x, bits), ex_int(b, bits, elem_lowest(bits)));
    return ex_select(b, ex_lt(b, size, whole), ex_bitcast(b, ex_or(b, rounded, sign), x->elem), x);
}

/* ln 2 in two parts, the first so short that its multiples are exact. */
#define LN2_HIGH 0.693359375
#define LN2_LOW (M_LN2 - LN2_HIGH)

enum { EXPONENT_BIAS = 127, FRACTION_BITS = 23 };

/* Splits x into n * ln 2 + r and returns r, which is at most ln 2 / 2 in size. *rounded is n + offset + ROUNDER. */
static Expr *reduce_by_ln2(Builder *b, Expr *x, int offset, Expr **rounded)
{
    Expr *rounder = ex_like(b, x, ROUNDER + offset);
    *rounded = ex_fma(b, x, ex_like(b, x, M_LOG2E), rounder);
    Expr *n = ex_sub(b, *rounded, rounder);
    return ex_fma(b, n, ex_like(b, x, -LN2_LOW), ex_fma(b, n, ex_like(b, x, -LN2_HIGH), x));
}

static Expr *exp_near_zero(Builder *b, Expr *r)
{
    return POLYNOMIAL(b, r, 1, 0.999999947, 0.499993767, 0.16666935, 0.0418751439, 0.008333321);
}

/* 2^n, from an F32 or an I32 whose low bits are n + EXPONENT_BIAS. */
static Expr *power_of_two(Builder *b, Expr *biased)
{
    return ex_bitcast(b, ex_shl(b, ex_bitcast(b, biased, I32), FRACTION_BITS), F32);
}

/* The power is applied in two halves, which reaches the subnormals and the largest floats. */
Expr *times_power_of_two(Builder *b, Expr *x, Expr *rounded)
{
    enum { ROUNDER_BITS = 0x4b400000 };
    Expr *twice_biased = ex_sub(b, ex_bitcast(b, rounded, I32), ex_int(b, I32, ROUNDER_BITS - 2 * EXPONENT_BIAS));
    Expr *half = ex_shr(b, twice_biased, 1);
    Expr *partly = ex_mul(b, x, power_of_two(b, half));
    return ex_mul(b, partly, power_of_two(b, ex_sub(b, twice_biased, half)));
}

Expr *math_exp_quick(Builder *b, Expr *x)
{
    if (x->elem == F64)
        return ex_libm(b, "exp", x, NULL);
    Expr *biased = NULL;
    Expr *near_one = exp_near_zero(b, reduce_by_ln2(b, ex_clamp(b, x, -88, 89), EXPONENT_BIAS, &biased));
    return ex_mul(b, near_one, power_of_two(b, biased));
}

Expr *math_exp(Builder *b, Expr *x)
{
    if (x->elem == F64)
        return ex_libm(b, "exp", x, NULL);
    Expr *rounded = NULL;
    Expr *near_one = exp_near_zero(b, reduce_by_ln2(b, ex_clamp(b, x, -105, 89), 0, &rounded));
    return times_power_of_two(b, near_one, rounded);
}

/* 2^n * (exp(r) - 1) + (2^n - 1), which does not cancel. Half of it is computed, since 2^n alone may overflow. A tiny x
 * is its own result, and halving it could lose it. */
Expr *math_expm1(Builder *b, Expr *x)
{
    if (x->elem == F64)
        return ex_libm(b, "expm1", x, NULL);
    Expr *biased = NULL;
    Expr *r = reduce_by_ln2(b, ex_clamp(b, x, -20, 89), EXPONENT_BIAS - 1, &biased);
    Expr *curve = POLYNOMIAL(b, r, 0.49999997, 0.166665465, 0.0416674353, 0.00836625881, 0.00138706458);
    Expr *near_zero = ex_fma(b, ex_mul(b, r, r), curve, r);
    Expr *scale = power_of_two(b, biased);
    Expr *half = ex_fma(b, near_zero, scale, ex_sub(b, scale, ex_like(b, x, 0.5)));
    return ex_select(b, ex_lt(b, scalar_abs(b, x), ex_like(b, x, 0x1p-25)), x, ex_add(b, half, half));
}

/* exp(x) / 2 for x >= 0, which is finite a little further than exp(x). */
static Expr *half_exp(Builder *b, Expr *x)
{
    Expr *biased = NULL;
    Expr *near_one = exp_near_zero(b, reduce_by_ln2(b, ex_min(b, x, ex_like(b, x, 89.5)), EXPONENT_BIAS - 2, &biased));
    return ex_mul(b, ex_add(b, near_one, near_one), power_of_two(b, biased));
}

/* The two exponentials cancel below 1, where a polynomial takes over. */
Expr *math_sinh(Builder *b, Expr *x)
{
    Expr *size = scalar_abs(b, x);
    Expr *half = half_exp(b, size);
    Expr *far = ex_sub(b, half, ex_div(b, ex_like(b, x, 0.25), half));
    Expr *square = ex_mul(b, size, size);
    Expr *near = ODD_POLYNOMIAL(b, size, square, 0.166667163, 0.00833027344, 0.000203729447);
    return flip_sign(b, ex_select(b, ex_lt(b, size, ex_like(b, x, 1)), near, far), x);
}

Expr *math_cosh(Builder *b, Expr *x)
{
    Expr *half = half_exp(b, scalar_abs(b, x));
    return ex_max(b, ex_add(b, half, ex_div(b, ex_like(b, x, 0.25), half)), ex_like(b, x, 1));
}

/* As split_exponent, for a normal number alone, and with an I32 exponent. */
static Expr *split_normal(Builder *b, Expr *x, Expr **exponent)
{
    enum { SQRT_HALF_BITS = 0x3f3504f3 };
    Expr *bits = ex_bitcast(b, x, I32);
    *exponent = ex_shr(b, ex_sub(b, bits, ex_int(b, I32, SQRT_HALF_BITS)), FRACTION_BITS);
    return ex_bitcast(b, ex_sub(b, bits, ex_shl(b, *exponent, FRACTION_BITS)), F32);
}

/* The exponent of x, or else the logarithm itself where that is not finite. */
static Expr *exponent_or_limit(Builder *b, Expr *x, Expr *exponent)
{
    Expr *zero = ex_like(b, x, 0);
    exponent = ex_select(b, ex_lt(b, x, ex_like(b, x, INFINITY)), exponent, x);
    exponent = ex_select(b, ex_eq(b, x, zero), ex_like(b, x, -INFINITY), exponent);
    return ex_select(b, ex_lt(b, x, zero), ex_like(b, x, NAN), exponent);
}

Expr *split_exponent(Builder *b, Expr *x, Expr **exponent)
{
    Expr *subnormal = ex_lt(b, x, ex_like(b, x, 0x1p-126));
    Expr *whole = NULL;
    Expr *m = split_normal(b, ex_select(b, subnormal, ex_mul(b, x, ex_like(b, x, 0x1p24)), x), &whole);
    Expr *lent = ex_select(b, subnormal, ex_like(b, x, 24), ex_like(b, x, 0));
    *exponent = exponent_or_limit(b, x, ex_sub(b, ex_convert(b, whole, F32), lent));
    return m;
}

/* log((1 + f) * 2^e). For s = f / (2 + f), log(1 + f) is 2 atanh(s) = 2s + s^3 * P(s^2). Since 2s = f - s * f, the
 * leading term can be f, which has no rounding error. */
static Expr *log_of_parts(Builder *b, Expr *f, Expr *e)
{
    Expr *s = ex_div(b, f, ex_add(b, f, ex_like(b, f, 2)));
    Expr *square = ex_mul(b, s, s);
    Expr *curve = ex_fma(b, square, POLYNOMIAL(b, square, 0.666667759, 0.399775833, 0.298708051), scalar_negate(b, f));
    return ex_fma(b, e, ex_like(b, f, M_LN2), ex_fma(b, s, curve, f));
}

Expr *math_log(Builder *b, Expr *x)
{
    if (x->elem == F64)
        return ex_libm(b, "log", x, NULL);
    Expr *e = NULL;
    Expr *m = split_exponent(b, x, &e);
    return log_of_parts(b, ex_sub(b, m, ex_like(b, x, 1)), e);
}

/* The logarithm of u = 1 + x. What the rounding of u has lost is given back to its fraction, but for a large x, where
 * it counts for nothing and 2^-e may be no float. */
Expr *math_log1p(Builder *b, Expr *x)
{
    if (x->elem == F64)
        return ex_libm(b, "log1p", x, NULL);
    Expr *one = ex_like(b, x, 1);
    Expr *u = ex_add(b, x, one);
    Expr *e = NULL;
    Expr *m = split_normal(b, u, &e);
    Expr *lost = ex_sub(b, x, ex_sub(b, u, one));
    Expr *scaled = ex_mul(b, lost, power_of_two(b, ex_sub(b, ex_int(b, I32, EXPONENT_BIAS), e)));
    Expr *f = ex_add(b, ex_sub(b, m, one), ex_select(b, ex_lt(b, x, ex_like(b, x, 0x1p24)), scaled, ex_like(b, x, 0)));
    Expr *result = log_of_parts(b, f, exponent_or_limit(b, u, ex_convert(b, e, F32)));
    return ex_select(b, ex_eq(b, u, one), x, result);
}

/* For a large x, whose square may have overflowed in the argument, asinh and acosh are log(2x). */
static Expr *log1p_or_log_of_twice(Builder *b, Expr *argument, Expr *x)
{
    Expr *is_far = ex_lt(b, ex_like(b, x, 0x1p26), x);
    Expr *result = math_log1p(b, ex_select(b, is_far, x, argument));
    return ex_select(b, is_far, ex_add(b, result, ex_like(b, x, M_LN2)), result);
}

/* log(x + sqrt(x^2 + 1)), with sqrt(x^2 + 1) - 1 as a quotient that does not cancel. */
Expr *math_asinh(Builder *b, Expr *x)
{
    Expr *one = ex_like(b, x, 1);
    Expr *size = scalar_abs(b, x);
    Expr *square = ex_mul(b, size, size);
    Expr *excess = ex_div(b, square, ex_add(b, one, ex_sqrt(b, ex_add(b, square, one))));
    return flip_sign(b, log1p_or_log_of_twice(b, ex_add(b, size, excess), size), x);
}

/* log(x + sqrt(x^2 - 1)), in terms of t = x - 1, which is exact near 1. */
Expr *math_acosh(Builder *b, Expr *x)
{
    Expr *one = ex_like(b, x, 1);
    Expr *t = ex_select(b, ex_lt(b, x, one), ex_like(b, x, NAN), ex_sub(b, x, one));
    return log1p_or_log_of_twice(b, ex_add(b, t, ex_sqrt(b, ex_fma(b, t, t, ex_add(b, t, t)))), x);
}

/* log((1 + x) / (1 - x)) / 2 */
Expr *math_atanh(Builder *b, Expr *x)
{
    Expr *size = scalar_abs(b, x);
    Expr *excess = ex_div(b, ex_add(b, size, size), ex_sub(b, ex_like(b, x, 1), size));
    return flip_sign(b, ex_mul(b, math_log1p(b, excess), ex_like(b, x, 0.5)), x);
}

/* log(1 + exp(x)) = max(x, 0) + log(1 + t) for t = exp(-|x|). That cannot overflow, and t needs no reduction. */
Expr *math_softplus(Builder *b, Expr *x)
{
    Expr *t = math_exp(b, scalar_negate(b, scalar_abs(b, x)));
    Expr *ramp = ex_max(b, x, ex_like(b, x, 0));
    if (x->elem == F64)
        return ex_add(b, ramp, math_log1p(b, t));
    Expr *quotient = POLYNOMIAL(b, t, 1, -0.499996483, 0.3332133, -0.248572171, 0.191538483, -0.137541875, 0.0792088285,
                                -0.0300683007, 0.00536542246);
    return ex_fma(b, t, quotient, ramp);
}

/* x * tanh(softplus(x)) = x * n / (n + 2) for n = e * (e + 2) and e = exp(x). From 20 on the quotient is 1. */
Expr *math_mish(Builder *b, Expr *x)
{
    Expr *two = ex_like(b, x, 2);
    Expr *e = math_exp_quick(b, ex_min(b, x, ex_like(b, x, 20)));
    Expr *n = ex_mul(b, e, ex_add(b, e, two));
    return ex_mul(b, x, ex_div(b, n, ex_add(b, n, two)));
}

/* x * P(x^2) / Q(x^2), on a range that ends a little past where the function rounds to 1. */
Expr *math_tanh(Builder *b, Expr *x)
{
    if (x->elem == F64)
        return ex_libm(b, "tanh", x, NULL);
    x = ex_clamp(b, x, -9.5, 9.5);
    Expr *square = ex_mul(b, x, x);
    Expr *p = POLYNOMIAL(b, square, 0.999999979, 0.133810252, 0.00349558765, 2.06090751e-05, 1.33546525e-08);
    Expr *q = POLYNOMIAL(b, square, 1, 0.467143408, 0.0258769803, 0.000328563407, 7.77655443e-07);
    return ex_clamp(b, ex_div(b, ex_mul(b, x, p), q), -1, 1);
}

Expr *math_erf(Builder *b, Expr *x)
{
    if (x->elem == F64)
        return ex_libm(b, "erf", x, NULL);
    x = ex_clamp(b, x, -4.25, 4.25);
    Expr *square = ex_mul(b, x, x);
    Expr *p =
        POLYNOMIAL(b, square, 1.12837915, 0.190407252, 0.0527488316, 0.00376565205, 0.000284883755, 2.05008428e-06);
    Expr *q = POLYNOMIAL(b, square, 1, 0.502076774, 0.114109441, 0.0149692865, 0.00116254448, 3.8091738e-05);
    return ex_clamp(b, ex_div(b, ex_mul(b, x, p), q), -1, 1);
}

Expr *math_sigmoid(Builder *b, Expr *x)
{
    Expr *one = ex_like(b, x, 1);
    return ex_div(b, one, ex_add(b, one, math_exp_quick(b, ex_sub(b, ex_like(b, x, 0), x))));
}
