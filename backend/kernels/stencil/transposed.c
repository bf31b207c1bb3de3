/* Transposed depthwise convolution, as in a learnt or bilinear upsampling. With a spread of s, an output meets every
 * s-th tap, and those lie on neighbouring input pixels.
 *
 *     parallel for image, output row:
 *         for output pixel:
 *             for a few vectors of channels:
 *                 store epilogue(bias + the sum over the taps that meet an input pixel) */
#include "backend/kernels/stencil/loops.h"

/* The taps of one output along one axis: tap + i * spread meets the pixel input + i, for each i from first to end. */
typedef struct Taps {
    Expr *tap, *input, *first, *end;
} Taps;

static Taps find_taps(Builder *b, const Node *conv, int number, Expr *output)
{
    Axis axis = layer_axis(conv, number);
    int64_t spread = conv->attrs.input_dilations.at[number];
    /* Added before the division and taken off after it, to keep the dividend from being negative. */
    int64_t lift = ceil_div(max_i64(axis.before, 0), spread);
    Expr *start = ix_madd(b, output, axis.stride, ix(b, (lift + 1) * spread - 1 - axis.before));
    Taps taps = {.tap = ex_let(b, ex_sub(b, ix(b, spread - 1), ix_mod(b, start, spread)))};
    taps.input = ex_let(b, ix_plus(b, ix_div(b, start, spread), -lift));
    taps.first = ex_let(b, ex_max(b, ix_times(b, taps.input, -1), ix(b, 0)));
    Expr *in_kernel = ix_div(b, ex_sub(b, ix(b, axis.kernel + spread - 1), taps.tap), spread);
    taps.end = ex_let(b, ex_min(b, in_kernel, ex_sub(b, ix(b, axis.input), taps.input)));
    return taps;
}

/* Adds the taps from this axis on. The pixel and the tap are row-major among the axes before it. */
static void add_taps(Kernel *k, Expr *weights, const Taps *taps, int number, Expr *pixel, Expr *tap,
                     const Strip *channels, Expr *sum)
{
    Builder *b = k->b;
    const Node *conv = k->anchor;
    if (number == conv->type.rank - 2) {
        Expr *x = operand_load(b, &k->in[0], ix_madd(b, pixel, channels->count, channels->at), channels->lanes);
        Expr *w = ex_load(b, F32, weights, ix_madd(b, tap, channels->count, channels->at), channels->lanes);
        st_set(b, sum, ex_fma(b, x, w, sum));
        return;
    }
    Axis axis = layer_axis(conv, number);
    const Taps *along = &taps[number];
    FOR_RANGE (b, i, along->first, along->end) {
        Expr *at = ix_assume(b, ex_add(b, along->input, i), axis.input);
        Expr *place = ix_madd(b, i, conv->attrs.input_dilations.at[number], along->tap);
        add_taps(k, weights, taps, number + 1, ix_madd(b, pixel, axis.input, at), ix_madd(b, tap, axis.kernel, place),
                 channels, sum);
    }
}

/* As [taps][channels]. */
static Expr *pack_weights(KernelContext *ctx, int64_t channels)
{
    Tensor filter = operand_tensor(ctx->temp_arena, &ctx->k->in[1]);
    int64_t taps = type_fixed_count(&filter.type) / channels;
    Tensor packed = context_new_weights(ctx, F32, INTS(taps, channels));
    Matrix strides = {.row_stride = DIM(1), .column_stride = DIM(taps)};
    pack_constant_panel((float *)packed.blob->data, channels, &filter, 0, strides, taps, (int)channels);
    return context_add_weights(ctx, packed);
}

bool generate_transposed_depthwise(KernelContext *ctx)
{
    enum { VECTORS = 4 }; /* which share the loops over the taps, and hide one another's latency */
    Kernel *k = ctx->k;
    Builder *b = ctx->b;
    const Node *conv = defined_by(k->anchor, OP_CONV);
    if (!conv || conv->type.elem != F32 || !conv_is_transposed(conv) || !conv_is_depthwise(conv) ||
        !k->in[1].constant || !ints_equal(conv->attrs.dilations, ints_filled(conv->type.rank - 2, 1)))
        return false;
    int last = conv->type.rank - 2;
    int64_t channels = conv->attrs.group;
    bool is_wide = k->lanes > 1 && !ctx->options->for_c_compiler && !ctx->options->small;
    int lanes = lanes_for(channels, is_wide ? VECTORS * k->lanes : k->lanes);
    context_describe(ctx, "transposed depthwise, tile 1x%d", lanes);
    Expr *weights = pack_weights(ctx, channels);

    Shape rows = shape_between(shape_of(conv), 0, last);
    PARALLEL_FOR (k, row, shape_count(rows)) {
        Expr *at[MAX_RANK];
        ix_unflatten(b, row, rows, at);
        Taps taps[MAX_RANK];
        for (int axis = 1; axis < last; axis++)
            taps[axis - 1] = find_taps(b, conv, axis - 1, at[axis]);
        Expr *image = ex_let(b, at[0]);
        FOR (b, x, dim_of(conv, last)) {
            taps[last - 1] = find_taps(b, conv, last - 1, x);
            FOR_VECTORS (b, v, channels, lanes) {
                Expr *bias = conv->in.len > 2 ? operand_load(b, &k->in[2], v.at, v.lanes) : ex_number(b, F32, 0);
                Expr *sum = ex_local(b, "sum", ex_splat(b, bias, v.lanes.count));
                add_taps(k, weights, taps, 0, image, ix(b, 0), &v, sum);
                kernel_store(k, ix_madd(b, ix_madd(b, row, dim_of(conv, last), x), channels, v.at), sum, v.lanes);
            }
        }
    }
    return true;
}
