/* Describes an ONNX model for the reports: the file gives the structure, and the import gives the types. */
#include "frontend/listing.h"
#include "frontend/onnx/importer.h"

enum { LOCATION_EXTERNAL = 1 };

/* One graph while it is listed. */
typedef struct Lister {
    Importer *im;
    Listing *listing;
    ListedGraph *graph;
    struct Lister *outer;
    int depth;
    Map tensors; /* ListedTensor by name */
    Map *listed; /* the Outcomes that belong to a listed node */
} Lister;

static ListedTensor *own_tensor(Lister *l, const char *name)
{
    ListedTensor *tensor = map_get(&l->tensors, name);
    if (tensor)
        return tensor;
    tensor = NEW(l->im->arena, ListedTensor);
    *tensor = (ListedTensor){.number = l->graph->tensors.len, .name = name};
    PUSH(l->im->arena, l->graph->tensors, tensor);
    map_put(&l->tensors, name, tensor);
    return tensor;
}

static ListedTensor *visible_tensor(Lister *l, const char *name)
{
    for (const Lister *scope = l; scope; scope = scope->outer)
        if (map_get(&scope->tensors, name))
            return map_get(&scope->tensors, name);
    return own_tensor(l, name);
}

static void take_node(const Lister *l, ListedTensor *tensor, Node *node)
{
    if (!tensor || !node)
        return;
    tensor->elem_name = elem_name(node->type.elem);
    list_shape(l->im->arena, tensor, shape_of(node));
    tensor->node = l->outer ? NULL : node;
    /* A value inside a loop is that of one iteration only. */
    if (node->value.blob && node->value.blob->data && !l->outer)
        tensor->value = node->value;
}

static void take_declaration(ListedTensor *tensor, const Onnx__TypeProto *declared, bool with_shape)
{
    const Onnx__TypeProto__Tensor *type = declared ? declared->tensor_type : NULL;
    Elem elem = F32;
    if (type && elem_from_onnx(type->elem_type, &elem))
        tensor->elem_name = elem_name(elem);
    tensor->has_shape = with_shape && type && type->shape && type->shape->n_dim <= MAX_RANK;
    for (size_t i = 0; tensor->has_shape && i < type->shape->n_dim; i++) {
        const Onnx__TensorShapeProto__Dimension *dim = type->shape->dim[i];
        tensor->symbols[i] = dim->dim_param && dim->dim_param[0] ? dim->dim_param : NULL;
        ints_push(&tensor->shape, dim->has_dim_value ? dim->dim_value : -1);
    }
}

static int64_t varint_size(uint64_t value)
{
    int64_t size = 1;
    for (; value >= 0x80; value >>= 7)
        size++;
    return size;
}

/* What the values take in the file, where integer lists have a varying length. */
static int64_t encoded_size(const Onnx__TensorProto *proto)
{
    int64_t size = (int64_t)(proto->raw_data.len + 4 * proto->n_float_data + 8 * proto->n_double_data);
    for (size_t i = 0; i < proto->n_int32_data; i++)
        size += varint_size((uint64_t)(int64_t)proto->int32_data[i]);
    for (size_t i = 0; i < proto->n_int64_data; i++)
        size += varint_size((uint64_t)proto->int64_data[i]);
    for (size_t i = 0; i < proto->n_uint64_data; i++)
        size += varint_size(proto->uint64_data[i]);
    return size;
}

/* Adds a tensor to the file's sizes. Returns its value, with a NULL blob if that cannot be read. */
static Tensor count_data(const Lister *l, const Onnx__TensorProto *proto)
{
    Tensor value = {0};
    if (!proto)
        return value;
    if (!decode_tensor(l->im->decoder, proto, &value) || !value.blob->data)
        value.blob = NULL;
    error_clear(l->im->decoder->err);
    const Blob *blob = value.blob;
    l->listing->data_bytes += encoded_size(proto);
    if (proto->data_location == LOCATION_EXTERNAL)
        l->listing->external_bytes += blob ? (int64_t)blob->size : 0;
    else if (blob && blob->size && !blob->data[0] && memcmp(blob->data, blob->data + 1, blob->size - 1) == 0)
        l->listing->zero_bytes += encoded_size(proto);
    return value;
}

static void count_sparse_data(const Lister *l, const Onnx__SparseTensorProto *proto)
{
    count_data(l, proto ? proto->values : NULL);
    count_data(l, proto ? proto->indices : NULL);
}

static void take_stored(const Lister *l, ListedTensor *tensor, const Onnx__TensorProto *proto)
{
    Elem elem = F32;
    tensor->is_stored = true;
    tensor->value = count_data(l, proto);
    tensor->elem_name = elem_from_onnx(proto->data_type, &elem) ? elem_name(elem) : NULL;
    tensor->has_shape = proto->n_dims <= MAX_RANK;
    tensor->shape = (Ints){0};
    for (size_t i = 0; tensor->has_shape && i < proto->n_dims; i++)
        ints_push(&tensor->shape, proto->dims[i]);
}

static ListedGraph *list_graph(Lister *outer, const Onnx__GraphProto *proto);

static void list_attributes(Lister *l, ListedOp *op, const Onnx__NodeProto *proto)
{
    ListedTensor *constant = streq(op->op_type, "Constant") && op->outputs.len ? op->outputs.at[0] : NULL;
    if (constant)
        constant->is_stored = true;
    for (size_t i = 0; i < proto->n_attribute; i++) {
        const Onnx__AttributeProto *attribute = proto->attribute[i];
        if (constant && attribute->t)
            take_stored(l, constant, attribute->t);
        else
            count_data(l, attribute->t);
        count_sparse_data(l, attribute->sparse_tensor);
        const Onnx__GraphProto *body =
            attribute->g.len && l->depth < MAX_NESTING ? decode_subgraph(l->im->decoder, attribute) : NULL;
        ListedGraph *subgraph = body ? list_graph(l, body) : NULL;
        if (subgraph)
            PUSH(l->im->arena, op->subgraphs, subgraph);
    }
}

static ListedOp *op_new(Importer *im, const Onnx__NodeProto *proto, const Outcome *outcome)
{
    ListedOp *op = NEW(im->arena, ListedOp);
    op->macs = outcome ? outcome->macs : -1;
    op->problem = outcome ? outcome->problem : NULL;
    op->note = outcome ? outcome->note : NULL;
    op->name = decode_name(im->decoder, proto->name.len || !proto->n_output ? proto->name : proto->output[0]);
    op->op_type = proto->op_type ? proto->op_type : "";
    return op;
}

static ListedTensors list_operands(Lister *l, const ProtobufCBinaryData *names, size_t count, Node *const *nodes)
{
    ListedTensors tensors = {0};
    for (size_t i = 0; i < count; i++) {
        ListedTensor *tensor = names[i].len ? visible_tensor(l, decode_name(l->im->decoder, names[i])) : NULL;
        bool is_own = tensor && map_get(&l->tensors, tensor->name) == tensor;
        take_node(l, tensor, nodes && is_own ? nodes[i] : NULL);
        PUSH(l->im->arena, tensors, tensor);
    }
    return tensors;
}

static void list_node(Lister *l, const Onnx__NodeProto *proto)
{
    Importer *im = l->im;
    Outcome *outcome = map_find(&im->outcomes, (const void *)&proto, sizeof(void *));
    *map_slot(l->listed, (const void *)&outcome, sizeof(void *)) = outcome;
    ListedOp *op = op_new(im, proto, outcome);
    op->inputs = list_operands(l, proto->input, proto->n_input, outcome ? outcome->node->in : NULL);
    op->outputs = list_operands(l, proto->output, proto->n_output, outcome && !op->problem ? outcome->node->out : NULL);
    list_attributes(l, op, proto);
    PUSH(im->arena, l->graph->ops, op);
}

/* Tensors are numbered as inputs, weights and then results. A weight that is also declared an input is not one. */
static void list_tensors(Lister *l, const Onnx__GraphProto *proto)
{
    Importer *im = l->im;
    for (size_t i = 0; i < proto->n_input; i++) {
        ListedTensor *input = own_tensor(l, decode_name(im->decoder, proto->input[i]->name));
        if (!input->has_shape)
            take_declaration(input, proto->input[i]->type, true);
    }
    int declared = l->graph->tensors.len;
    for (size_t i = 0; i < proto->n_initializer; i++)
        take_stored(l, own_tensor(l, decode_name(im->decoder, proto->initializer[i]->name)), proto->initializer[i]);
    for (size_t i = 0; i < proto->n_sparse_initializer; i++) {
        const Onnx__SparseTensorProto *sparse = proto->sparse_initializer[i];
        count_sparse_data(l, sparse);
        if (sparse->values)
            own_tensor(l, decode_name(im->decoder, sparse->values->name))->is_stored = true;
    }
    for (int i = 0; i < declared; i++)
        if (!l->graph->tensors.at[i]->is_stored)
            PUSH(im->arena, l->graph->inputs, l->graph->tensors.at[i]);
    for (size_t i = 0; i < proto->n_node; i++)
        for (size_t j = 0; j < proto->node[i]->n_output; j++)
            if (proto->node[i]->output[j].len)
                own_tensor(l, decode_name(im->decoder, proto->node[i]->output[j]));
    for (int i = 0; !l->outer && i < l->graph->tensors.len; i++)
        take_node(l, l->graph->tensors.at[i], lookup_value(im, l->graph->tensors.at[i]->name));
}

/* The declared type stands in where inference did not get that far, unless the user has changed an input's shape. */
static void list_outputs(Lister *l, const Onnx__GraphProto *proto)
{
    const ImportOptions *options = l->im->options;
    bool chosen = !l->outer && options->outputs.len;
    for (int i = 0; i < (chosen ? options->outputs.len : (int)proto->n_output); i++) {
        ListedTensor *output =
            visible_tensor(l, chosen ? options->outputs.at[i] : decode_name(l->im->decoder, proto->output[i]->name));
        if (!chosen && !output->has_shape)
            take_declaration(output, proto->output[i]->type, !options->shapes.len);
        PUSH(l->im->arena, l->graph->outputs, output);
    }
}

/* `outer` has no graph if this is the main one. */
static ListedGraph *list_graph(Lister *outer, const Onnx__GraphProto *proto)
{
    Arena *arena = outer->im->arena;
    Lister l = *outer;
    l.outer = outer->graph ? outer : NULL;
    l.depth++;
    l.tensors = (Map){.arena = arena};
    l.graph = NEW(arena, ListedGraph);
    *l.graph = (ListedGraph){.number = l.listing->graphs.len, .name = proto->name ? proto->name : ""};
    PUSH(arena, l.listing->graphs, l.graph);
    list_tensors(&l, proto);
    for (size_t i = 0; i < proto->n_node; i++)
        list_node(&l, proto->node[i]);
    list_outputs(&l, proto);
    return l.graph;
}

static void list_header(Importer *im, const Onnx__ModelProto *model, Listing *listing)
{
    Arena *arena = im->arena;
    listing->format = arena_printf(arena, "ONNX, IR version %" PRId64, model->ir_version);
    const char *version = model->producer_version ? model->producer_version : "";
    if (model->producer_name && model->producer_name[0])
        listing->producer = arena_printf(arena, "%s%s%s", model->producer_name, version[0] ? " " : "", version);
    for (size_t i = 0; i < model->n_opset_import; i++) {
        const char *domain = model->opset_import[i]->domain;
        PUSH(arena, listing->opsets,
             arena_printf(arena, "%s %" PRId64, domain && domain[0] ? domain : "ai.onnx",
                          model->opset_import[i]->version));
    }
}

void list_onnx_model(Importer *im, const Onnx__ModelProto *model, const Blob *file)
{
    Listing *listing = im->options->listing;
    *listing = (Listing){.file_bytes = (int64_t)file->size};
    list_header(im, model, listing);

    /* What cannot be decoded is left unknown. If the model needs it, the import has said so. */
    Error ignored = {0};
    Error *err = im->decoder->err;
    im->decoder->err = &ignored;
    Map listed = {.arena = im->arena};
    Lister root = {im, listing, .listed = &listed};
    list_graph(&root, model->graph);
    for (size_t i = 0; i < model->n_functions; i++)
        for (size_t j = 0; j < model->functions[i]->n_node; j++)
            for (size_t k = 0; k < model->functions[i]->node[j]->n_attribute; k++)
                count_data(&root, model->functions[i]->node[j]->attribute[k]->t);
    im->decoder->err = err;

    EACH (const Outcome, outcome, im->problems)
        if (!map_find(&listed, (const void *)&outcome, sizeof(void *)))
            PUSH(im->arena, listing->problems, listed_problem(im->arena, outcome));
}
