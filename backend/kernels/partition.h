/* A range cut into pieces of at most two sizes, so that a kernel needs at most two copies of the code for a piece. */
#ifndef NNCC_BACKEND_KERNELS_PARTITION_H
#define NNCC_BACKEND_KERNELS_PARTITION_H

#include "ir/loop/build.h"

/* Of `count` pieces, the first `large` have `size`, and the others `small_size`. */
typedef struct Cut {
    int64_t count, large;
    int size, small_size;
} Cut;

Cut cut_evenly(int64_t total, int most);   /* 49 by 6 is 4 x 6 + 5 x 5 */
Cut cut_greedily(int64_t total, int size); /* 49 by 6 is 8 x 6 + 1 */

/* Where a piece starts; the number may also be the count. */
Expr *cut_start(Builder *b, Cut cut, Expr *number);

/* Where share `number` starts, when a total is dealt into so many even shares. */
Expr *share_start(Builder *b, Expr *number, int64_t shares, int64_t total);

typedef struct Piece {
    Expr *start; /* NULL when done */
    int size;
    Expr *other; /* the piece's number, while the smaller size is still to come */
} Piece;

/* Generates the body for the piece with this number: once for each size that it may have. */
#define WITH_PIECE(b, piece, cut, number)                                                                              \
    for (Piece piece = piece_open(b, cut, number); (piece).start; piece_next(b, cut, &(piece)))
Piece piece_open(Builder *b, Cut cut, Expr *number);
void piece_next(Builder *b, Cut cut, Piece *piece);

#endif
