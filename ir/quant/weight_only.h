/* The weights of a scaled convolution, as its nest and its tuned kernels expand them. */
#ifndef NNCC_IR_QUANT_WEIGHT_ONLY_H
#define NNCC_IR_QUANT_WEIGHT_ONLY_H

#include "ir/kernel/kernel.h"

/* How many consecutive weights of a filter share a scale. */
int64_t scaled_block(const Node *conv);
/* The floats that the integers q stand for, in one block of consecutive output channels' filters. */
Expr *scaled_weights(Kernel *k, Expr *q, Expr *block, Expr *channel, Lanes lanes);
/* The weight at a row-major index in the filter. */
Expr *scaled_weight_at(Kernel *k, Expr *index);

#endif
