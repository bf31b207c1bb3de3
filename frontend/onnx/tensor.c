/* TensorProto, whose data may be raw, in one of five typed lists, or in another file. */
#include "frontend/onnx/decode.h"
#include "frontend/tensors/tensor_file.h"

enum { ONNX_COMPLEX64 = 14, ONNX_COMPLEX128 = 15, LOCATION_EXTERNAL = 1 };

bool decode_elem(int64_t code, Elem *elem, Error *err)
{
    if (elem_from_onnx(code, elem))
        return true;
    if (code == ONNX_STRING || code == ONNX_COMPLEX64 || code == ONNX_COMPLEX128)
        return fail(err, "the element type %s is not supported", code == ONNX_STRING ? "string" : "complex");
    return fail(err, "the element type %" PRId64 " is unknown", code);
}

/* Each entry of a list holds one element's bits, or one byte of packed elements, in its low bytes. */
static Blob *typed_data(Decoder *d, const Onnx__TensorProto *proto, const Type *type)
{
    struct {
        const void *data;
        size_t count, size;
    } list = {proto->int32_data, proto->n_int32_data, 4};
    if (type->elem == F32)
        list.data = proto->float_data, list.count = proto->n_float_data;
    else if (type->elem == F64)
        list.data = proto->double_data, list.count = proto->n_double_data, list.size = 8;
    else if (type->elem == I64)
        list.data = proto->int64_data, list.count = proto->n_int64_data, list.size = 8;
    else if (type->elem == U32 || type->elem == U64)
        list.data = proto->uint64_data, list.count = proto->n_uint64_data, list.size = 8;

    size_t size = (size_t)elem_size(type->elem);
    Blob *blob = blob_new(d->arena, list.count * size);
    for (size_t i = 0; i < list.count; i++)
        memcpy(blob->data + i * size, (const char *)list.data + i * list.size, size);
    return blob;
}

static Blob *raw_data(Decoder *d, ProtobufCBinaryData raw)
{
    Blob *own = map_find(&d->blobs, (const void *)&raw.data, sizeof(void *));
    return own ? own
               : blob_slice(d->arena, &(Blob){.data = raw.data, .size = raw.len, .kind = BLOB_BORROWED}, 0, raw.len);
}

bool decode_tensor(Decoder *d, const Onnx__TensorProto *proto, Tensor *tensor)
{
    Elem elem = F32;
    Ints shape = {0};
    if (proto->n_dims > MAX_RANK)
        return fail(d->err, "its rank of %zu is past the limit of %d", proto->n_dims, MAX_RANK);
    for (size_t i = 0; i < proto->n_dims; i++)
        ints_push(&shape, proto->dims[i]);
    if (!decode_elem(proto->data_type, &elem, d->err))
        return false;
    tensor->type = type_new(elem, shape);
    if (!check_type(&tensor->type, d->err))
        return false;

    int64_t size = type_bytes(&tensor->type);
    if (proto->data_location == LOCATION_EXTERNAL)
        tensor->blob = load_external_data(d, proto, size);
    else
        tensor->blob = proto->raw_data.len ? raw_data(d, proto->raw_data) : typed_data(d, proto, &tensor->type);
    if (tensor->blob && (int64_t)tensor->blob->size != size)
        return fail(d->err, "it has %zu bytes of data, but %s needs %" PRId64, tensor->blob->size,
                    type_text(&tensor->type).text, size);
    return tensor->blob != NULL;
}

bool decode_onnx_tensor(Arena *arena, const Blob *file, const char *path, Tensor *tensor, Error *err)
{
    Decoder *d = decoder_new(arena, path, file->size, err);
    const Onnx__TensorProto *proto = decode_message(d, &onnx__tensor_proto__descriptor, file->data, file->size);
    return proto && decode_tensor(d, proto, tensor);
}
