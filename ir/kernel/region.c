/* Takes a node apart into its anchor, the layouts of its operands and its epilogue. */
#include "ir/kernel/kernel.h"

typedef struct Region {
    Kernel *k;
    Nodes leaves;
    Operand *operands; /* of the leaves */
    bool valid;
} Region;

bool view_layout(const Node *view, Layout *layout)
{
    Shape shape = shape_of(view->in.at[0]);
    const Attrs *a = &view->attrs;
    switch (view->op) {
    case OP_TRANSPOSE: return layout_transpose(layout, shape, a->perm);
    case OP_SLICE: return layout_slice(layout, shape, a->starts, a->strides, a->shape);
    case OP_STRETCH:
    case OP_BROADCAST: return layout_broadcast(layout, shape, a->shape);
    case OP_RESHAPE: return layout_reshape(layout, count_of(view->in.at[0]), count_of(view));
    default: return true;
    }
}

static bool is_anchor(const Node *node)
{
    return !is_view(node) && node->op != OP_MAP && node->op != OP_SPLAT && node->op != OP_INPUT;
}

const Node *anchor_of(const Node *node)
{
    if (!op_info(node->op)->is_fused)
        return node;
    EACH (const Node, part, node->bodies[0]->nodes)
        if (is_anchor(part))
            return anchor_of(part);
    return NULL;
}

static int leaf_number(const Region *r, const Node *node)
{
    for (int i = 0; i < r->leaves.len; i++)
        if (r->leaves.at[i] == node)
            return i;
    return -1;
}

static bool is_in_memory(const Region *r, const Node *node)
{
    return leaf_number(r, node) >= 0 || (is_view(node) && is_in_memory(r, node->in.at[0]));
}

static bool operand_is_fixed(const Operand *o)
{
    return type_is_fixed(&o->type) && layout_is_fixed(&o->layout);
}

static Operand operand_of(Region *r, const Node *node)
{
    int leaf = leaf_number(r, node);
    if (leaf >= 0)
        return r->operands[leaf];
    assert(is_view(node));
    Operand operand = operand_of(r, node->in.at[0]);
    operand.type = node->type;
    r->valid = r->valid && view_layout(node, &operand.layout);
    if (!operand_is_fixed(&operand)) /* only the run knows which part of a constant this is */
        operand.constant = NULL;
    return operand;
}

/* Adds the epilogue operations that give the node's value, as an operand of something with the given shape. */
static int add_to_epilogue(Region *r, const Node *node, Shape shape)
{
    Kernel *k = r->k;
    EpilogueOp op = {.kind = EPILOGUE_MAP, .node = node};
    if (is_in_memory(r, node)) {
        op = (EpilogueOp){.kind = EPILOGUE_LOAD, .node = node, .source = operand_of(r, node)};
        r->valid = r->valid && layout_broadcast(&op.source.layout, shape_of(node), shape);
    } else if (node->op == OP_RESHAPE) {
        return add_to_epilogue(r, node->in.at[0], shape_of(node->in.at[0]));
    } else if (node == k->anchor || node->op == OP_SPLAT) {
        op.kind = node == k->anchor ? EPILOGUE_ANCHOR : EPILOGUE_NUMBER;
    }
    for (int i = 0; i < k->epilogue.len; i++)
        if (k->epilogue.at[i].node == node && layout_equal(&k->epilogue.at[i].source.layout, &op.source.layout))
            return i;
    for (int i = 0; op.kind == EPILOGUE_MAP && i < node->in.len; i++)
        op.args[i] = add_to_epilogue(r, node->in.at[i], shape_of(node));
    PUSH(k->b->arena, k->epilogue, op);
    return k->epilogue.len - 1;
}

/* Moves the views at the end of the region into the result's layout, and returns what they are views of. */
static const Node *peel_result(Region *r, const Node *result)
{
    for (; is_view(result) && !is_in_memory(r, result); result = result->in.at[0])
        if (result->op == OP_TRANSPOSE)
            r->valid =
                r->valid && layout_transpose(&r->k->out.layout, shape_of(result), perm_inverse(result->attrs.perm));
    r->k->out.type = result->type;
    return result;
}

static Operand anchor_operand(Region *r, const Node *node)
{
    if (is_in_memory(r, node))
        return operand_of(r, node);
    Operand result = {.type = node->type, .layout = layout_dense(count_of(node))};
    Region before = *r;
    before.k = NEW(r->k->b->arena, Kernel);
    *before.k = (Kernel){.b = r->k->b, .out = result};
    add_to_epilogue(&before, node, shape_of(node));
    r->valid = before.valid;
    result.prologue = before.k;
    return result;
}

static Operand parameter(Builder *b, const char *name, const Node *node, const Layout *layout)
{
    return (Operand){
        .pointer = builder_param(b, POINTER, name),
        .type = node->type,
        .layout = layout ? *layout : layout_dense(count_of(node)),
        .constant = node->value.blob ? &node->value : NULL,
    };
}

static Kernel *open_region(Builder *b, const Node *node, Operand out, Operand *operands)
{
    Kernel *k = NEW(b->arena, Kernel);
    *k = (Kernel){.b = b, .out = out, .lanes = 1};
    const Graph *body = node->op == OP_FUSED ? node->bodies[0] : NULL;
    Region r = {k, body ? body->inputs : node->in, operands, .valid = true};
    if (is_anchor(node))
        k->anchor = body ? anchor_of(node) : node;
    k->in = body && k->anchor ? NEW_ARRAY(b->arena, Operand, k->anchor->in.len) : operands;
    for (int i = 0; body && k->anchor && i < k->anchor->in.len; i++)
        k->in[i] = anchor_operand(&r, k->anchor->in.at[i]);

    const Node *root = peel_result(&r, body ? body->outputs.at[0] : node);
    add_to_epilogue(&r, root, shape_of(root));
    return r.valid ? k : NULL;
}

/* Results between stages have no pointer until link_stages gives them one. */
static bool open_stages(Kernel *chain, const Graph *body)
{
    Arena *arena = chain->b->arena;
    Operand *values = NEW_ARRAY(arena, Operand, body->nodes.len);
    for (int i = 0; i < body->inputs.len; i++)
        values[body->inputs.at[i]->id] = chain->in[i];
    EACH (const Node, node, body->nodes) {
        if (node->op == OP_INPUT)
            continue;
        Operand between = {.type = node->type, .layout = layout_dense(count_of(node))};
        values[node->id] = node == body->outputs.at[0] ? chain->out : between;
        Operand *operands = NEW_ARRAY(arena, Operand, node->in.len);
        for (int i = 0; i < node->in.len; i++)
            operands[i] = values[node->in.at[i]->id];
        Kernel *stage = open_region(chain->b, node, values[node->id], operands);
        if (!stage)
            return false;
        PUSH(arena, chain->stages, stage);
    }
    return true;
}

void link_stages(Kernel *chain, int stage, Operand place)
{
    Operand *ends[] = {&chain->stages.at[stage]->out, &chain->stages.at[stage + 1]->in[0]};
    for (int i = 0; i < COUNT_OF(ends); i++) {
        ends[i]->pointer = place.pointer;
        ends[i]->ring = place.ring;
        ends[i]->origin = place.origin;
    }
}

Kernel *kernel_open(Arena *arena, const Node *node, const Layout *layouts)
{
    Builder *b = NEW(arena, Builder);
    *b = builder_new(arena, "kernel");
    Operand out = parameter(b, "out", node, layouts);
    Operand *operands = NEW_ARRAY(arena, Operand, node->in.len);
    for (int i = 0; i < node->in.len; i++)
        operands[i] = parameter(b, "in", node->in.at[i], layouts ? &layouts[i + 1] : NULL);
    Kernel *k = open_region(b, node, out, operands);
    return k && (node->op != OP_CHAIN || open_stages(k, node->bodies[0])) ? k : NULL;
}

bool kernel_reads_only_as_first(const Kernel *k, const Expr *pointer)
{
    for (int i = 1; i < k->anchor->in.len; i++)
        if (k->in[i].pointer == pointer)
            return false;
    for (int i = 0; i < k->epilogue.len; i++)
        if (k->epilogue.at[i].source.pointer == pointer)
            return false;
    return layout_is_contiguous(&k->in[0].layout) && dim_equal(k->in[0].layout.offset, 0);
}

bool kernel_is_fixed(const Kernel *k)
{
    bool is_fixed = operand_is_fixed(&k->out) && (!k->anchor || node_is_fixed(k->anchor));
    for (int i = 0; k->anchor && i < k->anchor->in.len; i++)
        is_fixed &= k->in[i].prologue ? kernel_is_fixed(k->in[i].prologue) : operand_is_fixed(&k->in[i]);
    for (int i = 0; i < k->epilogue.len; i++)
        is_fixed &= operand_is_fixed(&k->epilogue.at[i].source);
    EACH (const Kernel, stage, k->stages)
        is_fixed &= kernel_is_fixed(stage);
    return is_fixed;
}
