/* Code that computes sizes at run time, from the values of the symbols at the start of the workspace. */
#ifndef NNCC_BACKEND_INTERFACE_SIZE_CODE_H
#define NNCC_BACKEND_INTERFACE_SIZE_CODE_H

#include "backend/module.h"

/* It reuses what it has computed, so make a new one after leaving the block in which it was used. */
typedef struct SizeCode {
    Builder *b;
    Expr *workspace;
    Map atoms;
} SizeCode;

SizeCode size_code_new(Builder *b, Expr *workspace);
Expr *size_value(SizeCode *code, Dim size); /* an I64 */
Expr *size_as_index(SizeCode *code, Dim size);
Expr *size_at_most(SizeCode *code, Dim a, Dim b); /* a constant, if it always holds */

/* These two return NNCC_ERROR_SIZE from the function that is being built. */
void refuse_sizes_unless(Builder *b, Expr *condition);
/* Stores the I64, if it is in the symbol's range. */
void define_symbol(SizeCode *code, const Symbol *symbol, Expr *value);

/* state.c. The first defines the symbol of the state's length, if there is one. A body starts with the second, which
 * does that and checks the pinned sizes, and ends with the third, which records them all. */
void read_state_length(const Program *p, SizeCode *code, Expr *state);
void open_state(const Program *p, SizeCode *code, Expr *state);
void close_state(const Program *p, SizeCode *code, Expr *state);

#endif
