/* Brings activations into the form that a multiplying instruction takes, and applies it. */
#include "backend/kernels/quant/dot.h"

bool has_narrow_weights(const Kernel *k)
{
    bool is_product = defined_by(k->anchor, OP_CONV) || defined_by(k->anchor, OP_MATMUL);
    return defined_by(k->anchor, OP_WEIGHT_ONLY_CONV) ||
           (is_product && is_byte(k->in[0].type.elem) && k->in[1].type.elem != U16);
}

/* As onnxruntime's quantisers make them with reduce_range. */
static bool has_small_weights(const Kernel *k)
{
    const Tensor *weights = k->in[1].constant;
    if (!weights || weights->type.elem != I8)
        return false;
    const int8_t *values = (const int8_t *)weights->blob->data;
    for (int64_t i = 0, count = type_fixed_count(&weights->type); i < count; i++)
        if (abs(values[i]) > MAX_SMALL_WEIGHT)
            return false;
    return true;
}

DotInstruction choose_dot(const KernelContext *ctx, int max_group, int64_t rows, int64_t columns)
{
    if (ctx->k->anchor->op == OP_WEIGHT_ONLY_CONV)
        return expanding_dot(ctx->target);
    int lanes = ctx->options->for_c_compiler ? ctx->target->lanes : lanes_for(columns, MAX_LANES);
    return integer_dot(ctx->target, (DotLimits){max_group, lanes, rows, has_small_weights(ctx->k)});
}

bool suits_large_blocks(const KernelContext *ctx, const DotInstruction *dot)
{
    const Operand *weights = &ctx->k->in[1];
    bool broadcasts_words = dot->lanes > 1 && (dot->factor == U8 || dot->group == 2);
    return broadcasts_words && weights->constant && weights->type.elem == I8 && !ctx->options->small &&
           has_l2_cache(&ctx->target->machine);
}

bool widens_bytes(const DotInstruction *dot)
{
    return dot->kind == EX_DOT_I16 && dot->group == 4;
}

/* Helium has too few registers, and narrows as it stores. */
bool takes_double_vectors(const KernelContext *ctx, const DotInstruction *dot)
{
    const Target *target = ctx->target;
    return dot->lanes > 1 && dot->lanes <= target->lanes && !target_has(target, "mve") && !ctx->options->for_c_compiler;
}

static bool is_table_of_small_integers(const Operand *o, int64_t channels)
{
    if (!o->constant || o->type.elem != I32 || type_fixed_count(&o->constant->type) != channels)
        return false;
    for (int64_t i = 0; i < channels; i++)
        if (tensor_get(o->constant, i).i < INT8_MIN || tensor_get(o->constant, i).i > INT8_MAX)
            return false;
    return true;
}

/* A table of shifts takes four bytes for each channel, which is nearly half of what a 3 x 3 depthwise filter does. */
void narrow_epilogue_tables(KernelContext *ctx)
{
    int64_t channels = dim_max(dim_of(ctx->k->anchor, -1));
    for (int i = 0; !has_l2_cache(&ctx->target->machine) && i < ctx->k->epilogue.len; i++) {
        Operand *table = &ctx->k->epilogue.at[i].source;
        if (!is_table_of_small_integers(table, channels))
            continue;
        Tensor bytes = context_new_weights(ctx, I8, INTS(channels));
        for (int64_t at = 0; at < channels; at++)
            tensor_set(&bytes, at, tensor_get(table->constant, at));
        table->pointer = context_add_weights(ctx, bytes);
        table->type.elem = I8;
    }
}

int factor_offset(const DotInstruction *dot, Elem activations)
{
    if (!is_byte(dot->factor) || dot->factor == activations)
        return 0;
    return dot->factor == U8 ? 128 : -128;
}

Expr *to_factors(Builder *b, const DotInstruction *dot, Expr *x)
{
    if (dot->factor == BF16)
        return bfloat16_factors(b, x);
    Expr *factors = ex_convert(b, x, dot->factor);
    return factor_offset(dot, x->elem) ? ex_xor(b, factors, ex_int(b, dot->factor, 128)) : factors;
}

Expr *as_factors(Builder *b, const DotInstruction *dot, Expr *cells)
{
    return dot->group == 2 ? ex_bitcast(b, ex_convert(b, cells, I16), I32) : cells;
}

Expr *load_word_of(Builder *b, const DotInstruction *dot, Expr *factors, Expr *word)
{
    return ex_bitcast(b, ex_load(b, dot->factor, factors, ix_times(b, word, dot->group), FULL(dot->group)), I32);
}

Expr *padding_value(Kernel *k)
{
    Elem elem = k->in[0].type.elem;
    return is_byte(elem) ? ex_int(k->b, elem, k->anchor->attrs.value.i) : ex_number(k->b, elem, 0);
}

Expr *multiply_add(Builder *b, const DotInstruction *dot, Expr *x, Expr *w, Expr *sum)
{
    if (dot->kind == EX_FMA) /* NEON multiplies by a narrow lane, and other units by a whole scalar */
        x = ex_convert(b, dot->by_element ? ex_splat(b, x, sum->lanes) : x, sum->elem);
    x = ex_splat(b, x, sum->lanes);
    if (dot->kind == EX_FMA)
        return ex_fma(b, x, ex_convert(b, w, sum->elem), sum);
    if (dot->kind == EX_DOT_HALVES) /* whose 16 bits hold no more than one step */
        return ex_dot(b, EX_DOT_I16, ex_dot(b, dot->kind, x, w, ex_like(b, sum, 0)), ex_int(b, I32, 0x00010001), sum);
    Expr *parts[MAX_LANES];
    for (int i = 0; i < sum->lanes; i += dot->lanes) {
        Expr *x_part = ex_lanes(b, x, i, dot->lanes);
        Expr *w_part = ex_lanes(b, w, i, dot->lanes);
        Expr *sum_part = ex_lanes(b, sum, i, dot->lanes);
        /* It is the second operand that can be an element. */
        parts[i / dot->lanes] = dot->by_element ? ex_dot(b, dot->kind, w_part, x_part, sum_part)
                                                : ex_dot(b, dot->kind, x_part, w_part, sum_part);
    }
    return ex_join(b, parts, sum->lanes / dot->lanes);
}

Expr *initial_sums(Kernel *k, Expr *channel, Lanes lanes)
{
    bool has_bias = k->anchor->op != OP_WEIGHT_ONLY_CONV && k->anchor->in.len > 2;
    Expr *start = has_bias ? operand_load(k->b, &k->in[2], channel, lanes) : ex_number(k->b, k->anchor->type.elem, 0);
    return ex_splat(k->b, start, lanes.count);
}

/* All are finished before any is stored, so that the compiler may reuse what the epilogue loads for each channel. */
void store_together(Kernel *k, Expr *const *indices, Expr **sums, int count, Lanes lanes)
{
    for (int i = 0; i < count; i++)
        sums[i] = kernel_finish_value(k, indices[i], sums[i], lanes);
    for (int i = 0; i < count; i++)
        operand_store(k->b, &k->out, indices[i], sums[i], lanes);
}
