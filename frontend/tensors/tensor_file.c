/* Chooses a tensor file's reader, and holds the result to what the model expects. */
#include "frontend/tensors/tensor_file.h"

#include <math.h>
#include <strings.h>

#include "ir/support/path.h"

const char *request_text(Arena *arena, const TensorRequest *request)
{
    const char *sizes = request->has_shape ? "" : "...";
    for (int i = 0; request->has_shape && i < request->shape.len; i++) {
        int64_t size = request->shape.at[i];
        sizes =
            arena_printf(arena, "%s%s%s", sizes, i ? ", " : "", size < 0 ? "?" : arena_printf(arena, "%" PRId64, size));
    }
    return arena_printf(arena, "%s[%s]", elem_name(request->elem), sizes);
}

/* The product of the sizes that are given. *open counts the others. */
static int64_t known_count(const TensorRequest *request, int *open)
{
    int64_t count = 1;
    *open = 0;
    for (int i = 0; i < request->shape.len; i++) {
        *open += request->shape.at[i] < 0;
        count = sat_mul(count, request->shape.at[i] < 0 ? 1 : request->shape.at[i]);
    }
    return count;
}

bool shape_for_count(const TensorRequest *request, int64_t count, Ints *shape)
{
    if (!request->has_shape) {
        *shape = INTS(count);
        return true;
    }
    int open = 0;
    int64_t known = known_count(request, &open);
    *shape = request->shape;
    for (int i = 0; i < shape->len; i++)
        if (shape->at[i] < 0)
            shape->at[i] = known && count != known ? count / known : 1;
    return count == known || (open == 1 && known && count % known == 0);
}

static Tensor quantize(Arena *arena, const Tensor *real, const TensorRequest *request)
{
    Tensor wide = tensor_cast(arena, real, F32);
    Elem elem = elem_info(request->elem)->compute;
    Tensor result = tensor_new(arena, type_new(elem, type_fixed_shape(&real->type)));
    for (int64_t i = 0; i < type_fixed_count(&real->type); i++) {
        float steps = nearbyintf((float)tensor_get_double(&wide, i) / request->quantization.scale);
        tensor_set(&result, i, scalar_from_double(elem, (double)steps + request->quantization.zero_point));
    }
    return tensor_cast(arena, &result, request->elem);
}

/* numpy makes float64 and int64 unless it is told otherwise. */
static bool is_numpy_default_for(Elem elem, Elem wanted)
{
    return (elem == F64 && is_float(wanted)) || (elem == I64 && is_integer(wanted));
}

/* A float may be rounded, but no number may leave the range of its new type. */
static bool check_range(Arena *arena, const Tensor *tensor, Elem elem, Error *err)
{
    Tensor narrow = tensor_cast(arena, tensor, elem);
    Tensor kept = tensor_widen(arena, &narrow);
    for (int64_t i = 0; i < type_fixed_count(&tensor->type); i++) {
        double before = tensor_get_double(tensor, i);
        double after = tensor_get_double(&kept, i);
        if (is_float(elem) ? isfinite(before) && !isfinite(after) : before != after)
            return fail(err, "its element %" PRId64 " is %.17g, which is not a value of %s", i, before,
                        elem_name(elem));
    }
    return true;
}

/* Converts only real numbers to be quantised, types that numpy lacks, and numpy's default types. */
static bool conform(Arena *arena, Tensor *tensor, const TensorRequest *request, Error *err)
{
    Elem elem = tensor->type.elem;
    bool is_real = is_float(elem) && is_integer(request->elem) && request->quantization.scale != 0;
    bool narrows = elem != request->elem && is_numpy_default_for(elem, request->elem);
    bool same = elem == request->elem || elem == npy_elem(request->elem) || is_real || narrows;
    same &= !request->has_shape || tensor->type.rank == request->shape.len;
    for (int i = 0; same && request->has_shape && i < request->shape.len; i++)
        same = request->shape.at[i] < 0 || request->shape.at[i] == type_fixed_dim(&tensor->type, i);
    if (!same)
        return fail(err, "it holds %s, but the model takes %s", type_text(&tensor->type).text,
                    request_text(arena, request));
    if (narrows && !check_range(arena, tensor, request->elem, err))
        return false;
    *tensor = is_real ? quantize(arena, tensor, request) : tensor_cast(arena, tensor, request->elem);
    return true;
}

static bool refuse_count(Arena *arena, int64_t count, const char *unit, const TensorRequest *request, Error *err)
{
    int open = 0;
    Type known = type_new(request->elem, INTS(known_count(request, &open)));
    int64_t needed = streq(unit, "byte") ? type_bytes(&known) : type_fixed_count(&known);
    fail(err, "it holds %" PRId64 " %s%s, but the model takes %s, which is %s%" PRId64, count, unit,
         count == 1 ? "" : "s", request_text(arena, request), open ? "a multiple of " : "", needed);
    return open > 1 ? fail_note(err, "this format has no shape of its own: give one with -dim or -input-shape") : false;
}

static bool decode_raw(Arena *arena, const Blob *file, const TensorRequest *request, Tensor *tensor, Error *err)
{
    int64_t size = (int64_t)file->size;
    Ints shape;
    shape_for_count(request, size * 8 / elem_bits(request->elem), &shape);
    Type type = type_new(request->elem, shape);
    if (!shape_for_count(request, type_fixed_count(&type), &shape) || type_bytes(&type) != size)
        return refuse_count(arena, size, "byte", request, err);
    *tensor = (Tensor){type, blob_slice(arena, file, 0, file->size)};
    return check_type(&type, err);
}

/* Gives numbers from a text the requested shape, and narrows them to a storage type. */
static bool shape_numbers(Arena *arena, Tensor *tensor, const TensorRequest *request, Error *err)
{
    Ints shape;
    if (!shape_for_count(request, type_fixed_count(&tensor->type), &shape))
        return refuse_count(arena, type_fixed_count(&tensor->type), "number", request, err);
    tensor->type = type_new(tensor->type.elem, shape);
    if (tensor->type.elem == elem_info(request->elem)->compute)
        *tensor = tensor_cast(arena, tensor, request->elem);
    return true;
}

static bool has_extension(const char *path, const char *extension)
{
    return strcasecmp(path_extension(path), extension) == 0;
}

bool has_tensor_extension(const char *path)
{
    static const char *const extensions[] = {".npy", ".npz", ".pb", ".bin", ".raw", ".png", ".jpg", ".jpeg"};
    for (int i = 0; i < COUNT_OF(extensions); i++)
        if (has_extension(path, extensions[i]))
            return true;
    return false;
}

static bool decode(Arena *arena, const Blob *file, const char *path, const TensorRequest *request, Tensor *tensor,
                   Error *err)
{
    if (is_npy(file) || has_extension(path, ".npy"))
        return decode_npy(arena, file, tensor, err);
    if (!request || has_extension(path, ".pb"))
        return decode_onnx_tensor(arena, file, path, tensor, err);
    if (has_extension(path, ".bin") || has_extension(path, ".raw"))
        return decode_raw(arena, file, request, tensor, err);
    if (is_zip(file) || has_extension(path, ".npz"))
        return decode_npz(arena, file, request->name, tensor, err);
    Picture picture;
    if (is_picture(file))
        return decode_picture(arena, file, &picture, err) && picture_to_tensor(arena, &picture, request, tensor, err);
    const char *text = decode_text(arena, file);
    if (text)
        return parse_numbers(arena, text, request, tensor, err) && shape_numbers(arena, tensor, request, err);
    fail(err, "it is not in a format that nncc reads");
    return fail_note(
        err, "give a .npy or .npz, an ONNX .pb, raw bytes in a .bin, numbers as text, or a PNG or JPEG picture");
}

bool read_tensor_file(Arena *arena, const char *path, const TensorRequest *request, Tensor *tensor, Error *err)
{
    const Blob *file = blob_from_file(arena, path, err);
    if (!file)
        return false;
    return (decode(arena, file, path, request, tensor, err) && (!request || conform(arena, tensor, request, err))) ||
           fail_within(err, "%s", path);
}

static bool repeat_number(Arena *arena, Tensor *tensor, const TensorRequest *request, Error *err)
{
    int open = 0;
    known_count(request, &open);
    if (type_fixed_count(&tensor->type) != 1 || open || !request->has_shape)
        return true;
    Type type = type_new(tensor->type.elem, request->shape);
    if (!check_type(&type, err))
        return false;
    Scalar number = tensor_get(tensor, 0);
    *tensor = tensor_new(arena, type);
    for (int64_t i = 0; i < type_fixed_count(&type); i++)
        tensor_set(tensor, i, number);
    return true;
}

static bool looks_like_path(const char *text)
{
    const char *extension = path_extension(text);
    return strchr(text, '/') || (extension[0] && extension[1] > '9' && !strchr("eE]", extension[1]));
}

bool parse_tensor_argument(Arena *arena, const char *text, const TensorRequest *request, Tensor *tensor, Error *err)
{
    if (path_exists(text) || looks_like_path(text))
        return read_tensor_file(arena, text, request, tensor, err);
    if (!parse_numbers(arena, text, request, tensor, err))
        return fail_note(err, "give a number, a comma list or the name of a tensor file");
    return (repeat_number(arena, tensor, request, err) && shape_numbers(arena, tensor, request, err) &&
            conform(arena, tensor, request, err)) ||
           fail_within(err, "'%s'", text);
}
