/* Transcendental functions as vector code. The coefficients are minimax fits over the stated ranges, lowest power
 * first. Infinities and NaNs give what libm gives. */
#include <math.h>

#include "ir/loop/scalar.h"

#define POLYNOMIAL(b, x, ...) horner(b, x, (const double[]){__VA_ARGS__}, COUNT_OF(((const double[]){__VA_ARGS__})))

static Expr *horner(Builder *b, Expr *x, const double *coefficients, int count)
{
    Expr *sum = ex_like(b, x, coefficients[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = ex_fma(b, sum, x, ex_like(b, x, coefficients[i]));
    return sum;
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

/* Splits x into n * ln 2 + r and returns exp(r). The low bits of *biased hold n + 127. */
static Expr *exp_reduced(Builder *b, Expr *x, Expr **biased)
{
    Expr *magic = ex_like(b, x, 0x1.8p23 + 127);
    Expr *shifted = ex_fma(b, x, ex_like(b, x, M_LOG2E), magic);
    Expr *n = ex_sub(b, shifted, magic);
    Expr *r = ex_fma(b, n, ex_like(b, x, -LN2_LOW), ex_fma(b, n, ex_like(b, x, -LN2_HIGH), x));
    *biased = ex_bitcast(b, shifted, I32);
    return POLYNOMIAL(b, r, 1, 0.999999947, 0.499993767, 0.16666935, 0.0418751439, 0.008333321);
}

static Expr *power_of_two(Builder *b, Expr *biased)
{
    return ex_bitcast(b, ex_shl(b, biased, 23), F32);
}

Expr *math_exp_quick(Builder *b, Expr *x)
{
    if (x->elem == F64)
        return ex_libm(b, "exp", x, NULL);
    Expr *biased = NULL;
    Expr *near_one = exp_reduced(b, ex_clamp(b, x, -88, 89), &biased);
    return ex_mul(b, near_one, power_of_two(b, biased));
}

/* 2^n is applied in two halves, which reaches the subnormals and the largest floats. */
Expr *math_exp(Builder *b, Expr *x)
{
    if (x->elem == F64)
        return ex_libm(b, "exp", x, NULL);
    Expr *biased = NULL;
    Expr *near_one = exp_reduced(b, ex_clamp(b, x, -105, 89), &biased);
    Expr *twice_biased = ex_sub(b, biased, ex_int(b, I32, 0x4b400000 - 127));
    Expr *half = ex_shr(b, twice_biased, 1);
    Expr *partly = ex_mul(b, near_one, power_of_two(b, half));
    return ex_mul(b, partly, power_of_two(b, ex_sub(b, twice_biased, half)));
}

/* x = m * 2^e with m near 1, and log m = s * P(s^2) for s = (m - 1) / (m + 1). */
Expr *math_log(Builder *b, Expr *x)
{
    if (x->elem == F64)
        return ex_libm(b, "log", x, NULL);
    Expr *zero = ex_like(b, x, 0);
    Expr *one = ex_like(b, x, 1);
    Expr *subnormal = ex_lt(b, x, ex_like(b, x, 0x1p-126));
    Expr *bits = ex_bitcast(b, ex_select(b, subnormal, ex_mul(b, x, ex_like(b, x, 0x1p24)), x), I32);
    Expr *exponent = ex_shr(b, ex_sub(b, bits, ex_int(b, I32, 0x3f3504f3 /* sqrt(1/2) */)), 23);
    Expr *m = ex_bitcast(b, ex_sub(b, bits, ex_shl(b, exponent, 23)), F32);
    Expr *lent = ex_select(b, subnormal, ex_like(b, x, 24), zero);
    Expr *e = ex_sub(b, ex_convert(b, exponent, F32), lent);

    Expr *below = ex_sub(b, m, one);
    Expr *s = ex_div(b, below, ex_add(b, m, one));
    Expr *log_m = ex_mul(b, s, POLYNOMIAL(b, ex_mul(b, s, s), 2, 0.666668161, 0.399747786, 0.299260939));
    Expr *result = ex_fma(b, e, ex_like(b, x, M_LN2), log_m);

    result = ex_select(b, ex_lt(b, x, ex_like(b, x, INFINITY)), result, x);
    result = ex_select(b, ex_eq(b, x, zero), ex_like(b, x, -INFINITY), result);
    return ex_select(b, ex_lt(b, x, zero), ex_like(b, x, NAN), result);
}

/* log(u) * x / (u - 1) for u = 1 + x, which cancels the rounding of u. */
Expr *math_log1p(Builder *b, Expr *x)
{
    if (x->elem == F64)
        return ex_libm(b, "log1p", x, NULL);
    Expr *u = ex_add(b, x, ex_like(b, x, 1));
    Expr *kept = ex_sub(b, u, ex_like(b, x, 1));
    Expr *correction = ex_select(b, ex_eq(b, kept, x), ex_like(b, x, 1), ex_div(b, x, kept));
    Expr *result = ex_mul(b, math_log(b, u), correction);
    return ex_select(b, ex_eq(b, kept, ex_like(b, x, 0)), x, result);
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
