/* Each level's verifier accepts good IR, and names what is wrong once it has been damaged. */
#include "graphs.h"

/* %0 and %1 are both alive at the product, which cannot work in place. */
#define GOOD OF("f32[4,4]", "%w = constant f32[4,4]\n %0 = exp %x\n %1 = matmul %0, %w\n %2 = softmax %1\n return %2")

#define assert_bad_graph(damage, message)                                                                              \
    do {                                                                                                               \
        Graph *g = parsed(*state, GOOD);                                                                               \
        Node **node = g->nodes.at;                                                                                     \
        (damage);                                                                                                      \
        assert_false(graph_verify(g, g->err));                                                                         \
        assert_error(g->err, message);                                                                                 \
    } while (0)

static void bad_graphs_are_caught(void **state)
{
    assert_bad_graph(node[2]->in.at[0] = node[3], "node 2 (exp): an operand does not come before it");
    assert_bad_graph(node[2]->is_dead = true, "it is out of place");
    assert_bad_graph(node[4]->type.elem = F64, "its type is stale");
    assert_bad_graph(node[4]->attrs.axis = 2, "axis 2 is out of range");
    assert_bad_graph(node[1]->value.blob = NULL, "its data is missing");
    assert_bad_graph(node[2]->uses++, "node 2 has 1 uses, not 2");
    assert_bad_graph(g->outputs.at[0] = arena_copy(*state, node[4], sizeof(Node)), "an output is not in the graph");
}

static Instr *find(const Program *p, InstrKind kind, int skipped)
{
    EACH (Instr, instr, p->code)
        if (instr->kind == kind && skipped-- == 0)
            return instr;
    fail_msg("there is no such instruction");
}

#define assert_bad_program(damage, message)                                                                            \
    do {                                                                                                               \
        Program *p = (Program *)compiled(parsed(*state, GOOD), OPT_NONE)->program;                                     \
        Error err = {0};                                                                                               \
        (damage);                                                                                                      \
        assert_false(program_verify(p, &err));                                                                         \
        assert_error(&err, message);                                                                                   \
    } while (0)

static void bad_programs_are_caught(void **state)
{
    assert_bad_program(find(p, INSTR_ALLOC, 1)->buffer->offset = find(p, INSTR_ALLOC, 0)->buffer->offset, "overlaps");
    assert_bad_program(find(p, INSTR_ALLOC, 0)->buffer->offset++, "is misplaced in the workspace");
    assert_bad_program(p->workspace_size = 1, "is misplaced in the workspace");
    assert_bad_program(p->code.at[0] = find(p, INSTR_ALLOC, 1), "is used outside its allocation");
    assert_bad_program(find(p, INSTR_COMPUTE, 0)->operands.at[0].buffer = p->inputs.at[0], "%x may not be written");
    assert_bad_program(find(p, INSTR_COMPUTE, 0)->operands.at[0].buffer = p->outputs.at[0],
                       "is read before it is written");
    assert_bad_program(find(p, INSTR_COMPUTE, 2)->operands.len = 0, "is never written");
    assert_bad_program(p->code.len--, "is never deallocated");
    assert_bad_program(PUSH(p->arena, p->code, instr_new(p, INSTR_END, "end")), "it is outside any block");
    assert_bad_program(PUSH(p->arena, p->code, instr_new(p, INSTR_IF, "if")), "a block is never closed");
}

/* for i: out[i] = out[i] + 1, as a loop with a load, a sum and a store. */
static Function *good_function(Arena *arena)
{
    Builder builder = builder_new(arena, "increment");
    Builder *b = &builder;
    Expr *out = builder_param(b, POINTER, "out");
    FOR (b, i, 4)
        st_store(b, out, i, ex_add(b, ex_load(b, F32, out, i, SCALAR), ex_number(b, F32, 1)));
    return builder_finish(b);
}

#define assert_bad_function(damage, message)                                                                           \
    do {                                                                                                               \
        Function *fn = good_function(*state);                                                                          \
        Stmt **body = fn->body.at[0]->body.at;                                                                         \
        Error err = {0};                                                                                               \
        assert_true(function_verify(fn, &err));                                                                        \
        (damage);                                                                                                      \
        assert_false(function_verify(fn, &err));                                                                       \
        assert_error(&err, message);                                                                                   \
    } while (0)

static void bad_functions_are_caught(void **state)
{
    assert_bad_function(body[0] = body[1], "is used outside its scope");
    assert_bad_function(PUSH(*state, fn->body, body[2]), "is used outside its scope");
    assert_bad_function(body[1]->value->arg[1]->elem = I32, "have the wrong types");
    assert_bad_function(body[1]->value->kind = EX_XOR, "have the wrong types");
    assert_bad_function(body[2]->active = 2, "is malformed");
    assert_bad_function(body[1]->kind = ST_SET, "is malformed");
}

/* A task has the kernel's parameters, but none of the values computed before its loop. */
static void tasks_are_checked_too(void **state)
{
    Builder builder = builder_new(*state, "fill");
    Builder *b = &builder;
    Expr *out = builder_param(b, POINTER, "out");
    Expr *first = ex_load(b, F32, out, ix(b, 0), SCALAR);
    Expr *i = loop_open(b, ST_PARALLEL, "i", ix(b, 0), ix(b, 4));
    st_store(b, out, i, first);
    block_close(b);
    Function *fn = builder_finish(b);
    assert_true(function_split_parallel(*state, fn, 2, &(Functions){0}));
    Error err = {0};
    assert_false(function_verify(fn, &err));
    assert_error(&err, "is used outside its scope");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(bad_graphs_are_caught),
        ARENA_TEST(bad_programs_are_caught),
        ARENA_TEST(bad_functions_are_caught),
        ARENA_TEST(tasks_are_checked_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
