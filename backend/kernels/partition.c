/* Partitioning ranges, and branching on the size of a part. */
#include "backend/kernels/partition.h"

static Dim clamped(Dim x, Dim low, Dim high)
{
    return dim_smaller(dim_larger(x, low), high);
}

Partition partition_dim_evenly(Dim total, int max_size)
{
    if (!dim_is_fixed(total) && dim_is_multiple(total, max_size, NULL))
        return partition_greedily(total, max_size);
    /* The sizes that occur. From max_size squared on, they are always the two largest. */
    int64_t first = max_i64(dim_min(total), 1);
    int64_t last = min_i64(dim_max(total), sat_add(first, (int64_t)max_size * max_size));
    int64_t least = max_size;
    int64_t size = 1;
    for (int64_t t = first; t <= last; t++) {
        least = min_i64(least, t / ceil_div(t, max_size));
        size = max_i64(size, ceil_div(t, ceil_div(t, max_size)));
    }
    Dim count = dim_ceil_div(total, max_size);
    Dim small = least >= size - 1 ? DIM(size - 1) : clamped(dim_div(total, count), DIM(least), DIM(size - 1));
    Dim large = clamped(dim_sub(total, dim_mul(count, small)), DIM(0), count);
    return (Partition){total, count, large, (int)size, small};
}

Partition partition_in_steps(Dim total, int size, int step)
{
    size = (int)(dim_is_fixed(total) ? min_i64(size, total.constant) : min_i64(size, round_up(dim_max(total), step)));
    Dim large = dim_div(total, size);
    Dim rest = dim_mod(total, size);
    if (dim_is_fixed(rest))
        return (Partition){total, dim_add(large, rest.constant > 0), large, size, rest};
    Dim count = dim_add(large, dim_ceil_div(rest, step));
    return (Partition){total, count, large, size, DIM(step), .overshoots = !dim_is_multiple(rest, step, NULL)};
}

Expr *part_start(Builder *b, Partition partition, Expr *number)
{
    Expr *large = ex_min(b, number, ix(b, partition.large));
    int64_t more = dim_is_fixed(partition.small_size) ? partition.size - partition.small_size.constant : 1;
    Expr *start = ix_madd(b, large, more, ix_times(b, number, partition.small_size));
    return partition.overshoots ? ex_min(b, start, ix(b, partition.total)) : start;
}

Expr *chunk_start_dim(Builder *b, Expr *number, Dim chunks, Dim total)
{
    /* The product of the number and the total could overflow a 32-bit index. */
    Dim rest = dim_larger(dim_mod(total, chunks), 0);
    return ix_madd(b, number, dim_div(total, chunks), ex_min(b, number, ix(b, rest)));
}

Range chunk_range(Builder *b, Expr *number, Dim chunks, Dim total)
{
    if (dim_equal(chunks, total))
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

/* These narrow the ranges of the number and the start, which lets index arithmetic simplify. */
static Expr *one_of(Builder *b, Expr *number, Dim count)
{
    return dim_max(count) > 1 ? ix_assume(b, number, count) : ix(b, 0);
}

static void place_part(Builder *b, Part *part, Expr *start, int size)
{
    part->start = dim_is_fixed(part->total) ? start : ix_assume(b, start, dim_sub(part->total, size - 1));
    part->size = size;
}

static void make_large(Builder *b, Partition partition, Expr *number, Part *part)
{
    bool may_be_small = number->high >= dim_min(partition.large) && !dim_equal(partition.large, partition.count);
    part->number = may_be_small ? one_of(b, number, partition.large) : number;
    place_part(b, part, ix_times(b, part->number, partition.size), partition.size);
}

static void make_small(Builder *b, Partition partition, Expr *number, Part *part)
{
    int size = (int)partition.small_size.constant;
    Expr *small = one_of(b, ex_sub(b, number, ix(b, partition.large)), dim_sub(partition.count, partition.large));
    Expr *start = ix_madd(b, small, size, ix(b, dim_mul(partition.large, partition.size)));
    part->number = ix_plus(b, small, partition.large);
    place_part(b, part, start, partition.overshoots ? 1 : size);
    part->size = size;
    if (partition.overshoots)
        part->actual = ex_clamp(b, ex_sub(b, ix(b, partition.total), part->start), 1, size);
}

/* One of the many sizes of an even partition. The least needs no test. */
static void branch_on_size(Builder *b, Partition partition, int size, Part *part)
{
    Expr *start = ex_let(b, part_start(b, partition, part->number));
    if (size > dim_min(partition.small_size))
        if_open(b, ex_eq(b, part->found, ix(b, size)));
    else
        part->other = NULL;
    place_part(b, part, start, size);
}

Part part_open(Builder *b, Partition partition, Expr *number)
{
    number = ex_let(b, number);
    Part part = {.total = partition.total, .depth = b->open.len};
    if (!dim_is_fixed(partition.small_size)) {
        part.number = part.other = number;
        Expr *more = ex_select(b, ex_lt(b, number, ix(b, partition.large)), ix(b, 1), ix(b, 0));
        part.found = ex_local(b, "size", ix_plus(b, more, partition.small_size));
        branch_on_size(b, partition, partition.size, &part);
        return part;
    }
    bool has_small = !dim_equal(partition.large, partition.count) && partition.small_size.constant > 0;
    Expr *is_large = has_small ? ex_lt(b, number, ix(b, partition.large)) : ex_int(b, BOOL, true);
    if (is_large->kind != EX_CONST) {
        if_open(b, is_large);
        part.other = number;
    }
    (is_large->kind != EX_CONST || is_large->value.i ? make_large : make_small)(b, partition, number, &part);
    return part;
}

void part_next(Builder *b, Partition partition, Part *part)
{
    if (!part->other) {
        loops_close(b, part->depth);
        part->start = NULL;
        return;
    }
    st_else(b);
    if (part->found) {
        branch_on_size(b, partition, part->size - 1, part);
    } else {
        make_small(b, partition, part->other, part);
        part->other = NULL;
    }
}

Lanes part_lanes(Part part, int first, int count)
{
    assert(!part.actual || (first == 0 && count >= part.size));
    return (Lanes){count, (int)min_i64(count, part.size - first), part.actual, part.total};
}
