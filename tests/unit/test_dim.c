/* Symbolic sizes, against plain arithmetic at every value of their symbols. */
#include "ir/shape.h"

#include "unit.h"

enum { LOW_A = 0, HIGH_A = 9, LOW_B = 1, HIGH_B = 12, B_VALUES = HIGH_B - LOW_B + 1 };
enum { POINTS = (HIGH_A - LOW_A + 1) * B_VALUES };

/* A size, and its value for each pair of symbols. */
typedef struct Sample {
    Dim dim;
    int64_t values[POINTS];
} Sample;

typedef enum Operation { ADD, SUB, MUL, DIV, MOD, CEIL_DIV, SMALLER, LARGER } Operation;

static int64_t rounded_down(int64_t x, int64_t y)
{
    return x >= 0 ? x / y : -((y - 1 - x) / y);
}

static int64_t by_hand(Operation operation, int64_t x, int64_t y)
{
    switch (operation) {
    case ADD: return x + y;
    case SUB: return x - y;
    case MUL: return x * y;
    case DIV: return rounded_down(x, y);
    case MOD: return x - y * rounded_down(x, y);
    case CEIL_DIV: return -rounded_down(-x, y);
    case SMALLER: return x < y ? x : y;
    default: return x < y ? y : x;
    }
}

static Sample random_sample(const Sample symbols[2], uint64_t *seed, int depth)
{
    static Dim (*const operations[])(Dim, Dim) = {dims_add, dims_sub,      dims_mul,     dims_div,
                                                  dims_mod, dims_ceil_div, dims_smaller, dims_larger};
    if (depth == 0 && random_between(seed, 0, 2))
        return symbols[random_between(seed, 0, 1)];
    Sample x = {DIM(random_between(seed, -3, 8))};
    for (int i = 0; i < POINTS; i++)
        x.values[i] = x.dim.constant;
    if (depth == 0)
        return x;
    x = random_sample(symbols, seed, depth - 1);
    Sample y = random_sample(symbols, seed, (int)random_between(seed, 0, depth - 1));
    Operation operation = (Operation)random_between(seed, ADD, LARGER);
    for (int i = 0; i < POINTS; i++)
        operation = operation >= DIV && operation <= CEIL_DIV && y.values[i] <= 0 ? ADD : operation;
    for (int i = 0; i < POINTS; i++)
        x.values[i] = by_hand(operation, x.values[i], y.values[i]);
    x.dim = operations[operation](x.dim, y.dim);
    return x;
}

static void check_random_sizes(Arena *arena, uint64_t seed)
{
    DimTable *table = dim_table_new(arena, &(Error){0});
    Sample symbols[] = {{symbol_new(table, "a", DIM(LOW_A), DIM(HIGH_A))->value},
                        {symbol_new(table, "b", DIM(LOW_B), DIM(HIGH_B))->value}};
    for (int i = 0; i < POINTS; i++) {
        symbols[0].values[i] = LOW_A + i / B_VALUES;
        symbols[1].values[i] = LOW_B + i % B_VALUES;
    }
    Sample x = random_sample(symbols, &seed, 3);
    Sample y = random_sample(symbols, &seed, 2);
    bool is_ordered = dim_at_most(x.dim, y.dim);
    bool are_apart = dims_never_equal(x.dim, y.dim);
    for (int i = 0; i < POINTS; i++) {
        assert_int_equal(dim_evaluate(x.dim, (int64_t[]){symbols[0].values[i], symbols[1].values[i]}), x.values[i]);
        assert_true(dim_min(x.dim) <= x.values[i] && x.values[i] <= dim_max(x.dim));
        assert_true(!is_ordered || x.values[i] <= y.values[i]);
        assert_true(!are_apart || x.values[i] != y.values[i]);
    }
}

static void random_sizes_keep_their_values_and_bounds(void **state)
{
    for (uint64_t seed = 0; seed < 3000; seed++) {
        check_random_sizes(*state, seed);
        arena_free(*state);
    }
}

typedef struct Names {
    DimTable *table;
    Map map;
} Names;

static Names names_new(Arena *arena, Error *err)
{
    Names names = {dim_table_new(arena, err), {arena}};
    Symbol *past = symbol_new(names.table, "P", DIM(0), DIM(511));
    map_put(&names.map, "P", &past->value);
    map_put(&names.map, "T", &symbol_new(names.table, "T", DIM(1), dim_sub(512, past->value))->value);
    map_put(&names.map, "H", &symbol_new(names.table, "H", DIM(8), DIM(256))->value);
    return names;
}

static Dim read_dim(const Names *names, const char *text)
{
    Dim d;
    Error err = {0};
    dim_parse(&names->map, &text, &d, &err);
    assert_no_error(&err);
    assert_string_equal(text, "");
    return d;
}

static void equal_sizes_have_one_form(void **state)
{
    static const char *const pairs[][2] = {
        {"(T + 1) * 2", "2*T+2"},         {"(P + T) - P", "T"},   {"(6*H*T) // (2*T)", "3*H"},
        {"floor(H / 2) / 2", "H/4"},      {"Min(T, 512)", "T"},   {"max(H - 8, 0)", "H-8"},
        {"((H+1)/2 + 1) / 2", "(H+3)/4"}, {"min(H/2, H)", "H/2"},
    };
    Names names = names_new(*state, &(Error){0});
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        Dim d = read_dim(&names, pairs[i][0]);
        assert_string_equal(dim_text(d).text, pairs[i][1]);
        assert_true(dim_equal(d, read_dim(&names, pairs[i][1])));
    }
}

static void bounds_see_how_sizes_depend_on_one_another(void **state)
{
    Names names = names_new(*state, &(Error){0});
    assert_int_equal(dim_max(read_dim(&names, "P + T")), 512);
    assert_int_equal(dim_max(read_dim(&names, "512 - H")), 504);
    assert_int_equal(dim_min(read_dim(&names, "H - 2 * (H / 2)")), 0);
    assert_int_equal(dim_max(read_dim(&names, "H - 2 * (H / 2)")), 1);
}

static void code_that_needs_a_fixed_size_fails_with_the_flag(void **state)
{
    Error err = {0};
    Names names = names_new(*state, &err);
    assert_int_equal(dim_fixed(DIM(7)), 7);
    assert_no_error(&err);
    dim_fixed(read_dim(&names, "H / 2"));
    assert_non_null(strstr(err.note, "-dim H=132"));
    assert_error(&err, "H/2 varies at run time");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(random_sizes_keep_their_values_and_bounds),
        ARENA_TEST(equal_sizes_have_one_form),
        ARENA_TEST(bounds_see_how_sizes_depend_on_one_another),
        ARENA_TEST(code_that_needs_a_fixed_size_fails_with_the_flag),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
