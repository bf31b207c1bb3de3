/* Operands that give sizes, where only the data can tell them: each becomes a symbol with bounds.
 *
 * The upper bound is the least of what the operator allows and what value_bounds finds. Only if there is neither does
 * it come from -max-size N. -max-size TENSOR=N always counts. The tensor is the first result of the node in hand. */
#ifndef NNCC_FRONTEND_DATA_SIZES_H
#define NNCC_FRONTEND_DATA_SIZES_H

#include "frontend/constant_operands.h"
#include "ir/graph/data_values.h"

/* What an operator demands of a number that the data decides. The run fails if it lies outside. */
typedef struct Limits {
    Dim low, high;
} Limits;

#define NO_BOUND INT64_MAX
#define LIMITS(low, high) ((Limits){DIM(low), DIM(high)})

/* Whether an element of a list of integers is a constant or follows from sizes, and then its value. */
bool follows_from_sizes(Graph *g, const ImportOptions *options, Node *x, int64_t index, Dim *value);
/* Its value in any case. The limits are not checked if it follows from sizes. `what` names it for the user. */
Dim require_dim(Graph *g, const ImportOptions *options, Node *x, int64_t index, Limits limits, const char *what);
/* The same for one integer that says where to cut. */
Dim require_position(Graph *g, const ImportOptions *options, Node *x, Limits limits, const char *what);
/* All the elements, as sizes from 0 up. NULL on failure. */
const Dim *require_dims(Graph *g, const ImportOptions *options, Node *x, const char *what);
/* How many elements an operator has chosen, of at most `most`. */
Dim chosen_count(Graph *g, const ImportOptions *options, Node *count, Dim most);

/* Whether to refuse x as require_const does. A tool that has the inputs at hand would rather make one a constant,
 * unless it would then fold a whole detector. */
bool is_better_bound(const ImportOptions *options, Node *x);
/* The greatest value of one integer, or NO_BOUND. */
int64_t derived_bound(Node *x);
/* The bound of a size that first appears in the tensor, given the one that the graph has. Fails if there is none. */
Dim final_bound(Graph *g, const ImportOptions *options, const char *tensor, Dim derived);

bool check_max_sizes(const ImportOptions *options, Error *err);
/* After the import: fails on a -max-size TENSOR=N that has bounded nothing. */
bool check_max_sizes_were_used(Graph *g, const ImportOptions *options);

#endif
