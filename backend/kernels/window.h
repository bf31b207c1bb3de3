/* The geometry of a convolution or a pool. */
#ifndef NNCC_BACKEND_KERNELS_WINDOW_H
#define NNCC_BACKEND_KERNELS_WINDOW_H

#include "ir/kernel/kernel.h"

typedef struct Axis {
    int64_t input, output, kernel, stride, dilation, before, after;
} Axis;

/* One dimension is x, and two are y and x. The other axes then have the size 1. */
typedef struct Window {
    int64_t images, channels, filters, group; /* a pool has the group 0 */
    Axis z, y, x;
} Window;

/* Of a float32 convolution or a pool in one or two dimensions. Fails for a transposed convolution. */
bool window_of(const Kernel *k, Window *w);
/* The same in up to three dimensions. */
bool volume_window_of(const Kernel *k, Window *w);
/* The same for a convolution of any type. */
bool conv_window(const Node *layer, Window *w);
/* The input coordinate under a tap; it may lie on padding. */
Expr *axis_position(Builder *b, const Axis *axis, Expr *output, Expr *tap);
/* With three dimensions, an image is one plane of a volume, counted over the whole batch. */
Expr *window_input_index(Builder *b, const Window *w, Expr *image, Expr *y, Expr *x, Expr *channel);
Expr *window_output_index(Builder *b, const Window *w, Expr *image, Expr *y, Expr *x, Expr *filter);

#endif
