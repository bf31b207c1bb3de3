/* Movements as views where they can be, since those fuse, and else as gathers. */
#include "frontend/movement.h"

#include "frontend/flat_indices.h"
#include "frontend/formulas.h"

/* A size that varies may turn out to be the -1, unless a fixed one is. */
Node *build_reshape_with_rest(Graph *g, Node *x, Shape shape)
{
    int open_axis = -1;
    for (int i = 0; i < shape.len; i++) {
        if (!require_at_most(g, -1, shape.at[i]) || (dim_equal(shape.at[i], -1) && open_axis >= 0))
            fail(g->err, "the shape [%s] may have one negative size, and only -1", dims_text(shape, ", ").text);
        if (dim_equal(shape.at[i], -1))
            open_axis = i;
    }
    /* A quotient of sizes that do not cancel has loose bounds, and those of the next would be looser still. */
    if (open_axis >= 0 && !dim_is_multiple(count_of(x), dim_sub(0, shape_count(shape)), NULL))
        for (int i = 0; i < shape.len; i++)
            shape.at[i] = size_among(g, shape.at[i], shape_of(x));
    Shape is_open = {0};
    Dim others = DIM(1);
    for (int i = 0; i < shape.len; i++) {
        shape_push(&is_open, open_axis < 0 ? dim_is_less(shape.at[i], 0) : DIM(i == open_axis));
        others = dim_mul(others, dim_add(shape.at[i], dim_mul(is_open.at[i], 2)));
    }
    bool may_divide = dim_max(others) > 0 && dim_min(dim_mod(count_of(x), others)) <= 0;
    for (int i = 0; may_divide && i < shape.len; i++)
        shape.at[i] = dim_add(shape.at[i], dim_mul(is_open.at[i], dim_add(dim_div(count_of(x), others), 1)));
    return op_reshape(g, x, shape);
}

Nodes split_into(Graph *g, Node *x, int axis, const Dim *sizes, int64_t count)
{
    Dim total = {0};
    for (int64_t i = 0; i < count; i++) {
        if (!require_at_most(g, 0, sizes[i]))
            fail(g->err, "the split has the negative size %s", dim_text(sizes[i]).text);
        total = dim_add(total, sizes[i]);
    }
    if (!require_equal(g, total, dim_of(x, axis)))
        fail(g->err, "the sizes of the split sum to %s, but the axis has %s", dim_text(total).text,
             dim_text(dim_of(x, axis)).text);
    Nodes parts = {0};
    Dim start = {0};
    for (int64_t i = 0; i < count; start = dim_add(start, sizes[i++]))
        PUSH(g->arena, parts, op_slice_axis(g, x, axis, start, 1, sizes[i]));
    return g->err->failed ? (Nodes){0} : parts;
}

Node *reverse_axis(Graph *g, Node *x, int axis)
{
    Dim size = dim_of(x, axis);
    return op_slice_axis(g, x, axis, dim_larger(dim_sub(size, 1), 0), -1, size);
}

/* y[t, b] = x[lengths[b] - 1 - t, b] for t < lengths[b]. The gather spans the axes up to the later of the two. */
Node *reverse_sequences(Graph *g, Node *x, Node *lengths, int time_axis, int batch_axis)
{
    Shape shape = shape_between(shape_of(x), 0, (int)max_i64(time_axis, batch_axis) + 1);
    Node *length = op_reshape(g, op_cast(g, lengths, I64), shape_of(axis_indices(g, shape, batch_axis)));
    Node *t = axis_indices(g, shape, time_axis);
    Node *source = op_select(g, op_binary(g, S_LT, t, length), op_sub(g, length, shifted(g, t, 1)), t);
    Node *offsets = offsets_along(g, shape, op_broadcast(g, source, shape), time_axis);
    return op_gather(g, merge_leading(g, x, shape.len), offsets, 0);
}

/* One axis at a time, so that the rank stays low. */
Node *build_tile(Graph *g, Node *x, Shape repeats)
{
    Shape shape = shape_of(x);
    if (repeats.len != shape.len)
        fail(g->err, "it has %d repeats for rank %d", repeats.len, shape.len);
    for (int axis = shape.len - 1; axis >= 0 && !g->err->failed; axis--) {
        if (dim_max(repeats.at[axis]) < 0)
            fail(g->err, "the repeats [%s] are negative", dims_text(repeats, ", ").text);
        if (dim_equal(repeats.at[axis], 1))
            continue;
        Dim times = require_not_negative(g, repeats.at[axis]);
        Dim outer = shape_product(shape, 0, axis);
        Dim inner = shape_product(shape, axis, shape.len);
        x = op_broadcast(g, op_reshape(g, x, SHAPE(outer, 1, inner)), SHAPE(outer, times, inner));
        shape.at[axis] = dim_mul(shape.at[axis], times);
    }
    return op_reshape(g, x, shape);
}

/* Each element gets its gap behind it, and the last gap is cut off. */
Node *dilate_axes(Graph *g, Node *x, Ints dilations, Node *value)
{
    for (int axis = 0; axis < dilations.len && !g->err->failed; axis++) {
        Shape shape = shape_of(x);
        int64_t gap = dilations.at[axis] - 1;
        if (gap < 0 || axis >= shape.len)
            fail(g->err, "the dilations [%s] do not fit %s", ints_text(dilations, ", ").text, type_text(&x->type).text);
        if (gap <= 0 || dim_equal(shape.at[axis], 0))
            continue;
        Dim outer = shape_product(shape, 0, axis + 1);
        Dim inner = shape_product(shape, axis + 1, shape.len);
        Node *parts[] = {op_reshape(g, x, SHAPE(outer, 1, inner)), op_broadcast(g, value, SHAPE(outer, gap, inner))};
        shape.at[axis] = dim_mul(shape.at[axis], gap + 1);
        x = op_reshape(g, op_concat(g, parts, 2, 1), shape);
        x = op_slice_axis(g, x, axis, 0, 1, dim_larger(dim_sub(shape.at[axis], gap), 0));
    }
    return x;
}

Node *build_one_hot(Graph *g, Node *indices, int axis, Dim depth, Node *on, Node *off)
{
    Node *index = insert_axis(g, op_cast(g, indices, I64), axis);
    if (g->err->failed)
        return index;
    Shape places = shape_of(index);
    places.at[axis] = depth;
    return op_select(g, op_binary(g, S_EQ, index, axis_indices(g, places, axis)), on, off);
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
    Shape image = shape_permute(shape_of(x), nchw);
    Dim n = image.at[0], c = image.at[1], h = image.at[2], w = image.at[3];
    if (to_depth && !(require_multiple(g, h, b) && require_multiple(g, w, b)))
        fail(g->err, "the height and width of %s do not divide by the blocksize", type_text(&x->type).text);
    if (!to_depth && !require_multiple(g, c, b * b))
        fail(g->err, "the channels of %s do not divide by the blocksize squared", type_text(&x->type).text);

    Shape sizes = to_depth ? SHAPE(n, c, dim_div(h, b), b, dim_div(w, b), b) : SHAPE(n, dim_div(c, b * b), h, b, w, b);
    Shape result = to_depth ? SHAPE(n, dim_mul(c, b * b), sizes.at[BLOCK_ROW], sizes.at[BLOCK_COLUMN])
                            : SHAPE(n, sizes.at[CHANNEL], dim_mul(h, b), dim_mul(w, b));
    Ints from = to_depth ? order_in_space(blocks) : order_in_depth(blocks);
    Ints to = to_depth ? order_in_depth(blocks) : order_in_space(blocks);
    Node *moved = op_transpose(g, op_reshape(g, x, shape_permute(sizes, from)), ints_permute(perm_inverse(from), to));
    return op_reshape(g, moved, shape_permute(result, perm_inverse(nchw)));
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
static Node *source_positions(Graph *g, Node *position, Dim size, Extension extension)
{
    if (extension == EXTEND_EDGE || dim_equal(size, 1))
        return clamped_to_axis(g, position, size);
    if (extension == EXTEND_WRAP)
        return floor_mod(g, position, op_dim(g, size));
    /* The way out and the way back make one period. A symmetric one has each end twice. */
    int64_t repeated = extension == EXTEND_SYMMETRIC;
    Dim period = dim_larger(dim_mul(dim_add(size, repeated - 1), 2), 1);
    Node *phase = floor_mod(g, position, op_dim(g, period));
    return op_min(g, phase, op_sub(g, op_dim(g, dim_sub(period, repeated)), phase));
}

Node *build_extension(Graph *g, Node *x, Shape before, Shape after, Extension extension)
{
    for (int axis = 0; axis < x->type.rank; axis++) {
        Dim size = dim_of(x, axis);
        Dim added = dim_add(before.at[axis], after.at[axis]);
        if (dim_equal(added, 0))
            continue;
        if (!require_at_most(g, dim_smaller(added, 1), size))
            fail(g->err, "axis %d is empty, so it has nothing to pad with", axis);
        Node *position = plus_size(g, op_iota(g, I64, dim_add(size, added)), dim_sub(0, before.at[axis]));
        Node *sources = source_positions(g, position, size, extension);
        x = op_gather(g, x, op_cast(g, sources, dim_max(size) > INT32_MAX ? I64 : I32), axis);
    }
    return x;
}
