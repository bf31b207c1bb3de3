/* File names and folders, on POSIX. */
#include "ir/support/path.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

const char *path_folder(Arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? arena_strndup(arena, path, (size_t)max_i64(slash - path, 1)) : ".";
}

const char *path_file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_extension(const char *path)
{
    const char *name = path_file_name(path);
    const char *dot = strrchr(name, '.');
    return dot && dot != name ? dot : name + strlen(name);
}

const char *path_with_extension(Arena *arena, const char *path, const char *extension)
{
    return arena_printf(arena, "%.*s%s", (int)(path_extension(path) - path), path, extension);
}

const char *path_join(Arena *arena, const char *folder, const char *name)
{
    bool separated = !folder[0] || folder[strlen(folder) - 1] == '/';
    return arena_printf(arena, "%s%s%s", folder, separated ? "" : "/", name);
}

const char *path_resolve(Arena *arena, const char *path)
{
    char *real = realpath(path, NULL);
    arena_defer(arena, free, real);
    return real;
}

bool path_exists(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0;
}

bool path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool make_folders(Arena *arena, const char *path, Error *err)
{
    for (size_t length = 1; length <= strlen(path); length++) {
        if (path[length] && path[length] != '/')
            continue;
        const char *prefix = arena_strndup(arena, path, length);
        /* Another process may be making the same folder, so look only afterwards. */
        int cause = mkdir(prefix, 0777) == 0 ? 0 : errno;
        if (cause && !path_is_folder(prefix))
            return fail(err, "cannot create the folder '%s': %s", prefix, strerror(cause));
    }
    return true;
}

bool list_folder(Arena *arena, const char *folder, Strings *paths, Error *err)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0)
        return fail(err, "cannot read the folder '%s': %s", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            PUSH(arena, *paths, path_join(arena, folder, entries[i]->d_name));
        free(entries[i]);
    }
    free((void *)entries);
    return true;
}
