/* The operations that C compilers do not find by themselves. Each is a macro: an intrinsic where the compiler's
 * flags allow it, and portable C where they do not. On Arm the intrinsics are those of its C Language Extensions. */
#include "backend/c/c.h"

typedef struct Macro {
    ExprKind kind;
    int lanes; /* of its first operand */
    const char *name;
    const char *condition, *intrinsic, *portable;  /* the operands are a and perhaps b and c */
    const char *prelude;                           /* what those need; NULL stands for that of the integers */
    const char *other_condition, *other_intrinsic; /* for a second architecture; may be NULL */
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

#define F16C "defined(__F16C__)"
#define AVX512 "defined(__AVX512F__)"
#define AVX512_BF16 "defined(__AVX512BF16__)"
#define AARCH64 NEON " && defined(__aarch64__)"
#define AARCH64_BF16 AARCH64 " && defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)"
#define TO_NEAREST "_MM_FROUND_TO_NEAREST_INT"

/* The portable forms are those of ir/loop/storage.c, for vectors of n lanes. */
static const char floats[] =
    "#if " F16C " || " AVX512 "\n#include <immintrin.h>\n#elif " AARCH64 "\n#include <arm_neon.h>\n#endif\n"
    "#define NNCC_CHOOSE(n, condition, x, y) (((u32x##n)(condition) & (x)) | (~(u32x##n)(condition) & (y)))\n"
    "#define NNCC_FROM_F16(n, a) __extension__({ \\\n"
    "    u32x##n bits = __builtin_convertvector(a, u32x##n), size = bits & 0x7fff; \\\n"
    "    u32x##n normal = (size << 13) + (112 << 23) + ((u32x##n)(size >= 0x7c00) & 112 << 23); \\\n"
    "    f32x##n tiny = __builtin_convertvector((i32x##n)size, f32x##n) * (1.0f / (1 << 24)); \\\n"
    "    (f32x##n)(NNCC_CHOOSE(n, size < 0x400, (u32x##n)tiny, normal) | bits >> 15 << 31); })\n"
    "#define NNCC_TO_F16(n, a) __extension__({ \\\n"
    "    u32x##n bits = (u32x##n)(a), size = bits & 0x7fffffff; \\\n"
    "    u32x##n normal = (size + 0xfff + (size >> 13 & 1) - (112 << 23)) >> 13; \\\n"
    "    u32x##n code = NNCC_CHOOSE(n, size < 113 << 23, (u32x##n)((f32x##n)size + 0.5f) - (126 << 23), normal); \\\n"
    "    code = NNCC_CHOOSE(n, size >= 143 << 23, ((u32x##n)(size > 0x7f800000) & 0x200) | 0x7c00, code); \\\n"
    "    __builtin_convertvector(code | bits >> 31 << 15, u16x##n); })\n"
    "#define NNCC_TO_BF16(n, a) __extension__({ \\\n"
    "    u32x##n bits = (u32x##n)(a), rounded = bits + 0x7fff + (bits >> 16 & 1); \\\n"
    "    rounded = NNCC_CHOOSE(n, (bits & 0x7fffffff) > 0x7f800000, bits | 0x400000, rounded); \\\n"
    "    __builtin_convertvector(rounded >> 16, u16x##n); })\n"
    "/* c plus the products of the high halves of a and b, and of their low halves, as bfloat16. */\n"
    "#define NNCC_PAIRS(n, a, b, c) ((c) + (f32x##n)((a) & -65536) * (f32x##n)((b) & -65536) + \\\n"
    "                                (f32x##n)((u32x##n)(a) << 16) * (f32x##n)((u32x##n)(b) << 16))\n";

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
    {EX_WIDEN_F16, 4, "NNCC_WIDEN4_F16", F16C, "(f32x4)_mm_cvtph_ps((__m128i)(i64x2){(int64_t)(a), 0})",
     "NNCC_FROM_F16(4, a)", floats, AARCH64, "(f32x4)vcvt_f32_f16((float16x4_t)(a))"},
    {EX_WIDEN_F16, 8, "NNCC_WIDEN8_F16", F16C, "(f32x8)_mm256_cvtph_ps((__m128i)(a))", "NNCC_FROM_F16(8, a)", floats},
    {EX_WIDEN_F16, 16, "NNCC_WIDEN16_F16", AVX512, "(f32x16)_mm512_maskz_cvtph_ps(0xffff, (__m256i)(a))",
     "NNCC_FROM_F16(16, a)", floats},
    {EX_NARROW_F16, 4, "NNCC_NARROW4_F16", F16C, "(u16x4)((i64x2)_mm_cvtps_ph(a, " TO_NEAREST "))[0]",
     "NNCC_TO_F16(4, a)", floats, AARCH64, "(u16x4)vcvt_f16_f32((float32x4_t)(a))"},
    {EX_NARROW_F16, 8, "NNCC_NARROW8_F16", F16C, "(u16x8)_mm256_cvtps_ph(a, " TO_NEAREST ")", "NNCC_TO_F16(8, a)",
     floats},
    {EX_NARROW_F16, 16, "NNCC_NARROW16_F16", AVX512, "(u16x16)_mm512_maskz_cvtps_ph(0xffff, a, " TO_NEAREST ")",
     "NNCC_TO_F16(16, a)", floats},
    {EX_NARROW_BF16, 4, "NNCC_NARROW4_BF16", AARCH64_BF16, "(u16x4)vcvt_bf16_f32((float32x4_t)(a))",
     "NNCC_TO_BF16(4, a)", floats},
    {EX_NARROW_BF16, 16, "NNCC_NARROW16_BF16", AVX512_BF16, "(u16x16)_mm512_cvtneps_pbh(a)", "NNCC_TO_BF16(16, a)",
     floats},
    {EX_DOT_BF16, 4, "NNCC_DOT4_BF16", AARCH64_BF16,
     "(f32x4)vbfdotq_f32((float32x4_t)(c), (bfloat16x8_t)(a), (bfloat16x8_t)(b))", "NNCC_PAIRS(4, a, b, c)", floats},
    {EX_DOT_BF16, 16, "NNCC_DOT16_BF16", AVX512_BF16, "(f32x16)_mm512_dpbf16_ps(c, (__m512bh)(a), (__m512bh)(b))",
     "NNCC_PAIRS(16, a, b, c)", floats},
};

static const char integers[] =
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

static void print_macro(FILE *out, const Macro *macro, const Expr *use)
{
    const char *operands = use->arg[2] ? "(a, b, c)" : use->arg[1] ? "(a, b)" : "(a)";
    fprintf(out, "#if %s\n#define %s%s %s\n", macro->condition, macro->name, operands, macro->intrinsic);
    if (macro->other_condition)
        fprintf(out, "#elif %s\n#define %s%s %s\n", macro->other_condition, macro->name, operands,
                macro->other_intrinsic);
    fprintf(out, "#else\n#define %s%s %s\n#endif\n", macro->name, operands, macro->portable);
}

void c_print_instructions(FILE *out, const Module *m)
{
    const Expr *uses[COUNT_OF(macros)] = {0};
    EACH (const Function, fn, m->functions)
        find_uses(&fn->body, uses);
    const char *printed = NULL; /* the rows that share a prelude follow one another */
    for (int i = 0; i < COUNT_OF(macros); i++) {
        if (!uses[i])
            continue;
        const char *prelude = macros[i].prelude ? macros[i].prelude : integers;
        fputs(prelude == printed ? "" : prelude, out);
        printed = prelude;
        print_macro(out, &macros[i], uses[i]);
    }
    fputs(printed ? "\n" : "", out);
}
