/* The loops around the register tile, shared by the matrix product and the direct convolution. */
#ifndef NNCC_BACKEND_KERNELS_PRODUCT_H
#define NNCC_BACKEND_KERNELS_PRODUCT_H

#include "backend/kernels/tile.h"

/* Where a tile lies. Its rows are consecutive, within one segment. */
typedef struct Place {
    Expr *batch, *group, *segment, *row;
} Place;

/* For each batch and group: [segments x length, depth] times [depth, columns]. */
typedef struct Product {
    const char *name;
    int64_t batches, groups, segments, length, depth, columns;
    int64_t row_bytes; /* of input that one more row reads */
    int most_rows;     /* in a tile */

    /* The right-hand side is the anchor's second operand. One batch and group of it is a matrix. */
    int64_t matrices;
    Matrix logical, physical; /* its strides in row-major order, and in memory */
    Expr *(*matrix_number)(Job *job, const Place *place);

    /* Adds the whole depth into the tile. */
    void (*multiply)(Job *job, const struct Product *p, const Place *place, const Tile *tile, Panel panel,
                     Prefetch prefetch);
    /* The row-major index of the first column of a row of the result. May clear *exists. */
    Expr *(*result_index)(Job *job, const struct Product *p, const Place *place, int row, Expr **exists);
    void *context;
} Product;

void generate_product(Job *job, const Product *p);

#endif
