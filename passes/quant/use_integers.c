/* Makes a model of quantize and dequantize pairs compute on its integers.
 *
 * Each rule moves a dequantize later or a quantize earlier, until the two meet and cancel or become one requantize.
 * Sums are exact, so a result differs from the literal graph's only where its float arithmetic tips a rounding.
 * Element-wise operations need no rule: they fuse with their conversions, and read and write only integers. */
#include "passes/quant/use_integers.h"

#include <math.h>

/* Dequantised constants that are not the weights of a layer are stored as floats up to this size. */
enum { MAX_UNPACKED_BYTES = 256 << 10, MAX_SWEEPS = 64 };

bool is_quantized_weight(const Node *node)
{
    return mapped_by(node, S_DEQUANTIZE) && node->is_const_expr && elem_bits(node->in.at[0]->type.elem) <= 8;
}

bool match_conversion(const Node *node, ScalarOp op, Conversion *c)
{
    if (!mapped_by(node, op))
        return false;
    *c = (Conversion){node->in.at[0], node->in.at[1], node->in.at[2]};
    return c->scale->type.elem == F32 && dim_equal(count_of(c->scale), 1) && dim_equal(count_of(c->zero), 1) &&
           c->x->type.rank == node->type.rank;
}

/* Matches a conversion by known numbers with a positive scale, which therefore keeps the order of values. */
static bool match_rising(const Node *node, ScalarOp op, Conversion *c, Quantization *numbers)
{
    double scale = 0;
    double zero = 0;
    if (!match_conversion(node, op, c) || !node_number(c->scale, &scale) || !node_number(c->zero, &zero))
        return false;
    *numbers = (Quantization){(float)scale, (int32_t)scalar_from_double(I32, zero).i};
    return scale > 0 && isfinite(scale);
}

static bool match_activation(const Node *node, Conversion *c, Quantization *numbers)
{
    return match_rising(node, S_DEQUANTIZE, c, numbers) && is_quantized_type(c->x->type.elem) && !node->is_const_expr;
}

static bool same_numbers(Quantization a, Quantization b)
{
    return a.scale == b.scale && a.zero_point == b.zero_point;
}

static Node *dequantize_as(Graph *g, Node *q, Quantization numbers)
{
    Node *scale = op_number(g, F32, numbers.scale);
    return op_dequantize(g, q, scale, scalar_like(g, q, numbers.zero_point));
}

static Node *quantize_as(Graph *g, Node *x, Quantization numbers, Elem elem)
{
    Node *scale = op_number(g, F32, numbers.scale);
    return try_fold(g, op_quantize(g, x, scale, op_number(g, elem, numbers.zero_point)), NULL);
}

/* Whether every window holds some of the input. */
static bool is_full_max_pool(const Node *node)
{
    const Attrs *a = &node->attrs;
    bool full = node->op == OP_POOL && a->scalar == S_MAX;
    for (int i = 0; full && i < a->kernel.len; i++)
        full = max_i64(a->pads_begin.at[i], a->pads_end.at[i]) < a->kernel.at[i] && a->dilations.at[i] == 1;
    return full;
}

/* move(dequantize(q))  =>  dequantize(move(q)) */
Node *move_integers(Graph *g, const Node *node)
{
    Conversion c;
    Quantization numbers;
    if (!match_activation(node->in.at[0], &c, &numbers) || (node->op == OP_POOL && !is_full_max_pool(node)))
        return NULL;
    if (node->op != OP_PAD)
        return dequantize_as(g, op_like(g, node, &c.x), numbers);
    Scalar zero = {.i = numbers.zero_point};
    return node->attrs.value.f == 0
               ? dequantize_as(g, op_pad(g, c.x, node->attrs.pads_begin, node->attrs.pads_end, zero), numbers)
               : NULL;
}

/* gather(dequantize(q, s, z))  =>  dequantize(gather(q), gather(s), gather(z)): an embedding stays packed. */
static Node *gather_integers(Graph *g, const Node *gather)
{
    const Node *source = mapped_by(gather->in.at[0], S_DEQUANTIZE);
    if (!source || type_max_count(&source->type) == 0 || elem_bits(source->in.at[0]->type.elem) > 16)
        return NULL;
    int axis = (int)gather->attrs.axis;
    Node *indices = gather->in.at[1];
    Node *in[3];
    for (int i = 0; i < 3; i++) {
        Node *whole = op_with_rank(g, source->in.at[i], source->type.rank);
        bool varies = dim_equal(dim_of(whole, axis), dim_of(source, axis));
        Node *picks = varies ? indices : op_splat(g, I32, ints_filled(indices->type.rank, 1), 0);
        in[i] = try_fold(g, op_gather(g, whole, picks, axis), NULL);
    }
    return op_broadcast(g, op_dequantize(g, in[0], in[1], in[2]), shape_of(gather));
}

/* concat(dequantize(a), dequantize(b))  =>  dequantize(concat(a, b)), if they are quantised alike. */
static Node *concat_integers(Graph *g, const Node *concat)
{
    Nodes parts = {0};
    Quantization shared = {0};
    EACH (const Node, part, concat->in) {
        Conversion c;
        Quantization numbers;
        if (!match_activation(part, &c, &numbers) ||
            (parts.len && (!same_numbers(numbers, shared) || c.x->type.elem != parts.at[0]->type.elem)))
            return NULL;
        shared = numbers;
        PUSH(g->arena, parts, c.x);
    }
    return dequantize_as(g, op_like(g, concat, parts.at), shared);
}

/* mean(dequantize(q, s, z))  =>  dequantize(sum(q), s / n, z * n), for pools and reductions. */
static Node *sum_integers(Graph *g, const Node *node)
{
    enum { MAX_TERMS = INT32_MAX / 256 };
    Conversion c;
    Quantization numbers;
    Attrs a = node->attrs;
    if (a.scalar != S_ADD || !match_activation(node->in.at[0], &c, &numbers) || !is_byte(c.x->type.elem))
        return NULL;
    bool pools = node->op == OP_POOL;
    Dim most = pools ? DIM(ints_product(a.kernel, 0, a.kernel.len)) : shape_count(shape_permute(shape_of(c.x), a.axes));
    if (dim_max(most) > MAX_TERMS || dim_min(most) == 0 || type_max_count(&c.x->type) == 0)
        return NULL;
    Node *sum = pools ? op_window_sum(g, c.x, a) : op_integer_sum(g, c.x, a.axes);
    Node *divisor = pools ? op_window_count(g, c.x, a) : op_dim_as(g, I32, most);
    a.count_pads = false;
    Node *terms = pools ? op_window_count(g, c.x, a) : divisor;
    Node *scale = op_number(g, F32, numbers.scale);
    scale = try_fold(g, a.mean ? op_div(g, scale, op_cast(g, divisor, F32)) : scale, NULL);
    Node *centred = op_sub(g, sum, try_fold(g, op_mul(g, terms, op_number(g, I32, numbers.zero_point)), NULL));
    return op_dequantize(g, centred, scale, op_number(g, I32, 0));
}

/* quantize(dequantize(q))  =>  q, if they are quantised alike. */
static Node *cancel_conversions(Graph *g, const Node *node)
{
    (void)g;
    Conversion outer;
    Conversion inner;
    Quantization to;
    Quantization from;
    bool cancels = match_rising(node, S_QUANTIZE, &outer, &to) && match_activation(outer.x, &inner, &from) &&
                   same_numbers(to, from) && isfinite(to.scale * 0x1p16F) && type_equal(&inner.x->type, &node->type);
    return cancels ? inner.x : NULL;
}

/* quantize(dequantize(sum, s, 0), t, z)  =>  requantize(sum, s / t, z) */
static Node *requantize_sum(Graph *g, const Node *node)
{
    const Node *real = mapped_by(node, S_QUANTIZE) ? mapped_by(node->in.at[0], S_DEQUANTIZE) : NULL;
    if (!real || real->in.at[0]->type.elem != I32 || !node_is_number(real->in.at[2], 0) ||
        real->in.at[2]->type.rank > real->in.at[0]->type.rank)
        return NULL;
    graph_inherit(g, real);
    Node *multiplier = try_fold(g, op_div(g, real->in.at[1], node->in.at[1]), NULL);
    multiplier->name = multiplier->name ? multiplier->name : "multiplier";
    return op_requantize(g, real->in.at[0], multiplier, node->in.at[2], ROUND_HALF_EVEN);
}

/* quantize(max(x, c))  =>  max(quantize(x), quantize(c)), and likewise min. Saturating often does that already. */
static Node *clamp_integers(Graph *g, const Node *clamp, Quantization numbers, Elem elem)
{
    double limit = 0;
    if (!node_number(clamp->in.at[1], &limit) || isnan(limit) || !type_equal(&clamp->in.at[0]->type, &clamp->type))
        return NULL;
    Node *q = quantize_as(g, clamp->in.at[0], numbers, elem);
    Node *bound = quantize_as(g, op_number(g, F32, limit), numbers, elem);
    double end = clamp->attrs.scalar == S_MAX ? (double)elem_lowest(elem) : (double)elem_highest(elem);
    return node_is_number(bound, end) ? q : op_binary(g, clamp->attrs.scalar, q, bound);
}

/* quantize(op(x))  =>  op(quantize(x)), for what only picks among values. */
static Node *quantize_earlier(Graph *g, const Node *node)
{
    Conversion c;
    Quantization numbers;
    if (!match_rising(node, S_QUANTIZE, &c, &numbers) || c.x->uses != 1 || node->is_const_expr)
        return NULL;
    bool clamps = mapped_by(c.x, S_MAX) || mapped_by(c.x, S_MIN);
    if (!clamps && c.x->op != OP_RESHAPE && c.x->op != OP_CONCAT && !is_full_max_pool(c.x))
        return NULL;
    graph_inherit(g, c.x);
    if (clamps)
        return clamp_integers(g, c.x, numbers, node->type.elem);
    Nodes parts = {0};
    EACH (Node, part, c.x->in)
        PUSH(g->arena, parts, quantize_as(g, part, numbers, node->type.elem));
    return op_like(g, c.x, parts.at);
}

static const struct {
    Op op;
    Node *(*apply)(Graph *g, const Node *node);
    bool waits; /* until no more products can come to have integer operands */
} rules[] = {
    {OP_CONV, integer_product, false},    {OP_CONV, weight_only_layer, true},  {OP_MATMUL, integer_product, false},
    {OP_MATMUL, weight_only_layer, true}, {OP_MATMUL, whole_blocks, true},     {OP_RESHAPE, move_integers, false},
    {OP_TRANSPOSE, move_integers, false}, {OP_SLICE, move_integers, false},    {OP_PAD, move_integers, false},
    {OP_POOL, move_integers, false},      {OP_POOL, sum_integers, false},      {OP_REDUCE, sum_integers, false},
    {OP_GATHER, gather_integers, false},  {OP_CONCAT, concat_integers, false}, {OP_MAP, integer_bias, false},
    {OP_MAP, cancel_conversions, false},  {OP_MAP, requantize_sum, false},     {OP_MAP, activation_as_lookup, false},
    {OP_MAP, quantize_earlier, false},
};

static Node *apply_rules(Graph *g, const Node *node, void *is_last)
{
    Node *replacement = NULL;
    for (int i = 0; !replacement && i < COUNT_OF(rules); i++)
        if (rules[i].op == node->op && (!rules[i].waits || *(bool *)is_last))
            replacement = rules[i].apply(g, node);
    return replacement;
}

static Node *unpack_constant(Graph *g, const Node *node, void *context)
{
    (void)context;
    return is_quantized_weight(node) && type_bytes(&node->type) <= MAX_UNPACKED_BYTES ? try_fold(g, (Node *)node, NULL)
                                                                                      : NULL;
}

bool use_integers(Graph *g)
{
    bool changed = false;
    for (int is_last = 0; is_last <= 1; is_last++)
        for (int sweep = 0; sweep < MAX_SWEEPS && graph_rewrite(g, apply_rules, &(bool){is_last}); sweep++)
            changed = true;
    return graph_rewrite(g, unpack_constant, NULL) || changed;
}
