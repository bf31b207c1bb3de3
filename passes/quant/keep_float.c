/* Finds the nodes that -keep-original-precision-for-nodes names: by Glow's kind, by operator or by their own name. */
#include <strings.h>

#include "passes/quant/plan.h"

/* Glow's kinds, and the operators of ONNX and TFLite that it made into each. */
static const struct {
    const char *kind, *operators[4];
} glow_kinds[] = {
    {"Convolution", {"Conv", "CONV_2D", "DEPTHWISE_CONV_2D"}},
    {"ConvTranspose", {"TRANSPOSE_CONV"}},
    {"FullyConnected", {"Gemm", "MatMul", "FULLY_CONNECTED"}},
    {"MatMul", {"BATCH_MATMUL"}},
    {"BatchMatMul", {"MatMul", "BATCH_MATMUL"}},
    {"AvgPool", {"AveragePool", "GlobalAveragePool", "AVERAGE_POOL_2D"}},
    {"MaxPool", {"GlobalMaxPool", "MAX_POOL_2D"}},
    {"BatchedReduceMean", {"ReduceMean", "MEAN"}},
    {"BatchedAdd", {"Add"}},
    {"Concat", {"CONCATENATION"}},
    {"Sigmoid", {"LOGISTIC"}},
    {"Clip", {"RELU6"}},
    {"ResizeNearest", {"Resize", "Upsample", "RESIZE_NEAREST_NEIGHBOR"}},
    {"ResizeBilinear", {"Resize", "Upsample", "RESIZE_BILINEAR"}},
    /* These differ from the operator in case at most. They are here so that a model may lack them. */
    {"Add", {0}},
    {"Sub", {0}},
    {"Mul", {0}},
    {"Div", {0}},
    {"Relu", {0}},
    {"Tanh", {0}},
    {"SoftMax", {0}},
};

static bool is_kind(const char *word, const char *op_type)
{
    for (int i = 0; i < COUNT_OF(glow_kinds); i++)
        for (int j = 0; strcasecmp(word, glow_kinds[i].kind) == 0 && glow_kinds[i].operators[j]; j++)
            if (strcasecmp(op_type, glow_kinds[i].operators[j]) == 0)
                return true;
    return strcasecmp(word, op_type) == 0;
}

bool names_node(const char *word, const Origin *node)
{
    return streq(word, node->name) || is_kind(word, node->op_type);
}

Strings glow_kind_names(Arena *arena)
{
    Strings names = {0};
    for (int i = 0; i < COUNT_OF(glow_kinds); i++)
        PUSH(arena, names, glow_kinds[i].kind);
    return names;
}

static bool is_named(const Node *node, const char *word)
{
    /* A bias that a layer has absorbed is not the Add that a kind means. */
    bool is_layer = node->op == OP_CONV || node->op == OP_MATMUL;
    EACH (const Origin, origin, node->origins) {
        bool is_absorbed = is_layer && origin != node->origins.at[0];
        if (is_absorbed ? streq(word, origin->name) : names_node(word, origin))
            return true;
    }
    return false;
}

void mark_kept_nodes(const Plan *plan)
{
    EACH (const char, word, plan->options->kept)
        EACH (const Node, node, plan->graph->nodes)
            plan->nodes[node->id].is_kept |= is_named(node, word);
}
