/* Imports the first subgraph of a TFLite model: its inputs, the operators that its outputs need, and those outputs.
 * Other subgraphs are imported where an operator runs them. The import goes on after a failure, so that one run finds
 * every problem. */
#include "frontend/problems.h"
#include "frontend/tflite/importer.h"
#include "frontend/tflite/tflite.h"
#include "ir/support/text.h"

/* How much of the subgraphs may be imported, counting each time that they are: they can run one another many times. */
enum { MAX_EXPANDED = 500000 };

typedef struct Problem {
    TfliteOperator *source; /* NULL for that of an input or an output */
    const char *text, *note;
} Problem;

typedef struct Progress {
    LIST(Problem) problems;
    int failures;     /* more than the problems, if an operator fails each time that its subgraph is run */
    int64_t expanded; /* tensors, operators and operands */
} Progress;

bool is_tflite(const Blob *file)
{
    enum { PLACE = 4, LENGTH = 4 };
    return file->size >= PLACE + LENGTH && memcmp(file->data + PLACE, "TFL3", LENGTH) == 0;
}

/* Moves a failure, if there is one, to the list of problems. The operator may be NULL. */
static void record_problem(const Import *im, TfliteOperator *source)
{
    Arena *arena = im->g->arena;
    Error *err = im->g->err;
    if (!err->failed)
        return;
    Problem problem = {source, arena_printf(arena, "%s", err->message), kept_note(arena, err)};
    error_clear(err);
    im->progress->failures++;
    if (source && source->problem)
        return;
    PUSH(arena, im->progress->problems, problem);
    if (source) {
        source->problem = problem.text;
        source->note = problem.note;
    }
}

/* Converters leave the batch open and store it as 1, which is a fair default. A stored 1 elsewhere is not. */
static DeclaredInput declare_input(const TfliteTensor *tensor)
{
    DeclaredInput input = {
        .name = tensor->name, .elem = tensor->type.elem, .has_shape = true, .shape = tensor->signature};
    if (input.shape.len && input.shape.at[0] < 0) {
        input.symbols[0] = "batch";
        input.shape.at[0] = type_fixed_dim(&tensor->type, 0);
    }
    return input;
}

static bool import_inputs(Import *im)
{
    Graph *g = im->g;
    TfliteTensors tensors = im->source->inputs;
    DeclaredInput *inputs = NEW_ARRAY(g->arena, DeclaredInput, tensors.len);
    for (int i = 0; i < tensors.len; i++)
        inputs[i] = declare_input(tensors.at[i]);
    if (!prepare_inputs(g, inputs, tensors.len, im->options))
        return false;
    const char *sizes_note = missing_sizes_note(g, inputs, tensors.len, im->options);
    for (int i = 0; i < tensors.len; i++) {
        TfliteTensor *tensor = tensors.at[i];
        if (tensor->problem || tensor->is_defined)
            fail(g->err, "input '%s': %s", tensor->name, tensor->problem ? tensor->problem : "it is listed twice");
        else if (tensor->is_resource || tensor->is_variable)
            fail(g->err, "input '%s': variables cannot be inputs", tensor->name);
        else if (im->options->expose_state && strstr(tensor->name, STATE_INPUT_PREFIX) == tensor->name)
            fail(g->err, "input '%s': -expose-state keeps such names for the state", tensor->name);
        else if (is_quantized(tensor))
            quantization_of(g, tensor);
        Node *input = g->err->failed ? NULL : import_input(g, &inputs[i], im->options);
        tensor->node = g->err->failed ? NULL : node_annotate(input, tensor_quantization(tensor));
        tensor->is_defined = true;
        if (input && g->err->failed && sizes_note)
            fail_long_note(g->err, sizes_note);
        record_problem(im, NULL);
    }
    return true;
}

static bool choose_outputs(const Import *im, TfliteTensors *outputs)
{
    Graph *g = im->g;
    *outputs = im->options->outputs.len ? (TfliteTensors){0} : im->source->outputs;
    EACH (const char, name, im->options->outputs) {
        TfliteTensor *found = NULL;
        EACH (TfliteTensor, tensor, im->source->tensors)
            found = streq(tensor->name, name) ? tensor : found;
        if (!found) {
            fail(g->err, "the model has no tensor '%s'", name);
            return fail_note(g->err, "-analyze, without -outputs, lists its tensors");
        }
        PUSH(g->arena, *outputs, found);
    }
    return outputs->len || fail(g->err, "the graph has no outputs");
}

static unsigned effects_of(const Import *im, const TfliteOperator *source)
{
    const TfliteOp *op = im->model->has_resources ? find_tflite_op(source) : NULL;
    return op ? op->effects : 0;
}

/* One without outputs is there for its effect, and so must not be passed over, unless -outputs cuts it off. What may
 * set a variable is also needed if something later may read it. */
static bool is_needed(const Import *im, const TfliteOperator *source, bool is_read_later)
{
    bool needed = !source->outputs.len && (im->depth || !im->options->outputs.len);
    EACH (const TfliteTensor, output, source->outputs)
        needed |= output->is_needed;
    return needed || (is_read_later && (effects_of(im, source) & WRITES_VARIABLES));
}

static void mark_needed(const Import *im, TfliteTensors outputs)
{
    EACH (TfliteTensor, output, outputs)
        output->is_needed = true;
    bool is_read_later =
        im->depth || !im->options->outputs.len || im->options->expose_state; /* by the caller, or by the next run */
    for (int i = im->source->operators.len - 1; i >= 0; i--) {
        TfliteOperator *source = im->source->operators.at[i];
        source->is_needed = is_needed(im, source, is_read_later);
        is_read_later |= source->is_needed && (effects_of(im, source) & READS_VARIABLES);
        TfliteTensors inputs = source->is_needed ? operands_of(im, source) : (TfliteTensors){0};
        EACH (TfliteTensor, input, inputs)
            if (input)
                input->is_needed = true;
    }
}

static void list_refusals_within(const Import *im, TfliteOperator *source);

static void import_operators(Import *im)
{
    EACH (TfliteOperator, source, im->source->operators) {
        if (!source->is_needed)
            continue;
        EACH (const TfliteTensor, output, source->outputs)
            if (output->is_defined || output->node)
                fail(im->g->err, "the tensor '%s' is defined more than once", output->name);
        if (!im->g->err->failed)
            import_operator(im, source);
        EACH (TfliteTensor, output, source->outputs)
            output->is_defined = true;
        record_problem(im, source);
        if (source->macs < 0 || source->problem)
            list_refusals_within(im, source);
    }
}

/* An operator that lacks an input, or has failed, may not have run its subgraphs. Walking them with unknown inputs
 * still finds the operators that are refused there. */
static void list_refusals_within(const Import *im, TfliteOperator *source)
{
    const TfliteOp *op = find_tflite_op(source);
    if (!op || source->options_kind != op->options || im->depth > MAX_NESTING)
        return;
    for (int field = 0; op->subgraphs >> field; field++) {
        int64_t number = op->subgraphs >> field & 1 ? option_int(&(TfliteNode){.options = source->options}, field) : 0;
        TfliteGraph *graph = number > 0 && number < im->model->graphs.len ? im->model->graphs.at[number] : NULL;
        if (!graph || graph->is_called)
            continue;
        graph->is_called = graph->is_open = true;
        PUSH(im->g->arena, source->subgraphs, graph);
        EACH (TfliteTensor, input, graph->inputs)
            input->is_defined = true;
        Import inner = {im->g, im->model, graph, im->options, im->progress, im->variables, im->depth + 1};
        mark_needed(&inner, graph->outputs);
        import_operators(&inner);
        graph->is_open = false;
    }
    record_problem(im, source); /* if its options are damaged */
}

TfliteGraph *subgraph_of(Graph *g, const TfliteNode *node, int field)
{
    const TfliteModel *model = node->model->model;
    int64_t number = option_int(node, field);
    if (number < 1 || number >= model->graphs.len)
        fail(g->err, "it cannot run subgraph %" PRId64 " of %d", number, model->graphs.len);
    return g->err->failed ? NULL : model->graphs.at[number];
}

static int64_t size_of(const TfliteGraph *source)
{
    int64_t size = (int64_t)source->tensors.len + source->inputs.len + source->outputs.len;
    EACH (const TfliteOperator, op, source->operators)
        size += (int64_t)1 + op->inputs.len + op->outputs.len;
    return size;
}

static bool may_call(const Import *im, int arguments, int results)
{
    const TfliteGraph *source = im->source;
    Error *err = im->g->err;
    if (source->is_open)
        return fail(err, "subgraph %d runs itself", source->number);
    if (im->depth > MAX_NESTING)
        return fail(err, "subgraphs are nested deeper than the limit of %d", MAX_NESTING);
    if (im->progress->expanded > MAX_EXPANDED)
        return fail(err, "subgraphs are run so often that they grow past the limit of %d parts", MAX_EXPANDED);
    im->progress->expanded += size_of(source);
    if (source->inputs.len != arguments || source->outputs.len != results)
        return fail(err, "subgraph %d must have %d inputs and %d outputs", source->number, arguments, results);
    return true;
}

/* Forgets what an earlier call has left. */
static void bind_arguments(const TfliteGraph *source, Nodes arguments, Error *err)
{
    EACH (TfliteTensor, tensor, source->tensors) {
        tensor->is_defined = false;
        tensor->node = NULL;
    }
    for (int i = 0; i < arguments.len; i++) {
        TfliteTensor *tensor = source->inputs.at[i];
        if (tensor->problem || tensor->type.elem != arguments.at[i]->type.elem)
            fail(err, "subgraph %d cannot take %s as '%s'", source->number, type_text(&arguments.at[i]->type).text,
                 tensor->name);
        tensor->is_defined = true;
        tensor->node = arguments.at[i];
    }
}

Nodes import_subgraph(Graph *g, const TfliteNode *node, int field, Nodes arguments, int count)
{
    TfliteGraph *source = subgraph_of(g, node, field);
    Import im = {g,
                 node->model->model,
                 source,
                 node->import,
                 node->model->progress,
                 node->model->variables,
                 node->model->depth + 1};
    if (!source || !may_call(&im, arguments.len, count))
        return (Nodes){0};
    if (!source->is_called)
        PUSH(g->arena, node->source->subgraphs, source);
    source->is_called = true;
    bind_arguments(source, arguments, g->err);
    if (g->err->failed)
        return (Nodes){0};
    int failures = im.progress->failures;
    Origins origins = g->origins;
    source->is_open = true;
    mark_needed(&im, source->outputs);
    import_operators(&im);
    source->is_open = false;
    g->origins = origins;

    Nodes results = {0};
    EACH (TfliteTensor, output, source->outputs)
        if (tensor_value(g, output))
            PUSH(g->arena, results, output->node);
    if (results.len < count || im.progress->failures > failures)
        fail(g->err, "subgraph %d does not compile", source->number);
    return g->err->failed ? (Nodes){0} : results;
}

static ListedOp *listed_problem(Arena *arena, const Problem *problem)
{
    ListedOp op = {.macs = -1, .problem = problem->text, .note = problem->note};
    if (problem->source) {
        op.name = problem->source->name;
        op.op_type = problem->source->type;
    }
    return arena_copy(arena, &op, sizeof op);
}

static void add_cuts(Arena *arena, Strings *cuts, TfliteTensors tensors)
{
    EACH (const TfliteTensor, tensor, tensors)
        if (tensor)
            add_cut(arena, cuts, tensor->name, tensor->node);
}

/* The last tensors that could be computed: the outputs that were, and what the operators that were not would read. */
static Strings find_cuts(const Import *im, TfliteTensors outputs)
{
    Strings cuts = {0};
    add_cuts(im->g->arena, &cuts, outputs);
    EACH (const TfliteOperator, source, im->source->operators)
        if (source->is_needed && (source->macs < 0 || source->problem))
            add_cuts(im->g->arena, &cuts, source->inputs);
    return cuts;
}

static bool report_problems(const Import *im, TfliteTensors outputs)
{
    Arena *arena = im->g->arena;
    const char *cut = cutting_note(arena, find_cuts(im, outputs));
    ListedOps problems = {0};
    for (int i = 0; i < im->progress->problems.len; i++) {
        Problem *problem = &im->progress->problems.at[i];
        TfliteOperator *source = problem->source;
        if (source && !find_tflite_op(source))
            source->note = problem->note = cut;
        PUSH(arena, problems, listed_problem(arena, problem));
    }
    return fail_with_problems(arena, problems, im->g->err);
}

static bool import_graph(Import *im)
{
    Graph *g = im->g;
    TfliteTensors outputs;
    if (!import_inputs(im) || !choose_outputs(im, &outputs))
        return false;
    mark_needed(im, outputs);
    import_operators(im);
    EACH (TfliteTensor, output, outputs) {
        Node *value = tensor_value(g, output);
        record_problem(im, NULL);
        if (!value)
            continue;
        graph_output(g, output->name, value);
        g->output_quantizations.at[g->outputs.len - 1] = tensor_quantization(output);
    }
    if (!im->progress->problems.len)
        finish_variables(im->variables);
    record_problem(im, NULL);
    return !im->progress->problems.len || report_problems(im, outputs);
}

bool import_tflite(Graph *g, const Blob *file, const ImportOptions *options)
{
    TfliteModel model = {0};
    if (options->listing)
        options->listing->file_bytes = (int64_t)file->size;
    if (!decode_tflite(g->arena, file, &model, g->err))
        return false;
    if (options->checks_gpu)
        check_gpu_compatibility(g->arena, &model);
    Progress progress = {0};
    Variables *variables = find_variables(g, &model, options);
    bool ok = import_graph(&(Import){g, &model, model.graphs.at[0], options, &progress, variables, 0});
    if (!options->listing)
        return ok;
    list_tflite_model(g->arena, &model, options->listing);
    for (int i = 0; i < progress.problems.len; i++)
        if (!progress.problems.at[i].source)
            PUSH(g->arena, options->listing->problems, listed_problem(g->arena, &progress.problems.at[i]));
    return ok;
}
