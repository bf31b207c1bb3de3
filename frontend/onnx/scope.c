/* Names and the values that they stand for, in the main graph, in subgraphs and in functions. */
#include "frontend/onnx/stacked.h"

const Value *find_value(const Importer *im, const char *name)
{
    for (const Scope *scope = im->scope; scope; scope = scope->outer) {
        const Value *value = map_get(&scope->values, name);
        if (value)
            return value;
    }
    return NULL;
}

Node *lookup_value(const Importer *im, const char *name)
{
    const Value *value = find_value(im, name);
    return value ? value->tensor : NULL;
}

void bind_value(Importer *im, const char *name, Value value)
{
    map_put(&im->scope->values, name, arena_copy(im->arena, &value, sizeof value));
}

Value value_of_tensor(Node *tensor)
{
    return (Value){.kind = VALUE_TENSOR, .tensor = tensor};
}

Value value_of_sequence(Arena *arena, Nodes items)
{
    return (Value){.kind = VALUE_SEQUENCE, .items = arena_copy(arena, &items, sizeof items), .length = items.len};
}

bool charge_expansion(Importer *im, int64_t nodes)
{
    if (im->expansion > MAX_EXPANSION)
        return false;
    im->expansion = sat_add(im->expansion, nodes);
    return im->expansion <= MAX_EXPANSION ||
           fail(im->err, "expanding functions, loops and sequences is past the limit of %d nodes", MAX_EXPANSION);
}

static bool import_graph(Importer *im, const Onnx__GraphProto *graph, Values arguments, Values *results)
{
    for (int i = 0; i < arguments.len; i++)
        bind_value(im, decode_name(im->decoder, graph->input[i]->name), arguments.at[i]);
    Strings outputs = {0};
    for (size_t i = 0; i < graph->n_output; i++)
        PUSH(im->arena, outputs, decode_name(im->decoder, graph->output[i]->name));
    int problems = im->problems.len;
    bool known = import_nodes(im, graph, outputs);
    *results = (Values){0};
    for (int i = 0; known && i < outputs.len; i++) {
        PUSH(im->arena, *results, *find_value(im, outputs.at[i]));
        known = results->at[i].kind != VALUE_UNKNOWN;
    }
    return known && im->problems.len == problems;
}

bool import_in_scope(Importer *im, Scope scope, const Onnx__GraphProto *graph, Values arguments, Values *results)
{
    scope.values = (Map){.arena = im->arena};
    scope.depth = im->scope->depth + 1;
    scope.lists_only = im->scope->lists_only;
    if (scope.depth > MAX_NESTING)
        return fail(im->err, "subgraphs and functions are nested deeper than the limit of %d", MAX_NESTING);
    /* Inputs past the arguments can only be weights that are listed as inputs. */
    if ((size_t)arguments.len > graph->n_input || graph->n_input > arguments.len + graph->n_initializer)
        return fail(im->err, "its body takes %zu inputs, but is given %d", graph->n_input, arguments.len);
    if (im->err->failed || !charge_expansion(im, 1 + (int64_t)(graph->n_input + graph->n_output) / 4))
        return false;

    Scope *present = im->scope;
    Origins origins = im->graph->origins;
    im->scope = &scope;
    bool known = import_graph(im, graph, arguments, results);
    im->scope = present;
    im->graph->origins = origins;
    return known;
}

bool import_body(Importer *im, Graph *into, const Onnx__GraphProto *graph, Values arguments, Values *results)
{
    Graph *present = im->graph;
    int opset = im->opset;
    Scope *outer = scope_around(im, graph, &im->opset);
    im->graph = into;
    bool known = import_in_scope(im, (Scope){.outer = outer, .call = outer->call}, graph, arguments, results);
    im->graph = present;
    im->opset = opset;
    return known;
}

static void list_refusals_in_subgraph(Importer *im, const Onnx__AttributeProto *attribute)
{
    const Onnx__GraphProto *graph = decode_subgraph(im->decoder, attribute);
    if (!graph)
        return;
    Values unknown = {NEW_ARRAY(im->arena, Value, graph->n_input), (int)graph->n_input, 0};
    import_body(im, im->graph, graph, unknown, &(Values){0});
}

void list_refusals_within(Importer *im, const OnnxNode *node)
{
    bool listed_only = im->scope->lists_only;
    im->scope->lists_only = true;
    if (is_call(node))
        import_call(im, node);
    for (size_t i = 0; !is_call(node) && i < node->proto->n_attribute; i++)
        if (node->proto->attribute[i]->g.len)
            list_refusals_in_subgraph(im, node->proto->attribute[i]);
    im->scope->lists_only = listed_only;
}

Nodes flatten_values(Arena *arena, Values values)
{
    Nodes tensors = {0};
    for (int i = 0; i < values.len; i++) {
        if (values.at[i].tensor)
            PUSH(arena, tensors, values.at[i].tensor);
        const Stacked *stacked = values.at[i].stacked;
        if (stacked)
            PUSH(arena, tensors, stacked->items);
        if (stacked && stacked->sizes)
            PUSH(arena, tensors, stacked->sizes);
        for (int j = 0; j < values.at[i].length; j++)
            PUSH(arena, tensors, values.at[i].items->at[j]);
    }
    return tensors;
}

Values unflatten_values(Arena *arena, Values like, Node *const *tensors)
{
    Values values = {0};
    for (int i = 0; i < like.len; i++) {
        Value value = like.at[i].tensor ? value_of_tensor(*tensors++) : like.at[i];
        if (value.stacked) {
            Stacked stacked = {*tensors++, .ragged = value.stacked->ragged};
            stacked.sizes = value.stacked->sizes ? *tensors++ : NULL;
            value = value_of_stacked(arena, stacked);
        }
        Nodes items = {0};
        for (int j = 0; j < value.length; j++)
            PUSH(arena, items, *tensors++);
        PUSH(arena, values, value.length ? value_of_sequence(arena, items) : value);
    }
    return values;
}

static const char *value_text(Arena *arena, Value value)
{
    if (value.tensor)
        return arena_printf(arena, "%s", type_text(&value.tensor->type).text);
    if (value.stacked)
        return "a sequence that changes at run time";
    return value.kind == VALUE_SEQUENCE ? arena_printf(arena, "a sequence of %d", value.length) : "an empty optional";
}

static bool have_one_form(Value a, Value b)
{
    bool both_stacked = a.stacked && b.stacked && a.stacked->ragged == b.stacked->ragged;
    return a.kind == b.kind && a.length == b.length && (both_stacked || (!a.stacked && !b.stacked));
}

const char *values_differ(Arena *arena, Values a, Values b, bool in_size)
{
    for (int i = 0; i < a.len; i++)
        if (!have_one_form(a.at[i], b.at[i]))
            return arena_printf(arena, "%s and %s", value_text(arena, a.at[i]), value_text(arena, b.at[i]));
    Nodes x = flatten_values(arena, a);
    Nodes y = flatten_values(arena, b);
    for (int i = 0; i < x.len && i < y.len; i++) {
        const Type *first = &x.at[i]->type;
        const Type *second = &y.at[i]->type;
        if (in_size ? !type_equal(first, second) : first->elem != second->elem || first->rank != second->rank)
            return arena_printf(arena, "%s and %s", type_text(first).text, type_text(second).text);
    }
    return NULL;
}
