/* One case: a model, and sets of inputs with the outputs that they should give. */
#include "frontend/tensors/tensor_file.h"
#include "ir/support/path.h"
#include "tools/test/harness.h"

static bool read_numbered(Arena *arena, const char *set, const char *kind, int number, Tensor *tensor, Error *err)
{
    const char *npy = arena_printf(arena, "%s/%s_%d.npy", set, kind, number);
    return read_tensor_file(arena, path_exists(npy) ? npy : path_with_extension(arena, npy, ".pb"), NULL, tensor, err);
}

/* Imports until no more inputs have to be constants. Their files are found by their place in the first import. */
static Graph *import_case(Arena *arena, const char *set, CompileOptions *options, Strings *names, Error *err)
{
    for (;;) {
        Strings wanted = {0};
        options->import.wanted_values = &wanted;
        options->import.input_names = names->len ? NULL : names;
        Graph *g = load_graph(arena, options, err);
        options->import.wanted_values = NULL;
        if (g || !wanted.len)
            return g;
        error_clear(err);
        int number = 0;
        while (!streq(names->at[number], wanted.at[0]))
            number++;
        Tensor *value = NEW(arena, Tensor);
        if (!read_numbered(arena, set, "input", number, value, err))
            return NULL;
        blob_retain(value->blob);
        Binding binding = {wanted.at[0], "", value};
        PUSH(arena, options->import.values, arena_copy(arena, &binding, sizeof binding));
    }
}

static bool run_set(Arena *arena, const char *set, const TestOptions *options, Verdict *verdict, Error *err)
{
    CompileOptions compile = options->compile;
    compile.import.values.capacity = compile.import.values.len; /* so that additions stay with this set */
    Strings names = {0};
    Graph *g = import_case(arena, set, &compile, &names, err);
    verdict->bound_inputs |= compile.import.values.len > options->compile.import.values.len;
    Program *p = g ? lower_model(g, &compile) : NULL;
    const Module *m = p ? compile_program(p, &compile, err) : NULL;
    Runner *r = m ? runner_new(m, options->backend, err) : NULL;
    if (!r)
        return false;
    Tensor value;
    for (int number = 0, input = 0; number < names.len; number++)
        if (!find_binding(compile.import.values, names.at[number]) &&
            (!read_numbered(arena, set, "input", number, &value, err) || !runner_set_input(r, input++, &value, err)))
            return false;
    if (!runner_run(r, err))
        return false;
    for (int i = 0; i < p->outputs.len; i++)
        if (!read_numbered(arena, set, "output", i, &value, err) ||
            !compare_tensors(&r->outputs[i], &value, options->tolerance, err))
            return fail_within(err, "output '%s'", p->outputs.at[i]->model_name);
    return true;
}

Verdict run_case(const char *folder, const TestOptions *given, Error *err)
{
    Arena arena = {0};
    TestOptions options = *given;
    options.compile.model = path_join(&arena, folder, "model.onnx");
    if (!path_exists(options.compile.model))
        options.compile.model = path_join(&arena, folder, "model.tflite");
    options.compile.codegen.name = "model";
    Verdict verdict = {.kind = CASE_SKIPPED};
    Strings entries = {0};
    list_folder(&arena, folder, &entries, err);
    EACH (const char, set, entries) {
        if (err->failed || strncmp(path_file_name(set), "test_data_set_", strlen("test_data_set_")) != 0)
            continue;
        Arena run = {0};
        verdict.kind = CASE_PASSED;
        run_set(&run, set, &options, &verdict, err);
        arena_free(&run);
    }
    verdict.kind = err->failed ? CASE_FAILED : verdict.kind;
    arena_free(&arena);
    return verdict;
}
