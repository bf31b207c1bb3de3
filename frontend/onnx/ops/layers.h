/* The tables of the operators that are network layers, and what their files share. */
#ifndef NNCC_FRONTEND_ONNX_OPS_LAYERS_H
#define NNCC_FRONTEND_ONNX_OPS_LAYERS_H

#include "frontend/onnx/operator.h"

extern const OnnxOp window_ops[], normalization_ops[], product_ops[];
#define LAYER_TABLES window_ops, normalization_ops, product_ops

#endif
