/* How far a kernel's result may lie over its first operand, which -Os uses where that lowers the workspace.
 *
 * A layer that goes through its pixels in order has no more use for the input rows behind it. So its result can start a
 * little before its input, and grow into the rows that are done with:
 *
 *     operand             |done with..|in use|still to be read.......|
 *     result    |written...........|in hand|
 *               |<-lead->|
 */
#include "backend/kernels/kernels.h"
#include "ir/graph/window.h"

/* A kernel that is no chain is its own first and last stage. */
static const Kernel *first_stage(const Kernel *k)
{
    return k->stages.len ? k->stages.at[0] : k;
}

static const Kernel *last_stage(const Kernel *k)
{
    return k->stages.len ? k->stages.at[k->stages.len - 1] : k;
}

/* The buffer of the anchor's first operand, if one thread reads it and writes the result, both in row-major order. */
static Buffer *streamed_operand(const KernelContext *ctx)
{
    const Kernel *k = ctx->k;
    const Operand *input = &first_stage(k)->in[0];
    bool is_lone_stage = is_chain(ctx->instr->node) && !k->stages.len;
    if (!ctx->options->small || k->parallel || is_lone_stage || !kernel_is_fixed(k) ||
        elem_bits(input->type.elem) < 8 || !layout_is_contiguous(&last_stage(k)->out.layout) ||
        !kernel_reads_only_as_first(first_stage(k), input->pointer))
        return NULL;
    for (int i = 1; i < ctx->instr->operands.len; i++)
        if (ctx->b->fn->params.at[i] == input->pointer)
            return ctx->instr->operands.at[i].buffer;
    return NULL;
}

/* Layers as a walk down the rows of their images: output row y starts at input row y * stride - padding. The rows of a
 * matrix product are images of one pixel. */
typedef struct Walk {
    int64_t images, input_rows, output_rows, stride, padding;
} Walk;

static Walk walk_of(const Kernel *k)
{
    const Node *first = first_stage(k)->anchor;
    const Node *last = last_stage(k)->anchor;
    bool is_conv = first->op == OP_CONV || first->op == OP_WEIGHT_ONLY_CONV;
    if (!k->stages.len && first->op != OP_POOL && (!is_conv || conv_is_pointwise(first)))
        return (Walk){dim_max(count_of(last)) / dim_max(dim_of(last, -1)), 1, 1, 1, 0};
    Walk w = {dim_max(dim_of(last, 0)), dim_max(dim_of(first->in.at[0], 1)), dim_max(dim_of(last, 1)), 1, 0};
    for (int i = 0; i < max_i64(k->stages.len, 1); i++) {
        const Attrs *window = &(k->stages.len ? k->stages.at[i] : k)->anchor->attrs;
        w.padding += w.stride * window->pads_begin.at[0];
        w.stride *= window->strides.at[0];
    }
    return w;
}

void allow_trailing_result(KernelContext *ctx, int64_t pixels_in_hand)
{
    const Kernel *first = first_stage(ctx->k);
    const Kernel *k = last_stage(ctx->k);
    Buffer *operand = streamed_operand(ctx);
    if (!operand || (first->anchor->op != OP_POOL && conv_is_transposed(first->anchor)))
        return;
    Walk w = walk_of(ctx->k);
    int64_t input_row = type_bytes(&first->in[0].type) / (w.images * w.input_rows);
    int64_t output_row = type_bytes(&k->out.type) / (w.images * w.output_rows);
    int64_t pixel = dim_max(dim_of(k->anchor, -1)) * elem_size(k->out.type.elem);
    /* The most by which writing can be ahead of reading. That is convex in the image and in the row, so it is greatest
     * at a first or a last one. */
    int64_t lead = 0;
    for (int corner = 0; corner < 4; corner++) {
        int64_t image = corner / 2 * (w.images - 1);
        int64_t row = corner % 2 * (w.output_rows - 1);
        int64_t written = (image * w.output_rows + row + 1) * output_row + (pixels_in_hand - 1) * pixel;
        int64_t done_with = (image * w.input_rows + min_i64(row * w.stride - w.padding, w.input_rows - 1)) * input_row;
        lead = max_i64(lead, written - done_with);
    }
    if (lead < type_bytes(&k->out.type))
        ctx->instr->overlap = (Overlap){operand, lead};
}

/* Each channel's results go over that channel's inputs alone. Output row y ends within input row y, which has been read
 * by then if the image does not grow, and if the first window reaches past the padding. */
bool allow_result_in_place(KernelContext *ctx, int64_t window_rows)
{
    const Kernel *k = ctx->k;
    Buffer *operand = streamed_operand(ctx);
    int rank = k->anchor->type.rank;
    bool fits = operand && elem_bits(k->in[0].type.elem) == elem_bits(k->out.type.elem) &&
                (rank < 4 || k->anchor->attrs.pads_begin.at[0] < window_rows);
    for (int axis = 1; axis < rank; axis++)
        fits = fits && dim_at_most(dim_of(k->anchor, axis), dim_of(k->anchor->in.at[0], axis));
    if (fits)
        ctx->instr->overlap = (Overlap){operand, .is_in_place = true};
    return fits;
}
