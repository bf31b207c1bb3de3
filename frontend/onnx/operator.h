/* What an operator's import function works with. An operator is a row of a table in ops/, and a short function.
 *
 * Failures are sticky, as in the graph: a function may go on after one, and need check only before it indexes or
 * divides by something that came from the file.
 *
 * Tensors of float16 and bfloat16 come in as float32, and results are given back as float32; see precision.c. */
#ifndef NNCC_FRONTEND_ONNX_OPERATOR_H
#define NNCC_FRONTEND_ONNX_OPERATOR_H

#include "frontend/data_sizes.h"
#include "frontend/flat_indices.h"
#include "frontend/formulas.h"
#include "frontend/movement.h"
#include "frontend/onnx/decode.h"

typedef struct Importer {
    Graph *graph; /* the one being built */
    Arena *arena;
    Error *err;
    Decoder *decoder;
    const ImportOptions *options;
    struct Scope *scope;
    int opset;    /* of the default domain */
    Map ops;      /* OnnxOp by name */
    Map outcomes; /* Outcome by NodeProto; see importer.h */
    LIST(struct Outcome *) problems;
    Map functions;       /* the model's own, see function.c */
    Map free_names;      /* Strings by GraphProto, see walk.c */
    Map unrounded;       /* the float32 Node behind a 16-bit one, see precision.c */
    Nodes loop_counters; /* of the loops around the node in hand, for its random numbers */
    int64_t expansion;   /* what function calls and subgraphs have added so far */
} Importer;

/* What a name stands for. Sequences and optionals exist only while importing: a sequence is a list of nodes, and an
 * optional is its element or nothing. */
typedef struct Value {
    enum { VALUE_UNKNOWN /* its node failed */, VALUE_NOTHING, VALUE_TENSOR, VALUE_SEQUENCE } kind;
    Node *tensor;
    Nodes *items; /* the first `length` count; longer sequences may share the list */
    int length;
    const Strings *labels;         /* if the tensor stands for strings or maps; see ml/labels.c */
    const struct Stacked *stacked; /* in place of the list, if the run decides what it holds; see stacked.h */
} Value;

typedef LIST(Value) Values;

typedef struct OnnxNode {
    Importer *im;
    const Onnx__NodeProto *proto;
    const struct OnnxOp *op;
    const char *name;
    int opset;
    int inputs, outputs;
    Node **in;                     /* NULL where left out, and up to the most that the row allows */
    Node **out;                    /* to be filled in; there is room for the most that the row allows */
    Value *in_values, *out_values; /* the same, for the rows that take or give more than tensors */
    struct AttrUse *attr_use;      /* see unread_attributes.c */
} OnnxNode;

enum { VARIADIC = INT32_MAX };

typedef struct OnnxOp {
    const char *name;
    int since; /* the first opset whose meaning the function has */
    struct {
        int least, most;
    } inputs;
    int outputs;                                                                    /* the most, if more than one */
    enum { TYPES_ANY, TYPES_NUMBER, TYPES_FLOAT, TYPES_INTEGER, TYPES_BOOL } types; /* of the first input */
    bool (*import)(Importer *im, const OnnxNode *node);
    int variant;       /* for a function that serves several rows */
    const char *limit; /* what is not supported; without a function, the whole operator and why */
    bool takes_values; /* inputs may be sequences or empty optionals */
} OnnxOp;

/* attributes.c. An attribute of another type is a failure. So is one that the function never asks for, unless
 * unread_attributes.c knows it to be harmless. */
const Onnx__AttributeProto *find_attr(const OnnxNode *node, const char *name);
bool require_attr(const OnnxNode *node, const char *name);
int64_t attr_int(const OnnxNode *node, const char *name, int64_t otherwise);
bool attr_flag(const OnnxNode *node, const char *name, bool otherwise); /* an integer that must be 0 or 1 */
double attr_float(const OnnxNode *node, const char *name, double otherwise);
const char *attr_string(const OnnxNode *node, const char *name, const char *otherwise);
/* The place of the string among the space-separated choices. The first is the default. */
int attr_choice(const OnnxNode *node, const char *name, const char *choices);
/* These two give a constant of rank 1, or NULL if the attribute is absent. */
Node *attr_int_list(const OnnxNode *node, const char *name);
Node *attr_float_list(const OnnxNode *node, const char *name);
Ints attr_ints(const OnnxNode *node, const char *name); /* empty if absent */
Node *attr_tensor(const OnnxNode *node, const char *name);
Node *attr_sparse_tensor(const OnnxNode *node, const char *name);
const Onnx__GraphProto *attr_graph(const OnnxNode *node, const char *name); /* a failure if absent */
Elem attr_elem(const OnnxNode *node, const char *name, Elem otherwise);

/* operands.c. A value that must be known now, in its compute type; `what` names it for the user. NULL on failure, with
 * a note on which input to fix. */
const Tensor *require_const_tensor(Importer *im, Node *x, const char *what);
Ints require_const_ints(Importer *im, Node *x, const char *what); /* empty if x is NULL */
Shape require_shape(Importer *im, Node *x, const char *what);     /* the same, where they may be sizes that vary */
int64_t require_const_int(Importer *im, Node *x, const char *what);
Dim require_size(Importer *im, Node *x, const char *what); /* the same, where it may be a size that varies */
Dim require_size_within(Importer *im, Node *x, Limits limits, const char *what);
double require_const_number(Importer *im, Node *x, const char *what);
/* That it holds integers, at most one for each axis. NULL passes. */
bool expect_size_list(Importer *im, const Node *x, const char *what);
/* An operand that was an attribute in older opsets. NULL if it is neither. */
Node *input_or_ints(const OnnxNode *node, int input, const char *name);

/* As a tensor of rank 0. */
Node *checked_scalar(Importer *im, Node *x, const char *what);

/* ops/cast.c: a cast that keeps a float8 within its finite range. */
Node *cast_saturating(Graph *g, Node *x, Elem elem);
double largest_finite(Elem elem); /* of a floating-point type */
/* ops/indexing.c: y[i][j][k] = x[i][indices[i][j][k]][k], for axis 1. */
Node *gather_elements(Importer *im, Node *x, Node *indices, int axis);
/* The dense tensor that a sparse one stands for. NULL on failure. */
Node *import_sparse(Importer *im, const Onnx__SparseTensorProto *proto);
/* ops/slicing.c: cuts an axis into parts of the given sizes, which must be known. Empty on failure. */
Nodes split_axis(Importer *im, Node *x, int axis, Node *sizes);
/* ops/shape.c */
Node *stack_along(Graph *g, Nodes items, int axis); /* a new one */
/* A size of 0 keeps the old one, unless zeros are allowed; one size of -1 takes what is left. */
Node *reshape_to_list(Importer *im, Node *x, Node *list, bool allows_zero);

/* The tables of ops/, each ended by an empty row. */
extern const OnnxOp activation_ops[], cast_ops[], constant_ops[], elementwise_ops[], indexing_ops[], reduction_ops[],
    shape_ops[], slicing_ops[], sequence_ops[], branch_ops[], loop_ops[], selection_ops[], random_ops[], left_out_ops[];

#endif
