/* What the code generators know of a processor. */
#ifndef NNCC_BACKEND_TARGET_TARGET_H
#define NNCC_BACKEND_TARGET_TARGET_H

#include "ir/machine.h"
#include "ir/support/arena.h"
#include "ir/support/error.h"

/* As the user gave them; NULL means the default, and no triple means this machine. */
typedef struct TargetOptions {
    const char *triple, *cpu, *features, *float_abi, *abi, *relocation;
} TargetOptions;

typedef enum Arch { ARCH_X86_64, ARCH_I386, ARCH_AARCH64, ARCH_ARM, ARCH_RISCV64, ARCH_RISCV32, ARCH_WASM32 } Arch;

typedef struct Target {
    const char *triple, *cpu, *features, *abi; /* as LLVM takes them */
    const char *implied;                       /* what the CPU and the features together turn on and off */
    const char *unit;                          /* the vector unit that plans are made for: "avx2" */
    Arch arch;
    Machine machine;
    int index_bits;
    int lanes;     /* float32 lanes in a vector register; 1 without vectors */
    int registers; /* that hold such vectors */
    bool has_fma;
    bool is_host;   /* whether this machine can run the code */
    bool is_static; /* not position independent */
    /* With several processors in -mcpu: all of them, from the oldest on, this one among them. Else NULL. */
    const struct Target *variants;
    int variant_count;
} Target;

bool target_resolve(Arena *arena, const TargetOptions *options, Target *target, Error *err);
/* Whether a feature, such as "avx512vnni", is on. For a CPU name to imply it, it needs a row in features.c. */
bool target_has(const Target *target, const char *feature);
/* In a list such as "+avx,-fma" the last mention counts. Without one, the answer is `on`. */
bool feature_is_on(const char *list, const char *feature, bool on);
/* What to plan generated C for. With Helium that is scalars, which leaves only its dot product to use. */
const Target *target_for_c_compiler(Arena *arena, const Target *target);
bool target_is_elf(const Target *target);
/* Whether it has instructions that convert between float16 and float32. */
bool target_converts_f16(const Target *target);

/* variants.c. The first is target_resolve for a list of processors, and gives the oldest. */
bool target_resolve_variants(Arena *arena, const TargetOptions *options, Target *target, Error *err);
/* A single processor is its own only variant. */
int target_variant_count(const Target *target);
const Target *target_variant(const Target *target, int variant);
const Target *target_newest(const Target *target);

/* triple.c: whether there is an operating system with processes and shared libraries. */
bool target_is_hosted(const Target *target);
bool target_is_riscv(const Target *target);
/* Fills in the triple, the CPU, the features and the relocation model, as given or by default. */
bool target_apply_defaults(Arena *arena, const TargetOptions *options, Target *target, Error *err);
/* Chooses the calling convention, once target_has works. */
bool target_choose_abi(Arena *arena, const TargetOptions *options, Target *target, Error *err);

/* features.c: the features that steer code generation, or that a processor may lack. */
enum { CPU_WORDS = 8 };

typedef struct Feature {
    const char *name;  /* LLVM's */
    const char *macro; /* that gcc and clang define with it, or a condition for #if; NULL if it is never asked for */
    int word, bit;     /* where a running program finds it; see cpu_words.h */
} Feature;

/* The list ends with an empty row. */
const Feature *arch_features(Arch arch);

#endif
