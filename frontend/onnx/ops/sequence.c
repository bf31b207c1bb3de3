/* Sequences and optionals, which are taken apart while importing and never reach the graph. */
#include "frontend/onnx/importer.h"

/* A list of pointers takes this many to cost as much as one node. */
enum { ITEMS_PER_NODE = 64 };

/* The items of an input; empty on failure. */
static Nodes sequence_input(const OnnxNode *node, int input)
{
    Value value = node->in_values[input];
    if (value.kind == VALUE_SEQUENCE)
        return (Nodes){value.items->at, value.length, value.length};
    fail(node->im->err, "its input %d is not a sequence", input);
    return (Nodes){0};
}

static bool has_tensor(const OnnxNode *node, int input)
{
    return node->in[input] || fail(node->im->err, "its input %d is not a tensor", input);
}

/* Counted from the front; the last one if the input is left out. A negative position counts back from `length`. */
static int position_input(const OnnxNode *node, int input, int length, int last)
{
    int64_t position = node->in[input] ? require_const_int(node->im, node->in[input], "the position") : last;
    if (last >= 0 && position >= -length && position <= last)
        return (int)(position < 0 ? position + length : position);
    fail(node->im->err, "position %" PRId64 " is out of range for a sequence of %d", position, length);
    return 0;
}

/* The items with `removed` of them taken out at the position, and `added` put there unless it is NULL. */
static Value spliced(Importer *im, Nodes items, int position, int removed, Node *added)
{
    Nodes result = {0};
    charge_expansion(im, items.len / ITEMS_PER_NODE);
    for (int i = 0; i <= items.len; i++) {
        if (i == position && added)
            PUSH(im->arena, result, added);
        if (i < items.len && (i < position || i >= position + removed))
            PUSH(im->arena, result, items.at[i]);
    }
    return value_of_sequence(im->arena, result);
}

static bool import_construct(Importer *im, const OnnxNode *node)
{
    node->out_values[0] = value_of_sequence(im->arena, (Nodes){node->in, node->inputs, node->inputs});
    return true;
}

/* Appending shares the list where nothing has been appended yet, so that a loop builds a sequence in linear space. */
static bool import_insert(Importer *im, const OnnxNode *node)
{
    Nodes items = sequence_input(node, 0);
    int position = position_input(node, 2, items.len, items.len);
    if (!has_tensor(node, 1) || im->err->failed)
        return false;
    Value sequence = node->in_values[0];
    if (position == sequence.items->len) {
        PUSH(im->arena, *sequence.items, node->in[1]);
        sequence.length++;
    } else {
        sequence = spliced(im, items, position, 0, node->in[1]);
    }
    node->out_values[0] = sequence;
    return true;
}

static bool import_erase(Importer *im, const OnnxNode *node)
{
    Nodes items = sequence_input(node, 0);
    node->out_values[0] = spliced(im, items, position_input(node, 1, items.len, items.len - 1), 1, NULL);
    return true;
}

/* Among tensors of one type, the position may be chosen at run time. */
static bool import_at(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Nodes items = sequence_input(node, 0);
    if (!has_tensor(node, 1))
        return false;
    bool gathers = !node->in[1]->is_const_expr && items.len > 0;
    for (int i = 1; gathers && i < items.len; i++)
        gathers = type_equal(&items.at[i]->type, &items.at[0]->type);
    if (gathers) {
        Node *position = checked_scalar(im, node->in[1], "the position");
        node->out[0] = op_gather(g, stack_along(g, items, 0), position, 0);
        return true;
    }
    int position = position_input(node, 1, items.len, items.len - 1);
    node->out[0] = position < items.len ? items.at[position] : NULL;
    return true;
}

static bool import_length(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_number(im->graph, I64, sequence_input(node, 0).len);
    return true;
}

static bool import_concat_from_sequence(Importer *im, const OnnxNode *node)
{
    Nodes items = sequence_input(node, 0);
    if (!items.len)
        return fail(im->err, "the sequence is empty");
    bool new_axis = attr_flag(node, "new_axis", false);
    int axis = checked_axis(im->graph, attr_int(node, "axis", 0), items.at[0]->type.rank + new_axis);
    node->out[0] = new_axis ? stack_along(im->graph, items, axis) : op_concat(im->graph, items.at, items.len, axis);
    return require_attr(node, "axis");
}

/* As many parts of that size as fit, and then what is left. */
static Node *sizes_of_chunks(Importer *im, int64_t total, int64_t chunk)
{
    Graph *g = im->graph;
    if (chunk < 1) {
        fail(im->err, "the split of %" PRId64 " is not positive", chunk);
        return graph_placeholder(g);
    }
    Node *size = op_number(g, I64, (double)min_i64(chunk, total));
    Node *starts = op_mul(g, op_iota(g, I64, ceil_div(total, chunk)), size);
    return op_min(g, op_sub(g, op_number(g, I64, (double)total), starts), size);
}

static bool import_split_to_sequence(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    int axis = checked_axis(im->graph, attr_int(node, "axis", 0), x->type.rank);
    Node *sizes = node->in[1];
    if (!sizes || sizes->type.rank == 0)
        sizes = sizes_of_chunks(im, fixed_dim(x, axis), sizes ? require_const_int(im, sizes, "the split") : 1);
    if (!charge_expansion(im, 2 * fixed_count(sizes)))
        return false;
    Nodes parts = split_axis(im, x, axis, sizes);
    for (int i = 0; !node->in[1] && !attr_flag(node, "keepdims", true) && i < parts.len; i++)
        parts.at[i] = remove_axis(im->graph, parts.at[i], axis);
    node->out_values[0] = value_of_sequence(im->arena, parts);
    return true;
}

/* The body takes one item of each sequence, and the tensors whole. */
static bool map_item(Importer *im, const OnnxNode *node, const Onnx__GraphProto *body, int position)
{
    Values arguments = {0};
    Values results;
    for (int i = 0; i < node->inputs; i++) {
        Value value = node->in_values[i];
        if (!value.tensor && value.length != node->in_values[0].length)
            return fail(im->err, "its sequences differ in length");
        PUSH(im->arena, arguments, value.tensor ? value : value_of_tensor(value.items->at[position]));
    }
    if (!import_body(im, im->graph, body, arguments, &results))
        return false;
    for (int i = 0; i < node->outputs; i++) {
        if (i >= results.len || !results.at[i].tensor)
            return fail(im->err, "its body must give one tensor for each output");
        PUSH(im->arena, *node->out_values[i].items, results.at[i].tensor);
        node->out_values[i].length++;
    }
    return true;
}

static bool import_map(Importer *im, const OnnxNode *node)
{
    const Onnx__GraphProto *body = attr_graph(node, "body");
    int length = sequence_input(node, 0).len;
    for (int i = 0; i < node->outputs; i++)
        node->out_values[i] = value_of_sequence(im->arena, (Nodes){0});
    for (int position = 0; body && position < length; position++)
        if (!map_item(im, node, body, position))
            return false;
    return true;
}

static bool import_optional(Importer *im, const OnnxNode *node)
{
    (void)im;
    node->out_values[0] = node->in_values[0];
    return true;
}

static bool import_has_element(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_number(im->graph, BOOL, node->in_values[0].kind != VALUE_NOTHING);
    return true;
}

static bool import_get_element(Importer *im, const OnnxNode *node)
{
    node->out_values[0] = node->in_values[0];
    return node->in_values[0].kind != VALUE_NOTHING || fail(im->err, "the optional is empty");
}

#define INSIDE "only inside a graph"
#define ON_VALUES(op_name, opset, least, most, function)                                                               \
    {.name = (op_name),                                                                                                \
     .since = (opset),                                                                                                 \
     .inputs = {(least), (most)},                                                                                      \
     .import = (function),                                                                                             \
     .limit = INSIDE,                                                                                                  \
     .takes_values = true}

const OnnxOp sequence_ops[] = {
    {.name = "SequenceEmpty", .since = 11, .inputs = {0, 0}, .import = import_construct, .limit = INSIDE},
    {.name = "SequenceConstruct", .since = 11, .inputs = {1, VARIADIC}, .import = import_construct, .limit = INSIDE},
    {.name = "SplitToSequence", .since = 11, .inputs = {1, 2}, .import = import_split_to_sequence, .limit = INSIDE},
    {.name = "SequenceMap",
     .since = 17,
     .inputs = {1, VARIADIC},
     .outputs = VARIADIC,
     .import = import_map,
     .limit = INSIDE,
     .takes_values = true},
    ON_VALUES("SequenceInsert", 11, 2, 3, import_insert),
    ON_VALUES("SequenceErase", 11, 1, 2, import_erase),
    ON_VALUES("SequenceAt", 11, 2, 2, import_at),
    ON_VALUES("SequenceLength", 11, 1, 1, import_length),
    ON_VALUES("ConcatFromSequence", 11, 1, 1, import_concat_from_sequence),
    ON_VALUES("Optional", 15, 0, 1, import_optional),
    ON_VALUES("OptionalHasElement", 15, 0, 1, import_has_element),
    ON_VALUES("OptionalGetElement", 15, 1, 1, import_get_element),
    {0},
};
