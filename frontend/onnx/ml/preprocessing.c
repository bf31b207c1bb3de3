/* Operators that prepare features: scaling, filling in, picking and encoding. */
#include <math.h>

#include "frontend/onnx/ml/ml.h"

/* A list with one value for all features, or one for each. */
static Node *per_feature(const OnnxNode *node, Node *list, const char *name)
{
    Graph *g = node->im->graph;
    int64_t features = fixed_dim(node->in[0], -1);
    if (!list)
        fail(g->err, "the attribute '%s' is missing", name);
    else if (fixed_count(list) != 1 && fixed_count(list) != features)
        fail(g->err, "%s has %" PRId64 " values for %" PRId64 " features", name, fixed_count(list), features);
    if (!list || g->err->failed)
        return graph_placeholder(g);
    return fixed_count(list) == 1 ? remove_axis(g, list, 0) : list;
}

/* y = (x - offset) * scale */
static bool import_scaler(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Elem elem = node->in[0]->type.elem == F64 ? F64 : F32;
    Node *offset = op_cast(g, per_feature(node, attr_float_list(node, "offset"), "offset"), elem);
    Node *scale = op_cast(g, per_feature(node, attr_float_list(node, "scale"), "scale"), elem);
    node->out[0] = op_cast(g, op_mul(g, op_sub(g, op_cast(g, node->in[0], elem), offset), scale), F32);
    return true;
}

/* A row whose norm is zero stays as it is. */
static bool import_normalizer(Importer *im, const OnnxNode *node)
{
    enum { NORM_MAX, NORM_L1, NORM_L2 };
    Graph *g = im->graph;
    if (!expect_rank(im, node->in[0], "the input", 1, 2))
        return false;
    Node *x = op_cast(g, node->in[0], F32);
    Ints last = INTS(x->type.rank - 1);
    Node *norm = NULL;
    switch (attr_choice(node, "norm", "MAX L1 L2")) {
    case NORM_L1: norm = op_reduce(g, S_ADD, op_unary(g, S_ABS, x), last); break;
    case NORM_L2: norm = op_unary(g, S_SQRT, op_reduce(g, S_ADD, op_mul(g, x, x), last)); break;
    default: norm = op_reduce(g, S_MAX, x, last); break;
    }
    Node *is_zero = op_binary(g, S_EQ, norm, scalar_like(g, x, 0));
    node->out[0] = op_div(g, x, op_select(g, is_zero, scalar_like(g, x, 1), norm));
    return true;
}

static bool import_binarizer(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Elem elem = node->in[0]->type.elem;
    Node *x = op_cast(g, node->in[0], is_float(elem) ? elem : F64);
    node->out[0] = op_cast(g, op_binary(g, S_LT, scalar_like(g, x, attr_float(node, "threshold", 0)), x), elem);
    return true;
}

static Node *is_nan(Graph *g, Node *x)
{
    return op_unary(g, S_NOT, op_binary(g, S_EQ, x, x));
}

static Node *int64_scalar(Graph *g, int64_t value)
{
    return remove_axis(g, op_int64s(g, &value, 1), 0);
}

static bool import_imputer(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Node *floats = attr_float_list(node, "imputed_value_floats");
    Node *integers = attr_int_list(node, "imputed_value_int64s");
    double replaced_float = attr_float(node, "replaced_value_float", 0);
    Node *replaced_integer = int64_scalar(g, attr_int(node, "replaced_value_int64", 0));
    Node *is_missing = NULL;
    Node *imputed = NULL;
    if (is_float(x->type.elem)) {
        is_missing = isnan(replaced_float) ? is_nan(g, x) : op_binary(g, S_EQ, x, scalar_like(g, x, replaced_float));
        imputed = per_feature(node, floats, "imputed_value_floats");
    } else {
        is_missing = op_binary(g, S_EQ, op_cast(g, x, I64), replaced_integer);
        imputed = per_feature(node, integers, "imputed_value_int64s");
    }
    node->out[0] = op_select(g, is_missing, op_cast(g, imputed, x->type.elem), x);
    return true;
}

/* Picks along the last axis, by all the indices in a row. A vector gives a matrix of one row. */
static bool import_array_feature_extractor(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    if (!expect_rank(im, node->in[0], "the input", 1, MAX_RANK))
        return false;
    Node *x = op_with_rank(g, node->in[0], 2);
    node->out[0] = op_gather(g, x, op_reshape(g, node->in[1], SHAPE(count_of(node->in[1]))), x->type.rank - 1);
    return true;
}

/* Joins the inputs' columns, with each input cut or filled with zeros to its stated width. */
static bool import_feature_vectorizer(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    const Node *widths = attr_int_list(node, "inputdimensions");
    if (!widths || fixed_count(widths) != node->inputs)
        return fail(im->err, "inputdimensions must have an entry for each of the %d inputs", node->inputs);
    Node **parts = NEW_ARRAY(im->arena, Node *, node->inputs);
    for (int i = 0; i < node->inputs; i++) {
        int64_t width = tensor_get(&widths->value, i).i;
        if (!expect_range(im, width, "inputdimensions", 0, MAX_ELEMENTS) ||
            !expect_rank(im, node->in[i], "an input", 1, 2))
            return false;
        Node *x = op_cast(g, op_with_rank(g, node->in[i], 2), F32);
        int64_t kept = min_i64(width, fixed_dim(x, 1));
        parts[i] = zero_padded(g, part_of(g, x, 1, 0, kept), 1, 0, width - kept);
    }
    node->out[0] = op_concat(g, parts, node->inputs, 1);
    return true;
}

static bool refuse_string_input(Importer *im)
{
    fail(im->err, "its input is a tensor of strings, which is not supported");
    return fail_note(im->err, "encode the categories as integers before the model, and export it again");
}

static bool import_one_hot_encoder(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    if (attr_length(node, "cats_strings"))
        return refuse_string_input(im);
    Node *categories = require_attr(node, "cats_int64s") ? attr_int_list(node, "cats_int64s") : NULL;
    if (!categories)
        return false;
    int last = node->in[0]->type.rank;
    Node *is_hot = op_binary(g, S_EQ, insert_axis(g, op_cast(g, node->in[0], I64), last), categories);
    node->out[0] = op_cast(g, is_hot, F32);
    if (attr_int(node, "zeros", 1))
        return true;
    /* An unknown category must fail the run, which an index of 1 into a list of one number does. */
    Node *is_unknown = op_unary(g, S_NOT, op_reduce(g, S_OR, is_hot, INTS(last)));
    Node *ones = op_gather(g, op_splat(g, F32, INTS(1), 1), op_cast(g, is_unknown, I32), 0);
    node->out[0] = op_mul(g, node->out[0], ones);
    return true;
}

typedef struct Key {
    Scalar value;
    int64_t place;
    bool is_float;
} Key;

static int compare_keys(const void *first, const void *second)
{
    const Key *a = first;
    const Key *b = second;
    int order = a->is_float ? (a->value.f > b->value.f) - (a->value.f < b->value.f)
                            : (a->value.i > b->value.i) - (a->value.i < b->value.i);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

/* I64: the last place of each x among the keys, or their number if it has none. A NaN finds a NaN. It is a binary
 * search, with one gather for each halving. */
static Node *find_keys(Importer *im, Node *x, const Tensor *keys)
{
    Graph *g = im->graph;
    int64_t count = type_fixed_count(&keys->type);
    int64_t nan_place = count;
    LIST(Key) sorted = {0};
    for (int64_t i = 0; i < count; i++) {
        Key key = {tensor_get(keys, i), i, is_float(keys->type.elem)};
        if (key.is_float && isnan(key.value.f))
            nan_place = i;
        else
            PUSH(im->arena, sorted, key);
    }
    Node *otherwise = op_select(g, is_nan(g, x), int64_scalar(g, nan_place), int64_scalar(g, count));
    if (!sorted.len)
        return otherwise;
    qsort(sorted.at, (size_t)sorted.len, sizeof(Key), compare_keys);
    int64_t *order = NEW_ARRAY(im->arena, int64_t, sorted.len);
    for (int i = 0; i < sorted.len; i++)
        order[i] = sorted.at[i].place;
    Node *places = op_int64s(g, order, sorted.len);
    Node *table =
        op_gather(g, graph_constant(g, NULL, (Tensor){type_new(keys->type.elem, INTS(count)), keys->blob}), places, 0);

    Node *at = int64_scalar(g, 0);
    for (int64_t left = sorted.len; left > 1; left -= left / 2) {
        Node *middle = op_add(g, at, int64_scalar(g, left / 2));
        at = op_select(g, op_binary(g, S_LE, op_gather(g, table, middle, 0), x), middle, at);
    }
    return op_select(g, op_binary(g, S_EQ, op_gather(g, table, at, 0), x), op_gather(g, places, at, 0), otherwise);
}

/* One of PREFIX_int64s, PREFIX_floats and PREFIX_tensor, or NULL. */
static Node *attr_numbers(const OnnxNode *node, const char *prefix)
{
    Arena *arena = node->im->arena;
    Node *forms[] = {attr_int_list(node, arena_printf(arena, "%s_int64s", prefix)),
                     attr_float_list(node, arena_printf(arena, "%s_floats", prefix)),
                     attr_tensor(node, arena_printf(arena, "%s_tensor", prefix))};
    for (int i = 0; i < COUNT_OF(forms); i++)
        if (forms[i] && fixed_count(forms[i]))
            return forms[i];
    return NULL;
}

/* Gives the value of each input's key. Strings are their indices, with the default as one more name. */
static bool look_up(const OnnxNode *node, const Node *keys, Node *values, const Strings *names)
{
    Importer *im = node->im;
    Graph *g = im->graph;
    const char *default_name = attr_string(node, "default_string", "_Unused");
    Node *default_integer = int64_scalar(g, attr_int(node, "default_int64", -1));
    Node *default_float = op_number(g, F32, attr_float(node, "default_float", -0.0));
    Node *fallback = attr_tensor(node, "default_tensor");
    if (im->err->failed)
        return false;
    if (!keys || (!values && !names) || fixed_count(keys) != (names ? names->len : fixed_count(values)))
        return fail(im->err, "it must have as many values as keys");
    Node *x = node->in[0];
    if (is_float(x->type.elem) != is_float(keys->type.elem))
        return fail(im->err, "the keys are of type %s, but the input is %s", elem_name(keys->type.elem),
                    type_text(&x->type).text);
    Tensor wide = tensor_cast(im->arena, &keys->value, is_float(x->type.elem) ? x->type.elem : I64);
    wide = tensor_widen(im->arena, &wide);
    Node *places = find_keys(im, op_cast(g, x, wide.type.elem), &wide);
    if (names) {
        Strings *all = arena_copy(im->arena, names, sizeof *names);
        PUSH(im->arena, *all, default_name);
        node->out_values[0] = value_of_labels(im, places, all);
        return true;
    }
    if (!fallback)
        fallback = is_float(values->type.elem) ? default_float : default_integer;
    Node *parts[] = {op_reshape(g, values, INTS(fixed_count(values))),
                     op_reshape(g, op_cast(g, fallback, values->type.elem), INTS(1))};
    node->out[0] = op_gather(g, op_concat(g, parts, COUNT_OF(parts), 0), places, 0);
    return true;
}

static bool import_label_encoder(Importer *im, const OnnxNode *node)
{
    if (attr_length(node, "keys_strings"))
        return refuse_string_input(im);
    /* The first version has only a list of names, whose keys are their places. */
    const Strings *classes = attr_strings(node, "classes_strings");
    if (classes)
        return look_up(node, try_fold(im->graph, op_iota(im->graph, I64, classes->len), NULL), NULL, classes);
    Node *keys = attr_numbers(node, "keys");
    Node *values = attr_numbers(node, "values");
    return look_up(node, keys, values, attr_strings(node, "values_strings"));
}

static bool import_category_mapper(Importer *im, const OnnxNode *node)
{
    (void)im;
    return look_up(node, attr_int_list(node, "cats_int64s"), NULL, attr_strings(node, "cats_strings"));
}

#define ON_NUMBERS(op_name, function)                                                                                  \
    .name = "ai.onnx.ml." op_name, .inputs = {1, 1}, .types = TYPES_NUMBER, .import = (function)

const OnnxOp ml_preprocessing_ops[] = {
    {.name = "ai.onnx.ml.ArrayFeatureExtractor", .inputs = {2, 2}, .import = import_array_feature_extractor},
    {ON_NUMBERS("Binarizer", import_binarizer)},
    {ON_NUMBERS("CategoryMapper", import_category_mapper), .limit = "not from strings"},
    {.name = "ai.onnx.ml.FeatureVectorizer", .inputs = {1, VARIADIC}, .import = import_feature_vectorizer},
    {ON_NUMBERS("Imputer", import_imputer)},
    {ON_NUMBERS("LabelEncoder", import_label_encoder), .limit = "not from strings"},
    {ON_NUMBERS("Normalizer", import_normalizer)},
    {ON_NUMBERS("OneHotEncoder", import_one_hot_encoder), .limit = "not from strings"},
    {ON_NUMBERS("Scaler", import_scaler)},
    {0},
};
