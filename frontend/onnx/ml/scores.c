/* The two ends of every model: its rows of features, and what becomes of its scores. */
#include <math.h>

#include "frontend/onnx/ml/ml.h"

Node *input_rows(const OnnxNode *node, Elem elem)
{
    Graph *g = node->im->graph;
    expect_rank(node->im, node->in[0], "the input", 1, 2);
    return op_cast(g, op_with_rank(g, node->in[0], 2), elem);
}

int64_t attr_length(const OnnxNode *node, const char *name)
{
    const Onnx__AttributeProto *attr = find_attr(node, name);
    return attr ? (int64_t)(attr->n_floats + attr->n_ints + attr->n_strings) : 0;
}

Node *attr_floats_shaped(const OnnxNode *node, const char *name, Ints shape)
{
    Graph *g = node->im->graph;
    Node *list = require_attr(node, name) ? attr_float_list(node, name) : NULL;
    if (list && fixed_count(list) != ints_product(shape, 0, shape.len))
        fail(g->err, "%s has %" PRId64 " values, but the input and the other attributes call for %s", name,
             fixed_count(list), shape_text(shape).text);
    return list && !g->err->failed ? op_reshape(g, list, shape) : graph_placeholder(g);
}

Tensor attr_doubles(const OnnxNode *node, const char *name)
{
    Importer *im = node->im;
    Node *list = attr_float_list(node, name);
    Node *tensor = attr_tensor(node, arena_printf(im->arena, "%s_as_tensor", name));
    if (list && tensor && fixed_count(list) && fixed_count(tensor))
        fail(im->err, "it has both %s and %s_as_tensor", name, name);
    const Node *given = tensor && fixed_count(tensor) ? tensor : list;
    if (!given || im->err->failed)
        return tensor_new(im->arena, type_new(F64, INTS(0)));
    return (Tensor){type_new(F64, INTS(fixed_count(given))), tensor_cast(im->arena, &given->value, F64).blob};
}

PostTransform read_post_transform(const OnnxNode *node)
{
    return (PostTransform)attr_choice(node, "post_transform", "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT");
}

/* A softmax in which a score of zero stays zero. */
static Node *softmax_zero(Graph *g, Node *x)
{
    Node *zero = scalar_like(g, x, 0);
    Node *is_zero = op_binary(g, S_LE, op_unary(g, S_ABS, x), scalar_like(g, x, 1e-7));
    Node *powers = op_select(g, is_zero, zero, op_unary(g, S_EXP, op_sub(g, x, op_reduce(g, S_MAX, x, INTS(1)))));
    return op_div(g, powers, op_reduce(g, S_ADD, powers, INTS(1)));
}

/* sqrt(2) * erfinv(2p - 1), by the approximation that ONNX's reference uses, with its constant a:
 * erfinv(x)^2 = sqrt(v^2 - l / a) - v, where l = log(1 - x^2) and v = 2 / (pi a) + l / 2. */
static Node *probit(Graph *g, Node *p)
{
    const double a = 0.147;
    Node *one = scalar_like(g, p, 1);
    Node *x = shifted(g, scaled(g, p, 2), -1);
    Node *l = op_unary(g, S_LOG, op_mul(g, op_sub(g, one, x), op_add(g, one, x)));
    Node *v = shifted(g, scaled(g, l, 0.5), 2 / (M_PI * a));
    Node *square = op_sub(g, op_unary(g, S_SQRT, op_sub(g, op_mul(g, v, v), scaled(g, l, 1 / a))), v);
    Node *size = op_unary(g, S_SQRT, scaled(g, square, 2));
    return op_by_sign(g, x, op_unary(g, S_NEG, size), size);
}

Node *post_transformed(Graph *g, Node *scores, PostTransform transform)
{
    switch (transform) {
    case POST_SOFTMAX: return op_softmax(g, scores, 1);
    case POST_LOGISTIC: return op_unary(g, S_SIGMOID, scores);
    case POST_SOFTMAX_ZERO: return softmax_zero(g, scores);
    case POST_PROBIT: return probit(g, scores);
    default: return scores;
    }
}

Node *two_scores(Graph *g, Node *score, double total)
{
    return op_concat(g, (Node *[]){op_sub(g, scalar_like(g, score, total), score), score}, 2, 1);
}

Node *best_column(Graph *g, Node *scores)
{
    return remove_axis(g, op_argreduce(g, S_MAX, scores, 1), 1);
}

Node *is_above(Graph *g, Node *score, double limit)
{
    return remove_axis(g, op_cast(g, op_binary(g, S_LT, scalar_like(g, score, limit), score), I64), 1);
}
