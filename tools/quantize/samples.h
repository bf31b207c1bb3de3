/* Runs a graph once for each sample that the command line gives. */
#ifndef NNCC_TOOLS_QUANTIZE_SAMPLES_H
#define NNCC_TOOLS_QUANTIZE_SAMPLES_H

#include "frontend/listing.h"
#include "tools/run/inputs.h"

/* The float model, with its listing, fitted to the samples as by load_graph_for_inputs. */
Graph *load_listed_graph(Arena *arena, CompileOptions *compile, InputOptions *inputs, Listing *listing, Error *err);

typedef void (*SampleVisitor)(void *context, const Tensor *outputs);

/* Compiles the graph, and shows the visitor its outputs for each sample. The i-th sample is the i-th file, by name, of
 * each input that is a folder; any other input is the same every time. Single items are stacked for an input with a
 * fixed batch. Returns how many samples there were, or 0 on failure. */
int run_samples(Graph *g, const CompileOptions *compile, const InputOptions *inputs, SampleVisitor visit,
                void *context);

#endif
