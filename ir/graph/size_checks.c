/* What happens where two sizes meet that cannot be proved to fit.
 *
 * The graph gets a condition for the run to check, and a reshape then writes one size as the other. So every primitive
 * sees sizes that agree in form, and generates the same loops as for sizes that were equal from the start. */
#include "ir/graph/update.h"
#include "ir/graph/window.h"

static bool is_known_at_most(const Graph *g, Dim a, Dim b)
{
    if (dim_at_most(a, b))
        return true;
    Dim slack = dim_sub(b, a);
    for (; g; g = g->parent)
        for (int i = 0; i < g->checks.len; i++)
            if (g->checks.at[i].terms == slack.terms && g->checks.at[i].constant <= slack.constant)
                return true;
    return false;
}

bool is_known_equal(const Graph *g, Dim a, Dim b)
{
    return is_known_at_most(g, a, b) && is_known_at_most(g, b, a);
}

bool require_dim_at_most(Graph *g, Dim a, Dim b)
{
    if (is_known_at_most(g, a, b))
        return true;
    Dim slack = dim_sub(b, a);
    if (dim_max(slack) < 0)
        return false;
    PUSH(g->arena, g->checks, slack);
    return true;
}

bool require_dims_equal(Graph *g, Dim a, Dim b)
{
    return dim_equal(a, b) || (!dims_never_equal(a, b) && require_at_most(g, a, b) && require_at_most(g, b, a));
}

bool require_multiple(Graph *g, Dim size, int64_t factor)
{
    return require_at_most(g, dim_mod(size, factor), 0);
}

Dim require_not_negative(Graph *g, Dim size)
{
    return require_at_most(g, 0, size) ? dim_larger(size, 0) : size;
}

bool only_renames(const Graph *g, const Node *reshape)
{
    const Node *x = defined_by(reshape, OP_RESHAPE) ? reshape->in.at[0] : NULL;
    bool renames = x && x->type.rank == reshape->type.rank;
    for (int axis = 0; renames && axis < x->type.rank; axis++)
        renames = is_known_equal(g, dim_of(reshape, axis), dim_of(x, axis));
    return renames;
}

/* If the sizes can never be equal, x stays as it is, and the type rule of its user words the error. */
Node *op_assume_size(Graph *g, Node *x, int axis, Dim size)
{
    Shape shape = shape_of(x);
    axis += axis < 0 ? shape.len : 0;
    if (axis < 0 || axis >= shape.len || !require_equal(g, shape.at[axis], size))
        return x;
    shape.at[axis] = size;
    return op_reshape(g, x, shape);
}

static bool may_be_one(Dim size)
{
    return !dims_never_equal(size, DIM(1));
}

static Dim distance(Dim a, Dim b)
{
    return dim_larger(dim_sub(a, b), dim_sub(b, a));
}

bool require_broadcasts(Graph *g, Dim size, Dim wanted)
{
    if (dim_equal(size, 1) || dim_equal(size, wanted))
        return true;
    if (!may_be_one(size) || dim_equal(wanted, 1))
        return require_equal(g, size, wanted);
    return require_at_most(g, dim_smaller(distance(size, DIM(1)), distance(size, wanted)), 0);
}

/* A size that came of broadcasting another, of which only the run knows whether it is 1. */
typedef struct Join {
    Dim result, part;
} Join;

static bool is_joined_from(const Graph *g, Dim result, Dim part)
{
    for (const Graph *scope = g; scope; scope = scope->parent)
        for (int i = 0; i < scope->joins.len; i++) {
            Join join = scope->joins.at[i];
            if (dim_equal(join.result, result) && (dim_equal(join.part, part) || is_joined_from(g, join.part, part)))
                return true;
        }
    return false;
}

Dim size_among(Graph *g, Dim size, Shape shape)
{
    for (int axis = 0; axis < shape.len; axis++)
        if (dim_equal(size, shape.at[axis]))
            return size;
    for (int axis = 0; axis < shape.len && !dim_is_fixed(size); axis++) {
        Dim other = shape.at[axis];
        if (is_known_equal(g, size, other) ||
            ((is_joined_from(g, other, size) || is_joined_from(g, size, other)) && require_equal(g, size, other)))
            return other;
    }
    return size;
}

static Dim common_size(Graph *g, Dim a, Dim b)
{
    if (dim_equal(a, b) || dim_equal(a, 1) || dim_equal(b, 1))
        return dim_equal(a, 1) ? b : a;
    if (dim_is_fixed(b) || (may_be_one(a) && !may_be_one(b)))
        return b;
    if (!may_be_one(a) || is_known_equal(g, a, b))
        return a;
    if (is_joined_from(g, a, b) || is_joined_from(g, b, a))
        return is_joined_from(g, a, b) ? a : b;
    /* The larger, except that 0 and 1 give 0. */
    Dim result = dim_mul(dim_larger(a, b), dim_smaller(dim_smaller(a, b), 1));
    if (is_known_equal(g, result, a) || is_known_equal(g, result, b))
        return is_known_equal(g, result, a) ? a : b;
    const Dim parts[] = {a, b};
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (!is_joined_from(g, result, parts[i]) && !is_joined_from(g, parts[i], result))
            PUSH(g->arena, g->joins, (Join){result, parts[i]});
    return result;
}

Shape common_shape(Graph *g, Shape a, Shape b)
{
    Shape result = shape_filled((int)max_i64(a.len, b.len), 1);
    for (int i = 1; i <= result.len; i++) {
        Dim x = i <= a.len ? a.at[a.len - i] : DIM(1);
        Dim y = i <= b.len ? b.at[b.len - i] : DIM(1);
        if (dims_never_equal(x, y) && !may_be_one(x) && !may_be_one(y))
            fail(g->err, "the shapes %s and %s do not broadcast", shape_text(a).text, shape_text(b).text);
        result.at[result.len - i] = common_size(g, x, y);
    }
    return result;
}

/* Gives x the sizes of the shape on all its axes but those of the fixed size 1, and the last `spared`. */
static Node *stretch_to(Graph *g, Node *x, Shape shape, int spared)
{
    Shape stretched = shape_of(x);
    for (int axis = stretched.len - 1 - spared, from = shape.len - 1 - spared; axis >= 0 && from >= 0; axis--, from--) {
        Dim size = stretched.at[axis];
        Dim wanted = shape.at[from];
        if (dim_equal(size, 1) || dim_equal(size, wanted))
            continue;
        if (!may_be_one(size) || dim_equal(wanted, 1) || is_known_equal(g, size, wanted))
            x = op_assume_size(g, x, axis, wanted);
        stretched.at[axis] = may_be_one(size) ? wanted : dim_of(x, axis);
    }
    return shape_equal(stretched, shape_of(x)) ? x : graph_add(g, OP_STRETCH, &x, 1, &(Attrs){.shape = stretched});
}

static void broadcast_operands(Graph *g, Node *node, int count, int spared)
{
    Shape shape = {0};
    for (int i = 0; i < count; i++) {
        Shape own = shape_of(node->in.at[i]);
        for (int axis = (int)max_i64(own.len - spared, 0); axis < own.len; axis++)
            own.at[axis] = DIM(1);
        shape = common_shape(g, shape, own);
    }
    for (int i = 0; i < count; i++)
        node->in.at[i] = stretch_to(g, node->in.at[i], shape, spared);
}

/* Of two sizes that must be equal, a fixed one is kept, since kernels do more with it. */
static Dim preferred(Dim first, Dim second)
{
    return dim_is_fixed(second) && !dim_is_fixed(first) ? second : first;
}

static void reconcile_matmul(Graph *g, Node *node)
{
    Node **in = node->in.at;
    Dim k = preferred(dim_of(in[0], -1), dim_of(in[1], -2));
    in[0] = op_assume_size(g, in[0], -1, k);
    in[1] = op_assume_size(g, in[1], -2, k);
    if (node->in.len > 2) {
        in[1] = op_assume_size(g, in[1], -1, preferred(dim_of(in[1], -1), dim_of(in[2], 0)));
        in[2] = op_assume_size(g, in[2], 0, dim_of(in[1], -1));
    }
    broadcast_operands(g, node, 2, 2);
}

static void reconcile_concat(Graph *g, Node *node)
{
    for (int axis = 0; axis < node->in.at[0]->type.rank; axis++) {
        Dim size = dim_of(node->in.at[0], axis);
        EACH (const Node, part, node->in)
            size = preferred(size, dim_of(part, axis));
        for (int i = 0; axis != node->attrs.axis && i < node->in.len; i++)
            node->in.at[i] = op_assume_size(g, node->in.at[i], axis, size);
    }
}

/* The updates have the shape of x, with that of the indices in place of the axis. */
static void reconcile_scatter(Graph *g, Node *node)
{
    Node **in = node->in.at;
    int64_t first = node->attrs.axis;
    int rank = in[1]->type.rank;
    for (int axis = 0; first >= 0 && axis < in[2]->type.rank; axis++) {
        bool is_index = axis >= first && axis < first + rank;
        Dim size = is_index ? dim_of(in[1], axis - first) : dim_of(in[0], axis < first ? axis : axis - rank + 1);
        in[2] = op_assume_size(g, in[2], axis, size);
    }
}

/* An empty slice may start anywhere. */
static void require_within(Graph *g, Dim position, Dim size, Dim taken)
{
    const Dim slacks[] = {position, dim_sub(dim_sub(size, 1), position)};
    for (int i = 0; i < COUNT_OF(slacks); i++)
        if (!dim_at_most(0, slacks[i]))
            require_at_most(g, 0, dim_mul(slacks[i], dim_smaller(taken, 1)));
}

static void check_slice(Graph *g, const Node *node)
{
    const Attrs *a = &node->attrs;
    for (int i = 0; i < a->shape.len && i < a->starts.len && i < a->strides.len; i++) {
        Dim size = dim_of(node->in.at[0], i);
        Dim end = dim_add(a->starts.at[i], dim_mul(a->shape.at[i], a->strides.at[i]));
        if (a->strides.at[i] == 1 && dim_at_most(0, a->starts.at[i]) && dim_at_most(end, size))
            continue;
        require_within(g, a->starts.at[i], size, a->shape.at[i]);
        require_within(g, dim_sub(end, a->strides.at[i]), size, a->shape.at[i]);
    }
}

static void check_stretch(Graph *g, const Node *node)
{
    for (int axis = 0; axis < node->attrs.shape.len; axis++) {
        if (!require_broadcasts(g, dim_of(node->in.at[0], axis), node->attrs.shape.at[axis]))
            fail(g->err, "%s does not broadcast to the shape %s", type_text(&node->in.at[0]->type).text,
                 shape_text(node->attrs.shape).text);
    }
}

static void check_window(Graph *g, const Node *layer)
{
    Attrs window;
    if (layer_attrs(layer, &window, &(Error){0}))
        for (int axis = 0; axis < window.kernel.len; axis++)
            require_at_most(g, 0, window_room(&window, axis, dim_of(layer->in.at[0], axis + 1)));
}

void reconcile_sizes(Graph *g, Node *node)
{
    const OpInfo *info = op_info(node->op);
    if (node->in.len < info->min_operands || node->in.len > info->max_operands || node_is_fixed(node))
        return;
    Shape *shape = &node->attrs.shape;
    for (int i = 0; node->op != OP_DIM && node->op != OP_SIZE && i < shape->len; i++)
        shape->at[i] = require_not_negative(g, shape->at[i]);
    Node **in = node->in.at;
    switch (node->op) {
    case OP_MAP: broadcast_operands(g, node, node->in.len, 0); break;
    case OP_BROADCAST: in[0] = stretch_to(g, in[0], *shape, 0); break;
    case OP_RESHAPE: require_equal(g, count_of(in[0]), shape_count(*shape)); break;
    case OP_STRETCH: check_stretch(g, node); break;
    case OP_STOW: require_at_most(g, dim_add(node->attrs.starts.at[0], count_of(in[0])), shape->at[0]); break;
    case OP_SLICE: check_slice(g, node); break;
    case OP_ARGREDUCE: require_at_most(g, 1, dim_of(in[0], node->attrs.axis)); break;
    case OP_INTERPOLATE: require_at_most(g, 1, shape_product(shape_of(in[0]), 2, in[0]->type.rank - 1)); break;
    case OP_COL2IM: return; /* its window need not fit */
    case OP_MATMUL: reconcile_matmul(g, node); break;
    case OP_CONCAT: reconcile_concat(g, node); break;
    case OP_UPDATE: reconcile_update(g, node); break;
    case OP_SCATTER: reconcile_scatter(g, node); break;
    case OP_CONV:
    case OP_WEIGHT_ONLY_CONV:
        in[0] = op_assume_size(g, in[0], -1, dim_mul(dim_of(in[1], -1), node->attrs.group));
        break;
    default: break;
    }
    if (info->has_window)
        check_window(g, node);
}
