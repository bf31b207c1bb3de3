/* Functions of quantised numbers, from tables that are worked out while compiling. */
#include "ir/quant/fixed_functions.h"

#include <math.h>

#include "ir/quant/convert_ops.h"

static Node *word(Graph *g, double value)
{
    return op_number(g, I32, value);
}

static Node *with_word(Graph *g, ScalarOp op, Node *x, double value)
{
    return op_binary(g, op, x, word(g, value));
}

/* table[index] and the rise from there to the next entry, as I32. A byte needs no check of its range. */
static Node *entry_and_rise(Graph *g, Tensor table, Node *index, Node **rise)
{
    Node *entries = graph_constant(g, "table", table);
    int64_t count = fixed_count(entries) - 1;
    index = count == 256 ? op_cast(g, index, U8) : index;
    Node *entry = op_cast(g, op_gather(g, op_slice_axis(g, entries, 0, 0, 1, count), index, 0), I32);
    *rise = op_sub(g, op_cast(g, op_gather(g, op_slice_axis(g, entries, 0, 1, 1, count), index, 0), I32), entry);
    return entry;
}

static double sigmoid_sample(double place)
{
    return 65536 / (1 + exp(-place / 24));
}

/* sigmoid(i / 24) in Q0.16. Each entry is raised by half of what the chord to the next one lies below the curve. */
static Tensor sigmoid_table(Graph *g)
{
    Tensor table = tensor_new(g->arena, type_new(U16, INTS(257)));
    for (int i = 0; i <= 256; i++) {
        double sag = sigmoid_sample(i + 0.5) - (sigmoid_sample(i) + sigmoid_sample(i + 1)) / 2;
        tensor_set(&table, i, (Scalar){.i = i < 255 ? llround(sigmoid_sample(i) + sag / 2) : UINT16_MAX});
    }
    return table;
}

/* The sigmoid of |x|, where 2^bits steps lie between two entries, in Q0.(16 + bits). Past the table it is `most`. */
static Node *sigmoid_of_magnitude(Graph *g, Node *x, int bits, int most)
{
    Node *magnitude = op_unary(g, S_ABS, x);
    Node *index = with_word(g, S_MIN, with_word(g, S_SHR, magnitude, bits), 255);
    Node *rise = NULL;
    Node *entry = entry_and_rise(g, sigmoid_table(g), index, &rise);
    Node *between = op_mul(g, rise, with_word(g, S_AND, magnitude, (1 << bits) - 1));
    Node *line = op_add(g, with_word(g, S_SHL, entry, bits), between);
    return op_select(g, with_word(g, S_LT, index, 255), line, word(g, most));
}

/* sigmoid(-x) = 1 - sigmoid(x) */
Node *op_fixed_sigmoid(Graph *g, Node *x)
{
    Node *y = sigmoid_of_magnitude(g, x, 9, INT16_MAX << 10);
    return op_rounding_shift(g, op_by_sign(g, x, op_sub(g, word(g, (1 << 25) - 1), y), y), word(g, 10));
}

/* tanh(x) = 2 * sigmoid(2x) - 1 */
Node *op_fixed_tanh(Graph *g, Node *x)
{
    Node *y = with_word(g, S_SUB, sigmoid_of_magnitude(g, x, 8, UINT16_MAX << 8), 1 << 23);
    return op_rounding_shift(g, op_by_sign(g, x, op_sub(g, word(g, -1), y), y), word(g, 8));
}

enum { SEGMENTS = 512, SEGMENT_BITS = 7 };

/* From a function's values at the ends and the middles of the segments, in steps of the result. A segment's start
 * moves by half of the error that the line has in its middle. */
static Tensor segment_table(Graph *g, const double samples[2 * SEGMENTS + 1])
{
    Tensor table = tensor_new(g->arena, type_new(I16, INTS(SEGMENTS + 1)));
    for (int i = 0; i <= SEGMENTS; i++) {
        const double *at = &samples[(int64_t)2 * i];
        double start = round(at[0]);
        double error = i < SEGMENTS ? round((start + at[2]) / 2) - round(at[1]) : 0;
        tensor_set(&table, i, scalar_from_double(I16, isfinite(error) ? start - round(error / 2) : start));
    }
    return table;
}

static Node *interpolate(Graph *g, Node *x, const double *samples)
{
    Node *index = with_word(g, S_ADD, with_word(g, S_SHR, x, SEGMENT_BITS), SEGMENTS / 2.0);
    Node *rise = NULL;
    Node *entry = entry_and_rise(g, segment_table(g, samples), index, &rise);
    Node *between = op_mul(g, rise, with_word(g, S_AND, x, (1 << SEGMENT_BITS) - 1));
    return op_add(g, entry, op_rounding_shift(g, between, word(g, SEGMENT_BITS)));
}

Node *op_interpolated(Graph *g, Node *x, float (*function)(float), Quantization input, float output_scale, int outside)
{
    float first = input.scale * (float)(INT16_MIN - input.zero_point);
    float last = input.scale * (float)(INT16_MAX - input.zero_point);
    float step = (last - first) / SEGMENTS;
    float steps_per_unit = 65536 / (output_scale * INT16_MAX - output_scale * INT16_MIN);
    double samples[2 * SEGMENTS + 1];
    for (int i = 0; i < COUNT_OF(samples); i++) {
        int segment = i / 2;
        float place = segment < SEGMENTS ? first + (float)segment * step : last;
        float value = function(i % 2 ? place + step / 2 : place);
        samples[i] = (isnan(value) ? (float)outside * output_scale : value) * steps_per_unit;
    }
    return interpolate(g, x, samples);
}

/* floor(log2(x)), for an x that is known to lie from 2^least to 2^least * terms. */
static Node *exponent_of_sum(Graph *g, Node *x, int least, int64_t terms)
{
    Node *exponent = word(g, least);
    for (int bit = least + 1; bit < 31 && INT64_C(1) << (bit - least) <= terms; bit++)
        exponent = op_add(g, exponent, op_cast(g, op_binary(g, S_LE, word(g, 1 << bit), x), I32));
    return exponent;
}

/* How far each element lies below the largest of its line. */
static Node *below_largest(Graph *g, Node *x)
{
    return op_sub(g, op_cast(g, op_reduce(g, S_MAX, x, INTS(x->type.rank - 1)), I32), op_cast(g, x, I32));
}

Node *op_int16_softmax(Graph *g, Node *x, double scale)
{
    const double span = 10; /* exp(-10) counts as nothing */
    double exponentials[2 * SEGMENTS + 1];
    double reciprocals[2 * SEGMENTS + 1];
    for (int i = 0; i < COUNT_OF(exponentials); i++) {
        exponentials[i] = 32768 * exp(span * (i / (2.0 * SEGMENTS) - 1));
        reciprocals[i] = 32768 / (1 + i / (2.0 * SEGMENTS));
    }
    /* The tables' ranges, -10 to 0 and 1 to 2, are spread over all of int16. */
    double to_table = scale / (span / UINT16_MAX);
    Node *below = with_word(g, S_MIN, below_largest(g, x), fmin(ceil(UINT16_MAX / to_table), UINT16_MAX));
    Node *place = op_rescale(g, op_unary(g, S_NEG, below), op_number(g, F64, to_table), ROUND_FIXED_TWICE);
    Node *terms = interpolate(g, with_word(g, S_MAX, with_word(g, S_ADD, place, INT16_MAX), INT16_MIN), exponentials);

    Node *sum = op_reduce(g, S_ADD, terms, INTS(x->type.rank - 1));
    Node *exponent = exponent_of_sum(g, sum, 14, 2 * dim_max(dim_of(x, -1)));
    Node *fraction = with_word(g, S_SUB, op_binary(g, S_SHL, sum, op_sub(g, word(g, 30), exponent)), 1 << 30);
    place = with_word(g, S_ADD, op_rounding_shift(g, fraction, word(g, 14)), INT16_MIN);
    Node *reciprocal = interpolate(g, with_word(g, S_MIN, place, INT16_MAX), reciprocals);
    return op_rounding_shift(g, op_mul(g, terms, reciprocal), exponent);
}

/* S_SCALE_TWICE, while compiling. Every step is exact in 64 bits. */
static int64_t scale_twice(int64_t x, int64_t multiplier, int shift)
{
    int64_t product = (x * multiplier + (1 << 30)) >> 31;
    return llround(ldexp((double)product, -shift));
}

static int64_t q31(double value)
{
    return llround(ldexp(value, 31));
}

/* exp(x) in Q0.31 for x <= 0 in Q5.26, by gemmlowp's method: a Taylor series around -1/8 for the part of x within a
 * quarter, times a constant for each higher bit. */
static int64_t negative_exp(int64_t x)
{
    enum { QUARTER_BIT = 24, QUARTER = 1 << QUARTER_BIT };
    if (x == 0)
        return INT32_MAX;
    int64_t near = (x & (QUARTER - 1)) - QUARTER;
    int64_t t = near * 32 + q31(0.125);
    int64_t square = scale_twice(t, t, 0);
    int64_t cubic = scale_twice(square, square, 2) + scale_twice(square, t, 0);
    int64_t series = t + llround((double)(scale_twice(cubic, q31(1.0 / 3), 0) + square) / 2);
    int64_t y = q31(exp(-0.125)) + scale_twice(series, q31(exp(-0.125)), 0);
    for (int bit = QUARTER_BIT; bit < 31; bit++)
        if ((near - x) >> bit & 1)
            y = scale_twice(y, q31(exp(-ldexp(1, bit - 26))), 0);
    return y;
}

/* exp(-i * scale) for each byte i. Where the exponent might not fit Q5.26, it is 0. */
static Node *byte_exponentials(Graph *g, double scale)
{
    FixedMultiplier m = fixed_multiplier(fmax(1, fmin(ldexp(scale, 26), INT32_MAX)));
    int left = (int)-m.shift;
    Tensor table = tensor_new(g->arena, type_new(I32, INTS(256)));
    for (int64_t i = 0; i < 256 && i << left <= 31 << 26; i++)
        tensor_set(&table, i, (Scalar){.i = negative_exp(scale_twice(-(i << left), m.fraction, 0))});
    return graph_constant(g, "table", table);
}

/* 1 / (2d) in Q0.31 for d from 1/2 to 1 in Q0.31: three steps of Newton's method from the line 48/17 - 32/17 d. The
 * estimate is Q2.29. */
static Node *half_reciprocal(Graph *g, Node *d)
{
    Node *none = word(g, 0);
    Node *estimate =
        with_word(g, S_ADD, op_scale_twice(g, word(g, round(-0x1p29 * 32 / 17)), d, none), round(0x1p29 * 48 / 17));
    for (int i = 0; i < 3; i++) {
        Node *error = op_sub(g, word(g, 0x1p29), op_scale_twice(g, estimate, d, none));
        estimate = op_add(g, estimate, with_word(g, S_MUL, op_scale_twice(g, error, estimate, none), 4));
    }
    return op_select(g, with_word(g, S_LT, estimate, 0x1p30), with_word(g, S_MUL, estimate, 2), word(g, INT32_MAX));
}

Node *op_byte_softmax(Graph *g, Node *x, double scale, int bits)
{
    enum { SUM_FRACTION = 19 }; /* the sum is Q12.19 */
    Node *table = byte_exponentials(g, scale);
    Node *terms = op_gather(g, table, op_cast(g, below_largest(g, x), U8), 0);
    Node *coarse = op_rounding_shift(g, with_word(g, S_SHR, terms, 1), word(g, 30 - SUM_FRACTION));
    Node *sum = op_reduce(g, S_ADD, coarse, INTS(x->type.rank - 1));
    Node *exponent = exponent_of_sum(g, sum, SUM_FRACTION, dim_max(dim_of(x, -1)));
    Node *reciprocal = half_reciprocal(g, op_binary(g, S_SHL, sum, op_sub(g, word(g, 30), exponent)));
    /* A shift by 32 or more would leave nothing. */
    Node *shift = with_word(g, S_ADD, exponent, 31 - SUM_FRACTION - bits);
    reciprocal = op_select(g, with_word(g, S_LT, shift, 32), reciprocal, word(g, 0));
    return op_scale_twice(g, terms, reciprocal, with_word(g, S_MIN, shift, 31));
}
