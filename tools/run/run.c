/* Compiles a model in memory, runs it, and does what the flags ask with the results. */
#include "tools/run/run.h"

#include "tools/driver/sources.h"
#include "tools/quantize/calibrate.h"
#include "tools/report/report.h"
#include "tools/run/results.h"
#include "tools/run/timing.h"

#define AT(member) offsetof(RunOptions, member)

enum { DEFAULT_TOP = 5 };

const Flag run_flags[] = {
    {"input", FLAG_REPEATS, AT(inputs.files), "[NAME=]FILE",
     ".npy, .npz, .pb, .bin, text, PNG, JPEG or numbers; repeatable", 0},
    {"output-dir", FLAG_TEXT, AT(output_folder), "DIR", "write one .npy for each output", 0},
    {"top", FLAG_COUNT, AT(top), "K", "print the K best classes", 0},
    {"labels", FLAG_TEXT, AT(labels), "FILE", "the names of the classes", 0},
    {"format", FLAG_CHOICE, AT(format), FORMAT_CHOICES, "how to print results and timings", 0},
    {"dump-profile", FLAG_TEXT, AT(dump_profile), "FILE",
     "record each tensor's range, for -load-profile; -input may be a folder", 0},
    {"layer-errors", FLAG_SWITCH, AT(layer_errors), NULL, "with -load-profile, each layer's error against float", 0},
    {0},
};

const Flag timing_flags[] = {
    {"bench", FLAG_SWITCH, AT(bench), NULL, "time whole runs; inputs that are not given get seeded values", 0},
    {"profile", FLAG_SWITCH, AT(profile), NULL, "time each kernel, likewise", 0},
    {"report", FLAG_TEXT, AT(report), "FILE.html", "write the model's page; with -profile, also the time per kernel",
     0},
    {"runs", FLAG_COUNT, AT(runs), "N", "how many runs to time; by default about a second's worth", 0},
    {0},
};

static bool print_results(const Runner *r, const RunOptions *o, Error *err)
{
    if (o->top || o->labels)
        return print_top(stdout, r, o->top ? o->top : DEFAULT_TOP, o->labels, o->format, err);
    if (!o->bench && !o->profile && (!o->report || o->inputs.files.len))
        print_summary(stdout, r, o->format);
    return true;
}

static bool print_timing(Table *table, const Runner *r, const RunOptions *o, bool by_kernel, Error *err)
{
    const char *summary = NULL;
    if (!(by_kernel ? time_kernels : time_runs)(r, o->runs, table, &summary, err))
        return false;
    if (by_kernel || o->format != FORMAT_TEXT)
        table_print(stdout, table, o->format);
    if (o->format == FORMAT_TEXT)
        puts(summary);
    return true;
}

/* An input is no source: an output may take its place, as a recurrent model's state does from one run to the next. */
static bool add_sources(Outputs *outputs, const RunOptions *options, Error *err)
{
    EACH (const char, input, options->inputs.files)
        make_rereadable(strchr(input, '=') ? strrchr(input, '=') + 1 : input, err);
    return add_source(outputs, options->labels, err) && add_model_sources(outputs, &options->compile, err);
}

static bool run_one_sample(Outputs *outputs, RunOptions *options, Error *err)
{
    Arena *arena = outputs->arena;
    CompileOptions *compile = &options->compile;
    compile->codegen.probes = options->profile;
    Strings warnings = {0};
    compile->import.warnings = &warnings;
    Graph *g = load_graph_for_inputs(arena, compile, &options->inputs, err);
    compile->import.warnings = NULL;
    report_warnings("nncc-run", warnings);
    Program *p = g ? lower_model(g, compile) : NULL;
    const Module *m = p ? compile_program(p, compile, err) : NULL;
    Runner *r = m ? runner_new(m, BACKEND_CPU, err) : NULL;
    bool is_timed = options->bench || options->profile || options->report;
    if (r && is_timed)
        runner_hold_length(r);
    if (!r || !run_on_inputs(r, &options->inputs, is_timed, err))
        return false;
    Table kernels = {.arena = arena};
    return print_results(r, options, err) &&
           (!options->output_folder || save_outputs(outputs, r, options->output_folder, err)) &&
           (!options->profile || print_timing(&kernels, r, options, true, err)) &&
           (!options->bench || print_timing(&(Table){.arena = arena}, r, options, false, err)) &&
           (!options->report ||
            write_run_page(outputs, compile, options->report, m, options->profile ? &kernels : NULL, err));
}

bool run_model(Outputs *outputs, RunOptions *o, Error *err)
{
    bool calibrates = o->dump_profile || o->layer_errors;
    bool does_more = o->output_folder || o->top || o->labels || o->bench || o->profile || o->report;
    return add_sources(outputs, o, err) &&
           (!o->dump_profile || dump_profile(outputs, &o->compile, &o->inputs, o->dump_profile, err)) &&
           (!o->layer_errors || report_layer_errors(outputs->arena, &o->compile, &o->inputs, o->format, err)) &&
           ((calibrates && !does_more) || run_one_sample(outputs, o, err));
}
