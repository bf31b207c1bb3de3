/* The graph's text. What parses must pass the verifier, and its printed form must parse again. */
#include "ir/graph/parse.h"
#include "ir/support/text.h"

#include "fuzz.h"

void fuzz(Arena *arena, const Blob *file, Error *err)
{
    Graph *g = small_graph(arena, err);
    *g->fold_budget = 1 << 18; /* the parser counts the bytes of its constants */
    if (!graph_parse(g, arena_strndup(arena, (const char *)file->data, file->size)) || !graph_verify(g, err))
        return;
    Capture text;
    graph_print(capture_begin(&text), g, true);
    if (!graph_parse(graph_new(arena, err), capture_end(&text, arena)))
        fail_within(err, "internal error");
}
