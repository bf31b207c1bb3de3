/* ONNX files, through the passes. One with open dimensions is imported again, with ranges, and one whose
 * sizes the data decides has a bound for them. */
#include "fuzz.h"

static bool compiles(Arena *arena, const Blob *file, const ImportOptions *options, Error *err)
{
    Graph *g = small_graph(arena, err);
    if (import_onnx(g, file, "absent/model.onnx", options))
        run_passes(g);
    return !err->failed;
}

void fuzz(Arena *arena, const Blob *file, Error *err)
{
    Listing listing = {0};
    ImportOptions ranged = {0};
    PUSH(arena, ranged.max_sizes, "16");
    if (compiles(arena, file, &ranged, err) || !strstr(err->message, "unbound dimension"))
        return;
    error_clear(err);
    compiles(arena, file, &(ImportOptions){.listing = &listing}, NEW(arena, Error));
    if (give_ranges(arena, &listing, &ranged))
        compiles(arena, file, &ranged, err);
}
