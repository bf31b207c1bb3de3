/* A convolution or a matrix product with narrow weights, as its three parts see it. */
#ifndef NNCC_BACKEND_KERNELS_QUANT_GEMM_H
#define NNCC_BACKEND_KERNELS_QUANT_GEMM_H

#include "backend/kernels/partition.h"
#include "backend/kernels/quant/dot.h"

enum { MAX_ROWS = 8, MAX_VECTORS = 8 }; /* in a tile */

/* For each part, which is a convolution's group or one of a batch of matrices: [m, k] times [k, n]. */
typedef struct QuantGemm {
    KernelContext *ctx;
    int64_t parts, m, n, k;
    int64_t matrices; /* how many different right-hand sides the parts have */
    DotInstruction dot;
    Partition tiles, panels;

    /* A panel holds, for each step along the depth, a cell of `step` weights for each of its columns. */
    Elem stored;
    int step;
    int64_t steps;
    Expr *weights;
    Expr *corrections; /* by column, for an offset on the activations; may be NULL */
} QuantGemm;

/* pack.c. The first sets how the weights are stored, and the second stores them, now or when the kernel starts. */
void choose_storage(QuantGemm *p);
void pack_panels(QuantGemm *p);
/* A vector of a panel's cells, as stored. `first` is the panel's first column, and `column` counts from there. */
Expr *load_cells(const QuantGemm *p, Expr *matrix, Expr *first, int width, Expr *step, int column);

/* im2col.c: copies the activations that one row multiplies to `to`, as factors, padded to whole steps. */
void gather_row(const QuantGemm *p, Expr *part, Expr *row, Expr *to);

#endif
