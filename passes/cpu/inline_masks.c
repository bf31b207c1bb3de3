/* Has attention compute its mask score by score, where the mask would otherwise be stored whole.
 *
 * A causal mask is an element-wise function of two short vectors, and a boolean one is turned into floats before it is
 * added. Either has an element for each query and key, so storing it takes memory that is quadratic in the sequence.
 * Fusion leaves it out of the scores' kernel, since all heads and often all layers share it. This pass gives each
 * attention a copy of the formula that has the shape of its scores, by moving the broadcast to the formula's operands:
 *
 *     scores + broadcast(f(a, b))  =>  scores + f(broadcast(a), broadcast(b))
 *
 * Fusion then makes f a part of the product's epilogue, which reads a and b through the views. */
#include "passes/passes.h"

/* Bounds on the operations between attention's two products, and on those of its masks. Together they stay within
 * what fuse.c takes into one kernel. */
enum { MAX_PATH = 16, MAX_INLINED = 32 };

typedef struct Inliner {
    Graph *g;
    Nodes path;           /* from the second product's operand back to the first product */
    int64_t head_scores;  /* queries times keys */
    int64_t stored_bytes; /* a mask up to this size stays in memory */
    int inlined;          /* operations so far */
    bool gave_up;
} Inliner;

/* The views through which the scores see a value, starting with the one nearest to the value. */
typedef struct Views {
    const Node *node; /* a view to repeat, or any other node to broadcast to its shape */
    const struct Views *next;
} Views;

static const Node *behind_views(const Node *x)
{
    for (int depth = 0; is_view(x) && depth < MAX_PATH; depth++)
        x = x->in.at[0];
    return x;
}

static bool is_large_formula(const Inliner *in, const Node *x)
{
    x = behind_views(x);
    return (x->op == OP_MAP || x->op == OP_SPLAT) && type_bytes(&x->type) > in->stored_bytes;
}

/* Whether the run stores a value for each score anyway, as for a bias that is gathered from a table. A formula of that
 * is better computed once for all layers. */
static bool is_stored_whole(const Inliner *in, const Node *x)
{
    x = behind_views(x);
    return x->op != OP_INPUT && x->op != OP_CONSTANT && type_max_count(&x->type) >= in->head_scores &&
           type_bytes(&x->type) > in->stored_bytes;
}

/* An operand of a formula, in the shape of the scores. */
static Node *seen_through(Inliner *in, Node *x, const Views *views)
{
    if (x->op == OP_SPLAT)
        return graph_add(in->g, OP_SPLAT, NULL, 0, &(Attrs){.elem = x->type.elem, .value = x->attrs.value});
    if (dim_equal(count_of(x), 1))
        return op_reshape(in->g, x, (Shape){0});
    for (; views; views = views->next)
        x = is_view(views->node) ? op_like(in->g, views->node, &x) : op_broadcast(in->g, x, shape_of(views->node));
    /* A view that no kernel can read through would be copied, at the full size of the scores. */
    in->gave_up |= is_stored_whole(in, x) || !view_chain_layout(x, &(Layout){0});
    return x;
}

static Node *inline_formula(Inliner *in, Node *x, const Views *views)
{
    if (in->gave_up || !is_large_formula(in, x))
        return seen_through(in, x, views);
    Views inner = {x, views};
    if (is_view(x))
        return inline_formula(in, x->in.at[0], &inner);
    in->gave_up |= ++in->inlined > MAX_INLINED;
    if (x->op == OP_SPLAT)
        return seen_through(in, x, views);
    Node *operands[3] = {0};
    for (int i = 0; i < x->in.len; i++)
        operands[i] = inline_formula(in, x->in.at[i], &inner);
    graph_inherit(in->g, x);
    return op_like(in->g, x, operands);
}

/* Extends the path from the node back to a product, by way of one softmax. `visits` bounds the search. */
static bool find_path(Inliner *in, Node *node, bool past_softmax, int *visits)
{
    if (in->path.len == MAX_PATH || --*visits < 0)
        return false;
    in->path.at[in->path.len++] = node;
    if (node->op == OP_MATMUL && past_softmax)
        return true;
    bool is_softmax = node->op == OP_SOFTMAX && !past_softmax;
    for (int i = 0; (is_softmax || node->op == OP_MAP || node->op == OP_RESHAPE) && i < node->in.len; i++)
        if (dim_equal(count_of(node->in.at[i]), count_of(node)) &&
            find_path(in, node->in.at[i], past_softmax || is_softmax, visits))
            return true;
    in->path.len--;
    return false;
}

/* Whether the node is one of the path's, or is computed from them as the test of a NaN guard is. */
static bool uses_path(const Inliner *in, const Node *node, int depth)
{
    EACH (const Node, step, in->path)
        if (step == node)
            return true;
    for (int i = 0; depth > 0 && node->op == OP_MAP && i < node->in.len; i++)
        if (uses_path(in, node->in.at[i], depth - 1))
            return true;
    return false;
}

/* A copy of the part between the products, with its masks inlined. `copies` keeps shared nodes shared. */
static Node *copy_scores(Inliner *in, Node *node, Map *copies)
{
    enum { MAX_DETOUR = 4 }; /* operations that leave the path and join it again */
    Node *copy = node->op == OP_MATMUL ? node : map_find(copies, (const void *)&node, sizeof(Node *));
    if (copy)
        return copy;
    Node *operands[3] = {0};
    for (int i = 0; i < node->in.len; i++) {
        Node *x = node->in.at[i];
        operands[i] = uses_path(in, x, MAX_DETOUR) ? copy_scores(in, x, copies) : x;
    }
    in->g->origins = node->origins;
    for (int i = 0; i < node->in.len; i++)
        if (!uses_path(in, node->in.at[i], MAX_DETOUR) && is_large_formula(in, operands[i]))
            operands[i] = inline_formula(in, operands[i], &(Views){node, NULL});
    copy = op_like(in->g, node, operands);
    *map_slot(copies, (const void *)&node, sizeof(Node *)) = copy;
    return copy;
}

static Node *inline_into_attention(Graph *g, const Node *mix, void *context)
{
    (void)context;
    Node *steps[MAX_PATH];
    Inliner in = {.g = g, .path = {.at = steps}};
    if (mix->op != OP_MATMUL || !find_path(&in, mix->in.at[0], false, &(int){MAX_PATH * MAX_PATH}))
        return NULL;
    const Node *scores = steps[in.path.len - 1];
    in.head_scores = dim_max(dim_mul(dim_of(scores, -2), dim_of(scores, -1)));
    /* The kernel holds a copy of one head's keys, so a mask of that size at most doubles its memory. */
    const Node *keys = scores->in.at[1];
    in.stored_bytes = dim_max(dim_mul(dim_of(keys, -2), dim_of(keys, -1))) * elem_size(keys->type.elem);

    Arena arena = {0};
    Node *operands[3] = {copy_scores(&in, mix->in.at[0], &(Map){.arena = &arena})};
    arena_free(&arena);
    for (int i = 1; i < mix->in.len; i++)
        operands[i] = mix->in.at[i];
    g->origins = mix->origins;
    return in.inlined && !in.gave_up ? op_like(g, mix, operands) : NULL;
}

bool inline_masks(Graph *g)
{
    return graph_rewrite(g, inline_into_attention, NULL);
}
