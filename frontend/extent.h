/* Tensors whose sizes differ between two branches, between iterations, or between the items of a sequence. */
#ifndef NNCC_FRONTEND_EXTENT_H
#define NNCC_FRONTEND_EXTENT_H

#include "ir/graph/ops.h"

/* What such tensors have in common. */
typedef struct Extent {
    Type most;       /* on an axis that varies, the upper bound */
    Ints least;      /* and the lower one */
    unsigned varies; /* a bit for each axis */
} Extent;

/* Symbols are numbered as they are made. So the count before a body is built tells which are valid outside it. */
int symbol_count(const Graph *g);
bool is_valid_outside(Dim size, int outer_symbols);
/* An upper bound on the size that is. */
Dim bound_outside(Dim size, int outer_symbols);

Extent extent_of(Type type, int outer_symbols);
/* The two have one rank. */
Extent extents_joined(Extent a, Extent b);

static inline bool axis_varies(Extent extent, int axis)
{
    return extent.varies >> axis & 1;
}

/* Adds what stands for x at the border of a body: x itself, or else its stow and the size of each axis that varies.
 * If `stored` is a first part of x that the list holds already, only the rest is written. It may be NULL. */
void pack_tensor(Graph *g, Extent extent, Node *x, const Node *stored, Nodes *parts);
/* The tensor again, with new symbols of that name. Moves *parts past what it has taken. */
Node *unpack_tensor(Graph *g, Extent extent, const char *name, Node *const **parts);

/* The run ends with NNCC_ERROR_SIZE unless this bool of rank 0 is true. */
void require_at_run_time(Graph *g, Node *condition);

#endif
