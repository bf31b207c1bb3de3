/* Cutting ranges, and branching on the size of a piece. */
#include "backend/kernels/partition.h"

Partition partition_evenly(int64_t total, int most)
{
    int64_t count = ceil_div(total, most);
    int size = (int)ceil_div(total, count);
    return (Partition){count, total - count * (size - 1), size, size - 1};
}

Partition partition_greedily(int64_t total, int size)
{
    size = (int)min_i64(size, total);
    return (Partition){ceil_div(total, size), total / size, size, (int)(total % size)};
}

Expr *part_start(Builder *b, Partition cut, Expr *number)
{
    Expr *large = ex_min(b, number, ix(b, cut.large));
    return ix_madd(b, large, cut.size - cut.small_size, ix_times(b, number, cut.small_size));
}

Expr *chunk_start(Builder *b, Expr *number, int64_t shares, int64_t total)
{
    /* The product of the number and the total could overflow a 32-bit index. */
    return ix_madd(b, number, total / shares, ex_min(b, number, ix(b, total % shares)));
}

/* Each branch narrows the range of the number, which lets index arithmetic simplify. */
Part part_open(Builder *b, Partition cut, Expr *number)
{
    number = ex_let(b, number);
    Expr *large = number;
    if (cut.large < cut.count) {
        if_open(b, ex_lt(b, number, ix(b, cut.large)));
        large = cut.large > 1 ? ix_assume(b, number, cut.large) : ix(b, 0);
    }
    return (Part){ix_times(b, large, cut.size), cut.size, cut.large < cut.count ? number : NULL};
}

void part_next(Builder *b, Partition cut, Part *part)
{
    int64_t rest = cut.count - cut.large;
    if (!part->other) {
        if (rest)
            block_close(b);
        part->start = NULL;
        return;
    }
    st_else(b);
    Expr *small = rest > 1 ? ix_assume(b, ix_plus(b, part->other, -cut.large), rest) : ix(b, 0);
    *part = (Part){ix_madd(b, small, cut.small_size, ix(b, cut.large * cut.size)), cut.small_size, NULL};
}
