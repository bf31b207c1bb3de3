/* Recognises a model file's format and hands it to its frontend. */
#include "frontend/frontend.h"

#include "frontend/data_sizes.h"
#include "frontend/listing.h"
#include "frontend/noise.h"
#include "frontend/tflite/tflite.h"

bool check_import_flags(const ImportOptions *options, Error *err)
{
    return check_max_sizes(options, err) && read_seed(options->seed, &(Seed){0}, err);
}

Graph *import_model(Arena *arena, const char *path, const ImportOptions *options, Error *err)
{
    Blob *file = check_import_flags(options, err) ? blob_from_file(arena, path, err) : NULL;
    if (!file)
        return NULL;
    Graph *g = graph_new(arena, err);
    g->takes_seed = options->seed && streq(options->seed, "argument");
    bool imports = is_tflite(file) ? import_tflite(g, file, options) : import_onnx(g, file, path, options);
    if (options->listing)
        list_ranges(arena, options->listing, g->sizes);
    return imports && check_max_sizes_were_used(g, options) ? g : NULL;
}
