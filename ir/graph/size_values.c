/* Follows the arithmetic that exporters do on shapes, as the graph is built.
 *
 * Shape, Gather, Mul and Concat before a Reshape then give its target as Dims, and the nodes that computed it are dead.
 * Where a step cannot be followed exactly, its result is an ordinary value that the run computes. */
#include <math.h>

#include "ir/graph/ops.h"

/* A float32 holds every integer up to this, so arithmetic below it is exact. */
enum { MAX_EXACT_FLOAT = 1 << 24, MAX_DENOMINATOR = 1 << 16 };

static SizeValue whole(Dim value)
{
    return (SizeValue){value, 1};
}

static SizeValue fraction(Dim numerator, int64_t denominator)
{
    int64_t common = gcd_i64(dim_content(numerator), denominator);
    return (SizeValue){dim_div(numerator, common), denominator / common};
}

/* A float quotient by any other number has been rounded. It has the true floor and ceiling, but no more. */
static bool is_exact(SizeValue x)
{
    return (x.denominator & (x.denominator - 1)) == 0;
}

static bool is_followed(const Node *node)
{
    Elem elem = node->type.elem;
    return type_is_fixed(&node->type) && fixed_count(node) <= MAX_SIZE_VALUES && elem_info(elem)->compute == elem;
}

static bool read_constant(Elem elem, Scalar number, SizeValue *x)
{
    *x = whole(DIM(number.i));
    if (!is_float(elem))
        return elem != U64 || number.i >= 0;
    double scaled = number.f * MAX_DENOMINATOR;
    if (!(fabs(number.f) <= MAX_EXACT_FLOAT) || scaled != floor(scaled))
        return false;
    *x = fraction(DIM((int64_t)scaled), MAX_DENOMINATOR);
    return true;
}

static const SizeValue *values_of(Node *node)
{
    if (node->size_values || !node->is_const_expr || !is_followed(node))
        return node->size_values;
    const Tensor *tensor = node_evaluate(node, &(Error){0});
    SizeValue *values = NEW_ARRAY(node->graph->arena, SizeValue, fixed_count(node));
    for (int64_t i = 0; tensor && i < fixed_count(node); i++)
        if (!read_constant(node->type.elem, tensor_get(tensor, i), &values[i]))
            return NULL;
    return tensor ? values : NULL;
}

const Dim *node_dims(Node *node)
{
    const SizeValue *values = values_of(node);
    Dim *dims = values ? NEW_ARRAY(node->graph->arena, Dim, fixed_count(node)) : NULL;
    for (int64_t i = 0; values && i < fixed_count(node); i++) {
        if (values[i].denominator != 1)
            return NULL;
        dims[i] = values[i].numerator;
    }
    return dims;
}

static Dim differs(Dim a, Dim b)
{
    return dim_add(dim_is_less(a, b), dim_is_less(b, a));
}

static bool apply_unary(const Node *node, SizeValue x, SizeValue *result)
{
    Elem elem = node->type.elem;
    switch (node->attrs.scalar) {
    case S_FLOOR: *result = whole(dim_div(x.numerator, x.denominator)); return true;
    case S_CEIL: *result = whole(dim_ceil_div(x.numerator, x.denominator)); return true;
    case S_NEG: *result = (SizeValue){dim_mul(x.numerator, -1), x.denominator}; return true;
    case S_ABS: *result = (SizeValue){dim_larger(x.numerator, dim_mul(x.numerator, -1)), x.denominator}; return true;
    case S_NOT: *result = whole(dim_sub(1, x.numerator)); return elem == BOOL;
    case S_CAST:
        if (is_float(elem))
            *result = x;
        else
            *result =
                whole(elem == BOOL ? differs(x.numerator, DIM(0)) : dim_truncated_div(x.numerator, DIM(x.denominator)));
        return true;
    default: return false;
    }
}

/* a and b are the numerators over one denominator. */
static bool divide(const Node *node, Dim a, Dim b, SizeValue *result)
{
    if (dim_min(b) < 0 || dim_max(b) == 0)
        return false;
    Dim quotient;
    if (!is_float(node->type.elem))
        *result = whole(node->attrs.scalar == S_DIV ? dim_truncated_div(a, b)
                                                    : dim_sub(a, dim_mul(dim_truncated_div(a, b), b)));
    else if (node->attrs.scalar == S_DIV && dim_is_fixed(b))
        *result = fraction(a, b.constant);
    else if (node->attrs.scalar == S_DIV && dim_min(b) > 0 && dim_is_multiple(a, b, &quotient))
        *result = whole(quotient);
    else
        return false;
    return true;
}

static bool apply_binary(const Node *node, SizeValue x, SizeValue y, SizeValue *result)
{
    int64_t denominator = x.denominator * y.denominator;
    Dim a = dim_mul(x.numerator, y.denominator);
    Dim b = dim_mul(y.numerator, x.denominator);
    bool is_logic = node->type.elem == BOOL;
    switch (node->attrs.scalar) {
    case S_ADD: *result = fraction(dim_add(a, b), denominator); return true;
    case S_SUB: *result = fraction(dim_sub(a, b), denominator); return true;
    case S_MUL: *result = fraction(dim_mul(x.numerator, y.numerator), denominator); return true;
    case S_MAX: *result = fraction(dim_larger(a, b), denominator); return true;
    case S_MIN: *result = fraction(dim_smaller(a, b), denominator); return true;
    case S_DIV:
    case S_REM: return divide(node, a, b, result);
    case S_LT: *result = whole(dim_is_less(a, b)); return true;
    case S_LE: *result = whole(dim_sub(1, dim_is_less(b, a))); return true;
    case S_EQ: *result = whole(dim_sub(1, differs(a, b))); return true;
    case S_AND: *result = whole(dim_smaller(a, b)); return is_logic;
    case S_OR: *result = whole(dim_larger(a, b)); return is_logic;
    case S_XOR: *result = whole(differs(a, b)); return is_logic;
    default: return false;
    }
}

static bool apply_select(const SizeValue x[3], SizeValue *result)
{
    Dim condition = x[0].numerator;
    if (dim_is_fixed(condition))
        *result = x[condition.constant ? 1 : 2];
    else
        *result = whole(dim_add(dim_mul(condition, x[1].numerator), dim_mul(dim_sub(1, condition), x[2].numerator)));
    return dim_is_fixed(condition) || (x[1].denominator == 1 && x[2].denominator == 1);
}

/* Whether the type holds the value at every size, without wrapping or rounding. */
static bool fits(Elem elem, SizeValue x)
{
    int64_t low = dim_min(x.numerator);
    int64_t high = dim_max(x.numerator);
    if (is_float(elem))
        return low >= -MAX_EXACT_FLOAT && high <= MAX_EXACT_FLOAT && x.denominator <= MAX_DENOMINATOR;
    bool may_have_saturated = low == INT64_MIN || high == INT64_MAX;
    return elem == BOOL ||
           (low >= elem_lowest(elem) && (high < 0 || (uint64_t)high <= elem_highest(elem)) && !may_have_saturated);
}

static bool apply(const Node *node, const SizeValue *x, int arity, SizeValue *result)
{
    if (arity == 3)
        return node->attrs.scalar == S_SELECT && apply_select(x, result);
    bool applies = arity == 1 ? apply_unary(node, x[0], result)
                              : is_exact(x[0]) && is_exact(x[1]) && apply_binary(node, x[0], x[1], result);
    return applies && fits(node->type.elem, *result);
}

/* Any operation that only moves elements is followed in one way: it is run on the elements' numbers. */
static const SizeValue *move(Arena *arena, Op op, Nodes in, const Attrs *attrs)
{
    Arena scratch = {0};
    Error err = {0};
    Graph *g = graph_new(&scratch, &err);
    LIST(SizeValue) pool = {0};
    Nodes numbered = {0};
    for (int i = 0; i < in.len && !err.failed; i++) {
        Node *x = in.at[i];
        const SizeValue *values = values_of(x);
        bool is_index = i == 1 && (op == OP_GATHER || op == OP_SCATTER);
        if (!values || (is_index && !x->is_const_expr)) {
            fail(&err, "it is not followed");
            break;
        }
        Tensor numbers = tensor_new(&scratch, type_new(I64, shape_of(x)));
        for (int64_t j = 0; j < fixed_count(x); j++) {
            tensor_set(&numbers, j, (Scalar){.i = is_index ? values[j].numerator.constant : pool.len});
            PUSH(&scratch, pool, values[j]);
        }
        PUSH(&scratch, numbered, graph_constant(g, NULL, numbers));
    }
    Node *moved = graph_add(g, op, numbered.at, numbered.len, attrs);
    const Tensor *picks = moved->is_const_expr ? node_evaluate(moved, &err) : NULL;
    SizeValue *result = picks && pool.len ? NEW_ARRAY(arena, SizeValue, fixed_count(moved)) : NULL;
    for (int64_t i = 0; result && i < fixed_count(moved); i++)
        result[i] = pool.at[tensor_get(picks, i).i];
    arena_free(&scratch);
    return result;
}

/* Whether the node is a minimum or a maximum with a float past all that are followed, as a Clip with one bound has. */
static bool has_idle_bound(const Node *node)
{
    double bound = 0;
    ScalarOp op = node->attrs.scalar;
    return is_float(node->type.elem) && (op == S_MIN || op == S_MAX) && node_number(node->in.at[1], &bound) &&
           (op == S_MIN ? bound : -bound) > MAX_EXACT_FLOAT && dim_equal(count_of(node), count_of(node->in.at[0]));
}

static const SizeValue *map(const Node *node)
{
    if (has_idle_bound(node))
        return node->in.at[0]->size_values;
    Arena *arena = node->graph->arena;
    const SizeValue *operands[3] = {0};
    for (int i = 0; i < node->in.len; i++)
        if (!(operands[i] = move(arena, OP_BROADCAST, (Nodes){&node->in.at[i], 1}, &(Attrs){.shape = shape_of(node)})))
            return NULL;
    SizeValue *result = NEW_ARRAY(arena, SizeValue, fixed_count(node));
    for (int64_t i = 0; i < fixed_count(node); i++) {
        SizeValue x[3] = {0};
        for (int j = 0; j < node->in.len; j++)
            x[j] = operands[j][i];
        if (!apply(node, x, node->in.len, &result[i]))
            return NULL;
    }
    return result;
}

static const SizeValue *reduce_all(const Node *node)
{
    const SizeValue *x = values_of(node->in.at[0]);
    if (!x || fixed_count(node) != 1 || node->attrs.mean)
        return NULL;
    SizeValue *total = arena_copy(node->graph->arena, x, sizeof *x);
    for (int64_t i = 1; i < fixed_count(node->in.at[0]); i++)
        if (!apply(node, (SizeValue[]){*total, x[i]}, 2, total))
            return NULL;
    return total;
}

const SizeValue *compute_size_values(const Node *node)
{
    Arena *arena = node->graph->arena;
    if (node->op == OP_DIM)
        return arena_copy(arena, &(SizeValue){node->attrs.shape.at[0], 1}, sizeof(SizeValue));
    bool any = false;
    EACH (const Node, operand, node->in) {
        if (!operand->size_values && !operand->is_const_expr)
            return NULL;
        any |= operand->size_values != NULL;
    }
    if (!any || !is_followed(node))
        return NULL;
    if (node->op == OP_RESHAPE)
        return node->in.at[0]->size_values;
    if (is_view(node) || node->op == OP_CONCAT || node->op == OP_GATHER ||
        (node->op == OP_SCATTER && node->attrs.scalar == S_NONE))
        return move(arena, node->op, node->in, &node->attrs);
    return node->op == OP_MAP ? map(node) : node->op == OP_REDUCE ? reduce_all(node) : NULL;
}

static Node *as_constant(Graph *g, const Node *node)
{
    Elem elem = node->type.elem;
    Tensor value = tensor_new(g->arena, node->type);
    for (int64_t i = 0; i < fixed_count(node); i++) {
        SizeValue x = node->size_values[i];
        Scalar exact = {.i = x.numerator.constant};
        tensor_set(&value, i,
                   is_float(elem) ? scalar_from_double(elem, (double)exact.i / (double)x.denominator) : exact);
    }
    return graph_constant(g, NULL, value);
}

Node *fold_size_values(Graph *g, const Node *node)
{
    if (!node->size_values)
        return NULL;
    bool all_fixed = true;
    for (int64_t i = 0; i < fixed_count(node); i++)
        all_fixed &= dim_is_fixed(node->size_values[i].numerator);
    if (all_fixed)
        return as_constant(g, node);
    bool is_plain = node->op == OP_DIM || (node->op == OP_RESHAPE && node->in.at[0]->op == OP_DIM);
    if (is_plain || node->type.elem != I64 || fixed_count(node) != 1)
        return NULL;
    return op_reshape(g, op_dim(g, node->size_values[0].numerator), shape_of(node));
}
