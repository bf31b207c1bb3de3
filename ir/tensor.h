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

/* Between a float and the bits of the nearest bfloat16, for code that has too many to go through tensor_cast. */
static inline uint16_t bfloat16_from_float(float x)
{
    uint32_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    return (uint16_t)((is_nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float bfloat16_to_float(uint16_t bits)
{
    float x = 0;
    memcpy(&x, &(uint32_t){(uint32_t)bits << 16}, sizeof x);
    return x;
}

/* The tensor in another element type, by the rules of the cast operation. Shares the blob if the type is the same.
 * These two run the interpreter, see ir/graph/evaluate.c. */
Tensor tensor_cast(Arena *arena, const Tensor *tensor, Elem elem);
Tensor tensor_widen(Arena *arena, const Tensor *tensor); /* to its compute type */

#endif
