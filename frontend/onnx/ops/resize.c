/* Resize and Upsample. Every mode is separable, so the axes are done one by one, each from a table of the few input
 * pixels behind each output pixel. */
#include "frontend/onnx/ops/layers.h"

#include <math.h>

typedef struct Method {
    enum { NEAREST, LINEAR, CUBIC } mode;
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
    double start, end; /* the region to crop, between 0 and 1 */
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
        return (Method){.mode = nearest ? NEAREST : LINEAR, .mapping = ASYMMETRIC, .rounding = UP_IF_SHRINKING};
    }
    Method m = {0};
    m.mode = attr_choice(node, "mode", "nearest linear cubic");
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

/* Where an output pixel lies in the input. */
static double source_of(const Method *m, const Stretch *s, int64_t pixel)
{
    double x = (double)pixel;
    double in = (double)s->in;
    double centred = (x + 0.5) * in / s->length - 0.5;
    switch (m->mapping) {
    case SYMMETRIC: return centred + in / 2 * (1 - (double)s->out / s->length);
    case PYTORCH: return s->out > 1 ? centred : 0;
    case ALIGN_CORNERS: return s->out > 1 ? x * (in - 1) / (s->length - 1) : 0;
    case ASYMMETRIC: return x * in / s->length;
    case TF_NEAREST: return centred + 0.5;
    case TF_CROP: return (in - 1) * (s->start + (s->end - s->start) * (s->out > 1 ? x / (s->length - 1) : 0.5));
    default: return centred;
    }
}

static Scalar clamped_pixel(const Stretch *s, double pixel)
{
    return (Scalar){.i = (int64_t)fmin(fmax(pixel, 0), (double)s->in - 1)};
}

static double nearest_to(const Method *m, const Stretch *s, double x)
{
    switch (m->rounding) {
    case HALF_DOWN: return ceil(x - 0.5);
    case HALF_UP: return floor(x + 0.5);
    case DOWN: return floor(x);
    case UP: return ceil(x);
    default: return s->length < (double)s->in ? ceil(x) : floor(x);
    }
}

static Node *pick_nearest(Importer *im, Node *x, const Method *m, const Stretch *s)
{
    Tensor pixels;
    if (!new_table(im, I32, INTS(s->out), &pixels))
        return x;
    for (int64_t i = 0; i < s->out; i++)
        tensor_set(&pixels, i, clamped_pixel(s, nearest_to(m, s, source_of(m, s, i))));
    return op_gather(im->graph, x, graph_constant(im->graph, "nearest", pixels), s->axis);
}

/* The weight of a pixel at that distance: a triangle, or Keys' cubic. */
static double filter_at(const Method *m, double distance)
{
    double d = fabs(distance);
    double a = m->cubic_a;
    if (m->mode == LINEAR)
        return fmax(1 - d, 0);
    if (d <= 1)
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

static Node *interpolate(Importer *im, Node *x, const Method *m, const Stretch *s)
{
    /* Antialiasing widens the filter by as much as the axis shrinks. */
    double widening = m->antialias ? fmax((double)s->in / s->length, 1) : 1;
    int64_t radius = (int64_t)fmin(ceil((m->mode == CUBIC ? 2 : 1) * widening), MAX_ELEMENTS);
    int64_t taps = 2 * radius;
    Tensor pixels;
    Tensor weights;
    if (!new_table(im, I32, INTS(s->out, taps), &pixels) ||
        !new_table(im, elem_info(x->type.elem)->compute, INTS(s->out, taps), &weights))
        return x;

    double *row = NEW_ARRAY(im->arena, double, taps);
    for (int64_t i = 0; i < s->out; i++) {
        double centre = source_of(m, s, i);
        double total = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            double pixel = floor(centre) + (double)(tap + 1 - radius);
            bool excluded = m->exclude_outside && (pixel < 0 || pixel >= (double)s->in);
            row[tap] = excluded ? 0 : filter_at(m, (pixel - centre) / widening);
            total += row[tap];
            tensor_set(&pixels, i * taps + tap, clamped_pixel(s, pixel));
        }
        for (int64_t tap = 0; tap < taps; tap++)
            tensor_set(&weights, i * taps + tap, (Scalar){.f = total == 0 ? 0 : row[tap] / total});
    }
    return op_resample(im->graph, x, pixels, weights, s->axis);
}

/* What a crop takes from outside the input gets the extrapolation value. */
static Node *extrapolate(Importer *im, Node *y, const Method *m, const Stretch *s)
{
    Graph *g = im->graph;
    Tensor inside;
    if (m->mapping != TF_CROP || !new_table(im, BOOL, INTS(s->out), &inside))
        return y;
    for (int64_t i = 0; i < s->out; i++) {
        float source = (float)source_of(m, s, i);
        tensor_set(&inside, i, (Scalar){.i = source >= 0 && source <= (float)(s->in - 1)});
    }
    Node *mask = along_axis(g, graph_constant(g, "inside", inside), s->axis, y->type.rank);
    return op_select(g, mask, y, scalar_like(g, y, m->extrapolation));
}

/* `count` numbers that are known now. An empty tensor stands for one that is left out, and gives NULL too. */
static const Tensor *read_numbers(Importer *im, Node *x, const char *what, int count)
{
    return x && count_of(x) && expect_shape(im, x, what, INTS(count)) ? known_tensor(im, x, what) : NULL;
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
    Ints axes = find_attr(node, "axes") ? checked_axes(im, attr_ints(node, "axes"), x->type.rank) : ints_iota(x->type.rank);
    const Tensor *roi = m->mapping == TF_CROP ? read_numbers(im, node->in[1], "roi", 2 * axes.len) : NULL;
    const Tensor *scales = read_numbers(im, scales_operand(node), "scales", axes.len);
    const Tensor *sizes = !is_early(node) && expect_integers(im, node->in[3], "sizes")
                              ? read_numbers(im, node->in[3], "sizes", axes.len)
                              : NULL;
    for (int i = 0; i < axes.len; i++)
        stretches[i] = (Stretch){.axis = (int)axes.at[i],
                                 .in = dim_of(x, axes.at[i]),
                                 .start = roi ? tensor_get_double(roi, i) : 0,
                                 .end = roi ? tensor_get_double(roi, axes.len + i) : 1};
    if (!scales == !sizes)
        fail(im->err, "it needs either scales or sizes, and not both");
    else if (scales)
        apply_scales(im, scales, stretches, axes.len);
    else
        apply_sizes(node, sizes, stretches, axes.len);
    return im->err->failed ? 0 : axes.len;
}

static Node *resize_axis(Importer *im, Node *x, const Method *m, const Stretch *s)
{
    if (s->length == (double)s->in && s->start == 0 && s->end == 1)
        return x;
    if (!expect_range(im, s->in, "the size of a resized axis", s->out > 0, INT32_MAX))
        return x;
    if (s->out == 0 || count_of(x) == 0) {
        Ints shape = shape_of(x);
        shape.at[s->axis] = s->out;
        return op_splat(im->graph, x->type.elem, shape, 0);
    }
    return extrapolate(im, m->mode == NEAREST ? pick_nearest(im, x, m, s) : interpolate(im, x, m, s), m, s);
}

static bool import_resize(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Method m = read_method(node);
    Stretch stretches[MAX_RANK];
    int count = read_stretches(im, node, &m, stretches);
    Elem elem = node->in[0]->type.elem;
    bool rounds = m.mode != NEAREST && !is_float(elem);
    Node *y = rounds ? op_cast(g, node->in[0], elem_bits(elem) > 16 ? F64 : F32) : node->in[0];
    /* From the inside out: the outer axes then move whole rows, when there is the most to move. */
    for (int i = count - 1; i >= 0; i--)
        y = resize_axis(im, y, &m, &stretches[i]);
    if (rounds) {
        Node *lowest = scalar_like(g, y, (double)elem_lowest(elem));
        y = op_clamp(g, op_unary(g, S_ROUND, y), lowest, scalar_like(g, y, (double)elem_highest(elem)));
    }
    node->out[0] = op_cast(g, y, elem);
    return true;
}

const OnnxOp resize_ops[] = {
    {.name = "Resize", .since = 10, .inputs = {1, 4}, .import = import_resize},
    {.name = "Upsample", .since = 1, .inputs = {1, 2}, .import = import_resize, .variant = UPSAMPLE},
    {0},
};
