/* The two losses of classification. */
#include "frontend/onnx/ops/layers.h"

/* scores[n, class[n, d], d], for scores of the shape [batch, classes, ...] and classes of the shape [batch, rest]. */
static Node *pick_scores(Graph *g, Node *scores, Node *classes)
{
    int64_t rest = dim_of(classes, 1);
    Node *samples = scaled(g, op_iota(g, I64, dim_of(scores, 0)), (double)dim_of(scores, 1));
    Node *lines = scaled(g, op_add(g, along_axis(g, samples, 0, 2), classes), (double)rest);
    Node *positions = op_add(g, lines, op_iota(g, I64, rest));
    return op_gather(g, op_reshape(g, scores, INTS(count_of(scores))), positions, 0);
}

static bool negative_log_likelihood(Importer *im, const OnnxNode *node, Node *scores)
{
    enum { MEAN, SUM, NONE };
    Graph *g = im->graph;
    int reduction = attr_choice(node, "reduction", "mean sum none");
    Ints shape = ints_joined(INTS(dim_of(scores, 0)), spatial_shape(scores));
    if (!expect_rank(im, scores, "the input", 2, MAX_RANK) || !expect_shape(im, node->in[1], "the target", shape) ||
        !expect_integers(im, node->in[1], "the target") ||
        !expect_shape(im, node->in[2], "the weights", INTS(dim_of(scores, 1))))
        return false;

    Node *target = op_reshape(g, op_cast(g, node->in[1], I64), INTS(shape.at[0], ints_product(shape, 1, shape.len)));
    Node *ignored = op_number(g, BOOL, false);
    if (find_attr(node, "ignore_index"))
        ignored = op_binary(g, S_EQ, target, op_int64s(g, (int64_t[]){attr_int(node, "ignore_index", 0)}, 1));
    target = op_select(g, ignored, op_number(g, I64, 0), target);
    /* This gather fails the run on a class out of range, which would else read another sample's score. */
    target = op_gather(g, op_iota(g, I64, dim_of(scores, 1)), target, 0);
    Node *weights = node->in[2] ? op_gather(g, widened(g, node->in[2]), target, 0)
                                : op_splat(g, scores->type.elem, shape_of(target), 1);
    Node *zero = scalar_like(g, scores, 0);
    Node *loss = op_select(g, ignored, zero, op_unary(g, S_NEG, op_mul(g, pick_scores(g, scores, target), weights)));

    if (reduction != NONE)
        loss = op_reduce(g, S_ADD, loss, INTS(0, 1));
    if (reduction == MEAN)
        loss = op_div(g, loss, op_reduce(g, S_ADD, op_select(g, ignored, zero, weights), INTS(0, 1)));
    node->out[0] = op_cast(g, op_reshape(g, loss, reduction == NONE ? shape : (Ints){0}), node->in[0]->type.elem);
    return true;
}

static bool import_likelihood_loss(Importer *im, const OnnxNode *node)
{
    return negative_log_likelihood(im, node, widened(im->graph, node->in[0]));
}

static bool import_cross_entropy_loss(Importer *im, const OnnxNode *node)
{
    Node *scores = log_softmax(im->graph, widened(im->graph, node->in[0]), 1);
    node->out[1] = op_cast(im->graph, scores, node->in[0]->type.elem);
    return negative_log_likelihood(im, node, scores);
}

const OnnxOp loss_ops[] = {
    {.name = "NegativeLogLikelihoodLoss", .since = 12, .inputs = {2, 3}, .types = TYPES_FLOAT, .import = import_likelihood_loss},
    {.name = "SoftmaxCrossEntropyLoss", .since = 12, .inputs = {2, 3}, .outputs = 2, .types = TYPES_FLOAT, .import = import_cross_entropy_loss},
    {0},
};
