/* -dump-graph-DAG: a model as it is written, or its optimised graph, in Graphviz's language.
 * Nodes are known by numbers, so text from the model appears only in quoted labels. */
#include "ir/support/text.h"
#include "tools/report/model_info.h"

const char *op_colour(const char *op_type)
{
    /* A part of the name, in any case, gives the family. The first that fits counts. */
    static const struct {
        const char *parts[12], *colour;
    } families[] = {
        {{"conv"}, "#9ec5f5"},
        {{"gemm", "matmul", "fully", "einsum", "attention", "lstm", "gru", "rnn"}, "#c3b1f0"},
        {{"pool", "reduce", "mean", "arg"}, "#9fdcb5"},
        {{"norm", "softmax", "lrn"}, "#8fd9df"},
        {{"elu", "clip", "sigmoid", "tanh", "swish", "erf", "logistic"}, "#f7b9a1"},
        {{"quant", "cast"}, "#f2b3d8"},
        {{"shape", "flatten", "squeeze", "transpose", "concat", "split", "slice", "gather", "pad", "expand",
          "identity"},
         "#d5dae1"},
        {{"add", "sub", "mul", "div", "pow", "sqrt", "sum", "max", "min"}, "#f5dc8c"},
    };
    static const char *const others[] = {"#cfe3a0", "#e6c9a8", "#b7d7c9", "#d9c2d9", "#bcc8ea", "#e8e2b0"};
    for (int i = 0; i < COUNT_OF(families); i++)
        for (const char *const *part = families[i].parts; *part; part++)
            if (strcasestr(op_type, *part))
                return families[i].colour;
    return others[hash_bytes(0, op_type, strlen(op_type)) % COUNT_OF(others)];
}

typedef struct Drawing {
    FILE *out;
    Arena arena;
    Map ids; /* by the address of what a box stands for */
} Drawing;

static size_t id_of(Drawing *d, const void *item)
{
    void **slot = map_slot(&d->ids, (const void *)&item, sizeof item);
    if (!*slot)
        *slot = arena_copy(&d->arena, &d->ids.len, sizeof d->ids.len);
    return *(const size_t *)*slot;
}

/* Graphviz expands backslash sequences and HTML entities in labels. A long name keeps its end, which says most. */
static void print_label_line(Drawing *d, const char *text)
{
    enum { LONGEST = 56 };
    text = printable(&d->arena, text);
    if (strlen(text) > LONGEST) {
        fputs("...", d->out);
        for (const char *kept = text + strlen(text) - LONGEST; text < kept;)
            text = skip_character(text);
    }
    for (; *text; text++) {
        if (*text == '&' || *text == '<')
            fputs(*text == '&' ? "&amp;" : "&lt;", d->out);
        else
            fprintf(d->out, *text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
    }
}

/* Lines that are NULL or empty are left out. */
static void print_box(Drawing *d, const void *item, const char *const lines[3], const char *style)
{
    fprintf(d->out, "  n%zu [label=\"", id_of(d, item));
    for (int i = 0, printed = 0; i < 3; i++) {
        if (!lines[i] || !lines[i][0])
            continue;
        fputs(printed++ ? "\\n" : "", d->out);
        print_label_line(d, lines[i]);
    }
    fprintf(d->out, "\", %s];\n", style);
}

static const char port_style[] = "shape=ellipse, fillcolor=\"#ffffff\", color=\"#333333\"";
static const char weight_style[] = "fontsize=8, fontcolor=\"#8a8f98\", fillcolor=\"#f7f8fa\", color=\"#e0e3e8\"";

static const char *op_style(Drawing *d, const char *op_type, const char *more)
{
    return arena_printf(&d->arena, "fillcolor=\"%s\"%s", op_colour(op_type), more);
}

static void print_edge(Drawing *d, const void *from, const void *to, bool is_weight)
{
    fprintf(d->out, "  n%zu", id_of(d, from));
    fprintf(d->out, " -> n%zu%s;\n", id_of(d, to), is_weight ? " [color=\"#d0d4da\"]" : "");
}

static void begin_drawing(Drawing *d, FILE *out)
{
    *d = (Drawing){.out = out, .ids = {.arena = &d->arena}};
    fputs("digraph model {\n"
          "  graph [fontname=Helvetica, fontsize=10, ranksep=0.3, color=\"#a0a6b0\"];\n"
          "  node [fontname=Helvetica, fontsize=10, shape=box, style=\"filled,rounded\", color=\"#6b7280\"];\n"
          "  edge [color=\"#6b7280\", arrowsize=0.6];\n",
          out);
}

static void end_drawing(Drawing *d)
{
    fputs("}\n", d->out);
    arena_free(&d->arena);
}

static void begin_cluster(Drawing *d, const void *item, const char *name)
{
    fprintf(d->out, "  subgraph cluster_%zu {\n  label=\"", id_of(d, item));
    print_label_line(d, name ? name : "");
    fputs("\";\n", d->out);
}

static void print_listed_op(Drawing *d, const ListedOp *op)
{
    Strings shapes = {0};
    EACH (const ListedTensor, output, op->outputs)
        if (output)
            PUSH(&d->arena, shapes, listed_shape(&d->arena, output));
    const char *style = op_style(d, op->op_type, op->problem ? ", color=\"#d02020\", penwidth=3" : "");
    if (!op->is_needed)
        style = op_style(d, op->op_type, ", style=\"filled,rounded,dashed\", fontcolor=\"#6b7280\"");
    else if (op->outputs.len && op->outputs.at[0] && op->outputs.at[0]->is_stored)
        style = weight_style;
    print_box(d, op, (const char *[]){op->op_type, op->name, join_strings(&d->arena, shapes, ", ")}, style);
}

/* A result has no box of its own: it shares the number of the node that computes it. */
static void print_listed_boxes(Drawing *d, const ListedGraph *graph)
{
    Arena *arena = &d->arena;
    EACH (const ListedOp, op, graph->ops) {
        size_t id = id_of(d, op);
        EACH (const ListedTensor, output, op->outputs)
            *map_slot(&d->ids, (const void *)&output, sizeof(void *)) = arena_copy(arena, &id, sizeof id);
        print_listed_op(d, op);
    }
    EACH (const ListedTensor, tensor, graph->tensors) {
        if (map_find(&d->ids, (const void *)&tensor, sizeof(void *)))
            continue;
        const char *size = tensor->is_stored ? listed_shape(arena, tensor) : listed_type(arena, tensor);
        print_box(d, tensor, (const char *[]){tensor->name, size, NULL}, tensor->is_stored ? weight_style : port_style);
    }
    for (int i = 0; graph->number == 0 && i < graph->outputs.len; i++) {
        const ListedTensor *output = graph->outputs.at[i];
        print_box(d, (const void *)&graph->outputs.at[i],
                  (const char *[]){output->name, listed_type(arena, output), NULL}, port_style);
        print_edge(d, output, (const void *)&graph->outputs.at[i], false);
    }
}

static void print_listed_edges(Drawing *d, const ListedOp *op)
{
    EACH (const ListedTensor, input, op->inputs)
        if (input)
            print_edge(d, input, op, input->is_stored);
    EACH (const ListedGraph, subgraph, op->subgraphs)
        EACH (const ListedTensor, output, subgraph->outputs)
            print_edge(d, output, op, false);
}

void print_model_dot(FILE *out, const Survey *survey)
{
    Drawing d;
    begin_drawing(&d, out);
    EACH (const ListedGraph, graph, survey->listing.graphs) {
        if (graph->number)
            begin_cluster(&d, graph, graph->name);
        print_listed_boxes(&d, graph);
        fputs(graph->number ? "  }\n" : "", out);
    }
    EACH (const ListedGraph, graph, survey->listing.graphs)
        EACH (const ListedOp, op, graph->ops)
            print_listed_edges(&d, op);
    end_drawing(&d);
}

/* "conv + add + max" for a fused node. */
static const char *operation_text(Arena *arena, const Node *node)
{
    if (!op_info(node->op)->is_fused)
        return node_op_name(node);
    Strings parts = {0};
    EACH (const Node, part, node->bodies[0]->nodes)
        if (part->op != OP_INPUT && part->op != OP_SPLAT && part->op != OP_RESHAPE)
            PUSH(arena, parts, node_op_name(part));
    return join_strings(arena, parts, " + ");
}

static void print_nodes(Drawing *d, const Graph *g);

static void print_bodies(Drawing *d, const Node *node)
{
    for (int i = 0; i < 2 && op_info(node->op)->is_control_flow && node->bodies[i]; i++) {
        begin_cluster(d, node->bodies[i], node->op == OP_WHILE ? "body" : (const char *[]){"then", "else"}[i]);
        print_nodes(d, node->bodies[i]);
        fputs("  }\n", d->out);
        EACH (const Node, output, node->bodies[i]->outputs)
            print_edge(d, output, node, false);
    }
}

static void print_nodes(Drawing *d, const Graph *g)
{
    EACH (const Node, node, g->nodes) {
        const char *shape = arena_printf(&d->arena, "%s", shape_text(shape_of(node)).text);
        const char *operation = operation_text(&d->arena, node);
        if (node->op == OP_INPUT || node->op == OP_CONSTANT)
            print_box(d, node, (const char *[]){node->name, shape, NULL},
                      node->op == OP_INPUT ? port_style : weight_style);
        else
            print_box(d, node, (const char *[]){operation, node->origins.len ? node->origins.at[0]->name : NULL, shape},
                      op_style(d, operation, ""));
        EACH (const Node, operand, node->in)
            print_edge(d, operand, node, operand->op == OP_CONSTANT);
        print_bodies(d, node);
    }
}

void print_graph_dot(FILE *out, const Graph *g)
{
    Drawing d;
    begin_drawing(&d, out);
    print_nodes(&d, g);
    for (int i = 0; i < g->outputs.len; i++) {
        const void *port = (const void *)&g->outputs.at[i];
        print_box(&d, port, (const char *[]){g->output_names.at[i], shape_text(shape_of(g->outputs.at[i])).text, NULL},
                  port_style);
        print_edge(&d, g->outputs.at[i], port, false);
    }
    end_drawing(&d);
}
