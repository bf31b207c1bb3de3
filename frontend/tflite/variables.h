/* TFLite's two kinds of state: the variable tensors of the recurrent operators, and the resource variables that
 * READ_VARIABLE and ASSIGN_VARIABLE name by a handle.
 *
 * The graph has no memory, so a variable is a value that a run starts with and a value that it leaves. Operators are
 * imported in the order in which they run, and each sees the latest value. */
#ifndef NNCC_FRONTEND_TFLITE_VARIABLES_H
#define NNCC_FRONTEND_TFLITE_VARIABLES_H

#include "frontend/tflite/operator.h"
#include "ir/support/map.h"

typedef struct TfliteVariable {
    const char *name;
    int number;
    bool may_change; /* after the CALL_ONCE that gives it its first value */
    Quantization quantization;
    Node *initial; /* what it holds before the first run; NULL until that is set or needed */
    Node *start;   /* what this run starts with; NULL unless that is read */
    Node *latest;  /* what it holds now, and so in the end what the run leaves; NULL until it is used */
} TfliteVariable;

/* What a branch or the body of a loop does to a variable. */
typedef struct Assignment {
    TfliteVariable *variable;
    Node *before, *after;
} Assignment;

typedef struct Assignments {
    LIST(Assignment) list; /* one for each variable */
    struct Assignments *outer;
} Assignments;

typedef struct Variables {
    Graph *graph; /* of the whole model */
    const ImportOptions *options;
    LIST(TfliteVariable *) all;
    Map by_name;             /* the resource variables */
    bool all_may_change;     /* something is assigned through a handle that a subgraph is given */
    bool is_initializing;    /* the subgraph of a CALL_ONCE is being imported */
    Assignments *open;       /* of the innermost body that is being imported; NULL outside any */
    LIST(Assignment) states; /* those that are exposed, with their inputs as `before` */
    Node *has_run;           /* the input that is false before the first run; NULL unless it is needed */
} Variables;

/* Before and after the import of the first subgraph. The second adds the outputs of the exposed state, or else warns
 * if a run leaves something that the next would read. */
Variables *find_variables(Graph *g, const TfliteModel *model, const ImportOptions *options);
void finish_variables(Variables *variables);

/* The value of an input that is a variable tensor, in that shape, and the value that the operator leaves there once it
 * has read it. */
Node *read_state(Graph *g, const TfliteNode *node, int input, Shape shape);
void write_state(Graph *g, const TfliteNode *node, int input, Node *value);

/* A body's assignments count only if it runs. So they are recorded between the first two calls, and undone by the
 * second. The operator makes them results of its own, and assigns those. The variables that the list has at the start
 * keep their places in it. */
void record_assignments(const TfliteNode *node, Assignments *assignments);
void undo_assignments(const TfliteNode *node);
/* For a variable that has a value already. */
void assign_variable(const TfliteNode *node, TfliteVariable *variable, Node *value);

#endif
