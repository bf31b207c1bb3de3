/* What a profile knows of one tensor's values, and the scale and zero point that follow from it. */
#ifndef NNCC_PASSES_QUANT_STATISTICS_H
#define NNCC_PASSES_QUANT_STATISTICS_H

#include "ir/tensor.h"

/* How a tensor's range is chosen from its profile. */
typedef enum Calibration { CALIBRATE_MIN_MAX, CALIBRATE_HISTOGRAM } Calibration;

/* Bin i counts the values in [(first_bin + i) * bin_width, (first_bin + i + 1) * bin_width), but for exact zeros,
 * which any scale keeps exact. */
typedef struct Histogram {
    double bin_width;
    int first_bin, bins;
    double *counts;
} Histogram;

/* A zeroed one has seen nothing. */
typedef struct Statistics {
    const char *name;
    bool has_non_finite; /* then nothing else is known */
    int64_t samples;
    float min, max;
    Histogram histogram;
    int axis, channels; /* the mean at each index of one axis; there may be no channels */
    double *means;
} Statistics;

/* Adds one sample, of type F32. Set axis and channels before the first. */
void observe(Arena *arena, Statistics *statistics, const Tensor *sample);
/* For int8. Zero is always exact. */
Quantization choose_quantization(const Statistics *statistics, Calibration calibration);

#endif
