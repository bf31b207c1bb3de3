/* Gathers a tensor's range, histogram and channel means in one pass over the samples, and calibrates from them. */
#include "passes/quant/statistics.h"

#include <float.h>
#include <math.h>

/* On each side of zero. The width is a power of two, so a histogram that must grow merges whole bins. */
enum { HALF_BINS = 1024, STEPS = INT8_MAX - INT8_MIN };
/* A tensor that is all but zero gets a scale whose products and quotients are still ordinary floats. */
static const double min_scale = 0x1p-40;

static float element(const Tensor *sample, int64_t index)
{
    float value = 0;
    memcpy(&value, sample->blob->data + index * (int64_t)sizeof value, sizeof value);
    return value;
}

static void observe_range(Statistics *s, const Tensor *sample)
{
    float low = s->samples ? s->min : FLT_MAX;
    float high = s->samples ? s->max : -FLT_MAX;
    bool finite = true;
    for (int64_t i = 0, count = type_fixed_count(&sample->type); i < count; i++) {
        float value = element(sample, i);
        finite &= fabsf(value) <= FLT_MAX;
        low = value < low ? value : low;
        high = value > high ? value : high;
    }
    s->has_non_finite |= !finite;
    s->min = low;
    s->max = high;
}

static void widen_to_cover(Arena *arena, Histogram *h, double magnitude)
{
    double width = ldexp(2, ilogb(fmax(magnitude, min_scale))) / HALF_BINS;
    if (!h->counts)
        *h = (Histogram){width, -HALF_BINS, 2 * HALF_BINS, NEW_ARRAY(arena, double, 2 * HALF_BINS)};
    if (width <= h->bin_width)
        return;
    double merged[2 * HALF_BINS] = {0};
    for (int i = 0; i < h->bins; i++)
        merged[(int)floor((i - HALF_BINS) * h->bin_width / width) + HALF_BINS] += h->counts[i];
    memcpy(h->counts, merged, sizeof merged);
    h->bin_width = width;
}

static void observe_histogram(Histogram *h, const Tensor *sample)
{
    double per_width = 1 / h->bin_width;
    for (int64_t i = 0, count = type_fixed_count(&sample->type); i < count; i++) {
        float value = element(sample, i);
        if (value != 0)
            h->counts[(int)(value * per_width + HALF_BINS)]++;
    }
}

static void observe_means(Statistics *s, const Tensor *sample)
{
    int64_t count = type_fixed_count(&sample->type);
    int64_t run = ints_product(type_fixed_shape(&sample->type), s->axis + 1, sample->type.rank);
    double weight = (double)s->channels / (double)count / (double)s->samples;
    for (int channel = 0; channel < s->channels; channel++)
        s->means[channel] *= 1 - 1 / (double)s->samples;
    for (int64_t i = 0; i < count;)
        for (int channel = 0; channel < s->channels; channel++)
            for (int64_t end = i + run; i < end; i++)
                s->means[channel] += weight * element(sample, i);
}

void observe(Arena *arena, Statistics *statistics, const Tensor *sample)
{
    observe_range(statistics, sample);
    statistics->samples++;
    if (statistics->has_non_finite)
        return;
    widen_to_cover(arena, &statistics->histogram, fmaxf(-statistics->min, statistics->max));
    observe_histogram(&statistics->histogram, sample);
    if (!statistics->channels)
        return;
    statistics->means = statistics->means ? statistics->means : NEW_ARRAY(arena, double, statistics->channels);
    observe_means(statistics, sample);
}

/* The finest grid that covers low <= 0 <= high, to within half a step. */
static Quantization covering(double low, double high)
{
    double scale = fmax((high - low) / STEPS, min_scale);
    return (Quantization){(float)scale, (int32_t)(INT8_MIN - lround(low / scale))};
}

/* The summed squared error: rounding adds scale^2 / 12 to a value inside the range, and clipping its distance. */
static double squared_error(const Histogram *h, Quantization q)
{
    double low = (double)q.scale * (INT8_MIN - q.zero_point);
    double high = (double)q.scale * (INT8_MAX - q.zero_point);
    double rounding = (double)q.scale * q.scale / 12;
    double total = 0;
    for (int i = 0; i < h->bins; i++) {
        double centre = (h->first_bin + i + 0.5) * h->bin_width;
        double beyond = centre < low ? low - centre : centre > high ? centre - high : 0;
        total += h->counts[i] * (beyond * beyond + rounding);
    }
    return total;
}

/* Draws in each end in turn, to where the error is least. */
static Quantization least_error(const Histogram *h, const double extremes[2])
{
    enum { ROUNDS = 2, CANDIDATES = 64 };
    double best[] = {extremes[0], extremes[1]};
    double least = squared_error(h, covering(best[0], best[1]));
    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        int end = turn % 2;
        double tried[] = {best[0], best[1]};
        for (int i = CANDIDATES; i > 0 && extremes[end] != 0; i--) {
            tried[end] = extremes[end] * i / CANDIDATES;
            double error = squared_error(h, covering(tried[0], tried[1]));
            best[end] = error < least ? tried[end] : best[end];
            least = fmin(least, error);
        }
    }
    return covering(best[0], best[1]);
}

Quantization choose_quantization(const Statistics *statistics, Calibration calibration)
{
    double extremes[] = {fminf(statistics->min, 0), fmaxf(statistics->max, 0)};
    if (calibration == CALIBRATE_MIN_MAX)
        return covering(extremes[0], extremes[1]);
    return least_error(&statistics->histogram, extremes);
}
