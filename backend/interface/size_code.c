/* A Dim as loop IR. The arithmetic is in 64 bits on every target, since a term may be larger than the size. */
#include "backend/interface/size_code.h"

#include "ir/dim/polynomial.h"

SizeCode size_code_new(Builder *b, Expr *workspace)
{
    return (SizeCode){b, workspace, {.arena = b->arena}};
}

/* In 32 bits where the bounds allow: on a 32-bit target, a wider division is a call into the compiler's library. */
static Expr *floor_quotient(SizeCode *code, Dim dividend, Dim divisor)
{
    Builder *b = code->b;
    int64_t reach = max_i64(dim_max(dividend), sat_mul(dim_min(dividend), -1));
    Elem elem = sat_add(reach, dim_max(divisor)) < INT32_MAX && dim_min(divisor) > INT32_MIN ? I32 : I64;
    Expr *x = ex_convert(b, size_value(code, dividend), elem);
    Expr *y = ex_convert(b, size_value(code, divisor), elem);
    y = dim_min(divisor) > 0 ? y : ex_max(b, y, ex_int(b, elem, 1));
    if (dim_min(dividend) < 0) {
        Expr *lowered = ex_sub(b, x, ex_sub(b, y, ex_int(b, elem, 1)));
        x = ex_select(b, ex_lt(b, x, ex_int(b, elem, 0)), lowered, x);
    }
    return ex_convert(b, ex_div(b, x, y), I64);
}

static Expr *compute_atom(SizeCode *code, const Atom *atom)
{
    Builder *b = code->b;
    if (atom->kind == ATOM_SYMBOL)
        return ex_load(b, I64, code->workspace, ix(b, atom->symbol->number), SCALAR);
    if (atom->kind == ATOM_QUOTIENT)
        return floor_quotient(code, atom->a, atom->b);
    Expr *x = size_value(code, atom->a);
    Expr *y = size_value(code, atom->b);
    return (atom->kind == ATOM_MIN ? ex_min : atom->kind == ATOM_MAX ? ex_max : ex_mul)(b, x, y);
}

static Expr *atom_value(SizeCode *code, const Atom *atom)
{
    Expr *value = map_find(&code->atoms, &atom->id, sizeof atom->id);
    if (!value) {
        value = compute_atom(code, atom);
        *map_slot(&code->atoms, &atom->id, sizeof atom->id) = value;
    }
    return value;
}

Expr *size_value(SizeCode *code, Dim size)
{
    Builder *b = code->b;
    Expr *sum = size.constant || !size.terms ? ex_int(b, I64, size.constant) : NULL;
    for (int i = 0; size.terms && i < size.terms->len; i++) {
        Term term = size.terms->at[i];
        Expr *product = term.coefficient == 1 ? NULL : ex_int(b, I64, term.coefficient);
        for (const Monomial *m = term.monomial; m; m = m->rest)
            product = product ? ex_mul(b, product, atom_value(code, m->atom)) : atom_value(code, m->atom);
        sum = sum ? ex_add(b, sum, product) : product;
    }
    return sum;
}

Expr *size_as_index(SizeCode *code, Dim size)
{
    return dim_is_fixed(size) ? ix(code->b, size) : ex_convert(code->b, size_value(code, size), INDEX);
}

Expr *size_at_most(SizeCode *code, Dim a, Dim b)
{
    if (dim_at_most(a, b))
        return ex_int(code->b, BOOL, 1);
    Expr *first = size_value(code, a);
    return ex_le(code->b, first, size_value(code, b));
}

void refuse_sizes_unless(Builder *b, Expr *condition)
{
    IF (b, ex_not(b, condition))
        st_return(b, ex_int(b, I32, STATUS_BAD_SIZE));
}

void define_symbol(SizeCode *code, const Symbol *symbol, Expr *value)
{
    Builder *b = code->b;
    refuse_sizes_unless(b, ex_le(b, size_value(code, symbol->low), value));
    refuse_sizes_unless(b, ex_le(b, value, size_value(code, symbol->high)));
    st_store(b, code->workspace, ix(b, symbol->number), value);
}
