/* Reads how often a loop runs from the counters that it carries. TensorFlow writes a loop over time as
 *
 *     for (t = 0, going = true; going; going = t < length)
 *         t = t + 1
 *
 * where the length may be carried too. Every number stays small, so no int32 on the way can wrap. */
#include "frontend/extent.h"
#include "frontend/onnx/ops/loop.h"

enum { MAX_DEPTH = 8, LARGEST_COUNT = 1 << 24 };

static const Trips unknown_trips = {{NO_BOUND}, false};

/* first + i * step in iteration i, with a step of 0 or 1. */
typedef struct Counter {
    Dim first;
    int64_t step;
} Counter;

static Node *before_reshapes(Node *x)
{
    while (x->op == OP_RESHAPE)
        x = x->in.at[0];
    return x;
}

static bool is_one_index(const Node *x)
{
    return dim_equal(count_of(x), 1) && (x->type.elem == I32 || x->type.elem == I64);
}

/* Whether the one element is the same in every iteration, and follows from the sizes. */
static bool read_known(const Carried *c, Node *x, Dim *value)
{
    const Dim *known = node_dims(x);
    *value = known ? *known : DIM(0);
    return known && is_valid_outside(*value, c->outer_symbols);
}

static bool is_small(Dim value)
{
    return dim_min(value) >= -LARGEST_COUNT && dim_max(value) <= LARGEST_COUNT;
}

/* Carried value i starts known, and either stays or rises by one. */
static bool read_carried(const Carried *c, int i, Counter *counter)
{
    Node *next = before_reshapes(c->next.at[i]);
    counter->step = next != c->present.at[i];
    if (!is_one_index(next) || !is_one_index(c->initial.at[i]) || !read_known(c, c->initial.at[i], &counter->first))
        return false;
    Dim added;
    return !counter->step || (mapped_by(next, S_ADD) && before_reshapes(next->in.at[0]) == c->present.at[i] &&
                              read_known(c, next->in.at[1], &added) && dim_equal(added, 1) && is_small(counter->first));
}

static bool read_counter(const Carried *c, Node *x, int depth, Counter *counter)
{
    x = before_reshapes(x);
    *counter = (Counter){0};
    if (!is_one_index(x) || depth > MAX_DEPTH)
        return false;
    if (read_known(c, x, &counter->first))
        return true;
    for (int i = 0; i < c->next.len; i++)
        if (x == c->present.at[i])
            return read_carried(c, i, counter);
    Dim added = {0};
    if (!mapped_by(x, S_CAST) && !(mapped_by(x, S_ADD) && read_known(c, x->in.at[1], &added) && is_small(added)))
        return false;
    if (!read_counter(c, x->in.at[0], depth + 1, counter) || !is_small(counter->first))
        return false;
    counter->first = dim_add(counter->first, added);
    return true;
}

static bool is_unbounded(Trips trips)
{
    return dim_equal(trips.most, NO_BOUND);
}

static Trips fewer(Trips a, Trips b)
{
    Dim most = is_unbounded(a) ? b.most : is_unbounded(b) ? a.most : dim_smaller(a.most, b.most);
    return (Trips){most, a.is_exact && b.is_exact};
}

/* What a counter is compared with: exactly, if that follows from the sizes, and else at most. */
static Trips read_end(const Carried *c, Node *x)
{
    Counter end;
    if (read_counter(c, x, 0, &end))
        return end.step ? unknown_trips : (Trips){end.first, true};
    x = before_reshapes(x);
    for (int i = 0; i < c->next.len; i++)
        x = x == c->present.at[i] && before_reshapes(c->next.at[i]) == x ? c->initial.at[i] : x;
    return (Trips){DIM(derived_bound(x)), false};
}

/* Of a loop that starts, and goes on while the condition that its body gives holds. */
static Trips trips_by_condition(const Carried *c, Node *condition, int depth)
{
    condition = before_reshapes(condition);
    Dim holds;
    if (read_known(c, condition, &holds) && dim_is_fixed(holds))
        return (Trips){DIM(holds.constant ? NO_BOUND : 1), true};
    if (mapped_by(condition, S_AND) && depth < MAX_DEPTH) {
        Trips first = trips_by_condition(c, condition->in.at[0], depth + 1);
        return fewer(first, trips_by_condition(c, condition->in.at[1], depth + 1));
    }
    Counter rising;
    if ((!mapped_by(condition, S_LT) && !mapped_by(condition, S_LE)) ||
        !read_counter(c, condition->in.at[0], 0, &rising) || rising.step != 1)
        return unknown_trips;
    Trips end = read_end(c, condition->in.at[1]);
    if (dim_max(end.most) > LARGEST_COUNT)
        return (Trips){DIM(NO_BOUND), end.is_exact && dim_min(end.most) >= INT32_MAX};
    Dim last = dim_larger(dim_sub(dim_add(end.most, condition->attrs.scalar == S_LE), rising.first), 0);
    return (Trips){dim_add(last, 1), end.is_exact};
}

Trips trips_by_limit(const Loop *loop)
{
    if (!loop->limit)
        return (Trips){DIM(NO_BOUND), true};
    const Dim *known = node_dims(loop->limit);
    return (Trips){dim_larger(known ? *known : DIM(derived_bound(loop->limit)), 0), known != NULL};
}

Trips count_trips(const Loop *loop, const Carried *c, Node *condition)
{
    Trips trips = trips_by_limit(loop);
    if (!loop->condition)
        return trips;
    const Dim *starts = node_dims(loop->condition);
    if (starts && dim_equal(*starts, 0))
        return (Trips){DIM(0), true};
    bool never_stops =
        loop->limit && condition->is_const_expr && node_is_number(try_fold(loop->im->graph, condition, NULL), 1);
    trips = fewer(trips, trips_by_condition(c, condition, 0));
    trips.is_exact &= starts && (never_stops || is_small(trips.most));
    trips.most = starts && !is_unbounded(trips) ? dim_mul(trips.most, *starts) : trips.most;
    return trips;
}

Node *known_at_end(Graph *g, const Carried *c, int i, Trips trips)
{
    Node *first = c->initial.at[i];
    Counter counter;
    if (c->next.at[i] == c->present.at[i])
        return first;
    if (!trips.is_exact || !is_small(trips.most) || !read_carried(c, i, &counter))
        return NULL;
    return plus_size(g, first, dim_mul(trips.most, counter.step));
}
