/* Chooses a tensor file's reader, and holds the result to what the model expects. */
#include "frontend/tensors/tensor_file.h"

#include "ir/support/path.h"

static bool matches(const Tensor *tensor, const TensorRequest *request, Error *err)
{
    bool same = tensor->type.elem == request->elem && (!request->has_shape || tensor->type.rank == request->shape.len);
    for (int i = 0; same && request->has_shape && i < request->shape.len; i++)
        same = request->shape.at[i] < 0 || request->shape.at[i] == type_dim(&tensor->type, i);
    Type wanted = type_new(request->elem, request->shape);
    return same ||
           fail(err, "it holds %s, but the model takes %s", type_text(&tensor->type).text, type_text(&wanted).text);
}

bool read_tensor_file(Arena *arena, const char *path, const TensorRequest *request, Tensor *tensor, Error *err)
{
    const Blob *file = blob_from_file(arena, path, err);
    if (!file)
        return false;
    bool is_npy = streq(path_extension(path), ".npy");
    bool ok = is_npy ? decode_npy(arena, file, tensor, err) : decode_onnx_tensor(arena, file, path, tensor, err);
    return (ok && (!request || matches(tensor, request, err))) || fail_within(err, "%s", path);
}

bool parse_tensor_argument(Arena *arena, const char *text, const TensorRequest *request, Tensor *tensor, Error *err)
{
    if (path_exists(text))
        return read_tensor_file(arena, text, request, tensor, err);
    int64_t count = 1;
    for (const char *c = text; *c; c++)
        count += *c == ',';
    Type type = type_new(F64, request->shape);
    Tensor numbers =
        tensor_new(arena, request->has_shape && type_count(&type) == count ? type : type_new(F64, INTS(count)));
    const char *at = text;
    for (int64_t i = 0; i < count; i++) {
        char *end = NULL;
        tensor_set(&numbers, i, (Scalar){.f = strtod(at, &end)});
        if (end == at || (*end && *end != ','))
            return fail(err, "'%s' is neither numbers nor a file", text);
        at = end + 1;
    }
    *tensor = tensor_cast(arena, &numbers, request->elem);
    return matches(tensor, request, err);
}
