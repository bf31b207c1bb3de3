/* The nests that combine the elements of a line: reduce, softmax and normalize.
 *
 * The operand is seen as [outer, length, inner]. If inner is 1, vectors lie along the line and their lanes are
 * combined at the end; otherwise each lane has a line of its own. */
#include <math.h>

#include "ir/nests/kernel.h"

typedef struct Line {
    Builder *b;
    const Operand *x;
    Ints around;
    const Cursor *cursor; /* over [outer, inner] */
    int along;            /* the lanes of a vector that lies along the line, or 1 */
} Line;

/* A value of each element of a line, given one more value of the whole line. */
typedef Expr *(*Term)(Builder *b, Expr *x, Expr *context);

#define FOR_LINES(k, e, around) FOR_ELEMENTS (k, e, INTS((around).at[0], (around).at[2]), (k)->lanes)
#define FOR_ALONG(line, v) FOR_VECTORS ((line)->b, v, (line)->around.at[1], (line)->along)

static Line line_at(const Kernel *k, const Operand *x, Ints around, const Cursor *e)
{
    return (Line){k->b, x, around, e, around.at[2] == 1 ? lanes_for(around.at[1], k->lanes) : 1};
}

static Expr *line_index(const Line *line, const Strip *v)
{
    return index_around(line->b, line->around, line->cursor->at[0], v->at, line->cursor->at[1]);
}

static Lanes line_lanes(const Line *line, const Strip *v)
{
    return line->along > 1 ? v->lanes : line->cursor->lanes;
}

static Expr *line_load(const Line *line, const Strip *v)
{
    return operand_load(line->b, line->x, line_index(line, v), line_lanes(line, v));
}

static Expr *combine(const Line *line, ScalarOp op, Term term, Expr *context)
{
    enum { LONGEST_SINGLE_SUM = 4096 }; /* past this many terms a float32 sum loses too much */
    Builder *b = line->b;
    Elem elem = elem_info(line->x->type.elem)->compute;
    Elem wide = elem == F32 && op == S_ADD && line->around.at[1] / line->along > LONGEST_SINGLE_SUM ? F64 : elem;
    int lanes = line->along * line->cursor->lanes.count;
    Expr *identity = ex_const(b, wide, scalar_identity(op, wide));
    Expr *total = ex_local(b, "total", ex_splat(b, identity, lanes));
    FOR_ALONG (line, v) {
        Expr *x = line_load(line, &v);
        x = ex_splat(b, ex_convert(b, term ? term(b, x, context) : x, wide), lanes);
        if (line->along > 1)
            x = ex_fill_tail(b, x, v.lanes.active, identity);
        st_set(b, total, scalar_binary(b, op, total, x));
    }
    return ex_convert(b, line->along > 1 ? scalar_across(b, op, total) : total, elem);
}

static Expr *average(const Line *line, Term term, Expr *context)
{
    Expr *sum = combine(line, S_ADD, term, context);
    return scalar_binary(line->b, S_DIV, sum, ex_like(line->b, sum, (double)line->around.at[1]));
}

/* Brings the reduced axes together, at the place of the last one. */
static Ints gather_axes(Operand *x, Ints axes)
{
    Ints shape = type_shape(&x->type);
    int last = (int)axes.at[axes.len - 1];
    Ints perm = {0};
    for (int axis = 0; axis < last; axis++)
        if (!ints_contain(axes, axis))
            ints_push(&perm, axis);
    int first = perm.len;
    for (int axis = 0; axis < shape.len; axis++)
        if (ints_contain(axes, axis) || axis > last)
            ints_push(&perm, axis);
    if (type_count(&x->type) && !ints_equal(perm, ints_iota(perm.len)) && !layout_transpose(&x->layout, shape, perm))
        UNREACHABLE(); /* fusion leaves the operand of a reduction dense */
    shape = ints_permute(shape, perm);
    return INTS(ints_product(shape, 0, first), ints_product(shape, first, last + 1),
                ints_product(shape, last + 1, shape.len));
}

void nest_reduce(Kernel *k)
{
    const Attrs *a = &k->anchor->attrs;
    Operand x = k->in[0];
    Ints around = gather_axes(&x, a->axes);
    FOR_LINES (k, e, around) {
        Line line = line_at(k, &x, around, &e);
        kernel_store(k, e.index, a->mean ? average(&line, NULL, NULL) : combine(&line, a->scalar, NULL, NULL), e.lanes);
    }
}

static Expr *shifted_exp(Builder *b, Expr *x, Expr *largest)
{
    return math_exp_quick(b, ex_sub(b, x, largest));
}

void nest_softmax(Kernel *k)
{
    Builder *b = k->b;
    Ints around = shape_around(shape_of(k->anchor), k->anchor->attrs.axis);
    FOR_LINES (k, e, around) {
        Line line = line_at(k, &k->in[0], around, &e);
        Expr *largest = combine(&line, S_MAX, NULL, NULL);
        Expr *zero = ex_like(b, largest, 0);
        Expr *masked =
            k->anchor->attrs.guarded ? ex_eq(b, largest, ex_like(b, largest, -INFINITY)) : ex_int(b, BOOL, 0);
        largest = ex_select(b, masked, zero, largest);
        Expr *scale =
            ex_select(b, masked, zero, ex_div(b, ex_like(b, zero, 1), combine(&line, S_ADD, shifted_exp, largest)));
        FOR_ALONG (&line, v) {
            Expr *share = ex_mul(b, shifted_exp(b, line_load(&line, &v), largest), scale);
            kernel_store(k, line_index(&line, &v), share, line_lanes(&line, &v));
        }
    }
}

static Expr *centred(Builder *b, Expr *x, Expr *mean)
{
    return mean ? ex_sub(b, x, mean) : x;
}

static Expr *squared_distance(Builder *b, Expr *x, Expr *mean)
{
    Expr *distance = centred(b, x, mean);
    return ex_mul(b, distance, distance);
}

void nest_normalize(Kernel *k)
{
    Builder *b = k->b;
    const Attrs *a = &k->anchor->attrs;
    Ints around = shape_around(shape_of(k->anchor), k->anchor->type.rank - 1);
    FOR_LINES (k, e, around) {
        Line line = line_at(k, &k->in[0], around, &e);
        Expr *mean = a->mean ? average(&line, NULL, NULL) : NULL;
        Expr *variance = average(&line, squared_distance, mean);
        Expr *scale =
            ex_div(b, ex_like(b, variance, 1), ex_sqrt(b, ex_add(b, variance, ex_like(b, variance, a->epsilon))));
        FOR_ALONG (&line, v) {
            Expr *value = ex_mul(b, centred(b, line_load(&line, &v), mean), scale);
            kernel_store(k, line_index(&line, &v), value, line_lanes(&line, &v));
        }
    }
}
