/* Tensors whose values are known: weights, test data and results. Dense and row-major, as ONNX raw_data. */
#ifndef NNCC_IR_TENSOR_H
#define NNCC_IR_TENSOR_H

#include "ir/support/blob.h"
#include "ir/type.h"

typedef struct Tensor {
    Type type;
    Blob *blob;
} Tensor;

/* Fails if a dimension is negative or the type is past the limits. */
bool check_type(const Type *type, Error *err);
/* Filled with zeros. */
Tensor tensor_new(Arena *arena, Type type);

/* One element of a type that is its own compute type. Convert the storage types with tensor_widen first. */
Scalar read_scalar(Elem elem, const void *data, int64_t index);
void write_scalar(Elem elem, void *data, int64_t index, Scalar value);
Scalar tensor_get(const Tensor *tensor, int64_t index);
double tensor_get_double(const Tensor *tensor, int64_t index);
void tensor_set(const Tensor *tensor, int64_t index, Scalar value);

/* The tensor in another element type, by the rules of the cast operation. Shares the blob if the type is the same.
 * These two run the interpreter, see ir/graph/evaluate.c. */
Tensor tensor_cast(Arena *arena, const Tensor *tensor, Elem elem);
Tensor tensor_widen(Arena *arena, const Tensor *tensor); /* to its compute type */

#endif
