/* The fused LSTM that Keras 2 converts to:
 *
 *     for each step t:
 *         i, f, c, o = x[t] * W + bias + h * R
 *         cell = clip(sigmoid(f) * cell + sigmoid(i) * activation(c))
 *         y[t] = h = sigmoid(o) * activation(cell)
 */
#include "frontend/tflite/operator.h"
#include "ir/graph/counted_loop.h"

enum { INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE, GATES };
/* The inputs. There is a W, an R and a bias for each gate. */
enum { X, W, R = W + GATES, PEEPHOLES = R + GATES, BIASES = 12, PROJECTION = BIASES + GATES, STATES = 18, MOST = 24 };
enum { ACTIVATION, CELL_CLIP, TIME_MAJOR = 3 };
enum { HIDDEN, CELL, RESULTS, CARRIED };

static bool is_plain(Graph *g, const TfliteNode *node)
{
    if (node->in[X]->type.elem != F32)
        return fail(g->err, "it takes only float32 activations");
    for (int i = W; i < MOST; i++)
        if ((i < PEEPHOLES || (i >= BIASES && i < PROJECTION)) != (node->in[i] != NULL))
            return fail(g->err, "coupled gates, peepholes, projection and normalisation are not supported");
    return require_rank(g, node->in[X], 3) && (fixed_count(node->in[X]) || fail(g->err, "its input is empty"));
}

static Node *times_weights(Graph *g, const TfliteNode *node, Node *x, int input, Node *bias)
{
    return op_matmul(g, x, op_transpose(g, real_weights(g, node, input), INTS(1, 0)), bias);
}

static Node *activated(Graph *g, const TfliteNode *node, Node *x)
{
    enum { TANH = 4 };
    return option_byte(node, ACTIVATION) == TANH ? op_unary(g, S_TANH, x) : fused_activation(g, node, ACTIVATION, x);
}

static void take_step(CountedLoop *steps, const TfliteNode *node, Node *const from_x[GATES])
{
    Graph *g = steps->body;
    Node **state = steps->state;
    Node *gates[GATES];
    for (int i = 0; i < GATES; i++) {
        Node *sum = op_gather(g, from_x[i], steps->index, 0);
        sum = op_add(g, sum, times_weights(g, node, state[HIDDEN], R + i, NULL));
        gates[i] = i == CELL_GATE ? activated(g, node, sum) : op_unary(g, S_SIGMOID, sum);
    }
    Node *kept = op_mul(g, gates[FORGET_GATE], state[CELL]);
    Node *cell = op_add(g, kept, op_mul(g, gates[INPUT_GATE], gates[CELL_GATE]));
    float clip = flat_float(node->options, CELL_CLIP);
    state[CELL] = clip > 0 ? clamp_output(g, node, cell, -clip, clip) : cell;
    state[HIDDEN] = op_mul(g, gates[OUTPUT_GATE], activated(g, node, state[CELL]));
    state[RESULTS] = op_scatter(g, state[RESULTS], steps->index, state[HIDDEN], 0, S_NONE);
}

static void import_lstm(Graph *g, const TfliteNode *node)
{
    if (!is_plain(g, node))
        return;
    int time = !option_byte(node, TIME_MAJOR);
    Node *x = op_move_axis(g, node->in[X], time, 0);
    Node *from_x[GATES];
    for (int i = 0; i < GATES; i++)
        from_x[i] = times_weights(g, node, x, W + i, node->in[BIASES + i]);

    Node *initial[CARRIED];
    initial[HIDDEN] = initial[CELL] = op_splat(g, F32, INTS(fixed_dim(x, 1), fixed_dim(from_x[0], 2)), 0);
    initial[RESULTS] = op_splat(g, F32, fixed_shape(from_x[0]), 0);
    CountedLoop steps = counted_loop_open(g, op_number(g, I64, (double)fixed_dim(x, 0)), false, initial, CARRIED);
    take_step(&steps, node, from_x);
    counted_loop_close(&steps);
    node->out[0] = op_move_axis(g, steps.state[RESULTS], 0, time);
    node->source->macs = sat_mul(fixed_count(node->out[0]), GATES * (fixed_dim(x, 2) + fixed_dim(node->out[0], 2)));
}

const TfliteOp tflite_recurrent_ops[] = {
    {.name = "UNIDIRECTIONAL_SEQUENCE_LSTM",
     .options = 71,
     .inputs = {1, MOST},
     .states = 3U << STATES,
     .import = import_lstm,
     .limit = "float activations; every run starts from a state of zeros"},
    {0},
};
