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

/* What is given for each of the program's inputs, or NULL where nothing is. NULL on failure. */
const char **input_paths(const Program *p, const InputOptions *options, bool all_needed, Error *err);

/* Like load_graph, but takes from the files what the model leaves open: the sizes of its dimensions, and the values of
 * inputs that decide a shape. Those become bindings in `compile`, and the latter leave `options`. */
Graph *load_graph_for_inputs(Arena *arena, CompileOptions *compile, InputOptions *options, Error *err);

/* feed.c. The inputs of one run, while they are being set. */
typedef struct Feed {
    Runner *runner;
    const InputOptions *options;
    int64_t *sizes;   /* of each symbol: the typical one, until an input settles it */
    bool *is_settled; /* likewise */
} Feed;

Feed feed_new(Arena *arena, Runner *r, const InputOptions *options);
/* What an input may be, given those that have been set. */
TensorRequest feed_request(const Feed *feed, int index);
bool feed_tensor(Feed *feed, int index, const Tensor *value, Error *err);
/* For each input a tensor file, a picture or a list of numbers; or NULL to leave it. */
bool feed_arguments(Feed *feed, const char *const *arguments, Error *err);
/* Sets every input and runs once. Inputs that are not given are an error, or with `fill` get seeded values. */
bool run_on_inputs(Runner *r, const InputOptions *options, bool fill, Error *err);

/* sample_folder.c. The files in a folder and its subfolders, in the order of their names. */
typedef struct SampleFolder {
    Strings samples;
    Strings strays; /* of a kind that cannot be read as the input */
} SampleFolder;

/* Fails if there are no samples. */
bool list_sample_folder(Arena *arena, const char *folder, const TensorRequest *request, SampleFolder *found,
                        Error *err);
/* The request for a batch of one. */
TensorRequest batch_item(const TensorRequest *request);
/* Whether the file holds one item, where the input takes a fixed batch of several. */
bool is_batch_item(const char *path, const TensorRequest *request);

#endif
