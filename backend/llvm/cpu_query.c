/* Two questions that LLVM's C interface has no call for: is a name known, and which features does a CPU have? */
#include <llvm-c/Transforms/PassBuilder.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend/llvm/internal.h"
#include "ir/support/text.h"

/* LLVM warns of an unknown CPU or feature on standard error, and aborts later. So this listens in. */
static const char *complaints(Arena *arena, const Target *target, Error *err)
{
    enum { MAX_BYTES = 1 << 17 };
    fflush(stderr);
    int saved = dup(STDERR_FILENO);
    int log = memfd_create("llvm", MFD_CLOEXEC);
    bool listens = saved >= 0 && log >= 0 && dup2(log, STDERR_FILENO) >= 0;
    LLVMDisposeTargetMachine(llvm_machine(target, false, err));
    char *text = arena_alloc(arena, MAX_BYTES);
    if (listens && (dup2(saved, STDERR_FILENO) < 0 || pread(log, text, MAX_BYTES - 1, 0) < 0))
        text[0] = '\0';
    close(log);
    close(saved);
    return text;
}

/* The CPU "help" makes LLVM list its CPUs and then its features, each as "  name - description". */
static Strings known_names(Arena *arena, const Target *target, const char *heading)
{
    Target asking = *target;
    asking.cpu = "help";
    asking.features = "";
    Strings names = {0};
    const char *line = strstr(complaints(arena, &asking, &(Error){0}), heading);
    for (line = line ? strstr(line, "\n  ") : NULL; line && line[1] == ' '; line = strchr(line + 1, '\n'))
        PUSH(arena, names, arena_strndup(arena, line + 3, strcspn(line + 3, " ")));
    return names;
}

static bool refuse_name(Arena *arena, const Target *target, const char *kind, const char *name, Error *err)
{
    fail(err, "unknown %s '%s' for the target '%s'", kind, name, target->triple);
    const char *closest = NULL;
    const char *all = NULL;
    Strings names = known_names(arena, target, arena_printf(arena, "Available %ss", kind));
    EACH (const char, known, names) {
        if (!closest || edit_distance(name, known) < edit_distance(name, closest))
            closest = known;
        all = all ? arena_printf(arena, "%s, %s", all, known) : known;
    }
    if (closest && edit_distance(name, closest) <= 2)
        return fail_note(err, "did you mean '%s'?", closest);
    return all && fail_note(err, "the choices are %s", all);
}

static bool check_names(Arena *arena, const Target *target, Error *err)
{
    for (const char *at = target->features; *at; at += strcspn(at, ","), at += *at == ',')
        if (!strchr("+-", *at) || strncmp(at + 1, "help", 4) == 0 || strncmp(at + 1, "cpuhelp", 7) == 0)
            return fail(err, "-mattr takes features that each start with + or -, not '%.*s'", (int)strcspn(at, ","),
                        at);
    const char *text = streq(target->cpu, "help") ? "recognized processor" : complaints(arena, target, err);
    if (strstr(text, "recognized processor"))
        return refuse_name(arena, target, "CPU", target->cpu, err);
    const char *end = strstr(text, "' is not a recognized feature");
    if (end)
        return refuse_name(arena, target, "feature", arena_printf(arena, "%.*s", (int)(end - text) - 2, text + 2), err);
    return !err->failed;
}

bool llvm_check_target(Arena *arena, Target *target, Error *err)
{
    LLVMTargetMachineRef machine = check_names(arena, target, err) ? llvm_machine(target, false, err) : NULL;
    if (!machine)
        return false;
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    target->index_bits = 8 * (int)LLVMPointerSize(layout);
    if (LLVMByteOrder(layout) == LLVMBigEndian)
        fail(err, "the target '%s' is big-endian, but weights and tensors are little-endian", target->triple);
    LLVMDisposeTargetData(layout);
    LLVMDisposeTargetMachine(machine);
    return !err->failed;
}

static LLVMValueRef add_empty_function(LLVMBuilderRef builder, LLVMModuleRef module, const char *name, const char *cpu,
                                       const char *features)
{
    LLVMContextRef context = LLVMGetModuleContext(module);
    LLVMValueRef fn = LLVMAddFunction(module, name, LLVMFunctionType(LLVMInt32TypeInContext(context), NULL, 0, false));
    LLVMAddTargetDependentFunctionAttr(fn, "target-cpu", cpu);
    LLVMAddTargetDependentFunctionAttr(fn, "target-features", features);
    LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(context, fn, ""));
    return fn;
}

/* A function that needs one feature more, and one with the target's own features that calls it. */
static LLVMValueRef add_probe(Arena *arena, LLVMBuilderRef builder, LLVMModuleRef module, const Target *target,
                              const char *feature)
{
    const char *more = arena_printf(arena, "%s,+%s", target->features, feature);
    LLVMValueRef callee = add_empty_function(builder, module, "callee", target->cpu, more);
    LLVMTypeRef type = LLVMGlobalGetValueType(callee);
    LLVMBuildRet(builder, LLVMConstNull(LLVMGetReturnType(type)));
    add_empty_function(builder, module, "caller", target->cpu, target->features);
    LLVMBuildRet(builder, LLVMBuildCall2(builder, type, callee, NULL, 0, ""));
    return callee;
}

/* The inliner knows: it takes a function in only if the caller has all of its features. */
static const char *ask_inliner(Arena *arena, LLVMTargetMachineRef machine, LLVMModuleRef module, const Target *target)
{
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(LLVMGetModuleContext(module));
    const Feature *features = arch_features(target->arch);
    LIST(LLVMValueRef) callees = {0};
    for (const Feature *feature = features; feature->name; feature++)
        PUSH(arena, callees, add_probe(arena, builder, module, target, feature->name));

    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMConsumeError(LLVMRunPasses(module, "cgscc(inline)", machine, options));
    const char *list = "";
    for (int i = 0; i < callees.len; i++)
        list = arena_printf(arena, "%s%c%s,", list, LLVMGetFirstUse(callees.at[i]) ? '-' : '+', features[i].name);

    LLVMDisposePassBuilderOptions(options);
    LLVMDisposeBuilder(builder);
    return list;
}

/* Some RISC-V extensions exclude or require others, so a probe with one more would end the process. But the assembly of
 * any module lists them all, each with its version: "rv32i2p1_m2p0_zmmul1p0". */
static const char *read_riscv_attribute(Arena *arena, LLVMTargetMachineRef machine, LLVMModuleRef module)
{
    char *message = NULL;
    LLVMMemoryBufferRef buffer = NULL;
    const char *list = "";
    for (const Feature *feature = arch_features(ARCH_RISCV64); feature->name; feature++)
        list = arena_printf(arena, "%s-%s,", list, feature->name);
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMAssemblyFile, &message, &buffer)) {
        LLVMDisposeMessage(message);
        return list;
    }
    const char *text = arena_strndup(arena, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    for (const char *name = strstr(text, "\"rv") + strlen("\"rv32"); name[-1] != '"';) {
        size_t length = strcspn(name, "_\"");
        list = arena_printf(arena, "%s+%.*s,", list, (int)(length - strlen("1p0")), name);
        name += length + 1;
    }
    return list;
}

const char *llvm_implied_features(Arena *arena, const Target *target)
{
    LLVMTargetMachineRef machine = llvm_machine(target, true, &(Error){0});
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext("probe", context);
    LLVMSetTarget(module, target->triple);
    const char *list = target_is_riscv(target) ? read_riscv_attribute(arena, machine, module)
                                               : ask_inliner(arena, machine, module, target);
    LLVMContextDispose(context);
    LLVMDisposeTargetMachine(machine);
    return list;
}
