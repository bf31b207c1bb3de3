/* What a pool does in the loops of loops.c. */
#include "backend/kernels/stencil/loops.h"

static Expr *identity(const Stencil *s, const Strip *channels)
{
    (void)channels;
    const Node *pool = s->ctx->k->anchor;
    Elem elem = elem_info(pool->type.elem)->compute;
    return ex_const(s->ctx->b, elem, scalar_identity(pool->attrs.scalar, elem));
}

static Expr *combine(const Stencil *s, Expr *total, Expr *input, Expr *weight)
{
    (void)weight;
    Builder *b = s->ctx->b;
    return scalar_binary(b, s->ctx->k->anchor->attrs.scalar, total, ex_convert(b, input, total->elem));
}

static Expr *counted_taps(Builder *b, const Axis *axis, Expr *output, bool count_pads)
{
    Expr *start = axis_position(b, axis, output, ix(b, 0));
    Expr *end = taps_before(b, start, axis->dilation, axis->kernel, dim_add(axis->input, count_pads ? axis->after : 0));
    return count_pads ? end : ex_sub(b, end, taps_before(b, start, axis->dilation, axis->kernel, 0));
}

static Expr *average(const Stencil *s, Expr *total, Expr *x)
{
    Builder *b = s->ctx->b;
    bool count_pads = s->ctx->k->anchor->attrs.count_pads;
    Expr *planes = counted_taps(b, &s->w.z, s->z, count_pads);
    Expr *rows = ex_mul(b, planes, counted_taps(b, &s->w.y, s->y, count_pads));
    Expr *count = ex_mul(b, rows, counted_taps(b, &s->w.x, x, count_pads));
    return scalar_binary(b, S_DIV, total, ex_convert(b, count, total->elem));
}

void prepare_pool(Stencil *s)
{
    s->start = identity;
    s->add = combine;
    s->finish = s->ctx->k->anchor->attrs.mean ? average : NULL;
}
