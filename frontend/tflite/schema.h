/* A TFLite file, decoded: every index in it is checked and has become a pointer. */
#ifndef NNCC_FRONTEND_TFLITE_SCHEMA_H
#define NNCC_FRONTEND_TFLITE_SCHEMA_H

#include "frontend/tflite/flatbuffer.h"
#include "ir/graph/graph.h"

typedef struct TfliteTensor {
    int number;
    const char *name;      /* unique in its graph */
    const char *type_name; /* as in numpy */
    Type type;             /* as stored, with 1 for a size that may vary */
    Ints signature;        /* the shape, with -1 for such a size */
    Blob *data;            /* NULL unless it is a weight */
    FlatVector scales, zero_points;
    int64_t quantized_axis;
    const char *problem; /* why nothing can use it, or NULL */
    bool is_variable;
    bool is_resource;                    /* the handle of a variable, which is held as an int32 */
    int readers;                         /* how many operands it is */
    const struct TfliteOperator *source; /* that computes it, or NULL */

    /* Filled in by the import. */
    bool is_needed, is_defined;
    Node *node; /* NULL if it could not be imported */
    struct TfliteVariable *variable;
} TfliteTensor;

typedef LIST(TfliteTensor *) TfliteTensors; /* NULL for an operand that is left out */

enum { SECOND_OPTIONS = 256 };

typedef struct TfliteOperator {
    const char *name; /* the format has none, so this is its first output's */
    const char *type; /* "CONV_2D", or the name of a custom operator */
    bool is_custom;
    TfliteTensors inputs, outputs;
    int options_kind; /* the member of the union BuiltinOptions, or SECOND_OPTIONS plus that of BuiltinOptions2 */
    FlatTable options;
    FlatVector custom_options; /* bytes; see flexbuffer.h */
    int last_option;           /* the highest field that they have, or -1 */
    const char *gpu_warning;   /* from check_gpu_compatibility; may be NULL */

    /* Filled in by the import. */
    LIST(struct TfliteGraph *) subgraphs; /* those that it is the first to run */
    bool is_needed;
    int64_t macs; /* negative if it was not imported */
    const char *problem, *note;
} TfliteOperator;

typedef struct TfliteGraph {
    int number;
    const char *name;
    TfliteTensors tensors, inputs, outputs;
    LIST(TfliteOperator *) operators; /* in the order in which they run */

    /* Filled in by the import. */
    bool is_called, is_open; /* an operator has run it; one is doing so */
} TfliteGraph;

typedef struct TfliteModel {
    int64_t version;
    const char *description;
    LIST(TfliteGraph *) graphs; /* at least one */
    LIST(Blob *) buffers;       /* NULL for an empty one */
    bool has_resources;
    Strings signatures; /* one line each */
} TfliteModel;

bool decode_tflite(Arena *arena, const Blob *file, TfliteModel *model, Error *err);
/* A vector of 32-bit integers with one for each axis. */
Ints decode_ints(FlatVector vector);
/* Whether it is that operator, with so many inputs and none left out. It may be NULL. */
bool is_builtin(const TfliteOperator *source, const char *type, int inputs);
/* The first scale and zero point of an integer tensor. Zero for any other. */
Quantization tensor_quantization(const TfliteTensor *tensor);

/* names.c */
const char *builtin_name(Arena *arena, int64_t code);

#endif
