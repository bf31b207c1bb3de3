/* nncc-test: compares the outputs of models with references. */
#include "tools/test/harness.h"

static const Flag test_flags[] = {
    {"backend", FLAG_CHOICE, offsetof(TestOptions, backend), "CPU|C|Interpreter",
     "how to run the models; by default CPU", 0},
    {"rtol", FLAG_REAL, offsetof(TestOptions, tolerance.rtol), "R", "the relative tolerance (1e-3)", 0},
    {"atol", FLAG_REAL, offsetof(TestOptions, tolerance.atol), "A", "the absolute tolerance (1e-5)", 0},
    {"find-divergence", FLAG_SWITCH, offsetof(TestOptions, find_divergence), NULL,
     "on a mismatch, name the first node that departs from the plain program", 0},
    {0},
};

static int act(Arena *arena, const Command *command, void *context)
{
    TestOptions *options = context;
    if (!command->operands.len && !options->compile.model)
        return report_usage(command, "no path is given");
    if (options->find_divergence && options->backend == BACKEND_INTERPRETER)
        return report_usage(command,
                            "-find-divergence needs -backend=CPU or C: the Interpreter runs the plain program");
    int status = check_compile_flags(arena, command, &options->compile);
    if (status)
        return status;
    options->compile.passes.verify = true;
    options->compile.codegen.for_c_compiler = options->backend == BACKEND_C;
    if (options->backend == BACKEND_INTERPRETER)
        options->compile.passes.level = OPT_NONE;
    Error err = {0};
    Strings cases = {0};
    if (!gather_cases(arena, command->operands, options->compile.model, &cases, &err))
        return report_error(command, &err);
    return finish_command(command, run_cases(cases, options) ? 0 : EXIT_REFUSED);
}

int main(int argc, char **argv)
{
    TestOptions o = {.tolerance = {.rtol = 1e-3, .atol = 1e-5}};
    const FlagGroup groups[] = {
        {"Comparing", test_flags, &o},
        {"The model", model_flags, &o.compile},
        {"Optimisation", optimization_flags, &o.compile},
        {"Quantisation", quantize_flags, &o.compile.quantize},
        {0},
    };
    Command command = {
        .name = "nncc-test",
        .usage = "[flags] PATH...",
        .summary = "Runs every case under the paths. A case is a folder with model.onnx and\n"
                   "test_data_set_*/input_N.pb and output_N.pb, or the same as .npy.",
        .examples = "  nncc-test cases/\n  nncc-test -backend=C -rtol=1e-4 cases/resnet\n"
                    "  nncc-test -find-divergence cases/resnet\n",
        .groups = groups,
    };
    return run_command(&command, argc, argv, act, &o);
}
