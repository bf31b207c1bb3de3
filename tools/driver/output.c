/* Writes beside the final name and renames, which is atomic within a folder. */
#include "tools/driver/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ir/support/path.h"

typedef struct Pending {
    const char *path, *temporary; /* no temporary if the path is a device or a pipe */
    bool is_folder;
    FILE *stream;
    struct Pending *next;
} Pending;

/* The project's one mutable global: a signal handler can be told of the unfinished files in no other way. */
static Pending *volatile unfinished; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

/* With system calls alone, as a signal handler must. */
static void remove_folder(const char *path)
{
    struct dirent64 entries[16];
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (ssize_t size = 0; folder >= 0 && (size = getdents64(folder, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)((const char *)entries + at);
            unlinkat(folder, entry->d_name, 0);
            at += entry->d_reclen;
        }
    }
    if (folder >= 0)
        close(folder);
    rmdir(path);
}

static void remove_temporary(const Pending *file)
{
    if (file->is_folder)
        remove_folder(file->temporary);
    else if (file->temporary)
        unlink(file->temporary);
}

static void remove_unfinished(void)
{
    for (const Pending *file = unfinished; file; file = file->next)
        remove_temporary(file);
}

static void on_signal(int number)
{
    remove_unfinished();
    raise(number); /* the handler has been reset */
}

static void watch(Pending *file)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXCPU, SIGABRT};
    struct sigaction old;
    for (int i = 0; i < COUNT_OF(signals); i++)
        if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(signals[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND}, NULL);
    if (signal(SIGXFSZ, SIG_IGN) != SIG_IGN) /* so a write past the limit fails, and is reported */
        atexit(remove_unfinished);
    file->next = unfinished;
    unfinished = file;
}

static void discard(void *object)
{
    Pending *file = object;
    if (file->stream)
        fclose(file->stream);
    remove_temporary(file);
    Pending *volatile *link = &unfinished;
    while (*link != file)
        link = &(*link)->next;
    *link = file->next;
}

static bool cannot_write(const char *path, Error *err)
{
    return fail(err, "cannot write '%s': %s", path, strerror(errno));
}

/* An open stream is written in place even if the shell has sent it to a file. */
static bool names_stream(const char *path)
{
    return streq(path, "-") || streq(path, "/dev/stdout") || streq(path, "/dev/stderr") ||
           strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0;
}

bool output_is_special(const char *path)
{
    struct stat status;
    return names_stream(path) || (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

/* One spelling for each file, whether it exists or not. A link stays one, since its target is what is replaced. */
static const char *final_path(Arena *arena, const char *path)
{
    if (output_is_special(path))
        return streq(path, "-") ? "/dev/stdout" : path;
    const char *real = path_resolve(arena, path);
    const char *folder = path_resolve(arena, path_folder(arena, path));
    if (real)
        return real;
    return folder ? path_join(arena, folder, path_file_name(path)) : path;
}

/* Standard output is shared, not opened anew: a second position in its file would write over the dumps. */
static FILE *open_in_place(const char *path)
{
    if (!streq(path, "/dev/stdout"))
        return fopen(path, "ae");
    fflush(stdout);
    return fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w");
}

/* Random, because process ids repeat among the containers and machines that may share a folder. */
static const char *temporary_name(Arena *arena, const char *path)
{
    uint64_t number = 0;
    while (getrandom(&number, sizeof number, 0) < 0 && errno == EINTR)
        continue;
    return arena_printf(arena, "%s/.nncc-%016" PRIx64 ".tmp", path_folder(arena, path), number);
}

FILE *output_open(Outputs *outputs, const char *path, Error *err)
{
    Arena *arena = outputs->arena;
    Pending *file = NEW(arena, Pending);
    bool is_special = output_is_special(path);
    file->path = final_path(arena, path);
    EACH (const Pending, other, outputs->files) {
        if (other->temporary && streq(other->path, file->path)) {
            fail(err, "two outputs would both be written to '%s'", path);
            return NULL;
        }
    }
    if (!is_special)
        file->temporary = temporary_name(arena, file->path);
    watch(file);
    arena_defer(arena, discard, file);
    PUSH(arena, outputs->files, file);
    file->stream = is_special ? open_in_place(file->path) : fopen(file->temporary, "wxe");
    if (!file->stream)
        cannot_write(path, err);
    return file->stream;
}

const char *output_reserve(Outputs *outputs, const char *path, Error *err)
{
    if (!output_open(outputs, path, err))
        return NULL;
    const Pending *file = outputs->files.at[outputs->files.len - 1];
    return file->temporary ? file->temporary : file->path;
}

static void finish_writing(Pending *file, Error *err)
{
    /* The cause of an earlier failure is long gone from errno, but another write meets it again. */
    bool failed_before = ferror(file->stream);
    errno = EIO;
    if (failed_before)
        fputc(0, file->stream);
    if (fclose(file->stream) != 0 || failed_before)
        cannot_write(file->path, err);
    file->stream = NULL;
}

static bool is_same_file(const char *path, const char *other)
{
    struct stat a;
    struct stat b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* Two commands that write the same names take turns to rename, or the object of one could end beside the header of
 * the other. A turn takes microseconds. A lock that lasts is another program's, as in `flock . make`, and is passed by.
 * Returns the descriptor that holds the lock, or -1. */
static int lock_folder(const Outputs *outputs)
{
    enum { PATIENCE_MS = 2000 };
    EACH (const Pending, file, outputs->files) {
        if (!file->temporary || outputs->files.len == 1)
            continue;
        int folder = open(path_folder(outputs->arena, file->path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        for (int ms = 0; folder >= 0 && ms < PATIENCE_MS; ms++) {
            if (flock(folder, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
                break;
            usleep(1000);
        }
        return folder;
    }
    return -1;
}

bool outputs_commit(Outputs *outputs, Error *err)
{
    EACH (Pending, file, outputs->files) {
        if (file->stream)
            finish_writing(file, err);
        EACH (const char, source, outputs->sources)
            if (file->temporary && is_same_file(file->path, source))
                fail(err, "the output '%s' would replace a file that it is made from", file->path);
    }
    int lock = lock_folder(outputs);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before); /* an object and its header change together */
    EACH (Pending, file, outputs->files) {
        if (err->failed || !file->temporary)
            continue;
        if (rename(file->temporary, file->path) == 0)
            file->temporary = NULL;
        else
            cannot_write(file->path, err);
    }
    if (lock >= 0)
        close(lock);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return !err->failed;
}

const char *temporary_folder(Arena *arena, Error *err)
{
    const char *root = getenv("TMPDIR");
    char *folder = arena_printf(arena, "%s/nncc-XXXXXX", root && root[0] ? root : "/tmp");
    if (!mkdtemp(folder)) {
        cannot_write(folder, err);
        return NULL;
    }
    Pending *pending = NEW(arena, Pending);
    *pending = (Pending){.temporary = folder, .is_folder = true};
    watch(pending);
    arena_defer(arena, discard, pending);
    return folder;
}
