/* The processor features that nncc asks LLVM about, and where a running program finds each of them.
 *
 * Listed is every feature whose instructions a compiler may choose by itself for arithmetic, loops and copies. Those
 * that only an intrinsic reaches, such as AES or AMX, need a row once a kernel uses them. */
#include "backend/target/cpu_words.h"
#include "backend/target/target.h"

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
    {"avx512ifma", "__AVX512IFMA__", LEAF_7_EBX, 21},
    {"avx512cd", "__AVX512CD__", LEAF_7_EBX, 28},
    {"avx512bw", "__AVX512BW__", LEAF_7_EBX, 30},
    {"avx512vl", "__AVX512VL__", LEAF_7_EBX, 31},
    {"avx512vbmi", "__AVX512VBMI__", LEAF_7_ECX, 1},
    {"avx512vbmi2", "__AVX512VBMI2__", LEAF_7_ECX, 6},
    {"gfni", "__GFNI__", LEAF_7_ECX, 8},
    {"avx512vnni", "__AVX512VNNI__", LEAF_7_ECX, 11},
    {"avx512bitalg", "__AVX512BITALG__", LEAF_7_ECX, 12},
    {"avx512vpopcntdq", "__AVX512VPOPCNTDQ__", LEAF_7_ECX, 14},
    {"avx512fp16", "__AVX512FP16__", LEAF_7_EDX, 23},
    {"avxvnni", "__AVXVNNI__", LEAF_7_1_EAX, 4},
    {"avx512bf16", "__AVX512BF16__", LEAF_7_1_EAX, 5},
    {"avxifma", "__AVXIFMA__", LEAF_7_1_EAX, 23},
    {"avxvnniint8", "__AVXVNNIINT8__", LEAF_7_1_EDX, 4},
    {"avxneconvert", "__AVXNECONVERT__", LEAF_7_1_EDX, 5},
    {"avxvnniint16", "__AVXVNNIINT16__", LEAF_7_1_EDX, 10},
    /* LLVM knows APX by its parts. */
    {"egpr", "__APX_F__", LEAF_7_1_EDX, 21},
    {"egpr", "__APX_F__", XCR0, 19},
    {"ndd", "__NDD__", XCR0, 19},
    {"nf", "__NF__", XCR0, 19},
    {"cf", "__CF__", XCR0, 19},
    {"zu", "__ZU__", XCR0, 19},
    {"ccmp", "__CCMP__", XCR0, 19},
    {"ppx", "__PPX__", XCR0, 19},
    {"push2pop2", "__PUSH2POP2__", XCR0, 19},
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
    {"complxnum", "__ARM_FEATURE_COMPLEX", HWCAP, 14},
    {"sha3", "__ARM_FEATURE_SHA3", HWCAP, 17},
    {"dotprod", "__ARM_FEATURE_DOTPROD", HWCAP, 20},
    {"sve", "__ARM_FEATURE_SVE", HWCAP, 22},
    {"fp16fml", "__ARM_FEATURE_FP16_FML", HWCAP, 23},
    {"sve2", "__ARM_FEATURE_SVE2", HWCAP2, 1},
    {"i8mm", "__ARM_FEATURE_MATMUL_INT8", HWCAP2, 13},
    {"bf16", "__ARM_FEATURE_BF16_VECTOR_ARITHMETIC", HWCAP2, 14},
    {"cssc", "__ARM_FEATURE_CSSC", HWCAP2_HIGH, 2},
    {"sve2p1", "__ARM_FEATURE_SVE2p1", HWCAP2_HIGH, 4},
    {"mops", "__ARM_FEATURE_MOPS", HWCAP2_HIGH, 11},
    {0},
};

/* Linux has no bit for a version of the architecture, so one that came with the version stands in: TLS for Armv6,
 * VFPv3 for Armv7 and CRC32 for Armv8. */
static const Feature arm[] = {
    {"v5t"},
    {"vfp2sp"},
    {"fp64", "defined(__ARM_FP) && __ARM_FP & 8", HWCAP, 6},
    {"dsp", "__ARM_FEATURE_DSP", HWCAP, 7},
    {"neon", "__ARM_NEON", HWCAP, 12},
    {"v7", "__ARM_ARCH >= 7 && __ARM_ARCH_ISA_THUMB == 2", HWCAP, 13},
    {"v6", "__ARM_ARCH >= 6", HWCAP, 15},
    {"vfp4d16sp", "__ARM_FEATURE_FMA", HWCAP, 16},
    {"hwdiv-arm", "__ARM_FEATURE_IDIV", HWCAP, 17},
    {"hwdiv", "__ARM_FEATURE_IDIV", HWCAP, 18},
    {"d32", "__ARM_NEON", HWCAP, 19},
    {"dotprod", "__ARM_FEATURE_DOTPROD", HWCAP, 24},
    {"v8", "__ARM_ARCH >= 8 && __ARM_ARCH_PROFILE != 'M'", HWCAP2, 4},
    {"fp-armv8d16sp", "defined(__ARM_FEATURE_FMA) && (__ARM_ARCH >= 8 || __ARM_ARCH_PROFILE == 'M')", HWCAP2, 4},
    {"mve", "__ARM_FEATURE_MVE", UNREPORTED, 0},
    {"mve.fp", "defined(__ARM_FEATURE_MVE) && __ARM_FEATURE_MVE & 2", UNREPORTED, 1},
    {0},
};

/* A subset of M, C or V is asked for as the whole. */
static const Feature riscv[] = {
    {"e"},
    {"c", "__riscv_compressed", HWCAP, 'C' - 'A'},
    {"zca", "__riscv_zca", HWCAP, 'C' - 'A'},
    {"d", "defined(__riscv_flen) && __riscv_flen >= 64", HWCAP, 'D' - 'A'},
    {"f", "__riscv_flen", HWCAP, 'F' - 'A'},
    {"m", "__riscv_div", HWCAP, 'M' - 'A'},
    {"zmmul", "__riscv_mul", HWCAP, 'M' - 'A'},
    {"v", "__riscv_v", HWCAP, 'V' - 'A'},
    {"zve32x", "__riscv_vector", HWCAP, 'V' - 'A'},
    {"zba", "__riscv_zba", HWPROBE, 3},
    {"zbb", "__riscv_zbb", HWPROBE, 4},
    {"zbs", "__riscv_zbs", HWPROBE, 5},
    {"zbkb", "__riscv_zbkb", HWPROBE, 8},
    {"zvbb", "__riscv_zvbb", HWPROBE, 17},
    {"zvkb", "__riscv_zvkb", HWPROBE, 19},
    {"zfhmin", "__riscv_zfhmin", HWPROBE, 28},
    {"zvfhmin", "__riscv_zvfhmin", HWPROBE, 31},
    {"zfa", "__riscv_zfa", HWPROBE_HIGH, 0},
    {"zicond", "__riscv_zicond", HWPROBE_HIGH, 3},
    {"zcb", "__riscv_zcb", HWPROBE_HIGH, 12},
    {"zvl256b", "__riscv_zvl256b", VECTOR_BYTES, 5},
    {"zvl512b", "__riscv_zvl512b", VECTOR_BYTES, 6},
    {"zvl1024b", "__riscv_zvl1024b", VECTOR_BYTES, 7},
    {"zvl2048b", "__riscv_zvl2048b", UNREPORTED, 0},
    {"zcmp", "__riscv_zcmp", UNREPORTED, 1},
    {"zfinx", "__riscv_zfinx", UNREPORTED, 2},
    {"xtheadba", "__riscv_xtheadba", UNREPORTED, 3},
    {"xtheadbb", "__riscv_xtheadbb", UNREPORTED, 4},
    {"xtheadbs", "__riscv_xtheadbs", UNREPORTED, 5},
    {"xtheadcondmov", "__riscv_xtheadcondmov", UNREPORTED, 6},
    {"xtheadmac", "__riscv_xtheadmac", UNREPORTED, 7},
    {"xtheadmemidx", "__riscv_xtheadmemidx", UNREPORTED, 8},
    {"xtheadfmemidx", "__riscv_xtheadfmemidx", UNREPORTED, 9},
    {"xtheadmempair", "__riscv_xtheadmempair", UNREPORTED, 10},
    {"xventanacondops", "__riscv_xventanacondops", UNREPORTED, 11},
    {"xcvalu", "__riscv_xcvalu", UNREPORTED, 12},
    {"xcvbi", "__riscv_xcvbi", UNREPORTED, 13},
    {"xcvbitmanip", "__riscv_xcvbitmanip", UNREPORTED, 14},
    {"xcvmem", "__riscv_xcvmem", UNREPORTED, 15},
    {0},
};

/* An engine refuses to load a module with instructions that it lacks, so there is nothing to ask. */
static const Feature wasm[] = {{"simd128"}, {0}};

const Feature *arch_features(Arch arch)
{
    static const Feature *const tables[] = {
        [ARCH_X86_64] = x86,    [ARCH_I386] = x86,      [ARCH_AARCH64] = aarch64, [ARCH_ARM] = arm,
        [ARCH_RISCV64] = riscv, [ARCH_RISCV32] = riscv, [ARCH_WASM32] = wasm,
    };
    return tables[arch];
}
