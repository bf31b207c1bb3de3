/* Refuses an attribute that the operator's function has not read. It may be misspelt, or belong to another opset or to
 * a runtime's own extension: in each case the model's author meant something that would not be computed. */
#include "frontend/onnx/importer.h"
#include "ir/support/text.h"

/* Attributes that may go unread. Both lists are separated by spaces. */
typedef struct Harmless {
    const char *operators; /* NULL for all */
    const char *attributes;
    int before_opset; /* if it is so only in older opsets */
} Harmless;

#define ARITHMETIC "Add Sub Mul Div Pow And Or Xor Equal Greater Less"
#define REDUCTIONS                                                                                                     \
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "              \
    "ReduceSumSquare"

static const Harmless harmless[] = {
    /* Hints to a runtime, declarations of what is inferred anyway, and settings for training. */
    {NULL, "consumed_inputs"},
    {ARITHMETIC " Gemm", "broadcast"}, /* operands always may */
    {"BatchNormalization", "is_test momentum"},
    {"Dropout", "is_test ratio seed"},
    {"EmbedLayerNormalization", "mask_index_type"}, /* whether that output is used */
    {"LinearAttention", "chunk_size"},
    {"Optional", "type"},
    {"Range", "stash_type"}, /* the least precision to compute in */
    {"RNN GRU LSTM", "output_sequence"},
    {"com.microsoft.RotaryEmbedding", "scale is_packed_batching"}, /* onnxruntime ignores the first, too */
    {"SequenceEmpty", "dtype"},
    {"TopK", "sorted"}, /* the result always is */

    /* These are read whenever the node's operands and its other attributes give them a meaning. */
    {ARITHMETIC, "axis", .before_opset = 7},
    {"Attention", "q_num_heads kv_num_heads"},
    {"com.microsoft.Attention", "rotary_embedding_dim"},
    {"Cast CastLike", "round_mode"},
    {"GroupQueryAttention", "kv_cache_bit_width q_norm_epsilon k_norm_epsilon qk_norm_epsilon"},
    {"If", "then_branch else_branch"},
    {"LayerNormalization SimplifiedLayerNormalization RMSNormalization GroupNormalization", "stash_type"},
    {"MaxPool", "storage_order"},
    {"Pad", "value", .before_opset = 11},
    {"QuantizeLinear", "saturate"},
    {REDUCTIONS, "noop_with_empty_axes"},
    {"Reshape", "allowzero"},
    {"Resize", "keep_aspect_ratio_policy"},
    {"RNN GRU LSTM DynamicQuantizeLSTM", "activation_alpha activation_beta clip"},
    {"GRU", "linear_before_reset"},
    {"LSTM DynamicQuantizeLSTM", "input_forget"},
    {"RotaryEmbedding", "num_heads"},
    {"Scan", "scan_output_axes scan_output_directions"},
    {"Split", "num_outputs"},
    {"SplitToSequence", "keepdims"},
};

static bool is_harmless(const OnnxNode *node, const char *name)
{
    if (strncmp(name, "__", 2) == 0) /* ONNX's checker leaves such names to tools, for their own records */
        return true;
    if (is_call(node))
        return function_declares(node, name);
    for (int i = 0; i < COUNT_OF(harmless); i++) {
        const Harmless *row = &harmless[i];
        bool is_listed = !row->operators || place_among_words(row->operators, node->proto->op_type) >= 0 ||
                         place_among_words(row->operators, node->op->name) >= 0;
        if (is_listed && place_among_words(row->attributes, name) >= 0 &&
            (!row->before_opset || node->opset < row->before_opset))
            return true;
    }
    return false;
}

static bool refuse(const OnnxNode *node, const Onnx__AttributeProto *attribute, const char *name)
{
    enum { NEAR = 2 };
    Error *err = node->im->err;
    Strings absent = node->attr_use->absent;
    if (attribute->name && find_attr(node, name) != attribute)
        return fail(err, "the attribute '%s' is given more than once", name);
    fail(err, "the attribute '%s' is not supported here, and ignoring it could change the result", name);
    for (int distance = 1; distance <= NEAR; distance++)
        EACH (const char, wanted, absent)
            if (edit_distance(name, wanted) == distance)
                return fail_note(err, "did you mean '%s'?", wanted);
    return fail_note(err, "if it changes nothing, remove it from the node");
}

bool check_unread_attributes(const OnnxNode *node)
{
    for (size_t i = 0; i < node->proto->n_attribute; i++) {
        const Onnx__AttributeProto *attribute = node->proto->attribute[i];
        const char *name = attribute->name ? attribute->name : "";
        if (!node->attr_use->is_read[i] && !is_harmless(node, name))
            return refuse(node, attribute, name);
    }
    return true;
}
