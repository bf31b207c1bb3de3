/* The nests that combine the elements of a line: reduce, arg-reduce, softmax, its logarithm and normalize.
 *
 * The operand is seen as [outer, length, inner]. If inner is 1, vectors lie along the line and their lanes are
 * combined at the end; otherwise each lane has a line of its own. */
#include <math.h>

#include "ir/kernel/kernel.h"

typedef struct Line {
    const Kernel *k;
    Builder *b;
    const Operand *x;
    Shape around;
    const Cursor *cursor; /* over [outer, inner] */
    int along;            /* the lanes of a vector that lies along the line, or 1 */
    const Operand *kept;  /* where softmax keeps its exponentials, or NULL */
    Expr *end;            /* if not NULL, the vectors from here on are left out */
} Line;

/* A value of each element of a line, given one more value of the whole line. */
typedef Expr *(*Term)(const Line *line, const Strip *v, Expr *context);

#define FOR_LINES(k, e, around) FOR_ELEMENTS (k, e, SHAPE((around).at[0], (around).at[2]), (k)->lanes)
#define FOR_WHOLE_LINE(line, v) FOR_VECTORS ((line)->b, v, (line)->around.at[1], (line)->along)
#define FOR_ALONG(line, v)                                                                                             \
    FOR_WHOLE_LINE (line, v)                                                                                           \
        IF ((line)->b, is_before_end(line, &(v)))

static Expr *is_before_end(const Line *line, const Strip *v)
{
    return line->end ? ex_lt(line->b, v->at, line->end) : ex_int(line->b, BOOL, true);
}

static Line line_at(const Kernel *k, const Operand *x, Shape around, const Cursor *e)
{
    return (Line){k,   k->b, x, around, e, dim_equal(around.at[2], 1) ? lanes_for(dim_max(around.at[1]), k->lanes) : 1,
                  NULL};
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

/* In the first pass over a line, which finds it in no cache. A plain reduction does better without: its loop is so
 * short that the processor runs far enough ahead by itself. */
static Expr *line_first_load(const Line *line, const Strip *v)
{
    prefetch_row(line->k, line->x, line->around, line_index(line, v));
    return line_load(line, v);
}

/* With `filler` in the lanes that lie past the end of the line. */
static Expr *line_padded(const Line *line, const Strip *v, Expr *x, Expr *filler)
{
    return line->along > 1 ? ex_fill_tail(line->b, ex_splat(line->b, x, line->along), v->lanes, filler) : x;
}

static Elem line_type(const Line *line)
{
    return elem_info(line->x->type.elem)->compute;
}

/* Combines the terms of a line, or its elements if `term` is NULL. The result has the type `wide`. */
static Expr *combine_as(const Line *line, Elem wide, ScalarOp op, Term term, Expr *context)
{
    Builder *b = line->b;
    int lanes = line->along * line->cursor->lanes.count;
    Expr *identity = ex_const(b, wide, scalar_identity(op, wide));
    Expr *total = ex_local(b, "total", ex_splat(b, identity, lanes));
    FOR_ALONG (line, v) {
        Expr *x = ex_convert(b, term ? term(line, &v, context) : line_load(line, &v), wide);
        st_set(b, total, scalar_binary(b, op, total, line_padded(line, &v, x, identity)));
    }
    return line->along > 1 ? scalar_across(b, op, total) : total;
}

/* Each lane adds up its share. Wider vectors keep no longer lines in float32, so they are never less precise. */
static Elem line_sum_type(const Line *line)
{
    enum { MAX_SHARES = 8 };
    return sum_type(line_type(line), dim_max(line->around.at[1]) / min_i64(line->along, MAX_SHARES));
}

static Expr *combine(const Line *line, ScalarOp op, Term term, Expr *context)
{
    Elem elem = line_type(line);
    Elem wide = op == S_ADD ? line_sum_type(line) : elem;
    return ex_convert(line->b, combine_as(line, wide, op, term, context), elem);
}

static Expr *average(const Line *line, Term term, Expr *context)
{
    Expr *sum = combine(line, S_ADD, term, context);
    return scalar_binary(line->b, S_DIV, sum, ex_size(line->b, sum->elem, line->around.at[1]));
}

static Expr *quotient(const Line *line, const Strip *v, Expr *divisor)
{
    return scalar_binary(line->b, S_DIV, line_load(line, v), divisor);
}

static Expr *remainder_of(const Line *line, const Strip *v, Expr *divisor)
{
    return scalar_binary(line->b, S_REM, line_load(line, v), divisor);
}

/* The true mean, rounded toward zero, even where the sum does not fit the type. */
static Expr *integer_average(const Line *line)
{
    Builder *b = line->b;
    Elem elem = line_type(line);
    Elem wide = mean_type(elem, dim_max(line->around.at[1]));
    Expr *count = ex_size(b, wide, line->around.at[1]);
    if (elem_bits(elem) < 64)
        return ex_convert(b, scalar_binary(b, S_DIV, combine_as(line, wide, S_ADD, NULL, NULL), count), elem);

    /* No type is wider, so divide first: sum(x) / n = sum(x / n) + sum(x % n) / n. */
    Expr *quotients = combine(line, S_ADD, quotient, count);
    Expr *remainders = combine(line, S_ADD, remainder_of, count);
    Expr *mean = ex_add(b, quotients, scalar_binary(b, S_DIV, remainders, count));
    Expr *rest = scalar_binary(b, S_REM, remainders, count);
    /* If what is left has the other sign, the true mean lies between `mean` and the next integer toward zero. */
    Expr *zero = ex_like(b, mean, 0);
    Expr *too_high = ex_and(b, ex_lt(b, zero, mean), ex_lt(b, rest, zero));
    Expr *too_low = ex_and(b, ex_lt(b, mean, zero), ex_lt(b, zero, rest));
    Expr *one = ex_like(b, mean, 1);
    return ex_select(b, too_high, ex_sub(b, mean, one), ex_select(b, too_low, ex_add(b, mean, one), mean));
}

/* Brings the reduced axes together, at the place of the last one. */
static Shape gather_axes(Operand *x, Ints axes)
{
    Shape shape = type_shape(&x->type);
    int last = (int)axes.at[axes.len - 1];
    Ints perm = {0};
    for (int axis = 0; axis < last; axis++)
        if (!ints_contain(axes, axis))
            ints_push(&perm, axis);
    int first = perm.len;
    for (int axis = 0; axis < shape.len; axis++)
        if (ints_contain(axes, axis) || axis > last)
            ints_push(&perm, axis);
    if (type_max_count(&x->type) && !ints_equal(perm, ints_iota(perm.len)) &&
        !layout_transpose(&x->layout, shape, perm))
        UNREACHABLE(); /* fusion leaves the operand of a reduction dense */
    shape = shape_permute(shape, perm);
    return SHAPE(shape_product(shape, 0, first), shape_product(shape, first, last + 1),
                 shape_product(shape, last + 1, shape.len));
}

/* A comparison of floats takes four cycles, so a long line is searched in four parts at once. They may overlap, which
 * changes no extreme, and so all their vectors are whole. Returns NULL for any other reduction. */
static Expr *extreme_in_parts(const Line *line, ScalarOp op)
{
    enum { PARTS = 4, MIN_VECTORS = 8 }; /* in each part, to repay combining them */
    Builder *b = line->b;
    Dim length = line->around.at[1];
    if ((op != S_MAX && op != S_MIN) || line->along == 1 || line->end || !dim_is_fixed(length) ||
        length.constant < (int64_t)PARTS * MIN_VECTORS * line->along)
        return NULL;
    int64_t vectors = ceil_div(length.constant, (int64_t)PARTS * line->along), part = vectors * line->along;
    Expr *identity = ex_const(b, line_type(line), scalar_identity(op, line_type(line)));
    Expr *best[PARTS];
    for (int i = 0; i < PARTS; i++)
        best[i] = ex_local(b, "best", ex_splat(b, identity, line->along));
    FOR (b, vector, vectors)
        for (int i = 0; i < PARTS; i++) {
            Expr *at = ix_madd(b, vector, line->along, ix(b, min_i64(i * part, length.constant - part)));
            st_set(b, best[i], scalar_binary(b, op, best[i], line_load(line, &(Strip){at, FULL(line->along)})));
        }
    for (int i = 1; i < PARTS; i++)
        st_set(b, best[0], scalar_binary(b, op, best[0], best[i]));
    return scalar_across(b, op, best[0]);
}

void nest_reduce(Kernel *k)
{
    const Attrs *a = &k->anchor->attrs;
    Operand x = k->in[0];
    Shape around = gather_axes(&x, a->axes);
    FOR_LINES (k, e, around) {
        Line line = line_at(k, &x, around, &e);
        Expr *extreme = extreme_in_parts(&line, a->scalar);
        Expr *value = extreme                 ? extreme
                      : !a->mean              ? combine(&line, a->scalar, NULL, NULL)
                      : is_float(x.type.elem) ? average(&line, NULL, NULL)
                                              : integer_average(&line);
        kernel_store(k, e.index, value, e.lanes);
    }
}

static Elem place_type(const Line *line)
{
    return dim_max(line->around.at[1]) < INT32_MAX - MAX_LANES ? I32 : I64;
}

/* The position in its line of each lane's element. */
static Expr *line_places(const Line *line, const Strip *v, Elem elem)
{
    Expr *first = ex_convert(line->b, v->at, elem);
    return ex_add(line->b, first, ex_lane_numbers(line->b, elem, line->along));
}

/* Vectors along the line: finds the best value, and then its first place. */
static Expr *place_along(const Line *line, ScalarOp op)
{
    Builder *b = line->b;
    Elem elem = place_type(line);
    Expr *best = extreme_in_parts(line, op);
    best = best ? best : ex_let(b, combine(line, op, NULL, NULL));
    Expr *none = ex_size(b, elem, line->around.at[1]);
    Expr *first = ex_local(b, "first", ex_splat(b, none, line->along));
    /* Lanes past the end of the line have places from `none` on, and so change nothing. */
    FOR_ALONG (line, v) {
        Expr *x = ex_splat(b, line_load(line, &v), line->along);
        Expr *is_best = ex_eq(b, x, best);
        is_best = is_float(x->elem) ? ex_or(b, is_best, ex_ne(b, x, x)) : is_best;
        st_set(b, first, ex_min(b, first, ex_select(b, is_best, line_places(line, &v, elem), none)));
    }
    return scalar_across(b, S_MIN, first);
}

/* A line for each lane. Its elements are far apart and may not stay in the cache, so it is read only once. */
static Expr *place_across(const Line *line, ScalarOp op)
{
    Builder *b = line->b;
    Elem elem = place_type(line);
    int lanes = line->cursor->lanes.count;
    Expr *worst = ex_const(b, line_type(line), scalar_identity(op, line_type(line)));
    Expr *best = ex_local(b, "best", ex_splat(b, worst, lanes));
    Expr *place = ex_local(b, "place", ex_splat(b, ex_int(b, elem, 0), lanes));
    FOR_ALONG (line, v) {
        Expr *x = line_first_load(line, &v);
        Expr *is_better = op == S_MAX ? ex_lt(b, best, x) : ex_lt(b, x, best);
        if (is_float(x->elem)) {
            Expr *is_nan = ex_ne(b, x, x);
            is_better = ex_or(b, is_better, ex_and(b, is_nan, ex_eq(b, best, best)));
        }
        st_set(b, place, ex_select(b, is_better, ex_convert(b, v.at, elem), place));
        st_set(b, best, scalar_binary(b, op, best, x));
    }
    return place;
}

/* As in numpy, a NaN wins both the maximum and the minimum. */
void nest_argreduce(Kernel *k)
{
    Shape around = shape_around(type_shape(&k->in[0].type), k->anchor->attrs.axis);
    FOR_LINES (k, e, around) {
        Line line = line_at(k, &k->in[0], around, &e);
        Expr *place = (line.along > 1 ? place_along : place_across)(&line, k->anchor->attrs.scalar);
        kernel_store(k, e.index, ex_convert(k->b, place, I64), e.lanes);
    }
}

/* A NaN need not come through, since it does through its exponential. */
static Expr *find_largest(const Line *line, Expr *lowest)
{
    Builder *b = line->b;
    Expr *of_long_line = extreme_in_parts(line, S_MAX);
    if (of_long_line)
        return of_long_line;
    Expr *largest = ex_local(b, "largest", ex_splat(b, lowest, line->along * line->cursor->lanes.count));
    FOR_ALONG (line, v)
        st_set(b, largest, ex_max(b, largest, line_padded(line, &v, line_first_load(line, &v), lowest)));
    return line->along > 1 ? scalar_across(b, S_MAX, largest) : ex_let(b, largest);
}

/* Whether the result's memory can hold the exponentials meanwhile, exactly and without covering another operand. */
static bool may_keep_terms(const Kernel *k)
{
    for (int i = 0; i < k->epilogue.len; i++)
        if (k->epilogue.at[i].kind == EPILOGUE_LOAD)
            return false;
    return k->out.type.elem == elem_info(k->anchor->type.elem)->compute;
}

static Expr *shifted_exp(const Line *line, const Strip *v, Expr *largest)
{
    Expr *term = math_exp_quick(line->b, ex_sub(line->b, line_load(line, v), largest));
    if (line->kept)
        operand_store(line->b, line->kept, line_index(line, v), term, line_lanes(line, v));
    return term;
}

static void softmax_line(Kernel *k, Line line)
{
    Builder *b = k->b;
    Elem elem = elem_info(k->anchor->type.elem)->compute;
    Expr *lowest = ex_number(b, elem, -INFINITY);
    Expr *zero = ex_number(b, elem, 0);
    Expr *largest = find_largest(&line, lowest);
    Expr *masked = k->anchor->attrs.guarded ? ex_eq(b, largest, lowest) : ex_int(b, BOOL, false);
    largest = ex_select(b, masked, zero, largest);
    line.kept = may_keep_terms(k) ? &k->out : NULL;
    Expr *sum = combine(&line, S_ADD, shifted_exp, largest);
    Expr *scale = ex_select(b, masked, zero, ex_div(b, ex_like(b, sum, 1), sum));
    FOR_ALONG (&line, v) {
        Expr *index = line_index(&line, &v);
        Expr *term =
            line.kept ? operand_load(b, line.kept, index, line_lanes(&line, &v)) : shifted_exp(&line, &v, largest);
        kernel_store(k, index, ex_mul(b, term, scale), line_lanes(&line, &v));
    }
    IF (b, line.end ? ex_lt(b, line.end, ix(b, line.around.at[1])) : ex_int(b, BOOL, false))
        FOR_WHOLE_LINE (&line, v)
            IF (b, ex_le(b, line.end, v.at))
                kernel_store(k, line_index(&line, &v), ex_splat(b, zero, line.along), line_lanes(&line, &v));
}

void nest_softmax(Kernel *k)
{
    Shape around = shape_around(shape_of(k->anchor), k->anchor->attrs.axis);
    FOR_LINES (k, e, around)
        softmax_line(k, line_at(k, &k->in[0], around, &e));
}

void softmax_row(Kernel *k, Expr *row, Expr *end)
{
    Cursor cursor = {.at = {row, ix(k->b, 0)}, .lanes = SCALAR};
    Line line = line_at(k, &k->in[0], shape_around(shape_of(k->anchor), k->anchor->attrs.axis), &cursor);
    line.end = end;
    softmax_line(k, line);
}

/* log(sum(exp(x - largest))). One term is exp(0) = 1. Summed apart from it, the others count even if they are far
 * smaller, so the likeliest class does not get a logarithm of exactly 0. */
static Expr *log_of_shifted_sum(const Line *line, Expr *largest)
{
    Builder *b = line->b;
    Elem wide = line_sum_type(line);
    Expr *zero = ex_splat(b, ex_number(b, largest->elem, 0), line->along * line->cursor->lanes.count);
    Expr *others = ex_local(b, "others", ex_convert(b, zero, wide));
    Expr *ties = ex_local(b, "ties", ex_splat(b, ex_int(b, place_type(line), 0), zero->lanes));
    FOR_ALONG (line, v) {
        Expr *lowered = ex_sub(b, line_load(line, &v), largest);
        Expr *is_tie = ex_eq(b, line_padded(line, &v, lowered, ex_like(b, zero, 1)), zero);
        Expr *term = line_padded(line, &v, math_exp_quick(b, lowered), zero);
        st_set(b, others, ex_add(b, others, ex_convert(b, ex_select(b, is_tie, zero, term), wide)));
        st_set(b, ties, ex_select(b, is_tie, ex_add(b, ties, ex_like(b, ties, 1)), ties));
    }
    Expr *sum = ex_convert(b, line->along > 1 ? scalar_across(b, S_ADD, others) : others, zero->elem);
    Expr *count = line->along > 1 ? scalar_across(b, S_ADD, ties) : ties;
    return math_log1p(b, ex_add(b, sum, ex_convert(b, ex_sub(b, count, ex_like(b, count, 1)), sum->elem)));
}

void nest_log_softmax(Kernel *k)
{
    Builder *b = k->b;
    Shape around = shape_around(shape_of(k->anchor), k->anchor->attrs.axis);
    FOR_LINES (k, e, around) {
        Line line = line_at(k, &k->in[0], around, &e);
        Expr *largest = find_largest(&line, ex_number(b, line_type(&line), -INFINITY));
        Expr *log_of_sum = log_of_shifted_sum(&line, largest);
        FOR_ALONG (&line, v) {
            Expr *lowered = ex_sub(b, line_load(&line, &v), largest);
            kernel_store(k, line_index(&line, &v), ex_sub(b, lowered, log_of_sum), line_lanes(&line, &v));
        }
    }
}

static Expr *signed_distance(const Line *line, const Strip *v, Expr *mean)
{
    Expr *x = line_load(line, v);
    return mean ? ex_sub(line->b, x, mean) : x;
}

/* Corrected for its own rounding, which a small variance would magnify: a constant line then gives exactly zeros. */
static Expr *precise_mean(const Line *line)
{
    Expr *rough = ex_let(line->b, average(line, NULL, NULL));
    return ex_let(line->b, ex_add(line->b, rough, average(line, signed_distance, rough)));
}

static Expr *squared_distance(const Line *line, const Strip *v, Expr *mean)
{
    Expr *distance = signed_distance(line, v, mean);
    return ex_mul(line->b, distance, distance);
}

void nest_normalize(Kernel *k)
{
    Builder *b = k->b;
    const Attrs *a = &k->anchor->attrs;
    Shape around = shape_around(shape_of(k->anchor), k->anchor->type.rank - 1);
    FOR_LINES (k, e, around) {
        Line line = line_at(k, &k->in[0], around, &e);
        Expr *mean = a->mean ? precise_mean(&line) : NULL;
        Expr *variance = average(&line, squared_distance, mean);
        Expr *scale =
            ex_div(b, ex_like(b, variance, 1), ex_sqrt(b, ex_add(b, variance, ex_like(b, variance, a->epsilon))));
        FOR_ALONG (&line, v) {
            Expr *value = ex_mul(b, signed_distance(&line, &v, mean), scale);
            kernel_store(k, line_index(&line, &v), value, line_lanes(&line, &v));
        }
    }
}
