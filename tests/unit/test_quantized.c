/* Fixed-point rescaling against its definition in 64 bits, and the checks of the integer builders. */
#include <math.h>

#include "graphs.h"
#include "ir/quant/convert_ops.h"
#include "ir/quant/integer_ops.h"

static const Backend backends[] = {BACKEND_INTERPRETER, BACKEND_CPU, BACKEND_C};
static const double multipliers[] = {0.5, 0.25, 0.75, 1, 1.5, 3.25, 0.0009765625, 0.00123, 0.99999999999, 1e-9, 0};
static const int32_t sums[] = {0, 1, -1, 2, -2, 3, -3, 5, -5, 6, -6, 512, -512, 1536, -1536, 123456789, -123456789};

static int64_t floor_shift(int64_t x, int bits)
{
    return x >= 0 ? x >> bits : ~(~x >> bits);
}

static int64_t rescaled(int64_t x, double real, Rounding rounding)
{
    int exponent = 0;
    int64_t fraction = llround(frexp(real, &exponent) * 0x1p31);
    if (fraction == INT64_C(1) << 31) {
        fraction /= 2;
        exponent++;
    }
    if (rounding == ROUND_FIXED_ONCE || exponent >= 0)
        return floor_shift(x * fraction + (INT64_C(1) << (30 - exponent)), 31 - exponent);
    int64_t high = floor_shift(x * fraction + (1 << 30), 31);
    return llround(ldexp((double)high, exponent));
}

static void check_rescaling(Arena *arena, Rounding rounding, Backend backend)
{
    Error err = {0};
    Graph *g = graph_new(arena, &err);
    Tensor reals = tensor_new(arena, type_new(F64, INTS(COUNT_OF(multipliers))));
    memcpy(reals.blob->data, multipliers, sizeof multipliers);
    Tensor x = tensor_new(arena, type_new(I32, INTS(COUNT_OF(sums), 1)));
    memcpy(x.blob->data, sums, sizeof sums);
    Node *input = graph_input(g, "x", x.type);
    graph_output(g, "y", op_rescale(g, input, graph_constant(g, NULL, reals), rounding));
    const Tensor *y = run_module(compiled(g, backend == BACKEND_INTERPRETER ? OPT_NONE : OPT_SPEED), backend, &x);
    for (int i = 0; i < COUNT_OF(sums); i++)
        for (int j = 0; j < COUNT_OF(multipliers); j++)
            assert_int_equal(tensor_get(y, i * COUNT_OF(multipliers) + j).i,
                             rescaled(sums[i], multipliers[j], rounding));
}

static void rescaling(void **state)
{
    Arena *arena = *state;
    assert_int_equal(rescaled(5, 0.25, ROUND_FIXED_TWICE), 2); /* 2.5 becomes 3, and then 1.5 becomes 2 */
    assert_int_equal(rescaled(5, 0.25, ROUND_FIXED_ONCE), 1);
    assert_int_equal(rescaled(-6, 0.25, ROUND_FIXED_TWICE), -2);
    assert_int_equal(rescaled(-6, 0.25, ROUND_FIXED_ONCE), -1);
    for (int i = 0; i < COUNT_OF(backends); i++) {
        check_rescaling(arena, ROUND_FIXED_TWICE, backends[i]);
        check_rescaling(arena, ROUND_FIXED_ONCE, backends[i]);
    }
}

/* The tuned kernel's dot products, interpreted, against the plain nest. */
static void interpreted_dot_product(void **state)
{
    Arena *arena = *state;
    const char *text = "graph(%x: u8[7,33], %w: i8[33,19]) {\n %0 = matmul %x, %w\n return %0\n}";
    const Tensor *plain = run_module(compiled(parsed(arena, text), OPT_NONE), BACKEND_INTERPRETER, NULL);
    const Tensor *tuned = run_module(compiled(parsed(arena, text), OPT_SPEED), BACKEND_INTERPRETER, NULL);
    assert_memory_equal(plain->blob->data, tuned->blob->data, 7 * 19 * sizeof(int32_t));
}

static void refusals(void **state)
{
    Arena *arena = *state;
    Error err = {0};
    Graph *g = graph_new(arena, &err);
    Node *sum = graph_input(g, "sum", type_new(I32, INTS(2, 2)));
    op_rescale(g, sum, op_number(g, F64, -1), ROUND_FIXED_TWICE);
    assert_error(&err, "out of range for fixed-point");
    op_integer_matmul(g, sum, NULL, sum, NULL, NULL);
    assert_error(&err, "not both of type int8 or uint8");
    Node *scale = op_number(g, F32, 1);
    op_dequantize(g, sum, scale, op_number(g, I8, 0));
    assert_error(&err, "cannot dequantize");
    Node *image = graph_input(g, "image", type_new(F32, INTS(1, 2, 2)));
    op_weight_only_conv(g, image, op_splat(g, I8, INTS(3, 1, 2), 1), scale, (Attrs){0});
    assert_error(&err, "cannot convolve");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(rescaling),
        ARENA_TEST(interpreted_dot_product),
        ARENA_TEST(refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
