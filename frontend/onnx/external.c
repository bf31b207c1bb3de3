/* Weights in files beside the model. A model may come from anywhere, so it can name nothing outside its folder. */
#include <sys/stat.h>

#include "frontend/onnx/decode.h"
#include "ir/support/path.h"
#include "ir/support/text.h"

static const char *entry(const Onnx__TensorProto *proto, const char *key)
{
    for (size_t i = 0; i < proto->n_external_data; i++)
        if (proto->external_data[i]->key && streq(proto->external_data[i]->key, key))
            return proto->external_data[i]->value;
    return NULL;
}

static bool is_within(const char *path, const char *folder)
{
    size_t length = folder ? strlen(folder) : 0;
    return folder && strncmp(path, folder, length) == 0 && (path[length] == '/' || length == 1);
}

static Blob *open_file(Decoder *d, const char *location)
{
    Arena *arena = d->arena;
    if (location[0] == '/' || strstr(arena_printf(arena, "/%s/", location), "/../")) {
        fail(d->err, "its data file '%s' is outside the model's folder; the path must be relative, without '..'",
             location);
        return NULL;
    }
    /* A model that is itself a link, as in the Hugging Face cache, may have its data beside its real file. */
    const char *folder = path_folder(arena, d->path);
    const char *real_model = path_resolve(arena, d->path);
    const char *real_folder = real_model ? path_folder(arena, real_model) : folder;
    const char *path = path_resolve(arena, path_join(arena, folder, location));
    path = path ? path : path_resolve(arena, path_join(arena, real_folder, location));
    struct stat status;
    if (!path) {
        fail(d->err, "its data file '%s' is missing", location);
        fail_note(d->err, "copy it into the same folder as the model");
    } else if (!d->follow_links && !is_within(path, path_resolve(arena, folder)) && !is_within(path, real_folder)) {
        fail(d->err, "its data file '%s' is a link that leaves the model's folder", location);
        fail_note(d->err, "if you trust the model, allow that with -follow-links");
    } else if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) {
        fail(d->err, "its data file '%s' is not a regular file", location);
    } else {
        if (d->data_files)
            PUSH(arena, *d->data_files, path);
        return blob_from_file(arena, path, d->err);
    }
    return NULL;
}

Blob *load_external_data(Decoder *d, const Onnx__TensorProto *proto, int64_t size)
{
    const char *location = entry(proto, "location");
    const char *offset_text = entry(proto, "offset");
    const char *length_text = entry(proto, "length");
    int64_t offset = 0;
    int64_t length = 0;
    if (!location || (offset_text && !parse_int(offset_text, &offset)) ||
        (length_text && !parse_int(length_text, &length)) || offset < 0 || length < 0) {
        fail(d->err, "its external data has no valid location, offset and length");
        return NULL;
    }
    length = length ? length : size; /* as in onnxruntime, 0 stands for a length that is not given */
    Blob *file = map_get(&d->files, location);
    file = file ? file : open_file(d, location);
    if (!file)
        return NULL;
    map_put(&d->files, location, file);
    if (sat_add(offset, length) > (int64_t)file->size) {
        fail(d->err, "its data file '%s' has %zu bytes, too few for %" PRId64 " at offset %" PRId64, location,
             file->size, length, offset);
        return NULL;
    }
    return blob_slice(d->arena, file, (size_t)offset, (size_t)length);
}
