/* onnxruntime's attention operators. Each is spelled out as two products around a softmax, which become one kernel
 * again, as the attention of any other exporter does. */
#include "frontend/onnx/contrib/contrib.h"

#include <math.h>

#include "frontend/onnx/ops/heads.h"
#include "ir/graph/update.h"

/* Q, K and V as [batch, heads, time, size], and what acts on their scores. */
typedef struct Heads {
    Node *q, *k, *v;
    double cap;    /* 0 for none */
    Node *bias;    /* these two broadcast to the scores, and may be NULL */
    Node *visible; /* a BOOL. Every query sees some key */
} Heads;

static Shape scores_shape(const Heads *h)
{
    return SHAPE(dim_of(h->q, 0), dim_of(h->q, 1), dim_of(h->q, 2), dim_of(h->k, 2));
}

/* Gives [batch, time, heads * size]. */
static Node *attend(const OnnxNode *node, const Heads *h)
{
    Importer *im = node->im;
    Graph *g = im->graph;
    Shape scores = scores_shape(h);
    int64_t heads = fixed_dim(h->q, 1);
    int64_t key_heads = fixed_dim(h->k, 1);
    if (!check_head_counts(im, heads, key_heads) ||
        !expect_shape(im, h->k, "the keys", SHAPE(scores.at[0], key_heads, scores.at[3], dim_of(h->q, 3))) ||
        !expect_shape(im, h->v, "the values", SHAPE(scores.at[0], key_heads, scores.at[3], dim_of(h->v, 3))))
        return graph_placeholder(g);
    double scale = attr_float(node, "scale", 0);
    Node *k = grouped(g, op_move_axis(g, h->k, 3, 2), heads, key_heads);
    Node *s = op_matmul(g, grouped(g, h->q, heads, key_heads), k, NULL);
    s = scaled(g, s, scale != 0 ? scale : 1 / sqrt((double)fixed_dim(h->q, 3)));
    if (h->cap > 0)
        s = scaled(g, op_unary(g, S_TANH, scaled(g, s, 1 / h->cap)), h->cap);
    if (h->bias)
        s = op_add(g, s, grouped(g, op_with_rank(g, h->bias, 4), heads, key_heads));
    if (h->visible)
        s = op_select(g, grouped(g, op_with_rank(g, h->visible, 4), heads, key_heads), s, scalar_like(g, s, -INFINITY));
    Node *y = op_matmul(g, op_softmax(g, s, s->type.rank - 1), grouped(g, h->v, heads, key_heads), NULL);
    y = op_move_axis(g, op_reshape(g, y, SHAPE(scores.at[0], heads, scores.at[2], dim_of(h->v, 3))), 1, 2);
    return op_reshape(g, y, SHAPE(scores.at[0], scores.at[2], dim_mul(heads, dim_of(h->v, 3))));
}

static int64_t count_heads(const OnnxNode *node, const char *name)
{
    int64_t heads = attr_int(node, name, 0);
    return require_attr(node, name) && expect_range(node->im, heads, name, 1, MAX_WINDOW) ? heads : 1;
}

static Node *heads_first(Importer *im, Node *x, const char *what, int64_t heads)
{
    return op_move_axis(im->graph, op_with_rank(im->graph, split_heads(im, x, what, heads), 4), 2, 1);
}

static void add_bias(Importer *im, Heads *h, Node *bias, const char *what)
{
    if (bias && expect_broadcast(im, bias, what, scores_shape(h)))
        h->bias = h->bias ? op_add(im->graph, h->bias, bias) : bias;
}

/* Which keys a mask of the encoders' kind lets through. A list holds each sequence's end, and then perhaps its start.
 */
static Node *unmasked_keys(Importer *im, Node *mask, Shape scores)
{
    Graph *g = im->graph;
    if (!expect_integers(im, mask, "the mask") || !expect_rank(im, mask, "the mask", 1, 3))
        return mask;
    if (mask->type.rank > 1) {
        mask = insert_axes(g, mask, mask->type.rank == 2 ? INTS(1, 2) : INTS(1));
        return op_binary(g, S_LT, scalar_like(g, mask, 0), mask);
    }
    Dim batch = scores.at[0];
    bool has_starts = dim_equal(count_of(mask), dim_mul(batch, 2));
    expect_shape(im, mask, "the mask", SHAPE(dim_mul(batch, 1 + has_starts)));
    Node *keys = op_iota(g, mask->type.elem, scores.at[3]);
    Node *inside = op_binary(g, S_LT, keys, along_axis(g, part_of(g, mask, 0, 0, batch), 0, 4));
    if (!has_starts)
        return inside;
    return op_binary(g, S_AND, inside,
                     op_binary(g, S_LE, along_axis(g, part_of(g, mask, 0, batch, batch), 0, 4), keys));
}

/* Such a mask only lowers the scores that it hides. The causal one rules them out. */
static void add_masks(const OnnxNode *node, Heads *h, Node *mask)
{
    Importer *im = node->im;
    Graph *g = im->graph;
    Shape scores = scores_shape(h);
    Node *lowered = scalar_like(g, h->q, attr_float(node, "mask_filter_value", -10000));
    bool is_dummy = mask && mask->type.rank == 2 && dim_equal(dim_of(mask, 1), 1);
    if (mask && !is_dummy)
        add_bias(im, h, op_select(g, unmasked_keys(im, mask, scores), scalar_like(g, h->q, 0), lowered), "the mask");
    if (!attr_flag(node, "unidirectional", false))
        return;
    Node *places = plus_size(g, op_iota(g, I32, scores.at[2]), dim_sub(scores.at[3], scores.at[2]));
    h->visible = op_binary(g, S_LE, op_iota(g, I32, scores.at[3]), along_axis(g, places, 0, 2));
}

/* What Attention and QAttention do with their projection, which has Q, K and V side by side. Their cache is one tensor,
 * with the keys and the values along its first axis. */
static bool attend_to_self(const OnnxNode *node, Node *projected, Node *mask, Node *past, Node *bias)
{
    Importer *im = node->im;
    Graph *g = im->graph;
    int64_t heads = count_heads(node, "num_heads");
    int64_t width = fixed_dim(projected, -1);
    Ints sizes = attr_ints(node, "qkv_hidden_sizes");
    sizes = sizes.len ? sizes : ints_filled(3, width / 3);
    if (!refuse_option(node, "do_rotary") || !refuse_option(node, "past_present_share_buffer") ||
        !expect_rank(im, projected, "the input", 3, 3) || !ints_within("qkv_hidden_sizes", sizes, 3, 1, width, im->err))
        return false;
    if (sizes.at[0] + sizes.at[1] + sizes.at[2] != width)
        return fail(im->err, "the %" PRId64 " columns of the weights do not split into Q, K and V", width);
    Node *parts[3];
    for (int64_t i = 0, start = 0; i < 3; start += sizes.at[i++])
        parts[i] = heads_first(im, part_of(g, projected, 2, start, sizes.at[i]), "a projection", heads);
    Heads h = {parts[0], parts[1], parts[2]};
    if (sizes.at[1] == sizes.at[2])
        node->out[1] = stack_along(g, (Nodes){.at = parts + 1, .len = 2}, 0);
    if (past && node->out[1]) {
        node->out[1] = op_concat(g, (Node *[]){past, node->out[1]}, 2, 3);
        h.k = remove_axis(g, part_of(g, node->out[1], 0, 0, 1), 0);
        h.v = remove_axis(g, part_of(g, node->out[1], 0, 1, 1), 0);
    } else if (past) {
        return fail(im->err, "with a past, K and V must have one size");
    }
    add_masks(node, &h, mask);
    add_bias(im, &h, bias, "attention_bias");
    node->out[0] = attend(node, &h);
    return true;
}

static bool import_attention(Importer *im, const OnnxNode *node)
{
    enum { X, WEIGHTS, BIAS, MASK, PAST, ATTENTION_BIAS, PAST_LENGTH };
    Node *projected = multiply_matrices(im, node->in[X], node->in[WEIGHTS]);
    projected = node->in[BIAS] ? op_add(im->graph, projected, node->in[BIAS]) : projected;
    return refuse_input(node, PAST_LENGTH, "past_sequence_length") &&
           attend_to_self(node, projected, node->in[MASK], node->in[PAST], node->in[ATTENTION_BIAS]);
}

/* Only the projection is quantised. */
static bool import_quantized_attention(Importer *im, const OnnxNode *node)
{
    enum { X, WEIGHTS, BIAS, X_SCALE, WEIGHT_SCALE, MASK, X_ZERO, WEIGHT_ZERO, PAST };
    Node *const *in = node->in;
    Node *product = multiply_quantized(im, (Quantized){in[X], in[X_SCALE], in[X_ZERO]},
                                       (Quantized){in[WEIGHTS], in[WEIGHT_SCALE], in[WEIGHT_ZERO]});
    return attend_to_self(node, op_add(im->graph, product, in[BIAS]), in[MASK], in[PAST], NULL);
}

static bool import_multi_head_attention(Importer *im, const OnnxNode *node)
{
    enum { Q, K, V, BIAS, MASK, ATTENTION_BIAS, PAST_K, PAST_V, PAST_LENGTH, INDIRECTION };
    Graph *g = im->graph;
    Node *const *in = node->in;
    int64_t heads = count_heads(node, "num_heads");
    if (!refuse_input(node, PAST_LENGTH, "past_sequence_length") ||
        !refuse_input(node, INDIRECTION, "cache_indirection"))
        return false;
    if (!in[K] || !in[V] || !in[PAST_K] != !in[PAST_V])
        return fail(im->err, "key and value must be separate inputs, with a past for both or for neither");
    Node *parts[3];
    for (int i = Q; i <= V; i++) {
        /* Keys and values that are in heads already are an encoder's, and have had their bias. */
        parts[i] = in[i];
        if (i != Q && in[i]->type.rank == 4)
            continue;
        if (in[BIAS] && expect_rank(im, in[BIAS], "the bias", 1, 1))
            parts[i] = op_add(g, in[i], part_of(g, in[BIAS], 0, dim_mul(dim_of(in[Q], -1), i), dim_of(in[i], -1)));
        parts[i] = heads_first(im, parts[i], "an operand", heads);
    }
    if (attr_flag(node, "unidirectional", false) && !require_equal(g, dim_of(parts[Q], 2), dim_of(parts[K], 2)))
        return fail(im->err, "unidirectional attention needs as many new keys as queries");
    for (int i = K; i <= V; i++)
        node->out[i] = in[PAST_K] ? op_concat(g, (Node *[]){in[PAST_K + i - K], parts[i]}, 2, 2) : parts[i];
    Heads h = {parts[Q], node->out[K], node->out[V]};
    add_masks(node, &h, in[MASK]);
    add_bias(im, &h, in[ATTENTION_BIAS], "attention_bias");
    node->out[0] = attend(node, &h);
    return true;
}

/* x has four axes, of which `time_axis` is 1 or 2. The positions are [batch, time], and the tables have a row for each.
 */
static Node *rotate_to(Importer *im, Node *x, int time_axis, Node *positions, Node *const tables[2], bool interleaved)
{
    Graph *g = im->graph;
    if (!expect_rank(im, tables[0], "cos_cache", 2, 2) ||
        !expect_shape(im, tables[1], "sin_cache", shape_of(tables[0])) ||
        !expect_range(im, dim_of(tables[0], 1), "the width of cos_cache", 1, fixed_dim(x, 3) / 2) ||
        !expect_integers(im, positions, "position_ids") ||
        !expect_broadcast(im, positions, "position_ids", SHAPE(dim_of(x, 0), dim_of(x, time_axis))))
        return x;
    Node *angles[2];
    for (int i = 0; i < 2; i++)
        angles[i] = insert_axis(g, op_gather(g, tables[i], op_with_rank(g, positions, 2), 0), 3 - time_axis);
    return rotate_pairs(g, x, angles[0], angles[1], interleaved);
}

static bool import_rotary_embedding(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Node *positions = node->in[1];
    int64_t turned = 2 * fixed_dim(node->in[2], -1);
    int64_t stated = attr_int(node, "rotary_embedding_dim", 0);
    int64_t heads = attr_int(node, "num_heads", 0);
    if (!expect_rank(im, x, "the input", 3, 4) || !expect_range(im, turned, "the part to rotate", 1, MAX_WINDOW) ||
        (stated && !expect_range(im, stated, "rotary_embedding_dim", turned, turned)))
        return false;
    int time_axis = x->type.rank - 2;
    if (x->type.rank == 3)
        x = split_heads(im, x, "the input", stated ? heads : fixed_dim(x, 2) / turned);
    if (positions->type.rank < 2 && dim_equal(count_of(positions), 1)) /* where the tokens start */
        positions = op_add(g, positions, op_iota(g, positions->type.elem, dim_of(x, time_axis)));
    x = rotate_to(im, x, time_axis, positions, node->in + 2, attr_flag(node, "interleaved", false));
    node->out[0] = op_reshape(g, x, shape_of(node->in[0]));
    return true;
}

/* The inputs of GroupQueryAttention. */
enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_KEYS,
    TOTAL,
    COS,
    SIN,
    POSITIONS,
    SCORE_BIAS,
    SINKS,
    GQA_INPUTS = 17
};

static bool check_group_options(const OnnxNode *node)
{
    Node *const *in = node->in;
    for (int i = SINKS; i < GQA_INPUTS; i++)
        refuse_input(node, i, "for sinks, a quantised cache, norms of Q and K, or packed sequences");
    attr_choice(node, "k_quant_type", "NONE");
    attr_choice(node, "v_quant_type", "NONE");
    if (attr_int(node, "smooth_softmax", 0) == 1)
        fail(node->im->err, "smooth_softmax is not supported");
    if (!in[LAST_KEYS] || !in[TOTAL] || !in[KEY] != !in[VALUE] || !in[PAST_KEY] != !in[PAST_VALUE] ||
        (attr_flag(node, "do_rotary", false) && (!in[COS] || !in[SIN])))
        fail(node->im->err, "it needs both lengths, keys just if it has values, and both tables to rotate by");
    return refuse_option(node, "qk_output") && refuse_option(node, "sliding_window_cache") && !node->im->err->failed;
}

/* As [batch, time, heads, size]. Without a key, the query has all three side by side. */
static void split_group_operands(const OnnxNode *node, Node *parts[3])
{
    Importer *im = node->im;
    int64_t key_heads = count_heads(node, "kv_num_heads");
    int64_t heads[] = {count_heads(node, "num_heads"), key_heads, key_heads};
    Node *packed = node->in[KEY] ? NULL : split_heads(im, node->in[QUERY], "the query", heads[0] + 2 * key_heads);
    for (int64_t i = QUERY, start = 0; i <= VALUE; start += heads[i++])
        parts[i] = packed ? part_of(im->graph, packed, 2, start, heads[i])
                          : split_heads(im, node->in[i], "an operand", heads[i]);
}

/* The keys that the longest sequence has, with the new ones. A past whose length varies is one that grows, and the new
 * keys follow it. One of fixed length may also be a buffer with room for them. */
static Dim count_keys(const OnnxNode *node, Dim past, Dim time)
{
    Importer *im = node->im;
    Node *given = checked_scalar(im, node->in[TOTAL], "total_sequence_length");
    const Dim *known = node_dims(given);
    Dim both = dim_add(past, time);
    Dim least = dim_is_fixed(past) ? time : both;
    Dim total = known ? *known : op_guarded_size(im->graph, given, "total_sequence_length", least, both);
    expect_range(im, total, "total_sequence_length", least, both);
    return dim_is_fixed(past) ? total : both;
}

/* The past, lengthened to the total if it is shorter, with the new part of each sequence after its own last key. */
static Node *extend_cache(Graph *g, Node *past, Node *part, Node *starts, Dim total)
{
    if (!past)
        return part;
    Dim missing = dim_larger(dim_sub(total, dim_of(past, 2)), 0);
    Shape filler = shape_of(part);
    filler.at[2] = missing;
    /* Whatever lengthens it is overwritten or cleared. */
    Node *added = shape_equal(filler, shape_of(part)) ? part : op_splat(g, part->type.elem, filler, 0);
    Node *cache = dim_equal(missing, 0) ? past : op_concat(g, (Node *[]){past, added}, 2, 2);
    return op_update_each(g, cache, part, 2, starts, dim_of(cache, 2), true);
}

/* `places` is [batch, 1, time, 1], and `last` is [batch, 1, 1, 1]. A window counts the token itself. */
static Node *visible_keys(const OnnxNode *node, Node *places, Node *last, Dim total)
{
    Graph *g = node->im->graph;
    Node *keys = op_iota(g, I32, total);
    int64_t window = attr_int(node, "local_window_size", -1);
    bool is_causal = attr_flag(node, "causal", true);
    if (window != -1 && (!is_causal || window < 1))
        fail(node->im->err, "local_window_size must be -1, or else positive and with a causal mask");
    Node *newest = is_causal ? op_min(g, places, last) : last;
    Node *visible = op_binary(g, S_LE, keys, newest);
    if (window < 1 || window >= dim_max(total))
        return visible;
    return op_binary(g, S_AND, visible, op_binary(g, S_LT, shifted(g, newest, (double)-window), keys));
}

/* seqlens_k is the place of each sequence's last key. The new tokens end there, unless they are all the keys there are:
 * that is a first prompt, which starts at 0 and may be padded at its end. */
static bool import_group_query_attention(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *const *in = node->in;
    Node *parts[3];
    if (!check_group_options(node) || !expect_rank(im, in[PAST_KEY], "past_key", 4, 4) ||
        !expect_integers(im, in[LAST_KEYS], "seqlens_k"))
        return false;
    split_group_operands(node, parts);
    Dim time = dim_of(in[QUERY], 1);
    Dim total = count_keys(node, in[PAST_KEY] ? dim_of(in[PAST_KEY], 2) : DIM(0), time);
    Node *last = op_reshape(g, op_cast(g, in[LAST_KEYS], I32), SHAPE(dim_of(in[QUERY], 0)));
    Node *starts = times_size(g, plus_size(g, last, dim_sub(1, time)), dim_is_less(time, total));
    Node *places = op_add(g, along_axis(g, starts, 0, 2), op_iota(g, I32, time));
    bool interleaved = attr_flag(node, "rotary_interleaved", false);
    for (int i = QUERY; i <= VALUE && !im->err->failed; i++) {
        if (i != VALUE && attr_flag(node, "do_rotary", false))
            parts[i] = rotate_to(im, parts[i], 1, in[POSITIONS] ? in[POSITIONS] : places, in + COS, interleaved);
        parts[i] = op_move_axis(g, parts[i], 2, 1);
    }
    for (int i = KEY; i <= VALUE; i++)
        node->out[i] = extend_cache(g, in[PAST_KEY + i - KEY], parts[i], op_cast(g, starts, I64), total);
    if (im->err->failed)
        return false;

    Heads h = {parts[QUERY], part_of(g, node->out[KEY], 2, 0, total), part_of(g, node->out[VALUE], 2, 0, total)};
    h.cap = attr_float(node, "softcap", 0);
    h.visible = visible_keys(node, insert_axes(g, places, INTS(1, 3)), along_axis(g, last, 0, 4), total);
    add_bias(im, &h, in[SCORE_BIAS], "attention_bias");
    node->out[0] = attend(node, &h);
    return true;
}

const OnnxOp contrib_attention_ops[] = {
    {MICROSOFT("Attention", import_attention, 2, 7), .outputs = 2, .types = TYPES_FLOAT},
    {MICROSOFT("QAttention", import_quantized_attention, 5, 9), .outputs = 2, .types = TYPES_INTEGER},
    {MICROSOFT("MultiHeadAttention", import_multi_head_attention, 1, 10), .outputs = 4, .types = TYPES_FLOAT},
    {MICROSOFT("GroupQueryAttention", import_group_query_attention, 1, GQA_INPUTS), .outputs = 4, .types = TYPES_FLOAT},
    {MICROSOFT("RotaryEmbedding", import_rotary_embedding, 4, 4), .types = TYPES_FLOAT},
    {0},
};
