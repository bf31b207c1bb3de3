/* Pack and Unpack: small codes as a stream of bits along one axis, lowest bit first.
 *
 * A group of codes is read as the digits of one number, and the numbers follow each other in the stream with no gaps.
 */
#include "frontend/onnx/ops/helpers.h"

enum { MAX_GROUP = 62 }; /* radix^group must fit in an int64 */

typedef struct Grouping {
    int64_t radix, size;
    int bits;                  /* of a group's number */
    int64_t powers[MAX_GROUP]; /* of the radix, from 1 up */
} Grouping;

/* `bits` is short for groups of one digit. */
static bool read_grouping(Importer *im, const OnnxNode *node, Grouping *group)
{
    bool by_bits = find_attr(node, "bits");
    if (by_bits != !find_attr(node, "radix") || by_bits != !find_attr(node, "group_size"))
        return fail(im->err, "it needs either bits, or both radix and group_size");
    int64_t bits = attr_int(node, "bits", 1);
    if (!expect_range(im, bits, "bits", 1, 8))
        return false;
    group->radix = attr_int(node, "radix", 1 << bits);
    group->size = attr_int(node, "group_size", 1);
    if (!expect_range(im, group->radix, "radix", 2, 256) || !expect_range(im, group->size, "group_size", 1, MAX_GROUP))
        return false;
    int64_t power = 1;
    for (int i = 0; i < group->size; i++) {
        group->powers[i] = power;
        if (__builtin_mul_overflow(power, group->radix, &power))
            return fail(im->err, "radix^group_size does not fit in an int64");
    }
    group->bits = 64 - __builtin_clzll((uint64_t)power - 1);
    return true;
}

static Elem unsigned_holding(int64_t bits)
{
    return bits <= 8 ? U8 : bits <= 32 ? U32 : U64;
}

/* Each row of x is a stream of fields of `from` bits. Cuts it anew into `count` fields of `to` bits. Field i starts at
 * bit i * to, and is put together from the few old fields that it overlaps. */
static Node *recut_fields(Graph *g, Node *x, int from, int to, Dim count)
{
    Elem elem = unsigned_holding(max_i64(from, to));
    int64_t overlapped = 0;
    for (int i = 0; i < from; i++) /* after which the offsets repeat */
        overlapped = max_i64(overlapped, ceil_div(i * to % from + to, from));
    Node *starts = scaled(g, op_iota(g, I64, count), to);
    Node *first = op_div(g, starts, op_number(g, I64, from));
    Node *offset = op_cast(g, op_binary(g, S_REM, starts, op_number(g, I64, from)), elem);

    x = zero_padded(g, x, 1, 0, overlapped);
    Node *y = op_binary(g, S_SHR, op_cast(g, op_gather(g, x, first, 1), elem), offset);
    for (int k = 1; k < overlapped; k++) {
        Node *next = op_cast(g, op_gather(g, x, shifted(g, first, k), 1), elem);
        y = op_binary(g, S_OR, y, op_binary(g, S_SHL, next, op_sub(g, op_number(g, elem, k * from), offset)));
    }
    int64_t mask = (int64_t)((UINT64_C(1) << to) - 1);
    return op_binary(g, S_AND, y, op_cast(g, op_int64s(g, &mask, 1), elem));
}

/* A matrix with one row for each line along the axis. */
static Node *as_rows(Graph *g, Node *x, int axis)
{
    int last = x->type.rank - 1;
    x = op_move_axis(g, x, axis, last);
    return op_reshape(g, x, SHAPE(shape_product(shape_of(x), 0, last), dim_of(x, last)));
}

/* Undoes as_rows of `like`, for rows of another length. */
static Node *from_rows(Graph *g, Node *rows, const Node *like, int axis)
{
    int last = like->type.rank - 1;
    Shape shape = shape_permute(shape_of(like), perm_moving(last + 1, axis, last));
    shape.at[last] = dim_of(rows, 1);
    return op_move_axis(g, op_reshape(g, rows, shape), last, axis);
}

static bool import_pack(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    int axis = checked_axis(g, attr_int(node, "axis", -1), x->type.rank);
    Elem word = attr_elem(node, "output_type", U8);
    Grouping group = {0};
    if (x->type.elem != U8 || (word != U8 && word != U32))
        return fail(im->err, "it packs uint8 into uint8 or uint32, not %s into %s", elem_name(x->type.elem),
                    elem_name(word));
    if (!read_grouping(im, node, &group))
        return false;

    Elem elem = unsigned_holding(group.bits);
    Node *rows = as_rows(g, x, axis);
    Shape numbers = SHAPE(dim_of(rows, 0), dim_ceil_div(dim_of(rows, 1), group.size));
    rows = zero_padded(g, rows, 1, 0, dim_sub(dim_mul(numbers.at[1], group.size), dim_of(rows, 1)));
    Node *digits = op_cast(g, op_reshape(g, rows, shape_joined(numbers, INTS(group.size))), elem);
    Node *terms = op_mul(g, digits, op_cast(g, op_int64s(g, group.powers, group.size), elem));
    Node *stream = op_reshape(g, op_reduce(g, S_ADD, terms, INTS(2)), numbers);
    Dim words = dim_ceil_div(dim_mul(numbers.at[1], group.bits), elem_bits(word));
    node->out[0] = from_rows(g, op_cast(g, recut_fields(g, stream, group.bits, elem_bits(word), words), word), x, axis);
    return true;
}

static bool import_unpack(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    int axis = checked_axis(g, attr_int(node, "axis", -1), x->type.rank);
    Dim count = require_size(im, node->in[1], "the count");
    int word_bits = elem_bits(x->type.elem);
    Grouping group = {0};
    if (x->type.elem != U8 && x->type.elem != U32)
        return fail(im->err, "it unpacks uint8 or uint32, not %s", elem_name(x->type.elem));
    if (!read_grouping(im, node, &group) || !expect_range(im, count, "the count", 0, MAX_ELEMENTS))
        return false;
    Dim groups = dim_ceil_div(count, group.size);
    Shape packed = shape_of(x);
    packed.at[axis] = dim_ceil_div(dim_mul(groups, group.bits), word_bits);
    if (!expect_shape(im, x, "the input", packed))
        return false;

    Node *codes = recut_fields(g, as_rows(g, x, axis), word_bits, group.bits, groups);
    if (group.size > 1) {
        Node *powers = op_cast(g, op_int64s(g, group.powers, group.size), codes->type.elem);
        Node *digits = op_div(g, insert_axis(g, codes, 2), powers);
        digits = op_binary(g, S_REM, digits, scalar_like(g, digits, (double)group.radix));
        codes = part_of(g, op_reshape(g, digits, SHAPE(dim_of(codes, 0), dim_mul(groups, group.size))), 1, 0, count);
    }
    node->out[0] = from_rows(g, op_cast(g, codes, U8), x, axis);
    return true;
}

const OnnxOp packing_ops[] = {
    {.name = "Pack", .since = 29, .inputs = {1, 1}, .import = import_pack},
    {.name = "Unpack", .since = 29, .inputs = {2, 2}, .import = import_unpack},
    {0},
};
