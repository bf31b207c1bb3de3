/* Fourier transforms, their windows and the mel filter bank.
 *
 * A length whose prime factors are small has a primitive, the FFT. Any other is split into such a length and the rest
 * (Cooley and Tukey). A short rest is a product with its matrix, and a long one becomes a convolution of a length that
 * the FFT does take (Bluestein). So tables stay O(n).
 * Signals are [rows, n, parts], with one part if real and two if complex. */
#include "frontend/onnx/ops/helpers.h"

#include <math.h>

#include "ir/graph/fourier.h"

enum { LONGEST_DIRECT = 256 };      /* at which the product takes about as long as the convolution's two transforms */
enum { FORWARD = -1, INVERSE = 1 }; /* the sign of the exponent */

/* Stores e^(2 pi i turns / n), exactly at the quarter turns. */
static void set_root(const Tensor *table, int64_t index, int64_t turns, int64_t n)
{
    turns = (turns % n + n) % n;
    double angle = 2 * M_PI * (double)turns / (double)n;
    bool on_axis = 4 * turns % n == 0;
    tensor_set(table, 2 * index, (Scalar){.f = on_axis ? round(cos(angle)) : cos(angle)});
    tensor_set(table, 2 * index + 1, (Scalar){.f = on_axis ? round(sin(angle)) : sin(angle)});
}

/* [rows, columns, 2], holding e^(sign 2 pi i row column / n). */
static Node *roots(Importer *im, Elem elem, int64_t rows, int64_t columns, int64_t n, int sign)
{
    Tensor table;
    if (!new_table(im, elem, INTS(rows, columns, 2), &table))
        return graph_placeholder(im->graph);
    for (int64_t i = 0; i < rows * columns; i++)
        set_root(&table, i, sign * (i / columns) * (i % columns), n);
    return graph_constant(im->graph, "roots", table);
}

/* (re, im) becomes (-im, re). */
static Node *times_i(Graph *g, Node *z)
{
    Node *signs = shifted(g, scaled(g, op_iota(g, z->type.elem, 2), 2), -1);
    return op_mul(g, reverse_axis(g, z, z->type.rank - 1), signs);
}

/* x may be real; w is complex. */
static Node *complex_product(Graph *g, Node *x, Node *w)
{
    int last = x->type.rank - 1;
    Node *y = op_mul(g, part_of(g, x, last, 0, 1), w);
    if (fixed_dim(x, -1) == 1)
        return y;
    Node *turned = times_i(g, w);
    return op_add(g, y, op_mul(g, part_of(g, x, last, 1, 1), turned));
}

/* The primitive, on frames of length n. It takes no 16-bit floats. */
static Node *transform_frames(Importer *im, Node *x, Node *window, int64_t n, Attrs attrs)
{
    Graph *g = im->graph;
    Node *wide = widened(g, x);
    Node *table = op_reshape(g, part_of(g, roots(im, wide->type.elem, 2, n, n, FORWARD), 0, 1, 1), INTS(n, 2));
    attrs.count = n;
    return op_cast(g, op_fourier(g, wide, table, window ? widened(g, window) : NULL, attrs), x->type.elem);
}

static Node *fft(Importer *im, Node *x, int64_t n, int sign, bool onesided)
{
    Attrs attrs = {.strides = INTS(1), .inverse = sign == INVERSE, .onesided = onesided};
    return remove_axis(im->graph, transform_frames(im, x, NULL, n, attrs), 1);
}

/* Whether the primitive can do a real signal in half the work. */
static bool has_half_fft(int64_t n)
{
    return n % 2 == 0 && is_fourier_length(n);
}

static Node *transform(Importer *im, Node *x, int sign);

static Node *transform_directly(Importer *im, Node *x, int sign)
{
    Graph *g = im->graph;
    int64_t n = fixed_dim(x, 1);
    int64_t parts = fixed_dim(x, 2);
    Node *matrix = op_reshape(g, roots(im, x->type.elem, n, n, n, sign), INTS(n, 1, n, 2));
    if (parts == 2)
        matrix = op_concat(g, (Node *[]){matrix, times_i(g, matrix)}, 2, 1);
    matrix = op_reshape(g, matrix, INTS(n * parts, n * 2));
    matrix = sign == INVERSE ? scaled(g, matrix, 1 / (double)n) : matrix;
    Node *y = op_matmul(g, op_reshape(g, x, SHAPE(dim_of(x, 0), n * parts)), matrix, NULL);
    return op_reshape(g, y, SHAPE(dim_of(x, 0), n, 2));
}

/* [rows, a, b, parts] becomes [rows, b, a, 2], transformed along a. */
static Node *transform_columns(Importer *im, Node *x, int sign)
{
    Graph *g = im->graph;
    Shape s = shape_of(x);
    Node *lines = op_reshape(g, op_move_axis(g, x, 2, 1), SHAPE(dim_mul(s.at[0], s.at[2]), s.at[1], s.at[3]));
    return op_reshape(g, transform(im, lines, sign), SHAPE(s.at[0], s.at[2], s.at[1], 2));
}

static Node *transform_in_two(Importer *im, Node *x, int64_t a, int sign)
{
    Graph *g = im->graph;
    int64_t n = fixed_dim(x, 1);
    Node *y = transform_columns(im, op_reshape(g, x, SHAPE(dim_of(x, 0), a, n / a, fixed_dim(x, 2))), sign);
    y = transform_columns(im, complex_product(g, y, roots(im, x->type.elem, n / a, a, n, sign)), sign);
    return op_reshape(g, op_move_axis(g, y, 2, 1), SHAPE(dim_of(x, 0), n, 2));
}

/* Since 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp, between two products with it. */
static Node *transform_by_chirp(Importer *im, Node *x, int sign)
{
    Graph *g = im->graph;
    int64_t n = fixed_dim(x, 1);
    int64_t size = 1;
    while (size < 2 * n - 1)
        size *= 2;
    Tensor chirp;
    Tensor filter;
    if (!new_table(im, x->type.elem, INTS(n, 2), &chirp) || !new_table(im, x->type.elem, INTS(1, size, 2), &filter))
        return graph_placeholder(g);
    for (int64_t j = 0; j < n; j++) {
        set_root(&chirp, j, sign * j * j, 2 * n);
        set_root(&filter, j, -sign * j * j, 2 * n);
        set_root(&filter, (size - j) % size, -sign * j * j, 2 * n);
    }
    Node *w = graph_constant(g, "chirp", chirp);
    Node *response = transform(im, graph_constant(g, "chirp", filter), FORWARD);
    response = sign == INVERSE ? scaled(g, response, 1 / (double)n) : response;
    Node *spectrum = transform(im, zero_padded(g, complex_product(g, x, w), 1, 0, size - n), FORWARD);
    return complex_product(g, part_of(g, transform(im, complex_product(g, spectrum, response), INVERSE), 1, 0, n), w);
}

/* The inverse divides by the length. */
static Node *transform(Importer *im, Node *x, int sign)
{
    if (im->err->failed)
        return x;
    int64_t n = fixed_dim(x, 1);
    if (is_fourier_length(n))
        return fft(im, x, n, sign, false);
    if (n <= LONGEST_DIRECT)
        return transform_directly(im, x, sign);
    int64_t factor = (int64_t)sqrt((double)n);
    while (n % factor)
        factor--;
    return factor > 1 ? transform_in_two(im, x, factor, sign) : transform_by_chirp(im, x, sign);
}

/* Cut short, or filled up with zeros. */
static Node *with_length(Graph *g, Node *x, int64_t n)
{
    Dim kept = dim_smaller(dim_of(x, 1), n);
    return zero_padded(g, part_of(g, x, 1, 0, kept), 1, 0, dim_sub(n, kept));
}

/* The real signal with that half of a spectrum. Each bin counts twice, unless it is its own mirror image. */
static Node *real_inverse(Importer *im, Node *half, int64_t n)
{
    Graph *g = im->graph;
    if (has_half_fft(n) && fixed_dim(half, -1) == 2)
        return fft(im, with_length(g, half, n / 2 + 1), n, INVERSE, true);
    Node *doubled = op_pad(g, op_splat(g, half->type.elem, INTS((n - 1) / 2, 1), 2), INTS(1, 0), INTS(n % 2 == 0, 0),
                           (Scalar){.f = 1});
    Node *spectrum = with_length(g, op_mul(g, with_length(g, half, n / 2 + 1), doubled), n);
    return part_of(g, transform(im, spectrum, INVERSE), 2, 0, 1);
}

/* The first n / 2 + 1 bins. */
static Node *half_spectrum(Importer *im, Node *x)
{
    int64_t n = fixed_dim(x, 1);
    if (has_half_fft(n) && fixed_dim(x, -1) == 1)
        return fft(im, x, n, FORWARD, true);
    return part_of(im->graph, transform(im, x, FORWARD), 1, 0, n / 2 + 1);
}

static bool check_signal(Importer *im, const Node *x, int64_t length)
{
    return expect_range(im, fixed_dim(x, -1), "the size of the axis of real and imaginary parts", 1, 2) &&
           expect_range(im, length, "the length of the transform", 1, MAX_WINDOW);
}

static bool import_dft(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    bool inverse = attr_int(node, "inverse", 0);
    bool onesided = attr_int(node, "onesided", 0);
    int last = node->in[0]->type.rank - 2;
    int64_t given =
        node->in[2] ? require_const_int(im, node->in[2], "axis") : attr_int(node, "axis", node->opset < 20 ? 1 : -2);
    int axis = checked_axis(im->graph, given, last + 2);
    Dim size = dim_of(node->in[0], axis);
    int64_t n = node->in[1] ? require_const_int(im, node->in[1], "dft_length")
                            : dim_fixed(inverse && onesided ? dim_mul(dim_sub(size, 1), 2) : size);
    if (!expect_range(im, axis, "axis", 0, last) || !check_signal(im, node->in[0], n))
        return false;

    Node *x = op_move_axis(g, node->in[0], axis, last);
    Shape batch = shape_between(shape_of(x), 0, last);
    x = op_reshape(g, x, SHAPE(shape_count(batch), size, fixed_dim(x, -1)));
    Node *y = !onesided ? transform(im, with_length(g, x, n), inverse ? INVERSE : FORWARD)
              : inverse ? real_inverse(im, x, n)
                        : half_spectrum(im, with_length(g, x, n));
    y = op_reshape(g, y, shape_joined(batch, INTS(fixed_dim(y, 1), fixed_dim(y, 2))));
    node->out[0] = op_move_axis(g, y, last, axis);
    return true;
}

static bool import_stft(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    if (!expect_rank(im, node->in[0], "the signal", 2, 3)) /* PyTorch leaves out the axis of parts */
        return false;
    Node *x = node->in[0];
    x = op_reshape(g, x, SHAPE(dim_of(x, 0), dim_of(x, 1), fixed_dim(x, 2)));
    Node *window = node->in[2];
    int64_t hop = require_const_int(im, node->in[1], "frame_step");
    int64_t n = node->in[3] ? require_const_int(im, node->in[3], "frame_length")
                            : dim_fixed(window ? count_of(window) : dim_of(x, 1));
    Attrs frame = {.kernel = INTS(n), .strides = INTS(hop), .dilations = INTS(1)};
    Shape count;
    if (!check_signal(im, x, n) || !expect_range(im, hop, "frame_step", 1, MAX_ELEMENTS) ||
        !expect_shape(im, window, "the window", INTS(n)) || !window_places(im, &frame, SHAPE(dim_of(x, 1)), &count))
        return false;

    bool onesided = attr_int(node, "onesided", 1);
    int64_t parts = fixed_dim(x, 2);
    window = window ? op_broadcast(g, along_axis(g, window, 0, 2), INTS(n, parts)) : NULL;
    Node *y = NULL;
    if (is_fourier_length(n)) {
        Attrs attrs = {.strides = INTS(hop), .onesided = onesided && parts == 1 && has_half_fft(n)};
        y = transform_frames(im, x, window, n, attrs);
    } else {
        Node *frames = op_gather(g, x, tap_coordinates(g, &frame, count, 0), 1);
        frames = window ? op_mul(g, frames, window) : frames;
        y = transform(im, op_reshape(g, frames, SHAPE(dim_mul(dim_of(x, 0), count.at[0]), n, parts)), FORWARD);
    }
    int64_t bins = onesided ? n / 2 + 1 : n;
    y = op_reshape(g, part_of(g, y, (int)max_i64(y->type.rank - 2, 0), 0, bins),
                   SHAPE(dim_of(x, 0), count.at[0], bins, 2));
    node->out[0] = y;
    return true;
}

enum { HANN, HAMMING, BLACKMAN };

/* y = a - b cos(angle) + c cos(2 angle) */
static bool import_cosine_window(Importer *im, const OnnxNode *node)
{
    static const double terms[][3] = {
        [HANN] = {0.5, 0.5, 0}, [HAMMING] = {25.0 / 46, 21.0 / 46, 0}, [BLACKMAN] = {0.42, 0.5, 0.08}};
    const double *term = terms[node->op->variant];
    double chosen[3] = {0};
    if (node->op->variant == HAMMING && node->opset >= 29) {
        chosen[0] = attr_float(node, "alpha", 0.54F);
        chosen[1] = attr_float(node, "beta", 0.46F);
        term = chosen;
    }
    int64_t size = require_const_int(im, node->in[0], "the size");
    Tensor window;
    if (!new_table(im, F64, INTS(size), &window))
        return false;
    double period = (double)(size - !attr_int(node, "periodic", 1));
    for (int64_t i = 0; i < size; i++) {
        double angle = 2 * M_PI * (double)i / period;
        tensor_set(&window, i, (Scalar){.f = term[0] - term[1] * cos(angle) + term[2] * cos(2 * angle)});
    }
    node->out[0] =
        op_cast(im->graph, graph_constant(im->graph, node->name, window), layer_elem(node, "output_datatype", F32));
    return true;
}

static Node *read_number(Importer *im, Node *x, const char *what)
{
    expect_broadcast(im, x, what, SHAPE(1));
    return op_cast(im->graph, x, F64);
}

/* The bins at the corners of the triangles, evenly spaced in log(700 + hertz), as the mel scale is. */
static Node *mel_corners(Importer *im, const OnnxNode *node, int64_t count, int64_t length)
{
    Graph *g = im->graph;
    Node *low = read_number(im, node->in[3], "lower_edge_hertz");
    Node *high = shifted(g, read_number(im, node->in[4], "upper_edge_hertz"), 700);
    Node *base = shifted(g, low, 700);
    Node *fractions = scaled(g, op_iota(g, F64, count), 1 / (double)count);
    Node *hertz =
        op_add(g, low, op_mul(g, base, shifted(g, op_binary(g, S_POW, op_div(g, high, base), fractions), -1)));
    Node *rate = read_number(im, node->in[2], "sample_rate");
    return op_unary(g, S_FLOOR, op_div(g, scaled(g, hertz, (double)length + 1), rate));
}

static bool import_mel_weight_matrix(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    int64_t bands = require_const_int(im, node->in[0], "num_mel_bins");
    int64_t length = require_const_int(im, node->in[1], "dft_length");
    if (!expect_range(im, bands, "num_mel_bins", 0, MAX_WINDOW) ||
        !expect_range(im, length, "dft_length", 0, MAX_WINDOW))
        return false;
    Node *corners = mel_corners(im, node, bands + 2, length);
    Node *peak = part_of(g, corners, 0, 1, bands);
    Node *offset = op_sub(g, along_axis(g, op_iota(g, F64, length / 2 + 1), 0, 2), peak);
    Node *zero = op_number(g, F64, 0);
    Node *one = op_number(g, F64, 1);
    Node *rise = op_sub(g, peak, part_of(g, corners, 0, 0, bands));
    Node *fall = op_sub(g, part_of(g, corners, 0, 2, bands), peak);
    Node *width = op_max(g, op_select(g, op_binary(g, S_LT, offset, zero), rise, fall), one);
    Node *weights = op_max(g, op_sub(g, one, op_div(g, op_unary(g, S_ABS, offset), width)), zero);
    node->out[0] = op_cast(g, weights, layer_elem(node, "output_datatype", F32));
    return true;
}

const OnnxOp signal_ops[] = {
    {.name = "DFT",
     .since = 17,
     .inputs = {1, 3},
     .types = TYPES_FLOAT,
     .import = import_dft,
     .limit = "the length of the transform and the last axis must not vary"},
    {.name = "STFT",
     .since = 17,
     .inputs = {2, 4},
     .types = TYPES_FLOAT,
     .import = import_stft,
     .limit = "the length of a frame and the last axis must not vary"},
    {.name = "HannWindow",
     .since = 17,
     .inputs = {1, 1},
     .types = TYPES_INTEGER,
     .import = import_cosine_window,
     .variant = HANN},
    {.name = "HammingWindow",
     .since = 17,
     .inputs = {1, 1},
     .types = TYPES_INTEGER,
     .import = import_cosine_window,
     .variant = HAMMING},
    {.name = "BlackmanWindow",
     .since = 17,
     .inputs = {1, 1},
     .types = TYPES_INTEGER,
     .import = import_cosine_window,
     .variant = BLACKMAN},
    {.name = "MelWeightMatrix",
     .since = 17,
     .inputs = {5, 5},
     .types = TYPES_INTEGER,
     .import = import_mel_weight_matrix},
    {0},
};
