/* Einsum. The operands are joined from left to right, each pair by one batched matrix product. */
#include "frontend/onnx/ops/helpers.h"

/* A label is a letter, in the order of ASCII, or one of the axes under an ellipsis, which are aligned at their end. */
enum { LETTERS = 52, LABEL_COUNT = LETTERS + MAX_RANK };
typedef uint64_t Labels; /* a set */

typedef struct Term {
    Node *x;
    Ints labels; /* one for each axis */
} Term;

typedef struct Equation {
    Importer *im;
    const char *text, *at;
    Dim sizes[LABEL_COUNT];
    Labels seen, repeated;
} Equation;

static Labels only(int64_t label)
{
    return (Labels)1 << label;
}

static Labels set_of(Ints labels)
{
    Labels set = 0;
    for (int i = 0; i < labels.len; i++)
        set |= only(labels.at[i]);
    return set;
}

static Ints those_in(Ints labels, Labels set)
{
    Ints kept = {0};
    for (int i = 0; i < labels.len; i++)
        if (set & only(labels.at[i]))
            ints_push(&kept, labels.at[i]);
    return kept;
}

static int place_of(Ints labels, int64_t label)
{
    int place = 0;
    while (place < labels.len && labels.at[place] != label)
        place++;
    return place;
}

static Shape sizes_of(const Equation *e, Ints labels)
{
    Shape sizes = {0};
    for (int i = 0; i < labels.len; i++)
        shape_push(&sizes, e->sizes[labels.at[i]]);
    return sizes;
}

static bool reject(const Equation *e, const char *why)
{
    return fail(e->im->err, "the equation '%s' %s", e->text, why);
}

static bool add_label(const Equation *e, Ints *labels, int label)
{
    if (labels->len == MAX_RANK)
        return reject(e, "is past the limit on the rank of a tensor");
    ints_push(labels, label);
    return true;
}

static bool skip(Equation *e, const char *token)
{
    e->at += strspn(e->at, " ");
    bool found = strncmp(e->at, token, strlen(token)) == 0;
    e->at += found ? strlen(token) : 0;
    return found;
}

/* Reads letters and at most one ellipsis, which stands for `hidden` axes. */
static Ints parse_term(Equation *e, int hidden)
{
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    Ints labels = {0};
    for (bool had_ellipsis = false;;) {
        if (skip(e, had_ellipsis ? "" : "...") && !had_ellipsis) {
            had_ellipsis = true;
            for (int i = hidden; i > 0; i--)
                add_label(e, &labels, LABEL_COUNT - i);
        } else if (*e->at && strchr(letters, *e->at)) {
            add_label(e, &labels, (int)(strchr(letters, *e->at++) - letters));
        } else {
            return labels;
        }
    }
}

static bool parse_operand(Equation *e, Term *term)
{
    Equation ahead = *e;
    int rank = term->x->type.rank;
    term->labels = parse_term(e, rank - parse_term(&ahead, 0).len);
    if (term->labels.len != rank)
        return reject(e, "does not fit the ranks of the inputs");
    for (int i = 0; i < rank; i++) {
        int64_t label = term->labels.at[i];
        Dim size = dim_of(term->x, i);
        Dim known = e->seen & only(label) ? e->sizes[label] : DIM(1);
        bool may_broadcast = !dims_never_equal(size, DIM(1)) || !dims_never_equal(known, DIM(1));
        if (!require_equal(e->im->graph, size, dim_of(term->x, place_of(term->labels, label))) ||
            (!may_broadcast && dims_never_equal(size, known)))
            return reject(e, "gives one label to axes of different sizes");
        e->sizes[label] = common_shape(e->im->graph, SHAPE(known), SHAPE(size)).at[0];
        e->repeated |= e->seen & only(label);
        e->seen |= only(label);
    }
    return !e->im->err->failed;
}

/* Without an arrow, the result has the ellipsis and then the letters that occur once. */
static bool parse_result(Equation *e, Ints *labels)
{
    int hidden = __builtin_popcountll(e->seen >> LETTERS);
    if (skip(e, "->")) {
        *labels = parse_term(e, hidden);
    } else {
        for (int i = hidden; i > 0; i--)
            add_label(e, labels, LABEL_COUNT - i);
        for (int label = 0; label < LETTERS; label++)
            if (e->seen & ~e->repeated & only(label))
                add_label(e, labels, label);
    }
    if (*e->at)
        return reject(e, "is malformed, or has more terms than there are inputs");
    if ((set_of(*labels) & ~e->seen) || __builtin_popcountll(set_of(*labels)) != labels->len)
        return reject(e, "has a label in its result that is unknown or repeated");
    return !e->im->err->failed;
}

/* The labels must be the term's own, in any order. */
static Node *arranged(Graph *g, Term term, Ints labels)
{
    for (int i = 0; i < labels.len; i++)
        labels.at[i] = place_of(term.labels, labels.at[i]);
    return op_transpose(g, term.x, labels);
}

static Ints without_axis(Ints list, int axis)
{
    return ints_joined(ints_between(list, 0, axis), ints_between(list, axis + 1, list.len));
}

/* Of an axis of n * n elements. A stride is fixed, so a size that varies takes a gather. */
static Node *diagonal(Graph *g, Node *x, int axis, Dim n)
{
    if (dim_is_fixed(n))
        return op_slice_axis(g, x, axis, 0, n.constant + 1, n);
    return op_gather(g, x, times_size(g, op_iota(g, I64, n), dim_add(n, 1)), axis);
}

/* Takes the diagonal of axes with one label, and drops axes of size 1 that only broadcast. */
static Term with_distinct_labels(const Equation *e, Term t)
{
    Graph *g = e->im->graph;
    Shape sizes = sizes_of(e, t.labels);
    for (int axis = 0; axis < sizes.len; axis++)
        sizes.at[axis] = dim_equal(dim_of(t.x, axis), 1) ? DIM(1) : sizes.at[axis];
    t.x = op_broadcast(g, t.x, sizes);
    for (int axis = t.labels.len - 1; axis >= 0 && !g->err->failed; axis--) {
        int twin = place_of(t.labels, t.labels.at[axis]);
        Dim n = dim_of(t.x, axis);
        Shape shape = shape_permute(shape_of(t.x), without_axis(ints_iota(t.labels.len), axis));
        if (!dim_equal(n, e->sizes[t.labels.at[axis]])) {
            t = (Term){op_reshape(g, t.x, shape), without_axis(t.labels, axis)};
        } else if (twin < axis) {
            shape.at[twin] = dim_mul(n, n);
            Node *flat = op_reshape(g, op_move_axis(g, t.x, axis, twin + 1), shape);
            t = (Term){diagonal(g, flat, twin, n), without_axis(t.labels, axis)};
        }
    }
    return t;
}

static Term summed_to(const Equation *e, Term t, Labels kept)
{
    Graph *g = e->im->graph;
    Ints axes = {0};
    for (int i = 0; i < t.labels.len; i++)
        if (!(kept & only(t.labels.at[i])))
            ints_push(&axes, i);
    Ints labels = those_in(t.labels, kept);
    return (Term){op_reshape(g, op_reduce(g, S_ADD, t.x, axes), sizes_of(e, labels)), labels};
}

static Node *as_matrices(const Equation *e, Term t, Ints batch, Ints rows, Ints columns)
{
    Shape shape = SHAPE(shape_count(sizes_of(e, rows)), shape_count(sizes_of(e, columns)));
    if (batch.len)
        shape = shape_joined(SHAPE(shape_count(sizes_of(e, batch))), shape);
    return op_reshape(e->im->graph, arranged(e->im->graph, t, ints_joined(ints_joined(batch, rows), columns)), shape);
}

static Term contract(const Equation *e, Term a, Term b, Labels kept)
{
    Graph *g = e->im->graph;
    a = summed_to(e, a, kept | set_of(b.labels));
    b = summed_to(e, b, kept | set_of(a.labels));
    Labels shared = set_of(a.labels) & set_of(b.labels);
    Ints batch = those_in(a.labels, shared & kept);
    Ints inner = those_in(a.labels, shared & ~kept);
    Ints rows = those_in(a.labels, ~shared);
    Ints columns = those_in(b.labels, ~shared);
    Ints labels = ints_joined(batch, rows);
    for (int i = 0; i < columns.len; i++)
        add_label(e, &labels, (int)columns.at[i]);
    Node *left = as_matrices(e, a, batch, rows, inner);
    Node *right = as_matrices(e, b, batch, inner, columns);
    Node *product = inner.len ? op_cast(g, op_matmul(g, left, right, NULL), left->type.elem) : op_mul(g, left, right);
    return (Term){op_reshape(g, product, sizes_of(e, labels)), labels};
}

static bool import_einsum(Importer *im, const OnnxNode *node)
{
    Equation e = {.im = im, .text = attr_string(node, "equation", "")};
    e.at = e.text;
    Term *terms = NEW_ARRAY(im->arena, Term, node->inputs);
    for (int i = 0; i < node->inputs; i++) {
        terms[i].x = node->in[i];
        if (!require_attr(node, "equation") || (i > 0 && !skip(&e, ",")) || !parse_operand(&e, &terms[i]))
            return reject(&e, "has fewer terms than there are inputs");
    }
    Ints result = {0};
    if (!parse_result(&e, &result))
        return false;

    Labels *needed = NEW_ARRAY(im->arena, Labels, node->inputs); /* after each operand */
    for (int i = node->inputs - 1; i >= 0; i--) {
        terms[i] = with_distinct_labels(&e, terms[i]);
        needed[i] = i + 1 < node->inputs ? needed[i + 1] | set_of(terms[i + 1].labels) : set_of(result);
    }
    Term total = summed_to(&e, terms[0], needed[0]);
    for (int i = 1; i < node->inputs; i++)
        total = contract(&e, total, terms[i], needed[i]);
    node->out[0] = arranged(im->graph, total, result);
    return true;
}

const OnnxOp einsum_ops[] = {
    {.name = "Einsum", .since = 12, .inputs = {1, VARIADIC}, .types = TYPES_NUMBER, .import = import_einsum},
    {0},
};
