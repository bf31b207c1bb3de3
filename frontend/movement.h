/* The ways to rearrange, repeat and pad a tensor that operators of both formats share.
 * The macros take a shape as an Ints or a Shape, and a size as an integer or a Dim. */
#ifndef NNCC_FRONTEND_MOVEMENT_H
#define NNCC_FRONTEND_MOVEMENT_H

#include "ir/graph/ops.h"

/* One size may be -1, for what the others leave. */
#define reshape_with_rest(g, x, shape) build_reshape_with_rest(g, x, AS_SHAPE(shape))
Node *build_reshape_with_rest(Graph *g, Node *x, Shape shape);
/* Cuts an axis into parts of these sizes. Empty on failure. */
Nodes split_into(Graph *g, Node *x, int axis, const Dim *sizes, int64_t count);
Node *reverse_axis(Graph *g, Node *x, int axis);
/* Reverses the first lengths[b] steps of each sequence b, and keeps the rest. */
Node *reverse_sequences(Graph *g, Node *x, Node *lengths, int time_axis, int batch_axis);
#define tile_axes(g, x, repeats) build_tile(g, x, AS_SHAPE(repeats))
Node *build_tile(Graph *g, Node *x, Shape repeats);
/* With dilations[axis] - 1 copies of a value of rank 0 between each two neighbours. */
Node *dilate_axes(Graph *g, Node *x, Ints dilations, Node *value);
/* `on` where the index is the place on a new axis of that depth, and `off` elsewhere. */
#define one_hot(g, indices, axis, depth, on, off) build_one_hot(g, indices, axis, DIM(depth), on, off)
Node *build_one_hot(Graph *g, Node *indices, int axis, Dim depth, Node *on, Node *off);

/* Square blocks of an image's pixels, moved into its channels or out of them. */
typedef struct PixelBlocks {
    int64_t size;
    bool channels_last;    /* of the image: NHWC, or else NCHW */
    bool channels_outside; /* the joined axis is [channel, row, column], or else [row, column, channel] */
} PixelBlocks;
Node *space_to_depth(Graph *g, Node *x, PixelBlocks blocks);
Node *depth_to_space(Graph *g, Node *x, PixelBlocks blocks);

/* What lies before a b c d. */
typedef enum Extension {
    EXTEND_REFLECT,   /* d c b */
    EXTEND_SYMMETRIC, /* c b a */
    EXTEND_EDGE,      /* a a a */
    EXTEND_WRAP,      /* b c d */
} Extension;
/* Pads x with its own elements. */
#define extend_axes(g, x, before, after, extension) build_extension(g, x, AS_SHAPE(before), AS_SHAPE(after), extension)
Node *build_extension(Graph *g, Node *x, Shape before, Shape after, Extension extension);

#endif
