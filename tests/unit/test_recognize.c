/* The spelled-out forms of GELU, Mish, the normalisations and softmax, and near misses that must stay as they are. */
#include "graphs.h"

#define NUMBERS "%half = constant f32[] {0.5}\n %one = constant f32[] {1}\n %root = constant f32[] {1.4142135}\n"

static void gelu_is_found_however_it_is_bracketed(void **state)
{
    const char *whole = OF("f32[9]", "%0 = gelu %x\n return %0");
    assert_rewrites("recognize",
                    OF("f32[9]", NUMBERS "%0 = div %x, %root\n %1 = erf %0\n %2 = add %1, %one\n %3 = mul %x, %2\n"
                                         "%4 = mul %3, %half\n return %4"),
                    whole);
    assert_rewrites("recognize",
                    OF("f32[9]", NUMBERS "%r = constant f32[] {0.70710678}\n %0 = mul %x, %r\n %1 = erf %0\n"
                                         "%2 = add %1, %one\n %3 = mul %2, %half\n %4 = mul %x, %3\n return %4"),
                    whole);
    assert_rewrites("recognize",
                    OF("f32[9]", NUMBERS "%a = constant f32[] {0.044715}\n %b = constant f32[] {0.7978846}\n"
                                         "%0 = mul %x, %x\n %1 = mul %0, %x\n %2 = mul %1, %a\n %3 = add %x, %2\n"
                                         "%4 = mul %3, %b\n %5 = tanh %4\n %6 = add %5, %one\n %7 = mul %x, %half\n"
                                         "%8 = mul %7, %6\n return %8"),
                    OF("f32[9]", "%0 = gelu_tanh %x\n return %0"));
    assert_keeps("recognize", OF("f32[9]", "%half = constant f32[] {0.5}\n %one = constant f32[] {1}\n %1 = erf %x\n"
                                           "%2 = add %1, %one\n %3 = mul %x, %2\n %4 = mul %3, %half\n return %4"));
}

static void mish_is_found(void **state)
{
    assert_rewrites("recognize", OF("f32[9]", "%0 = softplus %x\n %1 = tanh %0\n %2 = mul %1, %x\n return %2"),
                    OF("f32[9]", "%0 = mish %x\n return %0"));
    assert_keeps("recognize", OF("f32[9]", "%0 = softplus %x\n %1 = tanh %0\n %2 = mul %0, %1\n return %2"));
}

#define SPREAD(d, axes)                                                                                                \
    "%tiny = constant f32[] {0.25}\n %sq = mul " d ", " d "\n %var = reduce %sq scalar=add mean=true axes=" axes "\n"  \
    "%sum = add %var, %tiny\n %spread = sqrt %sum\n"

static void normalizations_are_found_on_the_last_axes(void **state)
{
    assert_rewrites("recognize",
                    OF("f32[3,7]", "%m = reduce %x scalar=add mean=true axes=[1]\n %d = sub %x, %m\n" SPREAD(
                                       "%d", "[1]") "%0 = div %d, %spread\n return %0"),
                    OF("f32[3,7]", "%0 = normalize %x epsilon=0.25 mean=true\n return %0"));
    assert_rewrites("recognize",
                    OF("f32[2,3,7]", SPREAD("%x", "[1,2]") "%one = constant f32[] {1}\n %0 = div %one, %spread\n"
                                                           "%1 = mul %x, %0\n return %1"),
                    OF("f32[2,3,7]", "%0 = reshape %x shape=[2,21]\n %1 = normalize %0 epsilon=0.25\n"
                                     "%2 = reshape %1 shape=[2,3,7]\n return %2"));
    assert_keeps("recognize", OF("f32[3,7]", SPREAD("%x", "[0]") "%0 = div %x, %spread\n return %0"));
}

static void softmax_is_found(void **state)
{
    assert_rewrites("recognize",
                    OF("f32[3,7]", "%m = reduce %x scalar=max axes=[0]\n %d = sub %x, %m\n %e = exp %d\n"
                                   "%s = reduce %e scalar=add axes=[0]\n %0 = div %e, %s\n return %0"),
                    OF("f32[3,7]", "%0 = softmax %x\n return %0"));
    assert_keeps("recognize", OF("f32[3,7]", "%m = reduce %x scalar=max axes=[1]\n %d = sub %x, %m\n %e = exp %d\n"
                                             "%s = reduce %e scalar=add axes=[0]\n %0 = div %e, %s\n return %0"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(gelu_is_found_however_it_is_bracketed),
        ARENA_TEST(mish_is_found),
        ARENA_TEST(normalizations_are_found_on_the_last_axes),
        ARENA_TEST(softmax_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
