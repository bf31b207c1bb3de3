/* OP_FOURIER: the discrete Fourier transform of each frame of some signals.
 *
 * Its attributes are `count`, the length n of the transform; `strides`, which holds the step from frame to frame;
 * `inverse`, which also divides by n; and `onesided`, by which the signal is real and the spectrum has only its first
 * n / 2 + 1 bins. A frame is n samples, or that many bins. The result is [signals, frames, samples or bins, parts]. */
#ifndef NNCC_IR_GRAPH_FOURIER_H
#define NNCC_IR_GRAPH_FOURIER_H

#include "ir/graph/graph.h"

/* The operands, all of F32 or all of F64. */
enum {
    FOURIER_X,      /* [signals, samples, parts], with one part if real and two if complex */
    FOURIER_ROOTS,  /* [n, 2], which must hold e^(-2 pi i j / n) */
    FOURIER_WINDOW, /* [n, parts], by which each frame is multiplied first. It may be left out; an inverse has none */
};

/* The code for a prime factor of n grows with its square. */
enum { MAX_RADIX = 13 };

/* Whether n is more than 1 and has no larger prime factor. A one-sided transform's must also be even. */
bool is_fourier_length(int64_t n);
Node *op_fourier(Graph *g, Node *x, Node *roots, Node *window, Attrs attrs);
bool infer_fourier(const Node *node, Type *type, Error *err);

#endif
