/* What the attention operators of all domains share. It is defined in attention.c. */
#ifndef NNCC_FRONTEND_ONNX_OPS_HEADS_H
#define NNCC_FRONTEND_ONNX_OPS_HEADS_H

#include "frontend/onnx/ops/helpers.h"

/* [batch, time, heads * size] becomes [batch, time, heads, size]. */
Node *split_heads(Importer *im, Node *x, const char *what, int64_t heads);
bool check_head_counts(Importer *im, int64_t query, int64_t key);
/* Query heads that share a key head get an axis of their own, over which keys and values broadcast with no copy. */
Node *grouped(Graph *g, Node *x, int64_t query_heads, int64_t key_heads);
/* Turns pairs of the first elements on the last of four axes: neighbours, or else one from each half. There are as many
 * pairs as cosines. */
Node *rotate_pairs(Graph *g, Node *x, Node *cosine, Node *sine, bool interleaved);

#endif
