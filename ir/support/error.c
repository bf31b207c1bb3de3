/* Formatting of error messages. One that outgrows its buffer is cut. */
#include "ir/support/error.h"

#include <stdarg.h>

bool fail(Error *err, const char *format, ...)
{
    if (err->failed)
        return false;
    err->failed = true;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    return false;
}

bool fail_within(Error *err, const char *format, ...)
{
    char where[512];
    va_list args;
    va_start(args, format);
    vsnprintf(where, sizeof where, format, args);
    va_end(args);

    /* The cause matters more than the outermost places. */
    size_t added = strlen(where) + 2;
    size_t length = strlen(err->message);
    if (added + length < sizeof err->message) {
        memmove(err->message + added, err->message, length + 1);
        memcpy(err->message, where, added - 2);
        err->message[added - 2] = ':';
        err->message[added - 1] = ' ';
    }
    return false;
}

bool fail_note(Error *err, const char *format, ...)
{
    if (err->note[0])
        return false;
    va_list args;
    va_start(args, format);
    vsnprintf(err->note, sizeof err->note, format, args);
    va_end(args);
    return false;
}

bool fail_long_note(Error *err, const char *text)
{
    if (!err->note[0] && strlen(text) >= sizeof err->note)
        err->long_note = text;
    return fail_note(err, "%s", text);
}

const char *error_note(const Error *err)
{
    return err->long_note ? err->long_note : err->note;
}

void error_clear(Error *err)
{
    err->failed = false;
    err->message[0] = err->note[0] = '\0';
    err->long_note = NULL;
}
