/* Convolutions and matrix products whose weights are dequantised. If the other operand is too, they become integer
 * sums; if not, they read the weights as they are stored. */
#include <math.h>

#include "ir/kernel/kernel.h"
#include "passes/quant/use_integers.h"

/* A product of two differences of bytes is at most this. */
enum { LARGEST_TERM = 255 * 255 };
/* With shorter blocks the scales would outweigh the weights. */
enum { MIN_BLOCK = 4, MAX_VIEWS = 16 };

/* Dequantised weights, seen as a matrix with a row for each output channel. */
typedef struct Weights {
    Node *q;            /* shaped as the product's operand */
    Node *scale, *zero; /* [blocks, channels], or single */
    int64_t block;      /* how many weights in a row share them */
} Weights;

/* How many terms each of the product's sums has, at most. */
static int64_t depth_of(const Node *product)
{
    Shape right = shape_of(product->in.at[1]);
    return dim_max(product->op == OP_MATMUL ? right.at[right.len - 2] : shape_product(right, 1, right.len));
}

/* A float16 model rounds its dequantised weights, which a kernel that expands them has no need to do. */
static bool is_rounding(const Node *node)
{
    return mapped_by(node, S_CAST) && node->in.at[0]->type.elem == F32 &&
           (node->type.elem == F16 || node->type.elem == BF16);
}

static const Node *behind_views(const Node *node)
{
    for (int i = 0; i < MAX_VIEWS && (is_view(node) || is_rounding(node)); i++)
        node = node->in.at[0];
    return mapped_by(node, S_DEQUANTIZE);
}

static Node *view_integers(Graph *g, const Node *node)
{
    if (is_rounding(node))
        return view_integers(g, node->in.at[0]);
    if (!is_view(node))
        return op_broadcast(g, node->in.at[0], shape_of(node));
    Node *x = view_integers(g, node->in.at[0]);
    Node *view = op_like(g, node, &x);
    view->name = x->name;
    return view;
}

/* Where the scale or the zero point of each element of the node lies. */
static bool parameter_layout(const Node *node, int operand, Layout *layout)
{
    if (is_view(node) || is_rounding(node))
        return parameter_layout(node->in.at[0], operand, layout) && (is_rounding(node) || view_layout(node, layout));
    *layout = layout_dense(count_of(node->in.at[operand]));
    return layout_broadcast(layout, shape_of(node->in.at[operand]), shape_of(node));
}

static Node *parameter_table(Graph *g, Node *parameter, const Layout *layout, Ints shape, int64_t block)
{
    Tensor values = tensor_widen(g->arena, &parameter->value);
    Tensor table = tensor_new(g->arena, type_new(values.type.elem, shape));
    for (int64_t i = 0; i < type_fixed_count(&table.type); i++) {
        int64_t index = (i % shape.at[1] * shape.at[0] + i / shape.at[1]) * block;
        tensor_set(&table, i, tensor_get(&values, layout_offset(layout, index)));
    }
    return graph_constant(g, parameter->name, table);
}

static bool find_blocks(Graph *g, const Node *product, const Node *source, Weights *w)
{
    const Node *operand = product->in.at[1];
    if (w->scale->op != OP_CONSTANT || w->zero->op != OP_CONSTANT || !type_is_fixed(&operand->type))
        return false;
    int64_t channels = fixed_dim(product, -1);
    int64_t depth = depth_of(product);
    if (fixed_count(operand) != channels * depth)
        return false;
    Layout layouts[2];
    for (int i = 0; i < 2; i++) {
        if (!parameter_layout(operand, i + 1, &layouts[i]) || !layout_is_fixed(&layouts[i]) ||
            (product->op == OP_MATMUL && !layout_transpose(&layouts[i], SHAPE(depth, channels), INTS(1, 0))))
            return false;
        StridedAxis run = layout_run(&layouts[i]);
        w->block = gcd_i64(w->block, dim_equal(run.stride, 0) ? dim_fixed(run.size) : 1);
    }
    if (w->block < min_i64(depth, MIN_BLOCK))
        return false;
    w->scale = parameter_table(g, source->in.at[1], &layouts[0], INTS(depth / w->block, channels), w->block);
    w->zero = parameter_table(g, source->in.at[2], &layouts[1], INTS(depth / w->block, channels), w->block);
    return true;
}

static bool match_weights(Graph *g, const Node *product, Weights *w)
{
    const Node *source = behind_views(product->in.at[1]);
    if (!source || elem_bits(source->in.at[0]->type.elem) > 8 || type_max_count(&product->in.at[0]->type) == 0)
        return false;
    *w = (Weights){.scale = source->in.at[1], .zero = source->in.at[2], .block = depth_of(product)};
    if (dim_equal(count_of(w->scale), 1) && dim_equal(count_of(w->zero), 1)) {
        w->scale = op_reshape(g, w->scale, INTS(1, 1));
        w->zero = op_reshape(g, w->zero, INTS(1, 1));
    } else if (!find_blocks(g, product, source, w)) {
        return false;
    }
    w->q = view_integers(g, product->in.at[1]);
    return true;
}

static Node *add_bias(Graph *g, const Node *product, Node *sum)
{
    return product->in.len > 2 ? op_add(g, sum, product->in.at[2]) : sum;
}

/* A zero point that is known only at run time needs padding that a pad operation can do. */
static bool pads_plainly(const Attrs *a)
{
    for (int i = 0; i < a->input_dilations.len; i++)
        if (a->input_dilations.at[i] != 1 || min_i64(a->pads_begin.at[i], a->pads_end.at[i]) < 0)
            return false;
    return true;
}

/* product(dequantize(x, s), dequantize(w, t), bias)  =>  dequantize(product(x, w), s * t) + bias */
Node *integer_product(Graph *g, const Node *product)
{
    Conversion c;
    Weights w;
    if (!match_conversion(product->in.at[0], S_DEQUANTIZE, &c) || !is_byte(c.x->type.elem) ||
        depth_of(product) > INT32_MAX / LARGEST_TERM || (!c.zero->is_const_expr && !pads_plainly(&product->attrs)) ||
        !match_weights(g, product, &w) || !is_byte(w.q->type.elem) || w.block != depth_of(product))
        return NULL;
    Node *x_zero = op_reshape(g, c.zero, (Ints){0});
    Node *w_zero = op_reshape(g, w.zero, INTS(fixed_count(w.zero)));
    Node *sum = product->op == OP_CONV ? op_integer_conv(g, c.x, x_zero, w.q, w_zero, NULL, product->attrs)
                                       : op_integer_matmul(g, c.x, x_zero, w.q, w_zero, NULL);
    Node *x_scale = op_reshape(g, c.scale, (Ints){0});
    Node *step = try_fold(g, op_mul(g, op_reshape(g, w.scale, INTS(fixed_count(w.scale))), x_scale), NULL);
    return add_bias(g, product, op_dequantize(g, sum, step, op_number(g, I32, 0)));
}

/* The bias in steps, if it is a whole number of them to the precision of a float. */
static Node *whole_steps(Graph *g, const Node *bias, const Node *step, int64_t channels, double most)
{
    Tensor steps = tensor_new(g->arena, type_new(I32, INTS(channels)));
    for (int64_t i = 0; i < channels; i++) {
        double exact =
            tensor_get(&bias->value, i % fixed_count(bias)).f / tensor_get(&step->value, i % fixed_count(step)).f;
        if (!(fabs(exact) <= most && fabs(exact - rint(exact)) <= fabs(exact) * 0x1p-21))
            return NULL;
        tensor_set(&steps, i, (Scalar){.i = llrint(exact)});
    }
    return graph_constant(g, bias->name, steps);
}

static bool is_per_channel(const Node *node)
{
    return node->op == OP_CONSTANT && fixed_count(node) == fixed_dim(node, -1);
}

/* A bound on the size of an integer product's results. */
static double largest_sum(Graph *g, const Node *product)
{
    double bias = 0;
    const Tensor *values = product->in.len > 2 ? &try_fold(g, product->in.at[2], NULL)->value : NULL;
    for (int64_t i = 0; values && i < fixed_dim(product, -1); i++)
        bias = values->blob ? fmax(bias, fabs(tensor_get_double(values, i))) : INFINITY;
    return bias + (double)depth_of(product) * LARGEST_TERM;
}

/* dequantize(product(x, w), s) + b  =>  dequantize(product(x, w, b / s), s) */
Node *integer_bias(Graph *g, const Node *add)
{
    const Node *real = mapped_by(add, S_ADD) ? mapped_by(add->in.at[0], S_DEQUANTIZE) : NULL;
    const Node *product = real ? real->in.at[0] : NULL;
    if (!product || (product->op != OP_CONV && product->op != OP_MATMUL) || !is_byte(product->in.at[0]->type.elem) ||
        real->uses != 1 || product->uses != 1 || add->type.elem != F32 ||
        !shape_equal(shape_of(add), shape_of(product)) || !dim_is_fixed(dim_of(product, -1)) ||
        !node_is_number(real->in.at[2], 0))
        return NULL;
    const Node *bias = try_fold(g, add->in.at[1], NULL);
    if (!is_per_channel(bias) || !is_per_channel(real->in.at[1]))
        return NULL;
    Node *steps = whole_steps(g, bias, real->in.at[1], fixed_dim(product, -1), INT32_MAX - largest_sum(g, product));
    if (!steps)
        return NULL;
    graph_inherit(g, product);
    steps = product->in.len > 2 ? op_add(g, steps, product->in.at[2]) : steps;
    Node *sum = graph_add(g, product->op, (Node *[]){product->in.at[0], product->in.at[1], steps}, 3, &product->attrs);
    return op_dequantize(g, sum, real->in.at[1], real->in.at[2]);
}

/* The scales, and after them the zero points unless all are 0. */
static Node *scale_table(Graph *g, const Weights *w, Ints shape)
{
    Node *parts[] = {op_cast(g, w->scale, F32), try_fold(g, op_cast(g, w->zero, F32), NULL)};
    bool has_zeros = false;
    for (int64_t i = 0; parts[1]->value.blob && i < fixed_count(parts[1]); i++)
        has_zeros |= tensor_get(&parts[1]->value, i).f != 0;
    for (int i = 0; i < 2; i++)
        parts[i] = op_broadcast(g, parts[i], shape);
    Node *table = op_concat(g, parts, has_zeros || !parts[1]->is_const_expr ? 2 : 1, 0);
    table->name = "scales";
    return table;
}

/* product(x, dequantize(w), bias)  =>  scaled_conv(x, w, scales) + bias. A matrix is a filter of one tap, and a
 * row is an image of one pixel, since a convolution takes a batch of none, but no image of none. */
Node *weight_only_layer(Graph *g, const Node *product)
{
    Weights w;
    if (!product->in.at[1]->is_const_expr || product->is_const_expr || product->type.elem == F64)
        return NULL;
    int64_t channels = fixed_dim(product, -1);
    int64_t depth = depth_of(product);
    if (fixed_count(product->in.at[1]) != channels * depth || !match_weights(g, product, &w))
        return NULL;
    Node *table = scale_table(g, &w, INTS(1, depth / w.block, channels));
    Node *x = op_cast(g, product->in.at[0], F32);
    if (product->op == OP_MATMUL) {
        x = op_reshape(g, x, SHAPE(shape_product(shape_of(x), 0, x->type.rank - 1), 1, depth));
        w.q = op_transpose(g, op_reshape(g, w.q, INTS(depth, 1, channels)), INTS(2, 1, 0));
    }
    Node *sum = op_reshape(g, op_weight_only_conv(g, x, w.q, table, product->attrs), shape_of(product));
    return add_bias(g, product, op_cast(g, sum, product->type.elem));
}

/* matmul(x, w[0 : k])  =>  matmul(pad(x), w). Weights whose last block is short arrive as a slice of whole blocks. */
Node *whole_blocks(Graph *g, const Node *matmul)
{
    Node *operand = matmul->in.at[1];
    const Node *flip = defined_by(operand, OP_TRANSPOSE);
    const Node *slice = defined_by(flip ? flip->in.at[0] : operand, OP_SLICE);
    const Node *source = behind_views(operand);
    if (!slice || !operand->is_const_expr || !source || !is_quantized_weight(source) ||
        !shape_equal(slice->attrs.starts, SHAPE(0, 0)) || !ints_equal(slice->attrs.strides, INTS(1, 1)))
        return NULL;
    Node *whole = flip ? op_transpose(g, slice->in.at[0], flip->attrs.perm) : slice->in.at[0];
    int64_t block = fixed_count(source) / fixed_count(source->in.at[1]);
    int64_t added = fixed_dim(whole, 0) - fixed_dim(operand, 0);
    if (fixed_dim(whole, 1) != fixed_dim(operand, 1) || added >= block)
        return NULL;
    Ints none = ints_filled(matmul->in.at[0]->type.rank, 0);
    Ints after = none;
    after.at[after.len - 1] = added;
    Node *x = op_pad(g, matmul->in.at[0], none, after, (Scalar){0});
    return op_matmul(g, x, whole, matmul->in.len > 2 ? matmul->in.at[2] : NULL);
}
