/* What a convolution or a product absorbs, and what it must leave. */
#include "graphs.h"

#define IMAGE(lines) OF("f32[1,5,5,2]", "%w = constant f32[3,3,3,2]\n" lines)
#define WINDOW " strides=[1,1] dilations=[1,1] spread=[1,1] group=1 "
#define UNPADDED WINDOW "before=[0,0] after=[0,0]\n"
#define CONV_THEN(constant, lines) IMAGE("%0 = conv %x, %w" UNPADDED "%c = constant " constant "\n" lines)

static void a_batch_norm_goes_into_the_weights(void **state)
{
    assert_rewrites("absorb",
                    CONV_THEN("f32[3]", "%d = constant f32[1,1,1,3]\n %1 = mul %0, %c\n %2 = add %1, %d\n return %2"),
                    IMAGE("%b = constant f32[3]\n %0 = conv %x, %w, %b" UNPADDED "return %0"));
    assert_rewrites("absorb",
                    OF("f32[4,2]",
                       "%w = constant f32[2,2] {1, 2, 3, 4}\n %b = constant f32[2] {1, 1}\n"
                       "%c = constant f32[2] {10, 100}\n %0 = matmul %x, %w, %b\n %1 = mul %0, %c\n return %1"),
                    OF("f32[4,2]", "%w = constant f32[2,2] {10, 200, 30, 400}\n %b = constant f32[2] {10, 100}\n"
                                   "%0 = matmul %x, %w, %b\n return %0"));
}

static void a_value_that_others_see_stays(void **state)
{
    assert_keeps("absorb", CONV_THEN("f32[3]", "%1 = mul %0, %c\n return %1, %0"));
    assert_keeps("absorb", CONV_THEN("f32[3]", "%1 = add %0, %c\n %2 = sub %1, %0\n return %2"));
    assert_keeps("absorb", CONV_THEN("f32[3]", "%1 = mul %0, %c\n return %1, %w"));
}

static void only_finite_constants_per_channel_are_absorbed(void **state)
{
    assert_keeps("absorb", CONV_THEN("f32[3,1]", "%1 = mul %0, %c\n return %1"));
    assert_keeps("absorb", CONV_THEN("f32[1,1,1,1,3]", "%1 = add %0, %c\n return %1"));
    assert_keeps("absorb", CONV_THEN("f32[3] {1, inf, 2}", "%1 = mul %0, %c\n return %1"));
    assert_keeps("absorb", OF("f32[2,2]", "%c = constant f32[2]\n %0 = matmul %x, %x\n %1 = mul %0, %c\n return %1"));
}

#define PADDED(pads, window) IMAGE("%0 = pad %x " pads "\n %1 = conv %0, %w" window "return %1")

static void zero_padding_goes_into_the_window(void **state)
{
    assert_rewrites("absorb", PADDED("before=[0,1,0,0] after=[0,0,2,0]", WINDOW "before=[1,1] after=[0,0]\n"),
                    IMAGE("%0 = conv %x, %w" WINDOW "before=[2,1] after=[0,2]\n return %0"));
    assert_keeps("absorb", PADDED("before=[0,1,1,0] after=[0,1,1,0] value=1", UNPADDED));
    assert_keeps("absorb", PADDED("before=[1,0,0,0] after=[0,0,0,0]", UNPADDED));
    assert_keeps("absorb",
                 PADDED("before=[0,1,1,0] after=[0,0,0,0]", WINDOW "spread=[2,2] before=[0,0] after=[0,0]\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(a_batch_norm_goes_into_the_weights),
        ARENA_TEST(a_value_that_others_see_stays),
        ARENA_TEST(only_finite_constants_per_channel_are_absorbed),
        ARENA_TEST(zero_padding_goes_into_the_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
