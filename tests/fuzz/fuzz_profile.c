/* Profiles, applied to the demo's model. The working directory must be the root of the repository. */
#include "fuzz.h"

void fuzz(Arena *arena, const Blob *file, Error *err)
{
    QuantizeOptions options = {
        .profile = as_path(arena, file),
        .calibration = file->size % 2 ? CALIBRATE_HISTOGRAM : CALIBRATE_MIN_MAX,
        .convert_placeholders = file->size % 3 == 0,
    };
    const Graph *g =
        load_graph(arena, &(CompileOptions){.model = "examples/digits/digits.onnx", .quantize = options}, err);
    if (g)
        graph_verify(g, err);
}
