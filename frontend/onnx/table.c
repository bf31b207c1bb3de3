/* Joins the operator tables. */
#include "frontend/onnx/importer.h"
#include "frontend/onnx/ml/ml.h"
#include "frontend/onnx/ops/helpers.h"

static const OnnxOp *const tables[] = {
    activation_ops, cast_ops,   constant_ops, elementwise_ops, indexing_ops, reduction_ops, shape_ops,    slicing_ops,
    sequence_ops,   branch_ops, loop_ops,     selection_ops,   random_ops,   left_out_ops,  LAYER_TABLES, ML_TABLES,
};

static int by_name(const void *a, const void *b)
{
    return strcmp((*(const OnnxOp *const *)a)->name, (*(const OnnxOp *const *)b)->name);
}

OnnxOps onnx_operators(Arena *arena)
{
    OnnxOps ops = {0};
    for (int i = 0; i < COUNT_OF(tables); i++)
        for (const OnnxOp *op = tables[i]; op->name; op++)
            PUSH(arena, ops, op);
    if (ops.len)
        qsort((void *)ops.at, (size_t)ops.len, sizeof(OnnxOp *), by_name);
    return ops;
}

OperatorRows list_onnx_operators(Arena *arena)
{
    OperatorRows rows = {0};
    OnnxOps ops = onnx_operators(arena);
    EACH (const OnnxOp, op, ops)
        PUSH(arena, rows,
             (OperatorRow){op->name, op->import ? op->since : 0, op->import ? NEWEST_OPSET : 0, op->limit});
    return rows;
}
