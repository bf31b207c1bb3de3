/* The passes for quantised models, and what their rules share. */
#ifndef NNCC_PASSES_QUANT_USE_INTEGERS_H
#define NNCC_PASSES_QUANT_USE_INTEGERS_H

#include "ir/quant/convert_ops.h"
#include "ir/quant/integer_ops.h"

/* Turns float operations between dequantize and quantize into operations on the integers. */
bool use_integers(Graph *g);
/* Gives each element-wise user of a dequantize its own, so that fusing leaves no float tensor in memory. */
bool split_dequantizes(Graph *g);

/* Whether the node dequantises constant weights, which folding must leave for use_integers to find. */
bool is_quantized_weight(const Node *node);

/* The operands of a quantize or a dequantize. */
typedef struct Conversion {
    Node *x, *scale, *zero;
} Conversion;

/* Matches a conversion of that kind to or from float32, with one scale and one zero point. */
bool match_conversion(const Node *node, ScalarOp op, Conversion *c);

/* Rules: use_integers.c, layers.c and lookup_tables.c. */
Node *move_integers(Graph *g, const Node *node);
Node *integer_product(Graph *g, const Node *product);
Node *weight_only_layer(Graph *g, const Node *product);
Node *whole_blocks(Graph *g, const Node *matmul);
Node *integer_bias(Graph *g, const Node *add);
Node *activation_as_lookup(Graph *g, const Node *quantize);

#endif
