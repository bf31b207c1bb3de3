/* What an operator's import function works with. An operator is a row of a table in ops/, and a short function.
 *
 * Failures are sticky, as in the graph: a function may go on after one, and need check only before it indexes or
 * divides by something that came from the file. */
#ifndef NNCC_FRONTEND_TFLITE_OPERATOR_H
#define NNCC_FRONTEND_TFLITE_OPERATOR_H

#include "frontend/data_sizes.h"
#include "frontend/tflite/schema.h"
#include "ir/quant/convert_ops.h"

typedef struct TfliteNode {
    const struct TfliteOp *op;
    const ImportOptions *import;
    struct Import *model;
    TfliteOperator *source;
    FlatTable options; /* absent unless they are of the row's kind */
    TfliteTensors inputs, outputs;
    Node **in;  /* NULL where left out, and up to the most that the row allows */
    Node **out; /* to be filled in */
} TfliteNode;

/* What a function is given when its operands are quantised. */
typedef enum Arithmetic {
    AS_STORED,   /* the integers, which it only moves or compares */
    FIXED_POINT, /* the integers, for the row's second function */
    BY_TABLE,    /* the 256 numbers that its one byte can stand for; the quantised results become a table */
    VIA_FLOAT,   /* the numbers that they stand for; its result is quantised */
} Arithmetic;

enum { ANY_NUMBER = INT32_MAX };
enum { READS_VARIABLES = 1, WRITES_VARIABLES = 2 };

typedef struct TfliteOp {
    const char *name;
    bool is_custom;
    int options; /* their kind, as in TfliteOperator, if it reads any */
    struct {
        int least, most;
    } inputs;
    bool splits;        /* it has any number of outputs, and not just one */
    bool gives_nothing; /* it has none; with `splits`, it may have none */
    unsigned effects;   /* what it may do to resource variables, itself or in a subgraph */
    int data;           /* the input that tells whether it is quantised */
    uint64_t optional;  /* a bit for each input among the least that may be left out */
    uint64_t states;    /* a bit for each input that is a variable of its own, for read_state */
    uint32_t subgraphs; /* a bit for each field of its options that names a subgraph */
    void (*import)(Graph *g, const TfliteNode *node);
    Arithmetic arithmetic;
    void (*import_fixed)(Graph *g, const TfliteNode *node);
    /* For an int16 operand, in place of the row's arithmetic. Without one, a table gives way to floats. */
    void (*import_int16)(Graph *g, const TfliteNode *node);
    int variant;       /* for a function that serves several rows */
    const char *limit; /* what is not supported */
} TfliteOp;

/* The tables of ops/, each ended by an empty row. */
extern const TfliteOp tflite_activation_ops[], tflite_arithmetic_ops[], tflite_control_ops[], tflite_gather_ops[],
    tflite_recurrent_ops[], tflite_layer_ops[], tflite_reduction_ops[], tflite_resize_ops[], tflite_shape_ops[],
    tflite_slice_ops[], tflite_scatter_ops[], tflite_convert_ops[], tflite_softmax_ops[], tflite_svdf_ops[],
    tflite_variable_ops[], tflite_selection_ops[], tflite_detection_ops[];

/* ops/control.c. The operands of this row, if the operator is the last of three that it stands for; else none. */
extern const TfliteOp tflite_list_write;
TfliteTensors list_write_operands(Arena *arena, const TfliteOperator *source);

/* ops/recurrent.c. As fused_activation, which lacks tanh. */
Node *recurrent_activation(Graph *g, const TfliteNode *node, int field, Node *x);

/* node.c. Calls the row's first function on the numbers that the inputs stand for, and quantises its result. */
void import_via_float(Graph *g, const TfliteNode *node);

/* int16_functions.c */
void import_int16_logistic(Graph *g, const TfliteNode *node);
void import_int16_tanh(Graph *g, const TfliteNode *node);
void import_int16_exp(Graph *g, const TfliteNode *node);
void import_int16_log(Graph *g, const TfliteNode *node);
void import_int16_rsqrt(Graph *g, const TfliteNode *node);
void import_int16_gelu(Graph *g, const TfliteNode *node);

/* model.c. The subgraph that an option names. NULL on failure. */
TfliteGraph *subgraph_of(Graph *g, const TfliteNode *node, int field);
/* Adds that subgraph's operators to g, and returns its `count` results. After a failure there are none. */
Nodes import_subgraph(Graph *g, const TfliteNode *node, int field, Nodes arguments, int count);

/* operands.c. Options, by the number of their field; 0 if absent. Booleans and enums are bytes. */
int64_t option_int(const TfliteNode *node, int field);
int option_byte(const TfliteNode *node, int field);
/* An integer input that must be known when compiling, with up to `most` values; `what` names it for the user.
 * NULL on failure. */
const Tensor *operand_values(Graph *g, const TfliteNode *node, int input, int64_t most, const char *what);
/* The same with one value for each axis, and with just one. After a failure they are empty and 0. */
Ints operand_ints(Graph *g, const TfliteNode *node, int input, const char *what);
int64_t operand_int(Graph *g, const TfliteNode *node, int input, const char *what);
/* The same three for values that may also follow from sizes that vary, as converters compute them from SHAPE. */
const Dim *operand_dims(Graph *g, const TfliteNode *node, int input, int64_t most, const char *what);
Shape operand_shape(Graph *g, const TfliteNode *node, int input, const char *what);
Dim operand_size(Graph *g, const TfliteNode *node, int input, const char *what);
/* Positions or lengths on the axes of the first input. Those that the data decides then need no other bound. */
Shape operand_positions(Graph *g, const TfliteNode *node, int input, const char *what);
/* Whether x is known, and has this number everywhere. */
bool is_filled_with(Node *x, double value);
bool require_rank(Graph *g, const Node *x, int rank);
bool require_outputs(Graph *g, const TfliteNode *node, int count);
/* Applies the activation that the options name in this field, to floats or to the integers of the first output. */
Node *fused_activation(Graph *g, const TfliteNode *node, int field, Node *y);

/* quantized.c */
/* Whether to round as TensorFlow Lite Micro does, where that differs from LiteRT. */
bool follows_tflm(const TfliteNode *node);
bool is_quantized(const TfliteTensor *tensor);
/* The one scale and zero point of an activation. After a failure, 1 and 0. */
Quantization quantization_of(Graph *g, const TfliteTensor *tensor);
Node *zero_point_of(Graph *g, const TfliteTensor *tensor); /* of rank 0, in the tensor's type */
/* The scales of weights, as F32 of rank 1: one for all, or one for each index of the axis. */
Node *channel_scales(Graph *g, const TfliteTensor *weights, int axis);
/* An input as floats, if it is quantised; else as it is. */
Node *real_input(Graph *g, const TfliteNode *node, int input);
/* The same for the weights of an operator that has float activations. */
Node *real_weights(Graph *g, const TfliteNode *node, int input);
/* An input less its zero point, as I32. */
Node *centred_input(Graph *g, const TfliteNode *node, int input);
/* Floats as the integers of a tensor, rounding half away from zero. */
Node *quantize_as(Graph *g, Node *x, const TfliteTensor *tensor);
/* I32 times a number, in fixed point. */
Node *rescaled(Graph *g, Node *x, double multiplier);
/* The same for an I64 and an F64 multiplier, rounding half away from zero. The result is an I32 within MAX_STEPS, which
 * saturates any output, and to which a zero point can still be added. */
enum { MAX_STEPS = 1 << 30 };
Node *rescaled_in_double(Graph *g, Node *x, Node *multiplier);
/* I32 steps from zero, as the integers of the first output. */
Node *as_output(Graph *g, const TfliteNode *node, Node *steps);
/* Clamps the first output's integers to those nearest to two numbers, which may be infinite. */
Node *clamp_output(Graph *g, const TfliteNode *node, Node *y, float low, float high);

#endif
