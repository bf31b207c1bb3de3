/* A bump allocator over a chain of chunks. */
#include "ir/support/arena.h"

#include <stdalign.h>
#include <stdarg.h>

/* Under AddressSanitizer every allocation is a chunk of its own, so that overruns are seen. */
#ifdef NNCC_SANITIZE
enum { SMALLEST_CHUNK = 0, LARGEST_CHUNK = 0 };
#else
enum { SMALLEST_CHUNK = 4 << 10, LARGEST_CHUNK = 256 << 10 };
#endif

typedef struct ArenaChunk {
    struct ArenaChunk *next;
    alignas(max_align_t) unsigned char bytes[];
} ArenaChunk;

typedef struct ArenaCleanup {
    struct ArenaCleanup *next;
    void (*run)(void *);
    void *object;
} ArenaCleanup;

void out_of_memory(void)
{
    fputs("nncc: error: out of memory\n", stderr);
    exit(1);
}

void *heap_alloc(size_t size)
{
    void *memory = calloc(size ? size : 1, 1);
    if (!memory)
        out_of_memory();
    return memory;
}

void *arena_alloc(Arena *arena, size_t size)
{
    if (size > PTRDIFF_MAX)
        out_of_memory();
    size_t start = (size_t)round_up((int64_t)arena->used, alignof(max_align_t));
    if (!arena->chunks || start + size > arena->capacity) {
        size_t usual = arena->capacity * 2 + SMALLEST_CHUNK;
        usual = usual > LARGEST_CHUNK ? LARGEST_CHUNK : usual;
        arena->capacity = size > usual ? size : usual;
        ArenaChunk *chunk = heap_alloc(sizeof(ArenaChunk) + arena->capacity);
        chunk->next = arena->chunks;
        arena->chunks = chunk;
        start = 0;
    }
    arena->used = start + size;
    return arena->chunks->bytes + start;
}

void *arena_copy(Arena *arena, const void *data, size_t size)
{
    void *copy = arena_alloc(arena, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *arena_strndup(Arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *arena_printf(Arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);

    char *text = arena_alloc(arena, size);
    va_start(args, format);
    vsnprintf(text, size, format, args);
    va_end(args);
    return text;
}

void arena_defer(Arena *arena, void (*cleanup)(void *), void *object)
{
    ArenaCleanup *entry = NEW(arena, ArenaCleanup);
    *entry = (ArenaCleanup){.next = arena->cleanups, .run = cleanup, .object = object};
    arena->cleanups = entry;
}

void arena_free(Arena *arena)
{
    for (ArenaCleanup *entry = arena->cleanups; entry; entry = entry->next)
        entry->run(entry->object);
    while (arena->chunks) {
        ArenaChunk *next = arena->chunks->next;
        free(arena->chunks);
        arena->chunks = next;
    }
    *arena = (Arena){0};
}

void *list_grow(Arena *arena, void *items, int len, int *capacity, size_t item_size)
{
    if (len < *capacity)
        return items;
    if (len > INT32_MAX / 2)
        out_of_memory();
    *capacity = len ? 2 * len : 4;
    void *grown = arena_alloc(arena, (size_t)*capacity * item_size);
    return len ? memcpy(grown, items, (size_t)len * item_size) : grown;
}
