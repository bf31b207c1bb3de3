/* The integer dot products of the loop IR. */
#ifndef NNCC_BACKEND_LLVM_DOT_H
#define NNCC_BACKEND_LLVM_DOT_H

#include "backend/llvm/internal.h"

/* `args` are the values of x's three operands. */
LLVMValueRef llvm_dot(Emitter *e, const Expr *x, const LLVMValueRef *args);

#endif
