/* The scalar operations of the graph, written once as loop IR for any number of lanes.
 *
 * Each is defined for every input. Integers wrap. Integer division and remainder by zero give 0. A shift by the width
 * or more shifts everything out. A NaN comes through max and min. A float becomes an integer by truncation, with NaN
 * as 0: it saturates at 32 bits or more, and wraps from there into a narrower type. */
#ifndef NNCC_IR_LOOP_SCALAR_H
#define NNCC_IR_LOOP_SCALAR_H

#include "ir/loop/build.h"

typedef enum ScalarOp {
    S_NONE,
    S_CAST,
    S_BITCAST,
    S_NEG,
    S_ABS,
    S_SIGN,
    S_NOT,
    S_FLOOR,
    S_CEIL,
    S_ROUND, /* half to even */
    S_SQRT,
    S_EXP,
    S_EXPM1,
    S_LOG,
    S_LOG1P,
    S_TANH,
    S_ERF,
    S_SIGMOID,
    S_SOFTPLUS,
    S_MISH,
    S_GELU,
    S_GELU_TANH,
    S_SIN,
    S_COS,
    S_TAN,
    S_ASIN,
    S_ACOS,
    S_ATAN,
    S_SINH,
    S_COSH,
    S_ASINH,
    S_ACOSH,
    S_ATANH,
    S_ADD,
    S_SUB,
    S_MUL,
    S_DIV,
    S_REM, /* with the sign of the dividend */
    S_POW,
    S_MAX,
    S_MIN,
    S_AND,
    S_OR,
    S_XOR,
    S_SHL,
    S_SHR,
    S_EQ,
    S_LT,
    S_LE,
    S_SELECT,
    /* The operands of the first three differ in type. Ties go to even, and a NaN to the lowest integer. */
    S_QUANTIZE,   /* saturate(round(x / scale) + zero_point) */
    S_DEQUANTIZE, /* (q - zero_point) * scale */
    S_REQUANTIZE, /* saturate(round((float)sum * multiplier) + zero_point) */
    /* x * multiplier / 2^31 / 2^shift, all I32 */
    S_SCALE_ONCE,  /* rounds half up; the shift is from -30 to 31 */
    S_SCALE_TWICE, /* the first division rounds half up, the second half away from zero; the shift is from 0 to 31 */
    SCALAR_OP_COUNT,
} ScalarOp;

typedef struct ScalarInfo {
    const char *name, *glow_name;
    int arity;
    enum { TAKES_ANY, TAKES_NUMBERS, TAKES_FLOATS, TAKES_INTEGERS, TAKES_BITS /* integers and bool */ } takes;
    bool gives_bool;
    bool is_costly; /* a polynomial or a call to libm, and so slower than a look-up in a table */
} ScalarInfo;

const ScalarInfo *scalar_info(ScalarOp op);
bool scalar_accepts(ScalarOp op, Elem elem);
/* What a reduction by op starts from. */
Scalar scalar_identity(ScalarOp op, Elem elem);

/* Any operation but the two casts, on values of a compute type. */
Expr *scalar_apply(Builder *b, ScalarOp op, Expr *const *args);
Expr *scalar_binary(Builder *b, ScalarOp op, Expr *x, Expr *y);
Expr *scalar_negate(Builder *b, Expr *x);
Expr *scalar_abs(Builder *b, Expr *x);
Expr *scalar_cast(Builder *b, Expr *x, Elem elem); /* to a compute type */
/* Combines the lanes of x into one. */
Expr *scalar_across(Builder *b, ScalarOp op, Expr *x);

/* math.c: polynomials for F32, within a few units in the last place; libm for F64. */
Expr *math_exp(Builder *b, Expr *x);
/* Cheaper: results below 1e-38 become 0, and those above 2e38 infinity. */
Expr *math_exp_quick(Builder *b, Expr *x);
Expr *math_expm1(Builder *b, Expr *x);
Expr *math_log(Builder *b, Expr *x);
Expr *math_log1p(Builder *b, Expr *x);
Expr *math_tanh(Builder *b, Expr *x);
Expr *math_erf(Builder *b, Expr *x);
Expr *math_sigmoid(Builder *b, Expr *x);
Expr *math_softplus(Builder *b, Expr *x);
Expr *math_mish(Builder *b, Expr *x);
Expr *math_round(Builder *b, Expr *x);

/* math.c, trigonometry.c and power.c: for F32 alone, where Builder.inlines_libm asks for them. */
Expr *math_sinh(Builder *b, Expr *x);
Expr *math_cosh(Builder *b, Expr *x);
Expr *math_asinh(Builder *b, Expr *x);
Expr *math_acosh(Builder *b, Expr *x);
Expr *math_atanh(Builder *b, Expr *x);
Expr *math_sin(Builder *b, Expr *x);
Expr *math_cos(Builder *b, Expr *x);
Expr *math_tan(Builder *b, Expr *x);
Expr *math_asin(Builder *b, Expr *x);
Expr *math_acos(Builder *b, Expr *x);
Expr *math_atan(Builder *b, Expr *x);
Expr *math_pow(Builder *b, Expr *x, Expr *y);
Expr *math_fmod(Builder *b, Expr *x, Expr *y); /* exact */

/* storage.c: between a tensor's element type and its compute type. Floats round to nearest even, and overflow to
 * infinity, else to NaN, else to their largest value. */
Expr *storage_encode(Builder *b, Elem elem, Expr *value); /* gives the bits, as an unsigned integer */
Expr *storage_decode(Builder *b, Elem elem, Expr *bits);
/* storage_encode for the operands of EX_DOT_BF16, which is faster because subnormal numbers may become zero. */
Expr *bfloat16_factors(Builder *b, Expr *x);
/* The value that a store and a load would leave. */
Expr *storage_round(Builder *b, Elem elem, Expr *value);
Expr *storage_load(Builder *b, Elem elem, Expr *pointer, Expr *index, Lanes lanes);
/* An element narrower than a byte is merged into its byte, so neighbours must be stored by one thread. */
void storage_store(Builder *b, Elem elem, Expr *pointer, Expr *index, Expr *value, Lanes lanes);

#endif
