/* Operators that run other subgraphs. Converters write a recurrent layer as a loop, which stays one. */
#include "frontend/tflite/variables.h"

static Nodes inputs_from(const TfliteNode *node, int first)
{
    return (Nodes){.at = node->in + first, .len = node->inputs.len - first};
}

enum { DECOMPOSITION = 1 }; /* among the options of a composite */

static void import_composite(Graph *g, const TfliteNode *node)
{
    Nodes results = import_subgraph(g, node, DECOMPOSITION, inputs_from(node, 0), node->outputs.len);
    for (int i = 0; i < results.len; i++)
        node->out[i] = results.at[i];
}

static Node *as_condition(Graph *g, Node *x)
{
    return op_reshape(g, x, (Ints){0});
}

/* What the body only hands on is not carried, so that weights and sizes stay known. A branch has no such body. */
static bool is_carried(const TfliteGraph *body, int i)
{
    return !body || i >= body->inputs.len || i >= body->outputs.len || body->inputs.at[i] != body->outputs.at[i];
}

static void take_results(Graph *g, const TfliteNode *node, Node *control, const TfliteGraph *body,
                         const Assignments *assigned)
{
    int result = 0;
    for (int i = 0; i < node->outputs.len; i++)
        node->out[i] = is_carried(body, i) ? op_result(g, control, result++) : node->in[i];
    for (int i = 0; i < assigned->list.len && !g->err->failed; i++)
        assign_variable(node, assigned->list.at[i].variable, op_result(g, control, result++));
}

/* The variables that either branch sets follow the operator's own results. */
static void import_if(Graph *g, const TfliteNode *node)
{
    Graph *branches[2];
    Assignments assigned = {0};
    for (int i = 0; i < 2; i++) {
        branches[i] = graph_new_body(g);
        int earlier = assigned.list.len;
        record_assignments(node, &assigned);
        Nodes results = import_subgraph(branches[i], node, i, inputs_from(node, 1), node->outputs.len);
        undo_assignments(node);
        EACH (Node, result, results)
            graph_output(branches[i], NULL, result);
        for (int k = 0; k < assigned.list.len; k++)
            graph_output(branches[i], NULL, assigned.list.at[k].after);
        for (int k = earlier; i == 1 && k < assigned.list.len; k++)
            graph_output(branches[0], NULL, assigned.list.at[k].before);
    }
    take_results(g, node, op_if(g, as_condition(g, node->in[0]), branches[0], branches[1]), NULL, &assigned);
}

enum { CONDITION, BODY }; /* the options of a loop */

static Node *goes_on(Graph *g, const TfliteNode *node, Nodes state)
{
    Nodes results = import_subgraph(g, node, CONDITION, state, 1);
    return results.len ? as_condition(g, results.at[0]) : graph_placeholder(g);
}

/* The variables that are in the list already are carried too, after the operands. */
static Graph *import_body(Graph *g, const TfliteNode *node, const TfliteGraph *source, Assignments *assigned)
{
    Graph *body = graph_new_body(g);
    Nodes state = {0};
    for (int i = 0; i < node->inputs.len; i++)
        PUSH(g->arena, state, is_carried(source, i) ? graph_input(body, NULL, node->in[i]->type) : node->in[i]);
    record_assignments(node, assigned);
    for (int i = 0; i < assigned->list.len; i++)
        assign_variable(node, assigned->list.at[i].variable,
                        graph_input(body, NULL, assigned->list.at[i].before->type));
    Nodes next = import_subgraph(body, node, BODY, state, state.len);
    graph_output(body, NULL, goes_on(body, node, next));
    undo_assignments(node);
    for (int i = 0; i < next.len; i++)
        if (is_carried(source, i))
            graph_output(body, NULL, next.at[i]);
    for (int i = 0; i < assigned->list.len; i++)
        graph_output(body, NULL, assigned->list.at[i].after);
    return body;
}

/* Which variables the body sets is known only once it is imported. If there are any, it is imported again. */
static void import_while(Graph *g, const TfliteNode *node)
{
    const TfliteGraph *source = subgraph_of(g, node, BODY);
    if (!source || !require_outputs(g, node, node->inputs.len))
        return;
    Node *starts = goes_on(g, node, inputs_from(node, 0));
    Assignments assigned = {0};
    Graph *body = import_body(g, node, source, &assigned);
    if (assigned.list.len && !g->err->failed)
        body = import_body(g, node, source, &assigned);
    Nodes initial = {0};
    for (int i = 0; i < node->inputs.len; i++)
        if (is_carried(source, i))
            PUSH(g->arena, initial, node->in[i]);
    for (int i = 0; i < assigned.list.len; i++)
        PUSH(g->arena, initial, assigned.list.at[i].before);
    take_results(g, node, op_while(g, starts, initial, body), source, &assigned);
}

/* A loop collects its results with list[i] = item, which converters spell
 *
 *     concatenation(slice(list, [0, 0...], [i, -1...]), item, slice(list, [i + 1, 0...], [-1, -1...]))
 *
 * The shapes of the two slices change with i, so the three operators are imported as one, with these operands. */
enum { WHOLE, ITEM, HEAD_START, HEAD_SIZE, TAIL_START, TAIL_SIZE, LIST_WRITE_OPERANDS };

TfliteTensors list_write_operands(Arena *arena, const TfliteOperator *source)
{
    if (!is_builtin(source, "CONCATENATION", 3))
        return (TfliteTensors){0};
    const TfliteOperator *slices[] = {source->inputs.at[0]->source, source->inputs.at[2]->source};
    if (!is_builtin(slices[0], "SLICE", 3) || !is_builtin(slices[1], "SLICE", 3))
        return (TfliteTensors){0};
    TfliteTensor **head = slices[0]->inputs.at;
    TfliteTensor **tail = slices[1]->inputs.at;
    if (head[0] != tail[0] || !head[1]->data || head[2]->data || tail[1]->data || !tail[2]->data)
        return (TfliteTensors){0};
    TfliteTensor *operands[] = {head[0], source->inputs.at[1], head[1], head[2], tail[1], tail[2]};
    return (TfliteTensors){.at = (TfliteTensor **)arena_copy(arena, (const void *)operands, sizeof operands),
                           .len = LIST_WRITE_OPERANDS};
}

/* The i of [i, rest, rest...], or NULL. */
static Node *leading_bound(Node *bounds, double rest)
{
    if (bounds->op == OP_CONCAT) {
        for (int i = 1; i < bounds->in.len; i++)
            if (!is_filled_with(bounds->in.at[i], rest))
                return NULL;
        bounds = bounds->in.at[0];
    }
    while (bounds->op == OP_RESHAPE)
        bounds = bounds->in.at[0];
    return fixed_count(bounds) == 1 ? bounds : NULL;
}

static void import_list_write(Graph *g, const TfliteNode *node)
{
    enum { AXIS, ACTIVATION };
    Node *index = leading_bound(node->in[HEAD_SIZE], -1);
    const Node *next = mapped_by(leading_bound(node->in[TAIL_START], 0), S_ADD);
    if (!index || !next || next->in.at[0] != index || !node_is_number(next->in.at[1], 1) ||
        !is_filled_with(node->in[HEAD_START], 0) || !is_filled_with(node->in[TAIL_SIZE], -1) ||
        option_int(node, AXIS)) {
        fail(g->err, "it joins slices whose bounds are computed, but does not just replace one entry of a list");
        return;
    }
    Node *list = op_scatter(g, node->in[WHOLE], op_reshape(g, index, INTS(1)), node->in[ITEM], 0, S_NONE);
    node->out[0] = fused_activation(g, node, ACTIVATION, list);
}

const TfliteOp tflite_list_write = {.name = "CONCATENATION",
                                    .options = 10,
                                    .inputs = {LIST_WRITE_OPERANDS, LIST_WRITE_OPERANDS},
                                    .import = import_list_write};

#define VARIADIC .inputs = {1, ANY_NUMBER}, .splits = true, .effects = READS_VARIABLES | WRITES_VARIABLES

const TfliteOp tflite_control_ops[] = {
    {.name = "IF", .options = 92, VARIADIC, .gives_nothing = true, .subgraphs = 1 << 0 | 1 << 1, .import = import_if},
    {.name = "WHILE",
     .options = 93,
     VARIADIC,
     .subgraphs = 1 << CONDITION | 1 << BODY,
     .import = import_while,
     .limit = "no shape may change between iterations"},
    {.name = "STABLEHLO_COMPOSITE",
     .options = SECOND_OPTIONS + 21,
     VARIADIC,
     .subgraphs = 1 << DECOMPOSITION,
     .import = import_composite},
    {0},
};
