/* An integer dot product as the target's instruction for it, or else as shifts and multiplications. */
#include "backend/target/dot.h"

#include "backend/llvm/integer.h"

LLVMValueRef llvm_integer(Emitter *e, Elem elem, int lanes, int64_t value)
{
    return llvm_expr(e, &(Expr){.kind = EX_CONST, .elem = elem, .lanes = lanes, .value = {.i = value}});
}

LLVMValueRef llvm_overloaded(Emitter *e, const char *name, LLVMTypeRef *types, int type_count, LLVMValueRef *args,
                             int count)
{
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    LLVMValueRef fn = LLVMGetIntrinsicDeclaration(e->module, id, types, (size_t)type_count);
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(fn), fn, args, (unsigned)count, "");
}

static LLVMValueRef shifted(Emitter *e, LLVMOpcode opcode, LLVMValueRef words, int lanes, int bits)
{
    return LLVMBuildBinOp(e->builder, opcode, words, llvm_integer(e, I32, lanes, bits), "");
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

/* Only Arm's DSP extension is given this operation. Its instruction rotates the word first. */
LLVMValueRef llvm_widen(Emitter *e, const Expr *x, LLVMValueRef word)
{
    LLVMValueRef parts[] = {word, word, llvm_integer(e, I32, 1, 8 * x->arg[1]->value.i)};
    LLVMValueRef rotated = llvm_intrinsic(e, "llvm.fshr", LLVMTypeOf(word), parts, 3);
    return llvm_intrinsic(e, "llvm.arm.sxtb16", NULL, &rotated, 1);
}

static LLVMValueRef as_factors(Emitter *e, const Expr *x, LLVMValueRef words)
{
    Elem factor = dot_factor(x->kind, 0);
    return LLVMBuildBitCast(e->builder, words, llvm_type(e, factor, x->arg[0]->lanes * 4 / elem_size(factor)), "");
}

/* The even or the odd bytes of each word, as a word of two I16. */
static LLVMValueRef widen_bytes(Emitter *e, const Expr *x, const LLVMValueRef *args, int operand, bool odd)
{
    LLVMValueRef pairs = LLVMBuildBitCast(e->builder, args[operand], llvm_type(e, I16, 2 * x->lanes), "");
    LLVMValueRef eight = llvm_integer(e, I16, 2 * x->lanes, 8);
    pairs = odd ? pairs : LLVMBuildShl(e->builder, pairs, eight, "");
    pairs = LLVMBuildBinOp(e->builder, is_signed(dot_factor(x->kind, operand)) ? LLVMAShr : LLVMLShr, pairs, eight, "");
    return LLVMBuildBitCast(e->builder, pairs, LLVMTypeOf(args[operand]), "");
}

static LLVMValueRef as_two_pairs(Emitter *e, const Expr *x, const LLVMValueRef *args)
{
    Expr on_pairs = *x;
    on_pairs.kind = EX_DOT_I16;
    LLVMValueRef sum = args[2];
    for (int odd = 0; odd < 2; odd++)
        sum = llvm_dot(e, &on_pairs,
                       (LLVMValueRef[]){widen_bytes(e, x, args, 0, odd), widen_bytes(e, x, args, 1, odd), sum});
    return sum;
}

LLVMValueRef llvm_dot(Emitter *e, const Expr *x, const LLVMValueRef *args)
{
    const DotInstruction *row = find_dot(e->target, x->kind, x->arg[0]->lanes);
    if (!row && (x->kind == EX_DOT_U8 || x->kind == EX_DOT_I8) && find_dot(e->target, EX_DOT_I16, x->lanes))
        return as_two_pairs(e, x, args);
    if (!row)
        return expand(e, x, args);
    bool takes_words = row->form == DOT_SUM_FIRST || row->form == DOT_SUM_LAST;
    LLVMValueRef a = takes_words ? args[0] : as_factors(e, x, args[0]);
    LLVMValueRef b = takes_words ? args[1] : as_factors(e, x, args[1]);
    LLVMValueRef c = args[2];
    LLVMValueRef no = llvm_integer(e, I32, 1, false);
    LLVMTypeRef types[] = {LLVMTypeOf(c), LLVMTypeOf(a)};
    const char *name = row->intrinsic;
    switch (row->form) {
    case DOT_IN_HALVES:
        a = llvm_intrinsic(e, name, NULL, (LLVMValueRef[]){a, b}, 2);
        c = LLVMBuildAdd(e->builder, LLVMBuildBitCast(e->builder, c, LLVMTypeOf(a), ""), a, "");
        return LLVMBuildBitCast(e->builder, c, types[0], "");
    case DOT_WITHOUT_SUM:
        return LLVMBuildAdd(e->builder, c, llvm_intrinsic(e, name, NULL, (LLVMValueRef[]){a, b}, 2), "");
    case DOT_SUM_FIRST: return llvm_intrinsic(e, name, NULL, (LLVMValueRef[]){c, a, b}, 3);
    case DOT_SUM_LAST: return llvm_intrinsic(e, name, NULL, (LLVMValueRef[]){a, b, c}, 3);
    case DOT_OVERLOADED: return llvm_overloaded(e, name, types, 2, (LLVMValueRef[]){c, a, b}, 3);
    default: return llvm_intrinsic(e, name, LLVMTypeOf(a), (LLVMValueRef[]){no, no, no, c, a, b}, 6);
    }
}
