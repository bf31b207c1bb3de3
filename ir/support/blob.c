/* Blobs on the heap and in mapped files. */
#include "ir/support/blob.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ir/support/text.h"

/* From a pipe or a device, which could be endless. */
#define MAX_STREAMED_BYTES ((size_t)1 << 31)

static void free_bytes(void *object)
{
    Blob *blob = object;
    if (blob->kind == BLOB_HEAP)
        free(blob->data);
    else if (blob->kind == BLOB_MAPPED && blob->data)
        munmap(blob->data, blob->size);
    blob->data = NULL;
}

Blob *blob_adopt(Arena *arena, void *data, size_t size)
{
    Blob *blob = NEW(arena, Blob);
    *blob = (Blob){.data = data, .size = size, .kind = BLOB_HEAP};
    arena_defer(arena, free_bytes, blob);
    return blob;
}

Blob *blob_new(Arena *arena, size_t size)
{
    return blob_adopt(arena, heap_alloc(size), size);
}

static bool is_mapped(const Blob *blob)
{
    return blob->kind == BLOB_MAPPED || blob->kind == BLOB_MAPPED_PART;
}

Blob *blob_slice(Arena *arena, const Blob *whole, size_t offset, size_t size)
{
    assert(offset <= whole->size && size <= whole->size - offset);
    Blob *blob = NEW(arena, Blob);
    *blob = (Blob){whole->data + offset, size, .kind = is_mapped(whole) ? BLOB_MAPPED_PART : BLOB_BORROWED};
    return blob;
}

static Blob *read_stream(Arena *arena, int fd)
{
    Capture capture;
    FILE *out = capture_begin(&capture);
    char chunk[1 << 14];
    size_t total = 0;
    ssize_t got = 0;
    while (total < MAX_STREAMED_BYTES && (got = read(fd, chunk, sizeof chunk)) > 0) {
        if (fwrite(chunk, 1, (size_t)got, out) != (size_t)got)
            out_of_memory();
        total += (size_t)got;
    }
    int cause = got > 0 ? EFBIG : errno;
    Blob all = {.data = (unsigned char *)capture_end(&capture, arena), .size = total};
    errno = cause;
    return got == 0 ? blob_slice(arena, &all, 0, total) : NULL;
}

static Blob *map_or_read(Arena *arena, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return NULL;
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return read_stream(arena, fd);
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return NULL;
    Blob *blob = blob_adopt(arena, data, (size_t)status.st_size);
    blob->kind = BLOB_MAPPED;
    return blob;
}

Blob *blob_from_file(Arena *arena, const char *path, Error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    Blob *blob = fd < 0 ? NULL : map_or_read(arena, fd);
    if (!blob)
        fail(err, "cannot read '%s': %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    return blob;
}

Blob *blob_retain(Blob *blob)
{
    assert(blob->data);
    blob->owners++;
    return blob;
}

void blob_release(Blob *blob)
{
    assert(blob->owners > 0);
    if (--blob->owners > 0)
        return;
    blob_page_out(blob);
    free_bytes(blob);
}

void blob_page_out(const Blob *blob)
{
    if (!is_mapped(blob))
        return;
    size_t slack = (uintptr_t)blob->data % (size_t)sysconf(_SC_PAGESIZE);
    madvise(blob->data - slack, blob->size + slack, MADV_DONTNEED);
}
