/* The GEMM of OP_BLOCK_MATMUL (ir/quant/block_product.h). The same packing serves one row and many.
 *
 * A panel holds its columns' blocks in the order of their use, so a product reads the weights as one stream:
 *
 *     for each block:  scales[column],  perhaps zeros[column],  cells[step][column]
 *
 * A cell is the codes of one column that one instruction multiplies. With 4 bits it holds two steps: the first in the
 * low halves of its bytes, and the second in the high ones.
 *
 * The activations are rounded once, before the GEMM's loops. A row is a list of runs, each a block or a part of one:
 *
 *     for each run:  factors[term],  its block's step,  the correction for the codes' zero */
#ifndef NNCC_BACKEND_KERNELS_BLOCK_BLOCK_H
#define NNCC_BACKEND_KERNELS_BLOCK_BLOCK_H

#include "backend/kernels/gemm/loops.h"
#include "ir/quant/block_product.h"

/* 16 products of a 4-bit code and a byte come to at most 16 x 15 x 127, which a 16-bit sum holds. EX_DOT_HALVES has
 * two such sums for each column. */
enum { MAX_RUN = 32 };

/* The Gemm's context. */
typedef struct BlockFormat {
    int bits, group; /* of a code, and the codes in a step */
    int64_t block, blocks;
    int shift; /* taken off each code, where the instruction multiplies signed bytes */

    /* The tables are BF16 where that is exact, and else F32. */
    Elem scale_elem, zero_elem;
    bool has_zeros; /* a table of them. The correction is then minus the sum of the factors, as an F32 */
    int zero;       /* else the one for all, less the shift. The correction is then an I32 that starts the run's sum */

    Elem factor;
    int run;    /* its terms */
    Expr *rows; /* the scratch that holds them */
} BlockFormat;

/* pack.c */
BlockFormat choose_block_format(const Kernel *k, const DotInstruction *dot);
int64_t table_bytes(const BlockFormat *f);  /* of one column in one block: its scale and its zero */
int64_t column_bytes(const BlockFormat *f); /* the same, with its codes */
void pack_block_panels(KernelContext *ctx, const Gemm *gemm, GemmPlan *plan);

/* rows.c */
int64_t run_bytes(const BlockFormat *f);
int64_t row_bytes(const BlockFormat *f);
void round_rows(KernelContext *ctx, const Gemm *gemm);

#endif
