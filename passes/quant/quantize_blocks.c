/* -quantize-weights: stores a float model's matrices in blocks, and has their products round the activations by block.
 * That needs no samples, since each block of either operand gets its scale from its own values.
 *
 * Products whose weights are narrow already keep them, and only gain the rounding. A table of embeddings becomes the
 * same blocks as the product that is tied to it, so that the back end stores them once. */
#include <math.h>

#include "ir/graph/window.h"
#include "ir/quant/block_product.h"
#include "ir/quant/weight_only.h"
#include "passes/passes.h"

enum { BLOCK = 32 };
/* A table that is tied to no product gets 8 bits, and only if it is this large and wide. Narrow ones, such as the
 * sines of a rotary embedding, are not weights. */
enum { MIN_TABLE_BYTES = 1 << 20, MIN_TABLE_WIDTH = 192 };

/* A constant as a matrix whose rows are to be cut into blocks. */
typedef struct FloatMatrix {
    const Tensor *values;
    int64_t rows, length, row_stride, step;
} FloatMatrix;

typedef struct Quantizer {
    int bits;
    Nodes products; /* by floats, as the pass found them */
} Quantizer;

static float value_at(const FloatMatrix *m, int64_t row, int64_t i)
{
    float value = 0;
    if (i < m->length)
        memcpy(&value, m->values->blob->data + (row * m->row_stride + i * m->step) * (int64_t)sizeof value,
               sizeof value);
    return value;
}

static bool is_float_matrix(const Node *node)
{
    return node->op == OP_CONSTANT && node->type.elem == F32 && node->type.rank == 2;
}

static FloatMatrix rows_of(const Node *matrix)
{
    return (FloatMatrix){&matrix->value, fixed_dim(matrix, 0), fixed_dim(matrix, 1), fixed_dim(matrix, 1), 1};
}

/* The weights of a product, with a row for each of its columns. Folding leaves a huge transpose as it is. */
static bool match_weights(const Node *node, FloatMatrix *m)
{
    const Node *weights = node->op == OP_MATMUL && !node->is_const_expr ? node->in.at[1] : NULL;
    bool is_flipped = weights && weights->op == OP_TRANSPOSE;
    if (!weights || !is_float_matrix(is_flipped ? weights->in.at[0] : weights))
        return false;
    *m = is_flipped
             ? rows_of(weights->in.at[0])
             : (FloatMatrix){&weights->value, fixed_dim(weights, 1), fixed_dim(weights, 0), 1, fixed_dim(weights, 1)};
    return m->length >= BLOCK && m->rows > 0;
}

/* The next bfloat16 away from zero, so that the kernels can store the scale in 16 bits. */
static float short_scale(float scale)
{
    uint32_t bits = 0;
    memcpy(&bits, &scale, sizeof bits);
    bits = (bits + 0xffff) & 0xffff0000;
    memcpy(&scale, &bits, sizeof scale);
    return scale;
}

/* The value of the largest magnitude becomes the lowest code, which has no positive twin. So the scale has either
 * sign, and all codes are in use. Returns false if a value is not finite. */
static bool quantize_block(const FloatMatrix *m, int64_t row, int64_t block, int bits, unsigned char *codes,
                           float *scale)
{
    float zero = (float)(1 << (bits - 1));
    float values[BLOCK];
    float extreme = 0;
    for (int i = 0; i < BLOCK; i++) {
        values[i] = value_at(m, row, block * BLOCK + i);
        if (!isfinite(values[i]))
            return false;
        extreme = fabsf(values[i]) > fabsf(extreme) ? values[i] : extreme;
    }
    *scale = short_scale(extreme / -zero);
    for (int i = 0; i < BLOCK; i++) {
        float shifted = (*scale != 0 ? values[i] / *scale : 0) + zero + 0.5F;
        int code = shifted < 0 ? 0 : shifted < 2 * zero ? (int)shifted : (1 << bits) - 1;
        codes[i * bits / 8] |= (unsigned char)(code << (i * bits % 8));
    }
    return true;
}

static bool quantize_matrix(Graph *g, const FloatMatrix *m, int bits, const char *name, BlockWeights *w)
{
    int64_t blocks = ceil_div(m->length, BLOCK);
    Tensor codes = tensor_new(g->arena, type_new(bits == 4 ? U4 : U8, INTS(m->rows, blocks * BLOCK)));
    Tensor scales = tensor_new(g->arena, type_new(F32, INTS(m->rows, blocks)));
    for (int64_t i = 0; i < m->rows * blocks; i++) {
        /* In the order in which the floats lie. */
        int64_t row = m->step == 1 ? i / blocks : i % m->rows;
        int64_t block = m->step == 1 ? i % blocks : i / m->rows;
        int64_t number = row * blocks + block;
        if (!quantize_block(m, row, block, bits, codes.blob->data + number * BLOCK * bits / 8,
                            (float *)scales.blob->data + number))
            return false;
    }
    blob_page_out(m->values->blob);
    *w = (BlockWeights){graph_constant(g, name, codes), graph_constant(g, "scales", scales)};
    w->zeros = op_number(g, F32, 1 << (bits - 1));
    return true;
}

static bool is_tied(const Quantizer *q, const FloatMatrix *table)
{
    EACH (const Node, product, q->products) {
        FloatMatrix m;
        bool same = match_weights(product, &m) && m.rows == table->rows && m.length == table->length;
        for (int64_t row = 0; same && row < m.rows; row++)
            for (int64_t i = 0; same && i < m.length; i++)
                same = value_at(&m, row, i) == value_at(table, row, i);
        if (same)
            return true;
    }
    return false;
}

static Node *quantize_table(Graph *g, const Node *gather, void *quantizer)
{
    const Quantizer *q = quantizer;
    const Node *table = gather->op == OP_GATHER && !gather->is_const_expr ? gather->in.at[0] : NULL;
    if (!table || !is_float_matrix(table) || gather->attrs.axis != 0)
        return NULL;
    FloatMatrix m = rows_of(table);
    bool tied = is_tied(q, &m);
    BlockWeights w;
    if ((!tied && (type_bytes(&table->type) < MIN_TABLE_BYTES || m.length < MIN_TABLE_WIDTH)) ||
        !quantize_matrix(g, &m, tied ? q->bits : 8, table->name, &w))
        return NULL;
    return op_slice_axis(g, op_block_rows(g, w, gather->in.at[1]), gather->type.rank - 1, 0, 1, m.length);
}

/* One of the parts of a weight-only layer's table, with a row for each column and a scale for every `block` terms. */
static Node *table_part(Graph *g, const Node *conv, int part, int64_t block)
{
    Node *table = conv->in.at[2];
    int64_t blocks = fixed_dim(table, 1);
    int64_t n = fixed_dim(table, 2);
    Node *rows = op_transpose(g, op_slice_axis(g, table, 0, part, 1, 1), INTS(2, 1, 0));
    int64_t repeats = scaled_block(conv) / block;
    return try_fold(g, op_reshape(g, op_broadcast(g, rows, INTS(n, blocks, repeats)), INTS(n, blocks * repeats)), NULL);
}

/* One number, if the constant has no other. */
static Node *single_if_uniform(Graph *g, Node *x)
{
    for (int64_t i = 0; i < fixed_count(x); i++)
        if (!x->value.blob || tensor_get(&x->value, i).f != tensor_get(&x->value, 0).f)
            return x;
    return op_number(g, F32, tensor_get(&x->value, 0).f);
}

static Node *round_activations(Graph *g, const Node *conv)
{
    Node *filter = conv->in.at[1];
    int64_t block = scaled_block(conv) % BLOCK ? MIN_PRODUCT_BLOCK : BLOCK;
    if (!conv_is_pointwise(conv) || conv->attrs.group != 1 || scaled_block(conv) % block || !filter->is_const_expr ||
        !conv->in.at[2]->is_const_expr)
        return NULL;
    BlockWeights w = {op_reshape(g, filter, SHAPE(dim_of(filter, 0), dim_of(filter, -1)))};
    w.scales = table_part(g, conv, 0, block);
    w.zeros =
        fixed_dim(conv->in.at[2], 0) > 1 ? single_if_uniform(g, table_part(g, conv, 1, block)) : op_number(g, F32, 0);
    return op_block_product(g, conv->in.at[0], w, true);
}

static Node *quantize_product(Graph *g, const Node *node, void *quantizer)
{
    if (node->op == OP_WEIGHT_ONLY_CONV)
        return round_activations(g, node);
    FloatMatrix m;
    BlockWeights w;
    if (!match_weights(node, &m) ||
        !quantize_matrix(g, &m, ((const Quantizer *)quantizer)->bits, node->in.at[1]->name, &w))
        return NULL;
    Node *y = op_block_product(g, node->in.at[0], w, true);
    return node->in.len > 2 ? op_add(g, y, node->in.at[2]) : y;
}

static void find_products(Arena *arena, const Graph *g, Nodes *products)
{
    EACH (Node, node, g->nodes) {
        if (match_weights(node, &(FloatMatrix){0}))
            PUSH(arena, *products, node);
        for (int i = 0; i < COUNT_OF(node->bodies) && node->bodies[i]; i++)
            find_products(arena, node->bodies[i], products);
    }
}

bool quantize_blocks(Graph *g, const PassOptions *options)
{
    if (options->weights == WEIGHTS_AS_GIVEN)
        return false;
    Quantizer q = {options->weights == WEIGHTS_INT4 ? 4 : 8};
    graph_remove_dead(g);
    find_products(g->arena, g, &q.products);
    bool changed = graph_rewrite(g, quantize_table, &q); /* while the products still have their floats */
    return graph_rewrite(g, quantize_product, &q) || changed;
}
