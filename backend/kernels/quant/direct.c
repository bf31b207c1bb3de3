/* Integer convolution without im2col: a tile reads its rows where they lie in the image.
 *
 *     stage the image                                   unless it can be read as it is
 *     for each tile:
 *         for each run of the window:
 *             sums += the image from rows[r] + run on  x  the run's part of the panel
 *
 * Staging copies the input once, with its padding and as the factors that the instruction takes, so no tap needs a
 * test. im2col would copy it once for each tap, which takes as long as the products do if there are few filters.
 *
 * A run is the factors under a window that follow one another in memory: a tap's channels, or a whole row of taps. Its
 * last word may reach into the next pixel, and meets weights of zero there.
 *
 * With a spread of s, the outputs s q + p of a transposed convolution all meet the same taps. So each such phase p is
 * an ordinary convolution with a filter of its own, and takes the place of a group. */
#include "backend/kernels/quant/gemm.h"
#include "backend/kernels/window.h"

struct DirectConv {
    int axes;
    Axis along[MAX_RANK]; /* of one phase, with `input` the part of the padded image that its windows cover */
    Ints spread;
    Shape pixels;     /* of one phase's result: the batch, then the spatial axes */
    Shape image;      /* as it is read: the same axes, then the channels of all groups */
    int64_t channels; /* of one group */
    Ints runs;        /* along each spatial axis */
    int64_t run;      /* its factors */
    bool is_pointwise, is_staged, in_lines;
    Expr *pointer; /* to the image */
};

/* Output s q + p meets the input from pixel q + this on. */
static int64_t phase_start(const Node *conv, int axis, int64_t phase)
{
    int64_t spread = conv->attrs.input_dilations.at[axis];
    int64_t at = phase - conv->attrs.pads_begin.at[axis];
    return at > 0 ? ceil_div(at, spread) : at / spread;
}

static Axis phase_axis(const Node *conv, int number)
{
    Axis axis = layer_axis(conv, number);
    int64_t spread = conv->attrs.input_dilations.at[number];
    axis.before = -phase_start(conv, number, 0);
    axis.kernel = ceil_div(axis.kernel, spread);
    axis.output = dim_ceil_div(axis.output, spread);
    int64_t reach = axis_reach(&axis) + phase_start(conv, number, spread - 1) + axis.before;
    axis.input = dim_add(dim_mul(dim_sub(dim_larger(axis.output, 1), 1), axis.stride), reach);
    return axis;
}

/* A matrix is a batch of pixels without spatial axes. Fails for a transposed convolution that has no such phases. */
static bool read_geometry(const Kernel *k, const Gemm *gemm, DirectConv *d)
{
    const Node *layer = k->anchor;
    bool is_matrix = layer->op == OP_MATMUL || conv_is_pointwise(layer);
    *d = (DirectConv){.axes = is_matrix ? 0 : layer->type.rank - 2, .is_pointwise = is_matrix};
    d->channels = is_matrix ? dim_fixed(gemm->k) : fixed_dim(layer->in.at[1], -1);
    d->pixels = d->image = SHAPE(is_matrix ? gemm->m : dim_of(layer, 0));
    for (int i = 0; i < d->axes; i++) {
        Axis axis = d->along[i] = phase_axis(layer, i);
        ints_push(&d->spread, layer->attrs.input_dilations.at[i]);
        bool has_empty_phases = d->spread.at[i] > fixed_dim(layer->in.at[1], i + 1);
        if (d->spread.at[i] > 1 && (axis.stride > 1 || axis.dilation > 1 || gemm->groups > 1 || has_empty_phases))
            return false;
        ints_push(&d->runs, axis.kernel);
        shape_push(&d->pixels, axis.output);
        shape_push(&d->image, axis.input);
        d->is_staged |= axis.before != 0 || axis.after > 0 || d->spread.at[i] > 1;
    }
    shape_push(&d->image, gemm->groups * d->channels);
    d->run = d->channels;
    if (d->axes && gemm->groups == 1 && d->along[d->axes - 1].dilation == 1) {
        d->run *= d->runs.at[d->axes - 1];
        d->runs.at[d->axes - 1] = 1;
    }
    d->is_staged |=
        k->in[0].type.elem != gemm->dot.factor || !layout_is_contiguous(&k->in[0].layout) || d->run % gemm->dot.group;
    if (!d->is_staged && !is_matrix)
        d->image = shape_of(layer->in.at[0]);
    return true;
}

static int64_t phase_count(const DirectConv *d)
{
    return ints_product(d->spread, 0, d->axes);
}

/* The tap of the whole filter, row-major, that is this one of a phase's; or -1 if the phase has fewer. */
static int64_t source_tap(const Node *conv, const DirectConv *d, int64_t phase, int64_t tap)
{
    int64_t source = 0;
    int64_t size = 1;
    for (int i = d->axes - 1; i >= 0; i--) {
        int64_t p = phase % d->spread.at[i];
        int64_t pixel = phase_start(conv, i, p) + tap % d->along[i].kernel;
        int64_t along = pixel * d->spread.at[i] - p + conv->attrs.pads_begin.at[i];
        if (along >= fixed_dim(conv->in.at[1], i + 1))
            return -1;
        source += along * size;
        size *= fixed_dim(conv->in.at[1], i + 1);
        phase /= d->spread.at[i];
        tap /= d->along[i].kernel;
    }
    return source;
}

/* [phases x filters][runs][whole steps]. */
static Tensor filter_in_runs(KernelContext *ctx, const Gemm *gemm, const DirectConv *d)
{
    const Node *conv = ctx->k->anchor;
    Tensor from = operand_tensor(ctx->temp_arena, &ctx->k->in[1]);
    int64_t filters = fixed_dim(conv, -1);
    int64_t depth = type_fixed_count(&from.type) / filters;
    int64_t k = dim_fixed(gemm->k);
    Tensor to = tensor_new(ctx->temp_arena, type_new(I8, INTS(phase_count(d) * filters, k)));
    int64_t taps_in_run = d->run / d->channels;
    for (int64_t phase = 0; phase < phase_count(d); phase++)
        for (int64_t tap = 0; tap < ints_product(d->runs, 0, d->axes) * taps_in_run; tap++) {
            int64_t source = source_tap(conv, d, phase, tap);
            int64_t place = tap / taps_in_run * round_up(d->run, gemm->dot.group) + tap % taps_in_run * d->channels;
            for (int64_t f = 0; source >= 0 && f < filters; f++)
                memcpy(to.blob->data + (phase * filters + f) * k + place,
                       from.blob->data + f * depth + source * d->channels, (size_t)d->channels);
        }
    return to;
}

/* The coordinates of a row among the pixels of its phase. */
static void place_row(const GemmLoops *at, const DirectConv *d, int row, Expr **pixel)
{
    Builder *b = at->ctx->b;
    Expr *along = ix_plus(b, at->origin.row, row);
    if (d->in_lines) {
        ix_unflatten(b, at->origin.segment, shape_between(d->pixels, 0, d->axes), pixel);
        pixel[d->axes] = along;
    } else {
        ix_unflatten(b, along, d->pixels, pixel);
    }
}

static const DirectConv *direct_of(const GemmLoops *at)
{
    return ((const QuantPanels *)at->gemm->context)->direct;
}

/* The last pixels of a phase may lie past the result. */
static Expr *phased_result_index(const GemmLoops *at, int row, Expr **exists)
{
    Builder *b = at->ctx->b;
    const DirectConv *d = direct_of(at);
    Shape result = shape_of(at->ctx->k->anchor);
    Expr *pixel[MAX_RANK];
    Expr *phase[MAX_RANK];
    place_row(at, d, row, pixel);
    ix_unflatten(b, at->origin.group, d->spread, phase);
    for (int i = 1; i <= d->axes; i++) {
        Expr *output = ix_madd(b, pixel[i], d->spread.at[i - 1], phase[i - 1]);
        *exists = ex_and(b, *exists, ex_lt(b, output, ix(b, result.at[i])));
        pixel[i] = ix_assume(b, output, result.at[i]);
    }
    pixel[d->axes + 1] = ix(b, 0);
    return ix_flatten(b, pixel, result);
}

/* Whether neighbours along a line read some of the same words, and the instruction leaves registers to share them. */
static bool windows_overlap(const DirectConv *d, const DotInstruction *dot)
{
    return d->axes && dot->tile.sums && d->channels % dot->group == 0 &&
           d->run / d->channels > d->along[d->axes - 1].stride;
}

/* Tiles along a line share one pointer and some loads, and can be taller; but a short line may not divide into good
 * ones. */
static bool prefers_lines(const KernelContext *ctx, const Gemm *gemm, const DirectConv *d)
{
    /* Tuned on Ice Lake: finding each row's pixel takes as long as so many steps, and a tile of one vector that shares
     * its loads is so many times as fast. */
    const double address_steps = 2;
    const double sharing_gain = 1.5;
    if (d->is_pointwise)
        return false;
    if (!dim_is_fixed(shape_product(d->pixels, 1, d->pixels.len)))
        return true; /* or the run would divide for each row */
    int64_t width = typical_size(d->pixels.at[d->axes]);
    int64_t pixels = typical_size(shape_count(d->pixels));
    int64_t n = dim_fixed(gemm->n);
    double along_lines = choose_dot_tiling(ctx->target, gemm->dot, DIM(width), 0, n, MAX_TILE_ROWS).cycles;
    double overall = choose_dot_tiling(ctx->target, gemm->dot, DIM(pixels), 0, n, MAX_ROW_POINTERS).cycles;
    double allowance = 1 + address_steps * gemm->dot.group / (double)dim_fixed(gemm->k);
    allowance *= n <= gemm->dot.lanes && windows_overlap(d, &gemm->dot) ? sharing_gain : 1;
    return along_lines / (double)width <= overall / (double)pixels * allowance;
}

/* A matrix that would have to be staged is better packed a block at a time, and so is an image of mostly padding. */
static bool suits_direct(const KernelContext *ctx, const Gemm *gemm, DirectConv *d)
{
    enum { MAX_GROWTH = 2 }; /* of the staged image, over all the rows that im2col would make */
    if (!suits_large_blocks(ctx, &gemm->dot) || !dim_equal(gemm->batches, 1) || !dim_is_fixed(gemm->k) ||
        !read_geometry(ctx->k, gemm, d))
        return false;
    int64_t rows = sat_mul(dim_max(gemm->m), gemm->groups * dim_fixed(gemm->k));
    return !d->is_staged || (!d->is_pointwise && dim_max(shape_count(d->image)) / MAX_GROWTH < rows);
}

bool plan_direct_conv(KernelContext *ctx, Gemm *gemm, QuantPanels *panels)
{
    DirectConv *d = NEW(ctx->temp_arena, DirectConv);
    if (!suits_direct(ctx, gemm, d))
        return false;
    gemm->k = DIM(ints_product(d->runs, 0, d->axes) * round_up(d->run, gemm->dot.group));
    gemm->dot = with_tall_tiles(gemm->dot);
    d->in_lines = prefers_lines(ctx, gemm, d);
    gemm->m = d->in_lines ? d->pixels.at[d->axes] : shape_count(d->pixels);
    gemm->segments = d->in_lines ? shape_product(d->pixels, 0, d->axes) : DIM(1);
    gemm->max_rows = d->in_lines || d->is_pointwise ? MAX_TILE_ROWS : MAX_ROW_POINTERS;
    int64_t inputs = dim_typical(shape_count(d->image)) / typical_size(shape_count(d->pixels));
    gemm->row_bytes = max_i64(min_i64(inputs, gemm->groups * dim_fixed(gemm->k)), 1) * elem_size(gemm->dot.factor);
    if (phase_count(d) > 1) {
        gemm->groups = phase_count(d);
        gemm->matrices = DIM(gemm->groups);
        gemm->result_index = phased_result_index;
    }
    panels->direct = d;
    panels->has_phases = phase_count(d) > 1;
    panels->steps = dim_div(gemm->k, panels->step);
    if (!d->is_pointwise)
        panels->filter = filter_in_runs(ctx, gemm, d);
    return true;
}

/* Stages the pixels of one line from `first` up to `end`. `from` is the input's index of the first, or NULL. */
static void stage_pixels(KernelContext *ctx, const Gemm *gemm, Expr *line, Dim first, Dim end, Expr *from)
{
    Builder *b = ctx->b;
    int64_t channels = fixed_dim(ctx->k->anchor->in.at[0], -1);
    Dim count = dim_sub(end, first);
    Expr *to = ix(b, dim_mul(first, channels));
    if (!from || layout_is_contiguous(&ctx->k->in[0].layout))
        copy_factors(ctx, &gemm->dot, line, to, from, dim_mul(count, channels));
    else
        FOR (b, x, count)
            copy_factors(ctx, &gemm->dot, line, ix_madd(b, x, channels, to), ix_madd(b, x, channels, from),
                         DIM(channels));
}

static void stage_line(KernelContext *ctx, const Gemm *gemm, const DirectConv *d, Expr *number)
{
    Builder *b = ctx->b;
    Shape input = shape_of(ctx->k->anchor->in.at[0]);
    Expr *line = ex_let(b, ex_offset(b, d->pointer, gemm->dot.factor,
                                     ix_times(b, number, shape_product(d->image, d->axes, d->image.len))));
    Expr *at[MAX_RANK];
    ix_unflatten(b, number, shape_between(d->image, 0, d->axes), at);
    const Axis *across = &d->along[d->axes - 1];
    Dim first = dim_smaller(max_i64(across->before, 0), across->input);
    Dim end = dim_larger(dim_smaller(dim_add(input.at[d->axes], across->before), across->input), first);
    Expr *inside = ex_lt(b, ix(b, first), ix(b, end));
    for (int i = 1; i < d->axes; i++) {
        at[i] = ix_plus(b, at[i], -d->along[i - 1].before);
        inside = ex_and(b, inside, ix_within(b, at[i], input.at[i]));
    }
    IF (b, inside) {
        for (int i = 1; i < d->axes; i++)
            at[i] = ix_assume(b, at[i], input.at[i]);
        at[d->axes] = ix(b, max_i64(-across->before, 0));
        at[d->axes + 1] = ix(b, 0);
        stage_pixels(ctx, gemm, line, DIM(0), first, NULL);
        stage_pixels(ctx, gemm, line, first, end, ix_flatten(b, at, input));
        stage_pixels(ctx, gemm, line, end, across->input, NULL);
    }
    IF (b, ex_not(b, inside))
        stage_pixels(ctx, gemm, line, DIM(0), across->input, NULL);
}

void stage_image(KernelContext *ctx, const Gemm *gemm, DirectConv *d)
{
    Builder *b = ctx->b;
    const Operand *input = &ctx->k->in[0];
    if (!d->is_staged) {
        d->pointer = ex_offset(b, input->pointer, gemm->dot.factor, ix(b, input->layout.offset));
        return;
    }
    d->pointer = context_add_scratch(ctx, gemm->dot.factor, dim_max(shape_count(d->image)) + gemm->dot.group - 1);
    PARALLEL_FOR (ctx->k, line, shape_product(d->image, 0, d->axes))
        stage_line(ctx, gemm, d, line);
}

/* From the corner of a window to one of its runs, in the tile's group or phase. */
static Expr *run_offset(const GemmLoops *at, const DirectConv *d, Expr *const *run)
{
    Builder *b = at->ctx->b;
    bool has_phases = phase_count(d) > 1;
    Expr *phase[MAX_RANK];
    if (has_phases)
        ix_unflatten(b, at->origin.group, d->spread, phase);
    Expr *offset = has_phases ? ix(b, 0) : ix_times(b, at->origin.group, d->channels);
    for (int i = 0; i < d->axes; i++) {
        Expr *along = ix_times(b, run[i], d->along[i].dilation);
        if (has_phases) { /* phase_start, from the start of the padding */
            int64_t spread = d->spread.at[i];
            int64_t lift = d->along[i].before * spread - at->ctx->k->anchor->attrs.pads_begin.at[i];
            along = ex_add(b, along, ix_div(b, ix_plus(b, phase[i], lift + spread - 1), spread));
        }
        offset = ix_madd(b, along, shape_product(d->image, i + 2, d->image.len), offset);
    }
    return offset;
}

/* Whether a tile is so narrow that its broadcasts limit it, its windows overlap, and the registers hold the weights of
 * a whole row of taps beside the sums. */
static bool shares_pixels(const GemmLoops *at, const DirectConv *d, const Tile *tile)
{
    enum { MAX_VECTORS = 2, SPARE_REGISTERS = 2 };
    int64_t taps = d->run / d->channels;
    return d->in_lines && windows_overlap(d, &at->gemm->dot) && tile->vectors <= MAX_VECTORS &&
           (tile->rows + taps) * tile->vectors + SPARE_REGISTERS <= at->ctx->target->registers;
}

/* As in a stencil, each word under the tile is loaded once, for all the rows whose windows hold it. */
static void slide_along_run(const GemmLoops *at, const DirectConv *d, const Tile *tile, Expr *corner, Expr *first)
{
    enum { MAX_WEIGHTS = 32 }; /* the largest register file */
    Builder *b = at->ctx->b;
    const DotInstruction *dot = &at->gemm->dot;
    int64_t taps = d->run / d->channels;
    int64_t stride = d->along[d->axes - 1].stride;
    int64_t words = d->channels / dot->group;
    FOR (b, word, words) {
        prefetch_quant_steps(at, ix_madd(b, word, taps, first), (int)taps);
        Expr *w[MAX_WEIGHTS] = {0};
        for (int i = 0; i < taps * tile->vectors; i++) {
            Expr *step = ix_plus(b, ex_add(b, first, word), i / tile->vectors * words);
            w[i] = as_factors(b, dot, load_cells(at, step, i % tile->vectors * tile->lanes));
        }
        for (int64_t pixel = 0; pixel < (tile->rows - 1) * stride + taps; pixel++) {
            Expr *x = load_word_of(b, dot, corner, ix_plus(b, word, pixel * words));
            for (int64_t tap = pixel % stride; tap < taps && tap <= pixel; tap += stride)
                for (int v = 0; (pixel - tap) / stride < tile->rows && v < tile->vectors; v++) {
                    Expr *sum = tile->sums[(pixel - tap) / stride][v];
                    st_set(b, sum, multiply_add(b, dot, x, w[tap * tile->vectors + v], sum));
                }
        }
    }
}

void multiply_direct_tile(const GemmLoops *at, const Tile *tile)
{
    Builder *b = at->ctx->b;
    const DirectConv *d = direct_of(at);
    Elem factor = at->gemm->dot.factor;
    Expr *corners[MAX_TILE_ROWS] = {0};
    for (int r = 0; r < tile->rows; r++) {
        Expr *pixel[MAX_RANK];
        place_row(at, d, r, pixel);
        Expr *index = ix(b, 0);
        for (int i = 0; i <= d->axes; i++) {
            Dim stride = shape_product(d->image, i + 1, d->image.len);
            index = ix_madd(b, pixel[i], dim_mul(stride, i ? d->along[i - 1].stride : 1), index);
        }
        corners[r] = ex_offset(b, d->pointer, factor, index);
    }
    int64_t steps = ceil_div(d->run, at->gemm->dot.group);
    Shape runs = d->axes ? shape_of_ints(d->runs) : SHAPE(1);
    Expr *run[MAX_RANK];
    FOR_ALL (b, run, runs) {
        Expr *offset = ex_let(b, run_offset(at, d, run));
        Expr *rows[MAX_TILE_ROWS] = {0};
        for (int r = 0; r < tile->rows; r++)
            rows[r] = ex_offset(b, corners[r], factor, offset);
        Expr *first = ix_times(b, ix_flatten(b, run, runs), steps);
        if (shares_pixels(at, d, tile))
            slide_along_run(at, d, tile, rows[0], first);
        else
            multiply_quant_run(at, tile, rows, first, steps);
    }
}
