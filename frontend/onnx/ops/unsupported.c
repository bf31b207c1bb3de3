/* The operators that are refused, each with its reason. */
#include "frontend/onnx/operator.h"

#define STRINGS "it works on strings"

const OnnxOp left_out_ops[] = {
    {.name = "ImageDecoder", .limit = "it decodes picture files"},
    {.name = "RegexFullMatch", .limit = STRINGS},
    {.name = "StringConcat", .limit = STRINGS},
    {.name = "StringNormalizer", .limit = STRINGS},
    {.name = "StringSplit", .limit = STRINGS},
    {.name = "TfIdfVectorizer", .limit = "it works on text"},
    {0},
};
