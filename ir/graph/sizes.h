/* Sizes that vary at run time, as a graph sees them: as values, as conditions for the run to check, and as symbols that
 * the data defines. */
#ifndef NNCC_IR_GRAPH_SIZES_H
#define NNCC_IR_GRAPH_SIZES_H

#include "ir/graph/graph.h"

/* sizes.c: from a size to a value and back. A fixed size becomes a constant. */
Node *op_dim(Graph *g, Dim size);                     /* I64, of rank 0 */
Node *op_dims(Graph *g, const Dim *sizes, int count); /* I64, of rank 1 */
#define op_dim_as(g, elem, size) build_dim_as(g, elem, DIM(size))
Node *build_dim_as(Graph *g, Elem elem, Dim size); /* of rank 0 */
/* A new symbol for the one integer in `value`. The run fails unless that lies from low to high. Types that name the
 * symbol are valid from here to the end of g, and so not among the results of a branch or a loop. */
Dim op_size(Graph *g, Node *value, const char *name, Dim low, Dim high);
/* The same where the value may well lie outside its bounds. Proofs rely on those, so this one stays even if no type
 * names it. */
Dim op_guarded_size(Graph *g, Node *value, const char *name, Dim low, Dim high);
/* A value whose size a body decides leaves it stowed, with its sizes beside it as integers. The result, or the value
 * that a loop carries, is then a list with room for `room` elements. This writes x's elements into it from `start` on,
 * and leaves the others as they were, so a loop appends in place. Only a body's outputs and a loop may use it. */
Node *op_stow(Graph *g, Node *x, Dim start, int64_t room);
/* The first elements of such a list, in the shape that they were stowed with. */
Node *op_unstow(Graph *g, Node *list, Shape shape);
Symbol *node_defined_symbol(const Node *node); /* NULL unless it is an OP_SIZE */
/* Adds the symbols that the node names, in its type, its attributes or its bodies. It depends on their OP_SIZEs. */
void node_collect_symbols(const Node *node, Arena *arena, Symbols *list);

/* size_checks.c. Each returns false if the condition can never hold. If it is not proved either, the run checks it, and
 * else ends with NNCC_ERROR_SIZE. */
#define require_at_most(g, a, b) require_dim_at_most(g, DIM(a), DIM(b))
#define require_equal(g, a, b) require_dims_equal(g, DIM(a), DIM(b))
bool require_dim_at_most(Graph *g, Dim a, Dim b);
bool require_dims_equal(Graph *g, Dim a, Dim b);
bool require_multiple(Graph *g, Dim size, int64_t factor);
/* That the size is 1, or else the wanted one. */
bool require_broadcasts(Graph *g, Dim size, Dim wanted);
/* Whether they are equal in form, or the run checks that they are. */
bool is_known_equal(const Graph *g, Dim a, Dim b);
/* The same size, in a form that is never negative. */
Dim require_not_negative(Graph *g, Dim size);
/* x, with its size on the axis written as `size`, which it must equal. */
Node *op_assume_size(Graph *g, Node *x, int axis, Dim size);
/* Whether the node is such a reshape, which only writes some sizes in another form. */
bool only_renames(const Graph *g, const Node *reshape);
/* The size as the shape writes it, if one of its axes is known to be equal. So is, by a check, an axis that came of
 * broadcasting the size: a model that reshapes by a size from before a broadcast takes that to have repeated nothing.
 */
Dim size_among(Graph *g, Dim size, Shape shape);

/* The shape that two broadcast to. Of sizes that vary, either may turn out to be 1. */
Shape common_shape(Graph *g, Shape a, Shape b);
/* For graph_add: makes the sizes that must agree in a new node the same Dim, which is what infer_type asks for. */
void reconcile_sizes(Graph *g, Node *node);

/* size_values.c. A number that follows from the sizes alone. Exporters compute shapes in floats too. */
typedef struct SizeValue {
    Dim numerator;
    int64_t denominator;
} SizeValue;

enum { MAX_SIZE_VALUES = 64 }; /* in one node: shapes, pads and the like are short */

/* For graph_add: the node's elements, if all follow from the sizes and some operand is no constant. Else NULL. */
const SizeValue *compute_size_values(const Node *node);
/* For graph_add, too: a constant or an OP_DIM that can stand for a new node with such values; else NULL. */
Node *fold_size_values(Graph *g, const Node *node);
/* The elements of a short node, if all are whole numbers that follow from the sizes or are constant. Else NULL. */
const Dim *node_dims(Node *node);

#endif
