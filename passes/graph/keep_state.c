/* Makes pairs of an output and an input the model's state, which lasts from run to run.
 *
 * Each pair gets a room: a new input, with the greatest length that the tensor can reach, in the type that it is stored
 * in. The old input becomes a view of that. If the output is the input with more written to it, those steps move to
 * the room too, where lowering can do them in place:
 *
 *     present = concat(past, new)   =>   room' = update(room, new) at the old length
 *                                        present = slice(room') up to the new length
 *
 * Any other output is copied into the room when the run ends. */
#include "ir/graph/update.h"
#include "passes/passes.h"

typedef struct Keeper {
    Graph *g;
    StateTensor *tensors;
    Node **rooms;   /* of each pair: as it comes in */
    Node **latest;  /* and after the steps that have moved to it so far */
    bool *is_moved; /* whether those lead all the way to the output */
    Map steps;      /* the place in `latest`, by the node */
} Keeper;

static bool is_paired_input(StatePairs pairs, int input)
{
    for (int i = 0; i < pairs.len; i++)
        if (pairs.at[i].input == input)
            return true;
    return false;
}

static bool is_paired_output(StatePairs pairs, int output)
{
    for (int i = 0; i < pairs.len; i++)
        if (pairs.at[i].output == output)
            return true;
    return false;
}

/* Whether an input that stays a parameter has the symbol as the size of an axis. */
static bool caller_gives(const Graph *g, StatePairs pairs, const Symbol *symbol)
{
    for (int i = 0; i < g->inputs.len; i++)
        for (int axis = 0; !is_paired_input(pairs, i) && axis < g->inputs.at[i]->type.rank; axis++)
            if (dim_equal(dim_of(g->inputs.at[i], axis), symbol->value))
                return true;
    return false;
}

static bool refuse_types(Graph *g, const Node *before, const Node *after)
{
    return fail(g->err, "it starts a run as %s, but ends it as %s", type_text(&before->type).text,
                type_text(&after->type).text);
}

static bool note_growth(Graph *g, Symbol *length, Dim next)
{
    if (!g->state.length) {
        g->state.length = length;
        g->state.next_length = next;
    }
    if (length == g->state.length && require_equal(g, next, g->state.next_length))
        return true;
    fail(g->err, "it grows from %s to %s, but a state has one length, which goes from %s to %s", length->name,
         dim_text(next).text, g->state.length->name, dim_text(g->state.next_length).text);
    return fail_note(g->err, "give the axes that grow one name with -input-shape");
}

/* The axis along which the pair grows, or -1. */
static int find_growth(Graph *g, StatePairs pairs, const Node *before, const Node *after)
{
    int grows = -1;
    if (before->type.elem != after->type.elem || before->type.rank != after->type.rank)
        refuse_types(g, before, after);
    for (int axis = 0; axis < before->type.rank && !g->err->failed; axis++) {
        Dim size = dim_of(before, axis);
        Dim next = dim_of(after, axis);
        Symbol *symbol = dim_as_symbol(size);
        bool is_length = symbol && !dim_equal(size, next) &&
                         (!caller_gives(g, pairs, symbol) || dim_at_most(dim_add(size, 1), next));
        if (is_length && grows < 0 && elem_bits(before->type.elem) >= 8) {
            grows = axis;
            note_growth(g, symbol, next);
        } else if (is_length || !require_equal(g, size, next)) {
            refuse_types(g, before, after);
            fail_note(g->err, "one axis may grow, if its dimension has a range, as in -dim past=0..1023");
        }
    }
    return grows;
}

/* The other sizes of a state are the caller's, and must stay the same from run to run. */
static bool pin_sizes(Graph *g, StatePairs pairs, const Node *before, int growing_axis)
{
    for (int axis = 0; axis < before->type.rank; axis++)
        if (axis != growing_axis)
            dim_collect_symbols(dim_of(before, axis), g->arena, &g->state.pinned);
    EACH (const Symbol, symbol, g->state.pinned) {
        if (symbol != g->state.length && caller_gives(g, pairs, symbol))
            continue;
        fail(g->err, "its dimension '%s' has a range, but no run changes it and no other input gives it",
             symbol->model_name);
        return fail_note(g->err, "give that -dim one size");
    }
    return true;
}

/* What a room holds, as the model sees it. */
static Node *view_of_room(Graph *g, Node *room, int axis, const Type *type)
{
    return op_cast(g, axis < 0 ? room : op_slice_axis(g, room, axis, 0, 1, type->dims[axis]), type->elem);
}

static Node *add_room(Graph *g, const Node *input, int axis, Elem stored)
{
    Type type = input->type;
    if (is_float(type.elem) && elem_bits(stored) < elem_bits(type.elem))
        type.elem = stored;
    if (axis >= 0)
        type.dims[axis] = DIM(max_i64(dim_max(type.dims[axis]), dim_max(g->state.next_length)));
    return node_annotate(graph_input(g, input->name, type), input->quantization);
}

/* Puts the inputs first, and then the views from `first` on, which use nothing else. The old inputs go. */
static void move_to_front(Graph *g, int first)
{
    Nodes nodes = {0};
    EACH (Node, input, g->inputs)
        PUSH(g->arena, nodes, input);
    for (int i = 0; i < g->nodes.len; i++)
        if (g->nodes.at[(first + i) % g->nodes.len]->op != OP_INPUT)
            PUSH(g->arena, nodes, g->nodes.at[(first + i) % g->nodes.len]);
    for (int i = 0; i < nodes.len; i++)
        nodes.at[i]->id = i;
    g->nodes = nodes;
}

static void follow_replacements(Nodes list)
{
    for (int i = 0; i < list.len; i++)
        list.at[i] = list.at[i]->replacement ? list.at[i]->replacement : list.at[i];
}

/* Gives the users of each paired input a view of its room instead. The rooms come last among the inputs. */
static void replace_inputs(Keeper *k, StatePairs pairs, Elem stored)
{
    Graph *g = k->g;
    Nodes old = g->inputs;
    g->inputs = (Nodes){0};
    for (int i = 0; i < old.len; i++)
        if (!is_paired_input(pairs, i))
            PUSH(g->arena, g->inputs, old.at[i]);
    int first = g->nodes.len;
    g->origins = (Origins){0};
    for (int i = 0; i < pairs.len; i++) {
        Node *input = old.at[pairs.at[i].input];
        k->rooms[i] = k->latest[i] = add_room(g, input, k->tensors[i].axis, stored);
        input->replacement = view_of_room(g, k->rooms[i], k->tensors[i].axis, &input->type);
        input->replacement->uses += input->uses;
        input->is_dead = true;
    }
    move_to_front(g, first);
    EACH (Node, node, g->nodes)
        follow_replacements(node->in);
    follow_replacements(g->outputs);
}

static bool is_float_cast(const Node *node)
{
    return mapped_by(node, S_CAST) && is_float(node->type.elem) && is_float(node->in.at[0]->type.elem);
}

/* Whether the node is its first operand with more written to it, in a way that can be done in the room. */
static bool is_step(const Node *node, int axis)
{
    if (node->op == OP_CONCAT || node->op == OP_UPDATE)
        return node->attrs.axis == axis || (axis < 0 && node->op == OP_UPDATE);
    if (node->op == OP_SCATTER || node->op == OP_RESHAPE)
        return axis < 0 && node->attrs.scalar == S_NONE;
    return is_float_cast(node);
}

/* Marks the steps from the input to the output, if those are all that lies between them. */
static bool mark_steps(Keeper *k, int pair, const Node *before, const Node *after)
{
    Elem stored = k->rooms[pair]->type.elem;
    const Node *node = after;
    for (; node != before; node = node->in.at[0]) {
        bool rounds_more = node->type.elem != stored && elem_bits(node->type.elem) <= elem_bits(stored);
        if (!is_step(node, k->tensors[pair].axis) || rounds_more)
            return false;
    }
    for (node = after; node != before; node = node->in.at[0])
        *map_slot(&k->steps, (const void *)&node, sizeof(Node *)) = (void *)&k->latest[pair];
    return true;
}

static Node *append_parts(Graph *g, Node *room, const Node *concat)
{
    int axis = (int)concat->attrs.axis;
    Dim start = dim_of(concat->in.at[0], axis);
    for (int i = 1; i < concat->in.len; i++) {
        room = op_update(g, room, op_cast(g, concat->in.at[i], room->type.elem), axis, start);
        start = dim_add(start, dim_of(concat->in.at[i], axis));
    }
    return room;
}

/* update(update(x, a), b)  =>  update(x, b), if b is as long as a, ends no later, and clears the rest. */
static Node *without_overwritten(Node *room, const Node *step)
{
    if (!defined_by(step, OP_UPDATE) || !step->attrs.guarded || !defined_by(room, OP_UPDATE) || room->in.len > 2)
        return room;
    Dim length = dim_of(room->in.at[1], room->attrs.axis);
    bool is_covered = dim_equal(length, dim_of(step->in.at[1], step->attrs.axis)) &&
                      dim_equal(dim_add(room->attrs.starts.at[0], length), step->attrs.shape.at[0]);
    return is_covered && step->in.at[0]->uses == 1 ? room->in.at[0] : room;
}

/* The same operation on the room, with what it writes in the stored type. */
static Node *write_to_room(Graph *g, Node *room, const Node *step, bool grows)
{
    Node *in[3] = {grows ? without_overwritten(room, step) : room};
    for (int i = 1; i < step->in.len; i++) {
        bool is_written = i == (step->op == OP_SCATTER ? 2 : 1);
        in[i] = is_written ? op_cast(g, step->in.at[i], room->type.elem) : step->in.at[i];
    }
    /* To clear the rest of a cache of fixed size would take time that follows its bound. Attention masks that part. */
    Attrs attrs = step->attrs;
    attrs.guarded &= grows;
    return graph_add(g, step->op, in, step->in.len, &attrs);
}

static Node *move_step(Graph *g, const Node *node, void *context)
{
    Keeper *k = context;
    Node **room = (Node **)map_find(&k->steps, (const void *)&node, sizeof(Node *));
    if (!room)
        return NULL;
    int axis = k->tensors[room - k->latest].axis;
    if (node->op == OP_CONCAT)
        *room = append_parts(g, *room, node);
    else if (!is_float_cast(node))
        *room = write_to_room(g, *room, node, axis >= 0);
    return view_of_room(g, *room, axis, &node->type);
}

/* What goes into a room when the run ends: the room itself if it has been written to, or else the model's output. */
static Node *final_value(const Keeper *k, int pair, Node *output)
{
    if (k->is_moved[pair])
        return k->latest[pair];
    for (int axis = 0; axis < output->type.rank; axis++) {
        bool grows = axis == k->tensors[pair].axis;
        output = op_assume_size(k->g, output, axis, grows ? k->g->state.next_length : dim_of(k->rooms[pair], axis));
    }
    return op_cast(k->g, output, k->rooms[pair]->type.elem);
}

/* The state's outputs come last. */
static void replace_outputs(const Keeper *k, StatePairs pairs)
{
    Graph *g = k->g;
    Graph old = *g;
    g->outputs = (Nodes){0};
    g->output_names = (Strings){0};
    memset(&g->output_quantizations, 0, sizeof g->output_quantizations);
    memset(&g->output_labels, 0, sizeof g->output_labels);
    for (int i = 0; i < old.outputs.len; i++) {
        old.outputs.at[i]->uses--;
        if (is_paired_output(pairs, i))
            continue;
        graph_output(g, old.output_names.at[i], old.outputs.at[i]);
        g->output_quantizations.at[g->outputs.len - 1] = old.output_quantizations.at[i];
        g->output_labels.at[g->outputs.len - 1] = old.output_labels.at[i];
    }
    for (int i = 0; i < pairs.len; i++) {
        int output = pairs.at[i].output;
        graph_output(g, old.output_names.at[output], final_value(k, i, old.outputs.at[output]));
    }
}

bool keep_state(Graph *g, StatePairs pairs, Elem stored)
{
    Arena *arena = g->arena;
    Keeper k = {g,
                NEW_ARRAY(arena, StateTensor, pairs.len),
                NEW_ARRAY(arena, Node *, pairs.len),
                NEW_ARRAY(arena, Node *, pairs.len),
                NEW_ARRAY(arena, bool, pairs.len),
                {.arena = arena}};
    Nodes inputs = g->inputs;
    for (int i = 0; i < pairs.len; i++) {
        const Node *before = inputs.at[pairs.at[i].input];
        k.tensors[i].axis = find_growth(g, pairs, before, g->outputs.at[pairs.at[i].output]);
        if (g->err->failed || !pin_sizes(g, pairs, before, k.tensors[i].axis))
            return fail_within(g->err, "the state '%s'", before->name);
    }
    replace_inputs(&k, pairs, stored);
    for (int i = 0; i < pairs.len && !g->err->failed; i++)
        k.is_moved[i] = mark_steps(&k, i, inputs.at[pairs.at[i].input]->replacement, g->outputs.at[pairs.at[i].output]);
    if (g->err->failed)
        return fail_within(g->err, "the state");
    graph_rewrite(g, move_step, &k);
    replace_outputs(&k, pairs);
    graph_remove_dead(g);
    g->state.count = pairs.len;
    g->state.tensors = k.tensors;
    return !g->err->failed;
}
