/* ONNX's messages and tensors, unpacked within a memory budget. */
#ifndef NNCC_FRONTEND_ONNX_DECODE_H
#define NNCC_FRONTEND_ONNX_DECODE_H

#include "ir/support/map.h"
#include "ir/tensor.h"
#include "onnx.pb-c.h"

typedef struct Decoder {
    Arena *arena;
    Error *err;
    const char *path; /* external data lies beside it */
    bool follow_links;
    Strings *data_files; /* see ImportOptions */
    int64_t budget;      /* bytes that unpacking may still take */
    Map blobs;           /* the large allocations, by address: a weight is freed on its own once a pass replaces it */
    Map graphs;          /* the subgraphs so far, by the address of their bytes */
    Map files;           /* of external data, by location */
} Decoder;

Decoder *decoder_new(Arena *arena, const char *path, size_t file_size, Error *err);
/* NULL on failure. Messages live in the arena. */
void *decode_message(Decoder *d, const ProtobufCMessageDescriptor *type, const void *data, size_t size);
/* The same pointer each time. */
const Onnx__GraphProto *decode_subgraph(Decoder *d, const Onnx__AttributeProto *attribute);
/* A name as a C string. A zero byte becomes the two bytes C0 80. */
const char *decode_name(Decoder *d, ProtobufCBinaryData name);

/* tensor.c */
enum { ONNX_STRING = 8 }; /* the code of an element type that no Elem stands for */
bool decode_elem(int64_t code, Elem *elem, Error *err);
bool decode_tensor(Decoder *d, const Onnx__TensorProto *proto, Tensor *tensor);
/* external.c */
Blob *load_external_data(Decoder *d, const Onnx__TensorProto *proto, int64_t size);

#endif
