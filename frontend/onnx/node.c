/* Imports one node: checks it against its operator's row, and calls the row's function. */
#include "frontend/onnx/importer.h"
#include "ir/support/text.h"

static const OnnxOp *find_operator(Importer *im, const Onnx__NodeProto *proto)
{
    bool is_standard = is_default_domain(proto->domain);
    const OnnxOp *op = is_standard ? map_get(&im->ops, proto->op_type ? proto->op_type : "") : NULL;
    op = op ? op : function_row(im, proto);
    if (!op && !is_standard && proto->op_type) /* the rows of other domains go by their full names */
        op = map_get(&im->ops, arena_printf(im->arena, "%s.%s", proto->domain, proto->op_type));
    if (!op && !is_standard && streq(proto->domain, "com.microsoft"))
        fail(im->err, "of the domain '%s', only the operators in -list-ops are supported", proto->domain);
    else if (!op && !is_standard)
        fail(im->err, "operators of the domain '%s' are not supported", proto->domain);
    else if (!op)
        fail(im->err, "this operator is not supported: no opset up to %d has it", NEWEST_OPSET);
    else if (!op->import)
        fail(im->err, "this operator is not supported: %s", op->limit);
    else if (is_standard && im->opset == 0 && op->since)
        fail(im->err, "the model imports no opset of the default domain");
    else if (is_standard && im->opset < op->since)
        fail(im->err, "this operator is supported from opset %d, but the model has opset %d", op->since, im->opset);
    else
        return op;
    return NULL;
}

static bool has_type(const OnnxOp *op, Elem elem)
{
    switch (op->types) {
    case TYPES_NUMBER: return elem != BOOL;
    case TYPES_FLOAT: return is_float(elem);
    case TYPES_INTEGER: return is_integer(elem);
    case TYPES_BOOL: return elem == BOOL;
    default: return true;
    }
}

static bool fits_row(Importer *im, const OnnxNode *node)
{
    const OnnxOp *op = node->op;
    if (node->inputs < op->inputs.least || node->inputs > op->inputs.most)
        return fail(im->err, "it has %d input%s, but takes %s %d", node->inputs, node->inputs == 1 ? "" : "s",
                    node->inputs < op->inputs.least ? "at least" : "at most",
                    node->inputs < op->inputs.least ? op->inputs.least : op->inputs.most);
    if (node->outputs < 1 || node->outputs > max_i64(op->outputs, 1))
        return fail(im->err, "it cannot have %d outputs", node->outputs);
    for (int i = 0; !op->takes_values && i < node->inputs; i++) {
        if (node->in_values[i].kind == VALUE_SEQUENCE)
            return fail(im->err, "its input %d is a sequence, but must be a tensor", i);
        if (!node->in[i] && (i < op->inputs.least || op->inputs.most == VARIADIC))
            return fail(im->err, "its input %d is missing", i);
    }
    return !node->in[0] || has_type(op, node->in[0]->type.elem) ||
           fail(im->err, "it does not take the element type %s", elem_name(node->in[0]->type.elem));
}

int64_t input_room(const OnnxNode *node)
{
    return 1 + max_i64(node->inputs, node->op && node->op->inputs.most != VARIADIC ? node->op->inputs.most : 0);
}

static int64_t output_room(const OnnxNode *node)
{
    return 1 + max_i64(node->outputs, node->op && node->op->outputs != VARIADIC ? node->op->outputs : 0);
}

/* Returns false if an input could not be imported. */
static bool gather_inputs(Importer *im, OnnxNode *node)
{
    node->in = NEW_ARRAY(im->arena, Node *, input_room(node));
    node->in_values = NEW_ARRAY(im->arena, Value, input_room(node));
    node->out = NEW_ARRAY(im->arena, Node *, output_room(node));
    node->out_values = NEW_ARRAY(im->arena, Value, output_room(node));
    bool known = true;
    for (int i = 0; i < input_room(node); i++) {
        const char *name = i < node->inputs ? decode_name(im->decoder, node->proto->input[i]) : "";
        const Value *value = name[0] ? find_value(im, name) : &(const Value){.kind = VALUE_NOTHING};
        if (!value)
            return fail(im->err, "the tensor '%s' is not defined", name);
        node->in_values[i] = *value;
        node->in[i] = value->tensor;
        known &= value->kind != VALUE_UNKNOWN;
    }
    return known;
}

/* An operator fills in either form of an output. */
static bool complete_outputs(Importer *im, const OnnxNode *node)
{
    for (int i = 0; i < node->outputs; i++) {
        if (node->out[i])
            node->out_values[i] = value_of_tensor(node->out[i]);
        node->out[i] = node->out_values[i].tensor;
        if (node->proto->output[i].len && node->out_values[i].kind == VALUE_UNKNOWN)
            return fail(im->err, "its output %d is not supported", i);
    }
    return true;
}

static void bind_outputs(Importer *im, const OnnxNode *node, bool imported)
{
    for (int i = 0; i < node->outputs; i++) {
        if (!imported)
            node->out[i] = NULL;
        if (node->proto->output[i].len)
            bind_value(im, decode_name(im->decoder, node->proto->output[i]),
                       imported ? node->out_values[i] : (Value){0});
    }
}

static void log_values(const Value *values, int count)
{
    for (int i = 0; i < count; i++) {
        fputs(i ? ", " : "", stderr);
        if (values[i].stacked)
            fputs("sequence", stderr);
        else if (values[i].kind == VALUE_SEQUENCE)
            fprintf(stderr, "sequence of %d", values[i].length);
        else
            fputs(values[i].tensor ? type_text(&values[i].tensor->type).text : "-", stderr);
    }
}

static void log_node(const OnnxNode *node)
{
    print_text(stderr, node->name);
    fputs(": ", stderr);
    print_text(stderr, node->op->name);
    fputc('(', stderr);
    log_values(node->in_values, node->inputs);
    fputs(") -> ", stderr);
    log_values(node->out_values, node->outputs);
    fputc('\n', stderr);
}

static bool call_operator(Importer *im, const OnnxNode *node, Outcome *outcome)
{
    Graph *g = im->graph;
    Origin *origin = NEW(im->arena, Origin);
    *origin =
        (Origin){node->name, node->op->name, node->outputs ? decode_name(im->decoder, node->proto->output[0]) : NULL};
    g->origins = (Origins){0};
    PUSH(im->arena, g->origins, origin);

    int first = g->nodes.len;
    int64_t expansion = im->expansion;
    if (!fits_row(im, node) || !(reads_labels(node) ? import_on_labels : call_in_float32)(im, node) ||
        im->err->failed || !check_unread_attributes(node) || !complete_outputs(im, node))
        return false;
    bool has_paid = im->expansion > expansion; /* through the nodes of its bodies */
    if (im->scope->depth && !has_paid && !charge_expansion(im, g->nodes.len - first))
        return false;
    outcome->macs = 0;
    for (int i = first; i < g->nodes.len; i++)
        outcome->macs = sat_add(outcome->macs, dim_max(node_macs(g->nodes.at[i])));
    if (im->options->verbose)
        log_node(node);
    return true;
}

/* Those of the inputs come first. */
static bool has_node_problem(const Importer *im)
{
    return im->problems.len && im->problems.at[im->problems.len - 1]->node;
}

void import_node(Importer *im, const Onnx__NodeProto *proto)
{
    OnnxNode *node = NEW(im->arena, OnnxNode);
    *node = (OnnxNode){.im = im,
                       .proto = proto,
                       .op = find_operator(im, proto),
                       .opset = im->opset,
                       .inputs = (int)proto->n_input,
                       .outputs = (int)proto->n_output};
    node->name = decode_name(im->decoder, proto->name.len || !proto->n_output ? proto->name : proto->output[0]);
    node->attr_use = NEW(im->arena, AttrUse);
    node->attr_use->is_read = NEW_ARRAY(im->arena, bool, proto->n_attribute);
    place_in_call(im, node);
    Outcome *outcome = NEW(im->arena, Outcome);
    *outcome = (Outcome){.node = node, .macs = -1, .unsupported = !node->op};
    *map_slot(&im->outcomes, (const void *)&proto, sizeof(void *)) = outcome;
    int64_t expansion = im->expansion;
    bool is_ready = gather_inputs(im, node) && node->op && !im->err->failed && !im->scope->lists_only;
    bool imported = is_ready && call_operator(im, node, outcome);
    if (im->err->failed)
        record_problem(im, outcome);
    /* If only a size of an input is missing, a branch that looks needed may well be dead once it is known. */
    bool entered_bodies = im->expansion > expansion;
    if (!imported && !entered_bodies && has_node_problem(im))
        list_refusals_within(im, node);
    if (im->err->failed && !outcome->problem)
        record_problem(im, outcome);
    error_clear(im->err);
    bind_outputs(im, node, imported);
}
