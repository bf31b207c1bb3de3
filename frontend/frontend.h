/* From a model file to a graph. */
#ifndef NNCC_FRONTEND_FRONTEND_H
#define NNCC_FRONTEND_FRONTEND_H

#include "ir/graph/ops.h"

/* NAME=TEXT from the command line. */
typedef struct Binding {
    const char *name, *text;
    const Tensor *tensor; /* a value that needs no parsing; may be NULL */
} Binding;

typedef LIST(Binding *) Bindings;

typedef enum ReferenceRuntime { ROUND_AS_LITERT, ROUND_AS_TFLM } ReferenceRuntime;

/* With expose_state, a TFLite model's variables follow its own inputs and outputs, under these names and a number from
 * 0 on. Each output is the next run's input of the same number. For the first run, each input stands for 0. */
#define STATE_INPUT_PREFIX "variable_in_"
#define STATE_OUTPUT_PREFIX "variable_out_"

typedef struct ImportOptions {
    Bindings dims, shapes, values; /* -dim, -input-shape and -input-value */
    Strings max_sizes;             /* -max-size: N or TENSOR=N */
    const char *seed;              /* -seed: a number or "argument"; NULL for 0 */
    Strings outputs;               /* empty for the model's own */
    ReferenceRuntime rounding;     /* whose integer results a TFLite model gives, where they differ */
    bool expose_state;
    bool checks_gpu; /* fill in the listing's gpu_warnings */
    bool verbose;
    bool follow_links;       /* let external data be a link out of the model's folder */
    struct Listing *listing; /* if given, it is filled as far as can be, even when the import fails */
    Strings *input_names;    /* if given, receives every input, also those made constant */
    Strings *wanted_values;  /* if given, inputs whose values would decide a shape are refused, and listed here */
    Strings *data_files;     /* if given, receives the path of each external data file that is read */
    Strings *warnings;       /* if given, receives what the user should know of a model that compiles */
} ImportOptions;

/* Whether -max-size and -seed are well formed. */
bool check_import_flags(const ImportOptions *options, Error *err);
/* The format is recognised by content. NULL on failure; the message does not name the file. */
Graph *import_model(Arena *arena, const char *path, const ImportOptions *options, Error *err);

/* An ONNX operator of the default domain, as -list-ops shows it. */
typedef struct OperatorRow {
    const char *name;
    int first_opset, last_opset; /* both 0 if it is refused */
    const char *limit;           /* what of it is not supported, or why it is refused; may be NULL */
} OperatorRow;

typedef LIST(OperatorRow) OperatorRows;
OperatorRows list_onnx_operators(Arena *arena); /* sorted by name */

/* One frontend for each format. */
bool import_onnx(Graph *g, const Blob *file, const char *path, const ImportOptions *options);

/* identify.c: for a file that is no model. Fails with what it is instead, if that can be told; else returns true. */
bool check_not_other_format(const Blob *file, Error *err);

/* inputs.c: what the frontends share. An input as the model declares it. */
typedef struct DeclaredInput {
    const char *name;
    Elem elem;
    bool has_shape;
    Ints shape;                    /* negative where unknown */
    const char *symbols[MAX_RANK]; /* may be NULL */
} DeclaredInput;

const Binding *find_binding(Bindings bindings, const char *name);
/* Comes first. Fails on an option that names no input, or no dimension of one; else makes the symbols. */
bool prepare_inputs(Graph *g, const DeclaredInput *inputs, int count, const ImportOptions *options);
/* Adds the input with the shape that the options give it, or else the constant that they make it. If it
 * fails for want of a size, the caller adds missing_sizes_note. */
Node *import_input(Graph *g, const DeclaredInput *declared, const ImportOptions *options);
/* One note with the flags that all the inputs together still need; NULL if they need none. */
const char *missing_sizes_note(Graph *g, const DeclaredInput *inputs, int count, const ImportOptions *options);

#endif
