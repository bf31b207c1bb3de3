/* Movements as views where they can be, since those fuse, and else as gathers. */
#include "frontend/movement.h"

#include "frontend/flat_indices.h"
#include "frontend/formulas.h"

Node *reshape_with_rest(Graph *g, Node *x, Ints shape)
{
    int open_axis = -1;
    for (int i = 0; i < shape.len; i++) {
        if (shape.at[i] < -1 || (shape.at[i] == -1 && open_axis >= 0))
            fail(g->err, "the shape [%s] may have one negative size, and only -1", ints_text(shape, ", ").text);
        if (shape.at[i] == -1)
            open_axis = i;
    }
    int64_t others = open_axis < 0 ? 0 : sat_mul(ints_product(shape, 0, shape.len), -1);
    if (others > 0 && fixed_count(x) % others == 0)
        shape.at[open_axis] = fixed_count(x) / others;
    return op_reshape(g, x, shape);
}

Nodes split_into(Graph *g, Node *x, int axis, const int64_t *sizes, int64_t count)
{
    Nodes parts = {0};
    int64_t start = 0;
    for (int64_t i = 0; i < count; i++) {
        if (sizes[i] < 0)
            fail(g->err, "the split has the negative size %" PRId64, sizes[i]);
        if (sizes[i] >= 0 && sizes[i] <= fixed_dim(x, axis) - start)
            PUSH(g->arena, parts, op_slice_axis(g, x, axis, start, 1, sizes[i]));
        start = sat_add(start, max_i64(sizes[i], 0));
    }
    if (start != fixed_dim(x, axis))
        fail(g->err, "the sizes of the split sum to %" PRId64 ", but the axis has %" PRId64, start, fixed_dim(x, axis));
    return g->err->failed ? (Nodes){0} : parts;
}

Node *reverse_axis(Graph *g, Node *x, int axis)
{
    return op_slice_axis(g, x, axis, max_i64(fixed_dim(x, axis) - 1, 0), -1, fixed_dim(x, axis));
}

/* y[t, b] = x[lengths[b] - 1 - t, b] for t < lengths[b]. The gather spans the axes up to the later of the two. */
Node *reverse_sequences(Graph *g, Node *x, Node *lengths, int time_axis, int batch_axis)
{
    Ints shape = {0};
    for (int axis = 0; axis <= max_i64(time_axis, batch_axis); axis++)
        ints_push(&shape, fixed_dim(x, axis));
    Node *length = op_reshape(g, op_cast(g, lengths, I64), fixed_shape(axis_indices(g, shape, batch_axis)));
    Node *t = axis_indices(g, shape, time_axis);
    Node *source = op_select(g, op_binary(g, S_LT, t, length), op_sub(g, length, shifted(g, t, 1)), t);
    Node *offsets = offsets_along(g, shape, op_broadcast(g, source, shape), time_axis);
    return op_gather(g, merge_leading(g, x, shape.len), offsets, 0);
}

/* One axis at a time, so that the rank stays low. */
Node *tile_axes(Graph *g, Node *x, Ints repeats)
{
    Ints shape = fixed_shape(x);
    if (repeats.len != shape.len)
        fail(g->err, "it has %d repeats for rank %d", repeats.len, shape.len);
    for (int axis = shape.len - 1; axis >= 0 && !g->err->failed; axis--) {
        if (repeats.at[axis] < 0)
            fail(g->err, "the repeats [%s] are negative", ints_text(repeats, ", ").text);
        if (repeats.at[axis] == 1)
            continue;
        int64_t outer = ints_product(shape, 0, axis);
        int64_t inner = ints_product(shape, axis, shape.len);
        x = op_broadcast(g, op_reshape(g, x, INTS(outer, 1, inner)), INTS(outer, repeats.at[axis], inner));
        shape.at[axis] = sat_mul(shape.at[axis], repeats.at[axis]);
    }
    return op_reshape(g, x, shape);
}

/* Each element gets its gap behind it, and the last gap is cut off. */
Node *dilate_axes(Graph *g, Node *x, Ints dilations, Node *value)
{
    for (int axis = 0; axis < dilations.len && !g->err->failed; axis++) {
        Ints shape = fixed_shape(x);
        int64_t gap = dilations.at[axis] - 1;
        if (gap < 0 || axis >= shape.len)
            fail(g->err, "the dilations [%s] do not fit %s", ints_text(dilations, ", ").text, type_text(&x->type).text);
        if (gap <= 0 || !shape.at[axis])
            continue;
        int64_t outer = ints_product(shape, 0, axis + 1);
        int64_t inner = ints_product(shape, axis + 1, shape.len);
        Node *parts[] = {op_reshape(g, x, INTS(outer, 1, inner)), op_broadcast(g, value, INTS(outer, gap, inner))};
        shape.at[axis] = sat_mul(shape.at[axis], gap + 1);
        x = op_slice_axis(g, op_reshape(g, op_concat(g, parts, 2, 1), shape), axis, 0, 1, shape.at[axis] - gap);
    }
    return x;
}

Node *one_hot(Graph *g, Node *indices, int axis, int64_t depth, Node *on, Node *off)
{
    Node *index = insert_axis(g, op_cast(g, indices, I64), axis);
    if (g->err->failed)
        return index;
    return op_select(g, op_binary(g, S_EQ, index, axis_indices(g, ints_filled(index->type.rank, depth), axis)), on,
                     off);
}

/* An image in blocks has six axes. The two moves differ only in their order. */
enum { BATCH, CHANNEL, BLOCK_ROW, ROW_IN_BLOCK, BLOCK_COLUMN, COLUMN_IN_BLOCK };

static Ints order_in_space(PixelBlocks blocks)
{
    return blocks.channels_last ? INTS(BATCH, BLOCK_ROW, ROW_IN_BLOCK, BLOCK_COLUMN, COLUMN_IN_BLOCK, CHANNEL)
                                : INTS(BATCH, CHANNEL, BLOCK_ROW, ROW_IN_BLOCK, BLOCK_COLUMN, COLUMN_IN_BLOCK);
}

static Ints order_in_depth(PixelBlocks blocks)
{
    Ints depth = blocks.channels_outside ? INTS(CHANNEL, ROW_IN_BLOCK, COLUMN_IN_BLOCK)
                                         : INTS(ROW_IN_BLOCK, COLUMN_IN_BLOCK, CHANNEL);
    return blocks.channels_last ? INTS(BATCH, BLOCK_ROW, BLOCK_COLUMN, depth.at[0], depth.at[1], depth.at[2])
                                : INTS(BATCH, depth.at[0], depth.at[1], depth.at[2], BLOCK_ROW, BLOCK_COLUMN);
}

static Node *move_blocks(Graph *g, Node *x, PixelBlocks blocks, bool to_depth)
{
    int64_t b = blocks.size;
    if (x->type.rank != 4)
        fail(g->err, "its input has rank %d, but must have rank 4", x->type.rank);
    if (b < 1 || b > MAX_WINDOW)
        fail(g->err, "a blocksize of %" PRId64 " is out of range", b);
    if (g->err->failed || b < 1)
        return graph_placeholder(g);
    Ints nchw = blocks.channels_last ? INTS(0, 3, 1, 2) : INTS(0, 1, 2, 3);
    Ints image = ints_permute(fixed_shape(x), nchw);
    int64_t n = image.at[0], c = image.at[1], h = image.at[2], w = image.at[3];
    if (to_depth && (h % b || w % b))
        fail(g->err, "the height and width of %s do not divide by the blocksize", type_text(&x->type).text);
    if (!to_depth && c % (b * b))
        fail(g->err, "the channels of %s do not divide by the blocksize squared", type_text(&x->type).text);

    Ints sizes = to_depth ? INTS(n, c, h / b, b, w / b, b) : INTS(n, c / (b * b), h, b, w, b);
    Ints result = to_depth ? INTS(n, sat_mul(c, b * b), h / b, w / b) : INTS(n, c / (b * b), h * b, w * b);
    Ints from = to_depth ? order_in_space(blocks) : order_in_depth(blocks);
    Ints to = to_depth ? order_in_depth(blocks) : order_in_space(blocks);
    Node *moved = op_transpose(g, op_reshape(g, x, ints_permute(sizes, from)), ints_permute(perm_inverse(from), to));
    return op_reshape(g, moved, ints_permute(result, perm_inverse(nchw)));
}

Node *space_to_depth(Graph *g, Node *x, PixelBlocks blocks)
{
    return move_blocks(g, x, blocks, true);
}

Node *depth_to_space(Graph *g, Node *x, PixelBlocks blocks)
{
    return move_blocks(g, x, blocks, false);
}

/* Where on an axis of that size each position, inside or outside it, takes its element from. */
static Node *source_positions(Graph *g, Node *position, int64_t size, Extension extension)
{
    if (extension == EXTEND_EDGE || size == 1)
        return clamped(g, position, 0, (double)size - 1);
    if (extension == EXTEND_WRAP)
        return floor_mod(g, position, op_number(g, I64, (double)size));
    /* The way out and the way back make one period. A symmetric one has each end twice. */
    int64_t repeated = extension == EXTEND_SYMMETRIC;
    int64_t period = 2 * (size - 1 + repeated);
    Node *phase = floor_mod(g, position, op_number(g, I64, (double)period));
    return op_min(g, phase, op_sub(g, op_number(g, I64, (double)(period - repeated)), phase));
}

Node *extend_axes(Graph *g, Node *x, Ints before, Ints after, Extension extension)
{
    for (int axis = 0; axis < x->type.rank; axis++) {
        if (before.at[axis] == 0 && after.at[axis] == 0)
            continue;
        int64_t size = fixed_dim(x, axis);
        if (size == 0)
            fail(g->err, "axis %d is empty, so it has nothing to pad with", axis);
        Node *position = shifted(g, op_iota(g, I64, before.at[axis] + size + after.at[axis]), (double)-before.at[axis]);
        Node *sources = source_positions(g, position, size, extension);
        x = op_gather(g, x, op_cast(g, sources, size > INT32_MAX ? I64 : I32), axis);
    }
    return x;
}
