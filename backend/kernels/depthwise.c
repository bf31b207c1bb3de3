/* Depthwise convolution in one or two dimensions, with vectors along the channels.
 *
 *     parallel for image, output row:
 *         for tile of pixels in the row:
 *             for vector of channels:
 *                 sums = bias
 *                 for kernel row that falls inside the input:
 *                     each input pixel under the tile is loaded once, and added into the sums that it touches
 *                 store epilogue(sums)
 *
 * Tiles at the ends of a row are generated apart, without the taps that fall on padding. */
#include "backend/kernels/tile.h"
#include "backend/kernels/window.h"

enum { MOST_PIXELS = 16, MOST_TAPS = 64, MOST_EDGE_TILES = 24 };

typedef struct Depthwise {
    Job *job;
    Window w;
    int lanes;
    Expr *weights;                 /* [vector][bias, then each tap][lane]; NULL if they are not constant */
    Expr *image, *y, *first, *end; /* the output row in hand, and its range of kernel rows */
} Depthwise;

static int64_t tap_count(const Window *w)
{
    return w->y.kernel * w->x.kernel;
}

static Expr *pack_weights(Job *job, const Window *w, int lanes)
{
    const Kernel *k = job->k;
    bool has_bias = k->anchor->in.len > 2;
    if (!k->in[1].constant || (has_bias && !k->in[2].constant) ||
        (job->options->small && (!has_bias || w->channels % lanes)))
        return NULL;
    int64_t taps = tap_count(w);
    Tensor packed = job_new_weights(job, F32, INTS(ceil_div(w->channels, lanes), 1 + taps, lanes));
    Tensor filter = operand_tensor(job->scratch, &k->in[1]);
    Tensor bias = has_bias ? operand_tensor(job->scratch, &k->in[2]) : filter;
    for (int64_t first = 0; first < w->channels; first += lanes) {
        float *to = (float *)packed.blob->data + first * (1 + taps);
        int columns = (int)min_i64(lanes, w->channels - first);
        pack_constant_panel(to, lanes, &bias, first, (Matrix){.column_stride = 1}, has_bias, columns);
        pack_constant_panel(to + lanes, lanes, &filter, first * taps, (Matrix){.row_stride = 1, .column_stride = taps},
                            taps, columns);
    }
    return job_add_weights(job, packed);
}

/* The tap -1 is the bias. */
static Expr *load_weight(const Depthwise *d, const Strip *channels, Expr *tap)
{
    Builder *b = d->job->b;
    const Kernel *k = d->job->k;
    int64_t taps = tap_count(&d->w);
    if (d->weights)
        return ex_load(b, F32, d->weights,
                       ix_madd(b, channels->at, 1 + taps, ix_times(b, ix_plus(b, tap, 1), d->lanes)), FULL(d->lanes));
    if (tap->low < 0)
        return k->anchor->in.len > 2 ? operand_load(b, &k->in[2], channels->at, channels->lanes) : ex_number(b, F32, 0);
    Expr *parts[MAX_LANES];
    for (int i = 0; i < d->lanes; i++) {
        Expr *channel = ix_plus(b, channels->at, min_i64(i, channels->lanes.active - 1));
        parts[i] = operand_load(b, &k->in[1], ix_madd(b, channel, taps, tap), SCALAR);
    }
    return ex_join(b, parts, d->lanes);
}

static void add_kernel_row(const Depthwise *d, const Strip *channels, Expr *row, Expr *x, Expr **sums, int pixels)
{
    Builder *b = d->job->b;
    const Axis *across = &d->w.x;
    Expr *y = ix_assume(b, axis_position(b, &d->w.y, d->y, row), d->w.y.input);
    Expr *weights[MOST_TAPS] = {0};
    for (int64_t offset = 0; offset <= (pixels - 1) * across->stride + (across->kernel - 1) * across->dilation;
         offset++) {
        Expr *column = ix_plus(b, axis_position(b, across, x, ix(b, 0)), offset);
        Expr *input = NULL;
        for (int p = 0; column->low >= 0 && column->high < across->input && p < pixels; p++) {
            int64_t reach = offset - p * across->stride;
            int64_t tap = reach / across->dilation;
            if (reach < 0 || reach % across->dilation || tap >= across->kernel)
                continue;
            if (!weights[tap])
                weights[tap] = load_weight(d, channels, ix_madd(b, row, across->kernel, ix(b, tap)));
            if (!input)
                input = operand_load(b, &d->job->k->in[0],
                                     window_input_index(b, &d->w, d->image, y, column, channels->at), channels->lanes);
            st_set(b, sums[p], ex_fma(b, input, weights[tap], sums[p]));
        }
    }
}

static void generate_tile(const Depthwise *d, Expr *x, int pixels)
{
    Builder *b = d->job->b;
    FOR_VECTORS (b, channels, d->w.channels, d->lanes) {
        Expr *sums[MOST_PIXELS];
        Expr *bias = ex_splat(b, load_weight(d, &channels, ix(b, -1)), d->lanes);
        for (int p = 0; p < pixels; p++)
            sums[p] = ex_local(b, "sum", bias);
        FOR_RANGE (b, row, d->first, d->end)
            add_kernel_row(d, &channels, row, x, sums, pixels);
        for (int p = 0; p < pixels; p++)
            kernel_store(d->job->k, window_output_index(b, &d->w, d->image, d->y, ix_plus(b, x, p), channels.at),
                         sums[p], channels.lanes);
    }
}

static bool is_inner(const Axis *x, int64_t first, int64_t pixels)
{
    int64_t last = (first + pixels - 1) * x->stride + (x->kernel - 1) * x->dilation;
    return first * x->stride >= x->before && last - x->before < x->input;
}

/* Equal tiles that touch no padding share a loop. Without a builder, only counts the copies of the tile. */
static int generate_row(const Depthwise *d, Cut cut, Builder *b)
{
    int copies = 0;
    for (int64_t tile = 0, x = 0; tile < cut.count; copies++) {
        int pixels = tile < cut.large ? cut.size : cut.small_size;
        int64_t limit = tile < cut.large ? cut.large : cut.count;
        int64_t run = 1;
        while (tile + run < limit && is_inner(&d->w.x, x, (run + 1) * pixels))
            run++;
        if (b)
            FOR (b, i, run)
                generate_tile(d, ix_madd(b, i, pixels, ix(b, x)), pixels);
        tile += run;
        x += run * pixels;
    }
    return copies;
}

bool generate_depthwise(Job *job)
{
    Builder *b = job->b;
    Depthwise d = {.job = job};
    const Window *w = &d.w;
    if (!window_of(job->k, &d.w) || w->group != w->channels || w->group != w->filters || w->group == 1 ||
        w->x.kernel > MOST_TAPS || w->x.stride > MOST_TAPS || w->x.kernel * w->x.dilation > MOST_TAPS * MOST_TAPS)
        return false;
    d.lanes = lanes_for(w->channels, job->target->lanes);
    int64_t room = job->target->registers - 2 - min_i64(w->x.kernel, job->target->registers / 2 - 2);
    Cut cut = cut_evenly(w->x.output, job->options->small ? 4 : (int)min_i64(room, job->target->registers / 2));
    if (generate_row(&d, cut, NULL) > MOST_EDGE_TILES)
        return false;
    job_describe(job, "depthwise, tile %dx%d", cut.size, d.lanes);
    d.weights = pack_weights(job, w, d.lanes);
    FOR_SHARED (job->k, line, w->images * w->y.output) {
        d.image = ex_let(b, ix_div(b, line, w->y.output));
        d.y = ex_let(b, ix_mod(b, line, w->y.output));
        Expr *top = axis_position(b, &w->y, d.y, ix(b, 0));
        d.first = taps_before(b, top, w->y.dilation, w->y.kernel, 0);
        d.end = taps_before(b, top, w->y.dilation, w->y.kernel, w->y.input);
        generate_row(&d, cut, b);
    }
    return true;
}
