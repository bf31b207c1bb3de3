/* Operators that pick elements by indices, or make indices. */
#include <math.h>

#include "frontend/flat_indices.h"
#include "frontend/formulas.h"
#include "frontend/movement.h"
#include "frontend/tflite/operator.h"

/* The first `batch` axes of x and of the indices go together. */
static Node *gather_batches(Graph *g, Node *x, Node *indices, int axis, int64_t batch)
{
    if (batch == 0 || g->err->failed)
        return op_gather(g, x, indices, axis);
    bool fits =
        batch > 0 && batch <= min_i64(axis, indices->type.rank) && axis + indices->type.rank - batch <= MAX_RANK;
    for (int i = 0; fits && i < batch; i++)
        fits = require_equal(g, dim_of(x, i), dim_of(indices, i));
    if (!fits) {
        fail(g->err, "the indices %s do not fit %s, with %" PRId64 " batch axes", type_text(&indices->type).text,
             type_text(&x->type).text, batch);
        return graph_placeholder(g);
    }
    Shape shape = {0};
    for (int i = 0; i < axis; i++)
        shape_push(&shape, i < batch ? dim_of(x, i) : DIM(1));
    for (int i = (int)batch; i < indices->type.rank; i++)
        shape_push(&shape, dim_of(indices, i));
    Node *positions = index_positions(g, op_reshape(g, indices, shape), dim_of(x, axis));
    Node *offsets = NULL;
    for (int i = 0; i < axis; i++) {
        shape.at[i] = dim_of(x, i);
        offsets = extend_offset(g, offsets, shape.at[i], axis_indices(g, shape, i));
    }
    return op_gather(g, merge_leading(g, x, axis + 1), extend_offset(g, offsets, dim_of(x, axis), positions), 0);
}

static void import_gather(Graph *g, const TfliteNode *node)
{
    enum { AXIS, BATCH_AXES };
    int axis = checked_axis(g, option_int(node, AXIS), node->in[0]->type.rank);
    int64_t batch = option_int(node, BATCH_AXES);
    node->out[0] = gather_batches(g, node->in[0], node->in[1], axis, batch + (batch < 0 ? node->in[1]->type.rank : 0));
}

static void import_gather_nd(Graph *g, const TfliteNode *node)
{
    node->out[0] = gather_nd(g, node->in[0], node->in[1], 0);
}

static void import_embedding_lookup(Graph *g, const TfliteNode *node)
{
    Node *table = is_float(node->outputs.at[0]->type.elem) ? real_weights(g, node, 1) : node->in[1];
    node->out[0] = op_gather(g, table, node->in[0], 0);
}

static void import_top_k(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    if (!require_outputs(g, node, 2))
        return;
    Shape k = operand_positions(g, node, 1, "k");
    if (k.len != 1)
        fail(g->err, "k must be one number");
    Node *best = op_sort(g, S_MAX, x, x->type.rank - 1, k.at[0]);
    node->out[0] = gather_batches(g, x, best, x->type.rank - 1, x->type.rank - 1);
    node->out[1] = op_cast(g, best, node->outputs.at[1]->type.elem);
}

static void import_one_hot(Graph *g, const TfliteNode *node)
{
    enum { INDICES, DEPTH, ON, OFF };
    int axis = checked_axis(g, option_int(node, 0), node->in[INDICES]->type.rank + 1);
    Dim depth = operand_size(g, node, DEPTH, "the depth");
    node->out[0] = one_hot(g, node->in[INDICES], axis, depth, node->in[ON], node->in[OFF]);
}

static void import_reverse_sequence(Graph *g, const TfliteNode *node)
{
    enum { TIME_AXIS, BATCH_AXIS };
    Ints axes =
        checked_axes(g, INTS(option_int(node, TIME_AXIS), option_int(node, BATCH_AXIS)), node->in[0]->type.rank);
    node->out[0] = reverse_sequences(g, node->in[0], node->in[1], (int)axes.at[0], (int)axes.at[1]);
}

static double range_operand(Graph *g, const TfliteNode *node, int input, const char *what)
{
    if (node->in[0]->type.elem != F32)
        return (double)operand_int(g, node, input, what);
    const Tensor *value = require_const(g, node->import, op_reshape(g, node->in[input], (Ints){0}), what);
    return value ? tensor_get_double(value, 0) : 0;
}

/* From and to whole numbers that follow from sizes. NULL if they are not such. */
static Node *varying_range(Graph *g, const TfliteNode *node, double step)
{
    const Dim *start = node_dims(op_reshape(g, node->in[0], (Ints){0}));
    const Dim *limit = node_dims(op_reshape(g, node->in[1], (Ints){0}));
    if (!start || !limit || (dim_is_fixed(*start) && dim_is_fixed(*limit)) || step != floor(step) ||
        !(fabs(step) >= 1 && fabs(step) <= INT32_MAX))
        return NULL;
    Elem elem = node->in[0]->type.elem;
    Dim distance = dim_larger(step > 0 ? dim_sub(*limit, *start) : dim_sub(*start, *limit), 0);
    Node *places = op_iota(g, elem, dim_ceil_div(distance, (int64_t)fabs(step)));
    return op_add(g, scaled(g, places, step), op_dim_as(g, elem, *start));
}

/* For floats, the count is worked out in float32, as LiteRT does. */
static void import_range(Graph *g, const TfliteNode *node)
{
    Elem elem = node->in[0]->type.elem;
    double step = range_operand(g, node, 2, "the step");
    node->out[0] = varying_range(g, node, step);
    if (node->out[0])
        return;
    double start = range_operand(g, node, 0, "the start");
    double distance = range_operand(g, node, 1, "the limit") - start;
    double count = ceil(elem == F32 ? (float)distance / (float)step : distance / step);
    if (step == 0 || !(count <= (double)MAX_ELEMENTS)) {
        fail(g->err, "a step of %g is too small", step);
        return;
    }
    node->out[0] = shifted(g, scaled(g, op_iota(g, elem, (int64_t)fmax(count, 0)), step), start);
}

const TfliteOp tflite_gather_ops[] = {
    {.name = "GATHER", .options = 23, .inputs = {2, 2}, .import = import_gather},
    {.name = "GATHER_ND", .inputs = {2, 2}, .import = import_gather_nd},
    {.name = "EMBEDDING_LOOKUP", .inputs = {2, 2}, .import = import_embedding_lookup},
    {.name = "TOPK_V2", .inputs = {2, 2}, .splits = true, .import = import_top_k},
    {.name = "ONE_HOT", .options = 61, .inputs = {4, 4}, .import = import_one_hot},
    {.name = "RANGE", .inputs = {3, 3}, .import = import_range},
    {.name = "REVERSE_SEQUENCE", .options = 87, .inputs = {2, 2}, .import = import_reverse_sequence},
    {0},
};
