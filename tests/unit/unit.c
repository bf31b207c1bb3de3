/* The assertions of unit.h. */
#include "unit.h"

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
