/* OP_TREES: an ensemble of decision trees, in which every split is one comparison of unsigned integers. A frontend
 * turns floats into integers of the same order, and spells missing values and sets of categories with such splits.
 *
 * A node of a tree is a number: split i is i, and leaf i is -1 - i. A split's children come before it, so every walk
 * ends. Several splits may share a child. */
#ifndef NNCC_IR_GRAPH_TREES_H
#define NNCC_IR_GRAPH_TREES_H

#include "ir/graph/graph.h"

/* The operands. All but the first are constants, and not empty. */
enum {
    TREES_X,          /* U32 or U64 [rows, features] */
    TREES_ROOTS,      /* I32 [groups, trees] */
    TREES_SPLITS,     /* I32 [splits, SPLIT_FIELDS] */
    TREES_THRESHOLDS, /* [splits], of x's type */
    TREES_LEAVES,     /* F32 or F64 [leaves, width] */
    TREES_OPERANDS,
};

/* A row goes to the low child if its feature is at most the threshold. */
enum { SPLIT_FEATURE, SPLIT_LOW, SPLIT_HIGH, SPLIT_FIELDS };

/* Gives [rows, groups * width]: for each group, the leaves that the row reaches, combined in the order of the trees by
 * S_ADD, S_MAX or S_MIN. */
Node *op_trees(Graph *g, Node *const in[TREES_OPERANDS], ScalarOp combine);
bool infer_trees(const Node *node, Type *type, Error *err);

#endif
