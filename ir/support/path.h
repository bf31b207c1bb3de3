/* File names. Results live in the arena. */
#ifndef NNCC_IR_SUPPORT_PATH_H
#define NNCC_IR_SUPPORT_PATH_H

#include "ir/support/arena.h"
#include "ir/support/error.h"

/* "a/b.onnx" has the folder "a", the file name "b.onnx" and the extension ".onnx". */
const char *path_folder(Arena *arena, const char *path);
const char *path_file_name(const char *path);
const char *path_extension(const char *path);
const char *path_with_extension(Arena *arena, const char *path, const char *extension);
const char *path_join(Arena *arena, const char *folder, const char *name);
/* Absolute and without symbolic links, or NULL if the file does not exist. */
const char *path_resolve(Arena *arena, const char *path);

bool path_exists(const char *path);
bool path_is_folder(const char *path);
/* Like mkdir -p. */
bool make_folders(Arena *arena, const char *path, Error *err);
/* Appends the paths of a folder's entries, sorted, without the hidden ones. */
bool list_folder(Arena *arena, const char *folder, Strings *paths, Error *err);

#endif
