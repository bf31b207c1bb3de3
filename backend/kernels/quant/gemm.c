/* Convolutions and matrix products with narrow weights, over a tile of sums that stays in registers:
 *
 *     for each tile of a few rows:                     shared between threads
 *         gather the rows into scratch                 im2col.c
 *         for each panel of a few vectors of columns:
 *             sums = bias
 *             for each step along the depth:
 *                 w[v] = expand(panel[step][v])        pack.c
 *                 sums[r][v] += dot(scratch[r][step], w[v])
 *             store epilogue(sums)
 *
 * A product of one row by a matrix is the same, with a tile that is one row high and wider. */
#include "backend/kernels/quant/gemm.h"

#include "ir/quant/weight_only.h"

/* One tile while it is generated. */
typedef struct Sums {
    Expr *part, *matrix, *scratch;
    Part rows, columns;
    int vectors;
    Expr *sums[MAX_ROWS][MAX_VECTORS];
} Sums;

static QuantGemm read_product(KernelContext *ctx)
{
    const Node *anchor = ctx->k->anchor;
    const Node *weights = anchor->in.at[1];
    QuantGemm p = {ctx, .n = fixed_dim(anchor, -1)};
    if (anchor->op == OP_MATMUL) {
        p.k = fixed_dim(weights, -2);
        p.matrices = fixed_count(weights) / p.k / p.n;
        p.parts = p.matrices > 1 ? fixed_count(anchor) / fixed_dim(anchor, -2) / p.n : 1;
    } else {
        p.k = fixed_count(weights) / p.n;
        p.parts = p.matrices = anchor->attrs.group;
        p.n /= p.parts;
    }
    p.m = fixed_count(anchor) / p.parts / p.n;
    return p;
}

/* The sums, a vector of weights for each column of them, an activation and a product must all fit in registers.
 * Six rows would fill 16 exactly, and then LLVM sometimes spills a sum, which costs a third of the speed. */
static void choose_tile(QuantGemm *p)
{
    const Target *target = p->ctx->target;
    int lanes = p->dot.lanes;
    bool is_roomy = target->registers >= 32 && target->arch != ARCH_ARM;
    int rows = is_roomy ? 6 : 5;
    if (target->registers < 16)
        rows = 2;
    int vectors = is_roomy ? 4 : 2;
    if (lanes == 1)
        rows = vectors;
    if (p->m == 1)
        vectors *= 2;
    if (p->n <= lanes && lanes > 1 && rows > 2)
        rows = MAX_ROWS;
    p->tiles = partition_evenly(p->m, rows);
    p->panels = partition_greedily(p->n, vectors * lanes);
}

/* The columns of some vectors of a panel. */
static Lanes lanes_of(const QuantGemm *p, const Sums *s, int vector, int count)
{
    int lanes = p->dot.lanes;
    return (Lanes){count * lanes, (int)min_i64((int64_t)count * lanes, s->columns.size - vector * lanes)};
}

static Expr *column_of(const QuantGemm *p, const Sums *s, int vector)
{
    return ix_plus(p->ctx->b, s->columns.start, (int64_t)vector * p->dot.lanes);
}

static Expr *channel_of(const QuantGemm *p, const Sums *s, int vector)
{
    int64_t per_part = p->ctx->k->anchor->op == OP_MATMUL ? 0 : p->n;
    return ix_madd(p->ctx->b, s->part, per_part, column_of(p, s, vector));
}

static void start_sums(const QuantGemm *p, Sums *s)
{
    Builder *b = p->ctx->b;
    for (int v = 0; v < s->vectors; v++) {
        Lanes lanes = lanes_of(p, s, v, 1);
        Expr *start = initial_sums(p->ctx->k, channel_of(p, s, v), lanes);
        if (p->corrections) {
            Expr *index = ix_madd(b, s->matrix, p->n, column_of(p, s, v));
            start = ex_add(b, start, ex_load(b, I32, p->corrections, index, lanes));
        }
        for (int r = 0; r < s->rows.size; r++)
            s->sums[r][v] = ex_local(b, "sum", start);
    }
}

/* Cells of weights as the instruction takes them. A cell of float weights holds one for each term of the step. */
static Expr *expand(const QuantGemm *p, const Sums *s, Expr *cells, int vector, Expr *block, int term)
{
    Builder *b = p->ctx->b;
    if (p->dot.group == 2)
        return ex_bitcast(b, ex_convert(b, cells, I16), I32);
    if (p->dot.factor != F32)
        return cells;
    int bits = 8 / p->step;
    Expr *wide = ex_convert(b, cells, is_signed(p->stored) ? I32 : U32);
    Expr *q = ex_shr(b, ex_shl(b, wide, 32 - bits * (term + 1)), 32 - bits);
    return scaled_weights(p->ctx->k, q, block, channel_of(p, s, vector), lanes_of(p, s, vector, 1));
}

static void multiply_step(const QuantGemm *p, const Sums *s, Expr *block, Expr *step)
{
    Builder *b = p->ctx->b;
    const DotInstruction *a = &p->dot;
    int terms = p->step / a->group;
    Expr *cells[MAX_VECTORS];
    for (int v = 0; v < s->vectors; v++)
        cells[v] = load_cells(p, s->matrix, s->columns.start, s->columns.size, step, v * a->lanes);
    for (int term = 0; term < terms; term++) {
        Expr *w[MAX_VECTORS];
        for (int v = 0; v < s->vectors; v++)
            w[v] = expand(p, s, cells[v], v, block, term);
        for (int r = 0; r < s->rows.size; r++) {
            Expr *index = ix_madd(b, ix_plus(b, step, r * p->steps), terms, ix(b, term));
            Expr *x = ex_splat(b, ex_load(b, a->group > 1 ? I32 : a->factor, s->scratch, index, SCALAR), a->lanes);
            for (int v = 0; v < s->vectors; v++)
                st_set(b, s->sums[r][v], multiply_add(b, a, x, w[v], s->sums[r][v]));
        }
    }
}

static void multiply(const QuantGemm *p, const Sums *s)
{
    Builder *b = p->ctx->b;
    const Node *anchor = p->ctx->k->anchor;
    int64_t blocks = anchor->op == OP_WEIGHT_ONLY_CONV ? p->k / scaled_block(anchor) : 1;
    FOR (b, block, blocks)
        FOR (b, step, p->steps / blocks)
            multiply_step(p, s, block, ix_madd(b, block, p->steps / blocks, step));
}

static Expr *result_index(const QuantGemm *p, const Sums *s, int r, int vector)
{
    Builder *b = p->ctx->b;
    Expr *row = ix_plus(b, s->rows.start, r);
    bool is_batch = p->ctx->k->anchor->op == OP_MATMUL;
    Expr *line = is_batch ? ix_madd(b, s->part, p->m, row) : ix_madd(b, row, p->parts, s->part);
    return ix_madd(b, line, p->n, column_of(p, s, vector));
}

/* Two vectors narrow to bytes in fewer instructions than one at a time. All rows are finished before any is stored,
 * so that the compiler may reuse what the epilogue loads for each column. */
static void store_sums(const QuantGemm *p, const Sums *s)
{
    Kernel *k = p->ctx->k;
    bool joins = takes_double_vectors(p->ctx, &p->dot) && elem_size(k->out.type.elem) == 1;
    for (int v = 0, count = 0; v < s->vectors; v += count) {
        count = joins && v + 1 < s->vectors ? 2 : 1;
        Lanes lanes = lanes_of(p, s, v, count);
        Expr *values[MAX_ROWS];
        for (int r = 0; r < s->rows.size; r++)
            values[r] = kernel_finish_value(k, result_index(p, s, r, v), ex_join(k->b, &s->sums[r][v], count), lanes);
        for (int r = 0; r < s->rows.size; r++)
            operand_store(k->b, &k->out, result_index(p, s, r, v), values[r], lanes);
    }
}

/* One tile's rows by one of `shares` shares of the panels. */
static void compute_rows(const QuantGemm *p, Sums *s, Expr *share, int64_t shares)
{
    Builder *b = p->ctx->b;
    FOR (b, r, s->rows.size) {
        Expr *to = ex_offset(b, s->scratch, p->dot.factor, ix_times(b, r, p->steps * p->step));
        gather_row(p, s->part, ex_add(b, s->rows.start, r), to);
    }
    Expr *first = ix_div(b, ix_times(b, share, p->panels.count), shares);
    FOR_RANGE (b, panel, first, ix_div(b, ix_times(b, ix_plus(b, share, 1), p->panels.count), shares)) {
        FOR_EACH_SIZE (b, columns, p->panels, panel) {
            s->columns = columns;
            s->vectors = (int)ceil_div(columns.size, p->dot.lanes);
            start_sums(p, s);
            multiply(p, s);
            store_sums(p, s);
        }
    }
}

bool generate_quant_gemm(KernelContext *ctx)
{
    Kernel *k = ctx->k;
    Builder *b = ctx->b;
    if (!has_narrow_weights(k))
        return false;
    QuantGemm p = read_product(ctx);
    p.dot = choose_dot(ctx, k->in[1].type.elem == I8 ? 4 : 2);
    if (!k->in[1].constant && factor_offset(&p.dot, k->in[0].type.elem))
        p.dot = choose_dot(ctx, 2);
    choose_tile(&p);
    choose_storage(&p);
    context_describe(ctx, "int%d %s, tile %dx%d", elem_bits(k->in[1].type.elem), p.dot.name, p.tiles.size,
                     p.panels.size);
    pack_panels(&p);

    /* Threads keep to cache lines of their own. With too few tiles for them, they share out the panels too. */
    int64_t per_task = round_up(p.tiles.size * p.steps * p.step, ctx->tasks > 1 ? 64 : 1);
    Expr *scratch = context_add_scratch(ctx, p.dot.factor, per_task * ctx->tasks);
    int64_t shares = p.parts * p.tiles.count < 4 * (int64_t)ctx->tasks ? min_i64(ctx->tasks, p.panels.count) : 1;
    Ints items = INTS(shares, p.parts, p.tiles.count);
    PARALLEL_FOR (k, item, ints_product(items, 0, items.len)) {
        Expr *at[3];
        ix_unflatten(b, item, items, at);
        Sums s = {.part = ex_let(b, at[1])};
        s.matrix = k->anchor->op == OP_MATMUL ? matmul_batch(b, k->anchor, 1, s.part) : s.part;
        s.scratch = ex_let(b, ex_offset(b, scratch, p.dot.factor, ix_times(b, b->task, per_task)));
        FOR_EACH_SIZE (b, rows, p.tiles, at[2]) {
            s.rows = rows;
            compute_rows(&p, &s, at[0], shares);
        }
    }
    return true;
}
