/* Lists the samples in the input folders and runs them, with progress on a terminal. */
#include "tools/quantize/samples.h"

#include <unistd.h>

#include "ir/support/path.h"

typedef struct Samples {
    Strings names;      /* of the inputs */
    const char **paths; /* what is given for each, or NULL */
    Strings *files;     /* the contents of each that is a folder */
    int count;
} Samples;

/* A listing is filled once only, so the imports that find the inputs' sizes go without. */
Graph *load_listed_graph(Arena *arena, CompileOptions *compile, InputOptions *inputs, Listing *listing, Error *err)
{
    compile->quantize = (QuantizeOptions){0};
    compile->import.listing = listing;
    Graph *g = load_graph(arena, compile, err);
    compile->import.listing = NULL;
    if (g)
        return g;
    error_clear(err);
    if (!load_graph_for_inputs(arena, compile, inputs, err))
        return NULL;
    *listing = (Listing){0};
    CompileOptions listed = *compile;
    listed.import.listing = listing;
    return load_graph(arena, &listed, err);
}

static bool list_samples(const Graph *g, const InputOptions *inputs, Samples *s)
{
    *s = (Samples){.paths = NEW_ARRAY(g->arena, const char *, g->inputs.len),
                   .files = NEW_ARRAY(g->arena, Strings, g->inputs.len),
                   .count = 1};
    EACH (const Node, input, g->inputs)
        PUSH(g->arena, s->names, input->name);
    if (!match_inputs(g->arena, inputs, s->names, s->paths, g->err))
        return false;
    const char *counted = NULL;
    for (int i = 0; i < s->names.len; i++) {
        if (!s->paths[i] || !path_is_folder(s->paths[i]))
            continue;
        if (!list_folder(g->arena, s->paths[i], &s->files[i], g->err))
            return false;
        if (!s->files[i].len)
            return fail(g->err, "the folder %s holds no samples", s->paths[i]);
        if (counted && s->files[i].len != s->count)
            return fail(g->err, "the folder %s holds %d samples, but %s holds %d", counted, s->count, s->paths[i],
                        s->files[i].len);
        counted = s->paths[i];
        s->count = s->files[i].len;
    }
    return true;
}

static bool run_sample(Runner *r, const Samples *s, int index, const InputOptions *inputs, Error *err)
{
    Arena arena = {0};
    InputOptions sample = *inputs;
    sample.files = (Strings){0};
    for (int i = 0; i < s->names.len; i++)
        if (s->paths[i])
            PUSH(&arena, sample.files,
                 arena_printf(&arena, "%s=%s", s->names.at[i], s->files[i].len ? s->files[i].at[index] : s->paths[i]));
    bool ok = run_on_inputs(r, &sample, false, err);
    arena_free(&arena);
    return ok || (s->count > 1 && fail_within(err, "sample %d of %d", index + 1, s->count));
}

int run_samples(Graph *g, const CompileOptions *compile, const InputOptions *inputs, SampleVisitor visit, void *context)
{
    Samples samples;
    Program *p = list_samples(g, inputs, &samples) ? lower_model(g, compile) : NULL;
    const Module *m = p ? compile_program(p, compile, g->err) : NULL;
    Runner *r = m ? runner_new(m, BACKEND_CPU, g->err) : NULL;
    if (!r)
        return 0;
    bool shows_progress = isatty(STDERR_FILENO);
    for (int i = 0; i < samples.count && !g->err->failed; i++) {
        if (shows_progress)
            fprintf(stderr, "\rsample %d of %d", i + 1, samples.count);
        if (run_sample(r, &samples, i, inputs, g->err))
            visit(context, r->outputs);
    }
    if (shows_progress)
        fputc('\n', stderr);
    return g->err->failed ? 0 : samples.count;
}
