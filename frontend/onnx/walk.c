/* Finds the nodes of a graph that its outputs need, and imports them with operands first, in whatever order the file
 * has them. The path is kept in a list, as a graph may be deeper than the stack. */
#include "frontend/onnx/importer.h"

/* What gives a name its value: a node, a weight or a sparse weight. */
typedef struct Source {
    const Onnx__NodeProto *node;
    const Onnx__TensorProto *weight;
    const Onnx__SparseTensorProto *sparse;
    enum { UNSEEN, OPEN, DONE } state;
    Strings needs; /* a node's inputs, then the outer names that its subgraphs use */
    int next_need;
} Source;

typedef struct Walk {
    Importer *im;
    Arena arena;
    Map sources; /* Source by name */
    LIST(Source *) path;
} Walk;

static bool define(Walk *w, ProtobufCBinaryData bytes, Source *source)
{
    const char *name = decode_name(w->im->decoder, bytes);
    bool is_input = map_get(&w->im->scope->values, name) != NULL;
    if (name[0] && (map_get(&w->sources, name) || (is_input && source->node)))
        return fail(w->im->err, "the tensor '%s' is defined more than once", name);
    if (name[0] && !is_input)
        map_put(&w->sources, name, source);
    return true;
}

static Source *source_new(Walk *w, Source source)
{
    return arena_copy(&w->arena, &source, sizeof source);
}

static bool index_graph(Walk *w, const Onnx__GraphProto *graph)
{
    for (size_t i = 0; i < graph->n_initializer; i++)
        define(w, graph->initializer[i]->name, source_new(w, (Source){.weight = graph->initializer[i]}));
    for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
        const Onnx__SparseTensorProto *sparse = graph->sparse_initializer[i];
        if (sparse->values)
            define(w, sparse->values->name, source_new(w, (Source){.sparse = sparse}));
    }
    for (size_t i = 0; i < graph->n_node; i++) {
        Source *source = source_new(w, (Source){.node = graph->node[i]});
        for (size_t j = 0; j < graph->node[i]->n_output; j++)
            define(w, graph->node[i]->output[j], source);
    }
    return !w->im->err->failed;
}

Map weight_names(Importer *im, Arena *arena, const Onnx__GraphProto *graph)
{
    Map weights = {.arena = arena};
    for (size_t i = 0; i < graph->n_initializer; i++)
        map_put(&weights, decode_name(im->decoder, graph->initializer[i]->name), im);
    for (size_t i = 0; i < graph->n_sparse_initializer; i++)
        if (graph->sparse_initializer[i]->values)
            map_put(&weights, decode_name(im->decoder, graph->sparse_initializer[i]->values->name), im);
    return weights;
}

static Map defined_names(Importer *im, Arena *arena, const Onnx__GraphProto *graph)
{
    Map defined = weight_names(im, arena, graph);
    for (size_t i = 0; i < graph->n_input; i++)
        map_put(&defined, decode_name(im->decoder, graph->input[i]->name), im);
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t j = 0; j < graph->node[i]->n_output; j++)
            map_put(&defined, decode_name(im->decoder, graph->node[i]->output[j]), im);
    return defined;
}

/* The names that a subgraph uses and does not define, each once. */
static const Strings *free_names(Importer *im, const Onnx__GraphProto *graph, int depth)
{
    Strings *names = map_find(&im->free_names, (const void *)&graph, sizeof(void *));
    if (names)
        return names;
    Strings used = {0};
    for (size_t i = 0; i < graph->n_node; i++)
        add_needs(im, graph->node[i], depth, &used);
    for (size_t i = 0; i < graph->n_output; i++)
        PUSH(im->arena, used, decode_name(im->decoder, graph->output[i]->name));

    Arena arena = {0};
    Map seen = defined_names(im, &arena, graph);
    names = NEW(im->arena, Strings);
    EACH (const char, name, used) {
        if (!map_get(&seen, name))
            PUSH(im->arena, *names, name);
        map_put(&seen, name, &seen);
    }
    arena_free(&arena);
    *map_slot(&im->free_names, (const void *)&graph, sizeof(void *)) = names;
    return names;
}

/* A subgraph that is nested too deeply is not looked into: it is refused if it is ever imported. */
void add_needs(Importer *im, const Onnx__NodeProto *node, int depth, Strings *needs)
{
    for (size_t i = 0; i < node->n_input; i++)
        PUSH(im->arena, *needs, decode_name(im->decoder, node->input[i]));
    for (size_t i = 0; i < node->n_attribute && depth < MAX_NESTING; i++) {
        const Onnx__GraphProto *graph =
            node->attribute[i]->g.len ? decode_subgraph(im->decoder, node->attribute[i]) : NULL;
        const Strings *names = graph ? free_names(im, graph, depth + 1) : &(Strings){0};
        EACH (const char, name, *names)
            PUSH(im->arena, *needs, name);
    }
}

static Value weight_value(Importer *im, const char *name, const Source *source)
{
    if (source->sparse)
        return value_of_tensor(import_sparse(im, source->sparse));
    if (source->weight->data_type == ONNX_STRING)
        return import_strings(im, source->weight);
    Tensor value;
    return value_of_tensor(decode_tensor(im->decoder, source->weight, &value) ? graph_constant(im->graph, name, value)
                                                                              : NULL);
}

static void import_weight(Importer *im, const char *name, const Source *source)
{
    Value value = weight_value(im, name, source);
    bind_value(im, name, im->err->failed ? (Value){0} : value);
    if (im->err->failed) {
        fail_within(im->err, "weight '%s'", name);
        record_problem(im, NEW(im->arena, Outcome));
    }
}

/* Makes sure that the name has been, or is about to be, imported, if this graph defines it. */
static bool reach(Walk *w, const char *name)
{
    Source *source = map_get(&w->sources, name);
    if (!source || source->state == DONE)
        return true;
    if (source->state == OPEN)
        return fail(w->im->err, "the graph has a cycle through the tensor '%s'", name);
    if (source->node) {
        add_needs(w->im, source->node, w->im->scope->depth, &source->needs);
        PUSH(&w->arena, w->path, source);
    } else {
        import_weight(w->im, name, source);
    }
    source->state = source->node ? OPEN : DONE;
    return !w->im->err->failed;
}

static bool import_needed(Walk *w, const char *name)
{
    if (!reach(w, name))
        return false;
    while (w->path.len && w->im->expansion <= MAX_EXPANSION) {
        Source *source = w->path.at[w->path.len - 1];
        if (source->next_need < source->needs.len) {
            if (!reach(w, source->needs.at[source->next_need++]))
                return false;
            continue;
        }
        import_node(w->im, source->node);
        source->state = DONE;
        w->path.len--;
    }
    return !w->path.len && (find_value(w->im, name) || fail(w->im->err, "the tensor '%s' is not defined", name));
}

/* The work of walking a graph once more, in nodes. One with very many or very long names counts as several. */
static int64_t walk_cost(const Onnx__GraphProto *graph)
{
    enum { BYTES_PER_NAME = 64, BYTES_PER_NODE = 1024 };
    size_t bytes = 0;
    for (size_t i = 0; i < graph->n_node; i++) {
        const Onnx__NodeProto *node = graph->node[i];
        bytes += node->name.len + BYTES_PER_NAME * (node->n_input + node->n_output + node->n_attribute);
        for (size_t j = 0; j < node->n_input; j++)
            bytes += node->input[j].len;
        for (size_t j = 0; j < node->n_output; j++)
            bytes += node->output[j].len;
    }
    return (int64_t)(graph->n_node + graph->n_initializer + graph->n_sparse_initializer + bytes / BYTES_PER_NODE);
}

bool import_nodes(Importer *im, const Onnx__GraphProto *graph, Strings wanted)
{
    Walk w = {.im = im};
    w.sources.arena = &w.arena;
    bool ok = (!im->scope->depth || charge_expansion(im, walk_cost(graph))) && index_graph(&w, graph);
    EACH (const char, name, wanted)
        ok = ok && import_needed(&w, name);
    arena_free(&w.arena);
    return ok;
}
