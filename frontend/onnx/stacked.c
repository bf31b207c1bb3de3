/* The sequence operators on a stacked sequence. */
#include "frontend/onnx/stacked.h"

#include "frontend/selection.h"

Value value_of_stacked(Arena *arena, Stacked stacked)
{
    return (Value){.kind = VALUE_SEQUENCE, .stacked = arena_copy(arena, &stacked, sizeof stacked)};
}

static Type item_type(Stacked s)
{
    return type_new(s.items->type.elem, shape_between(shape_of(s.items), 1, MAX_RANK));
}

/* The extent of the items so far. */
typedef struct Survey {
    Extent extent;
    bool has_any;
    int outer_symbols;
} Survey;

static void survey_type(Graph *g, Survey *survey, Type type, unsigned ragged)
{
    Extent own = extent_of(type, survey->outer_symbols);
    own.varies |= ragged;
    if (survey->has_any && (type.elem != survey->extent.most.elem || type.rank != survey->extent.most.rank))
        fail(g->err, "a sequence that changes at run time needs items of one type and rank, but has %s and %s",
             type_text(&survey->extent.most).text, type_text(&type).text);
    else if (type.rank == MAX_RANK)
        fail(g->err, "the rank of a sequence's items is past the limit of %d", MAX_RANK - 1);
    else
        survey->extent = survey->has_any ? extents_joined(survey->extent, own) : own;
    survey->has_any = true;
}

static void survey_items(Graph *g, Survey *survey, Value sequence)
{
    if (sequence.stacked)
        survey_type(g, survey, item_type(*sequence.stacked), sequence.stacked->ragged);
    for (int i = 0; i < sequence.length; i++)
        survey_type(g, survey, sequence.items->at[i]->type, 0);
}

static Stacked padded_to(Graph *g, Stacked s, Extent extent)
{
    Dim length = dim_of(s.items, 0);
    Shape own = shape_between(shape_of(s.items), 1, MAX_RANK);
    Shape after = SHAPE(0);
    for (int axis = 0; axis < own.len; axis++)
        shape_push(&after, dim_sub(extent.most.dims[axis], own.at[axis]));
    Node *padded = op_pad(g, s.items, shape_filled(after.len, 0), after, (Scalar){0});
    s.items = op_reshape(g, padded, shape_joined(SHAPE(length), type_shape(&extent.most)));
    if (extent.varies && !s.sizes)
        s.sizes = op_broadcast(g, op_dims(g, own.at, own.len), SHAPE(length, own.len));
    s.ragged = extent.varies;
    return s;
}

static Stacked concatenated(Graph *g, const Stacked *parts, int count)
{
    Node **items = NEW_ARRAY(g->arena, Node *, count);
    Node **sizes = NEW_ARRAY(g->arena, Node *, count);
    for (int i = 0; i < count; i++) {
        items[i] = parts[i].items;
        sizes[i] = parts[i].sizes;
    }
    Stacked s = {op_concat(g, items, count, 0), .ragged = parts[0].ragged};
    s.sizes = s.ragged ? op_concat(g, sizes, count, 0) : NULL;
    return s;
}

static Stacked stacked_as(Graph *g, Value sequence, Extent extent)
{
    if (g->err->failed)
        return (Stacked){graph_placeholder(g)};
    if (sequence.stacked)
        return padded_to(g, *sequence.stacked, extent);
    Shape none = shape_joined(SHAPE(0), type_shape(&extent.most));
    if (!sequence.length)
        return padded_to(g, (Stacked){op_splat(g, extent.most.elem, none, 0)}, extent);
    Stacked *parts = NEW_ARRAY(g->arena, Stacked, sequence.length);
    for (int i = 0; i < sequence.length; i++)
        parts[i] = padded_to(g, (Stacked){insert_axis(g, sequence.items->at[i], 0)}, extent);
    return concatenated(g, parts, sequence.length);
}

Stacked as_stacked(Graph *g, Value sequence)
{
    Survey survey = {.outer_symbols = symbol_count(g)};
    survey_items(g, &survey, sequence);
    if (!survey.has_any)
        fail(g->err, "the sequence is empty");
    return stacked_as(g, sequence, survey.extent);
}

bool match_sequences(Graph *first_graph, Value *first, Graph *second_graph, Value *second, int outer_symbols)
{
    if (first->kind != VALUE_SEQUENCE || second->kind != VALUE_SEQUENCE ||
        (!first->stacked && !second->stacked && first->length == second->length))
        return false;
    Survey survey = {.outer_symbols = outer_symbols};
    survey_items(first_graph, &survey, *first);
    survey_items(first_graph, &survey, *second);
    const Stacked *before = first->stacked;
    *first = value_of_stacked(first_graph->arena, stacked_as(first_graph, *first, survey.extent));
    *second = value_of_stacked(first_graph->arena, stacked_as(second_graph, *second, survey.extent));
    return !before || before->ragged != first->stacked->ragged ||
           !type_equal(&before->items->type, &first->stacked->items->type);
}

Node *stacked_item(Graph *g, Stacked s, Node *position)
{
    Node *item = op_gather(g, s.items, position, 0);
    Node *sizes = s.sizes ? op_gather(g, s.sizes, position, 0) : NULL;
    for (int axis = 0; sizes && axis < item->type.rank; axis++) {
        if (!(s.ragged >> axis & 1))
            continue;
        Dim size = op_size(g, op_element(g, sizes, axis), "item", DIM(0), dim_of(item, axis));
        item = op_slice_axis(g, item, axis, 0, 1, size);
    }
    return item;
}

static Stacked picked(Graph *g, Stacked s, Node *positions)
{
    s.items = op_gather(g, s.items, positions, 0);
    s.sizes = s.sizes ? op_gather(g, s.sizes, positions, 0) : NULL;
    return s;
}

Stacked stacked_with(Graph *g, Value sequence, Node *item, Node *position)
{
    Value one = value_of_sequence(g->arena, (Nodes){&item, 1, 1});
    Survey survey = {.outer_symbols = symbol_count(g)};
    survey_items(g, &survey, sequence);
    survey_items(g, &survey, one);
    Stacked parts[2] = {stacked_as(g, sequence, survey.extent)};
    parts[1] = stacked_as(g, one, survey.extent);
    if (g->err->failed)
        return parts[1];
    Stacked s = concatenated(g, parts, COUNT_OF(parts));
    if (!position)
        return s;
    Dim last = dim_of(parts[0].items, 0);
    position = op_cast(g, position, I64);
    position = index_positions(g, op_by_sign(g, position, plus_size(g, position, last), position), dim_add(last, 1));
    Node *places = op_iota(g, I64, dim_add(last, 1));
    Node *others = op_sub(g, places, op_cast(g, op_binary(g, S_LT, position, places), I64));
    return picked(g, s, op_select(g, op_binary(g, S_EQ, places, position), op_dim(g, last), others));
}

Stacked stacked_without(Graph *g, Stacked s, Node *position)
{
    Dim length = dim_of(s.items, 0);
    position = index_positions(g, position ? position : op_number(g, I64, -1), length);
    Node *places = op_iota(g, I64, dim_sub(length, 1));
    return picked(g, s, op_add(g, places, op_cast(g, op_binary(g, S_LE, position, places), I64)));
}

/* The items without the padding of an axis, on which the run checks that they agree. */
static Node *trimmed(Graph *g, Stacked s, int axis)
{
    Node *sizes = op_slice_axis(g, s.sizes, 1, axis, 1, 1);
    Node *largest = op_reduce(g, S_MAX, sizes, INTS(0));
    require_at_run_time(g, op_binary(g, S_EQ, largest, op_reduce(g, S_MIN, sizes, INTS(0))));
    return op_slice_axis(g, s.items, axis + 1, 0, 1, op_size(g, largest, "item", DIM(0), dim_of(s.items, axis + 1)));
}

Node *stacked_joined(Graph *g, const ImportOptions *options, Stacked s, int axis, bool new_axis)
{
    for (int other = 0; other < s.items->type.rank - 1; other++)
        if (s.ragged >> other & 1 && (new_axis || other != axis))
            s.items = trimmed(g, s, other);
    Node *x = op_move_axis(g, s.items, 0, axis);
    if (new_axis || g->err->failed)
        return x;
    Shape shape = shape_of(x);
    Shape merged = shape_joined(shape_between(shape, 0, axis), SHAPE(shape_product(shape, axis, axis + 2)));
    x = op_reshape(g, x, shape_joined(merged, shape_between(shape, axis + 2, MAX_RANK)));
    if (!(s.ragged >> axis & 1))
        return x;
    Node *places = op_iota(g, I64, shape.at[axis + 1]);
    Node *is_real = op_binary(g, S_LT, places, op_slice_axis(g, s.sizes, 1, axis, 1, 1));
    return op_gather(g, x, nonzero_positions(g, options, is_real), axis);
}

Stacked stacked_chunks(Graph *g, Node *x, int axis, int64_t chunk)
{
    Shape shape = shape_of(x);
    Dim total = shape.at[axis];
    Dim length = dim_ceil_div(total, chunk);
    Shape after = shape_filled(shape.len, 0);
    after.at[axis] = dim_sub(dim_mul(length, chunk), total);
    shape.at[axis] = DIM(chunk);
    Shape cut =
        shape_joined(shape_joined(shape_between(shape, 0, axis), SHAPE(length)), shape_between(shape, axis, MAX_RANK));
    x = op_reshape(g, op_pad(g, x, shape_filled(shape.len, 0), after, (Scalar){0}), cut);
    Stacked s = {op_move_axis(g, x, axis, 0)};
    if (dim_equal(after.at[axis], 0))
        return s;
    Node *left = plus_size(g, scaled(g, axis_indices(g, SHAPE(length, 1), 0), (double)-chunk), total);
    Node *is_cut = op_binary(g, S_EQ, op_iota(g, I64, shape.len), op_number(g, I64, axis));
    Node *whole = op_dims(g, shape.at, shape.len);
    return (Stacked){s.items, op_select(g, is_cut, op_min(g, left, whole), whole), 1U << axis};
}
