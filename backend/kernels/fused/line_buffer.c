/* Line buffering: a stencil with the convolution before it, the pointwise one after it, or both, as in an inverted
 * residual block. An output row of the stencil needs only as many input rows as its window is high, so those are all
 * that is kept, in a ring buffer, and each row passes through all the layers while it is in cache.
 *
 *     parallel for image, share of its output rows:
 *         for output row:
 *             compute the input rows that it still lacks, into a ring
 *             slide the window over the ring, into one row
 *             multiply that row into the result
 *
 * A share is one thread's range of rows. The input rows where two shares meet are computed by both threads. */
#include "backend/kernels/gemm/loops.h"
#include "backend/kernels/stencil/loops.h"

/* The convolution before or after the stencil, as a GEMM with a segment for each output row. */
typedef struct RowConv {
    bool exists;
    KernelContext ctx;
    Gemm product;
    GemmPlan plan;
} RowConv;

typedef struct LineBuffer {
    RowConv before, after;
    KernelContext middle; /* the stencil's */
    Stencil stencil;
    int64_t ring_rows;
    int64_t ring_size, row_size; /* in floats: the stencil's input rows, and one row of its result */
    Expr *scratch;               /* those two for each task */
} LineBuffer;

/* A stage that the chain does not have is no failure. */
static bool read_row_conv(KernelContext *ctx, int stage, RowConv *conv)
{
    conv->exists = stage >= 0 && stage < ctx->k->stages.len;
    if (conv->exists)
        conv->ctx = stage_context(ctx, stage);
    Window w;
    return !conv->exists || (window_of(conv->ctx.k, &w) && conv_as_gemm(&conv->ctx, &conv->product, true));
}

/* The stencil is the chain's first or second stage, with at most one stage after it. */
static bool read_line_buffer(KernelContext *ctx, LineBuffer *s)
{
    for (int stage = 0; stage < ctx->k->stages.len && stage < 2; stage++) {
        s->middle = stage_context(ctx, stage);
        if (plan_stencil(&s->middle, &s->stencil))
            return stage + 2 >= ctx->k->stages.len && read_row_conv(ctx, stage - 1, &s->before) &&
                   read_row_conv(ctx, stage + 1, &s->after);
    }
    return false;
}

/* For at most so many rows at once. */
static void prepare_row_conv(RowConv *conv, int64_t rows)
{
    if (!conv->exists)
        return;
    conv->plan = gemm_prepare(&conv->ctx, &conv->product, NULL);
    gemm_reserve_rows(&conv->ctx, &conv->product, &conv->plan, rows * dim_max(conv->plan.tiling.rows.count));
}

/* A line is the number of a row, counted over all the images. */
static void compute_rows(RowConv *conv, Expr *first_line, Expr *end_line)
{
    Builder *b = conv->ctx.b;
    Dim per_line = conv->plan.tiling.rows.count;
    Expr *first = ex_let(b, ix_times(b, first_line, per_line));
    gemm_tiles(&conv->ctx, &conv->product, &conv->plan, ix(b, 0), first, ex_let(b, ix_times(b, end_line, per_line)));
}

/* The input row that lies `offset` below the top of an output row's window, kept within [0, the input's height]. */
static Expr *clamped_row(Builder *b, const Axis *axis, Expr *y, int64_t offset)
{
    Expr *row = ix_plus(b, axis_position(b, axis, y, ix(b, 0)), offset);
    return ex_min(b, ex_max(b, row, ix(b, 0)), ix(b, axis->input));
}

static void compute_share(KernelContext *ctx, LineBuffer *s, Expr *image, Expr *first, Expr *end)
{
    Builder *b = ctx->b;
    const Window *w = &s->stencil.w;
    Expr *ring = ex_let(b, ex_offset(b, s->scratch, F32, ix_times(b, b->task, s->ring_size + s->row_size)));
    if (s->before.exists)
        link_stages(ctx->k, 0, (Operand){.pointer = ring, .ring = dim_mul(w->x.input, s->ring_rows * w->channels)});
    Expr *ready = ex_local(b, "ready", ix(b, 0)); /* the input rows before this are in the ring, or not needed */
    FOR_RANGE (b, row, first, end) {
        Expr *y = ix_assume(b, row, w->y.output);
        if (s->before.exists) {
            Expr *from = ex_max(b, clamped_row(b, &w->y, y, 0), ready);
            Expr *to = clamped_row(b, &w->y, y, s->ring_rows);
            compute_rows(&s->before, ix_madd(b, image, w->y.input, from), ix_madd(b, image, w->y.input, to));
            st_set(b, ready, to);
        }
        Expr *line = ex_let(b, ix_madd(b, image, w->y.output, y));
        if (s->after.exists) {
            Operand place = {.pointer = ex_offset(b, ring, F32, ix(b, s->ring_size))};
            place.origin = ix_times(b, line, dim_mul(w->x.output, w->channels));
            link_stages(ctx->k, s->before.exists, place);
        }
        stencil_row(&s->stencil, image, y, ix(b, 0));
        if (s->after.exists)
            compute_rows(&s->after, line, ix_plus(b, line, 1));
    }
}

bool generate_line_buffer(KernelContext *ctx)
{
    Builder *b = ctx->b;
    LineBuffer s = {0};
    if (!read_line_buffer(ctx, &s))
        return false;
    const Window *w = &s.stencil.w;
    RowConv *convs[] = {&s.before, &s.after};
    s.ring_rows = axis_reach(&w->y);
    prepare_row_conv(&s.before, s.ring_rows);
    prepare_row_conv(&s.after, 1);
    prepare_stencil(&s.stencil);
    s.ring_size = s.before.exists ? round_up(s.ring_rows * dim_max(w->x.input) * w->channels, CACHE_LINE) : 0;
    s.row_size = s.after.exists ? round_up(dim_max(w->x.output) * w->channels, CACHE_LINE) : 0;
    s.scratch = context_add_scratch(ctx, F32, ctx->tasks * (s.ring_size + s.row_size));
    allow_trailing_result(ctx, dim_max(w->x.output));
    context_describe(ctx, "row by row: %s%s%s%s%s", s.before.exists ? s.before.product.name : "",
                     s.before.exists ? ", " : "", s.stencil.name, s.after.exists ? ", " : "",
                     s.after.exists ? s.after.product.name : "");

    /* Threads take whole images if those divide evenly, since then no row is computed twice. */
    Dim is_uneven = dim_smaller(dim_mod(w->images, ctx->tasks), 1);
    Dim shares = dim_add(dim_mul(is_uneven, min_i64(ctx->tasks, dim_max(w->y.output)) - 1), 1);
    PARALLEL_FOR (ctx->k, item, dim_mul(w->images, shares)) {
        for (int i = 0; i < COUNT_OF(convs); i++)
            if (convs[i]->exists)
                gemm_pack(&convs[i]->ctx, &convs[i]->product, &convs[i]->plan, ix(b, 0));
        Expr *image = ex_let(b, ix_div(b, item, shares));
        Expr *first = ex_let(b, chunk_start(b, ix_mod(b, item, shares), shares, w->y.output));
        compute_share(ctx, &s, image, first,
                      chunk_start(b, ix_plus(b, ix_mod(b, item, shares), 1), shares, w->y.output));
    }
    return true;
}
