/* Runs a model over samples, to make a profile or to measure what quantising by one costs. */
#ifndef NNCC_TOOLS_QUANTIZE_CALIBRATE_H
#define NNCC_TOOLS_QUANTIZE_CALIBRATE_H

#include "tools/driver/output.h"
#include "tools/report/table.h"
#include "tools/run/inputs.h"

/* Both compile the model themselves. An input may be a folder with a file for each sample. */
bool dump_profile(Outputs *outputs, const CompileOptions *compile, const InputOptions *inputs, const char *path,
                  Error *err);
/* Prints a table to standard output. */
bool report_layer_errors(Arena *arena, const CompileOptions *compile, const InputOptions *inputs, Format format,
                         Error *err);

#endif
