/* The arithmetic that operators of both formats share. */
#ifndef NNCC_FRONTEND_FORMULAS_H
#define NNCC_FRONTEND_FORMULAS_H

#include "ir/graph/ops.h"

/* With numbers of x's type. */
Node *scaled(Graph *g, Node *x, double factor);
Node *shifted(Graph *g, Node *x, double offset);
Node *clamped(Graph *g, Node *x, double low, double high);
/* The same with sizes, which may vary. */
Node *times_size(Graph *g, Node *x, Dim size);
Node *plus_size(Graph *g, Node *x, Dim size);
/* For positions on an axis of that size, which go from 0 to size - 1. */
Node *clamped_to_axis(Graph *g, Node *x, Dim size);
Node *is_on_axis(Graph *g, Node *x, Dim size);

Node *leaky_relu(Graph *g, Node *x, double alpha);
Node *elu(Graph *g, Node *x, double alpha);
/* clamp(alpha * x + beta, 0, 1) */
Node *hard_sigmoid(Graph *g, Node *x, double alpha, double beta);
Node *hard_swish(Graph *g, Node *x);
/* log(sum(exp(x))) over the axes, for an x whose largest element is 0. */
Node *log_sum_exp_of_lowered(Graph *g, Node *x, Ints axes);
/* The remainder with the sign of the divisor. */
Node *floor_mod(Graph *g, Node *x, Node *y);

/* x / (bias + alpha * the sum of the squares in a window of channels) ^ beta */
typedef struct LocalResponse {
    int axis;
    int64_t size; /* of the window. An even one reaches further forward */
    double bias, alpha, beta;
} LocalResponse;
Node *local_response(Graph *g, Node *x, LocalResponse how);

/* A running sum or product. An exclusive one leaves out the element at its own place. */
Node *cumulative(Graph *g, ScalarOp op, Node *x, int axis, bool exclusive, bool reverse);

#endif
