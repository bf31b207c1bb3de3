/* A depthwise convolution or a pool, with the convolution before it, the pointwise one after it, or both: an inverted
 * residual block. Rows pass through all three while they are in cache.
 *
 *     parallel for image, share of its output rows:
 *         for output row:
 *             compute the input rows that it still lacks, into a ring
 *             slide the window over the ring, into one row
 *             multiply that row into the result
 *
 * Only the rows at the start of a share are computed twice. */
#include "backend/kernels/gemm/loops.h"
#include "backend/kernels/stencil/loops.h"

/* A convolution that is computed row by row. */
typedef struct Side {
    bool exists;
    Job job;
    Product product;
    ProductPlan plan;
} Side;

typedef struct Bands {
    Side before, after;
    Job middle;
    Slide slide;
    int64_t ring_rows, ring_size, row_size; /* the sizes are in floats */
    Expr *scratch;
} Bands;

static bool read_side(Job *job, int stage, Side *side)
{
    side->exists = stage >= 0 && stage < job->k->stages.len;
    if (side->exists)
        side->job = stage_job(job, stage);
    Window w;
    return !side->exists || (window_of(side->job.k, &w) && conv_product(&side->job, &side->product, true));
}

static bool read_bands(Job *job, Bands *s)
{
    for (int stage = 0; stage < job->k->stages.len && stage < 2; stage++) {
        s->middle = stage_job(job, stage);
        if (plan_slide(&s->middle, &s->slide))
            return stage + 2 >= job->k->stages.len && read_side(job, stage - 1, &s->before) &&
                   read_side(job, stage + 1, &s->after);
    }
    return false;
}

/* `line` counts the rows of all images. */
static void compute_side(Side *side, Expr *first_line, Expr *end_line)
{
    Builder *b = side->job.b;
    int64_t per_line = side->plan.tiling.rows.count;
    Expr *first = ex_let(b, ix_times(b, first_line, per_line));
    product_tiles(&side->job, &side->product, &side->plan, ix(b, 0), first, ex_let(b, ix_times(b, end_line, per_line)));
}

static Expr *clamped_row(Builder *b, const Axis *axis, Expr *y, int64_t offset)
{
    Expr *row = ix_plus(b, axis_position(b, axis, y, ix(b, 0)), offset);
    return ex_min(b, ex_max(b, row, ix(b, 0)), ix(b, axis->input));
}

static void compute_share(Job *job, Bands *s, Expr *image, Expr *first, Expr *end)
{
    Builder *b = job->b;
    const Window *w = &s->slide.w;
    Expr *ring = ex_let(b, ex_offset(b, s->scratch, F32, ix_times(b, b->task, s->ring_size + s->row_size)));
    if (s->before.exists)
        link_stages(job->k, 0, (Operand){.pointer = ring, .ring = s->ring_rows * w->x.input * w->channels});
    Expr *ready = ex_local(b, "ready", ix(b, 0)); /* the input rows before this are in the ring, or not needed */
    FOR_RANGE (b, row, first, end) {
        Expr *y = ix_assume(b, row, w->y.output);
        if (s->before.exists) {
            Expr *from = ex_max(b, clamped_row(b, &w->y, y, 0), ready);
            Expr *to = clamped_row(b, &w->y, y, s->ring_rows);
            compute_side(&s->before, ix_madd(b, image, w->y.input, from), ix_madd(b, image, w->y.input, to));
            st_set(b, ready, to);
        }
        Expr *line = ex_let(b, ix_madd(b, image, w->y.output, y));
        if (s->after.exists) {
            Operand place = {.pointer = ex_offset(b, ring, F32, ix(b, s->ring_size))};
            place.origin = ix_times(b, line, w->x.output * w->channels);
            link_stages(job->k, s->before.exists, place);
        }
        slide_row(&s->slide, image, y);
        if (s->after.exists)
            compute_side(&s->after, line, ix_plus(b, line, 1));
    }
}

bool generate_bands(Job *job)
{
    Builder *b = job->b;
    Bands s = {0};
    if (!read_bands(job, &s))
        return false;
    const Window *w = &s.slide.w;
    Side *sides[] = {&s.before, &s.after};
    for (int i = 0; i < COUNT_OF(sides); i++)
        if (sides[i]->exists)
            sides[i]->plan = product_prepare(&sides[i]->job, &sides[i]->product, NULL);
    prepare_slide(&s.slide);
    s.ring_rows = (w->y.kernel - 1) * w->y.dilation + 1;
    s.ring_size = s.before.exists ? round_up(s.ring_rows * w->x.input * w->channels, CACHE_LINE) : 0;
    s.row_size = s.after.exists ? round_up(w->x.output * w->channels, CACHE_LINE) : 0;
    s.scratch = job_add_scratch(job, F32, job->tasks * (s.ring_size + s.row_size));
    job_describe(job, "row by row: %s%s%s%s", s.before.exists ? s.before.product.name : "", s.before.exists ? ", " : "",
                 s.slide.name, s.after.exists ? ", pointwise" : "");

    int64_t shares = w->images % job->tasks ? min_i64(job->tasks, w->y.output) : 1;
    FOR_SHARED (job->k, item, w->images * shares) {
        for (int i = 0; i < COUNT_OF(sides); i++)
            if (sides[i]->exists)
                product_pack(&sides[i]->job, &sides[i]->product, &sides[i]->plan, ix(b, 0));
        Expr *image = ex_let(b, ix_div(b, item, shares));
        Expr *first = ex_let(b, share_start(b, ix_mod(b, item, shares), shares, w->y.output));
        compute_share(job, &s, image, first,
                      share_start(b, ix_plus(b, ix_mod(b, item, shares), 1), shares, w->y.output));
    }
    return true;
}
