/* Computes constant expressions while compiling, by interpreting their plain loop nests. */
#include "ir/graph/ops.h"
#include "ir/kernel/kernel.h"

/* The cost of walking a statement is spread over this many elements. */
enum { FOLD_LANES = MAX_LANES };

static bool run_nest(const Node *node, const Tensor *result, Error *err)
{
    Arena arena = {0};
    Scalar *args = NEW_ARRAY(&arena, Scalar, node->in.len + 1);
    args[0].pointer = result->blob->data;
    for (int i = 0; i < node->in.len; i++)
        args[i + 1].pointer = node->in.at[i]->value.blob->data;
    if (op_info(node->op)->updates_operand)
        memcpy(args[0].pointer, args[1].pointer, result->blob->size);

    Kernel *k = kernel_open(&arena, node, NULL);
    k->lanes = FOLD_LANES;
    nest_generate(k);
    int status = interpret(builder_finish(k->b), args, node->graph->fold_budget);
    arena_free(&arena);
    if (status == INTERPRET_OVER_BUDGET)
        return fail(err, "folding constants is past the limit of %" PRId64 " steps", MAX_FOLD_WORK);
    return status == STATUS_OK || fail(err, "an index is out of range");
}

/* Packed elements as a byte each. With `sign` the top bit of an element, they are sign-extended; with 0, not. */
static void unpack(unsigned char *to, const Tensor *from, unsigned sign)
{
    int bits = elem_bits(from->type.elem);
    for (int64_t i = 0, count = type_fixed_count(&from->type); i < count; i++) {
        unsigned field = from->blob->data[i * bits / 8] >> (i * bits % 8) & ((1U << bits) - 1);
        to[i] = (unsigned char)((field ^ sign) - sign);
    }
}

/* Natively, since this is what happens to weights. */
static void copy_view(const Layout *layout, const Tensor *to, const Tensor *from)
{
    assert(from->blob);
    int bits = elem_bits(from->type.elem);
    if (bits >= 8) {
        layout_copy(layout, (size_t)elem_size(from->type.elem), to->blob->data, from->blob->data);
        return;
    }
    int64_t count = type_fixed_count(&to->type);
    unsigned char *before = heap_alloc((size_t)type_fixed_count(&from->type));
    unsigned char *after = heap_alloc((size_t)count);
    unpack(before, from, 0);
    layout_copy(layout, 1, after, before);
    for (int64_t i = 0; i < count; i++)
        to->blob->data[i * bits / 8] |= (unsigned char)(after[i] << (i * bits % 8));
    free(before);
    free(after);
}

static bool compute(Node *node, Error *err)
{
    int64_t allowed = 0;
    EACH (const Node, operand, node->in)
        allowed = sat_add(allowed, 4 * type_bytes(&operand->type));
    if (type_bytes(&node->type) > max_i64(allowed, MAX_FOLD_BYTES))
        return fail(err, "the constant %s is past the limit of %" PRId64 " bytes for folding",
                    type_text(&node->type).text, MAX_FOLD_BYTES);

    const Node *x = node->in.len ? node->in.at[0] : node;
    Tensor result =
        node->op == OP_RESHAPE ? (Tensor){node->type, x->value.blob} : tensor_new(node->graph->arena, node->type);
    blob_retain(result.blob);
    Layout layout = layout_dense(fixed_count(x));
    if (is_view(node) && node->op != OP_RESHAPE && view_layout(node, &layout)) {
        copy_view(&layout, &result, &x->value);
    } else if (node->op != OP_RESHAPE && !run_nest(node, &result, err)) {
        blob_release(result.blob);
        return false;
    }
    node->value = result;
    return true;
}

const Tensor *node_evaluate(Node *node, Error *err)
{
    assert(node->is_const_expr);
    Arena arena = {0};
    Nodes pending = {0};
    PUSH(&arena, pending, node);
    while (pending.len) {
        int depth = pending.len;
        Node *top = pending.at[depth - 1];
        for (int i = 0; !top->value.blob && i < top->in.len; i++)
            if (!top->in.at[i]->value.blob)
                PUSH(&arena, pending, top->in.at[i]);
        if (pending.len > depth)
            continue;
        if (!top->value.blob && !compute(top, err))
            break;
        pending.len--;
    }
    arena_free(&arena);
    return node->value.blob ? &node->value : NULL;
}

Node *try_fold(Graph *g, Node *node, const char *name)
{
    if (!node->is_const_expr || g->err->failed || (node->op == OP_CONSTANT && (!name || name == node->name)))
        return node;
    const Tensor *value = node_evaluate(node, &(Error){0});
    return value ? graph_constant(g, name ? name : node->name, *value) : node;
}

Node *node_outside(const Node *input)
{
    const Graph *g = input->graph;
    int first = g->inputs.len - g->captured.len;
    for (int i = 0; i < g->captured.len; i++)
        if (g->inputs.at[first + i] == input)
            return g->captured.at[i];
    return NULL;
}

const Node *node_find_input(const Node *node)
{
    while (node && !node->is_const_expr) {
        const Node *next = node->op == OP_INPUT ? node_outside(node) : NULL;
        if (node->op == OP_INPUT && !next)
            return node;
        for (int i = node->in.len - 1; i >= 0; i--)
            next = node->in.at[i]->is_const_expr || node->in.at[i]->size_values ? next : node->in.at[i];
        node = next;
    }
    return NULL;
}

Tensor tensor_cast(Arena *arena, const Tensor *tensor, Elem elem)
{
    if (tensor->type.elem == elem)
        return *tensor;
    Graph unlimited = {.arena = arena};
    Node source = {.op = OP_CONSTANT, .type = tensor->type, .value = *tensor};
    Node *in = &source;
    Node cast = {
        .op = OP_MAP, .type = tensor->type, .in = {&in, 1, 1}, .attrs = {.scalar = S_CAST}, .graph = &unlimited};
    cast.type.elem = elem;
    Tensor result = tensor_new(arena, cast.type);
    Elem from = tensor->type.elem;
    if (is_integer(from) && elem_bits(from) < 8 && is_byte(elem))
        unpack(result.blob->data, tensor, is_signed(from) ? 1U << (elem_bits(from) - 1) : 0);
    else if (fixed_count(&cast))
        run_nest(&cast, &result, &(Error){0});
    return result;
}

Tensor tensor_widen(Arena *arena, const Tensor *tensor)
{
    return tensor_cast(arena, tensor, elem_info(tensor->type.elem)->compute);
}
