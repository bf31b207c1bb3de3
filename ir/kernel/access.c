/* Reading and writing operands through their layouts, and the steps between an anchor's result and memory. */
#include "ir/kernel/kernel.h"
#include "ir/machine.h"
#include "ir/quant/rounding.h"

Expr *operand_offset(Builder *b, const Operand *o, Expr *index)
{
    Expr *offset = ix(b, o->layout.offset);
    for (int d = o->layout.len - 1; d >= 0; d--) {
        StridedAxis axis = o->layout.at[d];
        offset = ix_madd(b, d ? ix_mod(b, index, axis.size) : index, axis.stride, offset);
        index = d ? ix_div(b, index, axis.size) : index;
    }
    offset = dim_equal(o->ring, 0) ? offset : ix_mod(b, offset, o->ring);
    return o->origin ? ex_sub(b, offset, o->origin) : offset;
}

/* Whether the lanes are known to lie in one run of the layout, and so at one stride. */
static bool within_run(Builder *b, const Operand *o, Expr *index, Lanes lanes)
{
    Dim run = layout_run(&o->layout).size;
    if (o->layout.len <= 1 || (dim_is_multiple(run, lanes.count, NULL) && ix_is_multiple(index, lanes.count)))
        return true;
    if (lanes.actual && dim_is_multiple(run, lanes.row, NULL))
        return true;
    Dim active = lanes.actual ? ix_last(lanes.actual) : DIM(lanes.active);
    return dim_at_most(dim_add(ix_last(ix_mod(b, index, run)), active), run);
}

static Expr *lane_offset(Builder *b, const Operand *o, Expr *index, Lanes lanes, Expr *lane)
{
    if (within_run(b, o, index, lanes))
        return ex_add(b, operand_offset(b, o, index), ix_times(b, lane, layout_run(&o->layout).stride));
    return operand_offset(b, o, ex_add(b, index, lane));
}

static Expr *load_lane_by_lane(Builder *b, const Operand *o, Expr *index, Lanes lanes)
{
    Expr *parts[MAX_LANES] = {0};
    for (int i = 0; i < lanes.count; i++) {
        Expr *at = i < lanes.active ? lane_offset(b, o, index, lanes, lane_or_last(b, lanes, i)) : NULL;
        parts[i] = !at          ? parts[0]
                   : o->packing ? o->packing->load(b, o->packing, o->pointer, at)
                                : storage_load(b, o->type.elem, o->pointer, at, SCALAR);
    }
    return ex_join(b, parts, lanes.count);
}

/* At a stride of 2, as for one part of complex numbers. The two loads overlap, so as to end at the last lane's element.
 */
static Expr *load_every_second(Builder *b, const Operand *o, Expr *index, Lanes lanes)
{
    Expr *at = operand_offset(b, o, index);
    Expr *low = storage_load(b, o->type.elem, o->pointer, at, lanes);
    Expr *high = storage_load(b, o->type.elem, o->pointer, ix_plus(b, at, lanes.count - 1), lanes);
    int mask[MAX_LANES];
    for (int i = 0; i < lanes.count; i++)
        mask[i] = 2 * i + (2 * i >= lanes.count);
    return ex_shuffle(b, low, high, mask, lanes.count);
}

/* Along an axis that is broadcast if its size turns out to be 1, the stride is 0 or 1. */
static Expr *load_or_repeat(Builder *b, const Operand *o, Expr *index, Lanes lanes)
{
    Expr *at = operand_offset(b, o, index);
    Expr *first = storage_load(b, o->type.elem, o->pointer, at, SCALAR);
    Expr *value = ex_local(b, "value", ex_splat(b, first, lanes.count));
    IF (b, ex_eq(b, ix(b, layout_run(&o->layout).stride), ix(b, 1)))
        st_set(b, value, storage_load(b, o->type.elem, o->pointer, at, lanes));
    return ex_let(b, value);
}

Expr *operand_load(Builder *b, const Operand *o, Expr *index, Lanes lanes)
{
    Dim stride = layout_run(&o->layout).stride;
    if (o->prologue)
        return storage_round(b, o->type.elem, kernel_finish_value(o->prologue, index, NULL, lanes));
    if (o->packing)
        return load_lane_by_lane(b, o, index, lanes);
    bool is_whole = lanes.count > 1 && lanes.active == lanes.count && !lanes.actual;
    if (is_whole && dim_equal(stride, 2) && elem_bits(o->type.elem) >= 8 && within_run(b, o, index, lanes))
        return load_every_second(b, o, index, lanes);
    if (lanes.active > 1 && (dim_min(stride) < 0 || dim_max(stride) > 1 || !within_run(b, o, index, lanes)))
        return load_lane_by_lane(b, o, index, lanes);
    if (lanes.active > 1 && !dim_is_fixed(stride))
        return load_or_repeat(b, o, index, lanes);
    bool is_one_value = lanes.active == 1 || dim_equal(stride, 0);
    return storage_load(b, o->type.elem, o->pointer, operand_offset(b, o, index), is_one_value ? SCALAR : lanes);
}

void operand_store(Builder *b, const Operand *o, Expr *index, Expr *value, Lanes lanes)
{
    Elem elem = o->type.elem;
    value = ex_splat(b, value, lanes.count);
    if (dim_equal(layout_run(&o->layout).stride, 1) && within_run(b, o, index, lanes)) {
        storage_store(b, elem, o->pointer, operand_offset(b, o, index), value, lanes);
        return;
    }
    for (int i = 0; i < lanes.active; i++)
        IF (b, lane_is_active(b, lanes, i))
            storage_store(b, elem, o->pointer, lane_offset(b, o, index, lanes, ix(b, i)), ex_lanes(b, value, i, 1),
                          SCALAR);
}

/* A processor follows only so many streams by itself, and short rows are one stream together. Tuned on Ice Lake. */
void prefetch_row(const Kernel *k, const Operand *o, Shape around, Expr *index)
{
    enum { FOLLOWED_ROWS = 16, MIN_ROW = 256, AHEAD = 2 * CACHE_LINE };
    if (k->lanes == 1 || dim_typical(around.at[1]) <= FOLLOWED_ROWS || dim_typical(around.at[2]) < MIN_ROW)
        return;
    if (o->prologue || o->packing || !layout_is_contiguous(&o->layout) || elem_bits(o->type.elem) < 8)
        return;
    Expr *bytes = ix_madd(k->b, operand_offset(k->b, o, index), elem_size(o->type.elem), ix(k->b, AHEAD));
    st_prefetch(k->b, ex_offset(k->b, o->pointer, U8, bytes));
}

Operand operand_transposed(const Operand *o, Shape shape, Ints perm)
{
    Operand result = *o;
    result.type = type_new(o->type.elem, shape_permute(shape, perm));
    if (type_max_count(&o->type) && !layout_transpose(&result.layout, shape, perm))
        UNREACHABLE();
    return result;
}

Tensor operand_tensor(Arena *arena, const Operand *o)
{
    Tensor wide = tensor_widen(arena, o->constant);
    Type type = type_new(wide.type.elem, type_fixed_shape(&o->type));
    if (layout_is_contiguous(&o->layout) && dim_equal(o->layout.offset, 0))
        return (Tensor){type, wide.blob};
    Tensor dense = tensor_new(arena, type);
    layout_copy(&o->layout, (size_t)elem_size(type.elem), dense.blob->data, wide.blob->data);
    return dense;
}

/* The range of a table of multipliers or shifts lets fixed-point arithmetic take a shorter formula. The table may be
 * stored in a narrower type than its node has. */
static Expr *load_step(Builder *b, const EpilogueOp *step, Expr *index, Lanes lanes)
{
    enum { MAX_SCANNED = 1 << 14 }; /* for each load that is generated. Layers have fewer channels */
    const Tensor *table = step->source.constant;
    Expr *value = operand_load(b, &step->source, index, lanes);
    if (!table || step->node->type.elem != I32 || type_fixed_count(&table->type) > MAX_SCANNED)
        return value;
    value = ex_convert(b, value, I32);
    value->low = INT32_MAX;
    value->high = INT32_MIN;
    for (int64_t i = 0; i < type_fixed_count(&table->type); i++) {
        value->low = min_i64(value->low, tensor_get(table, i).i);
        value->high = max_i64(value->high, tensor_get(table, i).i);
    }
    return value;
}

/* A byte that is made only to be dequantised again can stay a float, which saves its conversions. NULL if the step is
 * no such dequantize. Without a fast floating-point unit, the integers are quicker. */
static Expr *round_trip(Kernel *k, const EpilogueOp *step, Expr *const *values)
{
    const EpilogueOp *byte = &k->epilogue.at[step->args[0]];
    if (!k->b->has_exact_fma || step->node->attrs.scalar != S_DEQUANTIZE || step->node->type.elem != F32 ||
        byte->kind != EPILOGUE_MAP || !is_byte(byte->node->type.elem))
        return NULL;
    bool divides = mapped_by(byte->node, S_QUANTIZE) && byte->node->in.at[0]->type.elem == F32;
    if (!divides && !mapped_by(byte->node, S_REQUANTIZE))
        return NULL;
    Expr *zero = values[byte->args[2]];
    const Expr *other = values[step->args[2]];
    if (zero->kind != EX_CONST || other->kind != EX_CONST || zero->value.i != other->value.i)
        return NULL;
    Expr *steps = quantized_steps(k->b, divides, values[byte->args[0]], values[byte->args[1]], zero);
    return ex_mul(k->b, steps, values[step->args[1]]);
}

static Expr *apply_step(Kernel *k, const EpilogueOp *step, Expr *const *values)
{
    Builder *b = k->b;
    const Node *node = step->node;
    Expr *real = round_trip(k, step, values);
    if (real)
        return real;
    Expr *args[3] = {0};
    for (int i = 0; i < node->in.len; i++) {
        /* Fusing must not change a result, so a value is rounded as if it had been stored. */
        const EpilogueOp *source = &k->epilogue.at[step->args[i]];
        Expr *value = values[step->args[i]];
        args[i] = source->kind == EPILOGUE_LOAD ? value : storage_round(b, source->node->type.elem, value);
    }
    if (node->attrs.scalar == S_CAST)
        return scalar_cast(b, args[0], elem_info(node->type.elem)->compute);
    if (node->attrs.scalar == S_BITCAST)
        return storage_decode(b, node->type.elem, storage_encode(b, node->in.at[0]->type.elem, args[0]));
    return scalar_apply(b, node->attrs.scalar, args);
}

Expr *kernel_finish_value(Kernel *k, Expr *index, Expr *value, Lanes lanes)
{
    Builder *b = k->b;
    Expr **values = NEW_ARRAY(b->arena, Expr *, k->epilogue.len);
    for (int i = 0; i < k->epilogue.len; i++) {
        const EpilogueOp *step = &k->epilogue.at[i];
        const Node *node = step->node;
        switch (step->kind) {
        case EPILOGUE_ANCHOR: values[i] = ex_let(b, value); break;
        case EPILOGUE_LOAD: values[i] = load_step(b, step, index, lanes); break;
        case EPILOGUE_NUMBER: values[i] = ex_const(b, elem_info(node->type.elem)->compute, node->attrs.value); break;
        case EPILOGUE_MAP: values[i] = apply_step(k, step, values); break;
        }
    }
    return values[k->epilogue.len - 1];
}

void kernel_store(Kernel *k, Expr *index, Expr *value, Lanes lanes)
{
    operand_store(k->b, &k->out, index, kernel_finish_value(k, index, value, lanes), lanes);
}
