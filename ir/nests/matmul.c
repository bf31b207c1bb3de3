/* The plain nest of the matrix product, and the steps that the convolution shares with it. */
#include "ir/quant/weight_only.h"

Expr *product_start_sum(Kernel *k, Expr *column, int64_t terms, Lanes lanes)
{
    Builder *b = k->b;
    Expr *zero = ex_number(b, elem_info(k->anchor->type.elem)->compute, 0);
    Expr *start = k->anchor->in.len > 2 && k->anchor->op != OP_WEIGHT_ONLY_CONV
                      ? operand_load(b, &k->in[2], column, lanes)
                      : zero;
    return ex_local(b, "sum", ex_splat(b, ex_convert(b, start, sum_type(k->anchor->type.elem, terms)), lanes.count));
}

Expr *product_load_factor(Kernel *k, const Expr *sum, int operand, Expr *index, Lanes lanes)
{
    bool is_quantized = k->anchor->op == OP_WEIGHT_ONLY_CONV && operand == 1;
    Expr *factor = is_quantized ? scaled_weight_at(k, index) : operand_load(k->b, &k->in[operand], index, lanes);
    return ex_convert(k->b, factor, sum->elem);
}

void product_store_sum(Kernel *k, Expr *index, Expr *sum, Lanes lanes)
{
    kernel_store(k, index, ex_convert(k->b, sum, elem_info(k->anchor->type.elem)->compute), lanes);
}

Expr *matmul_batch(Builder *b, const Node *matmul, int operand, Expr *batch)
{
    Expr *index = ix(b, 0);
    Dim stride = DIM(1);
    for (int axis = -3; axis >= -matmul->type.rank; axis--) {
        Dim size = dim_of(matmul->in.at[operand], axis);
        if (!dim_equal(size, 1))
            index = ix_madd(b, ix_mod(b, batch, size), stride, index);
        batch = ix_div(b, batch, dim_of(matmul, axis));
        stride = dim_mul(stride, size);
    }
    return index;
}

/* Computes the elements of the result that start at [batch, row, column]. */
static void multiply_at(Kernel *k, Expr *batch, Expr *row, Expr *column, Expr *index, Lanes lanes)
{
    Builder *b = k->b;
    Dim rows = dim_of(k->anchor, -2);
    Dim columns = dim_of(k->anchor, -1);
    Dim depth = type_dim(&k->in[0].type, -1);
    Expr *left_row = ix_madd(b, matmul_batch(b, k->anchor, 0, batch), rows, row);
    Expr *right_matrix = matmul_batch(b, k->anchor, 1, batch);
    Expr *sum = product_start_sum(k, column, dim_max(depth), lanes);
    FOR (b, i, depth) {
        Expr *x = product_load_factor(k, sum, 0, ix_madd(b, left_row, depth, i), SCALAR);
        Expr *y =
            product_load_factor(k, sum, 1, ix_madd(b, ix_madd(b, right_matrix, depth, i), columns, column), lanes);
        st_set(b, sum, ex_fma(b, x, y, sum));
    }
    product_store_sum(k, index, sum, lanes);
}

void nest_matmul(Kernel *k)
{
    Dim rows = dim_of(k->anchor, -2);
    Dim columns = dim_of(k->anchor, -1);
    Dim matrices = shape_product(shape_of(k->anchor), 0, k->anchor->type.rank - 2);
    FOR_ELEMENTS (k, e, SHAPE(matrices, rows, columns), k->lanes)
        multiply_at(k, e.at[0], e.at[1], e.at[2], e.index, e.lanes);
}

void matmul_row(Kernel *k, Expr *row)
{
    Builder *b = k->b;
    Dim rows = dim_of(k->anchor, -2);
    Dim columns = dim_of(k->anchor, -1);
    FOR_VECTORS (b, v, columns, k->lanes)
        multiply_at(k, ix_div(b, row, rows), ix_mod(b, row, rows), v.at, ix_madd(b, row, columns, v.at), v.lanes);
}
