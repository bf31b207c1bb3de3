/* Attention for a decoding step, which is bound by reading the cache. So that is read once, where it lies, in float32
 * or in 16 bits, and heads that share their keys and values share the reading too.
 *
 *     for query:
 *         for a vector's worth of keys:  scores[head][keys] = the dot products, summed across lanes
 *         for head:                      weights[head] = softmax(scores[head])
 *         for some columns:              result[head][columns] = sum over keys of weights[head][key] * values[key] */
#include "backend/kernels/fused/attention_step.h"

#include "backend/kernels/stream.h"

enum { SCORING, WEIGHING, MIXING };
enum { MAX_GROUP = 4, MAX_HEAD_SIZE = 1024, MAX_COLUMN_VECTORS = 8 };

/* One query of each head of a group. */
typedef struct Rows {
    const AttentionStep *step;
    Builder *b;
    Expr *number[MAX_GROUP];                    /* counted over all heads */
    Expr *query[MAX_GROUP], *scores[MAX_GROUP]; /* pointers */
    Expr *keys, *values;
} Rows;

static Kernel *stage(const AttentionStep *step, int which)
{
    return step->chain->stages.at[which];
}

static Dim count_heads(const Node *product)
{
    return shape_product(shape_of(product), 0, product->type.rank - 2);
}

/* How many heads in a row multiply by the same matrix, whether the product repeats it or a view does. */
static int64_t sharing_heads(const Kernel *k)
{
    const Operand *right = &k->in[1];
    Shape own = type_shape(&right->type);
    Shape matrix = shape_between(own, own.len - 2, own.len);
    Shape all = shape_joined(shape_between(shape_of(k->anchor), 0, k->anchor->type.rank - 2), matrix);
    Layout layout = right->layout;
    if (!layout_broadcast(&layout, own, all))
        return 1;
    Dim inner = DIM(1);
    for (int d = layout.len - 1; d >= 0; inner = dim_mul(inner, layout.at[d--].size))
        if (dim_equal(inner, shape_count(matrix)) && dim_equal(layout.at[d].stride, 0))
            return dim_is_fixed(layout.at[d].size) ? layout.at[d].size.constant : 1;
    return 1;
}

static bool is_head_size(Dim size)
{
    return dim_is_fixed(size) && size.constant > 1 && size.constant <= MAX_HEAD_SIZE;
}

bool plan_attention_step(const KernelContext *ctx, AttentionStep *step)
{
    const Kernel *scoring = ctx->k->stages.at[SCORING];
    const Kernel *mixing = ctx->k->stages.at[MIXING];
    Dim key_size = type_dim(&scoring->in[0].type, -1);
    Dim value_size = dim_of(mixing->anchor, -1);
    Matrix queries;
    Matrix keys;
    Matrix values;
    if (!operand_matrix(&scoring->in[0], &queries) || !operand_strides(&scoring->in[1], &keys) ||
        !operand_strides(&mixing->in[1], &values) || !is_head_size(key_size) || !is_head_size(value_size) ||
        !dim_equal(queries.column_stride, 1) || !dim_equal(keys.row_stride, 1) || !dim_equal(values.column_stride, 1))
        return false;
    *step = (AttentionStep){.chain = ctx->k,
                            .queries = dim_of(scoring->anchor, -2),
                            .keys = dim_of(scoring->anchor, -1),
                            .key_size = key_size.constant,
                            .value_size = value_size.constant,
                            .key_stride = keys.column_stride,
                            .value_stride = values.row_stride,
                            .group = MAX_GROUP,
                            .lanes = ctx->k->lanes,
                            .registers = ctx->target->registers,
                            .open_pages = ctx->target->machine.open_pages};
    while (sharing_heads(scoring) % step->group || sharing_heads(mixing) % step->group)
        step->group--;
    return dim_is_multiple(count_heads(scoring->anchor), step->group, &step->groups) &&
           dim_min(step->queries) <= MAX_STEP_QUERIES && dim_equal(step->queries, dim_of(mixing->anchor, -2)) &&
           scoring->anchor->in.len == 2 && mixing->anchor->in.len == 2 && scoring->out.type.elem == F32 &&
           mixing->in[0].type.elem == F32 && !scoring->in[1].constant && !mixing->in[1].constant;
}

/* Has the stages pass one head's row on through its own scratch. */
static void link_row(const Rows *rows, int head)
{
    Operand place = {.pointer = rows->scores[head], .origin = ix_times(rows->b, rows->number[head], rows->step->keys)};
    link_stages(rows->step->chain, SCORING, place);
    link_stages(rows->step->chain, WEIGHING, place);
}

/* Before `count` keys or values are read from `first` on, which is a multiple of that. Rows that follow each other are
 * a stream, which ends with the head. Only a machine that needs several pages at once has been seen to gain. */
static void fetch_ahead(const Rows *rows, int which, Expr *first, int count)
{
    Builder *b = rows->b;
    const AttentionStep *step = rows->step;
    int64_t size = which == SCORING ? step->key_size : step->value_size;
    if (step->open_pages == 1 || !dim_equal(which == SCORING ? step->key_stride : step->value_stride, size))
        return;
    int64_t bytes = size * elem_size(stage(step, which)->in[1].type.elem);
    int64_t together = max_i64(stream_grain(step->open_pages) / (count * bytes), 1) * count;
    Expr *is_due = together > count ? ex_eq(b, ix_mod(b, first, together), ix(b, 0)) : ex_int(b, BOOL, true);
    Expr *has_more = ex_lt(b, ix_plus(b, first, stream_lead(step->open_pages) / bytes), ix(b, step->keys));
    Expr *here = ex_offset(b, which == SCORING ? rows->keys : rows->values, U8, ix_times(b, first, bytes));
    IF (b, ex_and(b, is_due, has_more))
        prefetch_stream(b, step->open_pages, here, together * bytes);
}

/* The partial sums of a few keys, which stay in registers, with each query. */
static void multiply_keys(const Rows *rows, Strip strip, int first, int count, Expr *sums[MAX_GROUP][MAX_LANES])
{
    Builder *b = rows->b;
    const AttentionStep *step = rows->step;
    Elem elem = stage(step, SCORING)->in[1].type.elem;
    Expr *keys[MAX_LANES];
    for (int i = first; i < first + count; i++) {
        Expr *key = ex_add(b, strip.at, lane_or_last(b, strip.lanes, i));
        keys[i] = ex_offset(b, rows->keys, elem, ix_times(b, key, step->key_stride));
        for (int head = 0; head < step->group; head++)
            sums[head][i] = ex_local(b, "sum", ex_splat(b, ex_number(b, F32, 0), strip.lanes.count));
    }
    FOR_VECTORS (b, v, step->key_size, strip.lanes.count) {
        Expr *queries[MAX_GROUP];
        for (int head = 0; head < step->group; head++)
            queries[head] = ex_load(b, F32, rows->query[head], v.at, v.lanes);
        for (int i = first; i < first + count; i++) {
            Expr *key = storage_load(b, elem, keys[i], v.at, v.lanes);
            for (int head = 0; head < step->group; head++)
                st_set(b, sums[head][i], ex_fma(b, queries[head], key, sums[head][i]));
        }
    }
}

/* Merges the sums from `first` on, each of `least` keys, until one has all `count`. */
static void merge_keys(const Rows *rows, int first, int least, int count, Expr *sums[MAX_GROUP][MAX_LANES])
{
    for (int head = 0; head < rows->step->group; head++)
        for (int keys = least; keys < count; keys *= 2)
            for (int i = first; i < first + count; i += 2 * keys)
                sums[head][i] = merge_sums(rows->b, sums[head][i], sums[head][i + keys], keys);
}

/* The registers that are left for sums, beside one operand for each head and one that they share. */
static int sums_per_head(const AttentionStep *step)
{
    return (int)max_i64((step->registers - step->group - 1) / step->group, 1);
}

static void score_keys(const Rows *rows)
{
    Builder *b = rows->b;
    const AttentionStep *step = rows->step;
    FOR_VECTORS (b, v, step->keys, lanes_for(step->key_size, step->lanes)) {
        int at_once = v.lanes.count;
        while (at_once > sums_per_head(step))
            at_once /= 2;
        Expr *sums[MAX_GROUP][MAX_LANES];
        for (int first = 0; first < v.lanes.count; first += at_once) {
            fetch_ahead(rows, SCORING, ix_plus(b, v.at, first), at_once);
            multiply_keys(rows, v, first, at_once, sums);
            merge_keys(rows, first, 1, at_once, sums);
        }
        merge_keys(rows, 0, at_once, v.lanes.count, sums);
        Lanes lanes = v.lanes;
        lanes.row = step->keys;
        for (int head = 0; head < step->group; head++) {
            link_row(rows, head);
            kernel_store(stage(step, SCORING), ix_madd(b, rows->number[head], step->keys, v.at), sums[head][0], lanes);
        }
    }
}

static void mix_columns(const Rows *rows, Part columns, int lanes)
{
    Builder *b = rows->b;
    const AttentionStep *step = rows->step;
    Kernel *k = stage(step, MIXING);
    int vectors = (int)ceil_div(columns.size, lanes);
    Expr *sums[MAX_GROUP][MAX_COLUMN_VECTORS];
    for (int head = 0; head < step->group; head++)
        for (int v = 0; v < vectors; v++)
            sums[head][v] = ex_local(b, "sum", ex_splat(b, ex_number(b, F32, 0), lanes));
    FOR (b, key, step->keys) {
        if (columns.size == step->value_size)
            fetch_ahead(rows, MIXING, key, 1);
        Expr *weights[MAX_GROUP];
        for (int head = 0; head < step->group; head++)
            weights[head] = ex_splat(b, ex_load(b, F32, rows->scores[head], key, SCALAR), lanes);
        for (int v = 0; v < vectors; v++) {
            Expr *at = ix_madd(b, key, step->value_stride, ix_plus(b, columns.start, v * lanes));
            Expr *value = storage_load(b, k->in[1].type.elem, rows->values, at, part_lanes(columns, v * lanes, lanes));
            for (int head = 0; head < step->group; head++)
                st_set(b, sums[head][v], ex_fma(b, weights[head], value, sums[head][v]));
        }
    }
    for (int head = 0; head < step->group; head++)
        for (int v = 0; v < vectors; v++) {
            Expr *at = ix_madd(b, rows->number[head], step->value_size, ix_plus(b, columns.start, v * lanes));
            kernel_store(k, at, sums[head][v], part_lanes(columns, v * lanes, lanes));
        }
}

static void mix_values(const Rows *rows)
{
    const AttentionStep *step = rows->step;
    int lanes = lanes_for(step->value_size, step->lanes);
    int vectors = (int)min_i64(sums_per_head(step), MAX_COLUMN_VECTORS);
    Partition parts = partition_greedily(step->value_size, vectors * lanes);
    FOR (rows->b, part, parts.count)
        FOR_EACH_SIZE (rows->b, columns, parts, part)
            mix_columns(rows, columns, lanes);
}

/* The address of a row of the matrix that an operand of a product has for a head. */
static Expr *row_address(const Kernel *k, int operand, Expr *head, Expr *row)
{
    Builder *b = k->b;
    const Operand *o = &k->in[operand];
    Expr *line = ix_madd(b, matmul_batch(b, k->anchor, operand, head), type_dim(&o->type, -2), row);
    Expr *offset = operand_offset(b, o, ix_times(b, line, type_dim(&o->type, -1)));
    return ex_let(b, ex_offset(b, o->pointer, o->type.elem, offset));
}

void attend_in_place(const AttentionStep *step, Expr *group, Expr *scores)
{
    Builder *b = step->chain->b;
    Expr *first = ix_times(b, group, step->group);
    Rows rows = {step, b, .keys = row_address(stage(step, SCORING), 1, first, ix(b, 0))};
    rows.values = row_address(stage(step, MIXING), 1, first, ix(b, 0));
    FOR (b, query, step->queries) {
        for (int head = 0; head < step->group; head++) {
            rows.number[head] = ix_madd(b, ix_plus(b, first, head), step->queries, query);
            rows.query[head] = row_address(stage(step, SCORING), 0, ix_plus(b, first, head), query);
            rows.scores[head] = ex_let(b, ex_offset(b, scores, F32, ix(b, dim_mul(head, step->keys))));
        }
        score_keys(&rows);
        FOR (b, head, step->group) {
            Rows one = {step, b, .number = {ix_madd(b, ex_add(b, first, head), step->queries, query)}};
            one.scores[0] = ex_let(b, ex_offset(b, scores, F32, ix_times(b, head, step->keys)));
            link_row(&one, 0);
            softmax_row(stage(step, WEIGHING), one.number[0], NULL);
        }
        mix_values(&rows);
    }
}
