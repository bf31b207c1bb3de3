/* Sums, products and long division of polynomials, and the interning that makes equal ones the same pointer. */
#include "ir/dim/polynomial.h"

/* A product that would have more terms than this, or a coefficient past the other limit, stays one atom. */
enum { MAX_PRODUCT_TERMS = 64 };
#define MAX_COEFFICIENT (INT64_C(1) << 56)

static const Monomial *monomial_new(DimTable *table, const Atom *atom, const Monomial *rest)
{
    Monomial key = {atom, rest};
    void **slot = map_slot(&table->monomials, &key, sizeof key);
    if (!*slot)
        *slot = arena_copy(table->arena, &key, sizeof key);
    return *slot;
}

static const Monomial *monomial_times(DimTable *table, const Monomial *x, const Monomial *y)
{
    if (!x || !y)
        return x ? x : y;
    if (x->atom->id < y->atom->id)
        return monomial_times(table, y, x);
    return monomial_new(table, x->atom, monomial_times(table, x->rest, y));
}

static bool monomial_divide(DimTable *table, const Monomial *x, const Monomial *divisor, const Monomial **quotient)
{
    *quotient = x;
    if (!x || !divisor)
        return !divisor;
    if (x->atom == divisor->atom)
        return monomial_divide(table, x->rest, divisor->rest, quotient);
    if (!monomial_divide(table, x->rest, divisor, quotient))
        return false;
    *quotient = monomial_new(table, x->atom, *quotient);
    return true;
}

static int compare_terms(const void *first, const void *second)
{
    const Monomial *x = ((const Term *)first)->monomial;
    const Monomial *y = ((const Term *)second)->monomial;
    for (; x && y && x->atom == y->atom; y = y->rest)
        x = x->rest;
    return (y ? y->atom->id : 0) - (x ? x->atom->id : 0);
}

/* The sum of terms in any order, of which several may share a monomial. */
static Dim sum_terms(DimTable *table, Term *terms, int count)
{
    qsort(terms, (size_t)count, sizeof *terms, compare_terms);
    Dim sum = {0};
    int len = 0;
    for (int i = 0; i < count;) {
        Term term = terms[i++];
        for (; i < count && terms[i].monomial == term.monomial; i++)
            term.coefficient = sat_add(term.coefficient, terms[i].coefficient);
        if (!term.monomial)
            sum.constant = term.coefficient;
        else if (term.coefficient)
            terms[len++] = term;
    }
    if (len == 0)
        return sum;
    size_t bytes = (size_t)len * sizeof *terms;
    void **slot = map_slot(&table->polynomials, terms, bytes);
    if (!*slot) {
        Polynomial fresh = {table, (int)table->polynomials.len, len, arena_copy(table->arena, terms, bytes)};
        *slot = arena_copy(table->arena, &fresh, sizeof fresh);
    }
    sum.terms = *slot;
    return sum;
}

/* These two count the constant as the last term. */
static int term_count(Dim d)
{
    return (d.terms ? d.terms->len : 0) + 1;
}

static Term term_at(Dim d, int i)
{
    return d.terms && i < d.terms->len ? d.terms->at[i] : (Term){d.constant};
}

Dim dim_of_term(DimTable *table, Term term)
{
    return sum_terms(table, &term, 1);
}

Dim atom_new(DimTable *table, Atom atom)
{
    const int64_t key[] = {atom.kind,       atom.symbol ? atom.symbol->number : 0, atom.a.constant,
                           atom.b.constant, atom.a.terms ? atom.a.terms->id : 0,   atom.b.terms ? atom.b.terms->id : 0};
    void **slot = map_slot(&table->atoms, key, sizeof key);
    if (!*slot) {
        atom.id = ++table->atom_count;
        const Dim operands[] = {atom.a, atom.b};
        for (int i = 0; i < COUNT_OF(operands); i++)
            for (int j = 0; j < term_count(operands[i]); j++)
                for (const Monomial *m = term_at(operands[i], j).monomial; m; m = m->rest)
                    atom.depth = (int)max_i64(atom.depth, m->atom->depth + 1);
        *slot = arena_copy(table->arena, &atom, sizeof atom);
    }
    return dim_of_term(table, (Term){1, monomial_new(table, *slot, NULL)});
}

const Atom *terms_as_atom(Dim d)
{
    Term first = term_at(d, 0);
    bool is_one_monomial = first.monomial && term_count(d) == 2 && first.coefficient == 1;
    return is_one_monomial && !first.monomial->rest ? first.monomial->atom : NULL;
}

Dim dims_add(Dim a, Dim b)
{
    if (!a.terms || !b.terms)
        return (Dim){sat_add(a.constant, b.constant), a.terms ? a.terms : b.terms};
    int count = term_count(a) + term_count(b);
    Term *terms = heap_alloc((size_t)count * sizeof *terms);
    for (int i = 0; i < count; i++)
        terms[i] = i < term_count(a) ? term_at(a, i) : term_at(b, i - term_count(a));
    Dim sum = sum_terms(a.terms->table, terms, count);
    free(terms);
    return sum;
}

Dim dims_sub(Dim a, Dim b)
{
    return dim_add(a, dim_mul(b, -1));
}

static Dim unexpanded_product(DimTable *table, Dim a, Dim b)
{
    Atom atom = {ATOM_PRODUCT, .a = a, .b = b, .low = INT64_MAX, .high = INT64_MIN};
    for (int corner = 0; corner < 4; corner++) {
        int64_t value = sat_mul(corner & 1 ? dim_max(a) : dim_min(a), corner & 2 ? dim_max(b) : dim_min(b));
        atom.low = min_i64(atom.low, value);
        atom.high = max_i64(atom.high, value);
    }
    return atom_new(table, atom);
}

Dim dims_mul(Dim a, Dim b)
{
    if (!a.terms && !b.terms)
        return DIM(sat_mul(a.constant, b.constant));
    if (dim_equal(a, 1) || dim_equal(b, 1))
        return dim_equal(a, 1) ? b : a;
    DimTable *table = (a.terms ? a.terms : b.terms)->table;
    int count = term_count(a) * term_count(b);
    bool expands = !a.terms || !b.terms || count <= MAX_PRODUCT_TERMS;
    Term *terms = heap_alloc((size_t)count * sizeof *terms);
    for (int i = 0; expands && i < count; i++) {
        Term x = term_at(a, i / term_count(b));
        Term y = term_at(b, i % term_count(b));
        terms[i] = (Term){sat_mul(x.coefficient, y.coefficient), monomial_times(table, x.monomial, y.monomial)};
        bool only_negates = dim_equal(a, -1) || dim_equal(b, -1);
        expands = only_negates || (terms[i].coefficient >= -MAX_COEFFICIENT && terms[i].coefficient <= MAX_COEFFICIENT);
    }
    Dim product = expands ? sum_terms(table, terms, count) : unexpanded_product(table, a, b);
    free(terms);
    return product;
}

/* A term of d that is a multiple of the divisor, over the divisor; 0 if there is none. */
static Dim next_quotient_term(Dim d, Term divisor)
{
    for (int i = 0; d.terms && i < d.terms->len; i++) {
        Term term = d.terms->at[i];
        const Monomial *monomial = NULL;
        if (term.coefficient % divisor.coefficient == 0 &&
            monomial_divide(d.terms->table, term.monomial, divisor.monomial, &monomial))
            return dim_of_term(d.terms->table, (Term){term.coefficient / divisor.coefficient, monomial});
    }
    return DIM(0);
}

Dim dim_long_division(Dim a, Dim b, Dim *rest)
{
    Dim quotient = {0};
    *rest = a;
    if (dim_equal(b, 0))
        return quotient;
    /* Each step trades a term for later ones. The limit is for products that do not multiply out. */
    for (int steps = term_count(a) + MAX_PRODUCT_TERMS; steps > 0; steps--) {
        Dim term = next_quotient_term(*rest, term_at(b, 0));
        if (dim_equal(term, 0))
            break;
        quotient = dim_add(quotient, term);
        *rest = dim_sub(*rest, dim_mul(term, b));
    }
    if (b.terms)
        return quotient;
    int64_t times = b.constant > 0 ? floor_div(rest->constant, b.constant) : rest->constant / b.constant;
    rest->constant -= times * b.constant;
    return dim_add(quotient, times);
}

bool dims_divide_exactly(Dim a, Dim b, Dim *quotient)
{
    Dim rest;
    Dim times = dim_long_division(a, b, &rest);
    if (quotient)
        *quotient = times;
    return dim_equal(rest, 0);
}

Dim dim_factor_out(Dim d, const Atom *atom, Dim *rest)
{
    DimTable *table = d.terms->table;
    return dim_long_division(d, dim_of_term(table, (Term){1, monomial_new(table, atom, NULL)}), rest);
}

int64_t dim_content(Dim d)
{
    int64_t content = 0;
    for (int i = 0; i < term_count(d); i++)
        content = gcd_i64(content, term_at(d, i).coefficient);
    return term_at(d, 0).coefficient < 0 ? -content : content;
}
