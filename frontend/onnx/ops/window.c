/* The geometry of a sliding window, which convolutions and pools share: its attributes, and where its taps fall. */
#include "frontend/onnx/ops/helpers.h"

Ints window_attr(const OnnxNode *node, const char *name, int count, int64_t least)
{
    Node *list = attr_int_list(node, name);
    if (list && fixed_count(list) != count)
        fail(node->im->err, "%s has %" PRId64 " values where %d are needed", name, fixed_count(list), count);
    Ints values = require_const_ints(node->im, list, name);
    for (int i = 0; i < values.len; i++)
        if (values.at[i] < least || values.at[i] > MAX_WINDOW)
            fail(node->im->err, "%s has the value %" PRId64 ", outside the limits of %" PRId64 " and %" PRId64, name,
                 values.at[i], least, MAX_WINDOW);
    return list && !node->im->err->failed ? values : ints_filled(count, least);
}

AutoPad read_auto_pad(const OnnxNode *node)
{
    if (!attr_string(node, "auto_pad", "")[0])
        return PAD_NOTSET;
    return (AutoPad)attr_choice(node, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
}

bool read_window(const OnnxNode *node, Shape image, Ints kernel, Attrs *window)
{
    Importer *im = node->im;
    int n = image.len;
    *window = (Attrs){.kernel = kernel};
    if (!expect_range(im, n, "the number of spatial axes", 1, MAX_RANK / 2))
        return false;
    if (kernel.len != n)
        return fail(im->err, "a kernel of rank %d does not fit an input with %d spatial axes", kernel.len, n);
    window->strides = window_attr(node, "strides", n, 1);
    window->dilations = window_attr(node, "dilations", n, 1);
    Ints pads = window_attr(node, "pads", 2 * n, 0);
    AutoPad mode = read_auto_pad(node);
    window->pads_begin = mode == PAD_NOTSET ? ints_between(pads, 0, n) : ints_filled(n, 0);
    window->pads_end = mode == PAD_NOTSET ? ints_between(pads, n, 2 * n) : ints_filled(n, 0);
    for (int i = 0; i < n && expect_range(im, kernel.at[i], "the kernel's size", 1, MAX_WINDOW); i++)
        if (mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER)
            window_pad_same(window, i, image.at[i], mode == PAD_SAME_LOWER);
    return !im->err->failed;
}

bool read_filter_window(const OnnxNode *node, const Node *filter, Attrs *window)
{
    Ints kernel = shape_fixed(spatial_shape(filter));
    if (!read_window(node, spatial_shape(node->in[0]), kernel, window))
        return false;
    Ints stated = attr_ints(node, "kernel_shape");
    if (stated.len && !ints_equal(stated, kernel))
        return fail(node->im->err, "kernel_shape is [%s], but the weights are %s", ints_text(stated, ", ").text,
                    type_text(&filter->type).text);
    window->group = attr_int(node, "group", 1);
    return expect_range(node->im, window->group, "group", 1, MAX_WINDOW);
}

bool window_places(Importer *im, const Attrs *window, Shape image, Shape *places)
{
    *places = image;
    for (int i = 0; i < image.len; i++) {
        if (!window_outputs(window, i, image.at[i], &places->at[i], im->err))
            return false;
        require_at_most(im->graph, 0, window_room(window, i, image.at[i]));
    }
    return true;
}

/* step * (the coordinate on the axis), for each element of a tensor of that shape in turn. */
static Node *coordinates(Graph *g, Shape shape, int axis, int64_t step)
{
    Node *line = scaled(g, op_iota(g, I64, shape.at[axis]), (double)step);
    Node *all = op_broadcast(g, along_axis(g, line, axis, shape.len), shape);
    return op_reshape(g, all, SHAPE(count_of(all)));
}

Node *tap_coordinates(Graph *g, const Attrs *window, Shape places, int axis)
{
    Dim first = dim_sub(window->starts.at[axis], window->pads_begin.at[axis]);
    Node *starts = along_axis(g, plus_size(g, coordinates(g, places, axis, window->strides.at[axis]), first), 0, 2);
    return op_add(g, starts, coordinates(g, shape_of_ints(window->kernel), axis, window->dilations.at[axis]));
}

Node *tap_positions(Graph *g, const Attrs *window, Shape places, Shape image)
{
    Node *position = op_number(g, I64, 0);
    Node *inside = op_number(g, BOOL, true);
    for (int i = 0; i < image.len; i++) {
        Node *at = tap_coordinates(g, window, places, i);
        inside = op_binary(g, S_AND, inside, is_on_axis(g, at, image.at[i]));
        position = op_add(g, times_size(g, position, image.at[i]), at);
    }
    return op_select(g, inside, position, op_dim(g, shape_count(image)));
}
