/* The assertions of unit.h. */
#include "unit.h"

#include "ir/support/map.h"

void fail_test(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _fail(file, line);
    abort();
}

int arena_setup(void **state)
{
    *state = heap_alloc(sizeof(Arena));
    return 0;
}

int arena_teardown(void **state)
{
    arena_free(*state);
    free(*state);
    return 0;
}

void check_error(const char *file, int line, Error *err, const char *text)
{
    if (!err->failed || !strstr(err->message, text))
        fail_test(file, line, "expected an error with \"%s\", but got \"%s\"", text, err->message);
    error_clear(err);
}

int64_t random_between(uint64_t *seed, int64_t low, int64_t high)
{
    *seed = hash_bytes(1, seed, sizeof *seed);
    return low + (int64_t)((*seed >> 16) % (uint64_t)(high - low + 1));
}
