/* Builds a counted loop as an OP_WHILE that carries its index first. */
#include "ir/graph/counted_loop.h"

CountedLoop counted_loop_open(Graph *g, Node *count, bool backward, Node *const initial[MAX_CARRIED])
{
    CountedLoop steps = {.body = graph_new_body(g), .count = count, .backward = backward};
    Node *first = backward ? op_add(g, count, op_number(g, I64, -1)) : op_number(g, I64, 0);
    PUSH(g->arena, steps.initial, first);
    steps.index = graph_input(steps.body, "step", first->type);
    for (int i = 0; i < MAX_CARRIED; i++) {
        if (initial[i]) {
            PUSH(g->arena, steps.initial, initial[i]);
            steps.state[i] = graph_input(steps.body, "state", initial[i]->type);
        }
    }
    return steps;
}

void counted_loop_close(CountedLoop *steps)
{
    Graph *body = steps->body;
    Graph *g = body->parent;
    Node *next = op_add(body, steps->index, op_number(body, I64, steps->backward ? -1 : 1));
    Node *end = steps->backward ? op_number(body, I64, -1) : steps->count;
    graph_output(body, NULL, steps->backward ? op_binary(body, S_LT, end, next) : op_binary(body, S_LT, next, end));
    graph_output(body, NULL, next);
    for (int i = 0; i < MAX_CARRIED; i++)
        if (steps->state[i])
            graph_output(body, NULL, steps->state[i]);

    Node *loop = op_while(g, op_binary(g, S_LT, op_number(g, I64, 0), steps->count), steps->initial, body);
    for (int i = 0, result = 1; i < MAX_CARRIED; i++)
        if (steps->state[i])
            steps->state[i] = op_result(g, loop, result++);
}
