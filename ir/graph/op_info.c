/* What each primitive is like. Passes ask this table, and never the order of `enum Op`.
 * tests/unit/test_op_info.c holds every row against the way that its primitive behaves. */
#include "ir/graph/graph.h"

enum { MANY = INT32_MAX };

static const OpInfo infos[OP_COUNT] = {
    [OP_INPUT] = {"input", 0, 0},
    [OP_CONSTANT] = {"constant", 0, 0},
    [OP_SPLAT] = {"splat", 0, 0},
    [OP_IOTA] = {"iota", 0, 0, .takes_epilogue = true},
    [OP_DIM] = {"dim", 0, 0, .takes_epilogue = true},
    [OP_SIZE] = {"size", 1, 1},
    [OP_SEED] = {"seed", 0, 0},
    [OP_MAP] = {"map", 1, 3},
    [OP_RESHAPE] = {"reshape", 1, 1, .is_view = true, .only_reorders = true},
    [OP_TRANSPOSE] = {"transpose", 1, 1, .is_view = true, .only_reorders = true},
    [OP_SLICE] = {"slice", 1, 1, .is_view = true},
    [OP_BROADCAST] = {"broadcast", 1, 1, .is_view = true},
    [OP_STRETCH] = {"stretch", 1, 1, .is_view = true},
    [OP_PAD] = {"pad", 1, 1, .takes_epilogue = true},
    [OP_CONCAT] = {"concat", 1, MANY, .takes_epilogue = true, .has_axis = true},
    [OP_GATHER] = {"gather", 2, 2, .takes_epilogue = true, .has_axis = true},
    [OP_SCATTER] = {"scatter", 3, 3, .reads_result = true, .updates_operand = true, .has_axis = true},
    [OP_UPDATE] = {"update", 2, 3, .reads_result = true, .updates_operand = true, .has_axis = true},
    [OP_RESAMPLE] = {"resample", 3, 3, .takes_epilogue = true, .has_axis = true},
    [OP_INTERPOLATE] = {"interpolate", 3, MANY, .takes_epilogue = true},
    [OP_REDUCE] = {"reduce", 1, 1, .takes_epilogue = true},
    [OP_ARGREDUCE] = {"argreduce", 1, 1, .takes_epilogue = true, .has_axis = true},
    [OP_PREFIX] = {"prefix", 1, 1, .takes_epilogue = true, .has_axis = true},
    [OP_SORT] = {"sort", 1, 1, .reads_result = true, .has_axis = true},
    [OP_COMPACT] = {"compact", 1, 1, .takes_epilogue = true},
    [OP_SUPPRESS] = {"suppress", 5, 5, .reads_result = true},
    [OP_SOFTMAX] = {"softmax", 1, 1, .takes_epilogue = true, .has_axis = true},
    [OP_LOG_SOFTMAX] = {"log_softmax", 1, 1, .takes_epilogue = true, .has_axis = true},
    [OP_NORMALIZE] = {"normalize", 1, 1, .takes_epilogue = true},
    [OP_POWER_SUMS] = {"power_sums", 1, 1, .takes_epilogue = true},
    [OP_MATMUL] = {"matmul", 2, 3, .takes_epilogue = true, .is_layer = true},
    [OP_CONV] = {"conv", 2, 3, .takes_epilogue = true, .is_layer = true, .has_window = true},
    [OP_WEIGHT_ONLY_CONV] = {"scaled_conv", 3, 3, .takes_epilogue = true, .is_layer = true, .has_window = true},
    [OP_BLOCK_MATMUL] = {"block_matmul", 4, 4, .takes_epilogue = true, .is_layer = true},
    [OP_COL2IM] = {"col2im", 1, 1, .reads_result = true, .has_window = true},
    [OP_POOL] = {"pool", 1, 1, .takes_epilogue = true, .has_window = true},
    [OP_FOURIER] = {"fourier", 2, 3, .reads_result = true},
    [OP_TREES] = {"trees", 5, 5, .takes_epilogue = true},
    [OP_IF] = {"if", 1, MANY, .bodies = 2, .is_control_flow = true},
    [OP_WHILE] = {"while", 1, MANY, .bodies = 1, .is_control_flow = true},
    [OP_RESULT] = {"result", 1, 1},
    [OP_STOW] = {"stow", 1, 1},
    [OP_FUSED] = {"fused", 0, MANY, .bodies = 1, .is_fused = true},
    [OP_CHAIN] = {"fused", 0, MANY, .bodies = 1, .is_fused = true}, /* the text tells it by its count */
};

const OpInfo *op_info(Op op)
{
    assert(infos[op].name);
    return &infos[op];
}
