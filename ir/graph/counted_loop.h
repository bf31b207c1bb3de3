/* A counted loop, for the operators of both formats that repeat a step. */
#ifndef NNCC_IR_GRAPH_COUNTED_LOOP_H
#define NNCC_IR_GRAPH_COUNTED_LOOP_H

#include "ir/graph/ops.h"

enum { MAX_CARRIED = 3 };

typedef struct CountedLoop {
    Graph *body;
    Node *index;              /* I64, of rank 0 */
    Node *state[MAX_CARRIED]; /* before a step; once closed, after the last. NULL where unused */
    Nodes initial;
    Node *count;
    bool backward;
} CountedLoop;

/* The count is an I64 of rank 0. Between opening and closing the loop, build one step in `body` and overwrite `state`
 * with what it gives. */
CountedLoop counted_loop_open(Graph *g, Node *count, bool backward, Node *const initial[MAX_CARRIED]);
void counted_loop_close(CountedLoop *steps);

#endif
