/* A tree ensemble as ONNX means it, whichever operator's attributes it was read from. */
#ifndef NNCC_FRONTEND_ONNX_ML_ENSEMBLE_H
#define NNCC_FRONTEND_ONNX_ML_ENSEMBLE_H

#include "frontend/onnx/ml/ml.h"

/* These two are in the order of TreeEnsemble's numbers. */
typedef enum Comparison { IS_LEQ, IS_LT, IS_GTE, IS_GT, IS_EQ, IS_NEQ, IS_MEMBER, COMPARISON_COUNT } Comparison;
typedef enum Aggregate { AGGREGATE_AVERAGE, AGGREGATE_SUM, AGGREGATE_MIN, AGGREGATE_MAX } Aggregate;

/* A node of a tree is a number: branch i is i, and leaf i is -1 - i. */
typedef struct Branch {
    Comparison comparison;
    int64_t feature;
    const double *values; /* the threshold, or the members of the set */
    int64_t value_count;
    bool is_true_if_missing;
    int64_t children[2]; /* by the comparison's result */
} Branch;

/* What a leaf adds to one target. It may have any number of these. */
typedef struct Vote {
    int64_t leaf, target;
    double weight;
} Vote;

/* The nodes that are named exist. Anything else may be wrong, and is checked. */
typedef struct Ensemble {
    LIST(Branch) branches;
    LIST(Vote) votes;
    LIST(int64_t) roots;
    int64_t leaves, targets;
    Aggregate aggregate;
} Ensemble;

/* x is F32 or F64 [rows, features]. Gives [rows, targets] of the same type. */
Node *evaluate_ensemble(Importer *im, Node *x, const Ensemble *ensemble);

#endif
