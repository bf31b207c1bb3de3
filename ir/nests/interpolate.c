/* The nest of OP_INTERPOLATE.
 *
 *     parallel for batch, some places:
 *         find the taps of each axis
 *         for outer, inner:  result = the sum over the first axis's taps of weight * (the same over the other axes)
 *
 * Vectors lie along the inner axis. If there is none, each lane has a place of its own, and loads its own pixels. */
#include "ir/graph/interpolate.h"
#include "ir/kernel/kernel.h"
#include "ir/loop/math_parts.h"

enum { MAX_TAPS = 4 };

/* Of one axis. The pixels lie in the image even where the taps do not. */
typedef struct Taps {
    Expr *pixels[MAX_TAPS], *weights[MAX_TAPS];
    Expr *outside[MAX_TAPS]; /* NULL unless that reads zeros */
} Taps;

typedef struct Sampler {
    Kernel *k;
    Shape image;
    Elem integer; /* that can count an image's pixels */
    Taps taps[MAX_INTERPOLATED_AXES];
    Expr *first; /* the index in x of the present channels of the image's first pixel */
    Lanes channels;
    int places; /* in a vector */
} Sampler;

/* The weight of a tap, where the place lies `fraction` past the pixel before it. */
static Expr *tap_weight(Builder *b, Expr *fraction, int tap, int count)
{
    const double a = -0.75;
    int offset = tap + 1 - count / 2;
    Expr *pixel = ex_like(b, fraction, offset);
    Expr *d = offset > 0 ? ex_sub(b, pixel, fraction) : ex_sub(b, fraction, pixel);
    if (count == 2)
        return tap ? fraction : ex_sub(b, ex_like(b, d, 1), d);
    bool is_within_one = tap == 1 || tap == 2;
    return is_within_one ? POLYNOMIAL(b, d, 1, 0, -(a + 3), a + 2) : POLYNOMIAL(b, d, -4 * a, 8 * a, -5 * a, a);
}

/* Between two mirrors, a pixel's image lies as far from the first as the pixel does from the nearest copy of that. */
static Expr *mirrored(Builder *b, Expr *pixel, Dim size, bool on_edges)
{
    Expr *shift = ex_like(b, pixel, on_edges ? 0.5 : 0);
    Expr *period = ex_size(b, pixel->elem, dim_larger(dim_mul(dim_sub(size, !on_edges), 2), 1));
    Expr *x = ex_add(b, pixel, shift);
    Expr *copy = math_round(b, ex_mul(b, x, ex_div(b, ex_like(b, period, 1), period)));
    return ex_sub(b, scalar_abs(b, ex_sub(b, x, ex_mul(b, copy, period))), shift);
}

/* A NaN gives pixel 0. The last is enforced twice, since a float may not hold its number. */
static Expr *pixel_in_image(const Sampler *s, Expr *pixel, Dim size)
{
    Builder *b = s->k->b;
    Expr *within = ex_min(b, ex_max(b, ex_like(b, pixel, 0), pixel), ex_size(b, pixel->elem, dim_sub(size, 1)));
    Expr *whole = ex_convert(b, within, s->integer);
    return dim_max(size) > 1 << 24 ? ex_min(b, whole, ex_size(b, s->integer, dim_sub(size, 1))) : whole;
}

static Taps find_taps(const Sampler *s, Expr *coordinate, Dim size)
{
    Builder *b = s->k->b;
    const Attrs *a = &s->k->anchor->attrs;
    int count = (int)a->count;
    Expr *x = ex_clamp(b, coordinate, -0x1p40, 0x1p40); /* an infinity would have no fraction */
    Expr *whole = scalar_apply(b, count == 1 ? S_ROUND : S_FLOOR, &x);
    Expr *fraction = ex_sub(b, x, whole);
    Taps taps = {0};
    for (int tap = 0; tap < count; tap++) {
        int offset = tap - (count - 1) / 2;
        Expr *pixel = offset ? ex_add(b, whole, ex_like(b, x, offset)) : whole;
        if (a->border == BORDER_ZEROS) {
            Expr *before = ex_lt(b, pixel, ex_like(b, x, 0));
            taps.outside[tap] = ex_or(b, before, ex_le(b, ex_size(b, x->elem, size), pixel));
        } else if (a->border != BORDER_REPEAT) {
            pixel = mirrored(b, pixel, size, a->border == BORDER_MIRROR_EDGES);
        }
        taps.pixels[tap] = pixel_in_image(s, pixel, size);
        taps.weights[tap] = count > 1 ? tap_weight(b, fraction, tap, count) : NULL;
    }
    return taps;
}

/* Where in the image the axes so far have led: to the part with this number among its like, and so many parts further.
 * Taking a number out of its lane is costly, so parts that differ only in the second share that. */
typedef struct Spot {
    Expr *part;
    Dim further;
} Spot;

/* For each lane of the spot, which is a pixel: its channels, or as many pixels as there are `lanes`. */
static void load_each(const Sampler *s, Spot spot, Lanes lanes, Expr **values)
{
    Builder *b = s->k->b;
    const Operand *x = &s->k->in[INTERPOLATE_X];
    Expr *pixels = ex_bitcast(b, spot.part, s->integer == I32 ? U32 : U64); /* spares extending their signs */
    for (int i = 0; i < pixels->lanes; i++) {
        Expr *pixel = ix_assume(b, ex_convert(b, ex_lanes(b, pixels, i, 1), INDEX), shape_count(s->image));
        Expr *index = ix_madd(b, ix_plus(b, pixel, spot.further), type_dim(&x->type, -1), s->first);
        values[i] = ex_splat(b, operand_load(b, x, index, lanes), lanes.count);
    }
}

static Expr *interpolate(const Sampler *s, int axis, Spot spot);

/* Two taps that follow one another read the same pixel or neighbours, whatever the border. So they share an address,
 * and on the last axis a load. */
static void read_two_taps(const Sampler *s, int axis, Spot start, Expr *const *pixels, Expr **values)
{
    Builder *b = s->k->b;
    Expr *first = ex_min(b, ex_min(b, pixels[0], pixels[1]), ex_size(b, s->integer, dim_sub(s->image.at[axis], 2)));
    Spot spot = {ex_add(b, start.part, first), start.further};
    Expr *neighbours[2];
    if (axis < s->image.len - 1) {
        for (int i = 0; i < 2; i++)
            neighbours[i] = interpolate(s, axis + 1, (Spot){spot.part, dim_add(spot.further, i)});
    } else {
        Expr *pairs[MAX_LANES] = {0};
        load_each(s, spot, FULL(2), pairs);
        Expr *low = ex_join(b, pairs, first->lanes / 2);
        Expr *high = ex_join(b, pairs + first->lanes / 2, first->lanes / 2);
        for (int i = 0; i < 2; i++)
            neighbours[i] = ex_every_second(b, low, high, i);
    }
    for (int i = 0; i < 2; i++)
        values[i] = ex_select(b, ex_eq(b, pixels[i], first), neighbours[0], neighbours[1]);
}

/* Over the axes from this one on. */
static Expr *interpolate(const Sampler *s, int axis, Spot spot)
{
    Builder *b = s->k->b;
    if (axis == s->image.len) {
        Expr *lanes[MAX_LANES] = {0};
        load_each(s, spot, s->channels, lanes);
        return ex_join(b, lanes, spot.part->lanes);
    }
    const Attrs *a = &s->k->anchor->attrs;
    const Taps *taps = &s->taps[axis];
    Dim size = s->image.at[axis];
    Spot start = {ex_mul(b, spot.part, ex_size(b, s->integer, size)), dim_mul(spot.further, size)};
    bool in_pairs = a->count > 1 && s->places > 1 && dim_min(size) > 1;
    Expr *values[MAX_TAPS] = {0};
    Expr *total = NULL;
    for (int tap = 0; tap < a->count; tap++) {
        if (!in_pairs)
            values[tap] = interpolate(s, axis + 1, (Spot){ex_add(b, start.part, taps->pixels[tap]), start.further});
        else if (tap % 2 == 0)
            read_two_taps(s, axis, start, &taps->pixels[tap], &values[tap]);
        /* A weight of zero would not do for the outside, since it keeps a NaN or an infinity. */
        Expr *x = taps->outside[tap] ? ex_select(b, taps->outside[tap], ex_like(b, values[tap], 0), values[tap])
                                     : values[tap];
        if (a->count == 1)
            total = x;
        else if (total && a->scalar == S_ADD)
            total = ex_fma(b, x, taps->weights[tap], total);
        else if (total)
            total = scalar_binary(b, a->scalar, total, ex_mul(b, x, taps->weights[tap]));
        else
            total = ex_mul(b, x, taps->weights[tap]);
    }
    return total;
}

static void sample_places(Sampler *s, const Cursor *e)
{
    Kernel *k = s->k;
    Builder *b = k->b;
    const Type *x = &k->in[INTERPOLATE_X].type;
    Shape result = shape_of(k->anchor);
    s->places = e->lanes.count;
    for (int axis = 0; axis < s->image.len; axis++) {
        Expr *coordinate = operand_load(b, &k->in[INTERPOLATE_COORDINATES + axis], e->index, e->lanes);
        s->taps[axis] = find_taps(s, ex_splat(b, coordinate, e->lanes.count), s->image.at[axis]);
    }
    Expr *image = load_position(b, &k->in[INTERPOLATE_IMAGES], e->at[0], type_dim(x, 0));
    Shape planes = SHAPE(type_dim(x, 0), result.at[1], shape_count(s->image), result.at[3]);
    FOR (b, outer, result.at[1])
        FOR_VECTORS (b, v, result.at[3], k->lanes) {
            s->first = ex_let(b, ix_flatten(b, (Expr *[]){image, outer, ix(b, 0), v.at}, planes));
            s->channels = v.lanes;
            Expr *index = ix_flatten(b, (Expr *[]){e->at[0], outer, e->at[1], v.at}, result);
            kernel_store(k, index, interpolate(s, 0, (Spot){ex_int(b, s->integer, 0)}),
                         s->places > 1 ? e->lanes : v.lanes);
        }
}

void nest_interpolate(Kernel *k)
{
    enum { MAX_LOADS = 256 }; /* bounds the code for one vector; a cubic on two axes still has 16 lanes */
    const Type *x = &k->in[INTERPOLATE_X].type;
    Sampler s = {k, shape_between(type_shape(x), 2, x->rank - 1)};
    s.integer = dim_max(shape_count(s.image)) <= 1 << 30 ? I32 : I64;
    int64_t taps = ints_product(ints_filled(s.image.len, k->anchor->attrs.count), 0, s.image.len);
    int lanes = dim_equal(type_dim(x, -1), 1) ? lanes_for(MAX_LOADS / taps, k->lanes) : 1;
    check_indices(k, type_dim(x, 0));
    if (type_max_count(x) > 0)
        FOR_ELEMENTS (k, e, type_shape(&k->in[INTERPOLATE_COORDINATES].type), lanes)
            sample_places(&s, &e);
}
