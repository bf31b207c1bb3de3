/* The text of -dump-graph:
 *
 *     graph(%x: f32[2,3]) {
 *       %w = constant f32[3] {1, 2, 3}
 *       %0 = mul %x, %w
 *       %1 = reduce %0 scalar=add axes=[1]
 *       return %1
 *     }
 *
 * A large constant is printed without its values. The bodies of a node follow it, each as a graph.
 * Sizes that vary are declared before the graph, as in "size T = 1..512", and what the run checks of them comes before
 * the return, as in "check T-3", which must not be negative. */
#include "ir/graph/graph.h"
#include "ir/support/text.h"

enum { MAX_VALUES = 16 };

static void print_type(FILE *out, const Type *type)
{
    fprintf(out, "%s[", elem_info(type->elem)->name);
    shape_print(out, type_shape(type), ",");
    fputc(']', out);
}

static void print_constant(FILE *out, Arena *arena, const Node *node)
{
    fputc(' ', out);
    print_type(out, &node->type);
    if (fixed_count(node) > MAX_VALUES)
        return;
    Tensor wide = tensor_widen(arena, &node->value);
    fputs(" {", out);
    for (int64_t i = 0; i < fixed_count(node); i++) {
        fputs(i ? ", " : "", out);
        print_scalar(out, wide.type.elem, tensor_get(&wide, i));
    }
    fputc('}', out);
}

static void print_operands(FILE *out, Nodes nodes, const char *const *names)
{
    for (int i = 0; i < nodes.len; i++)
        fprintf(out, "%s %%%s", i ? "," : "", names[nodes.at[i]->id]);
}

static void print_comment(FILE *out, const Node *node)
{
    fputs("  // ", out);
    print_type(out, &node->type);
    for (int i = 0; i < node->origins.len; i++) {
        fputs(i ? ", " : " from ", out);
        print_text(out, node->origins.at[i]->name);
    }
}

static void print_graph(FILE *out, Arena *arena, const Graph *g, int indent, bool annotated)
{
    Map taken = {.arena = arena};
    const char **names = NEW_ARRAY(arena, const char *, g->nodes.len);
    int number = 0;
    EACH (const Node, node, g->nodes)
        names[node->id] = node->name ? unique_name(&taken, node->name) : arena_printf(arena, "%d", number++);

    fputs("graph(", out);
    for (int i = 0; i < g->inputs.len; i++) {
        fprintf(out, "%s%%%s: ", i ? ", " : "", names[g->inputs.at[i]->id]);
        print_type(out, &g->inputs.at[i]->type);
    }
    fputs(") {\n", out);
    EACH (const Node, node, g->nodes) {
        if (node->op == OP_INPUT)
            continue;
        fprintf(out, "%*s%%%s = %s", indent + 2, "", names[node->id], node_op_name(node));
        print_operands(out, node->in, names);
        print_attrs(out, node);
        for (int i = 0; i < 2 && node->bodies[i]; i++) {
            fputc(' ', out);
            print_graph(out, arena, node->bodies[i], indent + 2, annotated);
        }
        if (node->op == OP_CONSTANT)
            print_constant(out, arena, node);
        else if (annotated)
            print_comment(out, node);
        fputc('\n', out);
    }
    for (int i = 0; i < g->checks.len; i++) {
        fprintf(out, "%*scheck ", indent + 2, "");
        dim_print(out, g->checks.at[i]);
        fputc('\n', out);
    }
    fprintf(out, "%*sreturn", indent + 2, "");
    print_operands(out, g->outputs, names);
    fprintf(out, "\n%*s}", indent, "");
}

void graph_print(FILE *out, const Graph *g, bool annotated)
{
    Arena arena = {0};
    Symbols symbols = dim_table_symbols(g->sizes);
    EACH (const Symbol, symbol, symbols) {
        fputs(symbol->is_computed ? "computed size " : "size ", out);
        symbol_print(out, symbol);
        fputc('\n', out);
    }
    print_graph(out, &arena, g, 0, annotated);
    fputc('\n', out);
    arena_free(&arena);
}
