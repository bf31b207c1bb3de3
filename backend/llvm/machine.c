/* Starting LLVM, and finding its machine for a target. */
#include <llvm-c/ErrorHandling.h>
#include <pthread.h>

#include "backend/llvm/internal.h"

/* LLVM cannot go on after one of these. Leaving through exit lets unfinished output files be removed. */
static void on_fatal_error(const char *reason)
{
    fprintf(stderr, "nncc: error: LLVM: %s\n", reason);
    exit(1);
}

static void start_llvm(void)
{
    LLVMInstallFatalErrorHandler(on_fatal_error);
    LLVMInitializeAllTargetInfos();
    LLVMInitializeAllTargets();
    LLVMInitializeAllTargetMCs();
    LLVMInitializeAllAsmPrinters();
    LLVMInitializeAllAsmParsers();
}

static const char *take_message(Arena *arena, char *message)
{
    const char *copy = arena_printf(arena, "%s", message);
    LLVMDisposeMessage(message);
    return copy;
}

bool llvm_check(LLVMErrorRef error, Error *err)
{
    if (!error)
        return true;
    char *message = LLVMGetErrorMessage(error);
    fail(err, "LLVM: %s", message);
    LLVMDisposeErrorMessage(message);
    return false;
}

LLVMTargetMachineRef llvm_machine(const Target *target, bool optimize, Error *err)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_llvm);
    LLVMTargetRef found = NULL;
    char *message = NULL;
    if (LLVMGetTargetFromTriple(target->triple, &found, &message)) {
        LLVMDisposeMessage(message);
        fail(err, "unknown target '%s'", target->triple);
        return NULL;
    }
    LLVMTargetMachineOptionsRef options = LLVMCreateTargetMachineOptions();
    LLVMTargetMachineOptionsSetCPU(options, target->cpu);
    LLVMTargetMachineOptionsSetFeatures(options, target->features);
    LLVMTargetMachineOptionsSetABI(options, target->abi);
    LLVMTargetMachineOptionsSetCodeGenOptLevel(options, optimize ? LLVMCodeGenLevelDefault : LLVMCodeGenLevelNone);
    LLVMTargetMachineOptionsSetRelocMode(options, target->is_static ? LLVMRelocStatic : LLVMRelocPIC);
    /* The default model cannot reach 0x80000000, where the memory of most RV64 boards starts. */
    if (target->arch == ARCH_RISCV64 && target->is_static)
        LLVMTargetMachineOptionsSetCodeModel(options, LLVMCodeModelMedium);
    LLVMTargetMachineRef machine = LLVMCreateTargetMachineWithOptions(found, target->triple, options);
    LLVMDisposeTargetMachineOptions(options);
    return machine;
}

const char *llvm_normalize_triple(Arena *arena, const char *triple)
{
    return take_message(arena, LLVMNormalizeTargetTriple(triple));
}

const char *llvm_host_triple(Arena *arena)
{
    return take_message(arena, LLVMGetDefaultTargetTriple());
}

const char *llvm_host_cpu(Arena *arena)
{
    return take_message(arena, LLVMGetHostCPUName());
}

const char *llvm_host_features(Arena *arena)
{
    return take_message(arena, LLVMGetHostCPUFeatures());
}

ShortText llvm_version(void)
{
    unsigned major = 0;
    unsigned minor = 0;
    unsigned patch = 0;
    LLVMGetVersion(&major, &minor, &patch);
    ShortText version;
    snprintf(version.text, sizeof version.text, "%u.%u.%u", major, minor, patch);
    return version;
}
