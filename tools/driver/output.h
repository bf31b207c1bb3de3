/* Output files that appear whole or not at all, and other programs. */
#ifndef NNCC_TOOLS_DRIVER_OUTPUT_H
#define NNCC_TOOLS_DRIVER_OUTPUT_H

#include "ir/support/arena.h"
#include "ir/support/error.h"

/* Files are written under temporary names and renamed together. Set arena and zero the rest.
 * What is not committed is removed with the arena, at exit, or on a fatal signal. */
typedef struct Outputs {
    Arena *arena;
    Strings sources; /* the files that were read, which no output may replace */
    LIST(struct Pending *) files;
} Outputs;

/* NULL on failure. The stream belongs to `outputs`. */
FILE *output_open(Outputs *outputs, const char *path, Error *err);
/* For another program to write: the temporary name of the file. NULL on failure. */
const char *output_reserve(Outputs *outputs, const char *path, Error *err);
bool outputs_commit(Outputs *outputs, Error *err);
/* A device, a pipe, "-" for standard output, or anything else that is written in place. */
bool output_is_special(const char *path);

/* A private folder under $TMPDIR that goes, with its files, when the arena does. NULL on failure. */
const char *temporary_folder(Arena *arena, Error *err);

/* process.c. Runs a program from $PATH, with no shell, and waits for it. */
bool run_program(Arena *arena, Strings arguments, Error *err);
/* The words of $CC, or "cc". */
Strings c_compiler(Arena *arena);

#endif
