/* The microkernel for float32 and float64. It reads A in place, and B in panels of [k][columns].
 *
 * A constant panel starts with a row that holds its bias, and the panels follow one another in the order of their use.
 * The weights of a float16 or bfloat16 model stay in that type, and are widened for use. bfloat16.c has these panels
 * too, with a pair of terms in each element. */
#include "backend/kernels/gemm/loops.h"
#include "backend/kernels/tied.h"
#include "ir/graph/window.h"

/* How much of a mapped model file to read before paging it out, so that a huge tensor is not in memory twice. */
enum { MAX_RESIDENT_BYTES = 128 << 20 };

static bool has_bias(const KernelContext *ctx)
{
    return ctx->k->anchor->in.len > 2;
}

static int bias_rows(const KernelContext *ctx, const GemmPlan *plan)
{
    return has_bias(ctx) && plan->panels == PANELS_CONSTANT;
}

/* Whether a packed panel is filled up to whole vectors. -Os keeps constant weights at their size. */
static bool is_padded(const KernelContext *ctx, const GemmPlan *plan)
{
    return plan->panels != PANELS_CONSTANT || !ctx->options->small || plan->tiling.strip;
}

/* The rows of a packed panel. */
static Dim packed_depth(const KernelContext *ctx, const Gemm *gemm, const GemmPlan *plan)
{
    return dim_add(gemm_steps(gemm), bias_rows(ctx, plan));
}

static Dim packed_width(const KernelContext *ctx, const GemmPlan *plan, Dim columns)
{
    return is_padded(ctx, plan) ? dim_round_up(columns, stored_lanes(&plan->tiling)) : columns;
}

/* Packs some rows of every panel of the matrix that starts at `corner` in B. */
static void pack_constant_rows(const KernelContext *ctx, const Gemm *gemm, const GemmPlan *plan, int64_t corner,
                               unsigned char *to, int64_t first_row, int64_t rows)
{
    const Tensor *source = ctx->k->in[1].constant;
    int64_t n = dim_fixed(gemm->n);
    int64_t start = corner + first_row * dim_fixed(gemm->right.row_stride);
    int64_t size = elem_size(plan->stored);
    int64_t resident = 0;
    for (int64_t first = 0; first < n; first += stored_width(&plan->tiling)) {
        int columns = (int)min_i64(stored_width(&plan->tiling), n - first);
        int64_t stride = dim_fixed(packed_width(ctx, plan, DIM(columns)));
        int64_t panel =
            first * dim_fixed(packed_depth(ctx, gemm, plan)) + (has_bias(ctx) + first_row / gemm->dot.group) * stride;
        (plan->stored == BFLOAT16_PAIR ? pack_constant_pairs : pack_constant_panel)(
            to + panel * size, stride, source, start + first * dim_fixed(gemm->right.column_stride), gemm->right, rows,
            columns);
        resident += rows * columns * size;
        if (resident >= MAX_RESIDENT_BYTES) {
            blob_page_out(source->blob);
            resident = 0;
        }
    }
}

typedef struct PanelPacking {
    Packing packing;
    int64_t k, bias_rows;
    int64_t width, padded_n;
    Elem elem;
} PanelPacking;

/* For a table that has a row for each column of B. */
static Expr *load_packed(Builder *b, const Packing *packing, Expr *pointer, Expr *offset)
{
    const PanelPacking *p = (const PanelPacking *)packing;
    Expr *column = ix_div(b, offset, p->k);
    Expr *first = ix_times(b, ix_div(b, column, p->width), p->width);
    Expr *stride = ex_min(b, ix(b, p->width), ex_sub(b, ix(b, p->padded_n), first));
    Expr *within =
        ex_add(b, ex_mul(b, ix_plus(b, ix_mod(b, offset, p->k), p->bias_rows), stride), ix_mod(b, column, p->width));
    return storage_load(b, p->elem, pointer, ix_madd(b, first, p->k + p->bias_rows, within), SCALAR);
}

static void offer_as_table(KernelContext *ctx, const Gemm *gemm, const GemmPlan *plan)
{
    const Operand *right = &ctx->k->in[1];
    TableView view = {right->constant,    layout_offset(&right->layout, 0),     dim_fixed(gemm->n),
                      dim_fixed(gemm->k), dim_fixed(gemm->right.column_stride), dim_fixed(gemm->right.row_stride)};
    PanelPacking p = {{load_packed}, view.length, has_bias(ctx), .elem = plan->stored};
    p.width = dim_fixed(packed_width(ctx, plan, DIM(stored_width(&plan->tiling))));
    p.padded_n = dim_fixed(packed_width(ctx, plan, gemm->n));
    offer_packed_table(ctx, view, plan->packed_b, &p.packing, sizeof p);
}

static Tensor pack_constant(KernelContext *ctx, const Gemm *gemm, const GemmPlan *plan)
{
    int64_t matrices = dim_fixed(gemm->matrices);
    int64_t n = dim_fixed(gemm->n);
    int64_t k = dim_fixed(gemm->k);
    int64_t rows = dim_fixed(packed_depth(ctx, gemm, plan));
    int64_t width = dim_fixed(packed_width(ctx, plan, gemm->n));
    int64_t size = elem_size(plan->stored);
    Tensor packed = context_new_weights(ctx, plan->stored, INTS(matrices, rows, width));
    Tensor bias = has_bias(ctx) ? operand_tensor(ctx->temp_arena, &ctx->k->in[2]) : packed;
    /* The source is read in the order in which it lies: whole columns, or as many whole rows as may be resident. */
    int64_t step =
        dim_equal(gemm->right.row_stride, 1) ? k : round_up(ceil_div(MAX_RESIDENT_BYTES, n * size), gemm->dot.group);
    for (int64_t matrix = 0; matrix < matrices; matrix++) {
        unsigned char *to = packed.blob->data + matrix * rows * width * size;
        for (int64_t first = 0; has_bias(ctx) && first < n; first += stored_width(&plan->tiling))
            pack_constant_panel(to + first * rows * size, 0, &bias, matrix % gemm->groups * n + first,
                                (Matrix){.column_stride = DIM(1)}, 1,
                                (int)min_i64(stored_width(&plan->tiling), n - first));
        int64_t corner = layout_offset(&ctx->k->in[1].layout, matrix * k * n);
        for (int64_t row = 0; row < k; row += step)
            pack_constant_rows(ctx, gemm, plan, corner, to, row, min_i64(step, k - row));
    }
    return packed;
}

/* The elements of scratch that one task has. */
static int64_t scratch_size(const KernelContext *ctx, const Gemm *gemm, const GemmPlan *plan)
{
    Dim columns = plan->panels == PANELS_PACKED_BY_TASK ? dim_mul(gemm->groups, packed_width(ctx, plan, gemm->n))
                                                        : packed_width(ctx, plan, DIM(plan->tiling.panels.size));
    return dim_max(dim_mul(packed_depth(ctx, gemm, plan), columns));
}

static void widen_whole(KernelContext *ctx, GemmPlan *plan, int64_t count)
{
    Builder *b = ctx->b;
    Expr *whole = context_add_scratch(ctx, F32, count);
    FOR_VECTORS (b, v, count, ctx->target->lanes)
        st_store_part(b, whole, v.at, storage_load(b, plan->stored, plan->packed_b, v.at, v.lanes), v.lanes);
    plan->packed_b = whole;
    plan->stored = F32;
    plan->prefetches = false;
}

/* A tile can widen 16-bit weights as it loads them, but on Ice Lake it then takes a fifth longer. So only a block's
 * first tile does, and leaves them for the others. Weights that many blocks come back to are widened beforehand, and so
 * are those of a transposed convolution, whose first tile does not read them all. */
static void plan_widening(KernelContext *ctx, const Gemm *gemm, GemmPlan *plan, int64_t count)
{
    enum { MIN_TILES = 3, MANY_BLOCKS = 3 }; /* tuned on Ice Lake */
    const Node *layer = ctx->k->anchor;
    if (ctx->options->small || dim_typical(plan->tiles) < MIN_TILES)
        return;
    int64_t bytes = dim_fixed(shape_count(SHAPE(gemm->matrices, gemm->k, gemm->n))) * elem_size(F32);
    bool is_small = bytes <= ctx->target->machine.l2_bytes / 4; /* for which plan.c makes the blocks low */
    if ((is_small && dim_typical(plan->blocks) >= MANY_BLOCKS) || is_chain(ctx->instr->node) ||
        (layer->op == OP_CONV && conv_is_transposed(layer)))
        widen_whole(ctx, plan, count);
    else
        plan->widened = context_add_scratch(ctx, F32, ctx->tasks * scratch_size(ctx, gemm, plan));
}

static void prepare(KernelContext *ctx, const Gemm *gemm, GemmPlan *plan)
{
    plan->stored = gemm->dot.factor == BF16 ? BFLOAT16_PAIR : gemm->dot.factor;
    if (plan->panels != PANELS_CONSTANT) {
        if (plan->panels != PANELS_IN_PLACE)
            plan->packed_b = context_add_scratch(ctx, plan->stored, ctx->tasks * scratch_size(ctx, gemm, plan));
        return;
    }
    Tensor packed = narrow_weights(ctx, pack_constant(ctx, gemm, plan));
    plan->stored = packed.type.elem;
    plan->packed_b = context_add_weights(ctx, packed);
    if (dim_equal(gemm->matrices, 1) && plan->stored != BFLOAT16_PAIR)
        offer_as_table(ctx, gemm, plan);
    if (is_16_bit_float(plan->stored))
        plan_widening(ctx, gemm, plan, type_fixed_count(&packed.type));
}

static Panel packed_panel(const GemmLoops *at)
{
    const KernelContext *ctx = at->ctx;
    Builder *b = ctx->b;
    const GemmPlan *plan = at->plan;
    Dim width = packed_width(ctx, plan, at->gemm->n);
    Expr *column = ix(b, 0); /* the panel's first, among all that are packed */
    if (plan->panels == PANELS_CONSTANT)
        column = ix_madd(b, gemm_matrix_number(at), width, at->columns.start);
    else if (plan->panels == PANELS_PACKED_BY_TASK)
        column = ix_madd(b, at->origin.group, width, at->columns.start);

    Dim stride = packed_width(ctx, plan, DIM(plan->tiling.strip ? plan->tiling.strip : at->columns.size));
    Dim depth = packed_depth(ctx, at->gemm, plan);
    Expr *index =
        ix_plus(b, stored_panel_start(b, &plan->tiling, column, depth), dim_mul(bias_rows(ctx, plan), stride));
    if (plan->panels != PANELS_CONSTANT)
        index = ix_madd(b, b->task, scratch_size(ctx, at->gemm, plan), index);
    Panel panel = {ex_let(b, ex_offset(b, plan->packed_b, plan->stored, index)), stride, is_padded(ctx, plan),
                   .elem = plan->stored};
    return panel_in_strips(panel, &plan->tiling, depth);
}

static void emit_pack(const GemmLoops *at)
{
    Panel panel = packed_panel(at);
    pack_panel(at->ctx->b, panel, gemm_unpacked_panel(at), at->gemm->k, at->columns, at->plan->tiling.lanes);
}

static void open_panel(GemmLoops *at)
{
    Builder *b = at->ctx->b;
    bool is_in_place = at->plan->panels == PANELS_IN_PLACE;
    at->panel = is_in_place
                    ? (Panel){gemm_unpacked_panel(at).pointer, at->gemm->right.row_stride, .elem = at->plan->stored}
                    : packed_panel(at);
    if (bias_rows(at->ctx, at->plan)) {
        at->bias = at->panel;
        at->bias.pointer = ex_offset(b, at->panel.pointer, at->panel.elem, ix(b, dim_mul(at->panel.stride, -1)));
        at->bias.stride = DIM(0);
        at->bias.elem = at->panel.elem == BFLOAT16_PAIR ? F32 : at->panel.elem;
    }
}

static void multiply_widening_once(const GemmLoops *at, const Tile *tile)
{
    Builder *b = at->ctx->b;
    Expr *own = ix_times(b, b->task, scratch_size(at->ctx, at->gemm, at->plan));
    GemmLoops first = *at;
    GemmLoops later = *at;
    first.panel.copy = ex_let(b, ex_offset(b, at->plan->widened, F32, own));
    later.panel = (Panel){first.panel.copy, DIM((int64_t)tile->vectors * tile->lanes), .padded = true};
    Expr *is_first = ex_eq(b, at->tile_in_block, ix(b, 0));
    if (is_first->kind == EX_CONST) {
        at->gemm->multiply(is_first->value.i ? &first : &later, tile);
        return;
    }
    IF (b, is_first) {
        at->gemm->multiply(&first, tile);
        st_else(b);
        at->gemm->multiply(&later, tile);
    }
}

static void compute_tile(const GemmLoops *at)
{
    Builder *b = at->ctx->b;
    Tile tile = tile_open_as(b, at->ctx->k->anchor->type.elem, at->rows, at->columns, at->plan->tiling.lanes,
                             at->bias.pointer ? &at->bias : NULL);
    tile.nonzero_terms = at->plan->nonzero_terms;
    tile_begin_sums(b, &tile, at->gemm->k);
    (at->plan->widened ? multiply_widening_once : at->gemm->multiply)(at, &tile);
    tile_end_sums(b, &tile);
    gemm_store_tile(at, &tile, has_bias(at->ctx) && !at->bias.pointer ? &at->ctx->k->in[2] : NULL);
}

const Microkernel float_microkernel = {
    .prepare = prepare,
    .pack_panel = emit_pack,
    .open_panel = open_panel,
    .compute_tile = compute_tile,
};
