/* Imports a ModelProto: its opset, its inputs and its outputs. */
#include "frontend/onnx/importer.h"
#include "ir/support/text.h"

static bool read_opset(Importer *im, const Onnx__ModelProto *model)
{
    int64_t version = 1;
    for (size_t i = 0; i < model->n_opset_import; i++) {
        const char *domain = model->opset_import[i]->domain;
        if (!domain || !domain[0] || streq(domain, "ai.onnx"))
            version = model->opset_import[i]->version;
    }
    if (version < 1 || version > NEWEST_OPSET) {
        fail(im->err, "opset %" PRId64 " is not supported; the newest is %d", version, NEWEST_OPSET);
        return fail_note(im->err, "export the model at an older opset");
    }
    im->opset = (int)version;
    return true;
}

static bool declare_input(Importer *im, const Onnx__ValueInfoProto *info, DeclaredInput *input)
{
    const Onnx__TypeProto__Tensor *type = info->type ? info->type->tensor_type : NULL;
    if (!type)
        return fail(im->err, "it is not a tensor");
    input->has_shape = type->shape != NULL;
    if (type->shape && type->shape->n_dim > MAX_RANK)
        return fail(im->err, "its rank of %zu is past the limit of %d", type->shape->n_dim, MAX_RANK);
    for (size_t i = 0; type->shape && i < type->shape->n_dim; i++) {
        const Onnx__TensorShapeProto__Dimension *dim = type->shape->dim[i];
        input->symbols[i] = dim->dim_param && dim->dim_param[0] ? dim->dim_param : NULL;
        ints_push(&input->shape, dim->has_dim_value ? dim->dim_value : -1);
    }
    return decode_elem(type->elem_type, &input->elem, im->err);
}

static bool import_inputs(Importer *im, const Onnx__GraphProto *graph)
{
    Map weights = {.arena = im->arena};
    for (size_t i = 0; i < graph->n_initializer; i++)
        map_put(&weights, decode_name(im->decoder, graph->initializer[i]->name), graph->initializer[i]);
    DeclaredInput *inputs = NEW_ARRAY(im->arena, DeclaredInput, graph->n_input);
    int count = 0;
    for (size_t i = 0; i < graph->n_input; i++) {
        inputs[count].name = decode_name(im->decoder, graph->input[i]->name);
        if (!map_get(&weights, inputs[count].name) && !declare_input(im, graph->input[i], &inputs[count++]))
            return fail_within(im->err, "input '%s'", inputs[count - 1].name);
    }
    if (!check_bindings(inputs, count, im->options, im->err))
        return false;
    for (int i = 0; i < count; i++) {
        Node *input = import_input(im->graph, &inputs[i], im->options);
        if (im->err->failed)
            record_problem(im, NEW(im->arena, Outcome));
        else
            map_put(&im->scope->values, inputs[i].name, input);
    }
    return true;
}

static bool report_problems(Importer *im)
{
    enum { MOST_LISTED = 20 };
    Capture capture;
    FILE *out = capture_begin(&capture);
    if (im->problems.len > 1)
        fprintf(out, "there are %d problems:", im->problems.len);
    for (int i = 0; i < im->problems.len && i < MOST_LISTED; i++) {
        const Outcome *outcome = im->problems.at[i];
        const OnnxNode *node = outcome->node;
        fputs(im->problems.len > 1 ? "\n  " : "", out);
        if (node)
            fprintf(out, "node '%s' (%s): ", node->name, node->proto->op_type ? node->proto->op_type : "");
        fputs(outcome->problem, out);
        if (outcome->note)
            fail_note(im->err, "%s", outcome->note);
    }
    return fail(im->err, "%s", capture_end(&capture, im->arena));
}

static bool import_main_graph(Importer *im, const Onnx__GraphProto *graph)
{
    Strings outputs = im->options->outputs;
    for (size_t i = 0; !im->options->outputs.len && i < graph->n_output; i++)
        PUSH(im->arena, outputs, decode_name(im->decoder, graph->output[i]->name));
    if (!outputs.len)
        return fail(im->err, "the graph has no outputs");
    if (!import_inputs(im, graph) || !import_nodes(im, graph, outputs))
        return false;
    if (im->problems.len)
        return report_problems(im);
    EACH (const char, name, outputs)
        graph_output(im->graph, name, lookup_value(im, name));
    return true;
}

bool import_onnx(Graph *g, const Blob *file, const char *path, const ImportOptions *options)
{
    Arena *arena = g->arena;
    Scope scope = {.values = {.arena = arena}};
    Importer im = {g,
                   arena,
                   g->err,
                   decoder_new(arena, path, file->size, g->err),
                   options,
                   &scope,
                   .ops = {.arena = arena},
                   .outcomes = {.arena = arena}};
    im.decoder->follow_links = options->follow_links;
    OnnxOps ops = onnx_operators(arena);
    EACH (const OnnxOp, op, ops)
        map_put(&im.ops, op->name, (OnnxOp *)op);

    const Onnx__ModelProto *model = decode_message(im.decoder, &onnx__model_proto__descriptor, file->data, file->size);
    blob_page_out(file);
    if (!model || !model->graph)
        return fail(g->err, "it has no graph");
    bool ok = read_opset(&im, model) && import_main_graph(&im, model->graph);
    if (options->listing)
        list_onnx_model(&im, model, file);
    return ok;
}
