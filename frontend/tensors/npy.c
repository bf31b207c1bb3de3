/* numpy's .npy files: a magic string, a version, the header's length, a Python dictionary as text, and the data. */
#include "frontend/tensors/tensor_file.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1 };

static const char *const codes[TENSOR_ELEM_COUNT] = {
    [F16] = "f2", [F32] = "f4", [F64] = "f8", [I8] = "i1",  [I16] = "i2", [I32] = "i4",
    [I64] = "i8", [U8] = "u1",  [U16] = "u2", [U32] = "u4", [U64] = "u8", [BOOL] = "b1",
};

typedef struct Header {
    Type type;
    bool big_endian, fortran_order;
} Header;

bool is_npy(const Blob *file)
{
    return file->size >= MAGIC_SIZE && memcmp(file->data, magic, MAGIC_SIZE) == 0;
}

Elem npy_elem(Elem elem)
{
    return codes[elem] ? elem : elem_info(elem)->compute;
}

/* Where the value of a key starts, or "". */
static const char *entry(const char *dictionary, const char *key)
{
    const char *at = strstr(dictionary, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool parse_descr(const char *descr, Header *header, Error *err)
{
    header->big_endian = *descr == '>';
    const char *code = descr + (*descr && strchr("<>|=", *descr));
    size_t length = strcspn(code, "'\"");
    for (Elem elem = 0; elem < TENSOR_ELEM_COUNT; elem++) {
        header->type.elem = elem;
        if (codes[elem] && length == 2 && strncmp(code, codes[elem], length) == 0)
            return true;
    }
    fail(err, "its dtype '%.*s' is not a plain number", (int)strcspn(descr, "'\""), descr);
    return fail_note(err, "save it as floats, integers or bools, as with array.astype('float32')");
}

static bool parse_header(const char *dictionary, Header *header, Error *err)
{
    const char *at = entry(dictionary, "shape");
    const char *order = entry(dictionary, "fortran_order");
    if (*at != '(' || (*order != 'T' && *order != 'F'))
        return fail(err, "its .npy header is damaged");
    header->fortran_order = *order == 'T';
    Ints shape = {0};
    char *end = NULL;
    for (at += strspn(at, "( "); *at != ')'; at = end + strspn(end, "L, ")) {
        long long size = strtoll(at, &end, 10);
        if (end == at)
            return fail(err, "its .npy header is damaged");
        if (shape.len == MAX_RANK)
            return fail(err, "its rank is past the limit of %d", MAX_RANK);
        ints_push(&shape, size);
    }
    header->type = type_new(F32, shape);
    return parse_descr(entry(dictionary, "descr"), header, err) && check_type(&header->type, err);
}

/* Where the element at a row-major index lies in column-major order. */
static int64_t fortran_index(const Type *type, int64_t index)
{
    int64_t place = 0;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        place = place * type_fixed_dim(type, axis) + index % type_fixed_dim(type, axis);
        index /= type_fixed_dim(type, axis);
    }
    return place;
}

static Tensor reorder(Arena *arena, const Header *header, const unsigned char *data)
{
    Tensor tensor = tensor_new(arena, header->type);
    int size = elem_size(header->type.elem);
    for (int64_t i = 0; i < type_fixed_count(&header->type); i++) {
        const unsigned char *element = data + size * (header->fortran_order ? fortran_index(&header->type, i) : i);
        for (int byte = 0; byte < size; byte++)
            tensor.blob->data[i * size + byte] = element[header->big_endian ? size - 1 - byte : byte];
    }
    return tensor;
}

bool decode_npy(Arena *arena, const Blob *file, Tensor *tensor, Error *err)
{
    if (!is_npy(file) || file->size < MAGIC_SIZE + 6)
        return fail(err, "it is not a .npy file");
    int version = file->data[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return fail(err, "version %d of the .npy format is not supported", version);
    Elem length_type = version == 1 ? U16 : U32;
    size_t length = read_scalar(length_type, file->data + MAGIC_SIZE + 2, 0).u;
    size_t start = MAGIC_SIZE + 2 + (size_t)elem_size(length_type);
    if (length > file->size - start)
        return fail(err, "its .npy header is cut short");
    Header header = {0};
    if (!parse_header(arena_strndup(arena, (const char *)file->data + start, length), &header, err))
        return false;

    start += length;
    if ((size_t)type_bytes(&header.type) != file->size - start)
        return fail(err, "it has %zu bytes of data, but its %s needs %" PRId64, file->size - start,
                    type_text(&header.type).text, type_bytes(&header.type));
    *tensor = header.big_endian || header.fortran_order
                  ? reorder(arena, &header, file->data + start)
                  : (Tensor){header.type, blob_slice(arena, file, start, file->size - start)};
    return true;
}

void write_npy(FILE *out, const Tensor *tensor)
{
    Arena arena = {0};
    Tensor data = tensor_cast(&arena, tensor, npy_elem(tensor->type.elem));
    const char *header =
        arena_printf(&arena, "{'descr': '%c%s', 'fortran_order': False, 'shape': (%s%s), }",
                     elem_size(data.type.elem) == 1 ? '|' : '<', codes[data.type.elem],
                     ints_text(type_fixed_shape(&data.type), ", ").text, data.type.rank == 1 ? "," : "");
    /* The data starts at a multiple of 64 bytes, after a newline. */
    int length = (int)round_up((int64_t)strlen(header) + 11, 64) - 10;
    fprintf(out, "%s%c%c%c%c%-*s\n", magic, 1, 0, length & 255, length >> 8, length - 1, header);
    if (type_bytes(&data.type))
        fwrite(data.blob->data, 1, (size_t)type_bytes(&data.type), out);
    arena_free(&arena);
}
