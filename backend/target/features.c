/* The processor features that nncc asks LLVM about, and where a running program finds each of them. */
#include "backend/target/target.h"

/* The words that runtime/nncc_cpu.h reads: cpuid leaves and registers on x86, and Linux's AT_HWCAP elsewhere. */
enum { LEAF_1_ECX, LEAF_7_EBX, LEAF_7_ECX, LEAF_7_EDX, LEAF_7_1_EAX, LEAF_7_1_EDX, EXTENDED_ECX, XCR0 };
enum { HWCAP, HWCAP2 };

static const Feature x86[] = {
    {"sse2"},
    {"sse3", "__SSE3__", LEAF_1_ECX, 0},
    {"ssse3", "__SSSE3__", LEAF_1_ECX, 9},
    {"fma", "__FMA__", LEAF_1_ECX, 12},
    {"sse4.1", "__SSE4_1__", LEAF_1_ECX, 19},
    {"sse4.2", "__SSE4_2__", LEAF_1_ECX, 20},
    {"movbe", "__MOVBE__", LEAF_1_ECX, 22},
    {"popcnt", "__POPCNT__", LEAF_1_ECX, 23},
    {"avx", "__AVX__", LEAF_1_ECX, 28},
    {"avx", "__AVX__", XCR0, 2}, /* the operating system must save the registers, too */
    {"f16c", "__F16C__", LEAF_1_ECX, 29},
    {"bmi", "__BMI__", LEAF_7_EBX, 3},
    {"avx2", "__AVX2__", LEAF_7_EBX, 5},
    {"bmi2", "__BMI2__", LEAF_7_EBX, 8},
    {"avx512f", "__AVX512F__", LEAF_7_EBX, 16},
    {"avx512f", "__AVX512F__", XCR0, 7},
    {"avx512dq", "__AVX512DQ__", LEAF_7_EBX, 17},
    {"avx512cd", "__AVX512CD__", LEAF_7_EBX, 28},
    {"avx512bw", "__AVX512BW__", LEAF_7_EBX, 30},
    {"avx512vl", "__AVX512VL__", LEAF_7_EBX, 31},
    {"avx512vbmi", "__AVX512VBMI__", LEAF_7_ECX, 1},
    {"avx512vbmi2", "__AVX512VBMI2__", LEAF_7_ECX, 6},
    {"gfni", "__GFNI__", LEAF_7_ECX, 8},
    {"avx512vnni", "__AVX512VNNI__", LEAF_7_ECX, 11},
    {"avx512fp16", "__AVX512FP16__", LEAF_7_EDX, 23},
    {"avxvnni", "__AVXVNNI__", LEAF_7_1_EAX, 4},
    {"avxvnniint8", "__AVXVNNIINT8__", LEAF_7_1_EDX, 4},
    {"lzcnt", "__LZCNT__", EXTENDED_ECX, 5},
    {"sse4a", "__SSE4A__", EXTENDED_ECX, 6},
    {"xop", "__XOP__", EXTENDED_ECX, 11},
    {"fma4", "__FMA4__", EXTENDED_ECX, 16},
    {"tbm", "__TBM__", EXTENDED_ECX, 21},
    {0},
};

static const Feature aarch64[] = {
    {"neon"},
    {"fp-armv8"},
    {"fullfp16", "__ARM_FEATURE_FP16_VECTOR_ARITHMETIC", HWCAP, 10},
    {"rdm", "__ARM_FEATURE_QRDMX", HWCAP, 12},
    {"sha3", "__ARM_FEATURE_SHA3", HWCAP, 17},
    {"dotprod", "__ARM_FEATURE_DOTPROD", HWCAP, 20},
    {"sve", "__ARM_FEATURE_SVE", HWCAP, 22},
    {"sve2", "__ARM_FEATURE_SVE2", HWCAP2, 1},
    {"i8mm", "__ARM_FEATURE_MATMUL_INT8", HWCAP2, 13},
    {0},
};

static const Feature arm[] = {
    {"v5t"},
    {"v7"},
    {"dsp"},
    {"vfp2sp"},
    {"dotprod"},
    {"neon", "__ARM_NEON", HWCAP, 12},
    {"vfp4d16sp", "__ARM_FEATURE_FMA", HWCAP, 16},
    {"hwdiv-arm", "__ARM_FEATURE_IDIV", HWCAP, 17},
    {0},
};

static const Feature riscv[] = {{"f"}, {"d"}, {"v", "__riscv_vector", HWCAP, 'V' - 'A'}, {0}};
static const Feature wasm[] = {{"simd128"}, {0}};

const Feature *arch_features(Arch arch)
{
    static const Feature *const tables[] = {
        [ARCH_X86_64] = x86,    [ARCH_I386] = x86,      [ARCH_AARCH64] = aarch64, [ARCH_ARM] = arm,
        [ARCH_RISCV64] = riscv, [ARCH_RISCV32] = riscv, [ARCH_WASM32] = wasm,
    };
    return tables[arch];
}
