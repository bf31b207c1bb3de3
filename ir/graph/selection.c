/* The builders and the type rules of OP_COMPACT and OP_SUPPRESS. */
#include "ir/graph/selection.h"

Node *op_compact(Graph *g, Node *mask, Dim count)
{
    return graph_add(g, OP_COMPACT, &mask, 1, &(Attrs){.shape = SHAPE(count)});
}

bool infer_compact(const Node *node, Type *type, Error *err)
{
    const Type *mask = &node->in.at[0]->type;
    *type = type_new(I64, node->attrs.shape);
    return (mask->elem == BOOL && mask->rank == 1 && type->rank == 1) ||
           fail(err, "the mask is %s, not a list of bools", type_text(mask).text);
}

Node *op_suppress(Graph *g, Node *const in[SUPPRESS_OPERANDS])
{
    return graph_add(g, OP_SUPPRESS, in, SUPPRESS_OPERANDS, &(Attrs){0});
}

bool infer_suppress(const Node *node, Type *type, Error *err)
{
    Shape scores = shape_of(node->in.at[SUPPRESS_SCORES]);
    const Type wanted[SUPPRESS_OPERANDS] = {
        [SUPPRESS_SCORES] = type_new(F32, SHAPE(scores.at[0], scores.at[1], scores.at[2])),
        [SUPPRESS_CANDIDATES] = type_new(BOOL, scores),
        [SUPPRESS_BOXES] = type_new(F32, SHAPE(scores.at[0], scores.at[2], 4)),
        [SUPPRESS_THRESHOLD] = type_new(F32, (Shape){0}),
        [SUPPRESS_LIMIT] = type_new(I64, (Shape){0}),
    };
    for (int i = 0; i < SUPPRESS_OPERANDS; i++)
        if (!type_equal(&node->in.at[i]->type, &wanted[i]))
            return fail(err, "suppressing boxes takes %s, not %s", type_text(&wanted[i]).text,
                        type_text(&node->in.at[i]->type).text);
    *type = type_new(I32, scores);
    return dim_max(scores.at[2]) <= INT32_MAX || fail(err, "the boxes are past the limit of %d", INT32_MAX);
}
