/* TFLite files, through the passes. */
#include "frontend/tflite/tflite.h"

#include "fuzz.h"

void fuzz(Arena *arena, const Blob *file, Error *err)
{
    Graph *g = small_graph(arena, err);
    ImportOptions options = {.expose_state = file->size & 4,
                             .rounding = file->size & 8 ? ROUND_AS_TFLM : ROUND_AS_LITERT};
    if (is_tflite(file) && import_tflite(g, file, &options))
        run_passes(g);
}
