/* ONNX files, through the passes. */
#include "fuzz.h"

void fuzz(Arena *arena, const Blob *file, Error *err)
{
    Graph *g = small_graph(arena, err);
    if (import_onnx(g, file, "absent/model.onnx", &(ImportOptions){0}))
        run_passes(g);
}
