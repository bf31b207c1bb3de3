/* NAME_self_test: code that runs the model on inputs that it makes up, and knows what should come out. */
#ifndef NNCC_BACKEND_INTERFACE_SELF_TEST_H
#define NNCC_BACKEND_INTERFACE_SELF_TEST_H

#include "backend/module.h"

/* The inputs follow from a small number, the pattern, so they take no flash. */
enum { PATTERNS = 12 };

typedef struct Expected {
    Tensor value;     /* in its compute type, at its actual shape */
    double tolerance; /* by how much any element may differ */
} Expected;

typedef struct Trial {
    int pattern;
    Expected *outputs;
} Trial;

typedef LIST(Trial) Trials;

/* What the generated code gives an input of the program for this pattern. */
Tensor self_test_input(Arena *arena, const Program *p, int input, int pattern);
/* The module has its entry points. */
void add_self_test(Module *m, Trials trials);
int64_t self_test_workspace_size(const Program *p);

#endif
