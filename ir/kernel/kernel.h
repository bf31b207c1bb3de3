/* What every kernel generator works with, plain or tuned.
 *
 * A kernel computes one node. If that is an OP_FUSED, its body is a region: views of the inputs, at most one anchor
 * (any other primitive), element-wise operations that keep the element count, and last some reshapes and transposes.
 * A generator sees only the anchor. It reads operands by row-major index, whatever views lie behind them, and hands
 * each result to kernel_store, which does the rest of the region. A reduction may also have a prologue: element-wise
 * operations before it, which operand_load computes.
 *
 * The body of an OP_CHAIN is several such kernels instead. Each is the first operand of the
 * next one's anchor, so the back end can pass results on a few rows at a time. */
#ifndef NNCC_IR_KERNEL_KERNEL_H
#define NNCC_IR_KERNEL_KERNEL_H

#include "ir/graph/graph.h"
#include "ir/layout.h"

/* How to read a constant that lies among another kernel's packed weights. */
typedef struct Packing {
    /* The element that would be at this offset in the constant itself, in its compute type. */
    Expr *(*load)(Builder *b, const struct Packing *packing, Expr *pointer, Expr *offset);
} Packing;

/* A tensor as a kernel sees it. */
typedef struct Operand {
    Expr *pointer;
    Type type;
    Layout layout;
    const Tensor *constant; /* what the pointer points to, if that is known */
    /* Where only a part is in memory: offsets wrap around at `ring`, unless that is 0, and count from `origin`. */
    Dim ring;
    Expr *origin;
    const Packing *packing; /* nearly always NULL. Only operand_load follows it */
    /* If not NULL, the operand has no memory: it is the result of this kernel, which has no anchor. */
    struct Kernel *prologue;
} Operand;

/* One value of the element-wise part of a region. */
typedef struct EpilogueOp {
    enum { EPILOGUE_ANCHOR, EPILOGUE_LOAD, EPILOGUE_NUMBER, EPILOGUE_MAP } kind;
    const Node *node;
    Operand source; /* EPILOGUE_LOAD, broadcast to the region's size */
    int args[3];    /* EPILOGUE_MAP: earlier operations */
} EpilogueOp;

typedef struct Kernel {
    Builder *b;         /* its parameters: the result, then each operand of the node */
    const Node *anchor; /* NULL if the node is all element-wise */
    Operand *in;        /* the anchor's operands */
    Operand out;        /* in the anchor's element order */
    LIST(EpilogueOp) epilogue;
    LIST(struct Kernel *) stages; /* of a chain, which is its own anchor */
    int lanes;                    /* 1 for a plain nest */
    bool parallel;                /* whether outer loops are shared between threads */
} Kernel;

/* region.c. `layouts` says where the result and each operand lie in their buffers; NULL means dense.
 * Returns NULL if a view cannot be expressed as a layout, which never happens to a dense node that is not fused. */
Kernel *kernel_open(Arena *arena, const Node *node, const Layout *layouts);
/* Whether no size varies in the types or the layouts of its operands and its result. */
bool kernel_is_fixed(const Kernel *k);
/* Whether it reads the parameter only as its anchor's first operand, and from the start in row-major order. */
bool kernel_reads_only_as_first(const Kernel *k, const Expr *pointer);
/* Says where a stage's result lies, for it and for the next: the place's pointer, ring and origin. */
void link_stages(Kernel *chain, int stage, Operand place);
/* Turns the layout of a view's operand into that of the view. */
bool view_layout(const Node *view, Layout *layout);
/* The anchor of a fused node or NULL; of a chain, the first. Any other node is its own. */
const Node *anchor_of(const Node *node);

/* access.c. Lanes hold consecutive elements, in the compute type. A load may give one lane that stands for all. */
Expr *operand_offset(Builder *b, const Operand *o, Expr *index); /* in elements from o->pointer */
Expr *operand_load(Builder *b, const Operand *o, Expr *index, Lanes lanes);
void operand_store(Builder *b, const Operand *o, Expr *index, Expr *value, Lanes lanes);
/* For a loop that takes one vector from each row of [outer, rows, inner], and then the next: fetches ahead in the row.
 */
void prefetch_row(const Kernel *k, const Operand *o, Shape around, Expr *index);
/* A dense operand, taken to have this shape, with its axes in another order. */
Operand operand_transposed(const Operand *o, Shape shape, Ints perm);
/* The operand's values as a dense tensor of its compute type. It must be constant. */
Tensor operand_tensor(Arena *arena, const Operand *o);
/* Takes the anchor's result at `index` (NULL without an anchor) through the epilogue, and stores what comes out. */
void kernel_store(Kernel *k, Expr *index, Expr *value, Lanes lanes);
/* The same without the store. */
Expr *kernel_finish_value(Kernel *k, Expr *index, Expr *value, Lanes lanes);

/* loops.c. The body of each of these may be generated twice: for whole vectors, and for the rest. Where
 * the count varies, the rest is one vector with a mask. */
typedef struct Strip {
    Expr *at; /* the first lane's position; NULL when done */
    Lanes lanes;
    Dim count;
    enum { STRIP_WHOLE_VECTORS, STRIP_FIXED_REST, STRIP_MASKED_REST } part;
} Strip;

/* The least power of two that holds count, or else the limit. */
int lanes_for(int64_t count, int limit);
#define FOR_VECTORS(b, v, count, width)                                                                                \
    for (Strip v = strip_open(b, ST_FOR, DIM(count), width); (v).at; strip_next(b, &(v)))
Strip strip_open(Builder *b, StmtKind kind, Dim count, int width);
void strip_next(Builder *b, Strip *strip);

/* A loop that threads share, if the kernel is parallel and no loop is open yet. */
#define PARALLEL_FOR(k, i, count)                                                                                      \
    for (Expr * (i) = loop_open((k)->b, parallel_kind(k), #i, ix((k)->b, 0), ix((k)->b, count)); i;                    \
         (i) = block_close((k)->b))
StmtKind parallel_kind(const Kernel *k);

/* Every element of a shape, in vectors along its last axis. The outer loop is shared. */
typedef struct Cursor {
    Expr *at[MAX_RANK + 1]; /* the coordinates */
    Expr *index;            /* row-major; NULL when done */
    Lanes lanes;
    Shape shape;
    Strip strip;
    int depth;
} Cursor;

#define FOR_ELEMENTS(k, e, shape, width)                                                                               \
    for (Cursor e = cursor_open(k, AS_SHAPE(shape), width); (e).index; cursor_next((k)->b, &(e)))
Cursor cursor_open(Kernel *k, Shape shape, int width);
void cursor_next(Builder *b, Cursor *cursor);

/* How many of a window's taps, the first at `start`, lie before `limit`. */
#define taps_before(b, start, dilation, taps, limit) taps_before_dim(b, start, dilation, taps, DIM(limit))
Expr *taps_before_dim(Builder *b, Expr *start, int64_t dilation, int64_t taps, Dim limit);

/* The row-major index of [outer, position, inner] in a shape from shape_around. */
Expr *index_around(Builder *b, Shape around, Expr *outer, Expr *position, Expr *inner);

/* nests.c: generates the loop nest that defines the node. Those that can use k->lanes and k->parallel do. */
void nest_generate(Kernel *k);

/* The nests themselves. */
void nest_map(Kernel *k);
void nest_iota(Kernel *k);
void nest_dim(Kernel *k);
void nest_pad(Kernel *k);
void nest_concat(Kernel *k);
void nest_gather(Kernel *k);
void nest_scatter(Kernel *k); /* updates the result, which must already hold the first operand */
void nest_update(Kernel *k);  /* likewise */
void nest_resample(Kernel *k);
void nest_interpolate(Kernel *k);
void nest_reduce(Kernel *k);
void nest_softmax(Kernel *k);
/* One line of a softmax on the last axis. If `end` is given, the vectors from there on stand for -infinity, unread. */
void softmax_row(Kernel *k, Expr *row, Expr *end);
void nest_log_softmax(Kernel *k);
void nest_normalize(Kernel *k);
void nest_power_sums(Kernel *k);
void nest_argreduce(Kernel *k);
void nest_prefix(Kernel *k);
void nest_sort(Kernel *k);
void nest_compact(Kernel *k);
void nest_suppress(Kernel *k);
void nest_matmul(Kernel *k);
void matmul_row(Kernel *k, Expr *row); /* one row of the result, counted over all its matrices */
void nest_block_matmul(Kernel *k);
void nest_conv(Kernel *k);
void nest_col2im(Kernel *k);
void nest_pool(Kernel *k);
void nest_fourier(Kernel *k);
void nest_trees(Kernel *k);

/* reduced_product.c. Whether a node, whose operand has the layer's elements in their order, reduces runs of that
 * layer's rows or each row's columns, in a way that can be done tile by tile. Gives them as [outer, reduced, inner]. */
bool reduces_rows_or_columns(const Node *node, const Node *layer, Shape *around);

/* gather_scatter.c. Fails the run unless all of the second operand are indices on an axis of that size. */
void check_indices(Kernel *k, Dim size);
Expr *load_position(Builder *b, const Operand *indices, Expr *i, Dim size); /* of one, counted from the start */

/* sum.c. The type in which to add up to `terms` values of a type. A long float32 sum is made in float64. An integer
 * sum wraps, but the sum behind a mean must not, so mean_type widens integers too, as far as 64 bits. */
Elem sum_type(Elem elem, int64_t terms);
Elem mean_type(Elem elem, int64_t terms);
Elem pool_total_type(const Node *pool); /* in which it combines a window */

/* A local for a sum of `terms` products, which holds the column's bias, or zero. */
Expr *product_start_sum(Kernel *k, Expr *column, int64_t terms, Lanes lanes);
/* An element of an operand, in the type of the sum. */
Expr *product_load_factor(Kernel *k, const Expr *sum, int operand, Expr *index, Lanes lanes);
void product_store_sum(Kernel *k, Expr *index, Expr *sum, Lanes lanes);
/* The index of the matrix of a product's operand that goes with matrix `batch` of the result. */
Expr *matmul_batch(Builder *b, const Node *matmul, int operand, Expr *batch);
/* Where a tap falls on one axis of a convolution's input. Clears *inside if that is on padding or between pixels. */
Expr *conv_tap_position(Builder *b, const Node *conv, int axis, Expr *output, Expr *tap, Expr **inside);

#endif
