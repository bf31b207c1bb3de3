/* Asks the processor for the features that a compiled model needs. Generated headers hold a copy of this. */
#if defined(__x86_64__) || defined(__i386__) || ((defined(_M_X64) || defined(_M_IX86)) && !defined(_M_ARM64EC))
#if defined(__GNUC__) || defined(__clang__) || defined(_MSC_VER)
#define NNCC_ASKS_CPUID
#endif
#elif defined(__linux__) && __STDC_HOSTED__
#define NNCC_ASKS_LINUX
#endif

#ifndef NNCC_CPU_H
#define NNCC_CPU_H

#include <stdint.h>

/* The check itself must run on the processors that it refuses, whatever the flags of this compilation. */
#if defined(NNCC_ASKS_CPUID) && defined(__GNUC__) && defined(__APX_F__)
#define NNCC_ANY_CPU __attribute__((target("no-sse3,no-bmi,no-bmi2,no-movbe,no-tbm,no-apxf")))
#elif defined(NNCC_ASKS_CPUID) && defined(__GNUC__)
#define NNCC_ANY_CPU __attribute__((target("no-sse3,no-bmi,no-bmi2,no-movbe,no-tbm")))
#else
#define NNCC_ANY_CPU
#endif

#if defined(__GNUC__) || defined(__clang__)
#define NNCC_INLINE static inline __attribute__((unused))
#else
#define NNCC_INLINE static inline
#endif

#if defined(NNCC_ASKS_CPUID)
#if defined(__GNUC__) || defined(__clang__)
#define NNCC_CPUID(r, leaf, subleaf)                                                                                   \
    __asm__ volatile("cpuid" : "=a"((r)[0]), "=b"((r)[1]), "=c"((r)[2]), "=d"((r)[3]) : "a"(leaf), "c"(subleaf))
#define NNCC_XGETBV(word) __asm__ volatile("xgetbv" : "=a"(word) : "c"(0) : "edx")
#else /* _MSC_VER */
#include <immintrin.h>
#include <intrin.h>
#define NNCC_CPUID(r, leaf, subleaf) __cpuidex((int *)(r), (int)(leaf), (int)(subleaf))
#define NNCC_XGETBV(word) ((word) = (uint32_t)_xgetbv(0))
#endif

/* Leaves the word alone if the processor lacks the leaf. `which` counts eax, ebx, ecx, edx. */
NNCC_INLINE NNCC_ANY_CPU void nncc_cpuid(uint32_t leaf, uint32_t subleaf, int which, uint32_t *word)
{
    uint32_t r[4];
    NNCC_CPUID(r, leaf & 0x80000000U, 0);
    if (r[0] < leaf)
        return;
    NNCC_CPUID(r, leaf, subleaf);
    *word = r[which];
}

NNCC_INLINE NNCC_ANY_CPU void nncc_cpu_read(uint32_t *words)
{
    nncc_cpuid(1, 0, 2, &words[0]);
    nncc_cpuid(7, 0, 1, &words[1]);
    nncc_cpuid(7, 0, 2, &words[2]);
    nncc_cpuid(7, 0, 3, &words[3]);
    nncc_cpuid(7, 1, 0, &words[4]);
    nncc_cpuid(7, 1, 3, &words[5]);
    nncc_cpuid(0x80000001U, 0, 2, &words[6]);
    if (words[0] >> 27 & 1) /* the operating system says which registers it saves */
        NNCC_XGETBV(words[7]);
}
#elif defined(NNCC_ASKS_LINUX)
#include <sys/auxv.h>

NNCC_INLINE void nncc_cpu_read(uint32_t *words)
{
    uint64_t hwcap2 = getauxval(AT_HWCAP2);
    words[0] = getauxval(AT_HWCAP) & 0xffffffffU;
    words[1] = hwcap2 & 0xffffffffU;
    words[2] = hwcap2 >> 32 & 0xffffffffU;
#ifdef __riscv
    /* riscv_hwprobe(pair, 1, 0, NULL, 0) with the key IMA_EXT_0. Before Linux 6.4 it fails, and the value stays 0. */
    uint64_t pair[2] = {4, 0};
    __asm__ volatile("mv a0, %0; li a1, 1; li a2, 0; li a3, 0; li a4, 0; li a7, 258; ecall"
                     :
                     : "r"(pair)
                     : "a0", "a1", "a2", "a3", "a4", "a7", "memory");
    words[3] = pair[1] & 0xffffffffU;
    words[4] = pair[1] >> 32 & 0xffffffffU;
    if (words[0] >> ('V' - 'A') & 1) { /* vlenb, the bytes in a vector register, and each smaller power of two */
        __asm__ volatile("csrr %0, 0xc22" : "=r"(words[5]));
        words[5] = 2 * words[5] - 1;
    }
#endif
}
#else
/* With no way to ask, no feature is known to be there. */
NNCC_INLINE void nncc_cpu_read(uint32_t *words)
{
    for (int i = 0; i < 8; i++)
        words[i] = 0;
}
#endif

/* `needs` is a model's cpu_needs. Gives 0 if one of them is missing, or if that cannot be told. */
NNCC_INLINE NNCC_ANY_CPU int nncc_cpu_has(const uint32_t *needs)
{
    uint32_t words[8] = {0};
#if defined(NNCC_ASKS_CPUID) && (defined(__i386__) || defined(_M_IX86))
    uint32_t leaf_1_edx = 0;
    nncc_cpuid(1, 0, 3, &leaf_1_edx);
    if (!(leaf_1_edx >> 26 & 1)) /* SSE2, which every model for x86 needs */
        return 0;
#endif
    nncc_cpu_read(words);
    for (int i = 0; i < 8; i++)
        if (needs[i] & ~words[i])
            return 0;
    return 1;
}

#endif
