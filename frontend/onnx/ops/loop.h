/* What the files of Loop and Scan share. */
#ifndef NNCC_FRONTEND_ONNX_OPS_LOOP_H
#define NNCC_FRONTEND_ONNX_OPS_LOOP_H

#include "frontend/onnx/importer.h"

typedef struct Loop {
    Importer *im;
    const OnnxNode *node;
    const Onnx__GraphProto *body;
    Node *limit, *condition; /* scalars; either may be NULL */
    Values initial;
    Nodes scanned; /* a Scan's inputs, read along their first axis */
    int stacks;    /* outputs that collect a value from each iteration */
} Loop;

/* What one iteration gives. */
typedef struct Iteration {
    Node *condition; /* NULL if the loop takes none */
    Values state;
    Nodes stacked;
} Iteration;

/* loop.c. Imports the body once, into g. */
bool import_iteration(const Loop *loop, Graph *g, Node *index, Values state, Iteration *step);

/* trip_count.c. What a loop carries: each value before the loop, and as its body takes and gives it. */
typedef struct Carried {
    Nodes initial, present, next;
    int outer_symbols; /* see is_valid_outside */
} Carried;

/* A number of iterations. */
typedef struct Trips {
    Dim most;      /* NO_BOUND if nothing is known */
    bool is_exact; /* it is never less */
} Trips;

/* As far as the trip count alone tells. */
Trips trips_by_limit(const Loop *loop);
/* The condition is the one that the body gives. */
Trips count_trips(const Loop *loop, const Carried *c, Node *condition);
/* Value i after the loop, as a node of the outer graph, if that takes no loop; else NULL. */
Node *known_at_end(Graph *g, const Carried *c, int i, Trips trips);

/* rolled_loop.c. A loop as a node of the graph, or the reason why it cannot be one. */
typedef struct Rolled {
    Values results; /* the last state, then the stacks */
    const char *obstacle;
    int64_t count;          /* of iterations; negative unless it is a known number */
    bool may_decide_shapes; /* unrolling it would make integers known */
} Rolled;

/* For a loop in which the data decides no size. */
Rolled roll_with_fixed_sizes(const Loop *loop);
/* For any other. Values may then grow, and the data may decide how long the stacks are. */
Rolled roll_with_varying_sizes(const Loop *loop);

#endif
