/* Runs the first layers of a network on one sample at a time, where a whole batch of their results would overflow the
 * caches. The later layers, whose weights outweigh their results, still take the batch at once.
 *
 *     for i in batch:  exits[i] = layers(inputs[i])
 *     rest(exits) */
#include "ir/graph/counted_loop.h"
#include "ir/graph/sizes.h"
#include "passes/passes.h"

/* A layer is crowded if it reads and writes this many times the second cache. The loop must move many times what it
 * copies in and out. */
enum { CROWDED_CACHES = 8, MIN_GAIN = 8 };

typedef struct Member {
    Node *node;
    bool is_apart;  /* it has a part for each sample along its first axis, which depends on that sample alone */
    bool is_needed; /* by the loop */
    int inner_uses;
    Node *part; /* in the loop's body */
    int result; /* of the loop, if anything else uses the node; or 0 */
} Member;

typedef struct Split {
    Graph *g;
    const Machine *machine;
    Dim batch;
    Member *members; /* by node id */
    int end;         /* the loop takes the nodes before this that are apart */
    Node *loop;
} Split;

static bool is_layer(const Node *node)
{
    return op_info(node->op)->is_layer;
}

/* Whether an index on the first axis of the result reads only the same index of the operand, or all of a constant. */
static bool lines_up(const Node *node, int operand)
{
    const Node *x = node->in.at[operand];
    bool has_axis = x->type.rank == node->type.rank;
    if (node->op == OP_MAP || (node->op == OP_MATMUL && (node->type.rank > 2 || operand == 0)))
        return x->is_const_expr ? !has_axis || dim_equal(dim_of(x, 0), 1)
                                : has_axis && dim_equal(dim_of(x, 0), dim_of(node, 0));
    return x->is_const_expr == (operand > 0 && node->op != OP_CONCAT);
}

static bool keeps_first_axis(const Node *node)
{
    const Attrs *a = &node->attrs;
    switch (node->op) {
    case OP_MAP:
    case OP_RESHAPE:
    case OP_MATMUL:
    case OP_CONV:
    case OP_WEIGHT_ONLY_CONV:
    case OP_POWER_SUMS:
    case OP_POOL: return true;
    case OP_TRANSPOSE: return a->perm.at[0] == 0;
    case OP_SLICE: return a->strides.at[0] == 1 && dim_equal(dim_of(node, 0), dim_of(node->in.at[0], 0));
    case OP_BROADCAST: return node->in.at[0]->type.rank == node->type.rank && !dim_equal(dim_of(node->in.at[0], 0), 1);
    case OP_PAD: return a->pads_begin.at[0] == 0 && a->pads_end.at[0] == 0;
    case OP_CONCAT:
    case OP_GATHER:
    case OP_RESAMPLE:
    case OP_LOG_SOFTMAX:
    case OP_SOFTMAX: return a->axis > 0;
    case OP_REDUCE: return a->axes.at[0] > 0;
    case OP_NORMALIZE: return node->type.rank > 1;
    default: return false;
    }
}

/* The loop takes the place of its first result, where the data may not have decided a size yet. */
static bool waits_for_data(const Node *node)
{
    bool waits = dim_depends_on_data(count_of(node));
    for (int axis = 0; axis < node->attrs.starts.len; axis++)
        waits |= dim_depends_on_data(node->attrs.starts.at[axis]);
    return waits;
}

static bool is_apart(const Split *s, const Node *node)
{
    if (node->is_const_expr || node->type.rank == 0 || !dim_is_multiple(dim_of(node, 0), s->batch, NULL) ||
        elem_bits(node->type.elem) < 8 || waits_for_data(node))
        return false;
    for (int i = 0; i < node->in.len; i++)
        if (!(node->in.at[i]->is_const_expr || s->members[node->in.at[i]->id].is_apart) || !lines_up(node, i))
            return false;
    return node->op == OP_INPUT || keeps_first_axis(node);
}

static int64_t typical_bytes(const Node *node)
{
    return dim_typical(type_actual_bytes(&node->type));
}

static int64_t layer_traffic(const Node *layer)
{
    return sat_add(typical_bytes(layer->in.at[0]), typical_bytes(layer));
}

/* The loop reads the weights once for each sample, so they must be small beside a sample's traffic. */
static bool is_crowded(const Split *s, const Node *layer)
{
    int64_t traffic = layer_traffic(layer);
    return traffic >= CROWDED_CACHES * s->machine->l2_bytes && layer->in.at[1]->is_const_expr &&
           type_bytes(&layer->in.at[1]->type) <= 2 * (traffic / dim_typical(s->batch));
}

/* The loop ends before the first layer after the last crowded one, which so keeps its epilogue. */
static void find_end(Split *s)
{
    bool is_open = false;
    EACH (Node, node, s->g->nodes) {
        bool apart = is_apart(s, node);
        s->members[node->id] = (Member){node, apart};
        is_open = is_layer(node) && apart ? is_crowded(s, node) : is_open;
        s->end = is_open ? node->id + 1 : s->end;
    }
}

static bool is_inside(const Split *s, const Node *node)
{
    return node->id < s->end && s->members[node->id].is_apart && node->op != OP_INPUT;
}

/* Marks what the loop needs and what it gives, and returns whether it pays. */
static bool mark_loop_members(Split *s)
{
    int64_t moved = 0;
    int64_t copied = 0;
    int results = 0;
    for (int id = s->end - 1; id >= 0; id--) {
        Member *m = &s->members[id];
        bool inside = is_inside(s, m->node);
        m->is_needed |= inside;
        m->result = inside && m->inner_uses < m->node->uses ? ++results : 0;
        for (int i = 0; m->is_needed && i < m->node->in.len; i++) {
            s->members[m->node->in.at[i]->id].is_needed = true;
            s->members[m->node->in.at[i]->id].inner_uses++;
        }
        if (inside && is_layer(m->node))
            moved = sat_add(moved, layer_traffic(m->node));
        if (m->result || (m->is_needed && m->node->op == OP_INPUT))
            copied = sat_add(copied, typical_bytes(m->node));
    }
    return results > 0 && moved / MIN_GAIN >= copied;
}

static Shape part_shape(const Split *s, const Node *node)
{
    Shape shape = shape_of(node);
    shape.at[0] = dim_div(shape.at[0], s->batch);
    return shape;
}

static Shape by_sample(const Split *s, const Node *node)
{
    return SHAPE(s->batch, shape_count(part_shape(s, node)));
}

/* Constants are copied too, so that the body's kernels see their weights as the model's would. */
static Node *build_part(const Split *s, Graph *body, Node *node, Node *sample)
{
    body->origins = node->origins;
    if (node->op == OP_CONSTANT)
        return graph_constant(body, node->name, node->value);
    if (node->op == OP_INPUT) {
        Node *row = op_gather(body, op_reshape(body, node, by_sample(s, node)), sample, 0);
        return op_reshape(body, row, part_shape(s, node));
    }
    Nodes in = {0};
    EACH (const Node, operand, node->in)
        PUSH(body->arena, in, s->members[operand->id].part);
    Attrs attrs = node->attrs;
    if (!node->is_const_expr && attrs.shape.len)
        attrs.shape = part_shape(s, node);
    return node_annotate(graph_add(body, node->op, in.at, in.len, &attrs), node->quantization);
}

/* The loop carries each result, with a row for every sample. */
static Node *build_loop(Split *s)
{
    Graph *g = s->g;
    Nodes initial = {0};
    for (Member *m = s->members + s->end; m-- > s->members;)
        if (m->result)
            PUSH(g->arena, initial, op_splat(g, m->node->type.elem, by_sample(s, m->node), 0));
    CountedLoop loop = counted_loop_open(g, op_dim(g, s->batch), false, initial.at, initial.len);
    Graph *body = loop.body;
    for (Member *m = s->members; m < s->members + s->end; m++)
        m->part = m->is_needed ? build_part(s, body, m->node, loop.index) : NULL;
    for (Member *m = s->members + s->end; m-- > s->members && !g->err->failed;) {
        if (!m->result)
            continue;
        body->origins = m->node->origins;
        Node *row = op_reshape(body, m->part, SHAPE(count_of(m->part)));
        loop.state[m->result - 1] = op_scatter(body, loop.state[m->result - 1], loop.index, row, 0, S_NONE);
    }
    body->origins = (Origins){0};
    counted_loop_close(&loop);
    return loop.control;
}

static Node *take_from_loop(Graph *g, const Node *node, void *context)
{
    Split *s = context;
    if (g != s->g || !is_inside(s, node) || !s->members[node->id].result)
        return NULL;
    s->loop = s->loop ? s->loop : build_loop(s);
    return op_reshape(g, op_result(g, s->loop, s->members[node->id].result), shape_of(node));
}

bool split_batch(Graph *g, const Machine *machine)
{
    graph_remove_dead(g);
    const Node *first = g->inputs.len ? g->inputs.at[0] : NULL;
    /* The loop takes the place of its first result, so the inputs must all come before that. */
    if (!first || first->type.rank < 2 || dim_typical(dim_of(first, 0)) < 2 ||
        g->inputs.at[g->inputs.len - 1]->id >= g->inputs.len)
        return false;
    Arena arena = {0};
    Split s = {g, machine, dim_of(first, 0), NEW_ARRAY(&arena, Member, g->nodes.len)};
    find_end(&s);
    bool changed = mark_loop_members(&s) && graph_rewrite(g, take_from_loop, &s);
    arena_free(&arena);
    return changed;
}
