/* Takes one statement from each strand in turn. */
#include "ir/loop/interleave.h"

/* Shorter strands overlap by themselves, and would only hold more registers. */
enum { LEAST_LENGTH = 12 };

void weave_strand(Builder *b, Weave *weave)
{
    if (weave->count == MOST_STRANDS)
        weave_finish(b, weave);
    weave->starts[weave->count++] = b->open.at[b->open.len - 1]->len;
}

void weave_finish(Builder *b, Weave *weave)
{
    Block *block = b->open.at[b->open.len - 1];
    int strands = weave->count;
    int *starts = weave->starts;
    weave->count = 0;
    starts[strands] = block->len;
    if (strands < 2 || block->len - starts[0] < LEAST_LENGTH * strands)
        return;
    Stmt **old = arena_copy(b->arena, block->at + starts[0], (size_t)(block->len - starts[0]) * sizeof(Stmt *));
    for (int step = 0, next = starts[0]; next < block->len; step++)
        for (int i = 0; i < strands; i++)
            if (starts[i] + step < starts[i + 1])
                block->at[next++] = old[starts[i] - starts[0] + step];
}
