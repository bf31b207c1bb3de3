/* Turns an ensemble into the tables of OP_TREES, whose splits only ask whether an unsigned integer is at most another.
 *
 * Each feature becomes a key: an integer with the order of the floats. Every comparison then cuts the keys into
 * intervals that are true and false by turns: one cut for <=, two for ==, and two for each member of a set. A binary
 * search over the cuts replaces the branch. A missing value gets the highest key; where a branch needs it on the other
 * side, it reads a second column of the same feature, in which it has the lowest. */
#include "frontend/onnx/ml/ensemble.h"

#include <math.h>

#include "ir/graph/trees.h"

enum { NO_TARGET = -1, SEVERAL_TARGETS = -2 };

typedef struct Split {
    int64_t column, children[2];
    uint64_t threshold;
} Split;

typedef struct Column {
    int64_t feature;
    bool is_missing_low;
} Column;

typedef struct Converted {
    enum { UNSEEN, OPEN, DONE } state;
    int64_t node;   /* what stands for the branch: a split, or a leaf */
    int64_t target; /* of all the leaves below it */
} Converted;

typedef struct Converter {
    Importer *im;
    Arena *arena; /* for the conversion only */
    const Ensemble *e;
    Elem elem, key;
    int64_t features;
    LIST(Split) splits;
    LIST(Column) columns;
    Map column_numbers; /* by feature and side */
    Converted *branches;
    int64_t *leaf_targets;
} Converter;

static uint64_t sign_bit(const Converter *c)
{
    return UINT64_C(1) << (elem_bits(c->key) - 1);
}

/* The middle of the integers, plus or minus the bits of the magnitude. So both zeros have one key. */
static uint64_t key_of(const Converter *c, double value)
{
    uint64_t bits = 0;
    write_scalar(c->elem, &bits, 0, (Scalar){.f = fabs(value)});
    return value < 0 ? sign_bit(c) - bits : sign_bit(c) + bits;
}

/* The same at run time. */
static Node *keys_of(const Converter *c, Node *x)
{
    Graph *g = c->im->graph;
    int64_t *features = NEW_ARRAY(c->arena, int64_t, c->columns.len);
    Tensor missing = tensor_new(g->arena, type_new(c->key, INTS(c->columns.len)));
    for (int i = 0; i < c->columns.len; i++) {
        features[i] = c->columns.at[i].feature;
        tensor_set(&missing, i, (Scalar){.u = c->columns.at[i].is_missing_low ? 0 : elem_highest(c->key)});
    }
    x = op_gather(g, x, op_cast(g, op_int64s(g, features, c->columns.len), I32), 1);
    Node *bits = op_bitcast(g, x, c->key);
    Node *middle = op_number(g, c->key, (double)sign_bit(c));
    Node *keys = op_select(g, op_binary(g, S_LT, bits, middle), op_add(g, bits, middle),
                           op_sub(g, op_number(g, c->key, 0), bits));
    return op_select(g, op_binary(g, S_EQ, x, x), keys, graph_constant(g, "missing_keys", missing));
}

/* The highest key whose value is below the given one, or not above it. A double may lie between two floats. */
static uint64_t last_key(const Converter *c, double value, bool includes_value)
{
    double nearest = scalar_from_double(c->elem, value).f;
    return key_of(c, nearest) - (includes_value ? nearest > value : nearest >= value);
}

static int64_t column_number(Converter *c, Column column)
{
    int64_t key[] = {column.feature, column.is_missing_low};
    int64_t **number = (int64_t **)map_slot(&c->column_numbers, key, sizeof key);
    if (!*number) {
        *number = arena_copy(c->arena, &(int64_t){c->columns.len}, sizeof(int64_t));
        PUSH(c->arena, c->columns, column);
    }
    return **number;
}

/* Interval i ends with cut i, and leads to sides[i % 2]. Returns the node that finds one of those from first to last.
 */
static int64_t search_cuts(Converter *c, Column column, const uint64_t *cuts, int64_t first, int64_t last,
                           const int64_t sides[2])
{
    if (first == last || sides[0] == sides[1])
        return sides[first % 2];
    int64_t middle = (first + last) / 2;
    Split split = {.column = column_number(c, column), .threshold = cuts[middle]};
    split.children[0] = search_cuts(c, column, cuts, first, middle, sides);
    split.children[1] = search_cuts(c, column, cuts, middle + 1, last, sides);
    PUSH(c->arena, c->splits, split);
    return c->splits.len - 1;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* In rising order. Returns how many there are: none for a NaN, to which nothing is equal, below or above. */
static int64_t find_cuts(const Converter *c, const Branch *branch, uint64_t *cuts)
{
    double *values = arena_copy(c->arena, branch->values, (size_t)branch->value_count * sizeof(double));
    qsort(values, (size_t)branch->value_count, sizeof(double), compare_doubles);
    int64_t count = 0;
    for (int64_t i = 0; i < branch->value_count && !isnan(values[i]); i++) {
        if (i > 0 && values[i] == values[i - 1])
            continue;
        if (branch->comparison != IS_LEQ && branch->comparison != IS_GT)
            cuts[count++] = last_key(c, values[i], false);
        if (branch->comparison != IS_LT && branch->comparison != IS_GTE)
            cuts[count++] = last_key(c, values[i], true);
    }
    return count;
}

static Converted converted(const Converter *c, int64_t node)
{
    return node < 0 ? (Converted){DONE, node, c->leaf_targets[-1 - node]} : c->branches[node];
}

static int64_t joint_target(int64_t a, int64_t b)
{
    if (a == NO_TARGET || b == NO_TARGET)
        return a == NO_TARGET ? b : a;
    return a == b ? a : SEVERAL_TARGETS;
}

/* Its children are done. */
static Converted convert_branch(Converter *c, const Branch *branch)
{
    uint64_t *cuts = NEW_ARRAY(c->arena, uint64_t, 2 * branch->value_count + 1);
    int64_t count = find_cuts(c, branch, cuts);
    bool if_lowest = branch->comparison == IS_NEQ || (count > 0 && branch->comparison <= IS_LT);
    bool if_highest = if_lowest != (count % 2 == 1);
    bool if_missing = branch->is_true_if_missing || branch->comparison == IS_NEQ;
    Column column = {branch->feature, if_missing != if_highest && if_missing == if_lowest};
    if (if_missing != if_highest && if_missing != if_lowest)
        cuts[count++] = key_of(c, INFINITY);

    Converted lowest = converted(c, branch->children[if_lowest]);
    Converted other = converted(c, branch->children[!if_lowest]);
    int64_t node = search_cuts(c, column, cuts, 0, count, (int64_t[]){lowest.node, other.node});
    return (Converted){DONE, node, joint_target(lowest.target, other.target)};
}

/* Children first, on a stack of our own: a tree may be as deep as it is large. */
static bool convert_tree(Converter *c, int64_t root)
{
    LIST(int64_t) path = {0};
    PUSH(c->arena, path, root);
    while (path.len && converted(c, root).state != DONE) {
        int64_t at = path.at[path.len - 1];
        const Branch *branch = &c->e->branches.at[at];
        c->branches[at].state = OPEN;
        int64_t child = branch->children[converted(c, branch->children[1]).state != DONE];
        if (converted(c, child).state == OPEN)
            return fail(c->im->err, "a tree has a cycle");
        if (converted(c, child).state == UNSEEN) {
            PUSH(c->arena, path, child);
            continue;
        }
        if (branch->feature < 0 || branch->feature >= c->features)
            return fail(c->im->err, "a tree reads feature %" PRId64 ", but the input has %" PRId64, branch->feature,
                        c->features);
        c->branches[at] = convert_branch(c, branch);
        path.len--;
    }
    return true;
}

static bool find_leaf_targets(Converter *c)
{
    c->leaf_targets = NEW_ARRAY(c->arena, int64_t, c->e->leaves);
    for (int64_t i = 0; i < c->e->leaves; i++)
        c->leaf_targets[i] = NO_TARGET;
    for (int i = 0; i < c->e->votes.len; i++) {
        const Vote *vote = &c->e->votes.at[i];
        if (!expect_range(c->im, vote->target, "the target or class of a leaf", 0, c->e->targets - 1))
            return false;
        c->leaf_targets[vote->leaf] = joint_target(c->leaf_targets[vote->leaf], vote->target);
    }
    return true;
}

/* In boosting each tree serves one target, so the trees form a group for each, and a leaf is one number. In a random
 * forest all trees are one group, and a leaf has a number for each target. */
typedef struct Grouping {
    int64_t groups, trees, width;
} Grouping;

static int64_t group_of(const Converter *c, Grouping grouping, int64_t root)
{
    return grouping.groups > 1 ? max_i64(converted(c, root).target, 0) : 0;
}

static Grouping choose_grouping(const Converter *c)
{
    const Ensemble *e = c->e;
    Grouping together = {1, max_i64(e->roots.len, 1), e->targets};
    Grouping apart = {e->targets, 1, 1};
    int64_t *counts = NEW_ARRAY(c->arena, int64_t, e->targets);
    for (int i = 0; i < e->roots.len; i++) {
        if (converted(c, e->roots.at[i]).target == SEVERAL_TARGETS)
            return together;
        apart.trees = max_i64(apart.trees, ++counts[group_of(c, apart, e->roots.at[i])]);
    }
    return apart.groups * apart.trees <= 2 * together.trees ? apart : together; /* short groups are padded */
}

static ScalarOp combining_op(const Ensemble *e)
{
    if (e->aggregate == AGGREGATE_MIN || e->aggregate == AGGREGATE_MAX)
        return e->aggregate == AGGREGATE_MIN ? S_MIN : S_MAX;
    return S_ADD;
}

/* The leaves' values, and one more row that changes no total. Equal rows are stored once, which leaves few in a forest
 * whose leaves are pure. `numbers` receives the node that stands for each row. */
static Node *leaf_table(const Converter *c, int64_t width, int64_t *numbers)
{
    const Ensemble *e = c->e;
    ScalarOp op = combining_op(e);
    Ints shape = INTS(e->leaves + 1, width);
    Tensor table;
    if (ints_product(shape, 0, 2) <= 2 * (int64_t)e->votes.len) /* smaller than the file, so it needs no limit */
        table = tensor_new(c->arena, type_new(c->elem, shape));
    else if (!new_table(c->im, c->elem, shape, &table))
        return graph_placeholder(c->im->graph);
    for (int64_t i = 0; i < (e->leaves + 1) * width; i++)
        tensor_set(&table, i, scalar_identity(op, c->elem));
    for (int v = 0; v < e->votes.len; v++) {
        const Vote *vote = &e->votes.at[v];
        int64_t i = vote->leaf * width + (width > 1 ? vote->target : 0);
        double old = tensor_get(&table, i).f;
        double total = op == S_ADD ? old + vote->weight : (op == S_MIN ? fmin : fmax)(old, vote->weight);
        tensor_set(&table, i, scalar_from_double(c->elem, total));
    }
    Map known = {.arena = c->arena};
    size_t size = (size_t)(width * elem_size(c->elem));
    int64_t count = 0;
    for (int64_t leaf = 0; leaf <= e->leaves; leaf++) {
        const unsigned char *row = table.blob->data + (size_t)leaf * size;
        int64_t **first = (int64_t **)map_slot(&known, row, size);
        if (!*first) {
            memmove(table.blob->data + (size_t)count * size, row, size);
            numbers[leaf] = -1 - count++;
            *first = &numbers[leaf];
        }
        numbers[leaf] = **first;
    }
    Tensor distinct = tensor_new(c->im->arena, type_new(c->elem, INTS(count, width)));
    memcpy(distinct.blob->data, table.blob->data, (size_t)count * size);
    return graph_constant(c->im->graph, "leaves", distinct);
}

static Scalar renumbered(const int64_t *leaf_numbers, int64_t node)
{
    return (Scalar){.i = node < 0 ? leaf_numbers[-1 - node] : node};
}

static Node *root_table(const Converter *c, Grouping grouping, const int64_t *leaf_numbers)
{
    Tensor roots = tensor_new(c->im->arena, type_new(I32, INTS(grouping.groups, grouping.trees)));
    for (int64_t i = 0; i < grouping.groups * grouping.trees; i++)
        tensor_set(&roots, i, (Scalar){.i = leaf_numbers[c->e->leaves]});
    int64_t *counts = NEW_ARRAY(c->arena, int64_t, grouping.groups);
    for (int i = 0; i < c->e->roots.len; i++) {
        int64_t root = c->e->roots.at[i];
        int64_t group = group_of(c, grouping, root);
        tensor_set(&roots, group * grouping.trees + counts[group]++, renumbered(leaf_numbers, converted(c, root).node));
    }
    return graph_constant(c->im->graph, "roots", roots);
}

static Node *build_trees(Converter *c, Node *x)
{
    Graph *g = c->im->graph;
    if (!c->splits.len) /* every tree is a leaf, but no table may be empty */
        PUSH(c->arena, c->splits, (Split){column_number(c, (Column){0}), {-1, -1}});
    Grouping grouping = choose_grouping(c);
    int64_t *leaf_numbers = NEW_ARRAY(c->arena, int64_t, c->e->leaves + 1);
    Node *in[TREES_OPERANDS] = {[TREES_LEAVES] = leaf_table(c, grouping.width, leaf_numbers)};
    Tensor splits = tensor_new(g->arena, type_new(I32, INTS(c->splits.len, SPLIT_FIELDS)));
    Tensor thresholds = tensor_new(g->arena, type_new(c->key, INTS(c->splits.len)));
    for (int64_t i = 0; i < c->splits.len; i++) {
        const Split *split = &c->splits.at[i];
        tensor_set(&splits, i * SPLIT_FIELDS + SPLIT_FEATURE, (Scalar){.i = split->column});
        tensor_set(&splits, i * SPLIT_FIELDS + SPLIT_LOW, renumbered(leaf_numbers, split->children[0]));
        tensor_set(&splits, i * SPLIT_FIELDS + SPLIT_HIGH, renumbered(leaf_numbers, split->children[1]));
        tensor_set(&thresholds, i, (Scalar){.u = split->threshold});
    }
    in[TREES_X] = keys_of(c, x);
    in[TREES_ROOTS] = root_table(c, grouping, leaf_numbers);
    in[TREES_SPLITS] = graph_constant(g, "splits", splits);
    in[TREES_THRESHOLDS] = graph_constant(g, "thresholds", thresholds);
    return op_trees(g, in, combining_op(c->e));
}

Node *evaluate_ensemble(Importer *im, Node *x, const Ensemble *ensemble)
{
    Graph *g = im->graph;
    Arena arena = {0};
    Converter c = {im, &arena, ensemble, x->type.elem, x->type.elem == F64 ? U64 : U32, fixed_dim(x, 1)};
    c.column_numbers.arena = &arena;
    c.branches = NEW_ARRAY(&arena, Converted, ensemble->branches.len);
    bool valid = !im->err->failed && expect_range(im, c.features, "the number of features", 1, INT32_MAX) &&
                 expect_range(im, ensemble->targets, "the number of targets", 1, MAX_WINDOW) && find_leaf_targets(&c);
    for (int i = 0; valid && i < ensemble->roots.len; i++)
        valid = convert_tree(&c, ensemble->roots.at[i]);
    Node *y = valid ? build_trees(&c, x) : graph_placeholder(g);
    arena_free(&arena);

    ScalarOp op = combining_op(ensemble);
    if (op != S_ADD) { /* a target for which no leaf has voted is 0 */
        Node *untouched = scalar_like(g, y, scalar_identity(op, c.elem).f);
        return op_select(g, op_binary(g, S_EQ, y, untouched), scalar_like(g, y, 0), y);
    }
    bool averages = ensemble->aggregate == AGGREGATE_AVERAGE && ensemble->roots.len > 1;
    return averages ? op_div(g, y, scalar_like(g, y, ensemble->roots.len)) : y;
}
