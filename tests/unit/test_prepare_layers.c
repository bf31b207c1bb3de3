/* The passes that shape layers for the tuned kernels: prepare-layers and chain. */
#include "graphs.h"

#define UNIT_WINDOW " strides=[1,1] dilations=[1,1] spread=[1,1] group=1"

static void few_channels_are_padded_first(void **state)
{
    assert_rewrites("prepare-layers",
                    OF("f32[1,3,5,6]", "%w = constant f32[4,3,3,3]\n %0 = transpose %x perm=[0,2,3,1]\n"
                                       "%1 = conv %0, %w before=[1,-1] after=[0,2]" UNIT_WINDOW "\n return %1"),
                    OF("f32[1,3,5,6]", "%w = constant f32[4,3,3,3]\n %0 = pad %x before=[0,0,1,0] after=[0,0,0,2]\n"
                                       "%1 = transpose %0 perm=[0,2,3,1]\n"
                                       "%2 = conv %1, %w before=[0,-1] after=[0,0]" UNIT_WINDOW "\n return %2"));
    assert_keeps("prepare-layers",
                 OF("f32[1,4,4,16]", "%w = constant f32[2,3,3,16]\n"
                                     "%0 = conv %x, %w before=[1,1] after=[1,1]" UNIT_WINDOW "\n return %0"));
}

#define SPREAD " before=[3] after=[3] strides=[1] dilations=[1] spread=[2] group=1\n return %0"

static void the_phases_of_a_few_filters_become_filters(void **state)
{
    assert_rewrites("prepare-layers", OF("f32[1,3,8]", "%w = constant f32[1,4,8]\n %0 = conv %x, %w" SPREAD),
                    OF("f32[1,3,8]",
                       "%w = constant f32[2,2,8]\n"
                       "%0 = conv %x, %w before=[1] after=[1] strides=[1] dilations=[1] spread=[1] group=1\n"
                       "%1 = reshape %0 shape=[1,4,2,1]\n %2 = reshape %1 shape=[1,8,1]\n return %2"));
    assert_keeps("prepare-layers", OF("f32[1,3,8]", "%w = constant f32[16,4,8]\n %0 = conv %x, %w" SPREAD));
    assert_keeps("prepare-layers", OF("f32[1,3,8]", "%w = constant f32[1,5,8]\n %0 = conv %x, %w" SPREAD));
}

static void products_take_their_best_form(void **state)
{
    assert_rewrites("prepare-layers", OF("f16[2,9]", "%w = constant f16[9,4]\n %0 = matmul %x, %w\n return %0"),
                    OF("f16[2,9]", "%w = constant f32[9,4]\n %0 = cast %x elem=f32\n %1 = matmul %0, %w\n"
                                   "%2 = cast %1 elem=f16\n return %2"));
    assert_rewrites("prepare-layers", OF("f32[3,9,2]", "%w = constant f32[20,9]\n %0 = matmul %w, %x\n return %0"),
                    OF("f32[3,9,2]", "%w = constant f32[9,20]\n %0 = transpose %x perm=[0,2,1]\n %1 = matmul %0, %w\n"
                                     "%2 = transpose %1 perm=[0,2,1]\n return %2"));
    assert_rewrites("prepare-layers",
                    OF("f32[4,4]", "%c = constant f32[] {0.25}\n %0 = mul %x, %c\n %1 = transpose %0 perm=[1,0]\n"
                                   "%2 = matmul %1, %x\n return %2"),
                    OF("f32[4,4]", "%c = constant f32[] {0.25}\n %0 = transpose %x perm=[1,0]\n %1 = matmul %0, %x\n"
                                   "%2 = mul %1, %c\n return %2"));
}

static void the_longest_run_of_axes_is_reduced_first(void **state)
{
    assert_rewrites("prepare-layers", OF("f32[2,3,4,5]", "%0 = reduce %x scalar=add axes=[0,1,3]\n return %0"),
                    OF("f32[2,3,4,5]", "%0 = reduce %x scalar=add axes=[0,1]\n"
                                       "%1 = reduce %0 scalar=add axes=[0,1,3]\n return %1"));
    assert_keeps("prepare-layers", OF("f32[2,3,4]", "%0 = reduce %x scalar=add axes=[1,2]\n return %0"));
    assert_keeps("prepare-layers", OF("f32[1,3,4]", "%0 = reduce %x scalar=add axes=[0,2]\n return %0"));
}

#define ATTENTION(returned)                                                                                            \
    "graph(%q: f32[2,5,4], %k: f32[2,4,6], %v: f32[2,6,3]) {\n %0 = matmul %q, %k\n %1 = softmax %0 axis=2\n"          \
    "%2 = matmul %1, %v\n return " returned "\n}"

static void only_results_that_nothing_else_reads_are_passed_on(void **state)
{
    Graph *g = parsed(*state, ATTENTION("%2"));
    assert_true(run_graph_pass(g, "chain"));
    assert_int_equal(g->outputs.at[0]->attrs.count, 3);
    assert_same_results(g, parsed(*state, ATTENTION("%2")));
    assert_keeps("chain", ATTENTION("%2, %1"));
    assert_keeps("chain",
                 OF("f32[4,4]", "%0 = matmul %x, %x\n %1 = softmax %0 axis=1\n %2 = matmul %x, %1\n return %2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(few_channels_are_padded_first),
        ARENA_TEST(the_phases_of_a_few_filters_become_filters),
        ARENA_TEST(the_longest_run_of_axes_is_reduced_first),
        ARENA_TEST(products_take_their_best_form),
        ARENA_TEST(only_results_that_nothing_else_reads_are_passed_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
