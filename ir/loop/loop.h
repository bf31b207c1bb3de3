/* The loop IR: small structured functions over pointers, scalars and fixed-width vectors.
 *
 * It has three consumers: the interpreter, the LLVM builder and the C printer. Its operations are those of a machine,
 * each with a stated domain; ir/loop/scalar.h builds the total operations of the graph out of them.
 *
 * Every value is computed by one statement from variables and constants. Only index and address arithmetic forms
 * deeper trees, which lets the builder simplify it. */
#ifndef NNCC_IR_LOOP_LOOP_H
#define NNCC_IR_LOOP_LOOP_H

#include "ir/support/arena.h"
#include "ir/support/error.h"
#include "ir/type.h"

enum { MAX_LANES = 64 };

typedef enum ExprKind {
    EX_CONST,  /* the same value in every lane */
    EX_VAR,    /* a parameter, a loop counter or a local */
    EX_SYMBOL, /* the address of named constant data */
    EX_OFFSET, /* a pointer plus an index, in bytes */
    EX_LOAD,   /* pointer, index in elements, perhaps a count of lanes. Lanes past it, or past `active`, are zero */
    /* Integers wrap, except INDEX, which must not overflow. */
    EX_ADD,
    EX_SUB,
    EX_MUL,
    EX_DIV, /* integers: truncates; the divisor is not 0 and the result fits; for INDEX neither operand is negative */
    EX_REM, /* integers only, likewise */
    EX_AND, /* these three: integers and BOOL */
    EX_OR,
    EX_XOR,
    EX_SHL, /* by less than the width */
    EX_SHR, /* arithmetic for signed types */
    EX_EQ,  /* comparisons give BOOL; with a NaN only EX_NE is true */
    EX_NE,
    EX_LT,
    EX_LE,
    EX_SELECT,
    EX_ANY, /* whether a BOOL vector is true in some lane */
    EX_FMA, /* a * b + c, rounded once or twice */
    /* I32. c plus the dot product of the narrow integers packed in each lane of a and of b. Never saturates. */
    EX_DOT_I16, /* two I16 in each */
    EX_DOT_I8,  /* four I8 in each */
    EX_DOT_U8,  /* four U8 in a, four I8 in b */
    /* The same factors, but each half of a lane is an I16 sum of its own, which takes two products. Their sum must fit.
     */
    EX_DOT_HALVES,
    /* I32 again, where a and b are sixteen I8 in four lanes. */
    EX_DOT_ACROSS, /* c is a scalar, and takes all the products */
    EX_DOT_MATRIX, /* lane 2i + j takes the eight products of half i of a and half j of b */
    EX_WIDEN_I8,   /* I32. Bytes b and b + 2 of a, as two I16; b is the constant 0 or 1 */
    /* I32 in fixed point, where b is not negative. Nothing overflows, and rounding is half up.
     * For scalars, a multiplier is at least 2^30 and a shift at least 1. */
    EX_MUL_Q31,       /* a * b >> 31 */
    EX_MUL_Q31_ROUND, /* the same, rounded */
    EX_SHR_ROUND,     /* a >> b, rounded; b is less than 32 */
    /* Between F32 and the bits of a float16 as a U16, to nearest even. The interpreter is not given these two. */
    EX_WIDEN_F16,
    EX_NARROW_F16,
    /* For products in bfloat16. Either may take a subnormal number for zero. */
    EX_NARROW_BF16, /* the bits of the nearest bfloat16 as a U16, from F32 */
    EX_DOT_BF16,    /* F32. c plus the two products of the bfloat16 in each I32 of a and of b, however that rounds */
    EX_SQRT,
    EX_LIBM,    /* the named function of one or two scalars */
    EX_CONVERT, /* between numbers; a float is truncated and must fit, an integer wraps. Or a POINTER to U64 */
    EX_BITCAST, /* the same bits as another type, perhaps with other lanes */
    EX_SPLAT,
    EX_SHUFFLE, /* lane i of the result is lane mask[i] of the two operands joined; one lane is a scalar */
} ExprKind;

typedef struct Expr {
    ExprKind kind;
    Elem elem; /* a compute type, INDEX or POINTER */
    int lanes;
    struct Expr *arg[3];
    Scalar value;      /* EX_CONST */
    const char *name;  /* EX_VAR: a hint for the reader; EX_SYMBOL, EX_LIBM: the symbol */
    const int *mask;   /* EX_SHUFFLE */
    int active;        /* EX_LOAD */
    int64_t low, high; /* a scalar INDEX, or the active lanes of a loaded I32, lie in this closed range */
    const Dim *last;   /* an INDEX is at most this, if it is given: a counter up to a size that varies */

    /* EX_VAR */
    int id;             /* dense within the function */
    int depth;          /* how many blocks were open around its definition; 1 for a parameter */
    int uses;           /* how often it is read; set by function_finish */
    bool is_mutable;    /* may be the target of ST_SET */
    const char *c_type; /* of a parameter of an exported function */
    int array_length;   /* of one that the header declares as an array; else 0 */
    const Dim *size;    /* what the caller passes, for a parameter that is a size */
} Expr;

typedef LIST(Expr *) Exprs;
typedef LIST(struct Stmt *) Block;

typedef enum StmtKind {
    ST_LET,      /* var = value */
    ST_SET,      /* the same, to a mutable variable that exists */
    ST_STORE,    /* pointer[index] = the first `active` lanes of value, or the first `end` if that is given */
    ST_COPY,     /* `value` bytes from `source` to `pointer`; they do not overlap */
    ST_PREFETCH, /* a hint that pointer will be read; it need not be a valid address */
    ST_FOR,      /* for var from begin up to end */
    ST_PARALLEL, /* a ST_FOR whose iterations are independent; see function_split_parallel */
    ST_WHILE,    /* while value, a mutable BOOL, is true */
    ST_IF,
    ST_CALL,     /* var = callee(args); var is NULL unless the callee returns a status */
    ST_DISPATCH, /* callee(args, task, tasks) for each of up to `tasks` tasks, on the nncc_pool at `pointer` */
    ST_HOOK,     /* calls the Hook at `pointer` with the I32 `value` */
    ST_RETURN,   /* leave with the status or the number `value` */
} StmtKind;

typedef struct Stmt {
    StmtKind kind;
    Expr *var, *value, *pointer, *index, *source, *begin, *end;
    Expr *task; /* ST_PARALLEL: the number of the task that runs an iteration, which selects its scratch memory */
    int active; /* ST_STORE */
    int tasks;  /* ST_DISPATCH */
    Block body, otherwise;
    const struct Function *callee;
    Exprs args;
} Stmt;

typedef struct Function {
    const char *name;
    const char *comment; /* may be NULL; text from the compiler, never from a model */
    Exprs params;        /* POINTER or INDEX */
    Exprs sizes;         /* the parameters that ix_dim has asked for; they join the others when the function is done */
    Exprs vars;          /* by id */
    Block body;
    bool returns_status; /* an I32, which is 0 when the end is reached */
    bool returns_number; /* an I64 instead, as its last statement says. Only the user's code calls such a function */
    bool is_exported;
    int variant;  /* with several processors: the oldest that may run it */
    bool is_task; /* the callee of a ST_DISPATCH */
} Function;

/* A way out of generated code into the program that runs it. Make this the first member of a struct. */
typedef struct Hook {
    void (*call)(struct Hook *hook, int32_t value);
} Hook;

/* The statuses of a run. The values are part of the generated interface. */
enum { STATUS_OK = 0, STATUS_INDEX_OUT_OF_RANGE = 1, STATUS_BAD_CALL = 2, STATUS_BAD_SIZE = 4 };

const char *expr_kind_name(ExprKind kind);
const char *expr_kind_infix(ExprKind kind); /* the operator in C, or NULL */
/* The type of the factors in operand 0 or 1 of a dot product. */
Elem dot_factor(ExprKind kind, int operand);
/* Calls visit on every variable that the statement itself reads, leaving out nested blocks. */
void stmt_visit_reads(const Stmt *stmt, void (*visit)(Expr *var, void *context), void *context);

/* Drops what is never used, and counts the uses of the rest. */
void function_finish(Function *fn);
const char *function_result_c_type(const Function *fn);
bool function_verify(const Function *fn, Error *err);
void function_print(FILE *out, const Function *fn);

typedef LIST(Function *) Functions;

/* Moves each ST_PARALLEL, which no consumer takes, into a function of its own, appended to `tasks`, and leaves a
 * ST_DISPATCH. A task takes one contiguous share of the iterations, and can read only the function's parameters.
 * The function gains a last parameter, the pool. Returns false, with no change, if it has no parallel loop. */
bool function_split_parallel(Arena *arena, Function *fn, int threads, Functions *tasks);

/* Runs a function. Each loop iteration takes one from *budget, if given; INTERPRET_OVER_BUDGET stops the run. */
enum { INTERPRET_OVER_BUDGET = -1 };
int interpret(const Function *fn, const Scalar *args, int64_t *budget);

#endif
