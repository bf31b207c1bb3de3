/* RNN, GRU and LSTM. Each direction is one product of all the inputs with W, and then a loop over time:
 *
 *     projected = x * W' + bias
 *     for t in time: state = cell(projected[t], state); y[t] = state.h */
#include "frontend/onnx/ops/helpers.h"

#include <strings.h>

enum { IN_X, IN_W, IN_R, IN_B, IN_LENGTHS, IN_H, IN_C, IN_PEEPHOLES };
enum { IN_W_SCALE = 8, IN_R_SCALE = 10 };        /* of DynamicQuantizeLSTM, each before a zero point */
enum { STATE_Y, STATE_H, STATE_C, STATE_COUNT }; /* what the loop carries, in the order of the outputs */
enum { RNN, GRU, LSTM };
enum { FORWARD, REVERSE, BIDIRECTIONAL };
enum { MAX_ACTIVATIONS = 3 };

typedef struct Activation {
    enum {
        SIGMOID,
        TANH,
        RELU,
        SOFTSIGN,
        SOFTPLUS,
        LEAKY_RELU,
        THRESHOLDED_RELU,
        ELU,
        AFFINE,
        SCALED_TANH,
        HARD_SIGMOID
    } kind;
    double alpha, beta;
} Activation;

static const struct {
    const char *name;
    int parameters;
    double alpha, beta;
} activations[] = {
    [SIGMOID] = {"Sigmoid", 0, 0, 0},
    [TANH] = {"Tanh", 0, 0, 0},
    [RELU] = {"Relu", 0, 0, 0},
    [SOFTSIGN] = {"Softsign", 0, 0, 0},
    [SOFTPLUS] = {"Softplus", 0, 0, 0},
    [LEAKY_RELU] = {"LeakyRelu", 1, 0.01, 0},
    [THRESHOLDED_RELU] = {"ThresholdedRelu", 1, 1, 0},
    [ELU] = {"Elu", 1, 1, 0},
    [AFFINE] = {"Affine", 2, 1, 0},
    [SCALED_TANH] = {"ScaledTanh", 2, 1, 1},
    [HARD_SIGMOID] = {"HardSigmoid", 2, 0.2, 0.5},
};

/* One direction of a layer. */
typedef struct Cell {
    const OnnxNode *node;
    int64_t hidden;
    Activation f[MAX_ACTIVATIONS];
    Quantized recurrence; /* R', [hidden, gates * hidden]. Without a scale, it is floats */
    Node *late_bias;      /* the part of B that cannot be added before the loop, or NULL */
    Node *peepholes;      /* or NULL */
} Cell;

static Node *activate(Graph *g, const Activation *f, Node *x)
{
    switch (f->kind) {
    case SIGMOID: return op_unary(g, S_SIGMOID, x);
    case TANH: return op_unary(g, S_TANH, x);
    case RELU: return op_max(g, x, scalar_like(g, x, 0));
    case SOFTSIGN: return softsign(g, x);
    case SOFTPLUS: return op_unary(g, S_SOFTPLUS, x);
    case LEAKY_RELU: return leaky_relu(g, x, f->alpha);
    case THRESHOLDED_RELU: return thresholded_relu(g, x, f->alpha);
    case ELU: return elu(g, x, f->alpha);
    case AFFINE: return shifted(g, scaled(g, x, f->alpha), f->beta);
    case SCALED_TANH: return scaled(g, op_unary(g, S_TANH, scaled(g, x, f->beta)), f->alpha);
    default: return hard_sigmoid(g, x, f->alpha, f->beta);
    }
}

/* Activation `which` of the cell, on its clipped input. */
static Node *gate(Graph *g, const Cell *cell, int which, Node *x)
{
    if (find_attr(cell->node, "clip")) {
        double clip = attr_float(cell->node, "clip", 0);
        x = clamped(g, x, -clip, clip);
    }
    return activate(g, &cell->f[which], x);
}

/* The columns of `count` gates, from the first on. */
static Node *columns(Graph *g, const Cell *cell, Node *x, int first, int count)
{
    return part_of(g, x, x->type.rank - 1, first * cell->hidden, count * cell->hidden);
}

/* For quantised weights, x is quantised too, by its range at this step. The bias may be NULL. */
static Node *multiply(Graph *g, const Cell *cell, Node *x, Quantized weights, Node *bias)
{
    if (!weights.scale)
        return op_matmul(g, x, weights.values, bias);
    Importer within = *cell->node->im;
    within.graph = g;
    Node *y = multiply_quantized(&within, quantize_by_range(g, x), weights);
    return bias ? op_add(g, y, bias) : y;
}

static void step_rnn(Graph *g, const Cell *cell, Node *x, Node **state)
{
    state[STATE_H] = gate(g, cell, 0, op_add(g, multiply(g, cell, state[STATE_H], cell->recurrence, NULL), x));
}

/* The gates are update, reset and hidden. */
static void step_gru(Graph *g, const Cell *cell, Node *x, Node **state)
{
    Node *h = state[STATE_H];
    bool reset_last = attr_int(cell->node, "linear_before_reset", 0);
    Node *product = op_matmul(g, h, columns(g->parent, cell, cell->recurrence.values, 0, reset_last ? 3 : 2), NULL);
    Node *gates[2];
    for (int i = 0; i < 2; i++)
        gates[i] = gate(g, cell, 0, op_add(g, columns(g, cell, product, i, 1), columns(g, cell, x, i, 1)));

    Node *recalled = NULL;
    if (reset_last) {
        recalled = columns(g, cell, product, 2, 1);
        recalled = op_mul(g, gates[1], cell->late_bias ? op_add(g, recalled, cell->late_bias) : recalled);
    } else {
        recalled = op_matmul(g, op_mul(g, gates[1], h), columns(g->parent, cell, cell->recurrence.values, 2, 1), NULL);
    }
    Node *candidate = gate(g, cell, 1, op_add(g, recalled, columns(g, cell, x, 2, 1)));
    state[STATE_H] = op_add(g, candidate, op_mul(g, gates[0], op_sub(g, h, candidate)));
}

static Node *lstm_gate(Graph *g, const Cell *cell, Node *sums, int which, Node *c)
{
    Node *x = columns(g, cell, sums, which, 1);
    if (cell->peepholes)
        x = op_add(g, x, op_mul(g, c, columns(g->parent, cell, cell->peepholes, which, 1)));
    return gate(g, cell, 0, x);
}

static void step_lstm(Graph *g, const Cell *cell, Node *x, Node **state)
{
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    Node *c = state[STATE_C];
    Node *sums = op_add(g, multiply(g, cell, state[STATE_H], cell->recurrence, NULL), x);
    Node *input = lstm_gate(g, cell, sums, INPUT, c);
    Node *forget = attr_int(cell->node, "input_forget", 0) ? op_sub(g, scalar_like(g, x, 1), input)
                                                           : lstm_gate(g, cell, sums, FORGET, c);
    Node *added = op_mul(g, input, gate(g, cell, 1, columns(g, cell, sums, CANDIDATE, 1)));
    c = op_add(g, op_mul(g, forget, c), added);
    Node *output = lstm_gate(g, cell, sums, OUTPUT, c);
    state[STATE_H] = op_mul(g, output, activate(g, &cell->f[2], c));
    state[STATE_C] = c;
}

static const struct {
    int gates, activations;
    int defaults[MAX_ACTIVATIONS];
    void (*step)(Graph *g, const Cell *cell, Node *x, Node **state);
} kinds[] = {
    [RNN] = {1, 1, {TANH}, step_rnn},
    [GRU] = {3, 2, {SIGMOID, TANH}, step_gru},
    [LSTM] = {4, 3, {SIGMOID, TANH, TANH}, step_lstm},
};

static int activation_named(Importer *im, const char *name)
{
    for (int kind = 0; kind < COUNT_OF(activations); kind++)
        if (strcasecmp(name, activations[kind].name) == 0)
            return kind;
    fail(im->err, "the activation '%s' is not supported", name);
    return TANH;
}

/* Each activation that takes an alpha or a beta uses up the next one of the list. */
static double next_parameter(const Onnx__AttributeProto *list, size_t *used, double otherwise)
{
    return list && *used < list->n_floats ? list->floats[(*used)++] : otherwise;
}

static bool read_activations(Importer *im, const OnnxNode *node, Cell *cells, int directions)
{
    int each = kinds[node->op->variant].activations;
    const Onnx__AttributeProto *names = find_attr(node, "activations");
    if (names && names->n_strings < (size_t)each * (size_t)directions)
        return fail(im->err, "activations has %zu names where %d are needed", names->n_strings, each * directions);
    size_t alphas = 0;
    size_t betas = 0;
    for (int i = 0; i < each * directions; i++) {
        int kind = names ? activation_named(im, decode_name(im->decoder, names->strings[i]))
                         : kinds[node->op->variant].defaults[i % each];
        Activation *f = &cells[i / each].f[i % each];
        f->kind = kind;
        if (activations[kind].parameters > 0)
            f->alpha = next_parameter(find_attr(node, "activation_alpha"), &alphas, activations[kind].alpha);
        if (activations[kind].parameters > 1)
            f->beta = next_parameter(find_attr(node, "activation_beta"), &betas, activations[kind].beta);
    }
    return !im->err->failed;
}

/* One direction's share of an operand, without that axis. NULL stays NULL. */
static Node *share_of(Graph *g, Node *x, int axis, int direction)
{
    return x ? remove_axis(g, part_of(g, x, axis, direction, 1), axis) : NULL;
}

static bool is_quantized(const OnnxNode *node)
{
    return node->op->inputs.most > IN_W_SCALE;
}

/* One direction's W or R, with a column for each gate's unit. The quantised operator stores them that way. */
static Quantized weights_of(Graph *g, const OnnxNode *node, int input, int scale, int direction)
{
    Node *weights = share_of(g, node->in[input], 0, direction);
    if (!is_quantized(node))
        return (Quantized){op_transpose(g, weights, INTS(1, 0))};
    return (Quantized){weights, share_of(g, node->in[scale], 0, direction),
                       share_of(g, node->in[scale + 1], 0, direction)};
}

/* Fills in the cell's weights, and returns x * W' + bias as [time, batch, gates * hidden]. */
static Node *project_inputs(Graph *g, Cell *cell, Node *x, int direction)
{
    const OnnxNode *node = cell->node;
    int gates = kinds[node->op->variant].gates;
    cell->recurrence = weights_of(g, node, IN_R, IN_R_SCALE, direction);
    cell->peepholes = node->op->variant == LSTM ? share_of(g, node->in[IN_PEEPHOLES], 0, direction) : NULL;
    Node *bias = share_of(g, node->in[IN_B], 0, direction);
    if (bias) {
        Node *recurrent = columns(g, cell, bias, gates, gates);
        if (node->op->variant == GRU && attr_int(node, "linear_before_reset", 0)) {
            cell->late_bias = columns(g, cell, recurrent, 2, 1);
            recurrent = zero_padded(g, columns(g, cell, recurrent, 0, 2), 0, 0, cell->hidden);
        }
        bias = op_add(g, columns(g, cell, bias, 0, gates), recurrent);
    }
    Node *rows = op_reshape(g, x, SHAPE(dim_mul(dim_of(x, 0), dim_of(x, 1)), dim_of(x, 2)));
    Node *product = multiply(g, cell, rows, weights_of(g, node, IN_W, IN_W_SCALE, direction), bias);
    return op_reshape(g, product, SHAPE(dim_of(x, 0), dim_of(x, 1), gates * cell->hidden));
}

/* A sequence that is shorter than the others keeps its state past its end, and gives zeros there. An empty one
 * ends with a state of zeros. */
static CountedLoop run_direction(Graph *g, const Cell *cell, Node *projected, Node *const *initial, bool backward)
{
    Node *lengths = cell->node->in[IN_LENGTHS];
    lengths = lengths ? along_axis(g, op_cast(g, lengths, I64), 0, 2) : NULL;
    CountedLoop steps = counted_loop_open(g, op_dim(g, dim_of(projected, 0)), backward, initial, STATE_COUNT);
    Graph *body = steps.body;
    Node *next[STATE_COUNT] = {NULL, steps.state[STATE_H], steps.state[STATE_C]};
    kinds[cell->node->op->variant].step(body, cell, op_gather(body, projected, steps.index, 0), next);

    Node *running = lengths ? op_binary(body, S_LT, steps.index, lengths) : NULL;
    for (int i = STATE_H; i <= STATE_C && next[i]; i++)
        steps.state[i] = running ? op_select(body, running, next[i], steps.state[i]) : next[i];
    if (steps.state[STATE_Y]) {
        Node *y = running ? op_select(body, running, next[STATE_H], scalar_like(body, projected, 0)) : next[STATE_H];
        steps.state[STATE_Y] = op_scatter(body, steps.state[STATE_Y], steps.index, y, 0, S_NONE);
    }
    counted_loop_close(&steps);
    for (int i = STATE_H; lengths && i <= STATE_C && steps.state[i]; i++) {
        Node *is_empty = op_binary(g, S_LE, lengths, op_number(g, I64, 0));
        steps.state[i] = op_select(g, is_empty, scalar_like(g, projected, 0), steps.state[i]);
    }
    return steps;
}

/* x is [time, batch, features]. */
static bool check_operands(Importer *im, const OnnxNode *node, const Node *x, int directions, int64_t hidden)
{
    if (!expect_range(im, hidden, "hidden_size", 1, MAX_WINDOW))
        return false;
    int64_t width = kinds[node->op->variant].gates * hidden;
    Dim batch = dim_of(x, 1);
    Shape state = attr_int(node, "layout", 0) ? SHAPE(batch, directions, hidden) : SHAPE(directions, batch, hidden);
    Ints order = is_quantized(node) ? INTS(0, 2, 1) : INTS(0, 1, 2);
    expect_shape(im, node->in[IN_W], "W", shape_permute(SHAPE(directions, width, dim_of(x, 2)), order));
    expect_shape(im, node->in[IN_R], "R", ints_permute(INTS(directions, width, hidden), order));
    if (is_quantized(node) && (!node->in[IN_W_SCALE] || !node->in[IN_R_SCALE]))
        return fail(im->err, "W and R must have scales");
    for (int i = IN_W_SCALE; is_quantized(node) && i < node->inputs; i++)
        expect_rank(im, node->in[i], "a scale or a zero point", 1, 2);
    expect_shape(im, node->in[IN_B], "B", INTS(directions, 2 * width));
    expect_shape(im, node->in[IN_LENGTHS], "sequence_lens", SHAPE(batch));
    expect_shape(im, node->in[IN_H], "initial_h", state);
    if (node->op->variant == LSTM) {
        expect_shape(im, node->in[IN_C], "initial_c", state);
        expect_shape(im, node->in[IN_PEEPHOLES], "P", INTS(directions, 3 * hidden));
    }
    return expect_integers(im, node->in[IN_LENGTHS], "sequence_lens");
}

/* Joins the directions of one output: [batch, hidden] each, with time in front for Y. */
static Node *join_directions(Graph *g, const CountedLoop *runs, int directions, int output, bool batch_first)
{
    int axis = output == STATE_Y;
    Node *parts[2];
    for (int i = 0; i < directions; i++)
        parts[i] = insert_axis(g, runs[i].state[output], axis);
    Node *joined = op_concat(g, parts, directions, axis);
    return batch_first ? op_move_axis(g, joined, axis + 1, 0) : joined;
}

static bool import_recurrent(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    bool batch_first = attr_int(node, "layout", 0);
    int order = attr_choice(node, "direction", "forward reverse bidirectional");
    int directions = order == BIDIRECTIONAL ? 2 : 1;
    int64_t hidden = find_attr(node, "hidden_size") ? attr_int(node, "hidden_size", 0) : fixed_dim(node->in[IN_R], 2);
    Cell cells[] = {{.node = node, .hidden = hidden}, {.node = node, .hidden = hidden}};
    if (!expect_rank(im, node->in[IN_X], "X", 3, 3) || !read_activations(im, node, cells, directions))
        return false;
    Node *x = op_move_axis(g, node->in[IN_X], batch_first, 0);
    if (!check_operands(im, node, x, directions, hidden))
        return false;

    int last = node->op->variant == LSTM ? STATE_C : STATE_H;
    CountedLoop runs[2];
    for (int d = 0; d < directions; d++) {
        Node *initial[STATE_COUNT] = {0};
        if (node->proto->output[0].len)
            initial[STATE_Y] = op_splat(g, x->type.elem, SHAPE(dim_of(x, 0), dim_of(x, 1), hidden), 0);
        for (int i = STATE_H; i <= last; i++) {
            Node *given = share_of(g, node->in[IN_H + i - STATE_H], batch_first, d);
            initial[i] = given ? given : op_splat(g, x->type.elem, SHAPE(dim_of(x, 1), hidden), 0);
        }
        runs[d] = run_direction(g, &cells[d], project_inputs(g, &cells[d], x, d), initial, order == REVERSE || d == 1);
    }
    for (int i = 0; i <= last; i++)
        if (runs[0].state[i])
            node->out[i] = join_directions(g, runs, directions, i, batch_first);
    return true;
}

const OnnxOp recurrent_ops[] = {
    {.name = "RNN",
     .since = 1,
     .inputs = {3, 6},
     .outputs = 2,
     .types = TYPES_FLOAT,
     .import = import_recurrent,
     .variant = RNN},
    {.name = "GRU",
     .since = 1,
     .inputs = {3, 6},
     .outputs = 2,
     .types = TYPES_FLOAT,
     .import = import_recurrent,
     .variant = GRU},
    {.name = "LSTM",
     .since = 1,
     .inputs = {3, 8},
     .outputs = 3,
     .types = TYPES_FLOAT,
     .import = import_recurrent,
     .variant = LSTM},
    {.name = "com.microsoft.DynamicQuantizeLSTM",
     .since = 1,
     .inputs = {3, 12},
     .outputs = 3,
     .types = TYPES_FLOAT,
     .import = import_recurrent,
     .variant = LSTM},
    {0},
};
