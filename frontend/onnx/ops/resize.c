/* Resize and Upsample. Every mode is separable, so the axes are done one by one, each from a table of the few input
 * pixels behind each output pixel. The tables are built as graph nodes in float64, which fold unless a size varies
 * or a region to crop is known only at run time. */
#include "frontend/onnx/ops/helpers.h"

#include <math.h>

typedef enum Filter { FILTER_NEAREST, FILTER_LINEAR, FILTER_CUBIC } Filter;

typedef struct Method {
    Filter filter;
    enum { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, TF_NEAREST, TF_CROP } mapping;
    enum { HALF_DOWN, HALF_UP, DOWN, UP, UP_IF_SHRINKING } rounding;
    bool antialias, exclude_outside;
    double cubic_a, extrapolation;
} Method;

/* What happens to one axis. Its scale is length / in, kept as a fraction so that whole coordinates come out whole. */
typedef struct Stretch {
    int axis;
    Dim in, out;
    Node *length;      /* `out` before it was rounded, as F64 of rank 0 */
    bool is_kept;      /* the length is `in`, at every size */
    Node *start, *end; /* the region to crop, between 0 and 1; or NULL */
} Stretch;

enum { RESIZE, UPSAMPLE };

/* The early form has only scales, and one way to place pixels. */
static bool is_early(const OnnxNode *node)
{
    return node->op->variant == UPSAMPLE || node->opset < 11;
}

static Method read_method(const OnnxNode *node)
{
    if (is_early(node)) {
        bool nearest = attr_choice(node, "mode", "nearest linear bilinear") == 0;
        return (Method){
            .filter = nearest ? FILTER_NEAREST : FILTER_LINEAR, .mapping = ASYMMETRIC, .rounding = UP_IF_SHRINKING};
    }
    Method m = {0};
    m.filter = (Filter)attr_choice(node, "mode", "nearest linear cubic");
    m.mapping = attr_choice(node, "coordinate_transformation_mode",
                            "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
                            "tf_half_pixel_for_nn tf_crop_and_resize");
    m.rounding = attr_choice(node, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
    m.antialias = attr_int(node, "antialias", 0);
    m.exclude_outside = attr_int(node, "exclude_outside", 0);
    m.cubic_a = attr_float(node, "cubic_coeff_a", -0.75);
    m.extrapolation = attr_float(node, "extrapolation_value", 0);
    return m;
}

static Node *real(Graph *g, Dim size)
{
    return op_dim_as(g, F64, size);
}

static Node *in_single_precision(Graph *g, Node *x)
{
    return op_cast(g, op_cast(g, x, F32), F64);
}

/* x / scale. A scale such as 0.6 is a little off in the file, which must not make 3 / 0.6 round down to pixel 4. */
static Node *over_scale(Graph *g, const Method *m, const Stretch *s, Node *x)
{
    x = op_div(g, times_size(g, x, s->in), s->length);
    if (m->filter != FILTER_NEAREST)
        return x;
    return op_select(g, op_binary(g, S_EQ, s->length, real(g, s->out)), x, in_single_precision(g, x));
}

/* Where each output pixel x lies in the input. */
static Node *source_coordinates(Graph *g, const Method *m, const Stretch *s, Node *x)
{
    Dim last = dim_sub(s->in, 1);
    Node *middle = scaled(g, real(g, last), 0.5);
    Node *has_several = op_dim_as(g, BOOL, dim_is_less(1, s->out));
    Node *centred = shifted(g, over_scale(g, m, s, shifted(g, x, 0.5)), -0.5);
    Node *aligned = op_div(g, times_size(g, x, last), real(g, dim_larger(dim_sub(s->out, 1), 1)));
    switch (m->mapping) {
    case SYMMETRIC:
        x = op_sub(g, x, scaled(g, real(g, dim_sub(s->out, 1)), 0.5));
        return op_add(g, over_scale(g, m, s, x), middle);
    case PYTORCH: return op_select(g, has_several, centred, x);
    case ALIGN_CORNERS: return aligned;
    case ASYMMETRIC: return over_scale(g, m, s, x);
    case TF_NEAREST: return shifted(g, centred, 0.5);
    case TF_CROP:
        aligned = op_mul(g, op_select(g, has_several, aligned, middle), op_sub(g, s->end, s->start));
        /* The region has only single precision, and its last pixel must not slip out of the input. */
        return in_single_precision(g, op_add(g, aligned, times_size(g, s->start, last)));
    default: return centred;
    }
}

static Node *nearest_to(Graph *g, const Method *m, const Stretch *s, Node *x)
{
    switch (m->rounding) {
    case HALF_DOWN: return op_unary(g, S_CEIL, shifted(g, x, -0.5));
    case HALF_UP: return op_unary(g, S_FLOOR, shifted(g, x, 0.5));
    case DOWN: return op_unary(g, S_FLOOR, x);
    case UP: return op_unary(g, S_CEIL, x);
    default:
        return op_select(g, op_binary(g, S_LT, s->length, real(g, s->in)), op_unary(g, S_CEIL, x),
                         op_unary(g, S_FLOOR, x));
    }
}

static Node *as_indices(Graph *g, const Stretch *s, Node *pixels)
{
    return op_cast(g, clamped_to_axis(g, pixels, s->in), I32);
}

/* The sum over the taps of weights[i, tap] * x[indices[i, tap]], along the axis. A resample trusts its indices, so
 * those that follow from an input's region go through a gather, which checks them. */
static Node *weighted_sum(Graph *g, Node *x, Node *indices, Node *weights, const Stretch *s)
{
    if (!s->start || s->start->is_const_expr)
        return op_resample(g, x, indices, weights, s->axis);
    Shape shape = shape_of(x);
    Node *taps = op_gather(g, op_reshape(g, x, shape_around(shape, s->axis)), indices, 1);
    taps = op_mul(g, taps, insert_axis(g, weights, 2));
    shape.at[s->axis] = s->out;
    return op_reshape(g, op_reduce(g, S_ADD, taps, INTS(2)), shape);
}

/* How many pixels to either side a filter reaches. Where its width varies, this may be more: they get the weight 0. */
static Dim filter_radius(Graph *g, const Method *m, const Stretch *s, Node *widening)
{
    int64_t radius = m->filter == FILTER_CUBIC ? 2 : 1;
    double factor = 0;
    if (node_number(try_fold(g, widening, NULL), &factor))
        return DIM((int64_t)fmin(ceil((double)radius * factor), MAX_ELEMENTS));
    /* The length is at least out - 1/2. */
    Dim twice_least = dim_larger(dim_sub(dim_mul(s->out, 2), 1), 1);
    return dim_larger(dim_ceil_div(dim_mul(s->in, 2 * radius), twice_least), radius);
}

/* The weight of a pixel at a distance, under a triangle or under Keys' cubic with the coefficient a. */
static Node *filter_weights(Graph *g, Node *distance, Filter filter, double a)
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

static Node *interpolate(Graph *g, Node *x, const Method *m, const Stretch *s, Node *sources)
{
    /* Antialiasing widens the filter by as much as the axis shrinks. */
    Node *one = op_number(g, F64, 1);
    Node *widening = m->antialias ? op_max(g, op_div(g, real(g, s->in), s->length), one) : one;
    Dim radius = filter_radius(g, m, s, widening);
    Node *centres = along_axis(g, sources, 0, 2);
    Node *offsets = plus_size(g, op_iota(g, F64, dim_mul(radius, 2)), dim_sub(1, radius));
    Node *pixels = op_add(g, op_unary(g, S_FLOOR, centres), offsets);
    Node *distances = op_mul(g, op_sub(g, pixels, centres), op_div(g, one, widening));
    Node *weights = filter_weights(g, distances, m->filter, m->cubic_a);
    Node *zero = op_number(g, F64, 0);
    if (m->exclude_outside)
        weights = op_select(g, is_on_axis(g, pixels, s->in), weights, zero);
    Node *total = op_reduce(g, S_ADD, weights, INTS(1));
    Node *is_empty = op_binary(g, S_EQ, total, zero);
    weights = op_cast(g, op_select(g, is_empty, zero, op_div(g, weights, total)), x->type.elem);
    return weighted_sum(g, x, as_indices(g, s, pixels), weights, s);
}

/* A list of `count` numbers. An empty tensor stands for one that is left out, and gives NULL too. */
static Node *given_list(Importer *im, Node *x, const char *what, int count)
{
    return x && fixed_count(x) && expect_shape(im, x, what, INTS(count)) ? x : NULL;
}

static Node *scales_operand(const OnnxNode *node)
{
    Graph *g = node->im->graph;
    if (node->opset >= 9)
        return node->in[is_early(node) ? 1 : 2];
    if (node->opset >= 7)
        return attr_float_list(node, "scales");
    double scales[] = {1, 1, attr_float(node, "height_scale", 0), attr_float(node, "width_scale", 0)};
    Node *parts[COUNT_OF(scales)];
    for (int i = 0; i < COUNT_OF(scales); i++)
        parts[i] = op_splat(g, F32, INTS(1), scales[i]);
    return op_concat(g, parts, COUNT_OF(parts), 0);
}

/* The scale has only single precision: 10 pixels at 0.7 are meant to give 7. */
static double scaled_length(double scale, int64_t in)
{
    double length = scale * (double)in;
    return (float)length == (float)round(length) ? round(length) : length;
}

/* The same as a formula. */
static Node *varying_scaled_length(Graph *g, Node *scale, Dim in)
{
    Node *length = times_size(g, op_cast(g, scale, F64), in);
    Node *whole = op_unary(g, S_ROUND, length);
    return op_select(g, op_binary(g, S_EQ, op_cast(g, length, F32), op_cast(g, whole, F32)), whole, length);
}

/* Writes the scaled size as in * over / under, if a simple fraction gives the right one throughout the range. */
static bool scale_by_fraction(double scale, Dim in, Dim *out)
{
    enum { MAX_DENOMINATOR = 1000, MAX_TRIED = 1 << 22 };
    int64_t under = 1;
    while (under < MAX_DENOMINATOR && (float)(round(scale * (double)under) / (double)under) != (float)scale)
        under++;
    int64_t over = (int64_t)round(scale * (double)under);
    *out = dim_div(dim_mul(in, over), under);
    if (under == 1)
        return (double)over == scale;
    bool agrees = dim_max(in) - dim_min(in) < MAX_TRIED;
    for (int64_t size = dim_min(in); agrees && size <= dim_max(in); size++)
        agrees = (int64_t)scaled_length(scale, size) == size * over / under;
    return agrees;
}

static void apply_known_scale(Graph *g, Stretch *s, double scale)
{
    double longest = scaled_length(scale, dim_max(s->in));
    if (!(scale > 0 && longest <= (double)MAX_ELEMENTS)) {
        fail(g->err, "the scale %g is out of range", scale);
        return;
    }
    s->is_kept = longest == (double)dim_max(s->in);
    if (dim_is_fixed(s->in)) {
        s->length = op_number(g, F64, longest);
        s->out = DIM((int64_t)longest);
        return;
    }
    s->length = varying_scaled_length(g, op_number(g, F64, scale), s->in);
    if (!scale_by_fraction(scale, s->in, &s->out)) {
        Dim least = DIM((int64_t)scaled_length(scale, dim_min(s->in)));
        s->out = op_size(g, op_cast(g, s->length, I64), "resized", least, DIM((int64_t)longest));
    }
}

/* The length of an axis, which the data may decide. A bound on the batch as well as on the picture would multiply the
 * workspace by it, so the run checks instead that the first axis of a picture stays as it is. */
static Dim read_length(Importer *im, const Node *x, const Stretch *s, Node *length, const char *what)
{
    bool is_batch = s->axis == 0 && x->type.rank > 2;
    return require_size_within(im, length, is_batch ? LIMITS(s->in, s->in) : LIMITS(0, NO_BOUND), what);
}

static void apply_scales(Importer *im, const Node *x, Node *scales, Stretch *stretches, int count)
{
    Graph *g = im->graph;
    for (int i = 0; i < count; i++) {
        Stretch *s = &stretches[i];
        /* Of scales that follow from sizes or from data, those of the batch and the channels are constants all the
         * same. */
        Node *scale = op_element(g, scales, i);
        Node *traced = scale->is_const_expr || im->err->failed ? scale : follow_element(g, scales, i).node;
        scale = traced->is_const_expr ? traced : scale;
        if (scale->is_const_expr) {
            apply_known_scale(g, s, require_const_number(im, scale, "scales"));
        } else {
            s->length = varying_scaled_length(g, scale, s->in);
            s->out = read_length(im, x, s, s->length, "scales");
        }
    }
}

/* All axes get the least or the greatest of the scales. Rounding keeps their order, so it can come first. */
static void keep_aspect_ratio(Graph *g, Shape sizes, Stretch *stretches, bool not_larger)
{
    for (int i = 0; i < sizes.len; i++) {
        Stretch *s = &stretches[i];
        for (int j = 0; j < sizes.len; j++) {
            Dim under = dim_larger(stretches[j].in, 1);
            Node *length = times_size(g, op_div(g, real(g, sizes.at[j]), real(g, under)), s->in);
            Dim out = dim_div(dim_add(dim_mul(dim_mul(sizes.at[j], s->in), 2), under), dim_mul(under, 2));
            s->length = j == 0 ? length : op_binary(g, not_larger ? S_MIN : S_MAX, s->length, length);
            s->out = j == 0 ? out : not_larger ? dim_smaller(s->out, out) : dim_larger(s->out, out);
        }
    }
}

static void apply_sizes(const OnnxNode *node, Node *list, Stretch *stretches, int count)
{
    enum { STRETCH, NOT_LARGER, NOT_SMALLER };
    Graph *g = node->im->graph;
    int policy = attr_choice(node, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    Shape sizes = {0};
    for (int i = 0; i < count; i++)
        shape_push(&sizes, read_length(node->im, node->in[0], &stretches[i], op_element(g, list, i), "sizes"));
    for (int i = 0; i < sizes.len && expect_range(node->im, sizes.at[i], "a size", 0, MAX_ELEMENTS); i++) {
        stretches[i].out = sizes.at[i] = require_not_negative(g, sizes.at[i]);
        stretches[i].length = real(g, sizes.at[i]);
    }
    if (policy != STRETCH && !g->err->failed)
        keep_aspect_ratio(g, sizes, stretches, policy == NOT_LARGER);
    for (int i = 0; i < sizes.len && !g->err->failed; i++) {
        Stretch *s = &stretches[i];
        s->is_kept = dim_equal(s->out, s->in) &&
                     (policy == STRETCH || node_is_number(try_fold(g, s->length, NULL), (double)dim_max(s->in)));
    }
}

/* Returns how many axes the node names. */
static int read_stretches(Importer *im, const OnnxNode *node, const Method *m, Stretch *stretches)
{
    const Node *x = node->in[0];
    Ints axes = find_attr(node, "axes") ? checked_axes(im->graph, attr_ints(node, "axes"), x->type.rank)
                                        : ints_iota(x->type.rank);
    bool crops = m->mapping == TF_CROP && node->in[1] && fixed_count(node->in[1]);
    if (m->mapping == TF_CROP && (!crops || !expect_shape(im, node->in[1], "roi", INTS(2 * (int64_t)axes.len))))
        fail(im->err, "tf_crop_and_resize needs the input roi");
    Node *roi = crops ? op_cast(im->graph, node->in[1], F64) : NULL;
    Node *scales = given_list(im, scales_operand(node), "scales", axes.len);
    Node *sizes = is_early(node) ? NULL : node->in[3];
    sizes = expect_integers(im, sizes, "sizes") ? given_list(im, sizes, "sizes", axes.len) : NULL;
    for (int i = 0; i < axes.len; i++)
        stretches[i] = (Stretch){.axis = (int)axes.at[i],
                                 .in = dim_of(x, axes.at[i]),
                                 .start = roi ? part_of(im->graph, roi, 0, i, 1) : NULL,
                                 .end = roi ? part_of(im->graph, roi, 0, axes.len + i, 1) : NULL};
    if (!scales == !sizes)
        fail(im->err, "it needs either scales or sizes, and not both");
    else if (scales)
        apply_scales(im, x, scales, stretches, axes.len);
    else
        apply_sizes(node, sizes, stretches, axes.len);
    return im->err->failed ? 0 : axes.len;
}

static bool is_known_as(Importer *im, Node *x, double value)
{
    return x->is_const_expr && require_const_number(im, x, "roi") == value;
}

static Node *resize_axis(Importer *im, Node *x, const Method *m, const Stretch *s)
{
    Graph *g = im->graph;
    bool crops = s->start && !(is_known_as(im, s->start, 0) && is_known_as(im, s->end, 1));
    if ((s->is_kept && !crops) ||
        !expect_range(im, s->in, "the size of a resized axis", dim_smaller(s->out, 1), INT32_MAX))
        return x;
    if (dim_max(s->out) == 0 || type_max_count(&x->type) == 0) {
        Shape shape = shape_of(x);
        shape.at[s->axis] = s->out;
        return op_splat(g, x->type.elem, shape, 0);
    }
    Node *places = op_iota(g, F64, s->out);
    Node *sources = source_coordinates(g, m, s, places);
    if (!crops && !dims_never_equal(s->in, s->out)) /* a length that turns out to be kept moves no pixel */
        sources = op_select(g, op_binary(g, S_EQ, s->length, real(g, s->in)), places, sources);
    Node *y = m->filter == FILTER_NEAREST ? op_gather(g, x, as_indices(g, s, nearest_to(g, m, s, sources)), s->axis)
                                          : interpolate(g, x, m, s, sources);
    if (!crops)
        return y;
    Node *inside = along_axis(g, is_on_axis(g, sources, s->in), s->axis, y->type.rank);
    return op_select(g, inside, y, scalar_like(g, y, m->extrapolation));
}

static bool import_resize(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Method m = read_method(node);
    Stretch stretches[MAX_RANK] = {0};
    int count = read_stretches(im, node, &m, stretches);
    Elem elem = node->in[0]->type.elem;
    bool blends = m.filter != FILTER_NEAREST;
    Node *y = node->in[0];
    if (blends)
        y = op_cast(g, y, elem == F32 || elem_bits(elem) <= 16 ? F32 : F64);
    /* From the inside out: the outer axes then move whole rows, when there is the most to move. */
    for (int i = count - 1; i >= 0; i--)
        y = resize_axis(im, y, &m, &stretches[i]);
    if (blends && !is_float(elem))
        y = clamped(g, op_unary(g, S_ROUND, y), (double)elem_lowest(elem), (double)elem_highest(elem));
    node->out[0] = op_cast(g, y, elem);
    return true;
}

const OnnxOp resize_ops[] = {
    {.name = "Resize", .since = 10, .inputs = {1, 4}, .import = import_resize},
    {.name = "Upsample", .since = 1, .inputs = {1, 2}, .import = import_resize, .variant = UPSAMPLE},
    {0},
};
