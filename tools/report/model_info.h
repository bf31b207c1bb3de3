/* All that can be known of a model without running it, also when it does not compile. Every report starts here. */
#ifndef NNCC_TOOLS_REPORT_MODEL_INFO_H
#define NNCC_TOOLS_REPORT_MODEL_INFO_H

#include "frontend/listing.h"
#include "tools/driver/compile.h"
#include "tools/report/table.h"

typedef struct Survey {
    Arena *arena;
    const char *path;
    Listing listing;
    LIST(const ListedOp *) problems; /* empty if the model imports; one that is of no node has no name */
    Error refusal;                   /* set if the file or a flag is at fault, rather than some nodes or dimensions */
    const Module *module;            /* once it is compiled */
} Survey;

/* model_info.c. Fails only if there is nothing to show. */
bool survey_model(Arena *arena, const CompileOptions *options, Survey *survey, Error *err);
/* Sets the module, or else adds why not to the problems. With `must_link`, too many embedded weights are one. */
void survey_compile(Survey *survey, const CompileOptions *options, bool must_link);
/* For a second import or compilation, which is not to log again. */
CompileOptions without_logs(const CompileOptions *options);

/* layers.c. Counts are negative where they are unknown, and the worst case where sizes vary. */
int64_t listed_count(const ListedTensor *tensor);
int64_t listed_bytes(const ListedTensor *tensor);
const char *listed_shape(Arena *arena, const ListedTensor *tensor); /* 1x3x?x?, or [N,3,H/2] if it varies */
const char *listed_type(Arena *arena, const ListedTensor *tensor);  /* float32[1, 3, height, ?] */

typedef struct Totals {
    int64_t nodes, parameters, macs, bytes; /* of what is known */
    int64_t unknown;                        /* how many nodes are not counted in full */
} Totals;

/* One row for each node of each graph. */
Table layer_table(const Survey *survey, Totals *totals);
void print_layers(FILE *out, const Survey *survey, Format format);

/* analyze.c */
void print_analysis(FILE *out, const Survey *survey);
void print_gpu_summary(FILE *out, const Survey *survey);

/* check.c */
Table problem_table(const Survey *survey);
/* In the object, or in NAME.weights with its header. */
int64_t stored_weight_bytes(const Module *m);
/* After survey_compile. Fails if the model does not compile. */
bool print_check(FILE *out, const Survey *survey, Format format, Error *err);

/* dot.c */
void print_model_dot(FILE *out, const Survey *survey);
void print_graph_dot(FILE *out, const Graph *g);
const char *op_colour(const char *op_type); /* #rrggbb, light enough for black text */

/* page.c. `kernels` is the table of -profile, or NULL. */
void print_page(FILE *out, const Survey *survey, const Table *kernels);

/* interface.c. Adds the model's inputs and outputs, and the size of its external data, to a JSON object. */
void add_interface_json(cJSON *json, const Listing *listing);

#endif
