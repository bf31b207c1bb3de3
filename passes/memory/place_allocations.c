/* Allocates each activation just before its first use and frees it just after its last, and defines each view where
 * it is first needed. */
#include "passes/passes.h"

static void define(Program *p, Buffer *buffer, bool *defined)
{
    bool is_view = buffer->kind == BUFFER_VIEW;
    if (defined[buffer->id] || (!is_view && buffer->kind != BUFFER_ACTIVATION))
        return;
    defined[buffer->id] = true;
    Instr *instr = instr_new(p, is_view ? INSTR_VIEW : INSTR_ALLOC, buffer->name);
    instr->buffer = buffer;
    if (is_view) {
        define(p, buffer->base, defined);
        instr_use(p, instr, buffer->base, ACCESS_IN);
    }
    PUSH(p->arena, p->code, instr);
}

void place_allocations(Program *p)
{
    Arena arena = {0};
    const Lifetime *lives = program_lifetimes(&arena, p);
    Buffers *dying = NEW_ARRAY(&arena, Buffers, p->code.len);
    EACH (Buffer, buffer, p->buffers)
        if (buffer->kind == BUFFER_ACTIVATION && lives[buffer->id].last >= 0)
            PUSH(&arena, dying[lives[buffer->id].last], buffer);

    bool *defined = NEW_ARRAY(&arena, bool, p->buffers.len);
    Instrs code = p->code;
    p->code = (Instrs){0};
    for (int i = 0; i < code.len; i++) {
        for (int j = 0; j < code.at[i]->operands.len; j++)
            define(p, code.at[i]->operands.at[j].buffer, defined);
        PUSH(p->arena, p->code, code.at[i]);
        EACH (Buffer, buffer, dying[i]) {
            Instr *dealloc = instr_new(p, INSTR_DEALLOC, arena_printf(p->arena, "dealloc_%s", buffer->name));
            instr_use(p, dealloc, buffer, ACCESS_OUT);
            PUSH(p->arena, p->code, dealloc);
        }
    }
    arena_free(&arena);
}
