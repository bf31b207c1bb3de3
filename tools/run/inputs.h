/* The inputs of a run, as the command line gives them. */
#ifndef NNCC_TOOLS_RUN_INPUTS_H
#define NNCC_TOOLS_RUN_INPUTS_H

#include "frontend/tensors/tensor_file.h"
#include "tools/driver/compile.h"
#include "tools/driver/runner.h"

typedef struct InputOptions {
    Strings files; /* each -input, as it is typed */
    PictureOptions picture;
} InputOptions;

/* These set a PictureOptions. */
extern const Flag picture_flags[];

/* Sets paths[i] to what is given for the input names.at[i], or NULL. Fails on a name that is no input's. */
bool match_inputs(Arena *arena, const InputOptions *options, Strings names, const char **paths, Error *err);
/* Reads a tensor file, a picture or a list of numbers as exactly this type. */
bool load_input(Arena *arena, const char *path, Type type, Quantization quantization, const InputOptions *options,
                Tensor *tensor, Error *err);

/* Like load_graph, but takes from the files what the model leaves open: the sizes of its dimensions, and the values of
 * inputs that decide a shape. Those become bindings in `compile`, and the latter leave `options`. */
Graph *load_graph_for_inputs(Arena *arena, CompileOptions *compile, InputOptions *options, Error *err);
/* Sets every input and runs once. Inputs that are not given are an error, or with `fill` get seeded values. */
bool run_on_inputs(Runner *r, const InputOptions *options, bool fill, Error *err);

#endif
