/* When each buffer is in use. One that is used inside control flow but begins outside lives to the end of it. */
#include "ir/low/program.h"

typedef struct Span {
    int begin, end; /* a block's first and last marker */
} Span;

/* For each IF and WHILE, the END of its statement. */
static int *find_ends(Arena *arena, const Program *p)
{
    int *ends = NEW_ARRAY(arena, int, p->code.len);
    LIST(int) open = {0};
    for (int i = 0; i < p->code.len; i++) {
        InstrKind kind = p->code.at[i]->kind;
        if (kind == INSTR_IF || kind == INSTR_WHILE)
            PUSH(arena, open, i);
        else if (kind == INSTR_END && open.len)
            ends[open.at[--open.len]] = i;
    }
    return ends;
}

static void extend(Lifetime *life, int at, const Span *open, int depth)
{
    if (life->first < 0)
        life->first = at;
    for (int i = depth - 1; i >= 0 && open[i].begin >= life->first; i--)
        at = open[i].end;
    life->last = (int)max_i64(life->last, at);
}

Lifetime *program_lifetimes(Arena *arena, const Program *p)
{
    Lifetime *lives = NEW_ARRAY(arena, Lifetime, p->buffers.len);
    for (int i = 0; i < p->buffers.len; i++)
        lives[i] = (Lifetime){-1, -1};
    const int *ends = find_ends(arena, p);
    LIST(Span) open = {0};
    for (int i = 0; i < p->code.len; i++) {
        const Instr *instr = p->code.at[i];
        if (instr->kind == INSTR_IF || instr->kind == INSTR_WHILE)
            PUSH(arena, open, (Span){i, ends[i]});
        if (instr->buffer)
            extend(&lives[buffer_root(instr->buffer)->id], i, open.at, open.len);
        for (int j = 0; j < instr->operands.len; j++)
            extend(&lives[buffer_root(instr->operands.at[j].buffer)->id], i, open.at, open.len);
        if (instr->kind == INSTR_END)
            open.len--;
    }
    return lives;
}
