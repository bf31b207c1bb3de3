/* The CPU_WORDS words in which a running program finds its processor's features. runtime/nncc_cpu.h reads them in C,
 * and backend/llvm/cpu_check.c in an object. Built programs compare them with later models: their meanings stay. */
#ifndef NNCC_BACKEND_TARGET_CPU_WORDS_H
#define NNCC_BACKEND_TARGET_CPU_WORDS_H

/* On x86: registers of cpuid's leaves, and the register sets that the operating system saves. */
enum { LEAF_1_ECX, LEAF_7_EBX, LEAF_7_ECX, LEAF_7_EDX, LEAF_7_1_EAX, LEAF_7_1_EDX, EXTENDED_ECX, XCR0 };

/* Elsewhere: what Linux reports. */
enum {
    HWCAP,
    HWCAP2,
    HWCAP2_HIGH,
    HWPROBE, /* RISC-V's extensions with longer names than a letter */
    HWPROBE_HIGH,
    VECTOR_BYTES, /* bit i says that a RISC-V vector register has at least 2^i bytes */
    UNREPORTED,   /* reads as 0, so a model that needs one of these is never said to run */
};

#endif
