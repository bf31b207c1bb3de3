/* Algebraic rules. Each keeps infinities and NaNs as they were; the sign of a zero may change. */
#include <math.h>

#include "passes/passes.h"

/* transpose(transpose(x, p), q)  =>  transpose(x, p[q])
 * The inner node may have other users: it stays until it is dead. */
static Node *merge_transposes(Graph *g, const Node *outer)
{
    const Node *inner = defined_by(outer->in.at[0], OP_TRANSPOSE);
    return inner ? op_transpose(g, inner->in.at[0], ints_permute(inner->attrs.perm, outer->attrs.perm)) : NULL;
}

/* reshape(reshape(x))  =>  reshape(x) */
static Node *merge_reshapes(Graph *g, const Node *outer)
{
    const Node *inner = defined_by(outer->in.at[0], OP_RESHAPE);
    return inner ? op_reshape(g, inner->in.at[0], shape_of(outer)) : NULL;
}

/* slice(slice(x))  =>  slice(x) */
static Node *merge_slices(Graph *g, const Node *outer)
{
    const Node *inner = defined_by(outer->in.at[0], OP_SLICE);
    if (!inner)
        return NULL;
    Attrs a = outer->attrs;
    for (int i = 0; i < a.starts.len; i++) {
        a.starts.at[i] = dim_add(inner->attrs.starts.at[i], dim_mul(a.starts.at[i], inner->attrs.strides.at[i]));
        a.strides.at[i] *= inner->attrs.strides.at[i];
    }
    return op_slice(g, inner->in.at[0], a.starts, a.strides, a.shape);
}

/* A broadcast that repeats nothing is a reshape. */
static Node *drop_broadcast(Graph *g, const Node *node)
{
    return dim_equal(count_of(node), count_of(node->in.at[0])) && type_max_count(&node->type)
               ? op_reshape(g, node->in.at[0], shape_of(node))
               : NULL;
}

static Node *drop_empty_parts(Graph *g, const Node *concat)
{
    Nodes parts = {0};
    EACH (Node, part, concat->in)
        if (!dim_equal(dim_of(part, concat->attrs.axis), 0))
            PUSH(g->arena, parts, part);
    return parts.len && parts.len < concat->in.len ? op_concat(g, parts.at, parts.len, (int)concat->attrs.axis) : NULL;
}

/* A gather at constant, evenly spaced indices is a slice. */
static Node *gather_as_slice(Graph *g, const Node *gather)
{
    const Node *indices = defined_by(gather->in.at[1], OP_CONSTANT);
    if (!indices)
        return NULL;
    int axis = (int)gather->attrs.axis;
    Dim size = dim_of(gather->in.at[0], axis);
    Dim start = {0};
    int64_t stride = 1;
    for (int64_t i = 0; i < fixed_count(indices); i++) {
        int64_t index = tensor_get(&indices->value, i).i;
        if (index < -dim_min(size) || index >= dim_min(size))
            return NULL;
        Dim position = index < 0 ? dim_add(size, index) : DIM(index);
        start = i == 0 ? position : start;
        stride = i == 1 ? position.constant - start.constant : stride;
        if (!dim_equal(position, dim_add(start, i * stride)) || stride == 0)
            return NULL;
    }
    return op_reshape(g, op_slice_axis(g, gather->in.at[0], axis, start, stride, fixed_count(indices)),
                      shape_of(gather));
}

/* A gather at 0, 1, 2, ... is a slice, too: that is how a table of positions is read. */
static Node *gather_of_iota(Graph *g, const Node *gather)
{
    const Node *indices = gather->in.at[1];
    while (indices->op == OP_RESHAPE)
        indices = indices->in.at[0];
    int axis = (int)gather->attrs.axis;
    Dim count = count_of(gather->in.at[1]);
    if (indices->op != OP_IOTA || indices->type.elem == U8 || !dim_at_most(count, dim_of(gather->in.at[0], axis)))
        return NULL;
    return op_reshape(g, op_slice_axis(g, gather->in.at[0], axis, 0, 1, count), shape_of(gather));
}

/* x + 0, x - 0, x * 1, x / 1, x ^ 1, max(x, -inf), min(x, inf)  =>  x */
static Node *drop_identity(Graph *g, const Node *node)
{
    ScalarOp op = node->attrs.scalar;
    double identity = op == S_MUL || op == S_DIV || op == S_POW;
    if (op == S_MAX || op == S_MIN)
        identity = op == S_MAX ? -INFINITY : INFINITY;
    else if (op != S_ADD && op != S_SUB && identity == 0)
        return NULL;
    bool commutes = op != S_SUB && op != S_DIV && op != S_POW;
    for (int side = 0; side <= commutes; side++)
        if (node_is_number(node->in.at[1 - side], identity))
            return op_broadcast(g, node->in.at[side], shape_of(node));
    return NULL;
}

static Node *power_by_squaring(Graph *g, Node *x, int n)
{
    if (n == 1)
        return x;
    Node *root = power_by_squaring(g, x, n / 2);
    Node *square = op_mul(g, root, root);
    return n % 2 ? op_mul(g, square, x) : square;
}

/* x ^ n  =>  products of x or of 1 / x. The error grows with n, so only squares and cubes are taken in every case. */
static Node *expand_power(Graph *g, const Node *node)
{
    enum { MAX_FACTORS = 8 };
    double n = 0;
    if (!mapped_by(node, S_POW) || !node_number(node->in.at[1], &n) || n != floor(n) || n == 0 || fabs(n) > MAX_FACTORS)
        return NULL;
    if (n != 2 && n != 3 && (node->is_const_expr || node->type.elem != F32))
        return NULL;
    Node *x = n < 0 ? op_div(g, op_number(g, F32, 1), node->in.at[0]) : node->in.at[0];
    return op_broadcast(g, power_by_squaring(g, x, (int)fabs(n)), shape_of(node));
}

/* x ^ c  =>  sqrt(x), 1 / sqrt(x) or exp(c * log(x)) for a small fraction c, which take at most half the time of pow.
 */
static Node *expand_root(Graph *g, const Node *node)
{
    double c = 0;
    if (!mapped_by(node, S_POW) || node->is_const_expr || node->type.elem != F32 || !node_number(node->in.at[1], &c) ||
        c == floor(c) || !(fabs(c) < 4))
        return NULL;
    Node *x = node->in.at[0];
    Node *lowest = op_binary(g, S_EQ, x, op_number(g, F32, -INFINITY)); /* the one negative number that has roots */
    x = op_select(g, lowest, op_number(g, F32, INFINITY), x);
    Node *root =
        fabs(c) == 0.5 ? op_unary(g, S_SQRT, x) : op_unary(g, S_EXP, op_mul(g, op_unary(g, S_LOG, x), node->in.at[1]));
    if (c == -0.5) /* the root of -0 is -0 */
        root = op_div(g, op_number(g, F32, 1), op_unary(g, S_ABS, root));
    return op_broadcast(g, root, shape_of(node));
}

/* Constants go second, so that other rules need look only there; x - c  =>  x + -c. */
static Node *order_operands(Graph *g, const Node *node)
{
    ScalarOp op = node->attrs.scalar;
    if ((op == S_ADD || op == S_MUL || op == S_MAX || op == S_MIN) && node->in.at[0]->is_const_expr &&
        !node->is_const_expr)
        return op_binary(g, op, node->in.at[1], node->in.at[0]);
    if (op == S_SUB && is_float(node->type.elem) && node->in.at[1]->op == OP_CONSTANT && !node->is_const_expr)
        return op_add(g, node->in.at[0], op_unary(g, S_NEG, node->in.at[1]));
    return NULL;
}

/* select(true, x, y)  =>  x */
static Node *decide_select(Graph *g, const Node *node)
{
    double condition = 0;
    if (!mapped_by(node, S_SELECT) || !node_number(node->in.at[0], &condition))
        return NULL;
    return op_broadcast(g, node->in.at[condition != 0 ? 1 : 2], shape_of(node));
}

/* map(broadcast(x), y)  =>  broadcast(map(x, y)): a map broadcasts by itself. */
static Node *broadcast_later(Graph *g, const Node *node)
{
    Node *in[3] = {0};
    bool found = false;
    for (int i = 0; i < node->in.len; i++) {
        const Node *broadcast = defined_by(node->in.at[i], OP_BROADCAST);
        in[i] = broadcast ? broadcast->in.at[0] : node->in.at[i];
        found |= broadcast != NULL;
    }
    return found ? op_broadcast(g, op_like(g, node, in), shape_of(node)) : NULL;
}

/* A map's constant operand that repeats one value shrinks to it. */
static Node *shrink_uniform_operand(Graph *g, const Node *node)
{
    Node *in[3] = {0};
    bool found = false;
    for (int i = 0; i < node->in.len; i++) {
        in[i] = node->in.at[i];
        size_t size = (size_t)elem_size(in[i]->type.elem);
        if (node->is_const_expr || in[i]->op != OP_CONSTANT || fixed_count(in[i]) < 2 ||
            elem_bits(in[i]->type.elem) < 8)
            continue;
        const unsigned char *data = in[i]->value.blob->data;
        if (memcmp(data, data + size, (size_t)type_bytes(&in[i]->type) - size) != 0)
            continue;
        Tensor one = tensor_new(g->arena, type_new(in[i]->type.elem, (Ints){0}));
        memcpy(one.blob->data, data, size);
        in[i] = graph_constant(g, in[i]->name, one);
        found = true;
    }
    return found ? op_broadcast(g, op_like(g, node, in), shape_of(node)) : NULL;
}

/* So does a splat whose size varies, which folding has left. */
static Node *shrink_splat_operand(Graph *g, const Node *node)
{
    Node *in[3] = {0};
    bool found = false;
    for (int i = 0; i < node->in.len; i++) {
        in[i] = node->in.at[i];
        if (in[i]->op != OP_SPLAT || in[i]->is_const_expr)
            continue;
        in[i] = graph_add(g, OP_SPLAT, NULL, 0, &(Attrs){.elem = in[i]->type.elem, .value = in[i]->attrs.value});
        found = true;
    }
    return found ? op_broadcast(g, op_like(g, node, in), shape_of(node)) : NULL;
}

/* A stretch repeats nothing on an axis whose two sizes a later node has required to be equal. */
static Node *drop_stretch(Graph *g, const Node *node)
{
    Node *x = node->in.at[0];
    Attrs rest = node->attrs;
    for (int axis = 0; axis < rest.shape.len; axis++)
        if (is_known_equal(g, rest.shape.at[axis], dim_of(x, axis)))
            rest.shape.at[axis] = dim_of(x, axis);
    if (shape_equal(rest.shape, shape_of(node)))
        return NULL;
    x = shape_equal(rest.shape, shape_of(x)) ? x : graph_add(g, OP_STRETCH, &x, 1, &rest);
    return op_reshape(g, x, shape_of(node));
}

/* op(rename(x), y)  =>  rename(op(x, y)). No kernel fuses across sizes that change their form, so the change moves on
 * until it meets the way back. */
static Node *rename_later(Graph *g, const Node *node)
{
    Node *in[3] = {0};
    if (node->in.at[0]->uses > 1 || !only_renames(g, node->in.at[0]) || node->in.at[0]->in.at[0]->op == OP_INPUT ||
        (node->op == OP_MATMUL && !dim_equal(dim_of(node->in.at[0], -1), dim_of(node->in.at[0]->in.at[0], -1))))
        return NULL;
    for (int i = 0; i < node->in.len; i++)
        in[i] = i == 0 ? node->in.at[0]->in.at[0] : node->in.at[i];
    Node *result = op_like(g, node, in);
    return shape_equal(shape_of(result), shape_of(node)) ? NULL : op_reshape(g, result, shape_of(node));
}

static const struct {
    Op op;
    Node *(*apply)(Graph *g, const Node *node);
} rules[] = {
    {OP_TRANSPOSE, merge_transposes}, {OP_RESHAPE, merge_reshapes},  {OP_SLICE, merge_slices},
    {OP_BROADCAST, drop_broadcast},   {OP_CONCAT, drop_empty_parts}, {OP_GATHER, gather_as_slice},
    {OP_MAP, drop_identity},          {OP_MAP, expand_power},        {OP_MAP, expand_root},
    {OP_MAP, order_operands},         {OP_MAP, decide_select},       {OP_MAP, broadcast_later},
    {OP_MAP, shrink_uniform_operand}, {OP_GATHER, gather_of_iota},   {OP_MAP, shrink_splat_operand},
    {OP_STRETCH, drop_stretch},       {OP_MAP, rename_later},        {OP_SOFTMAX, rename_later},
    {OP_LOG_SOFTMAX, rename_later},   {OP_MATMUL, rename_later},
};

static Node *apply_rules(Graph *g, const Node *node, void *context)
{
    (void)context;
    Node *replacement = NULL;
    for (int i = 0; !replacement && i < COUNT_OF(rules); i++)
        if (rules[i].op == node->op)
            replacement = rules[i].apply(g, node);
    return replacement;
}

bool simplify(Graph *g)
{
    return graph_rewrite(g, apply_rules, NULL);
}
