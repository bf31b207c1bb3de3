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

int64_t window_same_padding(const Attrs *window, int axis, int64_t input)
{
    int64_t stride = window->strides.at[axis];
    assert(stride > 0);
    int64_t last_start = (ceil_div(input, stride) - 1) * stride;
    return max_i64(last_start + window_reach(window, axis) - input, 0);
}

bool window_outputs(const Attrs *window, int axis, int64_t input, int64_t *outputs, Error *err)
{
    int64_t stride = window->strides.at[axis];
    int64_t size = span(input, window->input_dilations.len ? window->input_dilations.at[axis] : 1);
    int64_t padded = size + window->pads_begin.at[axis] + window->pads_end.at[axis];
    int64_t room = padded - window_reach(window, axis) + (window->ceil_mode ? stride - 1 : 0);
    if (room < 0)
        return fail(err, "a kernel that spans %" PRId64 " is larger than the padded input of %" PRId64,
                    window_reach(window, axis), padded);
    int64_t last = room / stride;
    /* Rounding up adds no window that starts past the input. */
    *outputs = last + !(window->ceil_mode && last * stride >= size + window->pads_begin.at[axis]);
    return true;
}

Axis layer_axis(const Node *layer, int axis)
{
    const Attrs *a = &layer->attrs;
    return (Axis){
        .input = fixed_dim(layer->in.at[0], axis + 1),
        .output = fixed_dim(layer, axis + 1),
        .kernel = layer->op == OP_POOL ? a->kernel.at[axis] : fixed_dim(layer->in.at[1], axis + 1),
        .stride = a->strides.at[axis],
        .dilation = a->dilations.at[axis],
        .before = a->pads_begin.at[axis],
        .after = a->pads_end.at[axis],
    };
}

bool layer_window(const Node *layer, int max_axes, Window *w)
{
    int axes = layer->type.rank - 2;
    if (axes > max_axes || conv_is_transposed(layer))
        return false;
    const Axis absent = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1};
    *w = (Window){fixed_dim(layer, 0), fixed_dim(layer->in.at[0], -1), fixed_dim(layer, -1), layer->attrs.group};
    w->z = axes >= 3 ? layer_axis(layer, axes - 3) : absent;
    w->y = axes >= 2 ? layer_axis(layer, axes - 2) : absent;
    w->x = layer_axis(layer, axes - 1);
    return true;
}

bool conv_is_pointwise(const Node *conv)
{
    for (int i = 0; i < conv->type.rank - 2; i++) {
        Axis axis = layer_axis(conv, i);
        if (axis.kernel != 1 || axis.stride != 1 || axis.before || axis.after)
            return false;
    }
    return !conv_is_transposed(conv);
}

bool conv_is_depthwise(const Node *conv)
{
    int64_t group = conv->attrs.group;
    return group > 1 && fixed_dim(conv->in.at[0], -1) == group && fixed_dim(conv, -1) == group;
}

bool conv_is_transposed(const Node *conv)
{
    for (int i = 0; i < conv->attrs.input_dilations.len; i++)
        if (conv->attrs.input_dilations.at[i] > 1)
            return true;
    return false;
}

bool conv_reads_padding(const Node *conv)
{
    for (int i = 0; i < conv->attrs.pads_begin.len; i++)
        if (conv->attrs.pads_begin.at[i] > 0 || conv->attrs.pads_end.at[i] > 0)
            return true;
    return conv_is_transposed(conv);
}
