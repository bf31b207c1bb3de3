/* Arithmetic, comparisons and logic on each element. */
#include <math.h>

#include "frontend/onnx/operator.h"

static bool import_unary(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_unary(im->graph, (ScalarOp)node->op->variant, node->in[0]);
    return true;
}

/* The second operand. Before opset 7, an axis may say where its shape lies within that of the first. */
static Node *aligned_operand(Importer *im, const OnnxNode *node)
{
    Node *y = node->in[1];
    if (node->opset >= 7 || !attr_flag(node, "broadcast", false) || !find_attr(node, "axis") ||
        dim_equal(count_of(y), 1))
        return y;
    int rank = node->in[0]->type.rank;
    int axis = checked_axis(im->graph, attr_int(node, "axis", 0), rank);
    Shape shape = shape_of(y);
    if (axis + shape.len > rank)
        fail(im->err, "the shape %s does not fit at axis %d of rank %d", shape_text(shape).text, axis, rank);
    while (axis + shape.len < rank)
        shape_push(&shape, 1);
    return op_reshape(im->graph, y, shape);
}

/* The passes look for a constant in the second place. */
static Node *constant_second(Graph *g, ScalarOp op, Node *x, Node *y)
{
    bool commutes = op == S_ADD || op == S_MUL || op == S_MAX || op == S_MIN || op == S_EQ;
    return commutes && x->is_const_expr && !y->is_const_expr ? op_binary(g, op, y, x) : op_binary(g, op, x, y);
}

static bool import_binary(Importer *im, const OnnxNode *node)
{
    node->out[0] = constant_second(im->graph, (ScalarOp)node->op->variant, node->in[0], aligned_operand(im, node));
    return true;
}

/* x > y is y < x. */
static bool import_swapped(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_binary(im->graph, (ScalarOp)node->op->variant, aligned_operand(im, node), node->in[0]);
    return true;
}

static bool import_variadic(Importer *im, const OnnxNode *node)
{
    node->out[0] = node->in[0];
    for (int i = 1; i < node->inputs; i++)
        node->out[0] = constant_second(im->graph, (ScalarOp)node->op->variant, node->out[0], node->in[i]);
    return true;
}

static bool import_mean(Importer *im, const OnnxNode *node)
{
    import_variadic(im, node);
    node->out[0] = op_div(im->graph, node->out[0], scalar_like(im->graph, node->in[0], node->inputs));
    return true;
}

static bool import_reciprocal(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_div(im->graph, scalar_like(im->graph, node->in[0], 1), node->in[0]);
    return true;
}

/* The exponent may be of another type than the base and the result: work in one that holds both. */
static Elem power_elem(Elem base, Elem exponent)
{
    if (base == exponent)
        return base;
    if (is_float(base))
        return exponent == F64 ? F64 : elem_info(base)->compute;
    return is_float(exponent) ? F64 : I64;
}

static bool import_pow(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *exponent = aligned_operand(im, node);
    Elem elem = power_elem(node->in[0]->type.elem, exponent->type.elem);
    Node *base = op_cast(g, node->in[0], elem);
    node->out[0] = op_cast(g, op_binary(g, S_POW, base, op_cast(g, exponent, elem)), node->in[0]->type.elem);
    return true;
}

static bool import_mod(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    Node *y = node->in[1];
    node->out[0] = attr_flag(node, "fmod", false) ? op_binary(im->graph, S_REM, x, y) : floor_mod(im->graph, x, y);
    return true;
}

static bool import_bit_shift(Importer *im, const OnnxNode *node)
{
    ScalarOp op = attr_choice(node, "direction", "LEFT RIGHT") ? S_SHR : S_SHL;
    node->out[0] = op_binary(im->graph, op, node->in[0], node->in[1]);
    return require_attr(node, "direction");
}

static bool import_is_nan(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_unary(im->graph, S_NOT, op_binary(im->graph, S_EQ, node->in[0], node->in[0]));
    return true;
}

static bool import_is_inf(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    bool negative = attr_flag(node, "detect_negative", true);
    bool positive = attr_flag(node, "detect_positive", true);
    Node *infinity = scalar_like(g, x, positive ? INFINITY : -INFINITY);
    if (negative || positive)
        node->out[0] = op_binary(g, S_EQ, negative && positive ? op_unary(g, S_ABS, x) : x, infinity);
    else
        node->out[0] = op_splat(g, BOOL, shape_of(x), 0);
    return true;
}

static bool import_where(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_select(im->graph, node->in[0], node->in[1], node->in[2]);
    return true;
}

/* A bound is an attribute before opset 11. It defaults to the type's extreme, which changes only an infinity; so for
 * integers the default is NULL. */
static Node *clip_bound(Importer *im, const OnnxNode *node, int input, const char *name, double sign)
{
    Node *x = node->in[0];
    if (node->in[input])
        return checked_scalar(im, node->in[input], name);
    if (!find_attr(node, name) && !is_float(x->type.elem))
        return NULL;
    return scalar_like(im->graph, x, attr_float(node, name, sign * largest_finite(x->type.elem)));
}

static bool import_clip(Importer *im, const OnnxNode *node)
{
    Node *low = clip_bound(im, node, 1, "min", -1);
    Node *high = clip_bound(im, node, 2, "max", 1);
    Node *raised = low ? op_max(im->graph, node->in[0], low) : node->in[0];
    node->out[0] = high ? op_min(im->graph, raised, high) : raised;
    return true;
}

#define UNARY(op_name, opset, op_types, scalar)                                                                        \
    {.name = (op_name),                                                                                                \
     .since = (opset),                                                                                                 \
     .inputs = {1, 1},                                                                                                 \
     .types = (op_types),                                                                                              \
     .import = import_unary,                                                                                           \
     .variant = (scalar)}
#define BINARY(op_name, opset, op_types, function, scalar)                                                             \
    {.name = (op_name),                                                                                                \
     .since = (opset),                                                                                                 \
     .inputs = {2, 2},                                                                                                 \
     .types = (op_types),                                                                                              \
     .import = (function),                                                                                             \
     .variant = (scalar)}

const OnnxOp elementwise_ops[] = {
    UNARY("Abs", 1, TYPES_NUMBER, S_ABS),
    UNARY("Neg", 1, TYPES_NUMBER, S_NEG),
    UNARY("Sign", 9, TYPES_NUMBER, S_SIGN),
    UNARY("Not", 1, TYPES_BOOL, S_NOT),
    UNARY("BitwiseNot", 18, TYPES_INTEGER, S_NOT),
    UNARY("Floor", 1, TYPES_FLOAT, S_FLOOR),
    UNARY("Ceil", 1, TYPES_FLOAT, S_CEIL),
    UNARY("Round", 11, TYPES_FLOAT, S_ROUND),
    UNARY("Sqrt", 1, TYPES_FLOAT, S_SQRT),
    UNARY("Exp", 1, TYPES_FLOAT, S_EXP),
    UNARY("Log", 1, TYPES_FLOAT, S_LOG),
    UNARY("Log1p", 29, TYPES_FLOAT, S_LOG1P),
    UNARY("Erf", 9, TYPES_FLOAT, S_ERF),
    UNARY("Sigmoid", 1, TYPES_FLOAT, S_SIGMOID),
    UNARY("Expm1", 29, TYPES_FLOAT, S_EXPM1),
    UNARY("Softplus", 1, TYPES_FLOAT, S_SOFTPLUS),
    UNARY("Mish", 18, TYPES_FLOAT, S_MISH),
    UNARY("Sin", 7, TYPES_FLOAT, S_SIN),
    UNARY("Cos", 7, TYPES_FLOAT, S_COS),
    UNARY("Tan", 7, TYPES_FLOAT, S_TAN),
    UNARY("Asin", 7, TYPES_FLOAT, S_ASIN),
    UNARY("Acos", 7, TYPES_FLOAT, S_ACOS),
    UNARY("Atan", 7, TYPES_FLOAT, S_ATAN),
    UNARY("Sinh", 9, TYPES_FLOAT, S_SINH),
    UNARY("Cosh", 9, TYPES_FLOAT, S_COSH),
    UNARY("Tanh", 1, TYPES_FLOAT, S_TANH),
    UNARY("Asinh", 9, TYPES_FLOAT, S_ASINH),
    UNARY("Acosh", 9, TYPES_FLOAT, S_ACOSH),
    UNARY("Atanh", 9, TYPES_FLOAT, S_ATANH),
    BINARY("Add", 1, TYPES_NUMBER, import_binary, S_ADD),
    BINARY("Sub", 1, TYPES_NUMBER, import_binary, S_SUB),
    BINARY("Mul", 1, TYPES_NUMBER, import_binary, S_MUL),
    BINARY("Div", 1, TYPES_NUMBER, import_binary, S_DIV),
    BINARY("And", 1, TYPES_BOOL, import_binary, S_AND),
    BINARY("Or", 1, TYPES_BOOL, import_binary, S_OR),
    BINARY("Xor", 1, TYPES_BOOL, import_binary, S_XOR),
    BINARY("BitwiseAnd", 18, TYPES_INTEGER, import_binary, S_AND),
    BINARY("BitwiseOr", 18, TYPES_INTEGER, import_binary, S_OR),
    BINARY("BitwiseXor", 18, TYPES_INTEGER, import_binary, S_XOR),
    BINARY("Equal", 1, TYPES_ANY, import_binary, S_EQ),
    BINARY("Less", 1, TYPES_NUMBER, import_binary, S_LT),
    BINARY("LessOrEqual", 12, TYPES_NUMBER, import_binary, S_LE),
    BINARY("Greater", 1, TYPES_NUMBER, import_swapped, S_LT),
    BINARY("GreaterOrEqual", 12, TYPES_NUMBER, import_swapped, S_LE),
    {.name = "Pow", .since = 1, .inputs = {2, 2}, .types = TYPES_NUMBER, .import = import_pow},
    {.name = "Mod", .since = 10, .inputs = {2, 2}, .types = TYPES_NUMBER, .import = import_mod},
    {.name = "BitShift", .since = 11, .inputs = {2, 2}, .types = TYPES_INTEGER, .import = import_bit_shift},
    {.name = "Max",
     .since = 1,
     .inputs = {1, VARIADIC},
     .types = TYPES_NUMBER,
     .import = import_variadic,
     .variant = S_MAX},
    {.name = "Min",
     .since = 1,
     .inputs = {1, VARIADIC},
     .types = TYPES_NUMBER,
     .import = import_variadic,
     .variant = S_MIN},
    {.name = "Sum",
     .since = 1,
     .inputs = {1, VARIADIC},
     .types = TYPES_NUMBER,
     .import = import_variadic,
     .variant = S_ADD},
    {.name = "Mean",
     .since = 1,
     .inputs = {1, VARIADIC},
     .types = TYPES_FLOAT,
     .import = import_mean,
     .variant = S_ADD},
    {.name = "Reciprocal", .since = 1, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_reciprocal},
    {.name = "IsNaN", .since = 9, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_is_nan},
    {.name = "IsInf", .since = 10, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_is_inf},
    {.name = "Where", .since = 9, .inputs = {3, 3}, .types = TYPES_BOOL, .import = import_where},
    {.name = "Clip", .since = 1, .inputs = {1, 3}, .types = TYPES_NUMBER, .import = import_clip},
    {0},
};
