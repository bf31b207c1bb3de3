/* onnxruntime's operators on weights that are quantised by blocks: MatMulNBits and GatherBlockQuantized. */
#include "frontend/onnx/ops/helpers.h"
#include "ir/quant/block_product.h"

static int read_bits(const OnnxNode *node)
{
    int64_t bits = attr_int(node, "bits", 4);
    if (bits == 2 || bits == 4 || bits == 8)
        return (int)bits;
    fail(node->im->err, "bits is %" PRId64 ", but must be 2, 4 or 8", bits);
    return 8;
}

/* The fields of each byte, lowest first, which lengthens the last axis. A constant keeps its memory. */
static Node *fields_of(Graph *g, Node *bytes, int bits)
{
    Shape shape = shape_of(bytes);
    if (bits == 8 || !shape.len)
        return bytes;
    shape.at[shape.len - 1] = dim_mul(shape.at[shape.len - 1], 8 / bits);
    bytes = try_fold(g, bytes, NULL);
    if (bytes->op == OP_CONSTANT)
        return graph_constant(g, bytes->name, (Tensor){type_new(bits == 4 ? U4 : U2, shape), bytes->value.blob});
    Node *column = op_reshape(g, bytes, SHAPE(count_of(bytes), 1));
    Node *moved = op_binary(g, S_SHR, column, scaled(g, op_iota(g, U8, 8 / bits), bits));
    return op_reshape(g, op_binary(g, S_AND, moved, op_number(g, U8, (1 << bits) - 1)), shape);
}

/* An operand that may be flat. */
static Node *shaped_as(Importer *im, Node *x, const char *what, Ints shape)
{
    if (!dim_equal(count_of(x), ints_product(shape, 0, shape.len)))
        expect_shape(im, x, what, shape);
    return op_reshape(im->graph, x, shape);
}

/* As floats. Packed ones have each row filled up to a whole byte. */
static Node *zeros_of(Importer *im, Node *given, int bits, int64_t rows, int64_t blocks)
{
    Graph *g = im->graph;
    if (!given)
        return op_number(g, F32, 1 << (bits - 1));
    if (given->type.elem != U8)
        return op_cast(g, shaped_as(im, given, "zero_points", INTS(rows, blocks)), F32);
    Node *bytes = shaped_as(im, given, "zero_points", INTS(rows, ceil_div(blocks * bits, 8)));
    return part_of(g, op_cast(g, fields_of(g, bytes, bits), F32), 1, 0, blocks);
}

/* With g_idx, each term names its block, so the weights are just floats. */
static Node *multiply_by_groups(Importer *im, Node *x, BlockWeights w, Node *groups)
{
    Graph *g = im->graph;
    int64_t k = fixed_dim(x, -1);
    if (!expect_integers(im, groups, "g_idx") || !expect_rank(im, groups, "g_idx", 1, 1))
        return x;
    groups = part_of(g, groups, 0, 0, k);
    Node *zeros = w.zeros->type.rank ? op_gather(g, w.zeros, groups, 1) : w.zeros;
    Node *steps = op_sub(g, part_of(g, op_cast(g, w.codes, F32), 1, 0, k), zeros);
    return multiply_matrices(im, x, op_transpose(g, op_mul(g, steps, op_gather(g, w.scales, groups, 1)), INTS(1, 0)));
}

static bool import_matmul_nbits(Importer *im, const OnnxNode *node)
{
    enum { A, B, SCALES, ZEROS, GROUPS, BIAS, INT8_ACCURACY = 4 };
    Graph *g = im->graph;
    Node *x = node->in[A];
    int bits = read_bits(node);
    int64_t k = attr_int(node, "K", 0);
    int64_t n = attr_int(node, "N", 0);
    int64_t block = attr_int(node, "block_size", 0);
    bool may_round = attr_int(node, "accuracy_level", 0) == INT8_ACCURACY;
    if (attr_int(node, "weight_prepacked", 0))
        return fail(im->err, "its weights are packed for a GPU");
    if (!expect_range(im, k, "K", 1, MAX_ELEMENTS) || !expect_range(im, n, "N", 1, MAX_ELEMENTS / k) ||
        !expect_range(im, block, "block_size", 8, MAX_ELEMENTS / n) || !expect_rank(im, x, "A", 1, MAX_RANK) ||
        !expect_shape(im, node->in[BIAS], "the bias", INTS(n)))
        return false;
    assert(block > 0);
    if (block & (block - 1))
        return fail(im->err, "block_size is %" PRId64 ", but must be a power of two", block);
    if (node->in[B]->type.elem != U8 || !require_equal(g, dim_of(x, -1), k))
        return fail(im->err, "it takes rows of K = %" PRId64 " floats and weights of type uint8, not %s and %s", k,
                    type_text(&x->type).text, type_text(&node->in[B]->type).text);
    x = op_assume_size(g, x, x->type.rank - 1, DIM(k));

    Node *y = NULL;
    if (type_max_count(&node->in[B]->type) == 0) { /* a projection that is left out */
        Shape shape = shape_of(x);
        shape.at[shape.len - 1] = DIM(n);
        y = op_splat(g, F32, shape, 0);
    } else {
        int64_t blocks = ceil_div(k, block);
        BlockWeights w = {fields_of(g, shaped_as(im, node->in[B], "B", INTS(n, blocks * block * bits / 8)), bits)};
        w.scales = op_cast(g, shaped_as(im, node->in[SCALES], "scales", INTS(n, blocks)), F32);
        w.zeros = zeros_of(im, node->in[ZEROS], bits, n, blocks);
        if (im->err->failed)
            return false;
        x = op_cast(g, x, F32);
        y = node->in[GROUPS] ? multiply_by_groups(im, x, w, node->in[GROUPS]) : op_block_product(g, x, w, may_round);
    }
    node->out[0] = node->in[BIAS] ? op_add(g, y, node->in[BIAS]) : y;
    return true;
}

/* The operands of GatherBlockQuantized, with one code in each element. */
typedef struct BlockTable {
    Node *codes, *scales, *zeros; /* the last two are F32; zeros may be one number */
    int gather_axis, block_axis;
    int64_t block;
} BlockTable;

static bool read_table(const OnnxNode *node, BlockTable *t)
{
    enum { DATA, SCALES = 2, ZEROS };
    Importer *im = node->im;
    Graph *g = im->graph;
    Elem elem = node->in[DATA]->type.elem;
    int rank = node->in[DATA]->type.rank;
    int bits = read_bits(node);
    *t = (BlockTable){elem == U8 ? fields_of(g, node->in[DATA], bits) : node->in[DATA]};
    if (elem_bits(elem) > 8 || elem == BOOL || (node->in[ZEROS] && node->in[ZEROS]->type.elem != elem))
        return fail(im->err, "the data and the zero points must have one type of at most 8 bits");
    t->gather_axis = checked_axis(g, attr_int(node, "gather_axis", 0), rank);
    t->block_axis = checked_axis(g, attr_int(node, "quantize_axis", 1), rank);
    t->block = attr_int(node, "block_size", 128);
    if (im->err->failed || !expect_range(im, t->block, "block_size", 0, MAX_ELEMENTS) ||
        !expect_range(im, fixed_count(t->codes), "the size of the data", 1, MAX_ELEMENTS))
        return false;
    Ints shape = fixed_shape(t->codes);
    t->block = t->block && t->block < shape.at[t->block_axis] ? t->block : shape.at[t->block_axis];
    shape.at[t->block_axis] = ceil_div(shape.at[t->block_axis], t->block);
    t->scales = op_broadcast(g, op_cast(g, node->in[SCALES], F32), shape);
    if (!node->in[ZEROS] || elem != U8) {
        t->zeros = node->in[ZEROS] ? op_cast(g, shaped_as(im, node->in[ZEROS], "zero_points", shape), F32)
                                   : op_number(g, F32, elem == U8 ? 1 << (bits - 1) : 0);
    } else {
        Node *rows = zeros_of(im, node->in[ZEROS], bits, ints_product(shape, 0, rank - 1), shape.at[rank - 1]);
        t->zeros = op_reshape(g, rows, shape);
    }
    return !im->err->failed;
}

/* Where the blocks lie along the axis that is gathered, each code gets a scale of its own, on a new last axis. */
static BlockTable with_single_codes(Graph *g, BlockTable t)
{
    int rank = t.codes->type.rank;
    Node *blocks = op_div(g, op_iota(g, I64, dim_of(t.codes, t.block_axis)), op_number(g, I64, (double)t.block));
    t.codes = insert_axis(g, t.codes, rank);
    t.scales = insert_axis(g, op_gather(g, t.scales, blocks, t.block_axis), rank);
    t.zeros = t.zeros->type.rank ? insert_axis(g, op_gather(g, t.zeros, blocks, t.block_axis), rank) : t.zeros;
    t.block_axis = rank;
    t.block = 1;
    return t;
}

/* A matrix with a row for each index, in which the blocks follow one another. */
static Node *as_rows(Graph *g, Node *x, Ints order)
{
    if (!x->type.rank)
        return x;
    x = op_transpose(g, x, order);
    return try_fold(g, op_reshape(g, x, SHAPE(dim_of(x, 0), shape_product(shape_of(x), 1, x->type.rank))), NULL);
}

/* Gives the table's shape, with one place on the gathered axis for each of the flat indices. */
static Node *look_up(Graph *g, BlockTable t, Node *indices)
{
    Ints order = INTS(t.gather_axis);
    for (int axis = 0; axis < t.codes->type.rank; axis++)
        if (axis != t.gather_axis && axis != t.block_axis)
            ints_push(&order, axis);
    ints_push(&order, t.block_axis);
    int64_t length = fixed_dim(t.codes, t.block_axis);
    Node *whole = zero_padded(g, t.codes, t.block_axis, 0, round_up(length, t.block) - length);
    Shape shape = shape_permute(shape_of(whole), order);
    shape.at[0] = count_of(indices);
    BlockWeights w = {as_rows(g, whole, order), as_rows(g, t.scales, order), as_rows(g, t.zeros, order)};
    if (g->err->failed)
        return indices;

    /* An index out of range gives zeros. */
    double rows = (double)fixed_dim(w.codes, 0);
    Node *is_valid = is_between(g, indices, -rows, rows - 1);
    Node *y = op_block_rows(g, w, op_select(g, is_valid, indices, scalar_like(g, indices, 0)));
    y = op_select(g, insert_axis(g, is_valid, 1), y, op_number(g, F32, 0));
    return op_transpose(g, part_of(g, op_reshape(g, y, shape), shape.len - 1, 0, length), perm_inverse(order));
}

static bool import_gather_block_quantized(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *indices = node->in[1];
    BlockTable t;
    if (!expect_integers(im, indices, "the indices") || !expect_rank(im, node->in[0], "the data", 1, MAX_RANK - 1) ||
        !expect_rank(im, indices, "the indices", 0, MAX_RANK + 1 - node->in[0]->type.rank) || !read_table(node, &t))
        return false;
    assert(t.codes && t.scales && t.zeros);
    Shape shape = {0};
    for (int axis = 0; axis < t.codes->type.rank; axis++) {
        for (int i = 0; axis == t.gather_axis && i < indices->type.rank; i++)
            shape_push(&shape, dim_of(indices, i));
        if (axis != t.gather_axis)
            shape_push(&shape, dim_of(t.codes, axis));
    }
    t = t.gather_axis == t.block_axis ? with_single_codes(g, t) : t;
    Node *flat = op_reshape(g, op_cast(g, indices, I64), SHAPE(count_of(indices)));
    node->out[0] = im->err->failed ? flat : op_reshape(g, look_up(g, t, flat), shape);
    return true;
}

const OnnxOp block_quantized_ops[] = {
    {.name = "com.microsoft.MatMulNBits",
     .since = 1,
     .inputs = {3, 6},
     .types = TYPES_FLOAT,
     .import = import_matmul_nbits},
    {.name = "com.microsoft.GatherBlockQuantized",
     .since = 1,
     .inputs = {3, 4},
     .import = import_gather_block_quantized},
    {0},
};
