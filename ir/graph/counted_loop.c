/* Builds a counted loop as an OP_WHILE that carries its index first. */
#include "ir/graph/counted_loop.h"

CountedLoop counted_loop_open(Graph *g, Node *count, bool backward, Node *const *initial, int carried)
{
    CountedLoop loop = {.body = graph_new_body(g), .carried = carried, .count = count, .backward = backward};
    loop.state = NEW_ARRAY(g->arena, Node *, carried);
    Node *first = backward ? op_add(g, count, op_number(g, I64, -1)) : op_number(g, I64, 0);
    PUSH(g->arena, loop.initial, first);
    loop.index = graph_input(loop.body, "step", first->type);
    for (int i = 0; i < carried; i++) {
        if (initial[i]) {
            PUSH(g->arena, loop.initial, initial[i]);
            loop.state[i] = graph_input(loop.body, "state", initial[i]->type);
        }
    }
    return loop;
}

/* A step may write a size that varies in another form than the loop started with. */
static Node *in_form_of(Graph *g, Node *x, const Node *first)
{
    for (int axis = 0; axis < first->type.rank; axis++)
        x = op_assume_size(g, x, axis, dim_of(first, axis));
    return x;
}

void counted_loop_close(CountedLoop *loop)
{
    Graph *body = loop->body;
    Graph *g = body->parent;
    Node *next = op_add(body, loop->index, op_number(body, I64, loop->backward ? -1 : 1));
    Node *end = loop->backward ? op_number(body, I64, -1) : loop->count;
    graph_output(body, NULL, loop->backward ? op_binary(body, S_LT, end, next) : op_binary(body, S_LT, next, end));
    graph_output(body, NULL, next);
    for (int i = 0, input = 1; i < loop->carried; i++)
        if (loop->state[i])
            graph_output(body, NULL, in_form_of(body, loop->state[i], loop->initial.at[input++]));

    loop->control = op_while(g, op_binary(g, S_LT, op_number(g, I64, 0), loop->count), loop->initial, body);
    for (int i = 0, result = 1; i < loop->carried; i++)
        if (loop->state[i])
            loop->state[i] = op_result(g, loop->control, result++);
}
