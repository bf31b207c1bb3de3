/* Builders for linear quantisation, where an integer q stands for scale * (q - zero_point).
 * Scales, multipliers and zero points broadcast against x. All but the lookup are element-wise, and so fuse. */
#ifndef NNCC_IR_QUANT_CONVERT_OPS_H
#define NNCC_IR_QUANT_CONVERT_OPS_H

#include "ir/graph/ops.h"

/* saturate(round(x / scale) + zero_point), rounding half to even, in the zero point's integer type. */
Node *op_quantize(Graph *g, Node *x, Node *scale, Node *zero_point);
/* In the scale's type. The zero point has x's integer type. */
Node *op_dequantize(Graph *g, Node *x, Node *scale, Node *zero_point);

typedef enum Rounding {
    ROUND_HALF_EVEN,   /* ONNX: a float32 product */
    ROUND_FIXED_TWICE, /* TensorFlow Lite: a 31-bit multiplier whose product rounds half up, then a shift that rounds
                          half away from zero */
    ROUND_FIXED_ONCE,  /* the same multiplier and shift, with one rounding, half up */
} Rounding;

/* A number as fraction * 2^(-31 - shift). The fraction is in [2^30, 2^31), or 0 if the number is too small. */
typedef struct FixedMultiplier {
    int64_t fraction, shift;
} FixedMultiplier;

FixedMultiplier fixed_multiplier(double real);
/* x times such a number, as S_SCALE_TWICE. */
Node *op_scale_twice(Graph *g, Node *x, Node *fraction, Node *shift);
/* x / 2^shift, rounded half up. Both are integers of one type. */
Node *op_rounding_shift(Graph *g, Node *x, Node *shift);
/* x * multiplier in fixed point, for x of type I32. The multiplier is static, F64 or F32, and not negative. */
Node *op_rescale(Graph *g, Node *x, Node *multiplier, Rounding rounding);
/* saturate(round(x * multiplier) + zero_point) for x of type I32, in the zero point's type of 8 or 16 bits. */
Node *op_requantize(Graph *g, Node *x, Node *multiplier, Node *zero_point, Rounding rounding);
/* An integer clamped to the range of a narrower type, and converted to it. */
Node *op_saturate(Graph *g, Node *x, Elem elem);

/* table[x - the lowest value of its type], for x of 8 bits. The table has 256 elements of any type. */
Node *op_lookup(Graph *g, Node *x, Node *table);
/* The 256 values of an 8-bit type in rising order, so that a function of them is its table. */
Node *op_all_values(Graph *g, Elem elem);

#endif
