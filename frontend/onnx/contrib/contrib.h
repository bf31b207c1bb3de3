/* The operators that onnxruntime's optimiser, its quantisers and the builder of onnxruntime-genai add to ONNX's. They
 * have no specification beyond their schemas, so they mean what onnxruntime's CPU kernels compute. */
#ifndef NNCC_FRONTEND_ONNX_CONTRIB_CONTRIB_H
#define NNCC_FRONTEND_ONNX_CONTRIB_CONTRIB_H

#include "frontend/onnx/ops/helpers.h"

/* The start of a row. The last two arguments are the least and the most inputs. */
#define MICROSOFT(op_name, function, ...)                                                                              \
    .name = "com.microsoft." op_name, .since = 1, .inputs = {__VA_ARGS__}, .import = (function)

/* Fails if the node has the input, which `what` names. */
bool refuse_input(const OnnxNode *node, int input, const char *what);
/* Fails unless the attribute is absent or 0. */
bool refuse_option(const OnnxNode *node, const char *name);

#endif
