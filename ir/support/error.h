/* Errors in a user's input. The function that finds one says what; each caller adds where. */
#ifndef NNCC_IR_SUPPORT_ERROR_H
#define NNCC_IR_SUPPORT_ERROR_H

#include "ir/support/base.h"

/* A zeroed Error holds no failure. The first failure is kept, as later ones are its consequences. */
typedef struct Error {
    bool failed;
    char message[4096];
    char note[2048];       /* the way out; may be empty */
    const char *long_note; /* see fail_long_note */
} Error;

/* These return false, so that a caller can return their result. */
bool fail(Error *err, const char *format, ...) PRINTF_LIKE(2);
/* Puts "where: " in front of the message. */
bool fail_within(Error *err, const char *format, ...) PRINTF_LIKE(2);
/* Sets the note, unless there is one. */
bool fail_note(Error *err, const char *format, ...) PRINTF_LIKE(2);
/* The same for a note that may not fit the buffer, such as flags for the user to copy, which are of no use when cut.
 * The text must last until error_note has been asked for it. */
bool fail_long_note(Error *err, const char *text);
/* The whole note. */
const char *error_note(const Error *err);

void error_clear(Error *err);

#endif
