/* Measures each layer's error against float. One graph holds the float model, the quantised one, and each quantised
 * layer on float inputs; so the table can tell the error that a layer adds from the error that it inherits. */
#include <math.h>

#include "passes/quant/plan.h"
#include "tools/quantize/calibrate.h"
#include "tools/quantize/samples.h"

/* A row has three outputs in the graph, in the order of CopyKind. */
enum { COPIES = 3 };

typedef struct Row {
    const char *name, *op_type, *precision;
    Quantization quantization;
    double signal, noise[COPIES], worst; /* sums of squares, and the largest difference */
} Row;

typedef struct Comparison {
    Graph *g;
    const Plan *plan;
    Copy copies[COPIES];
    LIST(Row) rows;
} Comparison;

static void add_row(Comparison *c, const Node *result, Row row)
{
    row.quantization =
        c->plan->nodes[result->id].is_stored ? c->plan->nodes[result->id].quantization : (Quantization){0};
    PUSH(c->g->arena, c->rows, row);
    for (int i = 0; i < COPIES; i++)
        graph_output(c->g, "compared", copied_value(c->plan, &c->copies[i], result));
}

static const char *precision_of(const Plan *plan, const Node *node)
{
    const NodePlan *p = &plan->nodes[node->id];
    if (p->is_integer || (p->is_narrow && p->feeds_layer))
        return "int8";
    return p->weights ? "int8 weights" : "float";
}

/* A layer is measured after its activation: at the last node that is a function of it alone. */
static void add_layer_rows(Comparison *c)
{
    const Graph *source = c->plan->graph;
    const Node **results = (const Node **)NEW_ARRAY(source->arena, Node *, source->nodes.len);
    EACH (const Node, node, source->nodes)
        if (node->type.elem == F32 && !node->is_const_expr)
            results[c->plan->nodes[node->id].source->id] = node;
    EACH (const Node, node, source->nodes) {
        const Node *result = results[node->id];
        bool moves = node->op == OP_INPUT || op_info(node->op)->only_reorders;
        bool matters = node->op == OP_CONV || node->op == OP_MATMUL || (result && c->plan->nodes[result->id].is_stored);
        if (result && matters && !moves && node->origins.len)
            add_row(c, result,
                    (Row){.name = node->origins.at[0]->name,
                          .op_type = node->origins.at[0]->op_type,
                          .precision = precision_of(c->plan, node)});
    }
    for (int i = 0; i < source->outputs.len; i++)
        if (source->outputs.at[i]->type.elem == F32)
            add_row(c, source->outputs.at[i], (Row){.name = source->output_names.at[i], .op_type = "(output)"});
}

static void compare_sample(void *comparison, const Tensor *outputs)
{
    const Comparison *c = comparison;
    for (Row *row = c->rows.at; row < c->rows.at + c->rows.len; row++, outputs += COPIES) {
        const float *exact = (const float *)outputs[COPY_FLOAT].blob->data;
        for (int64_t i = 0, count = type_fixed_count(&outputs->type); i < count; i++) {
            row->signal += (double)exact[i] * exact[i];
            for (int copy = COPY_QUANTIZED; copy <= COPY_ISOLATED; copy++) {
                double error = fabs((double)((const float *)outputs[copy].blob->data)[i] - exact[i]);
                row->noise[copy] += error * error;
                row->worst = copy == COPY_QUANTIZED && error > row->worst ? error : row->worst;
            }
        }
    }
}

/* Unknown if the float values are all zero, or not finite. */
static void add_percentage(Table *table, double noise, double signal)
{
    double share = 100 * sqrt(noise / signal);
    table_real(table, isfinite(share) ? share : -1, 2);
}

static void print_rows(const Comparison *c, Format format)
{
    static const Column columns[] = {
        {"node", false},
        {"operator", false},
        {"precision", false},
        {"scale", true},
        {"zero_point", true},
        {"own_error_percent", true},
        {"total_error_percent", true},
        {"max_error", true},
        {0},
    };
    Arena *arena = c->g->arena;
    Table table = {.arena = arena, .columns = columns};
    for (const Row *row = c->rows.at; row < c->rows.at + c->rows.len; row++) {
        bool has_grid = row->quantization.scale != 0;
        table_text(&table, row->name);
        table_text(&table, row->op_type);
        table_text(&table, row->precision);
        table_text(&table, has_grid ? arena_printf(arena, "%.4g", row->quantization.scale) : NULL);
        table_text(&table, has_grid ? arena_printf(arena, "%d", row->quantization.zero_point) : NULL);
        add_percentage(&table, row->precision ? row->noise[COPY_ISOLATED] : NAN, row->signal);
        add_percentage(&table, row->noise[COPY_QUANTIZED], row->signal);
        table_text(&table, isfinite(row->worst) ? arena_printf(arena, "%.3g", row->worst) : NULL);
    }
    table_print(stdout, &table, format);
}

bool report_layer_errors(Arena *arena, const CompileOptions *compile, const InputOptions *inputs, Format format,
                         Error *err)
{
    if (!compile->quantize.profile) {
        fail(err, "-layer-errors needs a profile");
        return fail_note(err, "make one with -dump-profile=FILE, and add -load-profile=FILE");
    }
    CompileOptions options = *compile;
    InputOptions files = *inputs;
    Listing listing = {0};
    Graph *source = load_listed_graph(arena, &options, &files, &listing, err);
    if (!source)
        return false;
    Comparison c = {.g = graph_new(arena, err)};
    ProfiledNodes profiled;
    if (load_profile(source, options.model, &listing, &compile->quantize, &profiled))
        c.plan = plan_quantization(source, profiled, &compile->quantize);
    if (!c.plan)
        return fail_within(err, "%s", options.model);
    for (int kind = 0; kind < COPIES; kind++)
        c.copies[kind] = copy_graph(c.g, c.plan, (CopyKind)kind, kind == COPY_FLOAT ? NULL : &c.copies[COPY_FLOAT]);
    add_layer_rows(&c);
    if (!c.rows.len)
        return fail(err, "the model computes no float32 tensor to compare");
    if (err->failed || !run_samples(c.g, &options, &files, compare_sample, &c))
        return false;
    print_rows(&c, format);
    return true;
}
