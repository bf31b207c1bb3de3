/* Interval analysis: how small and how large a tensor's elements can be, whatever the inputs are. It sets the bounds of
 * sizes that the data decides. The run checks those, so a NaN or an integer that wraps needs no place in it. */
#ifndef NNCC_IR_GRAPH_VALUE_BOUNDS_H
#define NNCC_IR_GRAPH_VALUE_BOUNDS_H

#include "ir/graph/graph.h"

/* Infinite where nothing is known. The range of a type is no bound, but for bool. */
typedef struct Bounds {
    double low, high;
} Bounds;

Bounds value_bounds(Node *node);

#endif
