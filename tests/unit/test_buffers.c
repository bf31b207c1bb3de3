/* Lowering and the passes on buffers: what is shared, how large the workspace is, and control flow. */
#include "graphs.h"

/* A tensor of 16x16 floats takes one unit. */
enum { UNIT = 1024 };
#define SQUARE(lines) OF("f32[16,16]", lines)

static void assert_buffers(Arena *arena, const char *text, int allocations, int units)
{
    const Program *p = compiled(parsed(arena, text), OPT_NONE)->program;
    int found = 0;
    EACH (const Instr, instr, p->code)
        found += instr->kind == INSTR_ALLOC;
    assert_int_equal(found, allocations);
    assert_int_equal(p->workspace_size, units * UNIT);
}

static void a_chain_of_maps_works_in_place(void **state)
{
    assert_buffers(*state, SQUARE("%0 = exp %x\n %1 = reshape %0 shape=[256]\n %2 = neg %1\n %3 = sin %2\n return %3"),
                   1, 1);
    assert_buffers(*state, SQUARE("%0 = exp %x\n %1 = reshape %0 shape=[256]\n return %1"), 0, 0);
}

static void a_live_or_reordered_operand_is_not_overwritten(void **state)
{
    assert_buffers(*state, SQUARE("%0 = exp %x\n %1 = neg %0\n %2 = mul %0, %1\n return %2"), 2, 2);
    assert_buffers(*state, SQUARE("%0 = exp %x\n %1 = transpose %0 perm=[1,0]\n %2 = neg %1\n return %2"), 2, 2);
    assert_buffers(*state, SQUARE("%0 = exp %x\n %1 = cast %0 elem=f64\n %2 = neg %1\n return %2"), 2, 3);
}

static void a_dead_buffer_gives_up_its_place(void **state)
{
    assert_buffers(*state,
                   SQUARE("%0 = matmul %x, %x\n %1 = matmul %0, %x\n %2 = matmul %1, %x\n %3 = matmul %2, %x\n"
                          "%4 = matmul %3, %x\n return %4"),
                   4, 2);
}

static void large_temporaries_are_not_alive_together(void **state)
{
    const char *text = SQUARE("%0 = broadcast %x shape=[8,16,16]\n %1 = broadcast %x shape=[7,16,16]\n"
                              "%2 = reduce %0 scalar=add axes=[0]\n %3 = reduce %1 scalar=add axes=[0]\n"
                              "%4 = add %2, %3\n return %4");
    assert_in_range(compiled(parsed(*state, text), OPT_NONE)->program->workspace_size, 0, 10 * UNIT);
}

/* Runs a graph of one i32[] on each back end, and compares its outputs, joined, with the expected numbers. */
static void assert_gives(Arena *arena, const char *text, int input, Ints expected)
{
    Tensor x = tensor_new(arena, type_new(I32, (Ints){0}));
    tensor_set(&x, 0, (Scalar){.i = input});
    for (Backend backend = BACKEND_CPU; backend <= BACKEND_INTERPRETER; backend++) {
        const Module *m = compiled(parsed(arena, text), backend == BACKEND_INTERPRETER ? OPT_NONE : OPT_SPEED);
        const Tensor *outputs = run_module(m, backend, &x);
        Ints actual = {0};
        for (int i = 0; i < m->program->outputs.len; i++)
            for (int64_t j = 0; j < type_fixed_count(&outputs[i].type); j++)
                ints_push(&actual, tensor_get(&outputs[i], j).i);
        assert_string_equal(ints_text(actual, " ").text, ints_text(expected, " ").text);
    }
}

static void an_output_may_be_an_input_a_constant_or_another_output(void **state)
{
    assert_gives(*state, OF("i32[]", "%c = constant i32[2] {7, 8}\n %0 = neg %x\n return %x, %c, %0, %0"), 3,
                 INTS(3, 7, 8, -3, -3));
}

static void one_branch_runs(void **state)
{
    const char *text =
        OF("i32[]", "%z = constant i32[] {0}\n %c = lt %x, %z\n %d = add %x, %x\n"
                    "%0 = if %c, %d, %x " OF("i32[]", "%0 = neg %x\n return %0") " " OF(
                        "i32[]", "return %x") "\n"
                                              "%1 = result %0\n %2 = add %1, %d\n %3 = sub %2, %x\n return %1, %3");
    assert_gives(*state, text, -4, INTS(8, 4));
    assert_gives(*state, text, 5, INTS(5, 10));
}

/* (n, a, b) becomes (n - 1, b, a + b), so each value is needed after its successor is known. */
static void carried_values_change_together(void **state)
{
    const char *text = OF("i32[]", "%z = constant i32[] {0}\n %u = constant i32[] {1}\n %c = lt %z, %x\n"
                                   "%0 = while %c, %x, %z, %u count=3 graph(%n: i32[], %a: i32[], %b: i32[]) {\n"
                                   "  %u = constant i32[] {1}\n %c = lt %u, %n\n %m = sub %n, %u\n %s = add %a, %b\n"
                                   "  return %c, %m, %b, %s\n }\n"
                                   "%1 = result %0 index=1\n %2 = result %0 index=2\n return %1, %2");
    assert_gives(*state, text, 10, INTS(55, 89));
    assert_gives(*state, text, 0, INTS(0, 1));
}

/* %k is last read early in the body, but the next iteration needs it again. */
static void an_outer_value_outlives_the_loop(void **state)
{
    const char *text = OF("i32[]", "%t = constant bool[] {1}\n %k = add %x, %x\n"
                                   "%0 = while %t, %x, %k count=1 graph(%s: i32[], %k: i32[]) {\n"
                                   "  %0 = neg %k\n %1 = sub %s, %0\n %l = constant i32[] {20}\n %2 = sub %1, %l\n"
                                   "  %c = lt %2, %k\n return %c, %1\n }\n"
                                   "%1 = result %0\n return %1");
    assert_gives(*state, text, 3, INTS(27));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(a_chain_of_maps_works_in_place),
        ARENA_TEST(a_live_or_reordered_operand_is_not_overwritten),
        ARENA_TEST(a_dead_buffer_gives_up_its_place),
        ARENA_TEST(large_temporaries_are_not_alive_together),
        ARENA_TEST(an_output_may_be_an_input_a_constant_or_another_output),
        ARENA_TEST(one_branch_runs),
        ARENA_TEST(carried_values_change_together),
        ARENA_TEST(an_outer_value_outlives_the_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
