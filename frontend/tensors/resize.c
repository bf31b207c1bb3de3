/* Resizes pictures as Pillow and torchvision do, since that is what most models saw in training: the filter widens as
 * the picture shrinks, the width goes first, and each pass rounds to integers. Only the cropped part is computed. */
#include <math.h>

#include "frontend/tensors/picture.h"

/* One axis: `from` pixels become `to`, of which the middle `kept` are wanted. */
typedef struct Scaling {
    int64_t from, to, kept;
    Filter filter;
    int full; /* the greatest value of a channel */
} Scaling;

static double filter_weight(Filter filter, double distance)
{
    double x = fabs(distance);
    if (filter == FILTER_BILINEAR)
        return fmax(0, 1 - x);
    /* Keys' cubic with a = -1/2 */
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/* The result's pixel `index`, from a line of pixels that lie `step` values apart. */
static void sample(const uint16_t *line, int64_t step, Scaling s, int64_t index, uint16_t *pixel)
{
    double ratio = (double)s.from / (double)s.to;
    double stretch = fmax(ratio, 1);
    double reach = stretch * (s.filter == FILTER_BILINEAR ? 1 : 2);
    double centre = (nearbyint((double)(s.to - s.kept) / 2) + (double)index + 0.5) * ratio;
    int64_t end = min_i64(s.from, (int64_t)(centre + reach + 0.5));
    double sums[RGBA] = {0};
    double total = 0;
    for (int64_t i = max_i64(0, (int64_t)(centre - reach + 0.5)); i < end; i++) {
        double weight = filter_weight(s.filter, ((double)i + 0.5 - centre) / stretch);
        total += weight;
        for (int c = 0; c < RGBA; c++)
            sums[c] += weight * line[i * step + c];
    }
    for (int c = 0; c < RGBA; c++)
        pixel[c] = (uint16_t)fmin(s.full, fmax(0, sums[c] / total + 0.5));
}

Picture resize_and_crop(Arena *arena, const Picture *picture, Extent size, Extent crop, Filter filter)
{
    Scaling across = {picture->size.width, size.width, crop.width, filter, picture->full};
    Scaling down = {picture->size.height, size.height, crop.height, filter, picture->full};
    Picture result = picture_new(arena, crop, picture->full);
    uint16_t *column = heap_alloc((size_t)down.from * RGBA * sizeof *column);
    for (int64_t x = 0; x < crop.width; x++) {
        for (int64_t y = 0; y < down.from; y++)
            sample(picture->pixels + y * across.from * RGBA, RGBA, across, x, column + y * RGBA);
        for (int64_t y = 0; y < crop.height; y++)
            sample(column, RGBA, down, y, result.pixels + (y * crop.width + x) * RGBA);
    }
    free(column);
    return result;
}
