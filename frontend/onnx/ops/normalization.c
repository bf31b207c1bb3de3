/* Operators that normalise, and the softmax family. */
#include "frontend/onnx/ops/helpers.h"

static double read_epsilon(const OnnxNode *node)
{
    return attr_float(node, "epsilon", 1e-5F);
}

/* The type of the statistics: never narrower than the one that x is computed in. */
static Elem stash_elem(const OnnxNode *node)
{
    return node->in[0]->type.elem == F64 || layer_elem(node, "stash_type", F32) == F64 ? F64 : F32;
}

/* Before opset 14, it is the outputs for the statistics that say so. */
static bool is_training(const OnnxNode *node)
{
    bool has_statistics = false;
    for (int i = 1; i < node->outputs; i++)
        has_statistics |= node->proto->output[i].len > 0;
    return attr_int(node, "training_mode", 0) || (node->opset < 14 && has_statistics && !attr_int(node, "is_test", 0));
}

/* Normalises by the batch's own mean and variance, and moves the running ones towards them. PyTorch writes this for a
 * layer that keeps no running statistics, in evaluation mode too. `in` holds the node's other inputs. */
static void normalize_by_batch(const OnnxNode *node, Node *const *in, bool per_channel)
{
    Graph *g = node->im->graph;
    Node *x = node->in[0];
    Ints axes = ints_joined(INTS(0), ints_between(ints_iota(x->type.rank), per_channel ? 2 : MAX_RANK, MAX_RANK));
    Node *statistics[2] = {op_mean(g, x, axes)};
    Node *centred = op_sub(g, x, statistics[0]);
    statistics[1] = op_mean(g, op_mul(g, centred, centred), axes);
    Node *factor = op_div(g, in[0], op_unary(g, S_SQRT, shifted(g, statistics[1], read_epsilon(node))));
    node->out[0] = op_add(g, op_mul(g, centred, factor), in[1]);
    double momentum = attr_float(node, "momentum", 0.9F);
    for (int i = 0; i < 2; i++) {
        const Node *given = node->in[3 + i];
        Node *kept = scaled(g, in[2 + i], momentum);
        Node *running = op_add(g, kept, scaled(g, statistics[i], 1 - momentum));
        node->out[1 + i] = op_cast(g, op_reshape(g, running, shape_of(given)), given->type.elem);
        node->out[3 + i] = op_reshape(g, statistics[i], shape_of(given));
    }
}

/* y = x * factor + shift. A convolution before it absorbs both; see passes/graph/fold_into_layers.c. */
static bool import_batch_norm(Importer *im, const OnnxNode *node)
{
    static const char *const names[] = {"scale", "B", "the mean", "the variance"};
    Graph *g = im->graph;
    Node *x = node->in[0];
    bool per_channel = attr_int(node, "spatial", 1) || node->in[1]->type.rank == 1;
    Shape shape = per_channel ? SHAPE(dim_of(x, 1)) : shape_between(shape_of(x), 1, MAX_RANK);
    Node *in[COUNT_OF(names)];
    for (int i = 0; i < COUNT_OF(names); i++) {
        expect_shape(im, node->in[i + 1], names[i], shape);
        in[i] = op_cast(g, node->in[i + 1], x->type.elem);
        in[i] = per_channel ? along_axis(g, in[i], 1, x->type.rank) : in[i];
    }
    if (is_training(node)) {
        normalize_by_batch(node, in, per_channel);
        return expect_rank(im, x, "the input", 1, MAX_RANK);
    }
    Node *factor = op_div(g, in[0], op_unary(g, S_SQRT, shifted(g, in[3], read_epsilon(node))));
    Node *shift = op_sub(g, in[1], op_mul(g, in[2], factor));
    node->out[0] = op_add(g, op_mul(g, x, factor), shift);
    return expect_rank(im, node->in[0], "the input", 1, MAX_RANK);
}

/* The outputs Mean and InvStdDev. */
static void layer_statistics(const OnnxNode *node, Node *x, int axis)
{
    Graph *g = node->im->graph;
    Ints axes = ints_between(ints_iota(x->type.rank), axis, MAX_RANK);
    Node *mean = op_mean(g, x, axes);
    Node *centred = op_sub(g, x, mean);
    Node *deviation =
        op_unary(g, S_SQRT, shifted(g, op_mean(g, op_mul(g, centred, centred), axes), read_epsilon(node)));
    Elem elem = layer_elem(node, "stash_type", F32);
    node->out[1] = op_cast(g, mean, elem);
    node->out[2] = op_cast(g, op_div(g, scalar_like(g, x, 1), deviation), elem);
}

/* LayerNormalization, whose variant is to subtract the mean, and RMSNormalization. */
static bool import_layer_norm(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    bool subtract_mean = node->op->variant;
    Node *x = op_cast(g, node->in[0], stash_elem(node));
    Node *bias = subtract_mean ? node->in[2] : NULL;
    int axis = checked_axis(im->graph, attr_int(node, "axis", -1), x->type.rank);
    if (!expect_broadcast(im, node->in[1], "the scale", shape_of(x)) ||
        !expect_broadcast(im, bias, "the bias", shape_of(x)))
        return false;
    Node *y = op_reshape(g, op_normalize(g, as_lines(g, x, axis), subtract_mean, read_epsilon(node)), shape_of(x));
    y = op_mul(g, y, op_cast(g, node->in[1], x->type.elem));
    if (bias)
        y = op_add(g, y, op_cast(g, bias, x->type.elem));
    node->out[0] = op_cast(g, y, node->in[subtract_mean ? 0 : 1]->type.elem);
    if (node->outputs > 1)
        layer_statistics(node, x, axis);
    return true;
}

/* Normalises each group of channels of each sample. The scale and the bias go by group, or else by channel. */
static bool normalize_groups(Importer *im, const OnnxNode *node, Dim groups, bool by_group)
{
    Graph *g = im->graph;
    Node *x = op_cast(g, node->in[0], stash_elem(node));
    Shape shape = shape_of(x);
    Shape parameters = SHAPE(by_group ? groups : shape.at[1]);
    if (!expect_rank(im, x, "the input", 2, MAX_RANK) || !expect_shape(im, node->in[1], "the scale", parameters) ||
        !expect_shape(im, node->in[2], "the bias", parameters))
        return false;
    if (dim_max(groups) < 1 || !require_equal(g, dim_mod(shape.at[1], groups), 0))
        return fail(im->err, "%s channels do not split into %s groups", dim_text(shape.at[1]).text,
                    dim_text(groups).text);
    Dim members = dim_mul(dim_div(shape.at[1], groups), shape_product(shape, 2, shape.len));
    Node *lines = op_reshape(g, x, SHAPE(shape.at[0], groups, members));
    Node *y = op_normalize(g, lines, true, read_epsilon(node));
    y = by_group ? y : op_reshape(g, y, shape);
    y = op_mul(g, y, along_axis(g, op_cast(g, node->in[1], x->type.elem), 1, y->type.rank));
    y = op_add(g, y, along_axis(g, op_cast(g, node->in[2], x->type.elem), 1, y->type.rank));
    node->out[0] = op_cast(g, op_reshape(g, y, shape), node->in[0]->type.elem);
    return true;
}

static bool import_instance_norm(Importer *im, const OnnxNode *node)
{
    return normalize_groups(im, node, dim_larger(dim_of(node->in[0], 1), 1), false);
}

static bool import_group_norm(Importer *im, const OnnxNode *node)
{
    return require_attr(node, "num_groups") &&
           normalize_groups(im, node, DIM(attr_int(node, "num_groups", 1)), node->opset < 21);
}

/* A line of zeros stays zeros. */
static bool import_lp_norm(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Ints axes = INTS(checked_axis(im->graph, attr_int(node, "axis", -1), x->type.rank));
    int64_t p = attr_int(node, "p", 2);
    x = op_mul(g, x, norm_factor(g, x, axes));
    Node *sum = op_reduce(g, S_ADD, p == 1 ? op_unary(g, S_ABS, x) : op_mul(g, x, x), axes);
    Node *norm = p == 1 ? sum : op_unary(g, S_SQRT, sum);
    Node *zero = scalar_like(g, x, 0);
    Node *y = op_select(g, op_binary(g, S_EQ, norm, zero), zero, op_div(g, x, norm));
    node->out[0] = y;
    return expect_range(im, p, "p", 1, 2);
}

static bool import_mean_variance_norm(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Ints axes =
        checked_axes(im->graph, find_attr(node, "axes") ? attr_ints(node, "axes") : INTS(0, 2, 3), x->type.rank);
    axes = axes.len ? axes : ints_iota(x->type.rank);
    Node *centred = op_sub(g, x, op_mean(g, x, axes));
    Node *deviation = op_unary(g, S_SQRT, op_mean(g, op_mul(g, centred, centred), axes));
    node->out[0] = op_div(g, centred, shifted(g, deviation, attr_float(node, "epsilon", 1e-9F)));
    return true;
}

/* y = x / (bias + alpha * the mean square of the neighbouring channels)^beta */
static bool import_lrn(Importer *im, const OnnxNode *node)
{
    int64_t size = attr_int(node, "size", 1);
    if (!require_attr(node, "size") || !expect_range(im, size, "size", 1, MAX_WINDOW) ||
        !expect_rank(im, node->in[0], "the input", 2, MAX_RANK))
        return false;
    LocalResponse how = {.axis = 1,
                         .size = size,
                         .bias = attr_float(node, "bias", 1),
                         .alpha = attr_float(node, "alpha", 1e-4F) / (double)size,
                         .beta = attr_float(node, "beta", 0.75)};
    node->out[0] = local_response(im->graph, node->in[0], how);
    return true;
}

static Node *hardmax(Graph *g, Node *x, int axis)
{
    Node *places = along_axis(g, op_iota(g, I64, dim_of(x, axis)), axis, x->type.rank);
    return op_cast(g, op_binary(g, S_EQ, op_argreduce(g, S_MAX, x, axis), places), x->type.elem);
}

enum { SOFTMAX, LOG_SOFTMAX, HARDMAX };

/* Before opset 13 these work on everything from the axis on. */
static bool import_softmax(Importer *im, const OnnxNode *node)
{
    static Node *(*const apply[])(Graph *, Node *, int) = {op_softmax, op_log_softmax, hardmax};
    Graph *g = im->graph;
    Node *x = node->in[0];
    int axis = checked_axis(im->graph, attr_int(node, "axis", node->opset < 13 ? 1 : -1), x->type.rank);
    Node *lines = node->opset < 13 ? as_lines(g, x, axis) : x;
    node->out[0] = type_max_count(&x->type) ? op_reshape(g, apply[node->op->variant](g, lines, axis), shape_of(x)) : x;
    return true;
}

const OnnxOp normalization_ops[] = {
    {.name = "BatchNormalization",
     .since = 1,
     .inputs = {5, 5},
     .outputs = 5,
     .types = TYPES_FLOAT,
     .import = import_batch_norm},
    {.name = "LayerNormalization",
     .since = 1, /* ONNX has it from 17, but onnxruntime's optimiser writes it at any opset */
     .inputs = {2, 3},
     .outputs = 3,
     .types = TYPES_FLOAT,
     .import = import_layer_norm,
     .variant = true},
    {.name = "RMSNormalization", .since = 23, .inputs = {2, 2}, .types = TYPES_FLOAT, .import = import_layer_norm},
    {.name = "InstanceNormalization",
     .since = 1,
     .inputs = {3, 3},
     .types = TYPES_FLOAT,
     .import = import_instance_norm},
    {.name = "GroupNormalization", .since = 18, .inputs = {3, 3}, .types = TYPES_FLOAT, .import = import_group_norm},
    {.name = "LpNormalization", .since = 1, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_lp_norm},
    {.name = "MeanVarianceNormalization",
     .since = 9,
     .inputs = {1, 1},
     .types = TYPES_FLOAT,
     .import = import_mean_variance_norm},
    {.name = "LRN", .since = 1, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_lrn},
    {.name = "Softmax", .since = 1, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_softmax},
    {.name = "LogSoftmax",
     .since = 1,
     .inputs = {1, 1},
     .types = TYPES_FLOAT,
     .import = import_softmax,
     .variant = LOG_SOFTMAX},
    {.name = "Hardmax",
     .since = 1,
     .inputs = {1, 1},
     .types = TYPES_FLOAT,
     .import = import_softmax,
     .variant = HARDMAX},
    {0},
};
