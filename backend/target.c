/* The table of vector units, and the choice of one for a triple, a CPU and features. */
#include "backend/target.h"

#include "backend/llvm/llvm.h"

/* The first row that fits is taken. */
static const struct {
    const char *arch;    /* the start of the triple */
    const char *feature; /* may be NULL */
    const char *unit;
    int lanes, registers;
    bool has_fma;
} units[] = {
    {"x86_64", "avx512f", "avx512", 16, 32, true},
    {"x86_64", "avx2", "avx2", 8, 16, true},
    {"x86_64", NULL, "sse2", 4, 16, false},
    {"aarch64", NULL, "neon", 4, 32, true},
    {"", NULL, "scalar", 1, 16, false},
};

bool target_has(const Target *target, const char *feature)
{
    /* The last mention counts. */
    bool on = false;
    size_t length = strlen(feature);
    for (const char *at = target->features; (at = strstr(at, feature)); at += length)
        if (at > target->features && strchr("+-", at[-1]) && (at[length] == ',' || !at[length]))
            on = at[-1] == '+';
    return on;
}

bool target_resolve(Arena *arena, const TargetOptions *options, Target *target, Error *err)
{
    if (!llvm_describe_target(arena, options, target, err))
        return false;
    int row = 0;
    while (strncmp(target->triple, units[row].arch, strlen(units[row].arch)) != 0 ||
           (units[row].feature && !target_has(target, units[row].feature)))
        row++;
    target->unit = units[row].unit;
    target->lanes = units[row].lanes;
    target->registers = units[row].registers;
    target->has_fma = units[row].has_fma;
    return true;
}
