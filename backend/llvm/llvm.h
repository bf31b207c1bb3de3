/* The LLVM back end. No LLVM type shows here: only this folder includes LLVM's headers. */
#ifndef NNCC_BACKEND_LLVM_LLVM_H
#define NNCC_BACKEND_LLVM_LLVM_H

#include "backend/module.h"

typedef enum LlvmOutput { LLVM_OBJECT, LLVM_ASSEMBLY, LLVM_IR } LlvmOutput;

bool llvm_emit(FILE *out, const Module *m, LlvmOutput output, Error *err);

/* Loads the very object that llvm_emit writes into this process, for as long as the arena lives, and returns the
 * address of one of its symbols. */
const void *llvm_load(Arena *arena, const Module *m, const char *symbol, Error *err);

/* Fills in the triple, the CPU, every feature that is on, index_bits and is_host. */
bool llvm_describe_target(Arena *arena, const TargetOptions *options, Target *target, Error *err);
/* Of the library that is loaded. */
ShortText llvm_version(void);

#endif
