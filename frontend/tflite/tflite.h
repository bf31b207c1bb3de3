/* What the rest of the compiler knows of the TFLite frontend. */
#ifndef NNCC_FRONTEND_TFLITE_TFLITE_H
#define NNCC_FRONTEND_TFLITE_TFLITE_H

#include "frontend/frontend.h"

bool is_tflite(const Blob *file);
bool import_tflite(Graph *g, const Blob *file, const ImportOptions *options);

typedef struct TfliteSupport {
    const char *name;
    const char *quantized; /* how int8 and uint8 tensors are computed, in a few words */
    const char *limit;     /* what is not supported; may be NULL */
} TfliteSupport;

typedef LIST(TfliteSupport *) TfliteSupports;

/* Every supported operator, sorted by name. */
TfliteSupports tflite_operators(Arena *arena);

#endif
