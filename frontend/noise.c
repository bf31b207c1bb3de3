/* SplitMix64 (Steele, Lea and Flood, 2014) as element-wise operations, which then fuse with whatever uses the noise. */
#include "frontend/noise.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>

#include "frontend/flat_indices.h"
#include "frontend/formulas.h"

#define GOLDEN_GAMMA UINT64_C(0x9e3779b97f4a7c15) /* 2^64 over the golden ratio */

bool read_seed(const char *text, Seed *seed, Error *err)
{
    *seed = (Seed){.is_argument = text && streq(text, "argument")};
    if (!text || seed->is_argument)
        return true;
    char *end = NULL;
    errno = 0;
    seed->number = strtoull(text, &end, 10);
    return (isdigit((unsigned char)text[0]) && !*end && !errno) ||
           fail(err, "-seed takes a whole number below 2^64, or 'argument', not '%s'", text);
}

static Node *word(Graph *g, uint64_t value)
{
    Tensor number = tensor_new(g->arena, type_new(U64, (Shape){0}));
    tensor_set(&number, 0, (Scalar){.u = value});
    return graph_constant(g, NULL, number);
}

static Node *shifted_right(Graph *g, Node *x, int bits)
{
    return op_binary(g, S_SHR, x, word(g, (uint64_t)bits));
}

static Node *xor_shift(Graph *g, Node *x, int bits)
{
    return op_binary(g, S_XOR, x, shifted_right(g, x, bits));
}

static Node *mixed(Graph *g, Node *x)
{
    x = xor_shift(g, x, 30);
    x = xor_shift(g, op_mul(g, x, word(g, UINT64_C(0xbf58476d1ce4e5b9))), 27);
    return xor_shift(g, op_mul(g, x, word(g, UINT64_C(0x94d049bb133111eb))), 31);
}

/* The generator's outputs at these positions, from a state of `key`. */
static Node *bits_at(Graph *g, Node *key, Node *positions)
{
    Node *gamma = word(g, GOLDEN_GAMMA);
    Node *steps = op_mul(g, op_cast(g, positions, U64), gamma);
    return mixed(g, op_add(g, steps, op_add(g, key, gamma)));
}

Node *derived_key(Graph *g, Node *key, Node *integer)
{
    return mixed(g, bits_at(g, key, integer));
}

Node *key_of_number(Graph *g, uint64_t number)
{
    return bits_at(g, word(g, number), word(g, 0));
}

/* FNV-1a. It is spelled out here because the same seed must draw the same numbers in every version. */
static uint64_t hash_of_name(const char *name)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * UINT64_C(0x100000001b3);
    return hash;
}

Node *key_of_name(Graph *g, const ImportOptions *options, const char *name)
{
    Seed seed;
    read_seed(options->seed, &seed, g->err);
    Node *start = mixed(g, seed.is_argument ? graph_add(g, OP_SEED, NULL, 0, &(Attrs){0}) : word(g, seed.number));
    return derived_key(g, start, word(g, hash_of_name(name)));
}

static int significant_bits(Elem elem)
{
    return elem == F64 ? 53 : 24;
}

/* The top bits as a fraction. Vector units convert signed integers best, and those of 32 bits. */
static Node *as_fraction(Graph *g, Node *bits, Elem elem)
{
    Node *top = op_cast(g, shifted_right(g, bits, 64 - significant_bits(elem)), elem == F64 ? I64 : I32);
    return scaled(g, op_cast(g, top, elem), ldexp(1, -significant_bits(elem)));
}

static Node *random_bits(Graph *g, Node *key, Shape shape)
{
    return bits_at(g, key, op_reshape(g, op_iota(g, I64, shape_count(shape)), shape));
}

Node *uniform_noise(Graph *g, Node *key, Elem elem, Shape shape)
{
    return as_fraction(g, random_bits(g, key, shape), elem);
}

/* The Box-Muller transform. For F32 one word is enough for both of its fractions. */
Node *normal_noise(Graph *g, Node *key, Elem elem, Shape shape)
{
    Node *bits = random_bits(g, key, shape);
    Node *more = elem == F64 ? mixed(g, bits) : op_binary(g, S_SHL, bits, word(g, 32));
    Node *above_zero = shifted(g, op_unary(g, S_NEG, as_fraction(g, bits, elem)), 1);
    Node *radius = op_unary(g, S_SQRT, op_unary(g, S_ABS, scaled(g, op_unary(g, S_LOG, above_zero), 2)));
    return op_mul(g, radius, op_unary(g, S_COS, scaled(g, as_fraction(g, more, elem), acos(-1))));
}

/* A binary search in each row's running sum, for the number of entries that are at most a uniform share of its total.
 */
Node *sample_classes(Graph *g, Node *key, Node *logits, Dim samples)
{
    Dim classes = dim_of(logits, 1);
    Shape shape = SHAPE(dim_of(logits, 0), samples);
    if (!require_at_most(g, 1, classes))
        fail(g->err, "there are no classes to draw from");
    Node *sums = op_prefix(g, S_ADD, op_cast(g, op_softmax(g, logits, 1), F64), 1);
    Node *total = op_slice_axis(g, sums, 1, dim_sub(classes, 1), 1, 1);
    Node *share = op_mul(g, uniform_noise(g, key, F64, shape), total);
    Node *row_starts = times_size(g, axis_indices(g, shape, 0), classes);
    Node *found = op_splat(g, I64, shape, 0);
    int64_t step = 1;
    while (2 * step < dim_max(classes))
        step *= 2;
    for (; step > 0; step /= 2) {
        Node *further = clamped_to_axis(g, shifted(g, found, (double)step), classes);
        Node *before = op_gather(g, merge_leading(g, sums, 2), shifted(g, op_add(g, row_starts, further), -1), 0);
        found = op_select(g, op_binary(g, S_LE, before, share), further, found);
    }
    return found;
}
