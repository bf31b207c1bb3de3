/* A binary heap of positions in a line of a kernel's first operand. It lies in the same line of the result, so a nest
 * needs no other memory to sort. */
#ifndef NNCC_IR_NESTS_HEAP_H
#define NNCC_IR_NESTS_HEAP_H

#include "ir/kernel/kernel.h"

typedef struct Heap {
    Kernel *k;
    Expr *line;
    bool largest_is_best; /* a NaN is larger than every number. Of equal values, the earlier is better */
    bool best_on_top;     /* or else the worst */
    bool from_end;        /* slot 0 is the line's last element */
} Heap;

Expr *heap_get(const Heap *h, Expr *slot);
void heap_set(const Heap *h, Expr *slot, Expr *position);
/* Whether position i belongs nearer to the top than position j. */
Expr *heap_is_above(const Heap *h, Expr *i, Expr *j);
/* Puts a position into the slot, and lets it sink among the first `size`. */
void heap_sift(const Heap *h, Expr *slot, Expr *position, Expr *size);
/* A step of heapsort: the top goes to the last slot, which leaves the heap. */
void heap_pop(const Heap *h, Expr *last);

#endif
