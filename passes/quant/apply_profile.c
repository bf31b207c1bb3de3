/* Builds the graph that a plan of quantisation leads to. */
#include "ir/quant/convert_ops.h"

#include "passes/quant/plan.h"

static Node *quantized(Graph *g, Node *x, Quantization q)
{
    Node *scale = op_number(g, F32, q.scale);
    return op_quantize(g, x, scale, op_number(g, I8, q.zero_point));
}

static Node *dequantized(Graph *g, Node *bytes, Quantization q)
{
    Node *scale = op_number(g, F32, q.scale);
    return op_dequantize(g, bytes, scale, op_number(g, I8, q.zero_point));
}

Node *copied_value(const Plan *plan, const Copy *copy, const Node *node)
{
    return plan->nodes[node->id].is_stored ? copy->rounded[node->id] : copy->exact[node->id];
}

static Node *copy_operation(Graph *g, const Node *node, Nodes in);

/* What is inside control flow has no profile, and is copied as it is. */
static Graph *copy_body(Graph *parent, const Graph *source)
{
    Graph *g = graph_new_body(parent);
    g->checks = (Dims){source->checks.at, source->checks.len, source->checks.len};
    Node **copies = NEW_ARRAY(g->arena, Node *, source->nodes.len);
    EACH (const Node, input, source->inputs)
        copies[input->id] = graph_input(g, input->name, input->type);
    EACH (const Node, node, source->nodes) {
        Nodes in = {0};
        EACH (const Node, operand, node->in)
            PUSH(g->arena, in, copies[operand->id]);
        g->origins = node->origins;
        if (node->op != OP_INPUT)
            copies[node->id] = copy_operation(g, node, in);
    }
    for (int i = 0; i < source->outputs.len; i++)
        graph_output(g, source->output_names.at[i], copies[source->outputs.at[i]->id]);
    return g;
}

static Node *copy_operation(Graph *g, const Node *node, Nodes in)
{
    if (node->op == OP_CONSTANT)
        return graph_constant(g, node->name, node->value);
    Graph *bodies[2] = {0};
    for (int i = 0; i < COUNT_OF(bodies) && node->bodies[i]; i++)
        bodies[i] = copy_body(g, node->bodies[i]);
    return graph_add_bodies(g, node->op, in, &node->attrs, bodies[0], bodies[1]);
}

static Node *copy_layer(Graph *g, const Node *layer, const NodePlan *p, Nodes in)
{
    assert(in.len >= 2);
    const char *name = layer->in.at[1]->name ? layer->in.at[1]->name : "weights";
    Node *values = graph_constant(g, name, p->weights->values);
    Node *scales = graph_constant(g, arena_printf(g->arena, "%s_scales", name), p->weights->scales);
    Node *operands[] = {in.at[0], op_dequantize(g, values, scales, op_number(g, I8, 0)), in.len > 2 ? in.at[2] : NULL};
    if (p->is_integer)
        operands[2] = graph_constant(g, operands[2] ? operands[2]->name : "bias", p->bias);
    return graph_add(g, layer->op, operands, operands[2] ? 3 : 2, &layer->attrs);
}

/* An isolated copy starts afresh from the float values wherever a kernel reads memory. */
static Node *copy_operand(Graph *g, const Plan *plan, const Copy *copy, const Copy *restart, const Node *node, int i)
{
    const Node *operand = node->in.at[i];
    const NodePlan *p = &plan->nodes[operand->id];
    bool rounds = p->is_stored || (i == 0 && plan->nodes[node->id].is_integer);
    if (!restart || (!rounds && node->op == OP_MAP))
        return rounds ? copy->rounded[operand->id] : copy->exact[operand->id];
    Node *x = restart->exact[operand->id];
    return rounds ? dequantized(g, quantized(g, x, p->quantization), p->quantization) : x;
}

static Node *copy_input(Graph *g, const Node *node, const NodePlan *p, CopyKind kind)
{
    if (kind == COPY_FLOAT || !p->is_stored)
        return node_annotate(graph_input(g, node->name, node->type), node->quantization);
    return dequantized(g, graph_input(g, node->name, type_new(I8, shape_of(node))), p->quantization);
}

static Node *copy_node(Graph *g, const Plan *plan, const Copy *copy, CopyKind kind, const Copy *floats,
                       const Node *node)
{
    const NodePlan *p = &plan->nodes[node->id];
    /* A symbol is defined once, so where copies share a graph, the float one decides the sizes. */
    if (floats && (node->op == OP_INPUT || node->op == OP_SIZE || node->is_const_expr))
        return floats->exact[node->id];
    if (node->op == OP_INPUT)
        return copy_input(g, node, p, kind);
    Nodes in = {0};
    for (int i = 0; i < node->in.len; i++)
        PUSH(g->arena, in,
             kind == COPY_FLOAT ? copy->exact[node->in.at[i]->id]
                                : copy_operand(g, plan, copy, kind == COPY_ISOLATED ? floats : NULL, node, i));
    if (kind != COPY_FLOAT && p->weights && !node->is_const_expr)
        return copy_layer(g, node, p, in);
    return copy_operation(g, node, in);
}

Copy copy_graph(Graph *g, const Plan *plan, CopyKind kind, const Copy *floats)
{
    Nodes nodes = plan->graph->nodes;
    if (!floats) {
        g->sizes = plan->graph->sizes;
        g->checks = plan->graph->checks;
    }
    Copy copy = {NEW_ARRAY(g->arena, Node *, nodes.len), NEW_ARRAY(g->arena, Node *, nodes.len)};
    EACH (const Node, node, nodes) {
        Quantization q = plan->nodes[node->id].quantization;
        g->origins = node->origins;
        Node *x = copy.exact[node->id] = copy.rounded[node->id] = copy_node(g, plan, &copy, kind, floats, node);
        bool is_int8_input = node->op == OP_INPUT && x->op != OP_INPUT;
        if (kind != COPY_FLOAT && q.scale != 0 && !is_int8_input)
            copy.rounded[node->id] = dequantized(g, quantized(g, x, q), q);
    }
    return copy;
}

static void add_outputs(Graph *g, const Plan *plan, const Copy *copy)
{
    const Graph *source = plan->graph;
    for (int i = 0; i < source->outputs.len; i++) {
        const Node *output = source->outputs.at[i];
        Node *value = copied_value(plan, copy, output);
        bool converts = plan->options->convert_placeholders && plan->nodes[output->id].is_stored;
        graph_output(g, source->output_names.at[i], converts ? value->in.at[0] : value);
        g->output_labels.at[i] = source->output_labels.at[i];
        if (!converts)
            g->output_quantizations.at[i] = source->output_quantizations.at[i];
    }
}

/* So that the float weights go as soon as the new graph has no use for them. */
static void release_graph(Graph *g)
{
    EACH (Node, output, g->outputs)
        output->uses--;
    g->outputs.len = 0;
    graph_remove_dead(g);
}

static bool has_quantized_layer(const Plan *plan)
{
    for (int i = 0; i < plan->graph->nodes.len; i++)
        if (plan->nodes[i].weights)
            return true;
    return false;
}

Graph *apply_profile(Graph *floats, ProfiledNodes profiled, const QuantizeOptions *options)
{
    const Plan *plan = plan_quantization(floats, profiled, options);
    if (!plan)
        return NULL;
    Graph *g = graph_new(plan->graph->arena, plan->graph->err);
    if (!has_quantized_layer(plan) && !plan->options->kept.len && !plan->options->convert_placeholders) {
        fail(g->err, "there is nothing to quantise: it has no convolution or product with float32 weights");
        fail_note(g->err, "leave out -load-profile");
        return NULL;
    }
    Copy copy = copy_graph(g, plan, COPY_QUANTIZED, NULL);
    if (g->err->failed)
        return NULL;
    add_outputs(g, plan, &copy);
    release_graph(plan->graph);
    return g;
}
