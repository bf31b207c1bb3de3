/* What the code generators know of a processor. */
#ifndef NNCC_BACKEND_TARGET_H
#define NNCC_BACKEND_TARGET_H

#include "ir/support/arena.h"
#include "ir/support/error.h"

/* As the user gave them; NULL means the default, and no triple means this machine. */
typedef struct TargetOptions {
    const char *triple, *cpu, *features, *float_abi;
} TargetOptions;

typedef struct Target {
    const char *triple, *cpu, *features; /* as LLVM takes them */
    const char *unit;                    /* the vector unit that plans are made for: "avx2" */
    int index_bits;
    int lanes;     /* float32 lanes in a vector register; 1 without vectors */
    int registers; /* that hold such vectors */
    bool has_fma;
    bool is_host; /* whether this machine can run the code */
} Target;

bool target_resolve(Arena *arena, const TargetOptions *options, Target *target, Error *err);
/* Whether a feature, such as "avx512vnni", is on. */
bool target_has(const Target *target, const char *feature);

#endif
