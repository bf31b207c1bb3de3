/* The table of fixed-point instructions. The first row that fits is taken. x86 has none for 32-bit lanes. */
#include "backend/target/fixed_point.h"

static const FixedPointUnit units[] = {
    {ARCH_AARCH64,
     {"neon"},
     4,
     FIXED_NEON,
     "llvm.aarch64.neon.sqdmulh",
     "llvm.aarch64.neon.sqrdmulh",
     "llvm.aarch64.neon.srshl"},
    {ARCH_ARM, {"neon"}, 4, FIXED_NEON, "llvm.arm.neon.vqdmulh", "llvm.arm.neon.vqrdmulh", "llvm.arm.neon.vrshifts"},
    {ARCH_ARM, {"mve"}, 4, FIXED_HELIUM, "llvm.arm.mve.vqdmulh", "llvm.arm.mve.vqrdmulh", "llvm.arm.mve.vshl.vector"},
    {ARCH_ARM,
     {"dsp", "v7"},
     1,
     FIXED_DSP,
     "smmla $0, $1, $2, $1",
     "smmlar $0, $1, $2, $1",
     "asrs $0, $1, $2\n\tadc $0, $0, #0"},
    /* An instruction takes a group of up to eight registers. */
    {ARCH_RISCV64, {"v"}, 32, FIXED_RVV, "llvm.riscv.vsmul", "llvm.riscv.vsmul", "llvm.riscv.vssra"},
    {ARCH_WASM32, {"simd128"}, 4, FIXED_WIDE},
};

const FixedPointUnit *find_fixed_point(const Target *target)
{
    for (const FixedPointUnit *unit = units; unit < units + COUNT_OF(units); unit++)
        if (unit->arch == target->arch && (unit->lanes == 1 || target->lanes > 1) &&
            target_has(target, unit->features[0]) && (!unit->features[1] || target_has(target, unit->features[1])))
            return unit;
    return NULL;
}
