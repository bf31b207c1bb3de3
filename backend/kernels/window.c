/* Which kernels have a window, and where its taps fall. */
#include "backend/kernels/window.h"

bool volume_window_of(const Kernel *k, Window *w)
{
    bool is_float_conv = defined_by(k->anchor, OP_CONV) && k->anchor->type.elem == F32;
    return (is_float_conv || defined_by(k->anchor, OP_POOL)) && layer_window(k->anchor, 3, w);
}

bool window_of(const Kernel *k, Window *w)
{
    return volume_window_of(k, w) && k->anchor->type.rank <= 4;
}

Expr *axis_position(Builder *b, const Axis *axis, Expr *output, Expr *tap)
{
    return ix_madd(b, output, axis->stride, ix_madd(b, tap, axis->dilation, ix(b, -axis->before)));
}

Expr *window_input_index(Builder *b, const Window *w, Expr *image, Expr *y, Expr *x, Expr *channel)
{
    return ix_flatten(b, (Expr *[]){image, y, x, channel},
                      SHAPE(dim_mul(w->images, w->z.input), w->y.input, w->x.input, w->channels));
}

Expr *window_output_index(Builder *b, const Window *w, Expr *image, Expr *y, Expr *x, Expr *filter)
{
    return ix_flatten(b, (Expr *[]){image, y, x, filter},
                      SHAPE(dim_mul(w->images, w->z.output), w->y.output, w->x.output, w->filters));
}
