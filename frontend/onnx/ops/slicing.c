/* Operators that cut a box out of a tensor, or put a border around it. */
#include "frontend/onnx/operator.h"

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

static bool import_slice(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    if (!node->in[1] || !node->in[2])
        if (!require_attr(node, "starts") || !require_attr(node, "ends"))
            return false;
    Shape starts = require_shape(im, input_or_ints(node, 1, "starts"), "the starts");
    Shape ends = require_shape(im, input_or_ints(node, 2, "ends"), "the ends");
    Ints axes = axes_or_first(im, input_or_ints(node, 3, "axes"), starts.len, x->type.rank);
    Ints steps = node->in[4] ? require_const_ints(im, node->in[4], "the steps") : ints_filled(starts.len, 1);
    if (ends.len != starts.len || axes.len != starts.len || steps.len != starts.len)
        return fail(im->err, "its starts, ends, axes and steps differ in length");

    Shape first = shape_filled(x->type.rank, 0);
    Ints strides = ints_filled(x->type.rank, 1);
    Shape shape = shape_of(x);
    for (int i = 0; i < axes.len; i++) {
        int64_t axis = axes.at[i];
        Dim size = shape.at[axis];
        int64_t step = min_i64(max_i64(steps.at[i], -MAX_ELEMENTS), MAX_ELEMENTS);
        if (step == 0)
            return fail(im->err, "a step is zero");
        int backwards = step < 0;
        Dim start = clamp_position(starts.at[i], size, 0, dim_sub(size, backwards));
        Dim end = clamp_position(ends.at[i], size, -backwards, dim_sub(size, backwards));
        Dim distance = dim_larger(backwards ? dim_sub(start, end) : dim_sub(end, start), 0);
        first.at[axis] = start;
        strides.at[axis] = step;
        shape.at[axis] = dim_ceil_div(distance, backwards ? -step : step);
    }
    node->out[0] = op_slice(im->graph, x, first, strides, shape);
    return true;
}

Nodes split_axis(Importer *im, Node *x, int axis, Node *sizes)
{
    const Dim *list = require_dims(im->graph, im->options, op_cast(im->graph, sizes, I64), "the split");
    return split_into(im->graph, x, axis, list, list ? fixed_count(sizes) : 0);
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
    const Dim *known = require_dims(im->graph, im->options, pads, "the pads");
    *border = (Border){shape_filled(rank, 0), shape_filled(rank, 0)};
    for (int i = 0; known && i < 2 * axes.len; i++) {
        Dim pad = known[i];
        if (dim_min(pad) < -MAX_ELEMENTS || dim_max(pad) > MAX_ELEMENTS)
            return fail(im->err, "pads of %s are too large: the limit is %" PRId64, dim_text(pad).text, MAX_ELEMENTS);
        (i < axes.len ? &border->pads_begin : &border->pads_end)->at[axes.at[i % axes.len]] = pad;
    }
    return known != NULL;
}

static bool import_pad(Importer *im, const OnnxNode *node)
{
    enum { CONSTANT, REFLECT, EDGE, WRAP };
    static const Extension extensions[] = {[REFLECT] = EXTEND_REFLECT, [EDGE] = EXTEND_EDGE, [WRAP] = EXTEND_WRAP};
    Graph *g = im->graph;
    Border border = {0};
    if (!read_border(im, node, &border))
        return false;
    Node *x = crop(g, node->in[0], &border);
    int mode = attr_choice(node, "mode", "constant reflect edge wrap");
    Node *value = node->in[2] && type_max_count(&node->in[2]->type) ? checked_scalar(im, node->in[2], "the value")
                                                                    : scalar_like(g, x, attr_float(node, "value", 0));
    node->out[0] = mode == CONSTANT ? pad_with(im, x, border, value)
                                    : extend_axes(g, x, border.pads_begin, border.pads_end, extensions[mode]);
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
