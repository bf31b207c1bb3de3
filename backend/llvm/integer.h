/* The loop IR's operations for quantised integers, which become the target's intrinsics. */
#ifndef NNCC_BACKEND_LLVM_INTEGER_H
#define NNCC_BACKEND_LLVM_INTEGER_H

#include "backend/llvm/internal.h"

/* In each of these, `args` are the values of x's operands. */

/* dot.c */
LLVMValueRef llvm_dot(Emitter *e, const Expr *x, const LLVMValueRef *args);
LLVMValueRef llvm_widen(Emitter *e, const Expr *x, LLVMValueRef word);
/* Calls an intrinsic whose name is completed by several types. */
LLVMValueRef llvm_overloaded(Emitter *e, const char *name, LLVMTypeRef *types, int type_count, LLVMValueRef *args,
                             int count);
LLVMValueRef llvm_integer(Emitter *e, Elem elem, int lanes, int64_t value);

/* fixed_point.c */
LLVMValueRef llvm_fixed_point(Emitter *e, const Expr *x, const LLVMValueRef *args);

#endif
