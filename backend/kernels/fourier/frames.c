/* A Fourier transform with a frame in each lane, which suits any length, and the choice between that and four_step.c.
 *
 *     parallel for a vector's worth of frames:
 *         transpose them into scratch, square by square
 *         transform them there
 *         transpose them into the result
 *
 * The spare lanes of the last vector repeat the last frame, and so store the same values again. */
#include "backend/kernels/fourier/fourier.h"

Operand fourier_work(KernelContext *ctx, int64_t count)
{
    Elem elem = ctx->k->out.type.elem;
    return (Operand){context_add_own_scratch(ctx, elem, count), type_new(elem, INTS(count)), layout_dense(count)};
}

static Dim count_frames(const Kernel *k)
{
    return shape_product(shape_of(k->anchor), 0, 2);
}

static void load_frames(const Fft *f, Expr *const *starts)
{
    Builder *b = f->k->b;
    FOR_VECTORS (b, v, fft_numbers_in(f->k->anchor), f->lanes) {
        Expr *square[MAX_LANES];
        for (int lane = 0; lane < f->lanes; lane++)
            square[lane] = fft_load_windowed(f->k, starts[lane], v.at, v.lanes);
        transpose_vectors(b, square, f->lanes);
        for (int i = 0; i < v.lanes.active; i++)
            fft_put(f, v.at, i, square[i]);
    }
}

static void store_frames(const Fft *f, Expr *const *frames)
{
    Builder *b = f->k->b;
    int64_t numbers = fft_numbers_out(f->k->anchor);
    FOR_VECTORS (b, v, numbers, f->lanes) {
        Expr *square[MAX_LANES] = {0};
        for (int i = 0; i < f->lanes; i++) {
            Expr *at = ix_times(b, ix_plus(b, v.at, i), f->lanes);
            square[i] =
                i < v.lanes.active ? fft_scale(f->k, i % 2, operand_load(b, &f->work, at, FULL(f->lanes))) : square[0];
        }
        transpose_vectors(b, square, f->lanes);
        for (int lane = 0; lane < f->lanes; lane++)
            operand_store(b, &f->k->out, ix_madd(b, frames[lane], numbers, v.at), square[lane], v.lanes);
    }
}

static void generate_by_frames(KernelContext *ctx, int lanes)
{
    Kernel *k = ctx->k;
    Builder *b = k->b;
    Dim count = count_frames(k);
    context_describe(ctx, "FFT, %d frames at once", lanes);
    PARALLEL_FOR (k, vector, dim_ceil_div(count, lanes)) {
        Fft f = {k, fft_points(k->anchor), fourier_work(ctx, fft_numbers_out(k->anchor) * lanes), ix(b, 0), lanes};
        Expr *frames[MAX_LANES] = {0};
        Expr *starts[MAX_LANES] = {0};
        for (int lane = 0; lane < lanes; lane++) {
            Expr *frame = ex_min(b, ix_madd(b, vector, lanes, ix(b, lane)), ix(b, dim_sub(count, 1)));
            frames[lane] = ix_assume(b, frame, count);
            starts[lane] = fft_frame_start(k, frames[lane]);
        }
        load_frames(&f, starts);
        fft_transform(&f, starts);
        store_frames(&f, frames);
    }
}

/* How many lanes do useful work, on average, when so many things are taken a vector at a time. */
static double busy_lanes(int64_t count, int lanes)
{
    return (double)count / (double)ceil_div(count, lanes);
}

bool generate_fourier(KernelContext *ctx)
{
    const Kernel *k = ctx->k;
    if (!defined_by(k->anchor, OP_FOURIER))
        return false;
    int64_t points = fft_points(k->anchor);
    int widest = real_dot(ctx->target, k->out.type.elem).lanes;
    int across = lanes_for(min_i64(dim_max(count_frames(k)), points), widest);
    int within = 1;
    while (within < widest && points % (2 * within) == 0 && points >= 2 * within * within)
        within *= 2;
    /* Many frames may overflow a cache that one fits. The price of that is assumed, not measured. */
    int64_t bytes = 2 * points * across * elem_size(k->out.type.elem);
    const Machine *machine = &ctx->target->machine;
    double slowdown = (bytes > machine->l1_bytes ? 1.25 : 1) * (bytes > machine->l2_bytes ? 1.25 : 1);
    if (within > 1 && k->in[FOURIER_ROOTS].constant &&
        busy_lanes(points / within, within) > busy_lanes(typical_size(count_frames(k)), across) / slowdown)
        generate_four_step(ctx, within);
    else if (across > 1)
        generate_by_frames(ctx, across);
    else
        return false;
    return true;
}
