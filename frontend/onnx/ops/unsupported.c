/* The operators that are refused, each with its reason. */
#include "frontend/onnx/operator.h"

#define DATA_DEPENDENT "the size of its output depends on the data"
#define RANDOM "it is random"
#define STRINGS "it works on strings"

/* Older PyTorch writes a range as the NonZero of a constant. Row i holds the coordinates on axis i. */
static bool import_non_zero(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    const Tensor *set = require_const_tensor(im, op_cast(im->graph, x, BOOL), "its input");
    int64_t found = 0;
    for (int64_t i = 0; set && i < fixed_count(x); i++)
        found += tensor_get(set, i).i;
    Type type = type_new(I64, INTS(x->type.rank, found));
    if (!set || type_bytes(&type) > MAX_FOLD_BYTES)
        return fail(im->err, "its result is past the limit of %" PRId64 " bytes for folding", MAX_FOLD_BYTES);
    Tensor result = tensor_new(im->arena, type);
    for (int64_t i = 0, column = 0; i < fixed_count(x); i++) {
        if (!tensor_get(set, i).i)
            continue;
        for (int64_t axis = x->type.rank - 1, rest = i; axis >= 0; rest /= fixed_dim(x, axis--))
            tensor_set(&result, axis * found + column, (Scalar){.i = rest % fixed_dim(x, axis)});
        column++;
    }
    node->out[0] = graph_constant(im->graph, NULL, result);
    return true;
}

const OnnxOp left_out_ops[] = {
    {.name = "NonZero",
     .since = 9,
     .inputs = {1, 1},
     .import = import_non_zero,
     .only_folded = true,
     .limit = DATA_DEPENDENT ", so its input must be a constant"},
    {.name = "Compress", .limit = DATA_DEPENDENT},
    {.name = "ImageDecoder", .limit = DATA_DEPENDENT},
    {.name = "NonMaxSuppression", .limit = DATA_DEPENDENT},
    {.name = "Unique", .limit = DATA_DEPENDENT},
    {.name = "Bernoulli", .limit = RANDOM},
    {.name = "Multinomial", .limit = RANDOM},
    {.name = "RandomNormal", .limit = RANDOM},
    {.name = "RandomNormalLike", .limit = RANDOM},
    {.name = "RandomUniform", .limit = RANDOM},
    {.name = "RandomUniformLike", .limit = RANDOM},
    {.name = "RegexFullMatch", .limit = STRINGS},
    {.name = "StringConcat", .limit = STRINGS},
    {.name = "StringNormalizer", .limit = STRINGS},
    {.name = "StringSplit", .limit = STRINGS},
    {.name = "TfIdfVectorizer", .limit = "it works on text"},
    {0},
};
