/* Imports a model for the reports, and fills the gaps that the import leaves.
 *
 * The importer needs every size, and skips what no output needs. So a model with unbound dimensions is imported twice
 * more, with two sets of trial sizes and the loose ends as further outputs. What both trials agree on is known. */
#include "tools/report/model_info.h"

#include "ir/support/text.h"
#include "tools/driver/emit.h"

enum { TRIALS = 2 };

/* A leading axis is most likely a batch. The others survive the halvings of a vision model, and stay within the
 * positions of a text model. None is 1, which would broadcast. */
static int64_t trial_size(int trial, int axis)
{
    static const int64_t sizes[TRIALS][2] = {{2, 128}, {3, 384}};
    return sizes[trial][axis > 0];
}

static void **slot_of(Map *map, const void *pointer)
{
    return map_slot(map, (const void *)&pointer, sizeof pointer);
}

static void push_all(Arena *arena, ListedTensors *pending, ListedTensors tensors)
{
    EACH (ListedTensor, tensor, tensors)
        if (tensor)
            PUSH(arena, *pending, tensor);
}

static void mark_needed(const Listing *listing)
{
    Arena arena = {0};
    Map producers = {.arena = &arena};
    EACH (const ListedGraph, graph, listing->graphs) {
        EACH (ListedTensor, tensor, graph->tensors)
            tensor->graph = graph->number;
        EACH (ListedOp, op, graph->ops)
            EACH (const ListedTensor, output, op->outputs)
                *slot_of(&producers, output) = op;
    }
    ListedTensors pending = {0};
    push_all(&arena, &pending, listing->graphs.at[0]->outputs);
    while (pending.len) {
        ListedOp *op = *slot_of(&producers, pending.at[--pending.len]);
        if (!op || op->is_needed)
            continue;
        op->is_needed = true;
        push_all(&arena, &pending, op->inputs);
        EACH (const ListedGraph, subgraph, op->subgraphs)
            push_all(&arena, &pending, subgraph->outputs);
    }
    /* The import refuses only what it needs, which may be a node without outputs that sets a variable. */
    EACH (const ListedGraph, graph, listing->graphs)
        EACH (ListedOp, op, graph->ops)
            op->is_needed |= op->problem != NULL;
    arena_free(&arena);
}

/* Empty if every node is needed. */
static Strings all_outputs(Arena *arena, const ListedGraph *graph)
{
    Strings names = {0};
    EACH (const ListedOp, op, graph->ops)
        EACH (const ListedTensor, output, op->outputs)
            if (output && !op->is_needed)
                PUSH(arena, names, output->name);
    for (int i = 0; names.len && i < graph->outputs.len; i++)
        PUSH(arena, names, graph->outputs.at[i]->name);
    return names;
}

static void apply_dims(ListedTensor *input, const ImportOptions *options)
{
    for (int i = 0; i < input->shape.len; i++) {
        const Binding *dim = input->symbols[i] ? find_binding(options->dims, input->symbols[i]) : NULL;
        if (dim && input->shape.at[i] < 0 && !parse_int(dim->text, &input->shape.at[i]))
            input->shape.at[i] = -1;
    }
}

/* The first axis on which an input has the symbol, so that it gets the same trial size everywhere. */
static int first_axis(const ListedGraph *graph, const char *symbol, int otherwise)
{
    EACH (const ListedTensor, input, graph->inputs)
        for (int i = 0; symbol && i < input->shape.len; i++)
            if (input->symbols[i] && streq(input->symbols[i], symbol))
                return i;
    return otherwise;
}

/* Returns whether any dimension is unbound. */
static bool bind_trial_sizes(Arena *arena, const ListedGraph *graph, int trial, ImportOptions *options)
{
    bool any = false;
    options->shapes.capacity = options->shapes.len; /* so that the user's list stays as it is */
    EACH (const ListedTensor, input, graph->inputs) {
        if (!input->has_shape || listed_count(input) >= 0 || find_binding(options->shapes, input->name))
            continue;
        Ints shape = input->shape;
        for (int i = 0; i < shape.len; i++)
            if (shape.at[i] < 0)
                shape.at[i] = trial_size(trial, first_axis(graph, input->symbols[i], i));
        Binding binding = {input->name, arena_printf(arena, "%s", shape_text(shape).text), NULL};
        PUSH(arena, options->shapes, arena_copy(arena, &binding, sizeof binding));
        any = true;
    }
    return any;
}

/* The one unbound dimension of the inputs that took these two sizes, or NULL. */
static const char *symbol_for(const ListedGraph *graph, int64_t first, int64_t second)
{
    const char *found = NULL;
    EACH (const ListedTensor, input, graph->inputs) {
        for (int i = 0; i < input->shape.len; i++) {
            const char *symbol = input->symbols[i];
            int axis = first_axis(graph, symbol, i);
            if (input->shape.at[i] >= 0 || first != trial_size(0, axis) || second != trial_size(1, axis))
                continue;
            if (!symbol || (found && !streq(found, symbol)))
                return NULL;
            found = symbol;
        }
    }
    return found;
}

static const char *copy_text(Arena *arena, const char *text)
{
    return text ? arena_printf(arena, "%s", text) : NULL;
}

static void merge_tensor(Survey *s, ListedTensor *tensor, const ListedTensor *a, const ListedTensor *b)
{
    if (!tensor->elem_name)
        tensor->elem_name = copy_text(s->arena, a->elem_name);
    if (listed_count(tensor) >= 0 || !a->has_shape || !b->has_shape || a->shape.len != b->shape.len)
        return;
    tensor->has_shape = true;
    tensor->shape = a->shape;
    tensor->varies = a->varies && a->max_count == b->max_count && ints_equal(a->shape, b->shape);
    tensor->max_count = a->max_count;
    for (int i = 0; i < a->shape.len; i++) {
        if (a->varies && b->varies && a->shape.at[i] < 0 && b->shape.at[i] < 0 && streq(a->symbols[i], b->symbols[i]))
            tensor->symbols[i] = copy_text(s->arena, a->symbols[i]);
        if (a->shape.at[i] == b->shape.at[i])
            continue;
        tensor->shape.at[i] = -1;
        if (!tensor->symbols[i])
            tensor->symbols[i] = symbol_for(s->listing.graphs.at[0], a->shape.at[i], b->shape.at[i]);
    }
}

/* A problem that reads the same at both sizes is not one of size. */
static void merge_op(Survey *s, ListedOp *op, const ListedOp *a, const ListedOp *b)
{
    if (op->macs < 0 && a->macs == b->macs)
        op->macs = a->macs;
    if (!op->problem && a->problem && b->problem && streq(a->problem, b->problem)) {
        op->problem = copy_text(s->arena, a->problem);
        op->note = copy_text(s->arena, a->note);
    }
}

static void merge_trials(Survey *s, const Listing *first, const Listing *second)
{
    for (int i = 0; i < s->listing.graphs.len && i < first->graphs.len && i < second->graphs.len; i++) {
        const ListedGraph *graph = s->listing.graphs.at[i];
        const ListedGraph *a = first->graphs.at[i];
        const ListedGraph *b = second->graphs.at[i];
        for (int j = 0; j < graph->tensors.len && j < a->tensors.len && j < b->tensors.len; j++)
            merge_tensor(s, graph->tensors.at[j], a->tensors.at[j], b->tensors.at[j]);
        for (int j = 0; j < graph->ops.len && j < a->ops.len && j < b->ops.len; j++)
            merge_op(s, graph->ops.at[j], a->ops.at[j], b->ops.at[j]);
    }
}

static void fill_gaps(Survey *s, const ImportOptions *given)
{
    Arena arena = {0};
    const ListedGraph *graph = s->listing.graphs.at[0];
    EACH (ListedTensor, input, graph->inputs)
        apply_dims(input, given);
    Strings outputs = all_outputs(&arena, graph);
    Listing trials[TRIALS] = {0};
    for (int i = 0; i < TRIALS; i++) {
        ImportOptions options = *given;
        options.listing = &trials[i];
        options.outputs = outputs.len ? outputs : given->outputs;
        if (bind_trial_sizes(&arena, graph, i, &options) || (outputs.len && i == 0))
            import_model(&arena, s->path, &options, &(Error){0});
        else
            trials[i] = trials[0];
    }
    merge_trials(s, &trials[0], &trials[1]);
    arena_free(&arena);
}

static void add_problem(Survey *s, const Error *cause)
{
    ListedOp *problem = NEW(s->arena, ListedOp);
    problem->problem = copy_text(s->arena, cause->message);
    problem->note = copy_text(s->arena, cause->note[0] ? error_note(cause) : NULL);
    PUSH(s->arena, s->problems, problem);
}

static void gather_problems(Survey *s)
{
    s->problems.len = 0;
    EACH (const ListedOp, problem, s->listing.problems)
        PUSH(s->arena, s->problems, problem);
    EACH (const ListedGraph, graph, s->listing.graphs)
        EACH (const ListedOp, op, graph->ops)
            if (op->problem && op->is_needed)
                PUSH(s->arena, s->problems, op);
}

bool survey_model(Arena *arena, const CompileOptions *options, Survey *s, Error *err)
{
    *s = (Survey){.arena = arena, .path = options->model};
    ImportOptions import = options->import;
    import.listing = &s->listing;
    Error cause = {0};
    bool imports = import_model(arena, s->path, &import, &cause) != NULL;
    if (!s->listing.graphs.len) {
        *err = cause;
        return fail_within(err, "%s", s->path);
    }
    mark_needed(&s->listing);
    gather_problems(s);
    if (!imports && !s->problems.len) {
        add_problem(s, &cause);
        s->refusal = cause;
        fail_within(&s->refusal, "%s", s->path);
        return true;
    }
    import.verbose = false;
    fill_gaps(s, &import);
    gather_problems(s);
    if (imports) /* then no trouble in a branch that is never taken counts */
        s->problems.len = 0;
    return true;
}

CompileOptions without_logs(const CompileOptions *options)
{
    CompileOptions quiet = *options;
    quiet.import.verbose = quiet.passes.time = false;
    quiet.passes.print_after = NULL;
    return quiet;
}

void survey_compile(Survey *s, const CompileOptions *options, bool must_link)
{
    if (s->module || s->problems.len)
        return;
    CompileOptions quiet = without_logs(options);
    Error *cause = NEW(s->arena, Error);
    s->module = compile_model(s->arena, &quiet, cause);
    if (s->module && must_link && !can_embed_weights(s->module, cause))
        s->module = NULL;
    if (!s->module)
        add_problem(s, cause);
}
