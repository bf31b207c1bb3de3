/* Reading and writing operands through their layouts, and the steps between an anchor's result and memory. */
#include "ir/kernel/kernel.h"

Expr *operand_offset(Builder *b, const Operand *o, Expr *index)
{
    Expr *offset = ix(b, o->layout.offset);
    for (int d = o->layout.len - 1; d >= 0; d--) {
        StridedAxis digit = o->layout.at[d];
        offset = ix_madd(b, d ? ix_mod(b, index, digit.size) : index, digit.stride, offset);
        index = ix_div(b, index, digit.size);
    }
    offset = o->ring ? ix_mod(b, offset, o->ring) : offset;
    return o->origin ? ex_sub(b, offset, o->origin) : offset;
}

/* Whether the index is always a multiple of `factor`. */
static bool is_multiple(const Expr *index, int64_t factor)
{
    if (index->kind == EX_ADD)
        return is_multiple(index->arg[0], factor) && is_multiple(index->arg[1], factor);
    const Expr *coefficient = index->kind == EX_MUL ? index->arg[1] : index;
    return coefficient->kind == EX_CONST && coefficient->value.i % factor == 0;
}

/* Whether the lanes are known to lie in one run of the layout, and so at one stride. */
static bool within_run(Builder *b, const Operand *o, Expr *index, Lanes lanes)
{
    StridedAxis run = layout_run(&o->layout);
    return o->layout.len <= 1 || (run.size % lanes.count == 0 && is_multiple(index, lanes.count)) ||
           ix_mod(b, index, run.size)->high + lanes.active <= run.size;
}

static Expr *lane_offset(Builder *b, const Operand *o, Expr *index, Lanes lanes, int lane)
{
    if (within_run(b, o, index, lanes))
        return ix_plus(b, operand_offset(b, o, index), lane * layout_run(&o->layout).stride);
    return operand_offset(b, o, ix_plus(b, index, lane));
}

Expr *operand_load(Builder *b, const Operand *o, Expr *index, Lanes lanes)
{
    Elem elem = o->type.elem;
    int64_t stride = layout_run(&o->layout).stride;
    if (lanes.active == 1 || (stride == 0 && within_run(b, o, index, lanes)))
        return storage_load(b, elem, o->pointer, operand_offset(b, o, index), SCALAR);
    if (stride == 1 && within_run(b, o, index, lanes))
        return storage_load(b, elem, o->pointer, operand_offset(b, o, index), lanes);

    Expr *parts[MAX_LANES] = {0};
    for (int i = 0; i < lanes.count; i++) {
        bool active = i < lanes.active;
        parts[i] = active ? storage_load(b, elem, o->pointer, lane_offset(b, o, index, lanes, i), SCALAR) : parts[0];
    }
    return ex_join(b, parts, lanes.count);
}

void operand_store(Builder *b, const Operand *o, Expr *index, Expr *value, Lanes lanes)
{
    Elem elem = o->type.elem;
    value = ex_splat(b, value, lanes.count);
    if (layout_run(&o->layout).stride == 1 && within_run(b, o, index, lanes)) {
        storage_store(b, elem, o->pointer, operand_offset(b, o, index), value, lanes.active);
        return;
    }
    for (int i = 0; i < lanes.active; i++)
        storage_store(b, elem, o->pointer, lane_offset(b, o, index, lanes, i), ex_lanes(b, value, i, 1), 1);
}

Tensor operand_tensor(Arena *arena, const Operand *o)
{
    Tensor wide = tensor_widen(arena, o->constant);
    Type type = type_new(wide.type.elem, type_fixed_shape(&o->type));
    if (layout_is_contiguous(&o->layout) && o->layout.offset == 0)
        return (Tensor){type, wide.blob};
    Tensor dense = tensor_new(arena, type);
    layout_copy(&o->layout, (size_t)elem_size(type.elem), dense.blob->data, wide.blob->data);
    return dense;
}

static Expr *apply_step(Kernel *k, const EpilogueOp *step, Expr *const *values)
{
    Builder *b = k->b;
    const Node *node = step->node;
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
        case EPILOGUE_LOAD: values[i] = operand_load(b, &step->source, index, lanes); break;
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
