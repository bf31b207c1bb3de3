/* A compiled model as the emitters take it: loop IR functions, constant records and the weights. */
#ifndef NNCC_BACKEND_MODULE_H
#define NNCC_BACKEND_MODULE_H

#include "backend/target.h"
#include "ir/low/program.h"

typedef struct CodegenOptions {
    const char *name; /* the C prefix */
    const Target *target;
    bool plain; /* only the plain loop nests */
    bool small; /* least memory before speed */
    bool no_winograd;
    int threads; /* 0 leaves NAME_run_parallel out */
    bool separate_weights;
    /* Before instruction i computes or copies, call the pool's parallel_for with a count of -1 - i. */
    bool probes;
} CodegenOptions;

/* A member of a record, or an element of an array. */
typedef struct Field {
    enum { FIELD_NUMBER, FIELD_STRING, FIELD_ADDRESS } kind;
    Elem elem; /* INDEX stands for size_t */
    Scalar number;
    const char *text; /* the string, or the name of a function or an earlier global; NULL is the null pointer */
} Field;

typedef struct Global {
    const char *name;
    const char *c_type; /* of the record, or of each element; with its const */
    bool is_array, is_exported;
    LIST(Field) fields; /* never empty */
} Global;

typedef struct Module {
    Arena *arena;
    CodegenOptions options;
    const Program *program;
    Functions functions; /* callees first */
    LIST(Global *) globals;
    const char *weights_symbol; /* NULL if the code holds no weights */
    const Function *body;       /* (weights, inputs..., outputs..., workspace, pool); every entry point calls it */
} Module;

/* plan.c: chooses and generates each instruction's kernel, which may add packed weights and scratch to the program. */
Module *plan_kernels(Program *p, const CodegenOptions *options);
/* entry.c: adds the functions that call the kernels, once the program has its offsets. */
void add_entry_points(Module *m);
/* descriptor.c: adds NAME_model. */
void add_descriptor(Module *m);
/* header.c */
void print_header(FILE *out, const Module *m);
/* Never 0, since C has no empty arrays. */
int64_t declared_workspace_size(const Program *p);

/* weights.c: the program's weights_size bytes. */
void write_weights(FILE *out, const Program *p);
Blob *join_weights(Arena *arena, const Program *p);

#endif
