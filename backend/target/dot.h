/* The instructions that multiply and add. Each lane of a sum takes a group of one, two or four products at once. */
#ifndef NNCC_BACKEND_TARGET_DOT_H
#define NNCC_BACKEND_TARGET_DOT_H

#include "backend/target/target.h"
#include "ir/loop/loop.h"

/* How an LLVM intrinsic f takes the factors a and b, and the sum c. */
typedef enum DotForm {
    DOT_WITHOUT_SUM, /* c + f(a, b), on vectors of the factors */
    DOT_SUM_FIRST,   /* f(c, a, b), on 32-bit words */
    DOT_OVERLOADED,  /* f(c, a, b), on vectors of the factors */
    DOT_SUM_LAST,    /* f(a, b, c), on words */
    DOT_IN_HALVES,   /* likewise, for the even bytes and then the odd, widened to I16 */
} DotForm;

typedef struct TileShape {
    int rows, vectors;
} TileShape;

typedef struct DotInstruction {
    const char *name; /* in a kernel's plan */
    ExprKind kind;    /* a dot product of the loop IR, or EX_FMA */
    Elem factor;      /* the type that activations are converted to */
    int group, lanes;
    TileShape tile; /* the largest tile of sums that stays in registers. Zero leaves that to the planner */

    /* Only for a row of the table. */
    unsigned archs;          /* a bit for each Arch */
    const char *features[2]; /* that it needs */
    const char *intrinsic;
    DotForm form;
} DotInstruction;

/* The best for integers of at most 16 bits, with at most that many in a group. Groups of four are of bytes. */
DotInstruction integer_dot(const Target *target, int max_group);
/* The multiply-add of float32: with weights that it loads, and with weights that it must first expand from integers. */
DotInstruction float_dot(const Target *target);
DotInstruction expanding_dot(const Target *target);

/* The instruction for an operation of the loop IR, or NULL if the target has none. */
const DotInstruction *find_dot(const Target *target, ExprKind kind, int lanes);

#endif
