/* Element types and tensor types. */
#ifndef NNCC_IR_TYPE_H
#define NNCC_IR_TYPE_H

#include "ir/shape.h"

typedef enum Elem {
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    BOOL,
    /* Storage types: loaded into a wider type, see ElemInfo.compute. */
    F16,
    BF16,
    F8E4M3FN,
    F8E4M3FNUZ,
    F8E5M2,
    F8E5M2FNUZ,
    F8E8M0,
    F4E2M1,
    I4,
    U4,
    I2,
    U2,
    TENSOR_ELEM_COUNT,
    /* Only in the loop IR: a signed integer as wide as the target's addresses, and an address. */
    INDEX = TENSOR_ELEM_COUNT,
    POINTER,
} Elem;

typedef struct ElemInfo {
    const char *name;      /* in the graph and the loop IR: "f32" */
    const char *long_name; /* for users, as in numpy: "float32" */
    const char *glow_name; /* in the low-level IR: "float" */
    const char *c_type;    /* of a pointer to such a tensor, in generated code */
    int onnx;              /* TensorProto.DataType, which the model descriptor uses too */
    int bits;              /* in memory; narrower elements are packed from the low bits of a byte */
    enum { KIND_FLOAT, KIND_SIGNED, KIND_UNSIGNED, KIND_BOOL } kind;
    Elem compute; /* the type that arithmetic is done in */
} ElemInfo;

const ElemInfo *elem_info(Elem elem);
/* Accepts any of the three names. */
bool elem_from_name(const char *name, Elem *elem);
bool elem_from_onnx(int64_t code, Elem *elem);
const char *elem_name(Elem elem); /* the long one */
int elem_bits(Elem elem);
int elem_size(Elem elem); /* in bytes, at least 1 */
bool is_float(Elem elem);
bool is_signed(Elem elem);  /* a signed integer */
bool is_integer(Elem elem); /* signed or unsigned, but not BOOL */
bool is_byte(Elem elem);    /* I8 or U8 */
/* An integer of 8 or 16 bits. */
bool is_quantized_type(Elem elem);
/* The range of an integer type or BOOL. */
int64_t elem_lowest(Elem elem);
uint64_t elem_highest(Elem elem);

/* One value of a compute type. F32 is held exactly in f; signed integers are sign-extended. */
typedef union Scalar {
    double f;
    int64_t i;
    uint64_t u;
    unsigned char *pointer;
} Scalar;

/* A number in the compute type of elem. For integers it is truncated and saturated. */
Scalar scalar_from_double(Elem elem, double value);
double scalar_to_double(Elem elem, Scalar value);
/* Prints a number so that it reads back exactly. */
void print_scalar(FILE *out, Elem elem, Scalar value);

typedef struct Type {
    Elem elem;
    int rank;
    Dim dims[MAX_RANK];
} Type;

/* An integer q stands for scale * (q - zero_point). A scale of 0 means that it stands for itself. */
typedef struct Quantization {
    float scale;
    int32_t zero_point;
} Quantization;

#define type_new(elem, ...) type_with_shape(elem, AS_SHAPE(__VA_ARGS__))
Type type_with_shape(Elem elem, Shape shape);
Shape type_shape(const Type *type);
/* A negative axis counts from the end. An axis that the type lacks has size 1, as in broadcasting. */
Dim type_dim(const Type *type, int axis);
Dim type_count(const Type *type);
Dim type_actual_bytes(const Type *type);
bool type_is_fixed(const Type *type);
bool type_same_bytes(const Type *a, const Type *b); /* at every size */
bool type_equal(const Type *a, const Type *b);

/* For code that cannot do with sizes that vary; see dim_fixed. */
Ints type_fixed_shape(const Type *type);
int64_t type_fixed_dim(const Type *type, int axis);
int64_t type_fixed_count(const Type *type);

/* The worst case, which is what memory is laid out for. */
int64_t type_max_count(const Type *type);
int64_t type_bytes(const Type *type);

ShortText type_text(const Type *type); /* float32[N, 3, 224, 224] */

#endif
