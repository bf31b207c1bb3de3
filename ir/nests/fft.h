/* The fast Fourier transform of Cooley and Tukey: in place, by decimation in time, with mixed radices. The nest of
 * OP_FOURIER and its tuned kernel are both made of these steps. Each lane of a vector has a transform of its own.
 *
 * There is only a forward transform. The inverse is the conjugate of that of the conjugate. A real signal of even
 * length is taken for a complex one of half that length, whose spectrum is then untangled. */
#ifndef NNCC_IR_NESTS_FFT_H
#define NNCC_IR_NESTS_FFT_H

#include "ir/graph/fourier.h"
#include "ir/kernel/kernel.h"

typedef struct Complex {
    Expr *re, *im;
} Complex;

Complex complex_times(Builder *b, Complex x, Complex y);
/* Transforms up to 16 values in registers. */
void fft_butterfly(Builder *b, Complex *x, int count);
/* Between bins k and n / 2 - k of a real signal's spectrum, and the same two of the half-length transform. It serves
 * both ways. The root is e^(-2 pi i k / n). */
void fft_untangle(Builder *b, Complex *low, Complex *high, Complex root);

typedef struct Fft {
    const Kernel *k;
    int64_t points; /* a divisor of the anchor's length */
    Operand work;   /* [point][part][lane], from the point `origin` on */
    Expr *origin;
    int lanes;
} Fft;

/* The complex points that the anchor's transform has. */
int64_t fft_points(const Node *fourier);
/* Where an input point must be put, so that the results come out in order: at its number with the digits reversed. */
Expr *fft_place(const Fft *f, Expr *point);
Complex fft_load(const Fft *f, Expr *place);
void fft_store(const Fft *f, Expr *place, Complex value);
void fft_passes(const Fft *f);

/* The anchor's whole transform of a frame, number by number, as they lie in its operand and in its result.
 * fft_put takes number `first` + i, where `first` is even and the window has been applied. */
int64_t fft_numbers_in(const Node *fourier);
int64_t fft_numbers_out(const Node *fourier);
Expr *fft_frame_start(const Kernel *k, Expr *frame); /* its index in the operand; frames count over all signals */
Expr *fft_load_windowed(const Kernel *k, Expr *frame_start, Expr *number, Lanes lanes);
void fft_put(const Fft *f, Expr *first, int i, Expr *value);
void fft_transform(const Fft *f, Expr *const *frame_starts); /* one for each lane */
Expr *fft_scale(const Kernel *k, int part, Expr *value);     /* gives a number of the result */

#endif
