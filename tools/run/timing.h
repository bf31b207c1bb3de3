/* Times whole runs of a model, and the kernels within them. */
#ifndef NNCC_TOOLS_RUN_TIMING_H
#define NNCC_TOOLS_RUN_TIMING_H

#include "tools/driver/runner.h"
#include "tools/report/table.h"

/* Each warms up, then times `runs` runs, or for 0 as many as fit in about a second. `summary` gets a line of totals. */
bool time_runs(const Runner *r, int runs, Table *table, const char **summary, Error *err);
/* One row for each kernel that ran, in the program's order. The module has probes. */
bool time_kernels(const Runner *r, int runs, Table *table, const char **summary, Error *err);

#endif
