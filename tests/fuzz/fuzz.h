/* What the libFuzzer targets share. Each fuzz_*.c defines fuzz(), which may refuse its input but never crash on it. */
#ifndef NNCC_TESTS_FUZZ_FUZZ_H
#define NNCC_TESTS_FUZZ_FUZZ_H

#include "frontend/listing.h"
#include "tools/driver/compile.h"

void fuzz(Arena *arena, const Blob *file, Error *err);

/* An empty graph with a small budget for folding, so that no input takes long. */
Graph *small_graph(Arena *arena, Error *err);
/* Gives each open axis of the listed inputs a name and a range. Returns whether there is any. */
bool give_ranges(Arena *arena, const Listing *listing, ImportOptions *options);
/* Runs the passes, down to the offsets of the buffers. The failure of a verifier counts as a crash. */
void run_passes(Graph *g);
/* The name of a file in memory that has these contents, for the readers that take a path. */
const char *as_path(Arena *arena, const Blob *file);

#endif
