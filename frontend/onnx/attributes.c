/* A node's attributes. */
#include "frontend/onnx/importer.h"

enum {
    ATTR_FLOAT_TYPE = 1,
    ATTR_INT_TYPE,
    ATTR_STRING_TYPE,
    ATTR_TENSOR_TYPE,
    ATTR_GRAPH_TYPE,
    ATTR_FLOATS_TYPE,
    ATTR_INTS_TYPE,
    ATTR_SPARSE_TYPE = 11,
};

const Onnx__AttributeProto *find_attr(const OnnxNode *node, const char *name)
{
    AttrUse *use = node->attr_use;
    for (size_t i = 0; i < node->proto->n_attribute; i++) {
        if (node->proto->attribute[i]->name && streq(node->proto->attribute[i]->name, name)) {
            use->is_read[i] = true;
            return node->proto->attribute[i];
        }
    }
    if (node->proto->n_attribute)
        PUSH(node->im->arena, use->absent, name);
    return NULL;
}

bool require_attr(const OnnxNode *node, const char *name)
{
    return find_attr(node, name) || fail(node->im->err, "the attribute '%s' is missing", name);
}

/* The oldest files give no type. */
static const Onnx__AttributeProto *typed_attr(const OnnxNode *node, const char *name, int type, const char *expected)
{
    const Onnx__AttributeProto *attr = find_attr(node, name);
    if (!attr || attr->type == type || attr->type == 0)
        return attr;
    fail(node->im->err, "the attribute '%s' has the wrong type: it must be %s", name, expected);
    return NULL;
}

int64_t attr_int(const OnnxNode *node, const char *name, int64_t otherwise)
{
    const Onnx__AttributeProto *attr = typed_attr(node, name, ATTR_INT_TYPE, "an integer");
    return attr ? attr->i : otherwise;
}

/* Runtimes read any other value in different ways, so none is guessed at. */
bool attr_flag(const OnnxNode *node, const char *name, bool otherwise)
{
    int64_t value = attr_int(node, name, otherwise);
    if (value != 0 && value != 1)
        fail(node->im->err, "%s is %" PRId64 ", but must be 0 or 1", name, value);
    return value == 1;
}

double attr_float(const OnnxNode *node, const char *name, double otherwise)
{
    const Onnx__AttributeProto *attr = typed_attr(node, name, ATTR_FLOAT_TYPE, "a float");
    return attr ? attr->f : otherwise;
}

const char *attr_string(const OnnxNode *node, const char *name, const char *otherwise)
{
    const Onnx__AttributeProto *attr = typed_attr(node, name, ATTR_STRING_TYPE, "a string");
    return attr ? decode_name(node->im->decoder, attr->s) : otherwise;
}

int place_among_words(const char *words, const char *word)
{
    int place = 0;
    for (const char *at = words; *at; place++) {
        size_t length = strcspn(at, " ");
        if (strlen(word) == length && strncmp(at, word, length) == 0)
            return place;
        at += length + (at[length] == ' ');
    }
    return -1;
}

int attr_choice(const OnnxNode *node, const char *name, const char *choices)
{
    const char *value = attr_string(node, name, NULL);
    int place = value ? place_among_words(choices, value) : 0;
    if (place < 0)
        fail(node->im->err, "%s is '%s', which is none of: %s", name, value, choices);
    return (int)max_i64(place, 0);
}

Node *attr_int_list(const OnnxNode *node, const char *name)
{
    const Onnx__AttributeProto *attr = typed_attr(node, name, ATTR_INTS_TYPE, "a list of integers");
    return attr ? op_int64s(node->im->graph, attr->ints, (int64_t)attr->n_ints) : NULL;
}

Node *attr_float_list(const OnnxNode *node, const char *name)
{
    const Onnx__AttributeProto *attr = typed_attr(node, name, ATTR_FLOATS_TYPE, "a list of floats");
    if (!attr)
        return NULL;
    Tensor list = tensor_new(node->im->arena, type_new(F32, INTS((int64_t)attr->n_floats)));
    for (size_t i = 0; i < attr->n_floats; i++)
        tensor_set(&list, (int64_t)i, (Scalar){.f = attr->floats[i]});
    return graph_constant(node->im->graph, NULL, list);
}

Ints attr_ints(const OnnxNode *node, const char *name)
{
    return require_const_ints(node->im, attr_int_list(node, name), name);
}

Node *attr_tensor(const OnnxNode *node, const char *name)
{
    const Onnx__AttributeProto *attr = typed_attr(node, name, ATTR_TENSOR_TYPE, "a tensor");
    Tensor value;
    if (!attr || !attr->t || !decode_tensor(node->im->decoder, attr->t, &value))
        return NULL;
    return graph_constant(node->im->graph, node->name, value);
}

Node *attr_sparse_tensor(const OnnxNode *node, const char *name)
{
    const Onnx__AttributeProto *attr = typed_attr(node, name, ATTR_SPARSE_TYPE, "a sparse tensor");
    return attr && attr->sparse_tensor ? import_sparse(node->im, attr->sparse_tensor) : NULL;
}

Elem attr_elem(const OnnxNode *node, const char *name, Elem otherwise)
{
    Elem elem = otherwise;
    decode_elem(attr_int(node, name, elem_info(otherwise)->onnx), &elem, node->im->err);
    return elem;
}

const Onnx__GraphProto *attr_graph(const OnnxNode *node, const char *name)
{
    const Onnx__AttributeProto *attr = typed_attr(node, name, ATTR_GRAPH_TYPE, "a graph");
    return require_attr(node, name) && attr ? decode_subgraph(node->im->decoder, attr) : NULL;
}
