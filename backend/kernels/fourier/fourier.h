/* The two ways to fill vectors in a Fourier transform. */
#ifndef NNCC_BACKEND_KERNELS_FOURIER_FOURIER_H
#define NNCC_BACKEND_KERNELS_FOURIER_FOURIER_H

#include "backend/kernels/gemm/microkernel.h"
#include "ir/nests/fft.h"

/* frames.c: room for so many numbers for each task, and the running task's. */
typedef struct TaskScratch {
    Operand all;
    int64_t size;
} TaskScratch;

TaskScratch add_task_scratch(KernelContext *ctx, int64_t count);
Operand own_scratch(Builder *b, const TaskScratch *scratch);

/* four_step.c. The lanes divide the points, and the roots are constant. */
void generate_four_step(KernelContext *ctx, int lanes);

#endif
