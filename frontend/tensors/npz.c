/* numpy's .npz files: a zip archive with one NAME.npy for each array. */
#include <zip.h>

#include "frontend/tensors/tensor_file.h"
#include "ir/support/path.h"

/* Deflate cannot shrink data more than this, so a larger size in the directory is false. */
enum { BEST_COMPRESSION = 1032, MAX_NAMES_SHOWN = 16 };

bool is_zip(const Blob *file)
{
    return file->size >= 4 && (memcmp(file->data, "PK\3\4", 4) == 0 || memcmp(file->data, "PK\5\6", 4) == 0);
}

static void close_archive(void *archive)
{
    zip_discard(archive);
}

/* The archive is closed with the arena. */
static zip_t *open_archive(Arena *arena, const Blob *file, Error *err)
{
    zip_error_t cause;
    zip_error_init(&cause);
    zip_source_t *source = zip_source_buffer_create(file->data, file->size, 0, &cause);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, &cause) : NULL;
    if (archive) {
        arena_defer(arena, close_archive, archive);
    } else {
        fail(err, "it is not a valid .npz file: %s", zip_error_strerror(&cause));
        zip_source_free(source);
    }
    zip_error_fini(&cause);
    return archive;
}

static zip_int64_t find_array(Arena *arena, zip_t *archive, const char *name)
{
    return name ? zip_name_locate(archive, arena_printf(arena, "%s.npy", name), 0) : -1;
}

bool npz_holds(const char *path, const char *name)
{
    Arena arena = {0};
    Error ignored = {0};
    const Blob *file = blob_from_file(&arena, path, &ignored);
    zip_t *archive = file && is_zip(file) ? open_archive(&arena, file, &ignored) : NULL;
    bool holds = archive && find_array(&arena, archive, name) >= 0;
    arena_free(&arena);
    return holds;
}

static bool refuse_choice(Arena *arena, zip_t *archive, const char *name, Error *err)
{
    const char *names = "";
    int arrays = 0;
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
        const char *entry = zip_get_name(archive, (zip_uint64_t)i, 0);
        if (entry && streq(path_extension(entry), ".npy") && ++arrays <= MAX_NAMES_SHOWN)
            names = arena_printf(arena, "%s%s'%s'", names, *names ? ", " : "", path_with_extension(arena, entry, ""));
    }
    if (!arrays)
        return fail(err, "it is a zip archive that holds no .npy array");
    fail(err, "it holds the arrays %s%s", names, arrays > MAX_NAMES_SHOWN ? " and more" : "");
    return fail_note(err, "save the array alone, or under the name '%s'", name ? name : "of its input");
}

static const Blob *unpack(Arena *arena, const Blob *file, zip_t *archive, zip_uint64_t index, Error *err)
{
    zip_stat_t status;
    zip_file_t *entry = zip_stat_index(archive, index, 0, &status) == 0 ? zip_fopen_index(archive, index, 0) : NULL;
    if (!entry) {
        fail(err, "it is not a valid .npz file: %s", zip_strerror(archive));
        return NULL;
    }
    Blob *bytes = status.size / BEST_COMPRESSION <= file->size ? blob_new(arena, status.size) : NULL;
    /* The checksum is compared by the read that finds the end. */
    bool is_whole = bytes && zip_fread(entry, bytes->data, bytes->size) == (zip_int64_t)bytes->size &&
                    zip_fread(entry, &(char){0}, 1) == 0;
    zip_fclose(entry);
    if (is_whole)
        return bytes;
    fail(err, "its '%s' is damaged", status.name);
    return NULL;
}

bool decode_npz(Arena *arena, const Blob *file, const char *name, Tensor *tensor, Error *err)
{
    Arena scratch = {0};
    zip_t *archive = open_archive(&scratch, file, err);
    zip_int64_t index = archive ? find_array(&scratch, archive, name) : -1;
    if (archive && index < 0 && zip_get_num_entries(archive, 0) != 1)
        refuse_choice(&scratch, archive, name, err);
    const Blob *array = err->failed ? NULL : unpack(arena, file, archive, (zip_uint64_t)max_i64(index, 0), err);
    arena_free(&scratch);
    return array && decode_npy(arena, array, tensor, err);
}
