/* Profile-guided quantisation of a float model. */
#ifndef NNCC_TOOLS_QUANTIZE_QUANTIZE_H
#define NNCC_TOOLS_QUANTIZE_QUANTIZE_H

#include "ir/graph/graph.h"
#include "tools/driver/flags.h"

typedef struct QuantizeOptions {
    const char *profile;
} QuantizeOptions;

/* These set a QuantizeOptions. */
extern const Flag quantize_flags[];

/* Does nothing without a profile. Returns the graph to compile, or NULL on failure. */
Graph *apply_profile(Graph *g, const QuantizeOptions *options);

#endif
