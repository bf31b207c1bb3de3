/* Interleaves independent runs of statements. A processor looks only so far ahead: four long chains of arithmetic
 * side by side keep it busy, where one after another would each wait for itself. */
#ifndef NNCC_IR_LOOP_INTERLEAVE_H
#define NNCC_IR_LOOP_INTERLEAVE_H

#include "ir/loop/build.h"

enum { MOST_STRANDS = 4 };

/* A zeroed Weave is empty. */
typedef struct Weave {
    int count;
    int starts[MOST_STRANDS + 1];
} Weave;

/* What is built next, in the present block, needs nothing from the other strands. */
void weave_strand(Builder *b, Weave *weave);
void weave_finish(Builder *b, Weave *weave);

#endif
