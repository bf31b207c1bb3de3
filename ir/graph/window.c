/* The sizes that follow from a window, and the kinds of convolution that passes and kernels tell apart. */
#include "ir/graph/window.h"

/* The distance that so many evenly spaced pixels cover, both ends included. */
static int64_t span(int64_t pixels, int64_t spacing)
{
    return (pixels - 1) * spacing + 1;
}

int64_t window_reach(const Attrs *window, int axis)
{
    return span(window->kernel.at[axis], window->dilations.at[axis]);
}

int64_t axis_reach(const Axis *axis)
{
    return span(axis->kernel, axis->dilation);
}

Dim window_same_padding(const Attrs *window, int axis, Dim input)
{
    int64_t stride = window->strides.at[axis];
    assert(stride > 0);
    Dim last_start = dim_mul(dim_sub(dim_ceil_div(input, stride), 1), stride);
    return dim_larger(dim_sub(dim_add(last_start, window_reach(window, axis)), input), 0);
}

void window_pad_same(Attrs *window, int axis, Dim input, bool more_before)
{
    Dim total = window_same_padding(window, axis, input);
    int64_t longest = dim_is_fixed(total) ? total.constant : window_reach(window, axis) - 1;
    int64_t least = (dim_min(total) + more_before) / 2;
    int64_t most = (min_i64(dim_max(total), longest) + more_before) / 2;
    window->pads_begin.len = window->pads_end.len = window->kernel.len;
    window->pads_begin.at[axis] = most;
    window->pads_end.at[axis] = longest - most;
    if (least < most) {
        window->starts.len = window->kernel.len;
        window->starts.at[axis] = dim_sub(most, dim_div(dim_add(total, more_before), 2));
    }
}

/* The input's pixels with the zeros between them, and the padding before them. */
static Dim end_of_input(const Attrs *window, int axis, Dim input)
{
    int64_t spacing = window->input_dilations.len ? window->input_dilations.at[axis] : 1;
    return dim_add(dim_mul(dim_sub(input, 1), spacing), 1 + window->pads_begin.at[axis]);
}

Dim window_room(const Attrs *window, int axis, Dim input)
{
    int64_t overhang = window->ceil_mode ? window->strides.at[axis] - 1 : 0;
    return dim_add(end_of_input(window, axis, input),
                   window->pads_end.at[axis] + overhang - window_reach(window, axis));
}

bool window_outputs(const Attrs *window, int axis, Dim input, Dim *outputs, Error *err)
{
    int64_t stride = window->strides.at[axis];
    Dim end = end_of_input(window, axis, input);
    Dim room = window_room(window, axis, input);
    if (dim_max(room) < 0)
        return fail(err, "a kernel that spans %" PRId64 " is larger than the padded input of %s",
                    window_reach(window, axis), dim_text(dim_add(end, window->pads_end.at[axis])).text);
    Dim last = dim_div(room, stride);
    /* Rounding up adds no window that starts past the input. */
    Dim starts_inside = window->ceil_mode ? dim_smaller(dim_larger(dim_sub(end, dim_mul(last, stride)), 0), 1) : DIM(1);
    *outputs = dim_larger(dim_add(last, starts_inside), 0);
    return true;
}

bool layer_attrs(const Node *layer, Attrs *window, Error *err)
{
    *window = layer->attrs;
    int rank = layer->in.at[0]->type.rank;
    int n = rank - 2;
    bool is_pool = layer->op == OP_POOL;
    if (n < 1)
        return fail(err, "an input of rank %d has no spatial axis", rank);
    if (!is_pool)
        window->kernel = (Ints){0};
    for (int i = 1; !is_pool && i < layer->in.at[1]->type.rank - 1; i++)
        ints_push(&window->kernel, fixed_dim(layer->in.at[1], i));
    int64_t least_pad = is_pool ? 0 : -MAX_WINDOW;
    return ints_within("the kernel", window->kernel, n, 1, MAX_WINDOW, err) &&
           ints_within("strides", window->strides, n, 1, MAX_WINDOW, err) &&
           ints_within("strides", window->input_dilations, is_pool ? 0 : n, 1, MAX_WINDOW, err) &&
           ints_within("dilations", window->dilations, n, 1, MAX_WINDOW, err) &&
           ints_within("pads", window->pads_begin, n, least_pad, MAX_WINDOW, err) &&
           ints_within("pads", window->pads_end, n, least_pad, MAX_WINDOW, err);
}

Axis layer_axis(const Node *layer, int axis)
{
    const Attrs *a = &layer->attrs;
    return (Axis){
        .input = dim_of(layer->in.at[0], axis + 1),
        .output = dim_of(layer, axis + 1),
        .kernel = layer->op == OP_POOL ? a->kernel.at[axis] : fixed_dim(layer->in.at[1], axis + 1),
        .stride = a->strides.at[axis],
        .dilation = a->dilations.at[axis],
        .before = a->pads_begin.at[axis],
        .after = a->pads_end.at[axis],
    };
}

bool layer_has_fixed_channels(const Node *layer)
{
    return dim_is_fixed(dim_of(layer->in.at[0], -1)) && (layer->op == OP_POOL || type_is_fixed(&layer->in.at[1]->type));
}

bool layer_window(const Node *layer, int max_axes, Window *w)
{
    int axes = layer->type.rank - 2;
    if (axes > max_axes || !layer_has_fixed_channels(layer) || conv_is_transposed(layer))
        return false;
    const Axis absent = {.input = DIM(1), .output = DIM(1), .kernel = 1, .stride = 1, .dilation = 1};
    *w = (Window){dim_of(layer, 0), fixed_dim(layer->in.at[0], -1), fixed_dim(layer, -1), layer->attrs.group};
    w->z = axes >= 3 ? layer_axis(layer, axes - 3) : absent;
    w->y = axes >= 2 ? layer_axis(layer, axes - 2) : absent;
    w->x = layer_axis(layer, axes - 1);
    return true;
}

bool conv_is_pointwise(const Node *conv)
{
    const Attrs *a = &conv->attrs;
    for (int i = 0; i < conv->type.rank - 2; i++)
        if (fixed_dim(conv->in.at[1], i + 1) != 1 || a->strides.at[i] != 1 || a->pads_begin.at[i] || a->pads_end.at[i])
            return false;
    return !conv_is_transposed(conv);
}

bool conv_is_depthwise(const Node *conv)
{
    int64_t group = conv->attrs.group;
    return group > 1 && dim_equal(dim_of(conv->in.at[0], -1), group) && dim_equal(dim_of(conv, -1), group);
}

bool conv_is_transposed(const Node *conv)
{
    for (int i = 0; i < conv->attrs.input_dilations.len; i++)
        if (conv->attrs.input_dilations.at[i] > 1)
            return true;
    return false;
}

/* A spread must divide a vector's lanes. A window may reach only so far, since the padding is stored. */
static bool axis_suits_planes(const Node *conv, int number)
{
    enum { MAX_SPREAD = 8, MAX_STRIDE = 2, MAX_REACH = 1024 };
    Axis axis = layer_axis(conv, number);
    int64_t spread = conv->attrs.input_dilations.at[number];
    bool is_even = spread == 1 || (MAX_SPREAD % spread == 0 && axis.stride == 1 && axis.dilation == 1);
    int64_t reach = axis_reach(&axis);
    return is_even && axis.stride <= MAX_STRIDE && axis.before >= 0 && max_i64(axis.before, axis.after) <= MAX_REACH &&
           reach <= min_i64(MAX_REACH, axis.kernel + dim_max(axis.input));
}

bool conv_suits_planes(const Node *conv)
{
    enum { MIN_WIDTH = 12 }; /* three quarters of the widest vector */
    int last = conv->type.rank - 3;
    if (conv->type.elem != F32 || last > 1 || !conv_is_depthwise(conv) || !layer_has_fixed_channels(conv) ||
        !axis_suits_planes(conv, 0) || !axis_suits_planes(conv, last))
        return false;
    int64_t taps = ceil_div(layer_axis(conv, last).kernel, conv->attrs.input_dilations.at[last]);
    return taps * (last ? layer_axis(conv, 0).kernel : 1) <= MAX_PLANAR_TAPS &&
           dim_typical(dim_of(conv, -2)) >= MIN_WIDTH;
}

bool conv_reads_padding(const Node *conv)
{
    for (int i = 0; i < conv->attrs.pads_begin.len; i++)
        if (conv->attrs.pads_begin.at[i] > 0 || conv->attrs.pads_end.at[i] > 0)
            return true;
    return conv_is_transposed(conv);
}
