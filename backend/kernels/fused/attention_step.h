/* Attention for the few queries of a decoding step. attention.c chooses it, while compiling or at run time. */
#ifndef NNCC_BACKEND_KERNELS_FUSED_ATTENTION_STEP_H
#define NNCC_BACKEND_KERNELS_FUSED_ATTENTION_STEP_H

#include "backend/kernels/gemm/loops.h"

/* With more queries in a head, packing its keys and values pays. Tuned on Zen 3. */
enum { MAX_STEP_QUERIES = 4 };

typedef struct AttentionStep {
    Kernel *chain;
    Dim queries, keys;            /* of each head */
    int64_t key_size, value_size; /* the elements of one key and of one value */
    Dim key_stride, value_stride; /* from one to the next */
    int group;                    /* how many heads share each read of their keys and values */
    Dim groups;
    int lanes, registers, open_pages;
} AttentionStep;

/* For a chain that is known to be attention. False if its operands do not lie as a cache does, a row for each key. */
bool plan_attention_step(const KernelContext *ctx, AttentionStep *step);
/* Computes one group of heads. `scores` has room for a row of them for each head. */
void attend_in_place(const AttentionStep *step, Expr *group, Expr *scores);

#endif
