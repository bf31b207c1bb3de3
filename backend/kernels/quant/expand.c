/* Float activations by constant integer weights. Expanding a vector of weights to floats takes as long as five
 * multiply-adds, so multiply.c, whose every tile does that, runs at half speed or less. Here are two ways to do less.
 *
 * Several tiles share the work, and then multiply as float32 tiles do:
 *
 *     floats[k][v] = (panel[k][v] - zeros[v]) * scales[v]
 *     for each tile of the block:  sums[r][v] += rows[r][k] * floats[k][v]
 *
 * A row or two multiply by the codes themselves, and apply a scale and a zero point once for all terms that share them:
 *
 *     for each scale:
 *         products[r][v] = sum of rows[r][k] * panel[k][v]
 *         sums[r][v] += (products[r][v] - zeros[v] * sum of rows[r][k]) * scales[v] */
#include "backend/kernels/quant/gemm.h"
#include "backend/kernels/stream.h"
#include "ir/quant/weight_only.h"

enum {
    MAX_LATE_ROWS = 2,    /* more would not leave registers for their products */
    MAX_LATE_BLOCK = 256, /* the subtraction cancels, which costs precision with larger codes or longer sums */
    MAX_UNROLL = 8,
};

/* Only for codes of less than a byte. */
static bool may_scale_late(const Kernel *k, const QuantPanels *panels)
{
    int64_t block = scaled_block(k->anchor);
    return panels->step > 1 && block <= MAX_LATE_BLOCK;
}

bool suits_expanding(const KernelContext *ctx, const Gemm *gemm)
{
    const Kernel *k = ctx->k;
    const QuantPanels *panels = gemm->context;
    if (k->anchor->op != OP_WEIGHT_ONLY_CONV || !k->in[1].constant || ctx->options->small || gemm->dot.lanes == 1 ||
        !has_l2_cache(&ctx->target->machine) || scaled_block(k->anchor) % panels->step)
        return false;
    return dim_max(gemm->m) > gemm->dot.tile.rows || (dim_min(gemm->m) <= MAX_LATE_ROWS && may_scale_late(k, panels));
}

static int64_t floats_size(const Gemm *gemm, const GemmPlan *plan)
{
    return dim_fixed(gemm->k) * round_up(plan->tiling.panels.size, gemm->dot.lanes);
}

void prepare_expanding(KernelContext *ctx, const Gemm *gemm, GemmPlan *plan)
{
    pack_quant_panels(ctx, gemm, plan);
    plan->prefetches = false; /* the loops below fetch the codes, and no tile fetches the floats */
    if (dim_max(plan->tiles) > 1)
        plan->widened = context_add_scratch(ctx, F32, ctx->tasks * floats_size(gemm, plan));
}

/* The one zero point of all weights, or NULL if they have several. */
static Expr *common_zero(const Kernel *k)
{
    const Operand *table = &k->in[2];
    if (type_fixed_dim(&table->type, 0) == 1)
        return ex_number(k->b, F32, 0);
    if (!table->constant)
        return NULL;
    int64_t count = type_fixed_count(&table->type);
    double zero = tensor_get(table->constant, layout_offset(&table->layout, count - 1)).f;
    for (int64_t i = count / 2; i < count; i++)
        if (tensor_get(table->constant, layout_offset(&table->layout, i)).f != zero)
            return NULL;
    return ex_number(k->b, F32, zero);
}

/* The weights of a panel that share their scales, while they are read. */
typedef struct Codes {
    const GemmLoops *at;
    const Tile *tile;
    Expr *common_zero;
    int64_t steps; /* that share a scale */
    int unroll;
    Expr *scales[MAX_TILE_VECTORS], *zeros[MAX_TILE_VECTORS];
} Codes;

static Codes open_codes(const GemmLoops *at, const Tile *tile)
{
    const QuantPanels *panels = at->gemm->context;
    Codes c = {at, tile, common_zero(at->ctx->k), scaled_block(at->ctx->k->anchor) / panels->step, MAX_UNROLL};
    while (c.steps % c.unroll)
        c.unroll /= 2;
    return c;
}

/* A panel takes a short piece of each row of the table, which no prefetcher foresees. So this fetches the next panel's.
 */
static Expr *load_table(const Codes *c, int64_t first, Expr *block, int vector)
{
    Builder *b = c->at->ctx->b;
    const Operand *table = &c->at->ctx->k->in[2];
    Expr *index = ix_plus(b, ix_madd(b, block, type_fixed_dim(&table->type, 2), tile_channel(c->at, vector)), first);
    if (vector * c->tile->lanes * LANE_BYTES % CACHE_LINE == 0) {
        Expr *next = ix_plus(b, operand_offset(b, table, index), c->tile->columns.size);
        st_prefetch(b, ex_offset(b, table->pointer, table->type.elem, next));
    }
    return operand_load(b, table, index, tile_lanes(c->tile, vector));
}

static void load_scales(Codes *c, Expr *block)
{
    int64_t zeros_start = type_fixed_count(&c->at->ctx->k->in[2].type) / 2;
    for (int v = 0; v < c->tile->vectors; v++) {
        c->scales[v] = load_table(c, 0, block, v);
        c->zeros[v] = c->common_zero ? c->common_zero : load_table(c, zeros_start, block, v);
    }
}

/* Before `unroll` steps. */
static void fetch_ahead(const Codes *c, Expr *step)
{
    Builder *b = c->at->ctx->b;
    const Panel *panel = &c->at->panel;
    for (int column = 0; column < c->tile->columns.size; column += (int)dim_fixed(panel->stride)) {
        Expr *cells =
            ex_offset(b, panel->pointer, U8, ix_madd(b, step, panel->stride, ix(b, panel_column(panel, column))));
        prefetch_stream(b, weight_stream_pages(c->at->ctx), cells, c->unroll * dim_fixed(panel->stride));
    }
}

static Expr *load_code(const Codes *c, Expr *step, int vector, int term)
{
    Builder *b = c->at->ctx->b;
    Expr *code = code_in_cells(b, c->at->gemm->context, load_cells(c->at, step, vector * c->tile->lanes), term);
    return ex_convert(b, ex_convert(b, code, I32), F32);
}

static void expand_step(const Codes *c, Expr *step, const Panel *floats)
{
    Builder *b = c->at->ctx->b;
    const QuantPanels *panels = c->at->gemm->context;
    for (int term = 0; term < panels->step; term++)
        for (int v = 0; v < c->tile->vectors; v++) {
            Expr *weights = ex_mul(b, ex_sub(b, load_code(c, step, v, term), c->zeros[v]), c->scales[v]);
            Expr *k = ix_madd(b, step, panels->step, ix(b, term));
            st_store(b, floats->pointer, ix_madd(b, k, floats->stride, ix(b, v * c->tile->lanes)), weights);
        }
}

static Panel expanded_panel(const GemmLoops *at)
{
    Builder *b = at->ctx->b;
    Expr *own = ex_offset(b, at->plan->widened, F32, ix_times(b, b->task, floats_size(at->gemm, at->plan)));
    return (Panel){ex_let(b, own), DIM(round_up(at->columns.size, at->gemm->dot.lanes)), .padded = true};
}

static void expand_panel(const GemmLoops *at)
{
    Builder *b = at->ctx->b;
    const QuantPanels *panels = at->gemm->context;
    Tile tile = tile_new(1, at->columns, at->gemm->dot.lanes);
    Codes c = open_codes(at, &tile);
    Panel floats = expanded_panel(at);
    FOR (b, block, dim_div(panels->steps, c.steps)) {
        load_scales(&c, block);
        FOR (b, part, c.steps / c.unroll) {
            Expr *first = ix_madd(b, block, c.steps, ix_times(b, part, c.unroll));
            fetch_ahead(&c, first);
            FOR (b, i, c.unroll)
                expand_step(&c, ex_add(b, first, i), &floats);
        }
    }
}

/* Tiles of a row or two never read the floats, so a product of no more rows need not make them. */
static Expr *shares_floats(const GemmLoops *at)
{
    Builder *b = at->ctx->b;
    return at->plan->widened ? ex_lt(b, ix(b, MAX_LATE_ROWS), ix(b, at->gemm->m)) : ex_int(b, BOOL, false);
}

void open_expanding_panel(GemmLoops *at)
{
    open_quant_panel(at);
    IF (at->ctx->b, shares_floats(at))
        expand_panel(at);
}

/* `terms` has the sum of each row's activations, in every lane. */
static void multiply_codes(const Codes *c, Expr *const *rows, Expr *step, const Tile *products, Expr *const *terms)
{
    Builder *b = c->at->ctx->b;
    const QuantPanels *panels = c->at->gemm->context;
    for (int term = 0; term < panels->step; term++) {
        Expr *x[MAX_LATE_ROWS] = {0};
        for (int r = 0; r < products->rows; r++) {
            x[r] = ex_load(b, F32, rows[r], ix_madd(b, step, panels->step, ix(b, term)), SCALAR);
            x[r] = ex_splat(b, x[r], products->lanes);
            st_set(b, terms[r], ex_add(b, terms[r], x[r]));
        }
        for (int v = 0; v < products->vectors; v++) {
            Expr *code = load_code(c, step, v, term);
            for (int r = 0; r < products->rows; r++)
                st_set(b, products->sums[r][v], ex_fma(b, x[r], code, products->sums[r][v]));
        }
    }
}

static void multiply_scaling_late(const GemmLoops *at, const Tile *tile, Expr *const *rows)
{
    Builder *b = at->ctx->b;
    const QuantPanels *panels = at->gemm->context;
    Codes c = open_codes(at, tile);
    FOR_STEPS (b, block, tile, dim_div(panels->steps, c.steps), (int)c.steps * panels->step) {
        Tile products = tile_open(b, tile->rows, tile->columns, tile->lanes, NULL);
        Expr *terms[MAX_LATE_ROWS] = {0};
        for (int r = 0; r < tile->rows; r++)
            terms[r] = ex_local(b, "terms", ex_splat(b, ex_number(b, F32, 0), tile->lanes));
        FOR (b, part, c.steps / c.unroll) {
            Expr *first = ix_madd(b, block, c.steps, ix_times(b, part, c.unroll));
            fetch_ahead(&c, first);
            FOR (b, i, c.unroll)
                multiply_codes(&c, rows, ex_add(b, first, i), &products, terms);
        }
        load_scales(&c, block);
        for (int r = 0; r < tile->rows; r++)
            for (int v = 0; v < tile->vectors; v++) {
                Expr *sum = ex_sub(b, products.sums[r][v], ex_mul(b, terms[r], c.zeros[v]));
                st_set(b, tile->sums[r][v], ex_fma(b, sum, c.scales[v], tile->sums[r][v]));
            }
    }
}

void multiply_expanding_tile(const GemmLoops *at, const Tile *tile)
{
    Builder *b = at->ctx->b;
    Expr *rows[MAX_TILE_ROWS] = {0};
    for (int r = 0; r < tile->rows; r++)
        rows[r] = ex_offset(b, at->packed_rows, F32, ix(b, dim_mul(r, at->gemm->packed_k)));
    if (tile->rows > MAX_LATE_ROWS && at->plan->widened)
        tile_multiply(b, tile, rows, DIM(1), expanded_panel(at), at->gemm->k, (Prefetch){0});
    else if (tile->rows <= MAX_LATE_ROWS && may_scale_late(at->ctx->k, at->gemm->context))
        multiply_scaling_late(at, tile, rows);
    else
        multiply_quant_tile(at, tile);
}
