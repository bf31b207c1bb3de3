/* The fixed-point operations of the loop IR, which only targets with a FixedPointUnit are given. */
#include "backend/target/fixed_point.h"

#include "backend/llvm/integer.h"

static const char *intrinsic_name(const FixedPointUnit *unit, ExprKind kind)
{
    return kind == EX_MUL_Q31 ? unit->multiply : kind == EX_MUL_Q31_ROUND ? unit->multiply_round : unit->shift_round;
}

static LLVMValueRef on_arm(Emitter *e, const FixedPointUnit *unit, const Expr *x, const LLVMValueRef *args)
{
    bool shifts = x->kind == EX_SHR_ROUND;
    bool has_flags = shifts && unit->form == FIXED_HELIUM;
    LLVMValueRef no = llvm_integer(e, I32, 1, false);
    LLVMValueRef second = shifts ? LLVMBuildNeg(e->builder, args[1], "") : args[1];
    /* The flags say whether it saturates, rounds and is unsigned. */
    LLVMValueRef operands[] = {args[0], second, no, llvm_integer(e, I32, 1, true), no};
    LLVMTypeRef types[] = {LLVMTypeOf(args[0]), LLVMTypeOf(second)};
    return llvm_overloaded(e, intrinsic_name(unit, x->kind), types, has_flags ? 2 : 1, operands, has_flags ? 5 : 2);
}

static LLVMValueRef on_dsp(Emitter *e, const FixedPointUnit *unit, const Expr *x, const LLVMValueRef *args)
{
    bool shifts = x->kind == EX_SHR_ROUND;
    const char *constraints = !shifts ? "=r,r,r" : x->arg[1]->kind == EX_CONST ? "=r,r,i,~{cc}" : "=r,r,r,~{cc}";
    const char *text = intrinsic_name(unit, x->kind);
    LLVMTypeRef word = LLVMTypeOf(args[0]);
    LLVMTypeRef type = LLVMFunctionType(word, (LLVMTypeRef[]){word, word}, 2, false);
    LLVMValueRef code = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints), false, false,
                                         LLVMInlineAsmDialectATT, false);
    LLVMValueRef operands[] = {args[0], shifts ? args[1] : LLVMBuildAdd(e->builder, args[1], args[1], "")};
    return LLVMBuildCall2(e->builder, type, code, operands, 2, "");
}

/* A scalable vector has its lanes for each 64 bits of a register, and a register has at least 128. */
static LLVMValueRef on_riscv(Emitter *e, const FixedPointUnit *unit, const Expr *x, const LLVMValueRef *args)
{
    enum { ROUND_HALF_UP = 0, ROUND_DOWN = 2 };
    LLVMTypeRef fixed = LLVMTypeOf(args[0]);
    LLVMTypeRef scalable = LLVMScalableVectorType(llvm_type(e, I32, 1), (unsigned)x->lanes / 2);
    LLVMValueRef first = llvm_integer(e, I64, 1, 0);
    LLVMValueRef operands[] = {LLVMGetPoison(scalable), NULL, NULL,
                               llvm_integer(e, I64, 1, x->kind == EX_MUL_Q31 ? ROUND_DOWN : ROUND_HALF_UP),
                               llvm_integer(e, I64, 1, x->lanes)};
    for (int i = 0; i < 2; i++)
        operands[i + 1] = llvm_overloaded(e, "llvm.vector.insert", (LLVMTypeRef[]){scalable, fixed}, 2,
                                          (LLVMValueRef[]){LLVMGetPoison(scalable), args[i], first}, 3);
    LLVMTypeRef types[] = {scalable, scalable, LLVMTypeOf(first)};
    LLVMValueRef result = llvm_overloaded(e, intrinsic_name(unit, x->kind), types, 3, operands, COUNT_OF(operands));
    return llvm_overloaded(e, "llvm.vector.extract", (LLVMTypeRef[]){fixed, scalable}, 2,
                           (LLVMValueRef[]){result, first}, 2);
}

/* -2^(31 - shift), which fits where its negation may not. It is made as a float, by writing the exponent. */
static LLVMValueRef negative_power(Emitter *e, LLVMValueRef shift, int lanes)
{
    enum { FRACTION_BITS = 23, SIGN_AND_BIAS = 256 + 127 };
    LLVMValueRef top = LLVMBuildSub(e->builder, llvm_integer(e, I32, lanes, SIGN_AND_BIAS + 31), shift, "");
    LLVMValueRef bits = LLVMBuildShl(e->builder, top, llvm_integer(e, I32, lanes, FRACTION_BITS), "");
    LLVMValueRef real = LLVMBuildBitCast(e->builder, bits, llvm_type(e, F32, lanes), "");
    return LLVMBuildFPToSI(e->builder, real, LLVMTypeOf(shift), "");
}

static LLVMValueRef by_wide_product(Emitter *e, const Expr *x, const LLVMValueRef *args)
{
    LLVMBuilderRef b = e->builder;
    bool shifts = x->kind == EX_SHR_ROUND;
    LLVMTypeRef wide = llvm_type(e, I64, x->lanes);
    LLVMValueRef factor = shifts ? negative_power(e, args[1], x->lanes) : args[1];
    LLVMValueRef product = LLVMBuildMul(b, LLVMBuildSExt(b, args[0], wide, ""), LLVMBuildSExt(b, factor, wide, ""), "");
    LLVMValueRef half = llvm_integer(e, I64, x->lanes, x->kind == EX_MUL_Q31 ? 0 : 1 << 30);
    LLVMValueRef sum = LLVMBuildBinOp(b, shifts ? LLVMSub : LLVMAdd, half, product, "");
    return LLVMBuildTrunc(b, LLVMBuildLShr(b, sum, llvm_integer(e, I64, x->lanes, 31), ""), LLVMTypeOf(args[0]), "");
}

LLVMValueRef llvm_fixed_point(Emitter *e, const Expr *x, const LLVMValueRef *args)
{
    const FixedPointUnit *unit = find_fixed_point(e->target);
    switch (unit->form) {
    case FIXED_DSP: return on_dsp(e, unit, x, args);
    case FIXED_RVV: return on_riscv(e, unit, x, args);
    case FIXED_WIDE: return by_wide_product(e, x, args);
    default: return on_arm(e, unit, x, args);
    }
}
