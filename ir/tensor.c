/* Reading and writing single elements, at any alignment. The host is little-endian, as the file formats are. */
#include "ir/tensor.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(void *) == 8,
               "nncc needs a 64-bit little-endian host");

bool check_type(const Type *type, Error *err)
{
    /* Empty axes count as 1, so that the strides of an empty tensor do not overflow either. */
    int64_t extent = 1;
    for (int i = 0; i < type->rank; i++) {
        if (dim_min(type->dims[i]) < 0)
            return fail(err, "%s has a negative dimension", type_text(type).text);
        extent = sat_mul(extent, max_i64(dim_max(type->dims[i]), 1));
    }
    if (extent > MAX_ELEMENTS)
        return fail(err, "%s is too large: the limit is %" PRId64 " elements in one tensor", type_text(type).text,
                    MAX_ELEMENTS);
    return true;
}

Tensor tensor_new(Arena *arena, Type type)
{
    return (Tensor){.type = type, .blob = blob_new(arena, (size_t)type_bytes(&type))};
}

Scalar read_scalar(Elem elem, const void *data, int64_t index)
{
    assert(elem_info(elem)->compute == elem);
    const unsigned char *bytes = data;
    if (elem == F32) {
        float single = 0;
        memcpy(&single, bytes + 4 * index, 4);
        return (Scalar){.f = single};
    }
    int size = elem_size(elem);
    Scalar value = {.u = 0};
    memcpy(&value, bytes + size * index, (size_t)size);
    if (is_signed(elem))
        value.i = (int64_t)(value.u << (64 - 8 * size)) >> (64 - 8 * size);
    if (elem == BOOL)
        value.u = value.u != 0;
    return value;
}

void write_scalar(Elem elem, void *data, int64_t index, Scalar value)
{
    assert(elem_info(elem)->compute == elem);
    unsigned char *bytes = data;
    if (elem == F32) {
        float single = (float)value.f;
        memcpy(bytes + 4 * index, &single, 4);
    } else {
        memcpy(bytes + elem_size(elem) * index, &value, (size_t)elem_size(elem));
    }
}

Scalar tensor_get(const Tensor *tensor, int64_t index)
{
    return read_scalar(tensor->type.elem, tensor->blob->data, index);
}

double tensor_get_double(const Tensor *tensor, int64_t index)
{
    return scalar_to_double(tensor->type.elem, tensor_get(tensor, index));
}

void tensor_set(const Tensor *tensor, int64_t index, Scalar value)
{
    write_scalar(tensor->type.elem, tensor->blob->data, index, value);
}
