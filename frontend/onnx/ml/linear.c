/* Linear models. */
#include "frontend/onnx/ml/ml.h"

/* x * coefficients^T + intercepts */
static Node *linear_scores(const OnnxNode *node, Node *x, int64_t columns)
{
    Graph *g = node->im->graph;
    Node *weights = attr_floats_shaped(node, "coefficients", INTS(columns, fixed_dim(x, 1)));
    Node *bias = attr_length(node, "intercepts") ? attr_floats_shaped(node, "intercepts", INTS(columns)) : NULL;
    return op_matmul(g, x, op_transpose(g, weights, INTS(1, 0)), bias);
}

static bool import_linear_regressor(Importer *im, const OnnxNode *node)
{
    int64_t targets = attr_int(node, "targets", 1);
    if (!expect_range(im, targets, "targets", 1, MAX_WINDOW))
        return false;
    Node *scores = linear_scores(node, input_rows(node, F32), targets);
    node->out[0] = post_transformed(im->graph, scores, read_post_transform(node));
    return true;
}

static bool import_linear_classifier(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Classes classes = read_classes(node, "classlabels_ints");
    PostTransform transform = read_post_transform(node);
    attr_int(node, "multi_class", 0); /* says how it was trained; the transform says what to compute */
    Node *x = input_rows(node, F32);
    bool has_one_score = classes.count == 2 && attr_length(node, "coefficients") == fixed_dim(x, 1);
    Node *scores = linear_scores(node, x, has_one_score ? 1 : classes.count);
    give_labels(node, classes, has_one_score ? is_above(g, scores, 0) : best_column(g, scores));
    if (has_one_score)
        scores = two_scores(g, scores, transform == POST_NONE || transform == POST_PROBIT);
    node->out[1] = post_transformed(g, scores, transform);
    return true;
}

const OnnxOp ml_linear_ops[] = {
    {.name = "ai.onnx.ml.LinearClassifier",
     .inputs = {1, 1},
     .outputs = 2,
     .types = TYPES_NUMBER,
     .import = import_linear_classifier},
    {.name = "ai.onnx.ml.LinearRegressor", .inputs = {1, 1}, .types = TYPES_NUMBER, .import = import_linear_regressor},
    {0},
};
