/* Packs a Winograd layer's weights while compiling, transformed in double precision or left for the kernel to do. */
#include "backend/kernels/winograd/winograd.h"

enum { MAX_FLOAT_LANES = 16 /* AVX-512's */, MAX_COLUMNS = MAX_TILE_VECTORS * MAX_FLOAT_LANES };

/* U = G taps G' for one channel of a panel of `stride` filters. `taps` is [kernel y][kernel x][filter], and the filters
 * of each point are stored `spacing` floats after those of the point before. */
static void transform_channel(const WinogradPlan *plan, const float *taps, int64_t stride, float *to, int64_t spacing)
{
    const Transform *gy = &plan->y.kernel;
    const Transform *gx = &plan->x.kernel;
    for (int i = 0; i < gy->rows; i++) {
        double half[MAX_POINTS][MAX_COLUMNS];
        for (int x = 0; x < gx->columns; x++) {
            memset(half[x], 0, (size_t)stride * sizeof(double));
            for (int y = 0; y < gy->columns; y++)
                for (int64_t f = 0; f < stride; f++)
                    half[x][f] += gy->at[i][y] * taps[(y * gx->columns + x) * stride + f];
        }
        for (int j = 0; j < gx->rows; j++) {
            for (int64_t f = 0; f < stride; f++) {
                double sum = 0;
                for (int x = 0; x < gx->columns; x++)
                    sum += gx->at[j][x] * half[x][f];
                to[(i * gx->rows + j) * spacing + f] = (float)sum;
            }
        }
    }
}

/* The filter as [filters][taps of a slice][slices][channels], in floats or in bytes. */
static Tensor slice_filter(KernelContext *ctx, const WinogradLayer *layer, const WinogradPlan *plan)
{
    const Window *w = &layer->w;
    Tensor filter = operand_tensor(ctx->temp_arena, &ctx->k->in[1]);
    int64_t depth = plan->depth * layer->dot.group;
    if (depth == w->channels)
        return filter;
    int64_t height = plan->y.kernel.columns;
    int64_t width = plan->x.kernel.columns;
    int64_t size = elem_size(filter.type.elem);
    Tensor sliced = tensor_new(ctx->temp_arena, type_new(filter.type.elem, INTS(w->filters, height, width, depth)));
    const unsigned char *from = filter.blob->data;
    for (int64_t plane = 0; plane < w->filters * w->z.kernel; plane++)
        for (int64_t y = 0; y < w->y.kernel; y++)
            for (int64_t x = 0; x < w->x.kernel; x++, from += w->channels * size) {
                int64_t tap = (plane / w->z.kernel * height + y % height) * width + x % width;
                int64_t slice = (plane % w->z.kernel * plan->y.slices + y / height) * plan->x.slices + x / width;
                memcpy(sliced.blob->data + (tap * depth + slice * (depth / plan->slices)) * size, from,
                       (size_t)(w->channels * size));
            }
    return sliced;
}

/* One word of depth for a panel, as [tap][filter], where each element is two bytes. */
static void pack_pairs(int16_t *to, int64_t stride, const int16_t *from, int64_t depth, int64_t taps, int columns)
{
    for (int64_t tap = 0; tap < taps; tap++)
        for (int f = 0; f < columns; f++)
            memcpy(&to[tap * stride + f], &from[(f * taps + tap) * depth], sizeof *to);
}

Tensor pack_winograd_weights(KernelContext *ctx, const WinogradLayer *layer, const WinogradPlan *plan)
{
    int64_t filters = layer->w.filters;
    int64_t depth = plan->depth;
    int64_t taps = (int64_t)plan->y.kernel.columns * plan->x.kernel.columns;
    int64_t stored = plan->transforms_late ? taps : (int64_t)plan->y.points * plan->x.points;
    Tensor filter = slice_filter(ctx, layer, plan);
    Ints shape = INTS(stored, depth, round_up(filters, stored_lanes(&plan->tiling)) * layer->dot.group);
    Tensor packed = context_new_weights(ctx, filter.type.elem, shape);
    Matrix strides = {.row_stride = DIM(depth), .column_stride = DIM(taps * depth)};
    for (int64_t first = 0; first < filters; first += stored_width(&plan->tiling)) {
        int columns = (int)min_i64(stored_width(&plan->tiling), filters - first);
        int64_t stride = round_up(columns, stored_lanes(&plan->tiling));
        float *one = NEW_ARRAY(ctx->temp_arena, float, taps *stride);
        assert(stride <= MAX_COLUMNS);
        for (int64_t c = 0; c < depth; c++) {
            int64_t source = first * taps * depth + c;
            int64_t place = first * stored * depth + c * (plan->transforms_late ? taps : 1) * stride;
            if (is_integer_layer(layer)) {
                pack_pairs((int16_t *)packed.blob->data + place, stride, (const int16_t *)filter.blob->data + source,
                           depth, taps, columns);
                continue;
            }
            float *to = (float *)packed.blob->data + place;
            pack_constant_panel(plan->transforms_late ? to : one, stride, &filter, source, strides, taps, columns);
            if (!plan->transforms_late)
                transform_channel(plan, one, stride, to, depth * stride);
        }
    }
    return packed;
}

/* The sums of one filter's positive weights, and of the sizes of its negative ones. */
static void sum_by_sign(const Tensor *filter, int64_t number, int64_t *positive, int64_t *negative)
{
    int64_t count = type_fixed_count(&filter->type) / type_fixed_dim(&filter->type, 0);
    const int8_t *weights = (const int8_t *)filter->blob->data + number * count;
    int64_t sum = 0;
    int64_t sizes = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += weights[i];
        sizes += abs(weights[i]);
    }
    *positive = (sizes + sum) / 2;
    *negative = (sizes - sum) / 2;
}

Tensor padding_terms(KernelContext *ctx)
{
    Tensor filter = operand_tensor(ctx->temp_arena, &ctx->k->in[1]);
    int64_t filters = type_fixed_dim(&filter.type, 0);
    Tensor terms = context_new_weights(ctx, I32, INTS(filters));
    for (int64_t f = 0, positive = 0, negative = 0; f < filters; f++) {
        sum_by_sign(&filter, f, &positive, &negative);
        tensor_set(&terms, f, (Scalar){.i = ctx->k->anchor->attrs.value.i * (positive - negative)});
    }
    return terms;
}

int64_t largest_centred_sum(Arena *arena, const Kernel *k)
{
    Tensor filter = operand_tensor(arena, &k->in[1]);
    int64_t above = (int64_t)elem_highest(k->in[0].type.elem) - k->anchor->attrs.value.i;
    int64_t below = UINT8_MAX - above;
    int64_t largest = 0;
    for (int64_t f = 0, positive = 0, negative = 0; f < type_fixed_dim(&filter.type, 0); f++) {
        sum_by_sign(&filter, f, &positive, &negative);
        largest = max_i64(largest, max_i64(above * positive + below * negative, above * negative + below * positive));
    }
    return largest;
}
