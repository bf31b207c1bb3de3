/* What a Dim is made of. For the files of this folder, and for code that computes a Dim's value. */
#ifndef NNCC_IR_DIM_POLYNOMIAL_H
#define NNCC_IR_DIM_POLYNOMIAL_H

#include "ir/dim/dim.h"

typedef enum AtomKind {
    ATOM_SYMBOL,
    ATOM_MIN,
    ATOM_MAX,
    ATOM_QUOTIENT, /* a / max(b, 1), rounded down */
    ATOM_PRODUCT,  /* one that is too large to multiply out */
} AtomKind;

typedef struct Atom {
    AtomKind kind;
    int id; /* above the ids of the atoms in a and b */
    Dim a, b;
    Symbol *symbol;
    int64_t low, high;
    int depth; /* of the atoms within atoms */
} Atom;

/* A product of atoms, by falling id. It is interned, and NULL is the number 1. */
typedef struct Monomial {
    const Atom *atom;
    const struct Monomial *rest;
} Monomial;

typedef struct Term {
    int64_t coefficient;
    const Monomial *monomial;
} Term;

/* The terms are in lexicographic order, so the first holds the newest atom. */
typedef struct Polynomial {
    DimTable *table;
    int id, len;
    const Term *at;
    bool has_high; /* bounds.c fills these in when it is first asked */
    int64_t high;
} Polynomial;

struct DimTable {
    Arena *arena;
    Error *err;
    Map atoms, monomials, polynomials, names;
    Symbols symbols;
    int atom_count;
    int proof_depth, proof_steps; /* see bounds.c */
};

/* polynomial.c */
/* The interned atom as a Dim. The caller has tried to simplify it, and gives its bounds. */
Dim atom_new(DimTable *table, Atom atom);
/* The atom, if the terms are just that; else NULL. */
const Atom *terms_as_atom(Dim d);
Dim dim_of_term(DimTable *table, Term term);
/* Returns the factor in d = factor * atom + *rest, where the rest is free of the atom. */
Dim dim_factor_out(Dim d, const Atom *atom, Dim *rest);

/* Rounds down, for b > 0. */
static inline int64_t floor_div(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

#endif
