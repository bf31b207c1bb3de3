/* Offers a kernel to each tuned generator in turn. */
#include "backend/kernels/quant/quant.h"

typedef struct Generator {
    bool (*generate)(KernelContext *ctx);
    bool any_size; /* whether it is offered kernels whose sizes vary at run time */
} Generator;

static const Generator generators[] = {
    {generate_quant_depthwise, .any_size = true},
    {generate_winograd, .any_size = true},
    {generate_quant_gemm, .any_size = true},
    {generate_block_gemm, .any_size = true},
    {generate_attention, .any_size = true},
    {generate_reduced_product, .any_size = true},
    {generate_line_buffer, .any_size = true},
    {generate_planar_depthwise, .any_size = true},
    {generate_stencil, .any_size = true},
    {generate_transposed_depthwise, .any_size = true},
    {generate_conv, .any_size = true},
    {generate_matmul, .any_size = true},
    {generate_transpose, .any_size = true},
    {generate_shuffle, .any_size = true},
    {generate_fourier, .any_size = true},
    {generate_trees, .any_size = true},
    {generate_sort, .any_size = true},
};

/* Tuned kernels take operands that have elements and are no 16-bit floats, and store whole bytes. A chain's operands
 * include those of its epilogues, such as a mask, so its generator checks the types stage by stage. */
static bool is_ordinary(const Kernel *k)
{
    for (int i = 0; k->anchor && i < k->anchor->in.len; i++)
        if (type_max_count(&k->in[i].type) == 0 || (!k->stages.len && is_16_bit_float(k->in[i].type.elem)))
            return false;
    return elem_bits(k->out.type.elem) >= 8;
}

KernelContext stage_context(const KernelContext *ctx, int stage)
{
    KernelContext result = *ctx;
    result.k = ctx->k->stages.at[stage];
    result.k->lanes = ctx->k->lanes;
    result.k->parallel = ctx->k->parallel;
    return result;
}

/* What a chain means: each stage in turn, with all of its result in memory. */
static void generate_stages(KernelContext *ctx)
{
    Kernel *chain = ctx->k;
    for (int i = 0; i < chain->stages.len; i++) {
        KernelContext stage = stage_context(ctx, i);
        const Type *result = &stage.k->out.type;
        if (i + 1 < chain->stages.len)
            link_stages(chain, i, (Operand){.pointer = context_add_scratch(ctx, result->elem, type_max_count(result))});
        generate_kernel(&stage);
    }
}

void generate_kernel(KernelContext *ctx)
{
    for (int i = 0; !ctx->options->plain && is_ordinary(ctx->k) && i < COUNT_OF(generators); i++)
        if ((generators[i].any_size || kernel_is_fixed(ctx->k)) && generators[i].generate(ctx))
            return;
    if (ctx->k->stages.len)
        generate_stages(ctx);
    else
        nest_generate(ctx->k);
}
