/* Indices into the input and the result of a convolution or a pool. */
#ifndef NNCC_BACKEND_KERNELS_WINDOW_H
#define NNCC_BACKEND_KERNELS_WINDOW_H

#include "ir/graph/window.h"
#include "ir/kernel/kernel.h"

/* Of a float32 convolution or a pool in one or two dimensions. Fails for a transposed convolution. */
bool window_of(const Kernel *k, Window *w);
/* The same in up to three dimensions. */
bool volume_window_of(const Kernel *k, Window *w);
/* The input coordinate under a tap; it may lie on padding. */
Expr *axis_position(Builder *b, const Axis *axis, Expr *output, Expr *tap);
/* With three dimensions, an image is one plane of a volume, counted over the whole batch. */
Expr *window_input_index(Builder *b, const Window *w, Expr *image, Expr *y, Expr *x, Expr *channel);
Expr *window_output_index(Builder *b, const Window *w, Expr *image, Expr *y, Expr *x, Expr *filter);

#endif
