/* Indirect convolution: a GEMM whose A is never made. Its row is an output pixel, and k runs over taps and channels.
 *
 *     for tap in kernel:
 *         rows[r] = the input pixel under the tap, or a pixel of zeros
 *         sums += rows x panel[tap]
 *
 * Where im2col would copy the pixels, a tile just points at them. It computes the pointers as it goes, with no table.
 *
 * Tiles run over all pixels, or along one output row if that is long, which makes their addresses cheaper. A tile of a
 * transposed convolution takes pixels of one phase, which all skip the same taps. */
#include "backend/kernels/gemm/loops.h"
#include "backend/kernels/window.h"

typedef struct Conv {
    const Node *node;
    const Attrs *window;
    Shape input, output; /* the batch, then the spatial axes */
    Ints kernel;         /* per spatial axis */
    Shape strides;       /* of the input in memory, for every axis */
    int64_t channels;    /* of one group */
    bool pointwise;      /* a row's pixel is its own input, and pixels are evenly spaced */
    bool in_lines;       /* each output row is a segment */
    int64_t phases;      /* the input dilation of the last spatial axis */
    Expr *zeros;         /* a pixel that stands for all padding; NULL if no tap needs it */
} Conv;

static Dim output_width(const Conv *c)
{
    return c->output.at[c->output.len - 1];
}

/* The coordinates that follow in row-major order. Where sizes vary, carrying is cheaper than dividing again. */
static void next_pixel(Builder *b, Shape shape, Expr *const *previous, Expr **at)
{
    Expr *carry = ix(b, 1);
    for (int axis = shape.len - 1; axis >= 0; axis--) {
        Expr *sum = ex_add(b, previous[axis], carry);
        Expr *wraps = ex_eq(b, sum, ix(b, shape.at[axis]));
        at[axis] = ix_assume(b, ex_select(b, wraps, ix(b, 0), sum), shape.at[axis]);
        carry = ex_select(b, wraps, ix(b, 1), ix(b, 0));
    }
}

/* The rows before this one have been placed. */
static void place_output_pixel(Builder *b, const Conv *c, const TileOrigin *origin, int row, Expr *pixels[][MAX_RANK])
{
    Expr **at = pixels[row];
    Expr *along = ix_plus(b, origin->row, row);
    if (c->in_lines) {
        Shape lines = c->output;
        lines.at[lines.len - 1] = DIM(c->phases);
        ix_unflatten(b, origin->segment, lines, at);
        at[lines.len - 1] = ix_madd(b, along, c->phases, at[lines.len - 1]);
    } else if (row > 0 && !dim_is_fixed(shape_product(c->output, 1, c->output.len))) {
        next_pixel(b, c->output, pixels[row - 1], at);
    } else {
        ix_unflatten(b, along, c->output, at);
    }
}

/* A segment is one phase of an output row, so its pixels lie `phases` apart, and its last may be past the end. */
static Expr *phased_result_index(const GemmLoops *at, int row, Expr **exists)
{
    Builder *b = at->ctx->b;
    const Conv *c = at->gemm->context;
    const TileOrigin *origin = &at->origin;
    Dim width = output_width(c);
    Expr *x = ix_madd(b, ix_plus(b, origin->row, row), c->phases, ex_let(b, ix_mod(b, origin->segment, c->phases)));
    *exists = ex_lt(b, x, ix(b, width));
    Expr *pixel = ix_madd(b, ex_let(b, ix_div(b, origin->segment, c->phases)), width, ix_assume(b, x, width));
    return ix_times(b, ix_madd(b, pixel, at->gemm->groups, origin->group), at->gemm->n);
}

/* A tile's rows, as far as the taps of the outer axes have placed them. */
typedef struct Rows {
    Expr *pixels[MAX_TILE_ROWS][MAX_RANK];
    Expr *offsets[MAX_TILE_ROWS], *inside[MAX_TILE_ROWS];
    Expr *tap; /* row-major among the axes so far */
} Rows;

/* Where a tap falls among the spread input pixels of an axis. */
static Expr *tap_position(Builder *b, const Conv *c, int axis, Expr *output, Expr *tap)
{
    Axis along = layer_axis(c->node, axis);
    return axis_position(b, &along, output, tap);
}

static Rows place_tap(Builder *b, const Conv *c, const Tile *tile, Rows rows, int axis, Expr *tap)
{
    int64_t spread = c->window->input_dilations.at[axis];
    /* Added before the division and taken off after it, to keep the dividend from being negative. */
    int64_t lift = ceil_div(max_i64(c->window->pads_begin.at[axis], 0), spread);
    for (int r = 0; r < tile->rows; r++) {
        Expr *at = tap_position(b, c, axis, rows.pixels[r][axis + 1], tap);
        at = ix_plus(b, ix_div(b, ix_plus(b, at, lift * spread), spread), -lift);
        if (c->zeros)
            rows.inside[r] = ex_and(b, rows.inside[r], ix_within(b, at, c->input.at[axis + 1]));
        rows.offsets[r] = ix_madd(b, at, c->strides.at[axis + 1], rows.offsets[r]);
    }
    rows.tap = ix_madd(b, rows.tap, c->kernel.at[axis], tap);
    return rows;
}

static void multiply_run(KernelContext *ctx, const Conv *c, const Tile *tile, const Rows *rows, int64_t taps,
                         Panel panel, Prefetch prefetch)
{
    Builder *b = ctx->b;
    Expr *pointers[MAX_TILE_ROWS];
    Elem elem = ctx->k->in[0].type.elem;
    for (int r = 0; r < tile->rows; r++) {
        pointers[r] = ex_offset(b, ctx->k->in[0].pointer, elem, rows->offsets[r]);
        if (c->zeros)
            pointers[r] = ex_select(b, rows->inside[r], pointers[r], c->zeros);
    }
    panel.pointer = ex_offset(b, panel.pointer, panel.elem, ix_times(b, rows->tap, dim_mul(c->channels, panel.stride)));
    if (panel.copy)
        panel.copy = ex_offset(b, panel.copy, F32, ix_times(b, rows->tap, c->channels * tile->vectors * tile->lanes));
    if (prefetch.pointer)
        prefetch.pointer =
            ex_offset(b, prefetch.pointer, U8, ix_times(b, rows->tap, dim_mul(c->channels, prefetch.bytes)));
    /* At the border, and often with a dilation, a tap falls on padding for the whole tile. */
    Expr *needed = ex_int(b, BOOL, !c->zeros || panel.copy);
    for (int r = 0; r < tile->rows; r++)
        needed = ex_or(b, needed, rows->inside[r]);
    IF (b, needed)
        tile_multiply(b, tile, pointers, c->strides.at[c->input.len], panel, DIM(taps * c->channels), prefetch);
}

static void multiply_taps(KernelContext *ctx, const Conv *c, const Tile *tile, const Rows *rows, int axis, Panel panel,
                          Prefetch prefetch)
{
    Builder *b = ctx->b;
    if (axis == c->kernel.len) {
        multiply_run(ctx, c, tile, rows, 1, panel, prefetch);
        return;
    }
    int64_t taps = c->kernel.at[axis];
    int64_t spread = c->window->input_dilations.at[axis];
    bool is_simple = axis == c->kernel.len - 1 && !c->zeros && spread == 1;
    Dim tap_stride = dim_mul(c->window->dilations.at[axis], c->strides.at[axis + 1]);
    if (is_simple && dim_equal(tap_stride, dim_mul(c->channels, c->strides.at[axis + 2]))) {
        Rows placed = place_tap(b, c, tile, *rows, axis, ix(b, 0)); /* the taps follow one another in memory */
        multiply_run(ctx, c, tile, &placed, taps, panel, prefetch);
        return;
    }
    FOR (b, tap, taps) {
        Expr *position = tap_position(b, c, axis, rows->pixels[0][axis + 1], tap);
        Expr *phase = ix_mod(b, ix_plus(b, position, max_i64(c->window->pads_begin.at[axis], 0) * spread), spread);
        IF (b, ex_eq(b, phase, ix(b, 0))) {
            Rows placed = place_tap(b, c, tile, *rows, axis, tap);
            multiply_taps(ctx, c, tile, &placed, axis + 1, panel, prefetch);
        }
    }
}

/* A reduction behind the convolution makes batches of its lines, or of runs of its pixels. */
static TileOrigin without_batches(const GemmLoops *at)
{
    Builder *b = at->ctx->b;
    const Conv *c = at->gemm->context;
    TileOrigin origin = at->origin;
    if (c->in_lines)
        origin.segment = ix_madd(b, origin.batch, at->gemm->segments, origin.segment);
    else
        origin.row = ix_madd(b, origin.batch, at->gemm->m, origin.row);
    return origin;
}

static void multiply(const GemmLoops *at, const Tile *tile)
{
    KernelContext *ctx = at->ctx;
    Builder *b = ctx->b;
    const Gemm *gemm = at->gemm;
    const Conv *c = gemm->context;
    TileOrigin place = without_batches(at);
    const TileOrigin *origin = &place;
    Expr *channel = ix_times(b, origin->group, dim_mul(c->channels, c->strides.at[c->input.len]));
    Expr *start = ex_add(b, operand_offset(b, &ctx->k->in[0], ix(b, 0)), channel);
    Rows rows = {.tap = ix(b, 0)};
    for (int r = 0; r < tile->rows; r++) {
        place_output_pixel(b, c, origin, r, rows.pixels);
        rows.inside[r] = ex_int(b, BOOL, true);
        Expr *pixel = ix_madd(b, origin->segment, gemm->m, ix_plus(b, origin->row, r));
        rows.offsets[r] = ix_madd(b, c->pointwise ? pixel : rows.pixels[r][0], c->strides.at[0], start);
    }
    multiply_taps(ctx, c, tile, &rows, c->pointwise ? c->kernel.len : 0, at->panel, at->prefetch);
}

/* Returns false for a layout or a window that the tiles cannot follow. */
static bool read_conv(const Kernel *k, Conv *c)
{
    const Attrs *w = &k->anchor->attrs;
    Shape input = type_shape(&k->in[0].type);
    int last = input.len - 1;
    *c = (Conv){.node = k->anchor,
                .window = w,
                .channels = type_fixed_dim(&k->in[1].type, -1),
                .phases = w->input_dilations.at[last - 2]};
    for (int axis = 0; axis <= last; axis++) {
        shape_push(&c->strides, 0);
        if (!layout_axis_stride(&k->in[0].layout, input, axis, &c->strides.at[axis]))
            return false;
    }
    for (int axis = 0; axis < last; axis++) {
        shape_push(&c->input, input.at[axis]);
        shape_push(&c->output, dim_of(k->anchor, axis));
    }
    for (int i = 0; i < last - 1; i++)
        ints_push(&c->kernel, type_fixed_dim(&k->in[1].type, i + 1));
    Shape pixels = SHAPE(shape_product(input, 0, last), input.at[last]);
    Dim stride = {0};
    c->pointwise = conv_is_pointwise(k->anchor) && layout_axis_stride(&k->in[0].layout, pixels, 0, &stride);
    c->strides.at[0] = c->pointwise ? stride : c->strides.at[0];
    return !conv_reads_padding(k->anchor) || c->channels == 1 || dim_equal(c->strides.at[last], 1);
}

/* A tile along a line shares most of its address arithmetic, but a short line may not divide into good tiles. */
static bool prefers_lines(const KernelContext *ctx, const Gemm *gemm, const Conv *c, int max_in_line)
{
    /* Tuned: by how much tiles along lines may be worse. The addresses matter more where k is small. */
    const double min_allowance = 1.01;
    const double address_steps = 8;
    int64_t pixels = typical_size(shape_count(c->output));
    int64_t width = typical_size(output_width(c));
    int64_t k = dim_fixed(gemm->k);
    int64_t n = dim_fixed(gemm->n);
    double along_lines = choose_tiling(ctx->target, width, k, n, max_in_line).cycles / (double)width;
    double overall = choose_tiling(ctx->target, pixels, k, n, MAX_ROW_POINTERS).cycles / (double)pixels;
    return conv_is_transposed(c->node) ||
           (!c->pointwise && along_lines <= overall * (min_allowance + address_steps / (double)k));
}

bool conv_as_gemm(KernelContext *ctx, Gemm *gemm, bool in_lines)
{
    const Kernel *k = ctx->k;
    Conv *c = NEW(ctx->temp_arena, Conv);
    if (!defined_by(k->anchor, OP_CONV) || !layer_has_fixed_channels(k->anchor))
        return false;
    Elem elem = k->in[0].type.elem;
    if ((elem != F32 && elem != F64) || !read_conv(k, c))
        return false;
    *gemm = gemm_of(k->anchor);
    gemm->name = c->pointwise ? "pointwise" : "direct";
    gemm->microkernel = &float_microkernel;
    gemm->dot = real_dot(ctx->target, elem);
    gemm->context = c;
    Operand filter = k->in[1];
    filter.type = type_new(filter.type.elem, INTS(gemm->groups * dim_fixed(gemm->n), dim_fixed(gemm->k)));
    Matrix strides;
    if (filter.type.elem != elem || !operand_strides(&filter, &strides))
        return false;
    gemm->right = (Matrix){.row_stride = strides.column_stride, .column_stride = strides.row_stride};

    Dim pixels = shape_count(c->output);
    int max_in_line = conv_reads_padding(k->anchor) ? MAX_ROW_POINTERS : MAX_TILE_ROWS;
    bool packs_rows = round_to_bfloat16(ctx, gemm);
    c->in_lines = in_lines || (!packs_rows && prefers_lines(ctx, gemm, c, max_in_line));
    gemm->m = c->in_lines ? dim_ceil_div(output_width(c), c->phases) : pixels;
    gemm->segments = c->in_lines ? dim_mul(shape_product(c->output, 0, c->output.len - 1), c->phases) : DIM(1);
    if (packs_rows)
        return true;
    gemm->max_rows = c->in_lines || c->pointwise ? max_in_line : MAX_ROW_POINTERS;
    int64_t inputs = dim_typical(type_count(&k->in[0].type)) * elem_size(elem) / typical_size(pixels);
    gemm->row_bytes = max_i64(elem_size(elem), min_i64(inputs, gemm->groups * dim_fixed(gemm->k) * elem_size(elem)));
    if (conv_reads_padding(k->anchor))
        c->zeros = context_add_weights(ctx, context_new_weights(ctx, elem, INTS(c->channels)));
    gemm->multiply = multiply;
    gemm->result_index = c->phases > 1 ? phased_result_index : NULL;
    return true;
}

bool generate_conv(KernelContext *ctx)
{
    Gemm gemm;
    if (!conv_as_gemm(ctx, &gemm, false))
        return false;
    generate_gemm(ctx, &gemm);
    return true;
}
