/* The walk over a model's graphs. */
#ifndef NNCC_FRONTEND_ONNX_IMPORTER_H
#define NNCC_FRONTEND_ONNX_IMPORTER_H

#include "frontend/listing.h"
#include "frontend/onnx/operator.h"

enum {
    NEWEST_OPSET = 29,
    MAX_EXPANSION = 500000, /* nodes that function calls and subgraphs add: the file's and the graph's together */
    MAX_UNROLLING = 4096,   /* iterations of a loop that cannot stay one */
};

/* The names that a graph's nodes can see. */
typedef struct Scope {
    struct Scope *outer;     /* NULL for the main graph and for a function */
    Map values;              /* Value by name */
    const struct Call *call; /* of the function that the graph is in, or NULL */
    int depth;               /* of subgraphs and calls */
    bool lists_only;         /* nothing is imported: the walk only looks for refused operators */
} Scope;

/* What came of a node. The import goes on after a failure, so that one run finds every problem. */
typedef struct Outcome {
    const OnnxNode *node;       /* an input or output that is not known is NULL */
    const char *problem, *note; /* NULL if it was imported, or only lacked an input */
    int64_t macs;               /* negative if it was not imported */
    bool unsupported;           /* the operator or the kind of output is refused, so the way out is to cut the graph */
} Outcome;

/* scope.c. What a name stands for in the present scope or one around it, or NULL. */
const Value *find_value(const Importer *im, const char *name);
Node *lookup_value(const Importer *im, const char *name); /* NULL unless it is a tensor */
void bind_value(Importer *im, const char *name, Value value);
Value value_of_tensor(Node *tensor);
Value value_of_sequence(Arena *arena, Nodes items);
/* Counts towards MAX_EXPANSION, and fails on passing it. From then on the import only unwinds. */
bool charge_expansion(Importer *im, int64_t nodes);
/* Import a graph into a new scope, adding nodes to `into`, and give its outputs. They may return false with im->err
 * clear: the cause is then among the problems, with the inner node that it belongs to. */
bool import_body(Importer *im, Graph *into, const Onnx__GraphProto *graph, Values arguments, Values *results);
bool import_in_scope(Importer *im, Scope scope, const Onnx__GraphProto *graph, Values arguments, Values *results);
/* Records the refused operators in the subgraphs or the function of a node that failed before importing them. */
void list_refusals_within(Importer *im, const OnnxNode *node);
/* Control flow passes the tensors of its values. `unflatten` makes values like the given ones from such a list. */
Nodes flatten_values(Arena *arena, Values values);
Values unflatten_values(Arena *arena, Values like, Node *const *tensors);
/* The first difference in kind, length, element type or rank, or else in size, as "A and B"; NULL if there is none. */
const char *values_differ(Arena *arena, Values a, Values b, bool in_size);

/* walk.c. Imports, into the present scope, the graph's weights and those nodes that the wanted names need. */
bool import_nodes(Importer *im, const Onnx__GraphProto *graph, Strings wanted);
Map weight_names(Importer *im, Arena *arena, const Onnx__GraphProto *graph); /* as a set */
/* Adds the names that a node reads: its inputs, then the outer names that its subgraphs use. */
void add_needs(Importer *im, const Onnx__NodeProto *node, int depth, Strings *needs);
/* node.c. The length of node->in. */
int64_t input_room(const OnnxNode *node);
/* Records an Outcome and leaves im->err clear. */
void import_node(Importer *im, const Onnx__NodeProto *proto);

/* What an operator's function has asked of its node's attributes. */
typedef struct AttrUse {
    bool *is_read;  /* for each of them */
    Strings absent; /* the names that it looked for in vain */
} AttrUse;

/* attributes.c. The place of a word in a list that spaces separate, or -1. */
int place_among_words(const char *words, const char *word);
/* unread_attributes.c. After the function has run, fails on an attribute that it did not read and that may matter. */
bool check_unread_attributes(const OnnxNode *node);

/* precision.c. Calls the node's function, with float32 in place of 16-bit floats. */
bool call_in_float32(Importer *im, const OnnxNode *node);

/* function.c */
bool is_default_domain(const char *domain);
/* Sets im->opset, if the list has the default domain. */
bool read_opset(Importer *im, Onnx__OperatorSetIdProto *const *imports, size_t count);
bool index_functions(Importer *im, const Onnx__ModelProto *model);
/* The row for a call of one of the model's own functions; NULL if the node is none. */
const OnnxOp *function_row(Importer *im, const Onnx__NodeProto *proto);
bool is_call(const OnnxNode *node);
bool function_declares(const OnnxNode *call, const char *attribute);
/* Imports the function's body in place. */
bool import_call(Importer *im, const OnnxNode *node);
/* The scope around a subgraph: the present one, unless a caller passed the graph in as an attribute. It then belongs to
 * that caller, and so *opset becomes the caller's. */
Scope *scope_around(Importer *im, const Onnx__GraphProto *graph, int *opset);
/* Inside a function, the node with the caller's attributes in place of references, and its name after the caller's. */
void place_in_call(Importer *im, OnnxNode *node);

/* problems.c. Moves the failure in im->err to the list of problems. */
void record_problem(Importer *im, Outcome *outcome);
ListedOp *listed_problem(Arena *arena, const Outcome *outcome);
/* Fails with one message for all the problems, in the main scope. */
bool report_problems(Importer *im, const Onnx__GraphProto *graph, Strings outputs);

/* ml/labels.c. A weight of strings, as indices into its labels. */
Value import_strings(Importer *im, const Onnx__TensorProto *proto);
/* Whether an input stands for strings or maps. Then import_on_labels takes the place of the row's function. */
bool reads_labels(const OnnxNode *node);
bool import_on_labels(Importer *im, const OnnxNode *node);

/* table.c: every operator, sorted by name. */
typedef LIST(const OnnxOp *) OnnxOps;
OnnxOps onnx_operators(Arena *arena);

/* listing.c: fills options->listing after the import, in whose main scope im still is. */
void list_onnx_model(Importer *im, const Onnx__ModelProto *model, const Blob *file);

#endif
