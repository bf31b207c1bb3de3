/* Marks the convolutions that must be computed directly, and not by Winograd's algorithm.
 *
 * The rounding error of a direct convolution comes from the terms of one window: a sum of zeros is zero, a count is a
 * whole number, and a sum of squares is not negative. Winograd mixes the inputs of a whole tile, so each result is off
 * by about 1e-6 of its largest neighbour. A trained layer does not notice. These do:
 *
 *   - a filter that was designed to count or to average, whose results are meant to be exact wherever they go;
 *   - any layer whose result reaches an operation that magnifies the error, before another trained layer blurs it.
 *
 * The second kind is found by a backward dataflow analysis, which gives each node a set of Hazards. */
#include <float.h>
#include <limits.h>
#include <math.h>

#include "passes/passes.h"

/* What lies downstream of a value. */
typedef enum Hazard {
    HAZARD_STEP = 1, /* a comparison or a rounding, which the least error can flip */
    HAZARD_POLE = 2, /* a root, a logarithm or a division, which turns an error around zero into a large one or a NaN */
} Hazard;

typedef struct Analysis {
    Map hazards;      /* by node: an int, the set of its Hazards */
    bool sweep_again; /* a loop carries a new hazard back to its previous iteration */
} Analysis;

/* The weights */

typedef enum Filter { FILTER_ZERO, FILTER_DESIGNED, FILTER_TRAINED } Filter;

/* A designed filter has one sign, as an average or a blur does, or its weights are small multiples of one power of two,
 * as those of a count or an edge detector are. */
static Filter classify_filter(const Tensor *weights, int64_t first, int64_t count)
{
    enum { SHORT_BITS = FLT_MANT_DIG / 2 }; /* the product of two such numbers is exact */
    bool has_sign[2] = {0};
    int highest_bit = INT_MIN;
    int lowest_bit = INT_MAX;
    for (int64_t i = first; i < first + count; i++) {
        double weight = tensor_get_double(weights, i);
        if (weight == 0 || !isfinite(weight))
            continue;
        int exponent = 0;
        unsigned mantissa = (unsigned)ldexp(frexp(fabs(weight), &exponent), FLT_MANT_DIG);
        highest_bit = (int)max_i64(highest_bit, exponent - 1);
        lowest_bit = (int)min_i64(lowest_bit, exponent - FLT_MANT_DIG + __builtin_ctz(mantissa));
        has_sign[weight < 0] = true;
        if (has_sign[0] && has_sign[1] && highest_bit - lowest_bit >= SHORT_BITS)
            return FILTER_TRAINED;
    }
    return has_sign[0] || has_sign[1] ? FILTER_DESIGNED : FILTER_ZERO;
}

/* The filters vote, since pruning can leave a trained one with so few weights that it looks designed. */
static bool has_designed_filters(const Node *conv)
{
    const Node *filters = conv->in.at[1];
    if (!filters->value.blob || filters->type.elem != F32)
        return filters->is_const_expr; /* made by a formula, such as a broadcast of one filter */
    int64_t size = fixed_count(filters) / fixed_dim(filters, 0);
    int64_t votes[FILTER_TRAINED + 1] = {0};
    for (int64_t filter = 0; filter < fixed_dim(filters, 0); filter++)
        votes[classify_filter(&filters->value, filter * size, size)]++;
    return votes[FILTER_DESIGNED] >= votes[FILTER_TRAINED];
}

/* Where the result goes */

/* An element-wise formula of x, copied into a graph of its own with a number in the place of x. */
typedef struct Substitution {
    Graph *g;
    const Node *x;
    double number;
    int nodes_left;
} Substitution;

/* NULL if the formula is too long, or depends on more than x and constants. */
static Node *substitute(Substitution *s, const Node *node)
{
    double number = s->number;
    if (node == s->x || node_number(node, &number))
        return op_number(s->g, node->type.elem, number);
    if (node->op == OP_CONSTANT)
        return graph_constant(s->g, NULL, node->value);
    if (node->op != OP_MAP || --s->nodes_left < 0)
        return NULL;
    Node *operands[3] = {0};
    for (int i = 0; i < node->in.len; i++) {
        operands[i] = substitute(s, node->in.at[i]);
        if (!operands[i])
            return NULL;
    }
    return op_like(s->g, node, operands);
}

/* Whether the two choices of a select have the same value where x is at the threshold. */
static bool pieces_meet(const Node *select, const Node *x, double threshold)
{
    enum { MAX_NODES = 64 };
    const double max_gap = 1e-6; /* no more than Winograd's own error */
    Arena arena = {0};
    Error err = {0};
    Substitution s = {graph_new(&arena, &err), x, threshold, MAX_NODES};
    Node *left = substitute(&s, select->in.at[1]);
    Node *right = substitute(&s, select->in.at[2]);
    const Tensor *gaps = left && right ? node_evaluate(op_cast(s.g, op_sub(s.g, left, right), F64), &err) : NULL;
    bool meet = gaps != NULL;
    for (int64_t i = 0; meet && i < type_fixed_count(&gaps->type); i++)
        meet = fabs(tensor_get_double(gaps, i)) <= max_gap;
    graph_remove_dead(s.g); /* gives up its share of the constants */
    arena_free(&arena);
    return meet;
}

/* Whether a select joins the pieces of a continuous function, as x < 0 ? 0.1 * x : x does. It then does not matter on
 * which side of the threshold an error puts x. */
static bool is_continuous(const Node *select)
{
    const Node *test = select->in.at[0];
    if (!is_float(select->type.elem) || (!mapped_by(test, S_LT) && !mapped_by(test, S_LE)))
        return false;
    double threshold = 0;
    for (int side = 0; side < 2; side++)
        if (node_number(test->in.at[side], &threshold))
            return pieces_meet(select, test->in.at[!side], threshold);
    return false;
}

/* Whether adding the node takes zero well out of the reach of the error. An epsilon does not. */
static bool is_margin(const Node *node)
{
    const double min_margin = 1e-2; /* an error of 1e-6 is then 1e-4 of the sum */
    double number = 0;
    return node_number(node, &number) && fabs(number) >= min_margin;
}

static bool is_infinity(const Node *node)
{
    return node_is_number(node, INFINITY) || node_is_number(node, -INFINITY);
}

/* A square is never negative and shrinks an error around zero, so the root of a variance is safe. */
static int hazards_through_map(const Node *map, int operand, int after)
{
    double exponent = 0;
    switch (map->attrs.scalar) {
    case S_FLOOR:
    case S_CEIL:
    case S_ROUND:
    case S_SIGN:
    case S_REM: return HAZARD_STEP;
    case S_SQRT:
    case S_LOG: return after | HAZARD_POLE;
    case S_DIV: return operand == 1 ? after | HAZARD_POLE : after;
    case S_POW:
        if (!node_number(map->in.at[1], &exponent) || exponent < 0 || exponent != floor(exponent))
            return operand == 0 ? after | HAZARD_POLE : after;
        return exponent >= 2 ? after & ~HAZARD_POLE : after;
    case S_MUL: return map->in.at[0] == map->in.at[1] ? after & ~HAZARD_POLE : after;
    case S_ADD:
    case S_SUB: return is_margin(map->in.at[!operand]) ? after & ~HAZARD_POLE : after;
    case S_EXP:
    case S_SOFTPLUS:
    case S_SIGMOID: return after & ~HAZARD_POLE;
    case S_EQ:
    case S_LT:
    case S_LE: return is_infinity(map->in.at[!operand]) ? 0 : after;
    case S_QUANTIZE: return 0; /* a quantised model allows for an error of one step */
    default: return after;
    }
}

/* Integers and truth values are always exact, so whatever they are computed from meets a step. That covers
 * comparisons, casts, arg-reductions and sorts. */
static int hazards_of_type(const Node *node)
{
    return is_float(node->type.elem) ? 0 : HAZARD_STEP;
}

/* The hazards of an operand, given those of its user's result. */
static int hazards_through(const Node *user, int operand, int after)
{
    if (mapped_by(user, S_SELECT) && operand == 0 && is_continuous(user))
        return 0;
    if (hazards_of_type(user->in.at[operand]))
        return HAZARD_STEP;
    switch (user->op) {
    case OP_MAP: return hazards_through_map(user, operand, after);
    case OP_INTERPOLATE: return operand > 0 && user->attrs.count == 1 ? HAZARD_STEP : after;
    case OP_SOFTMAX: return after & ~HAZARD_POLE;
    case OP_CONV: return after && operand == 0 && has_designed_filters(user) ? after : 0;
    case OP_WEIGHT_ONLY_CONV:
    case OP_BLOCK_MATMUL:
    case OP_MATMUL:
    case OP_FOURIER:
    case OP_POWER_SUMS:
    case OP_NORMALIZE: return 0;
    default: return after;
    }
}

static int *hazards_of(Analysis *a, const Node *node)
{
    void **slot = map_slot(&a->hazards, (const void *)&node, sizeof(Node *));
    if (!*slot)
        *slot = NEW(a->hazards.arena, int);
    return *slot;
}

static void sweep(Analysis *a, const Graph *g);

/* The first operand of an if or a while is its condition. Then come the inputs of each body in turn. */
static void sweep_bodies(Analysis *a, const Node *control)
{
    int operand = 0;
    *hazards_of(a, control->in.at[operand++]) |= HAZARD_STEP;
    for (int i = 0; i < 2 && control->bodies[i]; i++) {
        sweep(a, control->bodies[i]);
        EACH (const Node, input, control->bodies[i]->inputs)
            *hazards_of(a, control->in.at[operand++]) |= *hazards_of(a, input);
    }
    for (int i = 0; control->op == OP_WHILE && i < control->attrs.count; i++) {
        int carried = *hazards_of(a, control->bodies[0]->inputs.at[i]);
        int *next = hazards_of(a, control->bodies[0]->outputs.at[i + 1]);
        a->sweep_again |= (carried & ~*next) != 0;
        *next |= carried;
    }
}

/* A result of an if or a while is an output of its bodies. Those of a while begin with the condition. */
static void pass_into_bodies(Analysis *a, const Node *result)
{
    const Node *control = result->in.at[0];
    int64_t output = result->attrs.index + (control->op == OP_WHILE);
    for (int i = 0; i < 2 && control->bodies[i]; i++)
        *hazards_of(a, control->bodies[i]->outputs.at[output]) |= *hazards_of(a, result);
}

static void sweep(Analysis *a, const Graph *g)
{
    EACH (const Node, output, g->outputs)
        *hazards_of(a, output) |= hazards_of_type(output);
    for (int id = g->nodes.len - 1; id >= 0; id--) {
        const Node *node = g->nodes.at[id];
        if (node->bodies[0])
            sweep_bodies(a, node);
        else if (node->op == OP_RESULT)
            pass_into_bodies(a, node);
        else
            for (int i = 0; i < node->in.len; i++)
                *hazards_of(a, node->in.at[i]) |= hazards_through(node, i, *hazards_of(a, node));
    }
}

static Node *mark_direct(Graph *g, const Node *conv, void *analysis)
{
    if (conv->op != OP_CONV || conv->type.elem != F32 || conv->attrs.group != 1 || conv->attrs.direct)
        return NULL;
    const Node *filters = conv->in.at[1];
    bool has_one_tap = dim_equal(count_of(filters), dim_mul(dim_of(filters, 0), dim_of(filters, -1)));
    if (has_one_tap || !(*hazards_of(analysis, conv) || has_designed_filters(conv)))
        return NULL;
    Attrs attrs = conv->attrs;
    attrs.direct = true;
    return graph_add(g, OP_CONV, conv->in.at, conv->in.len, &attrs);
}

bool keep_exact(Graph *g)
{
    Arena arena = {0};
    Analysis a = {.hazards = {.arena = &arena}, .sweep_again = true};
    graph_remove_dead(g);
    while (a.sweep_again) {
        a.sweep_again = false;
        sweep(&a, g);
    }
    bool changed = graph_rewrite(g, mark_direct, &a);
    arena_free(&arena);
    return changed;
}
