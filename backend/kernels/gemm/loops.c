/* A tiled product, with its bias and epilogue.
 *
 *     parallel for batch, block of rows, group, panel:
 *         the panel is packed already, or is packed now into the task's scratch
 *         for tile in block:
 *             sums = bias; sums += rows x panel, while fetching a share of the next panel
 *             store epilogue(sums)
 *
 * A block's rows stay in cache while the panels pass by. Neither the rows nor the depth need packing or blocking. */
#include "backend/kernels/gemm/loops.h"

#include "ir/loop/interleave.h"

enum { MAX_RESIDENT_BYTES = 128 << 20 };

/* Small weights stay in the first cache, so rows may stream by. Large ones are read again for each block. */
static int64_t count_blocks(const KernelContext *ctx, const Gemm *p, const GemmPlan *plan)
{
    enum { MIN_ROWS = 96 };
    int64_t weight_bytes = p->groups * p->k * p->n * 4;
    int64_t height = plan->tiling.rows.size;
    int64_t rows = max_i64(ctx->target->machine.l2_bytes / 2 / p->row_bytes, MIN_ROWS);
    if (plan->panels == PANELS_CONSTANT && weight_bytes <= ctx->target->machine.l2_bytes / 4)
        rows = max_i64(ctx->target->machine.l1_bytes / 2 / (p->row_bytes + p->groups * p->n * 4),
                       weight_bytes <= ctx->target->machine.l1_bytes / 2 ? height : 4 * height);
    int64_t blocks = ceil_div(plan->tiles, ceil_div(rows, height));
    int64_t others = p->batches * p->groups * plan->tiling.panels.count;
    bool rows_are_larger = p->segments * p->m * p->row_bytes > weight_bytes;
    if (blocks > 1 || rows_are_larger || (others % ctx->tasks && others < 8 * ctx->tasks))
        blocks = round_up(blocks, p->batches % ctx->tasks ? ctx->tasks : 1);
    return min_i64(blocks, plan->tiles);
}

static GemmPlan plan_gemm(const KernelContext *ctx, const Gemm *p, const Partition *rows)
{
    const Kernel *k = ctx->k;
    GemmPlan plan = {.has_bias = k->anchor->in.len > 2};
    plan.tiling = rows ? choose_panels(ctx->target, *rows, p->k, p->n)
                       : choose_tiling(ctx->target, p->m, p->k, p->n, p->max_rows);
    plan.tiles = p->segments * plan.tiling.rows.count;
    if (!k->in[1].constant || (plan.has_bias && !k->in[2].constant)) {
        bool is_read_once = plan.tiles <= 2 || ctx->options->small;
        plan.panels = is_read_once && (p->right.column_stride == 1 || p->n == 1) ? PANELS_IN_PLACE : PANELS_PACKED_LATE;
    }
    plan.padded = plan.panels == PANELS_PACKED_LATE || (plan.panels == PANELS_CONSTANT && !ctx->options->small);
    plan.blocks = count_blocks(ctx, p, &plan);
    plan.prefetches =
        plan.panels == PANELS_CONSTANT && plan.tiling.lanes > 1 && p->k * p->n * 4 > ctx->target->machine.l1_bytes;
    return plan;
}

static int64_t panel_stride(const GemmPlan *plan, int64_t columns)
{
    return plan->padded ? round_up(columns, plan->tiling.lanes) : columns;
}

/* Packs some rows of every panel of a matrix. A mapped source is paged out now and then, so that one huge tensor is
 * not in memory twice. */
static void pack_rows(const Gemm *p, const GemmPlan *plan, const Tensor *source, int64_t corner, float *to,
                      int64_t first_row, int64_t rows)
{
    int64_t resident = 0;
    for (int64_t first = 0; first < p->n; first += plan->tiling.panels.size) {
        int columns = (int)min_i64(plan->tiling.panels.size, p->n - first);
        int64_t stride = panel_stride(plan, columns);
        float *panel = to + first * (p->k + plan->has_bias) + (plan->has_bias + first_row) * stride;
        int64_t start = corner + first_row * p->right.row_stride + first * p->right.column_stride;
        pack_constant_panel(panel, stride, source, start, p->right, rows, columns);
        resident += 4 * rows * columns;
        if (resident >= MAX_RESIDENT_BYTES) {
            blob_page_out(source->blob);
            resident = 0;
        }
    }
}

/* Each panel is its bias, if there is one, and then its rows: one stream from the first layer to the last. */
static Expr *pack_weights(KernelContext *ctx, const Gemm *p, const GemmPlan *plan)
{
    const Operand *right = &ctx->k->in[1];
    int64_t rows = p->k + plan->has_bias;
    Tensor packed = context_new_weights(ctx, F32, INTS(p->matrices, rows, panel_stride(plan, p->n)));
    Tensor bias = plan->has_bias ? operand_tensor(ctx->temp_arena, &ctx->k->in[2]) : packed;
    int64_t step = p->right.row_stride == 1 ? p->k : ceil_div(MAX_RESIDENT_BYTES, 4 * p->n);
    for (int64_t matrix = 0; matrix < p->matrices; matrix++) {
        float *to = (float *)packed.blob->data + matrix * rows * panel_stride(plan, p->n);
        for (int64_t first = 0; plan->has_bias && first < p->n; first += plan->tiling.panels.size)
            pack_constant_panel(to + first * rows, 0, &bias, matrix % p->groups * p->n + first,
                                (Matrix){.column_stride = 1}, 1, (int)min_i64(plan->tiling.panels.size, p->n - first));
        int64_t corner = layout_offset(&right->layout, matrix * p->k * p->n);
        for (int64_t row = 0; row < p->k; row += step)
            pack_rows(p, plan, right->constant, corner, to, row, min_i64(step, p->k - row));
    }
    return context_add_weights(ctx, packed);
}

/* The columns that one task's scratch holds. */
static int64_t scratch_columns(const Gemm *p, const GemmPlan *plan)
{
    return plan->panels == PANELS_PACKED_ALL ? p->groups * panel_stride(plan, p->n)
                                             : panel_stride(plan, plan->tiling.panels.size);
}

static void reserve_memory(KernelContext *ctx, const Gemm *p, GemmPlan *plan)
{
    if (plan->panels == PANELS_CONSTANT)
        plan->memory = pack_weights(ctx, p, plan);
    else if (plan->panels != PANELS_IN_PLACE)
        plan->memory = context_add_scratch(ctx, F32, ctx->tasks * p->k * scratch_columns(p, plan));
}

static Matrix unpacked_panel(KernelContext *ctx, const Gemm *p, const TileOrigin *origin, Part columns)
{
    Builder *b = ctx->b;
    const Operand *right = &ctx->k->in[1];
    Expr *corner = operand_offset(b, right, ix_times(b, p->matrix_number(ctx, origin), p->k * p->n));
    Matrix source = p->right;
    source.pointer =
        ex_let(b, ex_offset(b, right->pointer, F32, ix_madd(b, columns.start, source.column_stride, corner)));
    return source;
}

static Panel find_panel(KernelContext *ctx, const Gemm *p, const GemmPlan *plan, const TileOrigin *origin, Part columns)
{
    Builder *b = ctx->b;
    if (plan->panels == PANELS_IN_PLACE)
        return (Panel){unpacked_panel(ctx, p, origin, columns).pointer, p->right.row_stride, false};
    Panel panel = {.stride = panel_stride(plan, columns.size), .padded = plan->padded};
    bool is_constant = plan->panels == PANELS_CONSTANT;
    Expr *column = ix_madd(b, is_constant ? p->matrix_number(ctx, origin) : origin->group, panel_stride(plan, p->n),
                           columns.start);
    if (!is_constant)
        column = ix_madd(b, b->task, scratch_columns(p, plan), plan->panels == PANELS_PACKED_ALL ? column : ix(b, 0));
    int bias_rows = is_constant && plan->has_bias;
    panel.pointer = ex_let(
        b, ex_offset(b, plan->memory, F32, ix_madd(b, column, p->k + bias_rows, ix(b, bias_rows * panel.stride))));
    return panel;
}

static void emit_pack(KernelContext *ctx, const Gemm *p, const GemmPlan *plan, const TileOrigin *origin, Part columns)
{
    Panel panel = find_panel(ctx, p, plan, origin, columns);
    pack_panel(ctx->b, panel, unpacked_panel(ctx, p, origin, columns), p->k, columns.size, plan->tiling.lanes);
}

static void store_tile(KernelContext *ctx, const Gemm *p, const GemmPlan *plan, const TileOrigin *origin,
                       const Tile *tile, Expr *column)
{
    Builder *b = ctx->b;
    Expr *rows[MAX_TILE_ROWS] = {0};
    Expr *exists[MAX_TILE_ROWS] = {0};
    for (int r = 0; r < tile->rows; r++) {
        exists[r] = ex_int(b, BOOL, true);
        rows[r] = p->result_index(ctx, p, origin, r, &exists[r]);
    }
    Interleaver interleaver = {0};
    for (int i = 0; i < tile->rows * tile->vectors; i++) {
        int r = i / tile->vectors;
        int v = i % tile->vectors;
        interleave_sequence(b, &interleaver);
        Expr *at = ix_plus(b, column, v * tile->lanes);
        Expr *sum = tile->sums[r][v];
        if (plan->has_bias && plan->panels != PANELS_CONSTANT)
            sum = ex_add(b, sum,
                         operand_load(b, &ctx->k->in[2], ix_madd(b, origin->group, p->n, at), tile_lanes(tile, v)));
        IF (b, exists[r])
            kernel_store(ctx->k, ex_add(b, rows[r], at), sum, tile_lanes(tile, v));
    }
    interleave_finish(b, &interleaver);
}

static void multiply_tiles(KernelContext *ctx, const Gemm *p, const GemmPlan *plan, TileOrigin origin, Part columns,
                           Expr *first, Expr *end)
{
    Builder *b = ctx->b;
    Partition heights = plan->tiling.rows;
    Panel panel = find_panel(ctx, p, plan, &origin, columns);
    Panel bias = {ex_offset(b, panel.pointer, F32, ix(b, -panel.stride)), 0, panel.padded};
    FOR_RANGE (b, number, first, end) {
        Prefetch prefetch = {.bytes = ceil_div(panel.stride * 4, plan->tiles / plan->blocks)};
        Expr *share = ix_madd(b, ex_sub(b, number, first), prefetch.bytes * p->k, ix(b, panel.stride * p->k * 4));
        prefetch.pointer = plan->prefetches ? ex_let(b, ex_offset(b, panel.pointer, U8, share)) : NULL;
        Expr *known = ix_assume(b, number, plan->tiles);
        origin.segment = ex_let(b, ix_div(b, known, heights.count));
        FOR_EACH_SIZE (b, rows, heights, ix_mod(b, known, heights.count)) {
            origin.row = rows.start;
            bool starts_from_bias = plan->has_bias && plan->panels == PANELS_CONSTANT;
            Tile tile = tile_open(b, rows.size, columns.size, plan->tiling.lanes, starts_from_bias ? &bias : NULL);
            p->multiply(ctx, p, &origin, &tile, panel, prefetch);
            store_tile(ctx, p, plan, &origin, &tile, columns.start);
        }
    }
}

void generate_gemm(KernelContext *ctx, const Gemm *p)
{
    Builder *b = ctx->b;
    GemmPlan plan = plan_gemm(ctx, p, NULL);
    Partition panels = plan.tiling.panels;
    context_describe(ctx, "%s, tile %dx%d, %" PRId64 " block%s%s", p->name, plan.tiling.rows.size, panels.size,
                     plan.blocks, plan.blocks > 1 ? "s" : "",
                     plan.panels == PANELS_PACKED_LATE ? ", packed at run time" : "");
    reserve_memory(ctx, p, &plan);

    Ints items = INTS(p->batches, plan.blocks, p->groups, panels.count);
    PARALLEL_FOR (ctx->k, item, ints_product(items, 0, items.len)) {
        Expr *at[MAX_RANK];
        ix_unflatten(b, item, items, at);
        TileOrigin origin = {.batch = ex_let(b, at[0])};
        origin.group = ex_let(b, at[2]);
        Expr *first = ex_let(b, chunk_start(b, at[1], plan.blocks, plan.tiles));
        Expr *end = ex_let(b, chunk_start(b, ix_plus(b, at[1], 1), plan.blocks, plan.tiles));
        FOR_EACH_SIZE (b, columns, panels, at[3]) {
            if (plan.panels == PANELS_PACKED_LATE)
                emit_pack(ctx, p, &plan, &origin, columns);
            multiply_tiles(ctx, p, &plan, origin, columns, first, end);
        }
    }
}

GemmPlan gemm_prepare(KernelContext *ctx, const Gemm *p, const Partition *rows)
{
    GemmPlan plan = plan_gemm(ctx, p, rows);
    plan.panels = plan.panels == PANELS_PACKED_LATE ? PANELS_PACKED_ALL : plan.panels;
    plan.prefetches = false; /* the panels come round again and again */
    reserve_memory(ctx, p, &plan);
    return plan;
}

void gemm_pack(KernelContext *ctx, const Gemm *p, const GemmPlan *plan, Expr *batch)
{
    Builder *b = ctx->b;
    FOR (b, group, plan->panels == PANELS_PACKED_ALL ? p->groups : 0)
        FOR (b, panel, plan->tiling.panels.count)
            FOR_EACH_SIZE (b, columns, plan->tiling.panels, panel)
                emit_pack(ctx, p, plan, &(TileOrigin){.batch = batch, .group = group}, columns);
}

void gemm_tiles(KernelContext *ctx, const Gemm *p, const GemmPlan *plan, Expr *batch, Expr *first, Expr *end)
{
    Builder *b = ctx->b;
    FOR (b, group, p->groups)
        FOR (b, panel, plan->tiling.panels.count)
            FOR_EACH_SIZE (b, columns, plan->tiling.panels, panel)
                multiply_tiles(ctx, p, plan, (TileOrigin){.batch = batch, .group = group}, columns, first, end);
}
