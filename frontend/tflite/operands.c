/* Options, and operands that must be known while importing: shapes, axes and the like. */
#include <math.h>

#include "frontend/formulas.h"
#include "frontend/tflite/operator.h"

int64_t option_int(const TfliteNode *node, int field)
{
    return flat_int(node->options, field, 4, 0);
}

int option_byte(const TfliteNode *node, int field)
{
    return (int)flat_int(node->options, field, 1, 0);
}

const Tensor *operand_values(Graph *g, const TfliteNode *node, int input, int64_t most, const char *what)
{
    Node *x = node->in[input];
    if (fixed_count(x) > most || (x->type.elem != I32 && x->type.elem != I64))
        fail(g->err, "%s is %s, but must be int32 or int64, with a limit of %" PRId64 " values", what,
             type_text(&x->type).text, most);
    const Tensor *values = require_const(g, node->import, x, what);
    for (int64_t i = 0; values && i < fixed_count(x); i++) {
        int64_t value = tensor_get(values, i).i;
        if (value < INT32_MIN || value > INT32_MAX)
            fail(g->err, "%s has the value %" PRId64 ", which is past the limit of 32 bits", what, value);
    }
    return g->err->failed ? NULL : values;
}

Ints operand_ints(Graph *g, const TfliteNode *node, int input, const char *what)
{
    Ints list = {0};
    const Tensor *values = operand_values(g, node, input, MAX_RANK, what);
    for (int64_t i = 0; values && i < type_fixed_count(&values->type); i++)
        ints_push(&list, tensor_get(values, i).i);
    return list;
}

int64_t operand_int(Graph *g, const TfliteNode *node, int input, const char *what)
{
    Ints list = operand_ints(g, node, input, what);
    if (list.len != 1)
        fail(g->err, "%s must be one number", what);
    return list.len == 1 ? list.at[0] : 0;
}

const Dim *operand_dims(Graph *g, const TfliteNode *node, int input, int64_t most, const char *what)
{
    Node *x = node->in[input];
    if (!x->is_const_expr && is_integer(x->type.elem) && fixed_count(x) <= most)
        return require_dims(g, node->import, x, what);
    const Tensor *values = operand_values(g, node, input, most, what);
    Dim *dims = values ? NEW_ARRAY(g->arena, Dim, fixed_count(x) + 1) : NULL;
    for (int64_t i = 0; values && i < fixed_count(x); i++)
        dims[i] = DIM(tensor_get(values, i).i);
    return dims;
}

Shape operand_shape(Graph *g, const TfliteNode *node, int input, const char *what)
{
    Shape list = {0};
    const Dim *dims = operand_dims(g, node, input, MAX_RANK, what);
    for (int64_t i = 0; dims && i < fixed_count(node->in[input]); i++)
        shape_push(&list, dims[i]);
    return list;
}

Shape operand_positions(Graph *g, const TfliteNode *node, int input, const char *what)
{
    Node *x = node->in[input];
    if (x->is_const_expr || x->size_values || !is_integer(x->type.elem) || fixed_count(x) > MAX_RANK)
        return operand_shape(g, node, input, what);
    int64_t reach = 1;
    for (int axis = 0; axis < node->in[0]->type.rank; axis++)
        reach = max_i64(reach, dim_max(dim_of(node->in[0], axis)) + 1);
    Shape list = {0};
    for (int64_t i = 0; i < fixed_count(x); i++) {
        Node *position = clamped(g, op_cast(g, op_element(g, x, i), I64), (double)-reach, (double)reach);
        shape_push(&list, require_position(g, node->import, position, LIMITS(-reach, reach), what));
    }
    return list;
}

Dim operand_size(Graph *g, const TfliteNode *node, int input, const char *what)
{
    Shape list = operand_shape(g, node, input, what);
    if (list.len != 1)
        fail(g->err, "%s must be one number", what);
    return list.len == 1 ? list.at[0] : DIM(0);
}

bool is_filled_with(Node *x, double value)
{
    double number = 0;
    if (node_number(x, &number))
        return number == value;
    const Tensor *known = x->is_const_expr ? node_evaluate(x, &(Error){0}) : NULL;
    Arena scratch = {0};
    Tensor values = known ? tensor_widen(&scratch, known) : (Tensor){0};
    bool is = known != NULL;
    for (int64_t i = 0; is && i < fixed_count(x); i++)
        is = tensor_get_double(&values, i) == value;
    arena_free(&scratch);
    return is;
}

bool require_rank(Graph *g, const Node *x, int rank)
{
    return x->type.rank == rank || fail(g->err, "%s is not of rank %d", type_text(&x->type).text, rank);
}

bool require_outputs(Graph *g, const TfliteNode *node, int count)
{
    return node->outputs.len == count || fail(g->err, "it cannot have %d outputs", node->outputs.len);
}

Node *fused_activation(Graph *g, const TfliteNode *node, int field, Node *y)
{
    /* NONE, RELU, RELU_N1_TO_1 and RELU6. LiteRT has no kernel that applies the others. */
    static const float bounds[][2] = {{-INFINITY, INFINITY}, {0, INFINITY}, {-1, 1}, {0, 6}};
    int kind = option_byte(node, field);
    if (kind < 0 || kind >= COUNT_OF(bounds)) {
        fail(g->err, "the fused activation %d is not supported", kind);
        return y;
    }
    return clamp_output(g, node, y, bounds[kind][0], bounds[kind][1]);
}
