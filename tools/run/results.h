/* What nncc-run shows of a run's outputs. Quantised outputs are shown as the numbers that they stand for. */
#ifndef NNCC_TOOLS_RUN_RESULTS_H
#define NNCC_TOOLS_RUN_RESULTS_H

#include "tools/driver/output.h"
#include "tools/driver/runner.h"
#include "tools/report/table.h"

/* Each output's type, range and first values. */
void print_summary(FILE *out, const Runner *r, Format format);
/* The best `count` classes of each row of each output. `labels` is a path, or NULL. */
bool print_top(FILE *out, const Runner *r, int count, const char *labels, Format format, Error *err);
/* One .npy for each output, as the model wrote it. */
bool save_outputs(Outputs *outputs, const Runner *r, const char *folder, Error *err);

/* labels.c. Fails unless the file can be read as exactly `count` labels. */
bool read_labels(Arena *arena, const char *path, int64_t count, Strings *labels, Error *err);

#endif
