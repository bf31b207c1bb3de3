/* How a target multiplies and adds: each lane of a sum takes a group of one, two or four terms in a step. */
#ifndef NNCC_BACKEND_KERNELS_QUANT_DOT_H
#define NNCC_BACKEND_KERNELS_QUANT_DOT_H

#include "backend/kernels/quant/quant.h"

typedef struct DotInstruction {
    const char *name;
    ExprKind kind; /* a dot product, or EX_FMA */
    Elem factor;   /* the type that activations are converted to */
    int group, lanes;
} DotInstruction;

/* Whether the anchor is a convolution or a matrix product for these kernels. */
bool has_narrow_weights(const Kernel *k);
/* Groups of four need weights of type I8, and may need an offset on the activations. */
DotInstruction choose_dot(const KernelContext *ctx, int largest_group);
/* Whether a vector as wide as two registers compiles well. */
bool takes_double_vectors(const KernelContext *ctx, const DotInstruction *a);

/* What to_factors adds to an activation, to give it the sign that the instruction wants. */
int factor_offset(const DotInstruction *a, Elem activations);
Expr *to_factors(Builder *b, const DotInstruction *a, Expr *x);
/* The value of a convolution's padding, in the type of its activations. */
Expr *padding_value(Kernel *k);
/* sum + x * w. With a group of more than one, each lane of x and w is a word of factors.
 * The vectors may be a multiple of the native width. */
Expr *multiply_add(Builder *b, const DotInstruction *a, Expr *x, Expr *w, Expr *sum);
/* The anchor's bias, or zeros. */
Expr *initial_sums(Kernel *k, Expr *channel, Lanes lanes);

#endif
