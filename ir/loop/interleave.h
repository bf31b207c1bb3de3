/* Interleaves independent runs of statements. A processor looks only so far ahead: four long chains of arithmetic
 * side by side keep it busy, where one after another would each wait for itself. */
#ifndef NNCC_IR_LOOP_INTERLEAVE_H
#define NNCC_IR_LOOP_INTERLEAVE_H

#include "ir/loop/build.h"

enum { MAX_SEQUENCES = 4 };

/* A zeroed Interleaver is empty. */
typedef struct Interleaver {
    int count;
    int starts[MAX_SEQUENCES + 1];
} Interleaver;

/* What is built next, in the present block, needs nothing from the other sequences. */
void interleave_sequence(Builder *b, Interleaver *interleaver);
void interleave_finish(Builder *b, Interleaver *interleaver);

#endif
