/* Batcher's bitonic sort, in the form where every exchange puts the lesser key first:
 *
 *     for run in 1, 2, 4, ...:                  merges sorted runs of this length in pairs
 *         exchange key i with key i ^ (2 run - 1), its mirror image in the other run
 *         for gap in run / 2, ..., 2, 1:
 *             exchange key i with key i ^ gap
 *
 * Keys past the end would be the greatest and never move, so their exchanges are left out and any count will do. All
 * exchanges within a block are made in registers. That is n log^2 n steps, but each takes a whole vector and none
 * branches on the data. */
#include "backend/kernels/sort/sort.h"

enum { MAX_VECTORS = 8 };

/* An exchange holds two more vectors, and the patterns of its shuffles. */
KeyBlock key_block(const KernelContext *ctx, int64_t keys)
{
    int lanes = ctx->target->lanes / 2;
    int vectors = lanes_for(ceil_div(keys, lanes), (int)min_i64(ctx->target->registers / 2, MAX_VECTORS));
    return (KeyBlock){vectors, lanes, ctx->options->for_c_compiler};
}

int key_block_size(KeyBlock block)
{
    return block.vectors * block.lanes;
}

/* Lane i of the result is lane i ^ flip. */
static Expr *flip_lanes(Builder *b, Expr *x, int flip)
{
    int mask[MAX_LANES];
    for (int i = 0; i < x->lanes; i++)
        mask[i] = i ^ flip;
    return flip ? ex_shuffle(b, x, x, mask, x->lanes) : x;
}

static void exchange_vectors(Builder *b, KeyBlock block, Expr **first, Expr **second, int flip)
{
    Expr *facing = flip_lanes(b, *second, flip);
    *second = flip_lanes(b, key_extreme(b, block, S_MAX, *first, facing), flip);
    *first = key_extreme(b, block, S_MIN, *first, facing);
}

static Expr *exchange_lanes(Builder *b, KeyBlock block, Expr *x, int flip)
{
    Expr *facing = flip_lanes(b, x, flip);
    Expr *lesser = key_extreme(b, block, S_MIN, x, facing);
    int mask[MAX_LANES];
    for (int i = 0; i < x->lanes; i++)
        mask[i] = i < (i ^ flip) ? i : x->lanes + i;
    return ex_shuffle(b, lesser, key_extreme(b, block, S_MAX, x, facing), mask, x->lanes);
}

/* Each key i of a block with key i ^ flip. */
static void exchange_in_block(Builder *b, KeyBlock block, Expr **vectors, int flip)
{
    for (int v = 0; v < block.vectors; v++) {
        int other = v ^ (flip / block.lanes);
        if (other == v)
            vectors[v] = exchange_lanes(b, block, vectors[v], flip);
        else if (other > v)
            exchange_vectors(b, block, &vectors[v], &vectors[other], flip % block.lanes);
    }
}

static void close_gaps(Builder *b, KeyBlock block, Expr **vectors, int run)
{
    for (int gap = run / 2; gap > 0; gap /= 2)
        exchange_in_block(b, block, vectors, gap);
}

typedef struct Blocks {
    Builder *b;
    KeyBlock block;
    Expr *keys, *count;
} Blocks;

static Expr *vector_index(const Blocks *s, Expr *block, int vector)
{
    return ix_madd(s->b, block, key_block_size(s->block), ix(s->b, vector * s->block.lanes));
}

static Expr *load_vector(const Blocks *s, Expr *block, int vector)
{
    return ex_load(s->b, F64, s->keys, vector_index(s, block, vector), FULL(s->block.lanes));
}

/* Sorts each block. If it is bitonic, as the exchanges between blocks leave it, only the gaps are left to do. */
static void sort_each_block(const Blocks *s, bool is_bitonic)
{
    Builder *b = s->b;
    int size = key_block_size(s->block);
    FOR_RANGE (b, block, ix(b, 0), s->count) {
        Expr *vectors[MAX_VECTORS] = {0};
        for (int v = 0; v < s->block.vectors; v++)
            vectors[v] = load_vector(s, block, v);
        for (int run = 1; !is_bitonic && run < size; run *= 2) {
            exchange_in_block(b, s->block, vectors, 2 * run - 1);
            close_gaps(b, s->block, vectors, run);
        }
        if (is_bitonic)
            close_gaps(b, s->block, vectors, size);
        for (int v = 0; v < s->block.vectors; v++)
            st_store(b, s->keys, vector_index(s, block, v), vectors[v]);
    }
}

/* Each block i with block i ^ flip: key for key, or else each key with its mirror image. */
static void exchange_blocks(const Blocks *s, Expr *flip, bool mirrors)
{
    Builder *b = s->b;
    FOR_RANGE (b, block, ix(b, 0), s->count) {
        Expr *other = ex_xor(b, block, flip);
        Expr *is_later = ex_lt(b, block, other);
        IF (b, ex_and(b, is_later, ex_lt(b, other, s->count)))
            for (int v = 0; v < s->block.vectors; v++) {
                int facing = mirrors ? s->block.vectors - 1 - v : v;
                Expr *first = load_vector(s, block, v);
                Expr *second = load_vector(s, other, facing);
                exchange_vectors(b, s->block, &first, &second, mirrors ? s->block.lanes - 1 : 0);
                st_store(b, s->keys, vector_index(s, block, v), first);
                st_store(b, s->keys, vector_index(s, other, facing), second);
            }
    }
}

static void merge_runs(const Blocks *s, Expr *run)
{
    Builder *b = s->b;
    exchange_blocks(s, ex_let(b, ix_madd(b, run, 2, ix(b, -1))), true);
    Expr *gap = ex_local(b, "gap", run);
    Expr *has_gap = ex_local(b, "has_gap", ex_lt(b, ix(b, 1), gap));
    WHILE (b, has_gap) {
        st_set(b, gap, ex_shr(b, gap, 1));
        exchange_blocks(s, ex_let(b, gap), false);
        st_set(b, has_gap, ex_lt(b, ix(b, 1), gap));
    }
    sort_each_block(s, true);
}

void sort_keys(Builder *b, KeyBlock block, Expr *keys, Expr *count)
{
    int size = key_block_size(block);
    Blocks s = {b, block, keys, ex_let(b, ix_div(b, ix_plus(b, count, size - 1), size))};
    for (int v = 0; v < block.vectors && !ix_is_multiple(count, size); v++)
        st_store(b, keys, ix_plus(b, count, v * block.lanes), key_after_all(b, block.lanes));
    sort_each_block(&s, false);
    if (s.count->high <= 1)
        return;
    Expr *run = ex_local(b, "run", ix(b, 1));
    Expr *has_runs = ex_local(b, "has_runs", ex_lt(b, run, s.count));
    WHILE (b, has_runs) {
        merge_runs(&s, ex_let(b, run));
        st_set(b, run, ex_shl(b, run, 1));
        st_set(b, has_runs, ex_lt(b, run, s.count));
    }
}
