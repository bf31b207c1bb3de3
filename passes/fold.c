/* Replaces an operation on constants with its value, unless storing that would cost more than computing it. */
#include "passes/passes.h"
#include "passes/quantized.h"

/* A result may be this large whatever it is made from, and a product may take this many multiplications. */
enum { SMALL_BYTES = 256 << 10, MOST_MACS = 1 << 24 };
/* A product packs a larger transposed matrix straight from the file, where folding would hold a second copy. */
enum { MOST_TRANSPOSED_BYTES = 256 << 20 };

static bool is_worth_folding(const Node *node)
{
    if (node->op == OP_TRANSPOSE && is_float(node->type.elem) && type_bytes(&node->type) > MOST_TRANSPOSED_BYTES)
        return false;
    int64_t operand_bytes = 0;
    EACH (const Node, operand, node->in) {
        if (operand->op != OP_CONSTANT)
            return false;
        operand_bytes += type_bytes(&operand->type);
    }
    /* Twice, so that float16 weights which are cast to float32 can be packed like any others. */
    return type_bytes(&node->type) <= max_i64(2 * operand_bytes, SMALL_BYTES) && node_macs(node) <= MOST_MACS;
}

static Node *fold(Graph *g, const Node *node, void *context)
{
    (void)context;
    if (!node->is_static || node->op == OP_CONSTANT || is_packed_weight(node) || !is_worth_folding(node))
        return NULL;
    /* What cannot be computed now is left to the run, which may never reach it. */
    const Tensor *value = node_evaluate((Node *)node, &(Error){0});
    return value ? graph_constant(g, node->in.len ? node->in.at[0]->name : NULL, *value) : NULL;
}

bool fold_constants(Graph *g)
{
    return graph_rewrite(g, fold, NULL);
}
