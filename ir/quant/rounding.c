/* Rounding to and from quantised integers, in floating point for ONNX and in fixed point for TensorFlow Lite. */
#include "ir/quant/rounding.h"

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

Expr *quantized_from_real(Builder *b, Expr *x, Expr *scale, Expr *zero_point)
{
    return round_and_saturate(b, ex_div(b, x, scale), zero_point);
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

Expr *fixed_scale_once(Builder *b, Expr *x, Expr *multiplier, Expr *shift)
{
    return multiply_and_round(b, x, multiplier, ex_and(b, ex_add(b, shift, word(b, 31)), word(b, 63)));
}

Expr *fixed_scale_twice(Builder *b, Expr *x, Expr *multiplier, Expr *shift)
{
    shift = ex_and(b, shift, word(b, 31));
    Expr *high = multiply_and_round(b, x, multiplier, word(b, 31));
    /* The bits shifted out round up if they exceed this: just under a half, or a half for a negative number. */
    Expr *mask = ex_sub(b, ex_binary(b, EX_SHL, word(b, 1), shift), word(b, 1));
    Expr *under_half = ex_shr(b, mask, 1);
    Expr *threshold = ex_sub(b, under_half, ex_shr(b, high, 31));
    Expr *carry = ex_select(b, ex_lt(b, threshold, ex_and(b, high, mask)), word(b, 1), word(b, 0));
    return ex_add(b, ex_binary(b, EX_SHR, high, shift), carry);
}
