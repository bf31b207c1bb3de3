/* A counted loop, for the operators of both formats that repeat a step. */
#ifndef NNCC_IR_GRAPH_COUNTED_LOOP_H
#define NNCC_IR_GRAPH_COUNTED_LOOP_H

#include "ir/graph/ops.h"

enum { MOST_CARRIED = 3 };

typedef struct Steps {
    Graph *body;
    Node *index;               /* I64, of rank 0 */
    Node *state[MOST_CARRIED]; /* before a step; once closed, after the last. NULL where unused */
    Nodes initial;
    Node *count;
    bool backward;
} Steps;

/* The count is an I64 of rank 0. Between opening and closing the loop, build one step in `body` and overwrite `state`
 * with what it gives. */
Steps steps_open(Graph *g, Node *count, bool backward, Node *const initial[MOST_CARRIED]);
void steps_close(Steps *steps);

#endif
