/* Errors in a user's input. The function that finds one says what; each caller adds where. */
#ifndef NNCC_IR_SUPPORT_ERROR_H
#define NNCC_IR_SUPPORT_ERROR_H

#include "ir/support/base.h"

/* A zeroed Error holds no failure. The first failure is kept, as later ones are its consequences. */
typedef struct Error {
    bool failed;
    char message[4096];
    char note[2048]; /* the way out; may be empty */
} Error;

/* All three return false, so that a caller can return their result. */
bool fail(Error *err, const char *format, ...) PRINTF_LIKE(2);
/* Puts "where: " in front of the message. */
bool fail_within(Error *err, const char *format, ...) PRINTF_LIKE(2);
/* Sets the note, unless there is one. */
bool fail_note(Error *err, const char *format, ...) PRINTF_LIKE(2);

void error_clear(Error *err);

#endif
