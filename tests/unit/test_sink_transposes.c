/* Each rule of sink-transposes, with where it must not apply. */
#include "graphs.h"

/* %t is %x with its last axis moved to the front: f32[5,2,3]. */
#define ABOVE(lines) OF("f32[2,3,5]", "%t = transpose %x perm=[2,0,1]\n" lines "\n return %y")
#define BELOW(lines) OF("f32[2,3,5]", lines "\n %t = transpose %y perm=[2,0,1]\n return %t")

static void axes_follow_the_transpose(void **state)
{
    static const char *const pairs[][2] = {
        {ABOVE("%y = exp %t"), BELOW("%y = exp %x")},
        {ABOVE("%y = concat %t, %t axis=1"), BELOW("%y = concat %x, %x")},
        {ABOVE("%y = softmax %t"), BELOW("%y = softmax %x axis=2")},
        {ABOVE("%y = prefix %t scalar=add axis=2"), BELOW("%y = prefix %x scalar=add axis=1")},
        {ABOVE("%y = argreduce %t scalar=max axis=1"), BELOW("%y = argreduce %x scalar=max")},
        {ABOVE("%y = reduce %t scalar=add axes=[0,2]"), BELOW("%y = reduce %x scalar=add axes=[1,2]")},
        {ABOVE("%y = pad %t before=[1,0,2] after=[0,3,0] value=7"),
         BELOW("%y = pad %x before=[0,2,1] after=[3,0,0] value=7")},
        {ABOVE("%y = slice %t shape=[2,1,3] starts=[4,1,0] strides=[-2,1,1]"),
         BELOW("%y = slice %x shape=[1,3,2] starts=[1,0,4] strides=[1,1,-2]")},
        {ABOVE("%i = constant i64[3] {4, 0, 1}\n %y = gather %t, %i"),
         BELOW("%i = constant i64[3] {4, 0, 1}\n %y = gather %x, %i axis=2")},
        {ABOVE("%i = constant i32[9,2]\n %w = constant f32[9,2]\n %y = resample %t, %i, %w"),
         BELOW("%i = constant i32[9,2]\n %w = constant f32[9,2]\n %y = resample %x, %i, %w axis=2")},
    };
    for (int i = 0; i < COUNT_OF(pairs); i++)
        assert_rewrites("sink-transposes", pairs[i][0], pairs[i][1]);
}

static void some_operations_stop_it(void **state)
{
    assert_keeps("sink-transposes", ABOVE("%y = softmax %t axis=2"));
    assert_keeps("sink-transposes", ABOVE("%y = normalize %t epsilon=0.001"));
    assert_keeps("sink-transposes", ABOVE("%i = constant i64[2,2]\n %y = gather %t, %i"));
    assert_keeps("sink-transposes", ABOVE("%w = constant f32[3,4]\n %y = matmul %t, %w"));
    assert_rewrites("sink-transposes",
                    OF("f32[2,3,5]", "%0 = transpose %x perm=[1,0,2]\n %1 = normalize %0 epsilon=0.001\n return %1"),
                    OF("f32[2,3,5]", "%0 = normalize %x epsilon=0.001\n %1 = transpose %0 perm=[1,0,2]\n return %1"));
}

static void transposes_cancel(void **state)
{
    assert_rewrites("sink-transposes", ABOVE("%0 = exp %t\n %1 = add %0, %t\n %y = transpose %1 perm=[1,2,0]"),
                    OF("f32[2,3,5]", "%0 = exp %x\n %1 = add %0, %x\n return %1"));
}

static void other_operands_are_turned_if_that_is_free(void **state)
{
    assert_rewrites("sink-transposes", ABOVE("%c = constant f32[5,1,1]\n %y = mul %t, %c"),
                    BELOW("%c = constant f32[5,1,1]\n %0 = transpose %c perm=[1,2,0]\n %y = mul %x, %0"));
#define PAIR(type, lines) "graph(%x: f32[2,3], %y: " type ") {\n" lines "\n return %1\n}"
    assert_rewrites("sink-transposes", PAIR("f32[2]", "%0 = transpose %x perm=[1,0]\n %1 = add %0, %y"),
                    PAIR("f32[2]", "%r = reshape %y shape=[2,1]\n %0 = add %x, %r\n %1 = transpose %0 perm=[1,0]"));
    assert_keeps("sink-transposes", PAIR("f32[3,2]", "%0 = transpose %x perm=[1,0]\n %1 = add %0, %y"));
}

static void reshapes_pass_whole_groups_of_axes(void **state)
{
    assert_rewrites("sink-transposes", ABOVE("%y = reshape %t shape=[5,6]"),
                    OF("f32[2,3,5]", "%0 = reshape %x shape=[6,5]\n %1 = transpose %0 perm=[1,0]\n return %1"));
    assert_keeps("sink-transposes", ABOVE("%y = reshape %t shape=[30]"));
    assert_keeps("sink-transposes", ABOVE("%y = reshape %t shape=[3,10]"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(axes_follow_the_transpose),
        ARENA_TEST(some_operations_stop_it),
        ARENA_TEST(transposes_cancel),
        ARENA_TEST(other_operands_are_turned_if_that_is_free),
        ARENA_TEST(reshapes_pass_whole_groups_of_axes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
