/* For frontend/inputs.c: from the flags -dim and -input-shape to the size of each axis of an input. */
#ifndef NNCC_FRONTEND_INPUT_SIZES_H
#define NNCC_FRONTEND_INPUT_SIZES_H

#include "frontend/frontend.h"

/* Puts in the shape and the fixed sizes that the flags give. An axis with a range stays unknown, and keeps its name. */
bool apply_size_flags(Arena *arena, DeclaredInput *input, const ImportOptions *options, Error *err);
/* Makes a symbol for each name that has a range, in order of first appearance. */
void declare_symbols(Graph *g, const DeclaredInput *inputs, int count, const ImportOptions *options);
/* After both of those. A name that is arithmetic on others follows from them. Returns false if the axis is unbound. */
bool input_size(Graph *g, const DeclaredInput *input, int axis, const ImportOptions *options, Dim *size);

#endif
