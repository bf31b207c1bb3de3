/* A model as it is written, whatever its format, with what the import found out about it. Reports read this. */
#ifndef NNCC_FRONTEND_LISTING_H
#define NNCC_FRONTEND_LISTING_H

#include "ir/tensor.h"

typedef struct ListedTensor {
    int number; /* in its graph */
    const char *name;
    const char *elem_name; /* NULL if unknown */
    bool has_shape;
    Ints shape;                    /* negative where unknown */
    const char *symbols[MAX_RANK]; /* the names of unknown dimensions; may be NULL */
    bool varies;                   /* those are known, and vary at run time: their names are formulas */
    int64_t max_count;             /* of its elements, if it varies */
    Quantization quantization;     /* the first scale, if there is one per channel */
    bool is_stored;                /* a weight, whose data is in the file or beside it */
    Tensor value;                  /* the blob is NULL if unknown; valid until the graph is optimised */
    struct Node *node;             /* what the import made of it, or NULL; in the main graph only */
    int graph;                     /* the number of the graph that holds it; set by the reports */
} ListedTensor;

typedef LIST(ListedTensor *) ListedTensors; /* NULL for an operand that is left out */

typedef struct ListedOp {
    const char *name, *op_type;
    ListedTensors inputs, outputs;
    LIST(struct ListedGraph *) subgraphs;
    int64_t macs;               /* negative if unknown; the most, if sizes vary */
    const char *problem, *note; /* why it does not compile, and the way out; may be NULL */
    const char *gpu_warning;    /* why TFLite's GPU delegate would refuse it, if that was asked; may be NULL */
    bool is_needed;             /* by an output of the model; set by the reports */
} ListedOp;

typedef LIST(ListedOp *) ListedOps;

typedef struct ListedGraph {
    int number;
    const char *name;
    ListedTensors tensors, inputs, outputs;
    ListedOps ops;
} ListedGraph;

typedef struct Listing {
    const char *format, *producer; /* "ONNX, IR version 8"; the producer may be NULL */
    Strings opsets;                /* "ai.onnx 17" */
    Strings signatures;            /* one line each */
    Strings ranges;                /* of the sizes that vary: "batch = 1..8" */
    LIST(ListedGraph *) graphs;    /* the main one first; empty if the file could not be read */
    bool is_tflite;
    int64_t file_bytes;
    int64_t data_bytes, zero_bytes; /* of the file: in tensors, and of those in tensors that are all zero */
    int64_t external_bytes;
    ListedOps problems; /* those of no listed node: of an input, which has no name here, or inside a function */
} Listing;

/* For the frontends. Gives a tensor the shape that the import found. */
void list_shape(Arena *arena, ListedTensor *tensor, Shape shape);
void list_ranges(Arena *arena, Listing *listing, const DimTable *sizes);

#endif
