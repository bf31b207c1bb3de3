/* -gpu-compatibility: which operators TensorFlow Lite's GPU delegate would leave to the CPU, by the rules of the Model
 * Analyzer of TensorFlow 2.17. They look at the file alone: types, stored shapes, options, and which inputs are
 * constants. */
#include "frontend/tflite/importer.h"

typedef struct Candidate {
    const TfliteOperator *source;
    FlatTable options;      /* absent unless they are of the rule's kind */
    int computed, constant; /* how many of its inputs are each */
    Error *why;             /* receives the first objection */
} Candidate;

/* A tensor that is left out has no type and no axes. */
static const TfliteTensor *tensor_at(TfliteTensors tensors, int place)
{
    static const TfliteTensor absent = {.type_name = "absent"};
    return place < tensors.len && tensors.at[place] ? tensors.at[place] : &absent;
}

static const TfliteTensor *input(const Candidate *c, int place)
{
    return tensor_at(c->source->inputs, place);
}

static const TfliteTensor *output(const Candidate *c)
{
    return tensor_at(c->source->outputs, 0);
}

static Ints stored_shape(const TfliteTensor *tensor)
{
    return type_fixed_shape(&tensor->type);
}

static bool is_of(const TfliteTensor *tensor, Elem elem)
{
    return streq(tensor->type_name, elem_name(elem));
}

static bool is_real(const TfliteTensor *tensor)
{
    return is_of(tensor, F32) || is_of(tensor, F16);
}

static bool is_one_number(const TfliteTensor *tensor)
{
    return tensor->type.rank == 0 || (tensor->type.rank == 1 && stored_shape(tensor).at[0] <= 1);
}

static int64_t byte_option(const Candidate *c, int field)
{
    return flat_int(c->options, field, 1, 0);
}

static void require(const Candidate *c, bool holds, const char *objection)
{
    if (!holds)
        fail(c->why, "%s", objection);
}

static void require_count(const Candidate *c, const char *what, int count, int wanted)
{
    if (count != wanted)
        fail(c->why, "the number of its %s must be %d, but is %d", what, wanted, count);
}

static void require_computed(const Candidate *c, int count)
{
    require_count(c, "inputs that are not constants", c->computed, count);
    require_count(c, "outputs", c->source->outputs.len, 1);
}

static void require_positive(const Candidate *c, int first, int count, int64_t otherwise, const char *what)
{
    for (int field = first; field < first + count; field++)
        if (flat_int(c->options, field, 4, otherwise) < 1)
            fail(c->why, "its %s must be positive", what);
}

static void check_activation(const Candidate *c, int field)
{
    enum { SIGN_BIT = 5 };
    require(c, byte_option(c, field) != SIGN_BIT, "the fused activation SIGN_BIT is not supported");
}

static void check_one_computed(const Candidate *c)
{
    require_computed(c, 1);
}

static void check_unary(const Candidate *c)
{
    require_count(c, "constant inputs", c->constant, 0);
    require_computed(c, 1);
}

static void check_pair(const Candidate *c)
{
    require_count(c, "inputs", c->computed + c->constant, 2);
    require(c, c->computed > 0, "both of its inputs are constants");
    require_count(c, "outputs", c->source->outputs.len, 1);
}

/* Besides a list, only an image takes an operand of lower rank. */
static void check_broadcast(const Candidate *c)
{
    Ints a = stored_shape(input(c, 0));
    Ints b = stored_shape(input(c, 1));
    Ints longer = a.len > b.len ? a : b;
    Ints shorter = a.len > b.len ? b : a;
    if (shorter.len < 2 || shorter.len == longer.len)
        return;
    bool is_one_image = longer.at[0] == 1 && (shorter.len == 3 || ints_equal(shorter, INTS(1, 1)));
    bool is_per_channel = ints_equal(shorter, INTS(longer.at[0], longer.at[3]));
    if (longer.len != 4 || !(is_one_image || is_per_channel))
        fail(c->why, "it cannot broadcast between the ranks of %s and %s", shape_text(a).text, shape_text(b).text);
}

static void check_mul(const Candidate *c)
{
    Ints a = stored_shape(input(c, 0));
    Ints b = stored_shape(input(c, 1));
    bool grows[2] = {0};
    for (int axis = 0; a.len == b.len && axis < a.len; axis++)
        if (a.at[axis] != b.at[axis])
            grows[a.at[axis] < b.at[axis]] = true;
    if (grows[0] && grows[1])
        fail(c->why, "it cannot broadcast both of %s and %s", shape_text(a).text, shape_text(b).text);
    check_broadcast(c);
    check_activation(c, 0);
}

static void check_binary(const Candidate *c)
{
    check_pair(c);
    check_activation(c, 0);
}

static void check_cast(const Candidate *c)
{
    const TfliteTensor *x = input(c, 0);
    const TfliteTensor *y = output(c);
    require_computed(c, 1);
    bool between_words = (is_of(x, F32) || is_of(x, I32)) && (is_of(y, F32) || is_of(y, I32));
    if (!between_words && !(is_of(x, BOOL) && is_real(y)) && !(is_real(x) && is_of(y, BOOL)))
        fail(c->why, "it cannot cast %s to %s", x->type_name, y->type_name);
}

enum { STRIDES = 1 }; /* the options of every operator with a window */

static void check_pool(const Candidate *c)
{
    enum { KERNEL = 3, ACTIVATION = 5 };
    require_computed(c, 1);
    require_positive(c, KERNEL, 2, 0, "kernel's sizes");
    require_positive(c, STRIDES, 2, 0, "strides");
    check_activation(c, ACTIVATION);
}

static void check_two_computed_at_most(const Candidate *c)
{
    require(c, c->computed <= 2, "at most two of its inputs may be other than constants");
}

static void check_transposed_conv(const Candidate *c)
{
    check_two_computed_at_most(c);
    require_count(c, "outputs", c->source->outputs.len, 1);
    require(c, c->source->inputs.len >= 2, "its filter is missing");
    require_positive(c, STRIDES, 2, 0, "strides");
}

/* The dilations follow the activation. */
static void check_any_conv(const Candidate *c, int activation)
{
    check_transposed_conv(c);
    require_positive(c, activation + 1, 2, 1, "dilations");
    check_activation(c, activation);
}

static void check_conv(const Candidate *c)
{
    enum { ACTIVATION = 3 };
    check_any_conv(c, ACTIVATION);
}

static void check_depthwise(const Candidate *c)
{
    enum { MULTIPLIER = 3, ACTIVATION };
    check_any_conv(c, ACTIVATION);
    Ints x = stored_shape(input(c, 0));
    Ints filter = stored_shape(input(c, 1));
    Ints y = stored_shape(output(c));
    int64_t multiplier = flat_int(c->options, MULTIPLIER, 4, 0);
    require(c, x.len == 4 && filter.len == 4 && y.len == 4, "its input, filter and output must have rank 4");
    require(c, x.at[0] == y.at[0], "the batch sizes of its input and its output differ");
    require(c, filter.at[3] == y.at[3] && sat_mul(x.at[3], multiplier) == y.at[3],
            "the channels of its output do not follow from its input, filter and depth_multiplier");
    require(c, c->source->inputs.len < 3 || type_fixed_count(&input(c, 2)->type) == y.at[3],
            "it needs one bias for each channel");
    require(c, multiplier == 1 || x.at[3] == 1, "with several input channels, depth_multiplier must be 1");
}

static void check_fully_connected(const Candidate *c)
{
    enum { WEIGHTS_FORMAT = 1, KEEP_RANK };
    require(c, !byte_option(c, WEIGHTS_FORMAT), "shuffled weights are not supported");
    check_two_computed_at_most(c);
    require(c, !input(c, 0)->data, "its first input is a constant");
    require(c, !byte_option(c, KEEP_RANK) || input(c, 0)->type.rank == output(c)->type.rank,
            "with keep_num_dims, its input and its output must have one rank");
}

static void check_one_output(const Candidate *c)
{
    require_count(c, "outputs", c->source->outputs.len, 1);
}

static void check_lstm(const Candidate *c)
{
    enum { ACTIVATION, CELL_CLIP, PROJECTION_CLIP, IS_BASIC };
    enum { TANH = 4 };
    require(c, c->options.start && byte_option(c, ACTIVATION) == TANH, "its activation must be tanh");
    if (!byte_option(c, IS_BASIC)) {
        require(c, c->source->inputs.len == 20 || c->source->inputs.len == 24, "it must have 20 or 24 inputs");
        check_one_output(c);
        return;
    }
    require_count(c, "constant inputs", c->constant, 2);
    require_count(c, "inputs that are not constants", c->computed, 3);
    require_count(c, "outputs", c->source->outputs.len, 4);
    require(c, flat_float(c->options, CELL_CLIP) == 0 && flat_float(c->options, PROJECTION_CLIP) == 0,
            "the basic kernel cannot clip");
}

static void check_axes(const Candidate *c)
{
    require(c, input(c, 1)->data && is_of(input(c, 1), I32), "its axes must be an int32 constant");
}

static void check_reduction(const Candidate *c)
{
    check_axes(c);
    require_computed(c, 1);
}

static void check_mean(const Candidate *c)
{
    check_reduction(c);
    require_count(c, "constant inputs", c->constant, 1);
}

static void check_cumulative_sum(const Candidate *c)
{
    check_axes(c);
    require(c, is_real(input(c, 0)) && is_of(output(c), input(c, 0)->type.elem), "it must sum floats");
}

static void check_densify(const Candidate *c)
{
    require_computed(c, 0);
}

static void check_dequantize(const Candidate *c)
{
    check_one_output(c);
    require(c, !is_of(input(c, 0), I16), "int16 is not supported");
}

static void check_blocks(const Candidate *c)
{
    require_computed(c, 1);
    require(c, flat_int(c->options, 0, 4, 0) > 1, "its block size must be at least 2");
}

static void check_gather(const Candidate *c)
{
    check_pair(c);
    require(c, !is_of(input(c, 0), I32), "it cannot gather int32");
    require(c, input(c, 1)->type.rank == 1 && is_of(input(c, 1), I32), "its indices must be int32, of rank 1");
}

/* The Model Analyzer compares the axis with the size of the last axis, and not with its number. */
static void check_one_hot(const Candidate *c)
{
    enum { INDICES, DEPTH, ON, OFF };
    Ints shape = stored_shape(input(c, INDICES));
    int64_t axis = flat_int(c->options, 0, 4, 0);
    require(c, is_of(input(c, INDICES), I32), "its indices must be int32");
    require(c, axis == -1 || (shape.len && axis == shape.at[shape.len - 1]), "its axis must be -1");
    for (int i = shape.len > 3; i < shape.len - 1; i++)
        require(c, shape.at[i] == 1, "only the batch and the last axis of its indices may be longer than 1");
    for (int i = ON; i <= OFF; i++)
        require(c, is_of(input(c, i), F32) && input(c, i)->data && is_one_number(input(c, i)),
                "its two values must be single float32 constants");
}

static void check_select(const Candidate *c)
{
    check_one_output(c);
    require(c, is_real(input(c, 0)) || is_of(input(c, 0), BOOL), "its condition must be bool or float");
    for (int i = 1; i <= 2; i++) {
        require(c, is_real(input(c, i)), "it must choose between floats");
        require(c, is_one_number(input(c, i)) || ints_equal(stored_shape(input(c, i)), stored_shape(output(c))),
                "each choice must be one number, or have the shape of the output");
        require(c, !input(c, i)->data || input(c, i)->type.rank != 2, "no choice may be a constant of rank 2");
    }
}

static void check_slice(const Candidate *c)
{
    require(c, c->source->inputs.len >= 3, "its bounds are missing");
    require(c, input(c, 0)->type.rank == 3 || input(c, 0)->type.rank == 4, "its input must have rank 3 or 4");
}

static void check_strided_slice(const Candidate *c)
{
    enum { ELLIPSIS = 2 };
    static const char *const masks[] = {"ellipsis_mask", "new_axis_mask", "shrink_axis_mask"};
    for (int i = 0; i < COUNT_OF(masks); i++)
        if (flat_int(c->options, ELLIPSIS + i, 4, 0))
            fail(c->why, "%s is not supported", masks[i]);
    require(c, c->source->inputs.len >= 4, "its strides are missing");
    check_slice(c);
}

static void check_softmax(const Candidate *c)
{
    require(c, flat_float(c->options, 0) == 1, "beta must be 1");
}

static void check_bilinear(const Candidate *c)
{
    enum { ALIGN_CORNERS = 2, HALF_PIXEL };
    require_computed(c, 1);
    require(c, !byte_option(c, ALIGN_CORNERS) || !byte_option(c, HALF_PIXEL),
            "align_corners and half_pixel_centers do not go together");
}

static void check_pad(const Candidate *c)
{
    Ints pairs = stored_shape(input(c, 1));
    require_computed(c, 1);
    require(c, ints_equal(pairs, INTS(3, 2)) || ints_equal(pairs, INTS(4, 2)), "it must pad a tensor of rank 3 or 4");
}

static void check_mirror_pad(const Candidate *c)
{
    require(c, c->options.start && byte_option(c, 0) == 0, "its mode must be REFLECT");
    check_pad(c);
}

static const struct {
    const char *names;
    void (*check)(const Candidate *c); /* may be NULL */
    int inputs;                        /* how many it must have; 0 for any number */
    int options;                       /* their kind, as in TfliteOperator */
} rules[] = {
    {"CONCATENATION LEAKY_RELU PACK PRELU RELU RELU6 RELU_N1_TO_1 SPLIT SPLIT_V"},
    {"ABS COS ELU EXP FLOOR GELU LOG LOGISTIC NEG RSQRT SIGN SIN SQRT SQUARE TANH", check_unary},
    {"HARD_SWISH QUANTIZE RESHAPE RESIZE_NEAREST_NEIGHBOR TILE TRANSPOSE", check_one_computed},
    {"EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND NOT_EQUAL", check_pair},
    {"FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM POW SQUARED_DIFFERENCE", check_pair},
    {"ADD", check_broadcast, .inputs = 2},
    {"ADD_N", .inputs = 2},
    {"AVERAGE_POOL_2D MAX_POOL_2D", check_pool, .options = 5},
    {"BATCH_MATMUL", check_one_output, .inputs = 2},
    {"CAST", check_cast},
    {"CONV_2D", check_conv, .options = 1},
    {"CUMSUM", check_cumulative_sum, .inputs = 2},
    {"DENSIFY", check_densify},
    {"DEPTHWISE_CONV_2D", check_depthwise, .options = 2},
    {"DEPTH_TO_SPACE", check_blocks, .options = 94},
    {"DEQUANTIZE", check_dequantize, .inputs = 1},
    {"DIV", check_binary, .options = 29},
    {"FULLY_CONNECTED", check_fully_connected, .options = 8},
    {"GATHER", check_gather},
    {"LSTM", check_lstm, .options = 14},
    {"MEAN", check_mean},
    {"MIRROR_PAD", check_mirror_pad, .options = 77},
    {"MUL", check_mul, .inputs = 2, .options = 21},
    {"ONE_HOT", check_one_hot, .options = 61},
    {"PAD PADV2", check_pad},
    {"REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM", check_reduction},
    {"RESIZE_BILINEAR", check_bilinear, .options = 15},
    {"SELECT SELECT_V2", check_select, .inputs = 3},
    {"SLICE", check_slice},
    {"SOFTMAX", check_softmax, .options = 9},
    {"SPACE_TO_DEPTH", check_blocks, .options = 19},
    {"STRIDED_SLICE", check_strided_slice, .options = 32},
    {"SUB", check_binary, .options = 28},
    {"TRANSPOSE_CONV", check_transposed_conv, .options = 49},
};

static bool has_word(const char *words, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = strstr(words, word); at; at = strstr(at + 1, word))
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

/* The delegate has three more of MediaPipe's, but the Model Analyzer cannot read their options and warns of them. */
static void check_custom(const Candidate *c)
{
    require(c, streq(c->source->type, "Resampler"), "this custom operator is not supported");
    require_computed(c, 2);
}

static void check_builtin(Candidate *c)
{
    for (int i = 0; i < COUNT_OF(rules); i++) {
        if (!has_word(rules[i].names, c->source->type))
            continue;
        if (!rules[i].options || c->source->options_kind != rules[i].options)
            c->options.start = 0;
        if (rules[i].inputs)
            require_count(c, "inputs", c->source->inputs.len, rules[i].inputs);
        if (rules[i].check)
            rules[i].check(c);
        return;
    }
    fail(c->why, "this operator is not supported");
}

void check_gpu_compatibility(Arena *arena, const TfliteModel *model)
{
    EACH (const TfliteGraph, graph, model->graphs) {
        EACH (TfliteOperator, source, graph->operators) {
            Error why = {0};
            Candidate c = {source, source->options, .why = &why};
            EACH (const TfliteTensor, tensor, source->inputs) {
                c.constant += tensor && tensor->data;
                c.computed += tensor && !tensor->data;
            }
            if (source->is_custom)
                check_custom(&c);
            else
                check_builtin(&c);
            source->gpu_warning = why.failed ? arena_printf(arena, "%s", why.message) : NULL;
        }
    }
}
