/* Describes a TFLite model for the reports. */
#include "frontend/tflite/importer.h"

/* What the import found goes before what the file says, since the inputs may have been given other shapes. */
static ListedTensor *list_tensor(Arena *arena, const TfliteTensor *tensor, bool is_main)
{
    ListedTensor *listed = NEW(arena, ListedTensor);
    *listed = (ListedTensor){.number = tensor->number,
                             .name = tensor->name,
                             .elem_name = tensor->type_name,
                             .has_shape = true,
                             .shape = tensor->signature,
                             .quantization = tensor_quantization(tensor),
                             .is_stored = tensor->data != NULL,
                             .node = is_main ? tensor->node : NULL};
    if (tensor->node)
        list_shape(arena, listed, shape_of(tensor->node));
    else if (listed->shape.len && listed->shape.at[0] < 0)
        listed->symbols[0] = "batch";
    if (tensor->data && !tensor->problem && check_type(&tensor->type, &(Error){0}) &&
        type_bytes(&tensor->type) <= (int64_t)tensor->data->size)
        listed->value = (Tensor){tensor->type, tensor->data};
    return listed;
}

static ListedTensors list_operands(Arena *arena, const ListedGraph *graph, TfliteTensors tensors)
{
    ListedTensors listed = {0};
    EACH (const TfliteTensor, tensor, tensors)
        PUSH(arena, listed, tensor ? graph->tensors.at[tensor->number] : NULL);
    return listed;
}

static void list_graph(Arena *arena, const TfliteGraph *graph, const Listing *listing)
{
    ListedGraph *listed = listing->graphs.at[graph->number];
    listed->number = graph->number;
    listed->name = graph->name;
    EACH (const TfliteTensor, tensor, graph->tensors)
        PUSH(arena, listed->tensors, list_tensor(arena, tensor, graph->number == 0));
    listed->inputs = list_operands(arena, listed, graph->inputs);
    listed->outputs = list_operands(arena, listed, graph->outputs);
    EACH (const TfliteOperator, source, graph->operators) {
        ListedOp op = {.name = source->name,
                       .op_type = source->type,
                       .inputs = list_operands(arena, listed, source->inputs),
                       .outputs = list_operands(arena, listed, source->outputs),
                       .macs = source->macs,
                       .problem = source->problem,
                       .note = source->note,
                       .gpu_warning = source->gpu_warning};
        EACH (const TfliteGraph, subgraph, source->subgraphs)
            PUSH(arena, op.subgraphs, listing->graphs.at[subgraph->number]);
        PUSH(arena, listed->ops, arena_copy(arena, &op, sizeof op));
    }
}

static bool is_all_zero(const Blob *data)
{
    return data->data[0] == 0 && memcmp(data->data, data->data + 1, data->size - 1) == 0;
}

void list_tflite_model(Arena *arena, const TfliteModel *model, Listing *listing)
{
    listing->format = arena_printf(arena, "TFLite, schema version %" PRId64, model->version);
    listing->producer = model->description[0] ? model->description : NULL;
    listing->is_tflite = true;
    listing->signatures = model->signatures;
    for (int i = 0; i < model->graphs.len; i++)
        PUSH(arena, listing->graphs, NEW(arena, ListedGraph));
    EACH (const TfliteGraph, graph, model->graphs)
        list_graph(arena, graph, listing);
    EACH (const Blob, data, model->buffers) {
        listing->data_bytes += data ? (int64_t)data->size : 0;
        listing->zero_bytes += data && is_all_zero(data) ? (int64_t)data->size : 0;
    }
}
