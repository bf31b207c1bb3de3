/* Operators that reduce, accumulate or rank along axes. */
#include <math.h>

#include "frontend/onnx/ops/helpers.h"
#include "frontend/onnx/ops/run_time_axes.h"

typedef enum Reduction { SUM, MEAN, PRODUCT, LARGEST, SMALLEST, L1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP } Reduction;

/* log(sum(exp(x - m))) + m cannot overflow for the largest m. An infinite m would make NaN of it. */
static Node *log_sum_exp(Graph *g, Node *x, Ints axes)
{
    Node *largest = op_reduce(g, S_MAX, x, axes);
    Node *size = op_unary(g, S_ABS, largest);
    Node *finite = op_binary(g, S_LT, size, scalar_like(g, x, INFINITY));
    Node *shift = op_select(g, finite, largest, scalar_like(g, x, 0));
    return op_add(g, log_sum_exp_of_lowered(g, op_sub(g, x, shift), axes), shift);
}

/* Lines of an ordinary size get 1, so that their results stay exactly those of the plain formula. The bound is about
 * the cube root of the type's range: its square brings either extreme within it, and leaves room for long sums. */
Node *norm_factor(Graph *g, Node *x, Ints axes)
{
    double bound = x->type.elem == F64 ? 0x1p300 : 0x1p44;
    Node *largest = op_reduce(g, S_MAX, op_unary(g, S_ABS, x), axes);
    Node *is_tiny = op_binary(g, S_LT, largest, scalar_like(g, x, 1 / bound));
    Node *is_huge = op_binary(g, S_LT, scalar_like(g, x, bound), largest);
    Node *raise = scalar_like(g, x, bound * bound);
    Node *factor = op_select(g, is_tiny, raise, scalar_like(g, x, 1));
    return op_select(g, is_huge, scalar_like(g, x, 1 / (bound * bound)), factor);
}

static Node *l2_norm(Graph *g, Node *x, Ints axes)
{
    Node *factor = norm_factor(g, x, axes);
    x = op_mul(g, x, factor);
    return op_div(g, op_unary(g, S_SQRT, op_reduce(g, S_ADD, op_mul(g, x, x), axes)), factor);
}

static Node *reduce(Graph *g, Reduction reduction, Node *x, Ints axes)
{
    Elem elem = x->type.elem;
    switch (reduction) {
    case SUM: return op_reduce(g, S_ADD, x, axes);
    case MEAN: return op_mean(g, x, axes);
    case PRODUCT: return op_reduce(g, S_MUL, x, axes);
    case LARGEST: return op_reduce(g, elem == BOOL ? S_OR : S_MAX, x, axes);
    case SMALLEST: return op_reduce(g, elem == BOOL ? S_AND : S_MIN, x, axes);
    case L1: return op_reduce(g, S_ADD, op_unary(g, S_ABS, x), axes);
    case L2: return l2_norm(g, x, axes);
    case SUM_SQUARE: return op_reduce(g, S_ADD, op_mul(g, x, x), axes);
    case LOG_SUM: return op_unary(g, S_LOG, op_reduce(g, S_ADD, x, axes));
    default: return log_sum_exp(g, x, axes);
    }
}

/* Over axes that only the run knows, one axis at a time. Each is reduced in any case, with the result put behind its
 * elements, and a gather takes the one or the others. */
static Node *reduce_listed(Importer *im, Reduction reduction, Node *x, Node *is_listed)
{
    Graph *g = im->graph;
    if (reduction == SUM_SQUARE)
        return reduce_listed(im, SUM, op_mul(g, x, x), is_listed);
    if (reduction == LOG_SUM)
        return op_unary(g, S_LOG, reduce_listed(im, SUM, x, is_listed));
    Elem elem = x->type.elem;
    bool divides_last = reduction == MEAN && !is_float(elem); /* a mean of truncated means would be too small */
    x = divides_last ? op_cast(g, x, I64) : x;
    Node *one = op_number(g, I64, 1);
    Node *terms = one;
    for (int axis = 0; axis < x->type.rank && !im->err->failed; axis++) {
        Dim size = dim_of(x, axis);
        Node *is_reduced = op_element(g, is_listed, axis);
        Node *both = op_concat(g, (Node *[]){x, reduce(g, divides_last ? SUM : reduction, x, INTS(axis))}, 2, axis);
        Limits limits = LIMITS(dim_smaller(size, 1), dim_larger(size, 1));
        Dim count = require_size_within(im, op_select(g, is_reduced, one, op_dim(g, size)), limits, "the axes");
        x = op_gather(g, both, op_select(g, is_reduced, op_dim(g, size), op_iota(g, I64, count)), axis);
        terms = op_select(g, is_reduced, times_size(g, terms, size), terms);
    }
    return divides_last ? op_cast(g, op_div(g, x, terms), elem) : x;
}

static Node *keep_dims_if_asked(const OnnxNode *node, Node *y, Ints axes)
{
    return attr_flag(node, "keepdims", true) ? y : remove_axes(node->im->graph, y, axes);
}

/* With noop_with_empty_axes no axis is reduced, but the steps before and after the sum are still taken. */
static Node *reduce_as_asked(const OnnxNode *node, Reduction reduction, Node *x)
{
    Importer *im = node->im;
    Node *listed = input_or_ints(node, 1, "axes");
    bool keeps_empty_list = attr_flag(node, "noop_with_empty_axes", false);
    bool sum_may_overflow = reduction == MEAN && (x->type.elem == I64 || x->type.elem == U64);
    if (is_left_to_run(im, listed) && !sum_may_overflow) {
        Node *is_listed = listed_axes(im, listed, x->type.rank);
        Node *y = reduce_listed(im, reduction, x, is_listed);
        return attr_flag(node, "keepdims", true) ? y : remove_listed_axes(im, y, is_listed, (int)fixed_count(listed));
    }
    Ints axes = checked_axes(im->graph, require_const_ints(im, listed, "the axes"), x->type.rank);
    if (!axes.len && !keeps_empty_list)
        axes = ints_iota(x->type.rank);
    return keep_dims_if_asked(node, reduce(im->graph, reduction, x, axes), axes);
}

static bool import_reduce(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Reduction reduction = (Reduction)node->op->variant;
    Node *x = node->in[0];
    bool needs_floats =
        !is_float(x->type.elem) && (reduction == L2 || reduction == LOG_SUM || reduction == LOG_SUM_EXP);
    node->out[0] = op_cast(g, reduce_as_asked(node, reduction, needs_floats ? op_cast(g, x, F64) : x), x->type.elem);
    return true;
}

/* The last such index is the first one from the other end. */
static bool import_arg_reduce(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    int axis = checked_axis(im->graph, attr_int(node, "axis", 0), x->type.rank);
    bool last = attr_flag(node, "select_last_index", false);
    Node *index = op_argreduce(g, (ScalarOp)node->op->variant, last ? reverse_axis(g, x, axis) : x, axis);
    if (last)
        index = op_sub(g, op_dim(g, dim_sub(dim_of(x, axis), 1)), index);
    node->out[0] = keep_dims_if_asked(node, index, INTS(axis));
    return true;
}

static Node *accumulate(const OnnxNode *node, int axis)
{
    bool exclusive = attr_flag(node, "exclusive", false);
    bool reverse = attr_flag(node, "reverse", false);
    return cumulative(node->im->graph, (ScalarOp)node->op->variant, node->in[0], axis, exclusive, reverse);
}

/* An axis that is not known until the model runs picks among the results for all axes. */
static bool import_cumulative(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    int rank = node->in[0]->type.rank;
    Node *axis = checked_scalar(im, node->in[1], "the axis");
    if (axis->is_const_expr || rank == 0) {
        node->out[0] = accumulate(node, checked_axis(im->graph, require_const_int(im, axis, "the axis"), rank));
        return true;
    }
    Nodes results = {0};
    for (int i = 0; i < rank; i++)
        PUSH(im->arena, results, accumulate(node, i));
    node->out[0] = op_gather(g, stack_along(g, results, 0), axis, 0);
    return true;
}

/* log(exp(a) + exp(b)). Equal operands may be infinite, and then have no difference. */
static Node *log_add_exp(Graph *g, Node *a, Node *b)
{
    Node *larger = op_max(g, a, b);
    Node *gap = op_sub(g, op_min(g, a, b), larger);
    Node *is_tie = op_binary(g, S_EQ, a, b);
    gap = op_select(g, is_tie, scalar_like(g, a, 0), gap);
    return op_add(g, larger, op_unary(g, S_LOG1P, op_unary(g, S_EXP, gap)));
}

/* Hillis and Steele's scan: each step doubles the number of elements that a result covers. A result is rounded only
 * log2(n) times, where a running total would soon be too large for one more element to change it. */
static bool import_log_cum_sum_exp(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *y = node->in[0];
    int axis = checked_axis(g, attr_int(node, "axis", 0), y->type.rank);
    Dim length = dim_of(y, axis);
    for (int64_t covered = 1; covered < dim_max(length); covered *= 2) {
        Dim shift = dim_smaller(covered, length);
        Node *earlier = part_of(g, y, axis, 0, dim_sub(length, shift));
        y = log_add_exp(g, y, pad_axis(g, earlier, axis, shift, DIM(0), (Scalar){.f = -INFINITY}));
    }
    node->out[0] = y;
    return true;
}

static bool import_top_k(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    int axis = checked_axis(im->graph, attr_int(node, "axis", -1), x->type.rank);
    Dim k = node->in[1] ? require_size_within(im, node->in[1], LIMITS(0, dim_of(x, axis)), "k")
                        : DIM(attr_int(node, "k", 0));
    node->out[1] = op_sort(g, attr_flag(node, "largest", true) ? S_MAX : S_MIN, x, axis, k);
    node->out[0] = gather_elements(im, x, node->out[1], axis);
    return node->in[1] || require_attr(node, "k");
}

#define REDUCE(op_name, op_types, reduction)                                                                           \
    {.name = (op_name),                                                                                                \
     .since = 1,                                                                                                       \
     .inputs = {1, 2},                                                                                                 \
     .types = (op_types),                                                                                              \
     .import = import_reduce,                                                                                          \
     .variant = (reduction)}

const OnnxOp reduction_ops[] = {
    REDUCE("ReduceSum", TYPES_NUMBER, SUM),
    REDUCE("ReduceMean", TYPES_NUMBER, MEAN),
    REDUCE("ReduceProd", TYPES_NUMBER, PRODUCT),
    REDUCE("ReduceMax", TYPES_ANY, LARGEST),
    REDUCE("ReduceMin", TYPES_ANY, SMALLEST),
    REDUCE("ReduceL1", TYPES_NUMBER, L1),
    REDUCE("ReduceL2", TYPES_NUMBER, L2),
    REDUCE("ReduceSumSquare", TYPES_NUMBER, SUM_SQUARE),
    REDUCE("ReduceLogSum", TYPES_NUMBER, LOG_SUM),
    REDUCE("ReduceLogSumExp", TYPES_NUMBER, LOG_SUM_EXP),
    {.name = "ArgMax",
     .since = 1,
     .inputs = {1, 1},
     .types = TYPES_NUMBER,
     .import = import_arg_reduce,
     .variant = S_MAX},
    {.name = "ArgMin",
     .since = 1,
     .inputs = {1, 1},
     .types = TYPES_NUMBER,
     .import = import_arg_reduce,
     .variant = S_MIN},
    {.name = "CumSum",
     .since = 11,
     .inputs = {2, 2},
     .types = TYPES_NUMBER,
     .import = import_cumulative,
     .variant = S_ADD},
    {.name = "CumProd",
     .since = 26,
     .inputs = {2, 2},
     .types = TYPES_NUMBER,
     .import = import_cumulative,
     .variant = S_MUL},
    {.name = "LogCumSumExp", .since = 29, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_log_cum_sum_exp},
    {.name = "TopK", .since = 1, .inputs = {1, 2}, .outputs = 2, .types = TYPES_NUMBER, .import = import_top_k},
    {0},
};
