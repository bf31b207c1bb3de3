/* The graph: typed SSA dataflow. A node is also the one value that it computes.
 *
 * Building never returns NULL. After a failure the graph's error is set and every builder returns a placeholder, so a
 * caller builds a whole formula and checks once. ops.h has a builder for each primitive. */
#ifndef NNCC_IR_GRAPH_GRAPH_H
#define NNCC_IR_GRAPH_GRAPH_H

#include "ir/loop/scalar.h"
#include "ir/tensor.h"

/* Each comment gives the operands, then the attributes. Convolution and pooling are channels-last.
 * A matmul, a convolution or a pool that sums 8-bit integers gives I32, and has an I32 bias. The second operand
 * of a float32 matmul or convolution may be a 16-bit float. */
typedef enum Op {
    OP_INPUT,
    OP_CONSTANT,
    OP_SPLAT,       /* ; elem, shape, value */
    OP_IOTA,        /* ; elem, shape of rank 1 */
    OP_DIM,         /* ; shape of rank 1. That size as one I64 */
    OP_SIZE,        /* one integer; shape of rank 1, which is the symbol that it defines, and guarded. See sizes.h */
    OP_SEED,        /* the U64 that the caller gives a run, for its random numbers */
    OP_MAP,         /* one to three that broadcast; scalar, and elem for the casts */
    OP_RESHAPE,     /* x; shape */
    OP_TRANSPOSE,   /* x; perm */
    OP_SLICE,       /* x; starts, strides (may be negative), shape */
    OP_BROADCAST,   /* x; shape */
    OP_STRETCH,     /* x; shape. A broadcast along axes that only the run knows to be 1, or else to need none */
    OP_PAD,         /* x; pads_begin, pads_end, value */
    OP_CONCAT,      /* parts; axis */
    OP_GATHER,      /* x, indices; axis. A negative index counts from the end, and one out of range fails the run */
    OP_SCATTER,     /* x, indices, updates shaped as the gather; axis, scalar to combine by or S_NONE. In index order */
    OP_UPDATE,      /* x, part, perhaps starts; axis, and starts or else shape and guarded. See update.h */
    OP_RESAMPLE,    /* x, I32 indices[out, taps], weights[out, taps]; axis. A weighted sum of gathers */
    OP_INTERPOLATE, /* x, images, coordinates on each axis; count, border, scalar. See interpolate.h */
    OP_REDUCE,      /* x; axes in rising order, scalar, mean. The axes stay, with size 1 */
    OP_ARGREDUCE,   /* x; axis, scalar S_MAX or S_MIN. The first such index, as I64; the axis stays */
    OP_PREFIX,      /* x; axis, scalar. Inclusive */
    OP_SORT,     /* x; axis, count, scalar S_MAX or S_MIN. The I64 indices of the best, stably. An axis that varies may
                    have fewer */
    OP_COMPACT,  /* mask; shape. The positions of its true elements, see selection.h */
    OP_SUPPRESS, /* scores, boxes and more. Non-maximum suppression, see selection.h */
    OP_SOFTMAX,  /* x; axis, guarded: a line that is all -inf gives zeros */
    OP_LOG_SOFTMAX, /* x; axis */
    OP_NORMALIZE,   /* x; epsilon, mean. Over the last axis: less its mean if asked, then over its root mean square */
    OP_MATMUL,      /* a[..., m, k], b[..., k, n], perhaps bias[n]. The leading axes broadcast */
    OP_CONV, /* x, filter[out, kernel..., in / group], perhaps bias[out]; window, group, input_dilations, and the value
                that pads bytes */
    OP_WEIGHT_ONLY_CONV, /* float32 x, integer filter, table[scales and perhaps zero points, blocks, out]; as OP_CONV.
                       Each filter is that many blocks of consecutive weights, which are dequantised as they are read */
    OP_BLOCK_MATMUL,     /* x, codes, scales, zeros. Both operands are quantised by blocks, see block_product.h */
    OP_POOL,             /* x; window, kernel, scalar S_MAX or S_ADD, mean, count_pads, ceil_mode */
    OP_COL2IM, /* x[planes, taps, places...]; shape, kernel, strides, dilations, starts, scalar. Adds each tap to its
                  pixel of [planes, shape...], if there is one. The first window is at `starts` */
    OP_POWER_SUMS, /* x[n, length, c]; count. F64 [n, blocks, 2, c]: the sum of each block, and that of its squares */
    OP_FOURIER,    /* x, roots, perhaps a window; count, strides, inverse, onesided. See fourier.h */
    OP_TREES,      /* x and four tables; scalar. Decision trees, see trees.h */
    OP_IF,         /* condition, then the inputs of each of the two bodies */
    OP_WHILE,      /* condition, then the body's inputs. Its outputs: the next condition and its first `count` inputs */
    OP_RESULT,     /* an if or a while; index of the branches' output, or of the carried value */
    OP_STOW,       /* x; shape and starts of rank 1. For a value that changes size in control flow, see sizes.h */
    OP_FUSED,      /* the body's inputs. One kernel, see ir/kernel/kernel.h */
    OP_CHAIN,      /* the body's inputs; count. That many kernels, which pass their results on a few rows at a time */
    OP_COUNT,
} Op;

/* The traits of a primitive. One that has a loop nest of its own either takes an epilogue or reads its result. */
typedef struct OpInfo {
    const char *name;
    int min_operands, max_operands;
    int bodies;
    bool is_view;         /* it computes nothing, so a kernel can read its operand through a Layout instead */
    bool only_reorders;   /* a view that has each element of its operand once */
    bool takes_epilogue;  /* its nest hands each result to kernel_store, so element-wise operations fuse behind it */
    bool reads_result;    /* its nest works in its result's memory, so nothing fuses with it */
    bool updates_operand; /* that memory must hold its first operand beforehand, and may be the operand's own */
    bool has_axis;        /* attrs.axis names an axis of the first operand */
    bool has_window;      /* it slides over the spatial axes by attrs.strides, dilations and pads */
    bool is_layer;        /* it sums products of its first operand with its second, the weights */
    bool is_control_flow; /* its bodies are programs, and OP_RESULT reads what they give */
    bool is_fused;        /* its body is one kernel */
} OpInfo;

const OpInfo *op_info(Op op);

/* What an operation does not use is zero. A window is strides, dilations and pads, per spatial axis. */
typedef struct Attrs {
    ScalarOp scalar;
    Elem elem;
    Scalar value; /* in the node's compute type */
    double epsilon;
    int64_t axis, group, count, index, border;
    bool mean, guarded, count_pads, ceil_mode, inverse, onesided;
    bool direct; /* a convolution must sum each window's own terms, unrounded: no Winograd, and no bfloat16 */
    Shape shape, starts;
    Ints perm, axes, kernel, strides, dilations;
    Ints pads_begin, pads_end; /* a convolution's may be negative */
    Ints input_dilations; /* the distance between input pixels, with zeros between them: a transposed convolution */
} Attrs;

/* A node of the model file. */
typedef struct Origin {
    const char *name, *op_type;
    const char *result; /* the name of its first output */
} Origin;

typedef LIST(const Origin *) Origins;
typedef LIST(struct Node *) Nodes;

typedef struct Node {
    Op op;
    Type type;
    Nodes in;
    Attrs attrs;
    struct Graph *bodies[2];
    Tensor value;     /* of a constant, or of a constant expression once evaluated; else its blob is NULL */
    const char *name; /* of an input or a weight; may be NULL */
    Origins origins;
    Quantization quantization;           /* what its integers stand for, if that is known; it changes no result */
    const struct SizeValue *size_values; /* its elements, if they follow from sizes that vary; else NULL */

    struct Graph *graph;
    int id;             /* its place in graph->nodes */
    int uses;           /* as an operand or an output */
    bool is_const_expr; /* depends on no input, and on no size that varies */
    bool is_dead;
    struct Node *replacement; /* during a rewrite */
} Node;

typedef struct StateTensor {
    int axis; /* along which it grows, or -1 */
} StateTensor;

/* What lasts from run to run; see passes/graph/keep_state.c. In a graph, the last `count` inputs are the rooms that
 * hold it, and the last `count` outputs are what goes into them. */
typedef struct State {
    int count;
    const StateTensor *tensors;
    Symbol *length;  /* of the axes that grow, as a run finds it; NULL if none does */
    Dim next_length; /* and as the run leaves it */
    Symbols pinned;  /* the sizes of its other axes, which all runs between two resets must share */
} State;

typedef struct Graph {
    Arena *arena;
    Error *err;
    Nodes nodes; /* operands before their users */
    Nodes inputs, outputs;
    Strings output_names;
    LIST(Strings) output_labels;
    LIST(Quantization) output_quantizations;
    Origins origins;      /* given to each new node */
    Elem weight_elem;     /* of the main graph: F32, or the 16-bit float that the model itself has for its layers */
    bool takes_seed;      /* of the main graph: whether a run has that parameter */
    State state;          /* of the main graph */
    int64_t *fold_budget; /* these two are shared with the bodies */
    DimTable *sizes;      /* NULL in a fused body */
    Dims checks;          /* the run fails if one of these is negative */

    LIST(struct Join) joins; /* see size_checks.c */

    /* A body is closed. While it is built, using a node of an outer graph adds an input that stands for it. */
    struct Graph *parent;
    Nodes captured; /* the parent's nodes behind the last inputs */
    struct Map *stand_ins;
    struct Map *notes; /* see graph_remember */
} Graph;

Graph *graph_new(Arena *arena, Error *err);
Graph *graph_new_body(Graph *parent);
/* The body of an OP_FUSED or an OP_CHAIN. Its nodes are copies, so their sizes are taken as they are. */
Graph *graph_new_fused_body(const Graph *outer);
/* A body's own inputs come before anything else is added to it. */
Node *graph_input(Graph *g, const char *name, Type type);
void graph_output(Graph *g, const char *name, Node *node);
/* Checks the operands and infers the type. A result with no elements comes back as a constant. */
Node *graph_add(Graph *g, Op op, Node *const *in, int count, const Attrs *attrs);
Node *graph_add_bodies(Graph *g, Op op, Nodes in, const Attrs *attrs, Graph *first, Graph *second);
/* Becomes an owner of the tensor's blob. */
Node *graph_constant(Graph *g, const char *name, Tensor value);
/* What a builder returns after a failure. */
Node *graph_placeholder(Graph *g);
/* Makes the nodes added from now on also come from where `absorbed` did. */
void graph_inherit(Graph *g, const Node *absorbed);
/* Sets the weight_elem of the main graph, from it or from one of its bodies. */
void graph_set_weight_elem(Graph *g, Elem elem);
/* While a graph is built, its builders can note what they have made, so as to make it once. A body sees its outer
 * graphs' notes. A key that has none gives NULL. */
void graph_remember(Graph *g, const void *key, size_t size, void *value);
void *graph_recall(const Graph *g, const void *key, size_t size);

/* Records what a node's integers stand for, unless that is known already, and returns the node. To reach the model's
 * descriptor, it must come before graph_output. */
Node *node_annotate(Node *node, Quantization quantization);

/* The node, if it is of that kind; else NULL. */
Node *defined_by(const Node *node, Op op);
Node *mapped_by(const Node *node, ScalarOp op);
/* Whether the node is one number, perhaps repeated. */
bool node_number(const Node *node, double *value);
bool node_is_number(const Node *node, double value);
const char *node_op_name(const Node *node); /* a map goes by its scalar operation */
Dim node_macs(const Node *node);            /* multiply-accumulates of its products and convolutions */
/* Whether no size varies in its type, its attributes or the types of its operands. */
bool node_is_fixed(const Node *node);
/* Sets is_const_expr from the node's operands. */
void node_update_const_expr(Node *node);

static inline bool is_chain(const Node *node)
{
    return node->op == OP_CHAIN;
}

static inline bool is_view(const Node *node)
{
    return op_info(node->op)->is_view;
}

static inline Shape shape_of(const Node *node)
{
    return type_shape(&node->type);
}

static inline Dim dim_of(const Node *node, int64_t axis)
{
    return type_dim(&node->type, (int)axis);
}

static inline Dim count_of(const Node *node)
{
    return type_count(&node->type);
}

/* The same three, for code that cannot do with a size that varies; see dim_fixed. */
static inline Ints fixed_shape(const Node *node)
{
    return type_fixed_shape(&node->type);
}

static inline int64_t fixed_dim(const Node *node, int64_t axis)
{
    return type_fixed_dim(&node->type, (int)axis);
}

static inline int64_t fixed_count(const Node *node)
{
    return type_fixed_count(&node->type);
}

static inline bool is_16_bit_float(Elem elem)
{
    return elem == F16 || elem == BF16;
}

/* clone.c. A copy of a finished graph, to try passes on. It borrows the original's constants, names and sizes,
 * so the original must not change while the copy is in use. */
Graph *graph_clone(Arena *arena, const Graph *g, Error *err);

/* infer.c */
bool infer_type(const Node *node, Type *type, Error *err);
/* Sizes that vary must have one form here. For a model's own shapes, use common_shape. */
bool broadcast_shapes(Shape a, Shape b, Shape *result, Error *err);

/* rewrite.c. A rule returns a node of the same type to stand for the given one, or NULL. It edits nothing. */
typedef Node *(*Rule)(Graph *g, const Node *node, void *context);
/* Drops what no output needs, and offers every other node to the rule once, in order, in the bodies of control flow
 * too. Use counts are exact throughout. Returns whether anything was replaced. */
bool graph_rewrite(Graph *g, Rule rule, void *context);
void graph_remove_dead(Graph *g);

/* evaluate.c. The value of a constant expression, which lasts as long as the node; NULL, with the cause, past the
 * limits. */
const Tensor *node_evaluate(Node *node, Error *err);
/* A constant expression's value as a constant, so that the next rule can read it. Any other node, and one past the
 * limits, comes back as it is. With a NULL name the constant keeps the node's. */
Node *try_fold(Graph *g, Node *node, const char *name);
/* The outer node that an input of a body stands for; else NULL. */
Node *node_outside(const Node *input);
/* An input whose values the node depends on, or NULL. Looks through the inputs that stand for outer nodes. */
const Node *node_find_input(const Node *node);

/* attrs.c: the attributes by name, for printing, parsing and comparing. The table ends with a NULL name. */
typedef struct AttrInfo {
    const char *name;
    size_t offset;
    enum { ATTR_SCALAR_OP, ATTR_ELEM, ATTR_VALUE, ATTR_DOUBLE, ATTR_INT, ATTR_FLAG, ATTR_INTS, ATTR_SHAPE } kind;
} AttrInfo;

const AttrInfo *attr_infos(void);
/* Prints " name=value" for each that is not zero. */
void print_attrs(FILE *out, const Node *node);

/* print.c. With `annotated`, a comment after each node gives its type and origins. */
void graph_print(FILE *out, const Graph *g, bool annotated);
/* verify.c */
bool graph_verify(const Graph *g, Error *err);

#endif
