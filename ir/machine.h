/* What passes and kernel planners know of the memory that the model will run in. The target fills it in.
 * A plan that is made for other sizes is slower, never wrong. */
#ifndef NNCC_IR_MACHINE_H
#define NNCC_IR_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

/* In bytes, as on x86-64 and on Arm's application cores. Scratch is aligned to it on every machine. */
enum { CACHE_LINE = 64 };

/* The data caches that one core can count on. A level that the machine lacks has the size of the level before it. */
typedef struct Machine {
    int64_t l1_bytes, l2_bytes, l3_bytes;
    int open_pages; /* from how many pages at once a core must fetch to read memory at full speed; a power of two */
} Machine;

/* The first two levels are those of a Zen 3 core, on which the kernels were first tuned. The third is shared with
 * other cores, so this is only a part of it. */
#define APPLICATION_MACHINE                                                                                            \
    ((Machine){.l1_bytes = 32 << 10, .l2_bytes = 512 << 10, .l3_bytes = 10 << 20, .open_pages = 1})
/* A microcontroller has one small cache, or none. This size is assumed, not measured. */
#define MICROCONTROLLER_MACHINE                                                                                        \
    ((Machine){.l1_bytes = 32 << 10, .l2_bytes = 32 << 10, .l3_bytes = 32 << 10, .open_pages = 1})

static inline bool has_l2_cache(const Machine *machine)
{
    return machine->l2_bytes > machine->l1_bytes;
}

#endif
