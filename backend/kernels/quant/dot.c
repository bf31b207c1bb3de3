/* The choice of a multiplying instruction. None saturates: x86's vpmaddubsw would be faster, and is sometimes wrong. */
#include "backend/kernels/quant/dot.h"

/* The first row that fits is taken. */
static const struct {
    const char *feature;
    DotInstruction dot;
} choices[] = {
    {"avx512vnni", {"dot4", EX_DOT_U8, U8, 4, 16}}, {"avx512bw", {"dot2", EX_DOT_I16, I16, 2, 16}},
    {"avxvnni", {"dot4", EX_DOT_U8, U8, 4, 8}},     {"avx2", {"dot2", EX_DOT_I16, I16, 2, 8}},
    {"sse2", {"dot2", EX_DOT_I16, I16, 2, 4}},      {"simd128", {"dot2", EX_DOT_I16, I16, 2, 4}},
    {"dotprod", {"dot4", EX_DOT_I8, I8, 4, 4}},     {"neon", {"widening", EX_FMA, I16, 1, 4}},
    {"dsp", {"dot4", EX_DOT_I8, I8, 4, 1}},         {"dsp", {"dot2", EX_DOT_I16, I16, 2, 1}},
};

bool has_narrow_weights(const Kernel *k)
{
    bool is_product = defined_by(k->anchor, OP_CONV) || defined_by(k->anchor, OP_MATMUL);
    return defined_by(k->anchor, OP_WEIGHT_ONLY_CONV) ||
           (is_product && is_byte(k->in[0].type.elem) && k->in[1].type.elem != U16);
}

DotInstruction choose_dot(const KernelContext *ctx, int largest_group)
{
    const Target *target = ctx->target;
    if (ctx->k->anchor->op == OP_WEIGHT_ONLY_CONV)
        return (DotInstruction){"expanding", EX_FMA, F32, 1, target->lanes};
    for (int i = 0; i < COUNT_OF(choices); i++) {
        const DotInstruction *a = &choices[i].dot;
        /* The DSP extension of ARMv5 has no dual multiply. */
        bool exists = a->lanes > 1 || target_has(target, "v7");
        if (exists && a->group <= largest_group && a->lanes <= target->lanes && target_has(target, choices[i].feature))
            return *a;
    }
    return (DotInstruction){"widening", EX_FMA, I16, 1, target->lanes};
}

bool takes_double_vectors(const KernelContext *ctx, const DotInstruction *a)
{
    return a->lanes > 1 && !ctx->options->for_c_compiler;
}

int factor_offset(const DotInstruction *a, Elem activations)
{
    if (!is_byte(a->factor) || a->factor == activations)
        return 0;
    return a->factor == U8 ? 128 : -128;
}

Expr *to_factors(Builder *b, const DotInstruction *a, Expr *x)
{
    Expr *factors = ex_convert(b, x, a->factor);
    return factor_offset(a, x->elem) ? ex_xor(b, factors, ex_int(b, a->factor, 128)) : factors;
}

Expr *padding_value(Kernel *k)
{
    Elem elem = k->in[0].type.elem;
    return is_byte(elem) ? ex_int(k->b, elem, k->anchor->attrs.value.i) : ex_number(k->b, elem, 0);
}

Expr *multiply_add(Builder *b, const DotInstruction *a, Expr *x, Expr *w, Expr *sum)
{
    if (a->kind != EX_FMA) {
        Expr *parts[MAX_LANES];
        for (int i = 0; i < sum->lanes; i += a->lanes) {
            Expr *x_part = ex_lanes(b, x, i, a->lanes);
            Expr *w_part = ex_lanes(b, w, i, a->lanes);
            parts[i / a->lanes] = ex_dot(b, a->kind, x_part, w_part, ex_lanes(b, sum, i, a->lanes));
        }
        return ex_join(b, parts, sum->lanes / a->lanes);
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
