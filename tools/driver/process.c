/* Runs the C compiler and other programs. */
#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/driver/output.h"

bool run_program(Arena *arena, Strings arguments, Error *err)
{
    char **argv = NEW_ARRAY(arena, char *, arguments.len + 1);
    for (int i = 0; i < arguments.len; i++)
        argv[i] = (char *)arguments.at[i];
    pid_t child = 0;
    int cause = posix_spawnp(&child, arguments.at[0], NULL, NULL, argv, environ);
    if (cause)
        return fail(err, "cannot run '%s': %s", arguments.at[0], strerror(cause));
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return (WIFEXITED(status) && WEXITSTATUS(status) == 0) || fail(err, "'%s' failed", arguments.at[0]);
}

Strings c_compiler(Arena *arena)
{
    Strings words = {0};
    const char *at = getenv("CC");
    for (; at && *(at += strspn(at, " ")); at += strcspn(at, " "))
        PUSH(arena, words, arena_strndup(arena, at, strcspn(at, " ")));
    if (!words.len)
        PUSH(arena, words, "cc");
    return words;
}
