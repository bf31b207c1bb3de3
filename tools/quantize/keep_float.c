/* Finds the nodes that -keep-original-precision-for-nodes names: by Glow's kind, by operator or by their own name. */
#include <strings.h>

#include "ir/support/text.h"
#include "tools/quantize/plan.h"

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

static bool names_node(const char *word, const char *name, const char *op_type)
{
    return streq(word, name) || is_kind(word, op_type);
}

/* A script may name kinds that this model lacks, but any other word is a slip that would pass unseen. */
static bool check_word(Arena *arena, const char *word, const ListedGraph *graph, Error *err)
{
    enum { MAX_EDITS = 2 };
    Strings words = {0};
    EACH (const ListedOp, op, graph->ops) {
        if (names_node(word, op->name, op->op_type))
            return true;
        PUSH(arena, words, op->name);
    }
    for (int i = 0; i < COUNT_OF(glow_kinds); i++)
        PUSH(arena, words, glow_kinds[i].kind);
    OperatorRows rows = list_onnx_operators(arena);
    for (int i = 0; i < rows.len; i++)
        PUSH(arena, words, rows.at[i].name);
    const char *nearest = NULL;
    for (int i = 0; i < words.len; i++) {
        if (i >= graph->ops.len && strcasecmp(word, words.at[i]) == 0)
            return true;
        if (edit_distance(word, words.at[i]) < (nearest ? edit_distance(word, nearest) : MAX_EDITS + 1))
            nearest = words.at[i];
    }
    fail(err, "-keep-original-precision-for-nodes: '%s' is neither a kind of node nor the name of one", word);
    return nearest ? fail_note(err, "did you mean '%s'?", nearest) : fail_note(err, "-analyze lists the nodes");
}

static bool is_named(const Node *node, const char *word)
{
    /* A bias that a layer has absorbed is not the Add that a kind means. */
    bool is_layer = node->op == OP_CONV || node->op == OP_MATMUL;
    EACH (const Origin, origin, node->origins) {
        bool is_absorbed = is_layer && origin != node->origins.at[0];
        if (is_absorbed ? streq(word, origin->name) : names_node(word, origin->name, origin->op_type))
            return true;
    }
    return false;
}

bool mark_kept_nodes(const Plan *plan, const Listing *listing)
{
    const Graph *g = plan->graph;
    EACH (const char, word, plan->options->kept) {
        if (!check_word(g->arena, word, listing->graphs.at[0], g->err))
            return false;
        EACH (const Node, node, g->nodes)
            plan->nodes[node->id].is_kept |= is_named(node, word);
    }
    return true;
}
