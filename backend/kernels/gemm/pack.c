/* Copies the right-hand matrix of a product into panels: now if it is constant, else in the kernel. */
#include "backend/kernels/gemm/microkernel.h"

bool operand_matrix(const Operand *o, Matrix *matrix)
{
    *matrix = (Matrix){0};
    Ints shape = type_fixed_shape(&o->type);
    return o->type.elem == F32 && layout_fixed_stride(&o->layout, shape, shape.len - 2, &matrix->row_stride) &&
           layout_fixed_stride(&o->layout, shape, shape.len - 1, &matrix->column_stride);
}

void pack_constant_panel(float *to, int64_t stride, const Tensor *from, int64_t first, Matrix strides, int64_t rows,
                         int columns)
{
    for (int64_t row = 0; row < rows; row++) {
        const unsigned char *source = from->blob->data + sizeof(float) * (size_t)(first + row * strides.row_stride);
        for (int column = 0; column < columns; column++)
            memcpy(&to[row * stride + column], source + sizeof(float) * (size_t)(column * strides.column_stride),
                   sizeof(float));
    }
}

/* Interleaves runs of `run` lanes from the low or the high half of each group of lanes. */
static Expr *interleave(Builder *b, Expr *x, Expr *y, int run, int group, int half)
{
    int mask[MAX_LANES];
    for (int i = 0; i < x->lanes; i++) {
        int within = i % group;
        int source = i - within + half * group / 2 + within / (2 * run) * run + within % run;
        mask[i] = within / run % 2 ? x->lanes + source : source;
    }
    return ex_shuffle(b, x, y, mask, x->lanes);
}

/* Processors shuffle cheaply within groups of four lanes, or by whole groups. So first each 4 x 4 square is
 * transposed, in two rounds, and then the squares change places. */
void transpose_vectors(Builder *b, Expr **vectors, int lanes)
{
    for (int run = 1; run < lanes; run *= 2) {
        int group = run < 4 ? (int)min_i64(lanes, 4) : 2 * run;
        for (int i = 0; i < lanes; i++) {
            if (i & run)
                continue;
            Expr *low = interleave(b, vectors[i], vectors[i + run], run, group, 0);
            vectors[i + run] = interleave(b, vectors[i], vectors[i + run], run, group, 1);
            vectors[i] = low;
        }
        for (int i = 0; run == 2 && i < lanes; i += 4) { /* the two rounds leave rows 1 and 2 swapped */
            Expr *second = vectors[i + 2];
            vectors[i + 2] = vectors[i + 1];
            vectors[i + 1] = second;
        }
    }
}

static void pack_transposing(Builder *b, Panel to, Matrix from, int64_t rows, int first, Lanes columns)
{
    int lanes = columns.count;
    Partition heights = partition_greedily(rows, lanes);
    FOR (b, square, heights.count)
        FOR_EACH_SIZE (b, part, heights, square) {
            Expr *vectors[MAX_LANES] = {0};
            for (int i = 0; i < lanes; i++) {
                Expr *index = ix_plus(b, part.start, (first + i) * from.column_stride);
                vectors[i] = i < columns.active ? ex_load(b, F32, from.pointer, index, (Lanes){lanes, part.size})
                                                : ex_splat(b, ex_number(b, F32, 0), lanes);
            }
            transpose_vectors(b, vectors, lanes);
            for (int i = 0; i < part.size; i++)
                st_store(b, to.pointer, ix_madd(b, part.start, to.stride, ix(b, i * to.stride + first)), vectors[i]);
        }
}

static Expr *load_columns(Builder *b, Matrix from, Expr *row, int first, Lanes columns)
{
    Expr *index = ix_madd(b, row, from.row_stride, ix(b, first * from.column_stride));
    if (from.column_stride == 1)
        return ex_load(b, F32, from.pointer, index, columns);
    Expr *parts[MAX_LANES];
    for (int i = 0; i < columns.count; i++)
        parts[i] = i < columns.active ? ex_load(b, F32, from.pointer, ix_plus(b, index, i * from.column_stride), SCALAR)
                                      : ex_number(b, F32, 0);
    return ex_join(b, parts, columns.count);
}

void pack_panel(Builder *b, Panel to, Matrix from, int64_t rows, int columns, int lanes)
{
    bool transposes = from.row_stride == 1 && from.column_stride != 1;
    for (int first = 0; transposes && first < columns; first += lanes)
        pack_transposing(b, to, from, rows, first, (Lanes){lanes, (int)min_i64(lanes, columns - first)});
    FOR (b, row, transposes ? 0 : rows)
        for (int first = 0; first < columns; first += lanes) {
            Expr *x = load_columns(b, from, row, first, (Lanes){lanes, (int)min_i64(lanes, columns - first)});
            st_store(b, to.pointer, ix_madd(b, row, to.stride, ix(b, first)), x);
        }
}
