/* The size of an axis, which may vary at run time.
 *
 * A Dim is an integer polynomial over atoms. An atom is a symbol, such as `batch`, or a minimum, a maximum or a
 * quotient of two Dims. Every symbol has bounds, so every Dim has too, and memory is laid out for the upper ones.
 * Polynomials are interned in a normal form: (T + 1) * 2 and 2 * T + 2 are the same Dim.
 *
 * Each caller asks one of three questions: dim_equal or dim_at_most for correctness, dim_max for memory, and
 * dim_typical for tuning. There is no solver. What these cannot prove is checked at run time (ir/graph/sizes.h). */
#ifndef NNCC_IR_DIM_DIM_H
#define NNCC_IR_DIM_DIM_H

#include "ir/support/arena.h"
#include "ir/support/error.h"
#include "ir/support/map.h"

/* A zeroed Dim is the number 0. */
typedef struct Dim {
    int64_t constant;
    struct Polynomial *terms; /* all but the constant one; NULL if the size is fixed */
} Dim;

typedef LIST(Dim) Dims;

static inline Dim dim_of_int(int64_t value)
{
    return (Dim){.constant = value};
}

static inline Dim dim_itself(Dim d)
{
    return d;
}

/* An integer or a Dim, as a Dim. The macros that use it take either, in the manner of <tgmath.h>. */
#define DIM(x) _Generic((x), Dim: dim_itself, default: dim_of_int)(x)

/* Arithmetic. It saturates, as sat_add does. Division rounds down, and a divisor is positive. */
#define dim_add(a, b) dims_add(DIM(a), DIM(b))
#define dim_sub(a, b) dims_sub(DIM(a), DIM(b))
#define dim_mul(a, b) dims_mul(DIM(a), DIM(b))
#define dim_div(a, b) dims_div(DIM(a), DIM(b))
#define dim_mod(a, b) dims_mod(DIM(a), DIM(b))
#define dim_ceil_div(a, b) dims_ceil_div(DIM(a), DIM(b))
#define dim_round_up(a, b) dims_mul(dim_ceil_div(a, b), DIM(b))
#define dim_smaller(a, b) dims_smaller(DIM(a), DIM(b))
#define dim_larger(a, b) dims_larger(DIM(a), DIM(b))
Dim dims_add(Dim a, Dim b);
Dim dims_sub(Dim a, Dim b);
Dim dims_mul(Dim a, Dim b);
Dim dims_div(Dim a, Dim b);
Dim dims_mod(Dim a, Dim b);
Dim dims_ceil_div(Dim a, Dim b);
Dim dims_smaller(Dim a, Dim b);
Dim dims_larger(Dim a, Dim b);
/* 1 or 0. Times that, a term counts only at some sizes. */
#define dim_is_less(a, b) dims_is_less(DIM(a), DIM(b))
Dim dims_is_less(Dim a, Dim b);
/* Rounds toward zero, as C does. */
Dim dim_truncated_div(Dim a, Dim b);

/* Long division of polynomials: a = quotient * b + *rest. The rest need not be less than b, unless both are fixed. */
Dim dim_long_division(Dim a, Dim b, Dim *rest);
/* Whether a = *quotient * b at every size. The quotient may be NULL. */
#define dim_is_multiple(a, b, quotient) dims_divide_exactly(DIM(a), DIM(b), quotient)
bool dims_divide_exactly(Dim a, Dim b, Dim *quotient);
/* The number that divides all coefficients, with the sign of the leading one: -2 for 4 - 2 * T. */
int64_t dim_content(Dim d);

static inline bool dim_is_fixed(Dim d)
{
    return !d.terms;
}

/* Whether the two have one normal form. Others may still be equal at some sizes, or even at all. */
#define dim_equal(a, b) dims_equal(DIM(a), DIM(b))
static inline bool dims_equal(Dim a, Dim b)
{
    return a.constant == b.constant && a.terms == b.terms;
}

/* bounds.c. No size lies outside dim_min and dim_max, though none may reach them. */
int64_t dim_min(Dim d);
int64_t dim_max(Dim d);
/* Whether a <= b at every size. False means only that this is not proved. */
#define dim_at_most(a, b) dims_at_most(DIM(a), DIM(b))
bool dims_at_most(Dim a, Dim b);
bool dims_never_equal(Dim a, Dim b); /* likewise */

/* The value where each symbol has its typical size. */
int64_t dim_typical(Dim d);
/* The value where symbol i is sizes[i]. */
int64_t dim_evaluate(Dim d, const int64_t *sizes);
/* For code that cannot do with a size that varies. One that does fails the compilation, and gives its upper bound. */
int64_t dim_fixed(Dim d);

/* A size that is known only at run time. */
typedef struct Symbol {
    const char *name;       /* an identifier, and unique */
    const char *model_name; /* as the model or the user spells it */
    int number;             /* its place in the table */
    Dim value;              /* the symbol itself */
    Dim low, high;          /* they may name earlier symbols */
    int64_t typical;
    bool is_computed; /* by an OP_SIZE, from data; else the caller gives it */
    bool is_position; /* a computed one that says where to cut, and not how much there is */
} Symbol;

typedef LIST(Symbol *) Symbols;

/* All the symbols and polynomials of one model. */
typedef struct DimTable DimTable;

/* dim_fixed reports to the error. */
DimTable *dim_table_new(Arena *arena, Error *err);
Symbols dim_table_symbols(const DimTable *table);
/* The typical size starts in the middle of the range. */
Symbol *symbol_new(DimTable *table, const char *name, Dim low, Dim high);
/* The symbol, if the Dim is just that; else NULL. */
Symbol *dim_as_symbol(Dim d);
bool symbols_contain(Symbols list, const Symbol *symbol);
/* Adds those that the Dim names, and the list does not hold yet. */
void dim_collect_symbols(Dim d, Arena *arena, Symbols *list);
/* Whether it names a symbol that is computed from data. */
bool dim_depends_on_data(Dim d);

/* text.c: 2*T+(H+1)/2, with min(a,b) and max(a,b). */
void dim_print(FILE *out, Dim d);
void symbol_print(FILE *out, const Symbol *symbol); /* T = 1..512 */
/* Reads that, and the spellings of exporters: spaces, //, floor(), Min and Max. `names` leads to a Dim
 * for each name. Moves *text past what it has read. */
bool dim_parse(const Map *names, const char **text, Dim *d, Error *err);

#endif
