/* Decides which layers run on integers, and which tensors are stored as int8.
 *
 * Every rounding costs accuracy, so a tensor is rounded only where that buys something: an integer layer reads it, or
 * it lies in memory on the way from one such layer to another. What stays inside a kernel, such as a sum before its
 * activation or its residual, stays exact; so does everything after the last layer. */
#include "passes/quant/plan.h"

#include "passes/passes.h"

static NodePlan *plan_of(const Plan *plan, const Node *node)
{
    return &plan->nodes[node->id];
}

/* The axis of a reshape's or a transpose's operand that becomes this one, or -1. */
static int axis_before(const Node *view, int axis)
{
    if (axis < 0 || view->op == OP_TRANSPOSE)
        return axis < 0 ? -1 : (int)view->attrs.perm.at[axis];
    Shape shape = shape_of(view->in.at[0]);
    Dim inner = shape_product(shape_of(view), axis + 1, view->type.rank);
    for (int i = shape.len - 1; i >= 0; i--)
        if (dim_equal(shape.at[i], dim_of(view, axis)) && dim_equal(shape_product(shape, i + 1, shape.len), inner))
            return i;
    return -1;
}

/* Finds what the passes have made of an imported node: its replacement, and what that only reorders. */
static void attach(const Plan *plan, const Node *node, const Statistics *statistics)
{
    bool has_means =
        statistics->axis < node->type.rank && dim_equal(statistics->channels, dim_of(node, statistics->axis));
    int axis = has_means ? statistics->axis : -1;
    while (node) {
        while (node->replacement)
            node = node->replacement;
        if (!node->is_dead) {
            plan_of(plan, node)->statistics = statistics;
            if (axis >= 0 && axis == node->type.rank - 1)
                plan_of(plan, node)->means = statistics->means;
        }
        bool reorders = op_info(node->op)->only_reorders;
        axis = reorders ? axis_before(node, axis) : -1;
        node = reorders ? node->in.at[0] : NULL;
    }
}

/* Whether each of its values is zero or one of its first operand's. */
static bool only_picks(const Node *node)
{
    return is_view(node) || (node->op == OP_POOL && node->attrs.scalar == S_MAX) ||
           (node->op == OP_PAD && node->attrs.value.f == 0);
}

/* Notes the one tensor that a map depends on. An activation, however many operations it takes, has one. */
static void find_source(const Plan *plan, const Node *node)
{
    const Node *source = NULL;
    bool is_alone = node->op == OP_MAP;
    EACH (const Node, operand, node->in) {
        if (operand->is_const_expr)
            continue;
        source = source ? source : plan_of(plan, operand)->source;
        is_alone &= plan_of(plan, operand)->source == source && dim_equal(count_of(operand), count_of(node));
    }
    plan_of(plan, node)->source = source && is_alone ? source : node;
}

static bool continues_chain(const Plan *plan, const Node *node)
{
    return plan_of(plan, node)->source != node;
}

/* Whether 8-bit operands serve it well. They do not serve a softmax, or the statistics of a normalisation. */
static bool takes_bytes(const Plan *plan, const Node *node)
{
    switch (node->op) {
    case OP_MAP: return continues_chain(plan, node) || node->attrs.scalar == S_ADD || node->attrs.scalar == S_MUL;
    case OP_REDUCE: return node->attrs.mean && !ints_contain(node->attrs.axes, node->type.rank - 1);
    case OP_POOL:
    case OP_CONCAT:
    case OP_RESAMPLE:
    case OP_GATHER: return true;
    default: return only_picks(node);
    }
}

static void plan_forward(const Plan *plan, const Node *node)
{
    NodePlan *p = plan_of(plan, node);
    find_source(plan, node);
    if (node->is_const_expr)
        return;
    if (!p->statistics && node->type.elem == F32 && only_picks(node))
        p->statistics = plan_of(plan, node->in.at[0])->statistics;
    if (!p->is_kept && (node->op == OP_CONV || node->op == OP_MATMUL))
        quantize_weights(plan, node);
    p->is_integer = p->weights && plan_of(plan, node->in.at[0])->statistics;
    p->is_narrow = !p->is_kept && takes_bytes(plan, node);
    EACH (const Node, operand, node->in)
        p->is_narrow &= operand->is_const_expr || plan_of(plan, operand)->is_narrow;
    p->is_narrow |= p->is_integer || (node->op == OP_INPUT && p->statistics && plan->options->convert_placeholders);
}

/* Whether a layer's kernel can go on to compute this map of its result: the map's other operands are ready by then. */
static bool fuses_into(const Plan *plan, const Node *operand, const Node *map)
{
    const Node *layer = plan_of(plan, operand)->source;
    bool fuses = map->op == OP_MAP && plan_of(plan, layer)->is_integer && dim_equal(count_of(operand), count_of(map));
    EACH (const Node, other, map->in)
        fuses &= other->is_const_expr || plan_of(plan, other)->source->id <= layer->id;
    return fuses && operand->uses == 1;
}

static void plan_backward(const Plan *plan, const Node *node)
{
    NodePlan *p = plan_of(plan, node);
    p->is_stored = p->is_narrow && p->feeds_layer && p->is_boundary && p->statistics;
    EACH (const Node, operand, node->in) {
        NodePlan *before = plan_of(plan, operand);
        if (p->is_integer || (p->is_narrow && p->feeds_layer)) {
            before->feeds_layer = true;
            before->is_boundary |= !continues_chain(plan, node) && !fuses_into(plan, operand, node);
        }
    }
}

/* What only picks among stored values keeps their grid, and so needs no second rounding. */
static void calibrate(const Plan *plan, const Node *node)
{
    NodePlan *p = plan_of(plan, node);
    if (p->quantization.scale != 0)
        return;
    if (only_picks(node) && plan_of(plan, node->in.at[0])->is_stored)
        p->quantization = plan_of(plan, node->in.at[0])->quantization;
    else
        p->quantization = choose_quantization(p->statistics, plan->options->calibration);
}

/* The caller's own values, such as the best score, are never clipped. */
static bool convert_placeholder(const Plan *plan, const Node *node, const char *name)
{
    NodePlan *p = plan_of(plan, node);
    if (node->type.elem != F32 || node->is_const_expr)
        return true;
    if (!p->statistics) {
        fail(plan->graph->err, "the profile has no finite range for '%s', so it cannot become int8", name);
        return fail_note(plan->graph->err, "leave out -convert-placeholders");
    }
    p->is_stored = true;
    p->quantization = choose_quantization(p->statistics, CALIBRATE_MIN_MAX);
    return true;
}

static bool convert_placeholders(const Plan *plan)
{
    const Graph *g = plan->graph;
    EACH (const Node, input, g->inputs)
        convert_placeholder(plan, input, input->name);
    for (int i = 0; i < g->outputs.len; i++)
        convert_placeholder(plan, g->outputs.at[i], g->output_names.at[i]);
    return !g->err->failed;
}

static bool decide(const Plan *plan)
{
    const Graph *g = plan->graph;
    EACH (const Node, node, g->nodes)
        plan_forward(plan, node);
    for (int i = g->nodes.len - 1; i >= 0; i--)
        plan_backward(plan, g->nodes.at[i]);
    if (plan->options->convert_placeholders && !convert_placeholders(plan))
        return false;
    EACH (const Node, node, g->nodes) {
        if (plan_of(plan, node)->is_integer) {
            calibrate(plan, node->in.at[0]);
            correct_bias(plan, node);
        }
        if (plan_of(plan, node)->is_stored)
            calibrate(plan, node);
    }
    return true;
}

Plan *plan_quantization(Graph *g, ProfiledNodes profiled, const QuantizeOptions *options)
{
    /* This folds BatchNorm into the layers, and takes the transposes out from between them. */
    clean_up_graph(g, &(PassOptions){0});
    if (g->err->failed)
        return NULL;
    Plan *plan = NEW(g->arena, Plan);
    *plan = (Plan){g, options, NEW_ARRAY(g->arena, NodePlan, g->nodes.len)};
    for (int i = 0; i < profiled.len; i++)
        attach(plan, profiled.at[i].node, profiled.at[i].statistics);
    mark_kept_nodes(plan);
    return decide(plan) ? plan : NULL;
}
