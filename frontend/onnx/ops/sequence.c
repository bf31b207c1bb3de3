/* Sequences and optionals, which are taken apart while importing and never reach the graph. A sequence is a list of
 * nodes for as long as its length and its order are known, and after that a stacked one. */
#include "frontend/onnx/stacked.h"

/* A list of pointers takes this many to cost as much as one node. */
enum { ITEMS_PER_NODE = 64 };

/* The items of an input; empty on failure. */
static Nodes sequence_input(const OnnxNode *node, int input)
{
    Value value = node->in_values[input];
    if (value.kind == VALUE_SEQUENCE && !value.stacked)
        return (Nodes){value.items->at, value.length, value.length};
    if (value.stacked)
        fail(node->im->err, "its input %d is a sequence that changes at run time", input);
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

/* Whether the run must do the work on the first input, at the position that the other one gives. */
static bool needs_stack(const OnnxNode *node, int position)
{
    Value sequence = node->in_values[0];
    Node *x = node->in[position];
    return sequence.stacked || (sequence.length && x && !x->is_const_expr && !is_better_bound(node->im->options, x));
}

static Node *position_node(const OnnxNode *node, int input)
{
    return node->in[input] ? checked_scalar(node->im, node->in[input], "the position") : NULL;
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
    Value sequence = node->in_values[0];
    if (!has_tensor(node, 1))
        return false;
    if (needs_stack(node, 2)) {
        Stacked longer = stacked_with(im->graph, sequence, node->in[1], position_node(node, 2));
        node->out_values[0] = value_of_stacked(im->arena, longer);
        return true;
    }
    Nodes items = sequence_input(node, 0);
    int position = position_input(node, 2, items.len, items.len);
    if (im->err->failed)
        return false;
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
    if (needs_stack(node, 1)) {
        Stacked all = as_stacked(im->graph, node->in_values[0]);
        node->out_values[0] = value_of_stacked(im->arena, stacked_without(im->graph, all, position_node(node, 1)));
        return true;
    }
    Nodes items = sequence_input(node, 0);
    node->out_values[0] = spliced(im, items, position_input(node, 1, items.len, items.len - 1), 1, NULL);
    return true;
}

static bool are_of_one_type(Value sequence)
{
    for (int i = 1; i < sequence.length; i++)
        if (!type_equal(&sequence.items->at[i]->type, &sequence.items->at[0]->type))
            return false;
    return sequence.length > 0;
}

static bool import_at(Importer *im, const OnnxNode *node)
{
    if (!has_tensor(node, 1))
        return false;
    if (needs_stack(node, 1) || (!node->in[1]->is_const_expr && are_of_one_type(node->in_values[0]))) {
        Stacked all = as_stacked(im->graph, node->in_values[0]);
        node->out[0] = stacked_item(im->graph, all, position_node(node, 1));
        return true;
    }
    Nodes items = sequence_input(node, 0);
    int position = position_input(node, 1, items.len, items.len - 1);
    node->out[0] = position < items.len ? items.at[position] : NULL;
    return true;
}

static bool import_length(Importer *im, const OnnxNode *node)
{
    const Stacked *stacked = node->in_values[0].stacked;
    node->out[0] = op_dim(im->graph, stacked ? dim_of(stacked->items, 0) : DIM(sequence_input(node, 0).len));
    return true;
}

static bool import_concat_from_sequence(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    const Stacked *stacked = node->in_values[0].stacked;
    Nodes items = stacked ? (Nodes){0} : sequence_input(node, 0);
    if (!stacked && !items.len)
        return fail(im->err, "the sequence is empty");
    bool new_axis = attr_flag(node, "new_axis", false);
    int rank = stacked ? stacked->items->type.rank - 1 : items.at[0]->type.rank;
    int axis = checked_axis(g, attr_int(node, "axis", 0), rank + new_axis);
    if (stacked)
        node->out[0] = stacked_joined(g, im->options, *stacked, axis, new_axis);
    else
        node->out[0] = new_axis ? stack_along(g, items, axis) : op_concat(g, items.at, items.len, axis);
    return require_attr(node, "axis");
}

/* As many parts of that size as fit, and then what is left. */
static Node *sizes_of_chunks(Importer *im, int64_t total, int64_t chunk)
{
    Graph *g = im->graph;
    Node *size = op_number(g, I64, (double)min_i64(chunk, total));
    Node *starts = op_mul(g, op_iota(g, I64, ceil_div(total, chunk)), size);
    return op_min(g, op_sub(g, op_number(g, I64, (double)total), starts), size);
}

static bool import_split_to_sequence(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    int axis = checked_axis(im->graph, attr_int(node, "axis", 0), x->type.rank);
    Node *sizes = node->in[1];
    bool in_chunks = !sizes || sizes->type.rank == 0;
    bool drops_axis = !sizes && !attr_flag(node, "keepdims", true);
    int64_t chunk = sizes && in_chunks ? require_const_int(im, sizes, "the split") : 1;
    if (chunk < 1 || im->err->failed)
        return fail(im->err, "the split of %" PRId64 " is not positive", chunk);
    if (in_chunks && !dim_is_fixed(dim_of(x, axis))) {
        Stacked chunks = stacked_chunks(im->graph, x, axis, min_i64(chunk, dim_max(dim_of(x, axis))));
        chunks.items = drops_axis ? remove_axis(im->graph, chunks.items, axis + 1) : chunks.items;
        node->out_values[0] = value_of_stacked(im->arena, chunks);
        return true;
    }
    sizes = in_chunks ? sizes_of_chunks(im, fixed_dim(x, axis), chunk) : sizes;
    if (!charge_expansion(im, 2 * fixed_count(sizes)))
        return false;
    Nodes parts = split_axis(im, x, axis, sizes);
    for (int i = 0; drops_axis && i < parts.len; i++)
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
        if (!value.tensor && sequence_input(node, i).len != node->in_values[0].length)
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
     .limit = INSIDE ", and on sequences of known length",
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
