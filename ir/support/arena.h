/* Memory that is freed all at once, and lists that grow inside it.
 * Running out of memory ends the process with a message, so no caller checks for NULL. */
#ifndef NNCC_IR_SUPPORT_ARENA_H
#define NNCC_IR_SUPPORT_ARENA_H

#include "ir/support/base.h"

/* A zeroed Arena is empty and ready to use. */
typedef struct Arena {
    struct ArenaChunk *chunks;
    struct ArenaCleanup *cleanups;
    size_t used, capacity; /* of the newest chunk */
} Arena;

/* Zeroed memory, aligned for any type. */
void *arena_alloc(Arena *arena, size_t size);
void *arena_copy(Arena *arena, const void *data, size_t size);
char *arena_strndup(Arena *arena, const char *text, size_t length);
char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2);
/* Calls cleanup(object) when the arena is freed, newest first. */
void arena_defer(Arena *arena, void (*cleanup)(void *), void *object);
void arena_free(Arena *arena);

/* Zeroed heap memory, for what is too large to live as long as an arena. The caller frees it. */
void *heap_alloc(size_t size);
_Noreturn void out_of_memory(void);

#define NEW(arena, T) ((T *)arena_alloc(arena, sizeof(T)))
#define NEW_ARRAY(arena, T, count) ((T *)arena_alloc(arena, sizeof(T) * (size_t)(count)))

/* A zeroed list is empty. */
#define LIST(T)                                                                                                        \
    struct {                                                                                                           \
        T *at;                                                                                                         \
        int len, capacity;                                                                                             \
    }

/* The item is evaluated after the list has grown, so it must not push to the same list. */
#define PUSH(arena, list, ...)                                                                                         \
    ((list).at = list_grow(arena, (list).at, (list).len, &(list).capacity, sizeof(__typeof__(*(list).at))),            \
     (list).at[(list).len] = (__VA_ARGS__), (void)(list).len++)

/* Loops over a list of pointers to T. Items pushed meanwhile are visited too. */
#define EACH(T, item, list)                                                                                            \
    for (struct { int at; } item##_cursor = {0}; item##_cursor.at == 0; item##_cursor.at = -1)                         \
        for (T * (item) = NULL; item##_cursor.at < (list).len && ((item) = (list).at[item##_cursor.at], true);         \
             item##_cursor.at++)

void *list_grow(Arena *arena, void *items, int len, int *capacity, size_t item_size);

typedef LIST(const char *) Strings;

#endif
