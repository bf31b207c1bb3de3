/* Merges nodes that compute the same value. */
#include "ir/support/text.h"
#include "passes/passes.h"

/* Larger constants are the same only if they share their memory, which spares reading all the weights. */
enum { MAX_COMPARED_BYTES = 128 };

static Node *find_equal(Graph *g, const Node *node, void *seen)
{
    if (node->bodies[0])
        return NULL;
    Capture key;
    FILE *out = capture_begin(&key);
    fprintf(out, "%p %s %s", (void *)g, node_op_name(node), elem_name(node->type.elem));
    const Shape shapes[] = {shape_of(node), node->attrs.starts}; /* by identity, since their text is not all of them */
    for (int i = 0; i < COUNT_OF(shapes); i++)
        for (int axis = 0; axis < shapes[i].len; axis++)
            fprintf(out, " %p%+" PRId64, (void *)shapes[i].at[axis].terms, shapes[i].at[axis].constant);
    if (node->op == OP_DIM)
        fprintf(out, " %p", (void *)node->attrs.shape.at[0].terms);
    EACH (const Node, operand, node->in)
        fprintf(out, " %p", (const void *)operand);
    print_attrs(out, node);
    if (node->op == OP_CONSTANT && type_bytes(&node->type) <= MAX_COMPARED_BYTES)
        fwrite(node->value.blob->data, 1, (size_t)type_bytes(&node->type), out);
    else if (node->op == OP_CONSTANT)
        fprintf(out, " %p", (void *)node->value.blob->data);

    Arena arena = {0};
    const char *text = capture_end(&key, &arena);
    void **first = map_slot(seen, text, key.size);
    arena_free(&arena);
    if (!*first)
        *first = (Node *)node;
    return *first;
}

bool merge_duplicates(Graph *g)
{
    Arena arena = {0};
    bool changed = graph_rewrite(g, find_equal, &(Map){.arena = &arena});
    arena_free(&arena);
    return changed;
}
