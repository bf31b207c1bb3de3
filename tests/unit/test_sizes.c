/* Graphs whose sizes vary: what is followed while compiling, what the run checks, and sizes that the data defines. */
#include <math.h>

#include "graphs.h"
#include "ir/graph/data_values.h"
#include "ir/graph/value_bounds.h"

#define T_UP_TO_40 "size T = 0..40\n"

static const Backend backends[] = {BACKEND_INTERPRETER, BACKEND_CPU, BACKEND_C};

static Runner *runner_for(Arena *arena, const char *text, Backend backend)
{
    Error err = {0};
    Runner *r =
        runner_new(compiled(parsed(arena, text), backend == BACKEND_INTERPRETER ? OPT_NONE : OPT_SPEED), backend, &err);
    assert_no_error(&err);
    return r;
}

/* The input becomes first, first + 1, and so on. */
static void set_counting(Runner *r, int input, Ints shape, int first)
{
    Elem elem = r->m->program->inputs.at[input]->type.elem;
    Tensor value = tensor_new(r->m->arena, type_new(elem, shape));
    for (int64_t i = 0; i < type_fixed_count(&value.type); i++)
        tensor_set(&value, i, scalar_from_double(elem, (double)(first + i)));
    Error err = {0};
    runner_set_input(r, input, &value, &err);
    assert_no_error(&err);
}

static void run(const Runner *r)
{
    Error err = {0};
    runner_poison(r);
    runner_run(r, &err);
    assert_no_error(&err);
}

static void assert_refused(const Runner *r, const char *cause)
{
    Error err = {0};
    runner_poison(r);
    runner_run(r, &err);
    assert_error(&err, cause);
}

static void one_program_serves_every_length(void **state)
{
    static const char text[] =
        T_UP_TO_40 OF("f32[2,T]", "%0 = neg %x\n %1 = reduce %0 scalar=add axes=[1]\n return %0, %1");
    for (int i = 0; i < COUNT_OF(backends); i++) {
        Runner *r = runner_for(*state, text, backends[i]);
        for (int length = 40; length >= 0; length--) {
            set_counting(r, 0, INTS(2, length), 1);
            run(r);
            assert_true(ints_equal(type_fixed_shape(&r->outputs[0].type), INTS(2, length)));
            for (int j = 0; j < 2 * length; j++)
                assert_true(tensor_get_double(&r->outputs[0], j) == -1 - j);
            assert_true(2 * tensor_get_double(&r->outputs[1], 0) == -length * (length + 1));
        }
    }
}

static void two_sizes_that_meet_are_equal_or_one(void **state)
{
    static const char text[] = "size N = 1..20\n size M = 1..20\n"
                               "graph(%a: f32[N], %b: f32[M]) {\n %0 = sub %a, %b\n return %0\n}";
    for (int i = 0; i < COUNT_OF(backends); i++) {
        Runner *r = runner_for(*state, text, backends[i]);
        const int sizes[][2] = {{19, 19}, {1, 11}, {11, 1}};
        for (int j = 0; j < COUNT_OF(sizes); j++) {
            set_counting(r, 0, INTS(sizes[j][0]), 100);
            set_counting(r, 1, INTS(sizes[j][1]), 0);
            run(r);
            int64_t last = max_i64(sizes[j][0], sizes[j][1]) - 1;
            assert_int_equal(type_fixed_count(&r->outputs[0].type), last + 1);
            assert_true(tensor_get_double(&r->outputs[0], last) == 100 + sizes[j][0] - sizes[j][1]);
        }
        set_counting(r, 1, INTS(2), 0);
        assert_refused(r, "the model needs");
    }
}

static void the_run_checks_a_slice_and_a_reshape(void **state)
{
    static const char text[] = T_UP_TO_40 OF("f32[T]", "%0 = slice %x starts=[T-4] strides=[1] shape=[2]\n"
                                                       "%1 = reshape %x shape=[T/3,3]\n return %0, %1");
    for (int i = 0; i < COUNT_OF(backends); i++) {
        Runner *r = runner_for(*state, text, backends[i]);
        set_counting(r, 0, INTS(9), 0);
        run(r);
        assert_true(tensor_get_double(&r->outputs[0], 0) == 5 && tensor_get_double(&r->outputs[1], 8) == 8);
        set_counting(r, 0, INTS(3), 0);
        assert_refused(r, "the model needs");
        set_counting(r, 0, INTS(10), 0);
        assert_refused(r, "the model needs");
    }
}

static void the_data_can_define_a_size_within_its_bound(void **state)
{
    static const char text[] = "computed size K = 0..30\n" OF("i64[]", "%s = size %x shape=[K]\n"
                                                                       "%0 = iota elem=f32 shape=[2*K]\n return %0");
    for (int i = 0; i < COUNT_OF(backends); i++) {
        Runner *r = runner_for(*state, text, backends[i]);
        set_counting(r, 0, (Ints){0}, 30);
        run(r);
        assert_true(type_fixed_count(&r->outputs[0].type) == 60 && tensor_get_double(&r->outputs[0], 59) == 59);
        set_counting(r, 0, (Ints){0}, 31);
        assert_refused(r, "past its bound");
        set_counting(r, 0, (Ints){0}, -1);
        assert_refused(r, "past its bound");
    }
}

static void a_size_that_nothing_names_is_dead(void **state)
{
    Graph *g =
        parsed(*state, "computed size K = 0..30\n" OF("i64[]", "%0 = neg %x\n %s = size %0 shape=[K]\n"
                                                               "%1 = iota elem=f32 shape=[K]\n check K-2\n return %x"));
    graph_remove_dead(g);
    assert_int_equal(g->nodes.len, 1);
    assert_int_equal(g->checks.len, 0);
}

static void a_guarded_size_stays(void **state)
{
    Graph *g =
        parsed(*state, "computed size K = 0..30\n" OF("i64[]", "%s = size %x shape=[K] guarded=true\n return %x"));
    graph_remove_dead(g);
    assert_int_equal(g->nodes.len, 2);
}

static void assert_bounds(void **state, const char *nodes, double low, double high)
{
    const char *text = arena_printf(*state, T_UP_TO_40 "graph(%%x: f32[T], %%n: i64[]) {\n%s\n return %%y\n}", nodes);
    Bounds bounds = value_bounds(parsed(*state, text)->outputs.at[0]);
    assert_true(bounds.low == low && bounds.high == high);
}

static void values_have_bounds(void **state)
{
#define CLIPPED "%a = constant f32[] {-1.5}\n %b = constant f32[] {2.5}\n %c = max %x, %a\n %d = min %c, %b\n"
    assert_bounds(state, "%y = abs %n", 0, INFINITY);
    assert_bounds(state, CLIPPED "%y = mul %d, %a", -3.75, 2.25);
    assert_bounds(state, CLIPPED "%y = cast %d elem=i64", -1, 2);
    assert_bounds(state, CLIPPED "%e = ceil %d\n %y = reduce %e scalar=add axes=[0]", -40, 120);
    assert_bounds(state, CLIPPED "%y = div %b, %d", -INFINITY, INFINITY);
    assert_bounds(state, CLIPPED "%y = cast %d elem=u8", -INFINITY, INFINITY);
    assert_bounds(state, "%a = constant i64[] {7}\n %y = rem %n, %a", -6, 6);
#undef CLIPPED
}

static void unknowns_cancel_and_are_remembered(void **state)
{
    Graph *g = parsed(*state, T_UP_TO_40 "graph(%x: f32[T], %p: i64[3]) {\n return %x\n}");
    Dim length = dim_of(g->inputs.at[0], 0);
    Node *list = op_concat(g, (Node *[]){op_dims(g, &length, 1), g->inputs.at[1]}, 2, 0);
    Node *p = op_element(g, g->inputs.at[1], 1);
    Node *rest = op_sub(g, op_add(g, list, op_dim(g, length)), p);
    DataValue same = follow_element(g, rest, 2);
    assert_true(dim_equal(same.unknown, 0) && dim_equal(same.known, length));
    assert_false(dim_equal(follow_element(g, rest, 1).unknown, 0));

    Dim k = op_size(g, p, "K", DIM(0), DIM(9));
    remember_size(g, follow_element(g, p, 0), k);
    DataValue later = follow_element(g, op_div(g, rest, op_number(g, I64, 1)), 0);
    assert_true(dim_equal(later.unknown, 0) && dim_equal(later.known, dim_sub(dim_mul(length, 2), k)));
}

static void arithmetic_on_shapes_is_followed(void **state)
{
    Graph *g = parsed(*state, T_UP_TO_40 OF("f32[3,T]", "return %x"));
    Shape shape = shape_of(g->inputs.at[0]);
    Node *sizes = op_dims(g, shape.at, shape.len);
    Node *scaled = op_mul(g, op_cast(g, sizes, F32), op_number(g, F32, 1.5));
    const Dim *dims = node_dims(op_cast(g, op_unary(g, S_FLOOR, scaled), I64));
    assert_true(dims && dim_equal(dims[0], 4) && dim_equal(dims[1], dim_div(dim_mul(shape.at[1], 3), 2)));
    assert_true(node_is_number(op_gather(g, sizes, op_number(g, I64, 0), 0), 3));
    assert_null(node_dims(op_unary(g, S_SQRT, scaled)));
}

static void the_text_reads_back(void **state)
{
    static const char text[] = "size P = 0..7\nsize T = 1..-P+8\n"
                               "graph(%x: f32[P+T,(T+1)/2]) {\n  %0 = neg %x\n  check T-2\n  return %0\n}\n";
    assert_string_equal(printed(parsed(*state, text)), text);
}

static void a_stretch_between_sizes_that_must_be_equal_goes(void **state)
{
    Graph *g = parsed(*state, "size S = 1..5\n size T = 1..5\n graph(%a: f32[S], %b: f32[T]) {\n"
                              "%0 = neg %a\n %1 = add %0, %b\n %2 = softmax %1 axis=0\n"
                              "%3 = reshape %2 shape=[S]\n return %3\n}");
    while (simplify(g))
        continue;
    const Node *softmax = defined_by(g->outputs.at[0], OP_SOFTMAX);
    assert_true(softmax && mapped_by(softmax->in.at[0]->in.at[0], S_NEG));
}

static void transposes_sink_past_reshapes_of_varying_sizes(void **state)
{
    (void)state;
    assert_rewrites("sink-transposes",
                    "size H = 1..5\n size W = 1..6\n" OF("f32[H,W,4]", "%0 = transpose %x perm=[2,0,1]\n"
                                                                       "%1 = reshape %0 shape=[4,H*W]\n return %1"),
                    "size H = 1..5\n size W = 1..6\n" OF("f32[H,W,4]", "%0 = reshape %x shape=[H*W,4]\n"
                                                                       "%1 = transpose %0 perm=[1,0]\n return %1"));
}

static void a_table_of_positions_is_sliced(void **state)
{
    (void)state;
    assert_rewrites("simplify",
                    T_UP_TO_40 "graph(%x: f32[40,3], %t: f32[T]) {\n"
                               "%i = iota elem=i64 shape=[T]\n %0 = gather %x, %i\n return %0\n}",
                    T_UP_TO_40 "graph(%x: f32[40,3], %t: f32[T]) {\n"
                               "%0 = slice %x shape=[T,3] starts=[0,0] strides=[1,1]\n return %0\n}");
    assert_keeps("simplify", T_UP_TO_40 "graph(%x: f32[39,3], %t: f32[T]) {\n"
                                        "%i = iota elem=i64 shape=[T]\n %0 = gather %x, %i\n return %0\n}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(one_program_serves_every_length),
        ARENA_TEST(two_sizes_that_meet_are_equal_or_one),
        ARENA_TEST(the_run_checks_a_slice_and_a_reshape),
        ARENA_TEST(the_data_can_define_a_size_within_its_bound),
        ARENA_TEST(a_size_that_nothing_names_is_dead),
        ARENA_TEST(a_guarded_size_stays),
        ARENA_TEST(values_have_bounds),
        ARENA_TEST(unknowns_cancel_and_are_remembered),
        ARENA_TEST(arithmetic_on_shapes_is_followed),
        ARENA_TEST(the_text_reads_back),
        ARENA_TEST(a_stretch_between_sizes_that_must_be_equal_goes),
        cmocka_unit_test(transposes_sink_past_reshapes_of_varying_sizes),
        cmocka_unit_test(a_table_of_positions_is_sliced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
