/* What every unit test includes: cmocka, and a few assertions of our own. */
#ifndef NNCC_TESTS_UNIT_UNIT_H
#define NNCC_TESTS_UNIT_UNIT_H

#include "ir/support/arena.h"
#include "ir/support/error.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* cmocka's fail() would hide the one of error.h. */
#undef fail
#undef fail_msg
#define fail_msg(...) fail_test(__FILE__, __LINE__, __VA_ARGS__)
_Noreturn void fail_test(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);

/* A test whose *state is an Arena, which is freed after it. */
#define ARENA_TEST(test) cmocka_unit_test_setup_teardown(test, arena_setup, arena_teardown)
int arena_setup(void **state);
int arena_teardown(void **state);

#define assert_no_error(err) ((err)->failed ? fail_msg("%s", (err)->message) : (void)0)
/* The error is set and its message holds the text. Clears it. */
#define assert_error(err, text) check_error(__FILE__, __LINE__, err, text)
void check_error(const char *file, int line, Error *err, const char *text);

/* The next of a seeded sequence, with both ends included. */
int64_t random_between(uint64_t *seed, int64_t low, int64_t high);

#endif
