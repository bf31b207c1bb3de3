/* numpy's .npy files: a magic string, a version, a Python dictionary as text, and the data. */
#include "frontend/tensors/tensor_file.h"

static const char *const codes[TENSOR_ELEM_COUNT] = {
    [F16] = "f2", [F32] = "f4", [F64] = "f8", [I8] = "i1",  [I16] = "i2", [I32] = "i4",
    [I64] = "i8", [U8] = "u1",  [U16] = "u2", [U32] = "u4", [U64] = "u8", [BOOL] = "b1",
};

bool decode_npy(Arena *arena, const Blob *file, Tensor *tensor, Error *err)
{
    if (file->size < 10 || memcmp(file->data, "\x93NUMPY\1", 7) != 0)
        return fail(err, "it is not a .npy file");
    size_t start = 10 + (size_t)read_scalar(U16, file->data + 8, 0).u;
    const char *header = start <= file->size ? arena_strndup(arena, (char *)file->data + 10, start - 10) : "";
    Elem elem = 0;
    while (elem < TENSOR_ELEM_COUNT && !(codes[elem] && strstr(header, arena_printf(arena, "%s'", codes[elem]))))
        elem++;
    char *at = strchr(header, '(');
    if (elem == TENSOR_ELEM_COUNT || !at || strchr(header, '>') || strstr(header, "True"))
        return fail(err, "it is not a little-endian array of numbers in C order");
    Ints shape = {0};
    for (at += strspn(at, "(, "); *at >= '0' && *at <= '9' && shape.len < MAX_RANK; at += strspn(at, ", "))
        ints_push(&shape, strtoll(at, &at, 10));
    Type type = type_new(elem, shape);
    if (!check_type(&type, err) || (size_t)type_bytes(&type) != file->size - start)
        return fail(err, "its size does not fit %s", type_text(&type).text);
    *tensor = (Tensor){type, blob_slice(arena, file, start, file->size - start)};
    return true;
}

void write_npy(FILE *out, const Tensor *tensor)
{
    Arena arena = {0};
    Tensor data = codes[tensor->type.elem] ? *tensor : tensor_widen(&arena, tensor);
    const char *header =
        arena_printf(&arena, "{'descr': '<%s', 'fortran_order': False, 'shape': (%s%s), }", codes[data.type.elem],
                     ints_text(type_shape(&data.type), ", ").text, data.type.rank == 1 ? "," : "");
    int length = (int)round_up((int64_t)strlen(header) + 11, 64) - 10;
    fprintf(out, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, length & 255, length >> 8, length - 1, header);
    fwrite(data.blob->data, 1, (size_t)type_bytes(&data.type), out);
    arena_free(&arena);
}
