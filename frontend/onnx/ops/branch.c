/* If. A condition that is known picks its branch now, and the other one is never imported. */
#include "frontend/onnx/stacked.h"

static bool import_branch(const OnnxNode *node, bool which, Graph *into, Values *results)
{
    const Onnx__GraphProto *branch = attr_graph(node, which ? "then_branch" : "else_branch");
    if (!branch)
        return false;
    if (branch->n_output != (size_t)node->outputs)
        return fail(node->im->err, "it has %d outputs, but a branch has %zu", node->outputs, branch->n_output);
    return import_body(node->im, into, branch, (Values){0}, results);
}

/* A short list of integers that each branch makes of sizes alone is chosen outside, where it can still be followed. */
static Node *choose_sizes(Graph *g, Node *condition, Node *const choices[2], int outer_symbols)
{
    Node *lists[2];
    if (!is_integer(choices[0]->type.elem) || !type_equal(&choices[0]->type, &choices[1]->type))
        return NULL;
    for (int i = 0; i < 2; i++) {
        const Dim *dims = node_dims(choices[i]);
        int count = dims ? (int)fixed_count(choices[i]) : 0;
        for (int j = 0; j < count; j++)
            dims = dims && is_valid_outside(dims[j], outer_symbols) ? dims : NULL;
        if (!dims)
            return NULL;
        lists[i] = op_reshape(g, op_cast(g, op_dims(g, dims, count), choices[i]->type.elem), shape_of(choices[i]));
    }
    return op_select(g, condition, lists[0], lists[1]);
}

/* One tensor that both branches give. */
typedef struct Result {
    const char *name;
    Extent extent;
    Node *tensor;
} Result;

static Result join_results(const OnnxNode *node, int output, Node *const choices[2], int outer_symbols)
{
    Importer *im = node->im;
    Extent extent =
        extents_joined(extent_of(choices[0]->type, outer_symbols), extent_of(choices[1]->type, outer_symbols));
    const char *name = decode_name(im->decoder, node->proto->output[output]);
    for (int axis = 0; axis < extent.most.rank; axis++)
        if (axis_varies(extent, axis))
            extent.most.dims[axis] = final_bound(im->graph, im->options, name, extent.most.dims[axis]);
    return (Result){name, extent};
}

/* The values have one form, and differ at most in their sizes. */
static Values close_branches(const OnnxNode *node, Node *condition, Graph *const bodies[2], const Values values[2],
                             int outer_symbols)
{
    Graph *g = node->im->graph;
    LIST(Result) results = {0};
    Nodes parts[2] = {0};
    for (int i = 0; i < values[0].len; i++) {
        Nodes yes = flatten_values(g->arena, (Values){&values[0].at[i], 1, 1});
        Nodes no = flatten_values(g->arena, (Values){&values[1].at[i], 1, 1});
        for (int j = 0; j < yes.len; j++) {
            Node *choices[] = {yes.at[j], no.at[j]};
            Result result = join_results(node, i, choices, outer_symbols);
            result.tensor = condition->size_values ? choose_sizes(g, condition, choices, outer_symbols) : NULL;
            for (int side = 0; side < 2 && !result.tensor; side++)
                pack_tensor(bodies[side], result.extent, choices[side], NULL, &parts[side]);
            PUSH(g->arena, results, result);
        }
    }
    for (int side = 0; side < 2; side++)
        EACH (Node, part, parts[side])
            graph_output(bodies[side], NULL, part);
    Node *choice = op_if(g, condition, bodies[0], bodies[1]);
    Node **given = NEW_ARRAY(g->arena, Node *, parts[0].len + 1);
    for (int i = 0; i < parts[0].len; i++)
        given[i] = op_result(g, choice, i);
    Node *const *next = given;
    Node **tensors = NEW_ARRAY(g->arena, Node *, results.len + 1);
    for (int i = 0; i < results.len; i++) {
        const Result *r = &results.at[i];
        tensors[i] = r->tensor ? r->tensor : unpack_tensor(g, r->extent, r->name, &next);
    }
    return unflatten_values(g->arena, values[0], tensors);
}

static bool branch_at_run_time(Importer *im, const OnnxNode *node, Node *condition, Values *results)
{
    Graph *g = im->graph;
    Graph *yes = graph_new_body(g);
    Graph *no = graph_new_body(g);
    Values if_yes = {0};
    Values if_no = {0};
    int problems = im->problems.len;
    int outer_symbols = symbol_count(g);
    bool known = import_branch(node, true, yes, &if_yes);
    known &= import_branch(node, false, no, &if_no);
    if (!known) {
        if (im->problems.len > problems && !im->scope->depth && im->expansion <= MAX_EXPANSION) {
            fail(im->err, "both branches are needed, since the condition is not known when compiling");
            suggest_input_value(g, condition);
        }
        return false;
    }
    bool must_match = is_better_bound(im->options, condition);
    for (int i = 0; i < if_yes.len && !must_match; i++)
        match_sequences(yes, &if_yes.at[i], no, &if_no.at[i], outer_symbols);
    const char *difference = values_differ(im->arena, if_yes, if_no, must_match);
    if (difference) {
        require_const_tensor(im, condition,
                             arena_printf(im->arena, "the branches give %s, so the condition", difference));
        return false;
    }
    *results = close_branches(node, condition, (Graph *[]){yes, no}, (Values[]){if_yes, if_no}, outer_symbols);
    return true;
}

static bool import_if(Importer *im, const OnnxNode *node)
{
    Node *condition = checked_scalar(im, node->in[0], "the condition");
    Values results = {0};
    bool known = condition->is_const_expr
                     ? import_branch(node, require_const_int(im, condition, "the condition"), im->graph, &results)
                     : branch_at_run_time(im, node, condition, &results);
    for (int i = 0; known && i < results.len; i++)
        node->out_values[i] = results.at[i];
    return known;
}

const OnnxOp branch_ops[] = {
    {.name = "If",
     .since = 1,
     .inputs = {1, 1},
     .outputs = VARIADIC,
     .types = TYPES_BOOL,
     .import = import_if,
     .limit = "with a run-time condition, both branches must give the same ranks"},
    {0},
};
