/* Lays the weights out in panels, in the order in which a tile reads them. They keep their width: the only padding is
 * the depth's last step, and one vector after the last panel, whose lanes past its width read what follows them. */
#include "backend/kernels/quant/gemm.h"
#include "ir/quant/weight_only.h"

void choose_storage(QuantGemm *p)
{
    const Kernel *k = p->ctx->k;
    Elem elem = k->in[1].type.elem;
    p->step = p->dot.group;
    p->stored = elem == I8 ? I8 : I16;
    if (k->anchor->op == OP_WEIGHT_ONLY_CONV) {
        /* Several narrow weights share a byte, unless that would straddle two blocks. */
        int64_t block = scaled_block(k->anchor);
        int per_byte = 8 / elem_bits(elem);
        p->step = k->in[1].constant && (block == p->k || block % per_byte == 0) ? per_byte : 1;
        p->stored = elem_info(elem)->compute;
    }
    p->steps = ceil_div(p->k, p->step);
}

/* In stored elements. */
static int cell_size(const QuantGemm *p)
{
    return p->dot.group;
}

static int64_t packed_count(const QuantGemm *p)
{
    return (p->matrices * p->n * p->steps + p->dot.lanes - 1) * cell_size(p);
}

static Expr *cell_index(const QuantGemm *p, Expr *matrix, Expr *first, int width, Expr *step, Expr *column)
{
    Builder *b = p->ctx->b;
    Expr *in_panel = ix_madd(b, step, width, column);
    return ix_times(b, ix_madd(b, ix_madd(b, matrix, p->n, first), p->steps, in_panel), cell_size(p));
}

Expr *load_cells(const QuantGemm *p, Expr *matrix, Expr *first, int width, Expr *step, int column)
{
    Builder *b = p->ctx->b;
    Expr *index = cell_index(p, matrix, first, width, step, ix(b, column));
    if (cell_size(p) == 4)
        return ex_load(b, I32, p->weights, ix_div(b, index, 4), FULL(p->dot.lanes));
    return ex_load(b, p->stored, p->weights, index, FULL(p->dot.lanes * cell_size(p)));
}

/* The distances in the operand between neighbouring columns, and along the depth. */
static Ints source_strides(const QuantGemm *p)
{
    return p->ctx->k->anchor->op == OP_MATMUL ? INTS(1, p->n) : INTS(p->k, 1);
}

/* Packs one column, and returns the sum of its weights. */
static int64_t pack_column(const QuantGemm *p, const Tensor *from, int64_t matrix, int64_t column, Tensor *to)
{
    int64_t first = column - column % p->panels.size;
    int64_t width = min_i64(p->panels.size, p->n - first);
    Ints strides = source_strides(p);
    int64_t source = matrix * p->n * p->k + column * strides.at[0];
    int64_t cell = (matrix * p->n + first) * p->steps + column - first;
    int bits = 8 / p->step;
    int64_t sum = 0;
    for (int64_t i = 0; i < p->k; cell += width) {
        for (int term = 0; term < p->step && i < p->k; term++, i++) {
            Scalar weight = tensor_get(from, source + i * strides.at[1]);
            sum += weight.i;
            if (p->step == cell_size(p))
                tensor_set(to, cell * p->step + term, weight);
            else
                to->blob->data[cell] |= (unsigned char)((weight.u & ((1U << bits) - 1)) << (term * bits));
        }
    }
    return sum;
}

static void pack_constant(QuantGemm *p)
{
    KernelContext *ctx = p->ctx;
    int offset = factor_offset(&p->dot, ctx->k->in[0].type.elem);
    Tensor from = operand_tensor(ctx->temp_arena, &ctx->k->in[1]);
    Tensor packed = context_new_weights(ctx, p->stored, INTS(packed_count(p)));
    Tensor corrections = offset ? context_new_weights(ctx, I32, INTS(p->matrices * p->n)) : (Tensor){0};
    for (int64_t i = 0; i < p->matrices * p->n; i++) {
        int64_t sum = pack_column(p, &from, i / p->n, i % p->n, &packed);
        if (offset)
            tensor_set(&corrections, i, (Scalar){.i = -offset * sum});
    }
    p->weights = context_add_weights(ctx, packed);
    p->corrections = offset ? context_add_weights(ctx, corrections) : NULL;
}

static void pack_step(const QuantGemm *p, Expr *matrix, Part panel, Expr *step)
{
    Builder *b = p->ctx->b;
    Ints strides = source_strides(p);
    FOR (b, column, panel.size) {
        Expr *cell = cell_index(p, matrix, panel.start, panel.size, step, column);
        Expr *source = ix_times(b, ex_add(b, panel.start, column), strides.at[0]);
        source = ix_madd(b, matrix, p->n * p->k, source);
        for (int term = 0; term < p->step; term++) {
            /* A term past the depth meets an activation of 0. */
            Expr *i = ex_min(b, ix_madd(b, step, p->step, ix(b, term)), ix(b, p->k - 1));
            Expr *weight = operand_load(b, &p->ctx->k->in[1], ix_madd(b, i, strides.at[1], source), SCALAR);
            st_store(b, p->weights, ix_plus(b, cell, term), ex_convert(b, weight, p->stored));
        }
    }
}

static void emit_pack(QuantGemm *p)
{
    Builder *b = p->ctx->b;
    p->weights = context_add_scratch(p->ctx, p->stored, packed_count(p));
    PARALLEL_FOR (p->ctx->k, item, p->matrices * p->panels.count) {
        Expr *matrix = ex_let(b, ix_div(b, item, p->panels.count));
        FOR_EACH_SIZE (b, panel, p->panels, ix_mod(b, item, p->panels.count))
            FOR (b, step, p->steps)
                pack_step(p, matrix, panel, step);
    }
}

void pack_panels(QuantGemm *p)
{
    (p->ctx->k->in[1].constant ? pack_constant : emit_pack)(p);
}
