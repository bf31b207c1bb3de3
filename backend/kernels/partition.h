/* A range divided into parts of at most two sizes, so that a kernel needs at most two copies of the code for a part. */
#ifndef NNCC_BACKEND_KERNELS_PARTITION_H
#define NNCC_BACKEND_KERNELS_PARTITION_H

#include "ir/loop/build.h"

/* Of `count` parts, the first `large` have `size`, and the others `small_size`. */
typedef struct Partition {
    int64_t count, large;
    int size, small_size;
} Partition;

Partition partition_evenly(int64_t total, int max_size); /* 49 by 6 is 4 x 6 + 5 x 5 */
Partition partition_greedily(int64_t total, int size);   /* 49 by 6 is 8 x 6 + 1 */

/* Where a part starts; the number may also be the count. */
Expr *part_start(Builder *b, Partition partition, Expr *number);

/* Where chunk `number` starts, when a total is divided into so many even chunks. */
Expr *chunk_start(Builder *b, Expr *number, int64_t chunks, int64_t total);

/* The numbers from `first` up to `end`. If `end` is NULL there is just the first, and FOR_IN needs no loop. */
typedef struct Range {
    Expr *first, *end;
} Range;

Range chunk_range(Builder *b, Expr *number, int64_t chunks, int64_t total);
#define FOR_IN(b, i, range) for (Expr * (i) = range_open(b, #i, range); i; (i) = block_close(b))
Expr *range_open(Builder *b, const char *name, Range range);

typedef struct Part {
    Expr *start; /* NULL when done */
    int size;
    Expr *number; /* with the range that parts of this size have */
    Expr *other;  /* the number as given, while the smaller size is still to come */
    bool branches;
} Part;

/* Generates the body for the part with this number: once for each size that it may have. */
#define FOR_EACH_SIZE(b, part, partition, number)                                                                      \
    for (Part part = part_open(b, partition, number); (part).start; part_next(b, partition, &(part)))
Part part_open(Builder *b, Partition partition, Expr *number);
void part_next(Builder *b, Partition partition, Part *part);

#endif
