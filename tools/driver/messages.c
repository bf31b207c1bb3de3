/* Errors as the user sees them, on standard error. */
#include <errno.h>
#include <stdarg.h>
#include <unistd.h>

#include "ir/support/text.h"
#include "tools/driver/flags.h"

/* Further lines of a message are indented; any other control character came from a file, and is escaped. */
static void print_message(const char *program, const char *label, const char *colour, const char *text)
{
    const char *no_colour = getenv("NO_COLOR");
    if (isatty(STDERR_FILENO) && !(no_colour && no_colour[0]))
        fprintf(stderr, "%s: \033[1;%sm%s:\033[0m ", program, colour, label);
    else
        fprintf(stderr, "%s: %s: ", program, label);
    Arena arena = {0};
    for (const char *end = NULL; text; text = end ? end + 1 : NULL) {
        end = strstr(text, "\n  ");
        print_text(stderr, end ? arena_strndup(&arena, text, (size_t)(end - text)) : text);
        fputc('\n', stderr);
    }
    arena_free(&arena);
}

int report_error(const Command *command, const Error *err)
{
    print_message(command->name, "error", "31", err->message);
    if (err->note[0])
        print_message(command->name, "note", "36", error_note(err));
    return EXIT_REFUSED;
}

void report_warning(const char *program, const char *message)
{
    print_message(program, "warning", "35", message);
}

int report_usage(const Command *command, const char *format, ...)
{
    Error err = {0};
    va_list args;
    va_start(args, format);
    vsnprintf(err.message, sizeof err.message, format, args);
    va_end(args);
    fail_note(&err, "see %s -help", command->name);
    report_error(command, &err);
    return EXIT_USAGE;
}

int finish_command(const Command *command, int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    Error err = {0};
    fail(&err, "cannot write to standard output: %s", strerror(errno));
    return report_error(command, &err);
}
