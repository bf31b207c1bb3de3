/* The helpers of graphs.h. */
#include "graphs.h"

#include "ir/support/text.h"
#include "tools/test/harness.h"

Graph *parsed(Arena *arena, const char *text)
{
    Graph *g = graph_new(arena, NEW(arena, Error));
    if (!graph_parse(g, text) || !graph_verify(g, g->err))
        fail_msg("%s, in\n%s", g->err->message, text);
    return g;
}

const char *printed(const Graph *g)
{
    Capture text;
    graph_print(capture_begin(&text), g, false);
    return capture_end(&text, g->arena);
}

Module *compiled(Graph *g, OptLevel level)
{
    return compiled_for(g, level, NULL);
}

Module *compiled_for(Graph *g, OptLevel level, const char *cpu)
{
    CompileOptions options = {.model = "test", .passes = {.level = level, .verify = true}, .target = {.cpu = cpu}};
    graph_remove_dead(g);
    Program *p = lower_graph(g, "test", &options.passes);
    Module *m = p ? compile_program(p, &options, g->err) : NULL;
    if (!m)
        fail_msg("%s", g->err->message);
    return m;
}

Tensor *run_module(const Module *m, Backend backend, const Tensor *inputs)
{
    Error err = {0};
    Runner *r = runner_new(m, backend, &err);
    assert_no_error(&err);
    for (int i = 0; i < m->program->inputs.len; i++) {
        const char *seed = arena_printf(m->arena, "input %d", i);
        Type typical = type_new(m->program->inputs.at[i]->type.elem, r->input_shapes[i]);
        Tensor value = inputs ? inputs[i] : tensor_seeded(m->arena, typical, seed);
        runner_set_input(r, i, &value, &err);
    }
    runner_poison(r);
    runner_run(r, &err);
    assert_no_error(&err);
    return r->outputs;
}

static bool same_results(Graph *actual, Graph *expected)
{
    assert_int_equal(actual->outputs.len, expected->outputs.len);
    const Tensor *x = run_module(compiled(actual, OPT_NONE), BACKEND_INTERPRETER, NULL);
    const Tensor *y = run_module(compiled(expected, OPT_NONE), BACKEND_INTERPRETER, NULL);
    for (int i = 0; i < actual->outputs.len; i++)
        if (!compare_tensors(&x[i], &y[i], (Tolerance){.rtol = 1e-4, .atol = 1e-5}, actual->err))
            return fail_within(actual->err, "output %d", i);
    return true;
}

void assert_same_results(Graph *actual, Graph *expected)
{
    if (!same_results(actual, expected))
        fail_msg("%s", actual->err->message);
}

static const char *attrs_text(const Node *node)
{
    Capture text;
    print_attrs(capture_begin(&text), node);
    return capture_end(&text, node->graph->arena);
}

static bool same_values(const Node *actual, const Node *expected)
{
    Arena *arena = expected->graph->arena;
    size_t size = (size_t)type_bytes(&expected->type);
    const void *values = expected->value.blob->data;
    if (expected->name && memcmp(values, tensor_seeded(arena, expected->type, expected->name).blob->data, size) == 0)
        return true;
    return compare_tensors(&actual->value, &expected->value, (Tolerance){.rtol = 1e-6}, NEW(arena, Error));
}

static bool same_graph(const Graph *actual, const Graph *expected);

/* `twins` holds, by id, the expected node that each actual one has matched. */
static bool same_nodes(Nodes actual, Nodes expected, const Node **twins)
{
    bool same = actual.len == expected.len;
    for (int i = 0; same && i < actual.len; i++) {
        const Node *x = actual.at[i];
        const Node *y = expected.at[i];
        if (twins[x->id]) {
            same = twins[x->id] == y;
            continue;
        }
        twins[x->id] = y;
        same = streq(node_op_name(x), node_op_name(y)) && streq(type_text(&x->type).text, type_text(&y->type).text) &&
               streq(attrs_text(x), attrs_text(y)) && (x->op != OP_CONSTANT || same_values(x, y)) &&
               same_nodes(x->in, y->in, twins);
        for (int j = 0; same && j < 2 && x->bodies[j]; j++)
            same = same_graph(x->bodies[j], y->bodies[j]);
    }
    return same;
}

static bool same_graph(const Graph *actual, const Graph *expected)
{
    const Node **twins = NEW_ARRAY(actual->arena, const Node *, actual->nodes.len);
    return actual->nodes.len == expected->nodes.len && same_nodes(actual->inputs, expected->inputs, twins) &&
           same_nodes(actual->outputs, expected->outputs, twins);
}

void check_rewrite(const char *file, int line, const char *pass, const char *before, const char *after)
{
    Arena arena = {0};
    Graph *g = parsed(&arena, before);
    if (!run_graph_pass(g, pass))
        fail_test(file, line, "%s", g->err->message);
    if (!same_graph(g, parsed(&arena, after ? after : before)))
        fail_test(file, line, "%s gives\n%swhere this is expected:\n%s", pass, printed(g), after ? after : before);
    if (!same_results(g, parsed(&arena, before)))
        fail_test(file, line, "%s changes the results: %s", pass, g->err->message);
    arena_free(&arena);
}
