/* The debug information of -g. The code has no source text, so there are no lines or variables: a debugger gets the
 * name, the extent and the stack frame of each function. On bare metal nothing else describes the frames. */
#include <llvm-c/DebugInfo.h>

#include "backend/llvm/internal.h"

enum { DWARF_VERSION = 4 }; /* that the linkers and debuggers of older embedded toolchains read */

static void add_flag(const Emitter *e, const char *name, unsigned value)
{
    LLVMAddModuleFlag(e->module, LLVMModuleFlagBehaviorWarning, name, strlen(name),
                      LLVMValueAsMetadata(llvm_constant(e, U32, (Scalar){.u = value})));
}

/* LLVM describes only the functions whose instructions have a place, so they all get line 1 of the model's file. */
static void describe_function(const Emitter *e, LLVMDIBuilderRef builder, LLVMMetadataRef file, LLVMValueRef fn)
{
    size_t length = 0;
    const char *name = LLVMGetValueName2(fn, &length);
    LLVMMetadataRef type = LLVMDIBuilderCreateSubroutineType(builder, file, NULL, 0, LLVMDIFlagZero);
    bool is_local = LLVMGetLinkage(fn) == LLVMInternalLinkage;
    LLVMMetadataRef scope =
        LLVMDIBuilderCreateFunction(builder, file, name, length, "", 0, file, 1, type, is_local, true, 1, 0, true);
    LLVMSetSubprogram(fn, scope);
    LLVMMetadataRef place = LLVMDIBuilderCreateDebugLocation(e->context, 1, 0, scope, NULL);
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(fn); block; block = LLVMGetNextBasicBlock(block))
        for (LLVMValueRef at = LLVMGetFirstInstruction(block); at; at = LLVMGetNextInstruction(at))
            LLVMInstructionSetDebugLoc(at, place);
}

void llvm_add_debug_info(const Emitter *e)
{
    const char *model = e->m->program->name;
    LLVMDIBuilderRef builder = LLVMCreateDIBuilder(e->module);
    LLVMMetadataRef file = LLVMDIBuilderCreateFile(builder, model, strlen(model), ".", 1);
    LLVMDIBuilderCreateCompileUnit(builder, LLVMDWARFSourceLanguageC99, file, "nncc", strlen("nncc"), true, "", 0, 0,
                                   "", 0, LLVMDWARFEmissionFull, 0, false, false, "", 0, "", 0);
    for (LLVMValueRef fn = LLVMGetFirstFunction(e->module); fn; fn = LLVMGetNextFunction(fn))
        if (!LLVMIsDeclaration(fn))
            describe_function(e, builder, file, fn);
    LLVMDIBuilderFinalize(builder);
    LLVMDisposeDIBuilder(builder);
    add_flag(e, "Dwarf Version", DWARF_VERSION);
    add_flag(e, "Debug Info Version", LLVMDebugMetadataVersion());
}
