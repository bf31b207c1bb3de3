/* The parts of the TFLite import. */
#ifndef NNCC_FRONTEND_TFLITE_IMPORTER_H
#define NNCC_FRONTEND_TFLITE_IMPORTER_H

#include "frontend/listing.h"
#include "frontend/tflite/operator.h"

/* table.c. NULL if there is no such row. */
const TfliteOp *find_tflite_op(const char *name);

/* node.c. The value of a tensor that is defined or stored. NULL on failure, or if it could not be imported. */
Node *tensor_value(Graph *g, TfliteTensor *tensor);
/* Gives the operator's outputs their values, unless it fails or one of its inputs has none. */
void import_operator(Graph *g, TfliteOperator *source, const ImportOptions *options);

/* listing.c */
void list_tflite_model(Arena *arena, const TfliteModel *model, Listing *listing);

#endif
