/* Large runs of bytes with counted owners, so that weights are freed as soon as a pass has replaced them. */
#ifndef NNCC_IR_SUPPORT_BLOB_H
#define NNCC_IR_SUPPORT_BLOB_H

#include "ir/support/arena.h"
#include "ir/support/error.h"

typedef struct Blob {
    unsigned char *data; /* of no particular alignment; NULL once freed */
    size_t size;
    int owners;
    enum { BLOB_HEAP, BLOB_MAPPED, BLOB_BORROWED, BLOB_MAPPED_PART } kind;
} Blob;

/* A new blob has no owners. Its bytes are freed when its last owner lets go, or else with the arena. */
Blob *blob_new(Arena *arena, size_t size); /* zeroed */
/* Takes over memory from malloc. */
Blob *blob_adopt(Arena *arena, void *data, size_t size);
/* Part of another blob, which must live as long as the arena. */
Blob *blob_slice(Arena *arena, const Blob *whole, size_t offset, size_t size);
/* The contents of a file, mapped read-only where possible. NULL on failure. */
Blob *blob_from_file(Arena *arena, const char *path, Error *err);

Blob *blob_retain(Blob *blob);
void blob_release(Blob *blob);
/* Gives back the pages of a mapped blob that was just read through. Its contents stay valid. */
void blob_page_out(const Blob *blob);

#endif
