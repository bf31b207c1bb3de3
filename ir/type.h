/* Element types, shapes and tensor types. */
#ifndef NNCC_IR_TYPE_H
#define NNCC_IR_TYPE_H

#include "ir/support/base.h"
#include "ir/support/limits.h"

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

/* One integer per axis: a permutation, sizes, offsets, strides. Entries past len are zero. */
typedef struct Ints {
    int len;
    int64_t at[MAX_RANK];
} Ints;

#define INTS(...) ((Ints){.len = (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), .at = {__VA_ARGS__}})

void ints_push(Ints *list, int64_t value);
Ints ints_filled(int len, int64_t value);
Ints ints_iota(int len); /* 0, 1, 2, ... */
bool ints_equal(Ints a, Ints b);
bool ints_contain(Ints list, int64_t value);
int64_t ints_product(Ints list, int begin, int end);
/* result[i] = list[perm[i]] */
Ints ints_permute(Ints list, Ints perm);
Ints perm_inverse(Ints perm);
/* The permutation that takes axis `from` to position `to` and keeps the order of the others. */
Ints perm_moving(int rank, int from, int to);

/* The size of one axis. Today always a constant: read it through the accessors, so that this can change. */
typedef struct Dim {
    int64_t size;
} Dim;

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

Type type_new(Elem elem, Ints shape);
Ints type_fixed_shape(const Type *type);
/* A negative axis counts from the end. An axis that the type lacks has size 1, as in broadcasting. */
int64_t type_fixed_dim(const Type *type, int axis);
int64_t type_fixed_count(const Type *type);
int64_t type_bytes(const Type *type);
bool type_equal(const Type *a, const Type *b);

/* Text for messages. It lasts to the end of the full expression: fail(err, "%s", shape_text(s).text). */
typedef struct ShortText {
    char text[32 + 24 * MAX_RANK];
} ShortText;

ShortText ints_text(Ints list, const char *separator);
ShortText shape_text(Ints shape);      /* 1x3x224x224, or "scalar" */
ShortText type_text(const Type *type); /* float32[1, 3, 224, 224] */

#endif
