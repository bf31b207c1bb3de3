/* Sorting without branches, by keys.
 *
 * An element's rank is an integer that is less the better the element is. Its key is its rank followed by its position,
 * so no two keys are equal, and of equal elements the earlier comes first. A key's bits are those of a positive
 * float64, since every vector unit has a minimum and a maximum of those, and few have them for 64-bit integers:
 *
 *     | 0 0 1 | rank + 2^31: 32 bits | position: 29 bits |
 */
#ifndef NNCC_BACKEND_KERNELS_SORT_SORT_H
#define NNCC_BACKEND_KERNELS_SORT_SORT_H

#include "backend/kernels/kernels.h"

/* keys.c */
enum { POSITION_BITS = 29 };

/* An I32, or an I64 for an element of 64 bits. `best` is S_MAX or S_MIN. A NaN is larger than every number. */
Expr *rank_of(Builder *b, ScalarOp best, Expr *x);
Expr *key_of(Builder *b, Expr *rank, Expr *position); /* of an I32, and an integer of any type */
Expr *key_rank(Builder *b, Expr *key);
Expr *key_position(Builder *b, Expr *key); /* an I64 */
Expr *key_after_all(Builder *b, int lanes);

/* As many keys as are sorted in registers: so many vectors of so many lanes. */
typedef struct KeyBlock {
    int vectors, lanes;
    bool subtracts; /* whether keys are ordered as integers. gcc makes a dozen instructions of a float64 minimum */
} KeyBlock;

/* The lesser of two keys for S_MIN, and the greater for S_MAX. */
Expr *key_extreme(Builder *b, KeyBlock block, ScalarOp op, Expr *x, Expr *y);

/* bitonic.c. The block for about so many keys. */
KeyBlock key_block(const KernelContext *ctx, int64_t keys);
int key_block_size(KeyBlock block);
/* Sorts the first `count` keys in rising order. Their memory must have room for one block more. */
void sort_keys(Builder *b, KeyBlock block, Expr *keys, Expr *count);

#endif
