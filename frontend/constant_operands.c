/* Evaluates a node while importing, or says which input stands in the way. */
#include "frontend/constant_operands.h"

#include "ir/support/text.h"

const Node *model_input_behind(const Node *x)
{
    const Node *input = node_find_input(x);
    return input && !input->graph->parent ? input : NULL;
}

void suggest_input_value(Graph *g, const Node *x)
{
    const Node *input = model_input_behind(x);
    if (input)
        fail_note(g->err, "fix its value with -input-value %s",
                  shell_word(g->arena, arena_printf(g->arena, "%s=VALUE", input->name)));
}

static void refuse_unknown(Graph *g, const ImportOptions *options, const Node *x, const char *what)
{
    const Node *input = model_input_behind(x);
    if (!node_find_input(x)) {
        fail(g->err, "%s must be known when compiling, but depends on a size that varies", what);
        fail_note(g->err, "give that dimension one size with -dim");
        return;
    }
    if (!input) {
        fail(g->err, "%s must be known when compiling, but depends on a loop", what);
        return;
    }
    fail(g->err, "%s must be known when compiling, but depends on the input '%s'", what, input->name);
    suggest_input_value(g, x);
    if (options->wanted_values)
        PUSH(g->arena, *options->wanted_values, input->name);
}

const Tensor *require_const(Graph *g, const ImportOptions *options, Node *x, const char *what)
{
    if (!g->err->failed && !x->is_const_expr)
        refuse_unknown(g, options, x, what);
    if (g->err->failed)
        return NULL;
    const Tensor *value = node_evaluate(x, g->err);
    if (!value)
        return NULL;
    Tensor wide = tensor_widen(g->arena, value);
    return arena_copy(g->arena, &wide, sizeof wide);
}
