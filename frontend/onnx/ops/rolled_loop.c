/* Makes one OP_WHILE of a loop:
 *
 *     for (i = 0; condition && i < limit; i++)
 *         condition, state, stacks[i] = body(i, state, scanned[i])
 *
 * A value that changes its size is carried stowed, in room for its bound. The bounds are found by trial: the body is
 * imported, the bounds are revised by what it gives, and it is imported again until they stay. */
#include "frontend/onnx/ops/loop.h"

#include "frontend/onnx/stacked.h"

/* A size that grows is tried with room for PROBE more, to see whether it levels off. */
enum { MAX_TRIALS = 16, MAX_RAISES = 8, PROBE = 1 << 13 };

/* How far the search for one bound has got. */
typedef struct Search {
    enum { GUESSED, PROBED, LEVELS_OFF, GROWS, GIVEN } stage;
    int raises;
} Search;

/* One tensor of the state. */
typedef struct Slot {
    const char *name;
    Node *initial;
    Extent extent;
    Search searches[MAX_RANK];
} Slot;

typedef LIST(Slot) Slots;

/* One import of the body. */
typedef struct Trial {
    const Loop *loop;
    Values initial;
    Slots slots;
    Graph *body;
    Carried carried; /* the index, then the parts of each slot */
    Nodes present;   /* by slot */
    Iteration step;
    Trips trips;
} Trial;

static const char *output_name(const Loop *loop, int output)
{
    const OnnxNode *node = loop->node;
    const char *name = output < node->outputs ? decode_name(loop->im->decoder, node->proto->output[output]) : "";
    return name[0] ? name : node->name;
}

static Slots slots_for(const Loop *loop, Values initial)
{
    Arena *arena = loop->im->arena;
    Slots slots = {0};
    for (int i = 0; i < initial.len; i++) {
        Nodes tensors = flatten_values(arena, (Values){&initial.at[i], 1, 1});
        EACH (Node, x, tensors)
            PUSH(arena, slots, (Slot){output_name(loop, i), x, {x->type}});
    }
    return slots;
}

/* One more carried value. The type of a stack is known only once the body is built, and has captured its outer nodes;
 * those must stay its last inputs. */
static Node *carry(Trial *t, Node *first)
{
    Graph *body = t->body;
    Nodes *initial = &t->carried.initial;
    Node *input = graph_input(body, NULL, first->type);
    for (int i = body->inputs.len - 1; i > initial->len && !body->err->failed; i--) {
        body->inputs.at[i] = body->inputs.at[i - 1];
        body->inputs.at[i - 1] = input;
    }
    PUSH(body->arena, *initial, first);
    PUSH(body->arena, t->carried.present, input);
    return input;
}

/* With `counter_is_size`, what the body cuts by its counter has exact sizes, and can be proved to lie within bounds. */
static bool import_trial(Trial *t, bool counter_is_size)
{
    Importer *im = t->loop->im;
    Graph *g = im->graph;
    Graph *body = t->body = graph_new_body(g);
    t->carried = (Carried){.outer_symbols = symbol_count(g)};
    Nodes parts = {0};
    for (int i = 0; i < t->slots.len; i++)
        pack_tensor(g, t->slots.at[i].extent, t->slots.at[i].initial, NULL, &parts);
    Node *index = carry(t, op_number(g, I64, 0));
    EACH (Node, part, parts)
        carry(t, part);
    Node *const *inputs = t->carried.present.at + 1;
    PUSH(im->arena, t->carried.next, op_add(body, index, op_number(body, I64, 1)));
    t->present = (Nodes){0};
    for (int i = 0; i < t->slots.len; i++)
        PUSH(im->arena, t->present, unpack_tensor(body, t->slots.at[i].extent, t->slots.at[i].name, &inputs));
    Dim most = trips_by_limit(t->loop).most;
    if (counter_is_size && dim_max(most) > 0 && dim_max(most) < INT32_MAX)
        index = op_dim(body, op_size(body, index, "iteration", DIM(0), dim_sub(most, 1)));
    return !im->err->failed &&
           import_iteration(t->loop, body, index, unflatten_values(im->arena, t->initial, t->present.at), &t->step);
}

/* Only values that keep their sizes can be counters, so the others need not be packed yet. */
static void find_trips(Trial *t)
{
    Arena *arena = t->body->arena;
    Nodes next = flatten_values(arena, t->step.state);
    Carried plain = {.outer_symbols = t->carried.outer_symbols};
    PUSH(arena, plain.initial, t->carried.initial.at[0]);
    PUSH(arena, plain.present, t->carried.present.at[0]);
    PUSH(arena, plain.next, t->carried.next.at[0]);
    for (int i = 0; i < t->slots.len && next.len == t->slots.len; i++) {
        PUSH(arena, plain.initial, t->slots.at[i].initial);
        PUSH(arena, plain.present, t->present.at[i]);
        PUSH(arena, plain.next, next.at[i]);
    }
    t->trips = count_trips(t->loop, &plain, t->step.condition);
}

static int64_t known_count(Trips trips)
{
    return trips.is_exact && dim_is_fixed(trips.most) ? trips.most.constant : -1;
}

static Node *goes_on(const Loop *loop, Graph *g, Node *index, Node *condition)
{
    Node *below = loop->limit ? op_binary(g, S_LT, index, loop->limit) : condition;
    bool may_stop = condition && !node_is_number(try_fold(g, condition, NULL), 1);
    return loop->limit && may_stop ? op_binary(g, S_AND, below, condition) : below;
}

/* A scan output. Its first axis varies unless the number of iterations is known. */
static Extent carry_stack(Trial *t, Node *item, const char *name)
{
    Graph *body = t->body;
    Graph *g = body->parent;
    Node *index = t->carried.present.at[0];
    Node *row = insert_axis(body, item, 0);
    Extent extent = extent_of(row->type, t->carried.outer_symbols);
    if (t->trips.is_exact && !extent.varies) {
        extent.most.dims[0] = t->trips.most;
        Node *stack = carry(t, op_splat(g, item->type.elem, type_shape(&extent.most), 0));
        PUSH(g->arena, t->carried.next, op_scatter(body, stack, index, item, 0, S_NONE));
        return extent;
    }
    extent.most.dims[0] = final_bound(g, t->loop->im->options, name, t->trips.most);
    extent.least = ints_filled(row->type.rank, 0);
    extent.varies |= 1;
    Shape none = type_shape(&extent.most);
    for (int axis = 0; axis < none.len; axis++)
        none.at[axis] = axis_varies(extent, axis) ? DIM(0) : none.at[axis];
    Nodes parts = {0};
    pack_tensor(g, extent, op_splat(g, item->type.elem, none, 0), NULL, &parts);
    Dim done = op_guarded_size(body, index, name, DIM(0), dim_larger(dim_sub(extent.most.dims[0], 1), 0));
    Node *list = carry(t, parts.at[0]);
    PUSH(g->arena, t->carried.next, op_stow(body, row, dim_mul(done, count_of(row)), fixed_count(list)));
    carry(t, parts.at[1]);
    PUSH(g->arena, t->carried.next, t->carried.next.at[0]);
    for (int axis = 1, part = 2; axis < none.len; axis++) {
        if (!axis_varies(extent, axis))
            continue;
        Node *size = op_dim(body, dim_of(row, axis));
        Node *is_same = op_binary(body, S_EQ, carry(t, parts.at[part++]), size);
        require_at_run_time(body,
                            op_binary(body, S_OR, is_same, op_binary(body, S_EQ, index, op_number(body, I64, 0))));
        PUSH(g->arena, t->carried.next, size);
    }
    return extent;
}

static bool may_decide_shapes(const Loop *loop, const Node *node, int64_t count)
{
    enum { FEW = 32 };
    bool all_known = true;
    EACH (const Node, operand, node->in)
        all_known &= operand->is_const_expr;
    bool counts = false;
    for (int i = 0; i < loop->initial.len; i++) {
        const Node *x = loop->initial.at[i].tensor;
        counts |= x && x->is_const_expr && is_integer(x->type.elem);
    }
    return all_known || (counts && count >= 0 && count <= FEW);
}

static Rolled close_loop(Trial *t)
{
    const Loop *loop = t->loop;
    Graph *body = t->body;
    Graph *g = body->parent;
    Carried *c = &t->carried;
    Nodes next = flatten_values(g->arena, t->step.state);
    for (int i = 0; i < next.len; i++)
        pack_tensor(body, t->slots.at[i].extent, next.at[i], t->present.at[i], &c->next);
    Slots slots = t->slots;
    for (int i = 0; i < loop->stacks; i++) {
        const char *name = output_name(loop, loop->initial.len + i);
        Extent extent = carry_stack(t, t->step.stacked.at[i], name);
        PUSH(g->arena, slots, (Slot){name, .extent = extent});
    }
    graph_output(body, NULL, goes_on(loop, body, c->next.at[0], t->step.condition));
    EACH (Node, part, c->next)
        graph_output(body, NULL, part);
    Node *node = op_while(g, goes_on(loop, g, c->initial.at[0], loop->condition), c->initial, body);
    if (g->err->failed)
        return (Rolled){0};

    Node **finals = NEW_ARRAY(g->arena, Node *, c->initial.len);
    for (int i = 1; i < c->initial.len; i++) {
        Node *known = known_at_end(g, c, i, t->trips);
        finals[i] = known ? known : op_result(g, node, i);
    }
    Node *const *parts = finals + 1;
    Node **tensors = NEW_ARRAY(g->arena, Node *, slots.len + 1);
    for (int i = 0; i < slots.len; i++)
        tensors[i] = unpack_tensor(g, slots.at[i].extent, slots.at[i].name, &parts);
    Rolled rolled = {unflatten_values(g->arena, t->initial, tensors), .count = known_count(t->trips)};
    rolled.may_decide_shapes = may_decide_shapes(loop, node, rolled.count);
    for (int i = next.len; i < slots.len; i++)
        PUSH(g->arena, rolled.results, value_of_tensor(tensors[i]));
    return rolled;
}

static const Rolled body_fails = {.obstacle = "its body cannot be compiled for all iterations at once", .count = -1};

static Rolled value_changes(const Trial *t, const char *difference)
{
    return (Rolled){.obstacle = arena_printf(t->body->arena, "a value that it carries is %s in turn", difference),
                    .count = known_count(t->trips)};
}

Rolled roll_with_fixed_sizes(const Loop *loop)
{
    Trial t = {loop, loop->initial, slots_for(loop, loop->initial)};
    if (!import_trial(&t, false))
        return body_fails;
    find_trips(&t);
    const char *difference = values_differ(loop->im->arena, t.initial, t.step.state, true);
    if (difference)
        return value_changes(&t, difference);
    if (symbol_count(t.body) > t.carried.outer_symbols)
        return (Rolled){.obstacle = "the sizes in its body change", .count = known_count(t.trips)};
    if (loop->stacks && !t.trips.is_exact)
        return (Rolled){.obstacle = "its scan outputs have one entry for each iteration", .count = -1};
    return close_loop(&t);
}

/* PyTorch starts from an empty list, and joins it to tensors of any rank. */
static bool match_empty_list(Graph *g, Value *initial, Value next, int outer_symbols)
{
    if (!initial->tensor || !next.tensor || !shape_equal(shape_of(initial->tensor), SHAPE(0)) ||
        next.tensor->type.rank < 2)
        return false;
    Extent extent = extent_of(next.tensor->type, outer_symbols);
    extent.most.dims[0] = DIM(0);
    *initial = value_of_tensor(op_splat(g, extent.most.elem, type_shape(&extent.most), 0));
    return true;
}

/* Gives each initial value the form of what the body makes of it. Returns whether any has changed. */
static bool match_forms(Trial *t)
{
    Graph *g = t->body->parent;
    int outer = t->carried.outer_symbols;
    bool changed = false;
    for (int i = 0; i < t->initial.len; i++)
        changed |= match_sequences(g, &t->initial.at[i], t->body, &t->step.state.at[i], outer) ||
                   match_empty_list(g, &t->initial.at[i], t->step.state.at[i], outer);
    return changed;
}

/* Whether the size follows from the symbol, directly or through the bounds of later ones. */
static bool may_follow(Dim size, const Symbol *symbol)
{
    Arena arena = {0};
    Symbols named = {0};
    dim_collect_symbols(size, &arena, &named);
    for (int i = 0; i < named.len; i++)
        dim_collect_symbols(named.at[i]->high, &arena, &named);
    bool follows = symbols_contain(named, symbol);
    arena_free(&arena);
    return follows;
}

/* The bound that this trial calls for, or NO_BOUND. */
static Dim next_bound(const Trial *t, Slot *slot, int axis, Dim present, Dim next)
{
    Search *search = &slot->searches[axis];
    Dim most = slot->extent.most.dims[axis];
    Dim initial = dim_of(slot->initial, axis);
    Dim seen = dim_larger(initial, bound_outside(next, t->carried.outer_symbols));
    if (search->raises > MAX_RAISES)
        return DIM(NO_BOUND);
    if (!axis_varies(slot->extent, axis) || (search->stage == GUESSED && !may_follow(next, dim_as_symbol(present))))
        return seen;
    if (search->stage == PROBED && dim_max(next) < dim_max(most)) {
        search->stage = LEVELS_OFF;
        return seen;
    }
    if ((search->stage == GUESSED || search->stage == LEVELS_OFF) && dim_at_most(next, most))
        return most;
    search->stage = search->stage == GUESSED ? PROBED : GROWS;
    if (search->stage == PROBED)
        return dim_add(most, PROBE);
    Dim step = dim_sub(next, present);
    bool is_steady = dim_max(step) < PROBE || !may_follow(step, dim_as_symbol(present));
    if (!is_steady || dim_max(t->trips.most) >= INT32_MAX)
        return DIM(NO_BOUND);
    return dim_add(initial, dim_mul(t->trips.most, max_i64(dim_max(step), 0)));
}

/* Returns whether the bound has changed. One that the user has given is final, since the run checks it. */
static bool revise_bound(const Trial *t, Slot *slot, int axis, Dim present, Dim next)
{
    Search *search = &slot->searches[axis];
    if (dim_equal(next, present) || search->stage == GIVEN)
        return false;
    Dim wanted = next_bound(t, slot, axis, present, next);
    Dim bound = final_bound(t->body->parent, t->loop->im->options, slot->name, wanted);
    bool changes = !axis_varies(slot->extent, axis) || !dim_equal(bound, slot->extent.most.dims[axis]);
    search->stage = dim_equal(bound, wanted) ? search->stage : GIVEN;
    search->raises += changes;
    slot->extent.varies |= 1U << axis;
    slot->extent.most.dims[axis] = bound;
    return changes;
}

static bool revise_bounds(Trial *t)
{
    Nodes next = flatten_values(t->body->arena, t->step.state);
    bool changed = false;
    for (int i = 0; i < t->slots.len; i++)
        for (int axis = 0; axis < next.at[i]->type.rank && !t->body->err->failed; axis++)
            changed |= revise_bound(t, &t->slots.at[i], axis, dim_of(t->present.at[i], axis), dim_of(next.at[i], axis));
    return changed;
}

Rolled roll_with_varying_sizes(const Loop *loop)
{
    Importer *im = loop->im;
    Trial t = {loop};
    for (int i = 0; i < loop->initial.len; i++)
        PUSH(im->arena, t.initial, loop->initial.at[i]);
    t.slots = slots_for(loop, t.initial);
    for (int trial = 0; trial < MAX_TRIALS && !im->err->failed; trial++) {
        if (!import_trial(&t, true))
            return body_fails;
        if (match_forms(&t)) {
            t.slots = slots_for(loop, t.initial);
            continue;
        }
        const char *difference = values_differ(im->arena, t.initial, t.step.state, false);
        if (difference)
            return value_changes(&t, difference);
        find_trips(&t);
        if (!revise_bounds(&t) && !im->err->failed)
            return close_loop(&t);
    }
    return (Rolled){.obstacle = "the sizes of the values that it carries raise one another", .count = -1};
}
