/* Tensors in files and on the command line. */
#ifndef NNCC_FRONTEND_TENSORS_TENSOR_FILE_H
#define NNCC_FRONTEND_TENSORS_TENSOR_FILE_H

#include "ir/tensor.h"

/* What the model expects, for the formats that do not say. */
typedef struct TensorRequest {
    Elem elem;
    bool has_shape;
    Ints shape; /* negative where any size will do */
} TensorRequest;

/* Without a request, only the formats that describe themselves are read. With one, the result matches it. */
bool read_tensor_file(Arena *arena, const char *path, const TensorRequest *request, Tensor *tensor, Error *err);
/* A number, a comma list or the name of a tensor file. */
bool parse_tensor_argument(Arena *arena, const char *text, const TensorRequest *request, Tensor *tensor, Error *err);

/* npy.c */
bool decode_npy(Arena *arena, const Blob *file, Tensor *tensor, Error *err);
/* A type that numpy lacks is written as its compute type. */
void write_npy(FILE *out, const Tensor *tensor);
/* frontend/onnx/tensor.c: a serialised TensorProto. */
bool decode_onnx_tensor(Arena *arena, const Blob *file, const char *path, Tensor *tensor, Error *err);

#endif
