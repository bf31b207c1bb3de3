/* Winograd's minimal filtering F(m, r): m outputs of a filter with r taps, from m + r - 1 multiplications, not m * r.
 * See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", whose letters these files use.
 *
 * Along one axis, outputs = A (G kernel * B inputs), where * multiplies element by element. G and B evaluate
 * two polynomials at a few points, and A interpolates their product. In two dimensions each matrix is applied along
 * both axes. U is the transformed kernel, V the transformed inputs, and summing over the channels makes each point a
 * GEMM: M[tiles, filters] = V[tiles, channels] x U[channels, filters].
 *
 * A filter that is too long for one tile is cut into slices, and so is a volume's, into its planes. Each slice sees the
 * input from a place of its own, and the GEMM sums over the slices as it does over the channels.
 *
 * Bytes are convolved exactly. The points are then whole numbers, and G leaves its divisions to A, so U and V are I16.
 * A is scaled to whole numbers too, and M and the outputs wrap at 32 bits. The odd part of the scale has an inverse
 * modulo 2^32, and the rest is a shift, so a result is right if it fits in the bits that the shift leaves. */
#ifndef NNCC_BACKEND_KERNELS_WINOGRAD_WINOGRAD_H
#define NNCC_BACKEND_KERNELS_WINOGRAD_WINOGRAD_H

#include "backend/kernels/gemm/microkernel.h"
#include "backend/kernels/window.h"

/* Bounds both the points and the inputs of a tile along one axis. F(4, 3) has 6 of each, and 9 at a stride of 2. */
enum { MAX_POINTS = 10 };

typedef struct Transform {
    int rows, columns;
    double at[MAX_POINTS][MAX_POINTS];
} Transform;

/* F(m, r) along one axis: a tile makes so many outputs from so many inputs, by one product at each point. */
typedef struct WinogradAxis {
    int outputs, points, inputs;
    int slices;                      /* of kernel.columns taps each; the last is filled up with zeros */
    int64_t scale;                   /* by which the outputs are too large; 1 for floats */
    Transform input, kernel, output; /* B, G and A */
} WinogradAxis;

/* transforms.c. Fails if the tile would need so many points that it loses accuracy. */
bool make_winograd_axis(int outputs, int64_t kernel, int64_t stride, bool is_integer, WinogradAxis *tile_axis);
/* Generates y = transform * given. Both are lists of vectors, `step` entries apart. */
void apply_transform(Builder *b, const Transform *transform, Expr *const *given, Expr **y, int step);

typedef struct WinogradLayer {
    const Kernel *k;
    Window w;
    DotInstruction dot;  /* of the GEMM: on floats, or on pairs of I16. Either is one word of U or V */
    int64_t largest_sum; /* of an integer layer: a bound on the size of an output, without its bias */
} WinogradLayer;

static inline bool is_integer_layer(const WinogradLayer *layer)
{
    return layer->dot.group > 1;
}

typedef struct WinogradPlan {
    WinogradAxis y, x;
    int64_t slices, depth; /* of the whole filter; and the words that the GEMM sums over, an equal number for each */
    Dim tiles;             /* of the whole layer */
    int64_t block;         /* the most tiles that are the rows of one GEMM */
    /* Of the product at one point. Its rows are a block's tiles or, if the tiles vary, all of them. */
    Tiling tiling;
    Dim blocks, shares;   /* the threads' unit of work is one block by one share of the panels */
    bool transforms_late; /* U is made at run time, so the stored weights keep their size */
    double cycles;        /* estimated, on one thread */
    int64_t extra_bytes;  /* by which U is larger than the weights that it replaces */
} WinogradPlan;

/* With a dilation d, a tile's outputs lie d apart, and d interleaved tiles cover each stretch of the axis. */
Dim tiles_along(const Axis *axis, const WinogradAxis *tile_axis);

/* plan.c. Fails if direct convolution is better. May spend the budget's spare bytes. */
bool plan_winograd(KernelContext *ctx, WinogradLayer *layer, WinogradPlan *plan);

/* pack.c. [panel][point][depth][filter], or [panel][depth][tap][filter] to be transformed late. Integers always are,
 * and each element is a pair of bytes. */
Tensor pack_winograd_weights(KernelContext *ctx, const WinogradLayer *layer, const WinogradPlan *plan);
/* An integer kernel subtracts the value of padding from its input. These give that value's share of each output, and
 * a bound on the size of what is left. */
Tensor padding_terms(KernelContext *ctx);
int64_t largest_centred_sum(Arena *arena, const Kernel *k);

#endif
