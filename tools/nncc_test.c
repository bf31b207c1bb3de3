/* nncc-test: compares the outputs of models with references. */
#include "tools/test/harness.h"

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
    Arena arena = {0};
    Command command = {
        .name = "nncc-test",
        .usage = "[flags] PATH...",
        .summary = "Runs every case under the paths. A case is a folder with model.onnx and\n"
                   "test_data_set_*/input_N.pb and output_N.pb, or the same as .npy.\n"
                   "A file named flags beside the model adds its flags, and the model is then compiled once.",
        .examples = "  nncc-test cases/\n  nncc-test -backend=C -rtol=1e-4 cases/resnet\n"
                    "  nncc-test -find-divergence cases/resnet\n",
        .groups = test_flag_groups(&arena, &o),
    };
    int status = run_command(&command, argc, argv, act, &o);
    arena_free(&arena);
    return status;
}
