/* Winograd's minimal filtering: a tile of outputs from fewer multiplications than it has taps.
 *
 * Along one axis, outputs = A (G kernel * B inputs), where * multiplies element by element at a few "points". In two
 * dimensions each matrix is applied along both axes, and summing over channels makes each point a matrix product. */
#ifndef NNCC_BACKEND_KERNELS_WINOGRAD_WINOGRAD_H
#define NNCC_BACKEND_KERNELS_WINOGRAD_WINOGRAD_H

#include "backend/kernels/gemm/microkernel.h"
#include "backend/kernels/window.h"

enum { MAX_POINTS = 10 };

typedef struct Transform {
    int rows, columns;
    double at[MAX_POINTS][MAX_POINTS];
} Transform;

/* For one axis. */
typedef struct WinogradAxis {
    int outputs, points, inputs;
    Transform input, kernel, output; /* B, G and A */
} WinogradAxis;

/* transforms.c. Fails if the tile would need so many points that it loses accuracy. */
bool make_winograd_axis(int outputs, int64_t kernel, int64_t stride, WinogradAxis *tile_axis);
/* Generates y = transform * given. Both are lists of vectors, `step` entries apart. */
void apply_transform(Builder *b, const Transform *transform, Expr *const *given, Expr **y, int step);

typedef struct WinogradPlan {
    WinogradAxis y, x;
    int64_t tiles, block; /* in all, and taken together */
    Tiling tiling;        /* of the product at one point: a block of tiles by the filters */
    bool transforms_late; /* the kernel transforms the weights as it goes, so they keep their size */
    double cycles;
    int64_t extra_bytes; /* of weights */
} WinogradPlan;

/* With a dilation, a tile's outputs are that far apart, and as many tiles interleave. */
int64_t tiles_along(const Axis *axis, const WinogradAxis *tile_axis);

/* plan.c. Fails if direct convolution is better. May spend the budget's spare bytes. */
bool plan_winograd(KernelContext *ctx, Window *w, WinogradPlan *plan);

/* pack.c. [panel][point][channel][filter], or [panel][channel][tap][filter] to be transformed late. */
Tensor pack_winograd_weights(KernelContext *ctx, const Window *w, const WinogradPlan *plan);

#endif
