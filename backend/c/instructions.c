/* The integer operations that C compilers do not find by themselves. Each is a macro: an intrinsic where the compiler's
 * flags allow it, and portable C where they do not. On Arm the intrinsics are those of its C Language Extensions. */
#include "backend/c/c.h"

typedef struct Macro {
    ExprKind kind;
    int lanes; /* of its first operand */
    const char *name;
    const char *condition, *intrinsic, *portable; /* the operands are a, b and perhaps c */
} Macro;

#define DSP "defined(__ARM_FEATURE_SIMD32) && (__GNUC__ >= 10 || defined(__clang__))"
#define HELIUM "defined(__ARM_FEATURE_MVE)"
#define NEON "defined(__ARM_NEON)"
#define ON_BYTES(f) "(i32x4)" f "((int32x4_t)(c), (int8x16_t)(a), (int8x16_t)(b))"
#define ON_WORDS(f, b) "(i32x4)" f "((int32x4_t)(a), (int32x4_t)" b ")"
/* These instructions have no intrinsic. */
#define DOUBLED(name)                                                                                                  \
    "__extension__({ int32_t high; __asm__(\"" name                                                                    \
    " %0, %1, %2, %1\" : \"=r\"(high) : \"r\"(a), \"r\"(2u * (uint32_t)(b))); high; })"

/* gcc's builtins take vectors of plain char. */
#define AS_CHARS(x, bytes) "(char __attribute__((vector_size(" bytes "))))(" x ")"
#define HALVES(words, halves, bytes, condition, builtin)                                                               \
    {EX_DOT_HALVES,                                                                                                    \
     words,                                                                                                            \
     "NNCC_DOT_HALVES" #words,                                                                                         \
     condition,                                                                                                        \
     "(i32x" #words ")((u16x" #halves ")(c) + (u16x" #halves ")" builtin                                               \
     "(" AS_CHARS("a", #bytes) ", " AS_CHARS("b", #bytes) "))",                                                        \
     "(i32x" #words ")NNCC_HALVES(i16x" #halves ", u16x" #halves ", a, b, c)"}

static const Macro macros[] = {
    {EX_DOT_I16, 1, "NNCC_DOT1", DSP, "__smlad(a, b, c)", "NNCC_DOT(int32_t, uint32_t, a, b, c)"},
    {EX_DOT_I16, 4, "NNCC_DOT4", "defined(__SSE2__)",
     "(i32x4)((u32x4)(c) + (u32x4)__builtin_ia32_pmaddwd128((i16x8)(a), (i16x8)(b)))",
     "NNCC_DOT(i32x4, u32x4, a, b, c)"},
    {EX_DOT_I16, 8, "NNCC_DOT8", "defined(__AVX2__)",
     "(i32x8)((u32x8)(c) + (u32x8)__builtin_ia32_pmaddwd256((i16x16)(a), (i16x16)(b)))",
     "NNCC_DOT(i32x8, u32x8, a, b, c)"},
    HALVES(4, 8, 16, "defined(__SSSE3__)", "__builtin_ia32_pmaddubsw128"),
    HALVES(8, 16, 32, "defined(__AVX2__)", "__builtin_ia32_pmaddubsw256"),
    HALVES(16, 32, 64, "defined(__AVX512BW__) && defined(__clang__)", "__builtin_ia32_pmaddubsw512"),
    {EX_DOT_I8, 4, "NNCC_DOT_BYTES", NEON " && defined(__ARM_FEATURE_DOTPROD)", ON_BYTES("vdotq_s32"),
     "(i32x4)((u32x4)(c) + NNCC_BYTES(a, b))"},
    {EX_DOT_ACROSS, 4, "NNCC_DOT_ACROSS", HELIUM, "vmladavaq_s8(c, (int8x16_t)(a), (int8x16_t)(b))",
     "__extension__({ u32x4 p = NNCC_BYTES(a, b); (int32_t)((uint32_t)(c) + p[0] + p[1] + p[2] + p[3]); })"},
    {EX_DOT_MATRIX, 4, "NNCC_DOT_MATRIX", NEON " && defined(__ARM_FEATURE_MATMUL_INT8)", ON_BYTES("vmmlaq_s32"),
     "(i32x4)((u32x4)(c) + NNCC_BYTES(NNCC_SHUFFLE(i32x4, a, a, 0, 0, 2, 2), NNCC_SHUFFLE(i32x4, b, b, 0, 2, 0, 2)) + "
     "\\\n    NNCC_BYTES(NNCC_SHUFFLE(i32x4, a, a, 1, 1, 3, 3), NNCC_SHUFFLE(i32x4, b, b, 1, 3, 1, 3)))"},
    /* gcc does not merge a rotation into __sxtb16. */
    {EX_WIDEN_I8, 1, "NNCC_WIDEN", DSP,
     "((b) ? __extension__({ int32_t odd; __asm__(\"sxtb16 %0, %1, ror #8\" : \"=r\"(odd) : \"r\"(a)); odd; }) : "
     "__sxtb16(a))",
     "(int32_t)((uint16_t)(int8_t)((a) >> 8 * (b)) | (uint32_t)(int8_t)((a) >> (8 * (b) + 16)) << 16)"},
    {EX_MUL_Q31, 1, "NNCC_MUL1_Q31", DSP, DOUBLED("smmla"), "(int32_t)((int64_t)(a) * (b) >> 31)"},
    {EX_MUL_Q31_ROUND, 1, "NNCC_MUL1_Q31_ROUND", DSP, DOUBLED("smmlar"),
     "(int32_t)(((int64_t)(a) * (b) + (1 << 30)) >> 31)"},
    {EX_SHR_ROUND, 1, "NNCC_SHR1_ROUND", DSP,
     "__extension__({ int32_t shifted; __asm__(\"asrs %0, %1, %2\\n\\tadc %0, %0, #0\" : \"=r\"(shifted) : \"r\"(a), "
     "\"rI\"(b) : \"cc\"); shifted; })",
     "(((a) >> (b)) + ((a) >> ((b) - 1) & 1))"},
    {EX_MUL_Q31, 4, "NNCC_MUL_Q31", NEON, ON_WORDS("vqdmulhq_s32", "(b)"),
     "NNCC_NARROW(NNCC_WIDE(a) * NNCC_WIDE(b) >> 31)"},
    {EX_MUL_Q31_ROUND, 4, "NNCC_MUL_Q31_ROUND", NEON, ON_WORDS("vqrdmulhq_s32", "(b)"),
     "NNCC_NARROW((NNCC_WIDE(a) * NNCC_WIDE(b) + (1 << 30)) >> 31)"},
    {EX_SHR_ROUND, 4, "NNCC_SHR_ROUND", NEON, ON_WORDS("vrshlq_s32", "-(b)"),
     "NNCC_NARROW(((NNCC_WIDE(a) * 2 >> NNCC_WIDE(b)) + 1) >> 1)"},
};

static const char common[] =
    "#if " DSP "\n#include <arm_acle.h>\n#endif\n"
    "#if " HELIUM "\n#include <arm_mve.h>\n#elif " NEON "\n#include <arm_neon.h>\n#endif\n"
    "/* The dot product of the two int16 in each lane of a and b, plus c; and that of the four int8. */\n"
    "#define NNCC_DOT(i, u, a, b, c) (i)((u)(c) + (u)(((i)((u)(a) << 16) >> 16) * ((i)((u)(b) << 16) >> 16)) + \\\n"
    "                                    (u)(((a) >> 16) * ((b) >> 16)))\n"
    "#define NNCC_BYTE(a, b, above) (((i32x4)((u32x4)(a) << above) >> 24) * ((i32x4)((u32x4)(b) << above) >> 24))\n"
    "#define NNCC_BYTES(a, b) (u32x4)(NNCC_BYTE(a, b, 0) + NNCC_BYTE(a, b, 8) + NNCC_BYTE(a, b, 16) + "
    "NNCC_BYTE(a, b, 24))\n"
    "#define NNCC_HALVES(i, u, a, b, c) \\\n"
    "    ((u)(c) + ((u)(a) & 255) * (u)((i)((u)(b) << 8) >> 8) + ((u)(a) >> 8) * (u)((i)(b) >> 8))\n"
    "#define NNCC_WIDE(a) __builtin_convertvector(a, i64x4)\n"
    "#define NNCC_NARROW(a) __builtin_convertvector(a, i32x4)\n";

static const Macro *find_macro(const Expr *e)
{
    for (const Macro *macro = macros; macro < macros + COUNT_OF(macros); macro++)
        if (macro->kind == e->kind && macro->lanes == e->arg[0]->lanes)
            return macro;
    return NULL;
}

const char *c_instruction_macro(const Expr *e)
{
    const Macro *macro = find_macro(e);
    return macro ? macro->name : NULL;
}

/* Records a use of each macro in the block, by its row. */
static void find_uses(const Block *block, const Expr **uses)
{
    EACH (const Stmt, s, *block) {
        const Macro *macro = s->value ? find_macro(s->value) : NULL;
        if (macro)
            uses[macro - macros] = s->value;
        find_uses(&s->body, uses);
        find_uses(&s->otherwise, uses);
    }
}

void c_print_instructions(FILE *out, const Module *m)
{
    const Expr *uses[COUNT_OF(macros)] = {0};
    EACH (const Function, fn, m->functions)
        find_uses(&fn->body, uses);
    bool any = false;
    for (int i = 0; i < COUNT_OF(macros); i++) {
        if (!uses[i])
            continue;
        const Macro *macro = &macros[i];
        const char *operands = uses[i]->arg[2] ? "(a, b, c)" : "(a, b)";
        fprintf(out, "%s#if %s\n#define %s%s %s\n#else\n#define %s%s %s\n#endif\n", any ? "" : common, macro->condition,
                macro->name, operands, macro->intrinsic, macro->name, operands, macro->portable);
        any = true;
    }
    fputs(any ? "\n" : "", out);
}
