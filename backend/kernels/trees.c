/* Decision trees without branches. A walk is a chain of dependent loads, and a branch on each comparison would be
 * mispredicted about every other time. So the comparison is added to an index, and a tile of several walks advances in
 * step, which hides the latency of each behind the others:
 *
 *     for block of rows:                         shared between threads
 *         keys = the block's rows
 *         for group, tile of trees:              its nodes stay in the first cache for the whole block
 *             for tile of rows:
 *                 at[] = roots
 *                 repeat:  at[] += offset[at[]] + (keys[row][feature[at[]]] > threshold[at[]])
 *                 totals[row][group] += leaves[at[]]
 *         store totals
 *
 * A tile takes as many trees as it can, so one row is as well served as many. The children of a split lie side by side.
 * A leaf is a node that leads to itself: its offset is 0, and its feature is one more column of keys, which is 0 and so
 * exceeds no threshold. That frees its threshold to hold its value, or the number of its row of values. */
#include "ir/graph/trees.h"

#include "backend/kernels/gemm/microkernel.h"

enum {
    /* A step has a latency of 12 cycles and 4 loads, of which Zen 3 starts 3 a cycle. x86-64 has no registers for more.
     */
    MAX_WALKS = 8,
    /* Trees up to this deep take all their steps. In deeper ones most paths are much shorter than the longest, so the
     * tile looks after every few steps whether it is done, at the price of one misprediction. Measured on Zen 3. */
    MAX_FIXED_DEPTH = 8,
    STEPS_PER_LOOK = 2,
};

typedef struct Forest {
    KernelContext *ctx;
    Tensor roots, splits, thresholds, leaves; /* the operands */
    Dim rows;
    int64_t features, groups, trees, width;
    int64_t split_count;

    int tile_rows, tile_trees;
    int64_t tiles; /* of trees, in each group */
    int64_t block_rows;
    int lanes;
    int64_t padded_width; /* whole vectors */
    bool is_inline;       /* a leaf's one value stands in place of its threshold */
    bool stops_early;

    /* A node is a threshold of the keys' type, then its feature and its offset, of the type `field`. */
    Elem key, field;
    int64_t *pairs; /* by split: the place of its low child. If it is a root, it lies just before that itself */
    int32_t *depths;
    int64_t lone_leaves; /* the place of the roots that are leaves, after all the pairs */
} Forest;

static int64_t split_field(const Forest *f, int64_t split, int field)
{
    return tensor_get(&f->splits, split * SPLIT_FIELDS + field).i;
}

static int32_t depth_of(const Forest *f, int64_t node)
{
    return node < 0 ? 0 : f->depths[node];
}

/* Parents go before their children, so that every offset is positive. Returns the largest offset. */
static int64_t place_nodes(Forest *f)
{
    Arena *arena = f->ctx->temp_arena;
    bool *is_root = NEW_ARRAY(arena, bool, f->split_count);
    for (int64_t i = 0; i < f->groups * f->trees; i++)
        if (tensor_get(&f->roots, i).i >= 0)
            is_root[tensor_get(&f->roots, i).i] = true;
    f->pairs = NEW_ARRAY(arena, int64_t, f->split_count);
    for (int64_t i = f->split_count - 1; i >= 0; i--) {
        f->pairs[i] = f->lone_leaves + is_root[i];
        f->lone_leaves = f->pairs[i] + 2;
    }
    f->depths = NEW_ARRAY(arena, int32_t, f->split_count);
    int64_t largest = 1;
    for (int64_t i = 0; i < f->split_count; i++) {
        for (int side = SPLIT_LOW; side <= SPLIT_HIGH; side++) {
            int64_t child = split_field(f, i, side);
            f->depths[i] = (int32_t)max_i64(f->depths[i], depth_of(f, child) + 1);
            largest = max_i64(largest, child < 0 ? 0 : f->pairs[child] - f->pairs[i]);
        }
        f->stops_early |= f->depths[i] > MAX_FIXED_DEPTH;
    }
    return largest;
}

static void plan_forest(Forest *f)
{
    const KernelContext *ctx = f->ctx;
    /* A microcontroller runs in order, and gains nothing from a second walk. */
    bool is_small = ctx->options->small || !has_l2_cache(&ctx->target->machine);
    int walks = is_small ? 1 : MAX_WALKS;
    int64_t rows = dim_max(f->rows); /* fewer only leave the last block short */
    f->tiles = ceil_div(f->trees, walks);
    f->tile_trees = (int)ceil_div(f->trees, f->tiles);
    f->tile_rows = (int)min_i64(walks / f->tile_trees, rows);

    f->lanes = lanes_for(f->width, ctx->k->lanes);
    f->padded_width = round_up(f->width, max_i64(f->lanes, strip_width(ctx->target, f->width)));
    f->is_inline = f->width == 1 && elem_size(f->leaves.type.elem) == elem_size(f->key);
    int64_t row_bytes = (f->features + 1 + f->groups * f->padded_width) * elem_size(f->key);
    /* A block leaves half of the first cache to the nodes. */
    int64_t max_rows = is_small ? 1 : max_i64(ctx->target->machine.l1_bytes / 2 / row_bytes, MAX_WALKS);
    int64_t blocks = max_i64(ceil_div(rows, max_rows), ctx->k->parallel ? ctx->tasks : 1);
    f->block_rows = round_up(ceil_div(rows, blocks), f->tile_rows);

    int64_t largest = max_i64(place_nodes(f), f->features);
    f->field = f->key == U32 && largest <= UINT16_MAX ? U16 : U32;
    f->stops_early |= walks == 1;
}

static int node_bytes(const Forest *f)
{
    return elem_size(f->key) + 2 * elem_size(f->field);
}

/* The leaf after the last is the one that changes no total. It fills the last tile of trees. */
static Scalar leaf_value(const Forest *f, int64_t leaf, int64_t column)
{
    if (leaf == type_fixed_dim(&f->leaves.type, 0))
        return scalar_identity(f->ctx->k->anchor->attrs.scalar, f->leaves.type.elem);
    return tensor_get(&f->leaves, leaf * f->width + column);
}

static void write_node(const Forest *f, const Tensor *nodes, int64_t place, int64_t node)
{
    unsigned char *to = nodes->blob->data + place * node_bytes(f);
    if (node >= 0)
        write_scalar(f->key, to, 0, tensor_get(&f->thresholds, node));
    else if (f->is_inline)
        write_scalar(f->leaves.type.elem, to, 0, leaf_value(f, -1 - node, 0));
    else
        write_scalar(f->key, to, 0, (Scalar){.i = -1 - node});
    to += elem_size(f->key);
    write_scalar(f->field, to, 0, (Scalar){.i = node < 0 ? f->features : split_field(f, node, SPLIT_FEATURE)});
    write_scalar(f->field, to, 1, (Scalar){.i = node < 0 ? 0 : f->pairs[node] - place});
}

typedef struct Memory {
    Expr *nodes;
    Expr *tiles;  /* U32 [groups, tiles, tile_trees + 1]: the places of the roots, then the depth of the deepest */
    Expr *leaves; /* [leaves + 1, padded_width], unless they are inline */
    Expr *keys, *totals; /* of one block */
} Memory;

static int64_t root_of(const Forest *f, int64_t tile, int i)
{
    int64_t tree = tile % f->tiles * f->tile_trees + i;
    return tree < f->trees ? tensor_get(&f->roots, tile / f->tiles * f->trees + tree).i
                           : -1 - type_fixed_dim(&f->leaves.type, 0);
}

static void pack_nodes(const Forest *f, Memory *m)
{
    int64_t count = f->lone_leaves;
    for (int64_t i = 0; i < f->groups * f->tiles * f->tile_trees; i++)
        count += root_of(f, i / f->tile_trees, (int)(i % f->tile_trees)) < 0;
    Tensor nodes = context_new_weights(f->ctx, U8, INTS(count, node_bytes(f)));
    for (int64_t i = 0; i < f->split_count; i++) {
        write_node(f, &nodes, f->pairs[i], split_field(f, i, SPLIT_LOW));
        write_node(f, &nodes, f->pairs[i] + 1, split_field(f, i, SPLIT_HIGH));
    }
    Tensor tiles = context_new_weights(f->ctx, U32, INTS(f->groups, f->tiles, f->tile_trees + 1));
    int64_t next_lone = f->lone_leaves;
    for (int64_t tile = 0, entry = 0; tile < f->groups * f->tiles; tile++) {
        int64_t depth = 0;
        for (int i = 0; i < f->tile_trees; i++) {
            int64_t root = root_of(f, tile, i);
            int64_t place = root < 0 ? next_lone++ : f->pairs[root] - 1;
            write_node(f, &nodes, place, root);
            tensor_set(&tiles, entry++, (Scalar){.i = place});
            depth = max_i64(depth, depth_of(f, root));
        }
        tensor_set(&tiles, entry++, (Scalar){.i = depth});
    }
    m->nodes = context_add_weights(f->ctx, nodes);
    m->tiles = context_add_weights(f->ctx, tiles);
}

static Expr *pack_leaves(const Forest *f)
{
    int64_t count = type_fixed_dim(&f->leaves.type, 0) + 1;
    Tensor packed = context_new_weights(f->ctx, f->leaves.type.elem, INTS(count, f->padded_width));
    for (int64_t leaf = 0; leaf < count; leaf++)
        for (int64_t column = 0; column < f->width; column++)
            tensor_set(&packed, leaf * f->padded_width + column, leaf_value(f, leaf, column));
    return context_add_weights(f->ctx, packed);
}

/* The part of a node that is of this type and starts at this byte. */
static Expr *load_part(const Forest *f, const Memory *m, Expr *at, Elem elem, int byte)
{
    Builder *b = f->ctx->b;
    return ex_load(b, elem, m->nodes, ix_madd(b, at, node_bytes(f) / elem_size(elem), ix(b, byte / elem_size(elem))),
                   SCALAR);
}

static Expr *load_offset(const Forest *f, const Memory *m, Expr *at)
{
    return load_part(f, m, at, f->field, elem_size(f->key) + elem_size(f->field));
}

/* Walk i is that of row i / tile_trees through tree i % tile_trees. */
static void take_step(const Forest *f, const Memory *m, Expr *first_row, Expr *const *walks)
{
    Builder *b = f->ctx->b;
    for (int i = 0; i < f->tile_rows * f->tile_trees; i++) {
        Expr *at = ex_let(b, walks[i]);
        Expr *feature = ex_convert(b, load_part(f, m, at, f->field, elem_size(f->key)), INDEX);
        Expr *keys = ex_offset(b, m->keys, f->key, ix_times(b, first_row, f->features + 1));
        Expr *key = ex_load(b, f->key, keys, ix_plus(b, feature, i / f->tile_trees * (f->features + 1)), SCALAR);
        Expr *is_high = ex_lt(b, load_part(f, m, at, f->key, 0), key);
        Expr *low = ex_add(b, at, ex_convert(b, load_offset(f, m, at), INDEX));
        st_set(b, walks[i], ex_add(b, low, ex_select(b, is_high, ix(b, 1), ix(b, 0))));
    }
}

static Expr *any_at_split(const Forest *f, const Memory *m, Expr *const *walks)
{
    Builder *b = f->ctx->b;
    Expr *offsets = load_offset(f, m, ex_let(b, walks[0]));
    for (int i = 1; i < f->tile_rows * f->tile_trees; i++)
        offsets = ex_or(b, offsets, load_offset(f, m, ex_let(b, walks[i])));
    return ex_ne(b, offsets, ex_like(b, offsets, 0));
}

static void walk_tile(const Forest *f, const Memory *m, Expr *tile, Expr *first_row, Expr **walks)
{
    Builder *b = f->ctx->b;
    Expr *entries = ex_offset(b, m->tiles, U32, ix_times(b, tile, f->tile_trees + 1));
    int count = f->tile_rows * f->tile_trees;
    for (int i = 0; i < count; i++)
        walks[i] = ex_local(b, "at", ex_convert(b, ex_load(b, U32, entries, ix(b, i % f->tile_trees), SCALAR), INDEX));
    if (!f->stops_early) {
        Expr *depth = ex_convert(b, ex_load(b, U32, entries, ix(b, f->tile_trees), SCALAR), INDEX);
        FOR_RANGE (b, level, ix(b, 0), depth)
            take_step(f, m, first_row, walks);
        return;
    }
    Expr *goes_on = ex_local(b, "goes_on", ex_int(b, BOOL, true));
    WHILE (b, goes_on) {
        for (int i = 0; i < (count > 1 ? STEPS_PER_LOOK : 1); i++)
            take_step(f, m, first_row, walks);
        st_set(b, goes_on, any_at_split(f, m, walks));
    }
}

static Expr *total_index(const Forest *f, Expr *row, Expr *group, Expr *column)
{
    Builder *b = f->ctx->b;
    return ix_madd(b, ix_madd(b, row, f->groups, group), f->padded_width, column);
}

/* In the order of the trees, so that the sums are those of the plain nest to the bit. */
static void add_leaves(const Forest *f, const Memory *m, Expr *row, Expr *group, Expr *const *walks)
{
    Builder *b = f->ctx->b;
    Elem elem = f->leaves.type.elem;
    Expr *found[MAX_WALKS];
    for (int i = 0; i < f->tile_trees; i++)
        found[i] = load_part(f, m, ex_let(b, walks[i]), f->is_inline ? elem : f->key, 0);
    FOR_VECTORS (b, v, f->padded_width, f->lanes) {
        Expr *index = total_index(f, row, group, v.at);
        Expr *total = ex_load(b, elem, m->totals, index, v.lanes);
        for (int i = 0; i < f->tile_trees; i++) {
            Expr *value = found[i];
            if (!f->is_inline)
                value = ex_load(b, elem, m->leaves, ix_madd(b, ex_convert(b, value, INDEX), f->padded_width, v.at),
                                v.lanes);
            total = scalar_binary(b, f->ctx->k->anchor->attrs.scalar, total, value);
        }
        st_store(b, m->totals, index, total);
    }
}

/* Fills the keys and clears the totals of whole tiles of rows. The last row stands in for those past the end. */
static void begin_block(const Forest *f, const Memory *m, Expr *first, Expr *count)
{
    Kernel *k = f->ctx->k;
    Builder *b = k->b;
    Elem elem = f->leaves.type.elem;
    Expr *start = ex_splat(b, ex_const(b, elem, scalar_identity(k->anchor->attrs.scalar, elem)), f->lanes);
    FOR_RANGE (b, row, ix(b, 0), count) {
        Expr *source = ix_assume(b, ex_min(b, ex_add(b, first, row), ix(b, dim_sub(f->rows, 1))), f->rows);
        FOR_VECTORS (b, v, f->features, k->lanes) {
            Expr *keys = operand_load(b, &k->in[TREES_X], ix_madd(b, source, f->features, v.at), v.lanes);
            st_store_part(b, m->keys, ix_madd(b, row, f->features + 1, v.at), ex_splat(b, keys, v.lanes.count),
                          v.lanes);
        }
        st_store(b, m->keys, ix_madd(b, row, f->features + 1, ix(b, f->features)), ex_int(b, f->key, 0));
        FOR_VECTORS (b, v, f->groups * f->padded_width, f->lanes)
            st_store(b, m->totals, total_index(f, row, ix(b, 0), v.at), start);
    }
}

static void store_block(const Forest *f, const Memory *m, Expr *first, Expr *count)
{
    Kernel *k = f->ctx->k;
    Builder *b = k->b;
    FOR_RANGE (b, row, ix(b, 0), count) {
        Expr *target = ix_assume(b, ex_add(b, first, row), f->rows);
        FOR (b, group, f->groups) {
            FOR_VECTORS (b, v, f->width, f->lanes) {
                Expr *index = total_index(f, row, group, v.at);
                Expr *total = ex_load(b, f->leaves.type.elem, m->totals, index, FULL(v.lanes.count));
                kernel_store(k, ix_madd(b, ix_madd(b, target, f->groups, group), f->width, v.at), total, v.lanes);
            }
        }
    }
}

static void generate_blocks(const Forest *f)
{
    KernelContext *ctx = f->ctx;
    Builder *b = ctx->b;
    Memory m = {.leaves = f->is_inline ? NULL : pack_leaves(f)};
    pack_nodes(f, &m);
    int64_t key_count = f->block_rows * (f->features + 1);
    int64_t total_count = f->block_rows * f->groups * f->padded_width;
    Expr *keys = context_add_scratch(ctx, f->key, ctx->tasks * key_count);
    Expr *totals = context_add_scratch(ctx, f->leaves.type.elem, ctx->tasks * total_count);

    PARALLEL_FOR (ctx->k, block, dim_ceil_div(f->rows, f->block_rows)) {
        m.keys = ex_offset(b, keys, f->key, ix_times(b, b->task, key_count));
        m.totals = ex_offset(b, totals, f->leaves.type.elem, ix_times(b, b->task, total_count));
        Expr *first = ix_times(b, block, f->block_rows);
        Expr *rows = ex_min(b, ex_sub(b, ix(b, f->rows), first), ix(b, f->block_rows));
        Expr *row_tiles = ix_div(b, ix_plus(b, rows, f->tile_rows - 1), f->tile_rows);
        begin_block(f, &m, first, ix_times(b, row_tiles, f->tile_rows));
        FOR (b, tile, f->groups * f->tiles) {
            Expr *group = ex_let(b, ix_div(b, tile, f->tiles));
            FOR_RANGE (b, row_tile, ix(b, 0), row_tiles) {
                Expr *row = ix_times(b, row_tile, f->tile_rows);
                Expr *walks[MAX_WALKS] = {0};
                walk_tile(f, &m, tile, row, walks);
                for (int64_t i = 0; i < f->tile_rows; i++)
                    add_leaves(f, &m, ix_plus(b, row, i), group, walks + i * f->tile_trees);
            }
        }
        store_block(f, &m, first, rows);
    }
}

bool generate_trees(KernelContext *ctx)
{
    const Kernel *k = ctx->k;
    if (!defined_by(k->anchor, OP_TREES))
        return false;
    Forest f = {.ctx = ctx, .key = k->in[TREES_X].type.elem};
    Tensor *tables[] = {[TREES_ROOTS] = &f.roots,
                        [TREES_SPLITS] = &f.splits,
                        [TREES_THRESHOLDS] = &f.thresholds,
                        [TREES_LEAVES] = &f.leaves};
    for (int i = TREES_ROOTS; i < TREES_OPERANDS; i++) {
        if (!k->in[i].constant)
            return false;
        *tables[i] = operand_tensor(ctx->temp_arena, &k->in[i]);
    }
    f.rows = type_dim(&k->in[TREES_X].type, 0);
    f.features = type_fixed_dim(&k->in[TREES_X].type, 1);
    f.groups = type_fixed_dim(&f.roots.type, 0);
    f.trees = type_fixed_dim(&f.roots.type, 1);
    f.width = type_fixed_dim(&f.leaves.type, 1);
    f.split_count = type_fixed_count(&f.thresholds.type);
    plan_forest(&f);
    generate_blocks(&f);
    context_describe(ctx, "trees, %d rows x %d trees, blocks of %" PRId64 " rows, %d-byte nodes", f.tile_rows,
                     f.tile_trees, f.block_rows, node_bytes(&f));
    return true;
}
