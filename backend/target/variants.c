/* A list of processors, as in -mcpu=x86-64,x86-64-v3. Each is a variant of the target, with kernels of its own. */
#include "backend/target/target.h"

enum { MAX_VARIANTS = 8 };

/* Wider vectors count before all other features. */
static int ability(const Target *target)
{
    int score = target->lanes * CPU_WORDS * 32;
    for (const Feature *feature = arch_features(target->arch); feature->name; feature++)
        score += target_has(target, feature->name);
    return score;
}

static bool check_choice(const Target *variants, int count, Error *err)
{
    const Target *oldest = &variants[0];
    if (oldest->arch != ARCH_X86_64 && (oldest->arch != ARCH_AARCH64 || !strstr(oldest->triple, "linux"))) {
        fail(err, "code for '%s' cannot choose among processors; that takes x86-64, or AArch64 under Linux",
             oldest->triple);
        return fail_note(err, "give -mcpu only the oldest processor that you ship to");
    }
    /* The code that chooses, and all that is no kernel, is for the oldest. */
    for (int i = 1; i < count; i++)
        for (const Feature *feature = arch_features(oldest->arch); feature->name; feature++) {
            if (!feature->macro || !target_has(oldest, feature->name) || target_has(&variants[i], feature->name))
                continue;
            fail(err, "no processor in -mcpu has only what all have: '%s' lacks the '%s' of '%s'", variants[i].cpu,
                 feature->name, oldest->cpu);
            return fail_note(err, "add '%s' to the list", oldest->arch == ARCH_X86_64 ? "x86-64" : "generic");
        }
    return true;
}

bool target_resolve_variants(Arena *arena, const TargetOptions *options, Target *target, Error *err)
{
    Target *variants = NEW_ARRAY(arena, Target, MAX_VARIANTS);
    int count = 0;
    for (const char *at = options->cpu; at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL) {
        TargetOptions one = *options;
        one.cpu = arena_strndup(arena, at, strcspn(at, ","));
        if (!one.cpu[0] || count == MAX_VARIANTS)
            return fail(err, "-mcpu takes up to %d names with commas between them, not '%s'", MAX_VARIANTS,
                        options->cpu);
        Target variant;
        if (!target_resolve(arena, &one, &variant, err))
            return false;
        int place = count++;
        for (; place > 0 && ability(&variants[place - 1]) > ability(&variant); place--)
            variants[place] = variants[place - 1];
        variants[place] = variant;
    }
    for (int i = 0; i < count; i++) {
        variants[i].variants = variants;
        variants[i].variant_count = count;
    }
    *target = variants[0];
    return check_choice(variants, count, err);
}

int target_variant_count(const Target *target)
{
    return target->variants ? target->variant_count : 1;
}

const Target *target_variant(const Target *target, int variant)
{
    return target->variants ? &target->variants[variant] : target;
}

const Target *target_newest(const Target *target)
{
    return target_variant(target, target_variant_count(target) - 1);
}
