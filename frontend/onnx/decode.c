/* Drives protobuf-c, which gives no reason for a failure and may allocate 90 times its input. */
#include "frontend/onnx/decode.h"

enum { MIN_BLOB = 16 << 10 };

Decoder *decoder_new(Arena *arena, const char *path, size_t file_size, Error *err)
{
    Decoder *d = NEW(arena, Decoder);
    *d = (Decoder){arena, err, path, .blobs = {.arena = arena}, .graphs = {.arena = arena}, .files = {.arena = arena}};
    d->budget = (INT64_C(1) << 30) + 8 * (int64_t)file_size;
    return d;
}

static void *allocate(void *context, size_t size)
{
    Decoder *d = context;
    d->budget -= (int64_t)size + 16;
    if (d->budget < 0)
        return NULL;
    if (size < MIN_BLOB)
        return arena_alloc(d->arena, size);
    Blob *blob = blob_new(d->arena, size);
    *map_slot(&d->blobs, (const void *)&blob->data, sizeof(void *)) = blob;
    return blob->data;
}

/* protobuf-c keeps a record of each field while it unpacks a message, and a long list is a field for each entry. These
 * records are ten times the size of a tree ensemble, so they go at once. Anything small is left to the arena. */
static void release(void *context, void *memory)
{
    Decoder *d = context;
    Blob *blob = map_find(&d->blobs, (const void *)&memory, sizeof memory);
    if (!blob || d->budget < 0)
        return;
    *map_slot(&d->blobs, (const void *)&memory, sizeof memory) = NULL;
    d->budget += (int64_t)blob->size;
    blob_retain(blob);
    blob_release(blob);
}

void *decode_message(Decoder *d, const ProtobufCMessageDescriptor *type, const void *data, size_t size)
{
    ProtobufCAllocator allocator = {allocate, release, d};
    void *message = protobuf_c_message_unpack(type, &allocator, size, data);
    if (!message && d->budget < 0)
        fail(d->err, "unpacking it is past the limit on memory");
    else if (!message)
        fail(d->err, "it is not a valid ONNX %s", type->short_name);
    return message;
}

const Onnx__GraphProto *decode_subgraph(Decoder *d, const Onnx__AttributeProto *attribute)
{
    void **graph = map_slot(&d->graphs, (const void *)&attribute->g.data, sizeof(void *));
    if (!*graph)
        *graph = decode_message(d, &onnx__graph_proto__descriptor, attribute->g.data, attribute->g.len);
    return *graph;
}

const char *decode_name(Decoder *d, ProtobufCBinaryData name)
{
    size_t zeros = 0;
    for (size_t i = 0; i < name.len; i++)
        zeros += name.data[i] == 0;
    unsigned char *text = arena_alloc(d->arena, name.len + zeros + 1);
    for (size_t i = 0, at = 0; i < name.len; i++) {
        if (name.data[i] == 0)
            text[at++] = 0xc0;
        text[at++] = name.data[i] ? name.data[i] : 0x80;
    }
    return (const char *)text;
}
