/* An integer dot product as the target's instruction for it, or else as shifts and multiplications. */
#include "backend/llvm/dot.h"

typedef struct Instruction {
    ExprKind kind;
    int lanes;
    const char *feature, *intrinsic;
    enum {
        WITHOUT_SUM, /* f(a, b), on vectors of the factors */
        SUM_FIRST,   /* f(c, a, b), on words */
        OVERLOADED,  /* f(c, a, b), on vectors of the factors */
        SUM_LAST,    /* f(a, b, c), on words */
        IN_HALVES,   /* likewise, for the even bytes and then the odd, widened to I16 */
    } form;
} Instruction;

/* The first row that fits is taken. */
static const Instruction instructions[] = {
    {EX_DOT_I16, 16, "avx512vnni", "llvm.x86.avx512.vpdpwssd.512", SUM_FIRST},
    {EX_DOT_I16, 16, "avx512bw", "llvm.x86.avx512.pmaddw.d.512", WITHOUT_SUM},
    {EX_DOT_I16, 8, "avxvnni", "llvm.x86.avx512.vpdpwssd.256", SUM_FIRST},
    {EX_DOT_I16, 8, "avx2", "llvm.x86.avx2.pmadd.wd", WITHOUT_SUM},
    {EX_DOT_I16, 4, "sse2", "llvm.x86.sse2.pmadd.wd", WITHOUT_SUM},
    {EX_DOT_I16, 4, "simd128", "llvm.wasm.dot", WITHOUT_SUM},
    {EX_DOT_I16, 1, "dsp", "llvm.arm.smlad", SUM_LAST},
    {EX_DOT_U8, 16, "avx512vnni", "llvm.x86.avx512.vpdpbusd.512", SUM_FIRST},
    {EX_DOT_U8, 8, "avxvnni", "llvm.x86.avx512.vpdpbusd.256", SUM_FIRST},
    {EX_DOT_I8, 4, "dotprod", "llvm.aarch64.neon.sdot", OVERLOADED},
    {EX_DOT_I8, 4, "dotprod", "llvm.arm.neon.sdot", OVERLOADED},
    {EX_DOT_I8, 1, "dsp", "llvm.arm.smlad", IN_HALVES},
};

static const Instruction *find_instruction(const Target *target, const Expr *x)
{
    const char *foreign = target->arch == ARCH_AARCH64 ? ".arm." : ".aarch64."; /* the two share feature names */
    for (const Instruction *row = instructions; row < instructions + COUNT_OF(instructions); row++)
        if (row->kind == x->kind && row->lanes == x->lanes && target_has(target, row->feature) &&
            !strstr(row->intrinsic, foreign))
            return row;
    return NULL;
}

static LLVMValueRef shifted(Emitter *e, LLVMOpcode opcode, LLVMValueRef words, int lanes, int bits)
{
    Expr amount = {.kind = EX_CONST, .elem = I32, .lanes = lanes, .value = {.i = bits}};
    return LLVMBuildBinOp(e->builder, opcode, words, llvm_expr(e, &amount), "");
}

static LLVMValueRef expand(Emitter *e, const Expr *x, const LLVMValueRef *args)
{
    int bits = elem_bits(dot_factor(x->kind, 0));
    LLVMValueRef sum = args[2];
    for (int above = 0; above < 32; above += bits) {
        LLVMValueRef factors[2];
        for (int i = 0; i < 2; i++) {
            LLVMValueRef top = shifted(e, LLVMShl, args[i], x->lanes, above);
            factors[i] = shifted(e, is_signed(dot_factor(x->kind, i)) ? LLVMAShr : LLVMLShr, top, x->lanes, 32 - bits);
        }
        sum = LLVMBuildAdd(e->builder, sum, LLVMBuildMul(e->builder, factors[0], factors[1], ""), "");
    }
    return sum;
}

static LLVMValueRef in_halves(Emitter *e, const char *intrinsic, const LLVMValueRef *args)
{
    LLVMValueRef sum = args[2];
    for (int rotation = 0; rotation <= 8; rotation += 8) {
        LLVMValueRef operands[] = {NULL, NULL, sum};
        for (int i = 0; i < 2; i++) {
            LLVMValueRef parts[] = {args[i], args[i], llvm_constant(e, I32, (Scalar){.i = rotation})};
            LLVMValueRef rotated = llvm_intrinsic(e, "llvm.fshr", llvm_type(e, I32, 1), parts, 3);
            operands[i] = llvm_intrinsic(e, "llvm.arm.sxtb16", NULL, &rotated, 1);
        }
        sum = llvm_intrinsic(e, intrinsic, NULL, operands, 3);
    }
    return sum;
}

static LLVMValueRef call_overloaded(Emitter *e, const char *name, LLVMValueRef *args)
{
    LLVMTypeRef types[] = {LLVMTypeOf(args[0]), LLVMTypeOf(args[1])};
    LLVMValueRef fn = LLVMGetIntrinsicDeclaration(e->module, LLVMLookupIntrinsicID(name, strlen(name)), types, 2);
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(fn), fn, args, 3, "");
}

LLVMValueRef llvm_dot(Emitter *e, const Expr *x, const LLVMValueRef *args)
{
    const Instruction *row = find_instruction(e->m->options.target, x);
    if (!row)
        return expand(e, x, args);
    LLVMValueRef a = args[0];
    LLVMValueRef b = args[1];
    if (row->form == WITHOUT_SUM || row->form == OVERLOADED) {
        Elem factor = dot_factor(x->kind, 0);
        LLVMTypeRef factors = llvm_type(e, factor, x->lanes * 4 / elem_size(factor));
        a = LLVMBuildBitCast(e->builder, a, factors, "");
        b = LLVMBuildBitCast(e->builder, b, factors, "");
    }
    switch (row->form) {
    case WITHOUT_SUM:
        return LLVMBuildAdd(e->builder, args[2], llvm_intrinsic(e, row->intrinsic, NULL, (LLVMValueRef[]){a, b}, 2),
                            "");
    case SUM_FIRST: return llvm_intrinsic(e, row->intrinsic, NULL, (LLVMValueRef[]){args[2], a, b}, 3);
    case OVERLOADED: return call_overloaded(e, row->intrinsic, (LLVMValueRef[]){args[2], a, b});
    case SUM_LAST: return llvm_intrinsic(e, row->intrinsic, NULL, (LLVMValueRef[]){a, b, args[2]}, 3);
    default: return in_halves(e, row->intrinsic, args);
    }
}
