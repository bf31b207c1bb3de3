/* The walk over a model's graphs. */
#ifndef NNCC_FRONTEND_ONNX_IMPORTER_H
#define NNCC_FRONTEND_ONNX_IMPORTER_H

#include "frontend/onnx/operator.h"

enum { NEWEST_OPSET = 27 };

/* The names that a graph's nodes can see. */
typedef struct Scope {
    struct Scope *outer;
    Map values; /* Node by name; a name is absent if it could not be imported */
} Scope;

/* What came of a node. The import goes on after a failure, so that one run finds every problem. */
typedef struct Outcome {
    const OnnxNode *node;       /* an input or output that is not known is NULL */
    const char *problem, *note; /* NULL if it was imported, or only lacked an input */
    int64_t macs;               /* negative if it was not imported */
} Outcome;

/* The value of a name in the present scope or one around it, or NULL. */
Node *lookup_value(const Importer *im, const char *name);
/* Imports, into the present scope, the graph's weights and those nodes that the wanted names need. */
bool import_nodes(Importer *im, const Onnx__GraphProto *graph, Strings wanted);
/* node.c. Records an Outcome and leaves im->err clear. */
void import_node(Importer *im, const Onnx__NodeProto *proto);
/* Moves the failure in im->err to the list of problems. */
void record_problem(Importer *im, Outcome *outcome);

/* table.c: every operator, sorted by name. */
typedef LIST(const OnnxOp *) OnnxOps;
OnnxOps onnx_operators(Arena *arena);

/* listing.c: fills options->listing after the import, in whose main scope im still is. */
void list_onnx_model(Importer *im, const Onnx__ModelProto *model, const Blob *file);

#endif
