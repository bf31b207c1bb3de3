/* The builder and the type rule of OP_FOURIER. */
#include "ir/graph/fourier.h"

bool is_fourier_length(int64_t n)
{
    int64_t rest = n;
    for (int factor = 2; factor <= MAX_RADIX; factor++)
        while (rest > 1 && rest % factor == 0)
            rest /= factor;
    return n > 1 && rest == 1;
}

Node *op_fourier(Graph *g, Node *x, Node *roots, Node *window, Attrs attrs)
{
    return graph_add(g, OP_FOURIER, (Node *[]){x, roots, window}, window ? 3 : 2, &attrs);
}

static bool is_table(const Node *table, Elem elem, int64_t rows, int64_t parts)
{
    Type wanted = type_new(elem, INTS(rows, parts));
    return type_equal(&table->type, &wanted);
}

bool infer_fourier(const Node *node, Type *type, Error *err)
{
    const Attrs *a = &node->attrs;
    const Node *x = node->in.at[FOURIER_X];
    Elem elem = x->type.elem;
    int64_t n = a->count;
    if (!is_fourier_length(n) || (a->onesided && n % 2))
        return fail(err, "there is no such Fourier transform of length %" PRId64, n);
    if (!ints_within("strides", a->strides, 1, 1, MAX_ELEMENTS, err))
        return false;
    int parts = a->onesided ? 1 + a->inverse : 2 - dim_equal(dim_of(x, -1), 1);
    if ((elem != F32 && elem != F64) || x->type.rank != 3 || !dim_equal(dim_of(x, -1), parts))
        return fail(err, "%s is not a list of signals for this transform", type_text(&x->type).text);
    if (!is_table(node->in.at[FOURIER_ROOTS], elem, n, 2) ||
        (node->in.len > FOURIER_WINDOW && (a->inverse || !is_table(node->in.at[FOURIER_WINDOW], elem, n, parts))))
        return fail(err, "the roots or the window do not fit the transform");

    int64_t bins = a->onesided ? n / 2 + 1 : n;
    int64_t step = a->strides.at[0];
    Dim frames = dim_div(dim_larger(dim_add(dim_of(x, 1), step - (a->inverse ? bins : n)), 0), step);
    *type = type_new(elem, SHAPE(dim_of(x, 0), frames, a->inverse ? n : bins, a->inverse && a->onesided ? 1 : 2));
    return true;
}
