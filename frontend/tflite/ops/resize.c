/* Resizing images, one axis after the other, by tables that are worked out here. */
#include <math.h>

#include "frontend/tflite/operator.h"

enum { FRACTION_BITS = 10, ONE = 1 << FRACTION_BITS };

typedef struct Axis {
    int axis;
    int64_t from, to; /* sizes */
    bool align_corners, half_pixel;
} Axis;

/* The options are two flags in a row. */
static bool read_axes(Graph *g, const TfliteNode *node, int first_flag, Axis axes[2])
{
    Ints size = operand_ints(g, node, 1, "the new size");
    if (size.len != 2 || min_i64(size.at[0], size.at[1]) < 1 || max_i64(size.at[0], size.at[1]) > MAX_WINDOW)
        return fail(g->err, "the new size %s is not a height and a width within the limits", shape_text(size).text);
    for (int i = 0; i < 2; i++)
        axes[i] = (Axis){i + 1, fixed_dim(node->in[0], i + 1), size.at[i], option_byte(node, first_flag),
                         option_byte(node, first_flag + 1)};
    return require_rank(g, node->in[0], 4) && (fixed_count(node->in[0]) || fail(g->err, "its input is empty"));
}

/* The distance in the input between two pixels of the output. */
static float pixel_step(const Axis *a)
{
    return a->align_corners && a->to > 1 ? (float)(a->from - 1) / (float)(a->to - 1) : (float)a->from / (float)a->to;
}

static Scalar pixel(const Axis *a, double place)
{
    return (Scalar){.i = (int64_t)fmax(0, fmin(place, (double)(a->from - 1)))};
}

static void import_nearest(Graph *g, const TfliteNode *node)
{
    Axis axes[2] = {0};
    if (!read_axes(g, node, 0, axes))
        return;
    node->out[0] = node->in[0];
    for (const Axis *a = axes; a < axes + 2; a++) {
        Tensor places = tensor_new(g->arena, type_new(I32, INTS(a->to)));
        for (int64_t i = 0; i < a->to; i++) {
            float place = ((float)i + (a->half_pixel ? 0.5F : 0)) * pixel_step(a);
            tensor_set(&places, i, pixel(a, a->align_corners ? roundf(place) : floorf(place)));
        }
        node->out[0] = op_gather(g, node->out[0], graph_constant(g, "places", places), a->axis);
    }
}

static float float_place(const Axis *a, int64_t i)
{
    float scaled = ((float)i + (a->half_pixel ? 0.5F : 0)) * pixel_step(a);
    return a->half_pixel ? scaled - 0.5F : scaled;
}

/* For int8 and int16, LiteRT rounds the step to ten bits. */
static double fixed_place(const Axis *a, int64_t i)
{
    int aligned = a->align_corners && a->to > 1;
    int64_t step = (ONE * (a->from - aligned) + (a->to - aligned) / 2) / (a->to - aligned);
    int64_t place = i * step + (a->half_pixel ? step / 2 - ONE / 2 : 0);
    return ldexp((double)place, -FRACTION_BITS);
}

static Node *interpolate(Graph *g, Node *x, const Axis *a, bool fixed)
{
    Tensor taps = tensor_new(g->arena, type_new(I32, INTS(a->to, 2)));
    Tensor weights = tensor_new(g->arena, type_new(F32, INTS(a->to, 2)));
    for (int64_t i = 0; i < a->to; i++) {
        double place = fixed ? fixed_place(a, i) : float_place(a, i);
        tensor_set(&taps, 2 * i, pixel(a, floor(place)));
        tensor_set(&taps, 2 * i + 1, pixel(a, ceil(place)));
        tensor_set(&weights, 2 * i, (Scalar){.f = 1 - (place - floor(place))});
        tensor_set(&weights, 2 * i + 1, (Scalar){.f = place - floor(place)});
    }
    return op_resample(g, x, graph_constant(g, NULL, taps), graph_constant(g, NULL, weights), a->axis);
}

/* Integers are blended as they are stored, and rounded half away from zero. */
static void import_bilinear(Graph *g, const TfliteNode *node)
{
    Elem elem = node->in[0]->type.elem;
    Axis axes[2] = {0};
    if (elem != F32 && !is_byte(elem) && elem != I16)
        fail(g->err, "it does not take the element type %s", elem_name(elem));
    if (!read_axes(g, node, 2, axes))
        return;
    Node *y = op_cast(g, node->in[0], F32);
    for (int i = 0; i < 2; i++)
        y = interpolate(g, y, &axes[i], is_signed(elem));
    if (elem != F32)
        y = op_add(g, y, op_mul(g, op_unary(g, S_SIGN, y), op_number(g, F32, 0.5)));
    node->out[0] = op_cast(g, y, elem);
}

const TfliteOp tflite_resize_ops[] = {
    {.name = "RESIZE_NEAREST_NEIGHBOR", .options = 74, .inputs = {2, 2}, .import = import_nearest},
    {.name = "RESIZE_BILINEAR",
     .options = 15,
     .inputs = {2, 2},
     .import = import_bilinear,
     .arithmetic = FIXED_POINT,
     .import_fixed = import_bilinear},
    {0},
};
