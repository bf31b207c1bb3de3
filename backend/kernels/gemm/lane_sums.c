/* Adds up the lanes of several vectors at once, in far fewer shuffles than each would take alone. */
#include "backend/kernels/gemm/microkernel.h"

/* Adds neighbouring runs of lanes. In each span of the result, the first half comes from x and the second from y. */
static Expr *add_neighbours(Builder *b, Expr *x, Expr *y, int run, int span)
{
    Expr *halves[2];
    for (int odd = 0; odd < 2; odd++) {
        int mask[MAX_LANES];
        for (int i = 0; i < x->lanes; i++) {
            int within = i % (span / 2);
            int source = i - i % span + (within / run * 2 + odd) * run + within % run;
            mask[i] = i % span < span / 2 ? source : x->lanes + source;
        }
        halves[odd] = ex_shuffle(b, x, y, mask, x->lanes);
    }
    return ex_add(b, halves[0], halves[1]);
}

Expr *merge_sums(Builder *b, Expr *x, Expr *y, int count)
{
    int span = (int)min_i64(x->lanes, SHUFFLE_LANES);
    return count < span ? add_neighbours(b, x, y, 1, span) : add_neighbours(b, x, y, span, x->lanes);
}

Expr *total_each(Builder *b, Expr *const *vectors, int count, int lanes)
{
    int span = (int)min_i64(vectors[0]->lanes, SHUFFLE_LANES);
    assert(count >= 1 && count <= lanes && lanes <= span);
    if (count == 1)
        return ex_splat(b, scalar_across(b, S_ADD, vectors[0]), lanes);
    Expr *sums[SHUFFLE_LANES] = {vectors[0]};
    for (int i = 1; i < span; i++)
        sums[i] = vectors[min_i64(i, count - 1)];
    for (int merged = 1; merged < span; merged *= 2)
        for (int i = 0; i < span; i += 2 * merged)
            sums[i] = merge_sums(b, sums[i], sums[i + merged], merged);
    Expr *total = sums[0];
    for (int half = total->lanes / 2; half >= span; half /= 2)
        total = ex_add(b, ex_lanes(b, total, 0, half), ex_lanes(b, total, half, half));
    return ex_lanes(b, total, 0, lanes);
}
