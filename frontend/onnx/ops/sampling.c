/* Operators that read an image between its pixels, at places that come from data.
 *
 * Each axis turns its coordinates into taps: the few pixels around each place, with their weights. The taps of the axes
 * multiply out, and one gather then fetches the channels of every tap. */
#include "frontend/onnx/ops/helpers.h"

#include <math.h>

/* With more, the taps would multiply out to more than any model could use. */
enum { MAX_AXES = MAX_RANK / 2 };

typedef enum Border { BORDER_ZEROS, BORDER_REPEAT, BORDER_MIRROR_EDGES, BORDER_MIRROR_CENTRES } Border;

/* Both are [..., taps]. The pixels are I64. */
typedef struct Taps {
    Node *pixels, *weights;
} Taps;

Node *filter_weights(Graph *g, Node *distance, Filter filter, double a)
{
    Node *d = op_unary(g, S_ABS, distance);
    Node *one = scalar_like(g, d, 1);
    if (filter == FILTER_LINEAR)
        return op_sub(g, one, op_min(g, d, one));
    d = op_min(g, d, scalar_like(g, d, 2));
    Node *near = shifted(g, op_mul(g, op_mul(g, shifted(g, scaled(g, d, a + 2), -(a + 3)), d), d), 1);
    Node *far = scaled(g, shifted(g, op_mul(g, shifted(g, op_mul(g, shifted(g, d, -5), d), 8), d), -4), a);
    return op_select(g, op_binary(g, S_LE, d, one), near, far);
}

static Node *with_last_axis(Graph *g, Node *x)
{
    return insert_axis(g, x, x->type.rank);
}

/* Pixel `size` is one of zeros; see image_rows. */
static Node *into_image(Graph *g, Node *pixels, Dim size, Border border)
{
    Node *end = op_dim(g, size);
    if (border == BORDER_ZEROS)
        return op_select(g, is_on_axis(g, pixels, size), pixels, end);
    if (border == BORDER_REPEAT)
        return clamped_to_axis(g, pixels, size);
    /* A mirror on the edge shows the outermost pixel twice; one on that pixel's centre does not. */
    bool twice = border == BORDER_MIRROR_EDGES;
    Node *period = op_dim(g, dim_mul(dim_sub(size, !twice), 2));
    Node *phase = op_binary(g, S_REM, op_max(g, pixels, shifted(g, op_unary(g, S_NEG, pixels), -twice)), period);
    return op_min(g, phase, shifted(g, op_sub(g, period, phase), -twice));
}

static Taps axis_taps(Graph *g, Node *coordinates, Dim size, Filter filter, Border border)
{
    Node *x = with_last_axis(g, clamped(g, coordinates, -0x1p40, 0x1p40));
    if (filter == FILTER_NEAREST) {
        Node *pixels = into_image(g, op_cast(g, op_unary(g, S_ROUND, x), I64), size, border);
        return (Taps){pixels, op_splat(g, x->type.elem, shape_of(x), 1)};
    }
    int64_t radius = filter == FILTER_CUBIC ? 2 : 1;
    Node *offsets = shifted(g, op_iota(g, I64, 2 * radius), (double)(1 - radius));
    Node *whole = op_unary(g, S_FLOOR, x);
    Node *fraction = op_sub(g, x, whole);
    Node *pixels = into_image(g, op_add(g, op_cast(g, whole, I64), offsets), size, border);
    return (Taps){pixels, filter_weights(g, op_sub(g, fraction, op_cast(g, offsets, x->type.elem)), filter, -0.75)};
}

/* op on each pair of a tap of `outer` and a tap of `inner`. */
static Node *pair_up(Graph *g, ScalarOp op, Node *outer, Node *inner)
{
    Node *columns = with_last_axis(g, outer);
    Node *pairs = op_binary(g, op, columns, insert_axis(g, inner, inner->type.rank - 1));
    Shape places = shape_between(shape_of(pairs), 0, pairs->type.rank - 2);
    return op_reshape(g, pairs, shape_joined(places, SHAPE(dim_mul(dim_of(outer, -1), dim_of(inner, -1)))));
}

/* Adds the next axis, of that size, to the taps so far. */
static Taps extend_taps(Graph *g, Taps outer, Taps inner, Dim size)
{
    Node *rows = pair_up(g, S_ADD, times_size(g, outer.pixels, dim_add(size, 1)), inner.pixels);
    return (Taps){rows, pair_up(g, S_MUL, outer.weights, inner.weights)};
}

/* The taps before any axis: each image's number. */
static Taps image_taps(Graph *g, Node *numbers, Elem elem)
{
    return (Taps){with_last_axis(g, numbers), op_splat(g, elem, INTS(1), 1)};
}

/* [images, channels, spatial...] as one row of channels for each pixel, after a pixel of zeros was added to each axis.
 * A weight of zero would not do for the outside, since it keeps a NaN or an infinity. */
static Node *image_rows(Graph *g, Node *x)
{
    Node *padded = op_pad(g, x, ints_filled(x->type.rank, 0), ints_joined(INTS(0, 0), ints_filled(x->type.rank - 2, 1)),
                          (Scalar){0});
    Node *pixels = channels_last(g, padded);
    return op_reshape(g, pixels, SHAPE(shape_product(shape_of(pixels), 0, x->type.rank - 1), dim_of(x, 1)));
}

/* [..., channels]: the weighted taps, combined by op. */
static Node *sample(Graph *g, Node *rows, Taps taps, ScalarOp op)
{
    int axis = taps.pixels->type.rank - 1;
    Node *values = op_gather(g, rows, taps.pixels, 0);
    Node *total = op_reduce(g, op, op_mul(g, values, with_last_axis(g, taps.weights)), INTS(axis));
    return remove_axis(g, total, axis);
}

static bool check_image(Importer *im, const Node *x, int least_axes, int most_axes)
{
    return expect_rank(im, x, "the input", 2 + least_axes, 2 + most_axes) &&
           (require_at_most(im->graph, 1, shape_count(spatial_shape(x))) || fail(im->err, "the input has no pixels"));
}

static bool import_grid_sample(Importer *im, const OnnxNode *node)
{
    static const Filter filters[] = {FILTER_LINEAR, FILTER_NEAREST, FILTER_CUBIC, FILTER_LINEAR, FILTER_CUBIC};
    Graph *g = im->graph;
    Filter filter = filters[attr_choice(node, "mode", "linear nearest cubic bilinear bicubic")];
    bool corners = attr_int(node, "align_corners", 0);
    Border border = (Border)attr_choice(node, "padding_mode", "zeros border reflection");
    border = border == BORDER_MIRROR_EDGES && corners ? BORDER_MIRROR_CENTRES : border;
    Elem given = node->in[0]->type.elem;
    Elem elem = is_float(given) ? elem_info(given)->compute : F64;
    Shape image = spatial_shape(node->in[0]);
    Dim batch = dim_of(node->in[0], 0);
    Shape places = shape_between(shape_of(node->in[1]), 1, image.len + 1);
    if (!check_image(im, node->in[0], 1, MAX_AXES) ||
        !expect_rank(im, node->in[1], "the grid", image.len + 2, image.len + 2) ||
        !expect_shape(im, node->in[1], "the grid", shape_joined(shape_joined(SHAPE(batch), places), SHAPE(image.len))))
        return false;

    Node *grid = op_reshape(g, op_cast(g, node->in[1], elem), SHAPE(batch, shape_count(places), image.len));
    Taps taps = image_taps(g, along_axis(g, op_iota(g, I64, batch), 0, 2), elem);
    for (int i = 0; i < image.len; i++) {
        /* The grid lists the last axis first. -1 and 1 are the outer pixels' centres, or else their edges. */
        Node *x = op_gather(g, grid, op_number(g, I64, image.len - 1 - i), 2);
        Node *half = scaled(g, op_dim_as(g, elem, dim_sub(image.at[i], corners)), 0.5);
        x = shifted(g, op_mul(g, shifted(g, x, 1), half), corners ? 0 : -0.5);
        taps = extend_taps(g, taps, axis_taps(g, x, image.at[i], filter, border), image.at[i]);
    }
    Node *y = sample(g, image_rows(g, op_cast(g, node->in[0], elem)), taps, S_ADD);
    y = op_reshape(g, y, shape_joined(shape_joined(SHAPE(batch), places), SHAPE(dim_of(node->in[0], 1))));
    node->out[0] = op_cast(g, channels_first(g, y), given);
    return true;
}

/* theta * (x, y, z, 1) for each place of an even grid between -1 and 1. */
static bool import_affine_grid(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *theta = node->in[0];
    Elem elem = theta->type.elem;
    Shape places = shape_between(require_shape(im, node->in[1], "size"), 2, MAX_RANK);
    bool corners = attr_int(node, "align_corners", 0);
    int n = places.len;
    if (!expect_range(im, n, "the number of spatial axes", 2, 3) ||
        !expect_shape(im, theta, "theta", SHAPE(dim_of(theta, 0), n, n + 1)))
        return false;
    Shape column = shape_joined(shape_joined(SHAPE(dim_of(theta, 0)), ints_filled(n, 1)), INTS(n));
    Node *y = op_reshape(g, part_of(g, theta, 2, n, 1), column);
    for (int i = 0; i < n; i++) {
        Node *step = op_div(g, op_number(g, F64, 2), op_dim_as(g, F64, dim_larger(dim_sub(places.at[i], corners), 1)));
        Node *first = op_cast(g, shifted(g, scaled(g, step, corners ? 0 : 0.5), -1), elem);
        Node *x = op_add(g, op_mul(g, op_iota(g, elem, places.at[i]), op_cast(g, step, elem)), first);
        Node *factors = op_reshape(g, part_of(g, theta, 2, n - 1 - i, 1), column);
        y = op_add(g, y, op_mul(g, factors, along_axis(g, x, 1 + i, n + 2)));
    }
    node->out[0] = y;
    return true;
}

/* [batch, channels, places...] with channels as (groups, taps, rest) becomes [batch * groups, places, taps, rest]. */
static Node *per_tap(Graph *g, Node *x, Shape shape)
{
    return op_move_axis(g, op_reshape(g, x, SHAPE(shape.at[0], shape.at[2], shape.at[3], shape.at[1])), 3, 1);
}

/* Samples the input at each displaced tap. What is left is a convolution over the axis of taps. */
static bool import_deform_conv(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Shape image = spatial_shape(x);
    Dim batch = dim_of(x, 0);
    int64_t groups = attr_int(node, "offset_group", 1);
    Attrs window;
    Shape places;
    if (!check_image(im, x, 1, MAX_AXES) || !read_filter_window(node, node->in[1], &window) ||
        !window_places(im, &window, image, &places) || !expect_range(im, groups, "offset_group", 1, dim_of(x, 1)))
        return false;
    int64_t kernel = ints_product(window.kernel, 0, image.len);
    Dim count = shape_count(places);
    Dim planes = dim_mul(batch, groups);
    int64_t masks = sat_mul(groups, kernel);
    if (!expect_shape(im, node->in[2], "the offsets", shape_joined(SHAPE(batch, sat_mul(masks, image.len)), places)) ||
        !expect_shape(im, node->in[4], "the mask", shape_joined(SHAPE(batch, masks), places)))
        return false;
    if (fixed_dim(x, 1) % groups)
        return fail(im->err, "%" PRId64 " channels do not split into %" PRId64 " offset groups", fixed_dim(x, 1),
                    groups);

    Node *offsets = per_tap(g, node->in[2], SHAPE(planes, count, kernel, image.len));
    Taps taps = image_taps(g, along_axis(g, op_iota(g, I64, planes), 0, 3), x->type.elem);
    if (node->in[4])
        taps.weights = per_tap(g, node->in[4], SHAPE(planes, count, kernel, 1));
    for (int i = 0; i < image.len; i++) {
        Node *regular = op_cast(g, tap_coordinates(g, &window, places, i), x->type.elem);
        Node *at = op_add(g, regular, op_gather(g, offsets, op_number(g, I64, i), 3));
        taps = extend_taps(g, taps, axis_taps(g, at, image.at[i], FILTER_LINEAR, BORDER_ZEROS), image.at[i]);
    }
    int64_t channels = fixed_dim(x, 1) / groups;
    Node *y = sample(g, image_rows(g, op_reshape(g, x, shape_joined(SHAPE(planes, channels), image))), taps, S_ADD);
    y = op_move_axis(g, op_reshape(g, y, SHAPE(batch, groups, count, kernel, channels)), 1, 3);
    y = op_reshape(g, y, SHAPE(batch, count, kernel, dim_of(x, 1)));

    int64_t filters = fixed_dim(node->in[1], 0);
    Node *filter = op_reshape(g, node->in[1], INTS(filters, fixed_dim(node->in[1], 1), 1, kernel));
    filter = channels_last(g, filter);
    y = op_conv(g, y, filter, node->in[3], (Attrs){.group = window.group});
    y = op_reshape(g, y, shape_joined(shape_joined(SHAPE(batch), places), SHAPE(filters)));
    node->out[0] = channels_first(g, y);
    return true;
}

/* One axis of every region of interest. All but the sizes are [regions]. */
typedef struct Bins {
    int64_t count;
    Dim image_size;
    Node *start, *size;
    Node *samples; /* I64: how many on this axis of each bin */
} Bins;

static Bins read_bins(const OnnxNode *node, Node *corners, int axis)
{
    Graph *g = node->im->graph;
    bool half_pixel =
        node->opset >= 16 && !attr_choice(node, "coordinate_transformation_mode", "half_pixel output_half_pixel");
    int64_t samples = attr_int(node, "sampling_ratio", 0);
    Bins bins = {attr_int(node, axis ? "output_width" : "output_height", 1), dim_of(node->in[0], 2 + axis), NULL, NULL,
                 NULL};
    expect_range(node->im, bins.count, "the size of the output", 1, MAX_WINDOW);
    expect_range(node->im, samples, "sampling_ratio", 0, MAX_WINDOW);
    corners = shifted(g, corners, half_pixel ? -0.5 : 0);
    bins.start = op_gather(g, corners, op_number(g, I64, 1 - axis), 1);
    Node *extent = op_sub(g, op_gather(g, corners, op_number(g, I64, 3 - axis), 1), bins.start);
    extent = half_pixel ? extent : op_max(g, extent, scalar_like(g, extent, 1));
    bins.size = op_div(g, extent, scalar_like(g, extent, (double)bins.count));
    bins.samples = samples ? op_splat(g, I64, shape_of(extent), (double)samples)
                           : op_cast(g, clamped(g, op_unary(g, S_CEIL, bins.size), 0, MAX_WINDOW), I64);
    return bins;
}

static Bins bins_of_region(Graph *g, Bins all, Node *region)
{
    all.start = op_gather(g, all.start, region, 0);
    all.size = op_gather(g, all.size, region, 0);
    all.samples = op_gather(g, all.samples, region, 0);
    return all;
}

/* The taps of one sample of each bin. A sample within a pixel of the image counts as on its border. */
static Taps bin_taps(Graph *g, const Bins *bins, Node *which, int axis)
{
    Elem elem = bins->size->type.elem;
    Node *numbers = along_axis(g, op_iota(g, elem, bins->count), axis, 2);
    Node *starts = op_add(g, bins->start, op_mul(g, numbers, bins->size));
    Node *within = op_mul(g, shifted(g, op_cast(g, which, elem), 0.5), bins->size);
    Node *x = op_add(g, starts, op_div(g, within, op_cast(g, bins->samples, elem)));
    Node *above = op_binary(g, S_LE, scalar_like(g, x, -1), x);
    Node *near = op_binary(g, S_AND, above, op_binary(g, S_LE, x, op_dim_as(g, elem, bins->image_size)));
    Node *moved = clamped_to_axis(g, x, bins->image_size);
    x = op_select(g, near, moved, scalar_like(g, x, -2));
    return axis_taps(g, x, bins->image_size, FILTER_LINEAR, BORDER_ZEROS);
}

/* [height, width, channels]. The number of samples may depend on the region, so they are a loop too. */
static Node *align_region(Graph *g, Node *rows, Node *image, const Bins *bins, ScalarOp op)
{
    Elem elem = rows->type.elem;
    Node *count = op_mul(g, bins[0].samples, bins[1].samples);
    Node *zeros = op_splat(g, elem, SHAPE(bins[0].count, bins[1].count, dim_of(rows, 1)), 0);
    CountedLoop steps = counted_loop_open(g, count, false, &zeros, 1);
    Graph *body = steps.body;
    Taps taps = image_taps(body, image, elem);
    for (int i = 0; i < 2; i++) {
        Node *which = op_binary(body, i ? S_REM : S_DIV, steps.index, bins[1].samples);
        taps = extend_taps(body, taps, bin_taps(body, &bins[i], which, i), bins[i].image_size);
    }
    Node *value = sample(body, rows, taps, op);
    Node *is_first = op_binary(body, S_EQ, steps.index, op_number(body, I64, 0));
    steps.state[0] = op_select(body, is_first, value, op_binary(body, op, steps.state[0], value));
    counted_loop_close(&steps);
    return op == S_MAX ? steps.state[0]
                       : op_div(g, steps.state[0], op_cast(g, op_max(g, count, op_number(g, I64, 1)), elem));
}

static bool import_roi_align(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Dim regions = dim_of(node->in[1], 0);
    if (!check_image(im, x, 2, 2) || !expect_shape(im, node->in[1], "rois", SHAPE(regions, 4)) ||
        !expect_shape(im, node->in[2], "batch_indices", SHAPE(regions)))
        return false;
    ScalarOp op = attr_choice(node, "mode", "avg max") ? S_MAX : S_ADD;
    Node *corners = scaled(g, node->in[1], attr_float(node, "spatial_scale", 1));
    Bins bins[2];
    for (int i = 0; i < 2; i++)
        bins[i] = read_bins(node, corners, i);
    Node *rows = image_rows(g, x);
    Node *images = index_positions(g, node->in[2], dim_of(x, 0));

    Node *zeros = op_splat(g, x->type.elem, SHAPE(regions, bins[0].count, bins[1].count, dim_of(x, 1)), 0);
    CountedLoop steps = counted_loop_open(g, op_dim(g, regions), false, &zeros, 1);
    for (int i = 0; i < 2; i++)
        bins[i] = bins_of_region(steps.body, bins[i], steps.index);
    Node *y = align_region(steps.body, rows, op_gather(steps.body, images, steps.index, 0), bins, op);
    steps.state[0] = op_scatter(steps.body, steps.state[0], steps.index, y, 0, S_NONE);
    counted_loop_close(&steps);
    node->out[0] = channels_first(g, steps.state[0]);
    return true;
}

const OnnxOp sampling_ops[] = {
    {.name = "GridSample", .since = 16, .inputs = {2, 2}, .import = import_grid_sample},
    {.name = "AffineGrid", .since = 20, .inputs = {2, 2}, .types = TYPES_FLOAT, .import = import_affine_grid},
    {.name = "DeformConv",
     .since = 19,
     .inputs = {3, 5},
     .types = TYPES_FLOAT,
     .import = import_deform_conv,
     .limit = CONV_LIMIT},
    {.name = "RoiAlign", .since = 10, .inputs = {3, 3}, .types = TYPES_FLOAT, .import = import_roi_align},
    {0},
};
