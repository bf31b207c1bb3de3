/* The loops around the register tile, shared by the matrix product and the direct convolution. */
#ifndef NNCC_BACKEND_KERNELS_GEMM_LOOPS_H
#define NNCC_BACKEND_KERNELS_GEMM_LOOPS_H

#include "backend/kernels/gemm/microkernel.h"

/* Where a tile lies. Its rows are consecutive, within one segment. */
typedef struct TileOrigin {
    Expr *batch, *group, *segment, *row;
} TileOrigin;

typedef struct GemmPlan {
    Tiling tiling;
    int64_t tiles, blocks; /* in one batch */
    bool has_bias;
    enum {
        PANELS_CONSTANT,    /* packed while compiling */
        PANELS_IN_PLACE,    /* read where they lie */
        PANELS_PACKED_LATE, /* each into scratch, just before its use */
        PANELS_PACKED_ALL,  /* a whole matrix into scratch, by gemm_pack */
    } panels;
    bool padded, prefetches;
    Expr *memory; /* the packed weights, or the scratch */
} GemmPlan;

/* For each batch and group: [segments x m, k] times [k, n]. */
typedef struct Gemm {
    const char *name;
    int64_t batches, groups, segments, m, n, k;
    int64_t row_bytes; /* of input that one more row reads */
    int max_rows;      /* in a tile */

    /* The right-hand side is the anchor's second operand. One batch and group of it is a matrix. */
    int64_t matrices;
    Matrix right; /* its strides */
    Expr *(*matrix_number)(KernelContext *ctx, const TileOrigin *origin);

    /* Adds the whole depth into the tile. */
    void (*multiply)(KernelContext *ctx, const struct Gemm *p, const TileOrigin *origin, const Tile *tile, Panel panel,
                     Prefetch prefetch);
    /* The row-major index of the first column of a row of the result. May clear *exists. */
    Expr *(*result_index)(KernelContext *ctx, const struct Gemm *p, const TileOrigin *origin, int row, Expr **exists);
    void *context;
} Gemm;

/* These describe the kernel's anchor, or decline. With `in_lines`, each output row is a segment. */
bool matmul_as_gemm(KernelContext *ctx, Gemm *p);
bool conv_as_gemm(KernelContext *ctx, Gemm *p, bool in_lines);

void generate_gemm(KernelContext *ctx, const Gemm *p);

/* For a chain, which has its own outer loops. `rows` may be NULL. */
GemmPlan gemm_prepare(KernelContext *ctx, const Gemm *p, const Partition *rows);
void gemm_pack(KernelContext *ctx, const Gemm *p, const GemmPlan *plan, Expr *batch);
/* Computes every column of a range of tiles. */
void gemm_tiles(KernelContext *ctx, const Gemm *p, const GemmPlan *plan, Expr *batch, Expr *first, Expr *end);

#endif
