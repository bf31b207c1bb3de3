/* SVDF, the streaming layer of small keyword spotters: a filter over features and time, factored into the two.
 *
 *     memory[filter] = memory[filter] without its oldest entry, and then x * feature_weights[filter]
 *     y[unit] = activation(bias + the sum over the unit's `rank` filters of memory[filter] * time_weights[filter])
 */
#include "frontend/tflite/variables.h"
#include "ir/quant/integer_ops.h"

enum { X, FEATURE_WEIGHTS, TIME_WEIGHTS, BIAS, MEMORY };
enum { RANK, ACTIVATION };

static bool has_svdf_shapes(Graph *g, const TfliteNode *node)
{
    int64_t rank = option_int(node, RANK);
    int64_t filters = fixed_dim(node->in[FEATURE_WEIGHTS], 0);
    for (int i = X; i <= TIME_WEIGHTS; i++)
        if (!require_rank(g, node->in[i], 2) || !type_max_count(&node->in[i]->type))
            return fail(g->err, "its input %d is empty", i);
    return (rank > 0 && filters % rank == 0 && fixed_dim(node->in[TIME_WEIGHTS], 0) == filters) ||
           fail(g->err, "its weights %s and %s do not fit the rank %" PRId64,
                type_text(&node->in[FEATURE_WEIGHTS]->type).text, type_text(&node->in[TIME_WEIGHTS]->type).text, rank);
}

/* Gives the memory, as [batch, filters, time], after it has taken in the newest features. */
static Node *remember(Graph *g, const TfliteNode *node, Node *features)
{
    int64_t length = fixed_dim(node->in[TIME_WEIGHTS], 1);
    Node *old = read_state(g, node, MEMORY, SHAPE(dim_of(features, 0), dim_of(features, 1), length));
    Node *parts[] = {op_slice_axis(g, old, 2, 1, 1, length - 1), insert_axis(g, features, 2)};
    Node *memory = op_concat(g, parts, COUNT_OF(parts), 2);
    write_state(g, node, MEMORY, memory);
    return memory;
}

static Node *filter_over_time(Graph *g, const TfliteNode *node, Node *memory, Node *weights)
{
    int64_t rank = option_int(node, RANK);
    Shape by_unit = SHAPE(dim_of(memory, 0), fixed_dim(memory, 1) / rank, sat_mul(rank, fixed_dim(memory, 2)));
    Node *terms = op_reshape(g, op_mul(g, memory, weights), by_unit);
    Node *sums = remove_axis(g, op_reduce(g, S_ADD, terms, INTS(2)), 2);
    return node->in[BIAS] ? op_add(g, sums, op_reshape(g, node->in[BIAS], SHAPE(by_unit.at[1]))) : sums;
}

static void import_svdf(Graph *g, const TfliteNode *node)
{
    if (!has_svdf_shapes(g, node))
        return;
    Node *weights = op_transpose(g, real_weights(g, node, FEATURE_WEIGHTS), INTS(1, 0));
    Node *memory = remember(g, node, op_matmul(g, node->in[X], weights, NULL));
    Node *sums = filter_over_time(g, node, memory, real_weights(g, node, TIME_WEIGHTS));
    node->out[0] = recurrent_activation(g, node, ACTIVATION, sums);
}

/* What takes the product of two inputs to the steps of a tensor. */
static double product_ratio(Graph *g, const TfliteNode *node, int first, int second, const TfliteTensor *result)
{
    float product =
        quantization_of(g, node->inputs.at[first]).scale * quantization_of(g, node->inputs.at[second]).scale;
    return product / quantization_of(g, result).scale;
}

/* TensorFlow Lite Micro adds the zero point after it has saturated, so that an int8 memory can wrap. */
static Node *as_memory(Graph *g, const TfliteNode *node, Node *sums)
{
    const TfliteTensor *state = node->inputs.at[MEMORY];
    Node *ratio = op_number(g, F64, product_ratio(g, node, X, FEATURE_WEIGHTS, state));
    Node *zero = zero_point_of(g, state);
    if (!follows_tflm(node))
        return op_requantize(g, sums, ratio, zero, ROUND_FIXED_TWICE);
    return op_add(g, op_requantize(g, sums, ratio, scalar_like(g, zero, 0), ROUND_FIXED_TWICE), zero);
}

/* The memory is int8 or int16. Neither runtime applies the activation: the output's range does a ReLU's work. */
static void import_fixed_svdf(Graph *g, const TfliteNode *node)
{
    const TfliteTensor *state = node->inputs.at[MEMORY];
    if (!has_svdf_shapes(g, node))
        return;
    Node *weights = op_transpose(g, node->in[FEATURE_WEIGHTS], INTS(1, 0));
    Node *sums = op_integer_matmul(g, node->in[X], zero_point_of(g, node->inputs.at[X]), weights, NULL, NULL);
    Node *memory = remember(g, node, as_memory(g, node, sums));
    Node *centred = op_sub(g, op_cast(g, memory, I32), op_number(g, I32, quantization_of(g, state).zero_point));
    sums = filter_over_time(g, node, centred, op_cast(g, node->in[TIME_WEIGHTS], I32));
    node->out[0] =
        as_output(g, node, rescaled(g, sums, product_ratio(g, node, MEMORY, TIME_WEIGHTS, node->outputs.at[0])));
}

const TfliteOp tflite_svdf_ops[] = {
    {.name = "SVDF",
     .options = 6,
     .inputs = {MEMORY + 1, MEMORY + 1},
     .optional = 1U << BIAS,
     .states = 1U << MEMORY,
     .import = import_svdf,
     .arithmetic = FIXED_POINT,
     .import_fixed = import_fixed_svdf},
    {0},
};
