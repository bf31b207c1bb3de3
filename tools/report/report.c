/* The flags that ask for reports, and the order in which they are answered. */
#include "tools/report/report.h"

#include <strings.h>

#include "frontend/tflite/tflite.h"
#include "ir/support/path.h"
#include "tools/report/model_info.h"

#define AT(member) offsetof(ReportOptions, member)

const Flag report_flags[] = {
    {"analyze", FLAG_SWITCH, AT(analyze), NULL, "list the file's graphs, nodes, tensors and sizes", 0},
    {"gpu-compatibility", FLAG_SWITCH, AT(gpu_compatibility), NULL,
     "with -analyze, mark what TFLite's GPU delegate would refuse", 0},
    {"layerstats", FLAG_SWITCH, AT(layerstats), NULL, "tabulate each node's shapes, parameters, MACs and bytes", 0},
    {"check", FLAG_SWITCH, AT(check), NULL, "list all that will not compile, or else the memory needed", 0},
    {"list-ops", FLAG_SWITCH, AT(list_ops), NULL, "list the operators, with their opsets and limits", 0},
    {"format", FLAG_CHOICE, AT(format), FORMAT_CHOICES, "how to print a table", 0},
    {"dump-graph-DAG", FLAG_TEXT, AT(drawing), "FILE",
     "draw the graph: .dot, .svg, .png or .pdf; optimised with -backend", 0},
    {"report", FLAG_TEXT, AT(page), "FILE.html", "write a page with the graph, the layers and the memory plan", 0},
    {0},
};

bool reports_need_model(const ReportOptions *options)
{
    return options->analyze || options->layerstats || options->check || options->drawing || options->page;
}

bool reports_anything(const ReportOptions *options)
{
    return options->list_ops || reports_need_model(options);
}

static void print_operators(Arena *arena, Format format)
{
    static const Column columns[] = {{"format"}, {"op"}, {"supported"}, {"opsets"}, {"quantized"}, {"limit"}, {0}};
    Table table = {arena, columns};
    OperatorRows rows = list_onnx_operators(arena);
    for (const OperatorRow *row = rows.at; row < rows.at + rows.len; row++) {
        table_text(&table, "onnx");
        table_text(&table, row->name);
        table_text(&table, row->last_opset ? "yes" : "no");
        /* The opsets are those of the default domain, so the rows of others have none. */
        table_text(&table, row->first_opset ? arena_printf(arena, "%d to %d", row->first_opset, row->last_opset) : "");
        table_text(&table, "");
        table_text(&table, row->limit ? row->limit : "");
    }
    TfliteSupports lite = tflite_operators(arena);
    EACH (const TfliteSupport, row, lite) {
        const char *cells[] = {"tflite", row->name, "yes", "", row->quantized, row->limit ? row->limit : ""};
        for (int i = 0; i < COUNT_OF(cells); i++)
            table_text(&table, cells[i]);
    }
    table_print(stdout, &table, format);
}

/* What dot calls the format of a picture file, or NULL if the file is to hold dot's own language. */
static const char *picture_format(const char *path)
{
    static const char *const extensions[] = {".svg", ".png", ".pdf"};
    for (int i = 0; i < COUNT_OF(extensions); i++)
        if (strcasecmp(path_extension(path), extensions[i]) == 0)
            return extensions[i] + 1;
    return NULL;
}

static bool run_dot(Outputs *outputs, const char *source, const char *path, Error *err)
{
    Arena *arena = outputs->arena;
    const char *target = output_reserve(outputs, path, err);
    if (!target)
        return false;
    const char *words[] = {"dot", arena_printf(arena, "-T%s", picture_format(path)),
                           arena_printf(arena, "-o%s", target), source};
    return run_program(arena, (Strings){words, COUNT_OF(words)}, err) ||
           fail_note(err, "pictures need Graphviz; install it, or write a .dot file or a -report");
}

static Graph *optimized_graph(Arena *arena, const CompileOptions *compile, Error *err)
{
    CompileOptions quiet = without_logs(compile);
    Graph *g = load_graph(arena, &quiet, err);
    return g && optimize_model(g, &quiet) ? g : NULL;
}

/* Draws the graph if there is one, and else the model as it is written. */
static bool write_drawing(Outputs *outputs, const Survey *survey, const Graph *g, const char *path, Error *err)
{
    Arena *arena = outputs->arena;
    Outputs temporaries = {.arena = arena};
    const char *folder = picture_format(path) ? temporary_folder(arena, err) : NULL;
    const char *source = folder ? path_join(arena, folder, "graph.dot") : path;
    FILE *out = err->failed ? NULL : output_open(folder ? &temporaries : outputs, source, err);
    if (!out)
        return false;
    if (g)
        print_graph_dot(out, g);
    else
        print_model_dot(out, survey);
    return !folder || (outputs_commit(&temporaries, err) && run_dot(outputs, source, path, err));
}

static bool write_page(Outputs *outputs, const Survey *survey, const char *path, const Table *kernels, Error *err)
{
    FILE *out = output_open(outputs, path, err);
    if (out)
        print_page(out, survey, kernels);
    return out != NULL;
}

static bool print_reports(const Survey *survey, const ReportOptions *options, Error *err)
{
    if (options->gpu_compatibility && !survey->listing.is_tflite)
        return fail(err, "%s: -gpu-compatibility is for TFLite models", survey->path);
    if (options->analyze)
        print_analysis(stdout, survey);
    if (options->gpu_compatibility)
        print_gpu_summary(stdout, survey);
    if (options->layerstats)
        print_layers(stdout, survey, options->format);
    if (options->check)
        return print_check(stdout, survey, options->format, err);
    if (survey->refusal.failed)
        *err = survey->refusal;
    else if (survey->problems.len)
        report_warning("nncc", "the model will not compile as it is, so the report may have gaps; -check says why");
    return !err->failed;
}

static bool report_on_model(Outputs *outputs, Arena *arena, const CompileOptions *compile, const ReportOptions *options,
                            bool optimized, Error *err)
{
    Survey survey;
    CompileOptions surveyed = *compile;
    surveyed.import.checks_gpu = options->gpu_compatibility;
    if (!survey_model(arena, &surveyed, &survey, err))
        return false;
    if (options->check || options->page)
        survey_compile(&survey, compile, options->check);
    if (!print_reports(&survey, options, err))
        return false;
    const Graph *g = options->drawing && optimized ? optimized_graph(arena, compile, err) : NULL;
    return !err->failed && (!options->drawing || write_drawing(outputs, &survey, g, options->drawing, err)) &&
           (!options->page || write_page(outputs, &survey, options->page, NULL, err));
}

bool write_reports(Outputs *outputs, const CompileOptions *compile, const ReportOptions *options, bool optimized,
                   Error *err)
{
    Arena arena = {0}; /* so that the weights are gone before the caller compiles */
    if (options->list_ops)
        print_operators(&arena, options->format);
    bool ok = !reports_need_model(options) || report_on_model(outputs, &arena, compile, options, optimized, err);
    arena_free(&arena);
    return ok;
}

bool write_run_page(Outputs *outputs, const CompileOptions *compile, const char *path, const Module *m,
                    const Table *kernels, Error *err)
{
    Arena arena = {0};
    Survey survey;
    CompileOptions quiet = without_logs(compile);
    bool ok = survey_model(&arena, &quiet, &survey, err);
    survey.module = m;
    ok = ok && write_page(outputs, &survey, path, kernels, err);
    arena_free(&arena);
    return ok;
}
