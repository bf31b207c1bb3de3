/* Resizing images, one axis after the other, by tables that fold unless a size varies. */
#include "frontend/formulas.h"
#include "frontend/tflite/operator.h"

enum { FRACTION_BITS = 10, ONE = 1 << FRACTION_BITS };

typedef struct Axis {
    int axis;
    Dim from, to; /* sizes */
    bool align_corners, half_pixel;
} Axis;

/* The options are two flags in a row. */
static bool read_axes(Graph *g, const TfliteNode *node, int first_flag, Axis axes[2])
{
    Node *x = node->in[0];
    Shape size = operand_shape(g, node, 1, "the new size");
    bool fits = size.len == 2;
    for (int i = 0; fits && i < 2; i++) {
        fits = require_at_most(g, 1, size.at[i]) && dim_max(size.at[i]) <= MAX_WINDOW;
        axes[i] = (Axis){i + 1, dim_of(x, i + 1), require_not_negative(g, size.at[i]), option_byte(node, first_flag),
                         option_byte(node, first_flag + 1)};
    }
    if (!fits)
        return fail(g->err, "the new size %s is not a height and a width within the limits", shape_text(size).text);
    return require_rank(g, x, 4) &&
           ((type_max_count(&x->type) && require_at_most(g, 1, axes[0].from) && require_at_most(g, 1, axes[1].from)) ||
            fail(g->err, "its input is empty"));
}

/* 1 where the corners are aligned: the distances are then counted between them. */
static Dim corner(const Axis *a)
{
    return a->align_corners ? dim_is_less(1, a->to) : DIM(0);
}

/* Where the output's pixels, or their middles, lie in the input. LiteRT works this out in float32. */
static Node *scaled_pixels(Graph *g, const Axis *a)
{
    Node *from = op_dim_as(g, F32, dim_sub(a->from, corner(a)));
    Node *step = op_div(g, from, op_dim_as(g, F32, dim_sub(a->to, corner(a))));
    return op_mul(g, shifted(g, op_iota(g, F32, a->to), a->half_pixel ? 0.5 : 0), step);
}

/* From whole numbers in F64. */
static Node *as_pixels(Graph *g, const Axis *a, Node *places)
{
    Node *last = op_dim_as(g, F64, dim_sub(a->from, 1));
    return op_cast(g, op_max(g, op_min(g, places, last), op_number(g, F64, 0)), I32);
}

static void import_nearest(Graph *g, const TfliteNode *node)
{
    Axis axes[2] = {0};
    if (!read_axes(g, node, 0, axes))
        return;
    node->out[0] = node->in[0];
    for (const Axis *a = axes; a < axes + 2; a++) {
        Node *places = shifted(g, op_cast(g, scaled_pixels(g, a), F64), a->align_corners ? 0.5 : 0);
        Node *pixels = try_fold(g, as_pixels(g, a, op_unary(g, S_FLOOR, places)), "places");
        node->out[0] = op_gather(g, node->out[0], pixels, a->axis);
    }
}

static Node *float_places(Graph *g, const Axis *a)
{
    return op_cast(g, shifted(g, scaled_pixels(g, a), a->half_pixel ? -0.5 : 0), F64);
}

/* For int8 and int16, LiteRT rounds the step to ten bits. */
static Node *fixed_places(Graph *g, const Axis *a)
{
    Dim steps = dim_larger(dim_sub(a->to, corner(a)), 1);
    Dim step = dim_div(dim_add(dim_mul(dim_sub(a->from, corner(a)), ONE), dim_div(steps, 2)), steps);
    Dim first = a->half_pixel ? dim_sub(dim_div(step, 2), ONE / 2) : DIM(0);
    Node *places = op_add(g, op_mul(g, op_iota(g, F64, a->to), op_dim_as(g, F64, step)), op_dim_as(g, F64, first));
    return scaled(g, places, 1.0 / ONE);
}

static Node *side_by_side(Graph *g, Node *first, Node *second)
{
    return try_fold(g, op_concat(g, (Node *[]){insert_axis(g, first, 1), insert_axis(g, second, 1)}, 2, 1), NULL);
}

static Node *interpolate(Graph *g, Node *x, const Axis *a, bool fixed)
{
    Node *places = fixed ? fixed_places(g, a) : float_places(g, a);
    Node *below = op_unary(g, S_FLOOR, places);
    Node *fraction = op_sub(g, places, below);
    Node *taps = side_by_side(g, as_pixels(g, a, below), as_pixels(g, a, op_unary(g, S_CEIL, places)));
    Node *rest = op_sub(g, op_number(g, F64, 1), fraction);
    return op_resample(g, x, taps, side_by_side(g, op_cast(g, rest, F32), op_cast(g, fraction, F32)), a->axis);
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
