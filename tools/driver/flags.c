/* Parses a command line against its flag tables, and prints them for -help. */
#include "tools/driver/flags.h"

#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

#include "backend/llvm/llvm.h"
#include "frontend/frontend.h"
#include "ir/support/text.h"

static void print_help(const Command *command)
{
    enum { COLUMN = 30 };
    printf("Usage: %s %s\n\n%s\n", command->name, command->usage, command->summary);
    for (const FlagGroup *group = command->groups; group->flags; group++) {
        if (group->title)
            printf("\n%s:\n", group->title);
        for (const Flag *flag = group->flags; flag->name; flag++) {
            if (!flag->help || flag->kind == FLAG_REFUSED)
                continue;
            int width = printf("  -%s", flag->name);
            if (flag->value)
                width += printf(strchr(flag->value, '=') || !flag->name[1] ? " %s" : "=%s", flag->value);
            printf("%s%*s%s\n", width < COLUMN ? "" : "\n", width < COLUMN ? COLUMN - width : COLUMN, "", flag->help);
        }
    }
    printf("\n  %-*sprint this text\n  %-*sprint the versions of nncc and LLVM\n", COLUMN - 2, "-help", COLUMN - 2,
           "-version");
    printf("\nExamples:\n%s", command->examples);
}

/* The flag with the closest name. */
static const Flag *closest_flag(const Command *command, const char *name, void **options)
{
    const Flag *best = NULL;
    int least = INT32_MAX;
    for (const FlagGroup *group = command->groups; group->flags; group++) {
        for (const Flag *flag = group->flags; flag->name; flag++) {
            int distance = edit_distance(name, flag->name);
            if (distance >= least || (distance && flag->kind == FLAG_REFUSED))
                continue;
            least = distance;
            best = flag;
            *options = group->options;
        }
    }
    return least <= 1 + (int)strlen(name) / 3 ? best : NULL;
}

static bool parse_choice(const char *choices, const char *value, int *place)
{
    *place = 0;
    for (const char *at = choices; *at; ++*place) {
        size_t length = strcspn(at, "|");
        if (strlen(value) == length && strncasecmp(at, value, length) == 0)
            return true;
        at += length + (at[length] == '|');
    }
    return false;
}

static bool set_value(Arena *arena, const Flag *flag, void *member, const char *value)
{
    int64_t count = 0;
    char *end = NULL;
    const char **text = member;
    const char *equals = strrchr(value, '=');
    switch (flag->kind) {
    case FLAG_CHOICE: return parse_choice(flag->value, value, member);
    case FLAG_COUNT:
        if (!parse_int(value, &count) || count < 1 || count > INT32_MAX)
            return false;
        *(int *)member = (int)count;
        return true;
    case FLAG_REAL: *(double *)member = strtod(value, &end); return end != value && !*end && *(double *)member >= 0;
    case FLAG_LIST:
        for (const char *at = value; *at; at += strcspn(at, ","), at += *at == ',')
            PUSH(arena, *(Strings *)member, arena_strndup(arena, at, strcspn(at, ",")));
        break;
    case FLAG_JOINED: *text = *text ? arena_printf(arena, "%s,%s", *text, value) : value; break;
    case FLAG_REPEATS: PUSH(arena, *(Strings *)member, value); break;
    case FLAG_BINDING:
        if (!equals)
            return false;
        Binding binding = {arena_strndup(arena, value, (size_t)(equals - value)), equals + 1, NULL};
        PUSH(arena, *(Bindings *)member, arena_copy(arena, &binding, sizeof binding));
        break;
    default: *text = value;
    }
    return value[0] != '\0';
}

/* Takes one flag, and perhaps its value, from the arguments. Returns the exit status if that fails, else 0. */
static int parse_flag(Arena *arena, const Command *command, const char *name, const char *value, char ***rest)
{
    void *options = NULL;
    const Flag *flag = closest_flag(command, name, &options);
    if (!flag)
        return report_usage(command, "unknown flag '-%s'", name);
    if (!streq(flag->name, name))
        return report_usage(command, "unknown flag '-%s'; did you mean '-%s'?", name, flag->name);
    if (flag->kind == FLAG_REFUSED)
        return report_usage(command, "-%s %s", name, flag->help);
    void *member = (char *)options + flag->offset;
    if (flag->kind == FLAG_SWITCH && (!value || streq(value, "true") || streq(value, "false"))) {
        *(bool *)member = !value || streq(value, "true");
    } else if (flag->kind == FLAG_SETS && !value) {
        *(int *)member = flag->number;
    } else if (flag->kind == FLAG_SWITCH || flag->kind == FLAG_SETS) {
        return report_usage(command, "-%s takes no value", name);
    } else {
        value = value || !**rest ? value : *(*rest)++;
        if (!value || !set_value(arena, flag, member, value))
            return report_usage(command, "-%s takes %s, not '%s'", name, flag->value, value ? value : "");
        if (flag->kind == FLAG_COUNT && flag->number && *(int *)member > flag->number)
            return report_usage(command, "-%s=%s is past the limit of %d", name, value, flag->number);
    }
    return 0;
}

/* An output file would take the number of a closed stream, and so get its text. Writes to the stand-in still fail. */
static void hold_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
}

/* Returns false if the program is to end with *status. */
bool parse_command_line(Arena *arena, Command *command, int argc, char **argv, int *status)
{
    hold_closed_streams();
    *status = 0;
    bool only_operands = false;
    for (char **rest = argv + (argc > 0); *rest && !*status;) {
        const char *argument = *rest++;
        if (only_operands || argument[0] != '-' || !argument[1]) {
            PUSH(arena, command->operands, argument);
            continue;
        }
        argument += argument[1] == '-' ? 2 : 1;
        const char *equals = strchr(argument, '=');
        const char *name = arena_strndup(arena, argument, strcspn(argument, "="));
        only_operands = !argument[0];
        if (streq(name, "help") || streq(name, "h")) {
            print_help(command);
            *status = finish_command(command, 0);
            return false;
        }
        if (streq(name, "version")) {
            printf("%s %s (LLVM %s)\n", command->name, NNCC_VERSION, llvm_version().text);
            *status = finish_command(command, 0);
            return false;
        }
        if (!only_operands)
            *status = parse_flag(arena, command, name, equals ? equals + 1 : NULL, &rest);
    }
    return *status == 0;
}

int run_command(Command *command, int argc, char **argv, Action act, void *context)
{
    Arena arena = {0};
    int status = 0;
    if (parse_command_line(&arena, command, argc, argv, &status))
        status = act(&arena, command, context);
    arena_free(&arena);
    return status;
}
