/* Cutting ranges, and branching on the size of a piece. */
#include "backend/kernels/partition.h"

Cut cut_evenly(int64_t total, int most)
{
    int64_t count = ceil_div(total, most);
    int size = (int)ceil_div(total, count);
    return (Cut){count, total - count * (size - 1), size, size - 1};
}

Cut cut_greedily(int64_t total, int size)
{
    size = (int)min_i64(size, total);
    return (Cut){ceil_div(total, size), total / size, size, (int)(total % size)};
}

Expr *cut_start(Builder *b, Cut cut, Expr *number)
{
    Expr *large = ex_min(b, number, ix(b, cut.large));
    return ix_madd(b, large, cut.size - cut.small_size, ix_times(b, number, cut.small_size));
}

Expr *share_start(Builder *b, Expr *number, int64_t shares, int64_t total)
{
    /* The product of the number and the total could overflow a 32-bit index. */
    return ix_madd(b, number, total / shares, ex_min(b, number, ix(b, total % shares)));
}

/* Each branch narrows the range of the number, which lets index arithmetic simplify. */
Piece piece_open(Builder *b, Cut cut, Expr *number)
{
    number = ex_let(b, number);
    Expr *large = number;
    if (cut.large < cut.count) {
        if_open(b, ex_lt(b, number, ix(b, cut.large)));
        large = cut.large > 1 ? ix_assume(b, number, cut.large) : ix(b, 0);
    }
    return (Piece){ix_times(b, large, cut.size), cut.size, cut.large < cut.count ? number : NULL};
}

void piece_next(Builder *b, Cut cut, Piece *piece)
{
    int64_t rest = cut.count - cut.large;
    if (!piece->other) {
        if (rest)
            block_close(b);
        piece->start = NULL;
        return;
    }
    st_else(b);
    Expr *small = rest > 1 ? ix_assume(b, ix_plus(b, piece->other, -cut.large), rest) : ix(b, 0);
    *piece = (Piece){ix_madd(b, small, cut.small_size, ix(b, cut.large * cut.size)), cut.small_size, NULL};
}
