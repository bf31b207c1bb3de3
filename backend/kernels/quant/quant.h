/* The tuned kernels for weights of 8 bits or fewer, with integer or float activations. */
#ifndef NNCC_BACKEND_KERNELS_QUANT_QUANT_H
#define NNCC_BACKEND_KERNELS_QUANT_QUANT_H

#include "backend/kernels/kernels.h"

bool generate_quant_depthwise(KernelContext *ctx);
bool generate_quant_gemm(KernelContext *ctx);

#endif
