/* A float32 convolution, or a pool, in one or two dimensions. */
#ifndef NNCC_BACKEND_KERNELS_WINDOW_H
#define NNCC_BACKEND_KERNELS_WINDOW_H

#include "ir/nests/kernel.h"

typedef struct Axis {
    int64_t input, output, kernel, stride, dilation, before, after;
} Axis;

/* One dimension is x, with a y of size 1. */
typedef struct Window {
    int64_t images, channels, filters, group; /* a pool has the group 0 */
    Axis y, x;
} Window;

/* Fails for any other anchor, and for a transposed convolution. */
bool window_of(const Kernel *k, Window *w);
/* The same for a convolution of any type. */
bool conv_window(const Node *layer, Window *w);
/* The input coordinate under a tap; it may lie on padding. */
Expr *axis_position(Builder *b, const Axis *axis, Expr *output, Expr *tap);
Expr *window_input_index(Builder *b, const Window *w, Expr *image, Expr *y, Expr *x, Expr *channel);
Expr *window_output_index(Builder *b, const Window *w, Expr *image, Expr *y, Expr *x, Expr *filter);

#endif
