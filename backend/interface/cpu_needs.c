/* NAME_cpu_needs, and the header's part of NAME_cpu_supported.
 *
 * The code exports the function, for any compiler and language. Where the header can do better it also defines a macro
 * of that name, as the C library does for getc:
 * - The caller's compiler can ask the processor. Then the check is built with the caller's flags, not with the model's.
 * - Nothing can ask, as on bare metal. A caller that was compiled for the model's features has them, since it runs. */
#include "backend/module.h"

bool can_ask_cpu(const Target *target)
{
    return target->arch <= ARCH_I386 || strstr(target->triple, "linux");
}

void find_cpu_needs(const Target *target, uint32_t needs[CPU_WORDS])
{
    for (const Feature *feature = arch_features(target->arch); feature->name; feature++)
        if (feature->macro && target_has(target, feature->name))
            needs[feature->word] |= UINT32_C(1) << feature->bit;
}

const char *add_cpu_needs(Module *m)
{
    find_cpu_needs(m->options.target, m->cpu_needs);
    m->cpu_check = arena_printf(m->arena, "%s_cpu_supported", m->options.name);

    Global *needs = add_global(m, "cpu_needs", "const uint32_t", true);
    needs->is_exported = true;
    for (int i = 0; i < CPU_WORDS; i++) {
        add_integer(m, needs, U32, m->cpu_needs[i]);
        /* In C, it is the C compiler's flags that decide which instructions the code holds. */
        needs->fields.at[i].c_text = arena_printf(m->arena, "%s_assumed%d", m->options.name, i);
    }
    return needs->name;
}

static void print_assumed_words(FILE *out, const char *name, const Feature *features)
{
    fputs("enum {", out);
    for (int word = 0; word < CPU_WORDS; word++) {
        fprintf(out, "%s\n    %s_assumed%d = 0", word ? "," : "", name, word);
        bool any = false;
        for (const Feature *feature = features; feature->name; feature++) {
            if (!feature->macro || feature->word != word)
                continue;
            fprintf(out, "\n#%s %s\n        | (int)(1u << %d)\n#endif", strchr(feature->macro, ' ') ? "if" : "ifdef",
                    feature->macro, feature->bit);
            any = true;
        }
        fputs(any ? "\n    " : "", out);
    }
    fputs("\n};\n", out);
}

/* Generated C may be compiled for another architecture than it was planned for, so all of them are there. */
static void print_assumed(FILE *out, const char *name)
{
    static const struct {
        Arch arch;
        const char *condition;
    } families[] = {
        {ARCH_X86_64, "defined(__x86_64__) || defined(__i386__) || defined(_M_X64) || defined(_M_IX86)"},
        {ARCH_AARCH64, "defined(__aarch64__)"},
        {ARCH_ARM, "defined(__ARM_ARCH)"},
        {ARCH_RISCV64, "defined(__riscv)"},
    };
    fputs("\n/* The features that the flags of this compilation take for granted. */\n", out);
    for (int i = 0; i < COUNT_OF(families); i++) {
        fprintf(out, "#%s %s\n", i ? "elif" : "if", families[i].condition);
        print_assumed_words(out, name, arch_features(families[i].arch));
    }
    fputs("#else\n", out);
    print_assumed_words(out, name, &(Feature){0});
    fputs("#endif\n", out);
}

/* The list is long, so a header has it only if its macro may need it. */
static bool header_lists_assumed(const Module *m)
{
    return m->options.for_c_compiler || !can_ask_cpu(m->options.target);
}

void print_assumed_for_source(FILE *out, const Module *m)
{
    if (!header_lists_assumed(m))
        print_assumed(out, m->options.name);
}

void print_cpu_check(FILE *out, const Module *m)
{
    const char *name = m->options.name;
    fprintf(out, "extern const uint32_t %s_cpu_needs[%d];\n\n", name, CPU_WORDS);
    fputs("/* 1 if this processor is known to have the instructions that the model was compiled with, else 0. */\n",
          out);
    fprintf(out, "int %s(void);\n", m->cpu_check);
    if (!m->options.iso_c) {
        fputs("#if defined(NNCC_ASKS_CPUID) || defined(NNCC_ASKS_LINUX)\n", out);
        fprintf(out, "#define %s() nncc_cpu_has(%s_cpu_needs)\n#endif\n", m->cpu_check, name);
    }
    if (!header_lists_assumed(m))
        return;
    fprintf(out, "#ifndef %s\n#define %s() (!(", m->cpu_check, m->cpu_check);
    for (int i = 0; i < CPU_WORDS; i++)
        fprintf(out, "%s \\\n    (%s_cpu_needs[%d] & ~(uint32_t)%s_assumed%d)", i ? " |" : "", name, i, name, i);
    fputs("))\n#endif\n", out);
    print_assumed(out, name);
}
