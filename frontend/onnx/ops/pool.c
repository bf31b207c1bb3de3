/* Pooling. The primitive is channels-last, so each gets a transpose on both sides. */
#include "frontend/onnx/ops/helpers.h"

#include <math.h>

enum { WINDOWED, GLOBAL };

/* A global pool's kernel is the image. If that varies, the window has none, and the pool is a reduction. So it is if
 * the channels vary: tf2onnx writes a mean over each token's features so, with the tokens as channels. */
static bool read_pool_window(const OnnxNode *node, Shape image, Attrs *window)
{
    if (node->op->variant == GLOBAL) {
        bool is_fixed = shape_is_fixed(image) && dim_is_fixed(dim_of(node->in[0], 1));
        *window = (Attrs){.kernel = is_fixed ? shape_fixed(image) : (Ints){0}};
        return expect_rank(node->im, node->in[0], "the input", 3, MAX_RANK);
    }
    if (!require_attr(node, "kernel_shape") ||
        !read_window(node, image, window_attr(node, "kernel_shape", image.len, 1), window))
        return false;
    /* With auto_pad, the formulas for both ways of rounding give the same sizes. */
    window->ceil_mode = attr_int(node, "ceil_mode", 0) && read_auto_pad(node) == PAD_NOTSET;
    return true;
}

static Node *pool(Graph *g, Node *x, ScalarOp op, Attrs window)
{
    if (window.kernel.len == 0) {
        Ints axes = ints_between(ints_iota(x->type.rank), 2, MAX_RANK);
        return window.mean ? op_mean(g, x, axes) : op_reduce(g, op, x, axes);
    }
    window.scalar = op;
    return channels_first(g, op_pool(g, channels_last(g, x), window));
}

/* Where in the flattened input each maximum first occurs. */
static Node *max_indices(Graph *g, Node *x, Node *maxima, const Attrs *window, bool column_major)
{
    Shape image = spatial_shape(x);
    Shape places = spatial_shape(maxima);
    Dim planes = dim_mul(dim_of(x, 0), dim_of(x, 1));
    Dim pixels = shape_count(image);
    Node *last = op_dim(g, dim_sub(pixels, 1));
    Node *positions = op_min(g, tap_positions(g, window, places, image), last);
    Node *taps = op_gather(g, op_reshape(g, x, SHAPE(planes, pixels)), positions, 1);

    /* A tap in the padding reads the last pixel, and so never comes before a true one. */
    Node *is_max = op_binary(g, S_EQ, taps, op_reshape(g, maxima, SHAPE(planes, dim_of(positions, 0), 1)));
    Node *is_nan = op_unary(g, S_NOT, op_binary(g, S_EQ, taps, taps));
    Node *first = op_reduce(g, S_MIN, op_select(g, op_binary(g, S_OR, is_max, is_nan), positions, last), INTS(2));
    if (column_major) {
        Ints reversal = {0};
        for (int i = image.len - 1; i >= 0; i--)
            ints_push(&reversal, i);
        Node *order = op_transpose(g, op_reshape(g, op_iota(g, I64, pixels), shape_permute(image, reversal)), reversal);
        first = op_gather(g, op_reshape(g, order, SHAPE(pixels)), first, 0);
    }
    Node *plane_starts = along_axis(g, times_size(g, op_iota(g, I64, planes), pixels), 0, 3);
    return op_reshape(g, op_add(g, first, plane_starts), shape_of(maxima));
}

static bool import_max_pool(Importer *im, const OnnxNode *node)
{
    Attrs window;
    if (!read_pool_window(node, spatial_shape(node->in[0]), &window))
        return false;
    node->out[0] = pool(im->graph, node->in[0], S_MAX, window);
    if (node->outputs > 1 && !im->err->failed)
        node->out[1] = max_indices(im->graph, node->in[0], node->out[0], &window, attr_int(node, "storage_order", 0));
    return true;
}

static bool import_average_pool(Importer *im, const OnnxNode *node)
{
    Attrs window;
    if (!read_pool_window(node, spatial_shape(node->in[0]), &window))
        return false;
    window.mean = true;
    window.count_pads = attr_int(node, "count_include_pad", 0);
    node->out[0] = pool(im->graph, node->in[0], S_ADD, window);
    return true;
}

/* What to divide each plane by, so that its largest power is 1 and cannot overflow or vanish. */
static Node *plane_sizes(Graph *g, Node *sizes, Attrs plane)
{
    Node *largest = pool(g, sizes, S_MAX, plane);
    Node *is_positive = op_binary(g, S_LT, scalar_like(g, sizes, 0), largest);
    Node *is_finite = op_binary(g, S_LT, largest, scalar_like(g, sizes, INFINITY));
    return op_select(g, op_binary(g, S_AND, is_positive, is_finite), largest, scalar_like(g, sizes, 1));
}

/* y = (the sum of |x|^p)^(1 / p) */
static bool import_lp_pool(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    int64_t p = attr_int(node, "p", 2);
    Attrs window;
    if (!expect_range(im, p, "p", 1, INT32_MAX) || !read_pool_window(node, spatial_shape(node->in[0]), &window))
        return false;
    Node *x = op_unary(g, S_ABS, node->in[0]);
    Node *unit = node->op->variant == GLOBAL && p > 1 ? plane_sizes(g, x, window) : NULL;
    x = unit ? op_div(g, x, unit) : x;
    Node *sum = pool(g, p == 2 ? op_mul(g, x, x) : op_binary(g, S_POW, x, scalar_like(g, x, (double)p)), S_ADD, window);
    Node *root = p == 2 ? op_unary(g, S_SQRT, sum) : op_binary(g, S_POW, sum, scalar_like(g, x, 1 / (double)p));
    node->out[0] = unit ? op_mul(g, root, unit) : root;
    return true;
}

/* The indices count in the flattened output, whose shape is output_shape or else the one that the window implies. */
static bool import_max_unpool(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Shape shape = shape_of(x);
    Attrs window;
    if (!expect_shape(im, node->in[1], "the indices", shape) || !read_pool_window(node, spatial_shape(x), &window))
        return false;
    for (int i = 0; i < window.kernel.len; i++) {
        int64_t pads = window.pads_begin.at[i] + window.pads_end.at[i];
        shape.at[i + 2] =
            dim_add(dim_mul(dim_sub(shape.at[i + 2], 1), window.strides.at[i]), window.kernel.at[i] - pads);
    }
    shape = node->in[2] ? require_shape(im, node->in[2], "output_shape") : shape;
    if (shape.len != x->type.rank)
        return fail(im->err, "output_shape has %d values where %d are needed", shape.len, x->type.rank);
    for (int i = 0; i < shape.len; i++)
        expect_range(im, shape.at[i], "the size of the output", 0, MAX_ELEMENTS);

    Node *zeros = op_splat(g, x->type.elem, SHAPE(shape_count(shape)), 0);
    Node *indices = op_reshape(g, node->in[1], SHAPE(count_of(x)));
    Node *y = op_scatter(g, zeros, indices, op_reshape(g, x, SHAPE(count_of(x))), 0, S_NONE);
    node->out[0] = op_reshape(g, y, shape);
    return true;
}

/* [bins, size]: which pixels of an axis lie in each bin of the region from `first` to `last`. */
static Node *bin_members(Graph *g, Node *first, Node *last, int64_t bins, Dim size)
{
    Elem elem = first->type.elem;
    Node *extent = clamped(g, shifted(g, op_sub(g, last, first), 1), 1, INFINITY);
    Node *bin = op_div(g, extent, op_number(g, elem, (double)bins));
    Node *edges = along_axis(g, op_mul(g, op_iota(g, elem, bins + 1), bin), 0, 2);
    Node *pixels = op_sub(g, op_iota(g, elem, size), first);
    Node *started = op_binary(g, S_LE, op_unary(g, S_FLOOR, part_of(g, edges, 0, 0, bins)), pixels);
    return op_binary(g, S_AND, started, op_binary(g, S_LT, pixels, op_unary(g, S_CEIL, part_of(g, edges, 0, 1, bins))));
}

/* [height, width, channels] becomes [rows of bins, columns of bins, channels], axis by axis. An empty bin is 0. */
static Node *pool_region(Graph *g, Node *x, Node *corners, Ints bins)
{
    Node *is_filled = op_number(g, BOOL, true);
    for (int i = 0; i < 2; i++) {
        Shape s = shape_of(x);
        Node *first = part_of(g, corners, 0, 1 - i, 1);
        Node *members = bin_members(g, first, part_of(g, corners, 0, 3 - i, 1), bins.at[i], s.at[0]);
        is_filled = op_binary(g, S_AND, is_filled, along_axis(g, op_reduce(g, S_OR, members, INTS(1)), i, 3));
        members = op_reshape(g, members, SHAPE(bins.at[i], s.at[0], 1, 1));
        x = op_reduce(g, S_MAX, op_select(g, members, x, scalar_like(g, x, -INFINITY)), INTS(1));
        x = op_move_axis(g, op_reshape(g, x, SHAPE(bins.at[i], s.at[1], s.at[2])), 0, 1);
    }
    return op_select(g, is_filled, x, scalar_like(g, x, 0));
}

static bool import_max_roi_pool(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *rois = node->in[1];
    Dim regions = dim_of(rois, 0);
    Ints bins = window_attr(node, "pooled_shape", 2, 1);
    if (!require_attr(node, "pooled_shape") || !expect_rank(im, node->in[0], "the input", 4, 4) ||
        !expect_shape(im, rois, "rois", SHAPE(regions, 5)))
        return false;
    Node *x = channels_last(g, node->in[0]);
    Node *images = op_cast(g, op_gather(g, rois, op_number(g, I64, 0), 1), I64);
    Node *corners = scaled(g, part_of(g, rois, 1, 1, 4), attr_float(node, "spatial_scale", 1));
    Node *rounded = op_unary(g, S_FLOOR, shifted(g, op_unary(g, S_ABS, corners), 0.5)); /* half away from zero */
    corners = op_mul(g, rounded, op_unary(g, S_SIGN, corners));

    Node *zeros = op_splat(g, x->type.elem, SHAPE(regions, bins.at[0], bins.at[1], dim_of(x, 3)), 0);
    CountedLoop steps = counted_loop_open(g, op_dim(g, regions), false, &zeros, 1);
    Graph *body = steps.body;
    Node *image = op_gather(body, x, op_gather(body, images, steps.index, 0), 0);
    Node *y = pool_region(body, image, op_gather(body, corners, steps.index, 0), bins);
    steps.state[0] = op_scatter(body, steps.state[0], steps.index, y, 0, S_NONE);
    counted_loop_close(&steps);
    node->out[0] = channels_first(g, steps.state[0]);
    return true;
}

const OnnxOp pool_ops[] = {
    {.name = "MaxRoiPool", .since = 1, .inputs = {2, 2}, .types = TYPES_FLOAT, .import = import_max_roi_pool},
    {.name = "MaxPool", .since = 1, .inputs = {1, 1}, .outputs = 2, .types = TYPES_NUMBER, .import = import_max_pool},
    {.name = "AveragePool", .since = 1, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_average_pool},
    {.name = "LpPool", .since = 2, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_lp_pool},
    {.name = "GlobalMaxPool",
     .since = 1,
     .inputs = {1, 1},
     .types = TYPES_FLOAT,
     .import = import_max_pool,
     .variant = GLOBAL},
    {.name = "GlobalAveragePool",
     .since = 1,
     .inputs = {1, 1},
     .types = TYPES_FLOAT,
     .import = import_average_pool,
     .variant = GLOBAL},
    {.name = "GlobalLpPool",
     .since = 2,
     .inputs = {1, 1},
     .types = TYPES_FLOAT,
     .import = import_lp_pool,
     .variant = GLOBAL},
    {.name = "MaxUnpool", .since = 9, .inputs = {2, 3}, .types = TYPES_FLOAT, .import = import_max_unpool},
    {0},
};
