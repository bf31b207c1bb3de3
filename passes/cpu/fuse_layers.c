/* Joins kernels into chains, whose large results in between never go to memory whole; see ir/kernel/kernel.h.
 *
 * Because each stage keeps its own epilogue, attention is found however its scales, masks and guards are spelled. */
#include "ir/graph/window.h"
#include "passes/passes.h"

enum {
    MAX_STAGES = 3,
    MIN_WIDTH = 14, /* of a line buffer's rows: a GEMM sees one row at a time, which should fill its tallest tile */
};

typedef struct Search {
    const Machine *machine;
    int stages; /* of the chains to find */
} Search;

static bool may_be_stage(const Node *node)
{
    const Node *anchor = node && !node->is_const_expr && !is_chain(node) ? anchor_of(node) : NULL;
    if (!anchor || !anchor->in.len || type_max_count(&anchor->in.at[0]->type) == 0)
        return false;
    Elem elem = anchor->in.at[0]->type.elem;
    if (anchor->op == OP_SOFTMAX || anchor->op == OP_MATMUL)
        return is_float(elem) && elem_bits(elem) >= 8; /* a row must start at a whole byte */
    if (anchor->op == OP_REDUCE)
        return is_float(elem);
    return (anchor->op == OP_CONV || anchor->op == OP_POOL) && elem == F32 && layer_has_fixed_channels(anchor);
}

/* The kernel that can be the stage before this one, or NULL. Its whole result must be the first operand of this one's
 * anchor, in the order in which it is computed, and nothing else may read it. */
static Node *feeder(const Node *node)
{
    if (!may_be_stage(node))
        return NULL;
    Arena arena = {0};
    const Kernel *k = kernel_open(&arena, node, NULL);
    Node *found = NULL;
    for (int i = 0; i < node->in.len; i++) {
        Node *operand = node->in.at[i];
        const Expr *pointer = k->b->fn->params.at[i + 1];
        if (pointer == k->in[0].pointer && operand->uses == 1 && may_be_stage(operand) &&
            kernel_reads_only_as_first(k, pointer) && dim_equal(count_of(operand), type_count(&k->in[0].type)) &&
            layout_is_contiguous(&kernel_open(&arena, operand, NULL)->out.layout))
            found = operand;
    }
    arena_free(&arena);
    return found;
}

static const Node *anchored_by(const Node *node, Op op)
{
    return node ? defined_by(anchor_of(node), op) : NULL;
}

static bool is_attention(Node *const *stages, int count)
{
    const Node *softmax = anchored_by(stages[1], OP_SOFTMAX);
    return count == 3 && anchored_by(stages[0], OP_MATMUL) && anchored_by(stages[2], OP_MATMUL) && softmax &&
           softmax->attrs.axis == softmax->type.rank - 1;
}

static bool is_stencil(const Node *node)
{
    const Node *conv = anchored_by(node, OP_CONV);
    const Node *layer = conv ? conv : anchored_by(node, OP_POOL);
    return layer && layer->type.rank == 4 && dim_typical(dim_of(layer, 2)) >= MIN_WIDTH &&
           layer->attrs.dilations.at[0] == 1 && (!conv || conv_is_depthwise(conv));
}

/* A chain reads its weights again for each row, so they must stay in the second cache, if there is one. */
static bool stays_in_cache(const Node *weights, const Machine *machine)
{
    return !has_l2_cache(machine) || type_bytes(&weights->type) <= machine->l2_bytes / 4;
}

/* Whether a convolution can run row by row beside a stencil. A chain cannot use Winograd, so it takes only those that
 * would not either: pointwise ones, and those of an image's few channels. The stage after the stencil sees one row at
 * a time, and so must be pointwise. */
static bool is_light_conv(const Node *node, bool pointwise_only, const Machine *machine)
{
    const Node *conv = anchored_by(node, OP_CONV);
    if (!conv || conv->type.rank != 4 || conv->attrs.group != 1 || !stays_in_cache(conv->in.at[1], machine))
        return false;
    return conv_is_pointwise(conv) || (!pointwise_only && fixed_dim(conv->in.at[1], -1) <= FEW_CHANNELS);
}

/* Whether the stages are a stencil with a light convolution on one side or both; see kernels/fused/line_buffer.c.
 * Rows are passed on only if a whole result would overflow the second cache. */
static bool suits_line_buffer(Node *const *stages, int count, const Machine *machine)
{
    int middle = count == 3 || !is_stencil(stages[0]);
    int64_t largest = 0;
    for (int i = 0; i < count; i++) {
        if (i == middle ? !is_stencil(stages[i]) : !is_light_conv(stages[i], i > middle, machine))
            return false;
        if (i > 0 && !type_equal(&anchor_of(stages[i - 1])->type, &anchor_of(stages[i])->in.at[0]->type))
            return false;
        largest = max_i64(largest, i + 1 < count ? dim_typical(type_actual_bytes(&stages[i]->type)) : 0);
    }
    return largest >= machine->l2_bytes;
}

/* Whether the stages are a product and a reduction of it; see kernels/fused/reduced_product.c. That pays if the product
 * would overflow the second cache. Each run of rows reads the weights anew, so it is long or they stay in cache. */
static bool suits_reduced_product(Node *const *stages, int count, const Machine *machine)
{
    enum { FILLS_A_TILE = 8, REPAYS_A_FETCH = 96 };
    const Node *layer = anchor_of(stages[0]);
    Shape around;
    if (count != 2 || !reduces_rows_or_columns(anchor_of(stages[1]), layer, &around))
        return false;
    const Node *weights = layer->in.at[1];
    bool are_shared = layer->op == OP_CONV || dim_equal(shape_product(shape_of(weights), 0, weights->type.rank - 2), 1);
    bool has_runs = !dim_equal(around.at[0], 1) && !dim_equal(around.at[2], 1);
    bool rereads = has_runs && are_shared && !stays_in_cache(weights, machine);
    return dim_typical(around.at[1]) >= (rereads ? REPAYS_A_FETCH : FILLS_A_TILE) &&
           dim_typical(type_actual_bytes(&stages[0]->type)) >= machine->l2_bytes;
}

static Node *build_chain(Graph *g, Node *const *stages, int count)
{
    Graph *body = graph_new_fused_body(g);
    Nodes operands = {0};
    Node *previous = NULL;
    for (int i = 0; i < count; i++) {
        Nodes in = {0};
        EACH (Node, operand, stages[i]->in) {
            bool is_passed = i > 0 && operand == stages[i - 1];
            PUSH(g->arena, in, is_passed ? previous : graph_input(body, NULL, operand->type));
            if (!is_passed)
                PUSH(g->arena, operands, operand);
        }
        body->origins = stages[i]->origins;
        previous = graph_add_bodies(body, stages[i]->op, in, &stages[i]->attrs, stages[i]->bodies[0], NULL);
        graph_inherit(g, stages[count - 1 - i]);
    }
    graph_output(body, NULL, previous);
    return graph_add_bodies(g, OP_FUSED, operands, &(Attrs){.count = count}, body, NULL);
}

/* The chain of the wanted length that ends at the node, or NULL. */
static Node *end_chain(Graph *g, const Node *node, void *context)
{
    const Search *search = context;
    int count = search->stages;
    Node *stages[MAX_STAGES] = {0};
    stages[count - 1] = (Node *)node;
    for (int i = count - 2; i >= 0; i--)
        stages[i] = feeder(stages[i + 1]);
    bool is_worth = stages[0] && (is_attention(stages, count) || suits_line_buffer(stages, count, search->machine) ||
                                  suits_reduced_product(stages, count, search->machine));
    return is_worth ? build_chain(g, stages, count) : NULL;
}

bool chain_kernels(Graph *g, const Machine *machine)
{
    bool changed = false;
    for (int count = MAX_STAGES; count >= 2; count--)
        changed |= graph_rewrite(g, end_chain, &(Search){machine, count});
    return changed;
}
