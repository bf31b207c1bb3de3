/* Operators that keep some elements and drop the rest, so that the data decides the size of their results. */
#include "frontend/selection.h"
#include "frontend/onnx/ops/helpers.h"

static bool import_non_zero(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    node->out[0] = coordinates_of(im->graph, nonzero_positions(im->graph, im->options, x), shape_of(x), 0);
    return true;
}

/* The input with the node's axis, or else flattened. */
static Node *with_axis(const OnnxNode *node, int *axis)
{
    Graph *g = node->im->graph;
    Node *x = node->in[0];
    *axis = find_attr(node, "axis") ? checked_axis(g, attr_int(node, "axis", 0), x->type.rank) : 0;
    return find_attr(node, "axis") ? x : op_reshape(g, x, SHAPE(count_of(x)));
}

/* The condition may be shorter than the axis. Where it is longer, the rest of it is not looked at. */
static bool import_compress(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    int axis = 0;
    Node *x = with_axis(node, &axis);
    Node *condition = node->in[1];
    if (condition->type.elem != BOOL || condition->type.rank != 1)
        return fail(im->err, "the condition is %s, not a list of bools", type_text(&condition->type).text);
    condition = op_slice_axis(g, condition, 0, 0, 1, dim_smaller(count_of(condition), dim_of(x, axis)));
    node->out[0] = op_gather(g, x, nonzero_positions(g, im->options, condition), axis);
    return true;
}

static bool import_unique(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    int axis = 0;
    Node *x = with_axis(node, &axis);
    Distinct d = find_distinct(g, im->options, op_move_axis(g, x, axis, 0), attr_flag(node, "sorted", true));
    node->out[0] = op_move_axis(g, d.values, 0, axis);
    node->out[1] = d.firsts;
    node->out[2] = d.inverse;
    node->out[3] = d.counts;
    return true;
}

/* An empty tensor stands for one that is left out. */
static Node *optional_number(Importer *im, Node *x, Elem elem, const char *what)
{
    return x && type_max_count(&x->type) ? op_cast(im->graph, checked_scalar(im, x, what), elem) : NULL;
}

/* Gives a row of (image, class, box) for each box that is kept. */
static bool import_non_max_suppression(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *scores = op_cast(g, node->in[1], F32);
    Shape shape = shape_of(scores);
    if (!expect_rank(im, scores, "scores", 3, 3) ||
        !expect_shape(im, node->in[0], "boxes", SHAPE(shape.at[0], shape.at[2], 4)))
        return false;
    Node *boxes = op_reshape(g, op_cast(g, node->in[0], F32), SHAPE(shape.at[0], shape.at[2], 4));
    Node *limit = optional_number(im, node->in[2], I64, "max_output_boxes_per_class");
    Node *overlap = optional_number(im, node->in[3], F32, "iou_threshold");
    Node *least = optional_number(im, node->in[4], F32, "score_threshold");
    double known = overlap && overlap->is_const_expr ? require_const_number(im, overlap, "iou_threshold") : 0;
    if (!(known >= 0 && known <= 1))
        return fail(im->err, "iou_threshold is %g, but must be from 0 to 1", known);

    Node *in[SUPPRESS_OPERANDS] = {[SUPPRESS_SCORES] = scores};
    in[SUPPRESS_CANDIDATES] = least ? op_binary(g, S_LT, least, scores) : op_splat(g, BOOL, shape, 1);
    Node *centres = attr_flag(node, "center_point_box", false) ? part_of(g, boxes, 2, 0, 2) : NULL;
    in[SUPPRESS_BOXES] = centres ? corners_around(g, centres, part_of(g, boxes, 2, 2, 2)) : ordered_corners(g, boxes);
    in[SUPPRESS_THRESHOLD] = overlap ? overlap : op_number(g, F32, 0);
    in[SUPPRESS_LIMIT] = limit ? limit : op_number(g, I64, 0);
    Node *kept = suppress_boxes(g, in);
    Node *list = op_reshape(g, kept, SHAPE(count_of(kept)));
    Node *places = nonzero_positions(g, im->options, op_binary(g, S_LE, op_number(g, I32, 0), list));
    Node *lines = op_div(g, places, op_dim(g, dim_of(kept, 2)));
    Node *columns[] = {coordinates_of(g, lines, shape_between(shape, 0, 2), 1), NULL};
    columns[1] = insert_axis(g, op_cast(g, op_gather(g, list, places, 0), I64), 1);
    node->out[0] = op_concat(g, columns, COUNT_OF(columns), 1);
    return true;
}

const OnnxOp selection_ops[] = {
    {.name = "NonZero", .since = 9, .inputs = {1, 1}, .import = import_non_zero},
    {.name = "Compress", .since = 9, .inputs = {2, 2}, .import = import_compress},
    {.name = "Unique", .since = 11, .inputs = {1, 1}, .outputs = 4, .import = import_unique},
    {.name = "NonMaxSuppression",
     .since = 10,
     .inputs = {2, 5},
     .types = TYPES_FLOAT,
     .import = import_non_max_suppression},
    {0},
};
