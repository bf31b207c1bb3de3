/* Brings activations into the form that a multiplying instruction takes, and applies it. */
#include "backend/kernels/quant/dot.h"

bool has_narrow_weights(const Kernel *k)
{
    bool is_product = defined_by(k->anchor, OP_CONV) || defined_by(k->anchor, OP_MATMUL);
    return defined_by(k->anchor, OP_WEIGHT_ONLY_CONV) ||
           (is_product && is_byte(k->in[0].type.elem) && k->in[1].type.elem != U16);
}

DotInstruction choose_dot(const KernelContext *ctx, int max_group)
{
    return ctx->k->anchor->op == OP_WEIGHT_ONLY_CONV ? expanding_dot(ctx->target) : integer_dot(ctx->target, max_group);
}

bool takes_double_vectors(const KernelContext *ctx, const DotInstruction *dot)
{
    return dot->lanes > 1 && !ctx->options->for_c_compiler;
}

int factor_offset(const DotInstruction *dot, Elem activations)
{
    if (!is_byte(dot->factor) || dot->factor == activations)
        return 0;
    return dot->factor == U8 ? 128 : -128;
}

Expr *to_factors(Builder *b, const DotInstruction *dot, Expr *x)
{
    Expr *factors = ex_convert(b, x, dot->factor);
    return factor_offset(dot, x->elem) ? ex_xor(b, factors, ex_int(b, dot->factor, 128)) : factors;
}

Expr *padding_value(Kernel *k)
{
    Elem elem = k->in[0].type.elem;
    return is_byte(elem) ? ex_int(k->b, elem, k->anchor->attrs.value.i) : ex_number(k->b, elem, 0);
}

Expr *multiply_add(Builder *b, const DotInstruction *dot, Expr *x, Expr *w, Expr *sum)
{
    if (dot->kind != EX_FMA) {
        Expr *parts[MAX_LANES];
        for (int i = 0; i < sum->lanes; i += dot->lanes) {
            Expr *x_part = ex_lanes(b, x, i, dot->lanes);
            Expr *w_part = ex_lanes(b, w, i, dot->lanes);
            parts[i / dot->lanes] = ex_dot(b, dot->kind, x_part, w_part, ex_lanes(b, sum, i, dot->lanes));
        }
        return ex_join(b, parts, sum->lanes / dot->lanes);
    }
    x = ex_convert(b, ex_splat(b, x, sum->lanes), sum->elem);
    return ex_fma(b, x, ex_convert(b, w, sum->elem), sum);
}

Expr *initial_sums(Kernel *k, Expr *channel, Lanes lanes)
{
    bool has_bias = k->anchor->op != OP_WEIGHT_ONLY_CONV && k->anchor->in.len > 2;
    Expr *start = has_bias ? operand_load(k->b, &k->in[2], channel, lanes) : ex_number(k->b, k->anchor->type.elem, 0);
    return ex_splat(k->b, start, lanes.count);
}
