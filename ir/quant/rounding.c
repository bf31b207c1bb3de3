/* Rounding to and from quantised integers, in floating point for ONNX and in fixed point for TensorFlow Lite. */
#include "ir/quant/rounding.h"

#include <math.h>

enum { Q31_HALF = 1 << 30, MIN_FIXED_POINT_LANES = 4 };

static Expr *word(Builder *b, int64_t value)
{
    return ex_int(b, I32, value);
}

/* saturate(round(steps) + zero_point). Adding 1.5 * 2^23 leaves the nearest integer, with ties to even, in a float's
 * low bits. The bits of any larger sum are larger still, so clamping them as integers saturates; vector units do that
 * as they narrow. */
static Expr *round_and_saturate(Builder *b, Expr *steps, Expr *zero_point)
{
    enum { MAGIC_BITS = 0x4b400000 };
    Elem elem = zero_point->elem;
    Expr *raised = ex_max(b, ex_number(b, F32, -0x1p22), steps);
    Expr *bits = ex_bitcast(b, ex_add(b, raised, ex_number(b, F32, 0x1.8p23)), I32);
    Expr *q = ex_add(b, bits, ex_sub(b, ex_convert(b, zero_point, I32), word(b, MAGIC_BITS)));
    return ex_convert(b, ex_clamp(b, q, (double)elem_lowest(elem), (double)elem_highest(elem)), elem);
}

/* 1 / scale to twice the precision of a float. Neither part is negative. */
typedef struct Reciprocal {
    float high, low;
} Reciprocal;

/* Whether x * high + x * low rounds to the same whole number as x / scale, wherever a byte can tell. Both rise with x,
 * so it is enough that they agree on the floats around each step. */
static bool rounds_like_division(float scale, Reciprocal r)
{
    enum { AROUND = 3 }; /* floats on each side: the tie is rounded once here, and the quotient once */
    for (int step = -UINT8_MAX; step < UINT8_MAX; step++) {
        float x = ((float)step + 0.5F) * scale;
        for (int i = 0; i < AROUND; i++)
            x = nextafterf(x, -INFINITY);
        for (int i = -AROUND; i <= AROUND; i++) {
            if (rintf(fmaf(x, r.high, x * r.low)) != rintf(x / scale))
                return false;
            x = nextafterf(x, INFINITY);
        }
    }
    return true;
}

/* x / scale, as far as rounding to an integer of that type can tell. A division of 16 floats takes 11 cycles on Ice
 * Lake, and two multiplications take one. See Brisebarre, Muller and Raina, "Accelerating correctly rounded
 * floating-point division when the divisor is known in advance". */
static Expr *in_steps(Builder *b, Expr *x, Expr *scale, Elem elem)
{
    const double limit = 0x1p60; /* which keeps every product here a normal number */
    if (!b->has_exact_fma || !is_byte(elem) || x->elem != F32 || scale->kind != EX_CONST ||
        !(scale->value.f > 1 / limit && scale->value.f < limit))
        return ex_div(b, x, scale);
    double exact = 1 / scale->value.f;
    Reciprocal r = {(float)exact};
    r.high = r.high > exact ? nextafterf(r.high, 0) : r.high;
    r.low = (float)(exact - r.high);
    if (r.low == 0 || !rounds_like_division((float)scale->value.f, r)) /* LLVM multiplies by a power of two itself */
        return ex_div(b, x, scale);
    return ex_fma(b, x, ex_number(b, F32, r.high), ex_mul(b, x, ex_number(b, F32, r.low)));
}

Expr *quantized_from_real(Builder *b, Expr *x, Expr *scale, Expr *zero_point)
{
    return round_and_saturate(b, in_steps(b, x, scale, zero_point->elem), zero_point);
}

Expr *quantized_steps(Builder *b, bool divides, Expr *x, Expr *scale, Expr *zero_point)
{
    Elem elem = zero_point->elem;
    Expr *steps = divides ? in_steps(b, x, scale, elem) : ex_mul(b, ex_convert(b, x, F32), scale);
    steps = ex_max(b, ex_number(b, F32, (double)(elem_lowest(elem) - zero_point->value.i)), steps);
    steps = ex_min(b, ex_number(b, F32, (double)((int64_t)elem_highest(elem) - zero_point->value.i)), steps);
    Expr *magic = ex_number(b, F32, 0x1.8p23);
    return ex_sub(b, ex_add(b, steps, magic), magic);
}

Expr *quantized_to_real(Builder *b, Expr *q, Expr *scale, Expr *zero_point)
{
    Expr *wide = ex_convert(b, q, I32);
    return ex_mul(b, ex_convert(b, ex_sub(b, wide, ex_convert(b, zero_point, I32)), scale->elem), scale);
}

Expr *quantized_from_sum(Builder *b, Expr *sum, Expr *multiplier, Expr *zero_point)
{
    return round_and_saturate(b, ex_mul(b, ex_convert(b, sum, F32), multiplier), zero_point);
}

/* The even or the odd lanes of an I32 vector, as I64. Vector units multiply these without moving them. */
static Expr *alternate_lanes(Builder *b, Expr *x, bool odd)
{
    if (x->lanes == 1)
        return ex_convert(b, x, I64);
    return ex_shr(b, ex_shl(b, ex_bitcast(b, x, I64), odd ? 0 : 32), 32);
}

/* The low word of (x * multiplier + 2^(bits - 1)) >> bits, for the lanes of one parity. */
static Expr *rounded_product(Builder *b, Expr *x, Expr *multiplier, Expr *bits, bool odd)
{
    Expr *amount = alternate_lanes(b, bits, odd);
    Expr *half = ex_shr(b, ex_binary(b, EX_SHL, ex_int(b, I64, 1), amount), 1);
    Expr *wide = alternate_lanes(b, x, odd);
    return ex_binary(b, EX_SHR, ex_fma(b, wide, alternate_lanes(b, multiplier, odd), half), amount);
}

static Expr *multiply_and_round(Builder *b, Expr *x, Expr *multiplier, Expr *bits)
{
    int lanes = (int)max_i64(x->lanes, max_i64(multiplier->lanes, bits->lanes));
    x = ex_splat(b, x, lanes);
    Expr *even = rounded_product(b, x, multiplier, bits, false);
    if (lanes == 1)
        return ex_convert(b, even, I32);
    Expr *odd = ex_bitcast(b, ex_shl(b, rounded_product(b, x, multiplier, bits, true), 32), I32);
    int mask[MAX_LANES];
    for (int i = 0; i < lanes; i++)
        mask[i] = i % 2 ? lanes + i : i;
    return ex_shuffle(b, ex_bitcast(b, even, I32), odd, mask, lanes);
}

static bool is_within(const Expr *x, int64_t low, int64_t high)
{
    return x->kind == EX_CONST ? x->value.i >= low && x->value.i <= high : x->low >= low && x->high <= high;
}

/* Vectors that are narrower than the instructions do without them. */
static bool has_instructions(const Builder *b, const Expr *x, const Expr *y)
{
    return b->fixed_point_lanes > 1 && max_i64(x->lanes, y->lanes) >= MIN_FIXED_POINT_LANES;
}

static Expr *apply_instruction(Builder *b, ExprKind kind, Expr *x, Expr *y)
{
    int lanes = (int)max_i64(x->lanes, y->lanes);
    int width = (int)min_i64(lanes, b->fixed_point_lanes);
    Expr *parts[MAX_LANES] = {0};
    for (int i = 0; i < lanes; i += width)
        parts[i / width] = ex_binary(b, kind, x->lanes > 1 ? ex_lanes(b, x, i, width) : x,
                                     y->lanes > 1 ? ex_lanes(b, y, i, width) : y);
    return ex_join(b, parts, lanes / width);
}

/* x m / 2^31 is the high word of x times 2m, which a 32-bit processor gets in one instruction. That takes 2m as signed,
 * and so as 2^32 too small if its top bit is set. Adding x to the high word makes up for it. */
static Expr *multiply_scalars(Builder *b, Expr *x, Expr *multiplier, bool rounds)
{
    bool has_top_bit = is_within(multiplier, Q31_HALF, INT32_MAX);
    if (has_top_bit && b->fixed_point_lanes == 1)
        return ex_binary(b, rounds ? EX_MUL_Q31_ROUND : EX_MUL_Q31, x, multiplier);
    Expr *doubled = ex_shl(b, multiplier, 1);
    Expr *half = ex_int(b, I64, rounds ? INT64_C(1) << 31 : 0);
    Expr *high = ex_convert(b, ex_shr(b, ex_fma(b, ex_convert(b, x, I64), ex_convert(b, doubled, I64), half), 32), I32);
    return ex_add(b, high, has_top_bit ? x : ex_and(b, x, ex_shr(b, doubled, 31)));
}

/* x * multiplier / 2^31, rounded half up or else down. The multiplier is not negative, so the result is not the lowest
 * or the highest integer, and the callers can add 1 or -1 to it. */
static Expr *multiply_q31(Builder *b, Expr *x, Expr *multiplier, bool rounds)
{
    if (multiplier->lanes == 1 && is_within(multiplier, Q31_HALF, Q31_HALF)) /* every sum of two tensors has this */
        return ex_add(b, ex_shr(b, x, 1), ex_and(b, x, word(b, rounds)));
    if (has_instructions(b, x, multiplier))
        return apply_instruction(b, rounds ? EX_MUL_Q31_ROUND : EX_MUL_Q31, x, multiplier);
    assert(rounds || (x->lanes == 1 && multiplier->lanes == 1));
    if (x->lanes == 1 && multiplier->lanes == 1)
        return multiply_scalars(b, x, multiplier, rounds);
    return multiply_and_round(b, x, multiplier, word(b, 31));
}

/* x / 2^shift, rounded half up, for a shift of at least 1. The vector instruction also takes 0. */
static Expr *shift_and_round(Builder *b, Expr *x, Expr *shift)
{
    if (has_instructions(b, x, shift) || (b->fixed_point_lanes == 1 && x->lanes == 1 && shift->lanes == 1))
        return apply_instruction(b, EX_SHR_ROUND, x, shift);
    Expr *less = ex_sub(b, shift, word(b, 1));
    if (less->lanes > 1) /* lanes past the end of a table hold 0 */
        less = ex_and(b, less, word(b, 31));
    return ex_shr(b, ex_add(b, ex_binary(b, EX_SHR, x, less), word(b, 1)), 1);
}

/* The bits that the first step drops lie below the half that the second adds, so the two round as one. */
Expr *fixed_scale_once(Builder *b, Expr *x, Expr *multiplier, Expr *shift)
{
    bool is_quick = has_instructions(b, x, multiplier) || (x->lanes == 1 && multiplier->lanes == 1);
    if (is_quick && is_within(multiplier, 0, INT32_MAX) && is_within(shift, 1, 31))
        return shift_and_round(b, multiply_q31(b, x, multiplier, false), shift);
    return multiply_and_round(b, x, multiplier, ex_and(b, ex_add(b, shift, word(b, 31)), word(b, 63)));
}

/* x / 2^shift, rounded half away from zero, for any x and a shift from 0 to 31. */
static Expr *shift_away_from_zero(Builder *b, Expr *x, Expr *shift)
{
    /* The bits shifted out round up if they exceed this: just under a half, or a half for a negative number. */
    Expr *mask = ex_sub(b, ex_binary(b, EX_SHL, word(b, 1), shift), word(b, 1));
    Expr *threshold = ex_sub(b, ex_shr(b, mask, 1), ex_shr(b, x, 31));
    Expr *carry = ex_select(b, ex_lt(b, threshold, ex_and(b, x, mask)), word(b, 1), word(b, 0));
    return ex_add(b, ex_binary(b, EX_SHR, x, shift), carry);
}

/* Taking 1 from a negative number turns rounding half up into rounding half away from zero, if there is a shift. */
Expr *fixed_scale_twice(Builder *b, Expr *x, Expr *multiplier, Expr *shift)
{
    if (!is_within(multiplier, 0, INT32_MAX) || !is_within(shift, 0, 31))
        return shift_away_from_zero(b, multiply_and_round(b, x, multiplier, word(b, 31)),
                                    ex_and(b, shift, word(b, 31)));
    Expr *high = multiply_q31(b, x, multiplier, true);
    if (shift->lanes == 1 && is_within(shift, 0, 0))
        return high;
    if (is_within(shift, 1, 31))
        return shift_and_round(b, ex_add(b, high, ex_shr(b, high, 31)), shift);
    if (!has_instructions(b, high, shift))
        return shift_away_from_zero(b, high, shift);
    Expr *adjustment = ex_shr(b, ex_and(b, high, ex_sub(b, word(b, 0), shift)), 31);
    return shift_and_round(b, ex_add(b, high, adjustment), shift);
}
