/* The passes that clean a graph up: cse, fold and each rule of simplify, with where it must not apply. */
#include "graphs.h"

static void duplicates_merge(void **state)
{
    assert_rewrites("cse",
                    OF("f32[3]", "%a = constant f32[3] {1, 2, 3}\n %b = constant f32[3] {1, 2, 3}\n"
                                 "%0 = add %x, %a\n %1 = add %x, %b\n %dead = exp %x\n return %0, %1"),
                    OF("f32[3]", "%a = constant f32[3] {1, 2, 3}\n %0 = add %x, %a\n return %0, %0"));
    assert_keeps("cse", OF("f32[3,3]", "%0 = softmax %x\n %1 = softmax %x axis=1\n return %0, %1"));
    assert_keeps("cse", OF("f32[3]", "%0 = exp %x\n %1 = sub %x, %0\n %2 = sub %0, %x\n return %1, %2"));
    assert_keeps("cse", OF("f32[]", "%0 = constant f32[] {0}\n %1 = constant f32[] {-0}\n %2 = constant i32[] {0}\n"
                                    "return %0, %1, %2"));
    assert_keeps("cse", OF("f32[]", "%a = constant f32[99]\n %b = constant f32[99]\n return %a, %b"));
}

static void constants_fold(void **state)
{
    assert_rewrites("fold",
                    OF("f32[3]", "%0 = iota elem=f32 shape=[3]\n %1 = mul %0, %0\n %2 = add %x, %1\n return %2"),
                    OF("f32[3]", "%0 = constant f32[3] {0, 1, 4}\n %1 = add %x, %0\n return %1"));
    assert_keeps("fold", OF("f32[]", "%0 = constant f32[2] {1, 2}\n %1 = broadcast %0 shape=[40000,2]\n return %1"));
}

static void a_small_part_of_a_large_table_folds(void **state)
{
    assert_rewrites("fold",
                    OF("f32[]", "%0 = iota elem=f32 shape=[80000]\n %1 = mul %0, %0\n"
                                "%2 = slice %1 shape=[3] starts=[2] strides=[1]\n return %2"),
                    OF("f32[]", "%0 = constant f32[3] {4, 9, 16}\n return %0"));
    assert_keeps("fold", OF("f32[]", "%0 = iota elem=f32 shape=[80000]\n %1 = mul %0, %0\n"
                                     "%2 = slice %1 shape=[70000] starts=[2] strides=[1]\n return %2"));
    Graph *g = parsed(*state, "graph() {\n %0 = iota elem=f32 shape=[100000000]\n"
                              "%1 = slice %0 shape=[3] starts=[2] strides=[1]\n return %1\n}");
    assert_true(run_graph_pass(g, "fold"));
    assert_int_equal(g->outputs.at[0]->op, OP_SLICE);
}

static void an_index_out_of_range_is_left_to_the_run(void **state)
{
    Graph *g = parsed(*state, "graph() {\n %0 = constant f32[2] {1, 2}\n %1 = constant i64[] {2}\n"
                              "%2 = gather %0, %1\n return %2\n}");
    assert_true(run_graph_pass(g, "fold") && run_graph_pass(g, "simplify"));
    assert_int_equal(g->outputs.at[0]->op, OP_GATHER);
    assert_false(run_graph_pass(g, "unheard-of"));
    assert_error(g->err, "there is no graph pass");
}

static void movements_merge(void **state)
{
    assert_rewrites("simplify",
                    OF("f32[2,3,5]", "%0 = transpose %x perm=[1,0,2]\n %1 = transpose %0 perm=[0,2,1]\n return %1"),
                    OF("f32[2,3,5]", "%0 = transpose %x perm=[1,2,0]\n return %0"));
    assert_rewrites("simplify",
                    OF("f32[2,3]", "%0 = transpose %x perm=[1,0]\n %1 = transpose %0 perm=[1,0]\n return %0, %1"),
                    OF("f32[2,3]", "%0 = transpose %x perm=[1,0]\n return %0, %x"));
    assert_rewrites("simplify", OF("f32[2,6]", "%0 = reshape %x shape=[12]\n %1 = reshape %0 shape=[3,4]\n return %1"),
                    OF("f32[2,6]", "%0 = reshape %x shape=[3,4]\n return %0"));
    assert_rewrites("simplify",
                    OF("f32[20]", "%0 = slice %x shape=[9] starts=[18] strides=[-2]\n"
                                  "%1 = slice %0 shape=[3] starts=[1] strides=[3]\n return %1"),
                    OF("f32[20]", "%0 = slice %x shape=[3] starts=[16] strides=[-6]\n return %0"));
    assert_keeps("simplify", OF("f32[2,6]", "%0 = reshape %x shape=[3,4]\n %1 = transpose %0 perm=[1,0]\n"
                                            "%2 = slice %1 shape=[2,3] starts=[1,0] strides=[1,1]\n return %2"));
}

static void needless_movements_go(void **state)
{
    assert_rewrites("simplify", OF("f32[3]", "%0 = broadcast %x shape=[1,3]\n return %0"),
                    OF("f32[3]", "%0 = reshape %x shape=[1,3]\n return %0"));
    assert_keeps("simplify", OF("f32[3]", "%0 = broadcast %x shape=[2,3]\n return %0"));
    assert_rewrites("simplify", OF("f32[3]", "%0 = constant f32[0] {}\n %1 = concat %x, %0, %x\n return %1"),
                    OF("f32[3]", "%0 = concat %x, %x\n return %0"));
    assert_rewrites("unit-transposes", OF("f32[1,4,1,3]", "%0 = transpose %x perm=[1,2,3,0]\n return %0"),
                    OF("f32[1,4,1,3]", "%0 = reshape %x shape=[4,1,3,1]\n return %0"));
    assert_keeps("unit-transposes", OF("f32[1,4,1,3]", "%0 = transpose %x perm=[0,3,2,1]\n return %0"));
}

#define GATHER(indices) OF("f32[2,7]", "%i = constant " indices "\n %0 = gather %x, %i axis=1\n return %0")

static void even_gathers_become_slices(void **state)
{
    assert_rewrites("simplify", GATHER("i64[3] {-1, 4, 2}"),
                    OF("f32[2,7]", "%0 = slice %x shape=[2,3] starts=[0,6] strides=[1,-2]\n return %0"));
    assert_rewrites("simplify", GATHER("i32[] {3}"),
                    OF("f32[2,7]", "%0 = slice %x shape=[2,1] starts=[0,3] strides=[1,1]\n"
                                   "%1 = reshape %0 shape=[2]\n return %1"));
    assert_keeps("simplify", GATHER("i64[3] {0, 1, 3}"));
    assert_keeps("simplify", GATHER("i64[2] {1, 1}"));
}

#define WITH(constant, operation) OF("f32[3]", "%c = constant " constant "\n %0 = " operation "\n return %0")

static void identities_go(void **state)
{
    static const char *const graphs[] = {
        WITH("f32[] {0}", "add %x, %c"),   WITH("f32[] {0}", "add %c, %x"),    WITH("f32[] {0}", "sub %x, %c"),
        WITH("f32[] {1}", "mul %c, %x"),   WITH("f32[] {1}", "div %x, %c"),    WITH("f32[1] {1}", "pow %x, %c"),
        WITH("f32[] {inf}", "min %x, %c"), WITH("f32[] {-inf}", "max %x, %c"), WITH("f32[3] {1, 1, 1}", "mul %x, %c"),
    };
    for (int i = 0; i < COUNT_OF(graphs); i++)
        assert_rewrites("simplify", graphs[i], OF("f32[3]", "return %x"));
    assert_rewrites("simplify", WITH("f32[1,1] {0}", "add %x, %c"),
                    OF("f32[3]", "%0 = reshape %x shape=[1,3]\n return %0"));
    assert_keeps("simplify", WITH("f32[] {0}", "sub %c, %x"));
    assert_keeps("simplify", WITH("f32[] {1}", "div %c, %x"));
    assert_keeps("simplify", WITH("f32[] {0}", "mul %x, %c")); /* an infinity would give NaN */
    assert_keeps("simplify", WITH("f32[] {inf}", "max %x, %c"));
}

static void small_powers_become_products(void **state)
{
    assert_rewrites("simplify", WITH("f32[] {2}", "pow %x, %c"), OF("f32[3]", "%0 = mul %x, %x\n return %0"));
    assert_rewrites("simplify", WITH("f32[] {3}", "pow %x, %c"),
                    OF("f32[3]", "%0 = mul %x, %x\n %1 = mul %0, %x\n return %1"));
    assert_rewrites("simplify", WITH("f32[] {-5}", "pow %x, %c"),
                    OF("f32[3]", "%one = constant f32[] {1}\n %r = div %one, %x\n %0 = mul %r, %r\n %1 = mul %0, %0\n"
                                 "%2 = mul %1, %r\n return %2"));
    assert_keeps("simplify", WITH("f32[] {9}", "pow %x, %c"));
    assert_keeps("simplify", WITH("f32[] {2}", "pow %c, %x"));
}

#define WITHOUT_LOWEST                                                                                                 \
    "%low = constant f32[] {-inf}\n %is = eq %x, %low\n %high = constant f32[] {inf}\n %y = select %is, %high, %x\n"

static void small_fractional_powers_are_expanded(void **state)
{
    assert_rewrites("simplify", WITH("f32[] {0.5}", "pow %x, %c"),
                    OF("f32[3]", WITHOUT_LOWEST "%0 = sqrt %y\n return %0"));
    assert_rewrites("simplify", WITH("f32[] {2.5}", "pow %x, %c"),
                    OF("f32[3]", "%c = constant f32[] {2.5}\n" WITHOUT_LOWEST
                                 "%0 = log %y\n %1 = mul %0, %c\n %2 = exp %1\n return %2"));
    assert_keeps("simplify", WITH("f32[] {4.5}", "pow %x, %c"));
    assert_rewrites("simplify", WITH("f32[] {-0.5}", "pow %x, %c"),
                    OF("f32[3]", WITHOUT_LOWEST "%0 = sqrt %y\n %one = constant f32[] {1}\n %1 = abs %0\n"
                                                "%2 = div %one, %1\n return %2"));
}

static void constants_go_second_and_shrink(void **state)
{
    assert_rewrites("simplify", WITH("f32[3] {1, 2, 3}", "mul %c, %x"), WITH("f32[3] {1, 2, 3}", "mul %x, %c"));
    assert_rewrites("simplify", WITH("f32[] {2}", "sub %x, %c"),
                    OF("f32[3]", "%c = constant f32[] {2}\n %0 = neg %c\n %1 = add %x, %0\n return %1"));
    assert_rewrites("simplify", WITH("f32[3] {5, 5, 5}", "add %x, %c"), WITH("f32[] {5}", "add %x, %c"));
    assert_keeps("simplify", WITH("f32[3] {5, 5, 6}", "add %x, %c"));
    assert_keeps("simplify", OF("u8[3]", "%c = constant u8[] {2}\n %0 = sub %x, %c\n return %0"));
}

static void known_conditions_decide(void **state)
{
    assert_rewrites("simplify",
                    OF("f32[3]", "%c = constant bool[] {0}\n %0 = exp %x\n %1 = select %c, %0, %x\n return %1"),
                    OF("f32[3]", "return %x"));
    assert_keeps("simplify",
                 OF("f32[2]", "%c = constant bool[2] {0, 1}\n %0 = exp %x\n %1 = select %c, %0, %x\n return %1"));
}

static void broadcasts_come_last(void **state)
{
    assert_rewrites("simplify", OF("f32[3]", "%0 = broadcast %x shape=[4,3]\n %1 = exp %0\n return %1"),
                    OF("f32[3]", "%0 = exp %x\n %1 = broadcast %0 shape=[4,3]\n return %1"));
    assert_keeps("simplify", OF("f32[3]", "%0 = broadcast %x shape=[4,3]\n %1 = prefix %0 scalar=add\n return %1"));
}

static void rules_reach_into_bodies(void **state)
{
#define BRANCH(lines)                                                                                                  \
    "graph(%c: bool[], %x: f32[3]) {\n %0 = if %c, %x, %x " OF("f32[3]", lines) " " OF(                                \
        "f32[3]", "return %x") "\n"                                                                                    \
                               "%1 = result %0\n return %1\n}"
    assert_rewrites("simplify", BRANCH("%c = constant f32[] {2}\n %0 = pow %x, %c\n return %0"),
                    BRANCH("%0 = mul %x, %x\n return %0"));
}

static void relus_share_a_splat(void **state)
{
    assert_rewrites(
        "expand-relus",
        OF("f32[3]", "%c = constant f32[] {0}\n %0 = max %x, %c\n %1 = sin %0\n %2 = max %1, %c\n return %2"),
        OF("f32[3]", "%c = splat elem=f32 shape=[3]\n %0 = max %x, %c\n %1 = sin %0\n %2 = max %1, %c\n return %2"));
    assert_keeps("expand-relus", WITH("f32[] {0.5}", "max %x, %c"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(duplicates_merge),
        ARENA_TEST(constants_fold),
        ARENA_TEST(a_small_part_of_a_large_table_folds),
        ARENA_TEST(an_index_out_of_range_is_left_to_the_run),
        ARENA_TEST(movements_merge),
        ARENA_TEST(needless_movements_go),
        ARENA_TEST(even_gathers_become_slices),
        ARENA_TEST(identities_go),
        ARENA_TEST(small_powers_become_products),
        ARENA_TEST(small_fractional_powers_are_expanded),
        ARENA_TEST(constants_go_second_and_shrink),
        ARENA_TEST(known_conditions_decide),
        ARENA_TEST(broadcasts_come_last),
        ARENA_TEST(rules_reach_into_bodies),
        ARENA_TEST(relus_share_a_splat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
