/* Recognises a model file's format and hands it to its frontend. */
#include "frontend/frontend.h"

#include "frontend/listing.h"
#include "frontend/tflite/tflite.h"

Graph *import_model(Arena *arena, const char *path, const ImportOptions *options, Error *err)
{
    Blob *file = blob_from_file(arena, path, err);
    if (!file)
        return NULL;
    Graph *g = graph_new(arena, err);
    bool imports = is_tflite(file) ? import_tflite(g, file, options) : import_onnx(g, file, path, options);
    if (options->listing)
        list_ranges(arena, options->listing, g->sizes);
    return imports ? g : NULL;
}
