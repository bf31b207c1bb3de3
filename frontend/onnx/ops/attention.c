/* Attention, and the operators that transformers and their recurrent relatives put around it. */
#include "frontend/onnx/ops/heads.h"

#include <math.h>

Node *split_heads(Importer *im, Node *x, const char *what, int64_t heads)
{
    if (!expect_rank(im, x, what, 3, 3) || !expect_range(im, heads, "the number of heads", 1, MAX_WINDOW))
        return x;
    if (!require_multiple(im->graph, dim_of(x, 2), heads))
        fail(im->err, "%s is %s, which does not split into %" PRId64 " heads", what, type_text(&x->type).text, heads);
    return op_reshape(im->graph, x, SHAPE(dim_of(x, 0), dim_of(x, 1), heads, dim_div(dim_of(x, 2), heads)));
}

bool check_head_counts(Importer *im, int64_t query, int64_t key)
{
    if (key > 0 && query > 0 && query % key == 0)
        return !im->err->failed;
    return fail(im->err, "%" PRId64 " query heads cannot share %" PRId64 " key heads", query, key);
}

/* An operand of Attention as [batch, heads, time, size], after the cached part if there is one. */
static Node *read_heads(const OnnxNode *node, int input, const char *what, Node *past)
{
    Importer *im = node->im;
    Node *x = node->in[input];
    const char *heads = input == 0 ? "q_num_heads" : "kv_num_heads";
    if (expect_rank(im, x, what, 3, 4) && x->type.rank == 3 && require_attr(node, heads))
        x = op_move_axis(im->graph, split_heads(im, x, what, attr_int(node, heads, 0)), 2, 1);
    return past ? op_concat(im->graph, (Node *[]){past, x}, 2, 2) : x;
}

static Node *mask_where(Graph *g, Node *allowed, Node *bias, Elem elem)
{
    return op_select(g, allowed, bias ? bias : op_number(g, elem, 0), op_number(g, elem, -INFINITY));
}

/* How many keys before and after its own place a query may see. */
typedef struct Span {
    int64_t before, after;
} Span;

enum { UNBOUNDED = -1 };

static Span read_span(Importer *im, const OnnxNode *node)
{
    Span span = {attr_int(node, "left_window_size", UNBOUNDED), attr_int(node, "right_window_size", UNBOUNDED)};
    expect_range(im, span.before, "left_window_size", UNBOUNDED, INT64_MAX);
    expect_range(im, span.after, "right_window_size", UNBOUNDED, INT64_MAX);
    span.after = attr_int(node, "is_causal", 0) ? 0 : span.after;
    return (Span){min_i64(span.before, MAX_ELEMENTS), min_i64(span.after, MAX_ELEMENTS)};
}

/* The place of each query among the keys, as a column. The queries follow past_key, or else are the last of the
 * nonpad_kv_seqlen keys that each sequence has. */
static Node *query_places(Graph *g, const OnnxNode *node, Dim count)
{
    Node *places = along_axis(g, op_iota(g, I64, count), 0, 2);
    if (node->in[4])
        return plus_size(g, places, dim_of(node->in[4], 2));
    return node->in[6] ? op_add(g, along_axis(g, node->in[6], 0, 4), plus_size(g, places, dim_sub(0, count))) : places;
}

/* How many of the keys attn_mask reaches. No query sees the others. Before opset 24, one column stood for all. */
static Dim keys_reached(const OnnxNode *node, Dim keys)
{
    const Node *mask = node->in[3];
    if (!mask || mask->type.rank == 0 || (node->opset < 24 && !dims_never_equal(dim_of(mask, -1), DIM(1))))
        return keys;
    return require_at_most(node->im->graph, dim_of(mask, -1), keys) ? dim_of(mask, -1) : keys;
}

/* Everything that is added to scores of that shape, as one tensor of rank 4; or NULL. */
static Node *attention_bias(Importer *im, const OnnxNode *node, Shape scores, Span span, Elem elem)
{
    Graph *g = im->graph;
    Node *bias = node->in[3];
    Node *keys = op_iota(g, I64, scores.at[3]);
    if (bias && expect_rank(im, bias, "attn_mask", 0, 4)) {
        bias = op_with_rank(g, bias->type.elem == BOOL ? mask_where(g, bias, NULL, elem) : op_cast(g, bias, elem), 4);
        Dim missing = dim_sub(scores.at[3], keys_reached(node, scores.at[3]));
        bias = pad_axis(g, bias, 3, DIM(0), missing, (Scalar){.f = -INFINITY});
        expect_broadcast(im, bias, "attn_mask", scores);
    }
    if (node->in[6] && expect_shape(im, node->in[6], "nonpad_kv_seqlen", SHAPE(scores.at[0])))
        bias = mask_where(g, op_binary(g, S_LT, keys, along_axis(g, node->in[6], 0, 4)), bias, elem);
    Node *queries = query_places(g, node, scores.at[2]);
    if (span.after != UNBOUNDED)
        bias = mask_where(g, op_binary(g, S_LE, keys, shifted(g, queries, (double)span.after)), bias, elem);
    if (span.before != UNBOUNDED)
        bias = mask_where(g, op_binary(g, S_LE, shifted(g, queries, (double)-span.before), keys), bias, elem);
    return bias ? op_with_rank(g, bias, 4) : NULL;
}

Node *grouped(Graph *g, Node *x, int64_t query_heads, int64_t key_heads)
{
    if (query_heads == key_heads)
        return x;
    int64_t own = fixed_dim(x, 1);
    Ints heads = own == query_heads ? INTS(key_heads, query_heads / key_heads) : INTS(own, 1);
    return op_reshape(g, x, SHAPE(dim_of(x, 0), heads.at[0], heads.at[1], dim_of(x, 2), dim_of(x, 3)));
}

/* y = softmax(softcap(scale * q * k') + bias) * v. A query that may see no key gives zeros. */
static bool import_attention(Importer *im, const OnnxNode *node)
{
    enum { PRODUCT, CAPPED, BIASED, WEIGHTS, STAGES };
    Graph *g = im->graph;
    if (!node->in[4] != !node->in[5])
        return fail(im->err, "past_key and past_value must be given together");
    Node *q = widened(g, read_heads(node, 0, "Q", NULL));
    Node *k = node->out[1] = read_heads(node, 1, "K", node->in[4]);
    Node *v = node->out[2] = read_heads(node, 2, "V", node->in[5]);
    Shape scores = SHAPE(dim_of(q, 0), dim_of(q, 1), dim_of(q, 2), dim_of(k, 2));
    int64_t heads = fixed_dim(q, 1);
    int64_t key_heads = fixed_dim(k, 1);
    int64_t shown = attr_int(node, "qk_matmul_output_mode", PRODUCT);
    if (!check_head_counts(im, heads, key_heads) || !expect_range(im, shown, "qk_matmul_output_mode", 0, WEIGHTS) ||
        !expect_shape(im, k, "K", SHAPE(scores.at[0], key_heads, scores.at[3], dim_of(q, 3))) ||
        !expect_shape(im, v, "V", SHAPE(scores.at[0], key_heads, scores.at[3], dim_of(v, 3))))
        return false;
    /* Unless the scores are an output, the keys past a short mask are cut off. A padded mask would be stored whole. */
    bool shows_scores = node->outputs > 3 && node->proto->output[3].len;
    if (!shows_scores && dim_max(keys_reached(node, scores.at[3])) > 0) {
        scores.at[3] = keys_reached(node, scores.at[3]);
        k = part_of(g, k, 2, 0, scores.at[3]);
        v = part_of(g, v, 2, 0, scores.at[3]);
    }
    Elem elem = q->type.elem;
    Span span = read_span(im, node);
    Node *bias = attention_bias(im, node, scores, span, elem);
    bool may_see_none = node->in[3] || node->in[6] || span.before != UNBOUNDED;
    k = grouped(g, op_move_axis(g, op_cast(g, k, elem), 3, 2), heads, key_heads);
    v = grouped(g, op_cast(g, v, elem), heads, key_heads);

    Node *stages[STAGES];
    double cap = attr_float(node, "softcap", 0);
    double scale = attr_float(node, "scale", 1 / sqrt((double)fixed_dim(q, 3)));
    Node *s = stages[PRODUCT] = scaled(g, op_matmul(g, grouped(g, q, heads, key_heads), k, NULL), scale);
    s = stages[CAPPED] = cap > 0 ? scaled(g, op_unary(g, S_TANH, scaled(g, s, 1 / cap)), cap) : s;
    s = stages[BIASED] = bias ? op_add(g, s, grouped(g, bias, heads, key_heads)) : s;
    s = op_cast(g, s, layer_elem(node, "softmax_precision", elem) == F64 ? F64 : elem);
    s = graph_add(g, OP_SOFTMAX, &s, 1, &(Attrs){.axis = s->type.rank - 1, .guarded = may_see_none});
    s = stages[WEIGHTS] = op_cast(g, s, elem);

    Node *y = op_reshape(g, op_matmul(g, s, v, NULL), SHAPE(scores.at[0], heads, scores.at[2], dim_of(v, -1)));
    if (node->in[0]->type.rank == 3)
        y = op_reshape(g, op_move_axis(g, y, 1, 2), SHAPE(scores.at[0], scores.at[2], dim_mul(heads, dim_of(v, -1))));
    node->out[0] = op_cast(g, y, node->in[0]->type.elem);
    node->out[3] = op_cast(g, op_reshape(g, stages[shown], scores), node->in[0]->type.elem);
    return true;
}

/* The cosines or sines of each token, shaped to broadcast against [batch, heads or time, time or heads, pairs]. */
static Node *read_angles(Importer *im, const OnnxNode *node, int input, Shape wanted)
{
    Graph *g = im->graph;
    const char *what = input == 1 ? "cos_cache" : "sin_cache";
    Node *table = node->in[input];
    if (node->in[3] && expect_shape(im, table, what, SHAPE(dim_of(table, 0), wanted.at[2])))
        table = op_gather(g, table, node->in[3], 0);
    expect_broadcast(im, table, what, wanted);
    Dim time = dim_of(table, -2);
    bool heads_first = node->in[0]->type.rank == 4;
    Shape middle = heads_first ? SHAPE(1, time) : SHAPE(time, 1);
    return op_reshape(g, table, SHAPE(dim_of(table, -3), middle.at[0], middle.at[1], wanted.at[2]));
}

Node *rotate_pairs(Graph *g, Node *x, Node *cosine, Node *sine, bool interleaved)
{
    int64_t size = fixed_dim(x, 3);
    int64_t pairs = fixed_dim(cosine, -1);
    int64_t turned = 2 * pairs;
    Node *a = op_slice_axis(g, x, 3, 0, 1 + interleaved, pairs);
    Node *b = op_slice_axis(g, x, 3, interleaved ? 1 : pairs, 1 + interleaved, pairs);
    Node *halves[] = {op_mul(g, a, cosine), op_mul(g, a, sine)};
    halves[0] = op_sub(g, halves[0], op_mul(g, b, sine));
    halves[1] = op_add(g, halves[1], op_mul(g, b, cosine));
    for (int i = 0; interleaved && i < 2; i++)
        halves[i] = insert_axis(g, halves[i], 4);
    Shape shape = SHAPE(dim_of(x, 0), dim_of(x, 1), dim_of(x, 2), turned);
    Node *y = op_reshape(g, op_concat(g, halves, 2, 3 + interleaved), shape);
    if (turned < size)
        y = op_concat(g, (Node *[]){y, part_of(g, x, 3, turned, size - turned)}, 2, 3);
    return y;
}

static bool import_rotary_embedding(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Dim time = dim_of(x, -2);
    if (expect_rank(im, x, "the input", 3, 4) && x->type.rank == 3 && require_attr(node, "num_heads"))
        x = split_heads(im, x, "the input", attr_int(node, "num_heads", 0));
    int64_t size = fixed_dim(x, 3);
    int64_t turned = attr_int(node, "rotary_embedding_dim", 0);
    turned = turned ? turned : size;
    if (!expect_range(im, turned, "rotary_embedding_dim", 0, size) || turned % 2)
        return fail(im->err, "the %" PRId64 " elements to rotate do not form pairs", turned);

    int64_t pairs = turned / 2;
    Node *cosine = read_angles(im, node, 1, SHAPE(dim_of(x, 0), time, pairs));
    Node *sine = read_angles(im, node, 2, SHAPE(dim_of(x, 0), time, pairs));
    Node *y = rotate_pairs(g, x, cosine, sine, attr_int(node, "interleaved", 0));
    node->out[0] = op_reshape(g, y, shape_of(node->in[0]));
    return true;
}

/* With the axes up to the sequence's flattened into one, the update is a scatter of whole rows. */
static bool import_tensor_scatter(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Shape cache = shape_of(node->in[0]);
    int axis = checked_axis(im->graph, attr_int(node, "axis", -2), cache.len);
    bool circular = attr_choice(node, "mode", "linear circular");
    Dim room = cache.at[axis];
    Shape update = cache;
    update.at[axis] = dim_of(node->in[1], axis);
    if (!expect_range(im, axis, "axis", 1, MAX_RANK) || !expect_shape(im, node->in[1], "the update", update) ||
        !expect_range(im, update.at[axis], "the length of the update", 0, room) ||
        !expect_shape(im, node->in[2], "write_indices", SHAPE(cache.at[0])))
        return false;

    Node *slots = op_iota(g, I64, update.at[axis]);
    if (node->in[2])
        slots = op_add(g, along_axis(g, node->in[2], 0, 3), slots);
    /* A gather wraps what is negative. It also fails the run on a slot past the end, which is another line's. */
    slots = circular ? op_binary(g, S_REM, slots, op_dim(g, room)) : slots;
    slots = index_positions(g, slots, room);
    Shape lines = SHAPE(cache.at[0], shape_product(cache, 1, axis), 1);
    Node *starts = times_size(g, op_iota(g, I64, shape_product(cache, 0, axis)), room);
    Node *rows = op_add(g, op_reshape(g, starts, lines), slots);
    Dim width = shape_product(cache, axis + 1, cache.len);
    Node *flat = op_reshape(g, node->in[0], SHAPE(shape_product(cache, 0, axis + 1), width));
    Node *updates = op_reshape(g, node->in[1], SHAPE(lines.at[0], lines.at[1], update.at[axis], width));
    node->out[0] = op_reshape(g, op_scatter(g, flat, rows, updates, 0, S_NONE), cache);
    return true;
}

/* The operands of LinearAttention, as [batch, time, value heads, rows, columns]. */
typedef struct Tokens {
    Node *queries;      /* one row for each query head of the group */
    Node *key, *value;  /* a row each */
    Node *decay, *rate; /* a column of factors and a number; NULL if the rule has none */
} Tokens;

static Node *per_head(Importer *im, const OnnxNode *node, int input, const char *what, Ints head)
{
    Shape lead = SHAPE(dim_of(node->in[0], 0), dim_of(node->in[0], 1));
    expect_shape(im, node->in[input], what, shape_joined(lead, INTS(ints_product(head, 0, head.len))));
    return op_reshape(im->graph, widened(im->graph, node->in[input]), shape_joined(lead, head));
}

/* With each head repeated, until there are that many. */
static Node *repeated_heads(Graph *g, Node *x, int64_t heads)
{
    Node *each = op_reshape(g, x, SHAPE(dim_of(x, 0), dim_of(x, 1), dim_of(x, 2), 1, dim_of(x, 4)));
    Shape shape = shape_of(each);
    shape.at[3] = DIM(heads / fixed_dim(x, 2));
    return op_reshape(g, op_broadcast(g, each, shape), SHAPE(shape.at[0], shape.at[1], heads, 1, shape.at[4]));
}

static bool read_tokens(Importer *im, const OnnxNode *node, Tokens *t)
{
    enum { GATED_DELTA, GATED, DELTA, LINEAR };
    int rule = attr_choice(node, "update_rule", "gated_delta gated delta linear");
    int64_t query_heads = attr_int(node, "q_num_heads", 0);
    int64_t heads = attr_int(node, "kv_num_heads", 0);
    if (!require_attr(node, "q_num_heads") || !require_attr(node, "kv_num_heads") ||
        !check_head_counts(im, query_heads, heads))
        return false;
    if (!node->in[4] == (rule == GATED_DELTA || rule == GATED) ||
        !node->in[5] == (rule == GATED_DELTA || rule == DELTA))
        return fail(im->err, "the gated rules, and only they, take decay; the delta rules, and only they, take beta");
    int64_t size = fixed_dim(split_heads(im, node->in[0], "the query", query_heads), 3);
    t->queries = per_head(im, node, 0, "the query", INTS(heads, query_heads / heads, size));
    t->key = per_head(im, node, 1, "the key", INTS(heads, 1, size));
    int64_t value_heads = attr_int(node, "v_num_heads", 0);
    if (!expect_range(im, value_heads, "v_num_heads", 0, MAX_WINDOW))
        return false;
    if (value_heads) {
        if (query_heads != heads || value_heads % heads)
            return fail(im->err, "v_num_heads must be a multiple of kv_num_heads, and that equal to q_num_heads");
        heads = value_heads;
        t->queries = repeated_heads(im->graph, t->queries, heads);
        t->key = repeated_heads(im->graph, t->key, heads);
    }
    t->value = per_head(im, node, 2, "the value", INTS(heads, 1, fixed_dim(node->in[2], 2) / heads));
    if (node->in[4]) {
        Ints column = INTS(heads, fixed_dim(node->in[4], 2) == heads ? 1 : size, 1);
        t->decay = op_unary(im->graph, S_EXP, per_head(im, node, 4, "decay", column));
    }
    if (node->in[5])
        t->rate = per_head(im, node, 5, "beta", INTS(fixed_dim(node->in[5], 2) == 1 ? 1 : heads, 1, 1));
    return !im->err->failed;
}

/* For each token: memory = decay * memory; memory += key' * rate * (value - key * memory); y = queries * memory. */
static bool import_linear_attention(Importer *im, const OnnxNode *node)
{
    enum { Y, MEMORY, HISTORY };
    Graph *g = im->graph;
    Tokens t = {0};
    if (!read_tokens(im, node, &t))
        return false;
    assert(t.queries);
    Shape outputs = shape_of(t.queries);
    outputs.at[4] = dim_of(t.value, 4);
    Shape shape = SHAPE(outputs.at[0], outputs.at[2], dim_of(t.key, 4), outputs.at[4]);
    Elem elem = t.queries->type.elem;
    Node *past = node->in[3] ? node->in[3] : op_splat(g, node->in[0]->type.elem, shape, 0);
    if (!expect_shape(im, past, "past_state", shape))
        return false;

    bool keeps_history = node->outputs > 2 && node->proto->output[2].len;
    Shape history = shape_joined(shape_between(outputs, 0, 2), shape_between(shape, 1, shape.len));
    Node *initial[] = {op_splat(g, elem, outputs, 0), op_cast(g, past, elem), NULL};
    initial[HISTORY] = keeps_history ? op_splat(g, elem, history, 0) : NULL;
    CountedLoop steps = counted_loop_open(g, op_dim(g, outputs.at[1]), false, initial, HISTORY + keeps_history);
    Graph *body = steps.body;
    Node *memory = steps.state[MEMORY];
    Node *key = op_gather(body, t.key, steps.index, 1);
    Node *value = op_gather(body, t.value, steps.index, 1);
    if (t.decay)
        memory = op_mul(body, memory, op_gather(body, t.decay, steps.index, 1));
    if (t.rate) {
        value = op_sub(body, value, op_matmul(body, key, memory, NULL));
        value = op_mul(body, value, op_gather(body, t.rate, steps.index, 1));
    }
    steps.state[MEMORY] = op_add(body, memory, op_mul(body, op_move_axis(body, key, 3, 2), value));
    Node *y = op_matmul(body, op_gather(body, t.queries, steps.index, 1), steps.state[MEMORY], NULL);
    steps.state[Y] = op_scatter(body, steps.state[Y], steps.index, y, 1, S_NONE);
    if (keeps_history)
        steps.state[HISTORY] = op_scatter(body, steps.state[HISTORY], steps.index, steps.state[MEMORY], 1, S_NONE);
    counted_loop_close(&steps);

    double scale = attr_float(node, "scale", 0);
    y = scaled(g, steps.state[Y], scale != 0 ? scale : 1 / sqrt((double)dim_fixed(shape.at[2])));
    y = op_reshape(g, y, SHAPE(outputs.at[0], outputs.at[1], shape_product(outputs, 2, 5)));
    node->out[0] = op_cast(g, y, node->in[0]->type.elem);
    node->out[1] = op_cast(g, steps.state[MEMORY], past->type.elem);
    node->out[2] = keeps_history ? op_cast(g, steps.state[HISTORY], past->type.elem) : NULL;
    return true;
}

const OnnxOp attention_ops[] = {
    {.name = "Attention",
     .since = 23,
     .inputs = {3, 7},
     .outputs = 4,
     .types = TYPES_FLOAT,
     .import = import_attention,
     .limit = "the number and the size of the heads must not vary"},
    {.name = "RotaryEmbedding",
     .since = 23,
     .inputs = {3, 4},
     .types = TYPES_FLOAT,
     .import = import_rotary_embedding,
     .limit = "the size of the heads must not vary"},
    {.name = "TensorScatter", .since = 24, .inputs = {2, 3}, .import = import_tensor_scatter},
    {.name = "LinearAttention",
     .since = 27,
     .inputs = {3, 6},
     .outputs = 3,
     .types = TYPES_FLOAT,
     .import = import_linear_attention,
     .limit = "the number and the size of the heads must not vary"},
    {0},
};
