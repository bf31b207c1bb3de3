/* The type of each primitive's result, and the rules that its operands must keep. Every node passes through here, so
 * the loop nests can rely on them. The messages reach users, inside the name of their node. */
#include "ir/graph/fourier.h"
#include "ir/graph/interpolate.h"
#include "ir/graph/selection.h"
#include "ir/graph/trees.h"
#include "ir/graph/update.h"
#include "ir/graph/window.h"
#include "ir/quant/block_product.h"

#define IN(i) (node->in.at[i])
#define TEXT(x) type_text(&(x)->type).text

static bool result(Type *type, Elem elem, Shape shape)
{
    *type = type_new(elem, shape);
    return true;
}

static bool same_elem(const Node *a, const Node *b, Error *err)
{
    return a->type.elem == b->type.elem || fail(err, "the element types of %s and %s differ", TEXT(a), TEXT(b));
}

static bool has_axis(const Node *x, int64_t axis, Error *err)
{
    return (axis >= 0 && axis < x->type.rank) || fail(err, "axis %" PRId64 " is out of range for %s", axis, TEXT(x));
}

static bool accepts(ScalarOp op, const Node *x, Error *err)
{
    return scalar_accepts(op, x->type.elem) ||
           fail(err, "%s is not defined for the type %s", scalar_info(op)->name, elem_name(x->type.elem));
}

static bool is_real(const Node *x, Error *err)
{
    return is_float(x->type.elem) || fail(err, "%s is not of a floating-point type", TEXT(x));
}

static bool combines(const Node *node, Error *err)
{
    ScalarOp op = node->attrs.scalar;
    if (op != S_ADD && op != S_MUL && op != S_MAX && op != S_MIN && op != S_AND && op != S_OR)
        return fail(err, "cannot combine by %s", scalar_info(op)->name);
    return accepts(op, IN(0), err);
}

static bool orders(const Node *node, Error *err)
{
    return (node->attrs.scalar == S_MAX || node->attrs.scalar == S_MIN || fail(err, "the order is max or min")) &&
           accepts(node->attrs.scalar, IN(0), err);
}

bool broadcast_shapes(Shape a, Shape b, Shape *result, Error *err)
{
    *result = shape_filled((int)max_i64(a.len, b.len), 1);
    for (int i = 1; i <= result->len; i++) {
        Dim x = i <= a.len ? a.at[a.len - i] : DIM(1);
        Dim y = i <= b.len ? b.at[b.len - i] : DIM(1);
        if (!dim_equal(x, y) && !dim_equal(x, 1) && !dim_equal(y, 1))
            return fail(err, "the shapes %s and %s do not broadcast", shape_text(a).text, shape_text(b).text);
        result->at[result->len - i] = dim_equal(x, 1) ? y : x;
    }
    return true;
}

static bool infer_leaf(const Node *node, Type *type, Error *err)
{
    (void)err;
    *type = node->type;
    return true;
}

static bool infer_filled(const Node *node, Type *type, Error *err)
{
    if (node->op == OP_IOTA && (node->attrs.shape.len != 1 || node->attrs.elem == BOOL))
        return fail(err, "an iota is a list of numbers");
    return result(type, node->attrs.elem, node->attrs.shape);
}

static bool infer_size(const Node *node, Type *type, Error *err)
{
    const Symbol *symbol = dim_as_symbol(node->attrs.shape.at[0]);
    if (node->attrs.shape.len != 1 || (node->op == OP_SIZE && (!symbol || !symbol->is_computed)))
        return fail(err, "%s names no such size", node_op_name(node));
    if (node->op == OP_SIZE && (!is_integer(IN(0)->type.elem) || !dim_equal(count_of(IN(0)), 1)))
        return fail(err, "a size is one integer, not %s", TEXT(IN(0)));
    return result(type, I64, (Shape){0});
}

static bool infer_seed(const Node *node, Type *type, Error *err)
{
    (void)node, (void)err;
    return result(type, U64, (Shape){0});
}

/* The maps of a value, a scale and a zero point. */
static bool infer_quantized(const Node *node, Type *type, Error *err)
{
    Elem x = IN(0)->type.elem;
    Elem scale = IN(1)->type.elem;
    Elem zero = IN(2)->type.elem;
    ScalarOp op = node->attrs.scalar;
    bool valid = x == (op == S_QUANTIZE ? F32 : I32) && scale == F32 && is_quantized_type(zero);
    if (op == S_DEQUANTIZE)
        valid = is_integer(x) && is_float(scale) && zero == x;
    if (!valid)
        return fail(err, "cannot %s %s with a scale of type %s and a zero point of type %s", scalar_info(op)->name,
                    TEXT(IN(0)), elem_name(scale), elem_name(zero));
    Shape shape;
    return broadcast_shapes(shape_of(IN(0)), shape_of(IN(1)), &shape, err) &&
           broadcast_shapes(shape, shape_of(IN(2)), &shape, err) &&
           result(type, op == S_DEQUANTIZE ? scale : zero, shape);
}

static bool infer_map(const Node *node, Type *type, Error *err)
{
    ScalarOp op = node->attrs.scalar;
    if (node->in.len != scalar_info(op)->arity)
        return fail(err, "%s takes %d operands", scalar_info(op)->name, scalar_info(op)->arity);
    if (op == S_QUANTIZE || op == S_DEQUANTIZE || op == S_REQUANTIZE)
        return infer_quantized(node, type, err);
    const Node *last = IN(node->in.len - 1);
    if ((op == S_SCALE_ONCE || op == S_SCALE_TWICE) && last->type.elem != I32)
        return fail(err, "%s is defined only for the type int32", scalar_info(op)->name);
    Shape shape = {0};
    for (int i = 0; i < node->in.len; i++) {
        bool is_condition = op == S_SELECT && i == 0;
        if (is_condition && IN(i)->type.elem != BOOL)
            return fail(err, "the condition is %s, not of type bool", TEXT(IN(i)));
        if ((!is_condition && !same_elem(IN(i), last, err)) || !broadcast_shapes(shape, shape_of(IN(i)), &shape, err))
            return false;
    }
    if (op == S_BITCAST && elem_bits(node->attrs.elem) != elem_bits(last->type.elem))
        return fail(err, "the types %s and %s differ in width", elem_name(last->type.elem),
                    elem_name(node->attrs.elem));
    Elem elem = op == S_CAST || op == S_BITCAST ? node->attrs.elem : last->type.elem;
    return accepts(op, last, err) && result(type, scalar_info(op)->gives_bool ? BOOL : elem, shape);
}

static bool infer_reshape(const Node *node, Type *type, Error *err)
{
    result(type, IN(0)->type.elem, node->attrs.shape);
    return !dims_never_equal(type_count(type), count_of(IN(0))) ||
           fail(err, "cannot reshape %s to the shape %s", TEXT(IN(0)), shape_text(node->attrs.shape).text);
}

static bool infer_transpose(const Node *node, Type *type, Error *err)
{
    Ints perm = node->attrs.perm;
    bool valid = perm.len == IN(0)->type.rank;
    for (int i = 0; i < perm.len; i++)
        valid &= ints_contain(perm, i);
    if (!valid)
        return fail(err, "perm [%s] is not a permutation of the axes of %s", ints_text(perm, ", ").text, TEXT(IN(0)));
    return result(type, IN(0)->type.elem, shape_permute(shape_of(IN(0)), perm));
}

static bool may_lie_within(Dim position, Dim size)
{
    return dim_max(position) >= 0 && !dim_at_most(size, position);
}

static bool infer_slice(const Node *node, Type *type, Error *err)
{
    const Attrs *a = &node->attrs;
    int rank = IN(0)->type.rank;
    bool valid = a->starts.len == rank && a->strides.len == rank && a->shape.len == rank;
    for (int i = 0; valid && i < rank; i++) {
        Dim last = dim_add(a->starts.at[i], dim_mul(dim_sub(a->shape.at[i], 1), a->strides.at[i]));
        bool may_fit = may_lie_within(a->starts.at[i], dim_of(IN(0), i)) && may_lie_within(last, dim_of(IN(0), i));
        valid = dim_max(a->shape.at[i]) <= 0 || ((may_fit || dim_min(a->shape.at[i]) <= 0) &&
                                                 a->strides.at[i] >= -MAX_ELEMENTS && a->strides.at[i] <= MAX_ELEMENTS);
    }
    return (valid || fail(err, "the slice does not lie within %s", TEXT(IN(0)))) &&
           result(type, IN(0)->type.elem, a->shape);
}

static bool infer_broadcast(const Node *node, Type *type, Error *err)
{
    Shape shape;
    if (!broadcast_shapes(shape_of(IN(0)), node->attrs.shape, &shape, err) || !shape_equal(shape, node->attrs.shape))
        return fail(err, "%s does not broadcast to the shape %s", TEXT(IN(0)), shape_text(node->attrs.shape).text);
    return result(type, IN(0)->type.elem, shape);
}

static bool infer_stretch(const Node *node, Type *type, Error *err)
{
    return (node->attrs.shape.len == IN(0)->type.rank || fail(err, "a stretch keeps the rank")) &&
           result(type, IN(0)->type.elem, node->attrs.shape);
}

static bool infer_pad(const Node *node, Type *type, Error *err)
{
    Shape shape = shape_of(IN(0));
    if (!ints_within("pads", node->attrs.pads_begin, shape.len, 0, MAX_ELEMENTS, err) ||
        !ints_within("pads", node->attrs.pads_end, shape.len, 0, MAX_ELEMENTS, err))
        return false;
    for (int i = 0; i < shape.len; i++)
        shape.at[i] = dim_add(shape.at[i], node->attrs.pads_begin.at[i] + node->attrs.pads_end.at[i]);
    return result(type, IN(0)->type.elem, shape);
}

static bool infer_concat(const Node *node, Type *type, Error *err)
{
    int64_t axis = node->attrs.axis;
    if (!has_axis(IN(0), axis, err))
        return false;
    Shape shape = shape_of(IN(0));
    Dim total = {0};
    EACH (const Node, part, node->in) {
        shape.at[axis] = dim_of(part, axis);
        if (!shape_equal(shape, shape_of(part)))
            return fail(err, "the shapes of %s and %s do not join on axis %" PRId64, TEXT(IN(0)), TEXT(part), axis);
        if (!same_elem(IN(0), part, err))
            return false;
        total = dim_add(total, shape.at[axis]);
    }
    shape.at[axis] = total;
    return result(type, IN(0)->type.elem, shape);
}

static bool infer_gather(const Node *node, Type *type, Error *err)
{
    if (!has_axis(IN(0), node->attrs.axis, err))
        return false;
    if (IN(1)->type.elem != I32 && IN(1)->type.elem != I64 && IN(1)->type.elem != U8)
        return fail(err, "the indices are %s, not of type int32 or int64", TEXT(IN(1)));
    if (IN(0)->type.rank + IN(1)->type.rank - 1 > MAX_RANK)
        return fail(err, "the result's rank is past the limit of %d", MAX_RANK);
    Shape shape = {0};
    for (int i = 0; i < IN(0)->type.rank; i++) {
        for (int j = 0; i == node->attrs.axis && j < IN(1)->type.rank; j++)
            shape_push(&shape, dim_of(IN(1), j));
        if (i != node->attrs.axis)
            shape_push(&shape, dim_of(IN(0), i));
    }
    return result(type, IN(0)->type.elem, shape);
}

static bool infer_scatter(const Node *node, Type *type, Error *err)
{
    if (!infer_gather(node, type, err) || (node->attrs.scalar != S_NONE && !combines(node, err)))
        return false;
    if (!type_equal(type, &IN(2)->type))
        return fail(err, "the updates are %s where %s is needed", TEXT(IN(2)), type_text(type).text);
    return result(type, IN(0)->type.elem, shape_of(IN(0)));
}

static bool with_axis_size(const Node *node, Dim size, Elem elem, Type *type, Error *err)
{
    if (!has_axis(IN(0), node->attrs.axis, err))
        return false;
    Shape shape = shape_of(IN(0));
    shape.at[node->attrs.axis] = size;
    return result(type, elem, shape);
}

static bool infer_resample(const Node *node, Type *type, Error *err)
{
    if (!is_real(IN(0), err) || !with_axis_size(node, dim_of(IN(1), 0), IN(0)->type.elem, type, err))
        return false;
    bool valid = IN(1)->type.elem == I32 && IN(1)->type.rank == 2 && shape_equal(shape_of(IN(1)), shape_of(IN(2))) &&
                 IN(2)->type.elem == elem_info(type->elem)->compute && type_max_count(&IN(0)->type) > 0;
    return valid || fail(err, "cannot resample %s by the tables %s and %s", TEXT(IN(0)), TEXT(IN(1)), TEXT(IN(2)));
}

static bool infer_reduce(const Node *node, Type *type, Error *err)
{
    Shape shape = shape_of(IN(0));
    Ints axes = node->attrs.axes;
    for (int i = 0; i < axes.len; i++) {
        if (!has_axis(IN(0), axes.at[i], err))
            return false;
        if (i > 0 && axes.at[i] <= axes.at[i - 1])
            return fail(err, "the axes [%s] repeat or are out of order", ints_text(axes, ", ").text);
        shape.at[axes.at[i]] = DIM(1);
    }
    if (node->attrs.mean && node->attrs.scalar != S_ADD)
        return fail(err, "only a sum has a mean");
    return combines(node, err) && result(type, IN(0)->type.elem, shape);
}

static bool infer_argreduce(const Node *node, Type *type, Error *err)
{
    return orders(node, err) && with_axis_size(node, DIM(1), I64, type, err) &&
           (dim_max(dim_of(IN(0), node->attrs.axis)) > 0 || fail(err, "the axis of %s is empty", TEXT(IN(0))));
}

/* Prefix, softmax and its logarithm. */
static bool infer_along_axis(const Node *node, Type *type, Error *err)
{
    return (node->op == OP_PREFIX ? combines(node, err) : is_real(IN(0), err)) &&
           has_axis(IN(0), node->attrs.axis, err) && result(type, IN(0)->type.elem, shape_of(IN(0)));
}

static bool infer_normalize(const Node *node, Type *type, Error *err)
{
    return is_real(IN(0), err) && has_axis(IN(0), 0, err) && result(type, IN(0)->type.elem, shape_of(IN(0)));
}

static bool infer_col2im(const Node *node, Type *type, Error *err)
{
    const Attrs *a = &node->attrs;
    int axes = IN(0)->type.rank - 2;
    if (axes < 1 || 2 * axes >= MAX_RANK || a->shape.len != axes || a->starts.len != axes)
        return fail(err, "%s does not fit an image of %d axes", TEXT(IN(0)), a->shape.len);
    if (!ints_within("kernel", a->kernel, axes, 1, MAX_WINDOW, err) ||
        !ints_within("strides", a->strides, axes, 1, MAX_WINDOW, err) ||
        !ints_within("dilations", a->dilations, axes, 1, MAX_WINDOW, err) ||
        !ints_within("starts", shape_min(a->starts), axes, -MAX_WINDOW, 0, err))
        return false;
    if (!dim_equal(dim_of(IN(0), 1), ints_product(a->kernel, 0, axes)))
        return fail(err, "%s does not have the taps of the kernel", TEXT(IN(0)));
    return combines(node, err) && result(type, IN(0)->type.elem, shape_joined(SHAPE(dim_of(IN(0), 0)), a->shape));
}

static bool infer_power_sums(const Node *node, Type *type, Error *err)
{
    Shape x = shape_of(IN(0));
    if (x.len != 3 || IN(0)->type.elem == BOOL || node->attrs.count < 1 || node->attrs.count > MAX_WINDOW)
        return fail(err, "cannot sum %s in blocks of %" PRId64, type_text(&IN(0)->type).text, node->attrs.count);
    return result(type, F64, SHAPE(x.at[0], dim_ceil_div(x.at[1], node->attrs.count), 2, x.at[2]));
}

static bool infer_sort(const Node *node, Type *type, Error *err)
{
    if (!orders(node, err) || !has_axis(IN(0), node->attrs.axis, err))
        return false;
    Dim size = dim_of(IN(0), node->attrs.axis);
    if (node->attrs.count < 0 || node->attrs.count > dim_max(size))
        return fail(err, "cannot take k = %" PRId64 " elements of an axis of %s", node->attrs.count,
                    dim_text(size).text);
    return with_axis_size(node, dim_smaller(node->attrs.count, size), I64, type, err);
}

/* The rules that products and convolutions share. */
static bool accumulates(const Node *node, Shape shape, Type *type, Error *err)
{
    Elem elem = IN(0)->type.elem;
    bool widens = is_byte(elem) && is_quantized_type(IN(1)->type.elem);
    bool has_narrow_weights = elem == F32 && is_16_bit_float(IN(1)->type.elem);
    if (!widens && !has_narrow_weights && (!accepts(S_MUL, IN(0), err) || !same_elem(IN(0), IN(1), err)))
        return false;
    result(type, widens ? I32 : elem, shape);
    Type bias = type_new(type->elem, SHAPE(type_dim(type, -1)));
    return node->in.len < 3 || type_equal(&IN(2)->type, &bias) ||
           fail(err, "the bias is %s where the shape and type %s are needed", TEXT(IN(2)), type_text(&bias).text);
}

static bool infer_matmul(const Node *node, Type *type, Error *err)
{
    Shape a = shape_of(IN(0));
    Shape b = shape_of(IN(1));
    if (a.len < 2 || b.len < 2 || !dim_equal(a.at[a.len - 1], b.at[b.len - 2]))
        return fail(err, "the shapes of %s and %s do not multiply as matrices", TEXT(IN(0)), TEXT(IN(1)));
    a.at[a.len - 1] = b.at[b.len - 2] = DIM(1);
    Shape shape;
    return broadcast_shapes(a, b, &shape, err) && accumulates(node, shape, type, err);
}

/* The shape of the result, with the channels of the input. */
static bool slide_window(const Node *node, Shape *shape, Error *err)
{
    Attrs window;
    *shape = shape_of(IN(0));
    bool valid = layer_attrs(node, &window, err);
    for (int i = 0; valid && i < window.kernel.len; i++)
        valid = window_outputs(&window, i, shape->at[i + 1], &shape->at[i + 1], err);
    return valid;
}

static bool has_scale_table(const Node *node, Error *err)
{
    const Node *table = IN(2);
    int64_t filters = fixed_dim(IN(1), 0);
    bool valid = IN(0)->type.elem == F32 && is_integer(IN(1)->type.elem) && elem_bits(IN(1)->type.elem) <= 8 &&
                 table->type.elem == F32 && table->type.rank == 3 && fixed_count(table) > 0 &&
                 fixed_dim(table, 0) <= 2 && fixed_dim(table, 2) == filters &&
                 fixed_count(IN(1)) / filters % fixed_dim(table, 1) == 0;
    return valid || fail(err, "cannot convolve %s with %s scaled by %s", TEXT(IN(0)), TEXT(IN(1)), TEXT(table));
}

static bool infer_conv(const Node *node, Type *type, Error *err)
{
    const Node *filter = IN(1);
    int64_t group = node->attrs.group;
    if (filter->type.rank != IN(0)->type.rank)
        return fail(err, "the weights have rank %d, and the input rank %d", filter->type.rank, IN(0)->type.rank);
    if (group < 1 || fixed_dim(filter, 0) % group || sat_mul(fixed_dim(filter, -1), group) != fixed_dim(IN(0), -1))
        return fail(err,
                    "the input has %" PRId64 " channels, but the weights have %" PRId64 " filters of %" PRId64
                    " channels, with group = %" PRId64,
                    fixed_dim(IN(0), -1), fixed_dim(filter, 0), fixed_dim(filter, -1), group);
    Shape shape;
    if (!slide_window(node, &shape, err))
        return false;
    shape.at[shape.len - 1] = dim_of(filter, 0);
    if (node->op == OP_WEIGHT_ONLY_CONV)
        return has_scale_table(node, err) && result(type, F32, shape);
    return accumulates(node, shape, type, err);
}

static bool infer_pool(const Node *node, Type *type, Error *err)
{
    const Attrs *a = &node->attrs;
    Shape shape;
    if (a->scalar != S_ADD && (a->scalar != S_MAX || a->mean))
        return fail(err, "a pool takes the maximum, the sum or the mean");
    return combines(node, err) && slide_window(node, &shape, err) &&
           result(type, a->scalar == S_ADD && is_byte(IN(0)->type.elem) ? I32 : IN(0)->type.elem, shape);
}

static bool is_condition(const Node *x, Error *err)
{
    return (x->type.elem == BOOL && dim_equal(count_of(x), 1)) ||
           fail(err, "the condition is %s, not one bool", TEXT(x));
}

static bool same_types(const char *what, Node *const *a, Node *const *b, int count, Error *err)
{
    for (int i = 0; i < count; i++)
        if (!type_equal(&a[i]->type, &b[i]->type))
            return fail(err, "%s: %s against %s; shapes must be known when compiling", what, TEXT(a[i]), TEXT(b[i]));
    return true;
}

/* The operands from `first` on are the inputs of the bodies. */
static bool feeds_bodies(const Node *node, int first, int bodies, Error *err)
{
    for (int i = 0; i < bodies; i++) {
        const Graph *body = node->bodies[i];
        if (!body || first + body->inputs.len > node->in.len)
            return fail(err, "a body or its operands are missing");
        if (body->inputs.len &&
            !same_types("a body's input differs", node->in.at + first, body->inputs.at, body->inputs.len, err))
            return false;
        first += body->inputs.len;
    }
    return first == node->in.len || fail(err, "there are more operands than the bodies take");
}

static bool infer_if(const Node *node, Type *type, Error *err)
{
    if (!is_condition(IN(0), err) || !feeds_bodies(node, 1, 2, err))
        return false;
    Nodes yes = node->bodies[0]->outputs;
    Nodes no = node->bodies[1]->outputs;
    return (yes.len == no.len || fail(err, "the branches have %d and %d outputs", yes.len, no.len)) &&
           same_types("the branches differ", yes.at, no.at, yes.len, err) && result(type, BOOL, (Shape){0});
}

static bool infer_while(const Node *node, Type *type, Error *err)
{
    if (!is_condition(IN(0), err) || !feeds_bodies(node, 1, 1, err))
        return false;
    const Graph *body = node->bodies[0];
    int64_t carried = node->attrs.count;
    if (carried < 0 || carried > body->inputs.len || body->outputs.len != carried + 1)
        return fail(err, "the body must give a condition and each carried value");
    for (int i = 0; i < node->in.len; i++)
        if (IN(i)->op == OP_STOW && (i == 0 || i > carried))
            return fail(err, "a loop takes a stowed value only to carry it");
    return is_condition(body->outputs.at[0], err) &&
           same_types("a value changes between iterations", body->inputs.at, body->outputs.at + 1, (int)carried, err) &&
           result(type, BOOL, (Shape){0});
}

static bool infer_result(const Node *node, Type *type, Error *err)
{
    int skipped = IN(0)->op == OP_WHILE;
    int64_t index = node->attrs.index;
    if ((IN(0)->op != OP_IF && !skipped) || index < 0 || index >= IN(0)->bodies[0]->outputs.len - skipped)
        return fail(err, "there is no result %" PRId64, index);
    *type = IN(0)->bodies[0]->outputs.at[index + skipped]->type;
    return true;
}

static bool infer_stow(const Node *node, Type *type, Error *err)
{
    const Attrs *a = &node->attrs;
    if (elem_bits(IN(0)->type.elem) < 8)
        return fail(err, "a value of the type %s cannot change its size in control flow", elem_name(IN(0)->type.elem));
    bool fits = a->shape.len == 1 && a->starts.len == 1 && dim_is_fixed(a->shape.at[0]) &&
                dim_min(a->starts.at[0]) >= 0 &&
                dim_min(dim_add(a->starts.at[0], count_of(IN(0)))) <= dim_max(a->shape.at[0]);
    return (fits || fail(err, "%s does not fit its room", TEXT(IN(0)))) && result(type, IN(0)->type.elem, a->shape);
}

static bool infer_fused(const Node *node, Type *type, Error *err)
{
    if (!feeds_bodies(node, 0, 1, err) || node->bodies[0]->outputs.len != 1)
        return fail(err, "a fused body has one output");
    *type = node->bodies[0]->outputs.at[0]->type;
    return true;
}

static bool (*const rules[OP_COUNT])(const Node *node, Type *type, Error *err) = {
    [OP_INPUT] = infer_leaf,
    [OP_CONSTANT] = infer_leaf,
    [OP_SPLAT] = infer_filled,
    [OP_IOTA] = infer_filled,
    [OP_DIM] = infer_size,
    [OP_SIZE] = infer_size,
    [OP_SEED] = infer_seed,
    [OP_MAP] = infer_map,
    [OP_RESHAPE] = infer_reshape,
    [OP_TRANSPOSE] = infer_transpose,
    [OP_SLICE] = infer_slice,
    [OP_BROADCAST] = infer_broadcast,
    [OP_STRETCH] = infer_stretch,
    [OP_PAD] = infer_pad,
    [OP_CONCAT] = infer_concat,
    [OP_GATHER] = infer_gather,
    [OP_SCATTER] = infer_scatter,
    [OP_UPDATE] = infer_update,
    [OP_RESAMPLE] = infer_resample,
    [OP_INTERPOLATE] = infer_interpolate,
    [OP_REDUCE] = infer_reduce,
    [OP_ARGREDUCE] = infer_argreduce,
    [OP_PREFIX] = infer_along_axis,
    [OP_SORT] = infer_sort,
    [OP_COMPACT] = infer_compact,
    [OP_SUPPRESS] = infer_suppress,
    [OP_SOFTMAX] = infer_along_axis,
    [OP_LOG_SOFTMAX] = infer_along_axis,
    [OP_NORMALIZE] = infer_normalize,
    [OP_POWER_SUMS] = infer_power_sums,
    [OP_MATMUL] = infer_matmul,
    [OP_CONV] = infer_conv,
    [OP_WEIGHT_ONLY_CONV] = infer_conv,
    [OP_COL2IM] = infer_col2im,
    [OP_POOL] = infer_pool,
    [OP_BLOCK_MATMUL] = infer_block_matmul,
    [OP_FOURIER] = infer_fourier,
    [OP_TREES] = infer_trees,
    [OP_IF] = infer_if,
    [OP_WHILE] = infer_while,
    [OP_RESULT] = infer_result,
    [OP_STOW] = infer_stow,
    [OP_FUSED] = infer_fused,
    [OP_CHAIN] = infer_fused,
};

bool infer_type(const Node *node, Type *type, Error *err)
{
    const OpInfo *info = op_info(node->op);
    if (node->in.len < info->min_operands || node->in.len > info->max_operands)
        return fail(err, "%s cannot take %d operands", info->name, node->in.len);
    EACH (const Node, operand, node->in) {
        if (op_info(operand->op)->is_control_flow && node->op != OP_RESULT)
            return fail(err, "control flow is read through its results");
        if (operand->op == OP_STOW && node->op != OP_WHILE)
            return fail(err, "only control flow reads a stowed value");
    }
    return rules[node->op](node, type, err) && check_type(type, err);
}
