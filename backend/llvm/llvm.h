/* The LLVM back end. No LLVM type shows here: only this folder includes LLVM's headers. */
#ifndef NNCC_BACKEND_LLVM_LLVM_H
#define NNCC_BACKEND_LLVM_LLVM_H

#include "backend/module.h"

typedef enum LlvmOutput { LLVM_OBJECT, LLVM_ASSEMBLY, LLVM_IR } LlvmOutput;

bool llvm_emit(FILE *out, const Module *m, LlvmOutput output, Error *err);

/* Loads the very object that llvm_emit writes into this process, for as long as the arena lives, and returns the
 * address of one of its symbols. */
const void *llvm_load(Arena *arena, const Module *m, const char *symbol, Error *err);

/* cpu_query.c. Fails on a target, a CPU or a feature that LLVM does not know. Fills in index_bits. */
bool llvm_check_target(Arena *arena, Target *target, Error *err);
/* Says of each of arch_features whether it is on, as "+avx2,-avx512f,". */
const char *llvm_implied_features(Arena *arena, const Target *target);

const char *llvm_normalize_triple(Arena *arena, const char *triple);
const char *llvm_host_triple(Arena *arena);
const char *llvm_host_cpu(Arena *arena);
const char *llvm_host_features(Arena *arena);
/* Of the library that is loaded. */
ShortText llvm_version(void);

#endif
