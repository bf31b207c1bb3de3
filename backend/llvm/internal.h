/* What the files of the LLVM back end share. */
#ifndef NNCC_BACKEND_LLVM_INTERNAL_H
#define NNCC_BACKEND_LLVM_INTERNAL_H

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>
#include <llvm-c/TargetMachine.h>

#include "backend/llvm/llvm.h"

/* The translation of one module. */
typedef struct Emitter {
    const Module *m;
    Arena *arena;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    /* Of the function in hand. */
    LLVMValueRef function;
    const Target *target;
    LLVMBuilderRef entry; /* adds stack slots */
    LLVMValueRef *vars;   /* by id: the value, or the slot of a mutable one */
} Emitter;

/* machine.c. NULL on failure. */
LLVMTargetMachineRef llvm_machine(const Target *target, bool optimize, Error *err);
/* Consumes an LLVM error, if there is one. */
bool llvm_check(LLVMErrorRef error, Error *err);

/* expr.c */
LLVMTypeRef llvm_type(const Emitter *e, Elem elem, int lanes);
LLVMValueRef llvm_constant(const Emitter *e, Elem elem, Scalar value);
LLVMValueRef llvm_expr(Emitter *e, const Expr *x);
LLVMValueRef llvm_intrinsic(Emitter *e, const char *name, LLVMTypeRef overload, LLVMValueRef *args, unsigned count);
void llvm_store(Emitter *e, const Stmt *store);

/* float16.c: the operations on float16 and bfloat16. `args` are the values of x's operands. */
LLVMValueRef llvm_16_bit_float(Emitter *e, const Expr *x, const LLVMValueRef *args);

/* function.c */
void llvm_function(Emitter *e, const Function *fn);
/* Adds a function with the CPU and the features of `target`, and makes it the one in hand. */
void llvm_begin_function(Emitter *e, const char *name, LLVMTypeRef type, bool is_exported, const Target *target);

/* cpu_check.c: adds the module's cpu_check. */
void llvm_cpu_check(Emitter *e);
/* Adds the module's choice. */
void llvm_cpu_choice(Emitter *e);

/* debug_info.c: describes the functions that the module has by now. */
void llvm_add_debug_info(const Emitter *e);

/* elf_weights.c. An ELF object gets its weights appended, since LLVM would hold four copies of them. */
const char *weights_placeholder(Arena *arena, const Module *m); /* assembly that defines the symbol */
void write_with_weights(FILE *out, const unsigned char *object, size_t size, const Module *m);

#endif
