/* The simplification of index arithmetic keeps every value and range, and removes the common divisions. */
#include "ir/loop/build.h"

#include "unit.h"

enum { ROWS = 5, COLUMNS = 8, POINTS = ROWS * COLUMNS };

/* An expression of two loop counters, and its value at each point by plain arithmetic. */
typedef struct Term {
    Expr *expr;
    int64_t values[POINTS];
} Term;

static Term random_term(Builder *b, const Term counters[2], uint64_t *seed, int depth)
{
    if (depth == 0)
        return counters[random_between(seed, 0, 1)];
    Term x = random_term(b, counters, seed, depth - 1);
    Term y = random_term(b, counters, seed, (int)random_between(seed, 0, depth - 1));
    enum { PLUS, MADD, DIV, MOD } kind = random_between(seed, PLUS, MOD);
    int64_t k = kind >= DIV ? random_between(seed, 1, 32) : random_between(seed, -4, 16);
    for (int i = 0; i < POINTS; i++)
        kind = kind >= DIV && x.values[i] < 0 ? PLUS : kind;
    for (int i = 0; i < POINTS; i++) {
        int64_t value = x.values[i];
        x.values[i] = kind == PLUS   ? value + k
                      : kind == MADD ? value * k + y.values[i]
                      : kind == DIV  ? value / k
                                     : value % k;
    }
    x.expr = kind == PLUS   ? ix_plus(b, x.expr, k)
             : kind == MADD ? ix_madd(b, x.expr, k, y.expr)
             : kind == DIV  ? ix_div(b, x.expr, k)
                            : ix_mod(b, x.expr, k);
    return x;
}

static void check_random_term(Arena *arena, uint64_t seed)
{
    Builder builder = builder_new(arena, "term");
    Builder *b = &builder;
    Expr *out = builder_param(b, POINTER, "out");
    Term term = {0};
    FOR (b, row, ROWS) {
        FOR (b, column, COLUMNS) {
            Term counters[2] = {{row}, {column}};
            for (int i = 0; i < POINTS; i++) {
                counters[0].values[i] = i / COLUMNS;
                counters[1].values[i] = i % COLUMNS;
            }
            term = random_term(b, counters, &seed, 5);
            st_store(b, out, ix_madd(b, row, COLUMNS, column), ex_convert(b, term.expr, I64));
        }
    }
    int64_t values[POINTS];
    assert_int_equal(interpret(builder_finish(b), &(Scalar){.pointer = (unsigned char *)values}, NULL), STATUS_OK);
    assert_memory_equal(values, term.values, sizeof values);
    for (int i = 0; i < POINTS; i++)
        assert_true(term.expr && term.expr->low <= values[i] && values[i] <= term.expr->high);
}

static void random_terms_keep_their_values(void **state)
{
    for (uint64_t seed = 0; seed < 5000; seed++) {
        check_random_term(*state, seed);
        arena_free(*state);
    }
}

static void a_flat_index_comes_apart_into_its_counters(void **state)
{
    Builder builder = builder_new(*state, "round_trip");
    Builder *b = &builder;
    Shape shape = SHAPE(3, 7, 64);
    Expr *counters[3], *found[3];
    FOR_ALL (b, counters, shape) {
        ix_unflatten(b, ix_flatten(b, counters, shape), shape, found);
        assert_memory_equal(found, counters, sizeof found);
        Expr *inside = ix_within(b, ix_plus(b, counters[1], 1), 8);
        assert_true(inside->kind == EX_CONST && inside->value.i == 1);
        assert_int_not_equal(ix_within(b, ix_plus(b, counters[1], -1), 8)->kind, EX_CONST);
    }
}

static void it_does_so_where_the_sizes_vary_too(void **state)
{
    DimTable *table = dim_table_new(*state, &(Error){0});
    Dim n = symbol_new(table, "N", DIM(0), DIM(8))->value;
    Dim t = symbol_new(table, "T", DIM(1), DIM(512))->value;
    Builder builder = builder_new(*state, "round_trip");
    Builder *b = &builder;
    Shape shape = SHAPE(n, 12, dim_add(t, 1), dim_ceil_div(t, 2), 64);
    Expr *counters[5], *found[5];
    FOR_ALL (b, counters, shape) {
        ix_unflatten(b, ix_flatten(b, counters, shape), shape, found);
        assert_memory_equal(found, counters, sizeof found);
        assert_int_equal(ix_within(b, counters[2], dim_add(t, 1))->kind, EX_CONST);
        assert_int_not_equal(ix_within(b, counters[2], t)->kind, EX_CONST);
    }
}

static void the_interpreter_stops_at_its_budget(void **state)
{
    Builder builder = builder_new(*state, "long_loop");
    Builder *b = &builder;
    Expr *out = builder_param(b, POINTER, "out");
    FOR (b, i, 1000)
        st_store(b, out, ix(b, 0), ex_convert(b, i, I64));
    int64_t last = 0, budget = 100;
    assert_int_equal(interpret(builder_finish(b), &(Scalar){.pointer = (unsigned char *)&last}, &budget),
                     INTERPRET_OVER_BUDGET);
    assert_in_range(last, 0, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(random_terms_keep_their_values),
        ARENA_TEST(a_flat_index_comes_apart_into_its_counters),
        ARENA_TEST(it_does_so_where_the_sizes_vary_too),
        ARENA_TEST(the_interpreter_stops_at_its_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
