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

Tensor pack_winograd_weights(KernelContext *ctx, const Window *w, const WinogradPlan *plan)
{
    int64_t taps = w->y.kernel * w->x.kernel;
    int64_t stored = plan->transforms_late ? taps : (int64_t)plan->y.points * plan->x.points;
    Tensor filter = operand_tensor(ctx->temp_arena, &ctx->k->in[1]);
    Tensor packed =
        context_new_weights(ctx, F32, INTS(stored, w->channels, round_up(w->filters, stored_lanes(&plan->tiling))));
    Matrix strides = {.row_stride = DIM(w->channels), .column_stride = DIM(taps * w->channels)};
    for (int64_t first = 0; first < w->filters; first += stored_width(&plan->tiling)) {
        int columns = (int)min_i64(stored_width(&plan->tiling), w->filters - first);
        int64_t stride = round_up(columns, stored_lanes(&plan->tiling));
        float *panel = (float *)packed.blob->data + first * stored * w->channels;
        float *one = NEW_ARRAY(ctx->temp_arena, float, taps *stride);
        assert(stride <= MAX_COLUMNS);
        for (int64_t c = 0; c < w->channels; c++) {
            float *to = plan->transforms_late ? panel + c * taps * stride : one;
            pack_constant_panel(to, stride, &filter, first * taps * w->channels + c, strides, taps, columns);
            if (!plan->transforms_late)
                transform_channel(plan, one, stride, panel + c * stride, w->channels * stride);
        }
    }
    return packed;
}
