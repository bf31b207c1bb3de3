/* nncc-run: compiles a model in memory and runs it. */
#include "tools/run/run.h"

static int act(Arena *arena, const Command *command, void *context)
{
    RunOptions *options = context;
    int status = take_model_operand(command, &options->compile);
    status = status ? status : check_compile_flags(arena, command, &options->compile);
    if (status)
        return status;
    Error err = {0};
    Outputs outputs = {.arena = arena};
    bool ok = run_model(&outputs, options, &err);
    status = finish_command(command, 0);
    return status || (ok && outputs_commit(&outputs, &err)) ? status : report_error(command, &err);
}

int main(int argc, char **argv)
{
    RunOptions o = {0};
    const FlagGroup groups[] = {
        {"The model", model_flags, &o.compile},
        {"Running", run_flags, &o},
        {"Pictures", picture_flags, &o.inputs.picture},
        {"Timing", timing_flags, &o},
        {"Optimisation", optimization_flags, &o.compile},
        {"Quantisation", quantize_flags, &o.compile.quantize},
        {0},
    };
    Command command = {
        .name = "nncc-run",
        .usage = "[flags] MODEL",
        .summary = "Compiles a model in memory, and runs, times or calibrates it.",
        .examples = "  nncc-run net.onnx -input data=x.npy -output-dir out\n"
                    "  nncc-run resnet50.onnx -input cat.jpg -imagenet -top=5 -labels=classes.txt\n"
                    "  nncc-run resnet50.onnx -profile -report=resnet50.html\n",
        .groups = groups,
    };
    return run_command(&command, argc, argv, act, &o);
}
