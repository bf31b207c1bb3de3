/* Resize and Upsample. Every mode is separable, so the axes are done one by one, each from a table of the few input
 * pixels behind each output pixel. The tables are built as graph nodes in float64, which fold unless a region to crop
 * is known only at run time. */
#include "frontend/onnx/ops/helpers.h"

#include <math.h>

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
    int64_t in, out;
    double length;     /* `out` before it was rounded */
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

/* x * over / under, in that order. */
static Node *times_fraction(Graph *g, Node *x, double over, double under)
{
    x = scaled(g, x, over);
    return op_div(g, x, scalar_like(g, x, under));
}

static Node *in_single_precision(Graph *g, Node *x)
{
    return op_cast(g, op_cast(g, x, F32), F64);
}

/* x / scale. A scale such as 0.6 is a little off in the file, which must not make 3 / 0.6 round down to pixel 4. */
static Node *over_scale(Graph *g, const Method *m, const Stretch *s, Node *x)
{
    x = times_fraction(g, x, (double)s->in, s->length);
    return m->filter == FILTER_NEAREST && s->length != (double)s->out ? in_single_precision(g, x) : x;
}

/* Where each output pixel lies in the input. */
static Node *source_coordinates(Graph *g, const Method *m, const Stretch *s)
{
    double in = (double)s->in;
    Node *x = op_iota(g, F64, s->out);
    Node *centred = shifted(g, over_scale(g, m, s, shifted(g, x, 0.5)), -0.5);
    Node *aligned = s->out > 1 ? times_fraction(g, x, in - 1, (double)s->out - 1) : x;
    switch (m->mapping) {
    case SYMMETRIC: return shifted(g, over_scale(g, m, s, shifted(g, x, 0.5 - (double)s->out / 2)), (in - 1) / 2);
    case PYTORCH: return s->out > 1 ? centred : x;
    case ALIGN_CORNERS: return aligned;
    case ASYMMETRIC: return over_scale(g, m, s, x);
    case TF_NEAREST: return shifted(g, centred, 0.5);
    case TF_CROP:
        aligned = s->out > 1 ? aligned : shifted(g, x, (in - 1) / 2);
        aligned = op_mul(g, aligned, op_sub(g, s->end, s->start));
        /* The region has only single precision, and its last pixel must not slip out of the input. */
        return in_single_precision(g, op_add(g, aligned, scaled(g, s->start, in - 1)));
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
    default: return op_unary(g, s->length < (double)s->in ? S_CEIL : S_FLOOR, x);
    }
}

static Node *as_indices(Graph *g, const Stretch *s, Node *pixels)
{
    return op_cast(g, clamped(g, pixels, 0, (double)s->in - 1), I32);
}

/* The sum over the taps of weights[i, tap] * x[indices[i, tap]], along the axis. */
static Node *weighted_sum(Graph *g, Node *x, Node *indices, Node *weights, int axis)
{
    if (weights->is_const_expr) {
        const Tensor *pixels = node_evaluate(indices, g->err);
        const Tensor *factors = pixels ? node_evaluate(weights, g->err) : NULL;
        return factors ? op_resample(g, x, *pixels, *factors, axis) : x;
    }
    Ints shape = fixed_shape(x);
    Node *lines =
        op_reshape(g, x, INTS(ints_product(shape, 0, axis), shape.at[axis], ints_product(shape, axis + 1, shape.len)));
    Node *taps = op_gather(g, lines, indices, 1);
    taps = op_mul(g, taps, op_reshape(g, weights, INTS(fixed_dim(weights, 0), fixed_dim(weights, 1), 1)));
    shape.at[axis] = fixed_dim(weights, 0);
    return op_reshape(g, op_reduce(g, S_ADD, taps, INTS(2)), shape);
}

static Node *interpolate(Graph *g, Node *x, const Method *m, const Stretch *s, Node *sources)
{
    /* Antialiasing widens the filter by as much as the axis shrinks. */
    double widening = m->antialias ? fmax((double)s->in / s->length, 1) : 1;
    double radius = fmin(ceil((m->filter == FILTER_CUBIC ? 2 : 1) * widening), MAX_ELEMENTS);
    Node *centres = along_axis(g, sources, 0, 2);
    Node *offsets = shifted(g, op_iota(g, F64, 2 * (int64_t)radius), 1 - radius);
    Node *pixels = op_add(g, op_unary(g, S_FLOOR, centres), offsets);
    Node *weights = filter_weights(g, scaled(g, op_sub(g, pixels, centres), 1 / widening), m->filter, m->cubic_a);
    Node *zero = op_number(g, F64, 0);
    if (m->exclude_outside)
        weights = op_select(g, is_between(g, pixels, 0, (double)s->in - 1), weights, zero);
    Node *total = op_reduce(g, S_ADD, weights, INTS(1));
    Node *is_empty = op_binary(g, S_EQ, total, zero);
    weights = op_cast(g, op_select(g, is_empty, zero, op_div(g, weights, total)), x->type.elem);
    return weighted_sum(g, x, as_indices(g, s, pixels), weights, s->axis);
}

/* `count` numbers that are known now. An empty tensor stands for one that is left out, and gives NULL too. */
static const Tensor *read_numbers(Importer *im, Node *x, const char *what, int count)
{
    return x && fixed_count(x) && expect_shape(im, x, what, INTS(count)) ? require_const_tensor(im, x, what) : NULL;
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

static void apply_scales(Importer *im, const Tensor *scales, Stretch *stretches, int count)
{
    for (int i = 0; i < count; i++) {
        Stretch *s = &stretches[i];
        double scale = tensor_get_double(scales, i);
        /* The scale has only single precision: 10 pixels at 0.7 are meant to give 7. */
        double length = scale * (double)s->in;
        s->length = (float)length == (float)round(length) ? round(length) : length;
        if (scale > 0 && s->length <= (double)MAX_ELEMENTS)
            s->out = (int64_t)s->length;
        else
            fail(im->err, "the scale %g is out of range", scale);
    }
}

static void apply_sizes(const OnnxNode *node, const Tensor *sizes, Stretch *stretches, int count)
{
    enum { STRETCH, NOT_LARGER, NOT_SMALLER };
    int policy = attr_choice(node, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    double common = policy == NOT_LARGER ? INFINITY : 0;
    for (int i = 0; i < count && expect_range(node->im, tensor_get(sizes, i).i, "a size", 0, MAX_ELEMENTS); i++) {
        Stretch *s = &stretches[i];
        s->out = tensor_get(sizes, i).i;
        s->length = (double)s->out;
        double scale = s->length / (double)max_i64(s->in, 1);
        common = policy == NOT_LARGER ? fmin(common, scale) : fmax(common, scale);
    }
    for (int i = 0; i < count && policy != STRETCH && !node->im->err->failed; i++) {
        stretches[i].length = fmin(common * (double)stretches[i].in, 2.0 * MAX_ELEMENTS);
        stretches[i].out = (int64_t)round(stretches[i].length);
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
    const Tensor *scales = read_numbers(im, scales_operand(node), "scales", axes.len);
    const Tensor *sizes = !is_early(node) && expect_integers(im, node->in[3], "sizes")
                              ? read_numbers(im, node->in[3], "sizes", axes.len)
                              : NULL;
    for (int i = 0; i < axes.len; i++)
        stretches[i] = (Stretch){.axis = (int)axes.at[i],
                                 .in = fixed_dim(x, axes.at[i]),
                                 .start = roi ? part_of(im->graph, roi, 0, i, 1) : NULL,
                                 .end = roi ? part_of(im->graph, roi, 0, axes.len + i, 1) : NULL};
    if (!scales == !sizes)
        fail(im->err, "it needs either scales or sizes, and not both");
    else if (scales)
        apply_scales(im, scales, stretches, axes.len);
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
    if ((s->length == (double)s->in && !crops) ||
        !expect_range(im, s->in, "the size of a resized axis", s->out > 0, INT32_MAX))
        return x;
    if (s->out == 0 || fixed_count(x) == 0) {
        Ints shape = fixed_shape(x);
        shape.at[s->axis] = s->out;
        return op_splat(g, x->type.elem, shape, 0);
    }
    Node *sources = source_coordinates(g, m, s);
    Node *y = m->filter == FILTER_NEAREST ? op_gather(g, x, as_indices(g, s, nearest_to(g, m, s, sources)), s->axis)
                                          : interpolate(g, x, m, s, sources);
    if (!crops)
        return y;
    Node *inside = along_axis(g, is_between(g, sources, 0, (double)s->in - 1), s->axis, y->type.rank);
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
