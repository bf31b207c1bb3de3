/* Loop and Scan. A loop stays one if its shapes are the same in every iteration. If they are not, but unrolling makes
 * them all known, it is unrolled. Otherwise it stays a loop, with sizes that vary. */
#include "frontend/onnx/ops/loop.h"

#include "frontend/extent.h"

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

bool import_iteration(const Loop *loop, Graph *g, Node *index, Values state, Iteration *step)
{
    Importer *im = loop->im;
    Values results = {0};
    PUSH(im->arena, im->loop_counters, index);
    bool imported = import_body(im, g, loop->body, step_arguments(loop, g, index, state), &results);
    im->loop_counters.len--;
    if (!imported)
        return false;
    int first = !loop->scanned.len;
    *step = (Iteration){.state = {results.at + first, state.len, state.len}};
    if (loop->condition) {
        Node *condition = results.at[0].tensor;
        if (!condition || condition->type.elem != BOOL || !require_equal(g, count_of(condition), 1))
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

typedef struct Unrolling {
    const char *reason;
    int64_t most;      /* iterations */
    bool must_fix_all; /* give up, with no error, as soon as the data decides a size all the same */
} Unrolling;

static bool unroll(const Loop *loop, Unrolling how, Values *results)
{
    Importer *im = loop->im;
    const char *the_count = arena_printf(im->arena, "%s, so the trip count", how.reason);
    const char *the_condition = arena_printf(im->arena, "%s, so the condition", how.reason);
    int64_t limit = loop->limit ? require_const_int(im, loop->limit, the_count) : INT64_MAX;
    int symbols = symbol_count(im->graph);
    Nodes *items = NEW_ARRAY(im->arena, Nodes, loop->stacks);
    Iteration step = {.condition = loop->condition, .state = loop->initial};
    for (int64_t i = 0; i < limit && (!step.condition || require_const_int(im, step.condition, the_condition)); i++) {
        if (i == how.most)
            return fail(im->err, "%s, and unrolling it is past the limit of %" PRId64 " iterations", how.reason,
                        how.most);
        if (!import_iteration(loop, im->graph, op_number(im->graph, I64, (double)i), step.state, &step) ||
            (how.must_fix_all && symbol_count(im->graph) > symbols))
            return false;
        for (int j = 0; j < step.stacked.len; j++)
            PUSH(im->arena, items[j], step.stacked.at[j]);
    }
    *results = (Values){0};
    for (int i = 0; i < step.state.len; i++)
        PUSH(im->arena, *results, step.state.at[i]);
    return append_stacks(loop, items, results);
}

/* How far the import had got, so that an attempt can be taken back. */
typedef struct Mark {
    int problems, wanted, nodes, checks;
} Mark;

static Mark mark(const Importer *im)
{
    const Strings *wanted = im->options->wanted_values;
    return (Mark){im->problems.len, wanted ? wanted->len : 0, im->graph->nodes.len, im->graph->checks.len};
}

/* The nodes of the attempt are dead, once nothing guards its sizes. */
static void take_back(Importer *im, Mark to)
{
    Graph *g = im->graph;
    for (; im->problems.len > to.problems; im->problems.len--)
        im->problems.at[im->problems.len - 1]->problem = NULL;
    if (im->options->wanted_values)
        im->options->wanted_values->len = to.wanted;
    error_clear(im->err);
    for (int i = to.nodes; i < g->nodes.len; i++)
        g->nodes.at[i]->attrs.guarded &= g->nodes.at[i]->op != OP_SIZE;
    g->checks.len = to.checks;
}

static bool can_begin_unrolling(const Loop *loop)
{
    return (!loop->limit || loop->limit->is_const_expr) && (!loop->condition || loop->condition->is_const_expr);
}

/* The last resort is to unroll it with whatever sizes vary. That also finds the body's real problems again. */
static bool run_with_varying_sizes(const Loop *loop, Mark start, Values *results)
{
    Importer *im = loop->im;
    Rolled rolled = roll_with_varying_sizes(loop);
    *results = rolled.results;
    if (im->err->failed || !rolled.obstacle || im->expansion > MAX_EXPANSION)
        return !im->err->failed && !rolled.obstacle;
    if (can_begin_unrolling(loop))
        take_back(im, start);
    return unroll(loop, (Unrolling){rolled.obstacle, MAX_UNROLLING}, results);
}

/* Gives the last state, then the stacks. */
static bool run_loop(const Loop *loop, Values *results)
{
    Importer *im = loop->im;
    Mark start = mark(im);
    int64_t expansion = im->expansion;
    Rolled rolled = roll_with_fixed_sizes(loop);
    if (im->err->failed || im->expansion > MAX_EXPANSION)
        return false;
    int64_t affordable = (MAX_EXPANSION - im->expansion) / max_i64(im->expansion - expansion, 1);
    if (rolled.obstacle) {
        if (can_begin_unrolling(loop))
            take_back(im, start);
        if (rolled.count <= min_i64(affordable, MAX_UNROLLING) &&
            unroll(loop, (Unrolling){rolled.obstacle, MAX_UNROLLING, .must_fix_all = true}, results))
            return true;
        bool wants_values = mark(im).wanted > start.wanted && !im->options->max_sizes.len;
        if (wants_values || im->expansion > MAX_EXPANSION)
            return false;
        take_back(im, start);
        return run_with_varying_sizes(loop, start, results);
    }
    /* Unrolling by choice may take only part of what is left of the limit. */
    Unrolling by_choice = {"it is short", min_i64(affordable / 4, MAX_UNROLLING)};
    Mark after_rolling = mark(im);
    if (rolled.may_decide_shapes && rolled.count <= by_choice.most && unroll(loop, by_choice, results))
        return true;
    if (im->expansion > MAX_EXPANSION)
        return false;
    take_back(im, after_rolling);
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
    Loop loop = {im, node, .initial = {node->in_values + 2, node->inputs - 2, node->inputs - 2}};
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
    Loop loop = {im, node};
    for (int i = 0; i < in.len - scans; i++)
        PUSH(im->arena, loop.initial, value_of_tensor(in.at[i]));
    Dim length = {0};
    for (int i = 0; i < scans; i++) {
        Node *x = in.at[loop.initial.len + i];
        x = op_move_axis(g, x, checked_axis(im->graph, scan_attr(node, "scan_input_axes", (int)scans, i), x->type.rank),
                         0);
        bool backwards = scan_attr(node, node->opset < 9 ? "directions" : "scan_input_directions", (int)scans, i);
        PUSH(im->arena, loop.scanned, backwards ? reverse_axis(g, x, 0) : x);
        length = i ? length : dim_of(x, 0);
        if (!require_equal(g, dim_of(x, 0), length))
            return fail(im->err, "its scan inputs differ in length");
    }
    loop.limit = op_dim(g, length);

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
     .limit = "a value that changes its rank needs a known number of iterations",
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
