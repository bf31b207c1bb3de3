/* Evaluates a node while importing, or says which input stands in the way. */
#include "frontend/known.h"

#include "ir/support/text.h"

const Tensor *known_value(Graph *g, const ImportOptions *options, Node *x, const char *what)
{
    if (g->err->failed)
        return NULL;
    if (!x->is_static) {
        const Node *input = node_find_input(x);
        if (!input || input->graph->parent) {
            fail(g->err, "%s must be known when compiling, but depends on control flow", what);
            return NULL;
        }
        fail(g->err, "%s must be known when compiling, but depends on the input '%s'", what, input->name);
        fail_note(g->err, "fix its value with -input-value %s",
                  shell_word(g->arena, arena_printf(g->arena, "%s=VALUE", input->name)));
        if (options->wanted_values)
            PUSH(g->arena, *options->wanted_values, input->name);
        return NULL;
    }
    const Tensor *value = node_evaluate(x, g->err);
    if (!value)
        return NULL;
    Tensor wide = tensor_widen(g->arena, value);
    return arena_copy(g->arena, &wide, sizeof wide);
}
