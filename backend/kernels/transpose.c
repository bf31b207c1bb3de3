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
        if (op->kind != EPILOGUE_LOAD || elem_bits(op->source.type.elem) != 32 ||
            dim_fixed(layout_run(layout).stride) <= 1)
            continue;
        for (*axis = 0; *axis < layout->len - 1; ++*axis)
            if (dim_equal(layout->at[*axis].stride, 1))
                return op;
    }
    return NULL;
}

static void move_square(Kernel *k, const Operand *source, Ints shape, Expr **at, int down, Lanes across)
{
    Builder *b = k->b;
    Expr *index = ix_flatten(b, at, shape_of_ints(shape));
    Expr *corner = operand_offset(b, source, index);
    int64_t stride = dim_fixed(layout_run(&source->layout).stride);
    Expr *vectors[MAX_LANES] = {0};
    for (int i = 0; i < across.count; i++)
        vectors[i] = i >= across.active ? vectors[0]
                                        : ex_load(b, source->type.elem, source->pointer, ix_plus(b, corner, i * stride),
                                                  (Lanes){across.count, down});
    transpose_vectors(b, vectors, across.count);
    for (int i = 0; i < down; i++)
        kernel_store(k, ix_plus(b, index, i * shape.at[2] * shape.at[3]), vectors[i], across);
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
    op->kind = EPILOGUE_ANCHOR;
    Ints sizes = {0};
    for (int d = 0; d < source.layout.len; d++)
        ints_push(&sizes, dim_fixed(source.layout.at[d].size));
    Ints shape = INTS(ints_product(sizes, 0, axis), sizes.at[axis], ints_product(sizes, axis + 1, sizes.len - 1),
                      sizes.at[sizes.len - 1]);
    int lanes = lanes_for(max_i64(shape.at[1], shape.at[3]), k->lanes);
    context_describe(ctx, "transpose, tile %dx%d", lanes, lanes);

    /* A strip is as deep as a cache line, so that each line is read once. */
    Partition strips = partition_greedily(shape.at[1], CACHE_LINE / 4);
    Partition columns = partition_greedily(shape.at[3], lanes);
    Ints items = INTS(shape.at[0], shape.at[2], strips.count);
    PARALLEL_FOR (k, item, ints_product(items, 0, items.len)) {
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
                        move_square(k, &source, shape, at, (int)min_i64(lanes, strip.size - first),
                                    (Lanes){lanes, across.size});
                    }
    }
    return true;
}
