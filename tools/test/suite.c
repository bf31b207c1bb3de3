/* Finds the cases under some paths, runs them, and prints a line for each. */
#include "ir/support/path.h"
#include "ir/support/text.h"
#include "tools/test/harness.h"

static bool find_cases(Arena *arena, const char *folder, int depth, Strings *cases, Error *err)
{
    if (case_model(arena, folder)) {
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

bool gather_cases(Arena *arena, Strings paths, const char *model, Strings *cases, Error *err)
{
    if (model && !paths.len)
        PUSH(arena, *cases, path_folder(arena, model));
    EACH (const char, path, paths) {
        int before = cases->len;
        const char *own_model = path_is_folder(path) ? NULL : case_model(arena, path_folder(arena, path));
        if (own_model && streq(path_file_name(own_model), path_file_name(path)))
            PUSH(arena, *cases, path_folder(arena, path));
        else if (model)
            PUSH(arena, *cases, path);
        else if (find_cases(arena, path, 0, cases, err) && cases->len == before)
            fail(err, "there is no folder with a model.onnx under '%s'", path);
    }
    return !err->failed;
}

bool run_cases(Strings cases, const TestOptions *options)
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
        if (verdict.is_explained) {
            fputs("\n     ", stdout);
            print_text(stdout, err.note);
        }
        fputc('\n', stdout);
        fflush(stdout);
    }
    if (bound)
        printf("%d needed an input bound as a constant, since its value decides a shape\n", bound);
    printf("%d passed, %d failed, %d skipped\n", counts[CASE_PASSED], counts[CASE_FAILED], counts[CASE_SKIPPED]);
    return counts[CASE_FAILED] == 0;
}
