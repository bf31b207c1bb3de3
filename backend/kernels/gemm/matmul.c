/* The matrix product as a tiled product. Where all batches share the right-hand side, they are just more rows. */
#include "backend/kernels/gemm/loops.h"

static Expr *matrix_number(KernelContext *ctx, const TileOrigin *origin)
{
    return matmul_batch(ctx->b, ctx->k->anchor, 1, origin->batch);
}

static void multiply(KernelContext *ctx, const Gemm *p, const TileOrigin *origin, const Tile *tile, Panel panel,
                     Prefetch prefetch)
{
    Builder *b = ctx->b;
    const Operand *left = &ctx->k->in[0];
    const Matrix *strides = p->context;
    Expr *matrix = p->batches > 1 ? matmul_batch(b, ctx->k->anchor, 0, origin->batch) : origin->segment;
    Expr *corner = operand_offset(b, left, ix_times(b, matrix, p->m * p->k));
    Expr *first = ex_let(b, ex_offset(b, left->pointer, F32, ix_madd(b, origin->row, strides->row_stride, corner)));
    Expr *rows[MAX_TILE_ROWS];
    for (int r = 0; r < tile->rows; r++)
        rows[r] = ex_offset(b, first, F32, ix(b, r * strides->row_stride));
    tile_multiply(b, tile, rows, strides->column_stride, panel, p->k, prefetch);
}

static Expr *result_index(KernelContext *ctx, const Gemm *p, const TileOrigin *origin, int row, Expr **exists)
{
    (void)exists;
    Builder *b = ctx->b;
    Expr *matrix = ex_add(b, origin->batch, origin->segment); /* one of them is 0 */
    return ix_times(b, ix_madd(b, matrix, p->m, ix_plus(b, origin->row, row)), p->n);
}

bool matmul_as_gemm(KernelContext *ctx, Gemm *p)
{
    const Kernel *k = ctx->k;
    Matrix *left = NEW(ctx->temp_arena, Matrix);
    *p = (Gemm){.name = "product", .groups = 1, .max_rows = MAX_TILE_ROWS, .context = left};
    if (!defined_by(k->anchor, OP_MATMUL) || !operand_matrix(&k->in[0], left) || !operand_matrix(&k->in[1], &p->right))
        return false;
    p->m = fixed_dim(k->anchor, -2);
    p->n = fixed_dim(k->anchor, -1);
    p->k = type_fixed_dim(&k->in[0].type, -1);
    p->row_bytes = p->k * 4;
    p->matrices = type_fixed_count(&k->in[1].type) / p->k / p->n;

    int64_t count = fixed_count(k->anchor) / p->m / p->n;
    p->batches = p->matrices > 1 ? count : 1;
    p->segments = count / p->batches;
    int64_t stride = 0;
    if (p->segments > 1 && layout_axis_stride(&k->in[0].layout, INTS(count * p->m, p->k), 0, &stride)) {
        left->row_stride = stride;
        p->m *= p->segments;
        p->segments = 1;
    }
    p->matrix_number = matrix_number;
    p->multiply = multiply;
    p->result_index = result_index;
    return true;
}

bool generate_matmul(KernelContext *ctx)
{
    Gemm p;
    if (!matmul_as_gemm(ctx, &p))
        return false;
    generate_gemm(ctx, &p);
    return true;
}
