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
    LLVMCodeGenOptLevel level = optimize ? LLVMCodeGenLevelDefault : LLVMCodeGenLevelNone;
    return LLVMCreateTargetMachine(found, target->triple, target->cpu, target->features, level, LLVMRelocPIC,
                                   LLVMCodeModelDefault);
}

bool llvm_describe_target(Arena *arena, const TargetOptions *options, Target *target, Error *err)
{
    const char *host = take_message(arena, LLVMGetDefaultTargetTriple());
    bool native = !options->triple && !options->cpu;
    *target = (Target){
        .triple = take_message(arena, LLVMNormalizeTargetTriple(options->triple ? options->triple : host)),
        .cpu = options->cpu ? options->cpu : "",
        .features = options->features ? options->features : "",
        .is_host = !options->triple,
    };
    if (native) {
        target->cpu = take_message(arena, LLVMGetHostCPUName());
        const char *own = take_message(arena, LLVMGetHostCPUFeatures());
        target->features = arena_printf(arena, "%s%s%s", own, options->features ? "," : "", target->features);
    }
    LLVMTargetMachineRef machine = llvm_machine(target, false, err);
    if (!machine)
        return false;
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    target->index_bits = 8 * (int)LLVMPointerSize(layout);
    LLVMDisposeTargetData(layout);
    LLVMDisposeTargetMachine(machine);
    return true;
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
