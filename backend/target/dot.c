/* The table of dot-product instructions, which both the kernel planners and the LLVM emitter read.
 * None of them saturates: x86's pmaddubsw, which can, is only for factors that are too small for that. */
#include "backend/target/dot.h"

enum {
    X86 = 1 << ARCH_X86_64 | 1 << ARCH_I386,
    AARCH64 = 1 << ARCH_AARCH64,
    ARM = 1 << ARCH_ARM,
    RISCV64 = 1 << ARCH_RISCV64,
    WASM = 1 << ARCH_WASM32,
};

/* What a row computes: its name, its operation, and the type and the number of the factors in a lane. */
#define TWO_I16 "dot2", EX_DOT_I16, I16, 2
#define FOUR_I8 "dot4", EX_DOT_I8, I8, 4
#define FOUR_U8 "dot4", EX_DOT_U8, U8, 4
#define FOUR_SMALL "dot4 small", EX_DOT_HALVES, U8, 4
#define FOUR_I8_AS_PAIRS "dot4", EX_DOT_I16, I8, 4 /* the even bytes and then the odd, after EX_WIDEN_I8 */
#define EIGHT_I8 "matrix", EX_DOT_MATRIX, I8, 8
#define SIXTEEN_I8 "dot16", EX_DOT_ACROSS, I8, 16
#define ONE_I16 "widening", EX_FMA, I16, 1
#define ONE_I32 "widening", EX_FMA, I32, 1
#define TWO_BF16 "bf16", EX_DOT_BF16, BF16, 2

/* The first row that fits is taken.
 *
 * A tile needs rows x vectors registers for its sums, one for each vector of weights, one for an activation and one for
 * a product. So 6 x 4 takes 30 of 32. 6 x 2 would take all of 16, and then LLVM sometimes spills a sum, which cost
 * ResNet-34 a third of its speed under AVX2. By element, each row keeps a register of activations, so 4 x 4 takes 24.
 *
 * Arm's DSP instructions share the integer registers with the addresses. So do Helium's, whose sums are scalars in the
 * seven even ones. A RISC-V vector of 16 lanes is a group of four registers, and there are eight such groups. */
static const DotInstruction instructions[] = {
    /* product, lanes, tile, architectures, features, intrinsic, form */
    {FOUR_U8, 16, {6, 4}, X86, {"avx512vnni"}, "llvm.x86.avx512.vpdpbusd.512", DOT_SUM_FIRST},
    {TWO_I16, 16, {6, 4}, X86, {"avx512vnni"}, "llvm.x86.avx512.vpdpwssd.512", DOT_SUM_FIRST},
    {FOUR_SMALL, 16, {6, 4}, X86, {"avx512bw"}, "llvm.x86.avx512.pmaddubs.w.512", DOT_IN_HALVES},
    {TWO_I16, 16, {6, 4}, X86, {"avx512bw"}, "llvm.x86.avx512.pmaddw.d.512", DOT_WITHOUT_SUM},
    {FOUR_U8, 8, {5, 2}, X86, {"avxvnni"}, "llvm.x86.avx512.vpdpbusd.256", DOT_SUM_FIRST},
    {TWO_I16, 8, {5, 2}, X86, {"avxvnni"}, "llvm.x86.avx512.vpdpwssd.256", DOT_SUM_FIRST},
    {FOUR_SMALL, 8, {5, 2}, X86, {"avx2"}, "llvm.x86.avx2.pmadd.ub.sw", DOT_IN_HALVES},
    {TWO_I16, 8, {5, 2}, X86, {"avx2"}, "llvm.x86.avx2.pmadd.wd", DOT_WITHOUT_SUM},
    {FOUR_SMALL, 4, {5, 2}, X86, {"ssse3"}, "llvm.x86.ssse3.pmadd.ub.sw.128", DOT_IN_HALVES},
    {TWO_I16, 4, {5, 2}, X86, {"sse2"}, "llvm.x86.sse2.pmadd.wd", DOT_WITHOUT_SUM},
    {TWO_I16, 4, {5, 2}, WASM, {"simd128"}, "llvm.wasm.dot", DOT_WITHOUT_SUM},
    {EIGHT_I8, 4, {4, 4, 2}, AARCH64, {"i8mm"}, "llvm.aarch64.neon.smmla", DOT_OVERLOADED},
    {FOUR_I8, 4, {4, 4, 4}, AARCH64, {"dotprod"}, "llvm.aarch64.neon.sdot", DOT_OVERLOADED, .by_element = true},
    {ONE_I16, 4, {4, 4, 8}, AARCH64, {"neon"}, .by_element = true},
    {FOUR_I8, 4, {5, 2}, ARM, {"dotprod"}, "llvm.arm.neon.sdot", DOT_OVERLOADED},
    {SIXTEEN_I8, 4, {1, 1, 4}, ARM, {"mve"}, "llvm.arm.mve.vmldava", DOT_AFTER_FLAGS},
    {SIXTEEN_I8, 1, {1, 4, 4}, ARM, {"mve"}}, /* in generated C, whose sums stay scalars */
    /* The DSP extension of Armv5 has no dual multiply. */
    {FOUR_I8_AS_PAIRS, 1, {2, 2, 4}, ARM, {"dsp", "v7"}, "llvm.arm.smlad", DOT_SUM_LAST},
    {TWO_I16, 1, {2, 2}, ARM, {"dsp", "v7"}, "llvm.arm.smlad", DOT_SUM_LAST},
    /* With a scalar of 16 bits, LLVM 19 takes the widening multiply-add apart. */
    {ONE_I32, 16, {4, 1, 2}, RISCV64, {"v"}},
    {ONE_I32, 8, {8, 1}, RISCV64, {"v"}},
    /* These take the registers of a float32 multiply-add, so the planner finds their tiles. The latency is Zen 4's. */
    {TWO_BF16, 16, {0}, X86, {"avx512bf16"}, "llvm.x86.avx512bf16.dpbf16ps.512", DOT_SUM_FIRST, .latency = 6},
    {TWO_BF16, 4, {0}, AARCH64, {"bf16", "neon"}, "llvm.aarch64.neon.bfdot", DOT_OVERLOADED},
};

static bool is_available(const Target *target, const DotInstruction *row)
{
    return (row->archs & 1U << target->arch) && target_has(target, row->features[0]) &&
           (!row->features[1] || target_has(target, row->features[1]));
}

const DotInstruction *find_dot(const Target *target, ExprKind kind, int lanes)
{
    for (const DotInstruction *row = instructions; row < instructions + COUNT_OF(instructions); row++)
        if (row->kind == kind && row->lanes == lanes && is_available(target, row))
            return row;
    return NULL;
}

/* The table's tiles by the number of registers, for any target. 32-bit Arm has at most 16 of its widest kind. A scalar
 * tile is square, which needs the fewest loads. */
static TileShape portable_tile(const Target *target)
{
    bool has_32 = target->registers >= 32 && target->arch != ARCH_ARM;
    if (target->lanes == 1 || target->registers < 16)
        return has_32 ? (TileShape){4, 4} : (TileShape){2, 2};
    return has_32 ? (TileShape){6, 4} : (TileShape){5, 2};
}

static bool suits(const Target *target, const DotInstruction *dot, DotLimits limits)
{
    if (is_float(dot->factor))
        return false;
    if (dot->lanes == 1 && target->lanes > 1) /* plain vector code beats a scalar dot product */
        return false;
    int64_t max_lanes = dot->kind == EX_FMA ? max_i64(limits.lanes, target->lanes) : target->lanes;
    return dot->lanes <= max_lanes && dot->group <= limits.group && (dot->kind != EX_DOT_MATRIX || limits.rows > 1);
}

static DotInstruction own_integer_dot(const Target *target, DotLimits limits)
{
    for (int i = 0; i < COUNT_OF(instructions); i++) {
        DotInstruction dot = instructions[i];
        if (!is_available(target, &dot) || !suits(target, &dot, limits) ||
            (dot.kind == EX_DOT_HALVES && !limits.has_small_weights))
            continue;
        if (target->arch == ARCH_I386) /* the same instructions as x86-64, with 8 registers */
            dot.tile = portable_tile(target);
        return dot;
    }
    return (DotInstruction){ONE_I16, target->lanes, portable_tile(target)};
}

static DotInstruction own_block_dot(const Target *target, int bits, int max_group)
{
    DotLimits by_column = {.group = max_group, .lanes = target->lanes, .rows = 1};
    for (const DotInstruction *row = instructions; row < instructions + COUNT_OF(instructions); row++) {
        bool takes_bytes =
            row->kind == EX_DOT_U8 || row->kind == EX_DOT_I8 || (row->kind == EX_DOT_HALVES && bits == 4);
        if (is_available(target, row) && suits(target, row, by_column) && (takes_bytes || row->group < 4))
            return *row;
    }
    return (DotInstruction){ONE_I16, target->lanes, portable_tile(target)};
}

/* The order of packed weights follows from the instruction, and several processors share them. So none takes more
 * at a time than the newest. If that takes four bytes, all do, and the LLVM emitter spells that out for those that have
 * no such instruction. */
static DotInstruction like_newest(const Target *target, DotInstruction own, DotInstruction newest)
{
    if (own.group == newest.group && own.factor == newest.factor)
        return own;
    TileShape tile = {4, 2}; /* the factors take twice the registers once they are widened */
    return newest.factor == U8 ? (DotInstruction){FOUR_U8, target->lanes, tile}
                               : (DotInstruction){FOUR_I8, target->lanes, tile};
}

DotInstruction integer_dot(const Target *target, DotLimits limits)
{
    if (!target->variants)
        return own_integer_dot(target, limits);
    limits.group = (int)min_i64(limits.group, 4);
    DotInstruction newest = own_integer_dot(target_newest(target), limits);
    limits.group = newest.group;
    return like_newest(target, own_integer_dot(target, limits), newest);
}

DotInstruction with_tall_tiles(DotInstruction dot)
{
    dot.tile.sums = dot.form == DOT_SUM_FIRST ? dot.tile.rows * dot.tile.vectors : 0;
    return dot;
}

DotInstruction block_dot(const Target *target, int bits)
{
    DotInstruction newest = own_block_dot(target_newest(target), bits, 4);
    return like_newest(target, own_block_dot(target, bits, newest.group), newest);
}

/* Helium multiplies by a scalar in an integer register, so its eight vectors hold 3 x 2 sums and two of weights. */
DotInstruction float_dot(const Target *target)
{
    TileShape tile = target->lanes > 1 && target_has(target, "mve") ? (TileShape){3, 2} : (TileShape){0};
    return (DotInstruction){"float", EX_FMA, F32, 1, target->lanes, tile};
}

DotInstruction real_dot(const Target *target, Elem elem)
{
    int lanes = target->arch == ARCH_ARM ? 1 : (int)max_i64(target->lanes / 2, 1); /* 32-bit Arm has no such vectors */
    return elem == F64 ? (DotInstruction){"double", EX_FMA, F64, 1, lanes} : float_dot(target);
}

DotInstruction expanding_dot(const Target *target)
{
    return (DotInstruction){"expanding", EX_FMA, F32, 1, target->lanes, portable_tile(target)};
}

/* Spelled out, each vector of weights takes a register for each of its halves. */
DotInstruction bfloat16_dot(const Target *target)
{
    const DotInstruction *own = find_dot(target, EX_DOT_BF16, target->lanes);
    return own ? *own : (DotInstruction){TWO_BF16, target->lanes, {4, target->registers >= 32 ? 4 : 2}};
}

/* By LLVM's scheduling models, Sapphire Rapids starts one in two cycles, in which it would start four multiply-adds.
 * It and its successors are the Intel cores that have AVX512-FP16. */
int bfloat16_dot_cost(const Target *target)
{
    return target_has(target, "avx512fp16") && !strstr(target->cpu, "znver") ? 4 : 1;
}

const Target *best_at_bfloat16(const Target *target)
{
    const Target *best = NULL;
    for (int i = 0; i < target_variant_count(target); i++) {
        const Target *variant = target_variant(target, i);
        if (bfloat16_dot(variant).intrinsic && (!best || bfloat16_dot_cost(variant) <= bfloat16_dot_cost(best)))
            best = variant;
    }
    return best;
}
