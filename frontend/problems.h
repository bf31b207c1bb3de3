/* Puts all that is wrong with a model into one message, with the ways out. Both formats go on importing after a
 * failure, so that one run finds every problem. */
#ifndef NNCC_FRONTEND_PROBLEMS_H
#define NNCC_FRONTEND_PROBLEMS_H

#include "frontend/listing.h"
#include "ir/graph/graph.h"

/* The note of a failure, to outlast error_clear. NULL if it has none. */
const char *kept_note(Arena *arena, const Error *err);
/* Fails with the problems, which are those of nodes where they have a name. Each note is given once. */
bool fail_with_problems(Arena *arena, ListedOps problems, Error *err);

/* The way out of a refused operator is to compile the graph up to it. This adds a tensor at which the import stopped,
 * if it is worth having as an output: one that was computed, from an input. The value may be NULL. */
void add_cut(Arena *arena, Strings *cuts, const char *name, const Node *value);
/* The note with the -outputs flag for those tensors. Without any, it points to the list of operators. */
const char *cutting_note(Arena *arena, Strings cuts);

#endif
