/* The arithmetic of a Fourier transform, on complex values in registers. */
#include <math.h>

#include "ir/nests/fft.h"

enum { MAX_VALUES = 16 };

static Complex plus(Builder *b, Complex x, Complex y)
{
    Expr *re = ex_add(b, x.re, y.re);
    return (Complex){re, ex_add(b, x.im, y.im)};
}

static Complex minus(Builder *b, Complex x, Complex y)
{
    Expr *re = ex_sub(b, x.re, y.re);
    return (Complex){re, ex_sub(b, x.im, y.im)};
}

/* x - i y and x + i y */
static void turn_and_combine(Builder *b, Complex x, Complex y, Complex *difference, Complex *sum)
{
    difference->re = ex_add(b, x.re, y.im);
    difference->im = ex_sub(b, x.im, y.re);
    sum->re = ex_sub(b, x.re, y.im);
    sum->im = ex_add(b, x.im, y.re);
}

/* x * factor + sum, or without the sum if its parts are NULL */
static Complex scale_and_add(Builder *b, Complex x, double factor, Complex sum)
{
    Expr *c = ex_like(b, x.re, factor);
    Expr *re = sum.re ? ex_fma(b, x.re, c, sum.re) : ex_mul(b, x.re, c);
    return (Complex){re, sum.im ? ex_fma(b, x.im, c, sum.im) : ex_mul(b, x.im, c)};
}

Complex complex_times(Builder *b, Complex x, Complex y)
{
    Expr *cross = ex_mul(b, x.im, y.im);
    Expr *re = ex_fma(b, x.re, y.re, scalar_negate(b, cross));
    return (Complex){re, ex_fma(b, x.re, y.im, ex_mul(b, x.im, y.re))};
}

/* Values j and count - j meet the same cosines and opposite sines, and so do those two results. */
static void transform_odd(Builder *b, Complex *x, int count)
{
    Complex first = x[0];
    Complex sums[MAX_VALUES];
    Complex differences[MAX_VALUES];
    for (int j = 1; j <= count / 2; j++) {
        sums[j] = plus(b, x[j], x[count - j]);
        differences[j] = minus(b, x[j], x[count - j]);
        x[0] = plus(b, x[0], sums[j]);
    }
    for (int k = 1; k <= count / 2; k++) {
        Complex cosines = first;
        Complex sines = {0};
        for (int j = 1; j <= count / 2; j++) {
            double angle = 2 * M_PI * (j * k % count) / count;
            cosines = scale_and_add(b, sums[j], cos(angle), cosines);
            sines = scale_and_add(b, differences[j], sin(angle), sines);
        }
        turn_and_combine(b, cosines, sines, &x[k], &x[count - k]);
    }
}

void fft_butterfly(Builder *b, Complex *x, int count)
{
    assert(count <= MAX_VALUES);
    if (count % 2) {
        transform_odd(b, x, count);
        return;
    }
    int half = count / 2;
    Complex halves[2][MAX_VALUES / 2] = {0}; /* the even values, and the odd */
    for (int j = 0; j < count; j++)
        halves[j % 2][j / 2] = x[j];
    fft_butterfly(b, halves[0], half);
    fft_butterfly(b, halves[1], half);
    for (int k = 0; k < half; k++) {
        Complex odd = halves[1][k];
        if (2 * k == half) { /* the root is -i */
            turn_and_combine(b, halves[0][k], odd, &x[k], &x[k + half]);
            continue;
        }
        double angle = -M_PI * k / half;
        if (k > 0)
            odd = complex_times(b, odd, (Complex){ex_like(b, odd.re, cos(angle)), ex_like(b, odd.re, sin(angle))});
        x[k] = plus(b, halves[0][k], odd);
        x[k + half] = minus(b, halves[0][k], odd);
    }
}

/* With h the conjugate of `high`, (low + h) / 2 is the bin of the even samples, and (low - h) / 2i that of the odd. */
void fft_untangle(Builder *b, Complex *low, Complex *high, Complex root)
{
    Complex h = {high->re, scalar_negate(b, high->im)};
    Complex even = scale_and_add(b, plus(b, *low, h), 0.5, (Complex){0});
    Complex odd = scale_and_add(b, minus(b, *low, h), 0.5, (Complex){0});
    turn_and_combine(b, even, complex_times(b, odd, root), low, high);
    high->im = scalar_negate(b, high->im);
}
