/* The symbols of a model, and the value of a Dim once they have theirs. */
#include "ir/dim/polynomial.h"
#include "ir/support/text.h"

DimTable *dim_table_new(Arena *arena, Error *err)
{
    DimTable *table = NEW(arena, DimTable);
    *table = (DimTable){arena, err, {arena}, {arena}, {arena}, {arena}};
    /* So that no symbol reads as a function. */
    unique_name(&table->names, "min");
    unique_name(&table->names, "max");
    return table;
}

Symbols dim_table_symbols(const DimTable *table)
{
    return table->symbols;
}

Symbol *symbol_new(DimTable *table, const char *name, Dim low, Dim high)
{
    Symbol *symbol = NEW(table->arena, Symbol);
    *symbol = (Symbol){
        .name = unique_name(&table->names, name),
        .model_name = arena_printf(table->arena, "%s", name),
        .number = table->symbols.len,
        .low = low,
        .high = high,
        .typical = floor_div(sat_add(sat_add(dim_typical(low), dim_typical(high)), 1), 2),
    };
    PUSH(table->arena, table->symbols, symbol);
    symbol->value = atom_new(table, (Atom){ATOM_SYMBOL, .symbol = symbol, .low = dim_min(low), .high = dim_max(high)});
    return symbol;
}

Symbol *dim_as_symbol(Dim d)
{
    const Atom *atom = d.constant ? NULL : terms_as_atom(d);
    return atom ? atom->symbol : NULL;
}

bool symbols_contain(Symbols list, const Symbol *symbol)
{
    EACH (const Symbol, known, list)
        if (known == symbol)
            return true;
    return false;
}

/* Atoms are shared, so a walk notes those that it has seen: else it could take exponential time. */
typedef struct Walk {
    Arena *arena;
    const int64_t *sizes; /* NULL for the typical ones */
    Symbols *found;       /* may be NULL */
    bool *seen;           /* these two by atom id */
    int64_t *values;
} Walk;

static int64_t walk_dim(Walk *w, Dim d);

static int64_t symbol_value(Walk *w, Symbol *symbol)
{
    if (w->found && !symbols_contain(*w->found, symbol))
        PUSH(w->arena, *w->found, symbol);
    return w->sizes ? w->sizes[symbol->number] : symbol->typical;
}

static int64_t atom_value(Walk *w, const Atom *atom)
{
    int64_t a = walk_dim(w, atom->a);
    int64_t b = walk_dim(w, atom->b);
    switch (atom->kind) {
    case ATOM_SYMBOL: return symbol_value(w, atom->symbol);
    case ATOM_MIN: return min_i64(a, b);
    case ATOM_MAX: return max_i64(a, b);
    case ATOM_QUOTIENT: return floor_div(a, max_i64(b, 1));
    case ATOM_PRODUCT: return sat_mul(a, b);
    }
    UNREACHABLE();
}

static int64_t walk_dim(Walk *w, Dim d)
{
    int64_t sum = d.constant;
    for (int i = 0; d.terms && i < d.terms->len; i++) {
        int64_t product = d.terms->at[i].coefficient;
        for (const Monomial *m = d.terms->at[i].monomial; m; m = m->rest) {
            if (!w->seen[m->atom->id])
                w->values[m->atom->id] = atom_value(w, m->atom);
            w->seen[m->atom->id] = true;
            product = sat_mul(product, w->values[m->atom->id]);
        }
        sum = sat_add(sum, product);
    }
    return sum;
}

static int64_t walk(Dim d, Walk w)
{
    if (!d.terms)
        return d.constant;
    size_t atoms = (size_t)d.terms->at[0].monomial->atom->id + 1;
    w.seen = heap_alloc(atoms * sizeof *w.seen);
    w.values = heap_alloc(atoms * sizeof *w.values);
    int64_t value = walk_dim(&w, d);
    free(w.seen);
    free(w.values);
    return value;
}

int64_t dim_typical(Dim d)
{
    return walk(d, (Walk){0});
}

int64_t dim_evaluate(Dim d, const int64_t *sizes)
{
    return walk(d, (Walk){.sizes = sizes});
}

void dim_collect_symbols(Dim d, Arena *arena, Symbols *list)
{
    walk(d, (Walk){.arena = arena, .found = list});
}

bool dim_depends_on_data(Dim d)
{
    Arena arena = {0};
    Symbols symbols = {0};
    dim_collect_symbols(d, &arena, &symbols);
    bool depends = false;
    EACH (const Symbol, symbol, symbols)
        depends |= symbol->is_computed;
    arena_free(&arena);
    return depends;
}

int64_t dim_fixed(Dim d)
{
    if (!d.terms || d.terms->table->err->failed)
        return dim_max(d);
    Arena arena = {0};
    Error *err = d.terms->table->err;
    Capture text;
    dim_print(capture_begin(&text), d);
    fail(err, "it needs a fixed size, but %.200s varies at run time", capture_end(&text, &arena));
    Symbols symbols = {0};
    dim_collect_symbols(d, &arena, &symbols);
    EACH (const Symbol, symbol, symbols)
        if (!symbol->is_computed)
            fail_note(err, "give that dimension one size, as with -dim %s",
                      shell_word(&arena, arena_printf(&arena, "%s=%" PRId64, symbol->model_name, symbol->typical)));
    arena_free(&arena);
    return dim_max(d);
}
