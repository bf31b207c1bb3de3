/* Lets a result lie over an operand, as far as its kernel allows, if the one is born and the other dies there.
 * assign_offsets.c decides whether it does. */
#include "passes/passes.h"

static bool is_whole_activation(const Buffer *buffer)
{
    const Buffer *root = buffer_root(buffer);
    return root->kind == BUFFER_ACTIVATION && type_same_bytes(&buffer->type, &root->type);
}

static int count_uses(const Instr *instr, const Buffer *root)
{
    int count = 0;
    for (int i = 0; i < instr->operands.len; i++)
        count += buffer_root(instr->operands.at[i].buffer) == root;
    return count;
}

void overlap_buffers(Program *p)
{
    Arena arena = {0};
    const Lifetime *lives = program_lifetimes(&arena, p);
    for (int at = 0; at < p->code.len; at++) {
        const Instr *instr = p->code.at[at];
        Overlap overlap = instr->overlap;
        if (!overlap.operand || !is_whole_activation(overlap.operand) ||
            !is_whole_activation(instr->operands.at[0].buffer))
            continue;
        Buffer *result = buffer_root(instr->operands.at[0].buffer);
        overlap.operand = buffer_root(overlap.operand);
        if (lives[result->id].first == at && lives[overlap.operand->id].last == at &&
            count_uses(instr, overlap.operand) == 1)
            result->overlap = overlap;
    }
    arena_free(&arena);
}
