/* A range divided into parts, where a kernel needs a copy of the code for each size that a part can have.
 *
 * A fixed total has parts of at most two sizes. If the total varies, the run counts the parts, and branches to the copy
 * for each. A total may be an integer or a Dim. */
#ifndef NNCC_BACKEND_KERNELS_PARTITION_H
#define NNCC_BACKEND_KERNELS_PARTITION_H

#include "ir/loop/build.h"

/* Of `count` parts, the first `large` have `size`, and the others `small_size`. Only in an even partition can that
 * vary. The large parts are then one larger than it, and `size` is the most that any part can have. */
typedef struct Partition {
    Dim total, count, large;
    int size;
    Dim small_size;
    bool overshoots; /* the last small part may reach past the total, and is then cut short by a mask */
} Partition;

/* 49 by 6 is 4 x 6 + 5 x 5. No part is much smaller than it need be, but a total that may be small takes a copy of the
 * code for every size. */
#define partition_evenly(total, max_size) partition_dim_evenly(DIM(total), max_size)
/* 49 by 6 is 8 x 6 + 1. A rest that varies is one masked part. */
#define partition_greedily(total, size) partition_in_steps(DIM(total), size, size)
Partition partition_dim_evenly(Dim total, int max_size);
/* Greedy too, but a rest that varies goes in parts of `step`, which divides the size: a panel's in single vectors, or a
 * tile's in single rows. With a step of 1 there are no masks. */
Partition partition_in_steps(Dim total, int size, int step);

/* Where a part starts; the number may also be the count. */
Expr *part_start(Builder *b, Partition partition, Expr *number);

/* Where chunk `number` starts, when a total is divided into so many even chunks. */
#define chunk_start(b, number, chunks, total) chunk_start_dim(b, number, DIM(chunks), DIM(total))
Expr *chunk_start_dim(Builder *b, Expr *number, Dim chunks, Dim total);

/* The numbers from `first` up to `end`. If `end` is NULL there is just the first, and FOR_IN needs no loop. */
typedef struct Range {
    Expr *first, *end;
} Range;

Range chunk_range(Builder *b, Expr *number, Dim chunks, Dim total);
#define FOR_IN(b, i, range) for (Expr * (i) = range_open(b, #i, range); i; (i) = block_close(b))
Expr *range_open(Builder *b, const char *name, Range range);

typedef struct Part {
    Expr *start; /* NULL when done */
    int size;
    Expr *actual; /* of a masked part: how much of its size lies within the total. Else NULL */
    Dim total;
    Expr *number; /* with the range that parts of this size have */

    /* While other sizes are still to come: the number as given, and the size as the run finds it, if that is needed. */
    Expr *other, *found;
    int depth; /* of the blocks around the branches */
} Part;

/* Generates the body for the part with this number: once for each size that it may have. */
#define FOR_EACH_SIZE(b, part, partition, number)                                                                      \
    for (Part part = part_open(b, partition, number); (part).start; part_next(b, partition, &(part)))
Part part_open(Builder *b, Partition partition, Expr *number);
void part_next(Builder *b, Partition partition, Part *part);

/* The vector of `count` lanes that starts at element `first` of a part. A masked part is one vector. */
Lanes part_lanes(Part part, int first, int count);

#endif
