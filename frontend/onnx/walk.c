/* Finds the nodes of a graph that its outputs need, and imports them with operands first, in whatever order the file
 * has them. */
#include "frontend/onnx/importer.h"

typedef struct Visit {
    const Onnx__NodeProto *proto;
    enum { UNSEEN, OPEN, DONE } state;
    size_t next_input;
} Visit;

typedef struct Walk {
    Importer *im;
    Map producers; /* Visit by the name of an output */
    Map weights;   /* TensorProto by name */
    LIST(Visit *) path;
} Walk;

Node *lookup_value(const Importer *im, const char *name)
{
    for (const Scope *scope = im->scope; scope; scope = scope->outer)
        if (map_get(&scope->values, name))
            return map_get(&scope->values, name);
    return NULL;
}

static bool index_graph(Walk *w, const Onnx__GraphProto *graph)
{
    Importer *im = w->im;
    for (size_t i = 0; i < graph->n_initializer; i++)
        map_put(&w->weights, decode_name(im->decoder, graph->initializer[i]->name), graph->initializer[i]);
    Visit *visits = NEW_ARRAY(im->arena, Visit, graph->n_node);
    for (size_t i = 0; i < graph->n_node; i++) {
        visits[i].proto = graph->node[i];
        for (size_t j = 0; j < graph->node[i]->n_output; j++) {
            const char *name = decode_name(im->decoder, graph->node[i]->output[j]);
            if (name[0] && (map_get(&w->producers, name) || map_get(&w->weights, name)))
                return fail(im->err, "the tensor '%s' is defined more than once", name);
            map_put(&w->producers, name, &visits[i]);
        }
    }
    return true;
}

/* Makes sure that the name has been, or is about to be, imported. */
static bool reach(Walk *w, const char *name)
{
    Importer *im = w->im;
    Visit *producer = map_get(&w->producers, name);
    const Onnx__TensorProto *weight = map_get(&w->weights, name);
    Tensor value;
    if (producer && producer->state == OPEN)
        return fail(im->err, "the graph has a cycle through the tensor '%s'", name);
    if (producer && producer->state == UNSEEN) {
        producer->state = OPEN;
        PUSH(im->arena, w->path, producer);
    } else if (weight && !map_get(&im->scope->values, name)) {
        if (!decode_tensor(im->decoder, weight, &value))
            return fail_within(im->err, "weight '%s'", name);
        map_put(&im->scope->values, name, graph_constant(im->graph, name, value));
    }
    return producer || lookup_value(im, name) || im->problems.len ||
           fail(im->err, "the tensor '%s' is not defined", name);
}

bool import_nodes(Importer *im, const Onnx__GraphProto *graph, Strings wanted)
{
    Walk w = {im, {.arena = im->arena}, {.arena = im->arena}, {0}};
    if (!index_graph(&w, graph))
        return false;
    EACH (const char, name, wanted) {
        if (!reach(&w, name))
            return false;
        while (w.path.len) {
            Visit *visit = w.path.at[w.path.len - 1];
            if (visit->next_input < visit->proto->n_input) {
                const char *input = decode_name(im->decoder, visit->proto->input[visit->next_input++]);
                if (input[0] && !reach(&w, input))
                    return false;
                continue;
            }
            import_node(im, visit->proto);
            visit->state = DONE;
            w.path.len--;
        }
    }
    return true;
}
