/* One case: a model, and sets of inputs with the outputs that they should give. */
#include "frontend/listing.h"
#include "frontend/tensors/tensor_file.h"
#include "ir/support/path.h"
#include "tools/test/harness.h"

/* One test_data_set_N, and the program for it, which later sets share unless this one's inputs have shaped it. */
typedef struct DataSet {
    Arena arena;
    const char *folder;
    const TestOptions *options;
    CompileOptions compile; /* with what the inputs decide */
    Strings names;          /* of all inputs, in the order of their files */
    bool may_bind;          /* whether they may decide anything */
    Runner *runner;
    Error *err;
} DataSet;

static const char *numbered_path(DataSet *set, const char *kind, int number)
{
    const char *npy = arena_printf(&set->arena, "%s/%s_%d.npy", set->folder, kind, number);
    return path_exists(npy) ? npy : path_with_extension(&set->arena, npy, ".pb");
}

/* Given the type that the model has, a .npy file may stand in for one that numpy lacks. */
static bool read_numbered(DataSet *set, const char *kind, int number, const Type *type, Tensor *tensor)
{
    const char *path = numbered_path(set, kind, number);
    if (!read_tensor_file(&set->arena, path, NULL, tensor, set->err))
        return false;
    if (type && streq(path_extension(path), ".npy") && tensor->type.elem == npy_elem(type->elem))
        *tensor = tensor_cast(&set->arena, tensor, type->elem);
    return true;
}

static void bind(DataSet *set, Bindings *bindings, Binding binding)
{
    bindings->capacity = bindings->len; /* so that the addition stays with this set */
    PUSH(&set->arena, *bindings, arena_copy(&set->arena, &binding, sizeof binding));
}

static bool bind_value(DataSet *set, const char *name)
{
    int number = 0;
    while (number < set->names.len && !streq(set->names.at[number], name))
        number++;
    Tensor *value = NEW(&set->arena, Tensor);
    if (!read_numbered(set, "input", number, NULL, value))
        return false;
    blob_retain(value->blob);
    bind(set, &set->compile.import.values, (Binding){name, "", value});
    return true;
}

/* The main graph with the model's own outputs. Empty if the file is damaged. */
static ListedGraph list_graph(DataSet *set)
{
    Listing listing = {0};
    ImportOptions options = set->compile.import;
    options.listing = &listing;
    options.outputs = (Strings){0};
    options.verbose = false;
    import_model(&set->arena, set->compile.model, &options, &(Error){0});
    return listing.graphs.len ? *listing.graphs.at[0] : (ListedGraph){0};
}

/* An input whose shape the model leaves open takes that of its file. Returns whether any did. */
static bool bind_open_shapes(DataSet *set)
{
    Bindings given = set->compile.import.shapes;
    ListedTensors inputs = list_graph(set).inputs;
    for (int i = 0; i < inputs.len; i++) {
        const ListedTensor *input = inputs.at[i];
        Tensor value;
        if ((!input->has_shape || ints_contain(input->shape, -1)) && !find_binding(given, input->name) &&
            read_tensor_file(&set->arena, numbered_path(set, "input", i), NULL, &value, &(Error){0}))
            bind(set, &set->compile.import.shapes,
                 (Binding){input->name,
                           arena_printf(&set->arena, "%s", shape_text(type_fixed_shape(&value.type)).text)});
    }
    return set->compile.import.shapes.len > given.len;
}

/* Imports until the files have given every shape, and if asked, every value that decides one. */
static Graph *import_binding(DataSet *set, bool binds_values)
{
    for (bool is_first = true;; is_first = false) {
        Strings wanted = {0};
        CompileOptions compile = set->compile;
        compile.import.wanted_values = binds_values ? &wanted : NULL;
        compile.import.input_names = is_first && !set->names.len ? &set->names : NULL;
        Graph *g = load_graph(&set->arena, &compile, set->err);
        if (g || !set->may_bind || (!wanted.len && !bind_open_shapes(set)))
            return g;
        error_clear(set->err);
        if (wanted.len && !bind_value(set, wanted.at[0]))
            return NULL;
    }
}

/* If constants are no way to compile it, the run decides those shapes instead. */
static Graph *import_case(DataSet *set)
{
    Bindings given = set->compile.import.values;
    Graph *g = import_binding(set, set->may_bind);
    if (g || set->compile.import.values.len == given.len)
        return g;
    Error first = *set->err;
    error_clear(set->err);
    set->compile.import.values = given;
    g = import_binding(set, false);
    if (!g)
        *set->err = first;
    return g;
}

static Runner *compile_graph(DataSet *set, Graph *g, const CompileOptions *compile, Backend backend)
{
    Program *p = g ? lower_model(g, compile) : NULL;
    const Module *m = p ? compile_program(p, compile, set->err) : NULL;
    return m ? runner_new(m, backend, set->err) : NULL;
}

static bool is_in_state(const Program *p, const char *input)
{
    EACH (const Buffer, room, p->rooms)
        if (streq(room->model_name, input))
            return true;
    return false;
}

static bool load_inputs(DataSet *set, Runner *r)
{
    Buffers inputs = r->m->program->inputs;
    for (int number = 0, input = 0; number < set->names.len && input < inputs.len; number++) {
        Tensor value;
        if (find_binding(set->compile.import.values, set->names.at[number]) ||
            is_in_state(r->m->program, set->names.at[number]))
            continue;
        if (!read_numbered(set, "input", number, &inputs.at[input]->type, &value) ||
            !runner_set_input(r, input, &value, set->err))
            return false;
        input++;
    }
    return true;
}

/* The number of each output's file. A data set with a file for each of the model's own outputs also serves those of
 * them that -outputs chooses or -state leaves. Any other is numbered as the program gives them. */
static int *reference_numbers(DataSet *set, Buffers outputs, int files)
{
    bool leaves_some_out = set->compile.import.outputs.len || set->compile.state.pairs.len;
    ListedTensors own = leaves_some_out ? list_graph(set).outputs : (ListedTensors){0};
    int *numbers = NEW_ARRAY(&set->arena, int, outputs.len);
    bool are_own = own.len == files;
    for (int i = 0; are_own && i < outputs.len; i++) {
        int place = 0;
        while (place < own.len && !streq(own.at[place]->name, outputs.at[i]->model_name))
            place++;
        numbers[i] = place;
        are_own = place < own.len;
    }
    for (int i = 0; !are_own && i < outputs.len; i++)
        numbers[i] = i;
    if (are_own || files <= outputs.len)
        return numbers;
    fail(set->err, "%s has %d references, but the model has %d output%s", path_file_name(set->folder), files,
         outputs.len, outputs.len == 1 ? "" : "s");
    return NULL;
}

static bool outputs_match(DataSet *set, const Runner *r)
{
    Buffers outputs = r->m->program->outputs;
    int files = 0;
    while (path_exists(numbered_path(set, "output", files)))
        files++;
    const int *numbers = reference_numbers(set, outputs, files);
    if (!numbers)
        return false;
    for (int i = 0; i < outputs.len; i++) {
        Tensor expected;
        if (!read_numbered(set, "output", numbers[i], &outputs.at[i]->type, &expected) ||
            !compare_tensors(&r->outputs[i], &expected, set->options->tolerance, set->err))
            return fail_within(set->err, "output '%s'", outputs.at[i]->model_name);
    }
    return true;
}

/* The plain program is compiled, since a real model would take the interpreter minutes. */
static const char *explain_mismatch(DataSet *set, const Runner *optimized)
{
    Arena *arena = &set->arena;
    CompileOptions compile = set->compile;
    compile.passes = (PassOptions){OPT_NONE, compile.passes.weights};
    compile.import.verbose = false;
    compile.codegen.threads = 0;
    Runner *plain = compile_graph(set, load_graph(arena, &compile, set->err), &compile, BACKEND_CPU);
    Divergence found;
    if (!plain || !load_inputs(set, plain) ||
        !find_divergence(optimized, plain, set->options->tolerance, &found, set->err))
        return arena_printf(arena, "the plain program fails too: %s", set->err->message);
    bool plain_matches = outputs_match(set, plain);
    if (found.instr)
        return arena_printf(arena, "%s%s", describe_divergence(arena, &found),
                            plain_matches ? "" : "; but the plain program misses the reference too");
    return plain_matches ? "no node departs from the plain program by more than the tolerance, but that one passes"
                         : "no node departs from the plain program, which misses the reference too: "
                           "suspect the reference, the tolerance or the import";
}

static void run_set(DataSet *set, Verdict *verdict)
{
    const TestOptions *options = set->options;
    if (!set->runner)
        set->runner = compile_graph(set, import_case(set), &set->compile, options->backend);
    verdict->bound_inputs |= set->compile.import.values.len > options->compile.import.values.len;
    Runner *r = set->runner;
    if (!r || !load_inputs(set, r))
        return;
    runner_poison(r);
    if ((runner_run(r, set->err) && outputs_match(set, r)) || !options->find_divergence)
        return;
    Error *err = set->err;
    if (r->m->program->state.count) {
        fail_note(err, "-find-divergence needs to repeat the run, so leave out -state");
        return;
    }
    set->err = NEW(&set->arena, Error);
    fail_note(err, "%s", explain_mismatch(set, r));
    verdict->is_explained = true;
}

const char *case_model(Arena *arena, const char *folder)
{
    const char *onnx = path_join(arena, folder, "model.onnx");
    const char *tflite = path_join(arena, folder, "model.tflite");
    if (path_exists(onnx))
        return onnx;
    return path_exists(tflite) ? tflite : NULL;
}

static bool was_shaped_by_inputs(const DataSet *set, const CompileOptions *given)
{
    return set->compile.import.values.len > given->import.values.len ||
           set->compile.import.shapes.len > given->import.shapes.len;
}

static int by_number(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

/* The data sets run in the order of their numbers, since each goes on from the state that the last has left. */
Verdict run_case(const char *folder, const TestOptions *given, Error *err)
{
    Arena arena = {0};
    TestOptions options = *given;
    const char *flags = path_join(&arena, folder, "flags");
    if (path_exists(flags))
        read_flags_file(&arena, flags, &options, err);
    CompileOptions compile = options.compile;
    compile.model = compile.model ? compile.model : case_model(&arena, folder);
    compile.codegen.name = "model";
    compile.codegen.probes = options.find_divergence;
    const DataSet fresh = {.options = &options, .compile = compile, .may_bind = !path_exists(flags), .err = err};
    DataSet set = fresh;
    Verdict verdict = {.kind = CASE_SKIPPED};
    Strings entries = {0};
    if (list_folder(&arena, folder, &entries, err) && entries.len)
        qsort((void *)entries.at, (size_t)entries.len, sizeof *entries.at, by_number);
    EACH (const char, entry, entries) {
        if (err->failed || strncmp(path_file_name(entry), "test_data_set_", strlen("test_data_set_")) != 0)
            continue;
        if (was_shaped_by_inputs(&set, &compile)) {
            arena_free(&set.arena);
            set = fresh;
        }
        set.folder = entry;
        verdict.kind = CASE_PASSED;
        run_set(&set, &verdict);
    }
    verdict.kind = err->failed ? CASE_FAILED : verdict.kind;
    arena_free(&set.arena);
    arena_free(&arena);
    return verdict;
}
