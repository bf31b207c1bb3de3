/* TFLite_Detection_PostProcess, the custom operator at the end of the Object Detection API's SSD models. It decodes
 * boxes from their anchors, suppresses them, and gives boxes, classes, scores and a count. Rows past the count are 0.
 */
#include <math.h>

#include "frontend/flat_indices.h"
#include "frontend/formulas.h"
#include "frontend/selection.h"
#include "frontend/tflite/flexbuffer.h"
#include "frontend/tflite/operator.h"

enum { ENCODINGS, PREDICTIONS, ANCHORS };
enum { OUT_BOXES, OUT_CLASSES, OUT_SCORES, OUT_COUNT, OUTPUTS };

/* Without a default, which is then NaN, the option must be there. */
static double read_option(Graph *g, const TfliteNode *node, const char *name, double otherwise)
{
    double value = 0;
    if (!flex_number(node->source->custom_options, name, &value) && isnan(value = otherwise))
        fail(g->err, "its option '%s' is missing", name);
    return value;
}

static int64_t read_count(Graph *g, const TfliteNode *node, const char *name, double otherwise)
{
    double value = read_option(g, node, name, otherwise);
    if (!(value >= 1 && value <= MAX_WINDOW))
        fail(g->err, "its option '%s' is %g, but must be from 1 to %" PRId64, name, value, MAX_WINDOW);
    return g->err->failed ? 1 : (int64_t)value;
}

static Node *read_pair(Graph *g, const TfliteNode *node, const char *first, const char *second)
{
    Node *parts[] = {op_splat(g, F32, INTS(1), read_option(g, node, first, NAN)), NULL};
    parts[1] = op_splat(g, F32, INTS(1), read_option(g, node, second, NAN));
    return op_concat(g, parts, COUNT_OF(parts), 0);
}

/* [boxes, 4]. An encoding and an anchor are (y, x, height, width); key points may follow the first. */
static Node *decode_boxes(Graph *g, const TfliteNode *node)
{
    Node *codes = remove_axis(g, real_input(g, node, ENCODINGS), 0);
    Node *anchors = op_reshape(g, real_input(g, node, ANCHORS), SHAPE(dim_of(codes, 0), 4));
    Node *sizes = op_slice_axis(g, anchors, 1, 2, 1, 2);
    Node *moves = op_slice_axis(g, codes, 1, 0, 1, 2);
    moves = op_mul(g, op_div(g, moves, read_pair(g, node, "y_scale", "x_scale")), sizes);
    Node *centres = op_add(g, moves, op_slice_axis(g, anchors, 1, 0, 1, 2));
    Node *logs = op_slice_axis(g, codes, 1, 2, 1, 2);
    logs = op_div(g, logs, read_pair(g, node, "h_scale", "w_scale"));
    return corners_around(g, centres, op_mul(g, op_unary(g, S_EXP, logs), sizes));
}

/* For scores [lines, boxes]: [1, lines, up to limit]. */
static Node *suppress_lines(Graph *g, const TfliteNode *node, Node *boxes, Node *scores, int64_t limit)
{
    Node *in[SUPPRESS_OPERANDS] = {op_with_rank(g, scores, 3)};
    Node *least = op_number(g, F32, read_option(g, node, "nms_score_threshold", NAN));
    in[SUPPRESS_CANDIDATES] = op_binary(g, S_LE, least, in[SUPPRESS_SCORES]);
    in[SUPPRESS_BOXES] = op_with_rank(g, boxes, 3);
    in[SUPPRESS_THRESHOLD] = op_number(g, F32, read_option(g, node, "nms_iou_threshold", NAN));
    in[SUPPRESS_LIMIT] = op_number(g, I64, (double)limit);
    return suppress_boxes(g, in);
}

/* For each row of the result, the place of its score in [boxes, classes] as an I64, or else -1. */
typedef struct Detections {
    Node *places;
    Node *counted; /* the same, for the rows that count */
} Detections;

static Node *places_of(Graph *g, Node *boxes, Node *classes, Dim class_count)
{
    Node *places = op_add(g, times_size(g, op_cast(g, boxes, I64), class_count), classes);
    return op_by_sign(g, places, op_number(g, I64, -1), places);
}

/* Each box takes part once, with its best score, and then gets a row for each of its best classes. */
static Detections detect_fast(Graph *g, const TfliteNode *node, Node *boxes, Node *scores, int64_t most, int64_t each)
{
    Dim classes = dim_of(scores, 1);
    Node *best = op_transpose(g, op_reduce(g, S_MAX, scores, INTS(1)), INTS(1, 0));
    Node *kept = first_entries(g, suppress_lines(g, node, boxes, best, most), DIM(most));
    Dim ranked = dim_smaller(each, classes);
    Node *ranks = op_sort(g, S_MAX, entries_at(g, scores, kept), 1, ranked);
    Node *places = places_of(g, insert_axis(g, kept, 1), ranks, classes);
    return (Detections){op_pad(g, places, INTS(0, 0), SHAPE(0, dim_sub(each, ranked)), (Scalar){.i = -1}), kept};
}

/* Each class is suppressed by itself, and then the best of all are taken. */
static Detections detect_regular(Graph *g, const TfliteNode *node, Node *boxes, Node *scores, int64_t most)
{
    enum { PER_CLASS_BY_DEFAULT = 100 };
    int64_t limit = min_i64(read_count(g, node, "detections_per_class", PER_CLASS_BY_DEFAULT), most);
    Node *kept = suppress_lines(g, node, boxes, op_transpose(g, scores, INTS(1, 0)), limit);
    Node *places = merge_leading(g, places_of(g, kept, axis_indices(g, shape_of(kept), 1), dim_of(scores, 1)), 3);
    Node *theirs = entries_at(g, merge_leading(g, scores, 2), places);
    theirs = op_by_sign(g, places, op_number(g, F32, -INFINITY), theirs);
    places = op_gather(g, places, op_sort(g, S_MAX, theirs, 0, dim_smaller(most, count_of(places))), 0);
    return (Detections){places, places};
}

static void import_detection(Graph *g, const TfliteNode *node)
{
    if (!require_outputs(g, node, OUTPUTS) || !require_rank(g, node->in[ENCODINGS], 3) ||
        !require_rank(g, node->in[PREDICTIONS], 3))
        return;
    int64_t classes = read_count(g, node, "num_classes", NAN);
    int64_t most = read_count(g, node, "max_detections", NAN);
    int64_t each = read_count(g, node, "max_classes_per_detection", 1);
    int64_t background = fixed_dim(node->in[PREDICTIONS], 2) - classes;
    if (background != 0 && background != 1)
        fail(g->err, "it scores %" PRId64 " classes, but num_classes is %" PRId64, classes + background, classes);
    Node *boxes = decode_boxes(g, node);
    Node *scores = op_slice_axis(g, remove_axis(g, real_input(g, node, PREDICTIONS), 0), 1, background, 1, classes);
    Detections found = read_option(g, node, "use_regular_nms", 0) != 0
                           ? detect_regular(g, node, boxes, scores, most)
                           : detect_fast(g, node, boxes, scores, most, each);
    Node *places = first_entries(g, found.places, DIM(most * each));
    Node *rows = op_by_sign(g, places, places, op_div(g, places, op_number(g, I64, (double)classes)));
    Node *columns = op_binary(g, S_REM, op_max(g, places, op_number(g, I64, 0)), op_number(g, I64, (double)classes));
    Node *is_counted = op_binary(g, S_LE, scalar_like(g, found.counted, 0), found.counted);
    node->out[OUT_BOXES] = insert_axis(g, entries_at(g, boxes, rows), 0);
    node->out[OUT_CLASSES] = insert_axis(g, op_cast(g, columns, F32), 0);
    node->out[OUT_SCORES] = insert_axis(g, entries_at(g, merge_leading(g, scores, 2), places), 0);
    node->out[OUT_COUNT] = op_reduce(g, S_ADD, op_cast(g, is_counted, F32), INTS(0));
}

const TfliteOp tflite_detection_ops[] = {
    {.name = "TFLite_Detection_PostProcess",
     .is_custom = true,
     .inputs = {3, 3},
     .splits = true,
     .import = import_detection},
    {0},
};
