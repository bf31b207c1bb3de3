/* The builders, the type rule and the rounding of OP_BLOCK_MATMUL. */
#include "ir/quant/block_product.h"

static bool suits_primitive(int64_t block)
{
    return block % MIN_PRODUCT_BLOCK == 0 && block <= MAX_PRODUCT_BLOCK;
}

/* The primitive takes U4 and U8. A signed code becomes one of those by adding half its range to it and to its zero. */
static BlockWeights with_unsigned_codes(Graph *g, BlockWeights w)
{
    Elem elem = w.codes->type.elem;
    if (is_signed(elem)) {
        int half = 1 << (elem_bits(elem) - 1);
        w.codes = op_add(g, op_cast(g, op_cast(g, w.codes, I8), U8), op_number(g, U8, half));
        w.zeros = op_add(g, w.zeros, op_number(g, F32, half));
    }
    w.codes = op_cast(g, w.codes, elem_bits(elem) <= 4 ? U4 : U8);
    return w;
}

/* A matrix is a filter of one tap, and a row is an image of one pixel. */
static Node *multiply_floats(Graph *g, Node *x, BlockWeights w)
{
    Shape shape = shape_of(w.scales);
    Node *parts[] = {w.scales, op_broadcast(g, w.zeros, shape)};
    for (int i = 0; i < COUNT_OF(parts); i++)
        parts[i] = insert_axis(g, op_transpose(g, parts[i], INTS(1, 0)), 0);
    Node *table = try_fold(g, op_concat(g, parts, node_is_number(w.zeros, 0) ? 1 : 2, 0), "scales");
    return op_weight_only_conv(g, insert_axis(g, x, 1), insert_axis(g, w.codes, 1), table, (Attrs){0});
}

Node *op_block_product(Graph *g, Node *x, BlockWeights weights, bool may_round)
{
    Shape shape = shape_of(x);
    int last = shape.len - 1;
    int64_t k = fixed_dim(weights.codes, 1);
    x = op_reshape(g, x, SHAPE(shape_product(shape, 0, last), shape.at[last]));
    x = op_pad(g, x, SHAPE(0, 0), SHAPE(0, dim_sub(k, shape.at[last])), (Scalar){0});
    shape.at[last] = dim_of(weights.codes, 0);
    if (g->err->failed)
        return x;
    if (!may_round || !suits_primitive(k / fixed_dim(weights.scales, 1)))
        return op_reshape(g, multiply_floats(g, x, weights), shape);
    weights = with_unsigned_codes(g, weights);
    Node *in[] = {x, weights.codes, weights.scales, weights.zeros};
    for (int i = BLOCK_CODES; i < BLOCK_OPERANDS; i++)
        in[i] = try_fold(g, in[i], NULL);
    return op_reshape(g, graph_add(g, OP_BLOCK_MATMUL, in, BLOCK_OPERANDS, &(Attrs){0}), shape);
}

Node *op_block_rows(Graph *g, BlockWeights weights, Node *indices)
{
    Shape shape = shape_of(indices);
    Dim rows = count_of(indices);
    Dim blocks = dim_of(weights.scales, 1);
    Dim k = dim_of(weights.codes, 1);
    indices = op_reshape(g, indices, SHAPE(rows));
    Node *codes = op_reshape(g, op_gather(g, weights.codes, indices, 0), SHAPE(rows, blocks, dim_div(k, blocks)));
    Node *scales = insert_axis(g, op_gather(g, weights.scales, indices, 0), 2);
    Node *zeros = weights.zeros->type.rank ? insert_axis(g, op_gather(g, weights.zeros, indices, 0), 2) : weights.zeros;
    shape_push(&shape, k);
    return op_reshape(g, op_mul(g, op_sub(g, op_cast(g, codes, F32), zeros), scales), shape);
}

bool infer_block_matmul(const Node *node, Type *type, Error *err)
{
    const Type *x = &node->in.at[BLOCK_X]->type;
    const Type *codes = &node->in.at[BLOCK_CODES]->type;
    const Type *scales = &node->in.at[BLOCK_SCALES]->type;
    const Type *zeros = &node->in.at[BLOCK_ZEROS]->type;
    if (x->elem != F32 || x->rank != 2 || (codes->elem != U4 && codes->elem != U8) || codes->rank != 2 ||
        !type_is_fixed(codes) || !dim_equal(x->dims[1], codes->dims[1]))
        return fail(err, "%s and the codes %s do not multiply", type_text(x).text, type_text(codes).text);
    int64_t k = type_fixed_dim(codes, 1);
    int64_t blocks = type_fixed_dim(scales, -1);
    Type table = type_new(F32, SHAPE(codes->dims[0], blocks));
    if (!type_equal(scales, &table) || !(type_equal(zeros, &table) || (zeros->elem == F32 && zeros->rank == 0)) ||
        blocks == 0 || k == 0 || k % blocks || !suits_primitive(k / blocks))
        return fail(err, "the scales %s and the zeros %s do not divide %s into blocks of a multiple of %d",
                    type_text(scales).text, type_text(zeros).text, type_text(codes).text, MIN_PRODUCT_BLOCK);
    *type = type_new(F32, SHAPE(x->dims[0], codes->dims[0]));
    return true;
}

int64_t product_block(const Node *matmul)
{
    return fixed_dim(matmul->in.at[BLOCK_CODES], 1) / fixed_dim(matmul->in.at[BLOCK_SCALES], 1);
}

Expr *magnitude_bits(Builder *b, Expr *x)
{
    return ex_and(b, ex_bitcast(b, x, I32), ex_int(b, I32, INT32_MAX));
}

BlockRounding block_rounding(Builder *b, Expr *largest_bits)
{
    const double least = 0x1p-120; /* keeps the inverse finite. Smaller blocks round towards zeros */
    Expr *largest = ex_bitcast(b, largest_bits, F32);
    Expr *top = ex_like(b, largest, INT8_MAX);
    Expr *step = ex_div(b, largest, top);
    return (BlockRounding){step, ex_div(b, top, ex_max(b, largest, ex_like(b, largest, least)))};
}

Expr *round_to_steps(Builder *b, Expr *x, BlockRounding rounding)
{
    /* The last place of this number is 1, so adding it rounds half to even, and leaves the integer in the low bits. */
    Expr *magic = ex_number(b, F32, 0x1.8p23);
    Expr *bits = ex_bitcast(b, ex_add(b, ex_mul(b, x, rounding.inverse), magic), I32);
    return ex_shr(b, ex_shl(b, bits, 24), 24);
}
