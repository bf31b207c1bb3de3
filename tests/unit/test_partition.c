/* Kernels that divide a varying size into tiles, against the plain nests: compiled once, run from large to small. */
#include "graphs.h"
#include "tools/test/harness.h"

#define SIZES "size M = 0..19\n size N = 0..35\n size K = 0..11\n"

/* M, N and K: both bounds, and both sides of the edges of tiles, panels and vectors. */
static const int64_t sizes[][3] = {{19, 35, 11}, {13, 33, 9}, {12, 32, 8}, {7, 25, 7}, {6, 17, 5},
                                   {5, 16, 4},   {4, 9, 3},   {3, 8, 2},   {2, 7, 1},  {1, 1, 1},
                                   {9, 3, 0},    {2, 0, 2},   {0, 5, 3}};

static Runner *runner_for(Arena *arena, const char *text, CompileOptions options, Backend backend)
{
    Graph *g = parsed(arena, text);
    options.model = options.codegen.name = "test";
    options.passes.verify = true;
    Program *p = lower_model(g, &options);
    Module *m = p ? compile_program(p, &options, g->err) : NULL;
    Runner *r = m ? runner_new(m, backend, g->err) : NULL;
    assert_no_error(g->err);
    return r;
}

static const Tensor *run_at(Runner *r, const int64_t *values)
{
    Error err = {0};
    Buffers inputs = r->m->program->inputs;
    for (int i = 0; i < inputs.len; i++) {
        Type type = type_new(inputs.at[i]->type.elem, shape_evaluate(type_shape(&inputs.at[i]->type), values));
        Tensor value = tensor_seeded(r->m->arena, type, inputs.at[i]->name);
        runner_set_input(r, i, &value, &err);
    }
    runner_poison(r);
    runner_run(r, &err);
    assert_no_error(&err);
    return r->outputs;
}

static void assert_planned(const Runner *r, const char *plan)
{
    EACH (const Instr, instr, r->m->program->code)
        if (instr->plan && strstr(instr->plan, plan))
            return;
    fail_msg("no kernel's plan has '%s'", plan);
}

/* The interpreter runs the plans of processors that this one may not be. */
static void assert_tuned(Arena *arena, const char *plan, const char *text)
{
    const CompileOptions ways[] = {
        {.passes.level = OPT_SPEED, .codegen.threads = 3},
        {.passes.level = OPT_SIZE, .target = {.triple = "x86_64-linux-gnu", .cpu = "haswell"}},
        {.passes.level = OPT_SPEED, .target = {.triple = "x86_64-linux-gnu", .cpu = "cascadelake"}},
        {.passes.level = OPT_SPEED, .target = {.triple = "aarch64-linux-gnu", .cpu = "cortex-a76"}},
    };
    Runner *plain = runner_for(arena, text, (CompileOptions){.passes.level = OPT_NONE}, BACKEND_CPU);
    for (int way = 0; way < COUNT_OF(ways); way++) {
        Runner *tuned = runner_for(arena, text, ways[way], way ? BACKEND_INTERPRETER : BACKEND_CPU);
        assert_planned(tuned, plan);
        for (int i = 0; i < COUNT_OF(sizes); i++) {
            Error err = {0};
            if (!compare_tensors(run_at(tuned, sizes[i]), run_at(plain, sizes[i]), (Tolerance){1e-4, 1e-4}, &err))
                fail_msg("way %d, sizes %d: %s", way, i, err.message);
        }
    }
}

static void rows_vary_against_weights(void **state)
{
    assert_tuned(*state, "product",
                 SIZES "graph(%x: f32[M,10], %n: f32[N,K]) {\n %w = constant f32[10,21]\n %c = constant f32[21]\n"
                       "%0 = matmul %x, %w, %c\n %1 = abs %0\n return %1\n}");
}

static void all_three_sizes_vary(void **state)
{
    assert_tuned(*state, "product",
                 SIZES "graph(%a: f32[2,M,K], %b: f32[2,K,N], %c: f32[M,N]) {\n"
                       "%0 = matmul %a, %b\n %1 = add %0, %c\n return %1\n}");
}

static void both_operands_are_transposed(void **state)
{
    assert_tuned(*state, "packed at run time",
                 SIZES "graph(%a: f32[2,K,M], %b: f32[N,K]) {\n %0 = transpose %a perm=[0,2,1]\n"
                       "%1 = transpose %b perm=[1,0]\n %2 = matmul %0, %1\n return %2\n}");
}

static void weights_are_sliced_at_run_time(void **state)
{
    assert_tuned(*state, "product",
                 SIZES "graph(%x: f32[M,K], %n: f32[N]) {\n %w = constant f32[11,35]\n"
                       "%0 = slice %w starts=[0,0] strides=[1,1] shape=[K,N]\n %1 = matmul %x, %0\n return %1\n}");
}

static void integers_vary_too(void **state)
{
    assert_tuned(*state, "int8", SIZES "graph(%a: u8[2,M,K], %b: i8[2,K,N]) {\n %0 = matmul %a, %b\n return %0\n}");
    assert_tuned(*state, "int8",
                 SIZES
                 "graph(%a: u8[M,13], %n: f32[N,K]) {\n %w = constant i8[13,21]\n %0 = matmul %a, %w\n return %0\n}");
}

/* The padding leaves outputs even where there is no input. */
static void windows_slide_over_any_image(void **state)
{
    assert_tuned(*state, "depthwise",
                 SIZES "graph(%x: u8[1,K,M,9], %n: f32[N]) {\n %w = constant i8[9,2,3,1]\n %0 = conv %x, %w"
                       " strides=[1,1] dilations=[1,1] before=[1,2] after=[1,1] spread=[1,1] group=9\n return %0\n}");
    assert_tuned(*state, "depthwise",
                 SIZES "graph(%x: f32[1,K,N,5], %m: f32[M]) {\n %w = constant f32[5,2,3,1]\n %0 = conv %x, %w"
                       " strides=[1,2] dilations=[1,1] before=[1,2] after=[1,1] spread=[1,1] group=5\n return %0\n}");
    assert_tuned(*state, "direct",
                 SIZES "graph(%x: f32[1,K,M,5], %n: f32[N]) {\n %w = constant f32[7,2,3,5]\n %0 = conv %x, %w"
                       " strides=[1,2] dilations=[1,1] before=[1,2] after=[1,1] spread=[1,1] group=1\n return %0\n}");
}

static void attention_has_any_queries_and_keys(void **state)
{
    assert_tuned(*state, "attention, blocks",
                 SIZES "graph(%q: f32[2,M,6], %k: f32[2,N,6], %v: f32[2,N,6], %mask: f32[N], %n: f32[K]) {\n"
                       "%0 = transpose %k perm=[0,2,1]\n %1 = matmul %q, %0\n %2 = add %1, %mask\n"
                       "%3 = softmax %2 axis=2\n %4 = matmul %3, %v\n return %4\n}");
}

static void a_transpose_has_masks_both_ways(void **state)
{
    assert_tuned(*state, "transpose",
                 SIZES "graph(%x: f32[K,M,N], %y: f32[K,N,M]) {\n"
                       "%0 = transpose %x perm=[0,2,1]\n %1 = add %0, %y\n return %1\n}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(rows_vary_against_weights),
        ARENA_TEST(all_three_sizes_vary),
        ARENA_TEST(both_operands_are_transposed),
        ARENA_TEST(weights_are_sliced_at_run_time),
        ARENA_TEST(integers_vary_too),
        ARENA_TEST(windows_slide_over_any_image),
        ARENA_TEST(attention_has_any_queries_and_keys),
        ARENA_TEST(a_transpose_has_masks_both_ways),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
