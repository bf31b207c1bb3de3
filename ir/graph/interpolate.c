/* The builder and the type rule of OP_INTERPOLATE. */
#include "ir/graph/interpolate.h"

Node *op_interpolate(Graph *g, Node *x, Node *images, Node *const *coordinates, Attrs attrs)
{
    Node *in[INTERPOLATE_COORDINATES + MAX_RANK] = {x, images};
    int count = INTERPOLATE_COORDINATES;
    for (int axis = 0; axis < x->type.rank - 3; axis++)
        in[count++] = coordinates[axis];
    return graph_add(g, OP_INTERPOLATE, in, count, &attrs);
}

bool infer_interpolate(const Node *node, Type *type, Error *err)
{
    const Attrs *a = &node->attrs;
    const Node *x = node->in.at[INTERPOLATE_X];
    const Node *images = node->in.at[INTERPOLATE_IMAGES];
    Elem elem = x->type.elem;
    int axes = node->in.len - INTERPOLATE_COORDINATES;
    if ((a->count != 1 && a->count != 2 && a->count != 4) || (a->scalar != S_ADD && a->scalar != S_MAX) ||
        a->border < 0 || a->border > BORDER_MIRROR_CENTRES)
        return fail(err, "there is no such interpolation");
    if ((elem != F32 && elem != F64) || axes > MAX_INTERPOLATED_AXES || x->type.rank != axes + 3 ||
        dim_max(shape_product(shape_of(x), 2, 2 + axes)) == 0 || images->type.elem != I64 || images->type.rank != 1)
        return fail(err, "cannot interpolate %s on %d axes", type_text(&x->type).text, axes);
    Dim places = dim_of(node->in.at[INTERPOLATE_COORDINATES], -1);
    Type wanted = type_new(elem, SHAPE(dim_of(images, 0), places));
    for (int i = INTERPOLATE_COORDINATES; i < node->in.len; i++)
        if (!type_equal(&node->in.at[i]->type, &wanted))
            return fail(err, "the coordinates are %s, not %s", type_text(&node->in.at[i]->type).text,
                        type_text(&wanted).text);
    *type = type_new(elem, SHAPE(dim_of(images, 0), dim_of(x, 1), places, dim_of(x, -1)));
    return true;
}
