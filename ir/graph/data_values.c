/* Traces one element of a short list back through the moves and the arithmetic that made it, and builds it again from
 * single numbers. So a list of which only a part is data, such as Concat(Shape(x), n), gives up its other parts. */
#include "ir/graph/data_values.h"

#include "ir/graph/ops.h"
#include "ir/graph/value_bounds.h"
#include "ir/kernel/kernel.h"

enum { MAX_DEPTH = 48 };

/* The unknowns of one model. Their bounds mean nothing, so they are only ever added and multiplied. */
typedef struct Unknowns {
    DimTable *table;
    Map by_key;
} Unknowns;

typedef struct Tracer {
    Graph *g;
    Unknowns *unknowns;
    Map seen;
} Tracer;

static Unknowns *unknowns_of(Graph *g)
{
    static const char key[] = "unknowns";
    while (g->parent)
        g = g->parent;
    Unknowns *unknowns = graph_recall(g, key, sizeof key);
    if (!unknowns) {
        unknowns = NEW(g->arena, Unknowns);
        *unknowns = (Unknowns){dim_table_new(g->arena, g->err), {g->arena}};
        graph_remember(g, key, sizeof key, unknowns);
    }
    return unknowns;
}

static DataValue new_unknown(Tracer *t, Node *node, const int64_t *key, size_t length)
{
    void **slot = map_slot(&t->unknowns->by_key, key, length * sizeof *key);
    if (!*slot)
        *slot = symbol_new(t->unknowns->table, "unknown", DIM(0), DIM(1));
    return (DataValue){node, ((Symbol *)*slot)->value};
}

Node *op_element(Graph *g, Node *x, int64_t index)
{
    return op_reshape(g, op_slice_axis(g, op_reshape(g, x, SHAPE(count_of(x))), 0, index, 1, 1), (Ints){0});
}

static DataValue opaque(Tracer *t, Node *x, int64_t index)
{
    const int64_t key[] = {(int64_t)(intptr_t)x, index};
    return new_unknown(t, op_element(t->g, x, index), key, COUNT_OF(key));
}

static bool is_number(DataValue x)
{
    return dim_equal(x.unknown, 0) && dim_is_fixed(x.known);
}

static DataValue scaled_by(Node *node, DataValue x, int64_t factor)
{
    return (DataValue){node, dim_mul(x.unknown, factor), dim_mul(x.known, factor)};
}

static DataValue sum_of(Node *node, DataValue x, DataValue y)
{
    return (DataValue){node, dim_add(x.unknown, y.unknown), dim_add(x.known, y.known)};
}

static bool is_at_most(DataValue x, DataValue y)
{
    if (dim_equal(x.unknown, y.unknown))
        return dim_at_most(x.known, y.known);
    return value_bounds(x.node).high <= value_bounds(y.node).low;
}

/* Returns false unless the result is linear in the operands. */
static bool apply_linear(Node *node, ScalarOp op, const DataValue *x, DataValue *result)
{
    assert(x[0].node);
    Bounds condition = op == S_SELECT ? value_bounds(x[0].node) : (Bounds){0, 1};
    bool is_extreme = op == S_MIN || op == S_MAX;
    if (op == S_CAST && is_integer(x[0].node->type.elem) && elem_bits(node->type.elem) >= 32)
        *result = scaled_by(node, x[0], 1);
    else if (op == S_NEG)
        *result = scaled_by(node, x[0], -1);
    else if (op == S_ADD || op == S_SUB)
        *result = sum_of(node, x[0], scaled_by(NULL, x[1], op == S_SUB ? -1 : 1));
    else if (op == S_MUL && (is_number(x[0]) || is_number(x[1])))
        *result = scaled_by(node, x[is_number(x[0])], x[!is_number(x[0])].known.constant);
    else if (op == S_DIV && is_number(x[1]) && x[1].known.constant == 1)
        *result = x[0];
    else if (is_extreme && (is_at_most(x[0], x[1]) || is_at_most(x[1], x[0])))
        *result = x[is_at_most(x[0], x[1]) == (op == S_MAX)];
    else if (condition.low == condition.high)
        *result = x[condition.low ? 1 : 2];
    else
        return false;
    return true;
}

/* A result that is not linear is an unknown, and the same one for the same operation on the same values. */
static DataValue apply(Tracer *t, Attrs attrs, const DataValue *x, int arity)
{
    enum { WORDS_PER_OPERAND = 4 };
    Node *in[3] = {0};
    int64_t key[2 + 3 * WORDS_PER_OPERAND] = {attrs.scalar};
    for (int i = 0; i < arity; i++) {
        in[i] = x[i].node;
        const int64_t words[] = {(int64_t)(intptr_t)x[i].unknown.terms, (int64_t)(intptr_t)x[i].known.terms,
                                 x[i].known.constant, in[i]->type.elem};
        memcpy(&key[2 + i * WORDS_PER_OPERAND], words, sizeof words);
    }
    Node *node = graph_add(t->g, OP_MAP, in, arity, &attrs);
    key[1] = node->type.elem;
    DataValue result;
    if (is_integer(node->type.elem) && apply_linear(node, attrs.scalar, x, &result))
        return result;
    return new_unknown(t, node, key, COUNT_OF(key));
}

/* The unknown part over the number that divides its terms. Multiples of one part are then found under one key. */
static const void *key_of(Dim unknown)
{
    Dim primitive;
    dim_is_multiple(unknown, dim_content(unknown), &primitive);
    return primitive.terms;
}

void remember_size(Graph *g, DataValue value, Dim size)
{
    const void *key = dim_equal(value.unknown, 0) ? NULL : key_of(value.unknown);
    Dim part;
    if (key && dim_is_multiple(dim_sub(size, value.known), dim_content(value.unknown), &part))
        graph_remember(g, (const void *)&key, sizeof key, arena_copy(g->arena, &part, sizeof part));
}

/* Gives a value that follows from the sizes a node that does too, so that size_values.c takes over from there. */
static DataValue settle(Tracer *t, DataValue x)
{
    const Dim *followed = t->g->err->failed ? NULL : node_dims(x.node);
    if (followed && !is_float(x.node->type.elem))
        return (DataValue){x.node, .known = *followed};
    const void *key = dim_equal(x.unknown, 0) ? NULL : key_of(x.unknown);
    const Dim *part = key ? graph_recall(t->g, (const void *)&key, sizeof key) : NULL;
    if (part)
        x = (DataValue){x.node, .known = dim_add(x.known, dim_mul(*part, dim_content(x.unknown)))};
    if (dim_equal(x.unknown, 0))
        x.node = op_cast(t->g, op_dim(t->g, x.known), x.node->type.elem);
    return x;
}

static DataValue trace(Tracer *t, Node *x, int64_t index, int depth);

static DataValue trace_map(Tracer *t, Node *x, int64_t index, int depth)
{
    DataValue operands[3] = {0};
    for (int i = 0; i < x->in.len; i++) {
        Layout layout = layout_dense(count_of(x->in.at[i]));
        layout_broadcast(&layout, shape_of(x->in.at[i]), shape_of(x));
        operands[i] = trace(t, x->in.at[i], layout_offset(&layout, index), depth);
    }
    return apply(t, x->attrs, operands, x->in.len);
}

static DataValue trace_reduction(Tracer *t, Node *x, int depth)
{
    DataValue total = trace(t, x->in.at[0], 0, depth);
    for (int64_t i = 1; i < fixed_count(x->in.at[0]); i++) {
        DataValue operands[] = {total, trace(t, x->in.at[0], i, depth)};
        total = settle(t, apply(t, (Attrs){.scalar = x->attrs.scalar}, operands, 2));
    }
    return total;
}

/* The operand that an element of a view, a concat or a gather was taken from, and its index there; else NULL. */
static Node *find_source(Node *x, int64_t *index)
{
    Node *source = x->in.at[0];
    if (is_view(x)) {
        Layout layout = layout_dense(count_of(source));
        if (!view_layout(x, &layout) || !layout_is_fixed(&layout))
            return NULL;
        *index = layout_offset(&layout, *index);
        return source;
    }
    const Dim *picks = x->op == OP_GATHER ? node_dims(x->in.at[1]) : NULL;
    if (x->op != OP_CONCAT && !picks)
        return NULL;
    int64_t axis = x->attrs.axis;
    int64_t inner = ints_product(fixed_shape(source), (int)axis + 1, source->type.rank);
    int64_t length = picks ? fixed_count(x->in.at[1]) : fixed_dim(x, axis);
    int64_t position = *index / inner % length;
    for (int part = 1; !picks && position >= fixed_dim(source, axis); source = x->in.at[part++])
        position -= fixed_dim(source, axis);
    int64_t size = fixed_dim(source, axis);
    Dim pick = picks ? picks[position] : DIM(position);
    if (!dim_is_fixed(pick) || pick.constant < -size || pick.constant >= size)
        return NULL;
    *index = (*index / inner / length * size + (pick.constant + size) % size) * inner + *index % inner;
    return source;
}

static DataValue trace_step(Tracer *t, Node *x, int64_t index, int depth)
{
    if (x->op == OP_INPUT && node_outside(x))
        return trace(t, node_outside(x), index, depth);
    if (x->is_const_expr || x->size_values || !x->in.len || !node_is_fixed(x) || depth > MAX_DEPTH)
        return opaque(t, x, index);
    bool is_short = fixed_count(x) <= MAX_SIZE_VALUES && fixed_count(x->in.at[0]) <= MAX_SIZE_VALUES;
    if (x->op == OP_MAP && is_short)
        return trace_map(t, x, index, depth);
    if (x->op == OP_REDUCE && is_short && fixed_count(x) == 1 && fixed_count(x->in.at[0]) && is_integer(x->type.elem) &&
        !x->attrs.mean)
        return trace_reduction(t, x, depth);
    int64_t earlier = index;
    Node *source = find_source(x, &earlier);
    return source ? trace(t, source, earlier, depth) : opaque(t, x, index);
}

static DataValue trace(Tracer *t, Node *x, int64_t index, int depth)
{
    const int64_t key[] = {(int64_t)(intptr_t)x, index};
    const DataValue *known = map_find(&t->seen, key, sizeof key);
    if (known)
        return *known;
    DataValue value = settle(t, trace_step(t, x, index, depth + 1));
    *map_slot(&t->seen, key, sizeof key) = arena_copy(t->seen.arena, &value, sizeof value);
    return value;
}

DataValue follow_element(Graph *g, Node *x, int64_t index)
{
    Arena arena = {0};
    Tracer t = {g, unknowns_of(g), {&arena}};
    DataValue value = trace(&t, x, index, 0);
    arena_free(&arena);
    return value;
}
