/* Which nodes become one kernel. */
#include "graphs.h"

static void a_chain_of_maps_is_one_kernel(void **state)
{
    assert_rewrites(
        "fuse", OF("f32[7]", "%c = constant f32[] {2}\n %0 = exp %x\n %1 = mul %0, %c\n %2 = add %1, %0\n return %2"),
        OF("f32[7]", "%0 = fused %x graph(%x: f32[7]) {\n %c = splat elem=f32 value=2\n"
                     "%0 = exp %x\n %1 = mul %0, %c\n %2 = add %1, %0\n return %2\n}\n return %0"));
}

static void a_product_takes_its_residual_and_activation(void **state)
{
    assert_rewrites(
        "fuse",
        OF("f32[3,4]", "%w = constant f32[4,4]\n %0 = matmul %x, %w\n %1 = add %0, %x\n %2 = tanh %1\n return %2"),
        OF("f32[3,4]", "%w = constant f32[4,4]\n %0 = fused %x, %w graph(%x: f32[3,4], %w: f32[4,4]) {\n"
                       "%0 = matmul %x, %w\n %1 = add %0, %x\n %2 = tanh %1\n return %2\n}\n return %0"));
}

static void nothing_is_computed_twice(void **state)
{
    assert_keeps("fuse", OF("f32[7]", "%0 = exp %x\n %1 = neg %0\n return %0, %1"));
    assert_keeps("fuse", OF("f32[7]", "%0 = exp %x\n %1 = neg %0\n %2 = abs %0\n return %1, %2"));
    assert_keeps("fuse", "graph(%x: f32[7], %y: f32[3,7]) {\n %0 = exp %x\n %1 = add %0, %y\n return %1\n}");
}

static void a_kernel_has_one_anchor(void **state)
{
    assert_keeps("fuse", OF("f32[4,4]", "%0 = matmul %x, %x\n %1 = prefix %0 scalar=add\n return %1"));
    assert_rewrites("fuse",
                    OF("f32[4,4]", "%0 = matmul %x, %x\n %1 = prefix %x scalar=add\n %2 = add %0, %1\n return %2"),
                    OF("f32[4,4]", "%0 = matmul %x, %x\n %1 = fused %0, %x graph(%a: f32[4,4], %x: f32[4,4]) {\n"
                                   "%0 = prefix %x scalar=add\n %1 = add %a, %0\n return %1\n}\n return %1"));
}

static void a_reduction_takes_the_maps_that_no_other_kernel_can(void **state)
{
#define SQUARES "%0 = abs %x\n %1 = mul %0, %0\n %2 = reduce %1 scalar=add axes=[1]\n %3 = sqrt %2\n return %3"
    assert_rewrites("fuse", OF("f32[3,5]", SQUARES),
                    OF("f32[3,5]", "%0 = fused %x " OF("f32[3,5]", SQUARES) "\n return %0"));
    assert_rewrites(
        "fuse", OF("f32[4,4]", "%0 = matmul %x, %x\n %1 = abs %0\n %2 = reduce %1 scalar=add axes=[1]\n return %2"),
        OF("f32[4,4]",
           "%0 = fused %x " OF(
               "f32[4,4]",
               "%0 = matmul %x, %x\n %1 = abs %0\n return %1") "\n %1 = reduce %0 scalar=add axes=[1]\n return %1"));
    assert_keeps("fuse", OF("f32[3,5]", "%0 = abs %x\n %1 = reduce %0 scalar=add axes=[1]\n return %0, %1"));
    assert_keeps("fuse", OF("f32[3,4,5]", "%0 = abs %x\n %1 = reduce %0 scalar=add axes=[0,2]\n return %1"));
}

static void kernels_read_through_views(void **state)
{
    assert_rewrites("fuse", OF("f32[3,4]", "%0 = transpose %x perm=[1,0]\n %1 = matmul %x, %0\n return %1"),
                    OF("f32[3,4]", "%0 = fused %x graph(%x: f32[3,4]) {\n"
                                   "%0 = transpose %x perm=[1,0]\n %1 = matmul %x, %0\n return %1\n}\n return %0"));
#define VIEWS "%0 = transpose %x perm=[1,0]\n %1 = slice %0 shape=[2,3] starts=[1,0] strides=[2,1]\n return %1"
    assert_rewrites("fuse", OF("f32[3,4]", VIEWS),
                    OF("f32[3,4]", "%0 = fused %x " OF("f32[3,4]", VIEWS) "\n return %0"));
}

/* Such as the table of positions for a padding that is too long to fold. */
static void a_kernel_may_have_no_operands(void **state)
{
    Graph *graphs[2];
    for (int i = 0; i < COUNT_OF(graphs); i++) {
        Graph *g = graphs[i] = graph_new(*state, NEW(*state, Error));
        graph_output(g, "y", op_unary(g, S_NEG, op_iota(g, F32, 9)));
    }
    assert_true(run_graph_pass(graphs[0], "fuse"));
    assert_int_equal(graphs[0]->outputs.at[0]->op, OP_FUSED);
    assert_int_equal(graphs[0]->outputs.at[0]->in.len, 0);
    assert_same_results(graphs[0], graphs[1]);
}

static void a_long_chain_is_cut(void **state)
{
    Graph *graphs[2];
    for (int i = 0; i < COUNT_OF(graphs); i++) {
        Graph *g = graphs[i] = graph_new(*state, NEW(*state, Error));
        Node *x = graph_input(g, "x", type_new(F32, INTS(5)));
        for (int link = 0; link < 200; link++)
            x = op_unary(g, link % 2 ? S_NEG : S_SIN, x);
        graph_output(g, "y", x);
    }
    assert_true(run_graph_pass(graphs[0], "fuse"));
    assert_in_range(graphs[0]->nodes.len, 3, 10);
    assert_same_results(graphs[0], graphs[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(a_chain_of_maps_is_one_kernel), ARENA_TEST(a_product_takes_its_residual_and_activation),
        ARENA_TEST(nothing_is_computed_twice),     ARENA_TEST(a_kernel_has_one_anchor),
        ARENA_TEST(kernels_read_through_views),    ARENA_TEST(a_kernel_may_have_no_operands),
        ARENA_TEST(a_long_chain_is_cut),           ARENA_TEST(a_reduction_takes_the_maps_that_no_other_kernel_can),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
