/* Copies the right-hand matrix of a product into panels: now if it is constant, else in the kernel. */
#include "backend/kernels/gemm/microkernel.h"

bool operand_strides(const Operand *o, Matrix *matrix)
{
    *matrix = (Matrix){0};
    Shape shape = type_shape(&o->type);
    return layout_axis_stride(&o->layout, shape, shape.len - 2, &matrix->row_stride) &&
           layout_axis_stride(&o->layout, shape, shape.len - 1, &matrix->column_stride);
}

bool operand_matrix(const Operand *o, Matrix *matrix)
{
    return operand_strides(o, matrix) && o->type.elem == F32;
}

void pack_constant_panel(void *to, int64_t stride, const Tensor *from, int64_t first, Matrix strides, int64_t rows,
                         int columns)
{
    int64_t row_stride = dim_fixed(strides.row_stride);
    int64_t column_stride = dim_fixed(strides.column_stride);
    int64_t size = elem_size(from->type.elem);
    for (int64_t row = 0; row < rows; row++) {
        const unsigned char *source = from->blob->data + (first + row * row_stride) * size;
        unsigned char *line = (unsigned char *)to + row * stride * size;
        /* A copy of a constant size is one instruction, where one of any size is a call. */
        for (int column = 0; size == sizeof(float) && column < columns; column++)
            memcpy(line + column * size, source + column * column_stride * size, sizeof(float));
        for (int column = 0; size != sizeof(float) && column < columns; column++)
            memcpy(line + column * size, source + column * column_stride * size, (size_t)size);
    }
}

void pack_constant_pairs(void *to, int64_t stride, const Tensor *from, int64_t first, Matrix strides, int64_t rows,
                         int columns)
{
    int64_t row_stride = dim_fixed(strides.row_stride);
    int64_t column_stride = dim_fixed(strides.column_stride);
    for (int64_t row = 0; row < rows; row++) {
        uint16_t *line = (uint16_t *)to + row / 2 * 2 * stride + row % 2;
        for (int64_t column = 0; column < columns; column++) {
            float x = 0;
            memcpy(&x, from->blob->data + (first + row * row_stride + column * column_stride) * sizeof x, sizeof x);
            line[2 * column] = bfloat16_from_float(x);
        }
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

/* The index in `from` of the column that a lane holds. A masked lane repeats the last that is not. */
static Expr *lane_column(Builder *b, Matrix from, int first, Lanes columns, int lane)
{
    return ix_times(b, ix_plus(b, lane_or_last(b, columns, lane), first), from.column_stride);
}

/* One row of a panel of pairs, from two rows of the matrix. */
static Expr *pair_rows(Builder *b, Expr *first, Expr *second)
{
    Expr *low = ex_convert(b, bfloat16_factors(b, first), U32);
    Expr *high = ex_convert(b, bfloat16_factors(b, second), U32);
    return ex_or(b, low, ex_shl(b, high, 16));
}

/* The rows past the matrix's last are loaded as zeros, which fill up its last pair. */
static void pack_transposing(Builder *b, Panel to, Matrix from, Dim rows, int first, Lanes columns)
{
    int lanes = columns.count;
    Partition heights = partition_greedily(rows, lanes);
    FOR (b, square, heights.count)
        FOR_EACH_SIZE (b, part, heights, square) {
            Lanes down = part_lanes(part, 0, lanes);
            Expr *vectors[MAX_LANES] = {0};
            for (int i = 0; i < lanes; i++) {
                Expr *index = ex_add(b, part.start, lane_column(b, from, first, columns, i));
                vectors[i] = i < columns.active ? storage_load(b, from.elem, from.pointer, index, down)
                                                : ex_splat(b, ex_number(b, elem_info(from.elem)->compute, 0), lanes);
            }
            transpose_vectors(b, vectors, lanes);
            int group = to.elem == BFLOAT16_PAIR ? 2 : 1;
            for (int i = 0; i < part.size; i += group)
                IF (b, lane_is_active(b, down, i)) {
                    Expr *row = ix_plus(b, ix_div(b, part.start, group), i / group);
                    st_store(b, to.pointer, ix_madd(b, row, to.stride, ix(b, first)),
                             group == 2 ? pair_rows(b, vectors[i], vectors[i + 1]) : vectors[i]);
                }
        }
}

static Expr *load_columns(Builder *b, Matrix from, Expr *row, int first, Lanes columns)
{
    if (dim_equal(from.column_stride, 1))
        return storage_load(b, from.elem, from.pointer, ix_madd(b, row, from.row_stride, ix(b, first)), columns);
    Expr *parts[MAX_LANES];
    for (int i = 0; i < columns.count; i++) {
        Expr *index = ix_madd(b, row, from.row_stride, lane_column(b, from, first, columns, i));
        parts[i] = i < columns.active ? storage_load(b, from.elem, from.pointer, index, SCALAR)
                                      : ex_number(b, elem_info(from.elem)->compute, 0);
    }
    return ex_join(b, parts, columns.count);
}

/* The two rows from 2 x `pair` on, or just the first and zeros. */
static void pack_pair_of_rows(Builder *b, Panel to, Matrix from, Expr *pair, bool has_second, Part columns, int lanes)
{
    for (int first = 0; first < columns.size; first += lanes) {
        Lanes active = part_lanes(columns, first, lanes);
        Expr *x = load_columns(b, from, ix_times(b, pair, 2), first, active);
        Expr *y = has_second ? load_columns(b, from, ix_madd(b, pair, 2, ix(b, 1)), first, active) : ex_like(b, x, 0);
        st_store(b, to.pointer, ix_madd(b, pair, to.stride, ix(b, first)), pair_rows(b, x, y));
    }
}

void pack_panel(Builder *b, Panel to, Matrix from, Dim rows, Part columns, int lanes)
{
    if (dim_equal(from.row_stride, 1) && !dim_equal(from.column_stride, 1)) {
        for (int first = 0; first < columns.size; first += lanes)
            pack_transposing(b, to, from, rows, first, part_lanes(columns, first, lanes));
        return;
    }
    if (to.elem == BFLOAT16_PAIR) {
        FOR (b, pair, dim_div(rows, 2))
            pack_pair_of_rows(b, to, from, pair, true, columns, lanes);
        IF (b, ex_lt(b, ix(b, 0), ix(b, dim_mod(rows, 2))))
            pack_pair_of_rows(b, to, from, ix(b, dim_div(rows, 2)), false, columns, lanes);
        return;
    }
    FOR (b, row, rows)
        for (int first = 0; first < columns.size; first += lanes) {
            Expr *x = load_columns(b, from, row, first, part_lanes(columns, first, lanes));
            st_store(b, to.pointer, ix_madd(b, row, to.stride, ix(b, first)), x);
        }
}
