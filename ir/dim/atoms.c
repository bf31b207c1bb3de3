/* The operations that leave the polynomials: quotient, minimum and maximum. Each simplifies as far as it can, so that
 * sizes which are equal mostly look equal too, and makes an atom of what is left. */
#include "ir/dim/polynomial.h"

static DimTable *table_of(Dim a, Dim b)
{
    return (a.terms ? a.terms : b.terms)->table;
}

static Dim atom_or_number(Atom atom)
{
    return atom.low == atom.high ? DIM(atom.low) : atom_new(table_of(atom.a, atom.b), atom);
}

/* A term of d that is a quotient by a number, or NULL. */
static const Atom *find_inner_quotient(Dim d, Dim *term)
{
    for (int i = 0; i < d.terms->len; i++) {
        *term = dim_of_term(d.terms->table, d.terms->at[i]);
        const Atom *atom = terms_as_atom(*term);
        if (atom && atom->kind == ATOM_QUOTIENT && dim_is_fixed(atom->b))
            return atom;
    }
    return NULL;
}

/* No coefficient of a is a multiple of k, and its constant lies in [0, k). */
static Dim divide_by_number(Dim a, int64_t k)
{
    if (dim_is_fixed(a))
        return DIM(0);
    /* (2*T + 1) / 4  =>  T / 2 */
    int64_t common = gcd_i64(dim_content((Dim){.terms = a.terms}), k);
    if (common > 1)
        return dim_div(dim_div(a, common), k / common);
    /* (H/2 + 1) / 2  =>  (H + 2) / 4, so that a chain of strided layers stays one atom */
    Dim term;
    const Atom *inner = find_inner_quotient(a, &term);
    if (inner && sat_mul(inner->b.constant, k) < INT32_MAX)
        return dim_div(dim_add(inner->a, dim_mul(dim_sub(a, term), inner->b)), dim_mul(inner->b, k));
    return atom_or_number(
        (Atom){ATOM_QUOTIENT, .a = a, .b = DIM(k), .low = floor_div(dim_min(a), k), .high = floor_div(dim_max(a), k)});
}

Dim dims_div(Dim a, Dim b)
{
    assert(b.terms || b.constant > 0);
    Dim rest;
    Dim quotient = dim_long_division(a, b, &rest);
    if (dim_is_fixed(b))
        return dim_add(quotient, divide_by_number(rest, b.constant));
    if (dim_equal(rest, 0) || (dim_at_most(0, rest) && dim_at_most(rest, dim_sub(b, 1))))
        return quotient;
    if (dim_equal(rest, -1) || (dim_at_most(rest, -1) && dim_at_most(0, dim_add(rest, b))))
        return dim_sub(quotient, 1);
    int64_t least = max_i64(dim_min(b), 1);
    int64_t greatest = max_i64(dim_max(b), 1);
    return atom_or_number((Atom){ATOM_QUOTIENT, .a = a, .b = b,
                                 .low = floor_div(dim_min(a), dim_min(a) < 0 ? least : greatest),
                                 .high = floor_div(dim_max(a), dim_max(a) < 0 ? greatest : least)});
}

Dim dims_mod(Dim a, Dim b)
{
    return dim_sub(a, dim_mul(dim_div(a, b), b));
}

Dim dims_ceil_div(Dim a, Dim b)
{
    Dim quotient;
    if (dim_is_multiple(a, b, &quotient))
        return quotient;
    return dim_add(dim_div(dim_sub(a, 1), b), 1);
}

/* In normal form the newer polynomial is first, and has no constant: min(3, T - 5)  =>  min(T, 8) - 5. */
static Dim extreme(AtomKind kind, Dim a, Dim b)
{
    if (!a.terms || (b.terms && b.terms->id > a.terms->id))
        return extreme(kind, b, a);
    Atom atom = {kind, .a = {.terms = a.terms}, .b = dim_sub(b, a.constant)};
    int64_t (*pick)(int64_t, int64_t) = kind == ATOM_MIN ? min_i64 : max_i64;
    atom.low = pick(dim_min(atom.a), dim_min(atom.b));
    atom.high = pick(dim_max(atom.a), dim_max(atom.b));
    return dim_add(atom_or_number(atom), a.constant);
}

Dim dims_smaller(Dim a, Dim b)
{
    if (dim_at_most(a, b))
        return a;
    return dim_at_most(b, a) ? b : extreme(ATOM_MIN, a, b);
}

Dim dims_larger(Dim a, Dim b)
{
    if (dim_at_most(b, a))
        return a;
    return dim_at_most(a, b) ? b : extreme(ATOM_MAX, a, b);
}

Dim dims_is_less(Dim a, Dim b)
{
    if (dim_at_most(b, a))
        return DIM(0);
    return dim_at_most(dim_add(a, 1), b) ? DIM(1) : dim_smaller(dim_larger(dim_sub(b, a), 0), 1);
}

Dim dim_truncated_div(Dim a, Dim b)
{
    return dim_sub(dim_div(dim_larger(a, 0), b), dim_div(dim_larger(dim_mul(a, -1), 0), b));
}
