/* The parts of the TFLite import. */
#ifndef NNCC_FRONTEND_TFLITE_IMPORTER_H
#define NNCC_FRONTEND_TFLITE_IMPORTER_H

#include "frontend/listing.h"
#include "frontend/tflite/variables.h"

/* The import of one subgraph. */
typedef struct Import {
    Graph *g;
    const TfliteModel *model;
    const TfliteGraph *source;
    const ImportOptions *options;
    struct Progress *progress; /* of the whole model */
    Variables *variables;
    int depth; /* 0 for the first subgraph */
} Import;

/* table.c. NULL if there is no such row. */
const TfliteOp *find_tflite_op(const TfliteOperator *source);

/* node.c. The value of a tensor that is defined or stored. NULL on failure, or if it could not be imported. */
Node *tensor_value(Graph *g, TfliteTensor *tensor);
/* Gives the operator's outputs their values, unless it fails or one of its inputs has none. */
void import_operator(Import *im, TfliteOperator *source);
/* The tensors that this reads. */
TfliteTensors operands_of(const Import *im, const TfliteOperator *source);

/* options.c */
bool check_options_known(const TfliteOperator *source, Error *err);

/* gpu.c. Gives each operator that the GPU delegate would refuse its warning. */
void check_gpu_compatibility(Arena *arena, const TfliteModel *model);

/* listing.c */
void list_tflite_model(Arena *arena, const TfliteModel *model, Listing *listing);

#endif
