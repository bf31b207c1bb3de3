/* Choosing and generating register tiles. */
#include "backend/kernels/gemm/microkernel.h"

#include <math.h>

/* A step waits for its multiply-adds, its loads, or the latency of the step before. Loads that only just fit still
 * cost a little. */
static double step_cycles(int rows, int vectors)
{
    enum { LATENCY = 4 };
    double loads = rows + vectors;
    return rows && vectors ? fmax(fmax(rows * vectors, loads) / 2, LATENCY) + loads / 16 : 0;
}

static double panel_cycles(Partition rows, int vectors)
{
    return (double)rows.large * step_cycles(rows.size, vectors) +
           (double)(rows.count - rows.large) * step_cycles(rows.small_size, vectors);
}

/* The sums, a row of the panel and one broadcast must fit in registers: one too many halves the speed. Compilers
 * spill from a large tile that only just fits, so it leaves some room. */
static int tallest(const Target *target, int vectors)
{
    int spare = target->registers > 16 && target->lanes > 1 ? 3 : target->has_fma ? 1 : 2;
    return (int)max_i64((target->registers - spare - vectors) / vectors, 1);
}

static Tiling tiling_of(const Target *target, Partition rows, int64_t depth, int64_t columns, int vectors)
{
    const double line_cycles = 0.1; /* lost to each line that comes from the second cache */
    int lanes = lanes_for(columns, target->lanes);
    Tiling t = {rows, partition_greedily(columns, vectors * lanes), lanes, 0};
    t.cycles = (double)t.panels.large * panel_cycles(rows, (int)ceil_div(t.panels.size, lanes)) +
               panel_cycles(rows, (int)ceil_div(t.panels.small_size, lanes));
    /* Each tile fetches its panel again, unless that stays in the first cache. */
    if (depth * t.panels.size * 4 > target->machine.l1_bytes)
        t.cycles += line_cycles * (double)rows.count * (double)columns * 4 / CACHE_LINE;
    /* Panels that are not whole cache lines split the lines of the result. */
    if (t.panels.count > 1 && vectors * lanes * 4 % CACHE_LINE)
        t.cycles *= 1.02;
    return t;
}

Tiling choose_panels(const Target *target, Partition rows, int64_t depth, int64_t columns)
{
    Tiling best = tiling_of(target, rows, depth, columns, 1);
    for (int vectors = 2; vectors <= MAX_TILE_VECTORS && tallest(target, vectors) >= rows.size; vectors++) {
        Tiling t = tiling_of(target, rows, depth, columns, vectors);
        best = t.cycles < best.cycles && vectors < target->registers - 1 ? t : best;
    }
    return best;
}

Tiling choose_tiling(const Target *target, int64_t rows, int64_t depth, int64_t columns, int max_rows)
{
    Tiling best = {.cycles = INFINITY};
    for (int vectors = 1; vectors <= MAX_TILE_VECTORS; vectors++) {
        Partition heights = partition_evenly(rows, (int)min_i64(tallest(target, vectors), max_rows));
        Tiling t = choose_panels(target, heights, depth, columns);
        best = t.cycles < best.cycles ? t : best;
    }
    return best;
}

Lanes tile_lanes(const Tile *tile, int vector)
{
    return (Lanes){tile->lanes, (int)min_i64(tile->lanes, tile->columns - vector * tile->lanes)};
}

static Expr *load_panel(Builder *b, const Tile *tile, const Panel *panel, Expr *k, int vector)
{
    Lanes lanes = panel->padded ? FULL(tile->lanes) : tile_lanes(tile, vector);
    return ex_load(b, F32, panel->pointer, ix_madd(b, k, panel->stride, ix(b, vector * tile->lanes)), lanes);
}

Tile tile_open(Builder *b, int rows, int columns, int lanes, const Panel *start)
{
    Tile tile = {rows, columns, lanes, .vectors = (int)ceil_div(columns, lanes)};
    for (int v = 0; v < tile.vectors; v++) {
        Expr *first = ex_splat(b, ex_number(b, F32, 0), lanes);
        for (int r = 0; r < rows; r++) {
            if (start && (r == 0 || start->stride))
                first = load_panel(b, &tile, start, ix(b, r), v);
            tile.sums[r][v] = ex_local(b, "sum", first);
        }
    }
    return tile;
}

static void multiply_step(Builder *b, const Tile *tile, Expr *const *rows, int64_t step, const Panel *panel, Expr *k)
{
    Expr *weights[MAX_TILE_VECTORS] = {0};
    for (int r = 0; r < tile->rows; r++) {
        for (int v = 0; r == 0 && v < tile->vectors; v++)
            weights[v] = load_panel(b, tile, panel, k, v);
        Expr *x = ex_splat(b, ex_load(b, F32, rows[r], ix_times(b, k, step), SCALAR), tile->lanes);
        for (int v = 0; v < tile->vectors; v++)
            st_set(b, tile->sums[r][v], ex_fma(b, x, weights[v], tile->sums[r][v]));
    }
}

void tile_multiply(Builder *b, const Tile *tile, Expr *const *rows, int64_t step, Panel panel, int64_t depth,
                   Prefetch prefetch)
{
    int unroll = tile->lanes == 1 ? 1 : 4;
    FOR (b, k, depth / unroll) {
        for (int64_t ahead = 0; prefetch.pointer && ahead < unroll * prefetch.bytes; ahead += CACHE_LINE)
            st_prefetch(b, ex_offset(b, prefetch.pointer, U8, ix_madd(b, k, unroll * prefetch.bytes, ix(b, ahead))));
        for (int i = 0; i < unroll; i++)
            multiply_step(b, tile, rows, step, &panel, ix_madd(b, k, unroll, ix(b, i)));
    }
    if (prefetch.pointer && depth % unroll)
        st_prefetch(b, ex_offset(b, prefetch.pointer, U8, ix(b, (depth - depth % unroll) * prefetch.bytes)));
    for (int64_t k = depth - depth % unroll; k < depth; k++)
        multiply_step(b, tile, rows, step, &panel, ix(b, k));
}

void tile_spill(Builder *b, const Tile *tile, Expr *pointer, int64_t stride)
{
    for (int r = 0; r < tile->rows; r++)
        for (int v = 0; v < tile->vectors; v++)
            st_store(b, pointer, ix(b, r * stride + v * tile->lanes), tile->sums[r][v]);
}
