/* Follows the values of variables through a run, and from one run to the next. */
#include "frontend/tflite/importer.h"
#include "ir/support/text.h"

enum { HANDLE_OPTIONS = 111, CALL_ONCE_OPTIONS = 103 };
enum { MAX_ASSIGNED_IN_BODY = 1024 }; /* they are searched one by one */

static TfliteVariable *add_variable(Variables *variables, const char *name)
{
    TfliteVariable *variable = NEW(variables->graph->arena, TfliteVariable);
    variable->name = name;
    variable->number = variables->all.len;
    PUSH(variables->graph->arena, variables->all, variable);
    return variable;
}

/* That of a VAR_HANDLE's result. Handles with the same container and name share a variable. */
static TfliteVariable *resource_variable(Variables *variables, const TfliteOperator *source, TfliteTensor *handle)
{
    enum { CONTAINER, SHARED_NAME };
    Arena *arena = variables->graph->arena;
    if (handle->variable)
        return handle->variable;
    FlatTable options = source->options_kind == HANDLE_OPTIONS ? source->options : (FlatTable){source->options.buffer};
    const char *container = flat_string(arena, options, CONTAINER);
    const char *name = flat_string(arena, options, SHARED_NAME);
    const char *key = arena_printf(arena, "%zu:%s%s", strlen(container), container, name);
    if (!map_get(&variables->by_name, key))
        map_put(&variables->by_name, key, add_variable(variables, name));
    handle->variable = map_get(&variables->by_name, key);
    return handle->variable;
}

static void mark_assigned(Variables *variables, const TfliteGraph *graph)
{
    EACH (const TfliteOperator, source, graph->operators) {
        TfliteTensor *handle = is_builtin(source, "ASSIGN_VARIABLE", 2) ? source->inputs.at[0] : NULL;
        if (handle && is_builtin(handle->source, "VAR_HANDLE", 0))
            resource_variable(variables, handle->source, handle)->may_change = true;
        else if (handle)
            variables->all_may_change = true;
    }
}

/* Converters may leave weights in variables that only CALL_ONCE sets. Those must stay constants. */
Variables *find_variables(Graph *g, const TfliteModel *model, const ImportOptions *options)
{
    Variables *variables = NEW(g->arena, Variables);
    *variables = (Variables){.graph = g, .options = options, .by_name = {.arena = g->arena}};
    int64_t initializer = -1;
    EACH (const TfliteOperator, source, model->graphs.at[0]->operators)
        if (is_builtin(source, "CALL_ONCE", 0) && source->options_kind == CALL_ONCE_OPTIONS)
            initializer = flat_int(source->options, 0, 4, 0);
    EACH (const TfliteGraph, graph, model->graphs)
        if (graph->number != initializer)
            mark_assigned(variables, graph);
    return variables;
}

/* The input of a new pair, whose output is the variable's latest value, or `true` if there is no variable. */
static Node *add_state(Variables *variables, TfliteVariable *variable, Type type)
{
    Graph *g = variables->graph;
    Node *input = graph_input(g, arena_printf(g->arena, STATE_INPUT_PREFIX "%d", variables->states.len), type);
    PUSH(g->arena, variables->states, ((Assignment){variable, input}));
    return input;
}

/* All exposed state stands for 0 before the first run, so that a caller can reset it without knowing the model. Other
 * initial values stay in the graph, which takes them as long as one more pair says that there has been no run. */
static Node *value_at_start(Variables *variables, TfliteVariable *variable)
{
    Node *initial = variable->initial;
    if (!variables->options->expose_state || !(variable->may_change || variables->all_may_change))
        return initial;
    Node *input = node_annotate(add_state(variables, variable, initial->type), variable->quantization);
    if (is_filled_with(initial, variable->quantization.zero_point))
        return input;
    if (!variables->has_run)
        variables->has_run = add_state(variables, NULL, type_new(BOOL, INTS(1)));
    Graph *g = variables->graph;
    return op_select(g, op_reshape(g, variables->has_run, (Ints){0}), input, initial);
}

static Node **current_value(const Variables *variables, TfliteVariable *variable)
{
    return variables->is_initializing ? &variable->initial : &variable->latest;
}

/* A variable that nothing has set stands for zeros, in the type of the tensor and in that shape. */
static Node *read_variable(const TfliteNode *node, TfliteVariable *variable, const TfliteTensor *like, Shape shape)
{
    Variables *variables = node->model->variables;
    if (*current_value(variables, variable))
        return *current_value(variables, variable);
    variable->quantization = tensor_quantization(like);
    if (!variable->initial)
        variable->initial = op_splat(variables->graph, like->type.elem, shape, variable->quantization.zero_point);
    if (!variables->is_initializing)
        variable->latest = variable->start = value_at_start(variables, variable);
    return *current_value(variables, variable);
}

void assign_variable(const TfliteNode *node, TfliteVariable *variable, Node *value)
{
    Variables *variables = node->model->variables;
    Node **current = current_value(variables, variable);
    Assignments *open = variables->open;
    int place = 0;
    while (open && place < open->list.len && open->list.at[place].variable != variable)
        place++;
    if (place == MAX_ASSIGNED_IN_BODY)
        fail(variables->graph->err, "a loop or a branch sets more variables than the limit of %d", place);
    else if (open && place == open->list.len)
        PUSH(variables->graph->arena, open->list, ((Assignment){variable, *current}));
    *current = value;
}

void record_assignments(const TfliteNode *node, Assignments *assignments)
{
    Variables *variables = node->model->variables;
    assignments->outer = variables->open;
    variables->open = assignments;
}

void undo_assignments(const TfliteNode *node)
{
    Variables *variables = node->model->variables;
    for (int i = 0; i < variables->open->list.len; i++) {
        Assignment *assignment = &variables->open->list.at[i];
        assignment->after = *current_value(variables, assignment->variable);
        *current_value(variables, assignment->variable) = assignment->before;
    }
    variables->open = variables->open->outer;
}

Node *read_state(Graph *g, const TfliteNode *node, int input, Shape shape)
{
    TfliteTensor *tensor = input < node->inputs.len ? node->inputs.at[input] : NULL;
    if (!tensor || node->in[input] || tensor->problem)
        fail(g->err, "its input %d must be a variable tensor", input);
    if (g->err->failed || !tensor)
        return graph_placeholder(g);
    if (!tensor->variable)
        tensor->variable = add_variable(node->model->variables, tensor->name);
    tensor->variable->may_change = true;
    return op_reshape(g, read_variable(node, tensor->variable, tensor, shape), shape);
}

void write_state(Graph *g, const TfliteNode *node, int input, Node *value)
{
    if (!g->err->failed)
        assign_variable(node, node->inputs.at[input]->variable, value);
}

static void warn_of_lost_state(const Variables *variables)
{
    Arena *arena = variables->graph->arena;
    Strings names = {0};
    EACH (const TfliteVariable, variable, variables->all)
        if (variable->start && variable->latest != variable->start)
            PUSH(arena, names, variable->name);
    if (!names.len || !variables->options->warnings)
        return;
    const char *others = names.len > 1 ? arena_printf(arena, " and %d more", names.len - 1) : "";
    PUSH(arena, *variables->options->warnings,
         arena_printf(arena,
                      "the model's state ('%s'%s) does not last: every run starts from its initial value; "
                      "-stateful keeps it",
                      names.at[0], others));
}

void finish_variables(Variables *variables)
{
    Graph *g = variables->graph;
    if (!variables->options->expose_state)
        warn_of_lost_state(variables);
    for (int i = 0; i < variables->states.len; i++) {
        const TfliteVariable *variable = variables->states.at[i].variable;
        const Node *input = variables->states.at[i].before;
        Node *last = variable ? variable->latest : op_splat(g, BOOL, INTS(1), 1);
        if (variable && !type_equal(&last->type, &input->type))
            fail(g->err, "the variable '%s' starts a run as %s, but ends it as %s", variable->name,
                 type_text(&input->type).text, type_text(&last->type).text);
        graph_output(g, arena_printf(g->arena, STATE_OUTPUT_PREFIX "%d", i), last);
        g->output_quantizations.at[g->outputs.len - 1] = input->quantization;
    }
}

/* A handle is the variable's number, as a constant, so that it can be handed to a subgraph. */
static void import_handle(Graph *g, const TfliteNode *node)
{
    const TfliteVariable *variable = resource_variable(node->model->variables, node->source, node->outputs.at[0]);
    node->out[0] = op_number(g, I32, variable->number);
}

static TfliteVariable *variable_behind(Graph *g, const TfliteNode *node)
{
    const Variables *variables = node->model->variables;
    double number = 0;
    if (node->inputs.at[0]->is_resource && node_number(node->in[0], &number) && number >= 0 &&
        number < variables->all.len)
        return variables->all.at[(int)number];
    fail(g->err, "its handle '%s' does not come straight from a VAR_HANDLE", node->inputs.at[0]->name);
    return NULL;
}

static void import_read(Graph *g, const TfliteNode *node)
{
    TfliteVariable *variable = variable_behind(g, node);
    const TfliteTensor *output = node->outputs.at[0];
    if (variable)
        node->out[0] = read_variable(node, variable, output, type_shape(&output->type));
}

/* A body may not run, and then the variable keeps the value that it had. */
static void import_assign(Graph *g, const TfliteNode *node)
{
    TfliteVariable *variable = variable_behind(g, node);
    if (variable && node->model->variables->open)
        read_variable(node, variable, node->inputs.at[1], shape_of(node->in[1]));
    if (variable)
        assign_variable(node, variable, node->in[1]);
}

/* Its subgraph runs in the first run only, so what it assigns are the initial values. */
static void import_call_once(Graph *g, const TfliteNode *node)
{
    Variables *variables = node->model->variables;
    bool is_late = node->model->depth > 0;
    EACH (const TfliteVariable, variable, variables->all)
        is_late |= variable->latest != NULL;
    if (is_late) {
        fail(g->err, "it must be in the first subgraph, before any variable is used");
        return;
    }
    variables->is_initializing = true;
    import_subgraph(g, node, 0, (Nodes){0}, 0);
    variables->is_initializing = false;
}

const TfliteOp tflite_variable_ops[] = {
    {.name = "VAR_HANDLE", .options = HANDLE_OPTIONS, .import = import_handle},
    {.name = "READ_VARIABLE", .inputs = {1, 1}, .effects = READS_VARIABLES, .import = import_read},
    {.name = "ASSIGN_VARIABLE",
     .inputs = {2, 2},
     .gives_nothing = true,
     .effects = WRITES_VARIABLES,
     .import = import_assign},
    {.name = "CALL_ONCE",
     .options = CALL_ONCE_OPTIONS,
     .gives_nothing = true,
     .effects = WRITES_VARIABLES,
     .subgraphs = 1 << 0,
     .import = import_call_once},
    {0},
};
