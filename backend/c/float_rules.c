/* Holds the float arithmetic of generated C to the meaning that the loop IR gives it, whatever the user's flags.
 *
 * The code rounds by adding and subtracting a large number, and counts on infinities, NaNs and the rounding of each
 * product. A flag that would change this is undone by a pragma, worked around, or refused. */
#include "backend/c/c.h"

/* _Pragma is ISO C, and only the compiler that it is meant for gets to see it. */
static const char flags[] =
    "#if defined(__FAST_MATH__) || defined(_M_FP_FAST) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)\n"
    "#error \"-ffast-math, -Ofast and -ffinite-math-only break the rounding and the infinities that this code relies "
    "on\"\n"
    "#endif\n"
    "typedef char nncc_refuses_single_precision_constants[sizeof(1.0) == 8 ? 1 : -1];\n"
    "#if defined(__clang__)\n"
    "_Pragma(\"clang diagnostic ignored \\\"-Wignored-pragmas\\\"\") /* float_control is not for every target */\n"
    "_Pragma(\"float_control(precise, on)\")\n"
    "#if __clang_major__ >= 11\n"
    "_Pragma(\"clang fp reassociate(off)\")\n"
    "#endif\n"
    "#if __clang_major__ >= 18\n"
    "_Pragma(\"clang fp reciprocal(off)\")\n"
    "#endif\n"
    "_Pragma(\"clang diagnostic ignored \\\"-Wunused-function\\\"\")\n"
    "_Pragma(\"STDC FP_CONTRACT ON\")\n"
    "#if __has_warning(\"-Wnan-infinity-disabled\")\n"
    "_Pragma(\"clang diagnostic error \\\"-Wnan-infinity-disabled\\\"\")\n"
    "typedef char nncc_needs_nans_and_infinities[sizeof(NAN) + sizeof(INFINITY)];\n"
    "#endif\n"
    "#elif defined(__GNUC__)\n"
    "/* gcc forms no fused multiply-add in its ISO modes unless asked. */\n"
    "_Pragma(\"GCC optimize(\\\"no-unsafe-math-optimizations,no-associative-math,no-reciprocal-math\\\")\")\n"
    "_Pragma(\"GCC optimize(\\\"signed-zeros,fp-contract=fast\\\")\")\n"
    "#endif\n\n";

/* No pragma stops clang's -ffp-contract=fast, and gcc's vectoriser drops __builtin_assoc_barrier. */
static const char products[] =
    "/* A product that must be rounded before anything is added to it. Where it could be fused, it gets a sum of its\n"
    " * own to fuse with: -0 changes no value, and the compiler cannot see that it is -0. */\n"
    "#if defined(__wasm__) || defined(__SOFTFP__) || (defined(__riscv) && !defined(__riscv_flen) && \\\n"
    "    !defined(__riscv_zfinx)) || (defined(__SSE2__) && !defined(__AVX__))\n"
    "#define NNCC_USES_UNFUSED\n"
    "#define NNCC_UNFUSED(...) (__VA_ARGS__)\n"
    "#else\n"
    "#define NNCC_USES_UNFUSED volatile float hidden_zero = -0.0f; const float minus_zero = hidden_zero;\n"
    "#define NNCC_UNFUSED(...) (__VA_ARGS__ + minus_zero)\n"
    "#endif\n\n";

/* 16 and 32 say only that narrower types are widened. clang 14 says 0 where only floats use SSE. */
#define IF_X87                                                                                                         \
    "#if (FLT_EVAL_METHOD != 0 && FLT_EVAL_METHOD != 16 && FLT_EVAL_METHOD != 32) || \\\n"                             \
    "    (defined(__i386__) && !defined(__SSE2_MATH__))\n"

/* A store rounds a float as its own operation would have. A double that is rounded twice can land on the wrong side of
 * a tie, which rounding by addition makes an error of 1, so fma takes its sums. */
static const char iso_x87[] =
    "/* x87 registers are wider than the types, so each result goes through memory. */\n" IF_X87
    "static inline float nncc_f32(float x) { volatile float stored = x; return stored; }\n"
    "static inline double nncc_f64(double x) { volatile double stored = x; return stored; }\n"
    "#define NNCC_F32(...) nncc_f32(__VA_ARGS__)\n"
    "#define NNCC_F64(...) nncc_f64(__VA_ARGS__)\n"
    "#define NNCC_ADD_F64(...) fma(nncc_f64(1), __VA_ARGS__)\n"
    "#else\n"
    "#define NNCC_F32(...) __VA_ARGS__\n"
    "#define NNCC_F64(...) __VA_ARGS__\n"
    "#define NNCC_ADD_F64(x, y) x + y\n"
    "#endif\n\n";

static const char gnu_x87[] =
    IF_X87 "#error \"x87 arithmetic does not round to float: compile with -msse2 -mfpmath=sse, or emit with -iso-c\"\n"
           "#endif\n"
           "#define NNCC_ADD_F64(x, y) x + y\n\n";

/* Where clang ignores float_control, it has no macro for these flags either. But its optimiser gives them away. */
static const char gnu_tripwire[] =
    "#if defined(__clang__) && __has_attribute(error)\n"
    "void nncc_unsafe_math(void) __attribute__((error(\"this code needs IEEE arithmetic: add -fno-fast-math\")));\n"
    "static __attribute__((used)) void nncc_refuse_unsafe_math(const float *p)\n"
    "{\n"
    "    union { float real; uint32_t bits; } x = {*p}, sum = {*p + 0.0f}, third = {*p / 3}, product = {*p * (1.0f / "
    "3)};\n"
    "    if (__builtin_constant_p(*p != *p) || __builtin_constant_p(*p == INFINITY) ||\n"
    "        __builtin_constant_p(sum.bits == x.bits) || __builtin_constant_p(third.bits == product.bits))\n"
    "        nncc_unsafe_math();\n"
    "}\n"
    "#endif\n\n";

void c_print_float_rules(FILE *out, bool iso)
{
    fprintf(out, "%s%s%s%s", flags, products, iso ? iso_x87 : gnu_x87, iso ? "" : gnu_tripwire);
}
