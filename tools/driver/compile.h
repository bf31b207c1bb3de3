/* The steps from a model file to a module, and the flags that steer them. All three programs share these. */
#ifndef NNCC_TOOLS_DRIVER_COMPILE_H
#define NNCC_TOOLS_DRIVER_COMPILE_H

#include "backend/module.h"
#include "frontend/frontend.h"
#include "passes/passes.h"
#include "tools/driver/flags.h"
#include "tools/driver/state_flags.h"
#include "tools/quantize/load_profile.h"

typedef struct CompileOptions {
    const char *model; /* its path */
    ImportOptions import;
    StateOptions state;
    QuantizeOptions quantize;
    PassOptions passes; /* its machine is filled in by optimize_model */
    TargetOptions target;
    CodegenOptions codegen; /* its target, and what follows from the level, are filled in by compile_program */
} CompileOptions;

/* These set a CompileOptions. */
extern const Flag model_flags[], optimization_flags[];
/* Takes the model from the command's one operand, unless -model gave it. Returns the exit status if that fails. */
int take_model_operand(const Command *command, CompileOptions *options);
/* Returns the exit status if a flag is malformed or names an unknown target, processor, feature or pass, else 0. */
int check_compile_flags(Arena *arena, const Command *command, const CompileOptions *options);

/* Those that ImportOptions.warnings has received. */
void report_warnings(const char *program, Strings warnings);

/* Each returns NULL on failure, with the file's name in the message. */
Graph *load_graph(Arena *arena, const CompileOptions *given, Error *err);
/* Gives the graph its state and optimises it, in place, for the target. */
bool optimize_model(Graph *g, const CompileOptions *options);
/* The same, and then lowers it. */
Program *lower_model(Graph *g, const CompileOptions *options);
Module *compile_program(Program *p, const CompileOptions *options, Error *err);
/* All three in turn. */
Module *compile_model(Arena *arena, const CompileOptions *options, Error *err);

#endif
