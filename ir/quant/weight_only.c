/* Expands integer weights by their table of scales and zero points. */
#include "ir/quant/weight_only.h"

static int64_t filter_size(const Node *conv)
{
    return fixed_count(conv->in.at[1]) / fixed_dim(conv, -1);
}

int64_t scaled_block(const Node *conv)
{
    return filter_size(conv) / fixed_dim(conv->in.at[2], 1);
}

Expr *scaled_weights(Kernel *k, Expr *q, Expr *block, Expr *channel, Lanes lanes)
{
    Builder *b = k->b;
    const Operand *table = &k->in[2];
    Expr *index = ix_madd(b, block, type_fixed_dim(&table->type, 2), channel);
    Expr *steps = ex_convert(b, ex_convert(b, q, I32), F32);
    if (type_fixed_dim(&table->type, 0) == 2)
        steps = ex_sub(b, steps, operand_load(b, table, ix_plus(b, index, type_fixed_count(&table->type) / 2), lanes));
    return ex_mul(b, steps, operand_load(b, table, index, lanes));
}

Expr *scaled_weight_at(Kernel *k, Expr *index)
{
    Builder *b = k->b;
    int64_t size = filter_size(k->anchor);
    Expr *block = ix_div(b, ix_mod(b, index, size), scaled_block(k->anchor));
    return scaled_weights(k, operand_load(b, &k->in[1], index, SCALAR), block, ix_div(b, index, size), SCALAR);
}
