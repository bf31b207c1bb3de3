/* The two ways to fill vectors in a Fourier transform. */
#ifndef NNCC_BACKEND_KERNELS_FOURIER_FOURIER_H
#define NNCC_BACKEND_KERNELS_FOURIER_FOURIER_H

#include "backend/kernels/gemm/microkernel.h"
#include "ir/nests/fft.h"

/* frames.c: scratch for so many of the result's numbers, which is the running task's own. */
Operand fourier_work(KernelContext *ctx, int64_t count);

/* four_step.c. The lanes divide the points, and the roots are constant. */
void generate_four_step(KernelContext *ctx, int lanes);

#endif
