/* Operators that take parts of a tensor. */
#include "frontend/movement.h"
#include "frontend/tflite/operator.h"

/* A size of -1 means all that is left. */
static Dim size_or_rest(Dim size, Dim rest)
{
    Dim is_open = dim_sub(dim_is_less(size, 0), dim_is_less(size, -1));
    return dim_add(size, dim_mul(is_open, dim_add(rest, 1)));
}

static void import_slice(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    Shape starts = operand_positions(g, node, 1, "the start");
    Shape shape = operand_positions(g, node, 2, "the size");
    for (int axis = 0; axis < shape.len; axis++)
        shape.at[axis] = size_or_rest(shape.at[axis], dim_sub(dim_of(x, axis), starts.at[axis]));
    node->out[0] = op_slice(g, x, starts, ints_filled(x->type.rank, 1), shape);
}

/* The options of a strided slice. The masks have a bit for each entry of the operands. */
enum { FROM_EDGE, TO_EDGE, ELLIPSIS, NEW_AXIS, SHRINK, END_IS_OFFSET };

static bool masked(const TfliteNode *node, int mask, int entry)
{
    return (uint64_t)option_int(node, mask) >> entry & 1;
}

/* As in Python: a negative bound counts from the end, and one out of range stops at the edge. */
static Dim clamp_bound(Dim bound, Dim size, bool backwards)
{
    bound = dim_add(bound, dim_mul(dim_is_less(bound, 0), size));
    return dim_larger(dim_smaller(bound, dim_sub(size, backwards)), -backwards);
}

static Node *slice_entry(Graph *g, const TfliteNode *node, const Shape operands[3], int entry, Node *x, int axis)
{
    Dim size = dim_of(x, axis);
    int64_t stride = dim_fixed(operands[2].at[entry]);
    if (stride == 0) {
        fail(g->err, "a stride is 0");
        return x;
    }
    bool backwards = stride < 0;
    Dim start = backwards ? dim_sub(size, 1) : DIM(0);
    if (!masked(node, FROM_EDGE, entry))
        start = clamp_bound(operands[0].at[entry], size, backwards);
    if (masked(node, SHRINK, entry))
        return op_slice_axis(g, x, axis, start, 1, 1);
    Dim end = backwards ? DIM(-1) : size;
    if (!masked(node, TO_EDGE, entry))
        end = clamp_bound(dim_add(operands[1].at[entry], option_byte(node, END_IS_OFFSET) ? start : DIM(0)), size,
                          backwards);
    Dim distance = dim_larger(backwards ? dim_sub(start, end) : dim_sub(end, start), 0);
    return op_slice_axis(g, x, axis, dim_larger(start, 0), stride, dim_ceil_div(distance, llabs(stride)));
}

static void push_size(Graph *g, Shape *shape, Dim size)
{
    if (shape->len < MAX_RANK)
        shape_push(shape, size);
    else
        fail(g->err, "the result's rank is past the limit of %d", MAX_RANK);
}

static void import_strided_slice(Graph *g, const TfliteNode *node)
{
    static const char *const names[] = {"the start", "the end", "the stride"};
    Node *x = node->in[0];
    Shape operands[3];
    for (int i = 0; i < 3; i++)
        operands[i] = operand_positions(g, node, i + 1, names[i]);
    int entries = operands[0].len;
    if (operands[1].len != entries || operands[2].len != entries)
        fail(g->err, "the start, the end and the stride differ in length");
    int unnamed = x->type.rank; /* the axes that an ellipsis stands for */
    for (int entry = 0; entry < entries; entry++)
        unnamed -= !masked(node, ELLIPSIS, entry) && !masked(node, NEW_AXIS, entry);

    Shape shape = {0};
    int axis = 0;
    for (int entry = 0; entry < entries && !g->err->failed; entry++) {
        if (masked(node, ELLIPSIS, entry)) {
            for (; unnamed > 0; unnamed--)
                push_size(g, &shape, dim_of(x, axis++));
        } else if (masked(node, NEW_AXIS, entry)) {
            push_size(g, &shape, DIM(1));
        } else {
            x = slice_entry(g, node, operands, entry, x, axis++);
            if (!masked(node, SHRINK, entry))
                push_size(g, &shape, dim_of(x, axis - 1));
        }
    }
    while (axis < x->type.rank)
        push_size(g, &shape, dim_of(x, axis++));
    node->out[0] = op_reshape(g, x, shape);
}

static void import_split(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[1];
    int axis = checked_axis(g, operand_int(g, node, 0, "the axis"), x->type.rank);
    Dim size = dim_div(dim_of(x, axis), node->outputs.len);
    if (!require_multiple(g, dim_of(x, axis), node->outputs.len))
        fail(g->err, "an axis of %s does not split into %d equal parts", dim_text(dim_of(x, axis)).text,
             node->outputs.len);
    for (int i = 0; i < node->outputs.len; i++)
        node->out[i] = op_slice_axis(g, x, axis, dim_mul(size, i), 1, size);
}

/* One of the sizes may be -1, for what the others leave. */
static void import_split_sizes(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    int axis = checked_axis(g, operand_int(g, node, 2, "the axis"), x->type.rank);
    const Dim *sizes = operand_dims(g, node, 1, node->outputs.len, "the list of sizes");
    if (!sizes || fixed_count(node->in[1]) != node->outputs.len) {
        fail(g->err, "it needs a size for each of its %d outputs", node->outputs.len);
        return;
    }
    Dim rest = dim_of(x, axis);
    for (int i = 0; i < node->outputs.len; i++)
        rest = dim_sub(rest, dim_larger(sizes[i], 0));
    Dim *list = NEW_ARRAY(g->arena, Dim, node->outputs.len);
    for (int i = 0; i < node->outputs.len; i++)
        list[i] = dim_equal(sizes[i], -1) ? rest : sizes[i];
    Nodes parts = split_into(g, x, axis, list, node->outputs.len);
    for (int i = 0; i < parts.len; i++)
        node->out[i] = parts.at[i];
}

static void import_unpack(Graph *g, const TfliteNode *node)
{
    enum { AXIS = 1 };
    Node *x = node->in[0];
    int axis = checked_axis(g, option_int(node, AXIS), x->type.rank);
    if (!require_equal(g, dim_of(x, axis), node->outputs.len))
        fail(g->err, "it has %d outputs for an axis of %s", node->outputs.len, dim_text(dim_of(x, axis)).text);
    for (int i = 0; i < node->outputs.len; i++)
        node->out[i] = remove_axes(g, op_slice_axis(g, x, axis, i, 1, 1), INTS(axis));
}

static void import_reverse(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    Ints axes = operand_ints(g, node, 1, "the list of axes");
    for (int i = 0; i < axes.len; i++)
        x = reverse_axis(g, x, checked_axis(g, axes.at[i], x->type.rank));
    node->out[0] = x;
}

const TfliteOp tflite_slice_ops[] = {
    {.name = "SLICE", .inputs = {3, 3}, .import = import_slice},
    {.name = "STRIDED_SLICE", .options = 32, .inputs = {4, 4}, .import = import_strided_slice},
    {.name = "SPLIT", .inputs = {2, 2}, .splits = true, .import = import_split},
    {.name = "SPLIT_V", .inputs = {3, 3}, .splits = true, .import = import_split_sizes},
    {.name = "UNPACK", .options = 64, .inputs = {1, 1}, .splits = true, .import = import_unpack},
    {.name = "REVERSE_V2", .inputs = {2, 2}, .import = import_reverse},
    {0},
};
