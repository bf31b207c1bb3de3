/* An object's NAME_cpu_supported. It reads the words that runtime/nncc_cpu.h does, but only those that the model needs
 * something from, and is compiled for the oldest processor of the target. The choice among several processors
 * makes the same check for each. */
#include "backend/llvm/internal.h"
#include "backend/target/cpu_words.h"

static LLVMValueRef word(const Emitter *e, uint32_t value)
{
    return llvm_constant(e, U32, (Scalar){.u = value});
}

/* Inline assembly with a word as its result and, if `count` is 1, a pointer as its operand. */
static LLVMValueRef assembly(Emitter *e, const char *text, const char *constraints, LLVMValueRef *args, unsigned count)
{
    LLVMTypeRef type = LLVMFunctionType(llvm_type(e, U32, 1), (LLVMTypeRef[]){llvm_type(e, POINTER, 1)}, count, false);
    LLVMValueRef code = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints), true, false,
                                         LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(e->builder, type, code, args, count, "");
}

static LLVMValueRef has_all(Emitter *e, LLVMValueRef bits, uint32_t needs)
{
    return LLVMBuildICmp(e->builder, LLVMIntEQ, LLVMBuildAnd(e->builder, bits, word(e, needs), ""), word(e, needs), "");
}

/* Continues in a new block if the condition holds, and else returns 0. */
static void require(Emitter *e, LLVMValueRef condition)
{
    LLVMBasicBlockRef no = LLVMAppendBasicBlockInContext(e->context, e->function, "");
    LLVMBasicBlockRef yes = LLVMAppendBasicBlockInContext(e->context, e->function, "");
    LLVMBuildCondBr(e->builder, condition, yes, no);
    LLVMPositionBuilderAtEnd(e->builder, no);
    LLVMBuildRet(e->builder, word(e, 0));
    LLVMPositionBuilderAtEnd(e->builder, yes);
}

static LLVMValueRef cpuid(Emitter *e, uint32_t leaf, uint32_t subleaf, const char *result)
{
    const char *text =
        arena_printf(e->arena, "movl $$%#x, %%eax; movl $$%u, %%ecx; cpuid; movl %%%s, %%eax", leaf, subleaf, result);
    return assembly(e, text, "={ax},~{bx},~{cx},~{dx}", NULL, 0);
}

static LLVMValueRef read_x86_word(Emitter *e, int which)
{
    enum { OSXSAVE = 1 << 27 };
    static const struct {
        uint32_t leaf, subleaf;
        const char *result;
    } places[] = {
        [LEAF_1_ECX] = {1, 0, "ecx"},
        [LEAF_7_EBX] = {7, 0, "ebx"},
        [LEAF_7_ECX] = {7, 0, "ecx"},
        [LEAF_7_EDX] = {7, 0, "edx"},
        [LEAF_7_1_EAX] = {7, 1, "eax"},
        [LEAF_7_1_EDX] = {7, 1, "edx"},
        [EXTENDED_ECX] = {0x80000001, 0, "ecx"},
    };
    if (which == XCR0) {
        require(e, has_all(e, cpuid(e, 1, 0, "ecx"), OSXSAVE));
        return assembly(e, "xorl %ecx, %ecx; xgetbv", "={ax},~{cx},~{dx},~{flags}", NULL, 0);
    }
    uint32_t leaf = places[which].leaf;
    LLVMValueRef last_leaf = cpuid(e, leaf & 0x80000000, 0, "eax");
    require(e, LLVMBuildICmp(e->builder, LLVMIntUGE, last_leaf, word(e, leaf), ""));
    return cpuid(e, leaf, places[which].subleaf, places[which].result);
}

/* The reference is weak, so that the object still links without a C library. The answer is then no. */
static LLVMValueRef getauxval_bits(Emitter *e, int entry, int first_bit)
{
    LLVMTypeRef number = llvm_type(e, INDEX, 1);
    LLVMTypeRef type = LLVMFunctionType(number, &number, 1, false);
    LLVMValueRef fn = LLVMGetNamedFunction(e->module, "getauxval");
    fn = fn ? fn : LLVMAddFunction(e->module, "getauxval", type);
    LLVMSetLinkage(fn, LLVMExternalWeakLinkage);
    require(e, LLVMBuildIsNotNull(e->builder, fn, ""));
    LLVMValueRef bits =
        LLVMBuildCall2(e->builder, type, fn, (LLVMValueRef[]){LLVMConstInt(number, entry, false)}, 1, "");
    bits = LLVMBuildLShr(e->builder, bits, LLVMConstInt(number, first_bit, false), "");
    return LLVMBuildIntCast2(e->builder, bits, llvm_type(e, U32, 1), false, "");
}

/* riscv_hwprobe(pair, 1, 0, NULL, 0) fills in the second of a pair of 64-bit numbers, whose first is the key. */
static LLVMValueRef hwprobe_half(Emitter *e, int half)
{
    enum { KEY_IMA_EXT_0 = 4 };
    LLVMValueRef pair = LLVMBuildAlloca(e->entry, llvm_type(e, U32, 4), "pair");
    LLVMValueRef words[] = {word(e, KEY_IMA_EXT_0), word(e, 0), word(e, 0), word(e, 0)};
    LLVMBuildStore(e->builder, LLVMConstVector(words, COUNT_OF(words)), pair);
    assembly(e, "mv a0, $1; li a1, 1; li a2, 0; li a3, 0; li a4, 0; li a7, 258; ecall",
             "=&{x10},r,~{x11},~{x12},~{x13},~{x14},~{x17},~{memory}", &pair, 1);
    LLVMValueRef filled = LLVMBuildLoad2(e->builder, llvm_type(e, U32, 4), pair, "");
    return LLVMBuildExtractElement(e->builder, filled, word(e, 2 + half), "");
}

static LLVMValueRef read_linux_word(Emitter *e, int which)
{
    enum { AT_HWCAP = 16, AT_HWCAP2 = 26 };
    switch (which) {
    case HWCAP: return getauxval_bits(e, AT_HWCAP, 0);
    case HWCAP2: return getauxval_bits(e, AT_HWCAP2, 0);
    case HWCAP2_HIGH: return getauxval_bits(e, AT_HWCAP2, 32);
    case HWPROBE: return hwprobe_half(e, 0);
    case HWPROBE_HIGH: return hwprobe_half(e, 1);
    /* HWCAP came first, so there is a vector unit. */
    case VECTOR_BYTES: return assembly(e, "csrr $0, 0xc22; slli $0, $0, 1; addi $0, $0, -1", "=r", NULL, 0);
    default: return word(e, 0);
    }
}

/* What Linux programs for RISC-V take for granted. A static one may hold no getauxval to ask with. */
static uint32_t rv64gc_bits(void)
{
    uint32_t bits = 0;
    for (const char *letter = "MFDC"; *letter; letter++)
        bits |= UINT32_C(1) << (*letter - 'A');
    return bits;
}

/* The oldest processor that has the target's calling convention. */
static Target oldest_target(const Target *target)
{
    Target oldest = *target;
    oldest.features = "";
    if (target->arch <= ARCH_I386) {
        oldest.cpu = target->arch == ARCH_I386 ? "i586" : "x86-64";
    } else if (target_is_riscv(target)) {
        oldest.cpu = target->arch == ARCH_RISCV64 ? "generic-rv64" : "generic-rv32";
        char floats = target->abi[strlen(target->abi) - 1];
        oldest.features = floats == 'd' ? "+d" : floats == 'f' ? "+f" : target_has(target, "e") ? "+e" : "";
    } else {
        oldest.cpu = "generic";
        oldest.features = target->arch == ARCH_ARM && target_has(target, "v5t") ? "+v5t" : "";
    }
    return oldest;
}

static LLVMTypeRef query_type(const Emitter *e)
{
    return LLVMFunctionType(llvm_type(e, I32, 1), NULL, 0, false);
}

static LLVMValueRef add_check(Emitter *e, const char *name, bool is_exported, const Target *target)
{
    enum { SSE2 = 1 << 26 };
    uint32_t words[CPU_WORDS] = {0};
    find_cpu_needs(target, words);
    bool can_ask = can_ask_cpu(target);
    Target oldest = can_ask ? oldest_target(target) : *target;
    llvm_begin_function(e, name, query_type(e), is_exported, &oldest);
    if (target->arch == ARCH_I386)
        require(e, has_all(e, cpuid(e, 1, 0, "edx"), SSE2));
    for (int i = 0; i < CPU_WORDS; i++) {
        uint32_t needs = words[i];
        if (can_ask && i == HWCAP && target_is_riscv(target))
            needs &= ~rv64gc_bits();
        if (!needs)
            continue;
        LLVMValueRef bits = !can_ask                    ? word(e, 0)
                            : target->arch <= ARCH_I386 ? read_x86_word(e, i)
                                                        : read_linux_word(e, i);
        require(e, has_all(e, bits, needs));
    }
    LLVMBuildRet(e->builder, word(e, 1));
    return e->function;
}

void llvm_cpu_check(Emitter *e)
{
    add_check(e, e->m->cpu_check, true, e->m->options.target);
}

/* Asking takes microseconds under a hypervisor, so the first run keeps the answer, plus one, in a word that starts as
 * 0. Threads that race to do so all store the same. An ifunc would need no word, but only some ELF loaders have those.
 */
void llvm_cpu_choice(Emitter *e)
{
    const Target *oldest = e->m->options.target;
    const char *name = e->m->choice->name;
    LLVMValueRef *checks = NEW_ARRAY(e->arena, LLVMValueRef, oldest->variant_count);
    for (int i = 1; i < oldest->variant_count; i++)
        checks[i] = add_check(e, arena_printf(e->arena, "%s_runs%d", name, i), false, target_variant(oldest, i));
    LLVMValueRef kept = LLVMAddGlobal(e->module, llvm_type(e, U32, 1), arena_printf(e->arena, "%s_kept", name));
    LLVMSetInitializer(kept, word(e, 0));
    LLVMSetLinkage(kept, LLVMInternalLinkage);

    llvm_begin_function(e, name, query_type(e), false, oldest);
    LLVMBasicBlockRef known = LLVMAppendBasicBlockInContext(e->context, e->function, "");
    LLVMBasicBlockRef unknown = LLVMAppendBasicBlockInContext(e->context, e->function, "");
    LLVMValueRef answer = LLVMBuildLoad2(e->builder, llvm_type(e, U32, 1), kept, "");
    LLVMSetOrdering(answer, LLVMAtomicOrderingMonotonic);
    LLVMBuildCondBr(e->builder, LLVMBuildIsNull(e->builder, answer, ""), unknown, known);
    LLVMPositionBuilderAtEnd(e->builder, known);
    LLVMBuildRet(e->builder, LLVMBuildSub(e->builder, answer, word(e, 1), ""));

    LLVMPositionBuilderAtEnd(e->builder, unknown);
    LLVMValueRef best = word(e, 0);
    for (int i = 1; i < oldest->variant_count; i++) {
        LLVMValueRef runs = LLVMBuildCall2(e->builder, query_type(e), checks[i], NULL, 0, "");
        best = LLVMBuildSelect(e->builder, LLVMBuildIsNull(e->builder, runs, ""), best, word(e, (uint32_t)i), "");
    }
    LLVMValueRef store = LLVMBuildStore(e->builder, LLVMBuildAdd(e->builder, best, word(e, 1), ""), kept);
    LLVMSetOrdering(store, LLVMAtomicOrderingMonotonic);
    LLVMBuildRet(e->builder, best);
}
