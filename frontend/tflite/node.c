/* Imports one operator: checks it against its row, and calls the row's function in the row's arithmetic. */
#include "frontend/tflite/importer.h"
#include "ir/support/text.h"

static const TfliteOp *find_row(const TfliteOperator *source, Error *err)
{
    const TfliteOp *op = find_tflite_op(source);
    if (op)
        return op;
    if (source->is_custom && strncmp(source->type, "Flex", strlen("Flex")) == 0)
        fail(err, "Flex operators, which call TensorFlow itself, are not supported; convert without SELECT_TF_OPS");
    fail(err, source->is_custom ? "this custom operator is not supported" : "this operator is not supported");
    return NULL;
}

static bool load_weight(Graph *g, TfliteTensor *tensor)
{
    if (tensor->is_variable)
        return fail(g->err, "variables of this kind are supported only as the state of one recurrent operator");
    if (!check_type(&tensor->type, g->err))
        return false;
    if (!tensor->data && type_fixed_count(&tensor->type))
        return fail(g->err, "it has no data, and no earlier operator computes it");
    Tensor value = tensor->data ? (Tensor){tensor->type, tensor->data} : tensor_new(g->arena, tensor->type);
    size_t size = (size_t)type_bytes(&tensor->type);
    if (value.blob->size < size)
        return fail(g->err, "%s needs %zu bytes of data, but has %zu", type_text(&tensor->type).text, size,
                    value.blob->size);
    value.blob = blob_slice(g->arena, value.blob, 0, size);
    tensor->node = graph_constant(g, tensor->name, value);
    return true;
}

Node *tensor_value(Graph *g, TfliteTensor *tensor)
{
    if (tensor->is_defined || tensor->node || g->err->failed)
        return tensor->node;
    if (tensor->problem ? !fail(g->err, "%s", tensor->problem) : !load_weight(g, tensor))
        fail_within(g->err, "tensor '%s'", tensor->name);
    return tensor->node;
}

static bool has_bit(uint64_t bits, int place)
{
    return place < 64 && bits >> place & 1;
}

static bool fits_row(const TfliteNode *node, Error *err)
{
    const TfliteOp *op = node->op;
    if (node->inputs.len < op->inputs.least || node->inputs.len > op->inputs.most)
        return fail(err, "it cannot have %d inputs", node->inputs.len);
    if (node->outputs.len != !op->gives_nothing && !(op->splits && node->outputs.len))
        return fail(err, "it cannot have %d outputs", node->outputs.len);
    for (int i = 0; i < (op->inputs.most == ANY_NUMBER ? node->inputs.len : op->inputs.least); i++)
        if (!node->inputs.at[i] && !has_bit(op->optional, i))
            return fail(err, "its input %d is missing", i);
    EACH (const TfliteTensor, output, node->outputs)
        if (output->problem)
            return fail(err, "tensor '%s': %s", output->name, output->problem);
    return true;
}

/* A variable that two operators share carries values from one to the other. */
static bool is_own_state(const TfliteNode *node, int input)
{
    const TfliteTensor *tensor = node->inputs.at[input];
    return tensor && tensor->is_variable && !tensor->data && tensor->readers == 1 && has_bit(node->op->states, input);
}

/* Returns false if an input could not be imported. */
static bool gather_inputs(Graph *g, TfliteNode *node)
{
    int most = node->op->inputs.most;
    node->in = NEW_ARRAY(g->arena, Node *, most == ANY_NUMBER ? node->inputs.len : most);
    node->out = NEW_ARRAY(g->arena, Node *, node->outputs.len);
    bool known = true;
    for (int i = 0; i < node->inputs.len; i++) {
        if (is_own_state(node, i))
            continue;
        node->in[i] = node->inputs.at[i] ? tensor_value(g, node->inputs.at[i]) : NULL;
        known &= node->in[i] || !node->inputs.at[i];
    }
    return known && !g->err->failed;
}

/* The function sees an output that is not quantised, so that it applies a fused activation to the floats. */
void import_via_float(Graph *g, const TfliteNode *node)
{
    TfliteTensor *output = node->outputs.at[0];
    TfliteTensor plain = {.name = output->name, .type = {.elem = is_quantized(output) ? F32 : output->type.elem}};
    TfliteNode real = *node;
    real.outputs.at = (TfliteTensor *[]){&plain};
    for (int i = 0; i < node->inputs.len; i++)
        node->in[i] = node->in[i] ? real_input(g, node, i) : NULL;
    if (!g->err->failed)
        node->op->import(g, &real);
    if (!g->err->failed && is_quantized(output))
        node->out[0] = quantize_as(g, node->out[0], output);
}

static void import_by_table(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    quantization_of(g, node->inputs.at[0]);
    if (g->err->failed)
        return;
    node->in[0] = op_all_values(g, node->inputs.at[0]->type.elem);
    import_via_float(g, node);
    if (!g->err->failed)
        node->out[0] = op_lookup(g, x, node->out[0]);
}

static void call_function(Graph *g, const TfliteNode *node)
{
    const TfliteOp *op = node->op;
    Arithmetic arithmetic = node->inputs.len && is_quantized(node->inputs.at[op->data]) ? op->arithmetic : AS_STORED;
    bool is_int16 = arithmetic != AS_STORED && node->inputs.at[op->data]->type.elem == I16;
    if (is_int16 && op->import_int16) {
        op->import_int16(g, node);
        return;
    }
    if (arithmetic == BY_TABLE && !is_byte(node->inputs.at[0]->type.elem))
        arithmetic = VIA_FLOAT;
    switch (arithmetic) {
    case AS_STORED: op->import(g, node); break;
    case FIXED_POINT: op->import_fixed(g, node); break;
    case BY_TABLE: import_by_table(g, node); break;
    case VIA_FLOAT: import_via_float(g, node); break;
    }
}

static void bind_outputs(Graph *g, const TfliteNode *node)
{
    for (int i = 0; i < node->outputs.len && !g->err->failed; i++) {
        const TfliteTensor *output = node->outputs.at[i];
        if (node->out[i]->type.elem != output->type.elem)
            fail(g->err, "it gives %s, but the model has '%s' as %s", elem_name(node->out[i]->type.elem), output->name,
                 output->type_name);
    }
    for (int i = 0; i < node->outputs.len && !g->err->failed; i++) {
        TfliteTensor *output = node->outputs.at[i];
        output->node =
            output->scales.len == 1 ? node_annotate(node->out[i], tensor_quantization(output)) : node->out[i];
    }
}

static void log_types(TfliteTensors tensors)
{
    for (int i = 0; i < tensors.len; i++) {
        const Node *value = tensors.at[i] ? tensors.at[i]->node : NULL;
        fprintf(stderr, "%s%s", i ? ", " : "", value ? type_text(&value->type).text : "-");
    }
}

static void log_operator(const TfliteOperator *source)
{
    print_text(stderr, source->name);
    fprintf(stderr, ": %s(", source->type);
    log_types(source->inputs);
    fputs(") -> ", stderr);
    log_types(source->outputs);
    fputc('\n', stderr);
}

/* Only what may be in a loop has lists to write to. */
static bool writes_list(const Import *im, const TfliteOperator *source)
{
    return im->g->parent && list_write_operands(im->g->arena, source).len;
}

TfliteTensors operands_of(const Import *im, const TfliteOperator *source)
{
    return writes_list(im, source) ? list_write_operands(im->g->arena, source) : source->inputs;
}

void import_operator(Import *im, TfliteOperator *source)
{
    Graph *g = im->g;
    TfliteNode node = {.op = writes_list(im, source) ? &tflite_list_write : find_row(source, g->err),
                       .import = im->options,
                       .model = im,
                       .source = source,
                       .options = source->options,
                       .inputs = operands_of(im, source),
                       .outputs = source->outputs};
    if (!node.op || !fits_row(&node, g->err) || !check_options_known(source, g->err) || !gather_inputs(g, &node))
        return;
    if (source->options_kind != node.op->options)
        node.options.start = 0;
    Origin *origin = NEW(g->arena, Origin);
    *origin = (Origin){.name = source->name, .op_type = source->type};
    g->origins = (Origins){0};
    PUSH(g->arena, g->origins, origin);

    int first = g->nodes.len;
    call_function(g, &node);
    bind_outputs(g, &node);
    /* The largest product: an integer layer may add smaller ones for its zero points. Subgraphs count their own. */
    for (int i = source->subgraphs.len ? g->nodes.len : first; !g->err->failed && i <= g->nodes.len; i++)
        source->macs = max_i64(source->macs, i < g->nodes.len ? dim_max(node_macs(g->nodes.at[i])) : 0);
    if (im->options->verbose)
        log_operator(source);
}
