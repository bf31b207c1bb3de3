/* Operands that must be known while importing: shapes, axes and the like. */
#include "frontend/onnx/operator.h"

const Tensor *require_const_tensor(Importer *im, Node *x, const char *what)
{
    return require_const(im->graph, im->options, x, what);
}

bool expect_size_list(Importer *im, const Node *x, const char *what)
{
    if (x && (fixed_count(x) > MAX_RANK || !is_integer(x->type.elem)))
        fail(im->err, "%s is %s, but must be integers, with a limit of %d", what, type_text(&x->type).text, MAX_RANK);
    return !im->err->failed;
}

Ints require_const_ints(Importer *im, Node *x, const char *what)
{
    Ints list = {0};
    expect_size_list(im, x, what);
    const Tensor *values = x && fixed_count(x) ? require_const_tensor(im, x, what) : NULL; /* an empty list is known */
    for (int64_t i = 0; values && i < fixed_count(x); i++)
        ints_push(&list, tensor_get(values, i).i);
    return list;
}

Shape require_shape(Importer *im, Node *x, const char *what)
{
    Shape list = {0};
    expect_size_list(im, x, what);
    const Dim *dims = x ? require_dims(im->graph, im->options, x, what) : NULL;
    for (int64_t i = 0; dims && i < fixed_count(x); i++)
        shape_push(&list, dims[i]);
    return list;
}

static const Tensor *require_const_single(Importer *im, Node *x, const char *what)
{
    if (fixed_count(x) != 1)
        fail(im->err, "%s is %s, but must be one number", what, type_text(&x->type).text);
    return require_const_tensor(im, x, what);
}

int64_t require_const_int(Importer *im, Node *x, const char *what)
{
    const Tensor *value = require_const_single(im, x, what);
    if (!value)
        return 0;
    Scalar number = tensor_get(value, 0);
    if (is_float(x->type.elem))
        return scalar_from_double(I64, number.f).i;
    return x->type.elem == U64 && number.i < 0 ? INT64_MAX : number.i;
}

Dim require_size_within(Importer *im, Node *x, Limits limits, const char *what)
{
    if (x->is_const_expr)
        return DIM(require_const_int(im, x, what));
    return require_dim(im->graph, im->options, op_cast(im->graph, checked_scalar(im, x, what), I64), 0, limits, what);
}

Dim require_size(Importer *im, Node *x, const char *what)
{
    return require_size_within(im, x, LIMITS(0, NO_BOUND), what);
}

double require_const_number(Importer *im, Node *x, const char *what)
{
    const Tensor *value = require_const_single(im, x, what);
    return value ? tensor_get_double(value, 0) : 0;
}

Node *input_or_ints(const OnnxNode *node, int input, const char *name)
{
    return node->in[input] ? node->in[input] : attr_int_list(node, name);
}

Node *checked_scalar(Importer *im, Node *x, const char *what)
{
    if (!require_equal(im->graph, count_of(x), 1))
        fail(im->err, "%s is %s, but must be one number", what, type_text(&x->type).text);
    return op_reshape(im->graph, x, (Ints){0});
}
