/* Convolutions. The primitive is channels-last, so each gets a transpose on both sides. */
#include "frontend/onnx/ops/helpers.h"

Node *convolve(const OnnxNode *node, Node *x, Node *filter, Node *bias)
{
    Graph *g = node->im->graph;
    Attrs window;
    if (!read_filter_window(node, filter, &window))
        return graph_placeholder(g);
    x = channels_last(g, x);
    return channels_first(g, op_conv(g, x, channels_last(g, filter), bias, window));
}

static bool import_conv(Importer *im, const OnnxNode *node)
{
    node->out[0] = convolve(node, node->in[0], node->in[1], node->in[2]);
    return !im->err->failed;
}

/* [in, out / group, kernel...] becomes [out, kernel..., in / group], mirrored on each axis of the kernel. */
static Node *mirrored_filter(Graph *g, Node *weights, const Attrs *window)
{
    int64_t taps = ints_product(window->kernel, 0, window->kernel.len);
    int64_t in = fixed_dim(weights, 0) / window->group;
    int64_t out = fixed_dim(weights, 1);
    Node *filter = op_reshape(g, weights, INTS(window->group, in, out, taps));
    filter = op_move_axis(g, reverse_axis(g, filter, 3), 1, 3);
    return op_reshape(g, filter, ints_joined(ints_joined(INTS(window->group * out), window->kernel), INTS(in)));
}

/* The pads of a transposed convolution crop its result. This makes them those of a convolution of the spread input. */
static bool transpose_window(Importer *im, const OnnxNode *node, Attrs *window)
{
    Shape image = spatial_shape(node->in[0]);
    AutoPad mode = read_auto_pad(node);
    Ints extra = window_attr(node, "output_padding", image.len, 0);
    Ints wanted = attr_ints(node, "output_shape");
    if (wanted.len == image.len + 2)
        wanted = ints_between(wanted, 2, MAX_RANK);
    if (wanted.len && wanted.len != image.len)
        return fail(im->err, "output_shape has %d values where %d are needed", wanted.len, image.len);

    for (int i = 0; i < image.len; i++) {
        int64_t reach = window_reach(window, i);
        Dim spread = dim_mul(image.at[i], window->strides.at[i]);
        Dim full = dim_add(spread, reach + extra.at[i] - window->strides.at[i]);
        int64_t front = window->pads_begin.at[i];
        Dim size = dim_sub(full, front + window->pads_end.at[i]);
        if (wanted.len || mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER) {
            size = wanted.len ? DIM(wanted.at[i]) : spread;
            int64_t cropped = max_i64(dim_fixed(dim_sub(full, dim_larger(size, 0))), 0);
            front = mode == PAD_SAME_UPPER ? cropped / 2 : cropped - cropped / 2;
        }
        if (!expect_range(im, size, "the size of the output", 1, MAX_ELEMENTS))
            return false;
        window->pads_begin.at[i] = reach - 1 - front;
        window->pads_end.at[i] = reach - 1 + extra.at[i] + front - dim_fixed(dim_sub(full, size));
    }
    window->starts = (Shape){0};
    window->input_dilations = window->strides;
    window->strides = ints_filled(image.len, 1);
    return true;
}

static bool import_conv_transpose(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *weights = node->in[1];
    Attrs window;
    if (!read_filter_window(node, weights, &window) || !transpose_window(im, node, &window))
        return false;
    if (!require_equal(g, dim_of(weights, 0), dim_of(node->in[0], 1)) || fixed_dim(weights, 0) % window.group)
        return fail(im->err, "the input has %s channels, but the weights are %s, with group = %" PRId64,
                    dim_text(dim_of(node->in[0], 1)).text, type_text(&weights->type).text, window.group);
    Node *x = channels_last(g, node->in[0]);
    node->out[0] = channels_first(g, op_conv(g, x, mirrored_filter(g, weights, &window), node->in[2], window));
    return true;
}

/* The window does not fit if there is no new step, so then one is added for it, and left out of the result. */
static Node *convolve_new_steps(Graph *g, Node *whole, Node *filter, Node *bias, Attrs window, Dim steps)
{
    Node *x = channels_last(g, zero_padded(g, whole, 2, 0, dim_is_less(steps, 1)));
    return part_of(g, op_conv(g, x, filter, bias, window), 1, 0, steps);
}

/* A depthwise convolution over time, whose padding is the end of the previous call's input. */
static bool import_causal_conv(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Node *past = node->in[3];
    int64_t channels = fixed_dim(x, 1);
    int64_t taps = fixed_dim(node->in[1], 2);
    int64_t dilation = attr_int(node, "dilation", 1);
    if (!expect_range(im, taps, "the size of the kernel", 1, MAX_WINDOW) ||
        !expect_range(im, dilation, "dilation", 1, MAX_WINDOW))
        return false;
    int64_t kept = (taps - 1) * dilation;
    if (!expect_rank(im, x, "the input", 3, 3) ||
        !expect_shape(im, node->in[1], "the weights", INTS(channels, 1, taps)) ||
        !expect_shape(im, past, "past_state", SHAPE(dim_of(x, 0), channels, kept)))
        return false;
    Node *whole = past ? op_concat(g, (Node *[]){past, x}, 2, 2) : zero_padded(g, x, 2, kept, 0);
    Node *filter = channels_last(g, node->in[1]);
    Attrs window = {.group = channels, .dilations = INTS(dilation)};
    Node *y = type_max_count(&x->type) ? convolve_new_steps(g, whole, filter, node->in[2], window, dim_of(x, 2))
                                       : channels_last(g, x);
    if (attr_choice(node, "activation", "none silu swish"))
        y = op_mul(g, y, op_unary(g, S_SIGMOID, y));
    node->out[0] = channels_first(g, y);
    node->out[1] = part_of(g, whole, 2, dim_of(x, 2), kept);
    return true;
}

/* Adds each column back where its taps came from. */
static bool import_col2im(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Shape image = require_shape(im, node->in[1], "image_shape");
    Ints kernel = require_const_ints(im, node->in[2], "block_shape");
    for (int i = 0; i < image.len; i++)
        expect_range(im, image.at[i], "a size in image_shape", 1, MAX_WINDOW);
    Attrs window;
    Shape places;
    if (!expect_rank(im, x, "the input", 3, 3) || !read_window(node, image, kernel, &window) ||
        !window_places(im, &window, image, &places))
        return false;
    int64_t taps = ints_product(kernel, 0, kernel.len);
    Dim columns = shape_count(places);
    Shape planes = SHAPE(dim_of(x, 0), dim_div(dim_of(x, 1), taps));
    if (!expect_shape(im, x, "the input", SHAPE(planes.at[0], dim_mul(dim_larger(planes.at[1], 1), taps), columns)))
        return false;

    Attrs fold = {.shape = image, .kernel = kernel, .strides = window.strides, .dilations = window.dilations};
    fold.scalar = x->type.elem == BOOL ? S_OR : S_ADD;
    for (int i = 0; i < image.len; i++)
        shape_push(&fold.starts, dim_sub(window.starts.at[i], window.pads_begin.at[i]));
    x = op_reshape(g, x, shape_joined(SHAPE(shape_count(planes), taps), places));
    node->out[0] = op_reshape(g, graph_add(g, OP_COL2IM, &x, 1, &fold), shape_joined(planes, image));
    return true;
}

const OnnxOp convolution_ops[] = {
    {.name = "Conv", .since = 1, .inputs = {2, 3}, .types = TYPES_FLOAT, .import = import_conv, .limit = CONV_LIMIT},
    {.name = "ConvTranspose",
     .since = 1,
     .inputs = {2, 3},
     .types = TYPES_FLOAT,
     .import = import_conv_transpose,
     .limit = CONV_LIMIT ", nor the image if there is an output_shape"},
    {.name = "CausalConvWithState",
     .since = 27,
     .inputs = {2, 4},
     .outputs = 2,
     .types = TYPES_FLOAT,
     .import = import_causal_conv,
     .limit = CONV_LIMIT},
    {.name = "Col2Im", .since = 18, .inputs = {3, 3}, .import = import_col2im},
    {0},
};
