/* Every code of every storage type, against the definitions of the formats. */
#include <math.h>

#include "ir/tensor.h"

#include "unit.h"

typedef struct Format {
    Elem elem;
    int mantissa, bias;
    enum { IEEE, LAST_IS_NAN, MINUS_ZERO_IS_NAN, ALL_FINITE } specials;
    double largest;
} Format;

static const Format formats[] = {
    {F16, 10, 15, IEEE, 65504},         {BF16, 7, 127, IEEE, 0x1.fep127},
    {F8E4M3FN, 3, 7, LAST_IS_NAN, 448}, {F8E4M3FNUZ, 3, 8, MINUS_ZERO_IS_NAN, 240},
    {F8E5M2, 2, 15, IEEE, 57344},       {F8E5M2FNUZ, 2, 16, MINUS_ZERO_IS_NAN, 57344},
    {F4E2M1, 1, 1, ALL_FINITE, 6},
};

/* What a code without its sign would stand for, if no code were special. */
static double magnitude(const Format *f, int code)
{
    int exponent = code >> f->mantissa, fraction = code % (1 << f->mantissa);
    return ldexp(exponent ? fraction + (1 << f->mantissa) : 2 * fraction, exponent - f->bias - f->mantissa);
}

static double meaning(const Format *f, int code)
{
    int sign = 1 << (elem_bits(f->elem) - 1);
    double size = magnitude(f, code % sign);
    if (size > f->largest)
        size = f->specials == IEEE && code % (1 << f->mantissa) == 0 ? INFINITY : NAN;
    return f->specials == MINUS_ZERO_IS_NAN && code == sign ? NAN : code >= sign ? -size : size;
}

/* Packed from the low bits of each byte. */
static Tensor all_codes(Arena *arena, Elem elem)
{
    int bits = elem_bits(elem);
    Tensor codes = tensor_new(arena, type_new(elem, INTS(1 << bits)));
    for (int code = 0; code < 1 << bits; code++)
        for (int bit = 0; bit < bits; bit++)
            codes.blob->data[(code * bits + bit) / 8] |= (code >> bit & 1) << (code * bits + bit) % 8;
    return codes;
}

static void assert_same_float(Elem elem, double from, double actual, double expected)
{
    if (isnan(expected) ? !isnan(actual) : actual != expected || !signbit(actual) != !signbit(expected))
        fail_msg("%s: %.9g gives %.9g, not %.9g", elem_name(elem), from, actual, expected);
}

static void every_float_code_decodes(void **state)
{
    for (const Format *f = formats; f < formats + COUNT_OF(formats); f++) {
        Tensor codes = all_codes(*state, f->elem);
        Tensor values = tensor_widen(*state, &codes);
        for (int code = 0; code < type_fixed_count(&codes.type); code++)
            assert_same_float(f->elem, code, tensor_get(&values, code).f, meaning(f, code));
    }
}

typedef LIST(double) Doubles;

static void expect(Arena *arena, const Format *f, Doubles *pairs, double from, double to)
{
    if (to > f->largest)
        to = f->specials == IEEE ? INFINITY : f->specials == ALL_FINITE ? f->largest : NAN;
    const double both_signs[] = {from, to, -from, to == 0 && f->specials == MINUS_ZERO_IS_NAN ? 0 : -to};
    for (int i = 0; i < COUNT_OF(both_signs); i++)
        PUSH(arena, *pairs, both_signs[i]);
}

/* Each value, and each tie with the floats on both sides of it. */
static void floats_round_to_nearest_even(void **state)
{
    for (const Format *f = formats; f < formats + COUNT_OF(formats); f++) {
        Doubles pairs = {0};
        expect(*state, f, &pairs, INFINITY, INFINITY);
        if (f->specials != ALL_FINITE)
            expect(*state, f, &pairs, NAN, NAN);
        for (int code = 0; magnitude(f, code) <= f->largest; code++) {
            double low = magnitude(f, code), high = magnitude(f, code + 1);
            float tie = (float)((low + high) / 2);
            expect(*state, f, &pairs, low, low);
            expect(*state, f, &pairs, nextafterf(tie, 0), low);
            expect(*state, f, &pairs, tie, code % 2 ? high : low);
            expect(*state, f, &pairs, nextafterf(tie, INFINITY), high);
        }
        Tensor wide = tensor_new(*state, type_new(F32, INTS(pairs.len / 2)));
        for (int i = 0; i < pairs.len; i += 2)
            tensor_set(&wide, i / 2, (Scalar){.f = pairs.at[i]});
        Tensor narrow = tensor_cast(*state, &wide, f->elem);
        Tensor back = tensor_widen(*state, &narrow);
        for (int i = 0; i < pairs.len; i += 2)
            assert_same_float(f->elem, pairs.at[i], tensor_get(&back, i / 2).f, pairs.at[i + 1]);
    }
}

static void a_scale_is_a_power_of_two(void **state)
{
    Tensor codes = all_codes(*state, F8E8M0);
    Tensor values = tensor_widen(*state, &codes);
    for (int code = 0; code < 256; code++)
        assert_same_float(F8E8M0, code, tensor_get(&values, code).f, code == 255 ? NAN : ldexp(1, code - 127));
    assert_memory_equal(tensor_cast(*state, &values, F8E8M0).blob->data, codes.blob->data, 256);
}

static void packed_integers_are_twos_complement(void **state)
{
    static const Elem elems[] = {I4, U4, I2, U2};
    for (int i = 0; i < COUNT_OF(elems); i++) {
        Tensor codes = all_codes(*state, elems[i]);
        Tensor values = tensor_cast(*state, &codes, I32);
        int64_t count = type_fixed_count(&codes.type);
        for (int code = 0; code < count; code++)
            assert_int_equal(tensor_get(&values, code).i,
                             is_signed(elems[i]) && code >= count / 2 ? code - count : code);
        assert_memory_equal(tensor_cast(*state, &values, elems[i]).blob->data, codes.blob->data, codes.blob->size);
    }
}

static void any_byte_but_zero_is_true(void **state)
{
    Tensor codes = all_codes(*state, BOOL);
    Tensor values = tensor_cast(*state, &codes, I32);
    for (int code = 0; code < 256; code++)
        assert_int_equal(tensor_get(&values, code).i, code != 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(every_float_code_decodes),  ARENA_TEST(floats_round_to_nearest_even),
        ARENA_TEST(a_scale_is_a_power_of_two), ARENA_TEST(packed_integers_are_twos_complement),
        ARENA_TEST(any_byte_but_zero_is_true),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
