/* Loop IR functions and statements as LLVM's. Mutable variables are stack slots, which LLVM turns into registers. */
#include "backend/llvm/internal.h"

enum { UNWIND_AT_ANY_INSTRUCTION = 2 }; /* uwtable(async) */

static void add_attribute(const Emitter *e, LLVMValueRef fn, const char *name, uint64_t value)
{
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddAttributeAtIndex(fn, LLVMAttributeFunctionIndex, LLVMCreateEnumAttribute(e->context, kind, value));
}

static LLVMBasicBlockRef new_block(const Emitter *e)
{
    return LLVMAppendBasicBlockInContext(e->context, e->function, "");
}

void llvm_begin_function(Emitter *e, const char *name, LLVMTypeRef type, bool is_exported, const Target *target)
{
    e->function = LLVMAddFunction(e->module, name, type);
    e->target = target;
    LLVMSetLinkage(e->function, is_exported ? LLVMExternalLinkage : LLVMInternalLinkage);
    /* Backtraces, profilers and an exception from a user's pool all unwind through the model. */
    if (target_is_hosted(target))
        add_attribute(e, e->function, "uwtable", UNWIND_AT_ANY_INSTRUCTION);
    else
        add_attribute(e, e->function, "nounwind", 0);
    add_attribute(e, e->function, "noinline", 0);
    if (e->m->options.small)
        add_attribute(e, e->function, "optsize", 0);
    LLVMAddTargetDependentFunctionAttr(e->function, "target-cpu", target->cpu);
    LLVMAddTargetDependentFunctionAttr(e->function, "target-features", target->features);

    LLVMBasicBlockRef slots = new_block(e);
    LLVMBasicBlockRef first = new_block(e);
    LLVMPositionBuilderAtEnd(e->entry, slots);
    LLVMPositionBuilderBefore(e->entry, LLVMBuildBr(e->entry, first));
    LLVMPositionBuilderAtEnd(e->builder, first);
}

static LLVMValueRef call(Emitter *e, const Function *callee, LLVMValueRef *args)
{
    LLVMValueRef fn = LLVMGetNamedFunction(e->module, callee->name);
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(fn), fn, args, (unsigned)callee->params.len, "");
}

static LLVMValueRef *arguments(Emitter *e, const Stmt *s)
{
    LLVMValueRef *args = NEW_ARRAY(e->arena, LLVMValueRef, s->callee->params.len);
    for (int i = 0; i < s->args.len; i++)
        args[i] = llvm_expr(e, s->args.at[i]);
    return args;
}

static LLVMValueRef number(const Emitter *e, Elem elem, int64_t value)
{
    return llvm_constant(e, elem, (Scalar){.i = value});
}

static LLVMValueRef context_slot(Emitter *e, LLVMValueRef context, int i)
{
    return LLVMBuildGEP2(e->builder, llvm_type(e, POINTER, 1), context, (LLVMValueRef[]){number(e, INDEX, i)}, 1, "");
}

/* void thunk(void *context, int index): the context is an array of the task's pointers and sizes. */
static LLVMValueRef make_thunk(const Emitter *outer, const Stmt *dispatch)
{
    Emitter e = *outer;
    e.builder = LLVMCreateBuilderInContext(e.context);
    e.entry = LLVMCreateBuilderInContext(e.context);
    LLVMTypeRef params[] = {llvm_type(&e, POINTER, 1), llvm_type(&e, I32, 1)};
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(e.context), params, 2, false);
    llvm_begin_function(&e, arena_printf(e.arena, "%s_thunk", dispatch->callee->name), type, false, outer->target);

    int count = dispatch->args.len;
    LLVMValueRef *args = NEW_ARRAY(e.arena, LLVMValueRef, count + 2);
    for (int i = 0; i < count; i++)
        args[i] = LLVMBuildLoad2(e.builder, llvm_type(&e, dispatch->args.at[i]->elem, 1),
                                 context_slot(&e, LLVMGetParam(e.function, 0), i), "");
    args[count] = LLVMBuildIntCast2(e.builder, LLVMGetParam(e.function, 1), llvm_type(&e, INDEX, 1), true, "");
    args[count + 1] = number(&e, INDEX, dispatch->tasks);
    call(&e, dispatch->callee, args);
    LLVMBuildRetVoid(e.builder);
    LLVMDisposeBuilder(e.builder);
    LLVMDisposeBuilder(e.entry);
    return e.function;
}

/* Calls the function whose address is the first member of the struct at args[0]. It returns nothing. */
static void call_first_member(Emitter *e, LLVMValueRef *args, int count)
{
    LLVMTypeRef *params = NEW_ARRAY(e->arena, LLVMTypeRef, count);
    for (int i = 0; i < count; i++)
        params[i] = LLVMTypeOf(args[i]);
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(e->context), params, (unsigned)count, false);
    LLVMBuildCall2(e->builder, type, LLVMBuildLoad2(e->builder, params[0], args[0], ""), args, (unsigned)count, "");
}

static void emit_hook(Emitter *e, const Stmt *s)
{
    LLVMValueRef hook = llvm_expr(e, s->pointer);
    call_first_member(e, (LLVMValueRef[]){hook, llvm_expr(e, s->value)}, 2);
}

static void emit_dispatch(Emitter *e, const Stmt *s)
{
    LLVMTypeRef pointer = llvm_type(e, POINTER, 1);
    LLVMValueRef *args = arguments(e, s);
    LLVMValueRef pool = llvm_expr(e, s->pointer);
    LLVMBasicBlockRef alone = new_block(e);
    LLVMBasicBlockRef shared = new_block(e);
    LLVMBasicBlockRef after = new_block(e);
    LLVMBuildCondBr(e->builder, LLVMBuildIsNull(e->builder, pool, ""), alone, shared);

    LLVMPositionBuilderAtEnd(e->builder, alone);
    args[s->args.len] = number(e, INDEX, 0);
    args[s->args.len + 1] = number(e, INDEX, 1);
    call(e, s->callee, args);
    LLVMBuildBr(e->builder, after);

    LLVMPositionBuilderAtEnd(e->builder, shared);
    LLVMValueRef context = LLVMBuildAlloca(e->entry, LLVMArrayType2(pointer, (uint64_t)s->args.len), "context");
    for (int i = 0; i < s->args.len; i++)
        LLVMBuildStore(e->builder, args[i], context_slot(e, context, i));
    call_first_member(e, (LLVMValueRef[]){pool, make_thunk(e, s), context, number(e, I32, s->tasks)}, 4);
    LLVMBuildBr(e->builder, after);
    LLVMPositionBuilderAtEnd(e->builder, after);
}

static void emit_block(Emitter *e, const Block *block);

static void emit_for(Emitter *e, const Stmt *s)
{
    LLVMValueRef begin = llvm_expr(e, s->begin);
    LLVMValueRef end = llvm_expr(e, s->end);
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef body = new_block(e);
    LLVMBasicBlockRef after = new_block(e);
    LLVMBuildCondBr(e->builder, LLVMBuildICmp(e->builder, LLVMIntSLT, begin, end, ""), body, after);

    LLVMPositionBuilderAtEnd(e->builder, body);
    LLVMValueRef counter = LLVMBuildPhi(e->builder, LLVMTypeOf(begin), s->var->name);
    e->vars[s->var->id] = counter;
    emit_block(e, &s->body);
    LLVMValueRef next = LLVMBuildNSWAdd(e->builder, counter, number(e, INDEX, 1), "");
    LLVMAddIncoming(counter, (LLVMValueRef[]){begin, next},
                    (LLVMBasicBlockRef[]){before, LLVMGetInsertBlock(e->builder)}, 2);
    LLVMBuildCondBr(e->builder, LLVMBuildICmp(e->builder, LLVMIntSLT, next, end, ""), body, after);
    LLVMPositionBuilderAtEnd(e->builder, after);
}

/* An if, or a while: one whose first branch goes back to the test. */
static void emit_branch(Emitter *e, const Stmt *s)
{
    LLVMBasicBlockRef test = new_block(e);
    LLVMBasicBlockRef yes = new_block(e);
    LLVMBasicBlockRef no = new_block(e);
    LLVMBasicBlockRef after = new_block(e);
    LLVMBuildBr(e->builder, test);
    LLVMPositionBuilderAtEnd(e->builder, test);
    LLVMBuildCondBr(e->builder, llvm_expr(e, s->value), yes, no);
    LLVMPositionBuilderAtEnd(e->builder, yes);
    emit_block(e, &s->body);
    LLVMBuildBr(e->builder, s->kind == ST_WHILE ? test : after);
    LLVMPositionBuilderAtEnd(e->builder, no);
    emit_block(e, &s->otherwise);
    LLVMBuildBr(e->builder, after);
    LLVMPositionBuilderAtEnd(e->builder, after);
}

static void emit_assignment(Emitter *e, const Stmt *s)
{
    LLVMValueRef value = llvm_expr(e, s->value);
    LLVMValueRef *var = &e->vars[s->var->id];
    if (s->kind == ST_LET)
        *var = s->var->is_mutable ? LLVMBuildAlloca(e->entry, LLVMTypeOf(value), s->var->name) : value;
    if (s->var->is_mutable)
        LLVMBuildStore(e->builder, value, *var);
}

static void emit_prefetch(Emitter *e, const Stmt *s)
{
    /* For reading, into the first cache, as data. */
    LLVMValueRef args[] = {llvm_expr(e, s->pointer), number(e, I32, 0), number(e, I32, 3), number(e, I32, 1)};
    llvm_intrinsic(e, "llvm.prefetch", LLVMTypeOf(args[0]), args, 4);
}

static void emit_statement(Emitter *e, const Stmt *s)
{
    LLVMValueRef value = NULL;
    switch (s->kind) {
    case ST_LET:
    case ST_SET: emit_assignment(e, s); break;
    case ST_STORE: llvm_store(e, s); break;
    case ST_COPY:
        value = llvm_expr(e, s->pointer);
        LLVMBuildMemCpy(e->builder, value, 1, llvm_expr(e, s->source), 1, llvm_expr(e, s->value));
        break;
    case ST_PREFETCH: emit_prefetch(e, s); break;
    case ST_FOR: emit_for(e, s); break;
    case ST_PARALLEL: UNREACHABLE();
    case ST_WHILE:
    case ST_IF: emit_branch(e, s); break;
    case ST_CALL:
        value = call(e, s->callee, arguments(e, s));
        if (s->var)
            e->vars[s->var->id] = value;
        break;
    case ST_DISPATCH: emit_dispatch(e, s); break;
    case ST_HOOK: emit_hook(e, s); break;
    case ST_RETURN:
        LLVMBuildRet(e->builder, llvm_expr(e, s->value));
        LLVMPositionBuilderAtEnd(e->builder, new_block(e));
        break;
    }
}

static void emit_block(Emitter *e, const Block *block)
{
    EACH (const Stmt, s, *block)
        emit_statement(e, s);
}

void llvm_function(Emitter *e, const Function *fn)
{
    LLVMTypeRef *params = NEW_ARRAY(e->arena, LLVMTypeRef, fn->params.len);
    for (int i = 0; i < fn->params.len; i++)
        params[i] = llvm_type(e, fn->params.at[i]->elem, 1);
    LLVMTypeRef result = fn->returns_status ? llvm_type(e, I32, 1) : LLVMVoidTypeInContext(e->context);
    result = fn->returns_number ? llvm_type(e, I64, 1) : result;
    llvm_begin_function(e, fn->name, LLVMFunctionType(result, params, (unsigned)fn->params.len, false), fn->is_exported,
                        target_variant(e->m->options.target, fn->variant));

    e->vars = NEW_ARRAY(e->arena, LLVMValueRef, fn->vars.len);
    for (int i = 0; i < fn->params.len; i++)
        e->vars[fn->params.at[i]->id] = LLVMGetParam(e->function, (unsigned)i);
    emit_block(e, &fn->body);
    if (fn->returns_status)
        LLVMBuildRet(e->builder, number(e, I32, STATUS_OK));
    else if (fn->returns_number)
        LLVMBuildUnreachable(e->builder);
    else
        LLVMBuildRetVoid(e->builder);
}
