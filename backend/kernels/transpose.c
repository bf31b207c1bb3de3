/* An element-wise kernel with an operand that lies the other way in memory.
 *
 * The elements are seen as [outer, down, middle, across], where the operand is contiguous along `down` and the result
 * along `across`. Squares of vectors are loaded one way and transposed in registers. */
#include "backend/kernels/gemm/microkernel.h"

/* The epilogue operand that is read the other way, with the axis along which it is contiguous. */
static EpilogueOp *find_transposed(const Kernel *k, int *axis)
{
    for (int i = 0; i < k->epilogue.len; i++) {
        EpilogueOp *op = &k->epilogue.at[i];
        const Layout *layout = &op->source.layout;
        if (op->kind != EPILOGUE_LOAD || (elem_bits(op->source.type.elem) != 32 && !is_byte(op->source.type.elem)) ||
            dim_max(layout_run(layout).stride) <= 1)
            continue;
        for (*axis = 0; *axis < layout->len - 1; ++*axis)
            if (dim_equal(layout->at[*axis].stride, 1))
                return op;
    }
    return NULL;
}

static void move_square(Kernel *k, const Operand *source, Shape shape, Expr **at, Lanes down, Lanes across)
{
    Builder *b = k->b;
    Expr *index = ix_flatten(b, at, shape);
    Expr *corner = operand_offset(b, source, index);
    Dim stride = layout_run(&source->layout).stride;
    Elem elem = source->type.elem;
    Elem word = is_byte(elem) ? I32 : elem; /* bytes are shuffled as words */
    Expr *vectors[MAX_LANES] = {0};
    for (int i = 0; i < across.count; i++) {
        Expr *line = ix_madd(b, lane_or_last(b, across, i), stride, corner);
        vectors[i] =
            i < across.active ? ex_convert(b, ex_load(b, elem, source->pointer, line, down), word) : vectors[0];
    }
    transpose_vectors(b, vectors, across.count);
    for (int i = 0; i < down.active; i++)
        IF (b, lane_is_active(b, down, i))
            kernel_store(k, ix_plus(b, index, dim_mul(i, shape_product(shape, 2, 4))), ex_convert(b, vectors[i], elem),
                         across);
}

bool generate_transpose(KernelContext *ctx)
{
    Kernel *k = ctx->k;
    Builder *b = ctx->b;
    int axis = 0;
    EpilogueOp *op = k->anchor || k->lanes == 1 ? NULL : find_transposed(k, &axis);
    if (!op)
        return false;
    Operand source = op->source;
    Shape sizes = {0};
    for (int d = 0; d < source.layout.len; d++)
        shape_push(&sizes, source.layout.at[d].size);
    Shape shape = SHAPE(shape_product(sizes, 0, axis), sizes.at[axis], shape_product(sizes, axis + 1, sizes.len - 1),
                        sizes.at[sizes.len - 1]);
    int lanes = lanes_for(max_i64(dim_max(shape.at[1]), dim_max(shape.at[3])), k->lanes);
    /* A square that is less than half full of bytes takes longer than they do one by one. */
    if (is_byte(source.type.elem) && 2 * min_i64(dim_typical(shape.at[1]), dim_typical(shape.at[3])) < lanes)
        return false;
    op->kind = EPILOGUE_ANCHOR;
    context_describe(ctx, "transpose, tile %dx%d", lanes, lanes);

    /* A strip is as deep as a cache line, so that each line is read once. */
    Partition strips = partition_in_steps(shape.at[1], CACHE_LINE / 4, lanes);
    Partition columns = partition_greedily(shape.at[3], lanes);
    Shape items = SHAPE(shape.at[0], shape.at[2], strips.count);
    PARALLEL_FOR (k, item, shape_count(items)) {
        Expr *of[MAX_RANK];
        ix_unflatten(b, item, items, of);
        Expr *at[] = {ex_let(b, of[0]), NULL, NULL, NULL};
        at[2] = ex_let(b, of[1]);
        FOR_EACH_SIZE (b, strip, strips, of[2])
            FOR (b, column, columns.count)
                FOR_EACH_SIZE (b, across, columns, column)
                    for (int first = 0; first < strip.size; first += lanes) {
                        at[1] = ix_plus(b, strip.start, first);
                        at[3] = across.start;
                        move_square(k, &source, shape, at, part_lanes(strip, first, lanes),
                                    part_lanes(across, 0, lanes));
                    }
    }
    return true;
}
