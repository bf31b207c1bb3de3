/* The table of element types, and arithmetic on shapes. */
#include "ir/type.h"

#include <math.h>

static const ElemInfo elems[] = {
    [F32] = {"f32", "float32", "float", "float", 1, 32, KIND_FLOAT, F32},
    [F64] = {"f64", "float64", "float64", "double", 11, 64, KIND_FLOAT, F64},
    [I8] = {"i8", "int8", "index8", "int8_t", 3, 8, KIND_SIGNED, I8},
    [I16] = {"i16", "int16", "index16", "int16_t", 5, 16, KIND_SIGNED, I16},
    [I32] = {"i32", "int32", "index32", "int32_t", 6, 32, KIND_SIGNED, I32},
    [I64] = {"i64", "int64", "index64", "int64_t", 7, 64, KIND_SIGNED, I64},
    [U8] = {"u8", "uint8", "uindex8", "uint8_t", 2, 8, KIND_UNSIGNED, U8},
    [U16] = {"u16", "uint16", "uindex16", "uint16_t", 4, 16, KIND_UNSIGNED, U16},
    [U32] = {"u32", "uint32", "uindex32", "uint32_t", 12, 32, KIND_UNSIGNED, U32},
    [U64] = {"u64", "uint64", "uindex64", "uint64_t", 13, 64, KIND_UNSIGNED, U64},
    [BOOL] = {"bool", "bool", "bool", "uint8_t", 9, 8, KIND_BOOL, BOOL},
    [F16] = {"f16", "float16", "float16", "uint16_t", 10, 16, KIND_FLOAT, F32},
    [BF16] = {"bf16", "bfloat16", "bfloat16", "uint16_t", 16, 16, KIND_FLOAT, F32},
    [F8E4M3FN] = {"f8e4m3fn", "float8e4m3fn", "float8e4m3fn", "uint8_t", 17, 8, KIND_FLOAT, F32},
    [F8E4M3FNUZ] = {"f8e4m3fnuz", "float8e4m3fnuz", "float8e4m3fnuz", "uint8_t", 18, 8, KIND_FLOAT, F32},
    [F8E5M2] = {"f8e5m2", "float8e5m2", "float8e5m2", "uint8_t", 19, 8, KIND_FLOAT, F32},
    [F8E5M2FNUZ] = {"f8e5m2fnuz", "float8e5m2fnuz", "float8e5m2fnuz", "uint8_t", 20, 8, KIND_FLOAT, F32},
    [F8E8M0] = {"f8e8m0", "float8e8m0", "float8e8m0", "uint8_t", 24, 8, KIND_FLOAT, F32},
    [F4E2M1] = {"f4e2m1", "float4e2m1", "float4e2m1", "uint8_t", 23, 4, KIND_FLOAT, F32},
    [I4] = {"i4", "int4", "index4", "uint8_t", 22, 4, KIND_SIGNED, I8},
    [U4] = {"u4", "uint4", "uindex4", "uint8_t", 21, 4, KIND_UNSIGNED, U8},
    [I2] = {"i2", "int2", "index2", "uint8_t", 26, 2, KIND_SIGNED, I8},
    [U2] = {"u2", "uint2", "uindex2", "uint8_t", 25, 2, KIND_UNSIGNED, U8},
    /* The widths of these two are the host's, for the interpreter. */
    [INDEX] = {"index", "index", "index", "ptrdiff_t", 0, 64, KIND_SIGNED, INDEX},
    [POINTER] = {"ptr", "pointer", "pointer", "char *", 0, 64, KIND_UNSIGNED, POINTER},
};

const ElemInfo *elem_info(Elem elem)
{
    return &elems[elem];
}

bool elem_from_name(const char *name, Elem *elem)
{
    for (*elem = 0; *elem < TENSOR_ELEM_COUNT; ++*elem) {
        const ElemInfo *info = &elems[*elem];
        if (streq(name, info->name) || streq(name, info->long_name) || streq(name, info->glow_name))
            return true;
    }
    return false;
}

bool elem_from_onnx(int64_t code, Elem *elem)
{
    for (*elem = 0; *elem < TENSOR_ELEM_COUNT; ++*elem)
        if (elems[*elem].onnx == code)
            return true;
    return false;
}

const char *elem_name(Elem elem)
{
    return elems[elem].long_name;
}

int elem_bits(Elem elem)
{
    return elems[elem].bits;
}

int elem_size(Elem elem)
{
    return (elems[elem].bits + 7) / 8;
}

bool is_float(Elem elem)
{
    return elems[elem].kind == KIND_FLOAT;
}

bool is_signed(Elem elem)
{
    return elems[elem].kind == KIND_SIGNED;
}

bool is_integer(Elem elem)
{
    return elems[elem].kind == KIND_SIGNED || elems[elem].kind == KIND_UNSIGNED;
}

bool is_byte(Elem elem)
{
    return elem == I8 || elem == U8;
}

bool is_quantized_type(Elem elem)
{
    return is_byte(elem) || elem == I16 || elem == U16;
}

int64_t elem_lowest(Elem elem)
{
    return is_signed(elem) ? -(int64_t)elem_highest(elem) - 1 : 0;
}

uint64_t elem_highest(Elem elem)
{
    return elem == BOOL ? 1 : UINT64_MAX >> (64 - elem_bits(elem) + is_signed(elem));
}

Scalar scalar_from_double(Elem elem, double value)
{
    if (is_float(elem))
        return (Scalar){.f = elem == F64 ? value : (float)value};
    if (elem == BOOL)
        return (Scalar){.i = value != 0};
    if (isnan(value))
        return (Scalar){0};
    if (value >= (double)elem_highest(elem))
        return (Scalar){.u = elem_highest(elem)};
    if (value <= (double)elem_lowest(elem))
        return (Scalar){.i = elem_lowest(elem)};
    return is_signed(elem) ? (Scalar){.i = (int64_t)value} : (Scalar){.u = (uint64_t)value};
}

double scalar_to_double(Elem elem, Scalar value)
{
    if (is_float(elem))
        return value.f;
    return is_signed(elem) ? (double)value.i : (double)value.u;
}

void print_scalar(FILE *out, Elem elem, Scalar value)
{
    if (!is_float(elem)) {
        fprintf(out, is_signed(elem) ? "%" PRId64 : "%" PRIu64, value.i);
        return;
    }
    char text[40];
    for (int digits = 6; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value.f);
        if (scalar_from_double(elem, strtod(text, NULL)).f == value.f)
            break;
    }
    fputs(isnan(value.f) ? "nan" : text, out);
}

Type type_with_shape(Elem elem, Shape shape)
{
    Type type = {.elem = elem, .rank = shape.len};
    memcpy(type.dims, shape.at, (size_t)shape.len * sizeof(Dim));
    return type;
}

Shape type_shape(const Type *type)
{
    Shape shape = {.len = type->rank};
    memcpy(shape.at, type->dims, (size_t)type->rank * sizeof(Dim));
    return shape;
}

Dim type_dim(const Type *type, int axis)
{
    axis += axis < 0 ? type->rank : 0;
    return axis >= 0 && axis < type->rank ? type->dims[axis] : DIM(1);
}

Dim type_count(const Type *type)
{
    Dim count = DIM(1);
    for (int i = 0; i < type->rank; i++)
        count = dim_mul(count, type->dims[i]);
    return count;
}

bool type_is_fixed(const Type *type)
{
    return shape_is_fixed(type_shape(type));
}

Ints type_fixed_shape(const Type *type)
{
    return shape_fixed(type_shape(type));
}

int64_t type_fixed_dim(const Type *type, int axis)
{
    return dim_fixed(type_dim(type, axis));
}

int64_t type_fixed_count(const Type *type)
{
    return dim_fixed(type_count(type));
}

int64_t type_max_count(const Type *type)
{
    Dim count = type_count(type);
    if (dim_is_fixed(count))
        return count.constant;
    /* Either bound may be the tighter: the first sees how the sizes depend on one another. */
    return min_i64(dim_max(count), ints_product(shape_max(type_shape(type)), 0, type->rank));
}

Dim type_actual_bytes(const Type *type)
{
    return dim_ceil_div(dim_mul(type_count(type), elem_bits(type->elem)), 8);
}

int64_t type_bytes(const Type *type)
{
    return ceil_div(sat_mul(type_max_count(type), elem_bits(type->elem)), 8);
}

bool type_same_bytes(const Type *a, const Type *b)
{
    return dim_equal(type_actual_bytes(a), type_actual_bytes(b));
}

bool type_equal(const Type *a, const Type *b)
{
    return a->elem == b->elem && shape_equal(type_shape(a), type_shape(b));
}

ShortText type_text(const Type *type)
{
    ShortText result;
    snprintf(result.text, sizeof result.text, "%.20s[%.*s]", elem_name(type->elem), 24 * MAX_RANK,
             dims_text(type_shape(type), ", ").text);
    return result;
}
