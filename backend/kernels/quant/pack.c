/* Lays narrow weights out in panels, in the order in which a tile reads them. They keep their width. The only padding
 * is in the last step of k, and one vector at the very end: a narrow panel's spare lanes read whatever follows it. */
#include "backend/kernels/quant/gemm.h"
#include "backend/kernels/tied.h"
#include "ir/quant/weight_only.h"

QuantPanels choose_storage(const Kernel *k, const Gemm *gemm)
{
    Elem elem = k->in[1].type.elem;
    QuantPanels panels = {.stored = elem == I8 ? I8 : I16, .step = gemm->dot.group};
    if (k->anchor->op == OP_WEIGHT_ONLY_CONV) {
        /* Several weights share a byte, unless they would then have different scales. */
        int64_t block = scaled_block(k->anchor);
        int per_byte = 8 / elem_bits(elem);
        panels.step = k->in[1].constant && (dim_equal(block, gemm->k) || block % per_byte == 0) ? per_byte : 1;
        panels.stored = elem_info(elem)->compute;
    }
    panels.steps = dim_ceil_div(gemm->k, panels.step);
    return panels;
}

/* In stored elements, as are the next three. */
static int cell_size(const Gemm *gemm)
{
    return gemm->dot.group;
}

static Dim column_size(const Gemm *gemm)
{
    const QuantPanels *panels = gemm->context;
    return dim_mul(panels->steps, cell_size(gemm));
}

/* A masked panel has room for all its lanes, and a strip for all its columns. */
static Dim stored_columns(const Gemm *gemm, const GemmPlan *plan)
{
    return dim_round_up(gemm->n, plan->tiling.strip               ? plan->tiling.strip
                                 : plan->tiling.panels.overshoots ? gemm->dot.lanes
                                                                  : 1);
}

static Dim matrix_size(const Gemm *gemm, const GemmPlan *plan)
{
    return dim_mul(stored_columns(gemm, plan), column_size(gemm));
}

static int64_t packed_size(const Gemm *gemm, const GemmPlan *plan)
{
    int lanes = plan->tiling.strip ? MAX_STRIP : gemm->dot.lanes;
    int spare_cells = gemm->dot.kind == EX_DOT_ACROSS ? 0 : lanes - 1; /* that loads one cell at a time */
    return dim_max(dim_mul(gemm->matrices, matrix_size(gemm, plan))) + spare_cells * cell_size(gemm);
}

static Panel panel_at(Builder *b, const Gemm *gemm, const GemmPlan *plan, Expr *matrix, Part columns)
{
    const QuantPanels *panels = gemm->context;
    Expr *cell = stored_panel_start(b, &plan->tiling, columns.start, panels->steps);
    Expr *index = ix_madd(b, matrix, matrix_size(gemm, plan), ix_times(b, cell, cell_size(gemm)));
    Panel panel = {ex_offset(b, plan->packed_b, panels->stored, index), DIM(columns.size), .padded = true};
    return panel_in_strips(panel, &plan->tiling, panels->steps);
}

void open_quant_panel(GemmLoops *at)
{
    at->panel = panel_at(at->ctx->b, at->gemm, at->plan, gemm_matrix_number(at), at->columns);
}

Expr *load_cells(const GemmLoops *at, Expr *step, int column)
{
    Builder *b = at->ctx->b;
    const QuantPanels *panels = at->gemm->context;
    int size = cell_size(at->gemm);
    Expr *cell = ix_madd(b, step, at->panel.stride, ix(b, panel_column(&at->panel, column)));
    if (size >= 4) /* bytes, which the instruction takes as words */
        return ex_load(b, I32, at->panel.pointer, ix_times(b, cell, size / 4),
                       FULL((int)max_i64(at->gemm->dot.lanes, size / 4)));
    return ex_load(b, panels->stored, at->panel.pointer, ix_times(b, cell, size), FULL(at->gemm->dot.lanes * size));
}

/* A matrix is [k][n], and a filter is [n][k]. */
static Matrix source_strides(const Kernel *k, const Gemm *gemm)
{
    return k->anchor->op == OP_MATMUL ? (Matrix){.row_stride = gemm->n, .column_stride = DIM(1)}
                                      : (Matrix){.row_stride = DIM(1), .column_stride = gemm->k};
}

/* Packs one column, counted over all matrices, and returns the sum of its weights. */
static int64_t pack_column(const Gemm *gemm, const GemmPlan *plan, const Tensor *from, Matrix strides, int64_t number,
                           Tensor *to)
{
    const QuantPanels *panels = gemm->context;
    int64_t n = dim_fixed(gemm->n);
    int64_t k = dim_fixed(gemm->k);
    int64_t row_stride = dim_fixed(strides.row_stride);
    int64_t matrix = number / n;
    int64_t column = number % n;
    int64_t stored = dim_fixed(stored_columns(gemm, plan));
    int64_t first = column - column % stored_width(&plan->tiling);
    int64_t width = min_i64(stored_width(&plan->tiling), stored - first);
    int64_t source = matrix * n * k + column * dim_fixed(strides.column_stride);
    int64_t cell = (matrix * stored + first) * dim_fixed(panels->steps) + column - first;
    int bits = 8 / panels->step;
    int64_t sum = 0;
    for (int64_t i = 0; i < k; cell += width) {
        for (int term = 0; term < panels->step && i < k; term++, i++) {
            Scalar weight = tensor_get(from, source + i * row_stride);
            sum += weight.i;
            if (panels->step == cell_size(gemm))
                tensor_set(to, cell * panels->step + term, weight);
            else
                to->blob->data[cell] |= (unsigned char)((weight.u & ((1U << bits) - 1)) << (term * bits));
        }
    }
    return sum;
}

typedef struct CellPacking {
    Packing packing;
    QuantPanels panels;
    int64_t k, width, columns;
} CellPacking;

/* For weights that are expanded to floats, whose cells are single bytes. */
static Expr *load_packed(Builder *b, const Packing *packing, Expr *pointer, Expr *offset)
{
    const CellPacking *p = (const CellPacking *)packing;
    Expr *column = ix_div(b, offset, p->k);
    Expr *i = ix_mod(b, offset, p->k);
    Expr *first = ix_times(b, ix_div(b, column, p->width), p->width);
    Expr *width = ex_min(b, ix(b, p->width), ex_sub(b, ix(b, p->columns), first));
    Expr *within = ex_add(b, ex_mul(b, ix_div(b, i, p->panels.step), width), ix_mod(b, column, p->width));
    Expr *cell = ex_load(b, p->panels.stored, pointer, ix_madd(b, first, p->panels.steps, within), SCALAR);
    /* To the top of the byte and back, which extends its sign. */
    int bits = 8 / p->panels.step;
    Expr *above = ix_madd(b, ix_mod(b, i, p->panels.step), -bits, ix(b, 8 - bits));
    return ex_shr(b, ex_binary(b, EX_SHL, cell, ex_convert(b, above, cell->elem)), 8 - bits);
}

static void offer_as_table(KernelContext *ctx, const Gemm *gemm, const GemmPlan *plan)
{
    const Operand *filter = &ctx->k->in[1];
    if (ctx->k->anchor->op != OP_WEIGHT_ONLY_CONV || gemm->groups > 1 || !layout_is_contiguous(&filter->layout) ||
        !dim_equal(filter->layout.offset, 0))
        return;
    CellPacking p = {
        {load_packed}, *(const QuantPanels *)gemm->context, dim_fixed(gemm->k), stored_width(&plan->tiling)};
    p.columns = dim_fixed(stored_columns(gemm, plan));
    TableView view = {filter->constant, 0, dim_fixed(gemm->n), p.k, p.k, 1};
    offer_packed_table(ctx, view, plan->packed_b, &p.packing, sizeof p);
}

static int64_t filter_sum(const Tensor *filter, int64_t number)
{
    int64_t depth = type_fixed_count(&filter->type) / type_fixed_dim(&filter->type, 0);
    int64_t sum = 0;
    for (int64_t i = 0; i < depth; i++)
        sum += tensor_get(filter, number * depth + i).i;
    return sum;
}

/* sum(x w) = sum((x + offset) w) - offset sum(w), whose last term is the column's correction. A phase also makes up for
 * the taps that it lacks, which would all have met the value of padding. */
static void pack_constant(KernelContext *ctx, const Gemm *gemm, GemmPlan *plan)
{
    QuantPanels *panels = gemm->context;
    int offset = factor_offset(&gemm->dot, ctx->k->in[0].type.elem);
    int64_t padding = panels->has_phases ? ctx->k->anchor->attrs.value.i : 0;
    bool corrects = offset || padding;
    Tensor whole = operand_tensor(ctx->temp_arena, &ctx->k->in[1]);
    Tensor from = panels->filter.blob ? panels->filter : whole;
    Tensor packed = context_new_weights(ctx, panels->stored, INTS(packed_size(gemm, plan)));
    int64_t columns = dim_fixed(dim_mul(gemm->matrices, gemm->n));
    Tensor corrections = corrects ? context_new_weights(ctx, I32, INTS(columns)) : (Tensor){0};
    for (int64_t i = 0; i < columns; i++) {
        int64_t sum = pack_column(gemm, plan, &from, source_strides(ctx->k, gemm), i, &packed);
        int64_t lacking = padding ? filter_sum(&whole, i % dim_fixed(gemm->n)) - sum : 0;
        if (corrects)
            tensor_set(&corrections, i, (Scalar){.i = padding * lacking - offset * sum});
    }
    plan->packed_b = context_add_weights(ctx, packed);
    panels->corrections = corrects ? context_add_weights(ctx, corrections) : NULL;
    offer_as_table(ctx, gemm, plan);
}

static void emit_pack_panel(Kernel *k, const Gemm *gemm, const GemmPlan *plan, Expr *matrix, Part columns)
{
    Builder *b = k->b;
    const QuantPanels *panels = gemm->context;
    Matrix strides = source_strides(k, gemm);
    Panel to = panel_at(b, gemm, plan, matrix, columns);
    FOR (b, step, panels->steps)
        FOR_RANGE (b, column, ix(b, 0), columns.actual ? columns.actual : ix(b, columns.size)) {
            Expr *cell = ix_times(b, ix_madd(b, step, to.stride, column), cell_size(gemm));
            Expr *source = ix_times(b, ex_add(b, columns.start, column), strides.column_stride);
            source = ix_madd(b, matrix, dim_mul(gemm->n, gemm->k), source);
            for (int term = 0; term < panels->step; term++) {
                /* A term past k meets an activation of 0, so any weight will do. */
                Expr *i = ex_min(b, ix_madd(b, step, panels->step, ix(b, term)), ix(b, dim_sub(gemm->k, 1)));
                Expr *weight = operand_load(b, &k->in[1], ix_madd(b, i, strides.row_stride, source), SCALAR);
                st_store(b, to.pointer, ix_plus(b, cell, term), ex_convert(b, weight, panels->stored));
            }
        }
}

static void emit_pack(KernelContext *ctx, const Gemm *gemm, GemmPlan *plan)
{
    Builder *b = ctx->b;
    const QuantPanels *panels = gemm->context;
    Partition widths = plan->tiling.panels;
    plan->packed_b = context_add_scratch(ctx, panels->stored, packed_size(gemm, plan));
    PARALLEL_FOR (ctx->k, item, dim_mul(gemm->matrices, widths.count)) {
        Expr *matrix = ex_let(b, ix_div(b, item, widths.count));
        FOR_EACH_SIZE (b, columns, widths, ix_mod(b, item, widths.count))
            emit_pack_panel(ctx->k, gemm, plan, matrix, columns);
    }
}

void pack_quant_panels(KernelContext *ctx, const Gemm *gemm, GemmPlan *plan)
{
    plan->stored = gemm->dot.group == 2 ? I16 : I32; /* as large as a cell, in the plans that prefetch */
    (plan->panels == PANELS_CONSTANT ? pack_constant : emit_pack)(ctx, gemm, plan);
}
