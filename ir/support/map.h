/* A hash table from byte strings to pointers. It cannot be iterated, so no output depends on its order. */
#ifndef NNCC_IR_SUPPORT_MAP_H
#define NNCC_IR_SUPPORT_MAP_H

#include "ir/support/arena.h"

/* Set arena and zero the rest. Keys are copied. */
typedef struct Map {
    Arena *arena;
    struct MapEntry *entries;
    size_t len, capacity;
} Map;

/* The place of a key's value, added as NULL if the key is new. Valid until the next key is added. */
void **map_slot(Map *map, const void *key, size_t size);
/* NULL if absent. */
void *map_find(const Map *map, const void *key, size_t size);

/* The same for C strings. */
void map_put(Map *map, const char *key, void *value);
void *map_get(const Map *map, const char *key);

/* Fast and the same on every run, but not cryptographic. */
uint64_t hash_bytes(uint64_t seed, const void *data, size_t size);

#endif
