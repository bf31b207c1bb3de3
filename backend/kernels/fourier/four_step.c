/* A Fourier transform whose vectors lie within one frame, for few or long frames: Bailey's four-step algorithm, with
 * the points as a matrix that has one vector in each row.
 *
 *     parallel for frame:
 *         transform down the columns, all at once
 *         for square of rows:
 *             multiply point [row][lane] by e^(-2 pi i row lane / points)
 *             transpose the square, and transform down its columns
 *             its vector p is the bins from p * rows + the square's first row on */
#include "backend/kernels/fourier/fourier.h"

typedef struct FourStep {
    Kernel *k;
    Fft columns;
    Expr *twiddles; /* [row][part][lane] */
} FourStep;

/* Complex numbers in memory, from an index on, with their parts side by side. */
typedef struct Pairs {
    const Operand *operand;
    Expr *first;
} Pairs;

static Complex separate_parts(Builder *b, Expr *low, Expr *high)
{
    Expr *re = ex_every_second(b, low, high, 0);
    return (Complex){re, ex_every_second(b, low, high, 1)};
}

static Complex load_pairs(Builder *b, Pairs from, Expr *point, int lanes)
{
    Expr *halves[2];
    for (int half = 0; half < 2; half++) {
        Expr *index = ix_madd(b, point, 2, ix_plus(b, from.first, half * lanes));
        halves[half] = ex_splat(b, operand_load(b, from.operand, index, FULL(lanes)), lanes);
    }
    return separate_parts(b, halves[0], halves[1]);
}

static void store_pairs(Builder *b, Pairs to, Expr *point, Complex x, int count)
{
    int lanes = x.re->lanes;
    for (int first = 0; first < 2 * count; first += lanes) {
        int mask[MAX_LANES];
        for (int i = 0; i < lanes; i++)
            mask[i] = (first + i) / 2 + (first + i) % 2 * lanes;
        operand_store(b, to.operand, ix_madd(b, point, 2, ix_plus(b, to.first, first)),
                      ex_shuffle(b, x.re, x.im, mask, lanes), (Lanes){lanes, (int)min_i64(lanes, 2 * count - first)});
    }
}

static Expr *reversed(Builder *b, Expr *x)
{
    int mask[MAX_LANES];
    for (int i = 0; i < x->lanes; i++)
        mask[i] = x->lanes - 1 - i;
    return ex_shuffle(b, x, x, mask, x->lanes);
}

/* One vector of fft_untangle's low bins, from a half spectrum that has its last bin too. */
static Complex load_untangled(const FourStep *s, Pairs from, Expr *bin)
{
    Builder *b = s->k->b;
    int lanes = s->columns.lanes;
    Expr *mirror = ix_madd(b, bin, -1, ix(b, fft_points(s->k->anchor) - lanes + 1));
    Complex pair[] = {load_pairs(b, from, bin, lanes), {0}};
    pair[1] = load_pairs(b, from, mirror, lanes);
    pair[1].re = reversed(b, pair[1].re);
    pair[1].im = reversed(b, pair[1].im);
    for (int i = 0; s->k->anchor->attrs.inverse && i < 2; i++) { /* the first bin and the last are real */
        Expr *bins = ex_add(b, ex_convert(b, bin, I32), ex_lane_numbers(b, I32, lanes));
        Expr *conjugate = scalar_negate(b, pair[i].im);
        pair[i].im = ex_select(b, ex_eq(b, bins, ex_like(b, bins, 0)), ex_like(b, conjugate, 0), conjugate);
    }
    fft_untangle(b, &pair[0], &pair[1], load_pairs(b, (Pairs){&s->k->in[FOURIER_ROOTS], ix(b, 0)}, bin, lanes));
    return pair[0];
}

static Complex load_points(const FourStep *s, Expr *frame_start, Expr *point)
{
    const Kernel *k = s->k;
    Builder *b = k->b;
    const Attrs *a = &k->anchor->attrs;
    Lanes lanes = FULL(s->columns.lanes);
    if (a->inverse && a->onesided)
        return load_untangled(s, (Pairs){&k->in[FOURIER_X], frame_start}, point);
    if (fft_numbers_in(k->anchor) == fft_points(k->anchor)) {
        Expr *re = fft_load_windowed(k, frame_start, point, lanes);
        return (Complex){re, ex_like(b, re, 0)};
    }
    Expr *low = fft_load_windowed(k, frame_start, ix_times(b, point, 2), lanes);
    Complex x =
        separate_parts(b, low, fft_load_windowed(k, frame_start, ix_madd(b, point, 2, ix(b, lanes.count)), lanes));
    return (Complex){x.re, a->inverse ? scalar_negate(b, x.im) : x.im};
}

static void transform_rows(const FourStep *s, Pairs to)
{
    Builder *b = s->k->b;
    const Fft *f = &s->columns;
    Fft twiddles = *f;
    twiddles.work.pointer = s->twiddles;
    Partition squares = partition_greedily(f->points, f->lanes);
    FOR (b, square, squares.count)
        FOR_EACH_SIZE (b, rows, squares, square) {
            Expr *re[MAX_LANES];
            Expr *im[MAX_LANES];
            for (int i = 0; i < f->lanes; i++) {
                Expr *row = ix_plus(b, rows.start, min_i64(i, rows.size - 1));
                Complex x = fft_load(f, row);
                x = complex_times(b, x, fft_load(&twiddles, row));
                re[i] = x.re;
                im[i] = x.im;
            }
            transpose_vectors(b, re, f->lanes);
            transpose_vectors(b, im, f->lanes);
            Complex x[MAX_LANES];
            for (int i = 0; i < f->lanes; i++)
                x[i] = (Complex){re[i], im[i]};
            fft_butterfly(b, x, f->lanes);
            for (int p = 0; p < f->lanes; p++) {
                x[p].re = fft_scale(s->k, 0, x[p].re);
                x[p].im = fft_scale(s->k, 1, x[p].im);
                store_pairs(b, to, ix_plus(b, rows.start, p * f->points), x[p], rows.size);
            }
        }
}

static void untangle_into(const FourStep *s, Pairs tangled, Pairs to)
{
    Builder *b = s->k->b;
    int lanes = s->columns.lanes;
    Expr *end = ix(b, fft_points(s->k->anchor));
    Complex sums = load_pairs(b, tangled, ix(b, 0), 1); /* of the even samples, and of the odd */
    store_pairs(b, tangled, end, sums, 1);
    FOR (b, row, s->columns.points)
        store_pairs(b, to, ix_times(b, row, lanes), load_untangled(s, tangled, ix_times(b, row, lanes)), lanes);
    store_pairs(b, to, end, (Complex){ex_sub(b, sums.re, sums.im), ex_like(b, sums.re, 0)}, 1);
}

static Expr *pack_twiddles(KernelContext *ctx, int64_t rows, int lanes)
{
    Tensor roots = operand_tensor(ctx->temp_arena, &ctx->k->in[FOURIER_ROOTS]);
    Tensor twiddles = context_new_weights(ctx, roots.type.elem, INTS(rows, 2, lanes));
    int64_t step = ctx->k->anchor->attrs.count / (rows * lanes);
    for (int64_t i = 0; i < 2 * rows; i++)
        for (int lane = 0; lane < lanes; lane++)
            tensor_set(&twiddles, i * lanes + lane, tensor_get(&roots, 2 * (i / 2 * lane * step) + i % 2));
    return context_add_weights(ctx, twiddles);
}

void generate_four_step(KernelContext *ctx, int lanes)
{
    Kernel *k = ctx->k;
    Builder *b = k->b;
    int64_t points = fft_points(k->anchor);
    int64_t rows = points / lanes;
    bool untangles = k->anchor->attrs.onesided && !k->anchor->attrs.inverse;
    context_describe(ctx, "FFT in four steps, %" PRId64 "x%d", rows, lanes);
    Expr *twiddles = pack_twiddles(ctx, rows, lanes);
    int64_t room = 2 * points + (untangles ? fft_numbers_out(k->anchor) : 0);
    PARALLEL_FOR (k, frame, shape_product(shape_of(k->anchor), 0, 2)) {
        FourStep s = {k, {k, rows, fourier_work(ctx, room), ix(b, 0), lanes}, twiddles};
        Expr *start = fft_frame_start(k, frame);
        FOR (b, row, rows) {
            Complex x = load_points(&s, start, ix_times(b, row, lanes));
            fft_store(&s.columns, fft_place(&s.columns, row), x);
        }
        fft_passes(&s.columns);
        Pairs result = {&k->out, ix_times(b, frame, fft_numbers_out(k->anchor))};
        Pairs tangled = {&s.columns.work, ix(b, 2 * points)};
        transform_rows(&s, untangles ? tangled : result);
        if (untangles)
            untangle_into(&s, tangled, result);
    }
}
