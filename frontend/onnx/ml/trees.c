/* The three operators of tree ensembles. Each spreads its nodes over parallel lists of attributes. */
#include <math.h>

#include "frontend/onnx/ml/ensemble.h"

static bool has_length(Importer *im, const char *name, int64_t length, int64_t count)
{
    return length == count ||
           fail(im->err, "%s has %" PRId64 " entries where %" PRId64 " are needed", name, length, count);
}

/* One of the parallel lists. Zeros after a failure, or if it is optional and absent. */
static const int64_t *int_column(const OnnxNode *node, const char *name, int64_t count, bool is_optional)
{
    const Onnx__AttributeProto *attr = find_attr(node, name);
    int64_t length = attr ? (int64_t)attr->n_ints : 0;
    if ((length || !is_optional) && has_length(node->im, name, length, count) && attr)
        return attr->ints;
    return NEW_ARRAY(node->im->arena, int64_t, count);
}

static const double *doubles_of(Tensor tensor)
{
    return (const double *)tensor.blob->data;
}

/* The rows in the type that the trees compare and sum in. */
static Node *tree_rows(const OnnxNode *node)
{
    return input_rows(node, node->in[0]->type.elem == F64 ? F64 : F32);
}

/* TreeEnsembleRegressor and TreeEnsembleClassifier name a node by the number of its tree and its number there. */
typedef struct NamedNodes {
    const OnnxNode *node;
    Map places;       /* into `numbers`, by those two */
    int64_t *numbers; /* as an Ensemble counts nodes */
    bool *is_child;
} NamedNodes;

static int64_t *find_node(const NamedNodes *named, int64_t tree, int64_t id)
{
    int64_t *number = map_find(&named->places, (int64_t[]){tree, id}, 2 * sizeof(int64_t));
    if (!number)
        fail(named->node->im->err, "tree %" PRId64 " has no node %" PRId64, tree, id);
    return number;
}

/* COMPARISON_COUNT for a leaf. */
static Comparison read_mode(Importer *im, ProtobufCBinaryData text)
{
    static const char *const names[] = {
        [IS_LEQ] = "BRANCH_LEQ", [IS_LT] = "BRANCH_LT",   [IS_GTE] = "BRANCH_GTE",     [IS_GT] = "BRANCH_GT",
        [IS_EQ] = "BRANCH_EQ",   [IS_NEQ] = "BRANCH_NEQ", [COMPARISON_COUNT] = "LEAF",
    };
    for (int i = 0; i < COUNT_OF(names); i++)
        if (names[i] && text.len == strlen(names[i]) && memcmp(text.data, names[i], text.len) == 0)
            return (Comparison)i;
    fail(im->err, "'%s' is not a mode of a node", decode_name(im->decoder, text));
    return COMPARISON_COUNT;
}

static bool read_named_nodes(NamedNodes *named, Ensemble *e)
{
    const OnnxNode *node = named->node;
    Importer *im = node->im;
    const Onnx__AttributeProto *modes = find_attr(node, "nodes_modes");
    int64_t count = modes ? (int64_t)modes->n_strings : 0;
    const int64_t *trees = int_column(node, "nodes_treeids", count, false);
    const int64_t *ids = int_column(node, "nodes_nodeids", count, false);
    const int64_t *features = int_column(node, "nodes_featureids", count, false);
    const int64_t *missing = int_column(node, "nodes_missing_value_tracks_true", count, true);
    const int64_t *children[] = {int_column(node, "nodes_falsenodeids", count, false),
                                 int_column(node, "nodes_truenodeids", count, false)};
    Tensor values = attr_doubles(node, "nodes_values");
    find_attr(node, "nodes_hitrates"); /* these two are hints for a runtime that branches */
    find_attr(node, "nodes_hitrates_as_tensor");
    if (!has_length(im, "nodes_values", type_fixed_count(&values.type), count))
        return false;

    named->numbers = NEW_ARRAY(named->places.arena, int64_t, count);
    named->is_child = NEW_ARRAY(named->places.arena, bool, count);
    for (int64_t i = 0; i < count && !im->err->failed; i++) {
        Comparison comparison = read_mode(im, modes->strings[i]);
        named->numbers[i] = comparison == COMPARISON_COUNT ? -1 - e->leaves++ : e->branches.len;
        if (comparison != COMPARISON_COUNT)
            PUSH(named->places.arena, e->branches,
                 (Branch){comparison, features[i], doubles_of(values) + i, 1, missing[i] != 0});
        void **place = map_slot(&named->places, (int64_t[]){trees[i], ids[i]}, 2 * sizeof(int64_t));
        if (*place)
            return fail(im->err, "tree %" PRId64 " has two nodes with the number %" PRId64, trees[i], ids[i]);
        *place = &named->numbers[i];
    }
    for (int64_t i = 0; i < count && !im->err->failed; i++) {
        for (int side = 0; named->numbers[i] >= 0 && side < 2; side++) {
            const int64_t *child = find_node(named, trees[i], children[side][i]);
            if (!child)
                return false;
            e->branches.at[named->numbers[i]].children[side] = *child;
            named->is_child[child - named->numbers] = true;
        }
    }
    /* A tree's root is the first of its nodes that is no child. */
    Map has_root = {.arena = named->places.arena};
    for (int64_t i = 0; i < count && !im->err->failed; i++) {
        void **root = map_slot(&has_root, &trees[i], sizeof(int64_t));
        if (!*root && !named->is_child[i]) {
            *root = &named->numbers[i];
            PUSH(named->places.arena, e->roots, named->numbers[i]);
        }
    }
    return !im->err->failed && (has_root.len == (size_t)e->roots.len || fail(im->err, "a tree has a cycle"));
}

/* The attributes of the votes start with "target" or "class". */
static void read_named_votes(const NamedNodes *named, const char *prefix, Ensemble *e)
{
    const OnnxNode *node = named->node;
    Arena *arena = node->im->arena;
    Tensor weights = attr_doubles(node, arena_printf(arena, "%s_weights", prefix));
    int64_t count = type_fixed_count(&weights.type);
    const int64_t *trees = int_column(node, arena_printf(arena, "%s_treeids", prefix), count, false);
    const int64_t *ids = int_column(node, arena_printf(arena, "%s_nodeids", prefix), count, false);
    const int64_t *targets = int_column(node, arena_printf(arena, "%s_ids", prefix), count, false);
    for (int64_t i = 0; i < count && !node->im->err->failed; i++) {
        const int64_t *number = find_node(named, trees[i], ids[i]);
        if (number && *number < 0) /* old converters gave weights to branches too, where no walk ends */
            PUSH(named->places.arena, e->votes, (Vote){-1 - *number, targets[i], doubles_of(weights)[i]});
    }
}

static Ensemble read_named_ensemble(Arena *arena, const OnnxNode *node, const char *prefix)
{
    Ensemble e = {.aggregate = AGGREGATE_SUM};
    NamedNodes named = {node, {.arena = arena}};
    if (read_named_nodes(&named, &e))
        read_named_votes(&named, prefix, &e);
    return e;
}

static Node *plus_base_values(Importer *im, Node *y, Tensor base)
{
    int64_t count = type_fixed_count(&base.type);
    if (count == 0 || !has_length(im, "base_values", count, fixed_dim(y, 1)))
        return y;
    return op_add(im->graph, y, op_cast(im->graph, graph_constant(im->graph, "base_values", base), y->type.elem));
}

static bool import_tree_regressor(Importer *im, const OnnxNode *node)
{
    static const Aggregate aggregates[] = {AGGREGATE_SUM, AGGREGATE_AVERAGE, AGGREGATE_MIN, AGGREGATE_MAX};
    Arena arena = {0};
    Ensemble e = read_named_ensemble(&arena, node, "target");
    e.targets = attr_int(node, "n_targets", 1);
    e.aggregate = aggregates[attr_choice(node, "aggregate_function", "SUM AVERAGE MIN MAX")];
    Node *y = evaluate_ensemble(im, tree_rows(node), &e);
    arena_free(&arena);
    y = plus_base_values(im, y, attr_doubles(node, "base_values"));
    node->out[0] = op_cast(im->graph, post_transformed(im->graph, y, read_post_transform(node)), F32);
    return true;
}

/* Of two classes, converters give votes to only one, under either number. They are always the second's score. */
static bool has_one_score(const Ensemble *e)
{
    bool is_one = e->targets == 2 && e->votes.len > 0 && (e->votes.at[0].target == 0 || e->votes.at[0].target == 1);
    for (int i = 1; is_one && i < e->votes.len; i++)
        is_one = e->votes.at[i].target == e->votes.at[0].target;
    return is_one;
}

/* Such a score is a probability if nothing says otherwise, as in a random forest; or else a margin around 0. */
static Node *classify_by_one_score(const OnnxNode *node, Ensemble *e, Classes classes, PostTransform transform)
{
    Importer *im = node->im;
    Tensor base = attr_doubles(node, "base_values");
    Node *offset = graph_constant(im->graph, "base_values", base);
    if (fixed_count(offset) == 2)
        base = try_fold(im->graph, part_of(im->graph, offset, 0, e->votes.at[0].target, 1), NULL)->value;
    bool is_probability = transform == POST_NONE || transform == POST_PROBIT;
    for (int i = 0; i < e->votes.len; i++) {
        is_probability &= e->votes.at[i].weight >= 0;
        e->votes.at[i].target = 0;
    }
    e->targets = 1;
    Node *score = evaluate_ensemble(im, tree_rows(node), e);
    score = im->err->failed ? score : plus_base_values(im, score, base);
    give_labels(node, classes, is_above(im->graph, score, is_probability ? 0.5 : 0));
    return two_scores(im->graph, score, is_probability);
}

static bool import_tree_classifier(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Classes classes = read_classes(node, "classlabels_int64s");
    PostTransform transform = read_post_transform(node);
    Arena arena = {0};
    Ensemble e = read_named_ensemble(&arena, node, "class");
    e.targets = classes.count;
    Node *scores = NULL;
    if (has_one_score(&e)) {
        scores = classify_by_one_score(node, &e, classes, transform);
    } else {
        scores = evaluate_ensemble(im, tree_rows(node), &e);
        scores = plus_base_values(im, scores, attr_doubles(node, "base_values"));
        give_labels(node, classes, best_column(g, scores));
    }
    arena_free(&arena);
    node->out[1] = op_cast(g, post_transformed(g, scores, transform), F32);
    return true;
}

/* A tensor attribute of TreeEnsemble, as doubles. Empty if absent. */
static Tensor tensor_column(const OnnxNode *node, const char *name)
{
    const Node *given = attr_tensor(node, name);
    Arena *arena = node->im->arena;
    return given && !node->im->err->failed ? tensor_cast(arena, &given->value, F64)
                                           : tensor_new(arena, type_new(F64, INTS(0)));
}

/* Gives each branch that tests for membership its set. A NaN ends each. */
static void read_sets(const OnnxNode *node, Ensemble *e)
{
    Tensor members = tensor_column(node, "membership_values");
    const double *at = doubles_of(members);
    const double *end = at + type_fixed_count(&members.type);
    for (int i = 0; i < e->branches.len; i++) {
        Branch *branch = &e->branches.at[i];
        if (branch->comparison != IS_MEMBER)
            continue;
        if (at == end)
            fail(node->im->err, "membership_values has too few sets");
        for (branch->values = at, branch->value_count = 0; at < end && !isnan(*at); at++)
            branch->value_count++;
        at += at < end;
    }
}

static void read_branches(Arena *arena, const OnnxNode *node, Ensemble *e)
{
    Importer *im = node->im;
    Tensor modes = tensor_column(node, "nodes_modes");
    Tensor splits = tensor_column(node, "nodes_splits");
    int64_t count = type_fixed_count(&modes.type);
    const int64_t *features = int_column(node, "nodes_featureids", count, false);
    const int64_t *missing = int_column(node, "nodes_missing_value_tracks_true", count, true);
    const int64_t *children[] = {int_column(node, "nodes_falsenodeids", count, false),
                                 int_column(node, "nodes_truenodeids", count, false)};
    const int64_t *is_leaf[] = {int_column(node, "nodes_falseleafs", count, false),
                                int_column(node, "nodes_trueleafs", count, false)};
    find_attr(node, "nodes_hitrates"); /* a hint for a runtime that branches */
    has_length(im, "nodes_splits", type_fixed_count(&splits.type), count);
    for (int64_t i = 0; i < count && !im->err->failed; i++) {
        int64_t mode = scalar_from_double(I64, doubles_of(modes)[i]).i;
        expect_range(im, mode, "the mode of a node", 0, COMPARISON_COUNT - 1);
        Branch branch = {(Comparison)mode, features[i], doubles_of(splits) + i, 1, missing[i] != 0};
        for (int side = 0; side < 2; side++)
            if (expect_range(im, children[side][i], "the child of a node", 0,
                             (is_leaf[side][i] ? e->leaves : count) - 1))
                branch.children[side] = is_leaf[side][i] ? -1 - children[side][i] : children[side][i];
        PUSH(arena, e->branches, branch);
    }
    read_sets(node, e);
}

static bool import_tree_ensemble(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    int64_t aggregate = attr_int(node, "aggregate_function", AGGREGATE_SUM);
    int64_t transform = attr_int(node, "post_transform", POST_NONE);
    if (!expect_range(im, aggregate, "aggregate_function", 0, AGGREGATE_MAX) ||
        !expect_range(im, transform, "post_transform", 0, POST_PROBIT))
        return false;
    Tensor weights = tensor_column(node, "leaf_weights");
    Ensemble e = {.leaves = type_fixed_count(&weights.type),
                  .targets = attr_int(node, "n_targets", 1),
                  .aggregate = (Aggregate)aggregate};
    Arena arena = {0};
    const int64_t *targets = int_column(node, "leaf_targetids", e.leaves, false);
    for (int64_t i = 0; i < e.leaves; i++)
        PUSH(&arena, e.votes, (Vote){i, targets[i], doubles_of(weights)[i]});
    read_branches(&arena, node, &e);
    int64_t trees = attr_length(node, "tree_roots");
    const int64_t *roots = int_column(node, "tree_roots", trees, false);
    for (int64_t i = 0; i < trees && expect_range(im, roots[i], "the root of a tree", 0, e.branches.len - 1); i++)
        PUSH(&arena, e.roots, roots[i]);
    Node *y = post_transformed(g, evaluate_ensemble(im, tree_rows(node), &e), (PostTransform)transform);
    arena_free(&arena);
    node->out[0] = op_cast(g, y, node->in[0]->type.elem);
    return true;
}

const OnnxOp ml_tree_ops[] = {
    {.name = "ai.onnx.ml.TreeEnsemble", .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_tree_ensemble},
    {.name = "ai.onnx.ml.TreeEnsembleClassifier",
     .inputs = {1, 1},
     .outputs = 2,
     .types = TYPES_NUMBER,
     .import = import_tree_classifier},
    {.name = "ai.onnx.ml.TreeEnsembleRegressor",
     .inputs = {1, 1},
     .types = TYPES_NUMBER,
     .import = import_tree_regressor},
    {0},
};
