/* The instructions that TensorFlow Lite's requantisation was designed for: a multiplication that keeps the high
 * bits, and a shift that rounds. */
#ifndef NNCC_BACKEND_TARGET_FIXED_POINT_H
#define NNCC_BACKEND_TARGET_FIXED_POINT_H

#include "backend/target/target.h"

/* How the LLVM intrinsics take their operands. */
typedef enum FixedPointForm {
    FIXED_NEON,   /* f(a, b). The shift is to the left, so its count is negated */
    FIXED_HELIUM, /* likewise, with flags after the shift's operands */
    /* Assembly: a + (a * 2b >> 32), and a shift that adds the last bit out. Given the formulas, LLVM misses the first
     * where b is a constant, and after the second it misses the instruction that saturates. */
    FIXED_DSP,
    FIXED_RVV,  /* on scalable vectors, with a rounding mode and a length */
    FIXED_WIDE, /* no intrinsic: each is a 64-bit multiplication, since the unit shifts all lanes by one count */
} FixedPointForm;

typedef struct FixedPointUnit {
    Arch arch;
    const char *features[2];
    int lanes; /* at most */
    FixedPointForm form;
    const char *multiply, *multiply_round, *shift_round; /* EX_MUL_Q31, EX_MUL_Q31_ROUND and EX_SHR_ROUND */
} FixedPointUnit;

/* NULL if the target has none. */
const FixedPointUnit *find_fixed_point(const Target *target);

#endif
