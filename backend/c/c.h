/* The C back end: a module as one source file, for gcc and clang. */
#ifndef NNCC_BACKEND_C_C_H
#define NNCC_BACKEND_C_C_H

#include "backend/module.h"

/* Whether the weights are too large to be written as numbers, and so need a file that the source pulls in. */
bool c_needs_weights_file(const Module *m);
/* The source includes the header. `weights_path` is that file's absolute path, or NULL. */
void c_print_module(FILE *out, const Module *m, const char *header_name, const char *weights_path);

/* For this folder's files. */
const char *c_scalar_type(Elem elem);
void c_print_type(FILE *out, Elem elem, int lanes);
void c_print_number(FILE *out, Elem elem, Scalar value);
void c_print_expr(FILE *out, const Expr *e);
void c_print_address(FILE *out, Elem elem, const Expr *pointer, const Expr *index);
void c_print_function(FILE *out, const Function *fn);

#endif
