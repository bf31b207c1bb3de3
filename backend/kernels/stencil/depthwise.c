/* What a depthwise convolution does in the loops of loops.c. Its weights are packed as [vector][bias, taps][lane]. */
#include "backend/kernels/stencil/loops.h"

static int64_t tap_count(const Window *w)
{
    return w->z.kernel * w->y.kernel * w->x.kernel;
}

/* How many channels are packed together. */
static int packed_lanes(const Stencil *s)
{
    return (int)max_i64(s->lanes, strip_width(s->ctx->target, s->w.channels));
}

/* NULL if the weights are not constant, or if at -Os packing would enlarge them by a bias or by spare lanes. These
 * weights are few, so only -Os keeps them in 16 bits. */
static Expr *pack_weights(KernelContext *ctx, const Window *w, int lanes, Elem *elem)
{
    const Kernel *k = ctx->k;
    bool has_bias = k->anchor->in.len > 2;
    if (!k->in[1].constant || (has_bias && !k->in[2].constant))
        return NULL;
    int64_t taps = tap_count(w);
    Tensor packed = context_new_weights(ctx, F32, INTS(ceil_div(w->channels, lanes), 1 + taps, lanes));
    Tensor filter = operand_tensor(ctx->temp_arena, &k->in[1]);
    Tensor bias = has_bias ? operand_tensor(ctx->temp_arena, &k->in[2]) : filter;
    for (int64_t first = 0; first < w->channels; first += lanes) {
        float *to = (float *)packed.blob->data + first * (1 + taps);
        int columns = (int)min_i64(lanes, w->channels - first);
        pack_constant_panel(to, lanes, &bias, first, (Matrix){.column_stride = DIM(1)}, has_bias, columns);
        pack_constant_panel(to + lanes, lanes, &filter, first * taps,
                            (Matrix){.row_stride = DIM(1), .column_stride = DIM(taps)}, taps, columns);
    }
    packed = ctx->options->small ? narrow_weights(ctx, packed) : packed;
    *elem = packed.type.elem;
    bool is_larger = type_bytes(&packed.type) > (has_bias + taps) * w->channels * elem_size(F32);
    return ctx->options->small && is_larger ? NULL : context_add_weights(ctx, packed);
}

/* One tap's weights for a vector of channels. The bias is packed before the first tap, and so counts as tap -1. */
static Expr *load_weight(const Stencil *s, const Strip *channels, Expr *tap)
{
    Builder *b = s->ctx->b;
    const Kernel *k = s->ctx->k;
    int64_t taps = tap_count(&s->w);
    if (s->weights) {
        int width = packed_lanes(s);
        Expr *first =
            stored_panel_start(b, &(Tiling){.strip = width > s->lanes ? width : 0}, channels->at, DIM(1 + taps));
        return storage_load(b, s->weight_elem, s->weights, ix_madd(b, ix_plus(b, tap, 1), width, first),
                            FULL(s->lanes));
    }
    if (tap->low < 0)
        return k->anchor->in.len > 2 ? operand_load(b, &k->in[2], channels->at, channels->lanes) : ex_number(b, F32, 0);
    Expr *parts[MAX_LANES];
    for (int i = 0; i < s->lanes; i++) {
        Expr *channel = ix_plus(b, channels->at, min_i64(i, channels->lanes.active - 1));
        parts[i] = operand_load(b, &k->in[1], ix_madd(b, channel, taps, tap), SCALAR);
    }
    return ex_join(b, parts, s->lanes);
}

static Expr *load_bias(const Stencil *s, const Strip *channels)
{
    return load_weight(s, channels, ix(s->ctx->b, -1));
}

static Expr *add_product(const Stencil *s, Expr *total, Expr *input, Expr *weight)
{
    return ex_fma(s->ctx->b, input, weight, total);
}

void prepare_depthwise(Stencil *s)
{
    s->weights = pack_weights(s->ctx, &s->w, packed_lanes(s), &s->weight_elem);
    s->start = load_bias;
    s->weight = load_weight;
    s->add = add_product;
}
