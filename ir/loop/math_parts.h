/* What the formulas of math.c, trigonometry.c and power.c are made of. All values are F32, unless a comment says more.
 *
 * Each formula reduces its argument to a short range, where a polynomial is close enough. The coefficients are minimax
 * fits of the relative error over that range. No formula counts on a multiply-add being fused. */
#ifndef NNCC_IR_LOOP_MATH_PARTS_H
#define NNCC_IR_LOOP_MATH_PARTS_H

#include "ir/loop/scalar.h"

/* A sum with this has no bits left for a fraction, so it rounds to an integer, which is then in its low bits. */
#define ROUNDER 0x1.8p23

/* Of an F32 or an F64, with the lowest power first. */
#define POLYNOMIAL(b, x, ...) horner(b, x, (const double[]){__VA_ARGS__}, COUNT_OF(((const double[]){__VA_ARGS__})))
Expr *horner(Builder *b, Expr *x, const double *coefficients, int count);
/* x + x^3 * P(x^2), given x^2 */
#define ODD_POLYNOMIAL(b, x, square, ...) ex_fma(b, ex_mul(b, x, square), POLYNOMIAL(b, square, __VA_ARGS__), x)

/* Negates x where the top bit of `sign` is set, which is an F32 or an I32. */
Expr *flip_sign(Builder *b, Expr *x, Expr *sign);
/* x * 2^n, for an n from -252 to 254 that is given as the float n + ROUNDER. */
Expr *times_power_of_two(Builder *b, Expr *x, Expr *rounded);
/* Splits a positive x into m * 2^e, and returns m, from sqrt(1/2) to sqrt(2). The exponent is a float: -inf for 0, and
 * x itself for an infinity or a NaN. */
Expr *split_exponent(Builder *b, Expr *x, Expr **exponent);

#endif
