/* Each selection makes a mask, counts it, defines that count as a size, and gathers by the mask's positions. */
#include "frontend/selection.h"

#include "frontend/formulas.h"
#include "ir/graph/counted_loop.h"

static Node *flattened(Graph *g, Node *x)
{
    return op_reshape(g, x, SHAPE(count_of(x)));
}

static Node *positions_where(Graph *g, const ImportOptions *options, Node *mask)
{
    Dim length = count_of(mask);
    Node *count = op_reduce(g, S_ADD, op_cast(g, mask, dim_max(length) <= INT32_MAX ? I32 : I64), INTS(0));
    return op_compact(g, mask, chosen_count(g, options, count, length));
}

/* Exporters write one NonZero for each tensor that a mask indexes. They share a size, so that those tensors agree. */
Node *nonzero_positions(Graph *g, const ImportOptions *options, Node *x)
{
    const void *key[] = {"nonzero", x};
    Node *positions = graph_recall(g, (const void *)key, sizeof key);
    positions = positions ? positions : positions_where(g, options, flattened(g, op_cast(g, x, BOOL)));
    if (!g->err->failed)
        graph_remember(g, (const void *)key, sizeof key, positions);
    return positions;
}

Node *coordinates_of(Graph *g, Node *positions, Shape shape, int axis)
{
    if (!shape.len)
        return op_splat(g, I64, axis ? SHAPE(count_of(positions), 0) : SHAPE(0, count_of(positions)), 0);
    Node *parts[MAX_RANK];
    Node *rest = insert_axis(g, positions, axis);
    for (int i = shape.len - 1; i > 0; i--) {
        Node *above = op_div(g, rest, op_dim(g, shape.at[i]));
        parts[i] = op_sub(g, rest, times_size(g, above, shape.at[i]));
        rest = above;
    }
    parts[0] = rest;
    return op_concat(g, parts, shape.len, axis);
}

static Node *rising_order(Graph *g, Node *list)
{
    return op_sort(g, S_MIN, list, 0, count_of(list));
}

/* The lexicographic order of a matrix's rows: a stable sort by each column, from the last to the first. */
static Node *order_of_rows(Graph *g, Node *rows)
{
    if (dim_equal(dim_of(rows, 1), 1))
        return rising_order(g, flattened(g, rows));
    Node *order = op_iota(g, I64, dim_of(rows, 0));
    CountedLoop loop = counted_loop_open(g, op_dim(g, dim_of(rows, 1)), true, &order, 1);
    Node *keys = op_gather(loop.body, op_gather(loop.body, rows, loop.index, 1), loop.state[0], 0);
    loop.state[0] = op_gather(loop.body, loop.state[0], rising_order(loop.body, keys), 0);
    counted_loop_close(&loop);
    return loop.state[0];
}

static Node *is_same(Graph *g, Node *x, Node *y)
{
    Node *equal = op_binary(g, S_EQ, x, y);
    if (!is_float(x->type.elem))
        return equal;
    Node *has_number = op_binary(g, S_OR, op_binary(g, S_EQ, x, x), op_binary(g, S_EQ, y, y));
    return op_binary(g, S_OR, equal, op_unary(g, S_NOT, has_number));
}

/* Of sorted rows: which differ from the one before them. */
static Node *starts_of_runs(Graph *g, Node *rows)
{
    Node *places = op_iota(g, I64, dim_of(rows, 0));
    Node *same = is_same(g, rows, op_gather(g, rows, shifted(g, places, -1), 0));
    Node *differs = op_unary(g, S_NOT, remove_axis(g, op_reduce(g, S_AND, same, INTS(1)), 1));
    return op_binary(g, S_OR, differs, op_binary(g, S_EQ, places, op_number(g, I64, 0)));
}

/* The list that has values[i] at order[i]. */
static Node *unsorted(Graph *g, Node *values, Node *order)
{
    return op_scatter(g, op_splat(g, I64, shape_of(order), 0), order, values, 0, S_NONE);
}

Distinct find_distinct(Graph *g, const ImportOptions *options, Node *x, bool sorted)
{
    Dim length = dim_of(x, 0);
    Node *rows = op_reshape(g, x, SHAPE(length, shape_product(shape_of(x), 1, x->type.rank)));
    rows = x->type.elem == BOOL ? op_cast(g, rows, U8) : rows;
    Node *order = order_of_rows(g, rows);
    Node *is_start = starts_of_runs(g, op_gather(g, rows, order, 0));
    Node *starts = positions_where(g, options, is_start);
    Dim count = count_of(starts);
    Node *limits = op_concat(g, (Node *[]){starts, op_dims(g, &length, 1)}, 2, 0);
    Node *runs = shifted(g, op_prefix(g, S_ADD, op_cast(g, is_start, I64), 0), -1);
    Distinct d = {.firsts = op_gather(g, order, starts, 0), .inverse = unsorted(g, runs, order)};
    d.counts = op_sub(g, op_slice_axis(g, limits, 0, 1, 1, count), starts);
    if (!sorted) {
        Node *by_first = rising_order(g, d.firsts);
        d.firsts = op_gather(g, d.firsts, by_first, 0);
        d.counts = op_gather(g, d.counts, by_first, 0);
        d.inverse = op_gather(g, unsorted(g, op_iota(g, I64, count), by_first), d.inverse, 0);
    }
    d.values = op_gather(g, x, d.firsts, 0);
    return d;
}

static Node *join_corners(Graph *g, Node *low, Node *high)
{
    return op_concat(g, (Node *[]){low, high}, 2, low->type.rank - 1);
}

Node *ordered_corners(Graph *g, Node *boxes)
{
    Node *one = op_slice_axis(g, boxes, boxes->type.rank - 1, 0, 1, 2);
    Node *other = op_slice_axis(g, boxes, boxes->type.rank - 1, 2, 1, 2);
    Node *low = op_min(g, one, other);
    return join_corners(g, low, op_max(g, one, other));
}

Node *corners_around(Graph *g, Node *centres, Node *sizes)
{
    Node *halves = scaled(g, sizes, 0.5);
    Node *low = op_sub(g, centres, halves);
    return join_corners(g, low, op_add(g, centres, halves));
}

Node *suppress_boxes(Graph *g, Node *const in[SUPPRESS_OPERANDS])
{
    Node *kept = op_suppress(g, in);
    int64_t most = g->err->failed ? 0 : max_i64(derived_bound(in[SUPPRESS_LIMIT]), 0);
    return op_slice_axis(g, kept, 2, 0, 1, dim_smaller(dim_of(kept, 2), most));
}

Node *first_entries(Graph *g, Node *x, Dim length)
{
    Dim taken = dim_smaller(count_of(x), length);
    x = op_slice_axis(g, flattened(g, x), 0, 0, 1, taken);
    return op_reshape(g, op_pad(g, x, SHAPE(0), SHAPE(dim_sub(length, taken)), (Scalar){.i = -1}), SHAPE(length));
}

Node *entries_at(Graph *g, Node *x, Node *positions)
{
    Shape after = shape_filled(x->type.rank, 0);
    after.at[0] = DIM(1);
    return op_gather(g, op_pad(g, x, shape_filled(after.len, 0), after, (Scalar){0}), positions, 0);
}
