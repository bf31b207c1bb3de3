/* Asks the processor for the features that a compiled model needs. Generated headers hold a copy of this. */
#ifndef NNCC_CPU_H
#define NNCC_CPU_H

#include <stdint.h>

#ifdef __GNUC__
#define NNCC_INLINE static inline __attribute__((unused))
#else
#define NNCC_INLINE static inline
#endif

#if defined(__GNUC__) && (defined(__x86_64__) || defined(__i386__))
/* Leaves the word alone if the processor lacks the leaf. `which` counts eax, ebx, ecx, edx. */
NNCC_INLINE void nncc_cpuid(uint32_t leaf, uint32_t subleaf, int which, uint32_t *word)
{
    uint32_t r[4];
    __asm__ volatile("cpuid" : "=a"(r[0]), "=b"(r[1]), "=c"(r[2]), "=d"(r[3]) : "a"(leaf & 0x80000000U), "c"(0));
    if (r[0] < leaf)
        return;
    __asm__ volatile("cpuid" : "=a"(r[0]), "=b"(r[1]), "=c"(r[2]), "=d"(r[3]) : "a"(leaf), "c"(subleaf));
    *word = r[which];
}

NNCC_INLINE void nncc_cpu_read(uint32_t *words)
{
    nncc_cpuid(1, 0, 2, &words[0]);
    nncc_cpuid(7, 0, 1, &words[1]);
    nncc_cpuid(7, 0, 2, &words[2]);
    nncc_cpuid(7, 0, 3, &words[3]);
    nncc_cpuid(7, 1, 0, &words[4]);
    nncc_cpuid(7, 1, 3, &words[5]);
    nncc_cpuid(0x80000001U, 0, 2, &words[6]);
    if (words[0] >> 27 & 1) /* the operating system says which registers it saves */
        __asm__ volatile("xgetbv" : "=a"(words[7]) : "c"(0) : "edx");
}
#elif defined(__linux__) && __STDC_HOSTED__
#include <sys/auxv.h>

NNCC_INLINE void nncc_cpu_read(uint32_t *words)
{
    words[0] = getauxval(AT_HWCAP) & 0xffffffffU;
    words[1] = getauxval(AT_HWCAP2) & 0xffffffffU;
}
#else
/* With no way to ask, the answer is yes. */
NNCC_INLINE void nncc_cpu_read(uint32_t *words)
{
    for (int i = 0; i < 8; i++)
        words[i] = 0xffffffffU;
}
#endif

/* `needs` is a model's cpu_needs. */
NNCC_INLINE int nncc_cpu_has(const uint32_t *needs)
{
    uint32_t words[8] = {0};
    nncc_cpu_read(words);
    for (int i = 0; i < 8; i++)
        if (needs[i] & ~words[i])
            return 0;
    return 1;
}

#endif
