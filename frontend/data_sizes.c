/* Gives a symbol to each number that the data decides, and finds its bounds. */
#include "frontend/data_sizes.h"

#include <math.h>

#include "ir/graph/value_bounds.h"
#include "ir/support/text.h"

/* Exporters write "as many as there are" as the largest int32 or int64. */
enum { LEAST_MEANINGLESS_BOUND = INT32_MAX };

static bool read_max_size(const char *text, size_t *name_length, int64_t *bound)
{
    const char *equals = strrchr(text, '=');
    *name_length = equals ? (size_t)(equals - text) : 0;
    return equals != text && parse_int(equals ? equals + 1 : text, bound) && *bound > 0 &&
           *bound < LEAST_MEANINGLESS_BOUND;
}

bool check_max_sizes(const ImportOptions *options, Error *err)
{
    EACH (const char, text, options->max_sizes)
        if (!read_max_size(text, &(size_t){0}, &(int64_t){0}))
            return fail(err, "-max-size takes N or TENSOR=N, with N from 1 to %d, not '%s'",
                        LEAST_MEANINGLESS_BOUND - 1, text);
    return true;
}

/* The last one for that tensor, or with "" the last one for none. */
static int64_t given_bound(const ImportOptions *options, const char *tensor)
{
    int64_t found = NO_BOUND;
    EACH (const char, text, options->max_sizes) {
        size_t length = 0;
        int64_t bound = 0;
        if (read_max_size(text, &length, &bound) && length == strlen(tensor) && strncmp(text, tensor, length) == 0)
            found = bound;
    }
    return found;
}

bool check_max_sizes_were_used(Graph *g, const ImportOptions *options)
{
    Map tensors = {.arena = g->arena};
    Symbols symbols = dim_table_symbols(g->sizes);
    EACH (Symbol, symbol, symbols)
        if (symbol->is_computed)
            map_put(&tensors, symbol->model_name, symbol);
    EACH (const char, text, options->max_sizes) {
        size_t length = 0;
        read_max_size(text, &length, &(int64_t){0});
        if (length && !map_find(&tensors, text, length)) {
            fail(g->err, "-max-size names '%.*s', but no size that the data decides first appears there", (int)length,
                 text);
            return fail_note(g->err, "-dump-ir lists the sizes, by the names of their tensors");
        }
    }
    return true;
}

static bool is_bound(Dim high)
{
    return dim_max(high) < LEAST_MEANINGLESS_BOUND;
}

static Dim least_of(Dim a, Dim b)
{
    return is_bound(a) && is_bound(b) ? dim_smaller(a, b) : is_bound(b) ? b : a;
}

static const char *max_size_note(Graph *g, const char *tensor)
{
    return arena_printf(g->arena, "bound it with -max-size %s, or all such sizes with -max-size N",
                        shell_word(g->arena, arena_printf(g->arena, "%s=N", tensor)));
}

/* NO_BOUND if there is none. */
static Dim find_bound(const ImportOptions *options, const char *tensor, Dim derived)
{
    Dim bound = least_of(derived, DIM(tensor[0] ? given_bound(options, tensor) : NO_BOUND));
    return is_bound(bound) ? bound : DIM(given_bound(options, ""));
}

Dim final_bound(Graph *g, const ImportOptions *options, const char *tensor, Dim derived)
{
    Dim bound = find_bound(options, tensor, derived);
    if (is_bound(bound))
        return bound;
    fail(g->err, "the data decides the size of '%s', and nothing bounds it", tensor);
    fail_long_note(g->err, max_size_note(g, tensor));
    return DIM(1);
}

static int64_t whole_bound(double bound)
{
    return fabs(bound) < LEAST_MEANINGLESS_BOUND ? (int64_t)bound : bound < 0 ? -LEAST_MEANINGLESS_BOUND : NO_BOUND;
}

int64_t derived_bound(Node *x)
{
    return whole_bound(value_bounds(x).high);
}

static const char *tensor_in_hand(const Graph *g)
{
    const Origin *origin = g->origins.len ? g->origins.at[0] : &(const Origin){"size"};
    return origin->result ? origin->result : origin->name;
}

static bool has_size_from_data_behind(Node *x)
{
    Arena arena = {0};
    Map seen = {.arena = &arena};
    Nodes pending = {0};
    PUSH(&arena, pending, x);
    bool found = false;
    while (pending.len && !found) {
        Node *node = pending.at[--pending.len];
        void **slot = map_slot(&seen, (const void *)&node, sizeof(Node *));
        if (*slot || node->is_const_expr)
            continue;
        *slot = node;
        found = dim_depends_on_data(node->op == OP_DIM ? node->attrs.shape.at[0] : count_of(node));
        if (node->op == OP_INPUT && node_outside(node))
            PUSH(&arena, pending, node_outside(node));
        EACH (Node, operand, node->in)
            PUSH(&arena, pending, operand);
    }
    arena_free(&arena);
    return found;
}

bool is_better_bound(const ImportOptions *options, Node *x)
{
    return options->wanted_values && !options->max_sizes.len && model_input_behind(x) && !has_size_from_data_behind(x);
}

bool follows_from_sizes(Graph *g, const ImportOptions *options, Node *x, int64_t index, Dim *value)
{
    *value = DIM(1);
    if (!is_integer(x->type.elem))
        fail(g->err, "a size is an integer, but it is given %s", type_text(&x->type).text);
    if (g->err->failed)
        return true;
    if (x->is_const_expr) {
        const Tensor *values = require_const(g, options, x, "");
        int64_t number = values ? tensor_get(values, index).i : 1;
        *value = DIM(x->type.elem == U64 && number < 0 ? INT64_MAX : number);
        return true;
    }
    const Dim *followed = node_dims(x);
    if (!followed && (!type_is_fixed(&x->type) || is_better_bound(options, x)))
        return false;
    DataValue element = followed ? (DataValue){.known = followed[index]} : follow_element(g, x, index);
    *value = element.known;
    return dim_equal(element.unknown, 0);
}

static void refuse_unbounded(Graph *g, Node *x, const char *tensor, const char *what)
{
    const Node *input = model_input_behind(x);
    const char *note = max_size_note(g, tensor);
    fail(g->err, "%s depends on %s, and nothing bounds the size of '%s'", what,
         input ? arena_printf(g->arena, "the input '%s'", input->name) : "the data", tensor);
    if (input && type_max_count(&input->type) <= MAX_SIZE_VALUES)
        note = arena_printf(g->arena, "%s; or fix its value with -input-value %s", note,
                            shell_word(g->arena, arena_printf(g->arena, "%s=VALUE", input->name)));
    fail_long_note(g->err, note);
}

static Dim define_symbol(Graph *g, const ImportOptions *options, Node *x, int64_t index, Limits limits,
                         bool is_position, const char *what)
{
    if (is_better_bound(options, x) || !type_is_fixed(&x->type)) {
        require_const(g, options, x, what);
        return DIM(1);
    }
    const char *tensor = tensor_in_hand(g);
    DataValue value = follow_element(g, x, index);
    Bounds bounds = value_bounds(value.node);
    if (!dim_equal(limits.low, limits.high)) {
        Dim derived = least_of(limits.high, DIM(whole_bound(bounds.high)));
        limits.high = is_position ? derived : find_bound(options, tensor, derived);
        if (!is_position && !is_bound(limits.high)) {
            refuse_unbounded(g, x, tensor, what);
            return DIM(1);
        }
        limits.high = dim_max(limits.high) < dim_min(limits.low) ? limits.low : limits.high;
        limits.low = dim_larger(limits.low, min_i64(whole_bound(bounds.low), dim_min(limits.high)));
    }
    Dim size = op_guarded_size(g, op_element(g, x, index), tensor, limits.low, limits.high);
    if (g->err->failed)
        return size;
    dim_as_symbol(size)->is_position = is_position;
    size = dim_equal(limits.low, limits.high) ? limits.low : size;
    remember_size(g, value, size);
    return size;
}

Dim require_dim(Graph *g, const ImportOptions *options, Node *x, int64_t index, Limits limits, const char *what)
{
    Dim value;
    return follows_from_sizes(g, options, x, index, &value) ? value
                                                            : define_symbol(g, options, x, index, limits, false, what);
}

Dim require_position(Graph *g, const ImportOptions *options, Node *x, Limits limits, const char *what)
{
    Dim value;
    return follows_from_sizes(g, options, x, 0, &value) ? value : define_symbol(g, options, x, 0, limits, true, what);
}

const Dim *require_dims(Graph *g, const ImportOptions *options, Node *x, const char *what)
{
    if (!is_integer(x->type.elem))
        fail(g->err, "%s is %s, but must be integers", what, type_text(&x->type).text);
    int64_t count = fixed_count(x);
    if (g->err->failed || (x->is_const_expr && !require_const(g, options, x, what)))
        return NULL;
    Dim *dims = NEW_ARRAY(g->arena, Dim, count + 1);
    for (int64_t i = 0; i < count && !g->err->failed; i++)
        dims[i] = require_dim(g, options, x, i, LIMITS(0, NO_BOUND), what);
    return g->err->failed ? NULL : dims;
}

Dim chosen_count(Graph *g, const ImportOptions *options, Node *count, Dim most)
{
    Dim known;
    if (count->is_const_expr && follows_from_sizes(g, options, count, 0, &known))
        return known;
    const char *tensor = tensor_in_hand(g);
    int64_t given = tensor[0] ? given_bound(options, tensor) : NO_BOUND;
    if (given < dim_max(most))
        return op_guarded_size(g, count, tensor, DIM(0), dim_smaller(most, given));
    return op_size(g, count, tensor, DIM(0), most);
}
