/* Reads how often a loop runs from the counters that it carries. TensorFlow writes a loop over time as
 *
 *     for (t = 0, going = true; going; going = t < length)
 *         t = t + 1
 *
 * where the length may be carried too. Every number stays small, so no int32 on the way can wrap. */
#include "frontend/onnx/importer.h"

enum { MAX_DEPTH = 8, LARGEST_COUNT = 1 << 24 };

/* first + i * step in iteration i, with a step of 0 or 1. */
typedef struct Counter {
    int64_t first, step;
} Counter;

static Node *before_reshapes(Node *x)
{
    while (x->op == OP_RESHAPE)
        x = x->in.at[0];
    return x;
}

static bool is_one_index(const Node *x)
{
    return fixed_count(x) == 1 && (x->type.elem == I32 || x->type.elem == I64);
}

static bool read_known(Node *x, int64_t *value)
{
    const Tensor *known = x->is_const_expr ? node_evaluate(x, &(Error){0}) : NULL;
    *value = known ? tensor_get(known, 0).i : 0;
    return known != NULL;
}

static bool is_small(int64_t value)
{
    return value >= -LARGEST_COUNT && value <= LARGEST_COUNT;
}

/* Carried value i starts known, and either stays or rises by one. */
static bool read_carried(const Carried *c, int i, Counter *counter)
{
    Node *next = before_reshapes(c->next.at[i]);
    counter->step = 0;
    if (!is_one_index(next) || !read_known(c->initial.at[i], &counter->first))
        return false;
    if (next == c->present.at[i])
        return true;
    return mapped_by(next, S_ADD) && before_reshapes(next->in.at[0]) == c->present.at[i] &&
           read_known(next->in.at[1], &counter->step) && counter->step == 1 && is_small(counter->first);
}

static bool read_counter(const Carried *c, Node *x, int depth, Counter *counter)
{
    x = before_reshapes(x);
    *counter = (Counter){0};
    if (!is_one_index(x) || depth > MAX_DEPTH)
        return false;
    if (x->is_const_expr)
        return read_known(x, &counter->first);
    for (int i = 0; i < c->next.len; i++)
        if (x == c->present.at[i])
            return read_carried(c, i, counter);
    int64_t added = 0;
    if (!mapped_by(x, S_CAST) && !(mapped_by(x, S_ADD) && read_known(x->in.at[1], &added) && is_small(added)))
        return false;
    if (!read_counter(c, x->in.at[0], depth + 1, counter) || !is_small(counter->first))
        return false;
    counter->first += added;
    return true;
}

/* The first iteration whose condition is false; negative if that is not known. */
static int64_t first_false(const Carried *c, Node *condition, int depth)
{
    condition = before_reshapes(condition);
    int64_t holds = 0;
    if (read_known(condition, &holds))
        return holds ? INT64_MAX : 0;
    if (mapped_by(condition, S_AND) && depth < MAX_DEPTH)
        return min_i64(first_false(c, condition->in.at[0], depth + 1), first_false(c, condition->in.at[1], depth + 1));
    Counter rising;
    Counter bound;
    if ((!mapped_by(condition, S_LT) && !mapped_by(condition, S_LE)) ||
        !read_counter(c, condition->in.at[0], 0, &rising) || !read_counter(c, condition->in.at[1], 0, &bound) ||
        rising.step != 1 || bound.step != 0)
        return -1;
    return max_i64(sat_add(bound.first, (condition->attrs.scalar == S_LE) - rising.first), 0);
}

int64_t count_iterations(const Carried *c, Node *condition, int64_t limit)
{
    int64_t last = first_false(c, condition, 0);
    int64_t count = min_i64(sat_add(last, 1), limit);
    return last >= 0 && is_small(count) ? count : -1;
}

Node *known_at_end(Graph *g, const Carried *c, int i, int64_t count)
{
    Node *first = c->initial.at[i];
    Counter counter;
    if (c->next.at[i] == c->present.at[i])
        return first;
    if (count < 0 || !is_small(count) || !read_carried(c, i, &counter))
        return NULL;
    return op_add(g, first, scalar_like(g, first, (double)(count * counter.step)));
}
