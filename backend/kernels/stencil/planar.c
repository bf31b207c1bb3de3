/* A depthwise convolution whose input and result are both channels-first, with vectors along the rows. Between other
 * convolutions a layer is channels-last. One on its own would spend most of its time in two transposes.
 *
 *     parallel for image, channel, band of output rows:
 *         stage the band's input rows, with their padding
 *         for tile of rows, and vector of pixels in them:
 *             each staged row under the tile is loaded once for each tap, and added into the totals that it touches
 *             store epilogue(totals)
 *
 * A transposed layer with a spread of s stages each pixel s times. Output x then meets the staged pixels x, x + s, and
 * so on, with weights that repeat every s lanes. */
#include "backend/kernels/stencil/loops.h"

enum {
    MAX_ROWS = 8, /* of a tile: enough totals to keep two multipliers with a latency of 4 cycles busy */
    PATTERN = 16, /* lanes in which a transposed layer's weights are packed: the most that any vector has */
};

typedef struct Planar {
    KernelContext *ctx;
    Axis y, x;
    int64_t spread_y, spread_x, channels;
    int lanes, rows;
    int64_t taps, tap_step; /* that an output meets along a row, and the staged pixels from one to the next */
    int64_t lead, first;    /* the places in a staged row of output 0's first tap, and of input pixel 0 */
    Dim length;             /* of the part of a staged row that is read */
    int64_t pitch;          /* from one staged row to the next */
    int64_t band;           /* output rows; whole tiles */
    Expr *weights;

    /* The work in hand. */
    Expr *plane, *channel, *staged;
} Planar;

static bool make_planar(Operand *o, Shape shape)
{
    return layout_transpose(&o->layout, shape, perm_moving(shape.len, shape.len - 1, 1));
}

/* A copy of the kernel whose indices count channels-first. NULL unless its input and its result then lie in rows. */
static Kernel *planar_kernel(const KernelContext *ctx)
{
    Kernel *k = arena_copy(ctx->temp_arena, ctx->k, sizeof *k);
    k->in = arena_copy(ctx->temp_arena, k->in, (size_t)k->anchor->in.len * sizeof *k->in);
    k->epilogue.at = arena_copy(ctx->temp_arena, k->epilogue.at, (size_t)k->epilogue.len * sizeof *k->epilogue.at);
    bool works = make_planar(&k->in[0], type_shape(&k->in[0].type)) && make_planar(&k->out, shape_of(k->anchor));
    for (int i = 0; i < k->epilogue.len; i++)
        works = works && (k->epilogue.at[i].kind != EPILOGUE_LOAD ||
                          make_planar(&k->epilogue.at[i].source, shape_of(k->anchor)));
    return works && dim_equal(layout_run(&k->out.layout).stride, 1) ? k : NULL;
}

/* The staged row that an output row meets by a row of the kernel, or -1 if that falls between two. */
static int64_t row_under(const Planar *p, int64_t output, int64_t tap)
{
    int64_t at = output * p->y.stride + tap * p->y.dilation - p->y.before % p->spread_y;
    return at % p->spread_y ? -1 : at / p->spread_y;
}

/* The staged rows under so many output rows. */
static int64_t rows_under(const Planar *p, int64_t outputs)
{
    return ((outputs - 1) * p->y.stride + axis_reach(&p->y) - 1) / p->spread_y + 1;
}

/* A band's staged rows take at most half of the first cache, unless it is a single tile. */
static void plan_bands(Planar *p)
{
    const KernelContext *ctx = p->ctx;
    int64_t height = typical_size(p->y.output);
    p->rows = (int)round_up(partition_evenly(height, MAX_ROWS).size, p->spread_y);
    int64_t fitting = ctx->target->machine.l1_bytes / 2 / (p->pitch * elem_size(F32));
    int64_t tiles = 1;
    while (!ctx->options->small && tiles * p->rows < height && rows_under(p, (tiles + 1) * p->rows) <= fitting)
        tiles++;
    p->band = round_up(ceil_div(height, ceil_div(height, tiles * p->rows)), p->rows);
}

static Planar plan_planar(KernelContext *ctx)
{
    const Node *conv = ctx->k->anchor;
    int last = conv->type.rank - 3;
    Planar p = {ctx, {DIM(1), DIM(1), 1, 1, 1}, layer_axis(conv, last), 1, conv->attrs.input_dilations.at[last]};
    if (last > 0) {
        p.y = layer_axis(conv, 0);
        p.spread_y = conv->attrs.input_dilations.at[0];
    }
    p.channels = conv->attrs.group;
    p.lanes = (int)max_i64(ctx->k->lanes, p.spread_x);
    p.taps = ceil_div(p.x.kernel, p.spread_x);
    p.tap_step = p.x.dilation * p.spread_x;
    p.lead = max_i64(p.spread_x - 1 - p.x.before, 0);
    p.first = p.lead + p.x.before - (p.spread_x - 1);
    p.length = dim_add(dim_mul(dim_round_up(p.x.output, p.lanes), p.x.stride), p.lead + (p.taps - 1) * p.tap_step);
    int64_t written = p.first + round_up(dim_max(p.x.input), p.lanes) * p.spread_x;
    p.pitch = round_up(max_i64(dim_max(p.length), written), p.lanes) + p.lanes; /* zeros are stored in whole vectors */
    plan_bands(&p);
    return p;
}

/* The tap of a filter's row by which output x meets its i-th pixel. It may lie past the row. */
static int64_t tap_at(const Planar *p, int64_t x, int64_t i)
{
    return i * p->spread_x + ((p->x.before - x) % p->spread_x + p->spread_x) % p->spread_x;
}

static int64_t packed_lanes(const Planar *p)
{
    return p->spread_x > 1 ? PATTERN : 1;
}

/* As [channel][kernel row][taps][lanes]. */
static Expr *pack_weights(const Planar *p)
{
    Tensor filter = operand_tensor(p->ctx->temp_arena, &p->ctx->k->in[1]);
    int64_t lanes = packed_lanes(p);
    Tensor packed = context_new_weights(p->ctx, F32, INTS(p->channels * p->y.kernel, p->taps, lanes));
    for (int64_t i = 0; i < type_fixed_count(&packed.type); i++) {
        int64_t tap = tap_at(p, i % lanes, i / lanes % p->taps);
        if (tap < p->x.kernel)
            tensor_set(&packed, i, tensor_get(&filter, i / lanes / p->taps * p->x.kernel + tap));
    }
    return context_add_weights(p->ctx, packed);
}

/* May clear a little more. */
static void clear(const Planar *p, Expr *row, Dim first, Dim end)
{
    Builder *b = p->ctx->b;
    FOR (b, i, dim_ceil_div(dim_larger(dim_sub(end, first), 0), p->lanes))
        st_store(b, row, ix_madd(b, i, p->lanes, ix(b, first)), ex_splat(b, ex_number(b, F32, 0), p->lanes));
}

static void stage_row(const Planar *p, Expr *row, Expr *y)
{
    Builder *b = p->ctx->b;
    clear(p, row, DIM(0), DIM(p->first));
    clear(p, row, dim_add(dim_mul(p->x.input, p->spread_x), p->first), p->length);
    Expr *start = ix_times(b, ix_madd(b, p->plane, p->y.input, ix_assume(b, y, p->y.input)), p->x.input);
    FOR_VECTORS (b, v, p->x.input, p->lanes) {
        Lanes lanes = v.lanes;
        lanes.count = p->lanes;
        Expr *x = ex_splat(b, operand_load(b, &p->ctx->k->in[0], ex_add(b, start, v.at), lanes), p->lanes);
        x = ex_fill_tail(b, x, lanes, ex_number(b, F32, 0));
        for (int64_t done = 0; done < lanes.active * p->spread_x; done += p->lanes) {
            int repeated[MAX_LANES];
            for (int i = 0; i < p->lanes; i++)
                repeated[i] = (int)((done + i) / p->spread_x);
            st_store(b, row, ix_madd(b, v.at, p->spread_x, ix(b, p->first + done)),
                     ex_shuffle(b, x, x, repeated, p->lanes));
        }
    }
}

static void stage_band(const Planar *p, Expr *top)
{
    Builder *b = p->ctx->b;
    Expr *first = ix_plus(b, ix_div(b, ix_times(b, top, p->y.stride), p->spread_y), -(p->y.before / p->spread_y));
    FOR (b, i, rows_under(p, p->band)) {
        Expr *row = ex_let(b, ex_offset(b, p->staged, F32, ix_times(b, i, p->pitch)));
        Expr *y = ex_let(b, ex_add(b, first, i));
        Expr *exists = ix_within(b, y, p->y.input);
        IF (b, exists)
            stage_row(p, row, y);
        IF (b, ex_not(b, exists))
            clear(p, row, DIM(0), p->length);
    }
}

/* What a vector of outputs meets by its i-th tap. Lanes that have no such tap get 0, since an infinity times their
 * weight of 0 would be a NaN. */
static Expr *load_pixels(const Planar *p, Expr *row, Expr *x, int64_t i)
{
    Builder *b = p->ctx->b;
    Expr *index = ix_madd(b, x, p->x.stride, ix(b, p->lead + i * p->tap_step));
    Expr *pixels = ex_load(b, F32, row, index, FULL(p->lanes));
    bool is_strided = p->x.stride > 1;
    if (!is_strided && (i + 1) * p->spread_x <= p->x.kernel)
        return pixels;
    Expr *other =
        is_strided ? ex_load(b, F32, row, ix_plus(b, index, p->lanes), FULL(p->lanes)) : ex_like(b, pixels, 0);
    int picks[MAX_LANES];
    for (int lane = 0; lane < p->lanes; lane++)
        picks[lane] = is_strided ? 2 * lane : lane + (tap_at(p, lane, i) < p->x.kernel ? 0 : p->lanes);
    return ex_shuffle(b, pixels, other, picks, p->lanes);
}

static Expr *load_weight(const Planar *p, int64_t row, int64_t i)
{
    Builder *b = p->ctx->b;
    int64_t lanes = packed_lanes(p);
    Expr *index = ix_madd(b, p->channel, p->y.kernel * p->taps * lanes, ix(b, (row * p->taps + i) * lanes));
    return ex_splat(b, ex_load(b, F32, p->weights, index, FULL((int)min_i64(lanes, p->lanes))), p->lanes);
}

/* One column of the filter at a time, whose weights stay in registers. */
static void add_taps(const Planar *p, Expr *corner, Expr *x, Expr **totals)
{
    Builder *b = p->ctx->b;
    for (int64_t i = 0; i < p->taps; i++) {
        Expr *weights[MAX_PLANAR_TAPS] = {0};
        for (int64_t tap = 0; tap < p->y.kernel; tap++)
            weights[tap] = load_weight(p, tap, i);
        for (int64_t row = 0; row < rows_under(p, p->rows); row++) {
            Expr *pixels = NULL;
            for (int r = 0; r < p->rows; r++)
                for (int64_t tap = 0; tap < p->y.kernel; tap++) {
                    if (row_under(p, r, tap) != row)
                        continue;
                    pixels = pixels ? pixels : load_pixels(p, ex_offset(b, corner, F32, ix(b, row * p->pitch)), x, i);
                    totals[r] = ex_fma(b, pixels, weights[tap], totals[r]);
                }
        }
    }
}

/* `top` is its first output row, and `corner` the first staged row under it. */
static void compute_tile_row(const Planar *p, Expr *top, Expr *corner)
{
    Kernel *k = p->ctx->k;
    Builder *b = k->b;
    Expr *bias = k->anchor->in.len > 2 ? operand_load(b, &k->in[2], p->channel, SCALAR) : ex_number(b, F32, 0);
    FOR_VECTORS (b, v, p->x.output, p->lanes) {
        Expr *totals[MAX_ROWS];
        for (int r = 0; r < p->rows; r++)
            totals[r] = ex_splat(b, bias, p->lanes);
        add_taps(p, corner, v.at, totals);
        for (int r = 0; r < p->rows; r++) {
            Expr *y = ix_plus(b, top, r);
            IF (b, ex_lt(b, y, ix(b, p->y.output))) {
                Expr *line = ix_madd(b, p->plane, p->y.output, ix_assume(b, y, p->y.output));
                kernel_store(k, ix_madd(b, line, p->x.output, v.at), ex_lanes(b, totals[r], 0, v.lanes.count), v.lanes);
            }
        }
    }
}

bool generate_planar_depthwise(KernelContext *ctx)
{
    if (ctx->k->lanes == 1 || ctx->k->stages.len || !defined_by(ctx->k->anchor, OP_CONV) ||
        !conv_suits_planes(ctx->k->anchor) || !ctx->k->in[1].constant)
        return false;
    KernelContext planar = *ctx;
    planar.k = planar_kernel(ctx);
    if (!planar.k)
        return false;
    Builder *b = ctx->b;
    Planar p = plan_planar(&planar);
    context_describe(ctx, "planar depthwise, tile %dx%d", p.rows, p.lanes);
    p.weights = pack_weights(&p);
    int64_t per_task = rows_under(&p, p.band) * p.pitch;
    Expr *scratch = context_add_scratch(ctx, F32, ctx->tasks * per_task);
    Dim bands = dim_ceil_div(p.y.output, p.band);
    PARALLEL_FOR (planar.k, item, dim_mul(dim_mul(dim_of(ctx->k->anchor, 0), p.channels), bands)) {
        p.plane = ex_let(b, ix_div(b, item, bands));
        p.channel = ex_let(b, ix_mod(b, p.plane, p.channels));
        p.staged = ex_let(b, ex_offset(b, scratch, F32, ix_times(b, b->task, per_task)));
        Expr *top = ex_let(b, ix_times(b, ix_mod(b, item, bands), p.band));
        stage_band(&p, top);
        FOR (b, tile, p.band / p.rows) {
            Expr *skipped = ix_times(b, tile, p.rows * p.y.stride / p.spread_y * p.pitch);
            compute_tile_row(&p, ix_madd(b, tile, p.rows, top), ex_offset(b, p.staged, F32, skipped));
        }
    }
    return true;
}
