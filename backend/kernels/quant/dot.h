/* What the kernels for narrow weights do with a DotInstruction. */
#ifndef NNCC_BACKEND_KERNELS_QUANT_DOT_H
#define NNCC_BACKEND_KERNELS_QUANT_DOT_H

#include "backend/kernels/quant/quant.h"
#include "backend/target/dot.h"

/* Whether the anchor is a convolution or a matrix product for these kernels. */
bool has_narrow_weights(const Kernel *k);
/* The instruction for the anchor, with at most that many factors in a group, for a result of that size. */
DotInstruction choose_dot(const KernelContext *ctx, int max_group, int64_t rows, int64_t columns);
/* Whether it takes a word of activations broadcast to a vector, as on x86, and constant weights of type I8; and whether
 * memory may be spent on speed. */
bool suits_large_blocks(const KernelContext *ctx, const DotInstruction *dot);
/* Whether it multiplies pairs of I16, which it must first widen from words of four bytes. */
bool widens_bytes(const DotInstruction *dot);
/* Whether a vector as wide as two registers compiles well. */
bool takes_double_vectors(const KernelContext *ctx, const DotInstruction *dot);
/* On a microcontroller, makes the epilogue read its per-channel integers as bytes, where they fit. */
void narrow_epilogue_tables(KernelContext *ctx);

/* What to_factors adds to an activation, to give it the sign that the instruction wants. */
int factor_offset(const DotInstruction *dot, Elem activations);
Expr *to_factors(Builder *b, const DotInstruction *dot, Expr *x);
/* Integer weights as the instruction takes them. */
Expr *as_factors(Builder *b, const DotInstruction *dot, Expr *cells);
/* A word of factors, at any alignment. */
Expr *load_word_of(Builder *b, const DotInstruction *dot, Expr *factors, Expr *word);
/* The value of a convolution's padding, in the type of its activations. */
Expr *padding_value(Kernel *k);
/* sum + x * w. With a group of more than one, each lane of x and w is a word of factors.
 * The vectors may be a multiple of the native width. */
Expr *multiply_add(Builder *b, const DotInstruction *dot, Expr *x, Expr *w, Expr *sum);
/* The anchor's bias, or zeros. */
Expr *initial_sums(Kernel *k, Expr *channel, Lanes lanes);
/* kernel_store for several sums of the same channels, which it overwrites. */
void store_together(Kernel *k, Expr *const *indices, Expr **sums, int count, Lanes lanes);

#endif
