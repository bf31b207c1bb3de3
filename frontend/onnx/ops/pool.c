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

/* The bins of each region along one axis of the image. */
typedef struct Bins {
    Node *first, *last; /* I64 [regions, bins]: pixels of the image, even for an empty bin */
    Node *is_filled;    /* [regions, bins] */
    Node *longest;      /* I64 [regions]: the pixels in a bin, at most */
} Bins;

/* `low` and `high` are [regions, 1], and both belong to the region. */
static Bins find_bins(Graph *g, Node *low, Node *high, int64_t count, Dim size)
{
    Elem elem = low->type.elem;
    Node *extent = clamped(g, shifted(g, op_sub(g, high, low), 1), 1, INFINITY);
    Node *edges = op_mul(g, op_iota(g, elem, count + 1), op_div(g, extent, op_number(g, elem, (double)count)));
    Node *first = op_cast(g, op_add(g, op_unary(g, S_FLOOR, part_of(g, edges, 1, 0, count)), low), I64);
    Node *end = op_cast(g, op_add(g, op_unary(g, S_CEIL, part_of(g, edges, 1, 1, count)), low), I64);
    Node *zero = op_number(g, I64, 0);
    first = op_max(g, first, zero);
    end = op_min(g, op_max(g, end, zero), op_dim(g, size));
    Node *longest = remove_axis(g, op_reduce(g, S_MAX, op_sub(g, end, first), INTS(1)), 1);
    return (Bins){clamped_to_axis(g, first, size), clamped_to_axis(g, shifted(g, end, -1), size),
                  op_binary(g, S_LT, first, end), op_max(g, longest, zero)};
}

/* [rows of bins, columns of bins, channels]. Each step takes one pixel of every bin; a bin that has run out of pixels
 * gives its last ones again, which changes no maximum. */
static Node *pool_region(Graph *g, Node *x, Node *image, const Bins *bins, Node *region)
{
    Node *first[2], *last[2], *longest[2];
    for (int i = 0; i < 2; i++) {
        first[i] = along_axis(g, op_gather(g, bins[i].first, region, 0), i, 2);
        last[i] = along_axis(g, op_gather(g, bins[i].last, region, 0), i, 2);
        longest[i] = op_gather(g, bins[i].longest, region, 0);
    }
    Node *lowest = op_splat(g, x->type.elem, SHAPE(count_of(first[0]), count_of(first[1]), dim_of(x, 3)), -INFINITY);
    Node *pixels = merge_leading(g, x, 3);
    CountedLoop steps = counted_loop_open(g, op_mul(g, longest[0], longest[1]), false, &lowest, 1);
    Graph *body = steps.body;
    Node *offset = image;
    for (int i = 0; i < 2; i++) {
        Node *within = op_binary(body, i ? S_REM : S_DIV, steps.index, longest[1]);
        offset = extend_offset(body, offset, dim_of(x, 1 + i), op_min(body, op_add(body, first[i], within), last[i]));
    }
    steps.state[0] = op_max(body, steps.state[0], op_gather(body, pixels, offset, 0));
    counted_loop_close(&steps);
    return steps.state[0];
}

/* An empty bin is 0. */
static bool import_max_roi_pool(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *rois = node->in[1];
    Dim regions = dim_of(rois, 0);
    Ints counts = window_attr(node, "pooled_shape", 2, 1);
    if (!require_attr(node, "pooled_shape") || !expect_rank(im, node->in[0], "the input", 4, 4) ||
        !expect_shape(im, rois, "rois", SHAPE(regions, 5)))
        return false;
    Node *x = channels_last(g, node->in[0]);
    Node *images = index_positions(g, op_cast(g, op_gather(g, rois, op_number(g, I64, 0), 1), I64), dim_of(x, 0));
    Node *corners = scaled(g, part_of(g, rois, 1, 1, 4), attr_float(node, "spatial_scale", 1));
    Node *rounded = op_unary(g, S_FLOOR, shifted(g, op_unary(g, S_ABS, corners), 0.5)); /* half away from zero */
    corners = op_mul(g, rounded, op_unary(g, S_SIGN, corners));
    Bins bins[2];
    for (int i = 0; i < 2; i++)
        bins[i] = find_bins(g, part_of(g, corners, 1, 1 - i, 1), part_of(g, corners, 1, 3 - i, 1), counts.at[i],
                            dim_of(x, 1 + i));

    Node *zeros = op_splat(g, x->type.elem, SHAPE(regions, counts.at[0], counts.at[1], dim_of(x, 3)), 0);
    CountedLoop steps = counted_loop_open(g, op_dim(g, regions), false, &zeros, 1);
    Graph *body = steps.body;
    Node *y = pool_region(body, x, op_gather(body, images, steps.index, 0), bins, steps.index);
    for (int i = 0; i < 2; i++) {
        Node *is_filled = along_axis(body, op_gather(body, bins[i].is_filled, steps.index, 0), i, 3);
        y = op_select(body, is_filled, y, scalar_like(body, y, 0));
    }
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
