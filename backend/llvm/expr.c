/* Loop IR expressions, loads and stores as LLVM instructions. */
#include "backend/llvm/integer.h"

static LLVMTypeRef scalar_type(const Emitter *e, Elem elem)
{
    switch (elem) {
    case F32: return LLVMFloatTypeInContext(e->context);
    case F64: return LLVMDoubleTypeInContext(e->context);
    case BOOL: return LLVMInt1TypeInContext(e->context);
    case POINTER: return LLVMPointerTypeInContext(e->context, 0);
    case INDEX: return LLVMIntTypeInContext(e->context, (unsigned)e->m->options.target->index_bits);
    default: return LLVMIntTypeInContext(e->context, (unsigned)elem_bits(elem));
    }
}

LLVMTypeRef llvm_type(const Emitter *e, Elem elem, int lanes)
{
    return lanes > 1 ? LLVMVectorType(scalar_type(e, elem), (unsigned)lanes) : scalar_type(e, elem);
}

LLVMValueRef llvm_constant(const Emitter *e, Elem elem, Scalar value)
{
    LLVMTypeRef type = scalar_type(e, elem);
    if (elem == POINTER)
        return LLVMConstNull(type);
    return is_float(elem) ? LLVMConstReal(type, value.f) : LLVMConstInt(type, value.u, is_signed(elem));
}

static LLVMValueRef lane_number(const Emitter *e, int lane)
{
    return llvm_constant(e, I32, (Scalar){.i = lane});
}

static LLVMValueRef as_vector(Emitter *e, LLVMValueRef x)
{
    if (LLVMGetTypeKind(LLVMTypeOf(x)) == LLVMVectorTypeKind)
        return x;
    return LLVMBuildInsertElement(e->builder, LLVMGetPoison(LLVMVectorType(LLVMTypeOf(x), 1)), x, lane_number(e, 0),
                                  "");
}

static LLVMValueRef shuffle(Emitter *e, LLVMValueRef x, LLVMValueRef y, const int *mask, int lanes)
{
    LLVMValueRef numbers[MAX_LANES];
    for (int i = 0; i < lanes; i++)
        numbers[i] = lane_number(e, mask[i]);
    x = as_vector(e, x);
    y = y ? as_vector(e, y) : LLVMConstNull(LLVMTypeOf(x));
    LLVMValueRef result = LLVMBuildShuffleVector(e->builder, x, y, LLVMConstVector(numbers, (unsigned)lanes), "");
    return lanes > 1 ? result : LLVMBuildExtractElement(e->builder, result, lane_number(e, 0), "");
}

static LLVMValueRef splat(Emitter *e, LLVMValueRef x, int lanes)
{
    return lanes > 1 ? shuffle(e, x, NULL, (int[MAX_LANES]){0}, lanes) : x;
}

/* The first lanes of x, and zeros after them. */
static LLVMValueRef resize(Emitter *e, LLVMValueRef x, int from, int to)
{
    int mask[MAX_LANES];
    for (int i = 0; i < to; i++)
        mask[i] = i < from ? i : from;
    return from == to ? x : shuffle(e, x, NULL, mask, to);
}

static int stored_bytes(const Emitter *e, Elem elem)
{
    return elem == POINTER || elem == INDEX ? e->m->options.target->index_bits / 8 : elem_size(elem);
}

/* Steps a pointer by so many elements, but for their constant term, whose bytes are added to the displacement. */
static LLVMValueRef step(Emitter *e, LLVMValueRef pointer, Elem elem, const Expr *count, int64_t *displacement)
{
    const Expr *last = count->kind == EX_ADD ? count->arg[1] : count;
    if (last->kind == EX_CONST) {
        *displacement += last->value.i * stored_bytes(e, elem);
        if (last == count)
            return pointer;
        count = count->arg[0];
    }
    return LLVMBuildGEP2(e->builder, scalar_type(e, elem), pointer, (LLVMValueRef[]){llvm_expr(e, count)}, 1, "");
}

static LLVMValueRef base_address(Emitter *e, const Expr *pointer, int64_t *displacement)
{
    if (pointer->kind != EX_OFFSET)
        return llvm_expr(e, pointer);
    return step(e, base_address(e, pointer->arg[0], displacement), U8, pointer->arg[1], displacement);
}

/* All constants are added last, so that the rows of a tile share one register. Left inside, each row's address would
 * be hoisted out of the loop into a register of its own, and the tile would run out of them. */
static LLVMValueRef element_address(Emitter *e, Elem elem, const Expr *pointer, const Expr *index)
{
    int64_t displacement = 0;
    LLVMValueRef address = step(e, base_address(e, pointer, &displacement), elem, index, &displacement);
    LLVMValueRef bytes = llvm_constant(e, INDEX, (Scalar){.i = displacement});
    return displacement ? LLVMBuildGEP2(e->builder, scalar_type(e, U8), address, &bytes, 1, "") : address;
}

/* Tensors have only the alignment of their elements. */
static LLVMValueRef aligned(const Emitter *e, LLVMValueRef access, Elem elem)
{
    LLVMSetAlignment(access, (unsigned)stored_bytes(e, elem));
    return access;
}

/* True in the first `count` lanes. */
static LLVMValueRef lane_mask(Emitter *e, const Expr *count, int lanes)
{
    LLVMValueRef numbers[MAX_LANES];
    for (int i = 0; i < lanes; i++)
        numbers[i] = lane_number(e, i);
    LLVMValueRef limit = LLVMBuildIntCast2(e->builder, llvm_expr(e, count), scalar_type(e, I32), true, "");
    return LLVMBuildICmp(e->builder, LLVMIntSLT, LLVMConstVector(numbers, (unsigned)lanes), splat(e, limit, lanes), "");
}

static LLVMValueRef masked_access(Emitter *e, const char *name, const Expr *vector, LLVMValueRef args[4])
{
    LLVMTypeRef types[] = {llvm_type(e, vector->elem, vector->lanes), scalar_type(e, POINTER)};
    LLVMValueRef fn = LLVMGetIntrinsicDeclaration(e->module, LLVMLookupIntrinsicID(name, strlen(name)), types, 2);
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(fn), fn, args, 4, "");
}

static LLVMValueRef load(Emitter *e, const Expr *x)
{
    LLVMValueRef address = element_address(e, x->elem, x->arg[0], x->arg[1]);
    if (x->arg[2])
        return masked_access(e, "llvm.masked.load", x,
                             (LLVMValueRef[]){address, lane_number(e, elem_size(x->elem)),
                                              lane_mask(e, x->arg[2], x->lanes),
                                              LLVMConstNull(llvm_type(e, x->elem, x->lanes))});
    LLVMValueRef part = aligned(e, LLVMBuildLoad2(e->builder, llvm_type(e, x->elem, x->active), address, ""), x->elem);
    return resize(e, part, x->active, x->lanes);
}

void llvm_store(Emitter *e, const Stmt *store)
{
    const Expr *x = store->value;
    if (store->end) {
        LLVMValueRef args[4] = {llvm_expr(e, x), [2] = lane_number(e, elem_size(x->elem))};
        args[1] = element_address(e, x->elem, store->pointer, store->index);
        args[3] = lane_mask(e, store->end, x->lanes);
        masked_access(e, "llvm.masked.store", x, args);
        return;
    }
    LLVMValueRef part = resize(e, llvm_expr(e, x), x->lanes, store->active);
    aligned(e, LLVMBuildStore(e->builder, part, element_address(e, x->elem, store->pointer, store->index)), x->elem);
}

LLVMValueRef llvm_intrinsic(Emitter *e, const char *name, LLVMTypeRef overload, LLVMValueRef *args, unsigned count)
{
    LLVMValueRef fn =
        LLVMGetIntrinsicDeclaration(e->module, LLVMLookupIntrinsicID(name, strlen(name)), &overload, overload != NULL);
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(fn), fn, args, count, "");
}

static LLVMValueRef call_libm(Emitter *e, const Expr *x, LLVMValueRef *args)
{
    const char *name = arena_printf(e->arena, "%s%s", x->name, x->elem == F32 ? "f" : "");
    LLVMTypeRef real = scalar_type(e, x->elem);
    unsigned count = x->arg[1] ? 2 : 1;
    LLVMTypeRef type = LLVMFunctionType(real, (LLVMTypeRef[]){real, real}, count, false);
    LLVMValueRef fn = LLVMGetNamedFunction(e->module, name);
    return LLVMBuildCall2(e->builder, type, fn ? fn : LLVMAddFunction(e->module, name, type), args, count, "");
}

/* The same value in a vector register, passed through empty assembly, which the optimiser cannot look into. */
static LLVMValueRef opaque(Emitter *e, LLVMValueRef value, const char *constraints)
{
    LLVMTypeRef vector = LLVMTypeOf(value);
    LLVMTypeRef type = LLVMFunctionType(vector, &vector, 1, false);
    LLVMValueRef nothing =
        LLVMGetInlineAsm(type, "", 0, constraints, strlen(constraints), false, false, LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(e->builder, type, nothing, &value, 1, "");
}

/* With AVX-512, LLVM makes bytes of bools by a masked load of constant ones. While every mask is empty, that page is
 * never mapped, and each load costs a microcode assist: IsNaN of clean data took five times as long. */
static LLVMValueRef choose(Emitter *e, const Expr *x, LLVMValueRef *args)
{
    enum { XMM_BYTES = 16 };
    bool is_masked_load = x->elem == U8 && x->lanes == XMM_BYTES && x->arg[1]->kind == EX_CONST &&
                          x->arg[2]->kind == EX_CONST && target_has(e->target, "avx512bw");
    return LLVMBuildSelect(e->builder, args[0], is_masked_load ? opaque(e, args[1], "=x,0") : args[1], args[2], "");
}

/* Keeps LLVM from looking at how a float vector is made or used, on Helium, where two of its patterns are wrong:
 *   - It turns `0 > x` round into `x < 0`, which the instruction takes to be true for a NaN. Likewise for any scalar.
 *   - It merges a conversion with a product by 2^n, and may then encode a register where n should be. */
static LLVMValueRef hide_from_helium(Emitter *e, const Expr *x, LLVMValueRef value)
{
    enum { LANES = 4 };
    if (x->elem != F32 || x->lanes == 1 || !target_has(e->m->options.target, "mve.fp"))
        return value;
    assert(x->lanes <= LANES); /* takes_double_vectors says no */
    return resize(e, opaque(e, resize(e, value, x->lanes, LANES), "=w,0"), LANES, x->lanes);
}

static LLVMValueRef convert(Emitter *e, const Expr *x, LLVMValueRef value)
{
    Elem from = x->arg[0]->elem;
    LLVMTypeRef to = llvm_type(e, x->elem, x->lanes);
    LLVMOpcode opcode = LLVMGetCastOpcode(value, is_signed(from), to, is_signed(x->elem));
    return hide_from_helium(e, x, LLVMBuildCast(e->builder, opcode, hide_from_helium(e, x->arg[0], value), to, ""));
}

static LLVMValueRef compare(Emitter *e, const Expr *x, LLVMValueRef *args)
{
    static const LLVMRealPredicate real[] = {LLVMRealOEQ, LLVMRealUNE, LLVMRealOLT, LLVMRealOLE};
    static const LLVMIntPredicate with_sign[] = {LLVMIntEQ, LLVMIntNE, LLVMIntSLT, LLVMIntSLE};
    static const LLVMIntPredicate without[] = {LLVMIntEQ, LLVMIntNE, LLVMIntULT, LLVMIntULE};
    Elem elem = x->arg[0]->elem;
    int which = (int)x->kind - EX_EQ;
    if (is_float(elem))
        return LLVMBuildFCmp(e->builder, real[which], args[0], hide_from_helium(e, x->arg[1], args[1]), "");
    return LLVMBuildICmp(e->builder, (is_signed(elem) ? with_sign : without)[which], args[0], args[1], "");
}

static LLVMValueRef arithmetic(Emitter *e, const Expr *x, LLVMValueRef *args)
{
    static const struct {
        LLVMOpcode real, with_sign, without;
    } opcodes[] = {
        [EX_ADD] = {LLVMFAdd, LLVMAdd, LLVMAdd},   [EX_SUB] = {LLVMFSub, LLVMSub, LLVMSub},
        [EX_MUL] = {LLVMFMul, LLVMMul, LLVMMul},   [EX_DIV] = {LLVMFDiv, LLVMSDiv, LLVMUDiv},
        [EX_REM] = {LLVMFRem, LLVMSRem, LLVMURem}, [EX_AND] = {LLVMAnd, LLVMAnd, LLVMAnd},
        [EX_OR] = {LLVMOr, LLVMOr, LLVMOr},        [EX_XOR] = {LLVMXor, LLVMXor, LLVMXor},
        [EX_SHL] = {LLVMShl, LLVMShl, LLVMShl},    [EX_SHR] = {LLVMAShr, LLVMAShr, LLVMLShr},
    };
    if (x->elem == INDEX && (x->kind == EX_ADD || x->kind == EX_MUL))
        return (x->kind == EX_ADD ? LLVMBuildNSWAdd : LLVMBuildNSWMul)(e->builder, args[0], args[1], "");
    bool has_sign = is_signed(x->elem) && !(x->elem == INDEX && (x->kind == EX_DIV || x->kind == EX_REM));
    LLVMOpcode integer = has_sign ? opcodes[x->kind].with_sign : opcodes[x->kind].without;
    return LLVMBuildBinOp(e->builder, is_float(x->elem) ? opcodes[x->kind].real : integer, args[0], args[1], "");
}

LLVMValueRef llvm_expr(Emitter *e, const Expr *x)
{
    LLVMTypeRef type = llvm_type(e, x->elem, x->lanes);
    LLVMValueRef args[3] = {0};
    for (int i = 0; x->kind != EX_LOAD && i < COUNT_OF(args) && x->arg[i]; i++)
        args[i] = llvm_expr(e, x->arg[i]);
    switch (x->kind) {
    case EX_CONST: return splat(e, llvm_constant(e, x->elem, x->value), x->lanes);
    case EX_VAR: return x->is_mutable ? LLVMBuildLoad2(e->builder, type, e->vars[x->id], "") : e->vars[x->id];
    case EX_SYMBOL: return LLVMGetNamedGlobal(e->module, x->name);
    case EX_OFFSET: return LLVMBuildGEP2(e->builder, scalar_type(e, U8), args[0], &args[1], 1, "");
    case EX_LOAD: return load(e, x);
    case EX_EQ:
    case EX_NE:
    case EX_LT:
    case EX_LE: return compare(e, x, args);
    case EX_SELECT: return choose(e, x, args);
    case EX_ANY: return llvm_intrinsic(e, "llvm.vector.reduce.or", LLVMTypeOf(args[0]), args, 1);
    case EX_FMA: return llvm_intrinsic(e, "llvm.fmuladd", type, args, 3);
    case EX_DOT_I16:
    case EX_DOT_I8:
    case EX_DOT_U8:
    case EX_DOT_HALVES:
    case EX_DOT_ACROSS:
    case EX_DOT_MATRIX: return llvm_dot(e, x, args);
    case EX_WIDEN_I8: return llvm_widen(e, x, args[0]);
    case EX_MUL_Q31:
    case EX_MUL_Q31_ROUND:
    case EX_SHR_ROUND: return llvm_fixed_point(e, x, args);
    case EX_WIDEN_F16:
    case EX_NARROW_F16:
    case EX_NARROW_BF16:
    case EX_DOT_BF16: return llvm_16_bit_float(e, x, args);
    case EX_SQRT: return llvm_intrinsic(e, "llvm.sqrt", type, args, 1);
    case EX_LIBM: return call_libm(e, x, args);
    case EX_CONVERT: return convert(e, x, args[0]);
    case EX_BITCAST: return LLVMBuildBitCast(e->builder, args[0], type, "");
    case EX_SPLAT: return splat(e, args[0], x->lanes);
    case EX_SHUFFLE: return shuffle(e, args[0], args[1], x->mask, x->lanes);
    default: return arithmetic(e, x, args);
    }
}
