/* Finds GELU, Mish, the normalisations and softmax where an exporter has spelled them out. A part that has other users
 * stays for them. */
#include <math.h>

#include "passes/passes.h"

/* Exporters round their constants differently. */
static bool is_near(double value, double expected)
{
    return fabs(value - expected) <= 2e-6 * fabs(expected);
}

static bool number_is_near(const Node *node, double expected)
{
    double value = 0;
    return node_number(node, &value) && is_near(value, expected);
}

/* A product of values and numbers, however it is bracketed. */
typedef struct Product {
    double number;
    int len;
    const Node *at[4];
} Product;

static void add_factors(Product *p, const Node *node, int depth)
{
    double value = 0;
    if (node_number(node, &value)) {
        p->number *= value;
    } else if (depth < 4 && mapped_by(node, S_MUL)) {
        add_factors(p, node->in.at[0], depth + 1);
        add_factors(p, node->in.at[1], depth + 1);
    } else if (depth < 4 && mapped_by(node, S_DIV) && node_number(node->in.at[1], &value)) {
        p->number /= value;
        add_factors(p, node->in.at[0], depth + 1);
    } else if (p->len++ < COUNT_OF(p->at)) {
        p->at[p->len - 1] = node;
    }
}

static Product factors_of(const Node *node)
{
    Product p = {.number = 1};
    add_factors(&p, node, 0);
    return p;
}

/* node = number * x ^ power */
static bool is_monomial(const Node *node, const Node *x, int power, double number)
{
    Product p = factors_of(node);
    for (int i = 0; p.len == power && i < power; i++)
        if (p.at[i] != x)
            return false;
    return p.len == power && is_near(p.number, number);
}

/* sqrt(2 / pi) * (x + 0.044715 * x ^ 3) */
static bool is_gelu_cubic(const Node *node, const Node *x)
{
    Product p = factors_of(node);
    const Node *sum = p.len == 1 ? mapped_by(p.at[0], S_ADD) : NULL;
    for (int side = 0; sum && side < 2; side++)
        if (sum->in.at[side] == x && is_monomial(sum->in.at[1 - side], x, 3, 0.044715))
            return is_near(p.number, sqrt(2 / M_PI));
    return false;
}

/* x * 0.5 * (erf(x / sqrt(2)) + 1), or the same with tanh and the cubic */
static Node *gelu(Graph *g, const Node *node)
{
    Product p = factors_of(node);
    for (int side = 0; p.len == 2 && p.number == 0.5 && side < 2; side++) {
        Node *x = (Node *)p.at[side];
        const Node *sum = mapped_by(p.at[1 - side], S_ADD);
        if (!sum || !number_is_near(sum->in.at[1], 1) || !type_equal(&x->type, &node->type))
            continue;
        const Node *curve = sum->in.at[0];
        if (mapped_by(curve, S_ERF) && is_monomial(curve->in.at[0], x, 1, M_SQRT1_2))
            return op_unary(g, S_GELU, x);
        if (mapped_by(curve, S_TANH) && is_gelu_cubic(curve->in.at[0], x))
            return op_unary(g, S_GELU_TANH, x);
    }
    return NULL;
}

/* x * tanh(softplus(x)) */
static Node *mish(Graph *g, const Node *node)
{
    for (int side = 0; mapped_by(node, S_MUL) && side < 2; side++) {
        const Node *curve = mapped_by(node->in.at[1 - side], S_TANH);
        const Node *softplus = curve ? mapped_by(curve->in.at[0], S_SOFTPLUS) : NULL;
        if (softplus && softplus->in.at[0] == node->in.at[side])
            return op_unary(g, S_MISH, node->in.at[side]);
    }
    return NULL;
}

static const Node *reduction(const Node *node, ScalarOp op, bool mean)
{
    return defined_by(node, OP_REDUCE) && node->attrs.scalar == op && node->attrs.mean == mean ? node : NULL;
}

/* For x / y or x * (1 / y), gives x and y. */
static bool is_quotient(const Node *node, Node **x, Node **y)
{
    *x = node->in.at[0];
    *y = node->in.at[1];
    for (int side = 0; mapped_by(node, S_MUL) && side < 2; side++) {
        const Node *reciprocal = mapped_by(node->in.at[side], S_DIV);
        if (reciprocal && node_is_number(reciprocal->in.at[0], 1)) {
            *x = node->in.at[1 - side];
            *y = reciprocal->in.at[1];
            return true;
        }
    }
    return mapped_by(node, S_DIV);
}

/* The x of x - reduce(x) over the given axes, or NULL. */
static Node *before_centring(const Node *node, ScalarOp op, bool mean, Ints axes)
{
    const Node *centre = mapped_by(node, S_SUB) ? reduction(node->in.at[1], op, mean) : NULL;
    return centre && centre->in.at[0] == node->in.at[0] && ints_equal(centre->attrs.axes, axes) ? node->in.at[0] : NULL;
}

/* d / sqrt(mean(d * d) + epsilon) over the last axes, where d is x or x - mean(x) */
static Node *normalization(Graph *g, const Node *node)
{
    Node *d = NULL;
    Node *root = NULL;
    const Node *sum = is_quotient(node, &d, &root) && mapped_by(root, S_SQRT) ? mapped_by(root->in.at[0], S_ADD) : NULL;
    const Node *variance = sum ? reduction(sum->in.at[0], S_ADD, true) : NULL;
    double epsilon = 0;
    if (!variance || !node_number(sum->in.at[1], &epsilon) || !type_equal(&d->type, &node->type))
        return NULL;
    const Node *square = mapped_by(variance->in.at[0], S_MUL);
    Ints axes = variance->attrs.axes;
    if (!square || square->in.at[0] != d || square->in.at[1] != d || axes.at[0] != d->type.rank - axes.len)
        return NULL;
    Node *x = before_centring(d, S_ADD, true, axes);
    Shape shape = shape_of(d);
    Shape lines = SHAPE(shape_product(shape, 0, (int)axes.at[0]), shape_product(shape, (int)axes.at[0], shape.len));
    Node *source = op_reshape(g, x ? x : d, axes.len > 1 ? lines : shape);
    return op_reshape(g, op_normalize(g, source, x != NULL, epsilon), shape);
}

/* e / sum(e), where e is exp(x - max(x)) */
static Node *softmax(Graph *g, const Node *node)
{
    Node *e = NULL;
    Node *sum = NULL;
    if (!is_quotient(node, &e, &sum) || !mapped_by(e, S_EXP) || !reduction(sum, S_ADD, false) || sum->in.at[0] != e ||
        sum->attrs.axes.len != 1 || !type_equal(&e->type, &node->type))
        return NULL;
    Node *x = before_centring(e->in.at[0], S_MAX, false, sum->attrs.axes);
    return x ? op_softmax(g, x, (int)sum->attrs.axes.at[0]) : NULL;
}

static Node *find_spelled_out(Graph *g, const Node *node, void *context)
{
    (void)context;
    if ((!mapped_by(node, S_MUL) && !mapped_by(node, S_DIV)) || !is_float(node->type.elem))
        return NULL;
    Node *found = gelu(g, node);
    found = found ? found : mish(g, node);
    found = found ? found : normalization(g, node);
    return found ? found : softmax(g, node);
}

bool recognize(Graph *g)
{
    return graph_rewrite(g, find_spelled_out, NULL);
}
