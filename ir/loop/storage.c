/* Loads and stores of every element type: the small floats, the packed integers, and bool as a byte. */
#include <math.h>

#include "ir/loop/scalar.h"

/* Codes here leave out the sign bit. */
typedef struct SmallFloat {
    int mantissa, bias;
    int largest;  /* the code of the largest finite value */
    int overflow; /* what larger values become */
    int nan;
    bool unsigned_zero; /* the code of -0 is the NaN */
} SmallFloat;

static const SmallFloat small_floats[TENSOR_ELEM_COUNT] = {
    [F16] = {.mantissa = 10, .bias = 15, .largest = 0x7bff, .overflow = 0x7c00, .nan = 0x7e00},
    [BF16] = {.mantissa = 7, .bias = 127, .largest = 0x7f7f, .overflow = 0x7f80, .nan = 0x7fc0},
    [F8E4M3FN] = {.mantissa = 3, .bias = 7, .largest = 0x7e, .overflow = 0x7f, .nan = 0x7f},
    [F8E4M3FNUZ] = {.mantissa = 3, .bias = 8, .largest = 0x7f, .overflow = 0x80, .nan = 0x80, .unsigned_zero = true},
    [F8E5M2] = {.mantissa = 2, .bias = 15, .largest = 0x7b, .overflow = 0x7c, .nan = 0x7e},
    [F8E5M2FNUZ] = {.mantissa = 2, .bias = 16, .largest = 0x7f, .overflow = 0x80, .nan = 0x80, .unsigned_zero = true},
    [F4E2M1] = {.mantissa = 1, .bias = 1, .largest = 0x7, .overflow = 0x7, .nan = 0x8},
};

static Elem bits_type(Elem elem)
{
    static const Elem by_size[] = {[1] = U8, [2] = U16, [4] = U32, [8] = U64};
    return by_size[elem_size(elem)];
}

static Expr *word(Builder *b, int64_t value)
{
    return ex_int(b, I32, value);
}

static Expr *encode_small_float(Builder *b, Elem elem, Expr *x)
{
    const SmallFloat *f = &small_floats[elem];
    int dropped = 23 - f->mantissa;
    Expr *size = scalar_abs(b, x);
    Expr *bits = ex_bitcast(b, size, I32);

    Expr *odd = ex_and(b, ex_shr(b, bits, dropped), word(b, 1));
    Expr *rounded = ex_add(b, ex_add(b, bits, word(b, (1 << (dropped - 1)) - 1)), odd);
    Expr *normal = ex_sub(b, ex_shr(b, rounded, dropped), word(b, (127 - f->bias) << f->mantissa));
    /* Adding a float whose last place is the subnormal step does the rounding. */
    Expr *magic = ex_like(b, x, ldexp(1, dropped + 1 - f->bias));
    Expr *steps = ex_bitcast(b, ex_add(b, size, magic), I32);
    Expr *subnormal = ex_sub(b, steps, word(b, (int64_t)(dropped + 128 - f->bias) << 23));

    Expr *code = ex_select(b, ex_lt(b, size, ex_like(b, x, ldexp(1, 1 - f->bias))), subnormal, normal);
    code = ex_select(b, ex_lt(b, word(b, f->largest), code), word(b, f->overflow), code);
    code = ex_select(b, ex_ne(b, x, x), word(b, f->nan), code);
    Expr *sign = ex_and(b, ex_shr(b, ex_bitcast(b, x, I32), 31), word(b, 1 << (elem_bits(elem) - 1)));
    if (f->unsigned_zero)
        sign = ex_select(b, ex_eq(b, code, word(b, 0)), word(b, 0), sign);
    return ex_or(b, code, sign);
}

static Expr *decode_small_float(Builder *b, Elem elem, Expr *bits)
{
    const SmallFloat *f = &small_floats[elem];
    int sign_bit = elem_bits(elem) - 1;
    Expr *code = ex_and(b, bits, word(b, (1 << sign_bit) - 1));
    Expr *normal = ex_add(b, ex_shl(b, code, 23 - f->mantissa), word(b, (127 - f->bias) << 23));
    Expr *subnormal = ex_mul(b, ex_convert(b, code, F32), ex_number(b, F32, ldexp(1, 1 - f->bias - f->mantissa)));
    Expr *size = ex_select(b, ex_lt(b, code, word(b, 1 << f->mantissa)), ex_bitcast(b, subnormal, I32), normal);

    Expr *is_nan = f->unsigned_zero ? ex_eq(b, bits, word(b, f->nan)) : ex_lt(b, word(b, f->largest), code);
    size = ex_select(b, is_nan, word(b, 0x7fc00000), size);
    if (f->overflow > f->largest && f->overflow != f->nan)
        size = ex_select(b, ex_eq(b, code, word(b, f->overflow)), word(b, 0x7f800000), size);
    return ex_bitcast(b, ex_or(b, size, ex_shl(b, ex_shr(b, bits, sign_bit), 31)), F32);
}

/* Only an exponent: the code 0 is 2^-127, and 255 is NaN. */
static Expr *decode_power_of_two(Builder *b, Expr *code)
{
    Expr *at_an_end = ex_or(b, ex_eq(b, code, word(b, 0)), ex_eq(b, code, word(b, 255)));
    Expr *mantissa = ex_select(b, at_an_end, word(b, 1 << 22), word(b, 0));
    return ex_bitcast(b, ex_or(b, ex_shl(b, code, 23), mantissa), F32);
}

/* A bfloat16 has the exponents of a float32, so rounding the bits is right for subnormal numbers and overflows too. */
static Expr *encode_bfloat16(Builder *b, Expr *x)
{
    Expr *bits = ex_bitcast(b, x, U32);
    Expr *high = ex_shr(b, bits, 16);
    Expr *rounded = ex_add(b, ex_add(b, bits, ex_int(b, U32, 0x7fff)), ex_and(b, high, ex_int(b, U32, 1)));
    Expr *nan = ex_or(b, ex_and(b, high, ex_int(b, U32, 0x8000)), ex_int(b, U32, small_floats[BF16].nan));
    return ex_convert(b, ex_select(b, ex_ne(b, x, x), nan, ex_shr(b, rounded, 16)), U16);
}

/* F16C and NEON convert vectors of 4 to 16 lanes. */
enum { MIN_F16_LANES = 4, MAX_F16_LANES = 16 };

static bool has_instruction(const Builder *b, Elem elem, const Expr *x)
{
    return elem == F16 && b->converts_f16 && x->lanes <= MAX_F16_LANES;
}

Expr *bfloat16_factors(Builder *b, Expr *x)
{
    return b->bf16_lanes ? ex_convert_16_bit(b, EX_NARROW_BF16, x, b->bf16_lanes) : encode_bfloat16(b, x);
}

Expr *storage_encode(Builder *b, Elem elem, Expr *value)
{
    if (has_instruction(b, elem, value))
        return ex_convert_16_bit(b, EX_NARROW_F16, value, MIN_F16_LANES);
    if (elem == BF16)
        return encode_bfloat16(b, value);
    if (elem == BOOL)
        return scalar_cast(b, value, U8);
    if (elem == F8E8M0)
        return ex_convert(b, ex_shr(b, ex_bitcast(b, value, I32), 23), U8);
    if (small_floats[elem].mantissa)
        return ex_convert(b, encode_small_float(b, elem, value), bits_type(elem));
    Expr *bits = ex_bitcast(b, value, bits_type(elem));
    return elem_bits(elem) < 8 ? ex_and(b, bits, ex_int(b, U8, (1 << elem_bits(elem)) - 1)) : bits;
}

Expr *storage_decode(Builder *b, Elem elem, Expr *bits)
{
    if (elem == BOOL)
        return scalar_cast(b, bits, BOOL);
    if (elem == F8E8M0)
        return decode_power_of_two(b, ex_convert(b, bits, I32));
    if (has_instruction(b, elem, bits))
        return ex_convert_16_bit(b, EX_WIDEN_F16, bits, MIN_F16_LANES);
    if (elem == BF16)
        return ex_bitcast(b, ex_shl(b, ex_convert(b, bits, I32), 16), F32);
    if (small_floats[elem].mantissa)
        return decode_small_float(b, elem, ex_convert(b, bits, I32));
    int spare = 8 * elem_size(elem) - elem_bits(elem);
    return ex_shr(b, ex_shl(b, ex_bitcast(b, bits, elem_info(elem)->compute), spare), spare);
}

static bool is_native(Elem elem)
{
    return elem_info(elem)->compute == elem && elem != BOOL;
}

Expr *storage_round(Builder *b, Elem elem, Expr *value)
{
    return elem_info(elem)->compute == elem ? value : storage_decode(b, elem, storage_encode(b, elem, value));
}

/* The byte that holds a packed element, and the element's place in it. */
static Expr *packed_byte(Builder *b, Elem elem, Expr *index, Expr **shift)
{
    int per_byte = 8 / elem_bits(elem);
    *shift = ex_convert(b, ix_times(b, ix_mod(b, index, per_byte), elem_bits(elem)), U8);
    return ix_div(b, index, per_byte);
}

static Expr *load_packed(Builder *b, Elem elem, Expr *pointer, Expr *index, Lanes lanes)
{
    Expr *parts[MAX_LANES];
    for (int i = 0; i < lanes.count; i++) {
        Expr *shift = NULL;
        Expr *at = packed_byte(b, elem, ex_add(b, index, lane_or_last(b, lanes, i)), &shift);
        parts[i] = ex_binary(b, EX_SHR, ex_load(b, U8, pointer, at, SCALAR), shift);
    }
    return ex_and(b, ex_join(b, parts, lanes.count), ex_int(b, U8, (1 << elem_bits(elem)) - 1));
}

static void store_packed(Builder *b, Elem elem, Expr *pointer, Expr *index, Expr *bits)
{
    Expr *shift = NULL;
    Expr *at = packed_byte(b, elem, index, &shift);
    Expr *others = ex_not(b, ex_binary(b, EX_SHL, ex_int(b, U8, (1 << elem_bits(elem)) - 1), shift));
    Expr *kept = ex_and(b, ex_load(b, U8, pointer, at, SCALAR), others);
    st_store(b, pointer, at, ex_or(b, kept, ex_binary(b, EX_SHL, bits, shift)));
}

Expr *storage_load(Builder *b, Elem elem, Expr *pointer, Expr *index, Lanes lanes)
{
    if (is_native(elem))
        return ex_load(b, elem, pointer, index, lanes);
    if (elem_bits(elem) < 8)
        return storage_decode(b, elem, load_packed(b, elem, pointer, index, lanes));
    return storage_decode(b, elem, ex_load(b, bits_type(elem), pointer, index, lanes));
}

void storage_store(Builder *b, Elem elem, Expr *pointer, Expr *index, Expr *value, Lanes lanes)
{
    Expr *stored = is_native(elem) ? value : storage_encode(b, elem, value);
    if (elem_bits(elem) >= 8) {
        st_store_part(b, pointer, index, stored, lanes);
        return;
    }
    for (int i = 0; i < lanes.active; i++)
        IF (b, lane_is_active(b, lanes, i))
            store_packed(b, elem, pointer, ix_plus(b, index, i), ex_lanes(b, stored, i, 1));
}
