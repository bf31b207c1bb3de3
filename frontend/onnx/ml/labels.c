/* Class labels, ZipMap and strings.
 *
 * A compiled model has only tensors of numbers. So a tensor of strings is imported as I64 indices, with the list of
 * names beside it in its Value, and the maps of a ZipMap stay the scores that they are made of, with the names of their
 * columns. Either may only be moved about on its way to an output, whose names the header then lists. */
#include "frontend/onnx/ml/ml.h"

static const Strings *decode_names(Importer *im, const ProtobufCBinaryData *texts, size_t count)
{
    Strings *names = NEW(im->arena, Strings);
    for (size_t i = 0; i < count; i++)
        PUSH(im->arena, *names, decode_name(im->decoder, texts[i]));
    return names;
}

const Strings *attr_strings(const OnnxNode *node, const char *name)
{
    const Onnx__AttributeProto *attr = find_attr(node, name);
    return attr && attr->n_strings ? decode_names(node->im, attr->strings, attr->n_strings) : NULL;
}

Value value_of_labels(Importer *im, Node *indices, const Strings *names)
{
    if (im->graph->parent) /* two branches could mean different names by one index */
        fail(im->err, "strings are not supported inside a branch or a loop");
    return (Value){.kind = VALUE_TENSOR, .tensor = indices, .labels = names};
}

Value import_strings(Importer *im, const Onnx__TensorProto *proto)
{
    Graph *g = im->graph;
    Ints shape = {0};
    expect_range(im, (int64_t)proto->n_dims, "its rank", 0, MAX_RANK);
    for (size_t i = 0; i < proto->n_dims && i < MAX_RANK; i++)
        ints_push(&shape, proto->dims[i]);
    Node *indices = op_reshape(g, op_iota(g, I64, (int64_t)proto->n_string_data), shape);
    return value_of_labels(im, indices, decode_names(im, proto->string_data, proto->n_string_data));
}

bool reads_labels(const OnnxNode *node)
{
    for (int i = 0; i < node->inputs; i++)
        if (node->in_values[i].labels)
            return true;
    return false;
}

/* Whether each element of the result is one of the first input's. */
static bool only_moves(const OnnxNode *node)
{
    static const char *const names[] = {"Identity",  "Reshape",   "Flatten", "Squeeze",
                                        "Unsqueeze", "Transpose", "Gather",  "ai.onnx.ml.ArrayFeatureExtractor"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (streq(node->op->name, names[i]))
            return true;
    return false;
}

bool import_on_labels(Importer *im, const OnnxNode *node)
{
    const Strings *names = node->in_values[0].labels;
    if (names && streq(node->op->name, "Cast") && attr_int(node, "to", 0) == ONNX_STRING) {
        find_attr(node, "saturate"); /* which only a float8 has a use for */
        node->out_values[0] = node->in_values[0];
        return true;
    }
    if (!names || !only_moves(node)) {
        fail(im->err, "it cannot compute on strings or maps, which are supported only on their way to an output");
        return fail_note(im->err, "export the model with integer labels, or compile the part before it with -outputs");
    }
    if (!node->op->import(im, node))
        return false;
    node->out_values[0] = value_of_labels(im, node->out[0] ? node->out[0] : node->out_values[0].tensor, names);
    node->out[0] = NULL;
    return true;
}

Classes read_classes(const OnnxNode *node, const char *numbers_attr)
{
    Classes classes = {.numbers = attr_int_list(node, numbers_attr),
                       .names = attr_strings(node, "classlabels_strings")};
    int64_t numbers = classes.numbers ? fixed_count(classes.numbers) : 0;
    if ((numbers > 0) == (classes.names != NULL))
        fail(node->im->err, "it must have either %s or classlabels_strings", numbers_attr);
    classes.count = classes.names ? classes.names->len : numbers;
    return classes;
}

void give_labels(const OnnxNode *node, Classes classes, Node *indices)
{
    if (node->im->err->failed)
        return;
    if (classes.names) {
        node->out_values[0] = value_of_labels(node->im, indices, classes.names);
        return;
    }
    bool are_indices = true;
    for (int64_t i = 0; i < classes.count; i++)
        are_indices &= tensor_get(&classes.numbers->value, i).i == i;
    node->out[0] = are_indices ? indices : op_gather(node->im->graph, classes.numbers, indices, 0);
}

static bool import_zip_map(Importer *im, const OnnxNode *node)
{
    Classes classes = read_classes(node, "classlabels_int64s");
    Node *scores = input_rows(node, F32);
    if (im->err->failed)
        return false;
    if (fixed_dim(scores, 1) != classes.count)
        return fail(im->err, "it has %" PRId64 " labels for %" PRId64 " scores", classes.count, fixed_dim(scores, 1));
    Strings *numerals = NEW(im->arena, Strings);
    for (int64_t i = 0; !classes.names && i < classes.count; i++)
        PUSH(im->arena, *numerals, arena_printf(im->arena, "%" PRId64, tensor_get(&classes.numbers->value, i).i));
    node->out_values[0] = value_of_labels(im, scores, classes.names ? classes.names : numerals);
    return true;
}

const OnnxOp ml_label_ops[] = {
    {.name = "ai.onnx.ml.ZipMap",
     .inputs = {1, 1},
     .types = TYPES_FLOAT,
     .import = import_zip_map,
     .limit = "gives the tensor of scores, and the header lists the keys"},
    {.name = "ai.onnx.ml.CastMap", .limit = "its input is a map"},
    {.name = "ai.onnx.ml.DictVectorizer", .limit = "its input is a map"},
    {0},
};
