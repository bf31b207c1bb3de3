/* nncc-test: compares the outputs of models with references. */
#include "ir/support/path.h"
#include "ir/support/text.h"
#include "tools/test/harness.h"

static const Flag test_flags[] = {
    {"backend", FLAG_CHOICE, offsetof(TestOptions, backend), "CPU|C|Interpreter",
     "how to run the models; by default CPU", 0},
    {"rtol", FLAG_REAL, offsetof(TestOptions, tolerance.rtol), "R", "the relative tolerance (1e-3)", 0},
    {"atol", FLAG_REAL, offsetof(TestOptions, tolerance.atol), "A", "the absolute tolerance (1e-5)", 0},
    {0},
};

static bool find_cases(Arena *arena, const char *folder, int depth, Strings *cases, Error *err)
{
    if (path_exists(path_join(arena, folder, "model.onnx")) || path_exists(path_join(arena, folder, "model.tflite"))) {
        PUSH(arena, *cases, folder);
        return true;
    }
    Strings entries = {0};
    if (depth < MAX_NESTING && !list_folder(arena, folder, &entries, err))
        return false;
    EACH (const char, entry, entries)
        if (path_is_folder(entry) && !find_cases(arena, entry, depth + 1, cases, err))
            return false;
    return true;
}

static int run_cases(Strings cases, const TestOptions *options)
{
    static const char *const labels[] = {[CASE_PASSED] = "ok  ", [CASE_FAILED] = "FAIL", [CASE_SKIPPED] = "skip"};
    int counts[COUNT_OF(labels)] = {0};
    int bound = 0;
    EACH (const char, folder, cases) {
        Error err = {0};
        Verdict verdict = run_case(folder, options, &err);
        counts[verdict.kind]++;
        bound += verdict.bound_inputs;
        printf("%s ", labels[verdict.kind]);
        print_text(stdout, folder);
        fputs(err.failed ? ": " : "", stdout);
        print_text(stdout, err.message);
        fputc('\n', stdout);
        fflush(stdout);
    }
    if (bound)
        printf("%d needed an input bound as a constant, since its value decides a shape\n", bound);
    printf("%d passed, %d failed, %d skipped\n", counts[CASE_PASSED], counts[CASE_FAILED], counts[CASE_SKIPPED]);
    return counts[CASE_FAILED] ? EXIT_REFUSED : 0;
}

static int act(Arena *arena, const Command *command, TestOptions *options)
{
    if (!command->operands.len)
        return report_usage(command, "no path is given");
    Error err = {0};
    Strings cases = {0};
    EACH (const char, path, command->operands) {
        int before = cases.len;
        if (find_cases(arena, path, 0, &cases, &err) && cases.len == before)
            fail(&err, "there is no folder with a model.onnx under '%s'", path);
    }
    options->compile.passes.verify = true;
    if (options->backend == BACKEND_INTERPRETER)
        options->compile.passes.level = OPT_NONE;
    return err.failed ? report_error(command, &err) : run_cases(cases, options);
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
                   "test_data_set_*/input_N.pb and output_N.pb.",
        .examples = "  nncc-test cases/\n  nncc-test -backend=C -rtol=1e-4 cases/resnet\n",
        .groups = groups,
    };
    Arena arena = {0};
    int status = 0;
    if (parse_command_line(&arena, &command, argc, argv, &status))
        status = act(&arena, &command, &o);
    arena_free(&arena);
    return finish_command(&command, status);
}
