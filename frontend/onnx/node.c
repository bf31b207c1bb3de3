/* Imports one node: checks it against its operator's row, and calls the row's function. */
#include "frontend/onnx/importer.h"
#include "ir/support/text.h"

static const OnnxOp *find_operator(Importer *im, const Onnx__NodeProto *proto)
{
    const OnnxOp *op = map_get(&im->ops, proto->op_type ? proto->op_type : "");
    if (proto->domain && proto->domain[0] && !streq(proto->domain, "ai.onnx"))
        fail(im->err, "operators of the domain '%s' are not supported", proto->domain);
    else if (!op)
        fail(im->err, "this operator is not supported");
    else if (!op->import)
        fail(im->err, "this operator is not supported: %s", op->limit);
    else if (im->opset < op->since)
        fail(im->err, "this operator is supported from opset %d, but the model has opset %d", op->since, im->opset);
    else
        return op;
    fail_note(im->err, "compile the part of the graph before it with -outputs, or see -list-ops");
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
        return fail(im->err, "it has %d inputs, but takes %s %d", node->inputs,
                    node->inputs < op->inputs.least ? "at least" : "at most",
                    node->inputs < op->inputs.least ? op->inputs.least : op->inputs.most);
    if (node->outputs < 1 || node->outputs > max_i64(op->outputs, 1))
        return fail(im->err, "it cannot have %d outputs", node->outputs);
    for (int i = 0; i < (op->inputs.most == VARIADIC ? node->inputs : op->inputs.least); i++)
        if (!node->in[i])
            return fail(im->err, "its input %d is missing", i);
    return !node->in[0] || has_type(op, node->in[0]->type.elem) ||
           fail(im->err, "it does not take the element type %s", elem_name(node->in[0]->type.elem));
}

static int64_t input_room(const OnnxNode *node)
{
    return 1 + max_i64(node->inputs, node->op && node->op->inputs.most != VARIADIC ? node->op->inputs.most : 0);
}

/* Returns false if an input could not be imported. */
static bool gather_inputs(Importer *im, OnnxNode *node)
{
    const OnnxOp *op = node->op;
    bool known = true;
    node->in = NEW_ARRAY(im->arena, Node *, input_room(node));
    node->out =
        NEW_ARRAY(im->arena, Node *, 1 + max_i64(node->outputs, op && op->outputs != VARIADIC ? op->outputs : 0));
    for (int i = 0; i < node->inputs; i++) {
        const char *name = decode_name(im->decoder, node->proto->input[i]);
        node->in[i] = name[0] ? lookup_value(im, name) : NULL;
        known &= node->in[i] || !name[0];
    }
    return known;
}

static void bind_outputs(Importer *im, const OnnxNode *node)
{
    for (int i = 0; i < node->outputs; i++)
        if (node->proto->output[i].len && !node->out[i])
            fail(im->err, "its output %d is not supported", i);
    for (int i = 0; i < node->outputs; i++) {
        if (im->err->failed)
            node->out[i] = NULL;
        else if (node->proto->output[i].len)
            map_put(&im->scope->values, decode_name(im->decoder, node->proto->output[i]), node->out[i]);
    }
}

static void log_types(Node *const *values, int count)
{
    for (int i = 0; i < count; i++)
        fprintf(stderr, "%s%s", i ? ", " : "", values[i] ? type_text(&values[i]->type).text : "-");
}

static void log_node(const OnnxNode *node)
{
    print_text(stderr, node->name);
    fprintf(stderr, ": %s(", node->op->name);
    log_types(node->in, node->inputs);
    fputs(") -> ", stderr);
    log_types(node->out, node->outputs);
    fputc('\n', stderr);
}

void record_problem(Importer *im, Outcome *outcome)
{
    outcome->problem = arena_printf(im->arena, "%s", im->err->message);
    outcome->note = im->err->note[0] ? arena_printf(im->arena, "%s", im->err->note) : NULL;
    PUSH(im->arena, im->problems, outcome);
    error_clear(im->err);
}

static void call_widened(Importer *im, const OnnxNode *node)
{
    Elem elem = node->in[0]->type.elem;
    Elem compute = elem_info(elem)->compute;
    OnnxNode wide = *node;
    wide.in = NEW_ARRAY(im->arena, Node *, input_room(node));
    for (int i = 0; i < node->inputs; i++)
        wide.in[i] =
            node->in[i] && node->in[i]->type.elem == elem ? op_cast(im->graph, node->in[i], compute) : node->in[i];
    node->op->import(im, &wide);
    for (int i = 0; i < node->outputs; i++)
        if (node->out[i] && node->out[i]->type.elem == compute)
            node->out[i] = op_cast(im->graph, node->out[i], elem);
}

static void call_operator(Importer *im, const OnnxNode *node, Outcome *outcome)
{
    Graph *g = im->graph;
    Origin *origin = NEW(im->arena, Origin);
    *origin = (Origin){node->name, node->op->name};
    g->origins = (Origins){0};
    PUSH(im->arena, g->origins, origin);

    int first = g->nodes.len;
    bool fits = fits_row(im, node);
    if (fits && node->op->widens)
        call_widened(im, node);
    else if (fits)
        node->op->import(im, node);
    bind_outputs(im, node);
    outcome->macs = im->err->failed ? -1 : 0;
    for (int i = first; !im->err->failed && i < g->nodes.len; i++)
        outcome->macs = sat_add(outcome->macs, node_macs(g->nodes.at[i]));
    if (im->options->verbose)
        log_node(node);
}

void import_node(Importer *im, const Onnx__NodeProto *proto)
{
    OnnxNode *node = NEW(im->arena, OnnxNode);
    *node = (OnnxNode){im,
                       proto,
                       find_operator(im, proto),
                       .opset = im->opset,
                       .inputs = (int)proto->n_input,
                       .outputs = (int)proto->n_output};
    node->name = decode_name(im->decoder, proto->name.len || !proto->n_output ? proto->name : proto->output[0]);
    Outcome *outcome = NEW(im->arena, Outcome);
    *outcome = (Outcome){.node = node, .macs = -1};
    *map_slot(&im->outcomes, (const void *)&proto, sizeof(void *)) = outcome;
    if (gather_inputs(im, node) && node->op)
        call_operator(im, node, outcome);
    if (im->err->failed)
        record_problem(im, outcome);
}
