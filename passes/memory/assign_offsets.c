/* Gives each constant its place among the weights, in order of first use, and each activation its place in the
 * workspace: largest first, in the lowest gap that those which live beside it leave. */
#include "passes/passes.h"

typedef struct Allocation {
    Buffer *buffer;
    int64_t size;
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
        /* Only the one that is placed later needs to know of the other. */
        EACH (Allocation, other, live) {
            if (other->size >= allocation->size)
                PUSH(arena, allocation->neighbours, other);
            if (other->size <= allocation->size)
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

static int lower_first(const void *a, const void *b)
{
    int64_t x = (*(Allocation *const *)a)->buffer->offset;
    int64_t y = (*(Allocation *const *)b)->buffer->offset;
    return (x > y) - (x < y);
}

static void place_in_lowest_gap(Allocation *allocation, int64_t offset)
{
    if (allocation->neighbours.len)
        qsort((void *)allocation->neighbours.at, (size_t)allocation->neighbours.len, sizeof(Allocation *), lower_first);
    EACH (const Allocation, other, allocation->neighbours)
        if (other->placed && other->buffer->offset < offset + allocation->size)
            offset = max_i64(offset, other->buffer->offset + other->size);
    allocation->buffer->offset = offset;
    allocation->placed = true;
}

void assign_offsets(Program *p)
{
    Arena arena = {0};
    place_constants(p, &arena);
    Allocations allocations = find_allocations(p, &arena);
    if (allocations.len)
        qsort((void *)allocations.at, (size_t)allocations.len, sizeof(Allocation *), larger_first);
    p->workspace_size = program_symbol_bytes(p);
    EACH (Allocation, allocation, allocations) {
        place_in_lowest_gap(allocation, program_symbol_bytes(p));
        p->workspace_size = max_i64(p->workspace_size, allocation->buffer->offset + allocation->size);
    }
    arena_free(&arena);
}
