/* Recognises a model file's format and hands it to its frontend. */
#include "frontend/frontend.h"

Graph *import_model(Arena *arena, const char *path, const ImportOptions *options, Error *err)
{
    Blob *file = blob_from_file(arena, path, err);
    Graph *g = graph_new(arena, err);
    return file && import_onnx(g, file, path, options) ? g : NULL;
}
