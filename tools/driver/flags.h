/* Command lines. A flag is a row that says which member of a struct it sets; -help prints the same rows. */
#ifndef NNCC_TOOLS_DRIVER_FLAGS_H
#define NNCC_TOOLS_DRIVER_FLAGS_H

#include "ir/support/arena.h"
#include "ir/support/error.h"

enum { EXIT_REFUSED = 1, EXIT_USAGE = 2 };

typedef struct Flag {
    const char *name;
    enum {
        FLAG_SWITCH,  /* bool */
        FLAG_SETS,    /* an int or an enum, to `number` */
        FLAG_TEXT,    /* const char * */
        FLAG_JOINED,  /* const char *, to which each time adds a comma and more */
        FLAG_CHOICE,  /* an int or an enum, to the place of the value among those that `value` separates by '|' */
        FLAG_COUNT,   /* int, from 1 to `number`, if that is not 0 */
        FLAG_REAL,    /* double, from 0 */
        FLAG_LIST,    /* Strings, split at commas */
        FLAG_REPEATS, /* Strings, one for each time */
        FLAG_BINDING, /* Bindings, from NAME=VALUE */
        FLAG_REFUSED, /* known from elsewhere: `help` says what to use instead */
    } kind;
    size_t offset;
    const char *value; /* its name in -help */
    const char *help;  /* NULL hides the flag */
    int number;
} Flag;

typedef struct FlagGroup {
    const char *title;
    const Flag *flags; /* ends with an empty row */
    void *options;     /* the struct that they set */
} FlagGroup;

typedef struct Command {
    const char *name, *usage, *summary, *examples;
    const FlagGroup *groups; /* ends with an empty row */
    Strings operands;        /* the arguments that are not flags */
} Command;

/* Sets the flags. Returns false if the program is to end with *status: after -help or -version, or on wrong usage. */
bool parse_command_line(Arena *arena, Command *command, int argc, char **argv, int *status);
/* What a program does once its flags are set. Returns the exit status. */
typedef int (*Action)(Arena *arena, const Command *command, void *context);
/* Sets the flags and acts, unless the line asks for -help or -version or is wrong. Returns the exit status. */
int run_command(Command *command, int argc, char **argv, Action act, void *context);

/* messages.c. Each returns the exit status. */
int report_usage(const Command *command, const char *format, ...) PRINTF_LIKE(2);
int report_error(const Command *command, const Error *err);
void report_warning(const char *program, const char *message);
/* Fails if standard output could not be written. */
int finish_command(const Command *command, int status);

#endif
