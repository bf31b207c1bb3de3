/* Operators that cut a box out of a tensor, or put a border around it. */
#include "frontend/onnx/ops/run_time_axes.h"

/* The axes that an operand names, or else the first `count`. */
static Ints axes_or_first(Importer *im, Node *axes, int count, int rank)
{
    return checked_axes(im->graph, axes ? require_const_ints(im, axes, "the axes") : ints_iota(count), rank);
}

/* A negative position counts from the end. Exporters write INT64_MAX for the end, which no arithmetic could take. */
static Dim clamp_position(Dim position, Dim size, int64_t low, Dim high)
{
    position = dim_larger(dim_smaller(position, MAX_ELEMENTS), -MAX_ELEMENTS - 1);
    position = dim_add(position, dim_mul(dim_is_less(position, 0), size));
    return dim_smaller(dim_larger(position, low), high);
}

/* One axis of a Slice. Its start and end are element `index` of their lists. */
typedef struct Cut {
    Node *starts, *ends;
    int index;
    Dim size;
    int64_t step;
} Cut;

static Node *position_value(Graph *g, Node *list, int index)
{
    return op_cast(g, op_element(g, list, index), I64);
}

static Dim read_position(Importer *im, const Cut *cut, Node *list, int64_t low, const char *what)
{
    Graph *g = im->graph;
    Dim high = dim_sub(cut->size, cut->step < 0);
    Dim position;
    if (follows_from_sizes(g, im->options, list, cut->index, &position))
        return clamp_position(position, cut->size, low, high);
    Node *x = position_value(g, list, cut->index);
    x = op_clamp(g, op_by_sign(g, x, plus_size(g, x, cut->size), x), op_dim(g, DIM(low)), op_dim(g, high));
    return require_position(g, im->options, x, LIMITS(dim_smaller(low, high), high), what);
}

/* x[p : p + n], where the data decides p but not n, always has n elements: the run fails if they are not all there. */
static bool read_window_at(Importer *im, const Cut *cut, Dim *start, Dim *length)
{
    Graph *g = im->graph;
    bool is_exact = follows_from_sizes(g, im->options, cut->starts, cut->index, start) && !dim_depends_on_data(*start);
    if (is_exact || cut->starts->size_values || cut->step < 0)
        return false;
    Node *first = position_value(g, cut->starts, cut->index);
    Node *end = position_value(g, cut->ends, cut->index);
    if (!follows_from_sizes(g, im->options, op_sub(g, end, first), 0, length) || dim_depends_on_data(*length) ||
        dim_min(*length) < 0 || dim_min(*length) > dim_max(cut->size))
        return false;
    Node *from_end = op_by_sign(g, end, plus_size(g, first, cut->size), op_number(g, I64, -1));
    Dim last = dim_sub(cut->size, *length);
    *start = require_position(g, im->options, op_by_sign(g, first, from_end, first), LIMITS(0, last), "the starts");
    return true;
}

static bool import_slice(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    if (!node->in[1] || !node->in[2])
        if (!require_attr(node, "starts") || !require_attr(node, "ends"))
            return false;
    Cut cut = {input_or_ints(node, 1, "starts"), input_or_ints(node, 2, "ends")};
    if (!expect_size_list(im, cut.starts, "the starts") || !expect_size_list(im, cut.ends, "the ends"))
        return false;
    int count = (int)fixed_count(cut.starts);
    SliceLists lists = {cut.starts, cut.ends, input_or_ints(node, 3, "axes"), node->in[4]};
    lists.axes = lists.axes ? lists.axes : op_int64s(im->graph, ints_iota(count).at, count);
    lists.steps = lists.steps ? lists.steps : op_int64s(im->graph, ints_filled(count, 1).at, count);
    if (!expect_size_list(im, lists.axes, "the axes") || !expect_size_list(im, lists.steps, "the steps"))
        return false;
    if (fixed_count(lists.ends) != count || fixed_count(lists.axes) != count || fixed_count(lists.steps) != count)
        return fail(im->err, "its starts, ends, axes and steps differ in length");
    if (is_left_to_run(im, lists.axes) || is_left_to_run(im, lists.steps)) {
        node->out[0] = slice_at_run_time(im, x, lists);
        return true;
    }
    Ints axes = axes_or_first(im, lists.axes, count, x->type.rank);
    Ints steps = require_const_ints(im, lists.steps, "the steps");
    if (im->err->failed)
        return false;

    Shape first = shape_filled(x->type.rank, 0);
    Ints strides = ints_filled(x->type.rank, 1);
    Shape shape = shape_of(x);
    for (; cut.index < count; cut.index++) {
        int64_t axis = axes.at[cut.index];
        cut.size = shape.at[axis];
        cut.step = strides.at[axis] = min_i64(max_i64(steps.at[cut.index], -MAX_ELEMENTS), MAX_ELEMENTS);
        if (cut.step == 0)
            return fail(im->err, "a step is zero");
        int backwards = cut.step < 0;
        Dim distance;
        if (!read_window_at(im, &cut, &first.at[axis], &distance)) {
            Dim start = first.at[axis] = read_position(im, &cut, cut.starts, 0, "the starts");
            Dim end = read_position(im, &cut, cut.ends, -backwards, "the ends");
            distance = dim_larger(backwards ? dim_sub(start, end) : dim_sub(end, start), 0);
        }
        shape.at[axis] = dim_ceil_div(distance, backwards ? -cut.step : cut.step);
    }
    node->out[0] = op_slice(im->graph, x, first, strides, shape);
    return true;
}

Nodes split_axis(Importer *im, Node *x, int axis, Node *sizes)
{
    Graph *g = im->graph;
    sizes = op_cast(g, sizes, I64);
    int64_t count = fixed_count(sizes);
    if (im->err->failed || (sizes->is_const_expr && !require_const_tensor(im, sizes, "the split")))
        return (Nodes){0};
    Dim *list = NEW_ARRAY(im->arena, Dim, count + 1);
    Dim left = dim_of(x, axis);
    for (int64_t i = 0; i < count; left = dim_sub(left, list[i++]))
        list[i] = require_dim(g, im->options, sizes, i, LIMITS(i == count - 1 ? left : DIM(0), left), "the split");
    return split_into(g, x, axis, list, count);
}

/* From opset 18 the last part may be smaller. */
static Nodes split_equally(Importer *im, const OnnxNode *node, int axis)
{
    Dim total = dim_of(node->in[0], axis);
    bool is_even = node->opset < 18;
    if (attr_int(node, "num_outputs", node->outputs) != node->outputs)
        fail(im->err, "num_outputs is not the number of its outputs, %d", node->outputs);
    if (is_even && !require_multiple(im->graph, total, node->outputs))
        fail(im->err, "an axis of %s does not split into %d equal parts", dim_text(total).text, node->outputs);
    Dim *sizes = NEW_ARRAY(im->arena, Dim, node->outputs);
    Dim size = is_even ? dim_div(total, node->outputs) : dim_ceil_div(total, node->outputs);
    for (int i = 0; i < node->outputs; i++)
        sizes[i] = is_even ? size : dim_smaller(size, dim_larger(dim_sub(total, dim_mul(size, i)), 0));
    return split_into(im->graph, node->in[0], axis, sizes, node->outputs);
}

static bool import_split(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    int axis = checked_axis(im->graph, attr_int(node, "axis", 0), x->type.rank);
    Node *sizes = input_or_ints(node, 1, "split");
    int64_t count = sizes ? fixed_count(sizes) : 0;
    if (count && count != node->outputs)
        return fail(im->err, "the split has %" PRId64 " sizes for %d outputs", count, node->outputs);
    Nodes parts = count ? split_axis(im, x, axis, sizes) : split_equally(im, node, axis);
    for (int i = 0; i < parts.len; i++)
        node->out[i] = parts.at[i];
    return true;
}

typedef struct Border {
    Shape pads_begin, pads_end;
} Border;

/* Cuts off what a negative border asks for, and leaves the rest of the border to be added. */
static Node *crop(Graph *g, Node *x, Border *border)
{
    Shape starts = shape_filled(x->type.rank, 0);
    Shape shape = shape_of(x);
    for (int axis = 0; axis < shape.len; axis++) {
        Dim size = shape.at[axis];
        Dim before = border->pads_begin.at[axis];
        Dim after = border->pads_end.at[axis];
        Dim padded = dim_add(dim_add(before, size), after);
        if (!require_at_most(g, 0, padded))
            fail(g->err, "the negative pads cut off more than axis %d of %s has", axis, type_text(&x->type).text);
        /* A cut may go on into the border that the other end gets. */
        starts.at[axis] = dim_smaller(dim_larger(dim_sub(0, before), 0), size);
        shape.at[axis] = dim_larger(dim_add(dim_sub(size, starts.at[axis]), dim_smaller(after, 0)), 0);
        border->pads_begin.at[axis] = dim_smaller(dim_larger(before, 0), dim_larger(padded, 0));
        border->pads_end.at[axis] = dim_sub(dim_sub(padded, shape.at[axis]), border->pads_begin.at[axis]);
    }
    return op_slice(g, x, starts, ints_filled(shape.len, 1), shape);
}

static Node *pad_with(Importer *im, Node *x, Border border, Node *value)
{
    Graph *g = im->graph;
    if (value->type.elem != x->type.elem)
        fail(im->err, "the element types of %s and its padding differ", type_text(&x->type).text);
    const Tensor *known = value->is_const_expr ? require_const_tensor(im, value, "the value") : NULL;
    Node *padded = op_pad(g, x, border.pads_begin, border.pads_end, known ? tensor_get(known, 0) : (Scalar){0});
    if (known)
        return padded;
    Node *inside = op_pad(g, op_splat(g, BOOL, shape_of(x), 1), border.pads_begin, border.pads_end, (Scalar){0});
    return op_select(g, inside, padded, value);
}

/* Where the data decides a pad, it is the padded size that needs a bound. The pads then follow from that. */
static void read_pads(Importer *im, Node *pads, int first, int second, Dim size, Dim *before, Dim *after)
{
    Graph *g = im->graph;
    bool knows_before = follows_from_sizes(g, im->options, pads, first, before);
    bool knows_after = follows_from_sizes(g, im->options, pads, second, after);
    if (knows_before && knows_after)
        return;
    Node *start = position_value(g, pads, first);
    Node *total = plus_size(g, op_add(g, start, position_value(g, pads, second)), size);
    Dim padded = require_dim(g, im->options, total, 0, LIMITS(0, NO_BOUND), "the pads");
    if (knows_after) {
        *before = dim_sub(dim_sub(padded, size), *after);
    } else if (!knows_before) {
        /* At either limit the input lies just outside the result, and moving it further changes nothing. */
        Limits limits = LIMITS(dim_sub(0, size), padded);
        start = op_clamp(g, start, op_dim(g, limits.low), op_dim(g, limits.high));
        *before = require_position(g, im->options, start, limits, "the pads");
    }
    *after = dim_sub(dim_sub(padded, size), *before);
}

static bool read_border(Importer *im, const OnnxNode *node, Border *border)
{
    int rank = node->in[0]->type.rank;
    const char *name = node->opset < 2 ? "paddings" : "pads";
    Node *pads = input_or_ints(node, 1, name);
    Ints axes = axes_or_first(im, node->in[3], rank, rank);
    if (!pads)
        return fail(im->err, "its pads are missing");
    if (fixed_count(pads) != 2 * (int64_t)axes.len || !is_integer(pads->type.elem))
        return fail(im->err, "its pads are %s, but must be %d integers", type_text(&pads->type).text, 2 * axes.len);
    *border = (Border){shape_filled(rank, 0), shape_filled(rank, 0)};
    for (int i = 0; i < axes.len; i++) {
        Dim *sides[] = {&border->pads_begin.at[axes.at[i]], &border->pads_end.at[axes.at[i]]};
        read_pads(im, pads, i, axes.len + i, dim_of(node->in[0], axes.at[i]), sides[0], sides[1]);
        for (int j = 0; j < COUNT_OF(sides); j++)
            if (dim_min(*sides[j]) < -MAX_ELEMENTS || dim_max(*sides[j]) > MAX_ELEMENTS)
                fail(im->err, "pads of %s are too large: the limit is %" PRId64, dim_text(*sides[j]).text,
                     MAX_ELEMENTS);
    }
    return !im->err->failed;
}

static bool import_pad(Importer *im, const OnnxNode *node)
{
    enum { CONSTANT, REFLECT, EDGE, WRAP };
    static const Extension extensions[] = {[REFLECT] = EXTEND_REFLECT, [EDGE] = EXTEND_EDGE, [WRAP] = EXTEND_WRAP};
    Graph *g = im->graph;
    Border border = {0};
    if (!read_border(im, node, &border))
        return false;
    Shape padded = shape_of(node->in[0]);
    for (int axis = 0; axis < padded.len; axis++)
        padded.at[axis] = dim_add(padded.at[axis], dim_add(border.pads_begin.at[axis], border.pads_end.at[axis]));
    Node *x = crop(g, node->in[0], &border);
    int mode = attr_choice(node, "mode", "constant reflect edge wrap");
    Node *value = node->in[2] && type_max_count(&node->in[2]->type) ? checked_scalar(im, node->in[2], "the value")
                                                                    : scalar_like(g, x, attr_float(node, "value", 0));
    node->out[0] = mode == CONSTANT ? pad_with(im, x, border, value)
                                    : extend_axes(g, x, border.pads_begin, border.pads_end, extensions[mode]);
    node->out[0] = op_reshape(g, node->out[0], padded); /* in the form that later operators can match */
    return true;
}

/* An odd difference leaves its extra element at the end. */
static bool import_center_crop_pad(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    int rank = x->type.rank;
    Shape sizes = require_shape(im, node->in[1], "the shape");
    Ints axes = axes_or_first(im, attr_int_list(node, "axes"), rank, rank);
    if (sizes.len != axes.len)
        return fail(im->err, "the shape has %d sizes for %d axes", sizes.len, axes.len);
    Border border = {shape_filled(rank, 0), shape_filled(rank, 0)};
    for (int i = 0; i < axes.len; i++) {
        if (dim_max(sizes.at[i]) < 0 || dim_max(sizes.at[i]) > MAX_ELEMENTS)
            return fail(im->err, "the shape [%s] is out of range", dims_text(sizes, ", ").text);
        Dim growth = dim_sub(sizes.at[i], dim_of(x, axes.at[i]));
        border.pads_begin.at[axes.at[i]] = dim_truncated_div(growth, DIM(2));
        border.pads_end.at[axes.at[i]] = dim_sub(growth, border.pads_begin.at[axes.at[i]]);
    }
    x = crop(im->graph, x, &border);
    node->out[0] = op_pad(im->graph, x, border.pads_begin, border.pads_end, (Scalar){0});
    return true;
}

const OnnxOp slicing_ops[] = {
    {.name = "Slice", .since = 1, .inputs = {1, 5}, .import = import_slice},
    {.name = "Split", .since = 1, .inputs = {1, 2}, .outputs = VARIADIC, .import = import_split},
    {.name = "Pad", .since = 1, .inputs = {1, 4}, .import = import_pad},
    {.name = "CenterCropPad", .since = 18, .inputs = {2, 2}, .import = import_center_crop_pad},
    {0},
};
