/* The Winograd kernel. winograd.h explains the letters.
 *
 *     parallel for block of tiles:
 *         for tile in block:  V[point][tile] = B input B'
 *         for panel of filters:
 *             for point:  M[point] = V[point] x U[point], a GEMM
 *             for tile in block:  store epilogue(A M[tile] A' + bias)
 *
 * U is stored, or made from the taps just before its use.
 * If there is always just one block, threads share first its tiles and then its panels. */
#include "backend/kernels/winograd/winograd.h"

typedef struct Winograd {
    KernelContext *ctx;
    WinogradLayer layer;
    WinogradPlan plan;
    int lanes, points;
    Elem factor, sum; /* the types of U and V, and of M */
    Partition chunks; /* of the depth, for weights that are transformed late */
    Expr *weights, *coefficients, *scratch;
    Expr *padding_terms; /* of an integer layer whose padding is not 0 */
    /* The scratch, in words of 4 bytes. */
    int64_t v_row;                     /* from one tile's channels to the next one's */
    int64_t v_point, m_point, u_point; /* from one point's matrix to the next */
    int64_t v_size, m_size, u_size;
} Winograd;

/* Tiles that are the rows of one GEMM. */
typedef struct TileBlock {
    Expr *first, *count;
    Range parts;  /* of plan.tiling.rows, each a register tile */
    Expr *origin; /* where the first of those starts */
    Expr *v;
} TileBlock;

typedef struct Corner {
    Expr *image, *y, *x; /* of a tile's first output. An image may be a plane of a volume */
} Corner;

static Expr *first_output(Builder *b, const Axis *axis, const WinogradAxis *tile_axis, Expr *tile)
{
    tile = ex_let(b, tile);
    Expr *first = ix_madd(b, ix_div(b, tile, axis->dilation), tile_axis->outputs * axis->dilation,
                          ix_mod(b, tile, axis->dilation));
    return axis->dilation > 1 ? ix_assume(b, ex_let(b, first), axis->output) : first;
}

static Corner tile_corner(const Winograd *g, Expr *tile)
{
    Builder *b = g->ctx->b;
    Expr *at[MAX_RANK];
    Shape tiles = SHAPE(dim_mul(g->layer.w.images, g->layer.w.z.output), tiles_along(&g->layer.w.y, &g->plan.y),
                        tiles_along(&g->layer.w.x, &g->plan.x));
    ix_unflatten(b, ix_assume(b, tile, g->plan.tiles), tiles, at);
    Corner corner = {.image = ex_let(b, at[0])};
    corner.y = first_output(b, &g->layer.w.y, &g->plan.y, at[1]);
    corner.x = first_output(b, &g->layer.w.x, &g->plan.x, at[2]);
    return corner;
}

/* A row or column of a tile's input. One that may be padding is read from the nearest real one, and masked. */
typedef struct Line {
    Expr *at, *mask;
} Line;

static void find_lines(const Winograd *g, const Axis *axis, Expr *output, Expr *first_tap, int count, Line *lines)
{
    Builder *b = g->ctx->b;
    for (int i = 0; i < count; i++) {
        Expr *at = axis_position(b, axis, output, ix_plus(b, first_tap, i));
        lines[i] = (Line){at, NULL};
        Expr *is_inside = ix_within(b, at, axis->input);
        if (is_inside->kind == EX_CONST && is_inside->value.i)
            continue;
        Expr *mask = ex_select(b, is_inside, ex_int(b, I32, -1), ex_int(b, I32, 0));
        lines[i].at = ix_assume(b, ex_min(b, ex_max(b, at, ix(b, 0)), ix(b, dim_sub(axis->input, 1))), axis->input);
        lines[i].mask = mask;
    }
}

static Expr *masked(Builder *b, Expr *x, const Line *line)
{
    return line->mask ? ex_bitcast(b, ex_and(b, ex_bitcast(b, x, I32), line->mask), x->elem) : x;
}

/* Bytes lose the value of padding, so that a mask can stand for that too. */
static Expr *load_input(const Winograd *g, Expr *index, Lanes lanes)
{
    Builder *b = g->ctx->b;
    const Kernel *k = g->ctx->k;
    Expr *x = ex_splat(b, operand_load(b, &k->in[0], index, lanes), lanes.count);
    if (!is_integer_layer(&g->layer))
        return x;
    return ex_sub(b, ex_convert(b, x, I16), ex_int(b, I16, k->anchor->attrs.value.i));
}

/* `slice` has a coordinate for each axis. The last vector may reach into the next slice's place, which is made later.
 */
static void transform_slice(const Winograd *g, Corner corner, Expr *const *slice, Expr *v)
{
    Builder *b = g->ctx->b;
    const WinogradAxis *ay = &g->plan.y;
    const WinogradAxis *ax = &g->plan.x;
    int group = g->layer.dot.group;
    Line plane = {0};
    Line ys[MAX_POINTS] = {0};
    Line xs[MAX_POINTS] = {0};
    find_lines(g, &g->layer.w.z, ix_mod(b, corner.image, g->layer.w.z.output), slice[0], 1, &plane);
    find_lines(g, &g->layer.w.y, corner.y, ix_times(b, slice[1], ay->kernel.columns), ay->inputs, ys);
    find_lines(g, &g->layer.w.x, corner.x, ix_times(b, slice[2], ax->kernel.columns), ax->inputs, xs);
    for (int j = 0; plane.mask && j < ax->inputs; j++)
        xs[j].mask = xs[j].mask ? ex_and(b, xs[j].mask, plane.mask) : plane.mask;
    Expr *image = ex_let(b, ix_madd(b, ix_div(b, corner.image, g->layer.w.z.output), g->layer.w.z.input, plane.at));
    FOR_VECTORS (b, channels, g->layer.w.channels, g->layer.dot.lanes * group) {
        Expr *d[MAX_POINTS][MAX_POINTS] = {0};
        for (int j = 0; j < ax->inputs; j++) {
            for (int i = 0; i < ay->inputs; i++) {
                Expr *index = window_input_index(b, &g->layer.w, image, ys[i].at, xs[j].at, channels.at);
                d[i][j] = masked(b, load_input(g, index, channels.lanes), &ys[i]);
            }
            apply_transform(b, &ay->input, &d[0][j], &d[0][j], MAX_POINTS);
        }
        for (int i = 0; i < ay->points; i++) {
            for (int j = 0; j < ax->inputs; j++)
                d[i][j] = masked(b, d[i][j], &xs[j]);
            apply_transform(b, &ax->input, d[i], d[i], 1);
            for (int j = 0; j < ax->points; j++)
                st_store(b, v, ix_plus(b, channels.at, (i * ax->points + j) * g->v_point * group), d[i][j]);
        }
    }
}

static void transform_input(const Winograd *g, Expr *tile, Expr *v)
{
    Builder *b = g->ctx->b;
    Corner corner = tile_corner(g, tile);
    Shape slices = SHAPE(g->layer.w.z.kernel, g->plan.y.slices, g->plan.x.slices);
    Expr *slice[MAX_RANK];
    FOR_ALL (b, slice, slices) {
        Expr *place = ix_times(b, ix_flatten(b, slice, slices), g->plan.depth / g->plan.slices);
        transform_slice(g, corner, slice, ex_offset(b, v, F32, place));
    }
}

static Elem stored_type(const Winograd *g)
{
    return is_integer_layer(&g->layer) ? I8 : F32;
}

/* Makes U for one row of points. That row is a loop counter, so its row of G is loaded from a table. */
static void transform_weights(const Winograd *g, Panel taps, int channels, Expr *row, Panel u)
{
    Builder *b = g->ctx->b;
    int64_t height = g->plan.y.kernel.columns;
    int64_t width = g->plan.x.kernel.columns;
    int group = g->layer.dot.group;
    int lanes = g->lanes * group;
    int64_t stride = dim_fixed(taps.stride) * group;
    int64_t length = dim_fixed(u.stride) * group;
    Expr *coefficients[MAX_POINTS] = {0};
    for (int y = 0; y < height; y++)
        coefficients[y] =
            ex_splat(b, ex_load(b, g->factor, g->coefficients, ix_madd(b, row, height, ix(b, y)), SCALAR), lanes);
    FOR (b, channel, channels)
        for (int first = 0; first < length; first += lanes) {
            Expr *line[MAX_POINTS] = {0};
            for (int64_t tap = 0; tap < height * width; tap++) {
                Expr *index = ix_madd(b, channel, height * width * stride,
                                      ix(b, tap * stride + panel_column(&taps, first / group) * group));
                Expr *weight = ex_convert(b, ex_load(b, stored_type(g), taps.pointer, index, FULL(lanes)), g->factor);
                Expr **sum = &line[tap % width];
                *sum = *sum ? ex_fma(b, weight, coefficients[tap / width], *sum) : ex_mul(b, weight, coefficients[0]);
            }
            apply_transform(b, &g->plan.x.kernel, line, line, 1);
            for (int j = 0; j < g->plan.x.points; j++)
                st_store(b, u.pointer, ix_madd(b, channel, length, ix(b, j * g->u_point * group + first)), line[j]);
        }
}

/* M = V x U at one point, or M += V x U for a chunk of the channels. */
static void multiply_point(const Winograd *g, const TileBlock *block, Expr *v, Panel u, Expr *m, Part columns,
                           int64_t depth, Prefetch ahead)
{
    Builder *b = g->ctx->b;
    Partition heights = g->plan.tiling.rows;
    Dim parts = dim_is_fixed(heights.count) ? heights.count : dim_larger(dim_div(heights.count, g->plan.blocks), 1);
    ahead.bytes = dim_ceil_div(ahead.bytes, parts);
    int64_t width = round_up(columns.size, g->lanes); /* of M */
    FOR_IN (b, number, block->parts) {
        Expr *fetched = ix_times(b, ex_sub(b, number, block->parts.first), dim_mul(ahead.bytes, depth));
        Prefetch share = ahead;
        share.pointer = ex_let(b, ex_offset(b, ahead.pointer, U8, fetched));
        FOR_EACH_SIZE (b, tiles, heights, number) {
            Expr *row = ex_sub(b, tiles.start, block->origin);
            Expr *first = ex_let(b, ex_offset(b, v, F32, ix_times(b, row, g->v_row)));
            Expr *sums = ex_let(b, ex_offset(b, m, F32, ix_times(b, row, width)));
            Expr *rows[MAX_TILE_ROWS];
            for (int r = 0; r < tiles.size; r++)
                rows[r] = ex_offset(b, first, F32, ix(b, r * g->v_row));
            Tile tile = tile_open_as(b, g->sum, tiles.size, columns, g->lanes,
                                     depth < g->plan.depth ? &(Panel){sums, DIM(width), true} : NULL);
            tile_multiply(b, &tile, rows, DIM(1), u, DIM(depth), share);
            tile_spill(b, &tile, sums, width);
        }
    }
}

static Expr *at_point(Builder *b, Expr *pointer, Expr *point, int64_t spacing)
{
    return ex_let(b, ex_offset(b, pointer, F32, ix_times(b, point, spacing)));
}

/* The stored weights of some filters, which have `depth` words each. */
static Panel stored_panel(const Winograd *g, Part filters, int64_t depth)
{
    Builder *b = g->ctx->b;
    Expr *start = stored_panel_start(b, &g->plan.tiling, filters.start, DIM(depth));
    Expr *pointer = ex_offset(b, g->weights, stored_type(g), ix_times(b, start, g->layer.dot.group));
    Panel panel = {ex_let(b, pointer), DIM(round_up(filters.size, g->lanes)), true};
    return panel_in_strips(panel, &g->plan.tiling, DIM(depth));
}

/* Each point's weights are fetched while the one before is multiplied. */
static void multiply_stored(const Winograd *g, const TileBlock *block, Expr *m, Part filters)
{
    Builder *b = g->ctx->b;
    Panel weights = stored_panel(g, filters, g->points * g->plan.depth);
    int64_t stride = dim_fixed(weights.stride);
    int64_t size = g->plan.depth * stride;
    FOR (b, point, g->points) {
        Panel u = weights;
        u.pointer = at_point(b, weights.pointer, point, size);
        Prefetch ahead = {ex_offset(b, u.pointer, F32, ix(b, size)), DIM(4 * stride)};
        multiply_point(g, block, at_point(b, block->v, point, g->v_point), u, at_point(b, m, point, g->m_point),
                       filters, g->plan.depth, prefetch_each_strip(ahead, &u, filters.size));
    }
}

/* A chunk of channels at a time, so that its taps and a row of its points stay in cache. Meanwhile the next chunk's
 * taps are fetched, a share at each point. */
static void multiply_transforming(const Winograd *g, const TileBlock *block, Expr *m, Expr *u, Part filters)
{
    Builder *b = g->ctx->b;
    int64_t width = round_up(filters.size, g->lanes);
    int64_t taps = (int64_t)g->plan.y.kernel.columns * g->plan.x.kernel.columns;
    Panel weights = stored_panel(g, filters, taps * g->plan.depth);
    int word_bytes = g->layer.dot.group * elem_size(stored_type(g));
    int64_t bytes = taps * dim_fixed(weights.stride) * word_bytes; /* for one step of depth */
    FOR (b, i, dim_fixed(g->chunks.count) > 1 ? g->m_size / g->lanes : 0)
        st_store(b, m, ix_times(b, i, g->lanes), ex_splat(b, ex_number(b, g->sum, 0), g->lanes));
    FOR (b, number, g->chunks.count)
        FOR_EACH_SIZE (b, chunk, g->chunks, number) {
            Panel source = weights;
            source.pointer = ex_let(b, ex_offset(b, weights.pointer, U8, ix_times(b, chunk.start, bytes)));
            FOR (b, row, g->plan.y.points) {
                transform_weights(g, source, chunk.size, row, (Panel){u, DIM(width)});
                FOR (b, column, g->plan.x.points) {
                    Expr *point = ix_madd(b, row, g->plan.x.points, column);
                    Prefetch ahead = {.bytes = dim_ceil_div(bytes, g->points)};
                    Expr *offset = ix_madd(b, point, dim_mul(ahead.bytes, chunk.size), ix(b, bytes * chunk.size));
                    ahead.pointer = ex_offset(b, source.pointer, U8, offset);
                    ahead = prefetch_each_strip(ahead, &source, filters.size);
                    ahead.strip_bytes = source.strip_size * word_bytes;
                    Expr *inputs = at_point(b, ex_offset(b, block->v, F32, chunk.start), point, g->v_point);
                    Panel panel = {at_point(b, u, column, g->u_point), DIM(width), true};
                    multiply_point(g, block, inputs, panel, at_point(b, m, point, g->m_point), filters, chunk.size,
                                   ahead);
                }
            }
        }
}

/* Takes an integer output's scale out again; see winograd.h. */
static Expr *unscaled(const Winograd *g, Expr *x)
{
    Builder *b = g->ctx->b;
    uint32_t odd = (uint32_t)(g->plan.y.scale * g->plan.x.scale);
    int shift = 0;
    for (; odd % 2 == 0; odd /= 2)
        shift++;
    uint32_t inverse = odd; /* right in its low 3 bits. Each step of Newton's method doubles those */
    while (inverse * odd != 1)
        inverse *= 2 - inverse * odd;
    x = odd > 1 ? ex_mul(b, x, ex_int(b, I32, inverse)) : x;
    return shift ? ex_shr(b, x, shift) : x;
}

static void store_outputs(const Winograd *g, Corner corner, int row, Expr *const *values, Expr *filter, Lanes lanes)
{
    Builder *b = g->ctx->b;
    Kernel *k = g->ctx->k;
    Expr *y = ix_plus(b, corner.y, row * g->layer.w.y.dilation);
    Expr *bias = k->anchor->in.len > 2 ? operand_load(b, &k->in[2], filter, lanes) : NULL;
    if (g->padding_terms) {
        Expr *term = ex_load(b, I32, g->padding_terms, filter, lanes);
        bias = bias ? ex_add(b, bias, term) : term;
    }
    IF (b, ex_lt(b, y, ix(b, g->layer.w.y.output))) {
        y = ix_assume(b, y, g->layer.w.y.output);
        for (int j = 0; j < g->plan.x.outputs; j++) {
            Expr *x = ix_plus(b, corner.x, j * g->layer.w.x.dilation);
            IF (b, ex_lt(b, x, ix(b, g->layer.w.x.output))) {
                Expr *index =
                    window_output_index(b, &g->layer.w, corner.image, y, ix_assume(b, x, g->layer.w.x.output), filter);
                Expr *sum = unscaled(g, values[j]);
                kernel_store(k, index, bias ? ex_add(b, sum, bias) : sum, lanes);
            }
        }
    }
}

static void transform_output(const Winograd *g, Corner corner, Expr *m, Expr *filter, Lanes lanes)
{
    Builder *b = g->ctx->b;
    const WinogradAxis *ay = &g->plan.y;
    const WinogradAxis *ax = &g->plan.x;
    Expr *d[MAX_POINTS][MAX_POINTS] = {0};
    for (int j = 0; j < ax->points; j++) {
        for (int i = 0; i < ay->points; i++)
            d[i][j] = ex_load(b, g->sum, m, ix(b, (i * ax->points + j) * g->m_point), FULL(g->lanes));
        apply_transform(b, &ay->output, &d[0][j], &d[0][j], MAX_POINTS);
    }
    for (int i = 0; i < ay->outputs; i++) {
        apply_transform(b, &ax->output, d[i], d[i], 1);
        store_outputs(g, corner, i, d[i], filter, lanes);
    }
}

/* `own` is the task's scratch for M and U. */
static void compute_panel(const Winograd *g, const TileBlock *block, Expr *own, Expr *panel)
{
    Builder *b = g->ctx->b;
    FOR_EACH_SIZE (b, filters, g->plan.tiling.panels, panel) {
        if (g->plan.transforms_late)
            multiply_transforming(g, block, own, ex_offset(b, own, F32, ix(b, g->m_size)), filters);
        else
            multiply_stored(g, block, own, filters);
        Partition vectors = partition_greedily(filters.size, g->lanes);
        FOR_RANGE (b, tile, ix(b, 0), block->count) {
            Corner corner = tile_corner(g, ex_add(b, block->first, tile));
            FOR (b, number, vectors.count)
                FOR_EACH_SIZE (b, vector, vectors, number) {
                    Expr *m = ex_let(
                        b, ex_offset(b, own, F32, ix_madd(b, tile, round_up(filters.size, g->lanes), vector.start)));
                    transform_output(g, corner, m, ex_add(b, filters.start, vector.start),
                                     (Lanes){g->lanes, vector.size});
                }
        }
    }
}

static Expr *scratch_at(const Winograd *g, int64_t per_task, int64_t offset)
{
    Builder *b = g->ctx->b;
    return ex_let(b, ex_offset(b, g->scratch, F32, ix_madd(b, b->task, per_task, ix(b, offset))));
}

/* Of fixed blocks the last may be short. Its products then also run over stale rows of V, whose results nothing reads.
 */
static TileBlock find_block(const Winograd *g, Expr *number, Expr *v)
{
    Builder *b = g->ctx->b;
    const WinogradPlan *plan = &g->plan;
    Partition rows = plan->tiling.rows;
    if (dim_is_fixed(plan->tiles)) {
        Expr *first = ix_times(b, number, plan->block);
        Expr *count = ex_min(b, ix(b, plan->block), ex_sub(b, ix(b, plan->tiles), first));
        return (TileBlock){first, count, {ix(b, 0), ix(b, rows.count)}, ix(b, 0), v};
    }
    Range parts = chunk_range(b, number, plan->blocks, rows.count);
    Expr *first = ex_let(b, part_start(b, rows, parts.first));
    Expr *end = part_start(b, rows, parts.end ? parts.end : ix_plus(b, parts.first, 1));
    return (TileBlock){first, ex_let(b, ex_sub(b, end, first)), parts, first, v};
}

static void generate_one_block(Winograd *g)
{
    Builder *b = g->ctx->b;
    g->scratch = context_add_scratch(g->ctx, F32, g->v_size + g->ctx->tasks * (g->m_size + g->u_size));
    TileBlock block = find_block(g, ix(b, 0), g->scratch);
    PARALLEL_FOR (g->ctx->k, tile, g->plan.tiles)
        transform_input(g, tile, ex_offset(b, block.v, F32, ix_times(b, tile, g->v_row)));
    PARALLEL_FOR (g->ctx->k, panel, g->plan.tiling.panels.count)
        compute_panel(g, &block, scratch_at(g, g->m_size + g->u_size, g->v_size), panel);
}

static void generate_blocks(Winograd *g)
{
    Builder *b = g->ctx->b;
    const WinogradPlan *plan = &g->plan;
    int64_t per_task = g->v_size + g->m_size + g->u_size;
    g->scratch = context_add_scratch(g->ctx, F32, g->ctx->tasks * per_task);
    PARALLEL_FOR (g->ctx->k, item, dim_mul(plan->blocks, plan->shares)) {
        TileBlock block = find_block(g, ex_let(b, ix_div(b, item, plan->shares)), scratch_at(g, per_task, 0));
        FOR_RANGE (b, tile, ix(b, 0), block.count)
            transform_input(g, ex_add(b, block.first, tile), ex_offset(b, block.v, F32, ix_times(b, tile, g->v_row)));
        FOR_IN (b, panel, chunk_range(b, ix_mod(b, item, plan->shares), plan->shares, plan->tiling.panels.count))
            compute_panel(g, &block, scratch_at(g, per_task, g->v_size), panel);
    }
}

static Expr *add_coefficients(KernelContext *ctx, Elem elem, const Transform *t)
{
    Tensor table = context_new_weights(ctx, elem, INTS(t->rows, t->columns));
    for (int i = 0; i < t->rows * t->columns; i++)
        tensor_set(&table, i, scalar_from_double(elem, t->at[i / t->columns][i % t->columns]));
    return context_add_weights(ctx, table);
}

/* Rounds up to an odd number of cache lines. Rows that far apart fall into different sets of the cache, where rows a
 * large power of two apart would evict one another. */
static int64_t staggered(int64_t floats)
{
    enum { LINE = CACHE_LINE / 4 };
    return (ceil_div(floats, LINE) | 1) * LINE;
}

/* How many channels of U to make at a time. A short chunk stays in the first cache. But M is loaded and stored again
 * for each chunk, and M grows with the tiles, so a block of more tiles needs longer chunks. */
static int chunk_channels(int64_t tiles, int lanes)
{
    enum { MIN_CHUNK = 32, MAX_CHUNK = 128, CHANNELS_PER_TILE = 4, TUNED_LANES = 8 }; /* tuned on Zen 3 */
    int channels = (int)min_i64(round_up(CHANNELS_PER_TILE * tiles, MIN_CHUNK), MAX_CHUNK);
    return lanes > TUNED_LANES ? channels / 2 : channels; /* vectors twice as wide fill the cache twice as soon */
}

bool generate_winograd(KernelContext *ctx)
{
    enum { CONFLICTING_FLOATS = 256 }; /* rows 1 KiB apart use only 4 of the first cache's 64 sets */
    Winograd g = {.ctx = ctx};
    const WinogradPlan *plan = &g.plan;
    if (!ctx->budget || !plan_winograd(ctx, &g.layer, &g.plan))
        return false;
    bool is_integer = is_integer_layer(&g.layer);
    g.factor = g.layer.dot.factor;
    g.sum = is_integer ? I32 : F32;
    context_describe(ctx, "%s%sWinograd F(%dx%d), tile %dx%d, blocks of %" PRId64 "%s", is_integer ? "int8 dot2, " : "",
                     plan->slices > 1 ? "sliced " : "", plan->y.outputs, plan->x.outputs, plan->tiling.rows.size,
                     plan->tiling.panels.size, plan->block,
                     plan->transforms_late ? ", weights transformed at run time" : "");
    g.lanes = plan->tiling.lanes;
    g.points = plan->y.points * plan->x.points;
    int64_t width = round_up(plan->tiling.panels.size, g.lanes);
    int64_t slice_depth = plan->depth / plan->slices;
    g.v_row = round_up(plan->depth - slice_depth + round_up(slice_depth, g.layer.dot.lanes), g.layer.dot.lanes);
    g.v_row = g.v_row % CONFLICTING_FLOATS ? g.v_row : staggered(g.v_row);
    g.v_point = staggered(plan->block * g.v_row);
    g.m_point = staggered(plan->block * width);
    g.chunks = partition_greedily(plan->depth, chunk_channels(plan->block, g.lanes));
    g.u_point = staggered(g.chunks.size * width);
    g.v_size = g.points * g.v_point;
    g.m_size = g.points * g.m_point;
    g.u_size = plan->transforms_late ? plan->x.points * g.u_point : 0;
    g.coefficients = plan->transforms_late ? add_coefficients(ctx, g.factor, &plan->y.kernel) : NULL;
    g.weights = context_add_weights(ctx, pack_winograd_weights(ctx, &g.layer, plan));
    g.padding_terms = is_integer && ctx->k->anchor->attrs.value.i ? context_add_weights(ctx, padding_terms(ctx)) : NULL;
    (dim_equal(plan->tiles, plan->block) ? generate_one_block : generate_blocks)(&g);
    return true;
}
