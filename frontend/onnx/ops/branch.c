/* If. A condition that is known picks its branch now, and the other one is never imported. */
#include "frontend/onnx/importer.h"

static bool import_branch(const OnnxNode *node, bool which, Graph *into, Values *results)
{
    const Onnx__GraphProto *branch = attr_graph(node, which ? "then_branch" : "else_branch");
    if (!branch)
        return false;
    if (branch->n_output != (size_t)node->outputs)
        return fail(node->im->err, "it has %d outputs, but a branch has %zu", node->outputs, branch->n_output);
    return import_body(node->im, into, branch, (Values){0}, results);
}

static int add_outputs(Graph *body, Values values)
{
    Nodes tensors = flatten_values(body->arena, values);
    EACH (Node, tensor, tensors)
        graph_output(body, NULL, tensor);
    return tensors.len;
}

static bool branch_at_run_time(Importer *im, const OnnxNode *node, Node *condition, Values *results)
{
    Graph *g = im->graph;
    Graph *yes = graph_new_body(g);
    Graph *no = graph_new_body(g);
    Values if_yes = {0};
    Values if_no = {0};
    int problems = im->problems.len;
    bool known = import_branch(node, true, yes, &if_yes);
    known &= import_branch(node, false, no, &if_no);
    if (!known) {
        if (im->problems.len > problems && !im->scope->depth && im->expansion <= MAX_EXPANSION) {
            fail(im->err, "both branches are needed, since the condition is not known when compiling");
            suggest_input_value(g, condition);
        }
        return false;
    }
    const char *difference = values_differ(im->arena, if_yes, if_no);
    if (difference) {
        require_const_tensor(im, condition,
                             arena_printf(im->arena, "the branches give %s, so the condition", difference));
        return false;
    }

    int count = add_outputs(yes, if_yes);
    add_outputs(no, if_no);
    Node *choice = op_if(g, condition, yes, no);
    Node **tensors = NEW_ARRAY(im->arena, Node *, count);
    for (int i = 0; i < count; i++)
        tensors[i] = op_result(g, choice, i);
    *results = unflatten_values(im->arena, if_yes, tensors);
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
     .limit = "with a run-time condition, both branches must give the same shapes"},
    {0},
};
