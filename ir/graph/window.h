/* The geometry of the window that a convolution or a pool slides over its input. A tap is one position of its kernel.
 */
#ifndef NNCC_IR_GRAPH_WINDOW_H
#define NNCC_IR_GRAPH_WINDOW_H

#include "ir/graph/graph.h"

/* These five take the attributes of a layer that is still being built. They need its `kernel`. */
/* How many input pixels the window spans on a spatial axis, from its first tap to its last. */
int64_t window_reach(const Attrs *window, int axis);
/* The padding, before and after together, that gives ceil(input / stride) outputs. Both formats call it SAME. */
Dim window_same_padding(const Attrs *window, int axis, Dim input);
/* Gives an axis that padding, with an odd pixel before the input or else after it. With a stride, the part before may
 * follow from a size that varies. Then the pad is the most that it can be, and `starts` says how much of it the first
 * window skips. Only the builders of ops.h take such a window: they pad in a step of its own. */
void window_pad_same(Attrs *window, int axis, Dim input, bool more_before);
/* By how many pixels the padded input is longer than the window. Negative if the window does not fit. */
Dim window_room(const Attrs *window, int axis, Dim input);
/* How many outputs an axis with so many input pixels gives. Fails if the window never fits. */
bool window_outputs(const Attrs *window, int axis, Dim input, Dim *outputs, Error *err);
/* A layer's attributes with the kernel, which a convolution takes from its filter. Fails on any that is out of range.
 */
bool layer_attrs(const Node *layer, Attrs *window, Error *err);

/* One spatial axis of a layer. `before` and `after` are its padding. */
typedef struct Axis {
    Dim input, output;
    int64_t kernel, stride, dilation, before, after;
} Axis;

/* One dimension is x, and two are y and x. The other axes then have the size 1. */
typedef struct Window {
    Dim images;
    int64_t channels, filters, group; /* a pool has the group 0 */
    Axis z, y, x;
} Window;

Axis layer_axis(const Node *layer, int axis);
int64_t axis_reach(const Axis *axis); /* as window_reach */
/* Whether only its batch and its pixels may vary at run time, and not its channels or its filter. */
bool layer_has_fixed_channels(const Node *layer);
/* Fails for a layer with more spatial axes than that, for one whose channels vary, and for a transposed convolution. */
bool layer_window(const Node *layer, int max_axes, Window *w);

/* Each output pixel reads the input pixel at its own place and no other, so the layer is a plain matrix product. */
bool conv_is_pointwise(const Node *conv);
/* There are several channels, and each has one filter, which reads no other channel. */
bool conv_is_depthwise(const Node *conv);
/* There are zeros between its input pixels. */
bool conv_is_transposed(const Node *conv);
/* It is a float32 depthwise layer that can as well be computed channels-first, with vectors along its rows. */
enum { MAX_PLANAR_TAPS = 64 }; /* that an output row meets, which bounds the size of the code */
bool conv_suits_planes(const Node *conv);
/* Some tap may fall on padding, or on the zeros of a transposed convolution. */
bool conv_reads_padding(const Node *conv);

#endif
