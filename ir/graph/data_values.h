/* Single integers that the data decides, and what can still be told of them while compiling.
 *
 * Each is followed as a polynomial over unknowns, such as the elements of an input. That shows (p + 4) - p to be 4. And
 * once n has a symbol, it shows that 2 * n + 1 needs none of its own. */
#ifndef NNCC_IR_GRAPH_DATA_VALUES_H
#define NNCC_IR_GRAPH_DATA_VALUES_H

#include "ir/graph/graph.h"

/* The value is unknown + known. */
typedef struct DataValue {
    Node *node;  /* the same as a formula of rank 0, which shows its bounds */
    Dim unknown; /* 0 if the value follows from the sizes. Its symbols are not the model's */
    Dim known;
} DataValue;

/* One element, by its row-major index, of a tensor with a fixed shape. */
Node *op_element(Graph *g, Node *x, int64_t index);
DataValue follow_element(Graph *g, Node *x, int64_t index);
/* From here to the end of g, the value is this size. */
void remember_size(Graph *g, DataValue value, Dim size);

#endif
