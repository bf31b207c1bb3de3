/* Values that a frontend must know while it imports: shapes, axes and the like. */
#ifndef NNCC_FRONTEND_CONSTANT_OPERANDS_H
#define NNCC_FRONTEND_CONSTANT_OPERANDS_H

#include "frontend/frontend.h"

/* The node's value in its compute type; `what` names it for the user. NULL on failure, with a note on which input to
 * fix. */
const Tensor *require_const(Graph *g, const ImportOptions *options, Node *x, const char *what);
/* A model's input that the node depends on. NULL if it varies with a loop or a size instead. */
const Node *model_input_behind(const Node *x);
/* Notes the flag that would make a value known, if there is one. */
void suggest_input_value(Graph *g, const Node *x);

#endif
