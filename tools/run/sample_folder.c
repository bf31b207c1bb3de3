/* Finds the samples in a folder. Data sets come sorted into a subfolder for each class, and with a README, a list of
 * labels or a file manager's Thumbs.db among them. */
#include "ir/support/map.h"
#include "ir/support/path.h"
#include "tools/run/inputs.h"

/* `visited` holds the real path of each folder, since links can form a cycle. */
static bool list_files(Map *visited, const char *folder, Strings *files, Error *err)
{
    Arena *arena = visited->arena;
    const char *real = path_resolve(arena, folder);
    if (real && map_get(visited, real))
        return true;
    map_put(visited, real ? real : folder, visited);
    Strings entries = {0};
    if (!list_folder(arena, folder, &entries, err))
        return false;
    EACH (const char, entry, entries) {
        if (!path_is_folder(entry))
            PUSH(arena, *files, entry);
        else if (!list_files(visited, entry, files, err))
            return false;
    }
    return true;
}

static bool reads_as(const char *path, const TensorRequest *request)
{
    Arena scratch = {0};
    bool reads = read_tensor_file(&scratch, path, request, &(Tensor){0}, &(Error){0});
    arena_free(&scratch);
    return reads;
}

TensorRequest batch_item(const TensorRequest *request)
{
    TensorRequest item = *request;
    item.shape.at[0] = 1;
    return item;
}

bool is_batch_item(const char *path, const TensorRequest *request)
{
    TensorRequest item = batch_item(request);
    return request->shape.len > 1 && request->shape.at[0] > 1 && elem_bits(request->elem) >= 8 &&
           !reads_as(path, request) && reads_as(path, &item);
}

bool list_sample_folder(Arena *arena, const char *folder, const TensorRequest *request, SampleFolder *found, Error *err)
{
    Strings files = {0};
    if (!list_files(&(Map){.arena = arena}, folder, &files, err))
        return false;
    /* Files go by their extension, so that a damaged sample among sound ones is an error, and is not passed over. */
    Map sample_extensions = {.arena = arena};
    EACH (const char, path, files)
        if (!map_get(&sample_extensions, path_extension(path)) &&
            (has_tensor_extension(path) || reads_as(path, request) || is_batch_item(path, request)))
            map_put(&sample_extensions, path_extension(path), found);
    *found = (SampleFolder){0};
    EACH (const char, path, files) {
        /* If nothing can be read, the first file's error will say why. */
        if (!sample_extensions.len || map_get(&sample_extensions, path_extension(path)))
            PUSH(arena, found->samples, path);
        else
            PUSH(arena, found->strays, path);
    }
    return found->samples.len || fail(err, "the folder %s holds no samples", folder);
}
