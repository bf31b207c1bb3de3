/* A costly function of one 8-bit tensor has only 256 results, so it becomes a table. The function may be a whole
 * formula with a quantiser after each step, as GELU and SiLU are in most files. */
#include "passes/quant/use_integers.h"

enum { MAX_STEPS = 64 };

typedef struct Formula {
    Node *source; /* the bytes that it is a function of */
    int steps;
    bool is_costly;
} Formula;

static bool is_lookup(const Node *node)
{
    return node->op == OP_GATHER && node->in.at[0]->is_const_expr && node->in.at[1]->type.elem == U8 &&
           ints_equal(fixed_shape(node->in.at[0]), INTS(256));
}

static bool is_costly(const Node *node)
{
    return is_lookup(node) || scalar_info(node->attrs.scalar)->is_costly;
}

/* Whether the node is made of the source, single numbers, maps and lookups. */
static bool trace(Formula *f, const Node *node)
{
    if (node == f->source || node->is_const_expr)
        return node == f->source || fixed_count(node) == 1;
    if ((node->op != OP_MAP && !is_lookup(node)) || ++f->steps > MAX_STEPS)
        return false;
    f->is_costly |= is_costly(node);
    for (int i = is_lookup(node); i < node->in.len; i++)
        if (!trace(f, node->in.at[i]))
            return false;
    return true;
}

/* Every path from the result passes through the source, so one path finds all that could be it. The earliest wins. */
static Formula find_formula(const Node *result)
{
    Formula best = {0};
    const Node *at = result;
    for (int depth = 0; depth < MAX_STEPS && !at->is_const_expr && (at->op == OP_MAP || is_lookup(at)); depth++) {
        int operand = 0;
        while (at->in.at[operand]->is_const_expr)
            operand++;
        Formula f = {.source = at->in.at[operand]};
        if (is_byte(f.source->type.elem) && trace(&f, result))
            best = f;
        at = f.source;
    }
    return best;
}

/* The same function of other values. */
static Node *replay(Graph *g, const Formula *f, Node *node, Node *values)
{
    if (node == f->source || node->is_const_expr)
        return node == f->source ? values : node;
    Node *in[3] = {0};
    for (int i = 0; i < node->in.len; i++)
        in[i] = replay(g, f, node->in.at[i], values);
    graph_inherit(g, node);
    return op_like(g, node, in);
}

Node *activation_as_lookup(Graph *g, const Node *quantize)
{
    Formula f = mapped_by(quantize, S_QUANTIZE) ? find_formula(quantize) : (Formula){0};
    if (!f.is_costly)
        return NULL;
    Node *results = replay(g, &f, (Node *)quantize, op_all_values(g, f.source->type.elem));
    Node *table = op_reshape(g, results, INTS(fixed_count(results)));
    table->name = "table";
    return op_reshape(g, op_lookup(g, f.source, try_fold(g, table, NULL)), shape_of(quantize));
}
