/* libFuzzer's entry point, and the small helpers of fuzz.h. */
#include "fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena arena = {0};
    Error err = {0};
    fuzz(&arena, &(Blob){.data = (unsigned char *)data, .size = size, .kind = BLOB_BORROWED}, &err);
    /* A message may quote the input, and the fuzzer soon learns these words. */
    if (strstr(err.message, "internal error") && !memmem(data, size, "internal", strlen("internal"))) {
        fprintf(stderr, "%s\n", err.message);
        abort();
    }
    arena_free(&arena);
    return 0;
}

Graph *small_graph(Arena *arena, Error *err)
{
    Graph *g = graph_new(arena, err);
    *g->fold_budget = 1 << 15; /* a step may cover 64 elements, and takes about 0.1 ms under the sanitizers */
    return g;
}

static void close_file(void *descriptor)
{
    close(*(int *)descriptor);
}

const char *as_path(Arena *arena, const Blob *file)
{
    int descriptor = memfd_create("input", 0);
    if (descriptor < 0 || write(descriptor, file->data, file->size) != (ssize_t)file->size)
        out_of_memory();
    arena_defer(arena, close_file, arena_copy(arena, &descriptor, sizeof descriptor));
    return arena_printf(arena, "/proc/self/fd/%d", descriptor);
}
