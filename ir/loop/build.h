/* Builds loop IR functions, so that the nesting of a generator follows the nesting of what it generates:
 *
 *     FOR (b, i, n)
 *         st_store(b, out, i, ex_add(b, ex_load(b, F32, in, i, SCALAR), ex_number(b, F32, 1)));
 *
 * An ex_ function appends a statement that computes the value, there and then. A scalar operand beside a vector is
 * splatted. Do not leave the block macros with return, break or goto. */
#ifndef NNCC_IR_LOOP_BUILD_H
#define NNCC_IR_LOOP_BUILD_H

#include "ir/loop/loop.h"

typedef struct Builder {
    Arena *arena;
    Function *fn;
    LIST(Block *) open; /* innermost last */
    bool has_exact_fma; /* whether EX_FMA on floats is one instruction, which rounds once */
    Expr *task;         /* inside a ST_PARALLEL, the number of the running task; elsewhere 0 */
    /* The widest vector for which the target has EX_MUL_Q31 and its kin. If 0, formulas do without them. */
    int fixed_point_lanes;
    bool inlines_libm; /* whether float32 sin, pow and their kin are vector formulas, and not a call for each lane */
    bool converts_f16; /* whether it has instructions for EX_WIDEN_F16 and EX_NARROW_F16 */
    int bf16_lanes;    /* of its instruction for EX_NARROW_BF16, which also takes twice as many; or 0 */
} Builder;

Builder builder_new(Arena *arena, const char *name);
Expr *builder_param(Builder *b, Elem elem, const char *name);
Function *builder_finish(Builder *b);

/* How many lanes a vector has, and how many of them are in memory. */
typedef struct Lanes {
    int count, active;
    /* Where only the run knows how many: an INDEX from 1 to `active`, which masks the access. Else NULL. */
    Expr *actual;
    Dim row; /* if not 0, those in memory lie within one row of a tensor whose rows have this length */
} Lanes;

#define FULL(n) ((Lanes){(n), (n)})
#define SCALAR FULL(1)

/* For code that goes lane by lane: whether a lane is in memory, and its number, or else that of the last one that is.
 */
Expr *lane_is_active(Builder *b, Lanes lanes, int lane);
Expr *lane_or_last(Builder *b, Lanes lanes, int lane);

/* Constants */
Expr *ex_const(Builder *b, Elem elem, Scalar value);
Expr *ex_int(Builder *b, Elem elem, int64_t value); /* wraps to the type */
Expr *ex_number(Builder *b, Elem elem, double value);
Expr *ex_size(Builder *b, Elem elem, Dim size);         /* as a number of that type; it need not be fixed */
Expr *ex_like(Builder *b, const Expr *x, double value); /* with the type and lanes of x */
Expr *ex_symbol(Builder *b, const char *name);

/* Operations; see ExprKind for their domains. */
Expr *ex_binary(Builder *b, ExprKind kind, Expr *x, Expr *y);
#define BINARY_SHORTHAND(name, kind)                                                                                   \
    static inline Expr *name(Builder *b, Expr *x, Expr *y)                                                             \
    {                                                                                                                  \
        return ex_binary(b, kind, x, y);                                                                               \
    }
BINARY_SHORTHAND(ex_add, EX_ADD)
BINARY_SHORTHAND(ex_sub, EX_SUB)
BINARY_SHORTHAND(ex_mul, EX_MUL)
BINARY_SHORTHAND(ex_div, EX_DIV)
BINARY_SHORTHAND(ex_and, EX_AND)
BINARY_SHORTHAND(ex_or, EX_OR)
BINARY_SHORTHAND(ex_xor, EX_XOR)
BINARY_SHORTHAND(ex_eq, EX_EQ)
BINARY_SHORTHAND(ex_ne, EX_NE)
BINARY_SHORTHAND(ex_lt, EX_LT)
BINARY_SHORTHAND(ex_le, EX_LE)
#undef BINARY_SHORTHAND

Expr *ex_shl(Builder *b, Expr *x, int bits);
Expr *ex_shr(Builder *b, Expr *x, int bits);
Expr *ex_not(Builder *b, Expr *x);
Expr *ex_select(Builder *b, Expr *condition, Expr *x, Expr *y);
Expr *ex_any(Builder *b, Expr *condition); /* in any of its lanes */
/* x < y ? y : x and y < x ? y : x. So a NaN in x comes through, and one in y does not. */
Expr *ex_max(Builder *b, Expr *x, Expr *y);
Expr *ex_min(Builder *b, Expr *x, Expr *y);
Expr *ex_clamp(Builder *b, Expr *x, double low, double high);
Expr *ex_fma(Builder *b, Expr *x, Expr *y, Expr *z); /* for integers too */
Expr *ex_dot(Builder *b, ExprKind kind, Expr *x, Expr *y, Expr *sum);
/* EX_WIDEN_F16, EX_NARROW_F16 or EX_NARROW_BF16, on a vector that is filled up to `least_lanes` for the purpose. */
Expr *ex_convert_16_bit(Builder *b, ExprKind kind, Expr *x, int least_lanes);
Expr *ex_sqrt(Builder *b, Expr *x);
/* Lane by lane. `name` is the double version; y may be NULL. */
Expr *ex_libm(Builder *b, const char *name, Expr *x, Expr *y);
Expr *ex_convert(Builder *b, Expr *x, Elem elem);
Expr *ex_bitcast(Builder *b, Expr *x, Elem elem);

/* Vectors. Lane counts are powers of two. */
Expr *ex_splat(Builder *b, Expr *x, int lanes);
Expr *ex_shuffle(Builder *b, Expr *x, Expr *y, const int *mask, int lanes);
Expr *ex_lanes(Builder *b, Expr *x, int first, int lanes);      /* a part of x */
Expr *ex_join(Builder *b, Expr *const *parts, int count);       /* of a power of two of equal parts, in order */
Expr *ex_every_second(Builder *b, Expr *x, Expr *y, int first); /* lane of the two joined, from lane 0 or 1 on */
Expr *ex_lane_numbers(Builder *b, Elem elem, int lanes);        /* 0, 1, 2, ... */
/* x, with `filler` in the lanes that are not in memory. */
Expr *ex_fill_tail(Builder *b, Expr *x, Lanes lanes, Expr *filler);

/* Memory. Indices count elements of the type that is loaded or stored, which is never BOOL. */
Expr *ex_offset(Builder *b, Expr *pointer, Elem elem, Expr *index);
Expr *ex_load(Builder *b, Elem elem, Expr *pointer, Expr *index, Lanes lanes);
void st_store(Builder *b, Expr *pointer, Expr *index, Expr *value);
void st_store_part(Builder *b, Expr *pointer, Expr *index, Expr *value, Lanes lanes);
void st_copy(Builder *b, Expr *to, Expr *from, Expr *bytes);
void st_prefetch(Builder *b, Expr *pointer);

/* Variables. A local read as an operand gives the value that it has at that point. */
Expr *ex_let(Builder *b, Expr *value); /* computes a tree, or reads a local, once and now */
Expr *ex_local(Builder *b, const char *name, Expr *initial);
void st_set(Builder *b, Expr *local, Expr *value);

/* Returns the callee's status, or NULL if it has none. */
Expr *st_call(Builder *b, const Function *callee, Exprs args);
void st_hook(Builder *b, Expr *hook, Expr *value);
void st_return(Builder *b, Expr *status);

/* Index arithmetic, which is simplified using the ranges of loop counters (index.c). Each k and count is an integer or
 * a Dim. A Dim that varies becomes a parameter of the function. */
#define ix(b, k) ix_dim(b, DIM(k))
#define ix_plus(b, x, k) ix_plus_dim(b, x, DIM(k))
#define ix_times(b, x, k) ix_times_dim(b, x, DIM(k))
#define ix_madd(b, x, k, y) ix_madd_dim(b, x, DIM(k), y) /* x * k + y */
#define ix_div(b, x, k) ix_div_dim(b, x, DIM(k))         /* these two: x >= 0, k > 0 */
#define ix_mod(b, x, k) ix_mod_dim(b, x, DIM(k))
#define ix_within(b, x, count) ix_within_dim(b, x, DIM(count)) /* 0 <= x && x < count */
/* x, for use where the generator knows it to lie in [0, count). */
#define ix_assume(b, x, count) ix_assume_dim(b, x, DIM(count))
Expr *ix_dim(Builder *b, Dim k);
Expr *ix_plus_dim(Builder *b, Expr *x, Dim k);
Expr *ix_times_dim(Builder *b, Expr *x, Dim k);
Expr *ix_madd_dim(Builder *b, Expr *x, Dim k, Expr *y);
Expr *ix_div_dim(Builder *b, Expr *x, Dim k);
Expr *ix_mod_dim(Builder *b, Expr *x, Dim k);
Expr *ix_within_dim(Builder *b, Expr *x, Dim count);
Expr *ix_assume_dim(Builder *b, Expr *x, Dim count);
/* Between a row-major index and its coordinates. */
Expr *ix_flatten(Builder *b, Expr *const *coordinates, Shape shape);
#define ix_unflatten(b, index, shape, coordinates) ix_unflatten_shape(b, index, AS_SHAPE(shape), coordinates)
void ix_unflatten_shape(Builder *b, Expr *index, Shape shape, Expr **coordinates);

/* What is known of an index (index_facts.c). */
/* Whether it is made of sizes and numbers alone, and then its value. */
bool ix_is_size(const Expr *x, Dim *value);
/* The greatest value that it takes, in terms of the sizes; INT64_MAX if that is not known. */
Dim ix_last(const Expr *x);
/* Whether it is always a multiple of the factor. */
bool ix_is_multiple(const Expr *x, int64_t factor);
/* A term of a sum as base * coefficient. Returns the base, or NULL if it is 1. */
Expr *ix_term(const Expr *x, Dim *coefficient);

/* Blocks. A loop of one iteration, and a condition that is known, leave no statement of their own. */
#define FOR(b, i, count) FOR_RANGE (b, i, ix(b, 0), ix(b, count))
#define FOR_RANGE(b, i, begin, end) for (Expr * (i) = loop_open(b, ST_FOR, #i, begin, end); i; (i) = block_close(b))
#define IF(b, condition) UNTIL_CLOSED(b, if_open(b, condition), LINE_NAME(depth_, __LINE__))
#define WHILE(b, local) UNTIL_CLOSED(b, while_open(b, local), LINE_NAME(depth_, __LINE__))
#define UNTIL_CLOSED(b, opening, depth) for (int depth = (opening); (b)->open.len > (depth); block_close(b))
#define LINE_NAME(name, line) JOINED_NAME(name, line)
#define JOINED_NAME(name, line) name##line

Expr *loop_open(Builder *b, StmtKind kind, const char *name, Expr *begin, Expr *end);
/* These two return the depth outside the block. */
int if_open(Builder *b, Expr *condition);
int while_open(Builder *b, Expr *local);
/* Inside IF: what follows runs when the condition is false. The condition must not be a constant. */
void st_else(Builder *b);
Expr *block_close(Builder *b); /* returns NULL */

/* One loop per axis, whose counters go to `coordinates`. The shape is not empty. */
#define FOR_ALL(b, coordinates, shape)                                                                                 \
    for (int depth_ = loops_open(b, coordinates, AS_SHAPE(shape)), once_ = 1; once_; once_ = loops_close(b, depth_))
int loops_open(Builder *b, Expr **coordinates, Shape shape);
int loops_close(Builder *b, int depth); /* returns 0 */

/* For the builder's own files. */
Expr *expr_new(Builder *b, ExprKind kind, Elem elem, int lanes);
Stmt *stmt_append(Builder *b, StmtKind kind);
Expr *var_new(Builder *b, Elem elem, int lanes, const char *name);
/* NULL for an operation that is not kept as a tree. */
Expr *index_binary(Builder *b, ExprKind kind, Expr *x, Expr *y);
/* Computes a tree that is defined for all values just once, before the open blocks that do not change it. */
Expr *index_hoist(Builder *b, Expr *x);
/* Records a bound on an index, if it is one that varies. */
void index_set_last(Builder *b, Expr *x, Dim last);

#endif
