/* The loops that nests are made of: over vectors, over a shape, and shared between threads. */
#include "ir/kernel/kernel.h"

int lanes_for(int64_t count, int limit)
{
    int lanes = 1;
    while (lanes < count && lanes < limit)
        lanes *= 2;
    return lanes;
}

static void strip_tail(Builder *b, Strip *strip)
{
    strip->in_loop = false;
    strip->lanes.active = (int)(strip->count % strip->lanes.count);
    strip->at = strip->lanes.active ? ix(b, strip->count - strip->lanes.active) : NULL;
}

Strip strip_open(Builder *b, StmtKind kind, int64_t count, int width)
{
    Strip strip = {.lanes = FULL(lanes_for(count, width)), .count = count, .in_loop = true};
    Expr *vector = loop_open(b, kind, "v", ix(b, 0), ix(b, count / strip.lanes.count));
    if (vector)
        strip.at = ix_times(b, vector, strip.lanes.count);
    else
        strip_tail(b, &strip);
    return strip;
}

void strip_next(Builder *b, Strip *strip)
{
    strip->at = NULL;
    if (strip->in_loop) {
        block_close(b);
        strip_tail(b, strip);
    }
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
    Ints leading = {0};
    while (k->parallel && leading.len < c->shape.len - 1 && ints_product(leading, 0, leading.len) < ENOUGH)
        ints_push(&leading, c->shape.at[leading.len]);
    Builder *b = k->b;
    Expr *i = loop_open(b, parallel_kind(k), "i", ix(b, 0), ix(b, ints_product(leading, 0, leading.len)));
    ix_unflatten(b, i, leading, c->at);
    for (int axis = 0; axis < leading.len; axis++)
        c->at[axis] = ex_let(b, c->at[axis]);
    return leading.len;
}

Cursor cursor_open(Kernel *k, Ints shape, int width)
{
    Builder *b = k->b;
    Cursor c = {.shape = shape.len ? shape : INTS(1), .depth = b->open.len};
    if (ints_contain(shape, 0))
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

Ints shape_around(Ints shape, int64_t axis)
{
    return INTS(ints_product(shape, 0, (int)axis), shape.at[axis], ints_product(shape, (int)axis + 1, shape.len));
}

Expr *index_around(Builder *b, Ints around, Expr *outer, Expr *position, Expr *inner)
{
    return ix_flatten(b, (Expr *[]){outer, position, inner}, around);
}
