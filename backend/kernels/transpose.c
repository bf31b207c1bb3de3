/* An element-wise kernel with an operand that lies the other way in memory.
 *
 * The elements are seen as [outer, down, middle, across], where the operand is contiguous along `down` and the result
 * along `across`. Squares of vectors are loaded one way and transposed in registers. */
#include "backend/kernels/gemm/microkernel.h"

/* The step that is read the other way, with the digit along which it is contiguous. */
static EpilogueOp *find_transposed(const Kernel *k, int *digit)
{
    for (int i = 0; i < k->epilogue.len; i++) {
        EpilogueOp *step = &k->epilogue.at[i];
        const Layout *layout = &step->source.layout;
        if (step->kind != EPILOGUE_LOAD || elem_bits(step->source.type.elem) != 32 || layout_run(layout).stride <= 1)
            continue;
        for (*digit = 0; *digit < layout->len - 1; ++*digit)
            if (layout->at[*digit].stride == 1)
                return step;
    }
    return NULL;
}

static void move_square(Kernel *k, const Operand *source, Ints shape, Expr **at, int down, Lanes across)
{
    Builder *b = k->b;
    Expr *index = ix_flatten(b, at, shape);
    Expr *corner = operand_offset(b, source, index);
    int64_t stride = layout_run(&source->layout).stride;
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
    int digit = 0;
    EpilogueOp *step = k->anchor || k->lanes == 1 ? NULL : find_transposed(k, &digit);
    if (!step)
        return false;
    Operand source = step->source;
    step->kind = EPILOGUE_ANCHOR;
    Ints sizes = {0};
    for (int d = 0; d < source.layout.len; d++)
        ints_push(&sizes, source.layout.at[d].size);
    Ints shape = INTS(ints_product(sizes, 0, digit), sizes.at[digit], ints_product(sizes, digit + 1, sizes.len - 1),
                      sizes.at[sizes.len - 1]);
    int lanes = lanes_for(max_i64(shape.at[1], shape.at[3]), k->lanes);
    context_describe(ctx, "transpose, tile %dx%d", lanes, lanes);

    /* A band is as deep as a cache line, so that each line is read once. */
    Partition bands = partition_greedily(shape.at[1], CACHE_LINE / 4);
    Partition columns = partition_greedily(shape.at[3], lanes);
    Ints items = INTS(shape.at[0], shape.at[2], bands.count);
    PARALLEL_FOR (k, item, ints_product(items, 0, items.len)) {
        Expr *of[MAX_RANK];
        ix_unflatten(b, item, items, of);
        Expr *at[] = {ex_let(b, of[0]), NULL, NULL, NULL};
        at[2] = ex_let(b, of[1]);
        FOR_EACH_SIZE (b, band, bands, of[2])
            FOR (b, column, columns.count)
                FOR_EACH_SIZE (b, across, columns, column)
                    for (int first = 0; first < band.size; first += lanes) {
                        at[1] = ix_plus(b, band.start, first);
                        at[3] = across.start;
                        move_square(k, &source, shape, at, (int)min_i64(lanes, band.size - first),
                                    (Lanes){lanes, across.size});
                    }
    }
    return true;
}
