/* Loop and Scan. A loop stays one if its shapes are the same in every iteration:
 *
 *     for (i = 0; condition && i < limit; i++)
 *         condition, state, stacks[i] = body(i, state, scanned[i])
 *
 * Otherwise it is unrolled, which takes a number of iterations that is known when compiling. */
#include "frontend/onnx/importer.h"

typedef struct Loop {
    Importer *im;
    const Onnx__GraphProto *body;
    Node *limit, *condition; /* scalars; either may be NULL */
    Values initial;
    Nodes scanned; /* a Scan's inputs, read along their first axis */
    int stacks;    /* outputs that collect a value from each iteration */
} Loop;

/* What one iteration gives. */
typedef struct Iteration {
    Node *condition; /* NULL if the loop takes none */
    Values state;
    Nodes stacked;
} Iteration;

/* A body may declare the counter and the condition as lists of one. */
static Value as_declared(Graph *g, Node *scalar, const Onnx__GraphProto *body, size_t input)
{
    const Onnx__TypeProto *type = input < body->n_input ? body->input[input]->type : NULL;
    bool is_list = type && type->tensor_type && type->tensor_type->shape && type->tensor_type->shape->n_dim == 1;
    return value_of_tensor(op_with_rank(g, scalar, is_list));
}

/* The condition that comes in is true, or there would be no such iteration. */
static Values step_arguments(const Loop *loop, Graph *g, Node *index, Values state)
{
    Values arguments = {0};
    if (!loop->scanned.len) {
        PUSH(g->arena, arguments, as_declared(g, index, loop->body, 0));
        PUSH(g->arena, arguments, as_declared(g, op_number(g, BOOL, true), loop->body, 1));
    }
    for (int i = 0; i < state.len; i++)
        PUSH(g->arena, arguments, state.at[i]);
    EACH (Node, x, loop->scanned)
        PUSH(g->arena, arguments, value_of_tensor(op_gather(g, x, index, 0)));
    return arguments;
}

static bool import_step(const Loop *loop, Graph *g, Node *index, Values state, Iteration *step)
{
    Importer *im = loop->im;
    Values results = {0};
    if (!import_body(im, g, loop->body, step_arguments(loop, g, index, state), &results))
        return false;
    int first = !loop->scanned.len;
    *step = (Iteration){.state = {results.at + first, state.len, state.len}};
    if (loop->condition) {
        Node *condition = results.at[0].tensor;
        if (!condition || condition->type.elem != BOOL || fixed_count(condition) != 1)
            return fail(im->err, "the first output of its body is not one bool");
        step->condition = op_reshape(g, condition, (Ints){0});
    }
    for (int i = first + state.len; i < results.len; i++) {
        if (!results.at[i].tensor)
            return fail(im->err, "output %d of its body is not a tensor", i);
        PUSH(im->arena, step->stacked, results.at[i].tensor);
    }
    return true;
}

static bool is_known_as(Importer *im, Node *condition, bool value)
{
    return condition && condition->is_const_expr && require_const_int(im, condition, "the condition") == value;
}

/* Negative unless the number of iterations is known without running any. */
static int64_t constant_trip_count(const Loop *loop, const Carried *carried, Node *condition)
{
    Importer *im = loop->im;
    if (is_known_as(im, loop->condition, false))
        return 0;
    if ((loop->limit && !loop->limit->is_const_expr) || (loop->condition && !loop->condition->is_const_expr))
        return -1;
    int64_t limit = loop->limit ? max_i64(require_const_int(im, loop->limit, "the trip count"), 0) : INT64_MAX;
    bool never_stops_early = !loop->condition || (loop->limit && is_known_as(im, condition, true));
    return never_stops_early ? limit : count_iterations(carried, condition, limit);
}

static Node *goes_on(const Loop *loop, Graph *g, Node *index, Node *condition)
{
    Node *below = loop->limit ? op_binary(g, S_LT, index, loop->limit) : condition;
    return loop->limit && condition && !is_known_as(loop->im, condition, true) ? op_binary(g, S_AND, below, condition)
                                                                               : below;
}

/* One more carried value. The type of a stack is known only once the body is built, and has captured its outer nodes;
 * those must stay its last inputs. */
static Node *carry(Graph *body, Nodes *initial, Node *first)
{
    Node *input = graph_input(body, NULL, first->type);
    if (body->err->failed)
        return input;
    for (int i = body->inputs.len - 1; i > initial->len; i--)
        body->inputs.at[i] = body->inputs.at[i - 1];
    body->inputs.at[initial->len] = input;
    PUSH(body->arena, *initial, first);
    return input;
}

static void carry_stack(Graph *body, Nodes *initial, Node *index, Node *item, int64_t count)
{
    Ints shape = fixed_shape(insert_axis(body, item, 0));
    shape.at[0] = count;
    Node *stack = carry(body, initial, op_splat(body->parent, item->type.elem, shape, 0));
    graph_output(body, NULL, op_scatter(body, stack, index, item, 0, S_NONE));
}

/* A loop as a node of the graph, or the reason why it cannot be one. */
typedef struct Rolled {
    Values results;
    const char *obstacle;
    int64_t count;          /* of iterations; negative if unknown */
    bool may_decide_shapes; /* unrolling it would make integers known */
} Rolled;

static bool may_decide_shapes(const Loop *loop, const Node *node, int64_t count)
{
    enum { FEW = 32 };
    bool all_known = true;
    EACH (const Node, operand, node->in)
        all_known &= operand->is_const_expr;
    bool counts = false;
    for (int i = 0; i < loop->initial.len; i++) {
        const Node *x = loop->initial.at[i].tensor;
        counts |= x && x->is_const_expr && is_integer(x->type.elem);
    }
    return all_known || (counts && count >= 0 && count <= FEW);
}

static Rolled close_loop(const Loop *loop, Graph *body, const Carried *carried, Iteration step, int64_t count)
{
    Graph *g = body->parent;
    Nodes initial = carried->initial;
    Node *index = carried->present.at[0];
    graph_output(body, NULL, goes_on(loop, body, carried->next.at[0], step.condition));
    EACH (Node, tensor, carried->next)
        graph_output(body, NULL, tensor);
    EACH (Node, item, step.stacked)
        carry_stack(body, &initial, index, item, count);

    Node *node = op_while(g, goes_on(loop, g, initial.at[0], loop->condition), initial, body);
    if (g->err->failed)
        return (Rolled){0};
    Node **finals = NEW_ARRAY(g->arena, Node *, initial.len);
    for (int i = 1; i < initial.len; i++) {
        Node *known = i < carried->next.len ? known_at_end(g, carried, i, count) : NULL;
        finals[i - 1] = known ? known : op_result(g, node, i);
    }
    Rolled rolled = {unflatten_values(g->arena, loop->initial, finals), NULL, count,
                     may_decide_shapes(loop, node, count)};
    for (int i = 0; i < loop->stacks; i++)
        PUSH(g->arena, rolled.results, value_of_tensor(finals[carried->next.len - 1 + i]));
    return rolled;
}

static Rolled roll(const Loop *loop)
{
    Importer *im = loop->im;
    Graph *body = graph_new_body(im->graph);
    Carried carried = {0}; /* the index, then the state */
    Node *index = carry(body, &carried.initial, op_number(im->graph, I64, 0));
    PUSH(im->arena, carried.present, index);
    Nodes state = flatten_values(im->arena, loop->initial);
    EACH (Node, first, state) {
        Node *present = carry(body, &carried.initial, first);
        PUSH(im->arena, carried.present, present);
    }

    Iteration step = {0};
    if (!import_step(loop, body, index, unflatten_values(im->arena, loop->initial, carried.present.at + 1), &step))
        return (Rolled){.obstacle = "its body cannot be compiled for all iterations at once"};
    const char *difference = values_differ(im->arena, loop->initial, step.state);
    if (difference)
        return (Rolled){.obstacle = arena_printf(im->arena, "a value that it carries is %s in turn", difference)};
    PUSH(im->arena, carried.next, op_add(body, index, op_number(body, I64, 1)));
    state = flatten_values(im->arena, step.state);
    EACH (Node, next, state)
        PUSH(im->arena, carried.next, next);
    int64_t count = constant_trip_count(loop, &carried, step.condition);
    if (loop->stacks && count < 0)
        return (Rolled){.obstacle = "its scan outputs have one entry for each iteration"};
    return close_loop(loop, body, &carried, step, count);
}

/* With no iteration there is only the body's declaration to go by. A size that it leaves open becomes 0. */
static Node *empty_stack(Importer *im, const Onnx__ValueInfoProto *declared)
{
    const Onnx__TypeProto__Tensor *type = declared->type ? declared->type->tensor_type : NULL;
    Elem elem = F32;
    Ints shape = INTS(0);
    if (!type || !type->shape || type->shape->n_dim >= MAX_RANK || !elem_from_onnx(type->elem_type, &elem))
        fail(im->err, "it never runs, and its body does not declare the shape of its scan outputs");
    else
        for (size_t i = 0; i < type->shape->n_dim; i++)
            ints_push(&shape, type->shape->dim[i]->dim_value);
    return op_splat(im->graph, elem, shape, 0);
}

static bool append_stacks(const Loop *loop, const Nodes *items, Values *results)
{
    Importer *im = loop->im;
    Onnx__ValueInfoProto *const *declared = loop->body->output + loop->body->n_output - loop->stacks;
    for (int i = 0; i < loop->stacks; i++) {
        Node *stack = items[i].len ? stack_along(im->graph, items[i], 0) : empty_stack(im, declared[i]);
        PUSH(im->arena, *results, value_of_tensor(stack));
    }
    return !im->err->failed;
}

static bool unroll(const Loop *loop, const char *obstacle, int64_t most, Values *results)
{
    Importer *im = loop->im;
    const char *the_count = arena_printf(im->arena, "%s, so the trip count", obstacle);
    const char *the_condition = arena_printf(im->arena, "%s, so the condition", obstacle);
    int64_t limit = loop->limit ? require_const_int(im, loop->limit, the_count) : INT64_MAX;
    Nodes *items = NEW_ARRAY(im->arena, Nodes, loop->stacks);
    Iteration step = {.condition = loop->condition, .state = loop->initial};
    for (int64_t i = 0; i < limit && (!step.condition || require_const_int(im, step.condition, the_condition)); i++) {
        if (i == most)
            return fail(im->err, "%s, and unrolling it is past the limit of %" PRId64 " iterations", obstacle, most);
        if (!import_step(loop, im->graph, op_number(im->graph, I64, (double)i), step.state, &step))
            return false;
        for (int j = 0; j < step.stacked.len; j++)
            PUSH(im->arena, items[j], step.stacked.at[j]);
    }
    *results = (Values){0};
    for (int i = 0; i < step.state.len; i++)
        PUSH(im->arena, *results, step.state.at[i]);
    return append_stacks(loop, items, results);
}

/* How far the lists of problems had got, so that those of an attempt can be taken back. */
typedef struct Mark {
    int problems, wanted;
} Mark;

static Mark mark(const Importer *im)
{
    return (Mark){im->problems.len, im->options->wanted_values ? im->options->wanted_values->len : 0};
}

static void take_back(Importer *im, Mark to)
{
    for (; im->problems.len > to.problems; im->problems.len--)
        im->problems.at[im->problems.len - 1]->problem = NULL;
    if (im->options->wanted_values)
        im->options->wanted_values->len = to.wanted;
    error_clear(im->err);
}

/* Gives the last state, then the stacks. */
static bool run_loop(const Loop *loop, Values *results)
{
    Importer *im = loop->im;
    Mark start = mark(im);
    int64_t expansion = im->expansion;
    Rolled rolled = roll(loop);
    if (im->err->failed || im->expansion > MAX_EXPANSION)
        return false;
    if (rolled.obstacle) {
        /* Unrolling finds the body's real problems again. If it cannot begin, those of the attempt are all there is. */
        if ((!loop->limit || loop->limit->is_const_expr) && (!loop->condition || loop->condition->is_const_expr))
            take_back(im, start);
        if (!unroll(loop, rolled.obstacle, MAX_UNROLLING, results))
            return false;
        take_back(im, start);
        return true;
    }
    /* Unrolling by choice may take only part of what is left of the limit. */
    int64_t affordable = min_i64((MAX_EXPANSION - im->expansion) / 4 / (im->expansion - expansion), MAX_UNROLLING);
    if (rolled.may_decide_shapes && rolled.count <= affordable && unroll(loop, "it is short", affordable, results))
        return true;
    if (im->expansion > MAX_EXPANSION)
        return false;
    take_back(im, start);
    *results = rolled.results;
    return true;
}

/* Reads the body, and from it the number of stacks. */
static bool open_loop(const OnnxNode *node, int leading_outputs, Loop *loop)
{
    loop->body = attr_graph(node, "body");
    if (!loop->body)
        return false;
    int outputs = (int)loop->body->n_output - leading_outputs;
    loop->stacks = outputs - loop->initial.len;
    return (loop->stacks >= 0 && node->outputs <= outputs && !loop->im->err->failed) ||
           fail(loop->im->err, "its body has too few outputs");
}

static bool import_loop(Importer *im, const OnnxNode *node)
{
    Loop loop = {.im = im, .initial = {node->in_values + 2, node->inputs - 2, node->inputs - 2}};
    loop.limit = node->in[0] ? checked_scalar(im, node->in[0], "the trip count") : NULL;
    loop.condition = node->in[1] ? checked_scalar(im, node->in[1], "the condition") : NULL;
    if (!loop.limit && !loop.condition)
        return fail(im->err, "it has no trip count and no condition, so it never ends");
    if ((loop.limit && loop.limit->type.elem != I64) || (loop.condition && loop.condition->type.elem != BOOL))
        return fail(im->err, "the trip count must be of type int64, and the condition of type bool");
    Values results = {0};
    if (!open_loop(node, 1, &loop) || !run_loop(&loop, &results))
        return false;
    for (int i = 0; i < node->outputs && i < results.len; i++)
        node->out_values[i] = results.at[i];
    return true;
}

/* An entry of an attribute that has one for each scan input or output; 0 if it is absent. */
static int64_t scan_attr(const OnnxNode *node, const char *name, int count, int i)
{
    const Onnx__AttributeProto *attr = find_attr(node, name);
    if (attr && attr->n_ints != (size_t)count)
        return fail(node->im->err, "%s must have %d values", name, count);
    return attr ? attr->ints[i] : 0;
}

/* A Scan from opset 9, or one batch entry of an older one. */
static bool scan(Importer *im, const OnnxNode *node, Nodes in, Node **out)
{
    Graph *g = im->graph;
    int64_t scans = attr_int(node, "num_scan_inputs", 0);
    if (scans < 1 || scans > in.len)
        return fail(im->err, "num_scan_inputs must be between 1 and %d", in.len);
    Loop loop = {.im = im};
    for (int i = 0; i < in.len - scans; i++)
        PUSH(im->arena, loop.initial, value_of_tensor(in.at[i]));
    int64_t length = 0;
    for (int i = 0; i < scans; i++) {
        Node *x = in.at[loop.initial.len + i];
        x = op_move_axis(g, x, checked_axis(im->graph, scan_attr(node, "scan_input_axes", (int)scans, i), x->type.rank),
                         0);
        bool backwards = scan_attr(node, node->opset < 9 ? "directions" : "scan_input_directions", (int)scans, i);
        PUSH(im->arena, loop.scanned, backwards ? reverse_axis(g, x, 0) : x);
        if (i > 0 && fixed_dim(x, 0) != length)
            return fail(im->err, "its scan inputs differ in length");
        length = fixed_dim(x, 0);
    }
    loop.limit = op_number(g, I64, (double)length);

    Values results = {0};
    if (!open_loop(node, 0, &loop) || !run_loop(&loop, &results))
        return false;
    for (int i = 0; i < node->outputs && i < results.len; i++) {
        int stack = i - loop.initial.len;
        out[i] = results.at[i].tensor;
        if (!out[i])
            return fail(im->err, "output %d of its body is not a tensor", i);
        if (stack < 0)
            continue;
        int axis = checked_axis(im->graph, scan_attr(node, "scan_output_axes", loop.stacks, stack), out[i]->type.rank);
        bool backwards = scan_attr(node, "scan_output_directions", loop.stacks, stack);
        out[i] = op_move_axis(g, backwards ? reverse_axis(g, out[i], 0) : out[i], 0, axis);
    }
    return true;
}

/* At opset 8 every input and output has a batch axis in front. */
static bool scan_batches(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    if (node->in[0] || node->inputs < 2)
        return fail(im->err, "sequence_lens is not supported");
    int64_t batches = fixed_dim(node->in[1], 0);
    Nodes *entries = NEW_ARRAY(im->arena, Nodes, node->outputs);
    for (int64_t batch = 0; batch < batches; batch++) {
        Nodes in = {0};
        for (int i = 1; i < node->inputs; i++)
            PUSH(im->arena, in, remove_axis(g, op_slice_axis(g, node->in[i], 0, batch, 1, 1), 0));
        if (!scan(im, node, in, node->out))
            return false;
        for (int i = 0; i < node->outputs; i++)
            PUSH(im->arena, entries[i], node->out[i]);
    }
    for (int i = 0; i < node->outputs; i++)
        node->out[i] = stack_along(g, entries[i], 0);
    return true;
}

static bool import_scan(Importer *im, const OnnxNode *node)
{
    for (int i = node->opset < 9; i < node->inputs; i++)
        if (!node->in[i])
            return fail(im->err, "its input %d is not a tensor", i);
    return node->opset < 9 ? scan_batches(im, node) : scan(im, node, (Nodes){node->in, node->inputs, 0}, node->out);
}

const OnnxOp loop_ops[] = {
    {.name = "Loop",
     .since = 1,
     .inputs = {2, VARIADIC},
     .outputs = VARIADIC,
     .import = import_loop,
     .limit = "with scan outputs or shapes that change, the number of iterations must be known",
     .takes_values = true},
    {.name = "Scan",
     .since = 8,
     .inputs = {1, VARIADIC},
     .outputs = VARIADIC,
     .import = import_scan,
     .limit = "no sequence_lens at opset 8",
     .takes_values = true},
    {0},
};
