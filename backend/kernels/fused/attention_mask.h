/* Finds the keys that a mask hides from a block of queries, so that attention need not compute their scores. */
#ifndef NNCC_BACKEND_KERNELS_FUSED_ATTENTION_MASK_H
#define NNCC_BACKEND_KERNELS_FUSED_ATTENTION_MASK_H

#include "backend/kernels/kernels.h"
#include "backend/kernels/partition.h"

/* Whether the epilogue of the first product is one in which the run can look for hidden keys. */
bool may_hide_keys(const Kernel *scoring);
/* How many keys reach past the last that any of the rows sees: whole vectors of them, or all. Each head has
 * `height` rows. */
Expr *count_seen_keys(Kernel *scoring, Expr *head, Dim height, Range rows);
/* Whether the epilogue of the softmax leaves a weight of zero as it is. */
bool keeps_zeros(const Kernel *weighing);

#endif
