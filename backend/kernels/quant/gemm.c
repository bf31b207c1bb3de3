/* The GEMM microkernel for weights of 8 bits or fewer, with integer or float activations. The panels are packed by
 * pack.c. The rows are packed by im2col.c, or direct.c finds them in place. multiply.c generates the loop between a
 * tile's start and its store. */
#include "backend/kernels/quant/gemm.h"

static Expr *column_of(const GemmLoops *at, int vector)
{
    return ix_plus(at->ctx->b, at->columns.start, (int64_t)vector * at->gemm->dot.lanes);
}

Expr *tile_channel(const GemmLoops *at, int vector)
{
    const QuantPanels *panels = at->gemm->context;
    Expr *column = column_of(at, vector);
    return panels->has_phases ? column : ix_madd(at->ctx->b, at->origin.group, at->gemm->n, column);
}

static Tile open_tile(const GemmLoops *at)
{
    Builder *b = at->ctx->b;
    const QuantPanels *panels = at->gemm->context;
    Tile tile = tile_new(at->rows, at->columns, at->gemm->dot.lanes);
    for (int v = 0; v < tile.vectors; v++) {
        Expr *start = initial_sums(at->ctx->k, tile_channel(at, v), tile_lanes(&tile, v));
        if (panels->corrections) {
            Expr *index = ix_madd(b, gemm_matrix_number(at), at->gemm->n, column_of(at, v));
            start = ex_add(b, start, ex_load(b, I32, panels->corrections, index, tile_lanes(&tile, v)));
        }
        for (int r = 0; r < tile.rows; r++)
            tile.sums[r][v] = ex_local(b, "sum", start);
    }
    return tile;
}

/* Two vectors narrow to bytes in fewer instructions than one at a time. */
static void store_tile(const GemmLoops *at, const Tile *tile)
{
    Kernel *k = at->ctx->k;
    Builder *b = k->b;
    bool joins = takes_double_vectors(at->ctx, &at->gemm->dot) && elem_size(k->out.type.elem) == 1;
    Expr *rows[MAX_TILE_ROWS] = {0};
    Expr *exists[MAX_TILE_ROWS] = {0};
    gemm_result_rows(at, tile->rows, rows, exists);
    for (int v = 0, count = 0; v < tile->vectors; v += count) {
        count = joins && v + 1 < tile->vectors ? 2 : 1;
        Lanes lanes = part_lanes(tile->columns, v * tile->lanes, count * tile->lanes);
        Expr *indices[MAX_TILE_ROWS];
        Expr *values[MAX_TILE_ROWS];
        for (int r = 0; r < tile->rows; r++) {
            indices[r] = ex_add(b, rows[r], column_of(at, v));
            values[r] = ex_join(b, &tile->sums[r][v], count);
        }
        if (!at->gemm->result_index)
            store_together(k, indices, values, tile->rows, lanes);
        for (int r = 0; at->gemm->result_index && r < tile->rows; r++)
            IF (b, exists[r])
                kernel_store(k, indices[r], values[r], lanes);
    }
}

static void compute_tile(const GemmLoops *at)
{
    Tile tile = open_tile(at);
    tile_begin_sums(at->ctx->b, &tile, at->gemm->k);
    const QuantPanels *panels = at->gemm->context;
    (panels->direct       ? multiply_direct_tile
     : panels->expands    ? multiply_expanding_tile
     : panels->is_guarded ? multiply_guarded_tile
                          : multiply_quant_tile)(at, &tile);
    tile_end_sums(at->ctx->b, &tile);
    store_tile(at, &tile);
}

static const Microkernel quant_microkernel = {
    .prepare = pack_quant_panels,
    .pack_row = pack_quant_row,
    .open_panel = open_quant_panel,
    .compute_tile = compute_tile,
};

/* For weights too large to be read again for each tile. */
static const Microkernel tall_microkernel = {
    .prepare = pack_quant_panels,
    .pack_row = pack_quant_row,
    .open_panel = open_quant_panel,
    .compute_tile = compute_tile,
    .has_tall_blocks = true,
};

static const Microkernel expanding_microkernel = {
    .prepare = prepare_expanding,
    .pack_row = pack_quant_row,
    .open_panel = open_expanding_panel,
    .compute_tile = compute_tile,
    .has_tall_blocks = true,
};

static void prepare_direct(KernelContext *ctx, const Gemm *gemm, GemmPlan *plan)
{
    const QuantPanels *panels = gemm->context;
    pack_quant_panels(ctx, gemm, plan);
    stage_image(ctx, gemm, panels->direct);
}

static const Microkernel direct_microkernel = {
    .prepare = prepare_direct,
    .open_panel = open_quant_panel,
    .compute_tile = compute_tile,
};

/* Groups of more than two need weights of type I8. k is padded to whole groups, which should at most double it. An
 * offset on the activations needs the sums of the weights, and so needs them to be constant. */
static DotInstruction choose_gemm_dot(const KernelContext *ctx, const Gemm *gemm)
{
    const Operand *in = ctx->k->in;
    int max_group = in[1].type.elem == I8 ? (int)min_i64(max_i64(2 * dim_max(gemm->k), 4), MAX_LANES) : 2;
    DotInstruction dot = choose_dot(ctx, max_group, dim_max(gemm->m), dim_max(gemm->n));
    return in[1].constant || !factor_offset(&dot, in[0].type.elem)
               ? dot
               : choose_dot(ctx, 2, dim_max(gemm->m), dim_max(gemm->n));
}

bool generate_quant_gemm(KernelContext *ctx)
{
    const Kernel *k = ctx->k;
    if (!has_narrow_weights(k) || (k->anchor->op != OP_MATMUL && !type_is_fixed(&k->in[1].type)))
        return false;
    Gemm gemm = gemm_of(k->anchor);
    gemm.microkernel = &quant_microkernel;
    gemm.dot = choose_gemm_dot(ctx, &gemm);
    bool is_guarded = gemm.dot.group == 2 && suits_guarded_dot(ctx, &gemm);
    if (is_guarded) {
        gemm.dot = block_dot(ctx->target, 4);
        gemm.dot.name = "dot4 guarded";
    }
    gemm.name = arena_printf(ctx->temp_arena, "int%d %s", elem_bits(k->in[1].type.elem), gemm.dot.name);
    QuantPanels panels = choose_storage(k, &gemm);
    panels.is_guarded = is_guarded;
    gemm.context = &panels;
    panels.rows_are_wide = widens_bytes(&gemm.dot) && !ctx->options->small && dim_is_fixed(gemm.k);
    gemm.packed_k = dim_mul(panels.steps, panels.step * (panels.rows_are_wide ? 2 : 1));
    if (is_guarded)
        gemm.packed_k = DIM(guarded_row_bytes(&gemm));
    gemm.row_bytes = typical_size(gemm.packed_k) * elem_size(gemm.dot.factor);
    panels.expands = suits_expanding(ctx, &gemm);
    if (panels.expands)
        gemm.microkernel = &expanding_microkernel;
    else if (!is_guarded && plan_direct_conv(ctx, &gemm, &panels))
        gemm.microkernel = &direct_microkernel;
    else if (suits_large_blocks(ctx, &gemm.dot) && type_bytes(&k->in[1].type) > ctx->target->machine.l2_bytes / 4)
        gemm.microkernel = &tall_microkernel;
    narrow_epilogue_tables(ctx);
    generate_gemm(ctx, &gemm);
    if (panels.direct)
        context_describe(ctx, "%s, direct", ctx->instr->plan);
    return true;
}
