/* The best k of each line, in order. There are three methods:
 *
 *   insertion  For a small k and many short lines. Each lane has a line of its own, whose best keys stay in registers.
 *   sieve      For a k that is a small part of the line. The line is dealt into 2k groups or more. The best of each
 *              group are sorted, and the k-th of them is a bar that at least k elements reach. Only those that reach it
 *              are sorted: fewer than 1.4 k on average, and hardly more than k if the line is in order already.
 *   whole      All of the line is sorted.
 *
 * A key has no room for an element of 64 bits. Those go through the sieve as float32s, which keeps their order but for
 * making ties. They are then sorted by the low halves of their ranks, and again by the high halves. */
#include "backend/kernels/sort/sort.h"

typedef struct TopK {
    Kernel *k;
    Builder *b;
    ScalarOp best;
    bool is_wide;     /* whether the elements have 64 bits */
    Shape around;     /* of the operand: [outer, length, inner] */
    Dim length, kept; /* of a line in the operand, and in the result */

    /* For the methods that take one line at a time. */
    Operand x, out; /* with the axis last */
    KeyBlock block;
    int64_t groups;             /* of the sieve, or 0 */
    Expr *line;                 /* its number */
    Expr *keys, *ranks, *bests; /* scratch: for each element, for each element, and for each group */
} TopK;

/* Insertion */

enum { MAX_INSERTED = 16 };

/* The new key goes in where it belongs, and the worst falls off the end. */
static void insert_key(const TopK *t, Expr *const *sorted, int count, Expr *key)
{
    for (int i = count - 1; i >= 0; i--) {
        Expr *moved = i ? key_extreme(t->b, t->block, S_MAX, sorted[i - 1], key) : key;
        st_set(t->b, sorted[i], key_extreme(t->b, t->block, S_MIN, sorted[i], moved));
    }
}

/* A vector of ranks makes two vectors of keys. */
static void insert_lines(const TopK *t, const Operand *x, Shape from, const Cursor *e, Expr *(*sorted)[MAX_INSERTED])
{
    Builder *b = t->b;
    int count = (int)dim_max(t->kept);
    int halves = e->lanes.count > t->block.lanes ? 2 : 1;
    int lanes = e->lanes.count / halves;
    for (int half = 0; half < halves; half++)
        for (int i = 0; i < count; i++)
            sorted[half][i] = ex_local(b, "best", key_after_all(b, lanes));
    FOR (b, position, t->length) {
        Expr *index = index_around(b, from, e->at[0], position, e->at[1]);
        prefetch_row(t->k, x, from, index);
        Expr *ranks = ex_splat(b, rank_of(b, t->best, operand_load(b, x, index, e->lanes)), e->lanes.count);
        for (int half = 0; half < halves; half++)
            insert_key(t, sorted[half], count, key_of(b, ex_lanes(b, ranks, half * lanes, lanes), position));
    }
}

static void generate_insertion(const TopK *t)
{
    Builder *b = t->b;
    Operand x = t->k->in[0];
    Operand out = t->k->out;
    Shape from = t->around;
    if (dim_equal(from.at[2], 1)) { /* the lanes then go down the outer axis */
        x = operand_transposed(&x, from, INTS(2, 1, 0));
        out = operand_transposed(&out, SHAPE(from.at[0], t->kept, 1), INTS(2, 1, 0));
        from = SHAPE(1, t->length, from.at[0]);
    }
    Shape to = SHAPE(from.at[0], t->kept, from.at[2]);
    FOR_ELEMENTS (t->k, e, SHAPE(from.at[0], from.at[2]), t->k->lanes) {
        Expr *sorted[2][MAX_INSERTED] = {0};
        insert_lines(t, &x, from, &e, sorted);
        for (int i = 0; i < dim_max(t->kept); i++)
            IF (b, ex_lt(b, ix(b, i), ix(b, t->kept))) {
                Expr *keys = ex_join(b, (Expr *[]){sorted[0][i], sorted[1][i]}, sorted[1][i] ? 2 : 1);
                Expr *index = index_around(b, to, e.at[0], ix(b, i), e.at[1]);
                operand_store(b, &out, index, key_position(b, keys), e.lanes);
            }
    }
}

/* One line at a time */

static Expr *load_elements(const TopK *t, Expr *position, Lanes lanes)
{
    Builder *b = t->b;
    return ex_splat(b, operand_load(b, &t->x, ix_madd(b, t->line, t->length, position), lanes), lanes.count);
}

static Expr *load_short_ranks(const TopK *t, Strip v)
{
    Expr *x = load_elements(t, v.at, v.lanes);
    return rank_of(t->b, t->best, t->is_wide ? ex_convert(t->b, x, F32) : x);
}

static Expr *positions_from(Builder *b, Expr *first, int lanes)
{
    return ex_add(b, ex_convert(b, first, I64), ex_lane_numbers(b, I64, lanes));
}

/* As sieve_line, this leaves keys in the order of their positions, and returns their count. */
static Expr *take_whole_line(const TopK *t)
{
    Builder *b = t->b;
    FOR_VECTORS (b, v, t->length, t->block.lanes)
        st_store(b, t->keys, v.at, key_of(b, load_short_ranks(t, v), positions_from(b, v.at, v.lanes.count)));
    return ix(b, t->length);
}

/* Stores the line's ranks, and returns one that at least k of them reach. Element i is in group i % groups. */
static Expr *find_bar(const TopK *t)
{
    Builder *b = t->b;
    Expr *worst = ex_splat(b, ex_int(b, I32, INT32_MAX), t->k->lanes);
    FOR_VECTORS (b, v, t->groups, t->k->lanes)
        st_store(b, t->bests, v.at, worst);
    FOR_VECTORS (b, v, t->length, t->k->lanes) {
        Expr *ranks = ex_fill_tail(b, load_short_ranks(t, v), v.lanes, worst);
        st_store(b, t->ranks, v.at, ranks);
        Expr *group = ex_let(b, ix_mod(b, v.at, t->groups));
        st_store(b, t->bests, group, ex_min(b, ex_load(b, I32, t->bests, group, FULL(t->k->lanes)), ranks));
    }
    FOR_VECTORS (b, v, t->groups, t->block.lanes)
        st_store(b, t->keys, v.at, key_of(b, ex_load(b, I32, t->bests, v.at, v.lanes), ix(b, 0)));
    sort_keys(b, t->block, t->keys, ix(b, t->groups));
    return key_rank(b, ex_load(b, F64, t->keys, ix(b, dim_max(t->kept) - 1), SCALAR));
}

/* In a vector that has a candidate, every position is stored, and the count moves on past the good ones. Once there are
 * k, a tie with the bar has lost to them. So the bar is raised, or a line of equal values would be sorted whole. */
static Expr *sieve_line(const TopK *t)
{
    Builder *b = t->b;
    Expr *first_bar = find_bar(t);
    Expr *one = ex_int(b, I32, 1);
    Expr *raised = t->is_wide ? first_bar : ex_sub(b, ex_max(b, first_bar, ex_int(b, I32, INT32_MIN + 1)), one);
    Expr *bar = ex_local(b, "bar", first_bar);
    Expr *count = ex_local(b, "count", ix(b, 0));
    FOR_VECTORS (b, v, t->length, t->k->lanes)
        IF (b, ex_any(b, ex_le(b, ex_load(b, I32, t->ranks, v.at, FULL(t->k->lanes)), bar))) {
            for (int lane = 0; lane < v.lanes.active; lane++) {
                Expr *position = ix_plus(b, v.at, lane);
                Expr *rank = ex_load(b, I32, t->ranks, position, SCALAR);
                st_store(b, t->keys, ex_let(b, count), ex_convert(b, position, I64));
                Expr *is_in_line = lane_is_active(b, v.lanes, lane);
                Expr *passes = ex_and(b, is_in_line, ex_le(b, rank, bar));
                st_set(b, count, ex_add(b, ex_let(b, count), ex_select(b, passes, ix(b, 1), ix(b, 0))));
            }
            st_set(b, bar, ex_select(b, ex_lt(b, count, ix(b, t->kept)), first_bar, raised));
        }
    Expr *found = ix_assume(b, ex_let(b, count), dim_add(t->length, 1));
    FOR_RANGE (b, i, ix(b, 0), found) {
        Expr *position = ex_convert(b, ex_load(b, I64, t->keys, i, SCALAR), INDEX);
        st_store(b, t->keys, i, key_of(b, ex_load(b, I32, t->ranks, position, SCALAR), position));
    }
    return found;
}

static Expr *position_at(const TopK *t, Expr *i)
{
    Builder *b = t->b;
    return ix_assume(b, ex_convert(b, key_position(b, ex_load(b, F64, t->keys, i, SCALAR)), INDEX), t->length);
}

/* Sorts by one half of the 64-bit ranks, and keeps the present order of ties. Meanwhile a key holds its own place in
 * that order, and the positions wait where the short ranks were. */
static void sort_by_half(const TopK *t, Expr *count, Expr *is_high)
{
    Builder *b = t->b;
    FOR_RANGE (b, i, ix(b, 0), count) {
        Expr *position = position_at(t, i);
        Expr *rank = rank_of(b, t->best, load_elements(t, position, SCALAR));
        Expr *low = ex_xor(b, rank, ex_int(b, I64, INT32_MIN)); /* it has no sign of its own */
        st_store(b, t->ranks, i, ex_convert(b, position, I32));
        st_store(b, t->keys, i, key_of(b, ex_convert(b, ex_select(b, is_high, ex_shr(b, rank, 32), low), I32), i));
    }
    sort_keys(b, t->block, t->keys, count);
    FOR_RANGE (b, i, ix(b, 0), count)
        st_store(b, t->keys, i, ex_convert(b, ex_load(b, I32, t->ranks, position_at(t, i), SCALAR), I64));
}

static void generate_lines(KernelContext *ctx, TopK *t)
{
    Builder *b = t->b;
    t->x = operand_transposed(&t->k->in[0], t->around, INTS(0, 2, 1));
    t->out = operand_transposed(&t->k->out, SHAPE(t->around.at[0], t->kept, t->around.at[2]), INTS(0, 2, 1));
    int64_t room = dim_max(t->length) + max_i64(key_block_size(t->block), t->k->lanes);
    PARALLEL_FOR (t->k, line, dim_mul(t->around.at[0], t->around.at[2])) {
        t->line = line;
        t->keys = context_add_own_scratch(ctx, F64, room);
        t->ranks = t->groups || t->is_wide ? context_add_own_scratch(ctx, I32, room) : NULL;
        t->bests = t->groups ? context_add_own_scratch(ctx, I32, t->groups) : NULL;
        Expr *count = t->groups ? sieve_line(t) : take_whole_line(t);
        if (t->is_wide) {
            FOR (b, half, 2)
                sort_by_half(t, count, ex_eq(b, half, ix(b, 1)));
        } else {
            sort_keys(b, t->block, t->keys, count);
        }
        FOR_VECTORS (b, v, t->kept, t->block.lanes) {
            Expr *positions = key_position(b, ex_load(b, F64, t->keys, v.at, FULL(v.lanes.count)));
            operand_store(b, &t->out, ix_madd(b, line, t->kept, v.at), positions, v.lanes);
        }
    }
}

/* The plan */

/* More groups make a higher bar, and keep successive vectors from waiting for each other. So a long line gets up to
 * four vectors of them. The sieve sorts twice, and is not worth that for fewer than four elements in a group. */
static int64_t count_groups(const TopK *t)
{
    int64_t lanes = t->k->lanes;
    int64_t length = typical_size(t->length);
    int64_t groups = round_up(max_i64(2 * dim_max(t->kept), min_i64(length / (4 * lanes), 4 * lanes)), lanes);
    return length >= 4 * groups ? groups : 0;
}

/* In cycles for each line, as fitted on Ice Lake. Where a vector's elements are apart, each takes a load of its own. */
static bool is_insertion_quicker(const TopK *t)
{
    bool is_last_axis = dim_equal(t->around.at[2], 1);
    double length = (double)typical_size(t->length);
    double kept = (double)dim_max(t->kept);
    double lanes = (double)min_i64(typical_size(t->around.at[is_last_axis ? 0 : 2]), t->block.lanes);
    double inserting = length * ((kept + 4) / lanes + is_last_axis);
    double sorting = t->groups ? 150 + 40 * kept + length / 2 : 20 + 5 * length;
    return !t->is_wide && kept <= MAX_INSERTED && inserting < sorting + (is_last_axis ? 0 : length);
}

/* The plain nest needs no scratch and little code, which suits -Os and microcontrollers. */
bool generate_sort(KernelContext *ctx)
{
    Kernel *k = ctx->k;
    const Node *sort = k->anchor ? defined_by(k->anchor, OP_SORT) : NULL;
    if (!sort || k->lanes == 1 || ctx->options->small || !has_l2_cache(&ctx->target->machine))
        return false;
    TopK t = {k, ctx->b, sort->attrs.scalar, .is_wide = elem_bits(k->in[0].type.elem) == 64,
              .around = shape_around(type_shape(&k->in[0].type), sort->attrs.axis)};
    t.length = t.around.at[1];
    t.kept = dim_of(sort, sort->attrs.axis);
    if (dim_max(t.length) >= 1 << POSITION_BITS)
        return false;
    t.groups = count_groups(&t);
    t.block = key_block(ctx, t.groups ? t.groups : dim_max(t.length));
    if (is_insertion_quicker(&t)) {
        context_describe(ctx, "insertion, %d lines at once", k->lanes);
        generate_insertion(&t);
        return true;
    }
    context_describe(ctx, "%sbitonic sort, blocks of %d", t.groups ? "sieve, " : "", key_block_size(t.block));
    generate_lines(ctx, &t);
    return true;
}
