/* Graphs from text, run and compared. Each function fails the test if it cannot do its job. */
#ifndef NNCC_TESTS_UNIT_GRAPHS_H
#define NNCC_TESTS_UNIT_GRAPHS_H

#include "ir/graph/parse.h"
#include "tools/driver/compile.h"
#include "tools/driver/runner.h"

#include "unit.h"

/* The text of a graph of one input, %x, from its lines. */
#define OF(type, lines) "graph(%x: " type ") {\n" lines "\n}"

Graph *parsed(Arena *arena, const char *text);
const char *printed(const Graph *g);

/* Compiles the graph as it stands, with no graph pass, verifying each step. The graph is used up. */
Module *compiled(Graph *g, OptLevel level);
Module *compiled_for(Graph *g, OptLevel level, const char *cpu); /* NULL is this one */
/* One tensor per output. With NULL for the inputs, each gets the values of tensor_seeded. */
Tensor *run_module(const Module *m, Backend backend, const Tensor *inputs);
/* The two graphs give the same results on seeded inputs, but for rounding. Both are used up. */
void assert_same_results(Graph *actual, Graph *expected);

/* Running the pass until it changes nothing turns `before` into `after`, up to names and the order of the nodes; a
 * constant that `after` gives no values stands for any of its type. The result must also compute what `before` does. */
#define assert_rewrites(pass, before, after) check_rewrite(__FILE__, __LINE__, pass, before, after)
#define assert_keeps(pass, graph) check_rewrite(__FILE__, __LINE__, pass, graph, NULL)
void check_rewrite(const char *file, int line, const char *pass, const char *before, const char *after);

#endif
