/* The tables of the operators that are network layers, and what their files share. */
#ifndef NNCC_FRONTEND_ONNX_OPS_HELPERS_H
#define NNCC_FRONTEND_ONNX_OPS_HELPERS_H

#include "frontend/onnx/operator.h"
#include "ir/graph/counted_loop.h"
#include "ir/graph/window.h"

extern const OnnxOp convolution_ops[], pool_ops[], normalization_ops[], product_ops[], einsum_ops[], resize_ops[],
    sampling_ops[], recurrent_ops[], attention_ops[], signal_ops[], loss_ops[], quantization_ops[], qoperator_ops[],
    packing_ops[], gguf_ops[], block_quantized_ops[], fused_layer_ops[], layer_norm_ops[], contrib_attention_ops[];
#define LAYER_TABLES                                                                                                   \
    convolution_ops, pool_ops, normalization_ops, product_ops, einsum_ops, resize_ops, sampling_ops, recurrent_ops,    \
        attention_ops, signal_ops, loss_ops, quantization_ops, qoperator_ops, packing_ops, gguf_ops,                   \
        block_quantized_ops, fused_layer_ops, layer_norm_ops, contrib_attention_ops

/* Checks of an operand, which `what` names for the user. One that is left out passes. Of sizes that vary, the run
 * checks what is not proved. The macros take a shape as an Ints or a Shape, and a size as an integer or a Dim. */
bool expect_rank(Importer *im, const Node *x, const char *what, int least, int most);
#define expect_shape(im, x, what, shape) check_shape(im, x, what, AS_SHAPE(shape))
bool check_shape(Importer *im, const Node *x, const char *what, Shape shape);
/* That x broadcasts to the shape without enlarging it. */
bool expect_broadcast(Importer *im, const Node *x, const char *what, Shape shape);
bool expect_integers(Importer *im, const Node *x, const char *what);
#define expect_range(im, value, what, least, most) check_range(im, DIM(value), what, DIM(least), DIM(most))
bool check_range(Importer *im, Dim value, const char *what, Dim least, Dim most);
/* As attr_elem, but 0 means `otherwise` too. */
Elem layer_elem(const OnnxNode *node, const char *name, Elem otherwise);
/* Zeros for the importer to fill in. Fails if the constant would be too large. */
bool new_table(Importer *im, Elem elem, Ints shape, Tensor *table);

/* Entries `begin` up to `end`, as far as the list has them. */
Ints ints_between(Ints list, int begin, int end);
Ints ints_joined(Ints first, Ints second);
/* The axes after batch and channels. */
Shape spatial_shape(const Node *x);

Node *channels_last(Graph *g, Node *x);
Node *channels_first(Graph *g, Node *x);
/* In its compute type. For the operators whose operands differ in type; the others have OnnxOp.widens. */
Node *widened(Graph *g, Node *x);
Node *is_between(Graph *g, Node *x, double low, double high); /* or on either */
/* The values of x along one axis of a tensor of that rank, to broadcast over the others. */
Node *along_axis(Graph *g, Node *x, int axis, int rank);
/* A slice of one axis with a stride of 1. */
#define part_of(g, x, axis, start, size) op_slice_axis(g, x, axis, start, 1, size)
/* Zeros before and after one axis. */
#define zero_padded(g, x, axis, before, after) pad_axis(g, x, axis, DIM(before), DIM(after), (Scalar){0})
Node *pad_axis(Graph *g, Node *x, int axis, Dim before, Dim after, Scalar value);
/* With everything from the axis on as the last axis. */
Node *as_lines(Graph *g, Node *x, int axis);

/* The default domain's operator on other operands, with the node's attributes. `in` has room for all that it takes. */
Node *apply_standard(const OnnxNode *node, const char *name, Node **in, int inputs);

/* window.c */
/* An attribute with `count` values, which are all `least` if it is absent. */
Ints window_attr(const OnnxNode *node, const char *name, int count, int64_t least);
typedef enum AutoPad { PAD_NOTSET, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID } AutoPad;
AutoPad read_auto_pad(const OnnxNode *node);
/* Strides, dilations and pads for a kernel that slides over an image of that spatial shape. */
bool read_window(const OnnxNode *node, Shape image, Ints kernel, Attrs *window);
/* The same, for the node's filter of shape [out, in, kernel...], and with the group. */
bool read_filter_window(const OnnxNode *node, const Node *filter, Attrs *window);
/* How many places the window takes on each axis of the image. */
bool window_places(Importer *im, const Attrs *window, Shape image, Shape *places);
/* I64 [places, taps]: the coordinate on one axis of each tap. Padding lies outside the image. */
Node *tap_coordinates(Graph *g, const Attrs *window, Shape places, int axis);
/* I64 [places, taps]: the position of each tap in the flattened image. Padding gets the one just past its end. */
Node *tap_positions(Graph *g, const Attrs *window, Shape places, Shape image);

/* activation.c: the formulas that recurrent cells take too. */
Node *thresholded_relu(Graph *g, Node *x, double alpha);
Node *softsign(Graph *g, Node *x);
/* convolution.c: Conv with the node's attributes, on other operands. */
Node *convolve(const OnnxNode *node, Node *x, Node *filter, Node *bias);
#define CONV_LIMIT "the channels and the kernel must not vary"
/* matmul.c: the operands of numpy.matmul as the primitive takes them, and the shape that the result must then get. */
typedef struct Product {
    Node *a, *b;
    Shape shape;
} Product;
Product as_product(Importer *im, Node *a, Node *b);
Node *multiply_matrices(Importer *im, Node *a, Node *b);
/* quantization.c. Where the scale or the zero point of a layer's operand may vary. */
typedef enum Granularity { PER_TENSOR, PER_FILTER, PER_ROW, PER_COLUMN } Granularity;
/* The operand at `input`, whose scale and zero point follow it. */
Node *dequantized_operand(const OnnxNode *node, int input, Granularity granularity);
/* By the scale at that input and the zero point after it. Without a zero point, the result has the given type. */
Node *quantized_result(const OnnxNode *node, Node *y, int scale_input, Elem elem);
/* Bytes, which stand for scale * (values - zero_point). The zero point may be NULL. */
typedef struct Quantized {
    Node *values, *scale, *zero_point;
} Quantized;
Quantized quantize_by_range(Graph *g, Node *x); /* as DynamicQuantizeLinear */
/* Their matrix product, summed as integers and then scaled to float32. a may have a scale for each row, and b one for
 * each column. */
Node *multiply_quantized(Importer *im, Quantized a, Quantized b);
/* reduction.c. A power of two for each line along the axes. Times that, the line's squares neither overflow nor vanish.
 */
Node *norm_factor(Graph *g, Node *x, Ints axes);

#endif
