/* Gathers what one output pixel's window covers, or one row of a matrix, into consecutive factors. This is where
 * activations are widened and padding is filled in, once for all the columns that the row then meets. */
#include "backend/kernels/quant/gemm.h"
#include "ir/graph/window.h"

/* Copies `count` activations from the operand's index `from`, or writes padding if that is NULL. */
static void copy_run(const QuantGemm *p, Expr *to, Expr *at, Expr *from, int64_t count)
{
    Kernel *k = p->ctx->k;
    Builder *b = k->b;
    const DotInstruction *a = &p->dot;
    FOR_VECTORS (b, v, count, a->lanes > 1 ? a->lanes * 4 / elem_size(a->factor) : 1) {
        Expr *x = from ? operand_load(b, &k->in[0], ex_add(b, from, v.at), v.lanes) : padding_value(k);
        st_store_part(b, to, ex_add(b, at, v.at), ex_splat(b, to_factors(b, a, x), v.lanes.count), v.lanes.active);
    }
}

static Ints kernel_shape(const Node *conv)
{
    Ints kernel = {0};
    for (int axis = 1; axis < conv->type.rank - 1; axis++)
        ints_push(&kernel, fixed_dim(conv->in.at[1], axis));
    return kernel;
}

/* The operand's index under a tap. Clears *inside if the tap is on padding. */
static Expr *tap_index(const QuantGemm *p, Expr *group, Expr *const *pixel, Expr *const *tap, Expr **inside)
{
    Builder *b = p->ctx->b;
    const Node *conv = p->ctx->k->anchor;
    int last = conv->type.rank - 1;
    Expr *at[MAX_RANK] = {pixel[0]};
    for (int axis = 1; axis < last; axis++)
        at[axis] = conv_tap_position(b, conv, axis - 1, pixel[axis], tap[axis - 1], inside);
    at[last] = ix_times(b, group, fixed_dim(conv->in.at[1], last));
    return ix_flatten(b, at, fixed_shape(conv->in.at[0]));
}

static void gather_taps(const QuantGemm *p, Expr *group, Expr *const *pixel, Expr *to)
{
    Builder *b = p->ctx->b;
    const Node *conv = p->ctx->k->anchor;
    Ints kernel = kernel_shape(conv);
    int64_t channels = fixed_dim(conv->in.at[1], -1);
    Expr *tap[MAX_RANK];
    FOR_ALL (b, tap, kernel) {
        Expr *inside = ex_int(b, BOOL, true);
        Expr *from = tap_index(p, group, pixel, tap, &inside);
        Expr *at = ix_times(b, ix_flatten(b, tap, kernel), channels);
        IF (b, inside)
            copy_run(p, to, at, from, channels);
        IF (b, ex_not(b, inside))
            copy_run(p, to, at, NULL, channels);
    }
}

/* With few channels, as in a network's first layer, it pays to copy the taps along the last axis as one run. */
static bool joins_taps(const QuantGemm *p)
{
    const Kernel *k = p->ctx->k;
    const Attrs *a = &k->anchor->attrs;
    return fixed_dim(k->anchor->in.at[1], -1) < 16 && fixed_dim(k->anchor->in.at[1], -2) > 1 && a->group == 1 &&
           a->dilations.at[a->dilations.len - 1] == 1 && !conv_is_transposed(k->anchor) &&
           layout_is_contiguous(&k->in[0].layout);
}

static void gather_runs(const QuantGemm *p, Expr *const *pixel, Expr *to)
{
    Builder *b = p->ctx->b;
    const Node *conv = p->ctx->k->anchor;
    Ints kernel = kernel_shape(conv);
    int last = kernel.len - 1;
    int64_t channels = fixed_dim(conv->in.at[1], -1);
    int64_t taps = kernel.at[last];
    Expr *across = ex_int(b, BOOL, true);
    conv_tap_position(b, conv, last, pixel[last + 1], ix(b, 0), &across);
    conv_tap_position(b, conv, last, pixel[last + 1], ix(b, taps - 1), &across);
    kernel.at[last] = 1;
    IF (b, across) {
        Expr *tap[MAX_RANK];
        FOR_ALL (b, tap, kernel) {
            Expr *inside = ex_int(b, BOOL, true);
            Expr *from = tap_index(p, ix(b, 0), pixel, tap, &inside);
            Expr *at = ix_times(b, ix_flatten(b, tap, kernel), taps * channels);
            IF (b, inside)
                copy_run(p, to, at, from, taps * channels);
            IF (b, ex_not(b, inside))
                copy_run(p, to, at, NULL, taps * channels);
        }
    }
    IF (b, ex_not(b, across))
        gather_taps(p, ix(b, 0), pixel, to);
}

void gather_row(const QuantGemm *p, Expr *part, Expr *row, Expr *to)
{
    Builder *b = p->ctx->b;
    const Node *anchor = p->ctx->k->anchor;
    if (anchor->op == OP_MATMUL) {
        Expr *matrix = p->parts > 1 ? matmul_batch(b, anchor, 0, part) : part;
        copy_run(p, to, ix(b, 0), ix_times(b, ix_madd(b, matrix, p->m, row), p->k), p->k);
    } else if (conv_is_pointwise(anchor)) {
        copy_run(p, to, ix(b, 0), ix_times(b, ix_madd(b, row, p->parts, part), p->k), p->k);
    } else {
        Ints pixels = fixed_shape(anchor);
        pixels.at[--pixels.len] = 0;
        Expr *pixel[MAX_RANK];
        ix_unflatten(b, row, pixels, pixel);
        for (int axis = 0; axis < pixels.len; axis++)
            pixel[axis] = ex_let(b, pixel[axis]);
        if (joins_taps(p))
            gather_runs(p, pixel, to);
        else
            gather_taps(p, part, pixel, to);
    }
    for (int64_t i = p->k; i < p->steps * p->step; i++)
        st_store(b, to, ix(b, i), ex_number(b, p->dot.factor, 0));
}
