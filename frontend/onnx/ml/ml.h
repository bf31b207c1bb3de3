/* What the operators of the domain ai.onnx.ml share. Their specification leaves much unsaid; there they follow
 * onnxruntime, against which the converters are tested. docs/classical-models.md lists the exceptions. */
#ifndef NNCC_FRONTEND_ONNX_ML_ML_H
#define NNCC_FRONTEND_ONNX_ML_ML_H

#include "frontend/onnx/importer.h"
#include "frontend/onnx/ops/helpers.h"

extern const OnnxOp ml_tree_ops[], ml_linear_ops[], ml_svm_ops[], ml_preprocessing_ops[], ml_label_ops[];
#define ML_TABLES ml_tree_ops, ml_linear_ops, ml_svm_ops, ml_preprocessing_ops, ml_label_ops

/* scores.c. The first input as [rows, features] of that type. A vector is one row. */
Node *input_rows(const OnnxNode *node, Elem elem);
/* A list of floats that must be there, in that shape. */
Node *attr_floats_shaped(const OnnxNode *node, const char *name, Ints shape);
/* How many entries a list of numbers or strings has; 0 if it is absent. */
int64_t attr_length(const OnnxNode *node, const char *name);
/* The list NAME, or else the tensor NAME_as_tensor, as F64 of rank 1. Empty if both are absent. */
Tensor attr_doubles(const OnnxNode *node, const char *name);

/* In the order of TreeEnsemble's numbers. */
typedef enum PostTransform { POST_NONE, POST_SOFTMAX, POST_LOGISTIC, POST_SOFTMAX_ZERO, POST_PROBIT } PostTransform;
PostTransform read_post_transform(const OnnxNode *node);
Node *post_transformed(Graph *g, Node *scores, PostTransform transform);
/* The scores of two classes from that of the second, [rows, 1]: the first gets `total` less it. */
Node *two_scores(Graph *g, Node *score, double total);
/* I64 [rows]: the first column with the highest score, or whether the only one is above the limit. */
Node *best_column(Graph *g, Node *scores);
Node *is_above(Graph *g, Node *score, double limit);

/* labels.c. A classifier's labels: either numbers or names. */
typedef struct Classes {
    int64_t count;
    Node *numbers;
    const Strings *names;
} Classes;

Classes read_classes(const OnnxNode *node, const char *numbers_attr);
/* Gives the label of the class that each index picks as the first output. */
void give_labels(const OnnxNode *node, Classes classes, Node *indices);
const Strings *attr_strings(const OnnxNode *node, const char *name); /* NULL if absent or empty */
/* Strings, as indices into their names. */
Value value_of_labels(Importer *im, Node *indices, const Strings *names);

#endif
