/* Stores the packed weights of a float16 or bfloat16 model in that type again.
 *
 * The import widens them, so that every pass sees a float32 model. They stay wide if a pass has changed their values,
 * as folding a BatchNorm does, so this never changes a result. */
#include <math.h>

#include "backend/kernels/kernels.h"

enum { INEXACT = -1 };

static int32_t float16_bits(float x, uint32_t bits)
{
    int32_t sign = (int32_t)(bits >> 16 & 0x8000);
    if (fabsf(x) < 0x1p-14F) { /* a subnormal number is a count of the least one */
        float steps = fabsf(x) * 0x1p24F;
        return steps == truncf(steps) ? sign | (int32_t)steps : INEXACT;
    }
    /* The exponent's bias goes from 127 to 15, and the mantissa loses 13 bits. */
    int32_t size = (int32_t)((bits & 0x7fffffff) >> 13) - ((127 - 15) << 10);
    return fabsf(x) < 0x1p16F && bits % (1 << 13) == 0 ? sign | size : INEXACT;
}

static int32_t exact_bits(Elem elem, float x)
{
    uint32_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    if (elem == F16)
        return float16_bits(x, bits);
    return bits & 0xffff ? INEXACT : (int32_t)(bits >> 16);
}

static void drop(Tensor tensor)
{
    blob_release(blob_retain(tensor.blob));
}

/* Widening float16 in software takes some ten instructions, which only -Os puts up with. Several processors share
 * their weights, so the newest decides. */
Tensor narrow_weights(KernelContext *ctx, Tensor weights)
{
    Elem elem = ctx->program->weight_elem;
    bool widens_fast = elem == BF16 || target_converts_f16(target_newest(ctx->target));
    if (!is_16_bit_float(elem) || weights.type.elem != F32 || !(widens_fast || ctx->options->small))
        return weights;
    Tensor narrow = context_new_weights(ctx, elem, type_fixed_shape(&weights.type));
    for (int64_t i = 0, count = type_fixed_count(&weights.type); i < count; i++) {
        int32_t bits = exact_bits(elem, ((const float *)weights.blob->data)[i]);
        if (bits == INEXACT) {
            drop(narrow);
            return weights;
        }
        ((uint16_t *)narrow.blob->data)[i] = (uint16_t)bits;
    }
    drop(weights);
    return narrow;
}
