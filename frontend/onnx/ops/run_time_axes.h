/* Lists of axes that only the run knows. Their length is fixed, and so is the rank of a result. */
#ifndef NNCC_FRONTEND_ONNX_OPS_RUN_TIME_AXES_H
#define NNCC_FRONTEND_ONNX_OPS_RUN_TIME_AXES_H

#include "frontend/onnx/operator.h"

/* Whether a list of integers, which may be NULL, is not empty and is left to the run. */
bool is_left_to_run(Importer *im, Node *list);
/* BOOL [rank]: whether each axis is in the list. The run fails on one that is out of range or repeated. */
Node *listed_axes(Importer *im, Node *axes, int rank);
/* x without the `count` axes that are marked as listed, which have size 1. */
Node *remove_listed_axes(Importer *im, Node *x, Node *is_listed, int count);

/* The lists of a Slice, which have one length. */
typedef struct SliceLists {
    Node *starts, *ends, *axes, *steps;
} SliceLists;

Node *slice_at_run_time(Importer *im, Node *x, SliceLists lists);

#endif
