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

static void prefetch_next_line(Builder *b, const Operand *o, Expr *index)
{
    Expr *element = ex_offset(b, o->pointer, o->type.elem, operand_offset(b, o, index));
    st_prefetch(b, ex_offset(b, element, U8, ix(b, CACHE_LINE)));
}

/* The result's rows are too many for the hardware to follow, so a square may fetch the next line of each. */
static void move_square(Kernel *k, const Operand *source, Shape shape, Expr **at, Lanes down, Lanes across,
                        bool prefetches)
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
        IF (b, lane_is_active(b, down, i)) {
            Expr *row = ix_plus(b, index, dim_mul(i, shape_product(shape, 2, 4)));
            kernel_store(k, row, ex_convert(b, vectors[i], elem), across);
            if (prefetches)
                prefetch_next_line(b, &k->out, row);
        }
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

    /* A column is as wide as a cache line, so that each line is written at once. A strip is deep enough for the
     * hardware to fetch the operand's rows ahead, and its lines of the result are not yet too many for the cache. */
    enum { ENOUGH_PER_TASK = 4 }; /* with so many items each, one more delays a thread by at most a quarter */
    enum { STRIP_DEPTH = 256 };   /* measured on Ice Lake, where large tensors take up to twice as long with 16 */
    Partition heights = partition_greedily(shape.at[1], lanes);
    Partition columns = partition_in_steps(shape.at[3], CACHE_LINE / 4, lanes);
    Shape items = SHAPE(shape.at[0], shape.at[2], dim_ceil_div(heights.count, STRIP_DEPTH / lanes), 1);
    if (dim_min(shape_count(items)) < ENOUGH_PER_TASK * ctx->tasks)
        items.at[3] = DIM(ctx->tasks);
    bool prefetches = dim_typical(type_actual_bytes(&k->out.type)) > ctx->target->machine.l1_bytes &&
                      has_l2_cache(&ctx->target->machine) && elem_bits(k->out.type.elem) == 32;
    PARALLEL_FOR (k, item, shape_count(items)) {
        Expr *of[MAX_RANK];
        ix_unflatten(b, item, items, of);
        Expr *at[] = {ex_let(b, of[0]), NULL, NULL, NULL};
        at[2] = ex_let(b, of[1]);
        Range strip = chunk_range(b, ex_let(b, of[2]), items.at[2], heights.count);
        FOR_IN (b, column, chunk_range(b, ex_let(b, of[3]), items.at[3], columns.count))
            FOR_EACH_SIZE (b, across, columns, ix_assume(b, column, columns.count))
                FOR_IN (b, number, strip)
                    FOR_EACH_SIZE (b, down, heights, ix_assume(b, number, heights.count))
                        for (int first = 0; first < across.size; first += lanes) {
                            at[1] = down.start;
                            at[3] = ix_plus(b, across.start, first);
                            move_square(k, &source, shape, at, part_lanes(down, 0, lanes),
                                        part_lanes(across, first, lanes), prefetches && first == 0);
                        }
    }
    return true;
}
