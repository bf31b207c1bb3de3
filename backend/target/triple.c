/* From what the user wrote to a full triple, a CPU, features and a calling convention.
 * What is left out gets the default of that target's gcc, so that our objects link with its. */
#include "backend/llvm/llvm.h"

typedef struct Family {
    const char *prefix; /* of the triple */
    Arch arch;
    const char *system; /* completes a bare architecture */
    const char *cpu;
    const char *abis;
} Family;

static const Family families[] = {
    {"x86_64", ARCH_X86_64, "linux-gnu", "x86-64", "sysv"},
    {"amd64", ARCH_X86_64, "linux-gnu", "x86-64", "sysv"},
    {"i386", ARCH_I386, "linux-gnu", "pentium4", "sysv"},
    {"i486", ARCH_I386, "linux-gnu", "pentium4", "sysv"},
    {"i586", ARCH_I386, "linux-gnu", "pentium4", "sysv"},
    {"i686", ARCH_I386, "linux-gnu", "pentium4", "sysv"},
    {"aarch64", ARCH_AARCH64, "linux-gnu", "generic", "lp64, aapcs"},
    {"arm64", ARCH_AARCH64, "linux-gnu", "generic", "lp64, aapcs"},
    {"arm", ARCH_ARM, "linux-gnueabihf", "generic", "aapcs, aapcs-linux"},
    {"thumb", ARCH_ARM, "none-eabi", "generic", "aapcs, aapcs-linux"},
    {"riscv64", ARCH_RISCV64, "linux-gnu", "generic-rv64", "lp64, lp64f, lp64d"},
    {"riscv32", ARCH_RISCV32, "unknown-elf", "generic-rv32", "ilp32, ilp32f, ilp32d, ilp32e"},
    {"wasm32", ARCH_WASM32, "unknown-unknown", "generic", "mvp"},
};

/* The features without -mcpu. The first row that fits is taken. */
static const struct {
    const char *prefix, *part; /* the triple starts with one and holds the other */
    const char *features;
} default_features[] = {
    {"riscv32", "linux", "+m,+a,+f,+d,+c"},
    {"riscv32", "", "+m,+a,+c"},
    {"riscv64", "", "+m,+a,+f,+d,+c"},
    {"wasm32", "", "+simd128,+bulk-memory,+nontrapping-fptoint"},
    {"", "android", ""},
    {"", "v6m-", ""},
    {"", "v7m-", ""},
    {"", "m.base-", ""},
    {"", "v7em-", "+vfp4d16sp"},
    {"", "m.main-", "+fp-armv8d16sp"},
    {"armv6", "eabihf", "+vfp2"},
    {"armv7", "", "-neon,-d32,+vfp3d16"},
    {"thumbv7", "", "-neon,-d32,+vfp3d16"},
    {"", "", ""},
};

static const char hosted_systems[] =
    "linux, android, darwin, macos, ios, windows, mingw, w64, freebsd, netbsd, openbsd, nto";
static const char bare_systems[] = "none, elf, eabi, unknown, wasi, emscripten, zephyr, rtems";

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char *next_word(const char *list)
{
    list += strcspn(list, ",");
    return list + strspn(list, ", ");
}

static bool is_listed(const char *list, const char *word)
{
    for (; *list; list = next_word(list))
        if (strcspn(list, ",") == strlen(word) && starts_with(list, word))
            return true;
    return false;
}

/* Whether a part of the triple after its first starts with one of the words. */
static bool names_any(const char *triple, const char *list)
{
    for (; *list; list = next_word(list))
        for (const char *dash = triple; (dash = strchr(dash, '-')); dash++)
            if (strncmp(dash + 1, list, strcspn(list, ",")) == 0)
                return true;
    return false;
}

bool target_is_hosted(const Target *target)
{
    return names_any(target->triple, hosted_systems);
}

static const Family *find_family(const char *triple)
{
    for (int i = 0; i < COUNT_OF(families); i++)
        if (starts_with(triple, families[i].prefix))
            return &families[i];
    return NULL;
}

static bool check_choice(const char *flag, const char *value, const char *choices, Error *err)
{
    if (!value || is_listed(choices, value))
        return true;
    fail(err, "unknown %s '%s' for this target", flag, value);
    return fail_note(err, "the choices are %s", choices);
}

static bool is_microcontroller(const char *triple, const char *cpu)
{
    return (cpu && (starts_with(cpu, "cortex-m") || starts_with(cpu, "cortex-r"))) ||
           (starts_with(triple, "armv") && strchr(triple + strlen("armv"), 'm'));
}

/* Debian's "arm" means Armv7 with a hard-float ABI, and Armv5 with a soft one. */
static const char *complete_triple(Arena *arena, const char *triple, const Family *family, const char *cpu)
{
    if (!strchr(triple, '-')) {
        bool is_bare = family->arch == ARCH_ARM && is_microcontroller(triple, cpu);
        triple = arena_printf(arena, "%s-%s", triple, is_bare ? "none-eabi" : family->system);
    }
    if (!cpu && starts_with(triple, "arm-") && strstr(triple, "linux"))
        triple = arena_printf(arena, "arm%s%s", strstr(triple, "eabihf") || strstr(triple, "android") ? "v7" : "v5te",
                              strchr(triple, '-'));
    return llvm_normalize_triple(arena, triple);
}

static void add_features(Arena *arena, Target *target, const char *more)
{
    if (more && more[0])
        target->features = arena_printf(arena, "%s%s%s", target->features, target->features[0] ? "," : "", more);
}

static const char *features_without_cpu(const char *triple)
{
    int row = 0;
    while (!starts_with(triple, default_features[row].prefix) || !strstr(triple, default_features[row].part))
        row++;
    return default_features[row].features;
}

bool target_is_riscv(const Target *target)
{
    return target->arch == ARCH_RISCV64 || target->arch == ARCH_RISCV32;
}

/* A RISC-V extension turns on the subsets that it is made of, and in LLVM they outlive it: after +m,-m there is still
 * zmmul, which multiplies. So they go with it, unless the user names one. */
static void drop_subsets(Arena *arena, const char *given, Target *target)
{
    static const struct {
        const char *whole, *subsets_start, *least_subset;
    } extensions[] = {{"m", "+zmmul", "-zmmul"}, {"c", "+zc", "-zca"}, {"v", "+zv", "-zvl32b"}};
    for (int i = 0; i < COUNT_OF(extensions); i++)
        if (!feature_is_on(given, extensions[i].whole, true) && !strstr(given, extensions[i].subsets_start))
            add_features(arena, target, extensions[i].least_subset);
}

/* The words mean what they do to gcc: "soft" uses no FPU, and "softfp" uses it but passes floats as integers.
 * LLVM takes Arm's convention from the end of the triple. */
static bool apply_float_abi(Arena *arena, const char *choice, Target *target, Error *err)
{
    if (target->arch != ARCH_ARM) {
        if (choice && streq(choice, "soft") && target_is_riscv(target))
            add_features(arena, target, "-f");
        return true; /* elsewhere there is one convention, and LLVM too ignores the flag */
    }
    const char *eabi = strstr(target->triple, "eabi");
    bool has_hard_suffix = eabi && streq(eabi, "eabihf");
    if (!choice)
        choice = has_hard_suffix ? "hard" : !eabi || strstr(target->triple, "android") ? "softfp" : "soft";
    if (!eabi && streq(choice, "hard"))
        return fail(err, "-float-abi=hard needs a target that ends in 'eabi' or 'eabihf'");
    if (eabi && has_hard_suffix != streq(choice, "hard"))
        target->triple = arena_printf(arena, "%.*seabi%s", (int)(eabi - target->triple), target->triple,
                                      has_hard_suffix ? "" : "hf");
    if (streq(choice, "soft"))
        add_features(arena, target, "+soft-float,-fpregs,-d32");
    return true;
}

bool target_apply_defaults(Arena *arena, const TargetOptions *options, Target *target, Error *err)
{
    const char *host = llvm_host_triple(arena);
    const char *triple = options->triple ? options->triple : host;
    const Family *family = find_family(triple);
    if (!family || (strchr(triple, '-') && !names_any(triple, hosted_systems) && !names_any(triple, bare_systems))) {
        fail(err, "unknown target '%s'", triple);
        return fail_note(err, "give x86_64, i386, aarch64, arm, thumbv7em, riscv64, riscv32 or wasm32, alone or in a "
                              "triple such as aarch64-linux-gnu or thumbv7em-none-eabihf; -emit-c serves the rest");
    }
    if (!check_choice("-mabi", options->abi, family->abis, err) ||
        !check_choice("-float-abi", options->float_abi, "soft, softfp, hard", err) ||
        !check_choice("-relocation-model", options->relocation, "static, pic", err))
        return false;
    bool is_native = options->cpu ? streq(options->cpu, "native") : !options->triple;
    if (is_native && (!find_family(host) || find_family(host)->arch != family->arch))
        return fail(err, "-mcpu=native does not apply to the target '%s'", triple);

    *target = (Target){.arch = family->arch, .features = "", .implied = "", .abi = ""};
    target->triple = complete_triple(arena, triple, family, options->cpu);
    target->cpu = is_native ? llvm_host_cpu(arena) : options->cpu ? options->cpu : family->cpu;
    target->is_static = options->relocation ? streq(options->relocation, "static") : !target_is_hosted(target);
    if (is_native)
        add_features(arena, target, llvm_host_features(arena));
    else if (!options->cpu || streq(options->cpu, family->cpu))
        add_features(arena, target, features_without_cpu(target->triple));
    add_features(arena, target, options->features);
    if (options->features && target_is_riscv(target))
        drop_subsets(arena, options->features, target);
    return apply_float_abi(arena, options->float_abi, target, err);
}

static bool lacks_fpu(const Target *target, Error *err)
{
    fail(err, "the target '%s' passes floats in FPU registers that its CPU '%s' lacks", target->triple, target->cpu);
    return fail_note(err, "use -float-abi=soft, or name the processor with -mcpu or its FPU with -mattr");
}

static bool choose_riscv_abi(Arena *arena, const TargetOptions *options, Target *target, Error *err)
{
    bool is_hard = options->float_abi ? streq(options->float_abi, "hard") : target_has(target, "d");
    const char *suffix = target_has(target, "e") ? "e" : !is_hard ? "" : target_has(target, "d") ? "d" : "f";
    const char *base = target->arch == ARCH_RISCV64 ? "lp64" : "ilp32";
    target->abi = options->abi ? options->abi : arena_printf(arena, "%s%s", base, suffix);
    suffix = target->abi + strlen(base);
    return (!streq(suffix, "f") && !streq(suffix, "d")) || target_has(target, suffix) || lacks_fpu(target, err);
}

bool target_choose_abi(Arena *arena, const TargetOptions *options, Target *target, Error *err)
{
    if (target_is_riscv(target))
        return choose_riscv_abi(arena, options, target, err);
    /* LLVM takes a version of Arm that it does not know for the oldest. */
    const char *version = target->triple + strcspn(target->triple, "v-");
    if (target->arch == ARCH_ARM && version[0] == 'v' && version[1] != '4' && !target_has(target, "v5t"))
        return fail(err, "unknown target '%s'", options->triple);
    if (target->arch == ARCH_ARM && !target_has(target, "v7"))
        add_features(arena, target, "+strict-align");
    if (target->arch == ARCH_ARM && strstr(target->triple, "eabihf") && !target_has(target, "vfp2sp"))
        return lacks_fpu(target, err);
    /* LLVM keeps 512-bit registers behind a feature of its own, which only a CPU name turns on. */
    if (target_has(target, "avx512f"))
        add_features(arena, target, "+evex512");
    if (target->arch <= ARCH_I386 && !target_has(target, "sse2")) {
        fail(err, "x86 code needs SSE2, since x87 arithmetic does not round to float32");
        return fail_note(err, "use -mcpu=pentium4 or later, or -emit-c -iso-c");
    }
    return true;
}
