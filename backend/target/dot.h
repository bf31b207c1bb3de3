/* The instructions that multiply and add. Each lane of a sum takes a group of 1 to 16 products at once. */
#ifndef NNCC_BACKEND_TARGET_DOT_H
#define NNCC_BACKEND_TARGET_DOT_H

#include "backend/target/target.h"
#include "ir/loop/loop.h"

/* How an LLVM intrinsic f takes the factors a and b, and the sum c. */
typedef enum DotForm {
    DOT_WITHOUT_SUM, /* c + f(a, b), on vectors of the factors */
    DOT_IN_HALVES,   /* the same, with c as 16-bit lanes */
    DOT_SUM_FIRST,   /* f(c, a, b), on 32-bit words */
    DOT_OVERLOADED,  /* f(c, a, b), on vectors of the factors */
    DOT_SUM_LAST,    /* f(a, b, c), on words */
    DOT_AFTER_FLAGS, /* f(0, 0, 0, c, a, b), on vectors of the factors */
} DotForm;

typedef struct TileShape {
    int rows, vectors;
    int steps; /* of k in one iteration of the inner loop; 0 stands for 1 */
    int sums;  /* if not 0, a tile of fewer vectors may be as tall as has so many */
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
    bool by_element; /* it can take one lane of a register in place of a broadcast, so one load serves all the steps */
    int latency;     /* the cycles until its sum can be added to again, if that is longer than for a multiply-add */
} DotInstruction;

/* Two products of such a weight and an unsigned byte fit 16 bits. */
enum { MAX_SMALL_WEIGHT = 64 };

/* What a layer can make use of. */
typedef struct DotLimits {
    int group; /* of more than two only for weights of type I8 */
    int lanes; /* where vectors can be wider than one register */
    int64_t rows;
    bool has_small_weights; /* of at most MAX_SMALL_WEIGHT in size */
} DotLimits;

/* The best for integers of at most 16 bits. */
DotInstruction integer_dot(const Target *target, DotLimits limits);
/* Lets its narrower tiles be taller, if the instruction needs no register for a product. */
DotInstruction with_tall_tiles(DotInstruction dot);
/* The best for unsigned codes of 4 or 8 bits and signed bytes, among those that have one column in each lane. */
DotInstruction block_dot(const Target *target, int bits);
/* The multiply-add of float32: with weights that it loads, and with weights that it must first expand from integers. */
DotInstruction float_dot(const Target *target);
DotInstruction expanding_dot(const Target *target);
/* The multiply-add for F32 or for F64. */
DotInstruction real_dot(const Target *target, Elem elem);

/* The dot product of bfloat16 pairs. On a processor that lacks it, the emitters spell it out. */
DotInstruction bfloat16_dot(const Target *target);
/* Its time over that of a multiply-add of as many lanes. */
int bfloat16_dot_cost(const Target *target);
/* The processor of the target's list that is fastest at it; NULL if none has the instruction. */
const Target *best_at_bfloat16(const Target *target);

/* The instruction for an operation of the loop IR, or NULL if the target has none. */
const DotInstruction *find_dot(const Target *target, ExprKind kind, int lanes);

#endif
