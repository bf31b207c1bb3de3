/* Gives each constant its place among the weights, in order of first use, and each activation its place in the
 * workspace: largest first, in the lowest gap that those which live beside it leave. */
#include "passes/passes.h"

typedef struct Tenant {
    Buffer *buffer;
    int64_t size;
    bool placed;
    LIST(struct Tenant *) neighbours;
} Tenant;

typedef LIST(Tenant *) Tenants;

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

static Tenants find_tenants(const Program *p, Arena *arena)
{
    Tenants all = {0};
    Tenants live = {0};
    EACH (const Instr, instr, p->code) {
        for (int i = 0; instr->kind == INSTR_DEALLOC && i < live.len; i++)
            if (live.at[i]->buffer == instr->operands.at[0].buffer)
                live.at[i] = live.at[--live.len];
        if (instr->kind != INSTR_ALLOC)
            continue;
        Tenant *tenant = NEW(arena, Tenant);
        tenant->buffer = instr->buffer;
        tenant->size = round_up(type_bytes(&instr->buffer->type), BUFFER_ALIGNMENT);
        /* Only the one that is placed later needs to know of the other. */
        EACH (Tenant, other, live) {
            if (other->size >= tenant->size)
                PUSH(arena, tenant->neighbours, other);
            if (other->size <= tenant->size)
                PUSH(arena, other->neighbours, tenant);
        }
        PUSH(arena, live, tenant);
        PUSH(arena, all, tenant);
    }
    return all;
}

static int larger_first(const void *a, const void *b)
{
    const Tenant *x = *(Tenant *const *)a;
    const Tenant *y = *(Tenant *const *)b;
    return x->size != y->size ? (x->size < y->size) - (x->size > y->size) : x->buffer->id - y->buffer->id;
}

static int lower_first(const void *a, const void *b)
{
    int64_t x = (*(Tenant *const *)a)->buffer->offset;
    int64_t y = (*(Tenant *const *)b)->buffer->offset;
    return (x > y) - (x < y);
}

static void place_tenant(Tenant *tenant)
{
    if (tenant->neighbours.len)
        qsort((void *)tenant->neighbours.at, (size_t)tenant->neighbours.len, sizeof(Tenant *), lower_first);
    int64_t offset = 0;
    EACH (const Tenant, other, tenant->neighbours)
        if (other->placed && other->buffer->offset < offset + tenant->size)
            offset = max_i64(offset, other->buffer->offset + other->size);
    tenant->buffer->offset = offset;
    tenant->placed = true;
}

void assign_offsets(Program *p)
{
    Arena arena = {0};
    place_constants(p, &arena);
    Tenants tenants = find_tenants(p, &arena);
    if (tenants.len)
        qsort((void *)tenants.at, (size_t)tenants.len, sizeof(Tenant *), larger_first);
    EACH (Tenant, tenant, tenants) {
        place_tenant(tenant);
        p->workspace_size = max_i64(p->workspace_size, tenant->buffer->offset + tenant->size);
    }
    arena_free(&arena);
}
