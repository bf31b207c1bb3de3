/* A model's own functions. A call is imported in place, as a graph that sees nothing but its arguments. */
#include "frontend/onnx/importer.h"

typedef struct LocalFunction {
    OnnxOp row; /* first, so that a node's row leads back here */
    const Onnx__FunctionProto *proto;
} LocalFunction;

typedef struct Call {
    const OnnxNode *node;
    const Onnx__FunctionProto *function;
    Scope *caller;
} Call;

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

bool is_default_domain(const char *domain)
{
    return !domain || !domain[0] || streq(domain, "ai.onnx");
}

bool read_opset(Importer *im, Onnx__OperatorSetIdProto *const *imports, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_default_domain(imports[i]->domain))
            continue;
        if (imports[i]->version < 1 || imports[i]->version > NEWEST_OPSET) {
            fail(im->err, "opset %" PRId64 " is not supported; the newest is %d", imports[i]->version, NEWEST_OPSET);
            return fail_note(im->err, "export the model at an older opset");
        }
        im->opset = (int)imports[i]->version;
    }
    return true;
}

static Onnx__ValueInfoProto **declare_names(Arena *arena, const ProtobufCBinaryData *names, size_t count)
{
    Onnx__ValueInfoProto **infos = NEW_ARRAY(arena, Onnx__ValueInfoProto *, count);
    for (size_t i = 0; i < count; i++) {
        infos[i] = NEW(arena, Onnx__ValueInfoProto);
        infos[i]->name = names[i];
    }
    return infos;
}

/* The function as a graph, with only the outputs that the caller takes. */
static Onnx__GraphProto called_graph(Arena *arena, const OnnxNode *node, const Onnx__FunctionProto *function)
{
    Onnx__GraphProto graph = {.n_node = function->n_node, .node = function->node, .n_input = function->n_input};
    graph.input = declare_names(arena, function->input, function->n_input);
    graph.output = declare_names(arena, function->output, (size_t)node->outputs);
    for (int i = 0; i < node->outputs; i++)
        if (node->proto->output[i].len)
            graph.output[graph.n_output++] = graph.output[i];
    return graph;
}

bool import_call(Importer *im, const OnnxNode *node)
{
    const Onnx__FunctionProto *function = ((const LocalFunction *)node->op)->proto;
    Call call = {node, function, im->scope};
    for (const Call *outer = im->scope->call; outer; outer = outer->caller->call)
        if (outer->function == function)
            return fail(im->err, "the function '%s' calls itself; recursion is not supported", node->op->name);
    if ((size_t)node->outputs > function->n_output)
        return fail(im->err, "it cannot have %d outputs", node->outputs);

    Onnx__GraphProto graph = called_graph(im->arena, node, function);
    Values arguments = {node->in_values, node->op->inputs.most, 0};
    Values results = {0};
    bool known = read_opset(im, function->opset_import, function->n_opset_import) &&
                 import_in_scope(im, (Scope){.call = &call}, &graph, arguments, &results);
    im->opset = node->opset;
    for (int i = 0, next = 0; known && i < node->outputs; i++)
        if (node->proto->output[i].len)
            node->out_values[i] = results.at[next++];
    return known;
}

bool is_call(const OnnxNode *node)
{
    return node->op && node->op->import == import_call;
}

bool function_declares(const OnnxNode *call, const char *attribute)
{
    const Onnx__FunctionProto *function = ((const LocalFunction *)call->op)->proto;
    bool declares = false;
    for (size_t i = 0; i < function->n_attribute; i++)
        declares |= streq(function->attribute[i], attribute);
    for (size_t i = 0; i < function->n_attribute_proto; i++)
        declares |= streq(or_empty(function->attribute_proto[i]->name), attribute);
    return declares;
}

static bool passes_graph(Importer *im, const OnnxNode *node, const Onnx__GraphProto *graph)
{
    for (size_t i = 0; i < node->proto->n_attribute; i++)
        if (node->proto->attribute[i]->g.len && decode_subgraph(im->decoder, node->proto->attribute[i]) == graph)
            return true;
    return false;
}

/* A graph may be handed on from call to call. It was written where the outermost of them is. */
Scope *scope_around(Importer *im, const Onnx__GraphProto *graph, int *opset)
{
    Scope *scope = im->scope;
    for (const Call *call = scope->call; call && passes_graph(im, call->node, graph); call = scope->call) {
        scope = call->caller;
        *opset = call->node->opset;
    }
    return scope;
}

static const char *function_key(Arena *arena, const char *domain, const char *name, const char *overload)
{
    domain = is_default_domain(domain) ? "" : domain;
    return arena_printf(arena, "%zu %zu %s%s%s", strlen(domain), strlen(or_empty(name)), domain, or_empty(name),
                        or_empty(overload));
}

bool index_functions(Importer *im, const Onnx__ModelProto *model)
{
    for (size_t i = 0; i < model->n_functions; i++) {
        const Onnx__FunctionProto *proto = model->functions[i];
        LocalFunction *function = NEW(im->arena, LocalFunction);
        function->proto = proto;
        function->row = (OnnxOp){.name = or_empty(proto->name),
                                 .inputs = {0, (int)proto->n_input},
                                 .outputs = (int)proto->n_output,
                                 .import = import_call,
                                 .takes_values = true};
        const char *key = function_key(im->arena, proto->domain, proto->name, proto->overload);
        if (map_get(&im->functions, key))
            return fail(im->err, "the function '%s' is defined more than once", function->row.name);
        map_put(&im->functions, key, function);
    }
    return true;
}

const OnnxOp *function_row(Importer *im, const Onnx__NodeProto *proto)
{
    if (!im->functions.len)
        return NULL;
    return map_get(&im->functions, function_key(im->arena, proto->domain, proto->op_type, proto->overload));
}

/* The caller's attribute, else the function's default, else NULL. */
static const Onnx__AttributeProto *referenced_attr(const Call *call, const char *name)
{
    const Onnx__AttributeProto *attr = find_attr(call->node, name);
    for (size_t i = 0; !attr && i < call->function->n_attribute_proto; i++)
        if (streq(or_empty(call->function->attribute_proto[i]->name), name))
            attr = call->function->attribute_proto[i];
    return attr;
}

void place_in_call(Importer *im, OnnxNode *node)
{
    const Call *call = im->scope->call;
    for (size_t i = 0; !call && i < node->proto->n_attribute; i++)
        if (or_empty(node->proto->attribute[i]->ref_attr_name)[0])
            fail(im->err, "an attribute refers to '%s' outside a function", node->proto->attribute[i]->ref_attr_name);
    if (!call)
        return;
    Onnx__NodeProto *proto = arena_copy(im->arena, node->proto, sizeof *proto);
    proto->attribute = NEW_ARRAY(im->arena, Onnx__AttributeProto *, proto->n_attribute);
    proto->n_attribute = 0;
    for (size_t i = 0; i < node->proto->n_attribute; i++) {
        Onnx__AttributeProto *attr = node->proto->attribute[i];
        if (or_empty(attr->ref_attr_name)[0]) {
            const Onnx__AttributeProto *given = referenced_attr(call, attr->ref_attr_name);
            if (!given)
                continue;
            attr = arena_copy(im->arena, given, sizeof *given);
            attr->name = node->proto->attribute[i]->name;
        }
        proto->attribute[proto->n_attribute++] = attr;
    }
    node->proto = proto;
    node->name = arena_printf(im->arena, "%.200s/%s", call->node->name, node->name);
}
