/* The files that a command reads. */
#include "tools/driver/sources.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ir/support/path.h"

/* The descriptor that a shell's pipe or <(...) is open on, or -1. */
static int inherited_pipe(const char *path)
{
    enum { MAX_DESCRIPTORS = 256 };
    struct stat named;
    struct stat held;
    if (stat(path, &named) != 0 || !S_ISFIFO(named.st_mode))
        return -1;
    for (int fd = 0; fd < MAX_DESCRIPTORS; fd++)
        if (fstat(fd, &held) == 0 && held.st_dev == named.st_dev && held.st_ino == named.st_ino)
            return fd;
    return -1;
}

/* A file in memory takes the pipe's descriptor, which is all that /dev/stdin and /dev/fd/N stand for. */
bool make_rereadable(const char *path, Error *err)
{
    int fd = inherited_pipe(path);
    if (fd < 0)
        return true;
    Arena arena = {0};
    const Blob *contents = blob_from_file(&arena, path, err);
    FILE *copy = contents ? fdopen(memfd_create("nncc", MFD_CLOEXEC), "w") : NULL;
    bool ok = copy && fwrite(contents->data, 1, contents->size, copy) == contents->size && fflush(copy) == 0 &&
              dup2(fileno(copy), fd) == fd;
    if (copy)
        fclose(copy);
    arena_free(&arena);
    return ok || fail(err, "cannot keep the contents of '%s' in memory", path);
}

bool add_source(Outputs *outputs, const char *path, Error *err)
{
    const char *real = path ? path_resolve(outputs->arena, path) : NULL;
    if (real)
        PUSH(outputs->arena, outputs->sources, real);
    return !path || make_rereadable(path, err);
}

bool add_model_sources(Outputs *outputs, const CompileOptions *options, Error *err)
{
    if (options->model && make_rereadable(options->model, err))
        PUSH(outputs->arena, outputs->sources, options->model); /* as it is typed, for -depfile */
    EACH (const Binding, value, options->import.values)
        add_source(outputs, value->text, err);
    return add_source(outputs, options->quantize.profile, err) && !err->failed;
}
