/* Depthwise convolution with narrow weights, for a vector or two of channels at a time:
 *
 *     for each band of output rows, and each vector of channels:      shared between threads
 *         w[ky][j] = the filter, in registers
 *         for each output row y:
 *             widen the input rows that y is the first to need into a ring, with their padding
 *             for each output pixel x, a tile of them at a time:
 *                 store epilogue(bias + sum over ky, j of dot(ring[y * stride + ky][x * stride + j], w[ky][j]))
 *
 * Where the target multiplies pairs, an entry of the ring holds the pixels under two neighbouring taps. In a small
 * image, turning the ring would cost as much as the short rows do, so it holds all of them and is filled first. */
#include "backend/kernels/partition.h"
#include "backend/kernels/quant/dot.h"
#include "backend/kernels/window.h"
#include "ir/quant/weight_only.h"

enum { MAX_TAPS = 128, MAX_TILE_PIXELS = 5 };

typedef struct Depthwise {
    KernelContext *ctx;
    Window w;
    DotInstruction dot;
    int steps;       /* along a row of the filter */
    int64_t reach;   /* the input rows that an output row spans */
    int64_t slots;   /* the rows that the ring holds: as many, or all */
    int64_t spacing; /* the pixels from one entry of a ring row to the next */
    Dim entries;     /* in a ring row */
    Dim band;        /* output rows */
    Partition tiles; /* of an output row */
    Expr *filter;    /* [taps, channels] */

    /* The work in hand. */
    Expr *ring, *image, *channel;
    Lanes lanes;
    Expr *weights[MAX_TAPS];
} Depthwise;

static Elem entry_type(const Depthwise *d)
{
    return d->dot.group == 2 ? I32 : d->dot.factor == F32 ? F32 : I16;
}

/* Each vector of channels reads the band's input again, so a band's input takes 3/16 of the second cache. A band starts
 * by filling the whole ring, so it is at least a few rings high. */
static Dim band_height(const Depthwise *d)
{
    enum { MIN_RINGS = 4 };
    const Window *w = &d->w;
    const Machine *machine = &d->ctx->target->machine;
    int64_t row_bytes = typical_size(w->x.input) * w->channels * elem_size(d->ctx->k->in[0].type.elem) * w->y.stride;
    int64_t rows = max_i64(machine->l2_bytes / 16 * 3 / row_bytes, MIN_RINGS * d->reach);
    Dim height = dim_larger(w->y.output, 1);
    Dim bands = has_l2_cache(machine) ? dim_ceil_div(height, rows) : DIM(1);
    return dim_ceil_div(height, dim_round_up(bands, d->ctx->tasks));
}

static void plan_ring(Depthwise *d)
{
    const Window *w = &d->w;
    d->steps = (int)ceil_div(w->x.kernel, d->dot.group);
    d->reach = axis_reach(&w->y);
    int64_t step = d->dot.group * w->x.dilation;
    d->spacing = d->steps == 1 || step % w->x.stride == 0 ? w->x.stride : 1;
    Dim last = dim_add(dim_mul(dim_sub(w->x.output, 1), w->x.stride), (d->steps - 1) * step);
    d->entries = dim_add(dim_div(last, d->spacing), 1);
    d->band = band_height(d);
}

/* The rows that all outputs together span. */
static int64_t padded_height(const Depthwise *d)
{
    return (dim_max(d->w.y.output) - 1) * d->w.y.stride + d->reach;
}

/* A small image takes at most an eighth of the first cache. That is 4 KB, which a microcontroller can usually spare,
 * and holds the layers whose rows have fewer than about 30 scalars or 15 vectors. */
static int64_t choose_slots(const Depthwise *d, int lanes)
{
    int64_t row_bytes = dim_max(d->entries) * lanes * elem_size(entry_type(d));
    bool is_small = sat_mul(padded_height(d), row_bytes) <= d->ctx->target->machine.l1_bytes / 8;
    bool is_one_band = dim_is_fixed(d->w.y.input) && dim_is_fixed(d->band) && dim_equal(d->band, d->w.y.output);
    return is_small && is_one_band && !d->ctx->options->small ? padded_height(d) : d->reach;
}

/* Whether each tile loads the filter anew. LLVM forms a widening multiplication only beside the load of its factors,
 * and Helium and RISC-V have no registers for a whole filter anyway. Pairs and floats are costlier to make, and are
 * kept. */
static bool reloads_filter(const Depthwise *d)
{
    return d->dot.lanes > 1 && d->dot.group == 1 && d->dot.factor != F32;
}

/* Where the filter does not stay in registers, a tile of pixels shares its loads, and those of the epilogue. Four sums
 * take half of Helium's registers. A row that is hardly longer is one tile. */
static Partition choose_tiles(const Depthwise *d)
{
    enum { MAX_UNROLLED_TAPS = 9 }; /* more would be too much code */
    enum { WIDE_SUMS = 3 };         /* of four registers each: 12 of RISC-V's 32, beside the bias, inputs and weights */
    bool shares_loads = d->dot.lanes == 1 || reloads_filter(d);
    if (!shares_loads || d->ctx->options->small || d->w.y.kernel * d->w.x.kernel > MAX_UNROLLED_TAPS)
        return partition_evenly(d->w.x.output, 1);
    if (d->dot.lanes > 2 * d->ctx->target->lanes)
        return partition_evenly(d->w.x.output, WIDE_SUMS);
    return partition_evenly(d->w.x.output, MAX_TILE_PIXELS - (dim_max(d->w.x.output) > MAX_TILE_PIXELS));
}

static void pack_filter(Depthwise *d)
{
    const Operand *filter = &d->ctx->k->in[1];
    Tensor from = operand_tensor(d->ctx->temp_arena, filter);
    Ints shape = INTS(d->w.channels, d->w.y.kernel * d->w.x.kernel);
    Tensor packed = context_new_weights(d->ctx, from.type.elem, INTS(shape.at[1], shape.at[0]));
    Layout layout = layout_dense(type_fixed_count(&from.type));
    layout_transpose(&layout, shape_of_ints(shape), INTS(1, 0));
    layout_copy(&layout, (size_t)elem_size(from.type.elem), packed.blob->data, from.blob->data);
    d->filter = context_add_weights(d->ctx, packed);
}

/* Lane i of the result is a word that holds lane i of each. */
static Expr *pair_up(Builder *b, Expr *first, Expr *second)
{
    int mask[MAX_LANES];
    for (int i = 0; i < 2 * first->lanes; i++)
        mask[i] = i / 2 + i % 2 * first->lanes;
    if (first->lanes > 1)
        return ex_bitcast(b, ex_convert(b, ex_shuffle(b, first, second, mask, 2 * first->lanes), I16), I32);
    Expr *low = ex_and(b, ex_convert(b, first, I32), ex_int(b, I32, UINT16_MAX));
    return ex_or(b, low, ex_shl(b, ex_convert(b, second, I32), 16));
}

static Expr *load_weight(const Depthwise *d, int64_t ky, int64_t kx)
{
    Kernel *k = d->ctx->k;
    Builder *b = k->b;
    Elem elem = elem_info(k->in[1].type.elem)->compute;
    if (kx >= d->w.x.kernel)
        return ex_splat(b, ex_int(b, elem, 0), d->lanes.count);
    int64_t tap = ky * d->w.x.kernel + kx;
    Expr *q = ex_load(b, elem, d->filter, ix_plus(b, d->channel, tap * d->w.channels), d->lanes);
    if (k->anchor->op != OP_WEIGHT_ONLY_CONV)
        return q;
    return scaled_weights(k, q, ix(b, tap / scaled_block(k->anchor)), d->channel, d->lanes);
}

static void load_filter(Depthwise *d)
{
    int group = d->dot.group;
    for (int i = 0; i < d->w.y.kernel * d->steps; i++) {
        int64_t kx = (int64_t)(i % d->steps) * group;
        Expr *first = load_weight(d, i / d->steps, kx);
        d->weights[i] = group == 2 ? pair_up(d->ctx->b, first, load_weight(d, i / d->steps, kx + 1)) : first;
    }
}

/* An input pixel or padding. Without a row, it is padding. */
static Expr *load_pixel(const Depthwise *d, Expr *row, Expr *x, bool is_inside)
{
    Kernel *k = d->ctx->k;
    Builder *b = k->b;
    Expr *padding = ex_splat(b, padding_value(k), d->lanes.count);
    if (!row)
        return padding;
    Expr *pixel = ex_local(b, "pixel", padding);
    IF (b, is_inside ? ex_int(b, BOOL, true) : ix_within(b, x, d->w.x.input)) {
        Expr *index = window_input_index(b, &d->w, d->image, row, ix_assume(b, x, d->w.x.input), d->channel);
        st_set(b, pixel, operand_load(b, &k->in[0], index, d->lanes));
    }
    return ex_let(b, pixel);
}

static void fill_entries(const Depthwise *d, Expr *slot, Expr *row, Dim begin, Dim end, bool is_inside)
{
    Builder *b = d->ctx->b;
    FOR_RANGE (b, entry, ix(b, begin), ix(b, end)) {
        Expr *x = ix_madd(b, entry, d->spacing, ix(b, -d->w.x.before));
        Expr *value = load_pixel(d, row, x, is_inside);
        if (d->dot.group == 2)
            value = pair_up(b, value, load_pixel(d, row, ix_plus(b, x, d->w.x.dilation), is_inside));
        st_store(b, slot, ix_times(b, entry, d->lanes.count), ex_convert(b, value, entry_type(d)));
    }
}

/* One entry at a time, the code knows which pixels are padding. */
static void fill_border(const Depthwise *d, Expr *slot, Expr *row, Dim begin, Dim end)
{
    enum { MAX_UNROLLED = 2 }; /* what the padding of a 3 x 3 filter takes */
    Dim count = dim_sub(end, begin);
    bool unrolls =
        dim_is_fixed(begin) && dim_is_fixed(end) && count.constant <= MAX_UNROLLED && !d->ctx->options->small;
    if (!unrolls)
        fill_entries(d, slot, row, begin, end, false);
    for (int64_t i = 0; unrolls && i < count.constant; i++)
        fill_entries(d, slot, row, dim_add(begin, i), dim_add(begin, i + 1), false);
}

/* Rows count from the top of the padding. */
static Expr *ring_slot(const Depthwise *d, Expr *row)
{
    Builder *b = d->ctx->b;
    Expr *index = ix_times(b, ix_mod(b, row, d->slots), dim_mul(d->entries, d->lanes.count));
    Expr *slot = ex_offset(b, d->ring, entry_type(d), index);
    return d->slots > d->reach ? slot : ex_let(b, slot); /* without a remainder, all rows share one pointer */
}

/* The first entry that starts at or after an input pixel. */
static Dim entry_from(const Depthwise *d, Dim x)
{
    return dim_smaller(dim_ceil_div(dim_larger(dim_add(x, d->w.x.before), 0), d->spacing), d->entries);
}

/* The borders have loops of their own, so that the one between them needs no test. */
static void fill_row(const Depthwise *d, Expr *padded_row)
{
    Builder *b = d->ctx->b;
    Expr *slot = ring_slot(d, padded_row);
    Expr *row = ix_plus(b, padded_row, -d->w.y.before);
    Expr *exists = ix_within(b, row, d->w.y.input);
    IF (b, exists) {
        Dim first = entry_from(d, DIM(0));
        Dim end = dim_larger(first, entry_from(d, dim_sub(d->w.x.input, (d->dot.group - 1) * d->w.x.dilation)));
        Expr *y = ix_assume(b, row, d->w.y.input);
        fill_border(d, slot, y, DIM(0), first);
        fill_entries(d, slot, y, first, end, true);
        fill_border(d, slot, y, end, d->entries);
    }
    IF (b, ex_not(b, exists))
        fill_entries(d, slot, NULL, DIM(0), d->entries, false);
}

static void compute_tile(const Depthwise *d, Expr *const *slots, Expr *bias, Expr *y, Part pixels)
{
    Kernel *k = d->ctx->k;
    Builder *b = k->b;
    const Window *w = &d->w;
    Expr *sums[MAX_TILE_PIXELS];
    for (int p = 0; p < pixels.size; p++)
        sums[p] = bias;
    for (int i = 0; i < w->y.kernel * d->steps; i++) {
        Expr *weights = reloads_filter(d) ? load_weight(d, i / d->steps, i % d->steps) : d->weights[i];
        for (int p = 0; p < pixels.size; p++) {
            int64_t ahead = (int64_t)(i % d->steps) * d->dot.group * w->x.dilation / d->spacing;
            Expr *entry = ix_madd(b, ix_plus(b, pixels.start, p), w->x.stride / d->spacing, ix(b, ahead));
            Expr *inputs = ex_load(b, entry_type(d), slots[i / d->steps], ix_times(b, entry, d->lanes.count),
                                   FULL(d->lanes.count));
            sums[p] = multiply_add(b, &d->dot, inputs, weights, sums[p]);
        }
    }
    Expr *indices[MAX_TILE_PIXELS];
    for (int p = 0; p < pixels.size; p++)
        indices[p] = window_output_index(b, w, d->image, y, ix_plus(b, pixels.start, p), d->channel);
    store_together(k, indices, sums, pixels.size, d->lanes);
}

static void compute_row(const Depthwise *d, Expr *bias, Expr *y)
{
    Builder *b = d->ctx->b;
    const Axis *axis = &d->w.y;
    Expr *slots[MAX_TAPS];
    for (int ky = 0; ky < axis->kernel; ky++)
        slots[ky] = ring_slot(d, ix_madd(b, y, axis->stride, ix(b, ky * axis->dilation)));
    FOR (b, tile, d->tiles.count)
        FOR_EACH_SIZE (b, pixels, d->tiles, tile)
            compute_tile(d, slots, bias, y, pixels);
}

/* The padding above and below has loops of its own, so that no row needs a test. */
static void compute_image(Depthwise *d)
{
    Builder *b = d->ctx->b;
    const Axis *axis = &d->w.y;
    int64_t top = min_i64(max_i64(axis->before, 0), d->slots);
    int64_t bottom = min_i64(max_i64(axis->before + dim_fixed(axis->input), top), d->slots);
    int64_t bounds[] = {0, top, bottom, d->slots};
    for (int i = 0; i < 3; i++)
        FOR_RANGE (b, row, ix(b, bounds[i]), ix(b, bounds[i + 1]))
            fill_row(d, row);
    load_filter(d);
    Expr *bias = initial_sums(d->ctx->k, d->channel, d->lanes);
    FOR (b, y, axis->output)
        compute_row(d, bias, y);
}

static void compute_band(Depthwise *d, Expr *band)
{
    Builder *b = d->ctx->b;
    const Axis *axis = &d->w.y;
    load_filter(d);
    Expr *bias = initial_sums(d->ctx->k, d->channel, d->lanes);
    Expr *first = ex_let(b, ix_times(b, band, d->band));
    FOR_RANGE (b, y, first, ex_min(b, ix_plus(b, first, d->band), ix(b, axis->output))) {
        Expr *kept = ex_select(b, ex_eq(b, y, first), ix(b, 0), ix(b, max_i64(d->reach - axis->stride, 0)));
        FOR_RANGE (b, row, ix_madd(b, y, axis->stride, kept), ix_madd(b, y, axis->stride, ix(b, d->reach)))
            fill_row(d, row);
        compute_row(d, bias, y);
    }
}

bool generate_quant_depthwise(KernelContext *ctx)
{
    Kernel *k = ctx->k;
    Builder *b = ctx->b;
    Depthwise d = {.ctx = ctx};
    if (!has_narrow_weights(k) || k->anchor->op == OP_MATMUL || !conv_is_depthwise(k->anchor) ||
        !layer_window(k->anchor, 2, &d.w) || !k->in[1].constant || d.w.y.kernel * d.w.x.kernel > MAX_TAPS)
        return false;
    d.dot = choose_dot(ctx, 2, 1, d.w.channels);
    plan_ring(&d);
    if (sat_mul(d.reach, dim_max(d.entries)) >
        16 * (dim_max(dim_mul(d.w.y.input, d.w.x.input)) + MAX_TAPS)) /* nearly all of it padding */
        return false;
    if (allow_result_in_place(ctx, d.reach)) /* a second band would read rows again */
        d.band = d.w.y.output;
    pack_filter(&d);
    narrow_epilogue_tables(ctx);
    context_describe(ctx, "int%d %s, depthwise", elem_bits(k->in[1].type.elem), d.dot.name);

    /* One vector's sum and epilogue are a long chain, so a second goes beside it. */
    int least = d.dot.lanes;
    int lanes = takes_double_vectors(ctx, &d.dot) && d.w.channels > least && !ctx->options->small ? 2 * least : least;
    d.slots = choose_slots(&d, lanes);
    d.tiles = choose_tiles(&d);
    int64_t per_task = round_up(d.slots * dim_max(d.entries) * lanes, ctx->tasks > 1 ? 32 : 1);
    Expr *scratch = context_add_scratch(ctx, entry_type(&d), per_task * ctx->tasks);
    Partition vectors = partition_greedily(d.w.channels, lanes);
    Shape items = SHAPE(d.w.images, dim_ceil_div(d.w.y.output, d.band), vectors.count);
    PARALLEL_FOR (k, item, shape_count(items)) {
        Expr *at[3];
        ix_unflatten(b, item, items, at);
        d.image = ex_let(b, at[0]);
        d.ring = ex_let(b, ex_offset(b, scratch, entry_type(&d), ix_times(b, b->task, per_task)));
        FOR_EACH_SIZE (b, channels, vectors, at[2]) {
            d.channel = channels.start;
            d.lanes = (Lanes){channels.size > least ? lanes : least, channels.size};
            if (d.slots > d.reach)
                compute_image(&d);
            else
                compute_band(&d, at[1]);
        }
    }
    return true;
}
