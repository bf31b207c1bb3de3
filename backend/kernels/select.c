/* Offers a kernel to each tuned generator in turn. */
#include "backend/kernels/quant/quant.h"

static bool (*const generators[])(Job *job) = {
    generate_int8_depthwise, generate_int8_product, generate_attention, generate_bands,     generate_slide,
    generate_winograd,       generate_conv,         generate_matmul,    generate_transpose,
};

/* Tuned kernels take operands with elements, and store whole bytes. */
static bool is_ordinary(const Kernel *k)
{
    for (int i = 0; k->anchor && i < k->anchor->in.len; i++)
        if (type_count(&k->in[i].type) == 0)
            return false;
    return elem_bits(k->out.type.elem) >= 8;
}

Job stage_job(const Job *job, int stage)
{
    Job result = *job;
    result.k = job->k->stages.at[stage];
    result.k->lanes = job->k->lanes;
    result.k->parallel = job->k->parallel;
    return result;
}

/* What a chain means: each stage in turn, with all of its result in memory. */
static void generate_stages(Job *job)
{
    Kernel *chain = job->k;
    for (int i = 0; i < chain->stages.len; i++) {
        Job stage = stage_job(job, i);
        const Type *result = &stage.k->out.type;
        if (i + 1 < chain->stages.len)
            link_stages(chain, i, (Operand){.pointer = job_add_scratch(job, result->elem, type_count(result))});
        generate_kernel(&stage);
    }
}

void generate_kernel(Job *job)
{
    for (int i = 0; !job->options->plain && is_ordinary(job->k) && i < COUNT_OF(generators); i++)
        if (generators[i](job))
            return;
    if (job->k->stages.len)
        generate_stages(job);
    else
        nest_generate(job->k);
}
