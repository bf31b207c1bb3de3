/* Operators that read an image between its pixels, at places that come from data. Each works out their coordinates, and
 * leaves the rest to OP_INTERPOLATE. */
#include "frontend/onnx/ops/helpers.h"
#include "ir/graph/interpolate.h"

static const Attrs linear = {.scalar = S_ADD, .count = 2, .border = BORDER_ZEROS};

/* [images, channels, spatial...] as the primitive takes it, with the channels inner or outer. */
static Node *as_images(Graph *g, Node *x, bool channels_inner)
{
    return channels_inner ? insert_axis(g, channels_last(g, x), 1) : insert_axis(g, x, x->type.rank);
}

static bool check_image(Importer *im, const Node *x, int least_axes, int most_axes)
{
    return expect_rank(im, x, "the input", 2 + least_axes, 2 + most_axes) &&
           (require_at_most(im->graph, 1, shape_count(spatial_shape(x))) || fail(im->err, "the input has no pixels"));
}

static bool import_grid_sample(Importer *im, const OnnxNode *node)
{
    enum { MANY_CHANNELS = 32 }; /* which repay two transposes; on Ice Lake, 16 do not */
    static const int taps[] = {2, 1, 4, 2, 4};
    Graph *g = im->graph;
    Attrs filter = {.scalar = S_ADD, .count = taps[attr_choice(node, "mode", "linear nearest cubic bilinear bicubic")]};
    bool corners = attr_int(node, "align_corners", 0);
    Border border = (Border)attr_choice(node, "padding_mode", "zeros border reflection");
    filter.border = border == BORDER_MIRROR_EDGES && corners ? BORDER_MIRROR_CENTRES : border;
    Elem given = node->in[0]->type.elem;
    Elem elem = is_float(given) ? elem_info(given)->compute : F64;
    Shape image = spatial_shape(node->in[0]);
    Dim batch = dim_of(node->in[0], 0);
    Shape places = shape_between(shape_of(node->in[1]), 1, image.len + 1);
    if (!check_image(im, node->in[0], 1, MAX_INTERPOLATED_AXES) ||
        !expect_rank(im, node->in[1], "the grid", image.len + 2, image.len + 2) ||
        !expect_shape(im, node->in[1], "the grid", shape_joined(shape_joined(SHAPE(batch), places), SHAPE(image.len))))
        return false;

    Node *grid = op_reshape(g, op_cast(g, node->in[1], elem), SHAPE(batch, shape_count(places), image.len));
    Node *coordinates[MAX_INTERPOLATED_AXES];
    for (int i = 0; i < image.len; i++) {
        /* The grid lists the last axis first. -1 and 1 are the outer pixels' centres, or else their edges. */
        Node *x = remove_axis(g, part_of(g, grid, 2, image.len - 1 - i, 1), 2);
        Node *half = scaled(g, op_dim_as(g, elem, dim_sub(image.at[i], corners)), 0.5);
        coordinates[i] = shifted(g, op_mul(g, shifted(g, x, 1), half), corners ? 0 : -0.5);
    }
    Dim channels = dim_of(node->in[0], 1);
    bool inner = dim_typical(channels) >= MANY_CHANNELS;
    Node *x = as_images(g, op_cast(g, node->in[0], elem), inner);
    Node *y = op_interpolate(g, x, op_iota(g, I64, batch), coordinates, filter);
    y = inner ? channels_first(g, op_reshape(g, y, shape_joined(shape_joined(SHAPE(batch), places), SHAPE(channels))))
              : op_reshape(g, y, shape_joined(SHAPE(batch, channels), places));
    node->out[0] = op_cast(g, y, given);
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
    if (!check_image(im, x, 1, MAX_INTERPOLATED_AXES) || !read_filter_window(node, node->in[1], &window) ||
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
    Elem elem = elem_info(x->type.elem)->compute;
    Shape samples = SHAPE(planes, dim_mul(count, kernel));
    Node *coordinates[MAX_INTERPOLATED_AXES];
    for (int i = 0; i < image.len; i++) {
        Node *regular = op_cast(g, tap_coordinates(g, &window, places, i), elem);
        Node *offset = widened(g, remove_axis(g, part_of(g, offsets, 3, i, 1), 3));
        coordinates[i] = op_reshape(g, op_add(g, regular, offset), samples);
    }
    int64_t channels = fixed_dim(x, 1) / groups;
    Node *images = as_images(g, op_reshape(g, widened(g, x), shape_joined(SHAPE(planes, channels), image)), true);
    Node *y = op_interpolate(g, images, op_iota(g, I64, planes), coordinates, linear);
    y = op_reshape(g, op_cast(g, y, x->type.elem), SHAPE(planes, count, kernel, channels));
    if (node->in[4])
        y = op_mul(g, y, per_tap(g, node->in[4], SHAPE(planes, count, kernel, 1)));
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

/* The coordinate on one axis of one sample of each bin. A sample within a pixel of the image counts as on its border.
 */
static Node *bin_coordinates(Graph *g, const Bins *bins, Node *which, int axis)
{
    Elem elem = bins->size->type.elem;
    Node *numbers = along_axis(g, op_iota(g, elem, bins->count), axis, 2);
    Node *starts = op_add(g, bins->start, op_mul(g, numbers, bins->size));
    Node *within = op_mul(g, shifted(g, op_cast(g, which, elem), 0.5), bins->size);
    Node *x = op_add(g, starts, op_div(g, within, op_cast(g, bins->samples, elem)));
    Node *above = op_binary(g, S_LE, scalar_like(g, x, -1), x);
    Node *near = op_binary(g, S_AND, above, op_binary(g, S_LE, x, op_dim_as(g, elem, bins->image_size)));
    Node *moved = clamped_to_axis(g, x, bins->image_size);
    return op_select(g, near, moved, scalar_like(g, x, -2));
}

/* [height, width, channels]. The number of samples may depend on the region, so they are a loop too. */
static Node *align_region(Graph *g, Node *images, Node *number, const Bins *bins, ScalarOp op)
{
    Elem elem = images->type.elem;
    Node *count = op_mul(g, bins[0].samples, bins[1].samples);
    Node *zeros = op_splat(g, elem, SHAPE(bins[0].count, bins[1].count, dim_of(images, -1)), 0);
    CountedLoop steps = counted_loop_open(g, count, false, &zeros, 1);
    Graph *body = steps.body;
    Node *coordinates[2];
    for (int i = 0; i < 2; i++) {
        Node *which = op_binary(body, i ? S_REM : S_DIV, steps.index, bins[1].samples);
        Node *all = op_broadcast(body, bin_coordinates(body, &bins[i], which, i), INTS(bins[0].count, bins[1].count));
        coordinates[i] = op_reshape(body, all, INTS(1, bins[0].count * bins[1].count));
    }
    Attrs filter = linear;
    filter.scalar = op;
    Node *value = op_interpolate(body, images, op_reshape(body, number, INTS(1)), coordinates, filter);
    value = op_reshape(body, value, shape_of(zeros));
    Node *is_first = op_binary(body, S_EQ, steps.index, op_number(body, I64, 0));
    steps.state[0] = op_select(body, is_first, value, op_binary(body, op, steps.state[0], value));
    counted_loop_close(&steps);
    return op == S_MAX ? steps.state[0]
                       : op_div(g, steps.state[0], op_cast(g, op_max(g, count, op_number(g, I64, 1)), elem));
}

static bool import_roi_align(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = widened(g, node->in[0]);
    Dim regions = dim_of(node->in[1], 0);
    if (!check_image(im, x, 2, 2) || !expect_shape(im, node->in[1], "rois", SHAPE(regions, 4)) ||
        !expect_shape(im, node->in[2], "batch_indices", SHAPE(regions)))
        return false;
    ScalarOp op = attr_choice(node, "mode", "avg max") ? S_MAX : S_ADD;
    Node *corners = scaled(g, widened(g, node->in[1]), attr_float(node, "spatial_scale", 1));
    Bins bins[2];
    for (int i = 0; i < 2; i++)
        bins[i] = read_bins(node, corners, i);
    Node *images = as_images(g, x, true);
    Node *numbers = index_positions(g, node->in[2], dim_of(x, 0));

    Node *zeros = op_splat(g, x->type.elem, SHAPE(regions, bins[0].count, bins[1].count, dim_of(x, 1)), 0);
    CountedLoop steps = counted_loop_open(g, op_dim(g, regions), false, &zeros, 1);
    for (int i = 0; i < 2; i++)
        bins[i] = bins_of_region(steps.body, bins[i], steps.index);
    Node *y = align_region(steps.body, images, op_gather(steps.body, numbers, steps.index, 0), bins, op);
    steps.state[0] = op_scatter(steps.body, steps.state[0], steps.index, y, 0, S_NONE);
    counted_loop_close(&steps);
    node->out[0] = op_cast(g, channels_first(g, steps.state[0]), node->in[0]->type.elem);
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
