/* Gives each constant its place among the weights, in order of first use, and each activation its place in the
 * workspace: largest first, in the lowest gap that those which live beside it leave.
 *
 * Where results may lie over their operands, no one order is good: whether a buffer should go high or low depends on
 * the whole chain of layers. So other orders are tried, by "squeaky wheel" optimisation: the buffer that ends highest
 * moves ahead in the order, again and again, and the best placement is kept. */
#include "passes/passes.h"

typedef struct Allocation {
    Buffer *buffer;
    int64_t size, offset;
    bool placed;
    LIST(struct Allocation *) neighbours;
} Allocation;

typedef LIST(Allocation *) Allocations;

static void place_constants(Program *p, Arena *arena)
{
    bool *seen = NEW_ARRAY(arena, bool, p->buffers.len);
    EACH (const Instr, instr, p->code) {
        for (int i = 0; i < instr->operands.len; i++) {
            Buffer *buffer = instr->operands.at[i].buffer;
            if (buffer->kind != BUFFER_CONSTANT || seen[buffer->id])
                continue;
            seen[buffer->id] = true;
            /* Small ones keep only the alignment of the widest element, which saves flash. */
            int64_t size = type_bytes(&buffer->type);
            buffer->offset = round_up(p->weights_size, size < BUFFER_ALIGNMENT ? 8 : BUFFER_ALIGNMENT);
            p->weights_size = buffer->offset + size;
            PUSH(p->arena, p->constants, buffer);
        }
    }
}

static Allocations find_allocations(const Program *p, Arena *arena)
{
    Allocations all = {0};
    Allocations live = {0};
    EACH (const Instr, instr, p->code) {
        for (int i = 0; instr->kind == INSTR_DEALLOC && i < live.len; i++)
            if (live.at[i]->buffer == instr->operands.at[0].buffer)
                live.at[i] = live.at[--live.len];
        if (instr->kind != INSTR_ALLOC)
            continue;
        Allocation *allocation = NEW(arena, Allocation);
        allocation->buffer = instr->buffer;
        allocation->size = round_up(type_bytes(&instr->buffer->type), BUFFER_ALIGNMENT);
        EACH (Allocation, other, live) {
            PUSH(arena, allocation->neighbours, other);
            PUSH(arena, other->neighbours, allocation);
        }
        PUSH(arena, live, allocation);
        PUSH(arena, all, allocation);
    }
    return all;
}

static int larger_first(const void *a, const void *b)
{
    const Allocation *x = *(Allocation *const *)a;
    const Allocation *y = *(Allocation *const *)b;
    return x->size != y->size ? (x->size < y->size) - (x->size > y->size) : x->buffer->id - y->buffer->id;
}

/* Offsets that an allocation cannot have: those strictly between the two. */
typedef struct Span {
    int64_t low, high;
} Span;

typedef struct Placer {
    Arena *arena;
    Program *p;
    Allocations order;
    LIST(Span) forbidden;
} Placer;

static int lower_first(const void *a, const void *b)
{
    int64_t x = ((const Span *)a)->low;
    int64_t y = ((const Span *)b)->low;
    return (x > y) - (x < y);
}

static void keep_clear_of(Placer *placer, const Allocation *own, const Allocation *other, bool may_overlap)
{
    Span span = {other->offset - own->size, other->offset + other->size};
    bool is_result = own->buffer->overlap.operand == other->buffer;
    if (may_overlap && (is_result || other->buffer->overlap.operand == own->buffer)) {
        Overlap overlap = (is_result ? own : other)->buffer->overlap;
        int64_t lead = round_up(overlap.lead, BUFFER_ALIGNMENT);
        if (overlap.is_in_place)
            PUSH(placer->arena, placer->forbidden, (Span){span.low, other->offset});
        if (overlap.is_in_place || is_result)
            span.low = other->offset - lead;
        else
            span.high = other->offset + lead;
    }
    PUSH(placer->arena, placer->forbidden, span);
}

static void place_in_lowest_gap(Placer *placer, Allocation *own, bool may_overlap)
{
    placer->forbidden.len = 0;
    EACH (const Allocation, other, own->neighbours)
        if (other->placed)
            keep_clear_of(placer, own, other, may_overlap);
    if (placer->forbidden.len)
        qsort(placer->forbidden.at, (size_t)placer->forbidden.len, sizeof(Span), lower_first);
    own->offset = program_symbol_bytes(placer->p);
    for (int i = 0; i < placer->forbidden.len && placer->forbidden.at[i].low < own->offset; i++)
        own->offset = max_i64(own->offset, placer->forbidden.at[i].high);
    own->placed = true;
}

/* Places all in their present order, and keeps that if it is the best so far. Returns which one ends highest. */
static int try_order(Placer *placer, bool may_overlap)
{
    EACH (Allocation, allocation, placer->order)
        allocation->placed = false;
    int highest = 0;
    int64_t peak = program_symbol_bytes(placer->p);
    for (int i = 0; i < placer->order.len; i++) {
        Allocation *allocation = placer->order.at[i];
        place_in_lowest_gap(placer, allocation, may_overlap);
        highest = allocation->offset + allocation->size > peak ? i : highest;
        peak = max_i64(peak, allocation->offset + allocation->size);
    }
    if (peak < placer->p->workspace_size) {
        placer->p->workspace_size = peak;
        EACH (const Allocation, allocation, placer->order)
            allocation->buffer->offset = allocation->offset;
    }
    return highest;
}

/* How many orders to try beyond the first. The search visits a bounded number of neighbours in all. */
static int64_t search_rounds(const Placer *placer)
{
    enum { MAX_ROUNDS = 1000, MAX_VISITS = 1 << 20 };
    bool helps = placer->p->io_in_workspace;
    int64_t visits = 1;
    EACH (const Allocation, allocation, placer->order) {
        helps |= allocation->buffer->overlap.operand != NULL;
        visits += 1 + allocation->neighbours.len;
    }
    return helps ? min_i64(ceil_div(MAX_VISITS, visits), MAX_ROUNDS) : 0;
}

void assign_offsets(Program *p)
{
    Arena arena = {0};
    place_constants(p, &arena);
    Placer placer = {&arena, p, find_allocations(p, &arena)};
    Allocation **order = placer.order.at;
    if (placer.order.len)
        qsort((void *)order, (size_t)placer.order.len, sizeof(Allocation *), larger_first);
    p->workspace_size = INT64_MAX;
    try_order(&placer, false);
    for (int64_t round = order ? search_rounds(&placer) : 0; round > 0; round--) {
        int from = try_order(&placer, true);
        /* Always moving to the very front would soon repeat an earlier order. */
        int to = (int)(hash_bytes(0, &round, sizeof round) % (uint64_t)max_i64(from, 1));
        for (int i = from; i > to; i--) {
            Allocation *ahead = order[i - 1];
            order[i - 1] = order[i];
            order[i] = ahead;
        }
    }
    arena_free(&arena);
}
