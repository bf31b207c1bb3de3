/* The parser of the graph's text. A node takes one line, but for its bodies, and // starts a comment.
 *
 *     text     = {["computed"] "size" word "=" size ".." size} graph
 *     graph    = "graph" "(" [name ":" type {"," name ":" type}] ")" "{" {node} {"check" size} "return" names "}"
 *     node     = name "=" "constant" type ["{" numbers "}"]  |  name "=" word names {word "=" value} {graph}
 *     type     = word "[" sizes "]"
 *
 * After a failure no token matches, so every loop ends and the first message stands. */
#include "ir/graph/parse.h"

#include <ctype.h>
#include <errno.h>

#include "ir/graph/sizes.h"
#include "ir/support/text.h"

typedef struct Parser {
    const char *at;
    int line, depth;
    Arena *arena;
    Error *err;
    Map sizes; /* by name */
} Parser;

/* The names of one graph. A body is closed, so it has its own. */
typedef struct Scope {
    Graph *g;
    Map nodes;
} Scope;

static char peek(Parser *p)
{
    p->at += strspn(p->at, " \t\r");
    if (p->at[0] == '/' && p->at[1] == '/')
        p->at += strcspn(p->at, "\n");
    return p->err->failed ? '\0' : *p->at;
}

static bool accept(Parser *p, char c)
{
    if (peek(p) != c)
        return false;
    p->at++;
    p->line += c == '\n';
    return true;
}

static bool fail_expected(Parser *p, const char *what)
{
    int length = (int)min_i64((int64_t)strcspn(p->at, "\r\n"), 20);
    if (!length)
        return fail(p->err, "expected %s before the end of the %s", what, *p->at ? "line" : "text");
    return fail(p->err, "expected %s before '%.*s'", what, length, p->at);
}

static bool expect(Parser *p, char c)
{
    return accept(p, c) || fail_expected(p, c == '\n' ? "the end of the line" : (char[]){'\'', c, '\'', 0});
}

static void skip_lines(Parser *p)
{
    while (accept(p, '\n'))
        continue;
}

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || (c && strchr("_.+-", c));
}

/* A keyword, a name or a number. Empty after a failure. */
static const char *parse_word(Parser *p, const char *what)
{
    if (!is_word_character(peek(p))) {
        fail_expected(p, what);
        return "";
    }
    const char *start = p->at;
    while (is_word_character(*p->at))
        p->at++;
    return arena_strndup(p->arena, start, (size_t)(p->at - start));
}

static bool accept_word(Parser *p, const char *word)
{
    size_t length = strlen(word);
    bool found = peek(p) && strncmp(p->at, word, length) == 0 && !is_word_character(p->at[length]);
    p->at += found ? length : 0;
    return found;
}

/* For the items of a list that ends with `close`: whether there is one at this index. */
static bool list_goes_on(Parser *p, int64_t index, char close)
{
    return !p->err->failed && !accept(p, close) && (index == 0 || expect(p, ','));
}

static Scalar to_scalar(Parser *p, Elem elem, const char *word)
{
    Scalar value = {0};
    char *end = NULL;
    bool fits = true;
    errno = 0;
    if (is_float(elem)) {
        value = scalar_from_double(elem, strtod(word, &end));
    } else if (is_signed(elem)) {
        value.i = strtoll(word, &end, 10);
        fits = !errno && value.i >= elem_lowest(elem) && value.i <= (int64_t)elem_highest(elem);
    } else {
        value.u = strtoull(word, &end, 10);
        fits = !errno && *word != '-' && value.u <= elem_highest(elem);
    }
    if (*end || !fits)
        fail(p->err, "'%s' is not a number of type %s", word, elem_info(elem)->name);
    return value;
}

static Scalar parse_scalar(Parser *p, Elem elem)
{
    return to_scalar(p, elem, parse_word(p, "a number"));
}

static Ints parse_ints(Parser *p)
{
    Ints list = {0};
    expect(p, '[');
    while (list_goes_on(p, list.len, ']'))
        if (list.len < MAX_RANK || fail(p->err, "the list is past the limit of %d numbers", MAX_RANK))
            ints_push(&list, parse_scalar(p, I64).i);
    return list;
}

static Dim parse_size(Parser *p)
{
    Dim size = DIM(1);
    dim_parse(&p->sizes, &p->at, &size, p->err);
    return size;
}

static Shape parse_shape(Parser *p)
{
    Shape shape = {0};
    expect(p, '[');
    while (list_goes_on(p, shape.len, ']'))
        if (shape.len < MAX_RANK || fail(p->err, "the list is past the limit of %d numbers", MAX_RANK))
            shape_push(&shape, parse_size(p));
    return shape;
}

static Elem parse_elem(Parser *p)
{
    const char *word = parse_word(p, "an element type");
    for (Elem elem = 0; elem < TENSOR_ELEM_COUNT; elem++)
        if (streq(elem_info(elem)->name, word))
            return elem;
    fail(p->err, "there is no element type '%s'", word);
    return F32;
}

static Type parse_type(Parser *p)
{
    Elem elem = parse_elem(p);
    return type_new(elem, parse_shape(p));
}

static ScalarOp to_scalar_op(Parser *p, const char *word)
{
    for (ScalarOp op = S_NONE + 1; op < SCALAR_OP_COUNT; op++)
        if (streq(scalar_info(op)->name, word))
            return op;
    fail(p->err, "there is no operation '%s'", word);
    return S_NONE;
}

/* A map goes by the name of its scalar operation. */
static Op to_op(Parser *p, const char *word, Attrs *attrs)
{
    for (Op op = OP_CONSTANT + 1; op < OP_COUNT; op++)
        if (op != OP_MAP && streq(op_info(op)->name, word))
            return op;
    attrs->scalar = to_scalar_op(p, word);
    return OP_MAP;
}

static const char *parse_name(Parser *p)
{
    expect(p, '%');
    return parse_word(p, "a name");
}

/* The printer numbers the nodes that have no name. */
static void define(Parser *p, Scope *scope, const char *name, Node *node)
{
    if (map_get(&scope->nodes, name))
        fail(p->err, "%%%s is defined twice", name);
    map_put(&scope->nodes, name, node);
    node->name = isdigit((unsigned char)*name) ? NULL : arena_printf(scope->g->arena, "%s", name);
}

static Nodes parse_operands(Parser *p, const Scope *scope)
{
    Nodes nodes = {0};
    for (bool more = peek(p) == '%'; more; more = accept(p, ',')) {
        const char *name = parse_name(p);
        Node *node = map_get(&scope->nodes, name);
        if (node || fail(p->err, "%%%s is not defined", name))
            PUSH(p->arena, nodes, node);
    }
    return nodes;
}

/* The type of a value may be given after it, so its text goes to *value, to be read last. */
static void parse_attr(Parser *p, Attrs *attrs, const char **value)
{
    const char *name = parse_word(p, "an attribute");
    const AttrInfo *info = attr_infos();
    while (info->name && !streq(info->name, name))
        info++;
    if (!info->name)
        fail(p->err, "there is no attribute '%s'", name);
    if (!expect(p, '='))
        return;
    void *field = (char *)attrs + info->offset;
    switch (info->kind) {
    case ATTR_SCALAR_OP: *(ScalarOp *)field = to_scalar_op(p, parse_word(p, "an operation")); break;
    case ATTR_ELEM: *(Elem *)field = parse_elem(p); break;
    case ATTR_VALUE: *value = parse_word(p, "a number"); break;
    case ATTR_DOUBLE: *(double *)field = parse_scalar(p, F64).f; break;
    case ATTR_INT: *(int64_t *)field = parse_scalar(p, I64).i; break;
    case ATTR_FLAG: *(bool *)field = accept_word(p, "true") || fail_expected(p, "'true'"); break;
    case ATTR_INTS: *(Ints *)field = parse_ints(p); break;
    case ATTR_SHAPE: *(Shape *)field = parse_shape(p); break;
    }
}

Tensor tensor_seeded(Arena *arena, Type type, const char *seed)
{
    Elem elem = elem_info(type.elem)->compute;
    Tensor wide = tensor_new(arena, type_new(elem, type_fixed_shape(&type)));
    uint64_t state = hash_bytes(0, seed, strlen(seed));
    for (int64_t i = 0, count = type_fixed_count(&type); i < count; i++) {
        state = state * UINT64_C(6364136223846793005) + 1; /* Knuth's multiplier; the high bits are the good ones */
        double unit = (double)(state >> 40) * 0x1p-24;
        double choices = elem_bits(type.elem) > 8 ? 4 : (double)elem_highest(type.elem) + 1;
        double whole = (double)(int)(unit * choices);
        bool negates = is_signed(elem) && elem_bits(type.elem) <= 8 && (state >> 39 & 1);
        tensor_set(&wide, i, scalar_from_double(elem, is_float(elem) ? 2 * unit - 1 : negates ? -1 - whole : whole));
    }
    return tensor_cast(arena, &wide, type.elem);
}

static Tensor parse_values(Parser *p, Arena *arena, Type type)
{
    Tensor wide = tensor_new(arena, type_new(elem_info(type.elem)->compute, type_fixed_shape(&type)));
    int64_t count = 0;
    for (; list_goes_on(p, count, '}'); count++) {
        Scalar value = parse_scalar(p, type.elem);
        if (count < type_fixed_count(&type))
            tensor_set(&wide, count, value);
    }
    if (count != type_fixed_count(&type))
        fail(p->err, "%s cannot hold %" PRId64 " values", type_text(&type).text, count);
    return tensor_cast(arena, &wide, type.elem);
}

static Node *parse_constant(Parser *p, Graph *g, const char *name)
{
    Type type = parse_type(p);
    if (!type_is_fixed(&type))
        fail(p->err, "a constant has a fixed shape");
    if (!p->err->failed && check_type(&type, p->err) && (*g->fold_budget -= type_bytes(&type)) < 0)
        fail(p->err, "the constants are past the limit of their size");
    if (p->err->failed)
        return graph_placeholder(g);
    Tensor value = accept(p, '{') ? parse_values(p, g->arena, type) : tensor_seeded(g->arena, type, name);
    return graph_constant(g, NULL, value);
}

static void parse_graph(Parser *p, Graph *g);

static Node *parse_operation(Parser *p, Scope *scope)
{
    Attrs attrs = {0};
    Op op = to_op(p, parse_word(p, "an operation"), &attrs);
    Nodes in = parse_operands(p, scope);
    const char *value = NULL;
    while (is_word_character(peek(p)) && strncmp(p->at, "graph", strlen("graph")) != 0)
        parse_attr(p, &attrs, &value);
    if (value)
        attrs.value = to_scalar(p, in.len ? in.at[0]->type.elem : attrs.elem, value);

    Graph *bodies[2] = {0};
    for (int i = 0; i < op_info(op)->bodies; i++)
        parse_graph(p, bodies[i] = graph_new_body(scope->g));
    return graph_add_bodies(scope->g, op, in, &attrs, bodies[0], bodies[1]);
}

static void parse_node(Parser *p, Scope *scope)
{
    const char *name = parse_name(p);
    expect(p, '=');
    define(p, scope, name, accept_word(p, "constant") ? parse_constant(p, scope->g, name) : parse_operation(p, scope));
    expect(p, '\n');
}

static void parse_inputs(Parser *p, Scope *scope)
{
    expect(p, '(');
    while (list_goes_on(p, scope->g->inputs.len, ')')) {
        const char *name = parse_name(p);
        expect(p, ':');
        define(p, scope, name, graph_input(scope->g, NULL, parse_type(p)));
    }
}

static void parse_graph(Parser *p, Graph *g)
{
    if (p->depth > MAX_NESTING)
        fail(p->err, "the bodies are past the limit of %d inside one another", MAX_NESTING);
    if (!accept_word(p, "graph") && !fail_expected(p, "'graph'"))
        return;
    p->depth++;
    Scope scope = {g, {.arena = p->arena}};
    parse_inputs(p, &scope);
    expect(p, '{');
    for (skip_lines(p); peek(p) == '%'; skip_lines(p))
        parse_node(p, &scope);
    for (; accept_word(p, "check"); skip_lines(p))
        if (!require_at_most(g, 0, parse_size(p)))
            fail(p->err, "the check can never hold");
    if (!accept_word(p, "return"))
        fail_expected(p, "a node or 'return'");
    Nodes outputs = parse_operands(p, &scope);
    for (int i = 0; i < outputs.len; i++)
        graph_output(g, arena_printf(g->arena, "output%d", i), outputs.at[i]);
    skip_lines(p);
    expect(p, '}');
    p->depth--;
}

static void parse_symbols(Parser *p, DimTable *table)
{
    for (skip_lines(p);; skip_lines(p)) {
        bool is_computed = accept_word(p, "computed");
        if (!accept_word(p, "size"))
            return;
        const char *name = parse_word(p, "a name");
        expect(p, '=');
        Dim low = parse_size(p);
        expect(p, '.');
        expect(p, '.');
        Dim high = parse_size(p);
        if (dim_min(low) > dim_max(high) || dim_min(low) < -MAX_ELEMENTS || dim_max(high) > MAX_ELEMENTS)
            fail(p->err, "the range of %s is empty or too large", name);
        if (dim_table_symbols(table).len >= MAX_SYMBOLS)
            fail(p->err, "the sizes are past the limit of %d", MAX_SYMBOLS);
        if (p->err->failed)
            return;
        Symbol *symbol = symbol_new(table, name, low, high);
        symbol->is_computed = is_computed;
        map_put(&p->sizes, name, &symbol->value);
    }
}

bool graph_parse(Graph *g, const char *text)
{
    Arena arena = {0};
    Parser p = {.at = text, .line = 1, .arena = &arena, .err = g->err, .sizes = {&arena}};
    parse_symbols(&p, g->sizes);
    parse_graph(&p, g);
    skip_lines(&p);
    if (peek(&p))
        fail_expected(&p, "the end of the text");
    arena_free(&arena);
    return !g->err->failed || fail_within(g->err, "line %d", p.line);
}
