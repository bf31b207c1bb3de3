/* Matrix products, the determinant and the inverse. */
#include "frontend/onnx/ops/helpers.h"

#include <math.h>

Product as_product(Importer *im, Node *a, Node *b)
{
    Graph *g = im->graph;
    Shape left = shape_of(a);
    Shape right = shape_of(b);
    if (left.len == 0 || right.len == 0 || !require_equal(g, dim_of(a, -1), dim_of(b, right.len == 1 ? -1 : -2)))
        fail(im->err, "the shapes of %s and %s do not multiply as matrices", type_text(&a->type).text,
             type_text(&b->type).text);
    Shape batch = common_shape(g, shape_between(left, 0, left.len - 2), shape_between(right, 0, right.len - 2));
    if (im->err->failed)
        return (Product){.a = a, .b = b};

    Product p = {op_with_rank(g, a, 2), b, batch};
    if (left.len > 1)
        shape_push(&p.shape, dim_of(a, -2));
    if (right.len > 1)
        shape_push(&p.shape, dim_of(b, -1));
    if (right.len <= 2) {
        /* One matrix serves every batch, so the batches are more rows of a single product. */
        p.a = op_reshape(g, a, SHAPE(shape_product(left, 0, left.len - 1), dim_of(a, -1)));
        p.b = op_reshape(g, b, SHAPE(dim_of(b, 0), dim_of(b, 1)));
    }
    return p;
}

Node *multiply_matrices(Importer *im, Node *a, Node *b)
{
    Graph *g = im->graph;
    Product p = as_product(im, a, b);
    return op_reshape(g, op_cast(g, op_matmul(g, p.a, p.b, NULL), a->type.elem), p.shape);
}

static bool import_matmul(Importer *im, const OnnxNode *node)
{
    node->out[0] = multiply_matrices(im, node->in[0], node->in[1]);
    return true;
}

static Node *transposed_if(Graph *g, Node *x, bool asked)
{
    int last = x->type.rank - 1;
    return asked && last > 0 ? op_move_axis(g, x, last, last - 1) : x;
}

/* y = alpha * a' * b' + beta * c. From opset 29, a may be a vector or a batch of matrices. */
static bool import_gemm(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    bool any_rank = node->opset >= 29;
    if (!expect_rank(im, node->in[0], "A", any_rank ? 1 : 2, any_rank ? MAX_RANK : 2) ||
        !expect_rank(im, node->in[1], "B", 2, 2))
        return false;
    double alpha = attr_float(node, "alpha", 1);
    double beta = attr_float(node, "beta", 1);
    Node *a = transposed_if(g, node->in[0], attr_int(node, "transA", 0));
    Node *b = transposed_if(g, node->in[1], attr_int(node, "transB", 0));
    Elem elem = a->type.elem;
    Elem sum = is_integer(elem) && (alpha != trunc(alpha) || beta != trunc(beta)) ? F64 : elem;
    Product p = as_product(im, a, b);
    Node *y = scaled(g, op_cast(g, op_reshape(g, op_matmul(g, p.a, p.b, NULL), p.shape), sum), alpha);
    if (node->in[2] && beta != 0 && expect_broadcast(im, node->in[2], "C", shape_of(y)))
        y = op_add(g, y, scaled(g, op_cast(g, node->in[2], sum), beta));
    node->out[0] = op_cast(g, y, elem);
    return true;
}

/* Multiplies x[m, k] by all the groups' weights[groups, k, n], and keeps the results that choices[m, s] asks for. */
static Node *multiply_all_groups(Graph *g, Node *x, Node *weights, Node *choices)
{
    Dim groups = dim_of(weights, 0);
    Node *side_by_side = op_move_axis(g, weights, 0, 1);
    side_by_side = op_reshape(g, side_by_side, SHAPE(dim_of(x, 1), dim_mul(groups, dim_of(weights, 2))));
    Node *all = op_matmul(g, x, side_by_side, NULL);
    all = op_reshape(g, all, SHAPE(dim_mul(dim_of(x, 0), groups), dim_of(weights, 2)));
    Node *tokens = axis_indices(g, shape_of(choices), 0);
    return op_gather(g, all, extend_offset(g, tokens, groups, index_positions(g, choices, groups)), 0);
}

/* The same, in a loop that fetches one chosen matrix at a time. */
static Node *multiply_chosen_groups(Graph *g, Node *x, Node *weights, Node *choices)
{
    Dim count = count_of(choices);
    Node *listed = op_reshape(g, choices, SHAPE(count));
    Node *rows = insert_axis(g, x, 1);
    Node *zeros = op_splat(g, x->type.elem, SHAPE(count, 1, dim_of(weights, 2)), 0);
    CountedLoop steps = counted_loop_open(g, op_dim(g, count), false, &zeros, 1);
    Graph *body = steps.body;
    Node *token = op_div(body, steps.index, op_dim(body, dim_of(choices, 1)));
    Node *row = op_gather(body, rows, token, 0);
    Node *matrix = op_gather(body, weights, op_gather(body, listed, steps.index, 0), 0);
    steps.state[0] = op_scatter(body, steps.state[0], steps.index, op_matmul(body, row, matrix, NULL), 0, S_NONE);
    counted_loop_close(&steps);
    return op_reshape(g, steps.state[0], shape_joined(shape_of(choices), SHAPE(dim_of(weights, 2))));
}

/* The layer of a mixture of experts: y[m, i] = x[m] * weights[choices[m, i]] + bias[choices[m, i]].
 * Fetching a matrix for one row is bound by memory, so the way that reads fewer weights is taken. */
static bool import_grouped_matmul(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Node *weights = transposed_if(g, node->in[1], attr_int(node, "transB", 0));
    Node *choices = node->in[2];
    Dim groups = dim_of(weights, 0);
    Dim n = dim_of(weights, 2);
    if (!expect_rank(im, x, "the input", 2, 2) || !expect_integers(im, choices, "group_indices") ||
        !expect_shape(im, weights, "the weights", SHAPE(groups, dim_of(x, 1), n)) ||
        !expect_shape(im, choices, "group_indices", SHAPE(dim_of(x, 0), dim_of(choices, 1))) ||
        !expect_shape(im, node->in[3], "the bias", SHAPE(groups, n)))
        return false;
    bool is_sparse = dim_max(count_of(choices)) > 0 && dim_typical(count_of(choices)) < dim_typical(groups);
    Node *y = (is_sparse ? multiply_chosen_groups : multiply_all_groups)(g, x, weights, choices);
    node->out[0] = node->in[3] ? op_add(g, y, op_gather(g, node->in[3], choices, 0)) : y;
    return true;
}

/* The row that Gaussian elimination on [batch, n, columns] takes next: of those from k on, the one with the largest
 * element in column k. */
typedef struct Pivot {
    Node *number, *row, *element;
    Node *others; /* the matrices, with row k in the pivot's place */
} Pivot;

static Node *row_numbers(Graph *g, const Node *a)
{
    return along_axis(g, op_iota(g, I64, dim_of(a, 1)), 0, 2);
}

static Node *line_at(Graph *g, Node *a, Node *k, int axis)
{
    return op_gather(g, a, op_reshape(g, k, INTS(1)), axis);
}

static Pivot choose_pivot(Graph *g, Node *a, Node *k)
{
    Node *sizes = op_unary(g, S_ABS, line_at(g, a, k, 2));
    Node *is_spent = op_binary(g, S_LT, row_numbers(g, a), k);
    Node *best = op_argreduce(g, S_MAX, op_select(g, is_spent, scalar_like(g, a, -1), sizes), 1);
    Node *is_best = op_binary(g, S_EQ, row_numbers(g, a), best);
    Node *row = op_reduce(g, S_ADD, op_select(g, is_best, a, scalar_like(g, a, 0)), INTS(1));
    Node *element = line_at(g, row, k, 2);
    return (Pivot){best, row, element, op_select(g, is_best, line_at(g, a, k, 1), a)};
}

/* The input as [count, n, n]. NULL, after a failure, unless its last two axes are equal. */
static Node *square_matrices(Importer *im, Node *x)
{
    Dim n = dim_of(x, -1);
    Shape batch = shape_between(shape_of(x), 0, x->type.rank - 2);
    if (!expect_shape(im, x, "the input", shape_joined(batch, SHAPE(n, n))))
        return NULL;
    return op_reshape(im->graph, x, SHAPE(shape_count(batch), n, n));
}

enum { MATRICES, DETERMINANTS };

/* Step k for a determinant. The rows before k are spent: nothing reads them again. */
static void eliminate(Graph *g, Node *k, Node **state)
{
    Pivot pivot = choose_pivot(g, state[MATRICES], k);
    Node *zero = scalar_like(g, pivot.row, 0);
    Node *negated = op_unary(g, S_NEG, pivot.element);
    Node *factor = op_select(g, op_binary(g, S_EQ, pivot.number, k), pivot.element, negated);
    state[DETERMINANTS] = op_mul(g, state[DETERMINANTS], factor);

    Node *factors = op_div(g, line_at(g, pivot.others, k, 2), pivot.element);
    factors = op_select(g, op_binary(g, S_EQ, pivot.element, zero), zero, factors);
    state[MATRICES] = op_sub(g, pivot.others, op_mul(g, factors, pivot.row));
}

static bool import_det(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Node *a = square_matrices(im, x);
    if (!a)
        return false;
    Dim n = dim_of(x, -1);
    Node *determinants = op_splat(g, x->type.elem, SHAPE(dim_of(a, 0), 1, 1), 1);
    if (dim_max(n) > 0) {
        Node *initial[] = {a, determinants};
        CountedLoop steps = counted_loop_open(g, op_dim(g, n), false, initial, COUNT_OF(initial));
        eliminate(steps.body, steps.index, steps.state);
        counted_loop_close(&steps);
        determinants = steps.state[DETERMINANTS];
    }
    node->out[0] = op_reshape(g, determinants, shape_between(shape_of(x), 0, x->type.rank - 2));
    return true;
}

/* Step k of Gauss-Jordan elimination, which leaves a 1 in row k of column k, and zeros in its other rows. */
static Node *clear_column(Graph *g, Node *a, Node *k)
{
    Pivot pivot = choose_pivot(g, a, k);
    Node *unit = op_div(g, pivot.row, pivot.element);
    Node *cleared = op_sub(g, pivot.others, op_mul(g, line_at(g, pivot.others, k, 2), unit));
    return op_select(g, op_binary(g, S_EQ, row_numbers(g, a), k), unit, cleared);
}

/* The steps that turn x into the identity turn the identity beside it into the inverse. */
static bool import_inverse(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Node *a = square_matrices(im, x);
    if (!a)
        return false;
    Dim n = dim_of(x, -1);
    Node *identity = op_cast(g, op_binary(g, S_EQ, row_numbers(g, a), op_iota(g, I64, n)), x->type.elem);
    Node *both = op_concat(g, (Node *[]){a, op_broadcast(g, identity, shape_of(a))}, 2, 2);
    if (dim_max(n) > 0) {
        CountedLoop steps = counted_loop_open(g, op_dim(g, n), false, &both, 1);
        steps.state[0] = clear_column(steps.body, steps.state[0], steps.index);
        counted_loop_close(&steps);
        both = steps.state[0];
    }
    node->out[0] = op_reshape(g, part_of(g, both, 2, n, n), shape_of(x));
    return true;
}

const OnnxOp product_ops[] = {
    {.name = "com.microsoft.Inverse", .since = 1, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_inverse},
    {.name = "Det", .since = 11, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_det},
    {.name = "MatMul", .since = 1, .inputs = {2, 2}, .types = TYPES_NUMBER, .import = import_matmul},
    {.name = "Gemm", .since = 1, .inputs = {2, 3}, .types = TYPES_NUMBER, .import = import_gemm},
    {.name = "GroupedMatMul", .since = 29, .inputs = {3, 4}, .types = TYPES_FLOAT, .import = import_grouped_matmul},
    {0},
};
