/* The microkernel for weights in blocks. Integer sums last for one run, and are then scaled into float ones:
 *
 *     for each run:
 *         products[r][v] = correction[r]
 *         for each step:
 *             w[v] = expand(cells[step][v])
 *             products[r][v] += dot(w[v], factors[r][step])        with factors[r][step] broadcast
 *         sums[r][v] += products[r][v] * (step[r] * scales[v])
 *     store epilogue(sums) */
#include "backend/kernels/block/block.h"
#include "backend/kernels/quant/dot.h"
#include "backend/kernels/stream.h"

enum { ELEMENTS = 4 }; /* the steps that one register of factors serves, by element */

/* One run of a tile, while it is multiplied. */
typedef struct Run {
    Builder *b;
    const BlockFormat *f;
    const DotInstruction *dot;
    const Tile *tile;
    int64_t width;        /* of the panel, or of each of its strips */
    Expr *first;          /* the tile's first column within that */
    Expr *tables, *cells; /* of the block, and of the run */
    Expr *rows;           /* the run of the tile's first row */
    Expr *products[MAX_TILE_ROWS][MAX_TILE_VECTORS];
} Run;

static Expr *row_run(const Run *run, int row)
{
    return ex_offset(run->b, run->rows, U8, ix(run->b, row * row_bytes(run->f)));
}

/* The step, or with 1 the correction. */
static Expr *load_after_factors(const Run *run, int row, int which, Elem elem)
{
    Builder *b = run->b;
    return ex_load(b, elem, ex_offset(b, row_run(run, row), run->f->factor, ix(b, run->f->run)), ix(b, which), SCALAR);
}

/* The same place in the strip that holds a vector, and the vector's column there. */
static Expr *in_strip(const Run *run, Expr *pointer, int vector)
{
    int64_t strip = vector * run->tile->lanes / run->width;
    return ex_offset(run->b, pointer, U8, ix(run->b, strip * run->width * run->f->blocks * column_bytes(run->f)));
}

static Expr *strip_column(const Run *run, int vector)
{
    return ix_plus(run->b, run->first, vector * run->tile->lanes % run->width);
}

/* A vector of cells, with each code as wide as a factor. */
static Expr *load_block_cells(const Run *run, Expr *cell_row, int vector)
{
    Builder *b = run->b;
    int lanes = run->tile->lanes;
    int group = run->f->group;
    Expr *index = ix_madd(b, cell_row, run->width, strip_column(run, vector));
    Expr *cells = in_strip(run, run->cells, vector);
    if (group == 4)
        return ex_load(b, I32, cells, index, FULL(lanes));
    Expr *bytes = ex_load(b, run->f->shift ? I8 : U8, cells, ix_times(b, index, group), FULL(lanes * group));
    return group == 2 ? ex_bitcast(b, ex_convert(b, bytes, I16), I32) : ex_convert(b, bytes, run->f->factor);
}

static Expr *expand_codes(const Run *run, Expr *cells, int half)
{
    Builder *b = run->b;
    int64_t low_halves = run->f->group == 4 ? 0x0f0f0f0f : run->f->group == 2 ? 0x000f000f : 0x0f;
    return run->f->bits == 8 ? cells : ex_and(b, ex_shr(b, cells, 4 * half), ex_int(b, cells->elem, low_halves));
}

/* Adds `count` steps, from the start of a cell. */
static void multiply_steps(const Run *run, Expr *first, int count)
{
    Builder *b = run->b;
    const Tile *tile = run->tile;
    const DotInstruction *dot = run->dot;
    int per_cell = 8 / run->f->bits;
    Elem word = dot->group > 1 ? I32 : dot->factor;
    Expr *cells[MAX_TILE_VECTORS] = {0};
    Expr *elements[MAX_TILE_ROWS] = {0};
    for (int i = 0; i < count; i++) {
        Expr *step = ix_plus(b, first, i);
        Expr *w[MAX_TILE_VECTORS];
        for (int v = 0; v < tile->vectors; v++) {
            cells[v] = i % per_cell ? cells[v] : load_block_cells(run, ix_div(b, step, per_cell), v);
            w[v] = expand_codes(run, cells[v], i % per_cell);
        }
        for (int r = 0; r < tile->rows; r++) {
            if (dot->by_element && i % ELEMENTS == 0)
                elements[r] = ex_load(b, word, row_run(run, r), step, FULL(ELEMENTS));
            Expr *x = dot->by_element ? ex_lanes(b, elements[r], i % ELEMENTS, 1)
                                      : ex_load(b, word, row_run(run, r), step, SCALAR);
            /* Where one operand is unsigned, it is the codes. */
            for (int v = 0; v < tile->vectors; v++)
                st_set(b, run->products[r][v],
                       dot->factor == U8 ? ex_dot(b, dot->kind, w[v], x, run->products[r][v])
                                         : multiply_add(b, dot, x, w[v], run->products[r][v]));
        }
    }
}

static void scale_products(const Run *run)
{
    Builder *b = run->b;
    const BlockFormat *f = run->f;
    const Tile *tile = run->tile;
    for (int v = 0; v < tile->vectors; v++) {
        Expr *column = strip_column(run, v);
        Expr *scale_table = in_strip(run, run->tables, v);
        Expr *zero_table = ex_offset(b, scale_table, f->scale_elem, ix(b, run->width));
        Expr *scales = storage_load(b, f->scale_elem, scale_table, column, FULL(tile->lanes));
        Expr *zeros = f->has_zeros ? storage_load(b, f->zero_elem, zero_table, column, FULL(tile->lanes)) : NULL;
        zeros = zeros && f->shift ? ex_sub(b, zeros, ex_number(b, F32, f->shift)) : zeros;
        for (int r = 0; r < tile->rows; r++) {
            Expr *products = run->products[r][v];
            if (run->dot->kind == EX_DOT_HALVES) /* adds the two halves of each lane */
                products = ex_dot(b, EX_DOT_I16, products, ex_int(b, I32, 0x00010001), ex_int(b, I32, 0));
            Expr *sum = ex_convert(b, products, F32);
            sum = zeros ? ex_fma(b, load_after_factors(run, r, 1, F32), zeros, sum) : sum;
            Expr *scale = ex_mul(b, load_after_factors(run, r, 0, F32), scales);
            st_set(b, tile->sums[r][v], ex_fma(b, sum, scale, tile->sums[r][v]));
        }
    }
}

/* Given many steps in a row, LLVM finishes one sum after the other, and spills the factors that they share. That cost a
 * quarter of the speed under AVX2, so only a single row is unrolled far. */
static int steps_to_unroll(const Run *run)
{
    enum { FOR_ONE_ROW = 8, FOR_ONE_CELL = 2 };
    if (run->tile->rows == 1 && run->tile->lanes > 1)
        return (int)min_i64(run->f->run / run->f->group, FOR_ONE_ROW);
    return run->dot->by_element ? ELEMENTS : FOR_ONE_CELL;
}

static void multiply_run(Run *run)
{
    Builder *b = run->b;
    for (int r = 0; r < run->tile->rows; r++) {
        Expr *start = run->f->zero ? load_after_factors(run, r, 1, I32) : ex_int(b, I32, 0);
        for (int v = 0; v < run->tile->vectors; v++)
            run->products[r][v] = ex_local(b, "products", ex_splat(b, start, run->tile->lanes));
    }
    int unroll = steps_to_unroll(run);
    FOR (b, i, run->f->run / run->f->group / unroll)
        multiply_steps(run, ix_times(b, i, unroll), unroll);
    scale_products(run);
}

/* The weights are one stream, which runs on into the next panel. */
static void fetch_ahead(const Run *run, int pages)
{
    for (int v = 0; v < run->tile->vectors; v += (int)run->width / run->tile->lanes)
        prefetch_stream(run->b, pages, in_strip(run, run->tables, v), run->width * column_bytes(run->f));
}

static void compute_tile(const GemmLoops *at)
{
    Builder *b = at->ctx->b;
    const BlockFormat *f = at->gemm->context;
    Tile tile = tile_open(b, at->rows, at->columns, at->plan->tiling.lanes, NULL);
    Run run = {b, f, &at->gemm->dot, &tile, tile.vectors * tile.lanes, ix(b, 0)};
    Expr *start = at->columns.start;
    if (at->plan->tiling.strip) {
        run.width = MAX_STRIP;
        run.first = ix_mod(b, start, MAX_STRIP);
        start = ex_sub(b, start, run.first);
    }
    Expr *panel = ex_let(b, ex_offset(b, at->plan->packed_b, U8, ix_times(b, start, f->blocks * column_bytes(f))));
    Expr *rows = ex_let(b, ex_offset(b, f->rows, U8, ix_times(b, at->origin.row, row_bytes(f))));
    int64_t runs = f->block / f->run;
    /* The first tile waits for memory, and the others find the panel in cache. */
    Expr *fetches = at->plan->prefetches ? ex_eq(b, at->tile_in_block, ix(b, 0)) : ex_int(b, BOOL, false);
    FOR (b, block, f->blocks) {
        run.tables = ex_let(b, ex_offset(b, panel, U8, ix_times(b, block, run.width * column_bytes(f))));
        IF (b, fetches)
            fetch_ahead(&run, weight_stream_pages(at->ctx));
        FOR (b, i, runs) {
            Expr *before = ix_madd(b, i, f->run * f->bits / 8, ix(b, table_bytes(f)));
            run.cells = ex_offset(b, run.tables, U8, ix_times(b, before, run.width));
            run.rows = ex_let(b, ex_offset(b, rows, U8, ix_times(b, ix_madd(b, block, runs, i), run_bytes(f))));
            multiply_run(&run);
        }
    }
    gemm_store_tile(at, &tile, NULL);
}

static void prepare(KernelContext *ctx, const Gemm *gemm, GemmPlan *plan)
{
    pack_block_panels(ctx, gemm, plan);
    round_rows(ctx, gemm);
}

static const Microkernel block_microkernel = {.prepare = prepare, .compute_tile = compute_tile};

/* A tile has an integer sum and a float one for each place. With 16 registers the float ones live on the stack, which
 * costs less than a tile so low that it expands the codes for only a row or two. */
static TileShape block_tile(const Target *target, const DotInstruction *dot)
{
    if (target->lanes == 1 || target->registers < 16)
        return (TileShape){2, 2};
    return (TileShape){4, dot->tile.vectors > 2 && !dot->by_element ? 3 : 2};
}

static bool is_whole_constant(const Operand *o)
{
    return o->constant && layout_is_contiguous(&o->layout) &&
           dim_equal(type_count(&o->type), type_count(&o->constant->type));
}

bool generate_block_gemm(KernelContext *ctx)
{
    const Kernel *k = ctx->k;
    if (!defined_by(k->anchor, OP_BLOCK_MATMUL))
        return false;
    for (int i = BLOCK_CODES; i < BLOCK_OPERANDS; i++)
        if (!is_whole_constant(&k->in[i]))
            return false;
    Gemm gemm = gemm_of(k->anchor);
    gemm.microkernel = &block_microkernel;
    gemm.dot = block_dot(ctx->target, elem_bits(k->in[BLOCK_CODES].type.elem));
    gemm.dot.tile = block_tile(ctx->target, &gemm.dot);
    gemm.max_rows = gemm.dot.tile.rows;
    BlockFormat format = choose_block_format(k, &gemm.dot);
    gemm.context = &format;
    gemm.row_bytes = row_bytes(&format);
    gemm.name =
        arena_printf(ctx->temp_arena, "int%d in blocks of %" PRId64 ", %s", format.bits, format.block, gemm.dot.name);
    generate_gemm(ctx, &gemm);
    return true;
}
