/* Partitioning ranges, and branching on the size of a part. */
#include "backend/kernels/partition.h"

Partition partition_evenly(int64_t total, int max_size)
{
    int64_t count = ceil_div(total, max_size);
    int size = (int)ceil_div(total, count);
    return (Partition){count, total - count * (size - 1), size, size - 1};
}

Partition partition_greedily(int64_t total, int size)
{
    size = (int)min_i64(size, total);
    return (Partition){ceil_div(total, size), total / size, size, (int)(total % size)};
}

Expr *part_start(Builder *b, Partition partition, Expr *number)
{
    Expr *large = ex_min(b, number, ix(b, partition.large));
    return ix_madd(b, large, partition.size - partition.small_size, ix_times(b, number, partition.small_size));
}

Expr *chunk_start(Builder *b, Expr *number, int64_t chunks, int64_t total)
{
    /* The product of the number and the total could overflow a 32-bit index. */
    return ix_madd(b, number, total / chunks, ex_min(b, number, ix(b, total % chunks)));
}

/* Each branch narrows the range of the number, which lets index arithmetic simplify. */
Part part_open(Builder *b, Partition partition, Expr *number)
{
    number = ex_let(b, number);
    Expr *large = number;
    if (partition.large < partition.count) {
        if_open(b, ex_lt(b, number, ix(b, partition.large)));
        large = partition.large > 1 ? ix_assume(b, number, partition.large) : ix(b, 0);
    }
    return (Part){ix_times(b, large, partition.size), partition.size,
                  partition.large < partition.count ? number : NULL};
}

void part_next(Builder *b, Partition partition, Part *part)
{
    int64_t rest = partition.count - partition.large;
    if (!part->other) {
        if (rest)
            block_close(b);
        part->start = NULL;
        return;
    }
    st_else(b);
    Expr *small = rest > 1 ? ix_assume(b, ix_plus(b, part->other, -partition.large), rest) : ix(b, 0);
    *part = (Part){ix_madd(b, small, partition.small_size, ix(b, partition.large * partition.size)),
                   partition.small_size, NULL};
}
