/* The register tile at the heart of every float32 product: a few rows by a few vectors of sums.
 *
 *     for k in depth:
 *         w[v] = panel[k][v]                    for each vector v
 *         sums[r][v] += rows[r][k] * w[v]       for each row r, with rows[r][k] broadcast
 *
 * Times are in cycles of a core that does two multiply-adds and two loads of a vector in each. */
#ifndef NNCC_BACKEND_KERNELS_GEMM_MICROKERNEL_H
#define NNCC_BACKEND_KERNELS_GEMM_MICROKERNEL_H

#include "backend/kernels/kernels.h"
#include "backend/kernels/partition.h"

enum { MAX_TILE_ROWS = 14, MAX_TILE_VECTORS = 8 };

typedef struct Tiling {
    Partition rows, panels;
    int lanes;
    double cycles; /* for one step of k over all rows and panels */
} Tiling;

/* `max_rows` limits the tile's height, where each row needs a pointer of its own. */
Tiling choose_tiling(const Target *target, int64_t rows, int64_t depth, int64_t columns, int max_rows);

/* The best with the given rows. */
Tiling choose_panels(const Target *target, Partition rows, int64_t depth, int64_t columns);

typedef struct Tile {
    int rows, columns, lanes, vectors;
    Expr *sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];
} Tile;

/* Rows of floats, `stride` apart. If they are padded, the last vector of each is read whole. */
typedef struct Panel {
    Expr *pointer;
    int64_t stride;
    bool padded;
} Panel;

/* Memory to fetch while multiplying: so many bytes for each step of k. The pointer may be NULL. */
typedef struct Prefetch {
    Expr *pointer;
    int64_t bytes;
} Prefetch;

/* The sums start from the rows of `start`, whose stride may be 0, or from zero if it is NULL. */
Tile tile_open(Builder *b, int rows, int columns, int lanes, const Panel *start);
Lanes tile_lanes(const Tile *tile, int vector);
/* The element k of row r is rows[r][k * step]. */
void tile_multiply(Builder *b, const Tile *tile, Expr *const *rows, int64_t step, Panel panel, int64_t depth,
                   Prefetch prefetch);
/* Stores whole vectors, in rows `stride` apart. */
void tile_spill(Builder *b, const Tile *tile, Expr *pointer, int64_t stride);

/* pack.c. A float32 matrix in memory. */
typedef struct Matrix {
    Expr *pointer;
    int64_t row_stride, column_stride;
} Matrix;

/* The strides of an operand's last two axes, if it has such. The pointer is left NULL. */
bool operand_matrix(const Operand *o, Matrix *matrix);
/* Generates a copy of a matrix into a padded panel, whose spare lanes become zero. */
void pack_panel(Builder *b, Panel to, Matrix from, int64_t rows, int columns, int lanes);
/* The same while compiling. */
void pack_constant_panel(float *to, int64_t stride, const Tensor *from, int64_t first, Matrix strides, int64_t rows,
                         int columns);
/* Transposes a square of as many vectors as they have lanes. */
void transpose_vectors(Builder *b, Expr **vectors, int lanes);

#endif
