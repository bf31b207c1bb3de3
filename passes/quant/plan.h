/* The steps of apply_profile. It first decides what becomes of each node of the float graph, and then copies the graph
 * with quantize and dequantize pairs in it, which the passes turn into integer kernels. */
#ifndef NNCC_PASSES_QUANT_PLAN_H
#define NNCC_PASSES_QUANT_PLAN_H

#include "passes/quant/apply_profile.h"

/* The weights of a layer as int8, with a scale for each output channel. */
typedef struct QuantizedWeights {
    Tensor values, scales; /* the scales broadcast against the values */
} QuantizedWeights;

typedef struct NodePlan {
    const Statistics *statistics; /* NULL unless its values are known, and finite */
    const double *means;          /* along its last axis; may be NULL */
    bool is_kept;                 /* in float, by the user's wish */

    const Node *source;        /* the one tensor that it is an element-wise function of, or else the node itself */
    bool is_narrow;            /* it can be computed from 8-bit values */
    bool feeds_layer;          /* through nodes that are narrow */
    bool is_boundary;          /* some user needs it in memory */
    bool is_stored;            /* as int8, for all its users */
    Quantization quantization; /* if it is stored, or an integer layer reads it */

    const QuantizedWeights *weights; /* of a layer that is quantised, or of its weights' node; else NULL */
    bool is_integer;                 /* the layer's input is quantised too */
    Tensor bias;                     /* of such a layer, as floats */
} NodePlan;

typedef struct Plan {
    Graph *graph; /* float, with BatchNorm folded */
    const QuantizeOptions *options;
    NodePlan *nodes; /* by id */
} Plan;

/* plan.c. The graph is as it was imported. NULL on failure. */
Plan *plan_quantization(Graph *g, ProfiledNodes profiled, const QuantizeOptions *options);

/* keep_float.c. Marks the nodes that -keep-original-precision-for-nodes names. */
void mark_kept_nodes(const Plan *plan);

/* quantize_weights.c. Fills in the layer's weights, unless they cannot be quantised. */
void quantize_weights(const Plan *plan, const Node *layer);
/* Fills in the bias of an integer layer, once its input's quantisation is chosen. */
void correct_bias(const Plan *plan, const Node *layer);

/* apply_profile.c. A copy of a plan's graph, inside another. */
typedef struct Copy {
    Node **exact;   /* by id: the node's value as it is computed */
    Node **rounded; /* and after quantising, if it has a quantisation */
} Copy;

typedef enum CopyKind {
    COPY_FLOAT,
    COPY_QUANTIZED,
    COPY_ISOLATED, /* quantised, but each kernel starts from the float copy's values */
} CopyKind;

/* If there is a float copy already, the new one shares its inputs and constants. */
Copy copy_graph(Graph *g, const Plan *plan, CopyKind kind, const Copy *floats);
/* What the node's users see. */
Node *copied_value(const Plan *plan, const Copy *copy, const Node *node);

#endif
