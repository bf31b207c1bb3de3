/* A view needs its axes and strides when compiling. Where only the run knows them, every axis that might be meant gets
 * a gather, whose length is a size that the data decides. */
#include "frontend/onnx/ops/run_time_axes.h"

bool is_left_to_run(Importer *im, Node *list)
{
    return list && !list->is_const_expr && fixed_count(list) > 0 && !is_better_bound(im->options, list);
}

/* Element i of a list, as I64. */
static Node *item(Graph *g, Node *list, int i)
{
    return op_cast(g, op_element(g, list, i), I64);
}

/* Whether element i of the list is the axis, counted from either end. */
static Node *names_axis(Graph *g, Node *axes, int i, Node *axis, int rank)
{
    Node *named = item(g, axes, i);
    return op_binary(g, S_EQ, op_by_sign(g, named, plus_size(g, named, DIM(rank)), named), axis);
}

Node *listed_axes(Importer *im, Node *axes, int rank)
{
    Graph *g = im->graph;
    int count = expect_size_list(im, axes, "the axes") ? (int)fixed_count(axes) : 0;
    if (count > rank)
        fail(im->err, "it lists %d axes for rank %d", count, rank);
    Node *is_listed = op_splat(g, BOOL, INTS(rank), 0);
    for (int i = 0; i < count; i++)
        is_listed = op_binary(g, S_OR, is_listed, names_axis(g, axes, i, op_iota(g, I64, rank), rank));
    Node *found = op_reduce(g, S_ADD, op_cast(g, is_listed, I64), INTS(0));
    require_equal(g, require_size_within(im, found, LIMITS(count, count), "the axes"), count);
    return is_listed;
}

Node *remove_listed_axes(Importer *im, Node *x, Node *is_listed, int count)
{
    Graph *g = im->graph;
    Shape shape = shape_of(x);
    if (count >= shape.len)
        return op_reshape(g, x, (Ints){0});
    Node *kept = op_sort(g, S_MIN, op_cast(g, is_listed, I32), 0, shape.len - count); /* stable, so in their order */
    return reshape_to_list(im, x, op_gather(g, op_dims(g, shape.at, shape.len), kept, 0), true);
}

/* A negative position counts from the end. */
static Node *clamped_position(Graph *g, Node *position, Dim size, Node *low, Node *high)
{
    return op_min(g, op_max(g, op_by_sign(g, position, plus_size(g, position, size), position), low), high);
}

static Node *slice_one_axis(Importer *im, Node *x, int axis, SliceLists lists)
{
    Graph *g = im->graph;
    Dim size = dim_of(x, axis);
    Node *zero = op_number(g, I64, 0);
    Node *start = zero;
    Node *end = op_dim(g, size);
    Node *step = op_number(g, I64, 1);
    for (int i = 0; i < fixed_count(lists.axes); i++) {
        Node *is_meant = names_axis(g, lists.axes, i, op_number(g, I64, axis), x->type.rank);
        start = op_select(g, is_meant, item(g, lists.starts, i), start);
        end = op_select(g, is_meant, item(g, lists.ends, i), end);
        step = op_select(g, is_meant, item(g, lists.steps, i), step);
    }
    step = clamped(g, step, -MAX_ELEMENTS, MAX_ELEMENTS);
    /* Going backwards, the positions run from size - 1 down to -1. */
    Node *low = op_by_sign(g, step, op_number(g, I64, -1), zero);
    Node *high = plus_size(g, low, size);
    start = clamped_position(g, start, size, zero, high);
    end = clamped_position(g, end, size, low, high);

    Node *distance = op_max(g, op_by_sign(g, step, op_sub(g, start, end), op_sub(g, end, start)), zero);
    Node *stride = op_unary(g, S_ABS, step);
    Node *length = op_div(g, op_add(g, distance, shifted(g, stride, -1)), stride);
    length = op_select(g, op_binary(g, S_EQ, step, zero), op_number(g, I64, -1), length); /* which fails the run */
    Dim count = require_not_negative(g, require_size_within(im, length, LIMITS(0, size), "the steps"));
    return op_gather(g, x, op_add(g, start, op_mul(g, op_iota(g, I64, count), step)), axis);
}

Node *slice_at_run_time(Importer *im, Node *x, SliceLists lists)
{
    int rank = x->type.rank;
    Ints candidates = ints_iota(rank);
    if (is_left_to_run(im, lists.axes))
        listed_axes(im, lists.axes, rank); /* for its check */
    else
        candidates = checked_axes(im->graph, require_const_ints(im, lists.axes, "the axes"), rank);
    for (int i = 0; i < candidates.len && !im->err->failed; i++)
        x = slice_one_axis(im, x, (int)candidates.at[i], lists);
    return x;
}
