/* The FlatBuffers wire format. All is little-endian. A table starts with the signed distance back to its vtable, which
 * holds its own size, the table's size and then each field's place in the table, 0 if absent, all in 16 bits. Tables,
 * vectors and strings are reached by unsigned 32-bit distances forward, and the last two start with their length. */
#include "frontend/tflite/flatbuffer.h"

enum { OFFSET_BYTES = 4, VTABLE_HEADER_BYTES = 4, VTABLE_ENTRY_BYTES = 2 };
/* Converters share little but vtables, so their files are visited about once over. */
enum { MAX_VISITS = 8, MIN_BUDGET = 1 << 20, TABLE_COST = 32 };

static bool is_inside(FlatBuffer *buffer, int64_t start, int64_t size)
{
    return (start >= 0 && size >= 0 && sat_add(start, size) <= (int64_t)buffer->file->size) ||
           fail(buffer->err, "an offset points outside the file");
}

static bool spend(FlatBuffer *buffer, int64_t bytes)
{
    buffer->budget -= bytes;
    return buffer->budget >= 0 || fail(buffer->err, "its parts overlap more than the limit allows");
}

bool flat_claim(FlatBuffer *buffer, int64_t start, int64_t size)
{
    return is_inside(buffer, start, size) && spend(buffer, size);
}

static uint64_t read_unsigned(FlatBuffer *buffer, int64_t place, int width)
{
    uint64_t value = 0;
    if (is_inside(buffer, place, width))
        for (int i = width - 1; i >= 0; i--)
            value = value << 8 | buffer->file->data[place + i];
    return value;
}

static int64_t read_signed(FlatBuffer *buffer, int64_t place, int width)
{
    uint64_t sign = UINT64_C(1) << (8 * width - 1);
    return (int64_t)((read_unsigned(buffer, place, width) ^ sign) - sign);
}

static float read_float(FlatBuffer *buffer, int64_t place)
{
    uint32_t bits = (uint32_t)read_unsigned(buffer, place, sizeof bits);
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static int64_t follow(FlatBuffer *buffer, int64_t place)
{
    return place + (int64_t)read_unsigned(buffer, place, OFFSET_BYTES);
}

static FlatTable open_table(FlatBuffer *buffer, int64_t start)
{
    int64_t vtable = start - read_signed(buffer, start, OFFSET_BYTES);
    bool valid = is_inside(buffer, vtable, (int64_t)read_unsigned(buffer, vtable, VTABLE_ENTRY_BYTES)) &&
                 spend(buffer, TABLE_COST);
    return (FlatTable){buffer, valid ? start : 0, vtable};
}

FlatTable flat_root(Arena *arena, const Blob *file, Error *err)
{
    FlatBuffer *buffer = NEW(arena, FlatBuffer);
    *buffer = (FlatBuffer){file, err, MIN_BUDGET + MAX_VISITS * (int64_t)file->size};
    return open_table(buffer, follow(buffer, 0));
}

/* 0 if absent. */
static int64_t field_place(FlatTable table, int field)
{
    int entry = VTABLE_HEADER_BYTES + field * VTABLE_ENTRY_BYTES;
    if (!table.start || entry + VTABLE_ENTRY_BYTES > (int)read_unsigned(table.buffer, table.vtable, VTABLE_ENTRY_BYTES))
        return 0;
    int64_t distance = (int64_t)read_unsigned(table.buffer, table.vtable + entry, VTABLE_ENTRY_BYTES);
    return distance ? table.start + distance : 0;
}

int flat_last_field(FlatTable table)
{
    int size = table.start ? (int)read_unsigned(table.buffer, table.vtable, VTABLE_ENTRY_BYTES) : 0;
    int field = (size - VTABLE_HEADER_BYTES) / VTABLE_ENTRY_BYTES - 1;
    if (!table.start || !spend(table.buffer, size))
        return -1;
    while (field >= 0 && !field_place(table, field))
        field--;
    return field;
}

int64_t flat_int(FlatTable table, int field, int width, int64_t otherwise)
{
    int64_t place = field_place(table, field);
    return place ? read_signed(table.buffer, place, width) : otherwise;
}

float flat_float(FlatTable table, int field)
{
    int64_t place = field_place(table, field);
    return place ? read_float(table.buffer, place) : 0;
}

FlatTable flat_table(FlatTable table, int field)
{
    int64_t place = field_place(table, field);
    return place ? open_table(table.buffer, follow(table.buffer, place)) : (FlatTable){.buffer = table.buffer};
}

FlatVector flat_vector(FlatTable table, int field, int width)
{
    FlatVector vector = {.buffer = table.buffer, .width = width};
    int64_t place = field_place(table, field);
    if (!place)
        return vector;
    int64_t header = follow(table.buffer, place);
    int64_t len = read_signed(table.buffer, header, OFFSET_BYTES);
    vector.start = header + OFFSET_BYTES;
    vector.len = flat_claim(table.buffer, vector.start, len * width) ? (int)len : 0;
    return vector;
}

FlatVector flat_tables(FlatTable table, int field)
{
    return flat_vector(table, field, OFFSET_BYTES);
}

const char *flat_string(Arena *arena, FlatTable table, int field)
{
    FlatVector text = flat_vector(table, field, 1);
    return text.len ? arena_strndup(arena, (const char *)table.buffer->file->data + text.start, (size_t)text.len) : "";
}

static int64_t element_place(FlatVector vector, int index)
{
    assert(index >= 0 && index < vector.len);
    return vector.start + (int64_t)index * vector.width;
}

int64_t flat_int_at(FlatVector vector, int index)
{
    return read_signed(vector.buffer, element_place(vector, index), vector.width);
}

float flat_float_at(FlatVector vector, int index)
{
    return read_float(vector.buffer, element_place(vector, index));
}

FlatTable flat_table_at(FlatVector vector, int index)
{
    return open_table(vector.buffer, follow(vector.buffer, element_place(vector, index)));
}
