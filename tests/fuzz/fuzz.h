/* What the libFuzzer targets share. Each fuzz_*.c defines fuzz(), which may refuse its input but never crash on it. */
#ifndef NNCC_TESTS_FUZZ_FUZZ_H
#define NNCC_TESTS_FUZZ_FUZZ_H

#include "frontend/listing.h"
#include "tools/driver/compile.h"

void fuzz(Arena *arena, const Blob *file, Error *err);

/* An empty graph with a small budget for folding, so that no input takes long. */
Graph *small_graph(Arena *arena, Error *err);
/* The name of a file in memory that has these contents, for the readers that take a path. */
const char *as_path(Arena *arena, const Blob *file);

/* model.c: compiles a model as far as the loop IR, under flags that its size picks. The failure of a verifier
 * counts as a crash. */
typedef bool Frontend(Graph *g, const Blob *file, const ImportOptions *options);
void fuzz_model(Arena *arena, const Blob *file, Frontend *import, Error *err);

#endif
