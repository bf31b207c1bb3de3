/* Reading a convolution's geometry, and indexing its tensors. */
#include "backend/kernels/window.h"

static Axis read_axis(const Node *layer, int i)
{
    const Attrs *a = &layer->attrs;
    if (i < 0)
        return (Axis){1, 1, 1, 1, 1, 0, 0};
    int64_t kernel = layer->op == OP_POOL ? a->kernel.at[i] : fixed_dim(layer->in.at[1], i + 1);
    return (Axis){fixed_dim(layer->in.at[0], i + 1),
                  fixed_dim(layer, i + 1),
                  kernel,
                  a->strides.at[i],
                  a->dilations.at[i],
                  a->pads_begin.at[i],
                  a->pads_end.at[i]};
}

static bool read_window(const Node *layer, int most_axes, Window *w)
{
    int axes = layer->type.rank - 2;
    if (axes > most_axes || ints_product(layer->attrs.input_dilations, 0, layer->attrs.input_dilations.len) > 1)
        return false;
    *w = (Window){fixed_dim(layer, 0), fixed_dim(layer->in.at[0], -1), fixed_dim(layer, -1), layer->attrs.group};
    w->z = read_axis(layer, axes - 3);
    w->y = read_axis(layer, axes - 2);
    w->x = read_axis(layer, axes - 1);
    return true;
}

bool conv_window(const Node *layer, Window *w)
{
    return read_window(layer, 2, w);
}

bool volume_window_of(const Kernel *k, Window *w)
{
    bool is_float_conv = defined_by(k->anchor, OP_CONV) && k->anchor->type.elem == F32;
    return (is_float_conv || defined_by(k->anchor, OP_POOL)) && read_window(k->anchor, 3, w);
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
                      INTS(w->images * w->z.input, w->y.input, w->x.input, w->channels));
}

Expr *window_output_index(Builder *b, const Window *w, Expr *image, Expr *y, Expr *x, Expr *filter)
{
    return ix_flatten(b, (Expr *[]){image, y, x, filter},
                      INTS(w->images * w->z.output, w->y.output, w->x.output, w->filters));
}
