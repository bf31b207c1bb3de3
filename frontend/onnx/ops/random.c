/* The operators that draw random numbers. */
#include "frontend/noise.h"
#include "frontend/onnx/ops/helpers.h"

enum { FLOAT_SEED, WHOLE_SEED };

/* Nodes with the same seed of their own draw the same numbers. Each iteration of a loop draws others. */
static Node *node_key(const OnnxNode *node)
{
    Importer *im = node->im;
    Graph *g = im->graph;
    const char *output = decode_name(im->decoder, node->proto->output[0]);
    Scalar own = {.f = node->op->variant == WHOLE_SEED ? (double)attr_int(node, "seed", 0)
                                                       : attr_float(node, "seed", 0)};
    Node *key = find_attr(node, "seed")
                    ? key_of_number(g, own.u)
                    : key_of_name(g, im->options, arena_printf(im->arena, "%s %s", node->name, output));
    EACH (Node, counter, im->loop_counters)
        key = derived_key(g, key, counter);
    return key;
}

static Elem noise_elem(Elem elem)
{
    return elem == F64 ? F64 : F32;
}

/* The shape and the type of the result: those of the input, or else from attributes. */
static Type result_type(const OnnxNode *node)
{
    const Node *like = node->inputs ? node->in[0] : NULL;
    Elem elem = attr_elem(node, "dtype", like ? like->type.elem : F32);
    if (!is_float(elem))
        fail(node->im->err, "it cannot draw numbers of the type %s", elem_name(elem));
    if (!like)
        require_attr(node, "shape");
    return type_new(elem, like ? shape_of(like) : shape_of_ints(attr_ints(node, "shape")));
}

static bool import_normal(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Type type = result_type(node);
    Node *noise = normal_noise(g, node_key(node), noise_elem(type.elem), type_shape(&type));
    noise = shifted(g, scaled(g, noise, attr_float(node, "scale", 1)), attr_float(node, "mean", 0));
    node->out[0] = op_cast(g, noise, type.elem);
    return true;
}

static bool import_uniform(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Type type = result_type(node);
    double low = attr_float(node, "low", 0);
    Node *noise = uniform_noise(g, node_key(node), noise_elem(type.elem), type_shape(&type));
    node->out[0] = op_cast(g, shifted(g, scaled(g, noise, attr_float(node, "high", 1) - low), low), type.elem);
    return true;
}

static bool import_bernoulli(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *chance = op_cast(g, node->in[0], noise_elem(node->in[0]->type.elem));
    Node *noise = uniform_noise(g, node_key(node), chance->type.elem, shape_of(chance));
    node->out[0] = op_cast(g, op_binary(g, S_LT, noise, chance), attr_elem(node, "dtype", node->in[0]->type.elem));
    return true;
}

static bool import_multinomial(Importer *im, const OnnxNode *node)
{
    int64_t samples = attr_int(node, "sample_size", 1);
    Elem elem = attr_elem(node, "dtype", I32);
    if (!expect_rank(im, node->in[0], "the input", 2, 2) || !expect_range(im, samples, "sample_size", 0, MAX_ELEMENTS))
        return false;
    node->out[0] = op_cast(im->graph, sample_classes(im->graph, node_key(node), node->in[0], DIM(samples)), elem);
    return elem == I32 || elem == I64 || fail(im->err, "dtype must be int32 or int64");
}

/* The share to drop, as one number of x's type; NULL if it is known to be none. */
static Node *dropped_share(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Node *training = node->in[2] ? op_cast(g, checked_scalar(im, node->in[2], "training_mode"), BOOL) : NULL;
    if (!training || node_is_number(try_fold(g, training, NULL), 0))
        return NULL;
    Node *ratio = node->in[1] ? checked_scalar(im, node->in[1], "the ratio") : scalar_like(g, x, 0.5);
    ratio =
        op_select(g, training, op_cast(g, ratio, noise_elem(x->type.elem)), op_number(g, noise_elem(x->type.elem), 0));
    return node_is_number(try_fold(g, ratio, NULL), 0) ? NULL : ratio;
}

/* Outside training nothing is dropped. The mask is of the input's type before opset 10. */
static bool import_dropout(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Node *ratio = dropped_share(im, node);
    if (!ratio) {
        node->out[0] = x;
        node->out[1] = node->outputs > 1 ? op_splat(g, node->opset < 10 ? x->type.elem : BOOL, shape_of(x), 1) : NULL;
        return true;
    }
    node->out[1] = op_binary(g, S_LE, ratio, uniform_noise(g, node_key(node), ratio->type.elem, shape_of(x)));
    Node *raised = op_div(g, op_cast(g, x, ratio->type.elem), shifted(g, op_unary(g, S_NEG, ratio), 1));
    node->out[0] = op_cast(g, op_select(g, node->out[1], raised, scalar_like(g, raised, 0)), x->type.elem);
    return true;
}

const OnnxOp random_ops[] = {
    {.name = "RandomNormal", .since = 1, .inputs = {0, 0}, .import = import_normal},
    {.name = "RandomNormalLike", .since = 1, .inputs = {1, 1}, .import = import_normal},
    {.name = "RandomUniform", .since = 1, .inputs = {0, 0}, .import = import_uniform},
    {.name = "RandomUniformLike", .since = 1, .inputs = {1, 1}, .import = import_uniform},
    {.name = "Bernoulli", .since = 15, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_bernoulli},
    {.name = "Multinomial", .since = 7, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_multinomial},
    {.name = "Dropout", .since = 1, .inputs = {1, 3}, .outputs = 2, .import = import_dropout, .variant = WHOLE_SEED},
    {0},
};
