/* What the parts of the microkernel for narrow weights share. */
#ifndef NNCC_BACKEND_KERNELS_QUANT_GEMM_H
#define NNCC_BACKEND_KERNELS_QUANT_GEMM_H

#include "backend/kernels/gemm/loops.h"
#include "backend/kernels/quant/dot.h"

typedef struct DirectConv DirectConv;

/* The Gemm's context: how B is stored. A panel is [steps][columns] of cells, and a cell is the weights of one column
 * for one step of k. They are either a dot product's group, one to an element, or several that share one byte. */
typedef struct QuantPanels {
    Elem stored;
    int step; /* weights in a cell */
    Dim steps;
    Expr *corrections; /* by column: what undoes the factor_offset of the activations. May be NULL */
    /* An instruction on pairs needs bytes widened. That is done to each row as it is packed, or else in the tile. */
    bool rows_are_wide;
    bool is_guarded;    /* each row is tested for what would saturate the instruction; see guarded.c */
    DirectConv *direct; /* if tiles read their rows in place; else NULL */
    Tensor filter;      /* what it packs in place of the anchor's, if that has a blob */
    bool has_phases;    /* whether the groups are the phases of a transposed convolution, which share their channels */
    bool expands;       /* to floats, in one of the ways of expand.c */
} QuantPanels;

/* pack.c */
QuantPanels choose_storage(const Kernel *k, const Gemm *gemm);
void pack_quant_panels(KernelContext *ctx, const Gemm *gemm, GemmPlan *plan);
void open_quant_panel(GemmLoops *at);
/* As many of the open panel's cells as fill an operand, as stored. `column` counts from the panel's first. */
Expr *load_cells(const GemmLoops *at, Expr *step, int column);

/* multiply.c: adds all of k into the tile's sums. */
void multiply_quant_tile(const GemmLoops *at, const Tile *tile);
/* Adds so many steps, from the panel's `first` on. Each row's factors for them follow its pointer, at any alignment. */
void multiply_quant_run(const GemmLoops *at, const Tile *tile, Expr *const *rows, Expr *first, int64_t steps);
/* Fetches what goes with so many steps of the next panel, if the plan prefetches. */
void prefetch_quant_steps(const GemmLoops *at, Expr *first, int count);
/* The column of one of a tile's vectors among those of all groups, by which biases and scales are indexed. */
Expr *tile_channel(const GemmLoops *at, int vector);

/* Weight number `term` of each cell, where several share a byte, as a word. */
Expr *code_in_cells(Builder *b, const QuantPanels *panels, Expr *cells, int term);

/* expand.c */
bool suits_expanding(const KernelContext *ctx, const Gemm *gemm);
void prepare_expanding(KernelContext *ctx, const Gemm *gemm, GemmPlan *plan);
void open_expanding_panel(GemmLoops *at);
void multiply_expanding_tile(const GemmLoops *at, const Tile *tile);

/* guarded.c */
bool suits_guarded_dot(const KernelContext *ctx, const Gemm *gemm);
int64_t guarded_row_bytes(const Gemm *gemm);
void guard_row(const GemmLoops *at, Expr *row); /* which has its bytes already */
void multiply_guarded_tile(const GemmLoops *at, const Tile *tile);

/* direct.c. The first declines, or changes the Gemm to one that reads its rows in place. */
bool plan_direct_conv(KernelContext *ctx, Gemm *gemm, QuantPanels *panels);
void stage_image(KernelContext *ctx, const Gemm *gemm, DirectConv *d);
void multiply_direct_tile(const GemmLoops *at, const Tile *tile);

/* im2col.c */
/* Copies `count` activations from the first operand's index `from`, or writes padding if that is NULL. */
void copy_factors(const KernelContext *ctx, const DotInstruction *dot, Expr *to, Expr *offset, Expr *from, Dim count);
void gather_row(const GemmLoops *at, Expr *row, Expr *to); /* just its k factors, for any Gemm */
void pack_quant_row(const GemmLoops *at, Expr *row, Expr *to);

#endif
