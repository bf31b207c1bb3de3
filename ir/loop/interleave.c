/* Takes one statement from each sequence in turn. */
#include "ir/loop/interleave.h"

/* Shorter sequences overlap by themselves, and would only hold more registers. */
enum { MIN_LENGTH = 12 };

void interleave_sequence(Builder *b, Interleaver *interleaver)
{
    if (interleaver->count == MAX_SEQUENCES)
        interleave_finish(b, interleaver);
    interleaver->starts[interleaver->count++] = b->open.at[b->open.len - 1]->len;
}

void interleave_finish(Builder *b, Interleaver *interleaver)
{
    Block *block = b->open.at[b->open.len - 1];
    int sequences = interleaver->count;
    int *starts = interleaver->starts;
    interleaver->count = 0;
    starts[sequences] = block->len;
    if (sequences < 2 || block->len - starts[0] < MIN_LENGTH * sequences)
        return;
    Stmt **old = arena_copy(b->arena, block->at + starts[0], (size_t)(block->len - starts[0]) * sizeof(Stmt *));
    for (int step = 0, next = starts[0]; next < block->len; step++)
        for (int i = 0; i < sequences; i++)
            if (starts[i] + step < starts[i + 1])
                block->at[next++] = old[starts[i] - starts[0] + step];
}
