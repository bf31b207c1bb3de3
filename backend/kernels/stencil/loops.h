/* A stencil is a window that slides over each channel on its own. Depthwise convolution and pooling share its loops. */
#ifndef NNCC_BACKEND_KERNELS_STENCIL_LOOPS_H
#define NNCC_BACKEND_KERNELS_STENCIL_LOOPS_H

#include "backend/kernels/gemm/microkernel.h"
#include "backend/kernels/window.h"

typedef struct Stencil {
    KernelContext *ctx;
    const char *name;
    Window w;
    int lanes, vectors;            /* of channels in a tile */
    int pixels;                    /* in a tile, at most */
    bool tests_borders;            /* the run finds which tiles touch padding, or reach past the row's end */
    int shares;                    /* into which the threads divide such a row */
    Expr *weights;                 /* packed; NULL if there are none, or if they are read where they lie */
    Elem weight_elem;              /* of those */
    Expr *image, *y, *first, *end; /* the output row in hand, and its range of kernel rows */
    Expr *volume, *z;              /* the image as a plane of a volume. In two dimensions z is 0 */

    /* A result starts as start(), takes in each tap's input and weight by add(), and ends as finish(). */
    Expr *(*start)(const struct Stencil *s, const Strip *channels);
    Expr *(*weight)(const struct Stencil *s, const Strip *channels, Expr *tap); /* may be NULL */
    Expr *(*add)(const struct Stencil *s, Expr *total, Expr *input, Expr *weight);
    Expr *(*finish)(const struct Stencil *s, Expr *total, Expr *x); /* may be NULL */
} Stencil;

/* Declines, or makes the plan; neither generates anything. */
bool plan_stencil(KernelContext *ctx, Stencil *s);
/* Packs the weights, if there are any, and sets the functions. */
void prepare_depthwise(Stencil *s);
void prepare_pool(Stencil *s);
void prepare_stencil(Stencil *s); /* whichever it is */
/* Generates one share of one row of the result. */
void stencil_row(Stencil *s, Expr *image, Expr *y, Expr *share);

#endif
