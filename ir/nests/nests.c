/* Which loop nest defines which primitive. */
#include "ir/kernel/kernel.h"

static void (*const nests[OP_COUNT])(Kernel *k) = {
    [OP_IOTA] = nest_iota,
    [OP_DIM] = nest_dim,
    [OP_PAD] = nest_pad,
    [OP_CONCAT] = nest_concat,
    [OP_GATHER] = nest_gather,
    [OP_SCATTER] = nest_scatter,
    [OP_UPDATE] = nest_update,
    [OP_RESAMPLE] = nest_resample,
    [OP_INTERPOLATE] = nest_interpolate,
    [OP_REDUCE] = nest_reduce,
    [OP_SOFTMAX] = nest_softmax,
    [OP_LOG_SOFTMAX] = nest_log_softmax,
    [OP_NORMALIZE] = nest_normalize,
    [OP_POWER_SUMS] = nest_power_sums,
    [OP_ARGREDUCE] = nest_argreduce,
    [OP_PREFIX] = nest_prefix,
    [OP_SORT] = nest_sort,
    [OP_COMPACT] = nest_compact,
    [OP_SUPPRESS] = nest_suppress,
    [OP_MATMUL] = nest_matmul,
    [OP_CONV] = nest_conv,
    [OP_COL2IM] = nest_col2im,
    [OP_POOL] = nest_pool,
    [OP_WEIGHT_ONLY_CONV] = nest_conv,
    [OP_BLOCK_MATMUL] = nest_block_matmul,
    [OP_FOURIER] = nest_fourier,
    [OP_TREES] = nest_trees,
};

void nest_generate(Kernel *k)
{
    if (elem_bits(k->out.type.elem) < 8) {
        k->parallel = false;
        /* The last byte may have bits that no element owns. */
        if (!k->anchor || !op_info(k->anchor->op)->updates_operand)
            st_store(k->b, k->out.pointer, ix(k->b, dim_sub(type_actual_bytes(&k->out.type), 1)), ex_int(k->b, U8, 0));
    }
    (k->anchor ? nests[k->anchor->op] : nest_map)(k);
}
