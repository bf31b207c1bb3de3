/* GEMM, the general matrix product C[m, n] = A[m, k] B[k, n], as every tuned product and convolution computes it.
 *
 * A tile is a few rows by a few vectors of C, whose sums stay in registers for all of k. A panel is the columns of B
 * that a tile needs. A block is the tiles that pass over a panel together. docs/kernels.md has the picture.
 *
 * A Gemm says what to multiply, plan.c chooses the sizes, loops.c generates the loops around a tile, and a Microkernel
 * supplies all that depends on the types: how A and B are packed, and the code of one tile. */
#ifndef NNCC_BACKEND_KERNELS_GEMM_LOOPS_H
#define NNCC_BACKEND_KERNELS_GEMM_LOOPS_H

#include "backend/kernels/gemm/microkernel.h"

typedef struct Gemm Gemm;

typedef struct GemmPlan {
    Tiling tiling;
    Dim tiles, blocks; /* in one batch */
    Dim chunks;        /* of the panels: the threads' unit of work is one block by one chunk */
    enum {
        PANELS_CONSTANT,       /* packed while compiling */
        PANELS_IN_PLACE,       /* read where they lie */
        PANELS_PACKED_FIRST,   /* all into scratch, before the loops */
        PANELS_PACKED_LATE,    /* each into its task's scratch, just before its use */
        PANELS_PACKED_BY_TASK, /* a whole batch into its task's scratch, by gemm_pack */
    } panels;
    Elem stored;         /* the type of a packed float panel's elements, as in a Panel */
    Expr *widened;       /* scratch in which a block's first tile leaves a 16-bit panel as float32; may be NULL */
    bool prefetches;     /* the next panel */
    Expr *packed_b;      /* weights or scratch; NULL if the panels are read in place */
    Expr *packed_a;      /* scratch; NULL if the rows are read in place */
    int64_t block_tiles; /* the most that a block has, if its rows are packed */
    int64_t block_size;  /* the elements of packed_a that each task has */
    /* What a chain may find at run time, and set before gemm_tiles: that only so many columns of C will be read, and
     * that the rows of A have only zeros after so many terms. Both just save work, and may be NULL. */
    Expr *wanted_columns, *nonzero_terms;
} GemmPlan;

/* Where a tile lies. Its rows are consecutive, within one segment. */
typedef struct TileOrigin {
    Expr *batch, *group, *segment, *row;
} TileOrigin;

/* The state of the loops, which fill it in from the outside inwards. */
typedef struct GemmLoops {
    KernelContext *ctx;
    const Gemm *gemm;
    const GemmPlan *plan;
    TileOrigin origin;
    Part columns;
    Panel panel, bias; /* set by open_panel, as far as the microkernel needs them */
    int rows;          /* of the tile */
    Expr *block, *tile_in_block;
    Expr *packed_rows; /* of the tile, packed_k apart */
    Prefetch prefetch;
} GemmLoops;

/* Takes the tiles of a float product in place of memory, after the epilogue. Make this the first member of a struct. */
typedef struct TileSink {
    void (*take)(const struct TileSink *sink, const GemmLoops *at, const Tile *tile);
} TileSink;

typedef struct Microkernel {
    /* Sets plan->packed_b, and fills it if the panels are constant or are packed first. */
    void (*prepare)(KernelContext *ctx, const Gemm *gemm, GemmPlan *plan);
    /* Copies one row of A to `to`, as packed_k factors. NULL if tiles read A in place. */
    void (*pack_row)(const GemmLoops *at, Expr *row, Expr *to);
    /* Packs the present panel at run time. NULL if `prepare` packs them all. */
    void (*pack_panel)(const GemmLoops *at);
    void (*open_panel)(GemmLoops *at); /* may be NULL */
    /* Starts the sums, adds all of k into them, and stores them through the epilogue. */
    void (*compute_tile)(const GemmLoops *at);
    bool has_tall_blocks; /* its packed rows fill a cache, as rows that are read in place do */
} Microkernel;

extern const Microkernel float_microkernel;

/* For each batch and group: [segments x m, k] times [k, n]. B is the anchor's second operand. A kernel runs only if its
 * result has elements, so of the sizes that vary, k alone may then be 0. */
struct Gemm {
    const char *name;
    int64_t groups;
    Dim batches, segments, m, n, k;
    Dim matrices; /* how many different B the batches and groups have */
    const Microkernel *microkernel;
    DotInstruction dot;
    int max_rows; /* in a tile */
    /* Where m varies: leave the rest to single rows, which takes two copies of the tile, not one for each height. */
    bool has_few_heights;
    void *context;        /* of whoever made the Gemm */
    const TileSink *sink; /* nearly always NULL */
    int64_t block_rows;   /* about the height of a block, whatever the threads; or 0 to leave that to the planner */

    /* If A is packed: k, rounded up to the microkernel's step. */
    Dim packed_k;

    int64_t row_bytes; /* of input that one more row typically reads, if blocks are to fill a cache */

    /* For floats. */
    Matrix right; /* the strides of B */
    /* Finds the tile's rows in the input, and adds all of k into it. */
    void (*multiply)(const GemmLoops *at, const Tile *tile);
    /* If not NULL, takes the place of gemm_result_index. Clears *exists for a row that the result lacks. */
    Expr *(*result_index)(const GemmLoops *at, int row, Expr **exists);
};

/* The sizes of a matrix product or a convolution of any type, in one segment. The caller adds the rest. */
Gemm gemm_of(const Node *layer);
/* The steps of the instruction that cover k. */
Dim gemm_steps(const Gemm *gemm);
/* bfloat16.c: has a float32 Gemm, in one segment so far, round its operands, if it may and if that is faster. */
bool round_to_bfloat16(const KernelContext *ctx, Gemm *gemm);
/* These describe the kernel's float anchor, or decline. With `in_lines`, each output row is a segment. */
bool matmul_as_gemm(KernelContext *ctx, Gemm *gemm);
bool conv_as_gemm(KernelContext *ctx, Gemm *gemm, bool in_lines);
/* Points at the tile's rows in a matrix product's first operand. */
void matmul_tile_rows(const GemmLoops *at, Expr **rows);

/* Two ways to multiply a few vectors by a matrix where it lies. The first gives the Gemm another microkernel, if that
 * suits it. The second generates the whole kernel, or declines. */
void prefer_inner_products(const KernelContext *ctx, Gemm *gemm);
bool generate_in_slabs(KernelContext *ctx, const Gemm *gemm);

/* plan.c. `rows` imposes the tiles' heights, and may be NULL. */
GemmPlan plan_gemm(const KernelContext *ctx, const Gemm *gemm, const Partition *rows);
/* The height of a block that makes the most of each pass over B. */
int64_t rows_in_tall_block(const Machine *machine, const Gemm *gemm);

/* Plans and generates the whole kernel. */
void generate_gemm(KernelContext *ctx, const Gemm *gemm);

/* The same in steps, for a chain, which has its own outer loops. */
GemmPlan gemm_prepare(KernelContext *ctx, const Gemm *gemm, const Partition *rows);
/* Makes room to pack the rows of so many tiles, the most that gemm_tiles will be given at once. */
void gemm_reserve_rows(KernelContext *ctx, const Gemm *gemm, GemmPlan *plan, int64_t tiles);
void gemm_pack(KernelContext *ctx, const Gemm *gemm, const GemmPlan *plan, Expr *batch);
/* Computes every column of a range of tiles. */
void gemm_tiles(KernelContext *ctx, const Gemm *gemm, const GemmPlan *plan, Expr *batch, Expr *first, Expr *end);

/* For microkernels: which B the tile needs, and the row-major index in C of column 0 of one of its rows. */
Expr *gemm_matrix_number(const GemmLoops *at);
Expr *gemm_result_index(const GemmLoops *at, int row);
/* Where each of a tile's rows starts in the result, and whether it lies in it at all. */
void gemm_result_rows(const GemmLoops *at, int count, Expr **rows, Expr **exists);
Matrix gemm_unpacked_panel(const GemmLoops *at); /* the present columns of B, where they lie */
/* Takes float sums through the epilogue. The bias is NULL if there is none, or if the sums started from it. */
void gemm_store_tile(const GemmLoops *at, const Tile *tile, const Operand *bias);

#endif
