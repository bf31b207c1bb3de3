/* im2col, one row at a time: copies what an output pixel's window covers, or a row of a matrix, into consecutive
 * factors. Activations are widened and padding is filled in here, once for all the panels that the row then meets. */
#include "backend/kernels/quant/gemm.h"
#include "ir/graph/window.h"

enum { UNROLL = 4 }; /* a load and a store would otherwise come with three instructions of their loop */

/* At most a register. A copy of a fixed size becomes loads and stores at any alignment, though never Helium's. */
static void copy_piece(Builder *b, Expr *to, Expr *from, Expr *index, int bytes)
{
    if (bytes > LANE_BYTES && bytes == lanes_for(bytes, MAX_LANES))
        st_store(b, to, index, ex_load(b, U8, from, index, FULL(bytes)));
    else
        st_copy(b, ex_offset(b, to, U8, index), ex_offset(b, from, U8, index), ix(b, bytes));
}

static void copy_bytes(const KernelContext *ctx, Expr *to, Expr *from, int64_t count)
{
    Builder *b = ctx->b;
    int width = ctx->target->lanes * LANE_BYTES;
    int span = width * (ctx->options->small ? 1 : UNROLL);
    FOR (b, i, count / span)
        for (int done = 0; done < span; done += width)
            copy_piece(b, to, from, ix_madd(b, i, span, ix(b, done)), width);
    for (int64_t done = count - count % span; done < count; done += width)
        copy_piece(b, to, from, ix(b, done), (int)min_i64(width, count - done));
}

void copy_factors(const KernelContext *ctx, const DotInstruction *dot, Expr *to, Expr *offset, Expr *from, Dim count)
{
    Kernel *k = ctx->k;
    Builder *b = k->b;
    bool is_copy = from && k->in[0].type.elem == dot->factor && is_byte(dot->factor);
    if (is_copy && layout_is_contiguous(&k->in[0].layout) && dim_is_fixed(count)) {
        Expr *source = ex_offset(b, k->in[0].pointer, U8, operand_offset(b, &k->in[0], from));
        copy_bytes(ctx, ex_offset(b, to, U8, offset), source, dim_fixed(count));
        return;
    }
    bool fills_register = dot->lanes > 1 && (dot->factor != BF16 || takes_double_vectors(ctx, dot));
    FOR_VECTORS (b, v, count, fills_register ? dot->lanes * LANE_BYTES / elem_size(dot->factor) : dot->lanes) {
        Expr *x = from ? operand_load(b, &k->in[0], ex_add(b, from, v.at), v.lanes) : padding_value(k);
        st_store_part(b, to, ex_add(b, offset, v.at), ex_splat(b, to_factors(b, dot, x), v.lanes.count), v.lanes);
    }
}

static void copy_run(const GemmLoops *at, Expr *to, Expr *offset, Expr *from, Dim count)
{
    copy_factors(at->ctx, &at->gemm->dot, to, offset, from, count);
}

static Ints kernel_shape(const Node *conv)
{
    Ints kernel = {0};
    for (int axis = 1; axis < conv->type.rank - 1; axis++)
        ints_push(&kernel, fixed_dim(conv->in.at[1], axis));
    return kernel;
}

/* The operand's index under a tap. Clears *inside if the tap is on padding. */
static Expr *tap_index(const GemmLoops *at, Expr *group, Expr *const *pixel, Expr *const *tap, Expr **inside)
{
    Builder *b = at->ctx->b;
    const Node *conv = at->ctx->k->anchor;
    int last = conv->type.rank - 1;
    Expr *input[MAX_RANK] = {pixel[0]};
    for (int axis = 1; axis < last; axis++)
        input[axis] = conv_tap_position(b, conv, axis - 1, pixel[axis], tap[axis - 1], inside);
    input[last] = ix_times(b, group, fixed_dim(conv->in.at[1], last));
    return ix_flatten(b, input, shape_of(conv->in.at[0]));
}

static void gather_taps(const GemmLoops *at, Expr *group, Expr *const *pixel, Expr *to)
{
    Builder *b = at->ctx->b;
    const Node *conv = at->ctx->k->anchor;
    Ints kernel = kernel_shape(conv);
    int64_t channels = fixed_dim(conv->in.at[1], -1);
    Expr *tap[MAX_RANK];
    FOR_ALL (b, tap, shape_of_ints(kernel)) {
        Expr *inside = ex_int(b, BOOL, true);
        Expr *from = tap_index(at, group, pixel, tap, &inside);
        Expr *offset = ix_times(b, ix_flatten(b, tap, shape_of_ints(kernel)), channels);
        IF (b, inside)
            copy_run(at, to, offset, from, DIM(channels));
        IF (b, ex_not(b, inside))
            copy_run(at, to, offset, NULL, DIM(channels));
    }
}

/* Copying the taps along the last axis as one run takes more code, and pays most where each tap is short. */
static bool joins_taps(const GemmLoops *at)
{
    enum { SHORT_TAP = 16 }; /* less than a vector of bytes */
    const Kernel *k = at->ctx->k;
    const Attrs *a = &k->anchor->attrs;
    bool is_wanted = fixed_dim(k->anchor->in.at[1], -1) < SHORT_TAP ||
                     ((is_byte(at->gemm->dot.factor) || at->gemm->dot.factor == BF16) && !at->ctx->options->small);
    return is_wanted && fixed_dim(k->anchor->in.at[1], -2) > 1 && a->group == 1 &&
           a->dilations.at[a->dilations.len - 1] == 1 && !conv_is_transposed(k->anchor) &&
           layout_is_contiguous(&k->in[0].layout);
}

static void gather_runs(const GemmLoops *at, Expr *const *pixel, Expr *to)
{
    Builder *b = at->ctx->b;
    const Node *conv = at->ctx->k->anchor;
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
        FOR_ALL (b, tap, shape_of_ints(kernel)) {
            Expr *inside = ex_int(b, BOOL, true);
            Expr *from = tap_index(at, ix(b, 0), pixel, tap, &inside);
            Expr *offset = ix_times(b, ix_flatten(b, tap, shape_of_ints(kernel)), taps * channels);
            IF (b, inside)
                copy_run(at, to, offset, from, DIM(taps * channels));
            IF (b, ex_not(b, inside))
                copy_run(at, to, offset, NULL, DIM(taps * channels));
        }
    }
    IF (b, ex_not(b, across))
        gather_taps(at, ix(b, 0), pixel, to);
}

void gather_row(const GemmLoops *at, Expr *row, Expr *to)
{
    Builder *b = at->ctx->b;
    const Gemm *gemm = at->gemm;
    Expr *group = at->origin.group;
    const Node *anchor = at->ctx->k->anchor;
    bool may_broadcast = anchor->op == OP_MATMUL && !dim_equal(gemm->matrices, 1);
    row = ix_madd(b, may_broadcast ? matmul_batch(b, anchor, 0, at->origin.batch) : at->origin.batch, gemm->m, row);
    if (anchor->op == OP_MATMUL) {
        copy_run(at, to, ix(b, 0), ix_times(b, row, gemm->k), gemm->k);
    } else if (conv_is_pointwise(anchor)) {
        copy_run(at, to, ix(b, 0), ix_times(b, ix_madd(b, row, gemm->groups, group), gemm->k), gemm->k);
    } else {
        Shape pixels = shape_of(anchor);
        pixels.at[--pixels.len] = DIM(0);
        Expr *pixel[MAX_RANK];
        ix_unflatten(b, row, pixels, pixel);
        for (int axis = 0; axis < pixels.len; axis++)
            pixel[axis] = ex_let(b, pixel[axis]);
        if (joins_taps(at))
            gather_runs(at, pixel, to);
        else
            gather_taps(at, group, pixel, to);
    }
}

/* Each word of four bytes becomes two words: its even bytes, and its odd ones. The bytes lie in the second half of the
 * row, where the words overtake them only once they have been read. */
static void widen_row(Builder *b, Expr *row, int64_t words)
{
    Partition parts = partition_greedily(words, UNROLL);
    FOR (b, number, parts.count)
        FOR_EACH_SIZE (b, part, parts, number)
            for (int i = 0; i < part.size; i++) {
                Expr *word = ex_load(b, I32, row, ix_plus(b, part.start, words + i), SCALAR);
                for (int half = 0; half < 2; half++)
                    st_store(b, row, ix_madd(b, part.start, 2, ix(b, 2 * i + half)),
                             ex_binary(b, EX_WIDEN_I8, word, ex_int(b, I32, half)));
            }
}

void pack_quant_row(const GemmLoops *at, Expr *row, Expr *to)
{
    Builder *b = at->ctx->b;
    const Gemm *gemm = at->gemm;
    const QuantPanels *panels = gemm->context;
    Dim count = dim_mul(panels->steps, panels->step);
    Expr *factors = panels->rows_are_wide ? ex_offset(b, to, gemm->dot.factor, ix(b, count)) : to;
    gather_row(at, row, factors);
    Dim padding = dim_sub(count, gemm->k);
    for (int64_t i = 0; i < min_i64(dim_max(padding), panels->step - 1); i++)
        IF (b, ex_lt(b, ix(b, i), ix(b, padding)))
            st_store(b, factors, ix(b, dim_add(gemm->k, i)), ex_number(b, gemm->dot.factor, 0));
    if (panels->rows_are_wide)
        widen_row(b, to, dim_fixed(panels->steps));
    if (panels->is_guarded)
        guard_row(at, to);
}
