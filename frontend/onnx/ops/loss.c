/* The two losses of classification. */
#include "frontend/onnx/ops/helpers.h"

static bool negative_log_likelihood(Importer *im, const OnnxNode *node, Node *scores)
{
    enum { MEAN, SUM, NONE };
    Graph *g = im->graph;
    int reduction = attr_choice(node, "reduction", "mean sum none");
    Shape shape = shape_joined(SHAPE(dim_of(scores, 0)), spatial_shape(scores));
    if (!expect_rank(im, scores, "the input", 2, MAX_RANK) || !expect_shape(im, node->in[1], "the target", shape) ||
        !expect_integers(im, node->in[1], "the target") ||
        !expect_shape(im, node->in[2], "the weights", SHAPE(dim_of(scores, 1))))
        return false;

    Node *target = insert_axis(g, op_cast(g, node->in[1], I64), 1);
    Node *ignored = op_number(g, BOOL, false);
    if (find_attr(node, "ignore_index"))
        ignored = op_binary(g, S_EQ, target, op_int64s(g, (int64_t[]){attr_int(node, "ignore_index", 0)}, 1));
    target = op_select(g, ignored, op_number(g, I64, 0), target);
    Node *weights =
        node->in[2] ? op_gather(g, node->in[2], target, 0) : op_splat(g, scores->type.elem, shape_of(target), 1);
    Node *zero = scalar_like(g, scores, 0);
    Node *loss =
        op_select(g, ignored, zero, op_unary(g, S_NEG, op_mul(g, gather_elements(im, scores, target, 1), weights)));

    Ints all = ints_iota(loss->type.rank);
    if (reduction != NONE)
        loss = op_reduce(g, S_ADD, loss, all);
    if (reduction == MEAN)
        loss = op_div(g, loss, op_reduce(g, S_ADD, op_select(g, ignored, zero, weights), all));
    node->out[0] = op_reshape(g, loss, reduction == NONE ? shape : (Shape){0});
    return true;
}

static bool import_likelihood_loss(Importer *im, const OnnxNode *node)
{
    return negative_log_likelihood(im, node, node->in[0]);
}

static bool import_cross_entropy_loss(Importer *im, const OnnxNode *node)
{
    Node *scores = op_log_softmax(im->graph, node->in[0], 1);
    node->out[1] = scores;
    return negative_log_likelihood(im, node, scores);
}

const OnnxOp loss_ops[] = {
    {.name = "NegativeLogLikelihoodLoss",
     .since = 12,
     .inputs = {2, 3},
     .types = TYPES_FLOAT,
     .import = import_likelihood_loss},
    {.name = "SoftmaxCrossEntropyLoss",
     .since = 12,
     .inputs = {2, 3},
     .outputs = 2,
     .types = TYPES_FLOAT,
     .import = import_cross_entropy_loss},
    {0},
};
