/* The tile of sums that a microkernel keeps in registers, and the inner loop of every float32 product:
 *
 *     for i in k:
 *         w[v] = panel[i][v]                    for each vector v
 *         sums[r][v] += rows[r][i] * w[v]       for each row r, with rows[r][i] broadcast */
#ifndef NNCC_BACKEND_KERNELS_GEMM_MICROKERNEL_H
#define NNCC_BACKEND_KERNELS_GEMM_MICROKERNEL_H

#include "backend/kernels/kernels.h"
#include "backend/kernels/partition.h"
#include "backend/target/dot.h"

/* 14 rows of two vectors are about all that 32 registers hold. 8 sums in a single row keep the multipliers busy. */
enum { MAX_TILE_ROWS = 14, MAX_TILE_VECTORS = 8 };
/* Rows that each take an integer register: half of the 16 that x86-64 has. */
enum { MAX_ROW_POINTERS = 8 };
enum { LANE_BYTES = 4 }; /* sums are float32 or int32 */

typedef struct Tiling {
    Partition rows, panels; /* of m into tiles, and of n */
    int lanes;
    double cycles; /* for one step of k over all rows and panels, at the typical sizes */
    int strip;     /* the width of the strips that the panels are stored in, or 0; see strips.c */
} Tiling;

/* plan.c: the cheapest for float32. `max_rows` limits the tile's height, where each row needs a pointer of its own. */
#define choose_tiling(target, m, k, n, max_rows) choose_dot_tiling(target, float_dot(target), DIM(m), k, n, max_rows)
/* The same for any instruction, where k counts its steps. */
Tiling choose_dot_tiling(const Target *target, DotInstruction dot, Dim m, int64_t k, int64_t n, int max_rows);
/* The most rows of so many vectors of floats that the registers hold. */
int rows_by_registers(const Target *target, int vectors);

/* The cycles for computing while the next weights are prefetched. */
double overlapped(double computing, double fetching);
/* bfloat16.c: the cycles of a kernel's layer in bfloat16, if so many bytes of weights arrive in each. INFINITY if the
 * target is NULL, or if the layer cannot round its operands. */
double bfloat16_cycles(const Kernel *k, const Target *target, double bandwidth);

typedef struct Tile {
    int rows, lanes, vectors;
    Part columns;
    Expr *sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];
    /* Only in a deep product: what the sums have handed over so far, and how many terms they have taken since. */
    Expr *totals[MAX_TILE_ROWS][MAX_TILE_VECTORS], *terms;
    Expr *nonzero_terms; /* if not NULL, FOR_STEPS may leave out the terms after so many */
} Tile;

/* A word that holds the bfloat16 factors of two consecutive terms, the first in its low half. */
#define BFLOAT16_PAIR I32

/* Rows of weights, `stride` apart. If they are padded, the last vector of each is read whole. */
typedef struct Panel {
    Expr *pointer;
    Dim stride;
    bool padded;
    int strip;          /* if not 0, the columns past so many lie in further strips */
    int64_t strip_size; /* from one of those to the next */
    /* With float32 sums, this may be a 16-bit float, which is widened as it is loaded, or BFLOAT16_PAIR. If it is left
     * as F32, the elements have the type of the sums. */
    Elem elem;
    Expr *copy; /* if not NULL, a tile that widens the rows also stores them there, in whole vectors */
} Panel;

/* Memory to fetch while multiplying: so many bytes for each step of k. The pointer may be NULL. */
typedef struct Prefetch {
    Expr *pointer;
    Dim bytes;
    int more_strips; /* the same is fetched in each of these too */
    int64_t strip_bytes;
    int stream_pages; /* if not 0, the pointer is to what is read now, and prefetch_stream runs ahead of it */
} Prefetch;

/* Fetches what goes with `steps` steps of k, from `first` on. */
void prefetch_steps(Builder *b, Prefetch prefetch, Expr *first, int64_t steps);

/* strips.c */
enum { MAX_STRIP = 16 };
int strip_width(const Target *target, int64_t columns); /* 0 for a single processor */
bool width_suits_strips(int strip, int width, int64_t columns);
/* How many columns of constant weights are stored together, and the multiple that they are padded to. */
int stored_width(const Tiling *tiling);
int stored_lanes(const Tiling *tiling);
/* The index of the panel that starts at a column, where each column holds `depth` elements. */
Expr *stored_panel_start(Builder *b, const Tiling *tiling, Expr *column, Dim depth);
/* These two change nothing unless there are strips. */
Panel panel_in_strips(Panel panel, const Tiling *tiling, Dim depth);
Prefetch prefetch_each_strip(Prefetch first, const Panel *panel, int columns);
int64_t panel_column(const Panel *panel, int column); /* its index in the first row */

/* A tile whose sums are still to be made. */
Tile tile_new(int rows, Part columns, int lanes);
Lanes tile_lanes(const Tile *tile, int vector);

/* A float32 sum loses precision with its length, so a deep product moves its sums into float64 totals now and then.
 * For that, a microkernel adds all k terms between these two calls, in loops made by FOR_STEPS. With integer sums, or
 * up to MAX_SHALLOW_K, that generates nothing but the loops. The limit leaves out the layers of usual networks: a 3 x 3
 * convolution of 512 channels has k = 4608. */
enum { MAX_SHALLOW_K = 8192 };
void tile_begin_sums(Builder *b, Tile *tile, Dim k);
void tile_end_sums(Builder *b, const Tile *tile);
/* A loop of `steps` iterations, each of which adds `terms` terms to every sum. */
#define FOR_STEPS(b, i, tile, steps, terms)                                                                            \
    for (Expr * (i) = steps_open(b, #i, tile, DIM(steps), terms); i; (i) = steps_close(b, tile, DIM(steps), terms))
Expr *steps_open(Builder *b, const char *name, const Tile *tile, Dim steps, int terms);
Expr *steps_close(Builder *b, const Tile *tile, Dim steps, int terms);

/* The rest is for float32. The sums start from the rows of `start`, whose stride may be 0, or from zero if it is NULL.
 */
Tile tile_open(Builder *b, int rows, Part columns, int lanes, const Panel *start);
/* The same for sums of F64, or of I32, for which each element of a row or a panel is a pair of I16. */
Tile tile_open_as(Builder *b, Elem elem, int rows, Part columns, int lanes, const Panel *start);
/* Adds `depth` terms, or pairs of them if both operands hold such. The element i of row r is rows[r][i * step]. */
void tile_multiply(Builder *b, const Tile *tile, Expr *const *rows, Dim step, Panel panel, Dim depth,
                   Prefetch prefetch);
/* Stores whole vectors, in rows `stride` apart. */
void tile_spill(Builder *b, const Tile *tile, Expr *pointer, int64_t stride);

/* pack.c. A matrix in memory. */
typedef struct Matrix {
    Expr *pointer;
    Dim row_stride, column_stride;
    Elem elem; /* of what the pointer points to: F32, F64, or a 16-bit float that packing widens */
} Matrix;

/* The strides of an operand's last two axes, if it has such. The pointer is left NULL. */
bool operand_strides(const Operand *o, Matrix *matrix);
bool operand_matrix(const Operand *o, Matrix *matrix); /* the same, if it is of float32 */
/* Generates a copy of a matrix into a padded panel, whose spare lanes get zeros or repeat the last column. */
void pack_panel(Builder *b, Panel to, Matrix from, Dim rows, Part columns, int lanes);
/* The same while compiling. */
void pack_constant_panel(void *to, int64_t stride, const Tensor *from, int64_t first, Matrix strides, int64_t rows,
                         int columns);
/* The same from float32 into pairs, where `to` and `stride` count those. */
void pack_constant_pairs(void *to, int64_t stride, const Tensor *from, int64_t first, Matrix strides, int64_t rows,
                         int columns);
/* Transposes a square of as many vectors as they have lanes. */
void transpose_vectors(Builder *b, Expr **vectors, int lanes);

/* lane_sums.c */
enum { SHUFFLE_LANES = 4 }; /* processors shuffle cheaply within so many lanes, or by whole such runs */
/* Of two vectors that each hold the partial sums of `count` dot products, one that holds those of them all. When that
 * is as many as it has lanes, lane i is all of dot product i. */
Expr *merge_sums(Builder *b, Expr *x, Expr *y, int count);
/* A vector of at most SHUFFLE_LANES lanes, of which lane i is the total of vectors[i]. */
Expr *total_each(Builder *b, Expr *const *vectors, int count, int lanes);

#endif
