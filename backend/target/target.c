/* The table of vector units, and the choice of one for a triple, a CPU and features. */
#include "backend/target/target.h"

#include <limits.h>

#include "backend/llvm/llvm.h"

typedef struct Unit {
    Arch arch;
    const char *feature; /* that it needs; may be NULL */
    const char *name;
    int lanes, registers;
    const char *fma; /* the feature that gives it a fused multiply-add; may be NULL */
} Unit;

/* The first row that fits is taken. */
static const Unit units[] = {
    {ARCH_X86_64, "avx512f", "avx512", 16, 32, "fma"},
    {ARCH_X86_64, "avx2", "avx2", 8, 16, "fma"},
    {ARCH_X86_64, "avx", "avx", 8, 16, "fma"},
    {ARCH_X86_64, NULL, "sse2", 4, 16, NULL},
    {ARCH_I386, "avx2", "avx2", 8, 8, "fma"},
    {ARCH_I386, NULL, "sse2", 4, 8, "fma"},
    {ARCH_AARCH64, "neon", "neon", 4, 32, "neon"},
    {ARCH_AARCH64, NULL, "scalar", 1, 32, "fp-armv8"},
    {ARCH_ARM, "neon", "neon", 4, 16, "vfp4d16sp"},
    {ARCH_ARM, "mve", "helium", 4, 8, "vfp4d16sp"},
    {ARCH_ARM, "vfp2sp", "scalar", 1, 32, "vfp4d16sp"},
    {ARCH_ARM, NULL, "scalar", 1, 8, NULL},
    {ARCH_RISCV64, "v", "rvv", 4, 32, "f"},
    {ARCH_RISCV64, NULL, "scalar", 1, 32, "f"},
    {ARCH_RISCV32, "f", "scalar", 1, 32, "f"},
    {ARCH_RISCV32, NULL, "scalar", 1, 16, NULL},
    {ARCH_WASM32, "simd128", "simd128", 4, 16, NULL},
    {ARCH_WASM32, NULL, "scalar", 1, 16, NULL},
};

bool feature_is_on(const char *list, const char *feature, bool on)
{
    size_t length = strlen(feature);
    for (const char *at = list; (at = strstr(at, feature)); at += length)
        if (at > list && strchr("+-", at[-1]) && (at - 1 == list || at[-2] == ',') && strchr(",", at[length]))
            on = at[-1] == '+';
    return on;
}

bool target_has(const Target *target, const char *feature)
{
    return feature_is_on(target->implied, feature, feature_is_on(target->features, feature, false));
}

bool target_is_elf(const Target *target)
{
    return target->arch != ARCH_WASM32 && !strstr(target->triple, "apple") && !strstr(target->triple, "darwin") &&
           !strstr(target->triple, "windows");
}

bool target_converts_f16(const Target *target)
{
    return target_has(target, "f16c") || (target->arch == ARCH_AARCH64 && target_has(target, "neon"));
}

static void choose_unit(Target *target, int max_lanes)
{
    const Unit *unit = units;
    while (unit->arch != target->arch || unit->lanes > max_lanes ||
           (unit->feature && !target_has(target, unit->feature)))
        unit++;
    target->unit = unit->name;
    target->lanes = unit->lanes;
    target->registers = unit->registers;
    target->has_fma = unit->fma && target_has(target, unit->fma);
}

/* gcc 12 and clang 19 both miscompile comparisons of Helium vectors. */
const Target *target_for_c_compiler(Arena *arena, const Target *target)
{
    if (!target_has(target, "mve"))
        return target;
    Target *scalar = arena_copy(arena, target, sizeof *target);
    choose_unit(scalar, 1);
    return scalar;
}

/* A 32-bit Arm or RISC-V processor with neither NEON nor Linux. */
static bool is_small_core(const Target *target)
{
    return (target->arch == ARCH_ARM || target->arch == ARCH_RISCV32) && !target_has(target, "neon") &&
           !strstr(target->triple, "linux");
}

/* A Xeon's cores reach memory over a mesh, which takes long. On Ice Lake, one core read 12 GB/s from one page at a
 * time, 13 from four, and 17 from eight or more. On Zen 5, four were slower than one. */
static int count_open_pages(const Target *target)
{
    enum { XEON_PAGES = 8 };
    static const char *const xeons[] = {"skylake-avx512", "cascadelake",   "cooperlake",    "icelake-server",
                                        "sapphirerapids", "emeraldrapids", "graniterapids", "graniterapids-d"};
    for (int i = 0; target->arch == ARCH_X86_64 && i < COUNT_OF(xeons); i++)
        if (streq(target->cpu, xeons[i]))
            return XEON_PAGES;
    return 1;
}

static bool runs_here(Arena *arena, const Target *target)
{
    Target host = {0};
    if (!target_resolve(arena, &(TargetOptions){0}, &host, &(Error){0}) || host.arch != target->arch ||
        host.index_bits != target->index_bits || !strstr(target->triple, "linux") || target->is_static)
        return false;
    for (const Feature *feature = arch_features(target->arch); feature->name; feature++)
        if (target_has(target, feature->name) && !target_has(&host, feature->name))
            return false;
    return true;
}

bool target_resolve(Arena *arena, const TargetOptions *options, Target *target, Error *err)
{
    if (options->cpu && strchr(options->cpu, ','))
        return target_resolve_variants(arena, options, target, err);
    if (!target_apply_defaults(arena, options, target, err) || !llvm_check_target(arena, target, err))
        return false;
    /* LLVM lists all features of an x86 host, which saves the usual case the time of asking for each. */
    bool is_native = !options->triple && !options->cpu && !options->features && !options->relocation;
    if (!is_native || target->arch != ARCH_X86_64)
        target->implied = llvm_implied_features(arena, target);
    if (!target_choose_abi(arena, options, target, err))
        return false;
    choose_unit(target, INT_MAX);
    target->machine = is_small_core(target) ? MICROCONTROLLER_MACHINE : APPLICATION_MACHINE;
    target->machine.open_pages = count_open_pages(target);
    target->is_host = is_native || runs_here(arena, target);
    return true;
}
