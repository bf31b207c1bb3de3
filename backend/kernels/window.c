/* Reading a convolution's geometry, and indexing its tensors. */
#include "backend/kernels/window.h"

static Axis read_axis(const Node *conv, int i)
{
    const Attrs *a = &conv->attrs;
    if (i < 0)
        return (Axis){1, 1, 1, 1, 1, 0};
    return (Axis){dim_of(conv->in.at[0], i + 1),
                  dim_of(conv, i + 1),
                  dim_of(conv->in.at[1], i + 1),
                  a->strides.at[i],
                  a->dilations.at[i],
                  a->before.at[i]};
}

bool window_of(const Kernel *k, Window *w)
{
    const Node *conv = defined_by(k->anchor, OP_CONV);
    int axes = conv ? conv->type.rank - 2 : 0;
    if (!conv || axes > 2 || conv->type.elem != F32 || k->in[0].type.elem != F32 || k->in[1].type.elem != F32 ||
        ints_product(conv->attrs.spread, 0, axes) > 1)
        return false;
    *w = (Window){dim_of(conv, 0),   dim_of(conv->in.at[0], -1), dim_of(conv, -1),
                  conv->attrs.group, read_axis(conv, axes - 2),  read_axis(conv, axes - 1)};
    return true;
}

Expr *axis_position(Builder *b, const Axis *axis, Expr *output, Expr *tap)
{
    return ix_madd(b, output, axis->stride, ix_madd(b, tap, axis->dilation, ix(b, -axis->before)));
}

Expr *window_input_index(Builder *b, const Window *w, Expr *image, Expr *y, Expr *x, Expr *channel)
{
    return ix_flatten(b, (Expr *[]){image, y, x, channel}, INTS(w->images, w->y.input, w->x.input, w->channels));
}

Expr *window_output_index(Builder *b, const Window *w, Expr *image, Expr *y, Expr *x, Expr *filter)
{
    return ix_flatten(b, (Expr *[]){image, y, x, filter}, INTS(w->images, w->y.output, w->x.output, w->filters));
}
