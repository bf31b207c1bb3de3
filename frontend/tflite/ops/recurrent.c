/* The fused recurrent layers. Each is one product of all the inputs with W, and then a loop over time.
 *
 *     RNN:   y[t] = h = activation(x[t] * W + bias + h * R)
 *
 *     LSTM:  i, f, c, o = x[t] * W + bias + h * R
 *            cell = clip(sigmoid(f) * cell + sigmoid(i) * activation(c))
 *            y[t] = h = sigmoid(o) * activation(cell)
 *
 * A float LSTM may also couple i to 1 - f, let its gates see the cell (peepholes), normalise them, and project h. */
#include <math.h>

#include "frontend/formulas.h"
#include "frontend/tflite/variables.h"
#include "ir/graph/counted_loop.h"
#include "ir/quant/fixed_functions.h"
#include "ir/quant/integer_ops.h"

enum { X }; /* the first input of them all */
enum { HIDDEN, CELL, RESULTS, CARRIED };
enum { INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE, GATES };

/* An LSTM's weights, in the order of its inputs. There is a W, an R and a bias for each gate, and no peephole for c. */
enum { W, R = W + GATES, PEEPHOLES = R + GATES, BIASES = PEEPHOLES + 3, PROJECTION = BIASES + GATES, PROJECTION_BIAS };
enum { LSTM_WEIGHTS = PROJECTION_BIAS + 1, LSTM_STATES = 1 + LSTM_WEIGHTS, LSTM_NORMS = LSTM_STATES + 2 };
enum { LSTM_ACTIVATION, CELL_CLIP, PROJECTION_CLIP }; /* its first options */
enum { RNN_W, RNN_R, RNN_BIAS, RNN_STATE, RNN_INPUTS };

/* One direction of a layer. */
typedef struct Cell {
    const TfliteNode *node;
    int weights, states, norms; /* the first inputs of each kind; no norms if 0 */
    int activation;             /* the option */
    bool backward;
    Node *from_x[GATES]; /* x * W + bias, as [time, batch, units] */
} Cell;

typedef void (*Step)(Graph *g, const Cell *cell, Node *const from_x[GATES], Node **state);

Node *recurrent_activation(Graph *g, const TfliteNode *node, int field, Node *x)
{
    enum { TANH = 4 };
    return option_byte(node, field) == TANH ? op_unary(g, S_TANH, x) : fused_activation(g, node, field, x);
}

static Node *weight(const Cell *cell, int which)
{
    return cell->node->in[cell->weights + which];
}

static Node *times_weights(Graph *g, const Cell *cell, Node *x, int which, Node *bias)
{
    return op_matmul(g, x, op_transpose(g, real_weights(g, cell->node, cell->weights + which), INTS(1, 0)), bias);
}

/* Runs the steps from the cell's variables, and leaves their last values there. Gives h for each time. */
static Node *run_steps(Graph *g, const Cell *cell, Step step, int states, int64_t width)
{
    Shape shape = shape_of(cell->from_x[CELL_GATE]);
    Node *initial[CARRIED] = {read_state(g, cell->node, cell->states + HIDDEN, SHAPE(shape.at[1], width))};
    if (states > CELL)
        initial[CELL] = read_state(g, cell->node, cell->states + CELL, SHAPE(shape.at[1], shape.at[2]));
    initial[RESULTS] = op_splat(g, initial[HIDDEN]->type.elem, SHAPE(shape.at[0], shape.at[1], width), 0);
    CountedLoop loop = counted_loop_open(g, op_dim(g, shape.at[0]), cell->backward, initial, CARRIED);
    Node *from_x[GATES] = {0};
    for (int i = 0; i < GATES; i++)
        from_x[i] = cell->from_x[i] ? op_gather(loop.body, cell->from_x[i], loop.index, 0) : NULL;
    step(loop.body, cell, from_x, loop.state);
    loop.state[RESULTS] = op_scatter(loop.body, loop.state[RESULTS], loop.index, loop.state[HIDDEN], 0, S_NONE);
    counted_loop_close(&loop);
    for (int i = 0; i < states; i++)
        write_state(g, cell->node, cell->states + i, loop.state[i]);
    return loop.state[RESULTS];
}

/* Each matrix among a layer's weights is used once for each row of x. */
static void count_macs(const Cell *cell, const Node *x, int weights)
{
    int64_t *macs = &cell->node->source->macs;
    *macs = cell->backward ? *macs : 0;
    for (int i = 0; i < weights; i++)
        if (weight(cell, i) && weight(cell, i)->type.rank == 2)
            *macs = sat_add(*macs, sat_mul(fixed_count(weight(cell, i)), dim_max(shape_product(shape_of(x), 0, 2))));
}

static void step_rnn(Graph *g, const Cell *cell, Node *const from_x[GATES], Node **state)
{
    Node *sum = op_add(g, from_x[CELL_GATE], times_weights(g, cell, state[HIDDEN], RNN_R, NULL));
    state[HIDDEN] = recurrent_activation(g, cell->node, cell->activation, sum);
}

static Node *run_rnn(Graph *g, Cell cell, Node *x)
{
    cell.from_x[CELL_GATE] = times_weights(g, &cell, x, RNN_W, weight(&cell, RNN_BIAS));
    count_macs(&cell, x, RNN_STATE);
    return run_steps(g, &cell, step_rnn, 1, fixed_dim(weight(&cell, RNN_W), 0));
}

static Node *gate_norm(const Cell *cell, int gate)
{
    return cell->norms ? cell->node->in[cell->norms + gate] : NULL;
}

/* What goes into a gate's activation. A gate that is normalised gets its bias afterwards. */
static Node *gate_sum(Graph *g, const Cell *cell, int gate, Node *from_x, Node **state)
{
    Node *sum = op_add(g, from_x, times_weights(g, cell, state[HIDDEN], R + gate, NULL));
    int peephole = PEEPHOLES + (gate == OUTPUT_GATE ? 2 : gate);
    if (gate != CELL_GATE && weight(cell, peephole))
        sum = op_add(g, sum, op_mul(g, state[CELL], real_weights(g, cell->node, cell->weights + peephole)));
    if (!gate_norm(cell, gate))
        return sum;
    return op_add(g, op_mul(g, op_normalize(g, sum, true, 1e-8), gate_norm(cell, gate)), weight(cell, BIASES + gate));
}

static Node *clipped(Graph *g, const Cell *cell, int field, Node *x)
{
    float clip = flat_float(cell->node->options, field);
    return clip > 0 ? clamped(g, x, -clip, clip) : x;
}

static void step_lstm(Graph *g, const Cell *cell, Node *const from_x[GATES], Node **state)
{
    Node *forget = op_unary(g, S_SIGMOID, gate_sum(g, cell, FORGET_GATE, from_x[FORGET_GATE], state));
    Node *input = from_x[INPUT_GATE] ? op_unary(g, S_SIGMOID, gate_sum(g, cell, INPUT_GATE, from_x[INPUT_GATE], state))
                                     : op_sub(g, scalar_like(g, forget, 1), forget);
    Node *candidate = gate_sum(g, cell, CELL_GATE, from_x[CELL_GATE], state);
    candidate = recurrent_activation(g, cell->node, LSTM_ACTIVATION, candidate);
    Node *added = op_mul(g, input, candidate);
    state[CELL] = clipped(g, cell, CELL_CLIP, op_add(g, op_mul(g, forget, state[CELL]), added));
    Node *output = op_unary(g, S_SIGMOID, gate_sum(g, cell, OUTPUT_GATE, from_x[OUTPUT_GATE], state));
    Node *h = op_mul(g, output, recurrent_activation(g, cell->node, LSTM_ACTIVATION, state[CELL]));
    if (weight(cell, PROJECTION))
        h = clipped(g, cell, PROJECTION_CLIP, times_weights(g, cell, h, PROJECTION, weight(cell, PROJECTION_BIAS)));
    state[HIDDEN] = h;
}

/* The int8 LSTM, in the arithmetic of TensorFlow Lite Micro. The cell is int16 with a power of two as its scale. A
 * gate's sum is Q3.12, and its activation Q0.15. */
enum { SUM_BITS = 12, GATE_BITS = 15 };

static Quantization input_quantization(Graph *g, const Cell *cell, int input)
{
    return quantization_of(g, cell->node->inputs.at[input]);
}

static Node *within_int16(Graph *g, Node *x)
{
    return clamped(g, x, INT16_MIN, INT16_MAX);
}

/* x, which is quantised as that input is, times one of the weights, as I16 in Q3.12. */
static Node *fixed_product(Graph *g, const Cell *cell, Node *x, int input, int which, Node *bias)
{
    Node *weights = op_transpose(g, weight(cell, which), INTS(1, 0));
    Node *sum = op_integer_matmul(g, x, zero_point_of(g, cell->node->inputs.at[input]), weights, NULL, bias);
    float scale = input_quantization(g, cell, input).scale * input_quantization(g, cell, cell->weights + which).scale;
    Node *ratio = op_number(g, F64, ldexp(scale, SUM_BITS));
    return op_requantize(g, sum, ratio, op_number(g, I16, 0), ROUND_FIXED_TWICE);
}

/* From steps of 2^exponent to those that the fixed-point sigmoid and tanh take. */
static Node *as_sigmoid_steps(Graph *g, Node *x, int exponent)
{
    int left = SUM_BITS + exponent;
    x = op_mul(g, x, op_number(g, I32, ldexp(SIGMOID_STEPS >> SUM_BITS, (int)max_i64(left, 0))));
    return left < 0 ? op_rounding_shift(g, x, op_number(g, I32, -left)) : x;
}

static void step_fixed_lstm(Graph *g, const Cell *cell, Node *const from_x[GATES], Node **state)
{
    Node *gates[GATES];
    for (int i = 0; i < GATES; i++) {
        Node *from_h = fixed_product(g, cell, state[HIDDEN], cell->states + HIDDEN, R + i, NULL);
        Node *sum = within_int16(g, op_add(g, op_cast(g, from_x[i], I32), op_cast(g, from_h, I32)));
        sum = as_sigmoid_steps(g, sum, -SUM_BITS);
        gates[i] = i == CELL_GATE ? op_fixed_tanh(g, sum) : op_fixed_sigmoid(g, sum);
    }
    double scale = input_quantization(g, cell, cell->states + CELL).scale;
    double gate_scale = ldexp(1, -GATE_BITS);
    Node *kept = rescaled(g, op_mul(g, gates[FORGET_GATE], op_cast(g, state[CELL], I32)), gate_scale);
    Node *added = rescaled(g, op_mul(g, gates[INPUT_GATE], gates[CELL_GATE]), gate_scale * gate_scale / scale);
    Node *c = within_int16(g, op_add(g, kept, within_int16(g, added)));
    double clip = trunc(fmin(flat_float(cell->node->options, CELL_CLIP) / scale, INT16_MAX));
    c = flat_float(cell->node->options, CELL_CLIP) > 0 ? clamped(g, c, -clip, clip) : c;
    state[CELL] = op_cast(g, c, I16);

    const TfliteTensor *hidden = cell->node->inputs.at[cell->states + HIDDEN];
    Node *h = op_mul(g, gates[OUTPUT_GATE], op_fixed_tanh(g, as_sigmoid_steps(g, c, (int)lround(log2(scale)))));
    Node *ratio = op_number(g, F64, gate_scale * gate_scale / quantization_of(g, hidden).scale);
    state[HIDDEN] = op_requantize(g, h, ratio, zero_point_of(g, hidden), ROUND_FIXED_TWICE);
}

static bool suits_fixed_lstm(Graph *g, const Cell *cell)
{
    enum { TANH = 4 };
    TfliteTensor *const *states = cell->node->inputs.at + cell->states;
    if (cell->node->in[X]->type.elem != I8 || states[HIDDEN]->type.elem != I8 || states[CELL]->type.elem != I16) {
        fail(g->err, "a quantised LSTM must have int8 activations and an int16 cell");
        return fail_note(g->err, "convert the model with int8 or float activations");
    }
    bool is_plain = weight(cell, W + INPUT_GATE) && option_byte(cell->node, LSTM_ACTIVATION) == TANH;
    for (int i = PEEPHOLES; i < LSTM_WEIGHTS; i++)
        is_plain &= !weight(cell, i) || (i >= BIASES && i < PROJECTION);
    for (int i = 0; i < GATES; i++)
        is_plain &= !gate_norm(cell, i);
    if (!is_plain) {
        fail(g->err, "an int8 LSTM must use tanh, and have no coupled gates, peepholes, projection or normalisation");
        return fail_note(g->err, "convert the model with float activations");
    }
    double exponent = log2((double)quantization_of(g, states[CELL]).scale);
    return (fabs(exponent - round(exponent)) < 1e-3 && exponent >= -30 && exponent <= 0) ||
           fail(g->err, "the scale of its cell, %g, is not a power of two up to 1", exp2(exponent));
}

/* Without the input gate's weights, that gate is coupled to the forget gate. */
static bool has_lstm_operands(Graph *g, const Cell *cell)
{
    for (int gate = weight(cell, W + INPUT_GATE) ? INPUT_GATE : FORGET_GATE; gate < GATES; gate++)
        if (!weight(cell, W + gate) || !weight(cell, R + gate) || !weight(cell, BIASES + gate))
            return fail(g->err, "the weights or the bias of its gate %d are missing", gate);
    return true;
}

static Node *run_lstm(Graph *g, Cell cell, Node *x)
{
    bool is_fixed = is_quantized(cell.node->inputs.at[X]);
    if (!has_lstm_operands(g, &cell) || (is_fixed && !suits_fixed_lstm(g, &cell)))
        return graph_placeholder(g);
    for (int i = weight(&cell, W + INPUT_GATE) ? INPUT_GATE : FORGET_GATE; i < GATES; i++) {
        Node *bias = gate_norm(&cell, i) ? NULL : weight(&cell, BIASES + i);
        cell.from_x[i] =
            is_fixed ? fixed_product(g, &cell, x, X, W + i, bias) : times_weights(g, &cell, x, W + i, bias);
    }
    count_macs(&cell, x, LSTM_WEIGHTS);
    return run_steps(g, &cell, is_fixed ? step_fixed_lstm : step_lstm, 2, fixed_dim(weight(&cell, R + OUTPUT_GATE), 1));
}

/* Swaps between the layout of a sequence in the file and [time, batch, features]. */
static Node *swap_layout(Graph *g, Node *x, bool time_major)
{
    if (require_rank(g, x, 3) && !type_max_count(&x->type))
        fail(g->err, "its input is empty");
    return op_move_axis(g, x, !time_major, 0);
}

static Node *as_one_step(Graph *g, Node *x)
{
    return swap_layout(g, insert_axis(g, x, 0), true);
}

static void import_rnn(Graph *g, const TfliteNode *node)
{
    Cell cell = {node, .weights = 1, .states = 1 + RNN_STATE, .activation = 0};
    node->out[0] = remove_axis(g, run_rnn(g, cell, as_one_step(g, node->in[X])), 0);
}

enum { RNN_TIME_MAJOR, RNN_ACTIVATION, RNN_MERGE }; /* the options of an RNN over a sequence */

static void import_sequence_rnn(Graph *g, const TfliteNode *node)
{
    bool time_major = option_byte(node, RNN_TIME_MAJOR);
    Cell cell = {node, .weights = 1, .states = 1 + RNN_STATE, .activation = RNN_ACTIVATION};
    node->out[0] = swap_layout(g, run_rnn(g, cell, swap_layout(g, node->in[X], time_major)), time_major);
}

static void import_lstm(Graph *g, const TfliteNode *node)
{
    Cell cell = {node, .weights = 1, .states = LSTM_STATES, .norms = LSTM_NORMS};
    node->out[0] = remove_axis(g, run_lstm(g, cell, as_one_step(g, node->in[X])), 0);
}

static void import_sequence_lstm(Graph *g, const TfliteNode *node)
{
    enum { TIME_MAJOR = 3, DIAGONAL = 5 };
    if (option_byte(node, DIAGONAL))
        fail(g->err, "the option diagonal_recurrent_tensors is not supported");
    bool time_major = option_byte(node, TIME_MAJOR);
    Cell cell = {node, .weights = 1, .states = LSTM_STATES, .norms = LSTM_NORMS};
    node->out[0] = swap_layout(g, run_lstm(g, cell, swap_layout(g, node->in[X], time_major)), time_major);
}

/* The inputs from `auxiliary` on are a second sequence and its weights, by which stacked layers are cross-linked. */
static void run_both_ways(Graph *g, const TfliteNode *node, Node *(*run)(Graph *, Cell, Node *), const Cell cells[2],
                          int auxiliary, bool time_major, bool merges)
{
    for (int i = auxiliary; i < node->inputs.len; i++)
        if (node->in[i] && fixed_count(node->in[i]))
            fail(g->err, "an auxiliary input is not supported");
    if (!require_outputs(g, node, merges ? 1 : 2))
        return;
    Node *x = swap_layout(g, node->in[X], time_major);
    Node *results[2];
    for (int i = 0; i < 2; i++)
        results[i] = swap_layout(g, run(g, cells[i], x), time_major);
    node->out[0] = merges ? op_concat(g, results, 2, 2) : results[0];
    if (!merges)
        node->out[1] = results[1];
}

enum { TWO_RNNS = 1 + 2 * RNN_INPUTS, TWO_LSTM_STATES = 1 + 2 * LSTM_WEIGHTS, TWO_LSTMS = TWO_LSTM_STATES + 4 };

static void import_two_way_rnn(Graph *g, const TfliteNode *node)
{
    Cell cells[2];
    for (int i = 0, first = 1; i < 2; i++, first += RNN_INPUTS)
        cells[i] = (Cell){node, first, first + RNN_STATE, .activation = RNN_ACTIVATION, .backward = i};
    run_both_ways(g, node, run_rnn, cells, TWO_RNNS, option_byte(node, RNN_TIME_MAJOR), option_byte(node, RNN_MERGE));
}

static void import_two_way_lstm(Graph *g, const TfliteNode *node)
{
    enum { MERGE = 3, TIME_MAJOR };
    Cell cells[2];
    for (int i = 0; i < 2; i++)
        cells[i] = (Cell){node, 1 + i * LSTM_WEIGHTS, TWO_LSTM_STATES + 2 * i, .backward = i};
    run_both_ways(g, node, run_lstm, cells, TWO_LSTMS, flat_int(node->options, TIME_MAJOR, 1, 1),
                  option_byte(node, MERGE));
}

#define ONE_RNN .inputs = {1 + RNN_INPUTS, 1 + RNN_INPUTS}, .states = 1U << (1 + RNN_STATE)
#define LSTM_WEIGHT_BITS(count) (((UINT64_C(1) << (count) * LSTM_WEIGHTS) - 1) << 1)
#define ONE_LSTM(function)                                                                                             \
    .inputs = {LSTM_NORMS, LSTM_NORMS + GATES}, .optional = LSTM_WEIGHT_BITS(1), .states = 3U << LSTM_STATES,          \
    .import = (function), .arithmetic = FIXED_POINT, .import_fixed = (function)

const TfliteOp tflite_recurrent_ops[] = {
    {.name = "RNN", .options = 7, ONE_RNN, .import = import_rnn},
    {.name = "UNIDIRECTIONAL_SEQUENCE_RNN", .options = 31, ONE_RNN, .import = import_sequence_rnn},
    {.name = "BIDIRECTIONAL_SEQUENCE_RNN",
     .options = 70,
     .inputs = {TWO_RNNS, TWO_RNNS + 3},
     .splits = true,
     .states = 1U << RNN_INPUTS | 1U << 2 * RNN_INPUTS,
     .import = import_two_way_rnn,
     .limit = "no auxiliary input"},
    {.name = "LSTM", .options = 14, ONE_LSTM(import_lstm), .limit = "the full kernel, not the basic one"},
    {.name = "UNIDIRECTIONAL_SEQUENCE_LSTM",
     .options = 71,
     ONE_LSTM(import_sequence_lstm),
     .limit = "float or int8 activations"},
    {.name = "BIDIRECTIONAL_SEQUENCE_LSTM",
     .options = 69,
     .inputs = {TWO_LSTMS, TWO_LSTMS + 1 + 2 * GATES},
     .splits = true,
     .optional = LSTM_WEIGHT_BITS(2),
     .states = UINT64_C(15) << TWO_LSTM_STATES,
     .import = import_two_way_lstm,
     .limit = "no auxiliary input"},
    {0},
};
