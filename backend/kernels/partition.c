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

Range chunk_range(Builder *b, Expr *number, int64_t chunks, int64_t total)
{
    if (chunks == total)
        return (Range){.first = number};
    Expr *first = ex_let(b, chunk_start(b, number, chunks, total));
    return (Range){first, ex_let(b, chunk_start(b, ix_plus(b, number, 1), chunks, total))};
}

Expr *range_open(Builder *b, const char *name, Range range)
{
    if (range.end)
        return loop_open(b, ST_FOR, name, range.first, range.end);
    loop_open(b, ST_FOR, name, ix(b, 0), ix(b, 1)); /* for block_close to close */
    return range.first;
}

/* These two narrow the range of the number, which lets index arithmetic simplify. */
static Part large_part(Builder *b, Partition partition, Expr *number)
{
    if (number->high >= partition.large && partition.large < partition.count)
        number = partition.large > 1 ? ix_assume(b, number, partition.large) : ix(b, 0);
    return (Part){ix_times(b, number, partition.size), partition.size, number};
}

static Part small_part(Builder *b, Partition partition, Expr *number)
{
    int64_t rest = partition.count - partition.large;
    Expr *small = rest > 1 ? ix_assume(b, ix_plus(b, number, -partition.large), rest) : ix(b, 0);
    Expr *start = ix_madd(b, small, partition.small_size, ix(b, partition.large * partition.size));
    return (Part){start, partition.small_size, ix_plus(b, small, partition.large)};
}

Part part_open(Builder *b, Partition partition, Expr *number)
{
    number = ex_let(b, number);
    if (partition.large == partition.count || number->high < partition.large)
        return large_part(b, partition, number);
    if (number->low >= partition.large)
        return small_part(b, partition, number);
    if_open(b, ex_lt(b, number, ix(b, partition.large)));
    Part part = large_part(b, partition, number);
    part.other = number;
    part.branches = true;
    return part;
}

void part_next(Builder *b, Partition partition, Part *part)
{
    if (part->other) {
        st_else(b);
        *part = small_part(b, partition, part->other);
        part->branches = true;
        return;
    }
    if (part->branches)
        block_close(b);
    part->start = NULL;
}
