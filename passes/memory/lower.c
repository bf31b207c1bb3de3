/* Turns the graph into instructions over buffers. A reshape becomes a view, and a node that is an output is computed
 * straight into it. */
#include "ir/support/text.h"
#include "passes/passes.h"

/* One graph: the model's or a body. */
typedef struct Scope {
    Program *p;
    const Graph *g;
    Buffer **buffers;  /* by node id; set beforehand for inputs, and for results that have a place to go */
    Buffers *results;  /* by node id, of control flow */
    Symbols undefined; /* those that an OP_SIZE of this graph has yet to define */
    Dims checks;       /* those that wait for one of them */
    bool is_main;
    int may_refuse; /* how many of the nodes still to come can end the run for its sizes */
} Scope;

static Scope scope_new(Program *p, Graph *g)
{
    graph_remove_dead(g);
    return (Scope){p, g, NEW_ARRAY(p->arena, Buffer *, g->nodes.len), NEW_ARRAY(p->arena, Buffers, g->nodes.len)};
}

static const char *name_of(const Node *node)
{
    if (node->name)
        return node->name;
    return node->origins.len ? node->origins.at[0]->name : node_op_name(node);
}

static Buffer *activation(Program *p, const char *name, Type type)
{
    return program_buffer(p, BUFFER_ACTIVATION, arena_printf(p->arena, "%s_res", name), type);
}

static Buffer *view_of(Program *p, Buffer *base, const char *name, Type type)
{
    if (type_equal(&base->type, &type))
        return base;
    Buffer *view = program_buffer(p, BUFFER_VIEW, name, type);
    view->quantization = base->quantization;
    view->base = base->kind == BUFFER_VIEW ? base->base : base;
    return view;
}

static Instr *emit(Program *p, InstrKind kind, const char *name)
{
    Instr *instr = instr_new(p, kind, unique_name(&p->names, name));
    PUSH(p->arena, p->code, instr);
    return instr;
}

static void emit_copy(Program *p, Buffer *to, Buffer *from)
{
    if (buffer_root(to) == buffer_root(from) || type_max_count(&to->type) == 0)
        return;
    Instr *copy = emit(p, INSTR_COPY, "copy");
    instr_use(p, copy, to, ACCESS_OUT);
    instr_use(p, copy, from, ACCESS_IN);
}

/* Whether the node can write to the state that is its first operand. An append touches nothing that the state holds.
 * For any other update, nothing else may want the old values: no other node, and not the caller of a run that is
 * refused. */
static bool updates_state(const Scope *s, const Node *node)
{
    if (!s->is_main || !op_info(node->op)->updates_operand ||
        buffer_root(s->buffers[node->in.at[0]->id])->kind != BUFFER_STATE)
        return false;
    if (node->op == OP_UPDATE && node->in.len == 2)
        return true;
    for (; node->op != OP_INPUT; node = node->in.at[0])
        if (node->in.at[0]->uses > 1)
            return false;
    return s->may_refuse == 0;
}

static void lower_compute(Scope *s, const Node *node)
{
    Program *p = s->p;
    Instr *instr = instr_new(p, INSTR_COMPUTE, unique_name(&p->names, name_of(node)));
    if (!s->buffers[node->id])
        s->buffers[node->id] =
            updates_state(s, node) ? s->buffers[node->in.at[0]->id] : activation(p, instr->name, node->type);
    Buffer *result = s->buffers[node->id];
    if (result->kind == BUFFER_ACTIVATION)
        result->quantization = node->quantization;
    if (type_max_count(&node->type) == 0)
        return;
    bool updates = op_info(node->op)->updates_operand;
    if (updates)
        emit_copy(p, result, s->buffers[node->in.at[0]->id]);
    instr->node = node;
    instr_use(p, instr, result, updates ? ACCESS_INOUT : ACCESS_OUT);
    for (int i = 0; i < node->in.len; i++)
        instr_use(p, instr, updates && i == 0 ? result : s->buffers[node->in.at[i]->id], ACCESS_IN);
    PUSH(p->arena, p->code, instr);
}

/* A stow has no buffer of its own: it says where its operand goes. */
static const Node *contents(const Node *node)
{
    return node->op == OP_STOW ? node->in.at[0] : node;
}

/* The part of a buffer of the node's type that its contents go to. */
static Buffer *place_in(Program *p, Buffer *target, const Node *node)
{
    if (node->op != OP_STOW)
        return target;
    Type list = type_new(node->type.elem, SHAPE(count_of(contents(node))));
    Buffer *place = program_buffer(p, BUFFER_VIEW, target->name, list);
    place->base = target;
    place->offsets = dim_equal(node->attrs.starts.at[0], 0) ? (Shape){0} : node->attrs.starts;
    return place;
}

static Buffers places_in(Program *p, Buffers targets, const Graph *g)
{
    Buffers places = {0};
    for (int i = 0; i < targets.len; i++)
        PUSH(p->arena, places, place_in(p, targets.at[i], g->outputs.at[i]));
    return places;
}

/* Asks for a value to be computed right into a buffer, if it is computed at all. */
static void aim_at(Scope *s, const Node *node, Buffer *target)
{
    while (node->op == OP_RESHAPE && type_same_bytes(&node->type, &node->in.at[0]->type))
        node = node->in.at[0];
    if (s->buffers[node->id] || node->op == OP_CONSTANT || node->op == OP_RESULT || node->op == OP_RESHAPE)
        return;
    s->buffers[node->id] = view_of(s->p, target, name_of(node), node->type);
    /* What it scatters into then need not be copied there. */
    if (node->op == OP_SCATTER && node->in.at[0]->op == OP_SPLAT && node->in.at[0]->uses == 1)
        aim_at(s, node->in.at[0], target);
}

static void lower_nodes(Scope *s);

/* Leaves the contents of the graph's outputs in the given buffers, none of which it reads. */
static void lower_into(Scope *s, Buffers targets)
{
    for (int i = 0; i < targets.len; i++)
        if (!targets.at[i]->offsets.len) /* an offset may name a size that is defined later */
            aim_at(s, contents(s->g->outputs.at[i]), targets.at[i]);
    lower_nodes(s);
    for (int i = 0; i < targets.len; i++)
        emit_copy(s->p, targets.at[i], s->buffers[s->g->outputs.at[i]->id]);
}

static Scope open_body(const Scope *outer, const Node *control, int which, int first_operand)
{
    Scope body = scope_new(outer->p, control->bodies[which]);
    for (int i = 0; i < body.g->inputs.len; i++)
        body.buffers[body.g->inputs.at[i]->id] = outer->buffers[control->in.at[first_operand + i]->id];
    return body;
}

static void lower_if(Scope *s, const Node *node)
{
    Program *p = s->p;
    Buffers *results = &s->results[node->id];
    EACH (const Node, output, node->bodies[0]->outputs)
        PUSH(p->arena, *results, activation(p, name_of(node), output->type));
    Instr *marker = emit(p, INSTR_IF, name_of(node));
    instr_use(p, marker, s->buffers[node->in.at[0]->id], ACCESS_IN);
    EACH (Buffer, result, *results)
        instr_use(p, marker, result, ACCESS_OUT); /* so that they live across both branches */

    Scope yes = open_body(s, node, 0, 1);
    lower_into(&yes, places_in(p, *results, yes.g));
    emit(p, INSTR_ELSE, "else");
    Scope no = open_body(s, node, 1, 1 + yes.g->inputs.len);
    lower_into(&no, places_in(p, *results, no.g));
    emit(p, INSTR_END, "end");
}

/* Whether the next value can go over the present one: nothing reads that, or only the scatter that updates it. */
static bool updates_in_place(const Node *present, const Node *next)
{
    bool is_update = present->uses == 1 && next->op == OP_SCATTER && next->in.at[0] == present;
    return next->op != OP_STOW && (present->uses == 0 || is_update);
}

static void lower_while(Scope *s, const Node *node)
{
    Program *p = s->p;
    Scope body = open_body(s, node, 0, 1);
    Buffers state = {0}; /* the condition, then the carried values */
    for (int i = 0; i <= node->attrs.count; i++) {
        PUSH(p->arena, state, activation(p, name_of(node), node->in.at[i]->type));
        emit_copy(p, place_in(p, state.at[i], node->in.at[i]), s->buffers[node->in.at[i]->id]);
    }
    assert(state.len > 0);
    Buffers next = {0};
    PUSH(p->arena, next, state.at[0]);
    for (int i = 1; i < state.len; i++) {
        const Node *present = body.g->inputs.at[i - 1];
        body.buffers[present->id] = state.at[i];
        const Node *value = body.g->outputs.at[i];
        PUSH(p->arena, next,
             updates_in_place(present, value) ? state.at[i] : activation(p, "next", contents(value)->type));
        PUSH(p->arena, s->results[node->id], state.at[i]);
    }

    Instr *marker = emit(p, INSTR_WHILE, name_of(node));
    instr_use(p, marker, state.at[0], ACCESS_IN);
    for (int i = 1; i < state.len; i++)
        if (node->in.at[i]->op == OP_STOW) /* nothing may have been copied into it */
            instr_use(p, marker, state.at[i], ACCESS_OUT);
    lower_into(&body, next);
    for (int i = 1; i < state.len; i++)
        emit_copy(p, place_in(p, state.at[i], body.g->outputs.at[i]), next.at[i]);
    emit(p, INSTR_END, "end");
}

/* Emits each check as early as its symbols are known, and so before anything that relies on it. */
static void emit_ready_checks(Scope *s)
{
    Arena scratch = {0};
    Dims waiting = {0};
    Instr *instr = NULL;
    for (int i = 0; i < s->checks.len; i++) {
        Symbols named = {0};
        dim_collect_symbols(s->checks.at[i], &scratch, &named);
        bool waits = false;
        EACH (const Symbol, symbol, named)
            waits |= symbols_contain(s->undefined, symbol);
        instr = instr || waits ? instr : emit(s->p, INSTR_CHECK, "check");
        PUSH(s->p->arena, *(waits ? &waiting : &instr->sizes), s->checks.at[i]);
    }
    s->checks = waiting;
    arena_free(&scratch);
}

static void lower_size(Scope *s, const Node *node)
{
    const Symbol *symbol = node_defined_symbol(node);
    Instr *instr = emit(s->p, INSTR_SIZE, symbol->name);
    instr_use(s->p, instr, s->buffers[node->in.at[0]->id], ACCESS_IN);
    PUSH(s->p->arena, instr->sizes, symbol->value);
    for (int i = 0; i < s->undefined.len; i++)
        if (s->undefined.at[i] == symbol)
            s->undefined.at[i] = s->undefined.at[--s->undefined.len];
    emit_ready_checks(s);
}

static bool may_refuse(const Node *node)
{
    return node->op == OP_SIZE || op_info(node->op)->is_control_flow;
}

static void lower_nodes(Scope *s)
{
    Program *p = s->p;
    EACH (const Node, node, s->g->nodes) {
        s->may_refuse += may_refuse(node);
        if (node->op == OP_SIZE)
            PUSH(p->arena, s->undefined, node_defined_symbol(node));
    }
    s->checks = s->g->checks;
    emit_ready_checks(s);
    Nodes order = schedule(p->arena, s->g);
    EACH (const Node, node, order) {
        Buffer **buffer = &s->buffers[node->id];
        s->may_refuse -= may_refuse(node);
        switch (node->op) {
        case OP_INPUT: break;
        case OP_CONSTANT:
            *buffer = program_constant(p, node->name ? node->name : "constant", node->value);
            (*buffer)->quantization = node->quantization;
            break;
        case OP_RESHAPE: *buffer = view_of(p, s->buffers[node->in.at[0]->id], name_of(node), node->type); break;
        case OP_RESULT: *buffer = s->results[node->in.at[0]->id].at[node->attrs.index]; break;
        case OP_STOW: *buffer = s->buffers[node->in.at[0]->id]; break;
        case OP_SEED:
            *buffer = *buffer ? *buffer : activation(p, "seed", node->type);
            instr_use(p, emit(p, INSTR_SEED, "seed"), *buffer, ACCESS_OUT);
            p->takes_seed = true;
            break;
        case OP_SIZE: lower_size(s, node); break;
        case OP_IF: lower_if(s, node); break;
        case OP_WHILE: lower_while(s, node); break;
        default: lower_compute(s, node);
        }
    }
}

static Buffer *parameter(Program *p, int kind, const char *name, Type type)
{
    Buffer *buffer = program_buffer(p, kind, name, type);
    buffer->model_name = name;
    return buffer;
}

/* A frontend may have tried sizes that it then did without. They need no room in the workspace. */
static void drop_spare_symbols(Program *p)
{
    int needed = 0;
    EACH (const Symbol, symbol, p->symbols)
        needed = symbol->is_computed ? needed : symbol->number + 1;
    EACH (const Instr, instr, p->code)
        if (instr->kind == INSTR_SIZE)
            needed = (int)max_i64(needed, dim_as_symbol(instr->sizes.at[0])->number + 1);
    p->symbols.len = needed;
}

/* Before the rooms come the words that backend/interface/state.c describes. */
static void add_rooms(Scope *s)
{
    Program *p = s->p;
    p->state = s->g->state;
    int64_t words = (p->state.length != NULL) + p->state.pinned.len;
    p->state_size = round_up(words * (int64_t)sizeof(int64_t), BUFFER_ALIGNMENT);
    for (int i = 0; i < p->state.count; i++) {
        const Node *input = s->g->inputs.at[p->inputs.len + i];
        Buffer *room = s->buffers[input->id] = parameter(p, BUFFER_STATE, input->name, input->type);
        room->quantization = input->quantization;
        room->offset = p->state_size;
        p->state_size = sat_add(room->offset, round_up(max_i64(type_bytes(&room->type), 1), BUFFER_ALIGNMENT));
        PUSH(p->arena, p->rooms, room);
    }
}

/* Copies a value to the start of a room that is longer. */
static void emit_insertion(Program *p, Buffer *room, Buffer *from, Node *value)
{
    Buffer *place = program_buffer(p, BUFFER_VIEW, room->name, value->type);
    place->base = room;
    place->offsets = shape_filled(value->type.rank, 0);
    Node *copy = NEW(p->arena, Node);
    *copy = (Node){.op = OP_RESHAPE, .type = value->type, .origins = value->origins};
    PUSH(p->arena, copy->in, value);
    Instr *instr = emit(p, INSTR_COMPUTE, room->name);
    instr->node = copy;
    instr_use(p, instr, place, ACCESS_OUT);
    instr_use(p, instr, from, ACCESS_IN);
}

/* This comes last, when nothing reads the old values any more and the run cannot fail. A value that lies in another
 * room, as in a delay line, is taken out of it first. */
static void store_state(const Scope *s)
{
    Program *p = s->p;
    Buffer **sources = NEW_ARRAY(p->arena, Buffer *, p->rooms.len);
    for (int i = 0; i < p->rooms.len; i++) {
        Buffer *value = sources[i] = s->buffers[s->g->outputs.at[p->outputs.len + i]->id];
        if (buffer_root(value)->kind == BUFFER_STATE && buffer_root(value) != p->rooms.at[i]) {
            sources[i] = activation(p, value->name, value->type);
            emit_copy(p, sources[i], value);
        }
    }
    for (int i = 0; i < p->rooms.len; i++) {
        Node *value = s->g->outputs.at[p->outputs.len + i];
        if (p->state.tensors[i].axis < 0 || type_equal(&value->type, &p->rooms.at[i]->type))
            emit_copy(p, p->rooms.at[i], sources[i]);
        else
            emit_insertion(p, p->rooms.at[i], sources[i], value);
    }
}

Program *lower(Graph *g, const char *name)
{
    Program *p = program_new(g->arena, name);
    Scope s = scope_new(p, g);
    s.is_main = true;
    p->symbols = dim_table_symbols(g->sizes);
    p->takes_seed = g->takes_seed;
    p->weight_elem = g->weight_elem;
    for (int i = 0; i < g->inputs.len - g->state.count; i++) {
        const Node *input = g->inputs.at[i];
        s.buffers[input->id] = parameter(p, BUFFER_INPUT, input->name ? input->name : "input", input->type);
        s.buffers[input->id]->quantization = input->quantization;
        PUSH(p->arena, p->inputs, s.buffers[input->id]);
    }
    for (int i = 0; i < g->outputs.len - g->state.count; i++) {
        const char *output = g->output_names.at[i];
        PUSH(p->arena, p->outputs, parameter(p, BUFFER_OUTPUT, output ? output : "output", g->outputs.at[i]->type));
        p->outputs.at[i]->quantization = g->output_quantizations.at[i];
        p->outputs.at[i]->labels = g->output_labels.at[i];
    }
    add_rooms(&s);
    lower_into(&s, places_in(p, p->outputs, g));
    store_state(&s);
    drop_spare_symbols(p);
    return p;
}
