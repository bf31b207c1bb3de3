/* The flags that change what a compiled model takes and gives: -state and its kin, and -output-slice. */
#ifndef NNCC_TOOLS_DRIVER_STATE_FLAGS_H
#define NNCC_TOOLS_DRIVER_STATE_FLAGS_H

#include "frontend/frontend.h"

typedef struct StateOptions {
    Bindings pairs; /* OUTPUT=INPUT, with perhaps a `*` in each */
    bool stateful;  /* also pair a TFLite model's variables */
    enum { STATE_AS_GIVEN, STATE_FLOAT16 } type;
    Bindings output_slices; /* OUTPUT=AXIS:INDEX */
} StateOptions;

/* Whether they are well formed. */
bool check_state_flags(const StateOptions *options, Error *err);
/* Whether a -state has this input on its right side. */
bool names_state_input(const StateOptions *options, const char *input);
/* For a graph as it was imported. */
bool apply_state_flags(Graph *g, const StateOptions *options);
/* A warning if -stateful finds nothing to keep in the imported graph; else NULL. */
const char *idle_state_flag(const Graph *g, const StateOptions *options);

#endif
