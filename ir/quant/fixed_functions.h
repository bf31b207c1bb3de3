/* Sigmoid, tanh, softmax and tabulated functions in integers, step for step as TensorFlow Lite computes them. Their
 * errors reach several units of an int16, so only the same method gives the same results.
 *
 * Qm.n is a number with m integer bits and n fraction bits. Results are I32. */
#ifndef NNCC_IR_QUANT_FIXED_FUNCTIONS_H
#define NNCC_IR_QUANT_FIXED_FUNCTIONS_H

#include "ir/graph/ops.h"

/* The next two take an I32 that counts this many steps for each 1.0, and give Q0.15. */
enum { SIGMOID_STEPS = 3 * 4096 };
Node *op_fixed_sigmoid(Graph *g, Node *x);
Node *op_fixed_tanh(Graph *g, Node *x);

/* function(x) for an int16 x, given as an I32, in steps of output_scale: a straight line between 513 samples.
 * Where the function gives NaN, the sample is `outside`. */
Node *op_interpolated(Graph *g, Node *x, float (*function)(float), Quantization input, float output_scale, int outside);

/* The softmax of x * scale along the last axis. For bytes it counts steps of 2^-bits; for int16 it is Q0.15. */
enum { MAX_BYTE_SOFTMAX = 4095, MAX_INT16_SOFTMAX = 65535 }; /* the longest axis whose sum fits 32 bits */
Node *op_byte_softmax(Graph *g, Node *x, double scale, int bits);
Node *op_int16_softmax(Graph *g, Node *x, double scale);

#endif
