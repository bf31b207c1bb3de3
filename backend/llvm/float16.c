/* The loop IR's operations on float16 and bfloat16, whose values it holds as integers. */
#include "backend/llvm/integer.h"
#include "backend/target/dot.h"

static LLVMTypeRef halves(const Emitter *e, Elem elem, int lanes)
{
    LLVMTypeRef one = elem == F16 ? LLVMHalfTypeInContext(e->context) : LLVMBFloatTypeInContext(e->context);
    return LLVMVectorType(one, (unsigned)lanes);
}

static LLVMValueRef as_halves(Emitter *e, Elem elem, int lanes, LLVMValueRef bits)
{
    return LLVMBuildBitCast(e->builder, bits, halves(e, elem, lanes), "");
}

static LLVMValueRef half_of(Emitter *e, LLVMValueRef vector, int lanes, int which)
{
    LLVMValueRef numbers[MAX_LANES];
    for (int i = 0; i < lanes / 2; i++)
        numbers[i] = llvm_integer(e, I32, 1, which * lanes / 2 + i);
    return LLVMBuildShuffleVector(e->builder, vector, vector, LLVMConstVector(numbers, (unsigned)lanes / 2), "");
}

/* AVX-512's instructions for bfloat16 are called by name. LLVM 19 would not find the one that rounds two vectors. */
static LLVMValueRef narrow(Emitter *e, Elem elem, int lanes, LLVMValueRef x)
{
    if (elem != BF16 || e->target->arch == ARCH_AARCH64)
        return LLVMBuildFPTrunc(e->builder, x, halves(e, elem, lanes), "");
    if (lanes == e->target->lanes)
        return llvm_intrinsic(e, "llvm.x86.avx512bf16.cvtneps2bf16.512", NULL, &x, 1);
    LLVMValueRef parts[] = {half_of(e, x, lanes, 1), half_of(e, x, lanes, 0)};
    return llvm_intrinsic(e, "llvm.x86.avx512bf16.cvtne2ps2bf16.512", NULL, parts, 2);
}

/* For the older processors of a list, which share the packed weights of one that has the instruction. */
static LLVMValueRef expand_dot(Emitter *e, int lanes, const LLVMValueRef *args)
{
    LLVMTypeRef floats = llvm_type(e, F32, lanes);
    LLVMValueRef terms[3] = {[2] = args[2]};
    for (int is_low = 0; is_low < 2; is_low++) {
        for (int i = 0; i < 2; i++) {
            LLVMValueRef bits = is_low ? LLVMBuildShl(e->builder, args[i], llvm_integer(e, I32, lanes, 16), "")
                                       : LLVMBuildAnd(e->builder, args[i], llvm_integer(e, I32, lanes, -0x10000), "");
            terms[i] = LLVMBuildBitCast(e->builder, bits, floats, "");
        }
        terms[2] = llvm_intrinsic(e, "llvm.fmuladd", floats, terms, 3);
    }
    return terms[2];
}

static LLVMValueRef dot(Emitter *e, int lanes, const LLVMValueRef *args)
{
    const DotInstruction *row = find_dot(e->target, EX_DOT_BF16, lanes);
    if (!row)
        return expand_dot(e, lanes, args);
    LLVMValueRef in[] = {args[2], as_halves(e, BF16, 2 * lanes, args[0]), as_halves(e, BF16, 2 * lanes, args[1])};
    if (row->form == DOT_OVERLOADED)
        return llvm_overloaded(e, row->intrinsic, (LLVMTypeRef[]){LLVMTypeOf(in[0]), LLVMTypeOf(in[1])}, 2, in, 3);
    return llvm_intrinsic(e, row->intrinsic, NULL, in, 3);
}

LLVMValueRef llvm_16_bit_float(Emitter *e, const Expr *x, const LLVMValueRef *args)
{
    LLVMTypeRef type = llvm_type(e, x->elem, x->lanes);
    if (x->kind == EX_DOT_BF16)
        return dot(e, x->lanes, args);
    if (x->kind == EX_WIDEN_F16)
        return LLVMBuildFPExt(e->builder, as_halves(e, F16, x->lanes, args[0]), type, "");
    return LLVMBuildBitCast(e->builder, narrow(e, x->kind == EX_NARROW_F16 ? F16 : BF16, x->lanes, args[0]), type, "");
}
