/* A compiled model as the emitters take it: loop IR functions, constant records and the weights. */
#ifndef NNCC_BACKEND_MODULE_H
#define NNCC_BACKEND_MODULE_H

#include "backend/target/target.h"
#include "ir/low/program.h"

typedef enum Precision { PRECISION_F32, PRECISION_BF16 } Precision;

typedef struct CodegenOptions {
    const char *name; /* the C prefix */
    const Target *target;
    bool plain; /* only the plain loop nests */
    bool small; /* least memory before speed */
    bool no_winograd;
    Precision precision;
    /* Layers round their operands to bfloat16 where that is faster on this processor. If it is NULL, none does. */
    const Target *bfloat16_target;
    bool debug_info;
    bool self_test;       /* make ready for add_self_test */
    int threads;          /* 0 leaves NAME_run_parallel out */
    int separate_weights; /* a bool; an int so that a flag with choices can set it */
    bool iso_c;           /* nothing but scalar C99 */
    bool for_c_compiler;  /* no vector is wider than a register, since gcc would take it apart */
    /* Before instruction i computes or copies, call the Hook at probe_offset with i. */
    bool probes;
} CodegenOptions;

/* A member of a record, or an element of an array. */
typedef struct Field {
    enum { FIELD_NUMBER, FIELD_STRING, FIELD_ADDRESS } kind;
    Elem elem; /* INDEX stands for size_t */
    Scalar number;
    const char *text;   /* the string, or the name of a function or an earlier global; NULL is the null pointer */
    const char *c_text; /* if given, the number as C, which may be compiled for another target, is to spell it */
} Field;

typedef struct Global {
    const char *name;
    const char *c_type; /* of the record, or of each element; with its const */
    bool is_array, is_exported;
    int record_fields;  /* in an array of records, how many fields each has; else 0 */
    LIST(Field) fields; /* never empty */
} Global;

typedef struct Module {
    Arena *arena;
    CodegenOptions options;
    const Program *program;
    Functions functions;        /* callees first */
    LIST(Global *) tables;      /* that functions read */
    LIST(Global *) globals;     /* that may point to functions */
    const char *weights_symbol; /* NULL if the code holds no weights */
    const Function *body; /* (weights, inputs..., outputs..., any state, workspace, pool); every entry point calls it */
    const Function *kernels; /* the same, or with -io=workspace what the body calls between its copies */
    const Function *call;    /* the descriptor's */
    const Function *reset, *state_length, *truncate; /* NULL where the model has no use for them */
    /* With several processors: returns the variant to run. Its loop IR says 0, and an object asks the processor. */
    const Function *choice;
    const char *stamp;     /* a hash of the sizes that the header states */
    uint64_t checksum;     /* of the weights, if they may lie in a file of their own */
    const char *cpu_check; /* the name of the function that tests for cpu_needs; NULL if there is none */
    uint32_t cpu_needs[CPU_WORDS];
} Module;

/* codegen.c: chooses and generates each instruction's kernel, which may add packed weights and scratch to the program.
 */
Module *plan_kernels(Program *p, const CodegenOptions *options);
/* entry.c: adds the body and the functions around it, once the program has its offsets. */
void add_entry_points(Module *m);
/* The members of NAME_sizes. */
Symbols caller_sizes(Arena *arena, const Program *p);
/* state.c */
void add_state_functions(Module *m);
/* body.c */
void add_body(Module *m);
Function *add_function(Module *m, Builder *b); /* finishes it */
/* A call that passes a failure on to its own caller. */
void call_checked(Builder *b, const Function *callee, Exprs args);
/* Where the caller of a module with probes puts its Hook: in the workspace, past all buffers. */
int64_t probe_offset(const Program *p);
/* descriptor.c: adds NAME_model. */
void add_descriptor(Module *m);
/* NAME_<name>, without fields. */
Global *add_global(Module *m, const char *name, const char *c_type, bool is_array);
void add_integer(Module *m, Global *global, Elem elem, int64_t value);
void add_pointer(Module *m, Global *global, int kind, const char *text);

/* cpu_needs.c: sets the module's cpu_check and cpu_needs, and adds NAME_cpu_needs, whose name it returns. */
const char *add_cpu_needs(Module *m);
/* Sets the bits that a processor must report to run code for the target. */
void find_cpu_needs(const Target *target, uint32_t needs[CPU_WORDS]);
/* Whether an object for this target can ask its processor. */
bool can_ask_cpu(const Target *target);
/* The header's declarations of both, and what generated C needs beyond them to define NAME_cpu_needs. */
void print_cpu_check(FILE *out, const Module *m);
void print_assumed_for_source(FILE *out, const Module *m);

/* header.c */
void print_header(FILE *out, const Module *m);
/* The first line of any generated file, up to the end of its comment. */
void print_origin(FILE *out, const Module *m);
const char *header_stamp(const Module *m);
/* The name in capitals. */
char *macro_name(Arena *arena, const char *name);
/* Whether C or C++, or one of their usual headers, has another use for a lower-case name. */
bool is_reserved_word(const char *name);
/* Never 0, since C has no empty arrays. */
int64_t declared_workspace_size(const Program *p);

/* weights.c: the program's weights_size bytes, and zeros up to a multiple of `padding`. */
void write_weights(FILE *out, const Program *p, int padding);
Blob *join_weights(Arena *arena, const Program *p);
/* Whether the code is to hold more weights than its 32-bit offsets can reach past. */
bool weights_out_of_reach(const Module *m);

/* weights_file.c: the same bytes behind a header that identifies them. */
uint64_t weights_checksum(const Program *p);
int64_t weights_file_size(const Program *p);
void write_weights_file(FILE *out, const Module *m);
/* The first words of that file, which tell it from any other. */
enum { WEIGHTS_IDENTIFYING_WORDS = 4, WEIGHTS_HEADER_BYTES = 64 };
uint64_t weights_header_word(const Module *m, int i);
/* Code that returns NNCC_ERROR_WEIGHTS unless the file's header is this module's. Gives the address of the weights. */
Expr *open_weights_file(Builder *b, const Module *m, Expr *file);
/* Code that returns NNCC_ERROR_WEIGHTS unless the weights at this address have the module's checksum. */
void check_weights_sum(Builder *b, const Module *m, Expr *weights);
/* NAME_check_weights(file, size), which also reads every byte. */
Function *weights_checker(const Module *m);

#endif
