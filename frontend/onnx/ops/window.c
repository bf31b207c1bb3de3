/* Convolution and pooling. The primitives are channels-last, so each gets a transpose on both sides. */
#include "frontend/onnx/operator.h"

static Node *channels_last(Graph *g, Node *x)
{
    return op_move_axis(g, x, 1, x->type.rank - 1);
}

static Node *channels_first(Graph *g, Node *x)
{
    return op_move_axis(g, x, x->type.rank - 1, 1);
}

static Ints per_axis(const OnnxNode *node, const char *name, int count, int64_t least)
{
    Node *list = attr_int_list(node, name);
    if (list && count_of(list) != count)
        fail(node->im->err, "%s has %" PRId64 " values where %d are needed", name, count_of(list), count);
    Ints values = list ? known_ints(node->im, list, name) : ints_filled(count, least);
    for (int i = 0; i < values.len; i++)
        if (values.at[i] < least || values.at[i] > MAX_WINDOW)
            fail(node->im->err, "%s has the value %" PRId64 ", outside the limits of %" PRId64 " and %" PRId64, name,
                 values.at[i], least, MAX_WINDOW);
    return values;
}

static bool read_window(Importer *im, const OnnxNode *node, Ints kernel, Attrs *window)
{
    enum { NOTSET, SAME_UPPER, SAME_LOWER, VALID };
    int n = node->in[0]->type.rank - 2;
    if (n < 1 || n > MAX_RANK / 2 || kernel.len != n)
        return fail(im->err, "a kernel of rank %d does not fit the input %s", kernel.len,
                    type_text(&node->in[0]->type).text);
    *window = (Attrs){
        .kernel = kernel, .strides = per_axis(node, "strides", n, 1), .dilations = per_axis(node, "dilations", n, 1)};
    Ints pads = per_axis(node, "pads", 2 * n, 0);
    int mode = attr_choice(node, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
    for (int i = 0; i < n && !im->err->failed; i++) {
        int64_t size = dim_of(node->in[0], i + 2);
        int64_t reach = (kernel.at[i] - 1) * window->dilations.at[i] + 1;
        int64_t total = max_i64((ceil_div(size, window->strides.at[i]) - 1) * window->strides.at[i] + reach - size, 0);
        int64_t before = mode == SAME_UPPER ? total / 2 : total - total / 2;
        ints_push(&window->before, mode == NOTSET ? pads.at[i] : (mode != VALID) * before);
        ints_push(&window->after, mode == NOTSET ? pads.at[n + i] : (mode != VALID) * (total - before));
    }
    return !im->err->failed;
}

static bool import_conv(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Ints kernel = {0};
    for (int axis = 2; axis < node->in[1]->type.rank; axis++)
        ints_push(&kernel, dim_of(node->in[1], axis));
    Attrs window;
    if (!read_window(im, node, kernel, &window))
        return false;
    window.group = attr_int(node, "group", 1);
    Node *x = channels_last(g, node->in[0]);
    node->out[0] = channels_first(g, op_conv(g, x, channels_last(g, node->in[1]), node->in[2], window));
    return true;
}

static bool import_pool(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Attrs window;
    if (!require_attr(node, "kernel_shape") ||
        !read_window(im, node, per_axis(node, "kernel_shape", (int)max_i64(node->in[0]->type.rank - 2, 0), 1), &window))
        return false;
    window.scalar = (ScalarOp)node->op->variant;
    window.mean = window.scalar == S_ADD;
    window.count_pads = attr_int(node, "count_include_pad", 0);
    window.ceil_mode = attr_int(node, "ceil_mode", 0);
    node->out[0] = channels_first(g, op_pool(g, channels_last(g, node->in[0]), window));
    return true;
}

static bool import_global_pool(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Attrs window = {.scalar = (ScalarOp)node->op->variant, .mean = node->op->variant == S_ADD};
    for (int axis = 2; axis < node->in[0]->type.rank; axis++)
        ints_push(&window.kernel, dim_of(node->in[0], axis));
    node->out[0] = channels_first(g, op_pool(g, channels_last(g, node->in[0]), window));
    return true;
}

const OnnxOp window_ops[] = {
    {.name = "Conv", .since = 1, .inputs = {2, 3}, .types = TYPES_FLOAT, .import = import_conv},
    {.name = "MaxPool", .since = 1, .inputs = {1, 1}, .types = TYPES_NUMBER, .import = import_pool, .variant = S_MAX},
    {.name = "AveragePool",
     .since = 1,
     .inputs = {1, 1},
     .types = TYPES_FLOAT,
     .import = import_pool,
     .variant = S_ADD},
    {.name = "GlobalAveragePool",
     .since = 1,
     .inputs = {1, 1},
     .types = TYPES_FLOAT,
     .import = import_global_pool,
     .variant = S_ADD},
    {0},
};
