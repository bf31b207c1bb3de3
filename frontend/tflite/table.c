/* Joins the operator tables. */
#include "frontend/tflite/importer.h"
#include "frontend/tflite/tflite.h"

static const TfliteOp *const tables[] = {
    tflite_layer_ops,     tflite_arithmetic_ops, tflite_activation_ops, tflite_reduction_ops, tflite_shape_ops,
    tflite_slice_ops,     tflite_resize_ops,     tflite_gather_ops,     tflite_control_ops,   tflite_recurrent_ops,
    tflite_scatter_ops,   tflite_convert_ops,    tflite_softmax_ops,    tflite_svdf_ops,      tflite_variable_ops,
    tflite_selection_ops, tflite_detection_ops,
};

const TfliteOp *find_tflite_op(const TfliteOperator *source)
{
    for (int i = 0; i < COUNT_OF(tables); i++)
        for (const TfliteOp *op = tables[i]; op->name; op++)
            if (streq(op->name, source->type) && op->is_custom == source->is_custom)
                return op;
    return NULL;
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(const TfliteSupport *const *)a)->name, (*(const TfliteSupport *const *)b)->name);
}

TfliteSupports tflite_operators(Arena *arena)
{
    static const char *const ways[] = {
        [AS_STORED] = "as stored", [FIXED_POINT] = "fixed point", [BY_TABLE] = "by table", [VIA_FLOAT] = "in float"};
    TfliteSupports rows = {0};
    for (int i = 0; i < COUNT_OF(tables); i++) {
        for (const TfliteOp *op = tables[i]; op->name; op++) {
            TfliteSupport row = {op->name, ways[op->arithmetic], op->limit};
            PUSH(arena, rows, arena_copy(arena, &row, sizeof row));
        }
    }
    if (rows.len)
        qsort((void *)rows.at, (size_t)rows.len, sizeof(TfliteSupport *), by_name);
    return rows;
}
