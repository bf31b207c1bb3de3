/* One interval for all the elements of a node, from those of its operands.
 *
 * It follows arithmetic, minima and maxima, and whatever only moves elements. It does not follow sigmoids and the like:
 * the bound that they put on a sum of predicted durations is of no use, and would overrule the user's. */
#include "ir/graph/value_bounds.h"

#include <math.h>

#include "ir/graph/sizes.h"

enum { MAX_DEPTH = 64, MAX_READ_ELEMENTS = 1 << 16 };

static const Bounds unknown = {-INFINITY, INFINITY};
static const Bounds nothing = {INFINITY, -INFINITY};

static Bounds bounds_of_size(Dim size)
{
    return (Bounds){(double)dim_min(size), (double)dim_max(size)};
}

static Bounds joined(Bounds a, Bounds b)
{
    return (Bounds){fmin(a.low, b.low), fmax(a.high, b.high)};
}

static Bounds negated(Bounds a)
{
    return (Bounds){-a.high, -a.low};
}

static Bounds product(Bounds a, Bounds b)
{
    Bounds result = nothing;
    for (int corner = 0; corner < 4; corner++) {
        double x = corner & 1 ? a.high : a.low;
        double y = corner & 2 ? b.high : b.low;
        double value = x == 0 || y == 0 ? 0 : x * y;
        result = joined(result, (Bounds){value, value});
    }
    return result;
}

static Bounds quotient(Bounds a, Bounds b)
{
    if (b.high < 0)
        return quotient(negated(a), negated(b));
    if (b.low <= 0)
        return unknown;
    return (Bounds){a.low / (a.low < 0 ? b.low : b.high), a.high / (a.high < 0 ? b.high : b.low)};
}

static Bounds magnitude(Bounds a)
{
    return (Bounds){fmax(fmax(a.low, -a.high), 0), fmax(a.high, -a.low)};
}

/* It has the sign of a, and is nearer to 0 than b. */
static Bounds remainder_of(Bounds a, Bounds b, bool is_whole)
{
    double most = fmax(magnitude(b).high - is_whole, 0);
    return (Bounds){fmax(fmin(a.low, 0), -most), fmin(fmax(a.high, 0), most)};
}

static Bounds truth(bool always, bool never)
{
    return (Bounds){always, !never};
}

static Bounds of_map(const Node *node, const Bounds *x)
{
    Bounds a = x[0];
    Bounds b = x[1];
    switch (node->attrs.scalar) {
    case S_CAST: return node->type.elem == BOOL ? truth(a.low > 0 || a.high < 0, a.low == 0 && a.high == 0) : a;
    case S_NEG: return negated(a);
    case S_ABS: return magnitude(a);
    case S_FLOOR: return (Bounds){floor(a.low), floor(a.high)};
    case S_CEIL: return (Bounds){ceil(a.low), ceil(a.high)};
    case S_ROUND: return (Bounds){nearbyint(a.low), nearbyint(a.high)};
    case S_SQRT: return (Bounds){sqrt(fmax(a.low, 0)), sqrt(fmax(a.high, 0))};
    case S_ADD: return (Bounds){a.low + b.low, a.high + b.high};
    case S_SUB: return (Bounds){a.low - b.high, a.high - b.low};
    case S_MUL: return product(a, b);
    case S_DIV: return quotient(a, b);
    case S_REM: return remainder_of(a, b, !is_float(node->type.elem));
    case S_MAX: return (Bounds){fmax(a.low, b.low), fmax(a.high, b.high)};
    case S_MIN: return (Bounds){fmin(a.low, b.low), fmin(a.high, b.high)};
    case S_EQ: return truth(false, a.high < b.low || b.high < a.low);
    case S_LT: return truth(a.high < b.low, b.high <= a.low);
    case S_LE: return truth(a.high <= b.low, b.high < a.low);
    case S_SELECT: return a.low == 1 ? b : a.high == 0 ? x[2] : joined(b, x[2]);
    default: return unknown;
    }
}

/* A sum of floats may drift by its roundings, unless its terms are bounded by whole numbers. */
static Bounds of_sum(Bounds term, Bounds terms)
{
    const double drift = term.low == floor(term.low) && term.high == floor(term.high) ? 0 : 1e-3;
    return product(product(term, terms), (Bounds){1 - drift, 1 + drift});
}

/* Rounding keeps the order of numbers, so the bounds round as the values do. */
static Bounds as_stored(Bounds x, Elem elem)
{
    if (isnan(x.low) || isnan(x.high) || x.low > x.high)
        x = unknown;
    if (elem == BOOL)
        return (Bounds){fmax(x.low, 0), fmin(x.high, 1)};
    if (is_float(elem))
        return elem == F64 ? x : elem == F32 ? (Bounds){(float)x.low, (float)x.high} : unknown;
    x = (Bounds){trunc(x.low), trunc(x.high)};
    bool wraps = elem_bits(elem) < 32 && (x.low < (double)elem_lowest(elem) || x.high > (double)elem_highest(elem));
    return wraps ? unknown : x;
}

static Bounds of_values(Node *node)
{
    Bounds result = nothing;
    for (int64_t i = 0; node->size_values && i < fixed_count(node); i++) {
        double under = (double)node->size_values[i].denominator;
        result = joined(result, quotient(bounds_of_size(node->size_values[i].numerator), (Bounds){under, under}));
    }
    const Tensor *value = node->is_const_expr ? node_evaluate(node, &(Error){0}) : NULL;
    Arena arena = {0};
    Tensor wide = value ? tensor_widen(&arena, value) : (Tensor){0};
    for (int64_t i = 0; value && i < fixed_count(node); i++)
        result = joined(result, (Bounds){tensor_get_double(&wide, i), tensor_get_double(&wide, i)});
    arena_free(&arena);
    return result;
}

static Bounds follow(Map *seen, Node *node, int depth);

static Bounds of_all(Map *seen, Node *const *nodes, int count, int depth)
{
    Bounds result = nothing;
    for (int i = 0; i < count; i++)
        if (type_max_count(&nodes[i]->type))
            result = joined(result, follow(seen, nodes[i], depth));
    return result;
}

static Bounds of_combination(const Node *node, Bounds x)
{
    ScalarOp op = node->attrs.scalar;
    if (op != S_ADD)
        return op == S_MAX || op == S_MIN ? x : unknown;
    Shape shape = shape_of(node->in.at[0]);
    if (node->op == OP_PREFIX)
        return of_sum(x, (Bounds){1, (double)dim_max(shape.at[node->attrs.axis])});
    return of_sum(x, node->attrs.mean ? (Bounds){1, 1}
                                      : bounds_of_size(shape_count(shape_permute(shape, node->attrs.axes))));
}

static Bounds positions_on(Dim size)
{
    return (Bounds){0, fmax((double)dim_max(size) - 1, 0)};
}

static Bounds of_node(Map *seen, Node *node, int depth)
{
    Node *const *in = node->in.at;
    Bounds x[3] = {0};
    if (node->op == OP_SPLAT || node->op == OP_PAD)
        x[0].low = x[0].high = scalar_to_double(node->type.elem, node->attrs.value);
    if (node->size_values || (node->is_const_expr && fixed_count(node) <= MAX_READ_ELEMENTS))
        return of_values(node);
    if (is_view(node))
        return follow(seen, in[0], depth);
    switch (node->op) {
    case OP_INPUT: return node_outside(node) ? follow(seen, node_outside(node), depth) : unknown;
    case OP_SPLAT: return x[0];
    case OP_PAD: return joined(x[0], of_all(seen, in, 1, depth));
    case OP_IOTA: return positions_on(count_of(node));
    case OP_COMPACT:
    case OP_SORT:
    case OP_ARGREDUCE: return positions_on(dim_of(in[0], node->attrs.axis));
    case OP_GATHER: return follow(seen, in[0], depth);
    case OP_CONCAT: return of_all(seen, in, node->in.len, depth);
    case OP_SCATTER: return node->attrs.scalar == S_NONE ? of_all(seen, (Node *[]){in[0], in[2]}, 2, depth) : unknown;
    case OP_REDUCE:
    case OP_PREFIX: return of_combination(node, follow(seen, in[0], depth));
    case OP_RESULT:
        if (in[0]->op != OP_IF)
            return unknown;
        return joined(follow(seen, in[0]->bodies[0]->outputs.at[node->attrs.index], depth),
                      follow(seen, in[0]->bodies[1]->outputs.at[node->attrs.index], depth));
    case OP_MAP:
        for (int i = 0; i < node->in.len; i++)
            x[i] = follow(seen, in[i], depth);
        return of_map(node, x);
    default: return unknown;
    }
}

static Bounds follow(Map *seen, Node *node, int depth)
{
    const Bounds *known = map_find(seen, (const void *)&node, sizeof(Node *));
    if (known)
        return *known;
    if (depth > MAX_DEPTH)
        return as_stored(unknown, node->type.elem);
    Bounds result = as_stored(of_node(seen, node, depth + 1), node->type.elem);
    *map_slot(seen, (const void *)&node, sizeof(Node *)) = arena_copy(seen->arena, &result, sizeof result);
    return result;
}

Bounds value_bounds(Node *node)
{
    Arena arena = {0};
    Bounds result = follow(&(Map){.arena = &arena}, node, 0);
    arena_free(&arena);
    return result;
}
