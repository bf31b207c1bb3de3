/* ONNX files. */
#include "fuzz.h"

static bool import(Graph *g, const Blob *file, const ImportOptions *options)
{
    return import_onnx(g, file, "absent/model.onnx", options);
}

void fuzz(Arena *arena, const Blob *file, Error *err)
{
    fuzz_model(arena, file, import, err);
}
