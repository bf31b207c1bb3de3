/* Computes GroupNorm and InstanceNorm channels-last, so that the transposes around them cancel.
 *
 * They arrive as a normalisation of lines, each a group of channels of one sample with all their pixels. Here one
 * kernel sums each channel and its squares, a few small ones make a mean and a scale for each channel of those, and the
 * rest is element-wise, which fuses with what follows:
 *
 *     normalize(reshape(transpose(x)))  =>  reshape(transpose((x - mean) * scale)) */
#include "ir/graph/sizes.h"
#include "passes/passes.h"
#include "passes/quant/use_integers.h"

/* A channels-last tensor, and the view that makes lines of it. */
typedef struct Groups {
    Node *x;
    const Node *transpose;
    Dim samples, pixels;
    int64_t channels, count;
} Groups;

/* Whether the last axis holds the channels of a convolution or a pool, which the next layer is then likely to want. */
static bool follows_window(const Node *node)
{
    enum { MAX_STEPS = 32 };
    for (int i = 0; i < MAX_STEPS && node->in.len && node->op != OP_TRANSPOSE && node->op != OP_MATMUL; i++) {
        if (op_info(node->op)->has_window)
            return true;
        node = node->in.at[node->op == OP_MAP && node->in.len > 1 && node->in.at[0]->is_const_expr];
    }
    return false;
}

static bool match_groups(const Node *lines, Groups *groups)
{
    const Node *transpose = defined_by(lines->op == OP_RESHAPE ? lines->in.at[0] : lines, OP_TRANSPOSE);
    int rank = transpose ? transpose->type.rank : 0;
    if (rank < 3 || !ints_equal(transpose->attrs.perm, perm_moving(rank, rank - 1, 1)) || lines->type.rank == 0)
        return false;
    Node *x = transpose->in.at[0];
    Dim pixels = shape_product(shape_of(x), 1, rank - 1);
    Dim members;
    if (!dim_is_fixed(dim_of(x, -1)) || type_max_count(&x->type) == 0 || !dim_equal(count_of(lines), count_of(x)) ||
        !dim_is_multiple(dim_of(lines, -1), pixels, &members) || !dim_is_fixed(members) ||
        fixed_dim(x, -1) % members.constant || !follows_window(x))
        return false;
    *groups = (Groups){x, transpose, dim_of(x, 0), pixels, fixed_dim(x, -1), fixed_dim(x, -1) / members.constant};
    return true;
}

static Node *as_lines(Graph *g, const Groups *groups, Node *y, const Node *like)
{
    return op_reshape(g, op_like(g, groups->transpose, &y), shape_of(like));
}

/* [samples, groups] in some form becomes [samples, 1..., channels]. */
static Node *for_each_channel(Graph *g, const Groups *groups, Node *x, Dim samples)
{
    x = op_reshape(g, x, SHAPE(samples, groups->count, 1));
    x = op_broadcast(g, x, SHAPE(samples, groups->count, groups->channels / groups->count));
    Shape shape = shape_filled(groups->x->type.rank, 1);
    shape.at[0] = samples;
    shape.at[shape.len - 1] = DIM(groups->channels);
    return op_reshape(g, x, shape);
}

/* A block of pixels is read once for each vector of channels, so it should stay in the first cache. Its sums take as
 * much memory as four pixels. */
static int64_t block_pixels(const Node *x, const Machine *machine)
{
    enum { MIN_PIXELS = 64 };
    return max_i64(machine->l1_bytes / (fixed_dim(x, -1) * elem_size(x->type.elem)), MIN_PIXELS);
}

/* The mean of each group's elements and that of their squares, for each channel. */
static void group_moments(Graph *g, const Groups *groups, Node *x, const Machine *machine, Node *moments[2])
{
    int64_t members = groups->channels / groups->count;
    x = op_reshape(g, x, SHAPE(groups->samples, groups->pixels, groups->channels));
    Node *sums = graph_add(g, OP_POWER_SUMS, &x, 1, &(Attrs){.count = block_pixels(x, machine)});
    sums = op_reshape(g, op_reduce(g, S_ADD, sums, INTS(1)), SHAPE(groups->samples, 2, groups->count, members));
    Node *count = op_cast(g, op_dim(g, dim_mul(groups->pixels, members)), F64);
    Node *means = op_div(g, op_reduce(g, S_ADD, sums, INTS(3)), count);
    for (int i = 0; i < 2; i++)
        moments[i] = for_each_channel(g, groups, op_slice_axis(g, means, 1, i, 1, 1), groups->samples);
}

/* The variance is the difference of two means in float64, which loses less than rounding the mean to float32
 * does. Dequantised bytes are summed as they are. */
static Node *normalize_groups(Graph *g, const Node *norm, const Groups *groups, const Machine *machine)
{
    Conversion c;
    const Node *source = groups->x->op == OP_RESHAPE ? groups->x->in.at[0] : groups->x;
    bool is_quantized = match_conversion(source, S_DEQUANTIZE, &c) && is_byte(c.x->type.elem);
    Node *moments[2];
    group_moments(g, groups, is_quantized ? c.x : groups->x, machine, moments);
    Node *mean = moments[0];
    Node *variance = op_max(g, op_sub(g, moments[1], op_mul(g, mean, mean)), op_number(g, F64, 0));
    if (is_quantized) {
        Node *step = op_cast(g, c.scale, F64);
        mean = op_mul(g, op_sub(g, mean, op_cast(g, c.zero, F64)), step);
        variance = op_mul(g, variance, op_mul(g, step, step));
    }
    Node *spread = op_unary(g, S_SQRT, op_add(g, variance, op_number(g, F64, norm->attrs.epsilon)));
    Node *scale = op_cast(g, op_div(g, op_number(g, F64, 1), spread), F32);
    return as_lines(g, groups, op_mul(g, op_sub(g, groups->x, op_cast(g, mean, F32)), scale), norm);
}

/* map(lines, constants)  =>  the lines of a map, where each constant is one number or has one for each group. These are
 * the quantisers around a normalisation, and its scale and bias where they go by group. */
static Node *map_before_grouping(Graph *g, const Node *map)
{
    Groups groups;
    if (map->type.rank != 3 || map->in.at[0]->op != OP_RESHAPE || !match_groups(map->in.at[0], &groups) ||
        !shape_equal(shape_of(map), shape_of(map->in.at[0])) || !dim_equal(dim_of(map, 1), groups.count))
        return NULL;
    Node *in[3] = {groups.x};
    for (int i = 1; i < map->in.len; i++) {
        Node *c = map->in.at[i];
        bool is_single = dim_equal(count_of(c), 1);
        bool is_by_group =
            c->type.rank >= 2 && dim_equal(count_of(c), groups.count) && dim_equal(dim_of(c, -2), groups.count);
        if (!c->is_const_expr || !(is_single || is_by_group))
            return NULL;
        in[i] = is_single ? op_reshape(g, c, (Shape){0}) : for_each_channel(g, &groups, c, DIM(1));
    }
    return as_lines(g, &groups, op_like(g, map, in), map);
}

static Node *move_norm(Graph *g, const Node *node, void *machine)
{
    Groups groups;
    if (node->op == OP_MAP)
        return map_before_grouping(g, node);
    bool is_norm = node->op == OP_NORMALIZE && node->attrs.mean && node->type.elem == F32;
    return is_norm && match_groups(node->in.at[0], &groups) ? normalize_groups(g, node, &groups, machine) : NULL;
}

/* A microcontroller has no float64 to speak of. */
bool move_channel_norms(Graph *g, const Machine *machine)
{
    bool has_norms = false;
    EACH (const Node, node, g->nodes)
        has_norms |= node->op == OP_NORMALIZE;
    return has_norms && has_l2_cache(machine) && graph_rewrite(g, move_norm, (void *)machine);
}
