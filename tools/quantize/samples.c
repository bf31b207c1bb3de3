/* Lists the samples in the input folders and runs them, with progress on a terminal. */
#include "tools/quantize/samples.h"

#include <unistd.h>

#include "ir/support/path.h"

/* Where one input gets its values. */
typedef struct Source {
    const char *path;
    TensorRequest request;
    Strings files; /* if the path is a folder */
    int batch;     /* the files that one run takes */
} Source;

typedef struct Samples {
    Source *sources; /* one for each input */
    int count, batch;
} Samples;

/* A listing is filled once only, so the imports that find the inputs' sizes go without. */
Graph *load_listed_graph(Arena *arena, CompileOptions *compile, InputOptions *inputs, Listing *listing, Error *err)
{
    compile->quantize = (QuantizeOptions){0};
    compile->state = (StateOptions){0}; /* samples come in any order, so each brings its own */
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

static bool list_source(Arena *arena, Source *source, Error *err)
{
    SampleFolder folder;
    if (!list_sample_folder(arena, source->path, &source->request, &folder, err))
        return false;
    if (folder.strays.len)
        report_warning("nncc-run", arena_printf(arena, "skipped %d file%s that cannot be a sample: %s%s",
                                                folder.strays.len, folder.strays.len == 1 ? "" : "s",
                                                folder.strays.at[0], folder.strays.len == 1 ? "" : " and more"));
    source->files = folder.samples;
    source->batch = is_batch_item(source->files.at[0], &source->request) ? (int)source->request.shape.at[0] : 1;
    return true;
}

static bool list_samples(Runner *r, const InputOptions *inputs, Samples *s, Error *err)
{
    const Program *p = r->m->program;
    Feed feed = feed_new(p->arena, r, inputs);
    *s = (Samples){.sources = NEW_ARRAY(p->arena, Source, p->inputs.len), .count = 1, .batch = 1};
    const char **paths = input_paths(p, inputs, true, err);
    const char *counted = NULL;
    for (int i = 0; paths && i < p->inputs.len; i++) {
        Source *source = &s->sources[i];
        *source = (Source){.path = paths[i], .request = feed_request(&feed, i)};
        if (!path_is_folder(source->path))
            continue;
        if (!list_source(p->arena, source, err))
            return false;
        if (counted && source->files.len != s->count)
            return fail(err, "the folder %s holds %d samples, but %s holds %d", counted, s->count, source->path,
                        source->files.len);
        if (counted && source->batch != s->batch)
            return fail(err, "a run takes %d of the samples in %s, but %d of those in %s", s->batch, counted,
                        source->batch, source->path);
        counted = source->path;
        s->count = source->files.len;
        s->batch = source->batch;
    }
    return paths != NULL;
}

/* Stacks the files from `first` on. The last batch is filled from the start of the folder, as zeros would skew it. */
static bool feed_batch(Feed *feed, int index, const Source *source, int first, Error *err)
{
    Arena arena = {0};
    TensorRequest request = batch_item(&source->request);
    Tensor batch = {0};
    for (int i = 0; i < source->batch; i++) {
        Tensor item;
        if (!read_tensor_file(&arena, source->files.at[(first + i) % source->files.len], &request, &item, err))
            break;
        request.shape = type_fixed_shape(&item.type); /* the first settles what is open */
        Ints shape = request.shape;
        shape.at[0] = source->batch;
        batch = i ? batch : tensor_new(&arena, type_new(item.type.elem, shape));
        memcpy(batch.blob->data + i * type_bytes(&item.type), item.blob->data, (size_t)type_bytes(&item.type));
    }
    bool ok = err->failed ? fail_within(err, "input '%s'", request.name) : feed_tensor(feed, index, &batch, err);
    arena_free(&arena);
    return ok;
}

static bool run_batch(Runner *r, const Samples *s, int first, const InputOptions *inputs, Error *err)
{
    Arena arena = {0};
    Feed feed = feed_new(&arena, r, inputs);
    const char **arguments = NEW_ARRAY(&arena, const char *, r->m->program->inputs.len);
    for (int i = 0; i < r->m->program->inputs.len && !err->failed; i++) {
        const Source *source = &s->sources[i];
        if (source->batch > 1)
            feed_batch(&feed, i, source, first, err);
        else
            arguments[i] = source->files.len ? source->files.at[first] : source->path;
    }
    if (!err->failed)
        feed_arguments(&feed, arguments, err);
    arena_free(&arena);
    return (!err->failed && runner_run(r, err)) ||
           (s->count > 1 && fail_within(err, "sample %d of %d", first + 1, s->count));
}

int run_samples(Graph *g, const CompileOptions *compile, const InputOptions *inputs, SampleVisitor visit, void *context)
{
    Samples samples;
    Program *p = lower_model(g, compile);
    const Module *m = p ? compile_program(p, compile, g->err) : NULL;
    Runner *r = m ? runner_new(m, BACKEND_CPU, g->err) : NULL;
    if (!r || !list_samples(r, inputs, &samples, g->err))
        return 0;
    bool shows_progress = isatty(STDERR_FILENO);
    for (int i = 0; i < samples.count && !g->err->failed; i += samples.batch) {
        if (shows_progress)
            fprintf(stderr, "\rsample %d of %d", i + 1, samples.count);
        if (run_batch(r, &samples, i, inputs, g->err))
            visit(context, r->outputs);
    }
    if (shows_progress)
        fputc('\n', stderr);
    return g->err->failed ? 0 : samples.count;
}
