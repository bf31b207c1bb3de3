/* OP_INTERPOLATE: reads images between their pixels, at places that come from data.
 *
 * On each axis a coordinate has `count` taps: the nearest pixel, or 2 with linear weights, or 4 with those of Keys'
 * cubic for a = -0.75. The taps of the axes multiply out, and `scalar`, S_ADD or S_MAX, combines their weighted pixels.
 * The result is [batch, outer, places, inner]. */
#ifndef NNCC_IR_GRAPH_INTERPOLATE_H
#define NNCC_IR_GRAPH_INTERPOLATE_H

#include "ir/graph/graph.h"

/* The operands. */
enum {
    INTERPOLATE_X,           /* F32 or F64 [images, outer, spatial..., inner]. The channels are outer or inner */
    INTERPOLATE_IMAGES,      /* I64 [batch]: which image each reads, as the indices of a gather */
    INTERPOLATE_COORDINATES, /* for each spatial axis, [batch, places] of x's type. Pixel i lies at i */
};

/* With more, the taps would multiply out to more than any model could use. */
enum { MAX_INTERPOLATED_AXES = 4 };

/* The attribute `border`: what a tap outside the image reads. A mirror on the edge shows the outermost pixel twice, and
 * one on that pixel's centre does not. */
typedef enum Border { BORDER_ZEROS, BORDER_REPEAT, BORDER_MIRROR_EDGES, BORDER_MIRROR_CENTRES } Border;

Node *op_interpolate(Graph *g, Node *x, Node *images, Node *const *coordinates, Attrs attrs);
bool infer_interpolate(const Node *node, Type *type, Error *err);

#endif
