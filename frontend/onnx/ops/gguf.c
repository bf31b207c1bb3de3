/* DequantizePacked: the block formats of GGUF files, as ONNX's DequantizePacked.md lays them out.
 *
 * A block holds small integer codes and a few scales, and each value is scale * code + offset. A format's function only
 * says where those lie. Its operand is a matrix of bytes with one block in each row, and so are all results here. */
#include "frontend/onnx/ops/helpers.h"
#include "ir/quant/convert_ops.h"

typedef struct Blocks {
    Graph *g;
    Node *bytes;
} Blocks;

typedef struct Decoded {
    Node *codes;            /* I8 */
    Node *scales, *offsets; /* F32, each for an equal share of the codes. There may be no offsets */
} Decoded;

static Node *bytes_at(Blocks b, int start, int count)
{
    return part_of(b.g, b.bytes, 1, start, count);
}

static Node *signed_bytes_at(Blocks b, int start, int count)
{
    return op_bitcast(b.g, bytes_at(b, start, count), I8);
}

/* low | high << shift */
static Node *joined(Blocks b, Node *low, Node *high, int shift)
{
    return op_binary(b.g, S_OR, low, op_binary(b.g, S_SHL, high, scalar_like(b.g, high, shift)));
}

/* A little-endian F16 or F32, as an F32. */
static Node *float_at(Blocks b, int start, Elem elem)
{
    Elem word = elem == F16 ? U16 : U32;
    Node *bits = op_cast(b.g, bytes_at(b, start, 1), word);
    for (int i = 1; i < elem_size(elem); i++)
        bits = joined(b, bits, op_cast(b.g, bytes_at(b, start + i, 1), word), 8 * i);
    return op_cast(b.g, op_bitcast(b.g, bits, elem), F32);
}

static Node *as_blocks(Blocks b, Node *x)
{
    return op_reshape(b.g, x, INTS(fixed_dim(x, 0), ints_product(fixed_shape(x), 1, x->type.rank)));
}

/* `count` fields of some bits each, as U8. Their bytes come in runs: first the lowest field of each byte of a run, then
 * the next field of each, and so on. */
static Node *fields_at(Blocks b, int start, int count, int bits, int run)
{
    Graph *g = b.g;
    int size = count * bits / 8;
    Node *runs = op_reshape(g, bytes_at(b, start, size), INTS(fixed_dim(b.bytes, 0), size / run, 1, run));
    Node *shifts = along_axis(g, scaled(g, op_iota(g, U8, 8 / bits), bits), 0, 2);
    return as_blocks(b, op_binary(g, S_AND, op_binary(g, S_SHR, runs, shifts), op_number(g, U8, (1 << bits) - 1)));
}

static Node *centred(Blocks b, Node *fields, int zero)
{
    return shifted(b.g, op_cast(b.g, fields, I8), -zero);
}

/* The scales of a block's parts are small integers, times the F16 at `start`. */
static Node *times_half_at(Blocks b, int start, Node *integers)
{
    return op_mul(b.g, op_cast(b.g, integers, F32), float_at(b, start, F16));
}

static Node *looked_up(Blocks b, const int64_t table[16], Node *nibbles)
{
    return op_gather(b.g, op_cast(b.g, op_int64s(b.g, table, 16), I8), op_cast(b.g, nibbles, I32), 0);
}

/* The formats with one scale for a block. */

static Decoded decode_q1_0(Blocks b)
{
    return (Decoded){centred(b, scaled(b.g, fields_at(b, 2, 128, 1, 1), 2), 1), float_at(b, 0, F16), NULL};
}

static Decoded decode_q2_0(Blocks b)
{
    return (Decoded){centred(b, fields_at(b, 2, 64, 2, 1), 1), float_at(b, 0, F16), NULL};
}

static Decoded decode_q4_0(Blocks b)
{
    return (Decoded){centred(b, fields_at(b, 2, 32, 4, 16), 8), float_at(b, 0, F16), NULL};
}

static Decoded decode_q4_1(Blocks b)
{
    return (Decoded){centred(b, fields_at(b, 4, 32, 4, 16), 0), float_at(b, 0, F16), float_at(b, 2, F16)};
}

/* The fifth bits come first. */
static Node *five_bit_fields_at(Blocks b, int start)
{
    Node *low = fields_at(b, start + 4, 32, 4, 16);
    return joined(b, low, fields_at(b, start, 32, 1, 1), 4);
}

static Decoded decode_q5_0(Blocks b)
{
    return (Decoded){centred(b, five_bit_fields_at(b, 2), 16), float_at(b, 0, F16), NULL};
}

static Decoded decode_q5_1(Blocks b)
{
    return (Decoded){centred(b, five_bit_fields_at(b, 4), 0), float_at(b, 0, F16), float_at(b, 2, F16)};
}

/* Q8_0, and Q8_1, which also keeps a sum before its codes. */
static Decoded decode_q8(Blocks b)
{
    return (Decoded){signed_bytes_at(b, (int)fixed_dim(b.bytes, 1) - 32, 32), float_at(b, 0, F16), NULL};
}

static Decoded decode_q8_k(Blocks b)
{
    return (Decoded){signed_bytes_at(b, 4, 256), float_at(b, 0, F32), NULL};
}

/* A byte is a fraction of 256 whose first digits in base 3 are codes. Multiplying by 3 wraps the first one away. */
static Node *trits_at(Blocks b, int start, int run, int digits)
{
    static const int64_t powers[] = {1, 3, 9, 27, 81};
    Graph *g = b.g;
    Node *factors = along_axis(g, op_cast(g, op_int64s(g, powers, digits), U8), 0, 2);
    Node *fractions = op_cast(g, op_mul(g, insert_axis(g, bytes_at(b, start, run), 1), factors), U16);
    return as_blocks(b, op_binary(g, S_SHR, scaled(g, fractions, 3), op_number(g, U16, 8)));
}

static Decoded decode_tq1_0(Blocks b)
{
    Node *runs[] = {trits_at(b, 0, 32, 5), trits_at(b, 32, 16, 5), trits_at(b, 48, 4, 4)};
    return (Decoded){centred(b, op_concat(b.g, runs, COUNT_OF(runs), 1), 1), float_at(b, 52, F16), NULL};
}

static Decoded decode_tq2_0(Blocks b)
{
    return (Decoded){centred(b, fields_at(b, 0, 256, 2, 32), 1), float_at(b, 64, F16), NULL};
}

/* The K formats, whose blocks of 256 have 8 or 16 parts. */

static Decoded decode_q2_k(Blocks b)
{
    Node *nibbles = fields_at(b, 0, 32, 4, 16);
    Node *scales = times_half_at(b, 80, part_of(b.g, nibbles, 1, 0, 16));
    Node *depths = times_half_at(b, 82, part_of(b.g, nibbles, 1, 16, 16));
    return (Decoded){centred(b, fields_at(b, 16, 256, 2, 32), 0), scales, op_unary(b.g, S_NEG, depths)};
}

static Decoded decode_q3_k(Blocks b)
{
    Node *codes = fields_at(b, 32, 256, 2, 32);
    codes = joined(b, codes, fields_at(b, 0, 256, 1, 32), 2);
    Node *scales = fields_at(b, 96, 16, 4, 8);
    scales = joined(b, scales, fields_at(b, 104, 16, 2, 4), 4);
    return (Decoded){centred(b, codes, 4), times_half_at(b, 108, centred(b, scales, 32)), NULL};
}

/* Eight numbers of 6 bits: the scales of Q4_K and Q5_K (which = 0), or how far below 0 each part starts (1). The first
 * four have a byte each. The others have a nibble, and the two bits that those bytes leave. */
static Node *six_bit_numbers(Blocks b, int which)
{
    Graph *g = b.g;
    Node *own = bytes_at(b, 4 + 4 * which, 4);
    Node *nibbles = part_of(g, fields_at(b, 12, 8, 4, 4), 1, INT64_C(4) * which, 4);
    Node *halves[] = {op_binary(g, S_AND, own, op_number(g, U8, 63)), NULL};
    halves[1] = joined(b, nibbles, op_binary(g, S_SHR, own, op_number(g, U8, 6)), 4);
    return times_half_at(b, 2 * which, op_concat(g, halves, 2, 1));
}

static Decoded with_six_bit_scales(Blocks b, Node *fields)
{
    Node *scales = six_bit_numbers(b, 0);
    return (Decoded){centred(b, fields, 0), scales, op_unary(b.g, S_NEG, six_bit_numbers(b, 1))};
}

static Decoded decode_q4_k(Blocks b)
{
    return with_six_bit_scales(b, fields_at(b, 16, 256, 4, 32));
}

static Decoded decode_q5_k(Blocks b)
{
    Node *low = fields_at(b, 48, 256, 4, 32);
    return with_six_bit_scales(b, joined(b, low, fields_at(b, 16, 256, 1, 32), 4));
}

static Decoded decode_q6_k(Blocks b)
{
    Node *codes = fields_at(b, 0, 256, 4, 64);
    codes = joined(b, codes, fields_at(b, 128, 256, 2, 32), 4);
    return (Decoded){centred(b, codes, 32), times_half_at(b, 208, signed_bytes_at(b, 192, 16)), NULL};
}

/* The formats whose nibbles stand for unevenly spaced levels. */

static const int64_t iq4_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
/* The values of float4e2m1, doubled to make integers of them. The scales are halved to match. */
static const int64_t fp4_levels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static Decoded decode_iq4_nl(Blocks b)
{
    return (Decoded){looked_up(b, iq4_levels, fields_at(b, 2, 32, 4, 16)), float_at(b, 0, F16), NULL};
}

static Decoded decode_iq4_xs(Blocks b)
{
    Node *scales = fields_at(b, 4, 8, 4, 1);
    scales = times_half_at(b, 0, centred(b, joined(b, scales, fields_at(b, 2, 8, 2, 1), 4), 32));
    return (Decoded){looked_up(b, iq4_levels, fields_at(b, 8, 256, 4, 16)), scales, NULL};
}

/* The scale is a float8e8m0, but its NaN is one more power of two. */
static Decoded decode_mxfp4(Blocks b)
{
    Graph *g = b.g;
    Node *code = bytes_at(b, 0, 1);
    Node *halved = scaled(g, op_cast(g, op_bitcast(g, code, F8E8M0), F32), 0.5);
    Node *scale = op_select(g, op_binary(g, S_EQ, code, op_number(g, U8, 255)), op_number(g, F32, 0x1p127), halved);
    return (Decoded){looked_up(b, fp4_levels, fields_at(b, 1, 32, 4, 16)), scale, NULL};
}

/* The scales are float8e4m3fn without a sign. Of its two NaNs, 127 counts as 0 and 255 as the number that it spells. */
static Decoded decode_nvfp4(Blocks b)
{
    Graph *g = b.g;
    Node *codes = bytes_at(b, 0, 4);
    Node *sizes = op_unary(g, S_ABS, op_cast(g, op_bitcast(g, codes, F8E4M3FN), F32));
    sizes = op_select(g, op_binary(g, S_EQ, codes, op_number(g, U8, 127)), op_number(g, F32, 0), sizes);
    sizes = op_select(g, op_binary(g, S_EQ, codes, op_number(g, U8, 255)), op_number(g, F32, 480), sizes);
    return (Decoded){looked_up(b, fp4_levels, fields_at(b, 4, 64, 4, 8)), scaled(g, sizes, 0.5), NULL};
}

typedef struct Format {
    const char *name;
    int values, bytes; /* of a block */
    Decoded (*decode)(Blocks b);
} Format;

static const Format formats[] = {
    {"gguf:q1_0", 128, 18, decode_q1_0},    {"gguf:q2_0", 64, 18, decode_q2_0},
    {"gguf:q4_0", 32, 18, decode_q4_0},     {"gguf:q4_1", 32, 20, decode_q4_1},
    {"gguf:q5_0", 32, 22, decode_q5_0},     {"gguf:q5_1", 32, 24, decode_q5_1},
    {"gguf:q8_0", 32, 34, decode_q8},       {"gguf:q8_1", 32, 36, decode_q8},
    {"gguf:q2_k", 256, 84, decode_q2_k},    {"gguf:q3_k", 256, 110, decode_q3_k},
    {"gguf:q4_k", 256, 144, decode_q4_k},   {"gguf:q5_k", 256, 176, decode_q5_k},
    {"gguf:q6_k", 256, 210, decode_q6_k},   {"gguf:q8_k", 256, 292, decode_q8_k},
    {"gguf:tq1_0", 256, 54, decode_tq1_0},  {"gguf:tq2_0", 256, 66, decode_tq2_0},
    {"gguf:iq4_nl", 32, 18, decode_iq4_nl}, {"gguf:iq4_xs", 256, 136, decode_iq4_xs},
    {"gguf:mxfp4", 32, 17, decode_mxfp4},   {"gguf:nvfp4", 64, 36, decode_nvfp4},
};

static const Format *find_format(Importer *im, const char *name)
{
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (streq(name, formats[i].name))
            return &formats[i];
    fail(im->err, "the format '%s' is not supported", name);
    fail_note(im->err, "quantise the model to a format without a codebook, such as gguf:q4_k or gguf:q2_k");
    return NULL;
}

static bool import_dequantize_packed(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Ints shape = attr_ints(node, "shape");
    Elem elem = attr_elem(node, "output_dtype", F32);
    Type type = type_new(elem, shape);
    const Format *format = require_attr(node, "format") ? find_format(im, attr_string(node, "format", "")) : NULL;
    if (!format || !require_attr(node, "shape") || !check_type(&type, im->err))
        return false;
    if (x->type.elem != U8 || !is_float(elem))
        return fail(im->err, "it turns uint8 into floats, not %s into %s", elem_name(x->type.elem), elem_name(elem));
    if (!shape.len || shape.at[shape.len - 1] % format->values)
        return fail(im->err, "the rows of %s are not whole blocks of %d", type_text(&type).text, format->values);
    int64_t blocks = type_fixed_count(&type) / format->values;
    if (!expect_shape(im, x, "the input", INTS(blocks * format->bytes)))
        return false;

    Decoded d = format->decode((Blocks){g, op_reshape(g, x, INTS(blocks, format->bytes))});
    int64_t parts = fixed_dim(d.scales, 1);
    Node *codes = op_reshape(g, d.codes, INTS(blocks, parts, format->values / parts));
    Node *y = op_dequantize(g, codes, insert_axis(g, d.scales, 2), op_number(g, I8, 0));
    y = d.offsets ? op_add(g, y, insert_axis(g, d.offsets, 2)) : y;
    node->out[0] = op_cast(g, op_reshape(g, y, shape), elem);
    return true;
}

const OnnxOp gguf_ops[] = {
    {.name = "DequantizePacked",
     .since = 29,
     .inputs = {1, 1},
     .import = import_dequantize_packed,
     .limit = "not the IQ1, IQ2 and IQ3 formats, which index codebooks"},
    {0},
};
