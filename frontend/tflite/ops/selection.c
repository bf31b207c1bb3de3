/* Operators that choose elements and boxes by their values. */
#include "frontend/selection.h"

#include <math.h>

#include "frontend/formulas.h"
#include "frontend/tflite/operator.h"
#include "ir/graph/counted_loop.h"

static void import_where(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    node->out[0] = coordinates_of(g, nonzero_positions(g, node->import, x), shape_of(x), 1);
}

static void import_unique(Graph *g, const TfliteNode *node)
{
    if (!require_outputs(g, node, 2) || !require_rank(g, node->in[0], 1))
        return;
    Distinct d = find_distinct(g, node->import, node->in[0], false);
    node->out[0] = d.values;
    node->out[1] = op_cast(g, d.inverse, node->outputs.at[1]->type.elem == I64 ? I64 : I32);
}

/* The operands of NON_MAX_SUPPRESSION_V4, and those of V5 with its last. */
enum { BOXES, SCORES, LIMIT, IOU_THRESHOLD, SCORE_THRESHOLD, SIGMA, OPERANDS };

/* Lists of `limit` entries, which are 0 past the count. */
typedef struct Kept {
    Node *positions, *scores, *count;
} Kept;

/* The float just below one from 0 to 1. What is above that is at least the first. */
static Node *next_below(Graph *g, Node *x)
{
    Node *below = op_bitcast(g, shifted(g, op_bitcast(g, x, I32), -1), F32);
    return op_select(g, op_binary(g, S_LT, op_number(g, F32, 0), x), below, op_number(g, F32, -1));
}

static Kept suppress_hard(Graph *g, Node *const *in, Dim limit)
{
    Node *scores = op_with_rank(g, in[SCORES], 3);
    Node *operands[SUPPRESS_OPERANDS] = {scores, op_binary(g, S_LT, in[SCORE_THRESHOLD], scores)};
    operands[SUPPRESS_BOXES] = op_with_rank(g, in[BOXES], 3);
    operands[SUPPRESS_THRESHOLD] = next_below(g, in[IOU_THRESHOLD]);
    operands[SUPPRESS_LIMIT] = op_dim(g, limit);
    Node *list = first_entries(g, op_suppress(g, operands), limit);
    Node *is_kept = op_binary(g, S_LE, op_number(g, I32, 0), list);
    Kept kept = {op_max(g, list, op_number(g, I32, 0)), entries_at(g, in[SCORES], list)};
    kept.count = op_reduce(g, S_ADD, op_cast(g, is_kept, I32), INTS(0));
    return kept;
}

/* [count, 1], from corners of [count, 2]. A box whose corners have crossed has none. */
static Node *areas_of(Graph *g, Node *low, Node *high)
{
    return op_reduce(g, S_MUL, op_max(g, op_sub(g, high, low), op_number(g, F32, 0)), INTS(1));
}

static Node *overlaps_with(Graph *g, Node *boxes, Node *position)
{
    Node *low = op_slice_axis(g, boxes, 1, 0, 1, 2);
    Node *high = op_slice_axis(g, boxes, 1, 2, 1, 2);
    Node *areas = areas_of(g, low, high);
    Node *shared_low = op_max(g, low, op_gather(g, low, position, 0));
    Node *shared = areas_of(g, shared_low, op_min(g, high, op_gather(g, high, position, 0)));
    Node *ratio = op_div(g, shared, op_sub(g, op_add(g, areas, op_gather(g, areas, position, 0)), shared));
    Node *zero = op_number(g, F32, 0);
    return remove_axis(g, op_select(g, op_binary(g, S_LT, zero, shared), ratio, zero), 1);
}

/* Soft-NMS (Bodla and others, 2017): each box that is kept also lowers the scores of those that it overlaps. */
static Kept suppress_softly(Graph *g, Node *const *in, Dim limit)
{
    enum { LEFT, POSITIONS, KEPT_SCORES, COUNT, CARRIED };
    Node *gone = op_number(g, F32, -INFINITY);
    Node *zero = op_number(g, F32, 0);
    Node *rate = op_div(g, op_number(g, F32, -0.5), in[SIGMA]);
    rate = op_select(g, op_binary(g, S_LT, zero, in[SIGMA]), rate, zero);
    Node *initial[CARRIED] = {in[SCORES], op_splat(g, I32, SHAPE(limit), 0)};
    initial[KEPT_SCORES] = op_splat(g, F32, SHAPE(limit), 0);
    initial[COUNT] = op_number(g, I32, 0);
    CountedLoop loop =
        counted_loop_open(g, op_dim(g, dim_smaller(limit, count_of(in[SCORES]))), false, initial, CARRIED);
    Graph *body = loop.body;
    Node **state = loop.state;
    Node *left = op_select(body, op_binary(body, S_LT, in[SCORE_THRESHOLD], state[LEFT]), state[LEFT], gone);
    Node *best = remove_axis(body, op_argreduce(body, S_MAX, left, 0), 0);
    Node *score = op_gather(body, left, best, 0);
    Node *is_kept = op_binary(body, S_LT, gone, score);
    Node *position = op_select(body, is_kept, op_cast(body, best, I32), op_number(body, I32, 0));
    state[POSITIONS] = op_scatter(body, state[POSITIONS], loop.index, position, 0, S_NONE);
    state[KEPT_SCORES] =
        op_scatter(body, state[KEPT_SCORES], loop.index, op_select(body, is_kept, score, zero), 0, S_NONE);
    state[COUNT] = op_add(body, state[COUNT], op_cast(body, is_kept, I32));
    Node *overlaps = overlaps_with(body, in[BOXES], best);
    left = op_mul(body, left, op_unary(body, S_EXP, op_mul(body, op_mul(body, rate, overlaps), overlaps)));
    left = op_select(body, op_binary(body, S_LT, overlaps, in[IOU_THRESHOLD]), left, gone);
    state[LEFT] = op_scatter(body, left, best, gone, 0, S_NONE);
    counted_loop_close(&loop);
    Node *count = op_clamp(g, state[COUNT], op_number(g, I32, 0), op_dim_as(g, I32, limit)); /* to show its bounds */
    return (Kept){state[POSITIONS], state[KEPT_SCORES], count};
}

static void import_suppression(Graph *g, const TfliteNode *node)
{
    bool gives_scores = node->inputs.len == OPERANDS;
    if (!require_outputs(g, node, 2 + gives_scores) || !require_rank(g, node->in[SCORES], 1))
        return;
    if (node->in[BOXES]->type.elem != F32 || node->in[SCORES]->type.elem != F32) {
        fail(g->err, "its boxes and scores must be float32");
        return;
    }
    Node *in[OPERANDS] = {[SCORES] = node->in[SCORES]};
    in[BOXES] = ordered_corners(g, op_reshape(g, node->in[BOXES], SHAPE(count_of(in[SCORES]), 4)));
    for (int i = LIMIT; i < node->inputs.len; i++)
        in[i] = op_reshape(g, node->in[i], (Ints){0});
    Dim limit = require_dim(g, node->import, in[LIMIT], 0, LIMITS(0, NO_BOUND), "max_output_size");
    bool is_soft = gives_scores && !is_filled_with(in[SIGMA], 0);
    Kept kept = (is_soft ? suppress_softly : suppress_hard)(g, in, limit);
    node->out[0] = kept.positions;
    node->out[1] = kept.scores;
    node->out[1 + gives_scores] = op_reshape(g, kept.count, (Ints){0});
}

const TfliteOp tflite_selection_ops[] = {
    {.name = "WHERE", .inputs = {1, 1}, .import = import_where},
    {.name = "UNIQUE", .inputs = {1, 1}, .splits = true, .import = import_unique},
    {.name = "NON_MAX_SUPPRESSION_V4",
     .inputs = {5, 5},
     .splits = true,
     .import = import_suppression,
     .limit = "only float32"},
    {.name = "NON_MAX_SUPPRESSION_V5",
     .inputs = {6, 6},
     .splits = true,
     .import = import_suppression,
     .limit = "only float32"},
    {0},
};
