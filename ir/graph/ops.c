/* The builders. They only fill in attributes: infer.c does the checking. */
#include "ir/graph/ops.h"

static Node *apply(Graph *g, Op op, Node *x, Attrs attrs)
{
    return graph_add(g, op, &x, 1, &attrs);
}

Node *op_number(Graph *g, Elem elem, double value)
{
    Elem compute = elem_info(elem)->compute;
    Tensor number = tensor_new(g->arena, type_new(compute, (Ints){0}));
    tensor_set(&number, 0, scalar_from_double(compute, value));
    return graph_constant(g, NULL, tensor_cast(g->arena, &number, elem));
}

Node *scalar_like(Graph *g, const Node *x, double value)
{
    return op_number(g, x->type.elem, value);
}

Node *op_int64s(Graph *g, const int64_t *values, int64_t count)
{
    Tensor list = tensor_new(g->arena, type_new(I64, INTS(count)));
    for (int64_t i = 0; i < count; i++)
        tensor_set(&list, i, (Scalar){.i = values[i]});
    return graph_constant(g, NULL, list);
}

Node *build_splat(Graph *g, Elem elem, Shape shape, double value)
{
    return graph_add(g, OP_SPLAT, NULL, 0,
                     &(Attrs){.elem = elem, .shape = shape, .value = scalar_from_double(elem, value)});
}

Node *build_iota(Graph *g, Elem elem, Dim count)
{
    return graph_add(g, OP_IOTA, NULL, 0, &(Attrs){.elem = elem, .shape = SHAPE(count)});
}

Node *op_unary(Graph *g, ScalarOp op, Node *x)
{
    return apply(g, OP_MAP, x, (Attrs){.scalar = op});
}

Node *op_binary(Graph *g, ScalarOp op, Node *x, Node *y)
{
    return graph_add(g, OP_MAP, (Node *[]){x, y}, 2, &(Attrs){.scalar = op});
}

Node *op_add(Graph *g, Node *x, Node *y)
{
    return op_binary(g, S_ADD, x, y);
}

Node *op_sub(Graph *g, Node *x, Node *y)
{
    return op_binary(g, S_SUB, x, y);
}

Node *op_mul(Graph *g, Node *x, Node *y)
{
    return op_binary(g, S_MUL, x, y);
}

Node *op_div(Graph *g, Node *x, Node *y)
{
    return op_binary(g, S_DIV, x, y);
}

Node *op_max(Graph *g, Node *x, Node *y)
{
    return op_binary(g, S_MAX, x, y);
}

Node *op_min(Graph *g, Node *x, Node *y)
{
    return op_binary(g, S_MIN, x, y);
}

Node *op_clamp(Graph *g, Node *x, Node *low, Node *high)
{
    return op_min(g, op_max(g, x, low), high);
}

Node *op_select(Graph *g, Node *condition, Node *x, Node *y)
{
    return graph_add(g, OP_MAP, (Node *[]){condition, x, y}, 3, &(Attrs){.scalar = S_SELECT});
}

Node *op_by_sign(Graph *g, Node *x, Node *if_negative, Node *otherwise)
{
    return op_select(g, op_binary(g, S_LT, x, scalar_like(g, x, 0)), if_negative, otherwise);
}

Node *op_cast(Graph *g, Node *x, Elem elem)
{
    return x->type.elem == elem ? x : apply(g, OP_MAP, x, (Attrs){.scalar = S_CAST, .elem = elem});
}

Node *op_bitcast(Graph *g, Node *x, Elem elem)
{
    return x->type.elem == elem ? x : apply(g, OP_MAP, x, (Attrs){.scalar = S_BITCAST, .elem = elem});
}

int checked_axis(Graph *g, int64_t axis, int rank)
{
    if (rank > MAX_RANK)
        fail(g->err, "the result's rank of %d is past the limit of %d", rank, MAX_RANK);
    else if (axis < -rank || axis >= rank)
        fail(g->err, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    return g->err->failed ? 0 : (int)(axis < 0 ? axis + rank : axis);
}

Ints checked_axes(Graph *g, Ints axes, int rank)
{
    Ints result = {0};
    for (int i = 0; i < axes.len; i++) {
        int axis = checked_axis(g, axes.at[i], rank);
        if (ints_contain(result, axis))
            fail(g->err, "axis %d is given twice", axis);
        ints_push(&result, axis);
    }
    return g->err->failed ? (Ints){0} : result;
}

Node *build_reshape(Graph *g, Node *x, Shape shape)
{
    return shape_equal(shape_of(x), shape) ? x : apply(g, OP_RESHAPE, x, (Attrs){.shape = shape});
}

Node *insert_axes(Graph *g, Node *x, Ints axes)
{
    Shape shape = {0};
    int rank = x->type.rank + axes.len;
    axes = checked_axes(g, axes, rank);
    if (g->err->failed)
        return graph_placeholder(g);
    for (int axis = 0, next = 0; axis < rank; axis++)
        shape_push(&shape, ints_contain(axes, axis) ? DIM(1) : dim_of(x, next++));
    return op_reshape(g, x, shape);
}

Node *insert_axis(Graph *g, Node *x, int axis)
{
    return insert_axes(g, x, INTS(axis));
}

Node *remove_axes(Graph *g, Node *x, Ints axes)
{
    Shape shape = {0};
    for (int axis = 0; axis < x->type.rank; axis++) {
        if (!ints_contain(axes, axis))
            shape_push(&shape, dim_of(x, axis));
        else if (!require_equal(g, dim_of(x, axis), 1))
            fail(g->err, "cannot squeeze axis %d of %s: its size is not 1", axis, type_text(&x->type).text);
    }
    return op_reshape(g, x, shape);
}

Node *remove_axis(Graph *g, Node *x, int axis)
{
    return remove_axes(g, x, INTS(axis));
}

Node *op_with_rank(Graph *g, Node *x, int rank)
{
    Shape shape = {0};
    for (int axis = -(int)max_i64(rank, x->type.rank); axis < 0; axis++)
        shape_push(&shape, dim_of(x, axis));
    return op_reshape(g, x, shape);
}

Node *op_transpose(Graph *g, Node *x, Ints perm)
{
    return ints_equal(perm, ints_iota(x->type.rank)) ? x : apply(g, OP_TRANSPOSE, x, (Attrs){.perm = perm});
}

static bool lacks_axis(Graph *g, const Node *x, int axis)
{
    return (axis < 0 || axis >= x->type.rank) && !fail(g->err, "the rank of %s is too low", type_text(&x->type).text);
}

Node *op_move_axis(Graph *g, Node *x, int from, int to)
{
    if (lacks_axis(g, x, from) || lacks_axis(g, x, to))
        return graph_placeholder(g);
    return op_transpose(g, x, perm_moving(x->type.rank, from, to));
}

Node *build_slice(Graph *g, Node *x, Shape starts, Ints strides, Shape shape)
{
    for (int i = 0; i < strides.len; i++)
        if (dim_equal(shape.at[i], 1))
            strides.at[i] = 1;
    int rank = x->type.rank;
    if (shape_equal(shape, shape_of(x)) && shape_equal(starts, shape_filled(rank, 0)) &&
        ints_equal(strides, ints_filled(rank, 1)))
        return x;
    return apply(g, OP_SLICE, x, (Attrs){.starts = starts, .strides = strides, .shape = shape});
}

Node *build_slice_axis(Graph *g, Node *x, int axis, Dim start, int64_t stride, Dim size)
{
    if (lacks_axis(g, x, axis))
        return graph_placeholder(g);
    Shape starts = shape_filled(x->type.rank, 0);
    Ints strides = ints_filled(x->type.rank, 1);
    Shape shape = shape_of(x);
    starts.at[axis] = start;
    strides.at[axis] = stride;
    shape.at[axis] = size;
    return op_slice(g, x, starts, strides, shape);
}

Node *build_broadcast(Graph *g, Node *x, Shape shape)
{
    return shape_equal(shape_of(x), shape) ? x : apply(g, OP_BROADCAST, x, (Attrs){.shape = shape});
}

/* A wide border that varies is a part of a concat, so that the time follows its actual width. */
static Node *add_wide_border(Graph *g, Node *x, int axis, Dim *width, bool is_before, Scalar value)
{
    enum { MAX_SPARE = 16 };
    if (dim_max(*width) - dim_min(*width) <= MAX_SPARE)
        return x;
    Attrs border = {.elem = x->type.elem, .shape = shape_of(x), .value = value};
    border.shape.at[axis] = *width;
    *width = DIM(0);
    Node *filler = graph_add(g, OP_SPLAT, NULL, 0, &border);
    return op_concat(g, (Node *[]){is_before ? filler : x, is_before ? x : filler}, 2, axis);
}

/* Any other border is added at its widest, all in one copy, and a slice then leaves out what is spare. */
Node *build_pad(Graph *g, Node *x, Shape before, Shape after, Scalar value)
{
    int rank = x->type.rank;
    Shape starts = shape_filled(rank, 0);
    Shape shape = starts;
    for (int axis = 0; axis < rank; axis++) {
        before.at[axis] = require_not_negative(g, before.at[axis]);
        after.at[axis] = require_not_negative(g, after.at[axis]);
        x = add_wide_border(g, x, axis, &before.at[axis], true, value);
        x = add_wide_border(g, x, axis, &after.at[axis], false, value);
        starts.at[axis] = dim_sub(dim_max(before.at[axis]), before.at[axis]);
        shape.at[axis] = dim_add(dim_add(before.at[axis], dim_of(x, axis)), after.at[axis]);
    }
    Shape none = shape_filled(rank, 0);
    if (shape_equal(before, none) && shape_equal(after, none))
        return x;
    x = apply(g, OP_PAD, x, (Attrs){.pads_begin = shape_max(before), .pads_end = shape_max(after), .value = value});
    return op_slice(g, x, starts, ints_filled(rank, 1), shape);
}

Node *op_concat(Graph *g, Node *const *parts, int count, int axis)
{
    if (count == 1)
        return lacks_axis(g, parts[0], axis) ? graph_placeholder(g) : parts[0];
    return graph_add(g, OP_CONCAT, parts, count, &(Attrs){.axis = axis});
}

Node *op_gather(Graph *g, Node *x, Node *indices, int axis)
{
    return graph_add(g, OP_GATHER, (Node *[]){x, indices}, 2, &(Attrs){.axis = axis});
}

Node *op_scatter(Graph *g, Node *x, Node *indices, Node *updates, int axis, ScalarOp combine)
{
    return graph_add(g, OP_SCATTER, (Node *[]){x, indices, updates}, 3, &(Attrs){.axis = axis, .scalar = combine});
}

static Node *as_table(Graph *g, Node *x, const char *name)
{
    const Tensor *values = x->is_const_expr && !g->err->failed ? node_evaluate(x, g->err) : NULL;
    return values ? graph_constant(g, name, *values) : x;
}

Node *op_resample(Graph *g, Node *x, Node *indices, Node *weights, int axis)
{
    Node *in[] = {x, as_table(g, indices, "taps"), NULL};
    in[2] = as_table(g, weights, "weights");
    return graph_add(g, OP_RESAMPLE, in, 3, &(Attrs){.axis = axis});
}

static int compare_axes(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a;
    int64_t y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

static Node *reduce(Graph *g, Node *x, Attrs attrs)
{
    qsort(attrs.axes.at, (size_t)attrs.axes.len, sizeof attrs.axes.at[0], compare_axes);
    return attrs.axes.len ? apply(g, OP_REDUCE, x, attrs) : x;
}

Node *op_reduce(Graph *g, ScalarOp op, Node *x, Ints axes)
{
    return reduce(g, x, (Attrs){.scalar = op, .axes = axes});
}

Node *op_mean(Graph *g, Node *x, Ints axes)
{
    return reduce(g, x, (Attrs){.scalar = S_ADD, .mean = true, .axes = axes});
}

Node *op_argreduce(Graph *g, ScalarOp op, Node *x, int axis)
{
    return apply(g, OP_ARGREDUCE, x, (Attrs){.scalar = op, .axis = axis});
}

Node *op_prefix(Graph *g, ScalarOp op, Node *x, int axis)
{
    return apply(g, OP_PREFIX, x, (Attrs){.scalar = op, .axis = axis});
}

/* The primitive's count is fixed, so one that varies takes the first of as many as there can be. */
Node *build_sort(Graph *g, ScalarOp op, Node *x, int axis, Dim count)
{
    Dim size = dim_of(x, axis);
    int64_t most = require_at_most(g, count, size) ? min_i64(dim_max(count), dim_max(size)) : dim_max(count);
    Node *best = apply(g, OP_SORT, x, (Attrs){.scalar = op, .axis = axis, .count = most});
    return op_slice_axis(g, best, axis, 0, 1, count);
}

Node *op_softmax(Graph *g, Node *x, int axis)
{
    return apply(g, OP_SOFTMAX, x, (Attrs){.axis = axis});
}

Node *op_log_softmax(Graph *g, Node *x, int axis)
{
    return apply(g, OP_LOG_SOFTMAX, x, (Attrs){.axis = axis});
}

Node *op_normalize(Graph *g, Node *x, bool subtract_mean, double epsilon)
{
    return apply(g, OP_NORMALIZE, x, (Attrs){.mean = subtract_mean, .epsilon = epsilon});
}

Node *op_matmul(Graph *g, Node *a, Node *b, Node *bias)
{
    return graph_add(g, OP_MATMUL, (Node *[]){a, b, bias}, bias ? 3 : 2, &(Attrs){0});
}

static void default_to(Ints *list, const Node *x, int64_t value)
{
    if (list->len == 0)
        *list = ints_filled(x->type.rank - 2, value);
}

static void complete_window(Attrs *window, const Node *x)
{
    default_to(&window->strides, x, 1);
    default_to(&window->dilations, x, 1);
    default_to(&window->pads_begin, x, 0);
    default_to(&window->pads_end, x, 0);
}

Node *op_pad_for_window(Graph *g, Node *x, Attrs *window, Scalar value)
{
    Shape before = shape_filled(x->type.rank, 0);
    Shape after = before;
    for (int i = 0; i < x->type.rank - 2; i++) {
        before.at[i + 1] = dim_sub(window->pads_begin.at[i], window->starts.at[i]);
        after.at[i + 1] = dim_add(window->pads_end.at[i], window->starts.at[i]);
    }
    window->pads_begin = window->pads_end = (Ints){0};
    window->starts = (Shape){0};
    return op_pad(g, x, before, after, value);
}

static Node *convolve(Graph *g, Op op, Node *x, Node *filter, Node *third, Attrs window)
{
    if (window.starts.len)
        x = op_pad_for_window(g, x, &window, window.value);
    complete_window(&window, x);
    default_to(&window.input_dilations, x, 1);
    window.group += window.group == 0;
    window.kernel = (Ints){0};
    return graph_add(g, op, (Node *[]){x, filter, third}, third ? 3 : 2, &window);
}

Node *op_conv(Graph *g, Node *x, Node *filter, Node *bias, Attrs window)
{
    return convolve(g, OP_CONV, x, filter, bias, window);
}

Node *op_weight_only_conv(Graph *g, Node *x, Node *filter, Node *table, Attrs window)
{
    return convolve(g, OP_WEIGHT_ONLY_CONV, x, filter, table, window);
}

/* The pool no longer knows which taps are padding, so a mean of the others has to count them. */
static Node *pool_after_padding(Graph *g, Node *x, Attrs window)
{
    if (!window.mean || window.count_pads) {
        x = op_pad_for_window(g, x, &window, scalar_identity(window.scalar, x->type.elem));
        return op_pool(g, x, window);
    }
    Shape plane = shape_of(x);
    plane.at[0] = plane.at[max_i64(plane.len - 1, 0)] = DIM(1);
    window.mean = false;
    Node *counts = op_pool(g, op_splat(g, x->type.elem, plane, 1), window);
    return op_div(g, op_pool(g, x, window), counts);
}

Node *op_pool(Graph *g, Node *x, Attrs window)
{
    if (window.starts.len)
        return pool_after_padding(g, x, window);
    complete_window(&window, x);
    return apply(g, OP_POOL, x, window);
}

static Nodes control_operands(Graph *g, Node *condition, Nodes first, Nodes second)
{
    Nodes in = {0};
    PUSH(g->arena, in, condition);
    EACH (Node, node, first)
        PUSH(g->arena, in, node);
    EACH (Node, node, second)
        PUSH(g->arena, in, node);
    return in;
}

Node *op_if(Graph *g, Node *condition, Graph *yes, Graph *no)
{
    return graph_add_bodies(g, OP_IF, control_operands(g, condition, yes->captured, no->captured), &(Attrs){0}, yes,
                            no);
}

Node *op_while(Graph *g, Node *condition, Nodes initial, Graph *body)
{
    Nodes in = control_operands(g, condition, initial, body->captured);
    return graph_add_bodies(g, OP_WHILE, in, &(Attrs){.count = initial.len}, body, NULL);
}

Node *op_result(Graph *g, Node *control, int index)
{
    return apply(g, OP_RESULT, control, (Attrs){.index = index});
}

Node *op_like(Graph *g, const Node *node, Node *const *in)
{
    assert(!node->bodies[0]);
    return graph_add(g, node->op, in, node->in.len, &node->attrs);
}
