/* TFLite files, through the passes. */
#include "frontend/tflite/tflite.h"

#include "fuzz.h"

void fuzz(Arena *arena, const Blob *file, Error *err)
{
    Graph *g = small_graph(arena, err);
    if (is_tflite(file) && import_tflite(g, file, &(ImportOptions){0}))
        run_passes(g);
}
