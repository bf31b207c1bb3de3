/* Open addressing with linear probing, at most half full. */
#include "ir/support/map.h"

typedef struct MapEntry {
    const void *key; /* NULL in a free entry */
    size_t size;
    uint64_t hash;
    void *value;
} MapEntry;

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 32);
}

uint64_t hash_bytes(uint64_t seed, const void *data, size_t size)
{
    const unsigned char *bytes = data;
    uint64_t hash = mix(seed, size);
    for (; size >= 8; size -= 8, bytes += 8) {
        uint64_t word = 0;
        memcpy(&word, bytes, 8);
        hash = mix(hash, word);
    }
    uint64_t rest = 0;
    if (size)
        memcpy(&rest, bytes, size);
    return mix(mix(hash, rest), 0);
}

static MapEntry *probe(const Map *map, const void *key, size_t size, uint64_t hash)
{
    for (size_t i = hash;; i++) {
        MapEntry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key || (entry->hash == hash && entry->size == size && memcmp(entry->key, key, size) == 0))
            return entry;
    }
}

static void grow(Map *map)
{
    Map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->entries = NEW_ARRAY(map->arena, MapEntry, map->capacity);
    for (size_t i = 0; i < old.capacity; i++) {
        const MapEntry *entry = &old.entries[i];
        if (entry->key)
            *probe(map, entry->key, entry->size, entry->hash) = *entry;
    }
}

void **map_slot(Map *map, const void *key, size_t size)
{
    if (2 * map->len >= map->capacity)
        grow(map);
    uint64_t hash = hash_bytes(0, key, size);
    MapEntry *entry = probe(map, key, size, hash);
    if (!entry->key) {
        *entry = (MapEntry){.key = arena_copy(map->arena, key, size), .size = size, .hash = hash};
        map->len++;
    }
    return &entry->value;
}

void *map_find(const Map *map, const void *key, size_t size)
{
    return map->len ? probe(map, key, size, hash_bytes(0, key, size))->value : NULL;
}

void map_put(Map *map, const char *key, void *value)
{
    *map_slot(map, key, strlen(key)) = value;
}

void *map_get(const Map *map, const char *key)
{
    return map_find(map, key, strlen(key));
}
