/* The loops that nests are made of: over vectors, over a shape, and shared between threads. */
#include "ir/kernel/kernel.h"

int lanes_for(int64_t count, int limit)
{
    int lanes = 1;
    while (lanes < count && lanes < limit)
        lanes *= 2;
    return lanes;
}

static void strip_rest(Builder *b, Strip *strip)
{
    Dim rest = dim_mod(strip->count, strip->lanes.count);
    strip->lanes.active = (int)min_i64(dim_max(rest), strip->lanes.count - 1);
    strip->part = dim_min(rest) == dim_max(rest) ? STRIP_FIXED_REST : STRIP_MASKED_REST;
    if (strip->part == STRIP_FIXED_REST) {
        strip->at = strip->lanes.active ? ix(b, dim_sub(strip->count, strip->lanes.active)) : NULL;
        return;
    }
    if_open(b, ex_lt(b, ix(b, 0), ix(b, rest)));
    /* Written so that the builder can see that these lanes end where the count does. */
    rest = dim_larger(rest, 1);
    Dim start = dim_sub(strip->count, rest);
    strip->at = ix_assume(b, ix(b, start), dim_add(start, 1));
    strip->lanes.actual = dim_is_fixed(rest) ? NULL : ix(b, rest);
}

Strip strip_open(Builder *b, StmtKind kind, Dim count, int width)
{
    Strip strip = {.lanes = FULL(lanes_for(dim_max(count), width)), .count = count, .part = STRIP_WHOLE_VECTORS};
    Expr *vector = loop_open(b, kind, "v", ix(b, 0), ix(b, dim_div(count, strip.lanes.count)));
    if (vector)
        strip.at = ix_times(b, vector, strip.lanes.count);
    else
        strip_rest(b, &strip);
    return strip;
}

void strip_next(Builder *b, Strip *strip)
{
    strip->at = NULL;
    if (strip->part != STRIP_FIXED_REST)
        block_close(b);
    if (strip->part == STRIP_WHOLE_VECTORS)
        strip_rest(b, strip);
}

StmtKind parallel_kind(const Kernel *k)
{
    const Builder *b = k->b;
    return k->parallel && b->open.at[b->open.len - 1] == &b->fn->body ? ST_PARALLEL : ST_FOR;
}

static void cursor_follow(Builder *b, Cursor *c)
{
    c->at[c->shape.len - 1] = c->strip.at;
    c->lanes = c->strip.lanes;
    c->index = c->strip.at ? ix_flatten(b, c->at, c->shape) : NULL;
    if (!c->index)
        loops_close(b, c->depth);
}

/* One loop over enough leading axes to give threads even shares. Returns how many it covers. */
static int open_shared_axes(Kernel *k, Cursor *c)
{
    enum { ENOUGH = 16 };
    Shape leading = {0};
    while (k->parallel && leading.len < c->shape.len - 1 && dim_min(shape_count(leading)) < ENOUGH)
        shape_push(&leading, c->shape.at[leading.len]);
    Builder *b = k->b;
    Expr *i = loop_open(b, parallel_kind(k), "i", ix(b, 0), ix(b, shape_count(leading)));
    ix_unflatten(b, i, leading, c->at);
    for (int axis = 0; axis < leading.len; axis++)
        c->at[axis] = ex_let(b, c->at[axis]);
    return leading.len;
}

Cursor cursor_open(Kernel *k, Shape shape, int width)
{
    Builder *b = k->b;
    Cursor c = {.shape = shape.len ? shape : SHAPE(1), .depth = b->open.len};
    if (ints_contain(shape_max(shape), 0))
        return c;
    int last = c.shape.len - 1;
    for (int axis = open_shared_axes(k, &c); axis < last; axis++)
        c.at[axis] = loop_open(b, ST_FOR, "i", ix(b, 0), ix(b, c.shape.at[axis]));
    c.strip = strip_open(b, parallel_kind(k), c.shape.at[last], width);
    cursor_follow(b, &c);
    return c;
}

void cursor_next(Builder *b, Cursor *cursor)
{
    strip_next(b, &cursor->strip);
    cursor_follow(b, cursor);
}

Expr *index_around(Builder *b, Shape around, Expr *outer, Expr *position, Expr *inner)
{
    return ix_flatten(b, (Expr *[]){outer, position, inner}, around);
}
