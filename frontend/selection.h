/* The operators of both formats that keep some elements and drop the rest, so that the data decides how many there are.
 */
#ifndef NNCC_FRONTEND_SELECTION_H
#define NNCC_FRONTEND_SELECTION_H

#include "frontend/data_sizes.h"
#include "ir/graph/selection.h"

/* I64 [found]: the row-major positions of the elements that are not zero. */
Node *nonzero_positions(Graph *g, const ImportOptions *options, Node *x);
/* Row-major positions in a shape as coordinates: [rank, positions] with axis 0, and [positions, rank] with axis 1. */
Node *coordinates_of(Graph *g, Node *positions, Shape shape, int axis);

/* The distinct slices of x along its first axis. All but the values are I64 lists. */
typedef struct Distinct {
    Node *values;
    Node *firsts;  /* where each first occurs in x */
    Node *inverse; /* for each slice of x, its place among the values */
    Node *counts;
} Distinct;
/* In rising order, or else in that of their first occurrence. NaNs count as equal. */
Distinct find_distinct(Graph *g, const ImportOptions *options, Node *x, bool sorted);

/* Boxes [..., 4] given by any two opposite corners, with the low one first. */
Node *ordered_corners(Graph *g, Node *boxes);
/* Boxes given by their centres and their sizes, [..., 2] each. */
Node *corners_around(Graph *g, Node *centres, Node *sizes);
/* op_suppress, with its last axis cut to as many as can be kept. */
Node *suppress_boxes(Graph *g, Node *const in[SUPPRESS_OPERANDS]);

/* For formats that give lists of a set length. Positions as such a list: cut short, or filled up with -1. */
Node *first_entries(Graph *g, Node *x, Dim length);
/* A gather on the first axis, in which -1 gives zeros. */
Node *entries_at(Graph *g, Node *x, Node *positions);

#endif
