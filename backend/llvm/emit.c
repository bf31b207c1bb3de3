/* Translates a module, optimises it and writes it out. */
#include <llvm-c/Analysis.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include "backend/llvm/internal.h"

/* The generators have done the unrolling and vectorising, so what is left is cleaning up and hoisting. */
static const char pipeline[] = "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
                               "loop-mssa(licm),early-cse,instcombine<no-verify-fixpoint>,adce,simplifycfg)";

static LLVMValueRef add_constant(Emitter *e, const char *name, LLVMValueRef value, bool is_exported)
{
    LLVMValueRef global = LLVMAddGlobal(e->module, LLVMTypeOf(value), name);
    LLVMSetInitializer(global, value);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, is_exported ? LLVMExternalLinkage : LLVMInternalLinkage);
    return global;
}

static LLVMValueRef field_value(Emitter *e, const Field *field)
{
    if (field->kind == FIELD_NUMBER || !field->text)
        return llvm_constant(e, field->elem, field->number);
    if (field->kind == FIELD_STRING)
        return add_constant(e, "text", LLVMConstStringInContext2(e->context, field->text, strlen(field->text), false),
                            false);
    LLVMValueRef global = LLVMGetNamedGlobal(e->module, field->text);
    return global ? global : LLVMGetNamedFunction(e->module, field->text);
}

/* An array has the layout of a struct of its elements. */
static void define_global(Emitter *e, const Global *global)
{
    LLVMValueRef *values = NEW_ARRAY(e->arena, LLVMValueRef, global->fields.len);
    for (int i = 0; i < global->fields.len; i++)
        values[i] = field_value(e, &global->fields.at[i]);
    int width = global->record_fields;
    int count = width ? global->fields.len / width : global->fields.len;
    for (int i = 0; width && i < count; i++)
        values[i] = LLVMConstStructInContext(e->context, &values[(ptrdiff_t)i * width], (unsigned)width, false);
    add_constant(e, global->name, LLVMConstStructInContext(e->context, values, (unsigned)count, false),
                 global->is_exported);
}

static void add_weights(Emitter *e, bool appended)
{
    const Module *m = e->m;
    if (weights_out_of_reach(m)) { /* llvm_load supplies the symbol */
        LLVMAddGlobal(e->module, llvm_type(e, U8, 1), m->weights_symbol);
        return;
    }
    if (appended) {
        const char *assembly = weights_placeholder(e->arena, m);
        LLVMSetModuleInlineAsm2(e->module, assembly, strlen(assembly));
        LLVMValueRef global = LLVMAddGlobal(e->module, llvm_type(e, U8, 1), m->weights_symbol);
        LLVMSetVisibility(global, LLVMHiddenVisibility);
        return;
    }
    Blob *bytes = blob_retain(join_weights(e->arena, m->program));
    LLVMValueRef text = LLVMConstStringInContext2(e->context, (const char *)bytes->data, bytes->size, true);
    blob_release(bytes);
    LLVMSetAlignment(add_constant(e, m->weights_symbol, text, false), BUFFER_ALIGNMENT);
}

/* With a section each, a firmware link can drop what it does not use, such as the descriptor. */
static void split_sections(const Emitter *e)
{
    for (LLVMValueRef fn = LLVMGetFirstFunction(e->module); fn; fn = LLVMGetNextFunction(fn))
        if (!LLVMIsDeclaration(fn))
            LLVMSetSection(fn, arena_printf(e->arena, ".text.%s", LLVMGetValueName2(fn, &(size_t){0})));
    for (LLVMValueRef data = LLVMGetFirstGlobal(e->module); data; data = LLVMGetNextGlobal(data))
        if (!LLVMIsDeclaration(data) && LLVMIsGlobalConstant(data))
            LLVMSetSection(data, arena_printf(e->arena, ".rodata.%s", LLVMGetValueName2(data, &(size_t){0})));
}

/* arm-none-eabi-gcc's objects have no .note.GNU-stack, and its linker warns if only some of a program's do. LLVM leaves
 * the note out only of a module that makes a trampoline, so this adds a function that does, and that is never emitted.
 */
static void omit_stack_note(Emitter *e)
{
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(e->context), NULL, 0, false);
    llvm_begin_function(e, "nncc.trampoline", type, true, e->m->options.target);
    LLVMSetLinkage(e->function, LLVMAvailableExternallyLinkage);
    llvm_intrinsic(e, "llvm.init.trampoline", NULL, (LLVMValueRef[]){e->function, e->function, e->function}, 3);
    LLVMBuildRetVoid(e->builder);
}

static void describe_target(const Emitter *e, LLVMTargetMachineRef machine)
{
    const Target *target = e->m->options.target;
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetModuleDataLayout(e->module, layout);
    LLVMDisposeTargetData(layout);
    LLVMSetTarget(e->module, target->triple);
    if (target->abi[0])
        LLVMAddModuleFlag(e->module, LLVMModuleFlagBehaviorError, "target-abi", strlen("target-abi"),
                          LLVMMDStringInContext2(e->context, target->abi, strlen(target->abi)));
}

static bool translate(Emitter *e, LLVMTargetMachineRef machine, bool appends_weights, Error *err)
{
    const Module *m = e->m;
    describe_target(e, machine);
    if (m->weights_symbol)
        add_weights(e, appends_weights);
    EACH (const Global, table, m->tables)
        define_global(e, table);
    if (m->choice)
        llvm_cpu_choice(e);
    EACH (const Function, fn, m->functions)
        if (fn != m->choice)
            llvm_function(e, fn);
    if (m->cpu_check)
        llvm_cpu_check(e);
    EACH (const Global, global, m->globals)
        define_global(e, global);
    if (m->options.target->is_static && target_is_elf(m->options.target))
        split_sections(e);
    if (m->options.debug_info)
        llvm_add_debug_info(e);
    if (m->options.target->arch == ARCH_ARM && !target_is_hosted(m->options.target))
        omit_stack_note(e);

    char *message = NULL;
    if (LLVMVerifyModule(e->module, LLVMReturnStatusAction, &message))
        fail(err, "internal error: LLVM refuses the generated code: %s", message);
    LLVMDisposeMessage(message);
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    bool ok = !err->failed && llvm_check(LLVMRunPasses(e->module, pipeline, machine, options), err);
    LLVMDisposePassBuilderOptions(options);
    return ok;
}

static void write_code(FILE *out, Emitter *e, LLVMTargetMachineRef machine, LlvmOutput output, bool appends_weights,
                       Error *err)
{
    char *text = NULL;
    LLVMMemoryBufferRef buffer = NULL;
    LLVMCodeGenFileType type = output == LLVM_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
    if (output == LLVM_IR) {
        text = LLVMPrintModuleToString(e->module);
        fputs(text, out);
    } else if (LLVMTargetMachineEmitToMemoryBuffer(machine, e->module, type, &text, &buffer)) {
        fail(err, "LLVM cannot generate code: %s", text);
    } else if (appends_weights && !err->failed) {
        write_with_weights(out, (const unsigned char *)LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer), e->m);
    } else {
        fwrite(LLVMGetBufferStart(buffer), 1, LLVMGetBufferSize(buffer), out);
    }
    LLVMDisposeMessage(text);
    LLVMDisposeMemoryBuffer(buffer);
}

static void on_diagnostic(LLVMDiagnosticInfoRef info, void *err)
{
    char *text = LLVMGetDiagInfoDescription(info);
    if (LLVMGetDiagInfoSeverity(info) == LLVMDSError)
        fail(err, "LLVM: %s", text);
    LLVMDisposeMessage(text);
}

bool llvm_emit(FILE *out, const Module *m, LlvmOutput output, Error *err)
{
    LLVMTargetMachineRef machine = llvm_machine(m->options.target, true, err);
    if (!machine)
        return false;
    Arena arena = {0};
    Emitter e = {.m = m, .arena = &arena, .context = LLVMContextCreate()};
    LLVMContextSetDiagnosticHandler(e.context, on_diagnostic, err);
    e.module = LLVMModuleCreateWithNameInContext(m->options.name, e.context);
    e.builder = LLVMCreateBuilderInContext(e.context);
    e.entry = LLVMCreateBuilderInContext(e.context);

    bool appends_weights =
        m->weights_symbol && !weights_out_of_reach(m) && output == LLVM_OBJECT && target_is_elf(m->options.target);
    if (translate(&e, machine, appends_weights, err))
        write_code(out, &e, machine, output, appends_weights, err);

    LLVMDisposeBuilder(e.entry);
    LLVMDisposeBuilder(e.builder);
    LLVMContextDispose(e.context);
    LLVMDisposeTargetMachine(machine);
    arena_free(&arena);
    return !err->failed;
}
