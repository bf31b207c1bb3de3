/* A module made ready to run in this process, with its own workspace and outputs. */
#ifndef NNCC_TOOLS_DRIVER_RUNNER_H
#define NNCC_TOOLS_DRIVER_RUNNER_H

#include "backend/module.h"
#include "runtime/nncc_model.h"

typedef enum Backend { BACKEND_CPU, BACKEND_C, BACKEND_INTERPRETER } Backend;

typedef struct Runner {
    const Module *m;
    const nncc_model *model; /* NULL for the interpreter */
    nncc_call call;
    const void **inputs;
    Ints *input_shapes; /* at first, those at the typical sizes */
    Tensor *outputs;    /* in the order of the program's; a run gives them their actual shapes */
    bool holds_length;  /* see runner_hold_length */
} Runner;

/* Everything lives as long as the module's arena. NULL on failure. */
Runner *runner_new(const Module *m, Backend backend, Error *err);
/* A state starts reset, and each run goes on from the last. After this, one that grows is full of zeros, and every run
 * finds it at its typical length, so that runs can be timed. */
void runner_hold_length(Runner *r);
/* Fills the workspace and the outputs with NaNs, so that reading what a run never wrote shows. */
void runner_poison(const Runner *r);
/* Copies an input's value. Fails if it has another type, or a shape that is not allowed. */
bool runner_set_input(Runner *r, int index, const Tensor *value, Error *err);
/* Every input must have been set. */
bool runner_run(const Runner *r, Error *err);

/* A size or a type of the program, as it is in the current run or was in the last. */
int64_t runner_size(const Runner *r, Dim size);
Type runner_type(const Runner *r, const Type *type);
const char *runner_sizes_text(Arena *arena, const Runner *r); /* "batch = 1, length = 7"; empty if no input varies */

/* Runs a module that has CodegenOptions.probes. The probe gets the place in the code of each instruction that
 * computes or copies, just before it runs, and at the end the length of the code. */
typedef void (*Probe)(void *context, int at);
bool runner_run_probed(const Runner *r, Probe probe, void *context, Error *err);

#endif
