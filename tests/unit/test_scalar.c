/* The scalar operations at their edges, on each back end, against the rules of scalar.h written out in C. */
#include <math.h>

#include "graphs.h"

static const Elem integers[] = {I8, U8, I16, I32, U32, I64, U64};
static const ScalarOp on_integers[] = {S_NEG, S_ABS, S_SIGN, S_NOT, S_ADD, S_SUB, S_MUL, S_DIV,
                                       S_REM, S_POW, S_MAX,  S_MIN, S_SHL, S_SHR, S_LT};
static const ScalarOp on_floats[] = {S_NEG, S_ABS, S_SIGN, S_FLOOR, S_CEIL, S_ROUND, S_DIV,
                                     S_REM, S_MAX, S_MIN,  S_EQ,    S_LT,   S_LE};

static Scalar wrapped(Elem elem, uint64_t bits)
{
    int spare = 64 - elem_bits(elem);
    return is_signed(elem) ? (Scalar){.i = (int64_t)(bits << spare) >> spare} : (Scalar){.u = bits << spare >> spare};
}

static uint64_t power(Elem elem, Scalar x, Scalar y)
{
    if (is_signed(elem) && y.i < 0 && x.i != 1 && x.i != -1)
        return 0;
    uint64_t result = 1;
    for (int bit = 63; bit >= 0; bit--)
        result = result * result * (y.u >> bit & 1 ? x.u : 1);
    return result;
}

static uint64_t integer_rule(ScalarOp op, Elem elem, Scalar x, Scalar y)
{
    bool has_sign = is_signed(elem);
    bool negative = has_sign && x.i < 0;
    bool less = has_sign ? x.i < y.i : x.u < y.u;
    bool wide = y.u >= (uint64_t)elem_bits(elem);
    switch (op) {
    case S_NEG: return -x.u;
    case S_ABS: return negative ? -x.u : x.u;
    case S_SIGN: return negative ? UINT64_MAX : x.u != 0;
    case S_NOT: return ~x.u;
    case S_ADD: return x.u + y.u;
    case S_SUB: return x.u - y.u;
    case S_MUL: return x.u * y.u;
    case S_DIV: return !y.u ? 0 : !has_sign ? x.u / y.u : y.i == -1 ? -x.u : (uint64_t)(x.i / y.i);
    case S_REM: return !y.u ? 0 : !has_sign ? x.u % y.u : y.i == -1 ? 0 : (uint64_t)(x.i % y.i);
    case S_POW: return power(elem, x, y);
    case S_MAX: return less ? y.u : x.u;
    case S_MIN: return less ? x.u : y.u;
    case S_SHL: return wide ? 0 : x.u << y.u;
    case S_SHR: return wide ? -(uint64_t)negative : negative ? ~(~x.u >> y.u) : x.u >> y.u;
    default: return less;
    }
}

static double float_rule(ScalarOp op, double x, double y)
{
    switch (op) {
    case S_NEG: return -x;
    case S_ABS: return fabs(x);
    case S_SIGN: return x > 0 ? 1 : x < 0 ? -1 : x;
    case S_FLOOR: return floor(x);
    case S_CEIL: return ceil(x);
    case S_ROUND: return rint(x);
    case S_DIV: return x / y;
    case S_REM: return fmod(x, y);
    case S_MAX: return isnan(x) || isnan(y) ? NAN : fmax(x, y);
    case S_MIN: return isnan(x) || isnan(y) ? NAN : fmin(x, y);
    case S_EQ: return x == y;
    case S_LT: return x < y;
    default: return x <= y;
    }
}

static Scalar rule(const Node *node, Scalar x, Scalar y)
{
    Elem from = node->in.at[0]->type.elem;
    Elem to = node->type.elem;
    if (node->attrs.scalar == S_CAST) {
        Elem saturated = elem_bits(to) < 32 ? I32 : to;
        return to == BOOL ? (Scalar){.i = x.f != 0} : wrapped(to, scalar_from_double(saturated, x.f).u);
    }
    if (is_float(from))
        return scalar_from_double(to, float_rule(node->attrs.scalar, x.f, y.f));
    return wrapped(to, integer_rule(node->attrs.scalar, from, x, y));
}

/* An odd number, so that all pairs of them fill whole vectors and a tail. */
enum { EDGES = 17 };

static Scalar edge(Elem elem, int64_t index)
{
    static const double reals[EDGES] = {NAN,    INFINITY, -INFINITY, 0,      -0.0,          0.5,    -0.5,   2.5,   -3.5,
                                        300.75, 1e-40,    8388607.5, 0x1p31, -0x1p31 - 256, 0x1p32, 0x1p63, 0x1p64};
    uint64_t low = (uint64_t)elem_lowest(is_float(elem) ? I8 : elem), high = elem_highest(is_float(elem) ? I8 : elem);
    uint64_t bits = (uint64_t)elem_bits(elem);
    const uint64_t wholes[EDGES] = {0,
                                    1,
                                    2,
                                    3,
                                    7,
                                    100,
                                    UINT64_MAX,
                                    UINT64_MAX - 1,
                                    UINT64_MAX - 6,
                                    low,
                                    low + 1,
                                    high,
                                    high - 1,
                                    high / 2 + 1,
                                    bits - 1,
                                    bits,
                                    bits + 1};
    return is_float(elem) ? scalar_from_double(elem, reals[index]) : wrapped(elem, wholes[index]);
}

static Graph *all_operations(Arena *arena, Elem elem)
{
    Graph *g = graph_new(arena, NEW(arena, Error));
    Node *x = graph_input(g, "x", type_new(elem, INTS(EDGES * EDGES)));
    Node *y = graph_input(g, "y", x->type);
    for (int i = 0; i < (is_float(elem) ? COUNT_OF(on_floats) : COUNT_OF(on_integers)); i++) {
        ScalarOp op = is_float(elem) ? on_floats[i] : on_integers[i];
        graph_output(g, "result", scalar_info(op)->arity == 1 ? op_unary(g, op, x) : op_binary(g, op, x, y));
    }
    for (int i = 0; is_float(elem) && i <= COUNT_OF(integers); i++)
        graph_output(g, "result", op_cast(g, x, i < COUNT_OF(integers) ? integers[i] : BOOL));
    return g;
}

static void check_operations(Arena *arena, Elem elem, Backend backend, OptLevel level)
{
    Graph *g = all_operations(arena, elem);
    Tensor in[] = {tensor_new(arena, g->inputs.at[0]->type), tensor_new(arena, g->inputs.at[0]->type)};
    for (int i = 0; i < EDGES * EDGES; i++) {
        tensor_set(&in[0], i, edge(elem, i / EDGES));
        tensor_set(&in[1], i, edge(elem, i % EDGES));
    }
    const Tensor *results = run_module(compiled(g, level), backend, in);
    for (int output = 0; output < g->outputs.len; output++) {
        const Node *node = g->outputs.at[output];
        for (int i = 0; i < EDGES * EDGES; i++) {
            Scalar x = tensor_get(&in[0], i), y = tensor_get(&in[1], i);
            Scalar actual = tensor_get(&results[output], i), expected = rule(node, x, y);
            bool same = is_float(node->type.elem) ? actual.f == expected.f || (isnan(actual.f) && isnan(expected.f))
                                                  : actual.u == expected.u;
            if (!same)
                fail_msg("%s of the %s %g and %g gives the %s %g, not %g", node_op_name(node), elem_name(elem),
                         scalar_to_double(elem, x), scalar_to_double(elem, y), elem_name(node->type.elem),
                         scalar_to_double(node->type.elem, actual), scalar_to_double(node->type.elem, expected));
        }
    }
}

static void check_all_types(Arena *arena, Backend backend, OptLevel level)
{
    for (int i = 0; i < COUNT_OF(integers); i++)
        check_operations(arena, integers[i], backend, level);
    check_operations(arena, F32, backend, level);
    check_operations(arena, F64, backend, level);
}

static void in_the_interpreter(void **state)
{
    check_all_types(*state, BACKEND_INTERPRETER, OPT_NONE);
}

static void through_llvm(void **state)
{
    check_all_types(*state, BACKEND_CPU, OPT_NONE);
    check_all_types(*state, BACKEND_CPU, OPT_SPEED);
}

static void through_c(void **state)
{
    check_all_types(*state, BACKEND_C, OPT_NONE);
    check_all_types(*state, BACKEND_C, OPT_SPEED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {ARENA_TEST(in_the_interpreter), ARENA_TEST(through_llvm), ARENA_TEST(through_c)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
