/* The tuned kernels. Each generator takes the instructions that it is good at and declines the rest, which get the
 * loop nest of ir/nests/ with vectors and threads. */
#ifndef NNCC_BACKEND_KERNELS_KERNELS_H
#define NNCC_BACKEND_KERNELS_KERNELS_H

#include "backend/module.h"

/* Winograd trades weights for time. By default a model's weights grow to at most 2.2 times their size. */
typedef struct WeightBudget {
    int64_t model_bytes;
    double cycles_per_byte;        /* what a layer must gain to be allowed one more byte */
    int64_t spare_bytes;           /* left over at that price */
    const Target *bfloat16_target; /* as in the options, since Winograd must then beat that too */
} WeightBudget;

WeightBudget budget_weights(const Program *p, const CodegenOptions *options);

typedef struct Tables Tables; /* see tied.h */

/* One instruction while its kernel is generated. */
typedef struct KernelContext {
    Kernel *k;
    Builder *b;
    const Target *target;
    const CodegenOptions *options;
    Arena *temp_arena; /* freed when the kernel is done */
    Program *program;
    Instr *instr;
    Map *packed;          /* the packed weights so far, by their hash */
    int tasks;            /* how many may run at once */
    WeightBudget *budget; /* NULL rules Winograd out */
    Tables *tables;
    int64_t model_bytes; /* of all its constants */
    bool is_in_loop;     /* whether one run of the model may repeat the instruction */
} KernelContext;

/* Each adds an operand to the instruction, and returns the kernel's pointer to it. */
/* Takes zeroed memory from context_new_weights, once it is filled. Equal weights are stored once. */
Expr *context_add_weights(KernelContext *ctx, Tensor weights);
Tensor context_new_weights(KernelContext *ctx, Elem elem, Ints shape);
Expr *context_add_constant(KernelContext *ctx, Buffer *constant);
Expr *context_add_scratch(KernelContext *ctx, Elem elem, int64_t count);
/* Inside a parallel loop: room for each task, in cache lines of its own. The pointer is to the running task's. */
Expr *context_add_own_scratch(KernelContext *ctx, Elem elem, int64_t count);

/* narrow_weights.c. Takes float32 weights from context_new_weights, once they are filled. If the model has its weights
 * in 16 bits and these still fit, it returns them in that type instead. */
Tensor narrow_weights(KernelContext *ctx, Tensor weights);

/* overlap.c. A kernel promises an order of work, so that its result may lie over its anchor's first operand. */
/* It finishes the result's pixels, or a matrix's rows, in order, with at most so many in hand. */
void allow_trailing_result(KernelContext *ctx, int64_t pixels_in_hand);
/* It takes each channel of an image from top to bottom, and reads each input row just once, before it writes an output
 * row that needs it. False if that would not help. */
bool allow_result_in_place(KernelContext *ctx, int64_t window_rows);

/* Names the algorithm and its choices, for dumps and profiles. */
void context_describe(KernelContext *ctx, const char *format, ...) PRINTF_LIKE(2);

/* For cost models, which divide by it. */
static inline int64_t typical_size(Dim size)
{
    return max_i64(dim_typical(size), 1);
}

/* select.c: the instruction's kernel, by the first generator that takes it. */
void generate_kernel(KernelContext *ctx);
/* The context for one stage of a chain. */
KernelContext stage_context(const KernelContext *ctx, int stage);

/* The generators, in the order of the table in select.c. Each returns false, having generated nothing, to decline. */
bool generate_block_gemm(KernelContext *ctx);
bool generate_winograd(KernelContext *ctx);
bool generate_attention(KernelContext *ctx);
bool generate_reduced_product(KernelContext *ctx);
bool generate_line_buffer(KernelContext *ctx);
bool generate_planar_depthwise(KernelContext *ctx);
bool generate_stencil(KernelContext *ctx);
bool generate_transposed_depthwise(KernelContext *ctx);
bool generate_conv(KernelContext *ctx);
bool generate_matmul(KernelContext *ctx);
bool generate_transpose(KernelContext *ctx);
bool generate_shuffle(KernelContext *ctx);
bool generate_fourier(KernelContext *ctx);
bool generate_trees(KernelContext *ctx);
bool generate_sort(KernelContext *ctx);

#endif
