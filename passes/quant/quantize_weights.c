/* Quantises a layer's weights, symmetrically and for each output channel, and corrects its bias for the error. */
#include <math.h>

#include "passes/quant/plan.h"

/* A channel's scale is at least this part of the layer's largest, so that the bias of a dead channel fits 32 bits. */
static const float min_share = 0x1p-16F;
static const float min_weight = 0x1p-40F;

/* A filter is [channels, taps, depth]; a matrix is [depth, channels], with one tap. */
typedef struct Filter {
    const Tensor *floats;
    int64_t channels, taps, depth;
    int64_t channel_stride, depth_stride;
} Filter;

static Filter filter_of(const Node *layer)
{
    const Node *weights = layer->in.at[1];
    int64_t channels = fixed_dim(layer, -1);
    int64_t terms = fixed_count(weights) / channels;
    if (layer->op == OP_MATMUL)
        return (Filter){&weights->value, channels, 1, terms, 1, channels};
    return (Filter){&weights->value, channels, terms / fixed_dim(weights, -1), fixed_dim(weights, -1), terms, 1};
}

/* The terms of a channel count through its taps, and within each through the depth. */
static int64_t place_of(const Filter *f, int64_t channel, int64_t term)
{
    return channel * f->channel_stride + term * f->depth_stride;
}

static float weight_at(const Filter *f, int64_t place)
{
    float value = 0;
    memcpy(&value, f->floats->blob->data + place * (int64_t)sizeof value, sizeof value);
    return value;
}

/* Returns false if a weight is not finite, or if none is worth a scale. */
static bool choose_scales(const Filter *f, float *scales)
{
    float largest = 0;
    for (int64_t channel = 0; channel < f->channels; channel++) {
        for (int64_t term = 0; term < f->taps * f->depth; term++) {
            float size = fabsf(weight_at(f, place_of(f, channel, term)));
            if (!isfinite(size))
                return false;
            scales[channel] = size > scales[channel] ? size : scales[channel];
        }
        largest = fmaxf(largest, scales[channel]);
    }
    for (int64_t channel = 0; channel < f->channels; channel++)
        scales[channel] = fmaxf(scales[channel], largest * min_share) / INT8_MAX;
    return largest >= min_weight;
}

/* Rounds the taps that one output channel has for one input channel.
 *
 * Neighbouring pixels are alike, so the sum of these errors matters more than each. While it is over half a step, the
 * weight that was nearest to rounding the other way does so. */
static void round_taps(const Filter *f, int64_t first, float scale, int8_t *values)
{
    enum { MAX_MOVES = 16 };
    int64_t end = first + f->taps * f->depth;
    float excess = 0;
    for (int64_t i = first; i < end; i += f->depth) {
        float steps = weight_at(f, i) / scale;
        values[i] = (int8_t)lrintf(steps);
        excess += (float)values[i] - steps;
    }
    for (int move = 0; move < MAX_MOVES && fabsf(excess) > 0.5F; move++) {
        int direction = excess > 0 ? 1 : -1;
        int64_t best = -1;
        float most = 0;
        for (int64_t i = first; i < end; i += f->depth) {
            float error = (float)direction * ((float)values[i] - weight_at(f, i) / scale);
            if (error > most && abs(values[i] - direction) <= INT8_MAX) {
                best = i;
                most = error;
            }
        }
        if (best < 0)
            return;
        values[best] = (int8_t)(values[best] - direction);
        excess -= (float)direction;
    }
}

static bool has_float_weights(const Node *layer)
{
    const Node *weights = layer->in.at[1];
    for (int i = 1; i < layer->in.len; i++)
        if (layer->in.at[i]->op != OP_CONSTANT)
            return false;
    return layer->type.elem == F32 && fixed_count(weights) > 0 &&
           (layer->op == OP_CONV || fixed_count(weights) == fixed_dim(weights, -1) * fixed_dim(weights, -2));
}

static Ints scales_shape(const Node *layer)
{
    Ints shape = ints_filled(layer->in.at[1]->type.rank, 1);
    shape.at[layer->op == OP_CONV ? 0 : shape.len - 1] = fixed_dim(layer, -1);
    return shape;
}

void quantize_weights(const Plan *plan, const Node *layer)
{
    if (!has_float_weights(layer))
        return;
    const Node *weights = layer->in.at[1];
    const QuantizedWeights **shared = &plan->nodes[weights->id].weights;
    if (*shared && ints_equal(type_fixed_shape(&(*shared)->scales.type), scales_shape(layer))) {
        plan->nodes[layer->id].weights = *shared;
        return;
    }
    Arena *arena = plan->graph->arena;
    Filter f = filter_of(layer);
    QuantizedWeights *packed = NEW(arena, QuantizedWeights);
    packed->scales = tensor_new(arena, type_new(F32, scales_shape(layer)));
    float *scales = (float *)packed->scales.blob->data;
    if (!choose_scales(&f, scales))
        return;
    packed->values = tensor_new(arena, type_new(I8, fixed_shape(weights)));
    for (int64_t channel = 0; channel < f.channels; channel++)
        for (int64_t i = 0; i < f.depth; i++)
            round_taps(&f, place_of(&f, channel, i), scales[channel], (int8_t *)packed->values.blob->data);
    plan->nodes[layer->id].weights = *shared = packed;
}

/* How much rounding the weights has raised a channel's mean result. */
static double mean_shift(const Filter *f, const QuantizedWeights *packed, int64_t channel, const double *input_means)
{
    const int8_t *values = (const int8_t *)packed->values.blob->data;
    double scale = tensor_get(&packed->scales, channel).f;
    double shift = 0;
    for (int64_t tap = 0; tap < f->taps; tap++) {
        for (int64_t i = 0; i < f->depth; i++) {
            int64_t place = place_of(f, channel, tap * f->depth + i);
            shift += (scale * values[place] - weight_at(f, place)) * input_means[i];
        }
    }
    return shift;
}

/* The result is a whole number of the sum's steps, so that it can be added as an integer. */
void correct_bias(const Plan *plan, const Node *layer)
{
    NodePlan *p = &plan->nodes[layer->id];
    const NodePlan *input = &plan->nodes[layer->in.at[0]->id];
    Filter f = filter_of(layer);
    int64_t per_group = f.channels / max_i64(layer->attrs.group, 1);
    /* A transposed convolution meets a pixel with only some of its taps. */
    double share = 1 / (double)ints_product(layer->attrs.input_dilations, 0, layer->attrs.input_dilations.len);
    p->bias = tensor_new(plan->graph->arena, type_new(F32, INTS(f.channels)));
    for (int64_t channel = 0; channel < f.channels; channel++) {
        double bias = layer->in.len > 2 ? tensor_get(&layer->in.at[2]->value, channel).f : 0;
        if (input->means)
            bias -= share * mean_shift(&f, p->weights, channel, input->means + channel / per_group * f.depth);
        float step = (float)tensor_get(&p->weights->scales, channel).f * input->quantization.scale;
        tensor_set(&p->bias, channel, scalar_from_double(F32, isnormal(step) ? rint(bias / step) * step : bias));
    }
}
