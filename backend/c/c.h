/* The C back end: a module as one source file, for gcc and clang or in strict C99. */
#ifndef NNCC_BACKEND_C_C_H
#define NNCC_BACKEND_C_C_H

#include "backend/module.h"

/* Weights that are too large to be written as numbers go into a weights file with the source's name and this after it.
 */
#define C_WEIGHTS_SUFFIX ".bin"

bool c_needs_weights_file(const Module *m);
/* The source includes the header. */
void c_print_module(FILE *out, const Module *m, const char *header_name);

/* For this folder's files. */
const char *c_scalar_type(Elem elem);
void c_print_type(FILE *out, Elem elem, int lanes);
void c_print_number(FILE *out, Elem elem, Scalar value);
void c_print_expr(FILE *out, const Expr *e);
void c_print_address(FILE *out, Elem elem, const Expr *pointer, const Expr *index);
/* `first` is C to put before the function's statements. */
void c_print_function(FILE *out, const Function *fn, const char *first, bool iso);
/* The types and macros that the functions are written in. */
void c_print_preamble(FILE *out, const CodegenOptions *options);
/* masks.c: whether NNCC_LOADn and NNCC_STOREn take such a vector; and those macros, if the module needs them. */
bool c_has_mask_macro(const Expr *vector);
void c_print_masks(FILE *out, const Module *m);
/* instructions.c: the macro that stands for an operation, or NULL if it has none; and those that a module needs. */
const char *c_instruction_macro(const Expr *e);
void c_print_instructions(FILE *out, const Module *m);
/* The part of the preamble that holds float arithmetic to its meaning under any flags. */
void c_print_float_rules(FILE *out, bool iso);

#endif
