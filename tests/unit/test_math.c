/* The polynomials of math.c against libm in double precision, over every exponent and both signs. */
#include <float.h>
#include <math.h>

#include "graphs.h"

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double gelu(double x)
{
    return x * erfc(-x / sqrt(2)) / 2;
}

static double gelu_tanh(double x)
{
    return x * sigmoid(2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
}

static const struct {
    ScalarOp op;
    double (*exact)(double);
    double ulps;    /* the error allowed, in units of FLT_EPSILON times the result */
    double least;   /* a smaller result counts as this large */
    double settled; /* if not 0: from here on, and from its negative down, the result is exact */
} functions[] = {
    {S_EXP, exp, 3, FLT_MIN},       {S_LOG, log, 3, FLT_MIN},
    {S_LOG1P, log1p, 3, FLT_MIN},   {S_TANH, tanh, 3, FLT_MIN, 9.5},
    {S_ERF, erf, 3, FLT_MIN, 4.25}, {S_SIGMOID, sigmoid, 3, 1e-31, 110},
    {S_GELU, gelu, 10, 1, 15},      {S_GELU_TANH, gelu_tanh, 10, 1, 15},
};

/* Evenly spaced bit patterns, then evenly spaced numbers where the curves bend, then the special values. */
static Tensor sample_points(Arena *arena, int64_t count)
{
    static const float special[] = {0, -0.0F, 1, -1, INFINITY, -INFINITY, NAN, FLT_MAX, -FLT_MAX, FLT_TRUE_MIN, 88.72F};
    Tensor x = tensor_new(arena, type_new(F32, INTS(2 * count + COUNT_OF(special))));
    for (int64_t i = 0; i < count; i++) {
        write_scalar(U32, x.blob->data, i, (Scalar){.u = (uint64_t)(i * (UINT32_MAX / count))});
        tensor_set(&x, count + i, scalar_from_double(F32, 24.0 * (double)i / (double)count - 12));
    }
    memcpy(x.blob->data + 2 * count * sizeof(float), special, sizeof special);
    return x;
}

static void check_function(int index, const Tensor *points, const Tensor *results)
{
    const char *name = scalar_info(functions[index].op)->name;
    double worst = 0, worst_at = 0;
    for (int64_t i = 0; i < type_fixed_count(&points->type); i++) {
        double x = tensor_get(points, i).f, actual = tensor_get(results, i).f, exact = functions[index].exact(x);
        bool is_settled = functions[index].settled != 0 && fabs(x) >= functions[index].settled;
        if (actual == (float)exact || (isnan(actual) && isnan(exact)))
            continue;
        if (is_settled || !isfinite(actual) || !isfinite(exact))
            fail_msg("%s(%.9g) is %.9g, not %.9g", name, x, actual, exact);
        double error = fabs(actual - exact) / fmax(fabs(exact), functions[index].least) / FLT_EPSILON;
        worst_at = error > worst ? x : worst_at;
        worst = fmax(worst, error);
    }
    if (worst > functions[index].ulps)
        fail_msg("%s(%.9g) is off by %.2f units", name, worst_at, worst);
}

static void check_functions(Arena *arena, Backend backend, int64_t count)
{
    Tensor points = sample_points(arena, count);
    Graph *g = graph_new(arena, NEW(arena, Error));
    Node *x = graph_input(g, "x", points.type);
    for (int i = 0; i < COUNT_OF(functions); i++)
        graph_output(g, "y", op_unary(g, functions[i].op, x));
    const Tensor *results = run_module(compiled(g, OPT_SPEED), backend, &points);
    for (int i = 0; i < COUNT_OF(functions); i++)
        check_function(i, &points, &results[i]);
}

/* The interpreter rounds a multiply-add twice, as a machine without that instruction does. */
static void in_the_interpreter(void **state)
{
    check_functions(*state, BACKEND_INTERPRETER, 30011);
}

static void through_llvm(void **state)
{
    check_functions(*state, BACKEND_CPU, 300007);
}

static void through_c(void **state)
{
    check_functions(*state, BACKEND_C, 30011);
}

int main(void)
{
    const struct CMUnitTest tests[] = {ARENA_TEST(in_the_interpreter), ARENA_TEST(through_llvm), ARENA_TEST(through_c)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
