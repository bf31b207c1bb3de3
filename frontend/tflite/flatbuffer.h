/* A reader of FlatBuffers that trusts no offset.
 *
 * Failures are sticky: what lies outside the file sets the error and reads as absent, so a caller reads a whole
 * structure and checks once. An absent table has only absent fields, and an absent vector is empty. */
#ifndef NNCC_FRONTEND_TFLITE_FLATBUFFER_H
#define NNCC_FRONTEND_TFLITE_FLATBUFFER_H

#include "ir/support/blob.h"

typedef struct FlatBuffer {
    const Blob *file;
    Error *err;
    /* Bytes that may still be visited. Offsets can share their target, so a small file can describe a huge tree. */
    int64_t budget;
} FlatBuffer;

typedef struct FlatTable {
    FlatBuffer *buffer;
    int64_t start, vtable; /* places in the file; the start is 0 if the table is absent */
} FlatTable;

typedef struct FlatVector {
    FlatBuffer *buffer;
    int64_t start;
    int len, width; /* the width of an element, in bytes */
} FlatVector;

FlatTable flat_root(Arena *arena, const Blob *file, Error *err);

/* Fields, by their number in the schema. An integer is signed, and `width` bytes wide. */
int64_t flat_int(FlatTable table, int field, int width, int64_t otherwise);
float flat_float(FlatTable table, int field); /* 0 if absent */
FlatTable flat_table(FlatTable table, int field);
FlatVector flat_vector(FlatTable table, int field, int width);
FlatVector flat_tables(FlatTable table, int field);
const char *flat_string(Arena *arena, FlatTable table, int field); /* "" if absent */
/* The highest number of a field that is present, or -1. */
int flat_last_field(FlatTable table);

/* Elements, by an index below the length. */
int64_t flat_int_at(FlatVector vector, int index);
float flat_float_at(FlatVector vector, int index);
FlatTable flat_table_at(FlatVector vector, int index);

/* Whether these bytes of the file may be read. They count against the budget. */
bool flat_claim(FlatBuffer *buffer, int64_t start, int64_t size);

#endif
