/* A loop that runs a given number of times, for operators and passes that repeat a step. */
#ifndef NNCC_IR_GRAPH_COUNTED_LOOP_H
#define NNCC_IR_GRAPH_COUNTED_LOOP_H

#include "ir/graph/ops.h"

typedef struct CountedLoop {
    Graph *body;
    Node *index;  /* I64, of rank 0 */
    Node **state; /* the carried values: before a step or, once closed, after the last. NULL where `initial` was */
    int carried;
    Nodes initial; /* the first index, then the values that are there */
    Node *count;
    bool backward;
    Node *control; /* the OP_WHILE, once closed. Its result 0 is the index, and the carried values follow */
} CountedLoop;

/* The count is an I64 of rank 0. Between opening and closing the loop, build one step in `body` and overwrite `state`
 * with what it gives. */
CountedLoop counted_loop_open(Graph *g, Node *count, bool backward, Node *const *initial, int carried);
void counted_loop_close(CountedLoop *loop);

#endif
