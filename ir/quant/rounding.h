/* The arithmetic of quantised values, as loop IR for any number of lanes. ir/loop/scalar.h gives the formulas. */
#ifndef NNCC_IR_QUANT_ROUNDING_H
#define NNCC_IR_QUANT_ROUNDING_H

#include "ir/loop/build.h"

Expr *quantized_from_real(Builder *b, Expr *x, Expr *scale, Expr *zero_point);
Expr *quantized_to_real(Builder *b, Expr *q, Expr *scale, Expr *zero_point);
Expr *quantized_from_sum(Builder *b, Expr *sum, Expr *multiplier, Expr *zero_point);
/* The integer that S_QUANTIZE, or else S_REQUANTIZE, gives, less its zero point, as a float. That must be a constant.
 */
Expr *quantized_steps(Builder *b, bool divides, Expr *x, Expr *scale, Expr *zero_point);
Expr *fixed_scale_once(Builder *b, Expr *x, Expr *multiplier, Expr *shift);
Expr *fixed_scale_twice(Builder *b, Expr *x, Expr *multiplier, Expr *shift);

#endif
