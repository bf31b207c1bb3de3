/* The nest of OP_COL2IM.
 *
 *     parallel for plane:
 *         clear it
 *         for tap, place:  plane[place * stride + tap * dilation + start] += x[plane][tap][place], if that lies in it
 *
 * On the last axis, whichever of the two moves by one pixel at a time is the inner loop, and is done in vectors. */
#include "ir/kernel/kernel.h"

/* The taps or the places of an axis: how many, and how many pixels apart. */
typedef struct Steps {
    Dim count;
    int64_t pixels;
} Steps;

static void add_vector(Kernel *k, const Operand *x, Expr *from, Expr *to, Lanes lanes)
{
    Builder *b = k->b;
    Expr *sum = operand_load(b, &k->out, to, lanes);
    sum = scalar_binary(b, k->anchor->attrs.scalar, sum, operand_load(b, x, from, lanes));
    operand_store(b, &k->out, to, sum, lanes);
}

/* A line of x as an operand of its own, whose elements are found without dividing. Moves *first accordingly. */
static Operand line_of(Builder *b, const Operand *x, Dim length, Expr **first)
{
    StridedAxis run = layout_run(&x->layout);
    Operand line = *x;
    if (elem_bits(x->type.elem) < 8 || !dim_is_multiple(run.size, length, NULL))
        return line;
    line.pointer = ex_let(b, ex_offset(b, x->pointer, x->type.elem, operand_offset(b, x, *first)));
    line.layout = (Layout){.len = 1, .at = {{length, run.stride}}};
    *first = ix(b, 0);
    return line;
}

/* Adds a line of x into a row of the result, where its first element would fall on the pixel `start`. */
static void add_line(Kernel *k, const Operand *x, Expr *number, Steps steps, Expr *row, Expr *start)
{
    Builder *b = k->b;
    Dim width = dim_of(k->anchor, -1);
    int lanes = steps.pixels == 1 ? lanes_for(dim_max(steps.count), k->lanes) : 1;
    Expr *end = ex_min(b, taps_before(b, start, steps.pixels, dim_max(steps.count), width), ix(b, steps.count));
    Expr *first = ex_min(b, taps_before(b, start, steps.pixels, dim_max(steps.count), 0), end);
    Expr *count = ix_assume(b, ex_sub(b, end, first), dim_add(steps.count, 1));
    Expr *from = ix_times(b, number, steps.count);
    Operand line = line_of(b, x, steps.count, &from);
    from = ex_let(b, ex_add(b, from, first));
    Expr *to = ex_let(b, ix_madd(b, row, width, ix_madd(b, first, steps.pixels, start)));
    Expr *whole = ex_let(b, ix_div(b, count, lanes));
    FOR_RANGE (b, v, ix(b, 0), whole)
        add_vector(k, &line, ix_assume(b, ix_madd(b, v, lanes, from), type_count(&x->type)),
                   ix_assume(b, ix_madd(b, v, lanes * steps.pixels, to), count_of(k->anchor)), FULL(lanes));
    IF (b, ex_lt(b, ix(b, 0), ix_mod(b, count, lanes))) {
        Lanes rest = {lanes, lanes - 1, lanes > 2 ? ex_max(b, ix_mod(b, count, lanes), ix(b, 1)) : NULL};
        add_vector(k, &line, ix_assume(b, ix_madd(b, whole, lanes, from), type_count(&x->type)),
                   ix_assume(b, ix_madd(b, whole, lanes, to), count_of(k->anchor)), rest);
    }
}

/* `x` is [planes, lines..., the inner loop]. The lines are the taps and then the places, but for that loop. */
static void add_plane(Kernel *k, const Operand *x, Expr *plane, Shape lines, bool along_taps)
{
    Builder *b = k->b;
    const Attrs *a = &k->anchor->attrs;
    int last = a->kernel.len - 1;
    Steps last_axis[] = {{DIM(a->kernel.at[last]), a->dilations.at[last]},
                         {type_dim(&k->in[0].type, -1), a->strides.at[last]}};
    Expr *at[MAX_RANK];
    FOR_ALL (b, at, lines) {
        Expr *const *places = at + last + !along_taps;
        Expr *row = plane;
        Expr *inside = ex_int(b, BOOL, true);
        for (int axis = 0; axis < last; axis++) {
            Expr *pixel = ix_madd(b, at[axis], a->dilations.at[axis], ix(b, a->starts.at[axis]));
            pixel = ix_madd(b, places[axis], a->strides.at[axis], pixel);
            inside = ex_and(b, inside, ix_within(b, pixel, a->shape.at[axis]));
            row = ix_madd(b, row, a->shape.at[axis], pixel);
        }
        Expr *start =
            ix_madd(b, along_taps ? places[last] : at[last], last_axis[along_taps].pixels, ix(b, a->starts.at[last]));
        IF (b, inside)
            add_line(k, x, ix_madd(b, plane, shape_count(lines), ix_flatten(b, at, lines)), last_axis[!along_taps], row,
                     start);
    }
}

void nest_col2im(Kernel *k)
{
    enum { MIN_TAPS = 8 }; /* a shorter line of taps is no faster than the places, one by one */
    Builder *b = k->b;
    const Attrs *a = &k->anchor->attrs;
    int last = a->kernel.len - 1;
    Operand x = k->in[0];
    Shape places = shape_between(type_shape(&x.type), 2, x.type.rank);
    Shape shape = shape_joined(shape_joined(SHAPE(dim_of(k->anchor, 0)), a->kernel), places);
    Ints taps_last = perm_moving(shape.len, 1 + last, shape.len - 1);
    bool along_taps = a->strides.at[last] > 1 && a->dilations.at[last] == 1 && a->kernel.at[last] >= MIN_TAPS &&
                      type_max_count(&x.type) > 0 && layout_transpose(&x.layout, shape, taps_last);
    x.layout = along_taps ? x.layout : k->in[0].layout;
    Shape lines = shape_between(along_taps ? shape_permute(shape, taps_last) : shape, 1, shape.len - 1);
    Dim pixels = shape_count(a->shape);
    Expr *zero = ex_number(b, elem_info(x.type.elem)->compute, 0);
    PARALLEL_FOR (k, plane, dim_of(k->anchor, 0)) {
        FOR_VECTORS (b, v, pixels, k->lanes)
            operand_store(b, &k->out, ix_madd(b, plane, pixels, v.at), zero, v.lanes);
        if (type_max_count(&x.type) > 0)
            add_plane(k, &x, plane, lines, along_taps);
    }
}
