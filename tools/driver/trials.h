/* Finds what -self-test is to expect, by running the model in this process. */
#ifndef NNCC_TOOLS_DRIVER_TRIALS_H
#define NNCC_TOOLS_DRIVER_TRIALS_H

#include "backend/interface/self_test.h"
#include "tools/driver/compile.h"

/* The graph is as it was loaded, and stays so. The trials live in its arena, and a failure goes to its error. */
bool find_trials(const Graph *g, const CompileOptions *options, Trials *trials);

#endif
