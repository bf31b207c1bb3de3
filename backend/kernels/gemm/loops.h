/* The loops around the register tile, shared by the matrix product and the direct convolution. */
#ifndef NNCC_BACKEND_KERNELS_GEMM_LOOPS_H
#define NNCC_BACKEND_KERNELS_GEMM_LOOPS_H

#include "backend/kernels/gemm/microkernel.h"

/* Where a tile lies. Its rows are consecutive, within one segment. */
typedef struct Place {
    Expr *batch, *group, *segment, *row;
} Place;

typedef struct ProductPlan {
    Tiling tiling;
    int64_t tiles, blocks; /* in one batch */
    bool has_bias;
    enum {
        PANELS_CONSTANT,    /* packed while compiling */
        PANELS_IN_PLACE,    /* read where they lie */
        PANELS_PACKED_LATE, /* each into scratch, just before its use */
        PANELS_PACKED_ALL,  /* a whole matrix into scratch, by product_pack */
    } panels;
    bool padded, prefetches;
    Expr *memory; /* the packed weights, or the scratch */
} ProductPlan;

/* For each batch and group: [segments x length, depth] times [depth, columns]. */
typedef struct Product {
    const char *name;
    int64_t batches, groups, segments, length, depth, columns;
    int64_t row_bytes; /* of input that one more row reads */
    int most_rows;     /* in a tile */

    /* The right-hand side is the anchor's second operand. One batch and group of it is a matrix. */
    int64_t matrices;
    Matrix right; /* its strides */
    Expr *(*matrix_number)(KernelContext *ctx, const Place *place);

    /* Adds the whole depth into the tile. */
    void (*multiply)(KernelContext *ctx, const struct Product *p, const Place *place, const Tile *tile, Panel panel,
                     Prefetch prefetch);
    /* The row-major index of the first column of a row of the result. May clear *exists. */
    Expr *(*result_index)(KernelContext *ctx, const struct Product *p, const Place *place, int row, Expr **exists);
    void *context;
} Product;

/* These describe the job's anchor, or decline. With `in_lines`, each output row is a segment. */
bool matmul_product(KernelContext *ctx, Product *p);
bool conv_product(KernelContext *ctx, Product *p, bool in_lines);

void generate_product(KernelContext *ctx, const Product *p);

/* For a chain, which has its own outer loops. `rows` may be NULL. */
ProductPlan product_prepare(KernelContext *ctx, const Product *p, const Partition *rows);
void product_pack(KernelContext *ctx, const Product *p, const ProductPlan *plan, Expr *batch);
/* Computes every column of a range of tiles. */
void product_tiles(KernelContext *ctx, const Product *p, const ProductPlan *plan, Expr *batch, Expr *first, Expr *end);

#endif
