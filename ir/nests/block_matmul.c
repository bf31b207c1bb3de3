/* The product with weights in blocks, as ir/quant/block_product.h defines it. Each sum rounds its activations anew. */
#include "ir/kernel/kernel.h"
#include "ir/quant/block_product.h"

/* One element for each column of a vector, from a matrix that has a row for each. */
static Expr *load_for_columns(Builder *b, const Operand *matrix, const Cursor *e, Expr *place)
{
    Expr *parts[MAX_LANES];
    for (int i = 0; i < e->lanes.count; i++) {
        Expr *row = ex_add(b, e->at[1], lane_or_last(b, e->lanes, i));
        Expr *index = matrix->type.rank ? ix_madd(b, row, type_dim(&matrix->type, 1), place) : ix(b, 0);
        parts[i] = operand_load(b, matrix, index, SCALAR);
    }
    return ex_join(b, parts, e->lanes.count);
}

static Expr *block_sum(Kernel *k, const Cursor *e, Expr *block)
{
    Builder *b = k->b;
    int64_t length = product_block(k->anchor);
    Expr *first = ix_times(b, block, length);
    Expr *start = ix_madd(b, e->at[0], type_dim(&k->in[BLOCK_X].type, 1), first);
    Expr *largest = ex_local(b, "largest", ex_int(b, I32, 0));
    FOR (b, t, length)
        st_set(b, largest,
               ex_max(b, largest, magnitude_bits(b, operand_load(b, &k->in[BLOCK_X], ex_add(b, start, t), SCALAR))));
    BlockRounding rounding = block_rounding(b, largest);

    Expr *products = ex_local(b, "products", ex_splat(b, ex_int(b, I32, 0), e->lanes.count));
    Expr *steps = ex_local(b, "steps", ex_int(b, I32, 0));
    FOR (b, t, length) {
        Expr *q = round_to_steps(b, operand_load(b, &k->in[BLOCK_X], ex_add(b, start, t), SCALAR), rounding);
        Expr *codes = ex_convert(b, load_for_columns(b, &k->in[BLOCK_CODES], e, ex_add(b, first, t)), I32);
        st_set(b, products, ex_fma(b, q, codes, products));
        st_set(b, steps, ex_add(b, steps, q));
    }
    Expr *offset = ex_mul(b, ex_convert(b, steps, F32), load_for_columns(b, &k->in[BLOCK_ZEROS], e, block));
    Expr *scale = ex_mul(b, rounding.step, load_for_columns(b, &k->in[BLOCK_SCALES], e, block));
    return ex_mul(b, ex_sub(b, ex_convert(b, products, F32), offset), scale);
}

void nest_block_matmul(Kernel *k)
{
    Builder *b = k->b;
    FOR_ELEMENTS (k, e, shape_of(k->anchor), k->lanes) {
        Expr *sum = ex_local(b, "sum", ex_splat(b, ex_number(b, F32, 0), e.lanes.count));
        FOR (b, block, type_dim(&k->in[BLOCK_SCALES].type, 1))
            st_set(b, sum, ex_add(b, sum, block_sum(k, &e, block)));
        kernel_store(k, e.index, sum, e.lanes);
    }
}
