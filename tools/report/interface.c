/* A model's inputs and outputs as JSON, for programs that call it. */
#include "tools/report/model_info.h"

static cJSON *shape_json(const ListedTensor *tensor)
{
    cJSON *shape = cJSON_CreateArray();
    for (int i = 0; i < tensor->shape.len; i++) {
        const char *symbol = tensor->symbols[i];
        if (tensor->shape.at[i] >= 0)
            cJSON_AddItemToArray(shape, cJSON_CreateNumber((double)tensor->shape.at[i]));
        else
            cJSON_AddItemToArray(shape, symbol && symbol[0] != '?' ? cJSON_CreateString(symbol) : cJSON_CreateNull());
    }
    return shape;
}

static cJSON *tensors_json(ListedTensors tensors)
{
    cJSON *list = cJSON_CreateArray();
    EACH (const ListedTensor, tensor, tensors) {
        cJSON *item = cJSON_CreateObject();
        cJSON_AddStringToObject(item, "name", tensor->name);
        cJSON_AddItemToObject(item, "type",
                              tensor->elem_name ? cJSON_CreateString(tensor->elem_name) : cJSON_CreateNull());
        cJSON_AddItemToObject(item, "shape", tensor->has_shape ? shape_json(tensor) : cJSON_CreateNull());
        if (tensor->varies)
            cJSON_AddNumberToObject(item, "max_bytes", (double)listed_bytes(tensor));
        cJSON_AddItemToArray(list, item);
    }
    return list;
}

void add_interface_json(cJSON *json, const Listing *listing)
{
    if (!listing->graphs.len)
        return;
    cJSON_AddItemToObject(json, "inputs", tensors_json(listing->graphs.at[0]->inputs));
    cJSON_AddItemToObject(json, "outputs", tensors_json(listing->graphs.at[0]->outputs));
    if (listing->ranges.len)
        cJSON_AddItemToObject(json, "sizes", cJSON_CreateStringArray(listing->ranges.at, listing->ranges.len));
    cJSON_AddNumberToObject(json, "external_bytes", (double)listing->external_bytes);
}
