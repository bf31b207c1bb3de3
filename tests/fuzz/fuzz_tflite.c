/* TFLite files. */
#include "frontend/tflite/tflite.h"

#include "fuzz.h"

void fuzz(Arena *arena, const Blob *file, Error *err)
{
    if (is_tflite(file))
        fuzz_model(arena, file, import_tflite, err);
}
