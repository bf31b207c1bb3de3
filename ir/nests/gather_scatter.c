/* The nests whose addresses come from data: gather, scatter and resample. */
#include "ir/kernel/kernel.h"

static bool known_in_range(const Operand *indices, int64_t size)
{
    if (indices->type.elem == U8 && size > UINT8_MAX)
        return true;
    const Tensor *values = indices->constant;
    for (int64_t i = 0; values && i < type_fixed_count(&values->type); i++)
        if (tensor_get(values, i).i < -size || tensor_get(values, i).i >= size)
            return false;
    return values != NULL;
}

/* All indices are checked before any is used, so the loops that use them may be shared between threads. */
void check_indices(Kernel *k, Dim size)
{
    Builder *b = k->b;
    const Operand *indices = &k->in[1];
    if (known_in_range(indices, dim_min(size)))
        return;
    Dim count = type_count(&indices->type);
    int lanes = lanes_for(dim_max(count), (int)max_i64(k->lanes / 2, 1)); /* of 64 bits */
    Expr *zero = ex_int(b, I64, 0), *end = ex_size(b, I64, size);
    /* An index is valid if neither index + size nor size - 1 - index is negative, so collect their sign bits. */
    Expr *signs = ex_local(b, "signs", ex_splat(b, zero, lanes));
    FOR_VECTORS (b, v, count, lanes) {
        Expr *index = ex_splat(b, ex_convert(b, operand_load(b, indices, v.at, v.lanes), I64), lanes);
        Expr *margins = ex_or(b, ex_add(b, index, end), ex_add(b, ex_not(b, index), end));
        st_set(b, signs, ex_or(b, signs, ex_fill_tail(b, margins, v.lanes, zero)));
    }
    IF (b, ex_lt(b, scalar_across(b, S_OR, signs), zero))
        st_return(b, ex_int(b, I32, STATUS_INDEX_OUT_OF_RANGE));
}

Expr *load_position(Builder *b, const Operand *indices, Expr *i, Dim size)
{
    Expr *index = ex_convert(b, operand_load(b, indices, i, SCALAR), INDEX);
    return ix_assume(b, ex_select(b, ex_lt(b, index, ix(b, 0)), ix_plus(b, index, size), index), size);
}

/* The shape of what is gathered or scattered; empty if the axis is, since then no index is valid. */
static Shape picked_shape(Shape around, const Operand *indices)
{
    return SHAPE(around.at[0], dim_max(around.at[1]) ? type_count(&indices->type) : DIM(0), around.at[2]);
}

/* Picks single elements, but fills vectors with them for the steps that follow. */
static void gather_elements(Kernel *k, Shape around)
{
    Builder *b = k->b;
    FOR_ELEMENTS (k, e, SHAPE(around.at[0], type_count(&k->in[1].type)), k->lanes) {
        Expr *picked[MAX_LANES];
        for (int i = 0; i < e.lanes.count; i++) {
            Expr *entry = ex_add(b, e.at[1], lane_or_last(b, e.lanes, i));
            Expr *source = ix_madd(b, e.at[0], around.at[1], load_position(b, &k->in[1], entry, around.at[1]));
            picked[i] = operand_load(b, &k->in[0], source, SCALAR);
        }
        kernel_store(k, e.index, ex_join(b, picked, e.lanes.count), e.lanes);
    }
}

/* Whether it is the list 0, 1, 2, ..., in which frontends look an index up to check it and count it from the start. */
static bool lists_positions(const Operand *table)
{
    if (!table->constant || table->packing || table->type.elem != I64 || table->type.rank != 1 ||
        !type_equal(&table->type, &table->constant->type) || !layout_is_contiguous(&table->layout))
        return false;
    for (int64_t i = 0; i < type_fixed_count(&table->type); i++)
        if (tensor_get(table->constant, i).i != i)
            return false;
    return true;
}

static void store_positions(Kernel *k, Dim size)
{
    Builder *b = k->b;
    FOR_ELEMENTS (k, e, SHAPE(count_of(k->anchor)), k->lanes) {
        Expr *index = ex_convert(b, operand_load(b, &k->in[1], e.index, e.lanes), I64);
        Expr *from_end = ex_add(b, index, ex_size(b, I64, size));
        kernel_store(k, e.index, ex_select(b, ex_lt(b, index, ex_like(b, index, 0)), from_end, index), e.lanes);
    }
}

void nest_gather(Kernel *k)
{
    Builder *b = k->b;
    Shape around = shape_around(type_shape(&k->in[0].type), k->anchor->attrs.axis);
    check_indices(k, around.at[1]);
    if (lists_positions(&k->in[0])) {
        store_positions(k, around.at[1]);
        return;
    }
    if (dim_max(around.at[1]) > 0 && dim_equal(around.at[2], 1) && k->epilogue.len > 1) {
        gather_elements(k, around);
        return;
    }
    FOR_ELEMENTS (k, e, picked_shape(around, &k->in[1]), k->lanes) {
        Expr *source = index_around(b, around, e.at[0], load_position(b, &k->in[1], e.at[1], around.at[1]), e.at[2]);
        kernel_store(k, e.index, operand_load(b, &k->in[0], source, e.lanes), e.lanes);
    }
}

void nest_scatter(Kernel *k)
{
    Builder *b = k->b;
    ScalarOp combine = k->anchor->attrs.scalar;
    Shape around = shape_around(shape_of(k->anchor), k->anchor->attrs.axis);
    check_indices(k, around.at[1]);
    k->parallel = false; /* indices may repeat */
    FOR_ELEMENTS (k, e, picked_shape(around, &k->in[1]), k->lanes) {
        Expr *target = index_around(b, around, e.at[0], load_position(b, &k->in[1], e.at[1], around.at[1]), e.at[2]);
        Expr *value = operand_load(b, &k->in[2], e.index, e.lanes);
        if (combine != S_NONE)
            value = scalar_binary(b, combine, operand_load(b, &k->out, target, e.lanes), value);
        operand_store(b, &k->out, target, value, e.lanes);
    }
}

void nest_resample(Kernel *k)
{
    Builder *b = k->b;
    int64_t axis = k->anchor->attrs.axis;
    Dim taps = type_dim(&k->in[1].type, 1);
    Shape around = shape_around(type_shape(&k->in[0].type), axis);
    FOR_ELEMENTS (k, e, shape_around(shape_of(k->anchor), axis), k->lanes) {
        Expr *sum = ex_local(b, "sum", ex_splat(b, ex_number(b, k->in[2].type.elem, 0), e.lanes.count));
        FOR (b, tap, taps) {
            Expr *entry = ix_madd(b, e.at[1], taps, tap);
            Expr *position =
                ix_assume(b, ex_convert(b, operand_load(b, &k->in[1], entry, SCALAR), INDEX), around.at[1]);
            Expr *x = operand_load(b, &k->in[0], index_around(b, around, e.at[0], position, e.at[2]), e.lanes);
            st_set(b, sum, ex_fma(b, x, operand_load(b, &k->in[2], entry, SCALAR), sum));
        }
        kernel_store(k, e.index, sum, e.lanes);
    }
}
