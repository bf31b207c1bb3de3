/* The ways to rearrange, repeat and pad a tensor that operators of both formats share. */
#ifndef NNCC_FRONTEND_MOVEMENT_H
#define NNCC_FRONTEND_MOVEMENT_H

#include "ir/graph/ops.h"

/* One size may be -1, for what the others leave. */
Node *reshape_with_rest(Graph *g, Node *x, Ints shape);
/* Cuts an axis into parts of these sizes. Empty on failure. */
Nodes split_into(Graph *g, Node *x, int axis, const int64_t *sizes, int64_t count);
Node *reverse_axis(Graph *g, Node *x, int axis);
/* Reverses the first lengths[b] steps of each sequence b, and keeps the rest. */
Node *reverse_sequences(Graph *g, Node *x, Node *lengths, int time_axis, int batch_axis);
Node *tile_axes(Graph *g, Node *x, Ints repeats);
/* With dilations[axis] - 1 copies of a value of rank 0 between each two neighbours. */
Node *dilate_axes(Graph *g, Node *x, Ints dilations, Node *value);
/* `on` where the index is the place on a new axis of that depth, and `off` elsewhere. */
Node *one_hot(Graph *g, Node *indices, int axis, int64_t depth, Node *on, Node *off);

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
Node *extend_axes(Graph *g, Node *x, Ints before, Ints after, Extension extension);

#endif
