/* The circular functions and their inverses, as vector code; see math_parts.h. */
#include <math.h>

#include "ir/loop/math_parts.h"

/* An angle as so many quarter turns, of which only the low two bits count, and a rest of at most pi / 4 in size. */
typedef struct Angle {
    Expr *quarters, *rest;
} Angle;

/* Below this an angle has fewer than 2^13 quarter turns. */
#define MAX_NEAR_ANGLE 12800

/* Cody and Waite's reduction. All parts of pi / 2 but the last have 11 bits, so their multiples are exact. */
static Angle reduce_near(Builder *b, Expr *x)
{
    static const double parts[] = {0x1.92p0, 0x1.fb4p-12, 0x1.444p-24, 0x1.68c234p-39};
    Expr *rounded = ex_fma(b, x, ex_like(b, x, M_2_PI), ex_like(b, x, ROUNDER));
    Expr *n = ex_sub(b, rounded, ex_like(b, x, ROUNDER));
    for (int i = 0; i < COUNT_OF(parts); i++)
        x = ex_fma(b, n, ex_like(b, x, -parts[i]), x);
    return (Angle){ex_bitcast(b, rounded, I32), x};
}

static Expr *has_bit(Builder *b, Expr *x, int bit)
{
    return ex_ne(b, ex_and(b, x, ex_like(b, x, bit)), ex_like(b, x, 0));
}

enum { WINDOW_WORDS = 3 };

/* The first 96 bits of the fraction of 2^(shift - 10) / (2 pi), for a U32 shift below 128. Each lane has its own shift,
 * so the words are moved up by selects: two places, then one, and then by the bits that are left. */
static void turns_per_unit(Builder *b, Expr *shift, Expr *window[WINDOW_WORDS])
{
    static const uint32_t fraction[] = {0x000a2f98, 0x36e4e441, 0x529fc275, 0x7d1f534d,
                                        0xdc0db629, 0x5993c439, 0x041fe516};
    Expr *words[COUNT_OF(fraction)];
    int count = COUNT_OF(fraction);
    for (int i = 0; i < count; i++)
        words[i] = ex_like(b, shift, fraction[i]);
    for (int places = 2; places > 0; places--) {
        Expr *moves = has_bit(b, shift, 32 * places);
        count -= places;
        for (int i = 0; i < count; i++)
            words[i] = ex_select(b, moves, words[i + places], words[i]);
    }
    Expr *up = ex_and(b, shift, ex_like(b, shift, 31));
    Expr *down = ex_sub(b, ex_like(b, shift, 31), up);
    for (int i = 0; i < WINDOW_WORDS; i++) {
        Expr *incoming = ex_binary(b, EX_SHR, ex_shr(b, words[i + 1], 1), down);
        window[i] = ex_or(b, ex_binary(b, EX_SHL, words[i], up), incoming);
    }
}

/* Payne and Hanek's reduction, for x = m * 2^e from 2^13 on, where the integer m has 24 bits. The whole turns in 2^e
 * change nothing, so m is multiplied by just the fraction, in fixed point. The product's 64 bits are enough, as no
 * float is nearer than 2^-30 to a multiple of pi / 2. */
static Angle reduce_far(Builder *b, Expr *x)
{
    enum { LEAST_EXPONENT = 127 + 13, LEADING_ONE = 1 << 23 };
    Expr *bits = ex_bitcast(b, x, U32);
    Expr *m = ex_or(b, ex_and(b, bits, ex_like(b, bits, LEADING_ONE - 1)), ex_like(b, bits, LEADING_ONE));
    Expr *window[WINDOW_WORDS];
    turns_per_unit(b, ex_sub(b, ex_shr(b, bits, 23), ex_like(b, bits, LEAST_EXPONENT)), window);

    Expr *wide = ex_convert(b, m, U64);
    Expr *carried = ex_shr(b, ex_mul(b, wide, ex_convert(b, window[2], U64)), 32);
    Expr *middle = ex_fma(b, wide, ex_convert(b, window[1], U64), carried);
    Expr *high = ex_fma(b, m, window[0], ex_convert(b, ex_shr(b, middle, 32), U32));
    Expr *low = ex_convert(b, middle, U32);

    /* The top two bits count quarters. Read with a sign, the others are the distance to the nearest one. */
    Expr *quarters = ex_shr(b, ex_add(b, high, ex_like(b, high, 1 << 29)), 30);
    Expr *coarse = ex_convert(b, ex_bitcast(b, ex_or(b, ex_shl(b, high, 2), ex_shr(b, low, 30)), I32), F32);
    Expr *fine = ex_convert(b, ex_bitcast(b, ex_and(b, low, ex_like(b, low, (1 << 30) - 1)), I32), F32);
    Expr *rest = ex_mul(b, ex_fma(b, fine, ex_like(b, x, 0x1p-30), coarse), ex_like(b, x, M_PI_2 * 0x1p-32));
    Expr *nan_if_infinite = ex_sub(b, x, x);
    return (Angle){ex_bitcast(b, quarters, I32), ex_add(b, rest, nan_if_infinite)};
}

/* Of |x|. Only a vector that holds a large angle pays for its reduction, and no lane's result depends on another's. */
static Angle reduce(Builder *b, Expr *x)
{
    Expr *size = scalar_abs(b, x);
    Angle near = reduce_near(b, size);
    Angle angle = {ex_local(b, "quarters", near.quarters)};
    angle.rest = ex_local(b, "rest", near.rest);
    Expr *is_far = ex_lt(b, ex_like(b, x, MAX_NEAR_ANGLE), size);
    IF (b, ex_any(b, is_far)) {
        Angle far = reduce_far(b, size);
        st_set(b, angle.quarters, ex_select(b, is_far, far.quarters, near.quarters));
        st_set(b, angle.rest, ex_select(b, is_far, far.rest, near.rest));
    }
    return angle;
}

static Expr *sin_near_zero(Builder *b, Expr *r, Expr *square)
{
    return ODD_POLYNOMIAL(b, r, square, -0.166666538, 0.00833210628, -0.000195078464);
}

static Expr *cos_near_zero(Builder *b, Expr *square)
{
    return POLYNOMIAL(b, square, 1, -0.5, 0.0416666456, -0.00138873083, 2.44321054e-05);
}

/* One quarter turn makes a cosine of the sine, and two negate it. */
static Expr *sin_of(Builder *b, Angle angle)
{
    Expr *square = ex_mul(b, angle.rest, angle.rest);
    Expr *sine = sin_near_zero(b, angle.rest, square);
    Expr *cosine = cos_near_zero(b, square);
    Expr *value = ex_select(b, has_bit(b, angle.quarters, 1), cosine, sine);
    return flip_sign(b, value, ex_shl(b, angle.quarters, 30));
}

Expr *math_sin(Builder *b, Expr *x)
{
    return flip_sign(b, sin_of(b, reduce(b, x)), x);
}

Expr *math_cos(Builder *b, Expr *x)
{
    Angle angle = reduce(b, x);
    angle.quarters = ex_add(b, angle.quarters, ex_int(b, I32, 1));
    return sin_of(b, angle);
}

/* tan(r + pi / 2) = -cos(r) / sin(r) */
Expr *math_tan(Builder *b, Expr *x)
{
    Angle angle = reduce(b, x);
    Expr *square = ex_mul(b, angle.rest, angle.rest);
    Expr *sine = sin_near_zero(b, angle.rest, square);
    Expr *cosine = cos_near_zero(b, square);
    Expr *is_odd = has_bit(b, angle.quarters, 1);
    Expr *above = ex_select(b, is_odd, scalar_negate(b, cosine), sine);
    return flip_sign(b, ex_div(b, above, ex_select(b, is_odd, sine, cosine)), x);
}

/* asin(size) up to 1/2. Beyond that, where it grows steep, acos(size) / 2 = asin(sqrt((1 - size) / 2)). */
static Expr *asin_reduced(Builder *b, Expr *size, Expr *is_steep)
{
    Expr *versed = ex_fma(b, size, ex_like(b, size, -0.5), ex_like(b, size, 0.5));
    Expr *square = ex_select(b, is_steep, versed, ex_mul(b, size, size));
    Expr *r = ex_select(b, is_steep, ex_sqrt(b, versed), size);
    return ODD_POLYNOMIAL(b, r, square, 0.166667521, 0.0749530941, 0.0454691499, 0.0241847783, 0.0421583056);
}

Expr *math_asin(Builder *b, Expr *x)
{
    Expr *size = scalar_abs(b, x);
    Expr *is_steep = ex_lt(b, ex_like(b, x, 0.5), size);
    Expr *angle = asin_reduced(b, size, is_steep);
    return flip_sign(b, ex_select(b, is_steep, ex_fma(b, angle, ex_like(b, x, -2), ex_like(b, x, M_PI_2)), angle), x);
}

/* acos(x) is pi / 2 - asin(x), and pi - acos(-x). */
Expr *math_acos(Builder *b, Expr *x)
{
    Expr *size = scalar_abs(b, x);
    Expr *is_steep = ex_lt(b, ex_like(b, x, 0.5), size);
    Expr *angle = flip_sign(b, asin_reduced(b, size, is_steep), x);
    Expr *end = ex_select(b, ex_lt(b, x, ex_like(b, x, 0)), ex_like(b, x, M_PI), ex_like(b, x, 0));
    Expr *steep = ex_fma(b, angle, ex_like(b, x, 2), end);
    return ex_select(b, is_steep, steep, ex_sub(b, ex_like(b, x, M_PI_2), angle));
}

/* Beyond 1, atan(x) = pi / 2 - atan(1 / x). */
Expr *math_atan(Builder *b, Expr *x)
{
    Expr *one = ex_like(b, x, 1);
    Expr *size = scalar_abs(b, x);
    Expr *is_steep = ex_lt(b, one, size);
    Expr *r = ex_select(b, is_steep, ex_div(b, one, size), size);
    Expr *square = ex_mul(b, r, r);
    Expr *angle = ODD_POLYNOMIAL(b, r, square, -0.333331525, 0.199937686, -0.142110243, 0.106658928, -0.0755199343,
                                 0.0432094261, -0.0163665209, 0.00292035984);
    return flip_sign(b, ex_select(b, is_steep, ex_sub(b, ex_like(b, x, M_PI_2), angle), angle), x);
}
