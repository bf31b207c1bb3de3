/* nncc: compiles and inspects a model. */
#include "tools/driver/glow.h"
#include "tools/driver/sources.h"
#include "tools/driver/trials.h"
#include "tools/report/report.h"

typedef struct Options {
    CompileOptions compile;
    EmitOptions emit;
    GlowOptions glow;
    ReportOptions report;
    bool dump_graph, dump_ir, dump_loops;
    enum { SHOW_DEFAULT = -1, SHOW_INTERPRETER, SHOW_CPU } backend;
} Options;

static const Flag dump_flags[] = {
    {"dump-graph", FLAG_SWITCH, offsetof(Options, dump_graph), NULL, "print the optimised graph", 0},
    {"dump-ir", FLAG_SWITCH, offsetof(Options, dump_ir), NULL, "print the low-level IR, in Glow's format", 0},
    {"dump-loops", FLAG_SWITCH, offsetof(Options, dump_loops), NULL, "print the kernels", 0},
    {"backend", FLAG_CHOICE, offsetof(Options, backend), "Interpreter|CPU",
     "whose program a dump shows; CPU if anything is emitted", 0},
    {0},
};

static bool generates_code(const Options *o)
{
    return emits_anything(&o->emit) || o->glow.folder || o->glow.dump_llvm_ir;
}

static bool needs_compiling(const Options *o)
{
    const PassOptions *passes = &o->compile.passes;
    return o->dump_graph || o->dump_ir || o->dump_loops || generates_code(o) || passes->print_after || passes->time;
}

static bool compile(Outputs *outputs, const Options *o, Error *err)
{
    CompileOptions options = o->compile;
    options.import.data_files = &outputs->sources;
    Strings warnings = {0};
    options.import.warnings = &warnings;
    Graph *g = load_graph(outputs->arena, &options, err);
    report_warnings("nncc", warnings);
    Trials trials = {0};
    if (g && options.codegen.self_test && !find_trials(g, &o->compile, &trials))
        return false;
    Program *p = g ? lower_model(g, &o->compile) : NULL;
    if (p && o->dump_graph)
        graph_print(stdout, g, true);
    Module *m = p ? compile_program(p, &o->compile, err) : NULL;
    if (!m)
        return false;
    if (options.codegen.self_test)
        add_self_test(m, trials);
    if (generates_code(o))
        warn_of_lost_name(m, &o->compile);
    if (o->glow.folder)
        glow_warn_of_differences(m, &o->compile);
    if (o->dump_ir)
        program_print(stdout, p);
    for (int i = 0; o->dump_loops && i < m->functions.len; i++) {
        fputs(i ? "\n" : "", stdout);
        function_print(stdout, m->functions.at[i]);
    }
    return glow_emit(outputs, m, &o->glow, err) && emit_files(outputs, m, &o->emit, err) &&
           (!o->emit.depfile || emit_depfile(outputs, m, &o->emit, err));
}

/* Returns the exit status if the flags do not go together, else 0. */
static int check_flags(Arena *arena, const Command *command, Options *o)
{
    if (o->backend == SHOW_INTERPRETER && generates_code(o))
        return report_usage(command, "the Interpreter back end emits no code; -O0 compiles its program");
    if (o->compile.codegen.iso_c && !o->emit.c && (generates_code(o) || !o->report.check))
        return report_usage(command, "-iso-c needs -emit-c, or -check alone");
    if (emits_several(&o->emit) && emits_to_stream(&o->emit))
        return report_usage(command, "'%s' can take only one kind of output", o->emit.path);
    if (o->report.gpu_compatibility && !o->report.analyze)
        return report_usage(command, "-gpu-compatibility needs -analyze");
    if (o->emit.depfile && !emits_anything(&o->emit))
        return report_usage(command, "-depfile needs an output such as -emit-obj");
    int status = check_compile_flags(arena, command, &o->compile);
    return status ? status : glow_translate(arena, command, &o->glow, &o->compile);
}

static int act(Arena *arena, const Command *command, void *context)
{
    Options *o = context;
    bool reports = reports_anything(&o->report);
    int status = reports && !reports_need_model(&o->report) && !needs_compiling(o)
                     ? 0
                     : take_model_operand(command, &o->compile);
    if (status)
        return status;
    if (!reports && !needs_compiling(o) && !o->compile.import.verbose)
        return report_usage(command, "nothing to do: add an action, such as -emit-obj, -dump-ir or -analyze");
    status = check_flags(arena, command, o);
    if (status)
        return status;

    Error err = {0};
    Outputs outputs = {.arena = arena};
    if (!add_model_sources(&outputs, &o->compile, &err))
        return report_error(command, &err);
    o->compile.codegen.for_c_compiler = o->emit.c;
    if (o->backend == SHOW_INTERPRETER)
        o->compile.passes.level = OPT_NONE;
    bool ok = !reports || write_reports(&outputs, &o->compile, &o->report, o->backend != SHOW_DEFAULT, &err);
    if (o->backend == SHOW_DEFAULT && !generates_code(o))
        o->compile.passes.level = OPT_NONE;
    ok = ok && ((reports && !needs_compiling(o)) || compile(&outputs, o, &err));
    status = finish_command(command, 0);
    return status || (ok && outputs_commit(&outputs, &err)) ? status : report_error(command, &err);
}

int main(int argc, char **argv)
{
    Options o = {.backend = SHOW_DEFAULT};
    const FlagGroup groups[] = {
        {"The model", model_flags, &o.compile},
        {"Output", emit_flags, &o.emit},
        {"Target", target_flags, &o.compile},
        {"Optimisation", optimization_flags, &o.compile},
        {"Quantisation", quantize_flags, &o.compile.quantize},
        {"Dumps", dump_flags, &o},
        {"Reports", report_flags, &o.report},
        {"Glow's model-compiler", glow_flags, &o.glow},
        {NULL, glow_aliases, &o.compile},
        {0},
    };
    Command command = {
        .name = "nncc",
        .usage = "[flags] MODEL",
        .summary = "Compiles a neural network into code that needs no runtime and no heap.",
        .examples = "  nncc -emit-obj resnet34.onnx && cc main.c resnet34.o -lm\n"
                    "  nncc -emit-c -Os -dim batch=1 -name kws keywords.onnx\n"
                    "  nncc -emit-obj -Os -target=thumbv7em-none-eabihf -mcpu=cortex-m4 keywords.onnx\n"
                    "  nncc -dump-ir resnet34.onnx\n",
        .groups = groups,
    };
    return run_command(&command, argc, argv, act, &o);
}
