/* The loops of a stencil, with vectors along the channels and a register tile of neighbouring pixels.
 *
 *     parallel for image, output row:
 *         for tile of pixels in the row:
 *             for vector of channels:
 *                 for kernel plane and row that falls inside the input:
 *                     each input pixel under the tile is loaded once, and added into the totals that it touches
 *                 store epilogue(totals)
 *
 * Tiles at the ends of a row are generated apart, without the taps that fall on padding. Where the width varies, or
 * that would be too much code, one copy of the tile serves all borders, and branches around each column that is
 * missing. */
#include "backend/kernels/stencil/loops.h"

#include "ir/loop/interleave.h"

enum {
    MAX_TOTALS = 16, /* vectors in a tile: half of the largest register file */
    MAX_VECTORS = 2, /* of channels in a tile: two of 8 floats are one cache line */
    SHORT_TILE = 4,  /* pixels; enough independent totals to hide an addition's latency of up to 4 cycles */
    /* These two bound the size of the code. */
    MAX_TAPS = 64,        /* in a kernel row, which is unrolled. A wider layer is left to another kernel */
    MAX_TILE_COPIES = 24, /* in an output row, if each tile that touches padding is generated on its own */
};

/* Neighbouring outputs in a row. */
typedef struct Pixels {
    Expr *first;
    int count;
    bool is_inner; /* the run has found that all exist, and that their windows touch no padding */
} Pixels;

static Expr *column_exists(Builder *b, Pixels pixels, Expr *column, Dim width)
{
    return pixels.is_inner ? ex_int(b, BOOL, true) : ix_within(b, column, width);
}

/* From the first input pixel under so many outputs to the last. */
static int64_t last_offset(const Axis *x, int64_t pixels)
{
    return (pixels - 1) * x->stride + axis_reach(x) - 1;
}

/* The tap by which output `p` of a tile meets the input pixel at this offset, or -1. */
static int64_t tap_at(const Axis *x, int p, int64_t offset)
{
    int64_t reach = offset - p * x->stride;
    return reach >= 0 && reach % x->dilation == 0 && reach < axis_reach(x) ? reach / x->dilation : -1;
}

/* Adds one row of the kernel into the totals of a tile. The loop runs over the input pixels under the tile, so that
 * each is loaded once for all the outputs whose windows hold it. */
static void add_kernel_row(const Stencil *s, const Strip *channels, Expr *plane, Expr *row, Pixels pixels,
                           Expr **totals)
{
    Builder *b = s->ctx->b;
    const Axis *across = &s->w.x;
    Expr *z = ix_assume(b, axis_position(b, &s->w.z, s->z, plane), s->w.z.input);
    Expr *image = ix_madd(b, s->volume, s->w.z.input, z);
    Expr *line = ix_madd(b, plane, s->w.y.kernel, row);
    Expr *y = ix_assume(b, axis_position(b, &s->w.y, s->y, row), s->w.y.input);
    Expr *weights[MAX_TAPS] = {0};
    for (int64_t offset = 0; offset <= last_offset(across, pixels.count); offset++) {
        Expr *column = ix_plus(b, axis_position(b, across, pixels.first, ix(b, 0)), offset);
        bool is_read = false;
        for (int p = 0; p < pixels.count; p++) {
            int64_t tap = tap_at(across, p, offset);
            is_read |= tap >= 0;
            if (tap >= 0 && s->weight && !weights[tap])
                weights[tap] = s->weight(s, channels, ix_madd(b, line, across->kernel, ix(b, tap)));
        }
        IF (b, is_read ? column_exists(b, pixels, column, across->input) : ex_int(b, BOOL, false)) {
            Expr *index = window_input_index(b, &s->w, image, y, ix_assume(b, column, across->input), channels->at);
            Expr *input = operand_load(b, &s->ctx->k->in[0], index, channels->lanes);
            for (int p = 0; p < pixels.count; p++)
                if (tap_at(across, p, offset) >= 0)
                    st_set(b, totals[p], s->add(s, totals[p], input, weights[tap_at(across, p, offset)]));
        }
    }
}

static void store_totals(const Stencil *s, const Strip *channels, Pixels pixels, Expr *const *totals)
{
    Builder *b = s->ctx->b;
    Interleaver interleaver = {0};
    for (int i = 0; i < pixels.count * s->vectors; i++) {
        interleave_sequence(b, &interleaver);
        const Strip *vector = &channels[i % s->vectors];
        Expr *column = ix_plus(b, pixels.first, i / s->vectors);
        Expr *total = totals[i % s->vectors * pixels.count + i / s->vectors];
        IF (b, column_exists(b, pixels, column, s->w.x.output)) {
            column = ix_assume(b, column, s->w.x.output);
            Expr *index = window_output_index(b, &s->w, s->image, s->y, column, vector->at);
            kernel_store(s->ctx->k, index, s->finish ? s->finish(s, total, column) : total, vector->lanes);
        }
    }
    interleave_finish(b, &interleaver);
}

/* How many of an output's taps along the axis lie before an input coordinate. */
static Expr *taps_until(Builder *b, const Axis *axis, Expr *output, Dim limit)
{
    return taps_before(b, axis_position(b, axis, output, ix(b, 0)), axis->dilation, axis->kernel, limit);
}

static void generate_tile(const Stencil *s, Pixels pixels)
{
    Builder *b = s->ctx->b;
    FOR_VECTORS (b, step, s->w.channels, s->lanes * s->vectors) {
        Strip channels[MAX_VECTORS] = {step};
        Expr *totals[MAX_TOTALS] = {0};
        for (int v = 0; v < s->vectors; v++) {
            if (s->vectors > 1)
                channels[v] = (Strip){.at = ix_plus(b, step.at, v * s->lanes), .lanes = FULL(s->lanes)};
            Expr *start = ex_splat(b, s->start(s, &channels[v]), s->lanes);
            for (int p = 0; p < pixels.count; p++)
                totals[v * pixels.count + p] = ex_local(b, "total", start);
        }
        FOR_RANGE (b, plane, taps_until(b, &s->w.z, s->z, DIM(0)), taps_until(b, &s->w.z, s->z, s->w.z.input))
            FOR_RANGE (b, row, s->first, s->end)
                for (int v = 0; v < s->vectors; v++)
                    add_kernel_row(s, &channels[v], plane, row, pixels, &totals[v * pixels.count]);
        store_totals(s, channels, pixels, totals);
    }
}

/* Whether the windows of so many outputs, from `first` on, touch no padding. */
static bool is_inner(const Axis *x, int64_t first, int64_t pixels)
{
    return first * x->stride >= x->before && last_offset(x, first + pixels) - x->before < dim_fixed(x->input);
}

/* Generates the tiles of a row of fixed width, and returns how many copies of the tile's code that takes: neighbours of
 * one size that touch no padding share a loop. If `b` is NULL it only counts. */
static int generate_tiles(const Stencil *s, Builder *b)
{
    Partition tiles = partition_evenly(s->w.x.output, s->pixels);
    int64_t count = dim_fixed(tiles.count);
    int64_t large = dim_fixed(tiles.large);
    int copies = 0;
    for (int64_t tile = 0, x = 0; tile < count && copies <= MAX_TILE_COPIES; copies++) {
        int pixels = tile < large ? tiles.size : (int)dim_fixed(tiles.small_size);
        int64_t limit = tile < large ? large : count;
        int64_t run = 1;
        while (tile + run < limit && is_inner(&s->w.x, x, (run + 1) * pixels))
            run++;
        if (b)
            FOR (b, i, run)
                generate_tile(s, (Pixels){ix_madd(b, i, pixels, ix(b, x)), pixels});
        tile += run;
        x += run * pixels;
    }
    return copies;
}

static void generate_testing_borders(const Stencil *s, Expr *share)
{
    Builder *b = s->ctx->b;
    const Axis *across = &s->w.x;
    Dim tiles = dim_ceil_div(across->output, s->pixels);
    FOR_IN (b, tile, chunk_range(b, share, DIM(s->shares), tiles)) {
        Expr *x = ex_let(b, ix_times(b, ix_assume(b, tile, tiles), s->pixels));
        Dim starts = dim_sub(across->input, last_offset(across, s->pixels));
        Expr *is_inner = ix_within(b, axis_position(b, across, x, ix(b, 0)), starts);
        is_inner = ex_and(b, is_inner, ex_le(b, ix_plus(b, x, s->pixels), ix(b, across->output)));
        is_inner = s->ctx->options->small ? ex_int(b, BOOL, false) : is_inner;
        IF (b, is_inner)
            generate_tile(s, (Pixels){x, s->pixels, .is_inner = true});
        IF (b, ex_not(b, is_inner))
            generate_tile(s, (Pixels){x, s->pixels});
    }
}

void stencil_row(Stencil *s, Expr *image, Expr *y, Expr *share)
{
    Builder *b = s->ctx->b;
    s->image = image;
    s->y = y;
    s->volume = ex_let(b, ix_div(b, image, s->w.z.output));
    s->z = ex_let(b, ix_mod(b, image, s->w.z.output));
    s->first = taps_until(b, &s->w.y, y, DIM(0));
    s->end = taps_until(b, &s->w.y, y, s->w.y.input);
    if (s->tests_borders)
        generate_testing_borders(s, share);
    else
        generate_tiles(s, b);
}

/* Two vectors of channels if that is what fills a cache line, and if the rest of a line would be evicted before the
 * next vector came to it. That happens when pixels lie a multiple of 512 bytes apart: a first cache with 64 sets then
 * has only 8 sets for all the pixels under a tile. */
static int vectors_in_tile(const Window *w, int lanes)
{
    enum { CONFLICTING_BYTES = 512 };
    bool pixels_conflict = w->channels * (int)sizeof(float) % CONFLICTING_BYTES == 0;
    return pixels_conflict && MAX_VECTORS * lanes * (int)sizeof(float) == CACHE_LINE ? MAX_VECTORS : 1;
}

/* The totals get half of the registers. The other half holds a kernel row's weights, an input and a temporary. */
static int totals_in_tile(const Target *target)
{
    return (int)min_i64(target->registers / 2, MAX_TOTALS);
}

bool plan_stencil(KernelContext *ctx, Stencil *s)
{
    *s = (Stencil){.ctx = ctx, .shares = 1};
    const Window *w = &s->w;
    if (!volume_window_of(ctx->k, &s->w) || w->x.kernel > MAX_TAPS || w->x.stride > MAX_TAPS ||
        w->x.kernel * w->x.dilation > MAX_TAPS * MAX_TAPS)
        return false;
    bool is_pool = w->group == 0;
    /* A tile gains by sharing loads between neighbouring windows, so a pool needs more than one in a row. */
    if (is_pool ? dim_max(w->x.output) == 1 : w->group != w->channels || w->group != w->filters || w->group == 1)
        return false;
    /* Totals are kept in the result's own type. Sums that need a wider one are left to the plain nest. */
    const Node *layer = ctx->k->anchor;
    Elem total = is_pool ? pool_total_type(layer) : sum_type(layer->type.elem, w->z.kernel * w->y.kernel * w->x.kernel);
    if (total != elem_info(layer->type.elem)->compute)
        return false;
    s->name = is_pool ? "pool" : "depthwise";
    s->lanes = lanes_for(w->channels, ctx->target->lanes);
    s->vectors = vectors_in_tile(w, s->lanes);
    /* A longer tile loads each weight less often, but is more code. A pool has no weights. */
    int pixels = totals_in_tile(ctx->target) / s->vectors;
    pixels = ctx->options->small || is_pool ? (int)min_i64(pixels, SHORT_TILE) : pixels;
    s->pixels = partition_evenly(w->x.output, pixels).size;
    s->tests_borders =
        !dim_is_fixed(w->x.input) || !dim_is_fixed(w->x.output) || generate_tiles(s, NULL) > MAX_TILE_COPIES;
    return true;
}

void prepare_stencil(Stencil *s)
{
    (s->w.group ? prepare_depthwise : prepare_pool)(s);
}

bool generate_stencil(KernelContext *ctx)
{
    Builder *b = ctx->b;
    Stencil s;
    if (!plan_stencil(ctx, &s) ||
        (ctx->options->small && defined_by(ctx->k->anchor, OP_POOL))) /* the plain nest is less code */
        return false;
    context_describe(ctx, "%s, tile %dx%d", s.name, s.pixels, s.lanes * s.vectors);
    prepare_stencil(&s);
    allow_trailing_result(ctx, dim_max(dim_of(ctx->k->anchor, -2)));
    Shape items = SHAPE(dim_mul(s.w.images, s.w.z.output), s.w.y.output, 1);
    if (dim_max(s.w.y.output) == 1 && dim_min(items.at[0]) < ctx->tasks &&
        ctx->tasks > 1) { /* one long row, as of sound */
        s.shares = ctx->tasks;
        s.tests_borders = true;
        items.at[2] = DIM(s.shares);
    }
    PARALLEL_FOR (ctx->k, item, shape_count(items)) {
        Expr *at[MAX_RANK];
        ix_unflatten(b, item, items, at);
        Expr *image = ex_let(b, at[0]);
        stencil_row(&s, image, ex_let(b, at[1]), at[2]);
    }
    return true;
}
