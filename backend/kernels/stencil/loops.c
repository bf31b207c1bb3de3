/* The loops of a window that slides over each channel, with vectors along the channels.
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

enum { MAX_TOTALS = 16, MAX_VECTORS = 2, MAX_TAPS = 64, MAX_EDGE_TILES = 24 };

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

static bool is_inner(const Axis *x, int64_t first, int64_t pixels)
{
    int64_t last = (first + pixels - 1) * x->stride + (x->kernel - 1) * x->dilation;
    return first * x->stride >= x->before && last - x->before < x->input;
}

/* Equal tiles that touch no padding share a loop. Without a builder, only counts the copies of the tile. */
static int generate_tiles(const Stencil *s, Builder *b)
{
    Partition cut = s->tiles;
    int copies = 0;
    for (int64_t tile = 0, x = 0; tile < cut.count && copies <= MAX_EDGE_TILES; copies++) {
        int pixels = tile < cut.large ? cut.size : cut.small_size;
        int64_t limit = tile < cut.large ? cut.large : cut.count;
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

bool plan_stencil(KernelContext *ctx, Stencil *s)
{
    *s = (Stencil){.ctx = ctx};
    const Window *w = &s->w;
    if (!volume_window_of(ctx->k, &s->w) || w->x.kernel > MAX_TAPS || w->x.stride > MAX_TAPS ||
        w->x.kernel * w->x.dilation > MAX_TAPS * MAX_TAPS)
        return false;
    bool is_pool = w->group == 0;
    /* A pool with one window to a row has nothing to share between windows. */
    if (is_pool ? w->x.output == 1 : w->group != w->channels || w->group != w->filters || w->group == 1)
        return false;
    /* Totals are kept in the result's own type. Sums that need a wider one are left to the plain nest. */
    const Node *layer = ctx->k->anchor;
    Elem total = is_pool ? pool_total_type(layer) : sum_type(layer->type.elem, w->z.kernel * w->y.kernel * w->x.kernel);
    if (total != elem_info(layer->type.elem)->compute)
        return false;
    int registers = ctx->target->registers;
    int64_t room = min_i64(registers - 2 - min_i64(w->x.kernel, registers / 2 - 2), registers / 2);
    s->name = is_pool ? "pool" : "depthwise";
    s->lanes = lanes_for(w->channels, ctx->target->lanes);
    /* Pixels a multiple of 512 bytes apart evict one another from the cache, so a tile should use up each line. */
    s->vectors = w->channels % 128 == 0 && s->lanes == 8 ? MAX_VECTORS : 1;
    room = min_i64(room, MAX_TOTALS) / s->vectors;
    s->tiles = partition_evenly(w->x.output, (int)min_i64(room, ctx->options->small || is_pool ? 4 : MAX_TOTALS));
    return generate_tiles(s, NULL) <= MAX_EDGE_TILES;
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
        (ctx->options->small && defined_by(ctx->k->anchor, OP_POOL))) /* its nest is less code */
        return false;
    context_describe(ctx, "%s, tile %dx%d", s.name, s.tiles.size, s.lanes * s.vectors);
    prepare_stencil(&s);
    PARALLEL_FOR (ctx->k, line, s.w.images * s.w.z.output * s.w.y.output) {
        Expr *image = ex_let(b, ix_div(b, line, s.w.y.output));
        stencil_row(&s, image, ex_let(b, ix_mod(b, line, s.w.y.output)));
    }
    return true;
}
