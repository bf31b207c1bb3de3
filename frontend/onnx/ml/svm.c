/* Support vector machines, in libsvm's form: a kernel function of each row and each support vector, then weighted sums
 * of those. A classifier has one sum for each pair of classes, and the pairs vote. */
#include <math.h>

#include "frontend/onnx/ml/ml.h"

typedef struct SvmKernel {
    enum { KERNEL_LINEAR, KERNEL_POLY, KERNEL_RBF, KERNEL_SIGMOID } kind;
    double gamma, coef0, degree;
} SvmKernel;

static SvmKernel read_kernel(const OnnxNode *node)
{
    SvmKernel kernel = {attr_choice(node, "kernel_type", "LINEAR POLY RBF SIGMOID")};
    const Node *given = attr_length(node, "kernel_params") ? attr_floats_shaped(node, "kernel_params", INTS(3)) : NULL;
    if (given && !node->im->err->failed) {
        kernel.gamma = tensor_get_double(&given->value, 0);
        kernel.coef0 = tensor_get_double(&given->value, 1);
        kernel.degree = tensor_get_double(&given->value, 2);
    }
    return kernel;
}

static Node *dot_rows(Graph *g, Node *x, Node *vectors)
{
    return op_matmul(g, x, op_transpose(g, vectors, INTS(1, 0)), NULL);
}

static Node *squared_norms(Graph *g, Node *x)
{
    return op_reduce(g, S_ADD, op_mul(g, x, x), INTS(1));
}

/* exp(-gamma |x - v|^2), with |x - v|^2 = |x|^2 - 2 x.v + |v|^2, which is a matrix product. The terms cancel, leaving a
 * relative error of about gamma |v|^2 roundings. So the vectors' mean becomes the origin, and if they are still long,
 * as with features that were not scaled, the product is made in double precision. */
static Node *radial_kernel(Importer *im, Node *x, Node *vectors, double gamma)
{
    enum { MAX_ROUNDINGS = 64 };
    Graph *g = im->graph;
    Node *mean = op_mean(g, vectors, INTS(0));
    Node *longest = op_reduce(g, S_MAX, squared_norms(g, op_sub(g, vectors, mean)), INTS(0));
    Elem elem = fabs(gamma) * require_const_number(im, longest, "the support vectors") <= MAX_ROUNDINGS ? F32 : F64;
    mean = op_cast(g, mean, elem);
    x = op_sub(g, op_cast(g, x, elem), mean);
    vectors = op_sub(g, op_cast(g, vectors, elem), mean);
    Node *norms = squared_norms(g, x);
    Node *rest = op_add(g, dot_rows(g, x, scaled(g, vectors, -2)), remove_axis(g, squared_norms(g, vectors), 1));
    Node *distances = op_max(g, op_cast(g, op_add(g, rest, norms), F32), op_number(g, F32, 0));
    return op_unary(g, S_EXP, scaled(g, distances, -gamma));
}

/* By multiplying, where the degree is a small whole number. */
static Node *raised(Graph *g, Node *x, double degree)
{
    enum { MAX_FACTORS = 8 };
    if (degree < 1 || degree > MAX_FACTORS || degree != floor(degree))
        return op_binary(g, S_POW, x, scalar_like(g, x, degree));
    Node *power = x;
    for (int i = 1; i < (int)degree; i++)
        power = op_mul(g, power, x);
    return power;
}

/* [rows, count] */
static Node *kernel_values(const OnnxNode *node, SvmKernel kernel, Node *x, int64_t count)
{
    Graph *g = node->im->graph;
    Node *vectors = attr_floats_shaped(node, "support_vectors", INTS(count, fixed_dim(x, 1)));
    if (kernel.kind == KERNEL_RBF)
        return radial_kernel(node->im, x, vectors, kernel.gamma);
    Node *dots = dot_rows(g, x, vectors);
    if (kernel.kind == KERNEL_LINEAR)
        return dots;
    Node *line = shifted(g, scaled(g, dots, kernel.gamma), kernel.coef0);
    return kernel.kind == KERNEL_POLY ? raised(g, line, kernel.degree) : op_unary(g, S_TANH, line);
}

static bool import_svm_regressor(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    SvmKernel kernel = read_kernel(node);
    int64_t count = attr_int(node, "n_supports", 0);
    Node *x = input_rows(node, F32);
    if (!expect_range(im, count, "n_supports", 0, MAX_ELEMENTS))
        return false;
    if (count > 0 || attr_length(node, "support_vectors"))
        x = kernel_values(node, kernel, x, count);
    Node *weights = attr_floats_shaped(node, "coefficients", INTS(fixed_dim(x, 1), 1));
    Node *y = op_matmul(g, x, weights, attr_floats_shaped(node, "rho", INTS(1)));
    Node *one = scalar_like(g, y, 1);
    if (attr_int(node, "one_class", 0))
        y = op_select(g, op_binary(g, S_LT, scalar_like(g, y, 0), y), one, op_unary(g, S_NEG, one));
    node->out[0] = post_transformed(g, y, read_post_transform(node));
    return true;
}

/* The pairs i < j of classes count in the order (0, 1), (0, 2), ... (1, 2), ... */
static int64_t pair_count(int64_t classes)
{
    return classes * (classes - 1) / 2;
}

/* [rows, pairs]. Each support vector has a coefficient against each class but its own, so the sum of a pair has two
 * parts: i's vectors against j, and j's against i. */
static Node *pair_scores(const OnnxNode *node, Node *values, const int64_t *counts, int64_t classes)
{
    Importer *im = node->im;
    Graph *g = im->graph;
    Node *weights = attr_floats_shaped(node, "coefficients", INTS(classes - 1, fixed_dim(values, 1)));
    Node *rho = attr_floats_shaped(node, "rho", INTS(pair_count(classes)));
    if (im->err->failed)
        return rho;
    if (classes == 2)
        return op_add(g, dot_rows(g, values, weights), rho);
    Node **parts = NEW_ARRAY(im->arena, Node *, classes);
    for (int64_t i = 0, start = 0; i < classes; start += counts[i++])
        parts[i] = dot_rows(g, part_of(g, values, 1, start, counts[i]), part_of(g, weights, 1, start, counts[i]));
    Node *joined = op_concat(g, parts, (int)classes, 1);

    int64_t *first = NEW_ARRAY(im->arena, int64_t, pair_count(classes));
    int64_t *second = NEW_ARRAY(im->arena, int64_t, pair_count(classes));
    for (int64_t i = 0, pair = 0; i < classes; i++) {
        for (int64_t j = i + 1; j < classes; j++, pair++) {
            first[pair] = i * (classes - 1) + j - 1;
            second[pair] = j * (classes - 1) + i;
        }
    }
    Node *firsts = op_gather(g, joined, op_int64s(g, first, pair_count(classes)), 1);
    return op_add(g, op_add(g, firsts, op_gather(g, joined, op_int64s(g, second, pair_count(classes)), 1)), rho);
}

/* From each pair's share for its first class to [rows, i, j]: the share of i against j, and 0 against itself. */
static Node *shares_by_class(Importer *im, Node *shares, int64_t classes)
{
    Graph *g = im->graph;
    int64_t pairs = pair_count(classes);
    int64_t *columns = NEW_ARRAY(im->arena, int64_t, classes *classes);
    for (int64_t i = 0, pair = 0; i < classes; i++) {
        columns[i * classes + i] = 2 * pairs;
        for (int64_t j = i + 1; j < classes; j++, pair++) {
            columns[i * classes + j] = pair;
            columns[j * classes + i] = pairs + pair;
        }
    }
    Node *both = op_concat(g, (Node *[]){shares, op_sub(g, scalar_like(g, shares, 1), shares)}, 2, 1);
    Node *table = op_reshape(g, op_int64s(g, columns, classes * classes), INTS(classes, classes));
    return op_gather(g, zero_padded(g, both, 1, 0, 1), table, 1);
}

static Node *sum_over(Graph *g, Node *x, int axis)
{
    return remove_axis(g, op_reduce(g, S_ADD, x, INTS(axis)), axis);
}

/* Qp - p.Qp, which is zero at the solution. */
static Node *residuals(Graph *g, Node *p, Node *qp)
{
    return op_sub(g, qp, op_reduce(g, S_ADD, op_mul(g, p, qp), INTS(1)));
}

/* Corrects each class in turn, in the rows that are active, and keeps the sum of p at 1. */
static Node *sweep_classes(Graph *g, Node *q, Node *p, Node *qp, Node *is_active)
{
    enum { P, QP, CARRIED };
    int64_t classes = fixed_dim(p, 1);
    CountedLoop loop = counted_loop_open(g, op_number(g, I64, (double)classes), false, (Node *[]){p, qp}, CARRIED);
    Graph *body = loop.body;
    Node *zero = scalar_like(body, p, 0);
    Node *at = insert_axis(body, loop.index, 0);
    Node *q_row = op_gather(body, q, loop.index, 1);
    Node *residual = op_gather(body, residuals(body, loop.state[P], loop.state[QP]), at, 1);
    Node *change = op_div(body, op_unary(body, S_NEG, residual), op_gather(body, q_row, at, 1));
    change = op_select(body, is_active, change, zero);
    Node *sum = shifted(body, change, 1);
    Node *own_change = op_select(body, op_binary(body, S_EQ, op_iota(body, I64, classes), at), change, zero);
    loop.state[P] = op_div(body, op_add(body, loop.state[P], own_change), sum);
    loop.state[QP] = op_div(body, op_add(body, loop.state[QP], op_mul(body, change, q_row)), sum);
    counted_loop_close(&loop);
    return loop.state[P];
}

/* Pairwise coupling: the probabilities p that agree best with the pairs' r[i][j] minimise p.Qp, where Q[i][j] is
 * -r[i][j] r[j][i], and Q[i][i] the sum of r[j][i]^2. libsvm iterates only to a coarse tolerance, so its very steps are
 * taken here: the exact solution would differ from the trained model's in the third digit. */
static Node *couple_pairs(Graph *g, Node *r)
{
    enum { MAX_SWEEPS = 100 };
    int64_t classes = fixed_dim(r, 1);
    double tolerance = 0.005 / (double)classes;
    Node *against = op_transpose(g, r, INTS(0, 2, 1));
    Node *numbers = op_iota(g, I64, classes);
    Node *q =
        op_select(g, op_binary(g, S_EQ, insert_axis(g, numbers, 1), numbers),
                  op_reduce(g, S_ADD, op_mul(g, against, against), INTS(2)), op_unary(g, S_NEG, op_mul(g, r, against)));
    Nodes initial = {0};
    PUSH(g->arena, initial, op_number(g, I64, 0));
    PUSH(g->arena, initial, op_splat(g, F32, SHAPE(dim_of(r, 0), classes), 1 / (double)classes));

    Graph *body = graph_new_body(g);
    Node *sweeps = graph_input(body, "sweeps", initial.at[0]->type);
    Node *p = graph_input(body, "probabilities", initial.at[1]->type);
    Node *qp = sum_over(body, op_mul(body, q, insert_axis(body, p, 1)), 2);
    Node *error = op_reduce(body, S_MAX, op_unary(body, S_ABS, residuals(body, p, qp)), INTS(1));
    Node *is_active = op_binary(body, S_LE, scalar_like(body, p, tolerance), error);
    Node *next = sweep_classes(body, q, p, qp, is_active);
    sweeps = shifted(body, sweeps, 1);
    Node *any_active = remove_axes(body, op_reduce(body, S_OR, is_active, INTS(0)), INTS(0, 1));
    Node *has_time = op_binary(body, S_LT, sweeps, op_number(body, I64, MAX_SWEEPS));
    graph_output(body, NULL, op_binary(body, S_AND, any_active, has_time));
    graph_output(body, NULL, sweeps);
    graph_output(body, NULL, next);
    return op_result(g, op_while(g, op_number(g, BOOL, true), initial, body), 1);
}

/* Platt's scaling gives each pair a probability, 1 / (1 + exp(a * score + b)). */
static Node *probabilities(const OnnxNode *node, Node *scores, int64_t classes)
{
    Graph *g = node->im->graph;
    Node *a = attr_floats_shaped(node, "prob_a", INTS(pair_count(classes)));
    Node *b = attr_floats_shaped(node, "prob_b", INTS(pair_count(classes)));
    Node *shares = op_unary(g, S_SIGMOID, op_unary(g, S_NEG, op_add(g, op_mul(g, scores, a), b)));
    return couple_pairs(g, shares_by_class(node->im, clamped(g, shares, 1e-7, 1 - 1e-7), classes));
}

/* Without support vectors, it is a linear model with one score for each class. */
static bool import_linear_svm(Importer *im, const OnnxNode *node, Node *x, Classes classes)
{
    Graph *g = im->graph;
    Node *weights = attr_floats_shaped(node, "coefficients", INTS(classes.count, fixed_dim(x, 1)));
    Node *rho = attr_floats_shaped(node, "rho", INTS(max_i64(attr_length(node, "rho"), 1)));
    Node *scores = op_add(g, dot_rows(g, x, weights), part_of(g, rho, 0, 0, 1));
    give_labels(node, classes, best_column(g, scores));
    node->out[1] = post_transformed(g, scores, read_post_transform(node));
    return true;
}

static bool import_svm_classifier(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Classes classes = read_classes(node, "classlabels_ints");
    SvmKernel kernel = read_kernel(node);
    bool has_probabilities = attr_length(node, "prob_a") + attr_length(node, "prob_b") > 0;
    Node *x = input_rows(node, F32);
    if (!expect_range(im, classes.count, "the number of classes", 2, UINT16_MAX))
        return false;
    if (attr_length(node, "vectors_per_class") + attr_length(node, "support_vectors") == 0)
        return import_linear_svm(im, node, x, classes);

    const Onnx__AttributeProto *counts = find_attr(node, "vectors_per_class");
    if (!counts || (int64_t)counts->n_ints != classes.count)
        return fail(im->err, "vectors_per_class must have an entry for each of the %" PRId64 " classes", classes.count);
    int64_t total = 0;
    for (int64_t i = 0; i < classes.count && expect_range(im, counts->ints[i], "vectors_per_class", 0, INT32_MAX); i++)
        total += counts->ints[i];
    Node *scores = pair_scores(node, kernel_values(node, kernel, x, total), counts->ints, classes.count);
    if (im->err->failed)
        return false;
    Node *wins = op_cast(g, op_binary(g, S_LT, scalar_like(g, scores, 0), scores), F32);
    give_labels(node, classes, best_column(g, sum_over(g, shares_by_class(im, wins, classes.count), 2)));
    if (has_probabilities)
        scores = probabilities(node, scores, classes.count);
    else if (classes.count == 2)
        scores = two_scores(g, scores, 0);
    node->out[1] = post_transformed(g, scores, read_post_transform(node));
    return true;
}

const OnnxOp ml_svm_ops[] = {
    {.name = "ai.onnx.ml.SVMClassifier",
     .inputs = {1, 1},
     .outputs = 2,
     .types = TYPES_NUMBER,
     .import = import_svm_classifier},
    {.name = "ai.onnx.ml.SVMRegressor", .inputs = {1, 1}, .types = TYPES_NUMBER, .import = import_svm_regressor},
    {0},
};
