/* The passes of the fast Fourier transform, and the nest of OP_FOURIER, which works in its result's memory:
 *
 *     for frame:
 *         put each point at its number with the digits reversed
 *         for radix:                            transforms of `span` points become ones of span * radix
 *             for group, j in span:
 *                 x[q] = point[group][q][j] * e^(-2 pi i j q / (span * radix))
 *                 point[group][q][j] = the transform of x over q */
#include "ir/nests/fft.h"

int64_t fft_points(const Node *fourier)
{
    return fourier->attrs.count / (fourier->attrs.onesided ? 2 : 1);
}

/* Of the last pass of a transform of so many points. The values of radix 8 take half of 32 registers. */
static int last_radix(int64_t points)
{
    if (points % 8 == 0 && points % 32 != 16) /* 4 x 4 is less work than 8 x 2 */
        return 8;
    int radix = points % 4 ? 2 : 4;
    while (points % radix)
        radix++;
    return radix;
}

Expr *fft_place(const Fft *f, Expr *point)
{
    Builder *b = f->k->b;
    Expr *place = ix(b, 0);
    point = ix_assume(b, point, f->points);
    for (int64_t rest = f->points; rest > 1; rest /= last_radix(rest)) {
        int radix = last_radix(rest);
        place = ix_madd(b, ix_mod(b, point, radix), rest / radix, place);
        point = ix_div(b, point, radix);
    }
    return place;
}

static Expr *work_index(const Fft *f, Expr *place, int part)
{
    Builder *b = f->k->b;
    return ix_times(b, ix_madd(b, ex_add(b, f->origin, place), 2, ix(b, part)), f->lanes);
}

Complex fft_load(const Fft *f, Expr *place)
{
    Expr *re = operand_load(f->k->b, &f->work, work_index(f, place, 0), FULL(f->lanes));
    return (Complex){re, operand_load(f->k->b, &f->work, work_index(f, place, 1), FULL(f->lanes))};
}

static void store_part(const Fft *f, Expr *place, int part, Expr *value)
{
    operand_store(f->k->b, &f->work, work_index(f, place, part), value, FULL(f->lanes));
}

void fft_store(const Fft *f, Expr *place, Complex value)
{
    store_part(f, place, 0, value.re);
    store_part(f, place, 1, value.im);
}

static Complex load_root(const Kernel *k, Expr *number)
{
    Builder *b = k->b;
    Expr *re = operand_load(b, &k->in[FOURIER_ROOTS], ix_times(b, number, 2), SCALAR);
    return (Complex){re, operand_load(b, &k->in[FOURIER_ROOTS], ix_madd(b, number, 2, ix(b, 1)), SCALAR)};
}

/* All the passes that make transforms of `length` points. */
static void passes_up_to(const Fft *f, int64_t length)
{
    if (length == 1)
        return;
    Builder *b = f->k->b;
    int radix = last_radix(length);
    int64_t span = length / radix;
    passes_up_to(f, span);
    FOR (b, group, f->points / length)
        FOR (b, j, span) {
            Expr *first = ex_let(b, ix_madd(b, group, length, j));
            Complex x[MAX_RADIX];
            for (int q = 0; q < radix; q++) {
                x[q] = fft_load(f, ix_plus(b, first, q * span));
                if (q > 0 && span > 1)
                    x[q] =
                        complex_times(b, x[q], load_root(f->k, ix_times(b, j, f->k->anchor->attrs.count / length * q)));
            }
            fft_butterfly(b, x, radix);
            for (int q = 0; q < radix; q++)
                fft_store(f, ix_plus(b, first, q * span), x[q]);
        }
}

void fft_passes(const Fft *f)
{
    passes_up_to(f, f->points);
}

static int64_t parts_in(const Node *fourier)
{
    return fixed_dim(fourier->in.at[FOURIER_X], -1);
}

/* The last bin of a one-sided spectrum has no place among the points, and is fetched apart. */
int64_t fft_numbers_in(const Node *fourier)
{
    return fourier->attrs.count * (fourier->attrs.onesided ? 1 : parts_in(fourier));
}

int64_t fft_numbers_out(const Node *fourier)
{
    return fixed_dim(fourier, -2) * fixed_dim(fourier, -1);
}

Expr *fft_frame_start(const Kernel *k, Expr *frame)
{
    Builder *b = k->b;
    Dim frames = dim_larger(dim_of(k->anchor, 1), 1);
    Expr *within = ix_times(b, ix_mod(b, frame, frames), k->anchor->attrs.strides.at[0]);
    Expr *sample = ix_madd(b, ix_div(b, frame, frames), type_dim(&k->in[FOURIER_X].type, 1), within);
    return ex_let(b, ix_times(b, sample, parts_in(k->anchor)));
}

Expr *fft_load_windowed(const Kernel *k, Expr *frame_start, Expr *number, Lanes lanes)
{
    Builder *b = k->b;
    Expr *x = operand_load(b, &k->in[FOURIER_X], ex_add(b, frame_start, number), lanes);
    if (k->anchor->in.len > FOURIER_WINDOW)
        x = ex_mul(b, x, operand_load(b, &k->in[FOURIER_WINDOW], number, lanes));
    return ex_splat(b, x, lanes.count);
}

static bool has_pairs(const Node *fourier)
{
    return fourier->attrs.onesided || parts_in(fourier) == 2;
}

void fft_put(const Fft *f, Expr *first, int i, Expr *value)
{
    Builder *b = f->k->b;
    if (!has_pairs(f->k->anchor)) {
        fft_store(f, fft_place(f, ix_plus(b, first, i)), (Complex){value, ex_like(b, value, 0)});
        return;
    }
    value = i % 2 && f->k->anchor->attrs.inverse ? scalar_negate(b, value) : value;
    store_part(f, fft_place(f, ix_plus(b, ix_div(b, first, 2), i / 2)), i % 2, value);
}

/* All but the first bin and the last. Before the passes, the points are not in order. */
static void untangle_pairs(const Fft *f, bool in_order)
{
    Builder *b = f->k->b;
    FOR_RANGE (b, bin, ix(b, 1), ix(b, f->points / 2 + 1)) {
        Expr *places[] = {bin, ix_madd(b, bin, -1, ix(b, f->points))};
        Complex pair[2];
        for (int i = 0; i < 2; i++) {
            places[i] = ex_let(b, in_order ? places[i] : fft_place(f, places[i]));
            pair[i] = fft_load(f, places[i]);
        }
        fft_untangle(b, &pair[0], &pair[1], load_root(f->k, bin));
        for (int i = 0; i < 2; i++)
            fft_store(f, places[i], pair[i]);
    }
}

/* The first bin and the last are real, and their imaginary parts are not read. */
static void tangle_spectrum(const Fft *f, Expr *const *frame_starts)
{
    Builder *b = f->k->b;
    Expr *lasts[MAX_LANES];
    for (int lane = 0; lane < f->lanes; lane++)
        lasts[lane] = fft_load_windowed(f->k, frame_starts[lane], ix(b, 2 * f->points), SCALAR);
    Expr *last = ex_join(b, lasts, f->lanes);
    Expr *first = fft_load(f, ix(b, 0)).re;
    Expr *half = ex_like(b, first, 0.5);
    Expr *re = ex_mul(b, ex_add(b, last, first), half);
    fft_store(f, ix(b, 0), (Complex){re, ex_mul(b, ex_sub(b, last, first), half)});
    untangle_pairs(f, false);
}

static void untangle_spectrum(const Fft *f)
{
    Builder *b = f->k->b;
    Complex sums = fft_load(f, ix(b, 0)); /* of the even samples, and of the odd */
    Expr *zero = ex_like(b, sums.re, 0);
    fft_store(f, ix(b, 0), (Complex){ex_add(b, sums.re, sums.im), zero});
    fft_store(f, ix(b, f->points), (Complex){ex_sub(b, sums.re, sums.im), zero});
    untangle_pairs(f, true);
}

void fft_transform(const Fft *f, Expr *const *frame_starts)
{
    const Attrs *a = &f->k->anchor->attrs;
    if (a->onesided && a->inverse)
        tangle_spectrum(f, frame_starts);
    fft_passes(f);
    if (a->onesided && !a->inverse)
        untangle_spectrum(f);
}

Expr *fft_scale(const Kernel *k, int part, Expr *value)
{
    double factor = (part ? -1.0 : 1.0) / (double)fft_points(k->anchor);
    return k->anchor->attrs.inverse ? ex_mul(k->b, value, ex_like(k->b, value, factor)) : value;
}

void nest_fourier(Kernel *k)
{
    Builder *b = k->b;
    int step = has_pairs(k->anchor) ? 2 : 1;
    PARALLEL_FOR (k, frame, shape_product(shape_of(k->anchor), 0, 2)) {
        Fft f = {k, fft_points(k->anchor), k->out, ix_times(b, frame, fft_numbers_out(k->anchor) / 2), .lanes = 1};
        Expr *start = fft_frame_start(k, frame);
        FOR (b, point, f.points)
            for (int i = 0; i < step; i++)
                fft_put(&f, ix_times(b, point, step), i,
                        fft_load_windowed(k, start, ix_madd(b, point, step, ix(b, i)), SCALAR));
        fft_transform(&f, &start);
        FOR (b, point, k->anchor->attrs.inverse ? f.points : 0) {
            Complex x = fft_load(&f, point);
            x.re = fft_scale(k, 0, x.re);
            fft_store(&f, point, (Complex){x.re, fft_scale(k, 1, x.im)});
        }
    }
}
