/* Reads the text that graph_print writes, so that tests of passes are text in and text out. */
#ifndef NNCC_IR_GRAPH_PARSE_H
#define NNCC_IR_GRAPH_PARSE_H

#include "ir/graph/graph.h"

/* Fills an empty graph, or fails with a line number. A constant without values gets those of tensor_seeded, by its
 * name; its bytes count against the graph's budget for folding. */
bool graph_parse(Graph *g, const char *text);

/* Floats in [-1, 1), bytes of any value, and wider integers from 0 to 3, which can serve as indices. */
Tensor tensor_seeded(Arena *arena, Type type, const char *seed);

#endif
