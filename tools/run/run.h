/* What nncc-run does with a model. */
#ifndef NNCC_TOOLS_RUN_RUN_H
#define NNCC_TOOLS_RUN_RUN_H

#include "tools/driver/output.h"
#include "tools/report/table.h"
#include "tools/run/inputs.h"

typedef struct RunOptions {
    CompileOptions compile;
    InputOptions inputs;
    const char *output_folder, *labels, *report, *dump_profile;
    int top, runs;
    bool bench, profile, layer_errors;
    Format format;
} RunOptions;

/* These set a RunOptions. */
extern const Flag run_flags[], timing_flags[];

/* Prints to standard output, and leaves its files in `outputs` for the caller to commit. */
bool run_model(Outputs *outputs, RunOptions *options, Error *err);

#endif
