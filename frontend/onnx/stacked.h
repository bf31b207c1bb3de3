/* Sequences whose length or order only the run knows. Such a one is a single tensor, with its items along the first
 * axis. Items that differ in shape are padded to the largest, and a second tensor holds their sizes. */
#ifndef NNCC_FRONTEND_ONNX_STACKED_H
#define NNCC_FRONTEND_ONNX_STACKED_H

#include "frontend/extent.h"
#include "frontend/onnx/importer.h"

typedef struct Stacked {
    Node *items;     /* [length, ...] */
    Node *sizes;     /* I64 [length, rank]; NULL if no axis is ragged */
    unsigned ragged; /* a bit for each axis of an item */
} Stacked;

Value value_of_stacked(Arena *arena, Stacked stacked);
/* Of a sequence of either kind, which must not be an empty list. */
Stacked as_stacked(Graph *g, Value sequence);
/* Gives two values one form, if they are sequences that are not lists of one length. Each is rebuilt in its own graph.
 * Returns whether the first has changed. */
bool match_sequences(Graph *first_graph, Value *first, Graph *second_graph, Value *second, int outer_symbols);

/* A position is an integer of rank 0, which may count from the end. NULL stands for the end. */
Node *stacked_item(Graph *g, Stacked s, Node *position);
Stacked stacked_with(Graph *g, Value sequence, Node *item, Node *position);
Stacked stacked_without(Graph *g, Stacked s, Node *position);
/* The items joined along one of their axes, or along a new one. */
Node *stacked_joined(Graph *g, const ImportOptions *options, Stacked s, int axis, bool new_axis);
/* x cut into chunks along an axis. The last may be shorter. */
Stacked stacked_chunks(Graph *g, Node *x, int axis, int64_t chunk);

#endif
