/* Imports a ModelProto: its opset, its inputs and its outputs. */
#include "frontend/onnx/importer.h"
#include "ir/support/text.h"

static bool declare_input(Importer *im, const Onnx__ValueInfoProto *info, DeclaredInput *input)
{
    const Onnx__TypeProto__Tensor *type = info->type ? info->type->tensor_type : NULL;
    if (!type)
        return fail(im->err, "it is not a tensor; sequences and optionals are supported only inside a graph");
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

/* An input that is no tensor, or one of strings, cannot be a parameter. Its problem is added to `unfit`. */
static int declare_inputs(Importer *im, const Onnx__GraphProto *graph, DeclaredInput *inputs, Strings *unfit)
{
    Map weights = weight_names(im, im->arena, graph);
    int count = 0;
    for (size_t i = 0; i < graph->n_input; i++) {
        DeclaredInput input = {.name = decode_name(im->decoder, graph->input[i]->name)};
        if (map_get(&weights, input.name))
            continue;
        if (declare_input(im, graph->input[i], &input)) {
            inputs[count++] = input;
            continue;
        }
        PUSH(im->arena, *unfit, arena_printf(im->arena, "input '%s': %s", input.name, im->err->message));
        bind_value(im, input.name, (Value){.kind = VALUE_UNKNOWN});
        error_clear(im->err);
    }
    return count;
}

static bool import_inputs(Importer *im, const Onnx__GraphProto *graph, Strings *unfit)
{
    DeclaredInput *inputs = NEW_ARRAY(im->arena, DeclaredInput, graph->n_input);
    int count = declare_inputs(im, graph, inputs, unfit);
    if (!prepare_inputs(im->graph, inputs, count, im->options))
        return false;
    const char *sizes_note = missing_sizes_note(im->graph, inputs, count, im->options);
    for (int i = 0; i < count; i++) {
        if (find_value(im, inputs[i].name))
            return fail(im->err, "the input '%s' is defined more than once", inputs[i].name);
        Node *input = import_input(im->graph, &inputs[i], im->options);
        bind_value(im, inputs[i].name, im->err->failed ? (Value){.kind = VALUE_UNKNOWN} : value_of_tensor(input));
        if (!im->err->failed)
            continue;
        Outcome *outcome = NEW(im->arena, Outcome);
        record_problem(im, outcome);
        outcome->note = outcome->note ? outcome->note : sizes_note;
    }
    return true;
}

/* Fails on a name from -outputs that no node, weight or input has. */
static bool check_output_name(Importer *im, const Onnx__GraphProto *graph, const char *name)
{
    enum { NEAR = 3 };
    const char *nearest = NULL;
    int least = NEAR + 1;
    for (size_t i = 0; i < graph->n_node && least; i++) {
        for (size_t j = 0; j < graph->node[i]->n_output; j++) {
            const char *other = decode_name(im->decoder, graph->node[i]->output[j]);
            int distance = other[0] ? edit_distance(name, other) : least;
            nearest = distance < least ? other : nearest;
            least = (int)min_i64(least, distance);
        }
    }
    if (least == 0 || find_value(im, name))
        return true;
    Map weights = weight_names(im, im->arena, graph);
    if (map_get(&weights, name))
        return true;
    fail(im->err, "-outputs names the tensor '%s', which the model does not have", name);
    return nearest ? fail_note(im->err, "did you mean '%s'?", nearest)
                   : fail_note(im->err, "-analyze, without -outputs, lists its tensors");
}

static bool follows_from_positions(Arena *arena, Dim size)
{
    Symbols named = {0};
    dim_collect_symbols(size, arena, &named);
    bool follows = named.len > 0;
    EACH (const Symbol, symbol, named)
        follows &= symbol->is_position;
    return follows;
}

/* concat(x[:p], row, x[p + 1:]) has a fixed size wherever p is on the axis. So where only positions make a size vary,
 * one that the model declares is taken, and the run checks it. Others are not: exporters declare what they happened to
 * see. */
static Node *as_declared(Importer *im, Node *x, const Onnx__ValueInfoProto *declared)
{
    const Onnx__TypeProto__Tensor *type = declared && declared->type ? declared->type->tensor_type : NULL;
    if (!type || !type->shape || type->shape->n_dim != (size_t)x->type.rank || im->options->shapes.len)
        return x;
    for (int axis = 0; axis < x->type.rank; axis++)
        if (type->shape->dim[axis]->dim_value > 0 && follows_from_positions(im->arena, dim_of(x, axis)))
            x = op_assume_size(im->graph, x, axis, DIM(type->shape->dim[axis]->dim_value));
    return x;
}

static void import_output(Importer *im, const char *name, const Onnx__ValueInfoProto *declared)
{
    const Value *value = find_value(im, name);
    if (value->tensor)
        graph_output(im->graph, name, as_declared(im, value->tensor, declared));
    if (value->labels)
        im->graph->output_labels.at[im->graph->outputs.len - 1] = *value->labels;
    if (value->tensor || value->kind == VALUE_UNKNOWN)
        return;
    fail(im->err, "output '%s' is not a tensor; sequences and optionals are supported only inside a graph", name);
    Outcome *outcome = NEW(im->arena, Outcome);
    outcome->unsupported = true;
    record_problem(im, outcome);
}

static bool import_main_graph(Importer *im, const Onnx__GraphProto *graph)
{
    Strings unfit_inputs = {0};
    if (!import_inputs(im, graph, &unfit_inputs))
        return false;
    Strings outputs = im->options->outputs;
    EACH (const char, name, outputs)
        if (!check_output_name(im, graph, name))
            return false;
    for (size_t i = 0; !im->options->outputs.len && i < graph->n_output; i++)
        PUSH(im->arena, outputs, decode_name(im->decoder, graph->output[i]->name));
    if (!outputs.len)
        return fail(im->err, "the graph has no outputs");
    bool walked = import_nodes(im, graph, outputs);
    if (im->err->failed)
        record_problem(im, NEW(im->arena, Outcome));
    for (int i = 0; walked && i < outputs.len; i++)
        import_output(im, outputs.at[i], im->options->outputs.len ? NULL : graph->output[i]);
    /* -outputs may have cut off all that reads them. */
    bool is_cut_off = im->options->outputs.len && im->graph->outputs.len == outputs.len;
    for (int i = 0; !is_cut_off && i < unfit_inputs.len; i++) {
        fail(im->err, "%s", unfit_inputs.at[i]);
        record_problem(im, NEW(im->arena, Outcome));
    }
    assert(im->problems.len || im->graph->outputs.len == outputs.len);
    return !im->problems.len || report_problems(im, graph, outputs);
}

/* Opsets came with IR version 3. Exporters write them after the graph, so a file that is cut short may lack them. */
static bool read_model_opset(Importer *im, const Onnx__ModelProto *model)
{
    if (!model->n_opset_import && model->ir_version >= 3)
        return fail(im->err, "it names no opset; the file may be truncated");
    im->opset = model->n_opset_import ? 0 : 1;
    return read_opset(im, model->opset_import, model->n_opset_import);
}

static const Onnx__ModelProto *decode_model(Decoder *d, const Blob *file)
{
    const Onnx__ModelProto *model = decode_message(d, &onnx__model_proto__descriptor, file->data, file->size);
    blob_page_out(file);
    if (model && model->graph)
        return model;
    if (d->budget >= 0) {
        error_clear(d->err);
        check_not_other_format(file, d->err);
    }
    fail(d->err, model ? "it is not an ONNX model: it has no graph" : "it is not a valid ONNX or TFLite model");
    return NULL;
}

bool import_onnx(Graph *g, const Blob *file, const char *path, const ImportOptions *options)
{
    Arena *arena = g->arena;
    Scope scope = {.values = {.arena = arena}};
    Importer im = {.graph = g,
                   .arena = arena,
                   .err = g->err,
                   .decoder = decoder_new(arena, path, file->size, g->err),
                   .options = options,
                   .scope = &scope};
    im.ops = im.outcomes = im.functions = im.free_names = im.unrounded = (Map){.arena = arena};
    im.decoder->follow_links = options->follow_links;
    im.decoder->data_files = options->data_files;
    OnnxOps ops = onnx_operators(arena);
    EACH (const OnnxOp, op, ops)
        map_put(&im.ops, op->name, (OnnxOp *)op);

    const Onnx__ModelProto *model = decode_model(im.decoder, file);
    if (!model)
        return false;
    bool ok = read_model_opset(&im, model) && index_functions(&im, model) && import_main_graph(&im, model->graph);
    if (options->listing)
        list_onnx_model(&im, model, file);
    return ok;
}
