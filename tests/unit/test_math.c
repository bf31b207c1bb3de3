/* The float32 formulas against libm in double precision, over every exponent and both signs.
 * With DENSITY set to a number, the program takes that many times the points, and prints the largest errors. */
#include <float.h>
#include <math.h>

#include "graphs.h"

static int64_t density(void)
{
    const char *text = getenv("DENSITY");
    return text ? strtol(text, NULL, 10) : 1;
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double softplus(double x)
{
    return x > 40 ? x : log1p(exp(x));
}

static double mish(double x)
{
    return x * tanh(softplus(x));
}

static double gelu(double x)
{
    return x * erfc(-x / sqrt(2)) / 2;
}

static double gelu_tanh(double x)
{
    return x * sigmoid(2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
}

typedef struct Limits {
    ScalarOp op;
    double (*unary)(double);
    double units;   /* the error allowed, in units of FLT_EPSILON times the result; a half more without FMA */
    double least;   /* a smaller result counts as this large. If 0, that is FLT_MIN, and a zero must have its sign */
    double settled; /* if not 0: from here on, and from its negative down, the result is exact */
    double (*binary)(double, double);
    bool is_within_one;
} Limits;

static const Limits of_one_operand[] = {
    {S_EXP, exp, 3},
    {S_EXPM1, expm1, 2},
    {S_LOG, log, 1.5},
    {S_LOG1P, log1p, 1.5},
    {S_SIN, sin, 2, .is_within_one = true},
    {S_COS, cos, 2, .is_within_one = true},
    {S_TAN, tan, 3},
    {S_ASIN, asin, 2.5},
    {S_ACOS, acos, 2},
    {S_ATAN, atan, 2},
    {S_SINH, sinh, 3},
    {S_COSH, cosh, 3},
    {S_TANH, tanh, 3, .settled = 9.5, .is_within_one = true},
    {S_ASINH, asinh, 2},
    {S_ACOSH, acosh, 2},
    {S_ATANH, atanh, 2},
    {S_ERF, erf, 3, .settled = 4.25, .is_within_one = true},
    {S_SOFTPLUS, softplus, 3},
    {S_SIGMOID, sigmoid, 3, 1e-31, 110, .is_within_one = true},
    {S_MISH, mish, 4, 1e-29, 110},
    {S_GELU, gelu, 10, 1, 15},
    {S_GELU_TANH, gelu_tanh, 10, 1, 15},
};

static const Limits of_two_operands[] = {{S_POW, .units = 1.5, .binary = pow}, {S_REM, .binary = fmod}};

typedef struct Points {
    Arena *arena;
    LIST(float) x, y;
} Points;

static void add_point(Points *p, double x, double y)
{
    PUSH(p->arena, p->x, (float)x);
    PUSH(p->arena, p->y, (float)y);
}

static double with_bits(uint32_t bits)
{
    return read_scalar(F32, &bits, 0).f;
}

/* A number and the floats on both sides of it, with both signs. */
static void add_neighbours(Points *p, double x, double y)
{
    const float near[] = {nextafterf((float)x, 0), (float)x, nextafterf((float)x, INFINITY)};
    for (int i = 0; i < 2 * COUNT_OF(near); i++)
        add_point(p, i % 2 ? -near[i / 2] : near[i / 2], y);
}

static const double special[] = {0, FLT_TRUE_MIN, FLT_MIN, 0.5,     1,        2,  2.5,
                                 3, 0x1p23 + 1,   0x1p24,  FLT_MAX, INFINITY, NAN};

/* Evenly spaced bit patterns, and evenly spaced numbers where the curves bend. Then the places where a formula changes
 * or overflows, and those where reducing an angle cancels most: near the multiples of pi / 2. */
static Points single_points(Arena *arena, int64_t count)
{
    static const double edges[] = {0x1p-25, 20, 88.72, 89.41, 89.42, 12800, 0x1p26, 0x1.f37c8ap95, 0x1.47d0fep34};
    Points p = {arena};
    for (int64_t i = 0; i < count; i++) {
        add_point(&p, with_bits((uint32_t)(i * (UINT32_MAX / count))), 0);
        add_point(&p, 12 * pow(2 * (double)i / (double)count - 1, 3), 0);
    }
    for (int i = 0; i < COUNT_OF(special) + COUNT_OF(edges); i++)
        add_neighbours(&p, i < COUNT_OF(special) ? special[i] : edges[i - COUNT_OF(special)], 0);
    for (int64_t quarters = 1; quarters < count / 10; quarters++)
        add_neighbours(&p, (double)quarters * M_PI_2, 0);
    return p;
}

/* All pairs of special values, and scattered bit patterns. Few of those have a power that is neither 0, 1 nor infinite,
 * so each base also gets an exponent that aims at the range of floats, and the nearest integer to that. */
static Points pairs_of_points(Arena *arena, int64_t count)
{
    Points p = {arena};
    for (int i = 0; i < COUNT_OF(special); i++)
        for (int j = 0; j < 2 * COUNT_OF(special); j++)
            add_neighbours(&p, special[i], j % 2 ? -special[j / 2] : special[j / 2]);
    for (int64_t i = 0; i < count; i++) {
        uint32_t scattered = (uint32_t)i * 2654435761U;
        double x = i % 2 ? with_bits((uint32_t)(i * (UINT32_MAX / count))) : 0.5 + 1.5 * (double)i / (double)count;
        double y = (scattered * 0x1p-32 * 282 - 152) / log2(fabs(x));
        add_point(&p, x, with_bits(scattered));
        add_point(&p, x, y);
        add_point(&p, -x, round(y));
    }
    /* Quotients of up to 2^12, in runs so that whole vectors have short ones. Half of them are nearly whole. */
    for (int64_t i = 0; i < count; i++) {
        double y = with_bits((uint32_t)(i * (UINT32_MAX / count))), quotient = exp2((double)(i % 1200) / 100);
        add_point(&p, y * quotient, y);
        add_point(&p, y * round(quotient), -y);
    }
    return p;
}

/* Infinite where nothing but the exact result will do. An infinity stands for the float after the largest. */
static double error_of(const Limits *f, double x, double actual, double exact)
{
    if (isnan(actual) || isnan(exact))
        return isnan(actual) && isnan(exact) ? 0 : INFINITY;
    if (actual == (float)exact)
        return f->least != 0 || !signbit(actual) == !signbit(exact) ? 0 : INFINITY;
    bool is_settled = f->settled != 0 && fabs(x) >= f->settled;
    if (is_settled || isinf(exact) || (f->is_within_one && fabs(actual) > 1) || (exact == 0 && f->least == 0))
        return INFINITY;
    actual = isinf(actual) ? copysign(0x1p128, actual) : actual;
    return fabs(actual - exact) / fmax(fabs(exact), fmax(f->least, FLT_MIN)) / FLT_EPSILON;
}

static void check_function(const Limits *f, const Points *p, const float *results, bool fuses)
{
    const char *name = scalar_info(f->op)->name;
    double limit = f->units + (fuses || f->units == 0 ? 0 : 0.5), worst = 0;
    for (int i = 0; i < p->x.len; i++) {
        double x = p->x.at[i], y = p->y.at[i], exact = f->binary ? f->binary(x, y) : f->unary(x);
        double error = error_of(f, x, results[i], exact);
        if (error > limit)
            fail_msg("%s of %.9g (and %.9g) is %.9g, not %.9g: %.2f units", name, x, y, results[i], exact, error);
        worst = fmax(worst, error);
    }
    if (density() > 1)
        print_message("%s: %.2f units\n", name, worst);
}

static void check_functions(const Limits *functions, int count, Points p, Backend backend, const char *cpu)
{
    Graph *g = graph_new(p.arena, NEW(p.arena, Error));
    Node *x = graph_input(g, "x", type_new(F32, INTS(p.x.len)));
    Node *y = graph_input(g, "y", x->type);
    for (const Limits *f = functions; f < functions + count; f++)
        graph_output(g, "result", f->binary ? op_binary(g, f->op, x, y) : op_unary(g, f->op, x));
    Tensor in[] = {tensor_new(p.arena, x->type), tensor_new(p.arena, x->type)};
    memcpy(in[0].blob->data, p.x.at, in[0].blob->size);
    memcpy(in[1].blob->data, p.y.at, in[1].blob->size);
    const Module *m = compiled_for(g, OPT_SPEED, cpu);
    const Tensor *results = run_module(m, backend, in);
    for (int i = 0; i < count; i++)
        check_function(&functions[i], &p, (const float *)results[i].blob->data, m->options.target->has_fma);
}

static void check_all(Arena *arena, Backend backend, const char *cpu, int64_t count)
{
    check_functions(of_one_operand, COUNT_OF(of_one_operand), single_points(arena, count), backend, cpu);
    check_functions(of_two_operands, COUNT_OF(of_two_operands), pairs_of_points(arena, count), backend, cpu);
}

static void in_the_interpreter(void **state)
{
    check_all(*state, BACKEND_INTERPRETER, NULL, 3001);
}

static void through_llvm(void **state)
{
    check_all(*state, BACKEND_CPU, NULL, 100003 * density());
}

/* The first x86-64 rounds a multiply-add twice. */
static void without_fused_multiply_add(void **state)
{
#ifdef __x86_64__
    check_all(*state, BACKEND_CPU, "x86-64", 90001 * density());
#else
    (void)state;
    skip();
#endif
}

static void through_c(void **state)
{
    check_all(*state, BACKEND_C, NULL, 10007);
}

int main(void)
{
    const struct CMUnitTest tests[] = {ARENA_TEST(in_the_interpreter), ARENA_TEST(through_llvm),
                                       ARENA_TEST(without_fused_multiply_add), ARENA_TEST(through_c)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
