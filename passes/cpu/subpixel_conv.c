/* Makes an ordinary convolution of a transposed one that has too few filters to fill a vector, as a decoder's last
 * layer has. With a spread of s, output pixel s * q + p meets only the taps s * i + (s - 1 - p). So each phase p is a
 * filter of its own over the input as it lies, and the phases are interleaved afterwards:
 *
 *     conv(x, w, spread)  =>  slice(interleave(conv(x, phases(w)))) */
#include "passes/passes.h"

enum { MAX_FILTERS = 15, MAX_AXES = (MAX_RANK - 2) / 2 };

/* Changes one axis of the window, and gives the place of the first output among the interleaved pixels, or -1. A kernel
 * that is no multiple of the spread would need taps of zero, which turn an infinite input into NaNs around it. */
static int64_t unspread_axis(const Node *conv, int axis, Attrs *window)
{
    int64_t spread = window->input_dilations.at[axis];
    int64_t kernel = fixed_dim(conv->in.at[1], axis + 1);
    int64_t cropped = kernel - 1 - window->pads_begin.at[axis];
    if (spread == 1)
        return 0;
    if (kernel % spread || cropped < 0 || window->strides.at[axis] != 1 || window->dilations.at[axis] != 1)
        return -1;
    /* How many more pixels each phase has than the input, which is the same at every size. */
    int64_t more = ceil_div(window->pads_end.at[axis] + 1, spread) - 1;
    window->input_dilations.at[axis] = 1;
    window->pads_begin.at[axis] = kernel / spread - 1 - cropped / spread;
    window->pads_end.at[axis] = more;
    return window->pads_begin.at[axis] < 0 || window->pads_end.at[axis] < 0 ? -1 : cropped % spread;
}

/* [filters, (taps, phases)..., channels] becomes [(phases..., filters), taps..., channels]. */
static Node *filter_by_phase(Graph *g, Node *filter, Ints spread)
{
    Ints split = INTS(fixed_dim(filter, 0));
    Ints result = INTS(fixed_dim(filter, 0) * ints_product(spread, 0, spread.len));
    Ints perm = {0};
    for (int i = 0; i < spread.len; i++) {
        ints_push(&result, fixed_dim(filter, i + 1) / spread.at[i]);
        ints_push(&split, result.at[i + 1]);
        ints_push(&perm, split.len);
        ints_push(&split, spread.at[i]);
    }
    ints_push(&split, fixed_dim(filter, -1));
    ints_push(&result, fixed_dim(filter, -1));
    filter = op_reshape(g, filter, split);
    for (int i = 0; i < spread.len; i++)
        filter = op_slice_axis(g, filter, (int)perm.at[i], spread.at[i] - 1, -1, spread.at[i]);
    for (int axis = 0; axis < split.len; axis++)
        if (!ints_contain(perm, axis))
            ints_push(&perm, axis);
    return op_reshape(g, op_transpose(g, filter, perm), result);
}

/* [batch, pixels..., (phases..., filters)] becomes [batch, (pixels, phases)..., filters]. */
static Node *interleave(Graph *g, Node *y, Ints spread, int64_t filters)
{
    Shape split = shape_of(y);
    Shape result = split;
    Ints perm = INTS(0);
    split.len--;
    for (int i = 0; i < spread.len; i++) {
        result.at[i + 1] = dim_mul(result.at[i + 1], spread.at[i]);
        ints_push(&perm, i + 1);
        ints_push(&perm, split.len);
        shape_push(&split, spread.at[i]);
    }
    ints_push(&perm, split.len);
    shape_push(&split, filters);
    result.at[result.len - 1] = DIM(filters);
    return op_reshape(g, op_transpose(g, op_reshape(g, y, split), perm), result);
}

Node *convolve_by_phase(Graph *g, const Node *conv)
{
    Attrs window = conv->attrs;
    Ints spread = window.input_dilations;
    int64_t phases = ints_product(spread, 0, spread.len);
    int64_t filters = fixed_dim(conv, -1);
    if (phases == 1 || filters > MAX_FILTERS || window.group > 1 || spread.len > MAX_AXES ||
        conv->in.at[1]->op != OP_CONSTANT)
        return NULL;
    Ints starts = ints_filled(conv->type.rank, 0);
    for (int axis = 0; axis < spread.len; axis++)
        starts.at[axis + 1] = unspread_axis(conv, axis, &window);
    if (ints_contain(starts, -1))
        return NULL;

    Node *bias = conv->in.len > 2 ? op_broadcast(g, conv->in.at[2], INTS(phases, filters)) : NULL;
    Node *y = op_conv(g, conv->in.at[0], filter_by_phase(g, conv->in.at[1], spread),
                      bias ? op_reshape(g, bias, INTS(phases * filters)) : NULL, window);
    return op_slice(g, interleave(g, y, spread, filters), starts, ints_filled(starts.len, 1), shape_of(conv));
}
