/* The passes, one a file. pipeline.c puts them in order. */
#ifndef NNCC_PASSES_PASSES_H
#define NNCC_PASSES_PASSES_H

#include "ir/graph/ops.h"
#include "ir/low/program.h"
#include "ir/machine.h"
#include "passes/quant/apply_profile.h"

typedef enum OptLevel {
    OPT_SPEED, /* -O2 */
    OPT_SIZE,  /* -Os */
    OPT_NONE,  /* -O0 and the Interpreter back end: nothing is fused */
} OptLevel;

typedef enum WeightFormat { WEIGHTS_AS_GIVEN, WEIGHTS_INT8, WEIGHTS_INT4 } WeightFormat;

typedef struct PassOptions {
    OptLevel level;
    WeightFormat weights;
    int io_in_workspace;    /* a bool; an int so that a flag with choices can set it */
    bool with_speed_passes; /* those of -O2, besides the level's own */
    Machine machine;
    bool verify;             /* after every pass */
    bool time;               /* each pass, on standard error */
    const char *print_after; /* the name of a pass, "all" or NULL; prints to standard output */
} PassOptions;

/* Runs the clean-up passes in turn, until none finds more to do. */
void clean_up_graph(Graph *g, const PassOptions *options);
/* Runs apply-profile, on a graph as it was imported. Returns its successor, or NULL on failure. */
Graph *quantize_graph(Graph *g, ProfiledNodes profiled, const QuantizeOptions *quantize, const PassOptions *options);

/* These fail only past a limit, or on a fault of the compiler. */
bool optimize_graph(Graph *g, const PassOptions *options);
/* The program has no allocations yet, so that the back end can plan its kernels first. */
Program *lower_graph(Graph *g, const char *name, const PassOptions *options);
bool finish_program(Program *p, const PassOptions *options, Error *err);

/* The names that -print-after takes. */
Strings pass_names(Arena *arena);
/* Runs one graph pass until it changes nothing, for an application core. Fails if there is none of that name. */
bool run_graph_pass(Graph *g, const char *name);

/* An output that becomes an input of the next run, each by its place. */
typedef struct StatePair {
    int output, input;
} StatePair;

typedef LIST(StatePair) StatePairs;

/* These two change what a graph takes and gives, and come before all others. Each returns false on failure. */
bool slice_output(Graph *g, int output, int axis, Dim index);
/* Floats that are wider than `stored` are kept in that type. */
bool keep_state(Graph *g, StatePairs pairs, Elem stored);

/* Graph passes return whether they changed anything. */
bool merge_duplicates(Graph *g);
bool fold_constants(Graph *g);
bool simplify(Graph *g);
bool sink_transposes(Graph *g);
bool absorb_neighbours(Graph *g);
bool recognize(Graph *g);
bool move_channel_norms(Graph *g, const Machine *machine);
bool quantize_blocks(Graph *g, const PassOptions *options);
bool split_batch(Graph *g, const Machine *machine);
bool drop_unit_transposes(Graph *g);
bool expand_relus(Graph *g);
bool prepare_layers(Graph *g);
bool read_caches_in_place(Graph *g);
bool keep_exact(Graph *g);
bool inline_masks(Graph *g);
bool fuse(Graph *g);
bool chain_kernels(Graph *g, const Machine *machine);

/* An input with at most this many channels is taken for an image, which a convolution reads as it lies. */
enum { FEW_CHANNELS = 7 };

/* subpixel_conv.c: a rule of prepare-layers. NULL where it does not apply. */
Node *convolve_by_phase(Graph *g, const Node *conv);
/* planar_pointwise.c: likewise. */
Node *multiply_planes(Graph *g, const Node *node);

/* fuse.c: the layout of a chain of views over the dense node that it starts from, if strides can express it. */
bool view_chain_layout(const Node *node, Layout *layout);

/* Whether a transpose moves only axes of size 1, and so no data. */
bool is_free_transpose(Shape shape, Ints perm);

/* The order in which to compute the nodes. */
Nodes schedule(Arena *arena, const Graph *g);
Program *lower(Graph *g, const char *name);
void place_concat_parts(Program *p);
void move_io_to_workspace(Program *p);
void share_buffers(Program *p);
void overlap_buffers(Program *p);
void place_allocations(Program *p);
void assign_offsets(Program *p);

#endif
