/* An integer dot product as the target's instruction for it, or else as shifts and multiplications. */
#include "backend/llvm/dot.h"

#include "backend/target/dot.h"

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
    const DotInstruction *row = find_dot(e->m->options.target, x->kind, x->lanes);
    if (!row)
        return expand(e, x, args);
    LLVMValueRef a = args[0];
    LLVMValueRef b = args[1];
    if (row->form == DOT_WITHOUT_SUM || row->form == DOT_OVERLOADED) {
        Elem factor = dot_factor(x->kind, 0);
        LLVMTypeRef factors = llvm_type(e, factor, x->lanes * 4 / elem_size(factor));
        a = LLVMBuildBitCast(e->builder, a, factors, "");
        b = LLVMBuildBitCast(e->builder, b, factors, "");
    }
    switch (row->form) {
    case DOT_WITHOUT_SUM:
        return LLVMBuildAdd(e->builder, args[2], llvm_intrinsic(e, row->intrinsic, NULL, (LLVMValueRef[]){a, b}, 2),
                            "");
    case DOT_SUM_FIRST: return llvm_intrinsic(e, row->intrinsic, NULL, (LLVMValueRef[]){args[2], a, b}, 3);
    case DOT_OVERLOADED: return call_overloaded(e, row->intrinsic, (LLVMValueRef[]){args[2], a, b});
    case DOT_SUM_LAST: return llvm_intrinsic(e, row->intrinsic, NULL, (LLVMValueRef[]){a, b, args[2]}, 3);
    default: return in_halves(e, row->intrinsic, args);
    }
}
