/* OP_BLOCK_MATMUL: the product of float activations and weights that are quantised by blocks, as language models have
 * them. A block is some consecutive terms of one sum. Each block of a row of activations is rounded to int8, with a
 * scale of its own, so the terms of a block are summed exactly, as integers:
 *
 *     step[i][b] = max |x[i][t]| / 127   and   q[i][t] = round(x[i][t] / step[i][b])      over the t of block b
 *     y[i][j] = sum over b of  step[i][b] * scales[j][b] * (sum over t of  q[i][t] * (codes[j][t] - zeros[j][b]))
 *
 * A row's result does not depend on the other rows, so a token gets the same values in a prompt as on its own. */
#ifndef NNCC_IR_QUANT_BLOCK_PRODUCT_H
#define NNCC_IR_QUANT_BLOCK_PRODUCT_H

#include "ir/graph/ops.h"

/* The operands. The result is F32 [m, n]. */
enum {
    BLOCK_X,      /* F32 [m, k] */
    BLOCK_CODES,  /* U4 or U8 [n, k] */
    BLOCK_SCALES, /* F32 [n, blocks] */
    BLOCK_ZEROS,  /* F32 [n, blocks], or one number for all */
    BLOCK_OPERANDS,
};

/* A block is a multiple of the first. Up to the second, its integer sum cannot overflow. */
enum { MIN_PRODUCT_BLOCK = 16, MAX_PRODUCT_BLOCK = 1 << 16 };

/* A matrix with a row for each column of the result. A weight is (code - zero) * scale. */
typedef struct BlockWeights {
    Node *codes;  /* [n, k], of an integer type of at most 8 bits. k is whole blocks */
    Node *scales; /* F32 [n, blocks] */
    Node *zeros;  /* F32: the same, or of rank 0 */
} BlockWeights;

/* x[..., k] times the weights, which gives [..., n]. x may lack the end of the last block. Its values are rounded to
 * int8 if that is allowed and the blocks suit the primitive; else the weights are expanded to floats as they are read.
 */
Node *op_block_product(Graph *g, Node *x, BlockWeights weights, bool may_round);
/* The weights of some rows, as floats: [indices..., k]. */
Node *op_block_rows(Graph *g, BlockWeights weights, Node *indices);

bool infer_block_matmul(const Node *node, Type *type, Error *err);
int64_t product_block(const Node *matmul); /* its length */

/* The rounding of a block of activations, for the nest and the tuned kernel alike. */
typedef struct BlockRounding {
    Expr *step, *inverse;
} BlockRounding;

/* The bits of |x| as an I32. The largest of those belongs to the largest value, or to a NaN if there is one. */
Expr *magnitude_bits(Builder *b, Expr *x);
BlockRounding block_rounding(Builder *b, Expr *largest_bits);
/* As an I32 from -127 to 127. In a block that is not finite it may be any byte, since the step then spoils the sum. */
Expr *round_to_steps(Builder *b, Expr *x, BlockRounding rounding);

#endif
