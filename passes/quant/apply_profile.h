/* Profile-guided quantisation: the pass that puts quantize and dequantize pairs into a float graph. */
#ifndef NNCC_PASSES_QUANT_APPLY_PROFILE_H
#define NNCC_PASSES_QUANT_APPLY_PROFILE_H

#include "ir/graph/graph.h"
#include "passes/quant/statistics.h"

typedef struct QuantizeOptions {
    const char *profile; /* its path, which the driver reads */
    Calibration calibration;
    bool convert_placeholders;
    Strings kept; /* kinds and names of nodes that stay float */
} QuantizeOptions;

/* What a profile says of one node of the graph as it was imported. */
typedef struct ProfiledNode {
    const Node *node;
    const Statistics *statistics;
} ProfiledNode;

typedef LIST(ProfiledNode) ProfiledNodes;

/* It runs before every other pass, and gives a new graph because the types of the inputs may change. The old graph is
 * used up. NULL on failure. */
Graph *apply_profile(Graph *floats, ProfiledNodes profiled, const QuantizeOptions *options);

/* keep_float.c. Whether a word of `kept` names this node of the model: by Glow's kind, by operator or by name. */
bool names_node(const char *word, const Origin *node);
Strings glow_kind_names(Arena *arena);

#endif
