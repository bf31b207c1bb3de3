/* A Dim as text, both ways.
 *
 *     sum     = product {("+" | "-") product}
 *     product = factor {("*" | "/" | "//") factor}
 *     factor  = number | name | "-" factor | ["floor"] "(" sum ")" | ("min" | "max") "(" sum "," sum ")" */
#include <ctype.h>
#include <strings.h>

#include "ir/dim/polynomial.h"
#include "ir/support/limits.h"

/* Atoms are shared, so their text could grow exponentially with their depth. Deeper ones go by their number. */
enum { MAX_PRINTED_DEPTH = 6 };

static void print_operand(FILE *out, Dim d)
{
    bool is_simple = d.terms ? dim_as_symbol(d) != NULL : d.constant >= 0;
    fputs(is_simple ? "" : "(", out);
    dim_print(out, d);
    fputs(is_simple ? "" : ")", out);
}

/* A quotient needs parentheses unless it is all of its term. */
static void print_atom(FILE *out, const Atom *atom, bool stands_alone)
{
    if (atom->kind == ATOM_SYMBOL) {
        fputs(atom->symbol->name, out);
    } else if (atom->depth > MAX_PRINTED_DEPTH) {
        fprintf(out, "#%d", atom->id);
    } else if (atom->kind == ATOM_MIN || atom->kind == ATOM_MAX) {
        fputs(atom->kind == ATOM_MIN ? "min(" : "max(", out);
        dim_print(out, atom->a);
        fputc(',', out);
        dim_print(out, atom->b);
        fputc(')', out);
    } else {
        fputs(stands_alone ? "" : "(", out);
        print_operand(out, atom->a);
        fputc(atom->kind == ATOM_QUOTIENT ? '/' : '*', out);
        print_operand(out, atom->b);
        fputs(stands_alone ? "" : ")", out);
    }
}

/* Oldest atom first, which is the order of the model's inputs. */
static void print_monomial(FILE *out, const Monomial *m, bool stands_alone)
{
    if (m->rest) {
        print_monomial(out, m->rest, false);
        fputc('*', out);
    }
    print_atom(out, m->atom, stands_alone && !m->rest);
}

void dim_print(FILE *out, Dim d)
{
    int len = d.terms ? d.terms->len : 0;
    for (int i = len - 1; i >= 0; i--) {
        Term term = d.terms->at[i];
        bool is_first = i == len - 1;
        fputs(term.coefficient < 0 ? "-" : is_first ? "" : "+", out);
        if (imaxabs(term.coefficient) != 1)
            fprintf(out, "%jd*", imaxabs(term.coefficient));
        print_monomial(out, term.monomial, term.coefficient == 1 || (term.coefficient == -1 && !is_first));
    }
    if (d.constant || len == 0)
        fprintf(out, len ? "%+" PRId64 : "%" PRId64, d.constant);
}

void symbol_print(FILE *out, const Symbol *symbol)
{
    fprintf(out, "%s = ", symbol->name);
    dim_print(out, symbol->low);
    fputs("..", out);
    dim_print(out, symbol->high);
}

typedef struct Parser {
    const Map *names;
    const char *at;
    int depth;
    Error *err;
} Parser;

static bool accept(Parser *p, const char *token)
{
    const char *start = p->at + strspn(p->at, " ");
    bool found = !p->err->failed && strncasecmp(start, token, strlen(token)) == 0;
    p->at = found ? start + strlen(token) : p->at;
    return found;
}

static void expect(Parser *p, const char *token)
{
    if (!accept(p, token))
        fail(p->err, "expected '%s' before '%.20s'", token, p->at);
}

static Dim parse_sum(Parser *p);

static Dim parse_name_or_number(Parser *p)
{
    const char *start = p->at += strspn(p->at, " ");
    if (isdigit((unsigned char)*start)) {
        char *end = NULL;
        int64_t number = strtoll(start, &end, 10);
        p->at = end;
        return DIM(number);
    }
    while (isalnum((unsigned char)*p->at) || *p->at == '_')
        p->at++;
    size_t length = (size_t)(p->at - start);
    const Dim *known = map_find(p->names, start, length);
    if (known)
        return *known;
    if (length)
        fail(p->err, "there is no size '%.*s'", (int)length, start);
    fail(p->err, "expected a size before '%.20s'", start);
    return DIM(1);
}

static Dim parse_factor(Parser *p)
{
    if (p->depth > MAX_NESTING)
        fail(p->err, "a size is past the limit of %d parentheses inside one another", MAX_NESTING);
    p->depth++;
    Dim d;
    bool is_min = accept(p, "min(");
    if (is_min || accept(p, "max(")) {
        d = parse_sum(p);
        expect(p, ",");
        Dim other = parse_sum(p);
        d = is_min ? dim_smaller(d, other) : dim_larger(d, other);
        expect(p, ")");
    } else if (accept(p, "floor(") || accept(p, "(")) {
        d = parse_sum(p);
        expect(p, ")");
    } else {
        d = accept(p, "-") ? dim_mul(parse_factor(p), -1) : parse_name_or_number(p);
    }
    p->depth--;
    return d;
}

static Dim parse_product(Parser *p)
{
    for (Dim d = parse_factor(p);;) {
        bool multiplies = accept(p, "*");
        if (!multiplies && !accept(p, "//") && !accept(p, "/"))
            return d;
        Dim factor = parse_factor(p);
        if (multiplies)
            d = dim_mul(d, factor);
        else if (dim_max(factor) > 0 || fail(p->err, "a size is divided by a number that is not positive"))
            d = dim_div(d, factor);
    }
}

static Dim parse_sum(Parser *p)
{
    for (Dim d = parse_product(p);;) {
        bool adds = accept(p, "+");
        if (!adds && !accept(p, "-"))
            return d;
        Dim term = parse_product(p);
        d = adds ? dim_add(d, term) : dim_sub(d, term);
    }
}

bool dim_parse(const Map *names, const char **text, Dim *d, Error *err)
{
    Parser p = {names, *text, .err = err};
    *d = parse_sum(&p);
    *text = p.at;
    return !err->failed;
}
