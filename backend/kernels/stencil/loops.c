/* The loops of a stencil, with vectors along the channels and a register tile of neighbouring pixels.
 *
 *     parallel for image, output row:
 *         for tile of pixels in the row:
 *             for vector of channels:
 *                 for kernel plane and row that falls inside the input:
 *                     each input pixel under the tile is loaded once, and added into the totals that it touches
 *                 store epilogue(totals)
 *
 * Tiles at the ends of a row are generated apart, without the taps that fall on padding. */
#include "backend/kernels/stencil/loops.h"

#include "ir/loop/interleave.h"

enum {
    MAX_TOTALS = 16, /* vectors in a tile: half of the largest register file */
    MAX_VECTORS = 2, /* of channels in a tile: two of 8 floats are one cache line */
    SHORT_TILE = 4,  /* pixels; enough independent totals to hide an addition's latency of up to 4 cycles */
    /* These two bound the size of the code. A layer past either is left to another kernel. */
    MAX_TAPS = 64,        /* in a kernel row, which is unrolled */
    MAX_TILE_COPIES = 24, /* in an output row: each tile that touches padding is generated on its own */
};

/* Adds one row of the kernel into the totals of a tile whose first output is at `x`. The loop runs over the input
 * pixels under the tile, so that each is loaded once for all the outputs whose windows hold it. */
static void add_kernel_row(const Stencil *s, const Strip *channels, Expr *plane, Expr *row, Expr *x, Expr **totals,
                           int pixels)
{
    Builder *b = s->ctx->b;
    const Axis *across = &s->w.x;
    Expr *z = ix_assume(b, axis_position(b, &s->w.z, s->z, plane), s->w.z.input);
    Expr *image = ix_madd(b, ix_div(b, s->image, s->w.z.output), s->w.z.input, z);
    Expr *line = ix_madd(b, plane, s->w.y.kernel, row);
    Expr *y = ix_assume(b, axis_position(b, &s->w.y, s->y, row), s->w.y.input);
    Expr *weights[MAX_TAPS] = {0};
    for (int64_t offset = 0; offset <= (pixels - 1) * across->stride + (across->kernel - 1) * across->dilation;
         offset++) {
        Expr *input = NULL;
        for (int p = 0; p < pixels; p++) {
            int64_t reach = offset - p * across->stride;
            int64_t tap = reach / across->dilation;
            if (reach < 0 || reach % across->dilation || tap >= across->kernel)
                continue;
            Expr *column = ix_plus(b, axis_position(b, across, x, ix(b, 0)), offset);
            if (column->low < 0 || column->high >= across->input)
                break;
            if (s->weight && !weights[tap])
                weights[tap] = s->weight(s, channels, ix_madd(b, line, across->kernel, ix(b, tap)));
            if (!input)
                input = operand_load(b, &s->ctx->k->in[0], window_input_index(b, &s->w, image, y, column, channels->at),
                                     channels->lanes);
            st_set(b, totals[p], s->add(s, totals[p], input, weights[tap]));
        }
    }
}

static void store_totals(const Stencil *s, const Strip *channels, Expr *x, Expr *const *totals, int pixels)
{
    Builder *b = s->ctx->b;
    Interleaver interleaver = {0};
    for (int i = 0; i < pixels * s->vectors; i++) {
        interleave_sequence(b, &interleaver);
        const Strip *vector = &channels[i % s->vectors];
        Expr *column = ix_plus(b, x, i / s->vectors);
        Expr *total = totals[i % s->vectors * pixels + i / s->vectors];
        Expr *index = window_output_index(b, &s->w, s->image, s->y, column, vector->at);
        kernel_store(s->ctx->k, index, s->finish ? s->finish(s, total, column) : total, vector->lanes);
    }
    interleave_finish(b, &interleaver);
}

/* How many of an output's taps along the axis lie before an input coordinate. */
static Expr *taps_until(Builder *b, const Axis *axis, Expr *output, int64_t limit)
{
    return taps_before(b, axis_position(b, axis, output, ix(b, 0)), axis->dilation, axis->kernel, limit);
}

static void generate_tile(const Stencil *s, Expr *x, int pixels)
{
    Builder *b = s->ctx->b;
    FOR_VECTORS (b, step, s->w.channels, s->lanes * s->vectors) {
        Strip channels[MAX_VECTORS] = {step};
        Expr *totals[MAX_TOTALS] = {0};
        for (int v = 0; v < s->vectors; v++) {
            if (s->vectors > 1)
                channels[v] = (Strip){.at = ix_plus(b, step.at, v * s->lanes), .lanes = FULL(s->lanes)};
            Expr *start = ex_splat(b, s->start(s, &channels[v]), s->lanes);
            for (int p = 0; p < pixels; p++)
                totals[v * pixels + p] = ex_local(b, "total", start);
        }
        FOR_RANGE (b, plane, taps_until(b, &s->w.z, s->z, 0), taps_until(b, &s->w.z, s->z, s->w.z.input))
            FOR_RANGE (b, row, s->first, s->end)
                for (int v = 0; v < s->vectors; v++)
                    add_kernel_row(s, &channels[v], plane, row, x, &totals[v * pixels], pixels);
        store_totals(s, channels, x, totals, pixels);
    }
}

/* Whether the windows of so many outputs, from `first` on, touch no padding. */
static bool is_inner(const Axis *x, int64_t first, int64_t pixels)
{
    int64_t last = (first + pixels - 1) * x->stride + (x->kernel - 1) * x->dilation;
    return first * x->stride >= x->before && last - x->before < x->input;
}

/* Generates the tiles of an output row, and returns how many copies of the tile's code that takes: neighbours of one
 * size that touch no padding share a loop. If `b` is NULL it only counts. */
static int generate_tiles(const Stencil *s, Builder *b)
{
    Partition tiles = s->tiles;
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
                generate_tile(s, ix_madd(b, i, pixels, ix(b, x)), pixels);
        tile += run;
        x += run * pixels;
    }
    return copies;
}

void stencil_row(Stencil *s, Expr *image, Expr *y)
{
    Builder *b = s->ctx->b;
    s->image = image;
    s->y = y;
    s->z = ex_let(b, ix_mod(b, image, s->w.z.output));
    s->first = taps_until(b, &s->w.y, y, 0);
    s->end = taps_until(b, &s->w.y, y, s->w.y.input);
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
    *s = (Stencil){.ctx = ctx};
    const Window *w = &s->w;
    if (!volume_window_of(ctx->k, &s->w) || w->x.kernel > MAX_TAPS || w->x.stride > MAX_TAPS ||
        w->x.kernel * w->x.dilation > MAX_TAPS * MAX_TAPS)
        return false;
    bool is_pool = w->group == 0;
    /* A tile gains by sharing loads between neighbouring windows, so a pool needs more than one in a row. */
    if (is_pool ? w->x.output == 1 : w->group != w->channels || w->group != w->filters || w->group == 1)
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
    s->tiles =
        partition_evenly(w->x.output, ctx->options->small || is_pool ? (int)min_i64(pixels, SHORT_TILE) : pixels);
    return generate_tiles(s, NULL) <= MAX_TILE_COPIES;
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
    context_describe(ctx, "%s, tile %dx%d", s.name, s.tiles.size, s.lanes * s.vectors);
    prepare_stencil(&s);
    PARALLEL_FOR (ctx->k, line, s.w.images * s.w.z.output * s.w.y.output) {
        Expr *image = ex_let(b, ix_div(b, line, s.w.y.output));
        stencil_row(&s, image, ex_let(b, ix_mod(b, line, s.w.y.output)));
    }
    return true;
}
