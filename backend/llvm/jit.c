/* Links an object into this process with LLJIT. */
#include <llvm-c/LLJIT.h>

#include "backend/llvm/internal.h"
#include "ir/support/text.h"

static void dispose(void *jit)
{
    LLVMConsumeError(LLVMOrcDisposeLLJIT(jit));
}

static bool supply_weights(Arena *arena, LLVMOrcLLJITRef jit, const Module *m, Error *err)
{
    LLVMOrcCSymbolMapPair weights = {LLVMOrcLLJITMangleAndIntern(jit, m->weights_symbol),
                                     {.Address = (uintptr_t)join_weights(arena, m->program)->data}};
    return llvm_check(LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(jit), LLVMOrcAbsoluteSymbols(&weights, 1)),
                      err);
}

const void *llvm_load(Arena *arena, const Module *m, const char *symbol, Error *err)
{
    Arena temporary = {0};
    Capture object;
    llvm_emit(capture_begin(&object), m, LLVM_OBJECT, err);
    const char *bytes = capture_end(&object, &temporary);

    LLVMOrcLLJITRef jit = NULL;
    LLVMOrcExecutorAddress address = 0;
    if (!err->failed && llvm_check(LLVMOrcCreateLLJIT(&jit, NULL), err)) {
        arena_defer(arena, dispose, jit);
        LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRange(bytes, object.size, m->options.name, false);
        if (llvm_check(LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), buffer), err) &&
            (!weights_out_of_reach(m) || supply_weights(arena, jit, m, err)))
            llvm_check(LLVMOrcLLJITLookup(jit, &address, symbol), err);
    }
    arena_free(&temporary);
    return (Scalar){.u = address}.pointer;
}
