/* Bounds on a Dim, which are also how anything is proved about one: a <= b if a - b is at most 0.
 *
 * Interval arithmetic takes each atom on its own, and so cannot tell that T - T/2 is never negative. So atoms are also
 * eliminated one by one, as in Fourier-Motzkin elimination: each is replaced by a bound on it in terms of older atoms,
 * until a number is left. The better of the two results is kept. */
#include "ir/dim/polynomial.h"

/* Each minimum or maximum doubles the cases. Past these limits, one question makes do with intervals. */
enum { MAX_PROOF_STEPS = 400, MAX_PROOF_DEPTH = 40 };
#define UNBOUNDED INT64_MAX

static int64_t term_high(Term term)
{
    int64_t low = term.coefficient;
    int64_t high = term.coefficient;
    for (const Monomial *m = term.monomial; m; m = m->rest) {
        int64_t corners[] = {sat_mul(low, m->atom->low), sat_mul(low, m->atom->high), sat_mul(high, m->atom->low),
                             sat_mul(high, m->atom->high)};
        low = min_i64(min_i64(corners[0], corners[1]), min_i64(corners[2], corners[3]));
        high = max_i64(max_i64(corners[0], corners[1]), max_i64(corners[2], corners[3]));
    }
    return high;
}

static int64_t add_highs(int64_t a, int64_t b)
{
    return a == UNBOUNDED || b == UNBOUNDED ? UNBOUNDED : sat_add(a, b);
}

static int64_t interval_high(const Polynomial *p)
{
    int64_t high = 0;
    for (int i = 0; i < p->len; i++)
        high = add_highs(high, term_high(p->at[i]));
    return high;
}

/* max(a, b) + rest is max(a + rest, b + rest), which loses nothing. So such an atom goes first, and else the newest. */
static const Atom *atom_to_eliminate(const Polynomial *p)
{
    for (int i = 0; i < p->len; i++)
        for (const Monomial *m = p->at[i].monomial; m; m = m->rest)
            if (m->atom->kind == (p->at[i].coefficient > 0 ? ATOM_MAX : ATOM_MIN))
                return m->atom;
    return p->at[0].monomial->atom;
}

static int64_t high_with(Dim factor, Dim replacement, Dim rest)
{
    return dim_max(dim_add(dim_mul(factor, replacement), rest));
}

static int64_t eliminate(Polynomial *p)
{
    const Atom *atom = atom_to_eliminate(p);
    Dim rest;
    Dim factor = dim_factor_out((Dim){.terms = p}, atom, &rest);
    bool rises = dim_min(factor) >= 0;
    if (!rises && dim_max(factor) > 0)
        return UNBOUNDED;

    if (atom->kind == ATOM_SYMBOL)
        return high_with(factor, rises ? atom->symbol->high : atom->symbol->low, rest);
    if (atom->kind == ATOM_MIN || atom->kind == ATOM_MAX) {
        int64_t first = high_with(factor, atom->a, rest);
        int64_t second = high_with(factor, atom->b, rest);
        int64_t high = rises == (atom->kind == ATOM_MAX) ? max_i64(first, second) : min_i64(first, second);
        /* In (max(H, 2) - 2) * (max(W, 2) - 2), putting H for max(H, 2) loses the sign of the first factor. */
        return dim_is_fixed(factor) ? high
                                    : min_i64(high, high_with(factor, DIM(rises ? atom->high : atom->low), rest));
    }
    if (atom->kind == ATOM_QUOTIENT && dim_is_fixed(atom->b)) {
        /* a - (k - 1) <= k * (a / k) <= a */
        int64_t k = atom->b.constant;
        int64_t scaled = high_with(factor, rises ? atom->a : dim_sub(atom->a, k - 1), dim_mul(rest, k));
        return scaled == UNBOUNDED ? UNBOUNDED : floor_div(scaled, k);
    }
    Dim rest_of_factor;
    if (atom->kind == ATOM_QUOTIENT && rises && dim_min(atom->a) >= 0 && dim_min(atom->b) >= 0 &&
        dim_is_multiple(factor, atom->b, &rest_of_factor) && dim_min(rest_of_factor) >= 0)
        return high_with(rest_of_factor, atom->a, rest); /* b * (a / b) <= a */
    return high_with(factor, DIM(rises ? atom->high : atom->low), rest);
}

int64_t dim_max(Dim d)
{
    Polynomial *p = d.terms;
    if (!p)
        return d.constant;
    if (p->has_high)
        return add_highs(p->high, d.constant);

    DimTable *table = p->table;
    if (table->proof_depth == 0)
        table->proof_steps = 0;
    int64_t high = interval_high(p);
    if (table->proof_depth < MAX_PROOF_DEPTH && table->proof_steps++ < MAX_PROOF_STEPS) {
        table->proof_depth++;
        high = min_i64(high, eliminate(p));
        table->proof_depth--;
        p->has_high = true;
        p->high = high;
    }
    return add_highs(high, d.constant);
}

int64_t dim_min(Dim d)
{
    if (!d.terms)
        return d.constant;
    int64_t negated = dim_max(dim_mul((Dim){.terms = d.terms}, -1));
    return negated == UNBOUNDED ? INT64_MIN : sat_add(sat_mul(negated, -1), d.constant);
}

bool dims_at_most(Dim a, Dim b)
{
    /* The plain test comes first: a Slice's INT64_MAX would saturate in the difference. */
    if (a.terms == b.terms || dim_max(a) <= dim_min(b))
        return a.terms != b.terms || a.constant <= b.constant;
    return a.terms && b.terms && dim_max(dim_sub(a, b)) <= 0;
}

bool dims_never_equal(Dim a, Dim b)
{
    return !dim_equal(a, b) && (a.terms == b.terms || dim_at_most(dim_add(a, 1), b) || dim_at_most(dim_add(b, 1), a));
}
