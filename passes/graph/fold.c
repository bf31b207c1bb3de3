/* Replaces an operation on constants with its value, unless storing that would cost more than computing it. */
#include "passes/passes.h"
#include "passes/quant/use_integers.h"

/* A result may be this large whatever it is made from, and a product may take this many multiplications. */
enum { SMALL_BYTES = 256 << 10, MAX_MACS = 1 << 24 };
/* A product packs a larger transposed matrix straight from the file, where folding would hold a second copy. */
enum { MAX_TRANSPOSED_BYTES = 256 << 20 };

/* Operands that were too large to keep may still be computed on the way to a result that is not, as when a few rows
 * are cut out of a table of positions. These bound that work. */
enum { MAX_TEMPORARIES = 64, MAX_TEMPORARY_BYTES = 256 << 20, MIN_SHRINKING = 8 };

typedef struct Temporaries {
    int count;
    int64_t bytes, largest;
} Temporaries;

static bool may_compute(const Node *node, Temporaries *t)
{
    if (is_quantized_weight(node) || dim_max(node_macs(node)) > MAX_MACS)
        return false;
    EACH (const Node, operand, node->in) {
        if (operand->op == OP_CONSTANT)
            continue;
        t->bytes += type_bytes(&operand->type);
        t->largest = max_i64(t->largest, type_bytes(&operand->type));
        if (++t->count > MAX_TEMPORARIES || t->bytes > MAX_TEMPORARY_BYTES || !may_compute(operand, t))
            return false;
    }
    return true;
}

static bool is_worth_folding(const Node *node)
{
    if (node->op == OP_TRANSPOSE && is_float(node->type.elem) && type_bytes(&node->type) > MAX_TRANSPOSED_BYTES)
        return false;
    Temporaries t = {0};
    if (!may_compute(node, &t))
        return false;
    /* An element-wise operation cuts nothing out. A causal mask would put a byte for each score among the weights. */
    int64_t allowed = node->op == OP_MAP ? 0 : t.largest / MIN_SHRINKING;
    /* Twice, so that float16 weights which are cast to float32 can be packed like any others. */
    for (int i = 0; !t.count && i < node->in.len; i++)
        allowed += 2 * type_bytes(&node->in.at[i]->type);
    return type_bytes(&node->type) <= max_i64(allowed, SMALL_BYTES);
}

static Node *fold(Graph *g, const Node *node, void *context)
{
    (void)context;
    if (!node->is_const_expr || node->op == OP_CONSTANT || !is_worth_folding(node))
        return NULL;
    /* What cannot be computed now is left to the run, which may never reach it. */
    const Tensor *value = node_evaluate((Node *)node, &(Error){0});
    return value ? graph_constant(g, node->in.len ? node->in.at[0]->name : NULL, *value) : NULL;
}

bool fold_constants(Graph *g)
{
    return graph_rewrite(g, fold, NULL);
}
