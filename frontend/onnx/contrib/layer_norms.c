/* Layer normalisations with the sum before them: of a residual connection, or of BERT's three embeddings. */
#include "frontend/onnx/contrib/contrib.h"

#include "ir/quant/convert_ops.h"

enum { RMS, CENTRED };

/* Over the last axis. beta may be NULL. */
static Node *normalized(const OnnxNode *node, Node *x, bool subtract_mean, Node *gamma, Node *beta)
{
    Graph *g = node->im->graph;
    expect_shape(node->im, gamma, "gamma", SHAPE(dim_of(x, -1)));
    expect_shape(node->im, beta, "beta", SHAPE(dim_of(x, -1)));
    Node *y = op_mul(g, op_normalize(g, x, subtract_mean, attr_float(node, "epsilon", 1e-12)), gamma);
    return beta ? op_add(g, y, beta) : y;
}

/* The norm of input + skip + bias. That sum is the last output, since the next residual connection starts from it. */
static bool import_skip_norm(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    bool has_beta = node->op->variant == CENTRED;
    Node *bias = node->in[3 + has_beta];
    if (!expect_broadcast(im, node->in[1], "skip", shape_of(node->in[0])) ||
        !expect_shape(im, bias, "the bias", SHAPE(dim_of(node->in[0], -1))))
        return false;
    Node *sum = node->out[3] = op_add(g, bias ? op_add(g, node->in[0], bias) : node->in[0], node->in[1]);
    node->out[0] = normalized(node, sum, has_beta, node->in[2], has_beta ? node->in[3] : NULL);
    return true;
}

/* onnxruntime puts this one into the default domain, which does not define it. */
static bool import_simplified_norm(Importer *im, const OnnxNode *node)
{
    node->out[0] = apply_standard(node, "RMSNormalization", node->in, 2);
    return !im->err->failed;
}

enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
/* In the quantised form, the scale and the zero point of each table follow it at these distances. */
enum { TO_SCALE = 6, TO_ZERO_POINT = 11 };
enum { FLOATS, QUANTIZED };

/* Some rows of an input, or all of it, as floats. */
static Node *look_up(const OnnxNode *node, int input, Node *indices)
{
    Importer *im = node->im;
    Graph *g = im->graph;
    Node *x = node->in[input];
    if (indices && expect_rank(im, x, "a table of embeddings", 2, 2) && expect_integers(im, indices, "the ids"))
        x = op_gather(g, x, indices, 0);
    if (node->op->variant == FLOATS)
        return x;
    Node *scale = node->in[input + TO_SCALE];
    Node *zero_point = node->in[input + TO_ZERO_POINT];
    if (!scale || !zero_point) {
        fail(im->err, "its input %d has no scale or no zero point", input);
        return x;
    }
    return op_dequantize(g, x, checked_scalar(im, scale, "a scale"), checked_scalar(im, zero_point, "a zero point"));
}

/* How many tokens each sequence has, as Attention takes its mask. Without a mask onnxruntime gives zeros. */
static Node *count_tokens(Graph *g, Node *mask, Dim batch)
{
    if (!mask)
        return op_splat(g, I32, SHAPE(batch), 0);
    Node *is_token = op_cast(g, op_binary(g, S_EQ, mask, scalar_like(g, mask, 1)), I32);
    return op_reshape(g, op_reduce(g, S_ADD, is_token, INTS(1)), SHAPE(batch));
}

static bool import_embed_norm(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *const *in = node->in;
    Shape tokens = shape_of(in[WORD_IDS]);
    if (!in[WORDS] || !in[POSITIONS] || !in[GAMMA] || !in[BETA] || !in[SEGMENT_IDS] != !in[SEGMENTS])
        return fail(im->err, "it needs two tables, gamma and beta, and segment ids just if it has their table");
    Node *positions = node->op->variant == FLOATS ? in[POSITION_IDS] : NULL;
    if (!expect_rank(im, in[WORD_IDS], "input_ids", 2, 2) ||
        !expect_shape(im, in[SEGMENT_IDS], "segment_ids", tokens) || !expect_shape(im, in[MASK], "the mask", tokens) ||
        !expect_broadcast(im, positions, "position_ids", tokens))
        return false;
    positions = positions ? positions : op_iota(g, I64, tokens.at[1]);
    Node *sum = op_add(g, look_up(node, WORDS, in[WORD_IDS]), look_up(node, POSITIONS, positions));
    if (in[SEGMENTS])
        sum = op_add(g, sum, look_up(node, SEGMENTS, in[SEGMENT_IDS]));
    node->out[0] = normalized(node, sum, true, look_up(node, GAMMA, NULL), look_up(node, BETA, NULL));
    node->out[1] = count_tokens(g, in[MASK], tokens.at[0]);
    node->out[2] = sum;
    return true;
}

const OnnxOp layer_norm_ops[] = {
    {MICROSOFT("SkipLayerNormalization", import_skip_norm, 3, 5), .outputs = 4, .types = TYPES_FLOAT,
     .variant = CENTRED},
    {MICROSOFT("SkipSimplifiedLayerNormalization", import_skip_norm, 3, 4), .outputs = 4, .types = TYPES_FLOAT,
     .variant = RMS},
    {MICROSOFT("EmbedLayerNormalization", import_embed_norm, 1, 9), .outputs = 3, .variant = FLOATS},
    {MICROSOFT("QEmbedLayerNormalization", import_embed_norm, 1, 18), .outputs = 2, .variant = QUANTIZED},
    {.name = "SimplifiedLayerNormalization",
     .since = 1,
     .inputs = {2, 2},
     .outputs = 2,
     .types = TYPES_FLOAT,
     .import = import_simplified_norm},
    {0},
};
