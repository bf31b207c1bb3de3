/* A float32 or float64 matrix product as a GEMM. Views of its operands, such as a transpose, are just strides. */
#include "backend/kernels/gemm/loops.h"

void matmul_tile_rows(const GemmLoops *at, Expr **rows)
{
    const Kernel *k = at->ctx->k;
    Builder *b = k->b;
    const Gemm *gemm = at->gemm;
    const Matrix *left = gemm->context;
    Expr *matrix = ix_madd(b, at->origin.batch, gemm->segments, at->origin.segment);
    if (!dim_equal(gemm->matrices, 1))
        matrix = matmul_batch(b, k->anchor, 0, matrix);
    Expr *corner = operand_offset(b, &k->in[0], ix_times(b, matrix, dim_mul(gemm->m, gemm->k)));
    Elem elem = k->in[0].type.elem;
    Expr *first = ex_let(b, ex_offset(b, k->in[0].pointer, elem, ix_madd(b, at->origin.row, left->row_stride, corner)));
    for (int r = 0; r < at->rows; r++)
        rows[r] = ex_offset(b, first, elem, ix(b, dim_mul(r, left->row_stride)));
}

static void multiply(const GemmLoops *at, const Tile *tile)
{
    const Matrix *left = at->gemm->context;
    Expr *rows[MAX_TILE_ROWS];
    matmul_tile_rows(at, rows);
    tile_multiply(at->ctx->b, tile, rows, left->column_stride, at->panel, at->gemm->k, at->prefetch);
}

bool matmul_as_gemm(KernelContext *ctx, Gemm *gemm)
{
    const Kernel *k = ctx->k;
    Matrix *left = NEW(ctx->temp_arena, Matrix);
    Matrix right;
    if (!defined_by(k->anchor, OP_MATMUL) || !operand_strides(&k->in[0], left) || !operand_strides(&k->in[1], &right))
        return false;
    Elem elem = k->in[0].type.elem;
    if (elem != F32 && elem != F64)
        return false;
    if (k->in[1].type.elem != elem && k->in[1].constant) /* narrow weights are to stay narrow */
        return false;
    *gemm = gemm_of(k->anchor);
    gemm->name = "product";
    gemm->microkernel = &float_microkernel;
    gemm->dot = real_dot(ctx->target, elem);
    gemm->context = left;
    gemm->row_bytes = max_i64(dim_typical(gemm->k), 1) * elem_size(elem);
    gemm->right = right;
    gemm->multiply = multiply;
    if (round_to_bfloat16(ctx, gemm))
        return true;

    /* A tile may span the matrices of A only if all their rows are evenly spaced. If not, each is a segment. */
    Dim height = dim_of(k->anchor, -2);
    Dim stride;
    if (!dim_equal(gemm->m, height) && layout_axis_stride(&k->in[0].layout, SHAPE(gemm->m, gemm->k), 0, &stride)) {
        left->row_stride = stride;
    } else if (!dim_equal(gemm->m, height)) {
        gemm->segments = shape_product(shape_of(k->anchor), 0, k->anchor->type.rank - 2);
        gemm->m = height;
    }
    gemm->max_rows = dim_is_fixed(left->row_stride) ? MAX_TILE_ROWS : MAX_ROW_POINTERS;
    return true;
}

bool generate_matmul(KernelContext *ctx)
{
    Gemm gemm;
    if (!matmul_as_gemm(ctx, &gemm))
        return false;
    prefer_inner_products(ctx, &gemm);
    if (!generate_in_slabs(ctx, &gemm))
        generate_gemm(ctx, &gemm);
    return true;
}
