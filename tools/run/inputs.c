/* Matches each -input with one of the model's, fits the model to the files, and loads them. */
#include "tools/run/inputs.h"

#include <strings.h>

#include "frontend/listing.h"
#include "ir/support/path.h"
#include "ir/support/text.h"
#include "tools/report/table.h"

#define AT(member) offsetof(PictureOptions, member)

const Flag picture_flags[] = {
    {"imagenet", FLAG_SWITCH, AT(imagenet), NULL, "ImageNet's mean and std, and the middle 224 of 256 pixels", 0},
    {"resize", FLAG_TEXT, AT(resize), "N|HxW", "scale the shorter side to N; by default, just to cover the input", 0},
    {"crop", FLAG_TEXT, AT(crop), "N|HxW|none", "keep the middle, by default as the input's size; none stretches", 0},
    {"filter", FLAG_CHOICE, AT(filter), "bilinear|bicubic", "how to resize; both are antialiased", 0},
    {"mean", FLAG_TEXT, AT(mean), "A,B,C", "subtract these, in the model's channel order", 0},
    {"std", FLAG_TEXT, AT(std), "A,B,C", "then divide by these", 0},
    {"white", FLAG_REAL, AT(white), "X", "white before that: 1, or 255 if a mean or std is above 1", 0},
    {"layout", FLAG_CHOICE, AT(layout), "auto|NCHW|NHWC", "where the input has its channels", 0},
    {"channel-order", FLAG_CHOICE, AT(order), "RGB|BGR", "the order that the model expects", 0},
    {0},
};

/* Both a name and a path may hold a '=', so this looks for the longest name that fits. Returns -1 if none does. */
static int named_input(Strings names, const char *argument)
{
    int best = -1;
    for (int i = 0; i < names.len; i++) {
        size_t length = strlen(names.at[i]);
        if (strncmp(argument, names.at[i], length) == 0 && argument[length] == '=' &&
            (best < 0 || length > strlen(names.at[best])))
            best = i;
    }
    return best;
}

/* A .npz with no NAME= gives every input that it has an array for, unless that input has a file of its own. */
static bool holds_some_input(const char *argument, Strings names)
{
    EACH (const char, name, names)
        if (strcasecmp(path_extension(argument), ".npz") == 0 && npz_holds(argument, name))
            return true;
    return false;
}

/* Sets paths[i] to what is given for the input names.at[i], or NULL. Fails on a name that is no input's. */
static bool match_inputs(Arena *arena, const InputOptions *options, Strings names, const char **paths, Error *err)
{
    for (int i = 0; i < names.len; i++)
        paths[i] = NULL;
    Strings archives = {0};
    EACH (const char, argument, options->files) {
        int input = named_input(names, argument);
        if (input < 0 && names.len > 1 && holds_some_input(argument, names)) {
            PUSH(arena, archives, argument);
            continue;
        }
        const char *path = input < 0 ? argument : argument + strlen(names.at[input]) + 1;
        if (input < 0 && strchr(argument, '=') && !path_exists(argument))
            fail(err, "the model has no input '%.*s'", (int)strcspn(argument, "="), argument);
        else if (input < 0 && names.len != 1)
            fail(err, "the model has %d inputs, so '%s' needs a NAME= in front", names.len, argument);
        if (err->failed)
            return names.len && fail_note(err, "its inputs are '%s'", join_strings(arena, names, "', '"));
        input = input < 0 ? 0 : input;
        assert(input < names.len);
        if (paths[input])
            return fail(err, "input '%s' is given twice", names.at[input]);
        paths[input] = path;
    }
    EACH (const char, archive, archives)
        for (int i = 0; i < names.len; i++)
            if (!paths[i] && npz_holds(archive, names.at[i]))
                paths[i] = archive;
    return true;
}

static void bind(Arena *arena, Bindings *bindings, const char *name, const char *text)
{
    Binding binding = {arena_printf(arena, "%s", name), arena_printf(arena, "%s", text), NULL};
    PUSH(arena, *bindings, arena_copy(arena, &binding, sizeof binding));
}

/* A folder of samples goes by its first. */
static const char *first_sample(Arena *arena, const char *path, const TensorRequest *request)
{
    SampleFolder folder;
    bool has_samples = path_is_folder(path) && list_sample_folder(arena, path, request, &folder, &(Error){0});
    return has_samples ? folder.samples.at[0] : path;
}

/* The -dim that gives the axis a size or a range, or NULL. */
static const Binding *dim_flag(const ListedTensor *input, int axis, const ImportOptions *import)
{
    return input->symbols[axis] ? find_binding(import->dims, input->symbols[axis]) : NULL;
}

/* Returns whether anything was bound. The symbols are bound too, for the inputs that have no file. A range stays. */
static bool bind_shape(Arena *arena, const ListedTensor *input, const char *path, ImportOptions *import,
                       const InputOptions *options, Error *err)
{
    TensorRequest request = {F32, input->has_shape, input->shape, input->quantization, &options->picture, input->name};
    bool is_open = !input->has_shape;
    for (int i = 0; i < input->shape.len; i++) {
        const Binding *dim = dim_flag(input, i, import);
        is_open |= input->shape.at[i] < 0 && !dim && !input->varies;
        if (dim && !parse_int(dim->text, &request.shape.at[i]))
            request.shape.at[i] = -1;
    }
    if (!is_open || find_binding(import->shapes, input->name) || !input->elem_name ||
        !elem_from_name(input->elem_name, &request.elem))
        return false;
    Tensor value;
    if (!parse_tensor_argument(arena, first_sample(arena, path, &request), &request, &value, err))
        return fail_within(err, "input '%s'", input->name);
    Strings sizes = {0};
    for (int i = 0; i < value.type.rank; i++) {
        bool is_named = input->has_shape && request.shape.at[i] < 0 && input->symbols[i] && input->symbols[i][0] != '?';
        const char *size = arena_printf(arena, "%" PRId64, type_fixed_dim(&value.type, i));
        if (is_named && !dim_flag(input, i, import))
            bind(arena, &import->dims, input->symbols[i], size);
        else if (is_named && !parse_int(dim_flag(input, i, import)->text, &(int64_t){0}))
            size = input->symbols[i];
        PUSH(arena, sizes, size);
    }
    bind(arena, &import->shapes, input->name, join_strings(arena, sizes, ","));
    return true;
}

/* Returns whether there is anything new to try. */
static bool bind_from_files(Arena *arena, const ListedGraph *graph, Strings wanted, CompileOptions *compile,
                            InputOptions *options, Error *err)
{
    ImportOptions *import = &compile->import;
    ListedTensors inputs = {0};
    Strings names = {0};
    EACH (ListedTensor, input, graph->inputs) {
        if (input->is_stored || find_binding(import->values, input->name) ||
            names_state_input(&compile->state, input->name))
            continue;
        PUSH(arena, inputs, input);
        PUSH(arena, names, input->name);
    }
    const char **paths = NEW_ARRAY(arena, const char *, names.len);
    if (!match_inputs(arena, options, names, paths, err))
        return false;
    bool changed = false;
    options->files = (Strings){0};
    for (int i = 0; i < names.len && !err->failed; i++) {
        if (!paths[i])
            continue;
        if (wanted.len && streq(wanted.at[0], names.at[i]) && !path_is_folder(paths[i])) {
            bind(arena, &import->values, names.at[i], paths[i]);
            changed = true;
            continue;
        }
        changed |= bind_shape(arena, inputs.at[i], paths[i], import, options, err);
        PUSH(arena, options->files, arena_printf(arena, "%s=%s", names.at[i], paths[i]));
    }
    return changed && !err->failed;
}

/* Imports once more, only to learn what the model lacks. */
static bool learn_from_files(Arena *arena, CompileOptions *compile, InputOptions *options, bool binds_values,
                             Error *err)
{
    Arena scratch = {0};
    Listing listing = {0};
    Strings wanted = {0};
    ImportOptions import = compile->import;
    import.listing = &listing;
    import.wanted_values = binds_values ? &wanted : NULL;
    import.verbose = false;
    import.warnings = NULL;
    Error cause = {0};
    import_model(&scratch, compile->model, &import, &cause);
    error_clear(&cause);
    bool changed = listing.graphs.len && bind_from_files(arena, listing.graphs.at[0], wanted, compile, options, &cause);
    if (changed || cause.failed)
        *err = cause;
    arena_free(&scratch);
    return changed;
}

static Graph *load_binding(Arena *arena, CompileOptions *compile, InputOptions *options, bool binds_values, Error *err)
{
    for (;;) {
        CompileOptions trial = *compile;
        trial.import.wanted_values = binds_values ? &(Strings){0} : NULL;
        Graph *g = load_graph(arena, &trial, err);
        if (g || !options->files.len || !learn_from_files(arena, compile, options, binds_values, err))
            return g;
    }
}

/* A file whose value decides a shape makes its input a constant. If that is no way to compile, the run decides. */
Graph *load_graph_for_inputs(Arena *arena, CompileOptions *compile, InputOptions *options, Error *err)
{
    CompileOptions given = *compile;
    InputOptions given_inputs = *options;
    Graph *g = load_binding(arena, compile, options, options->files.len > 0, err);
    if (g || !given_inputs.files.len)
        return g;
    *compile = given;
    *options = given_inputs;
    Error second = {0};
    g = load_binding(arena, compile, options, false, &second);
    if (g)
        error_clear(err);
    else if (!error_note(err)[0] && error_note(&second)[0])
        fail_note(err, "%s", error_note(&second));
    return g;
}

const char **input_paths(const Program *p, const InputOptions *options, bool all_needed, Error *err)
{
    Arena *arena = p->arena;
    Strings names = {0};
    EACH (const Buffer, input, p->inputs)
        PUSH(arena, names, input->model_name);
    const char **paths = NEW_ARRAY(arena, const char *, names.len);
    if (!match_inputs(arena, options, names, paths, err))
        return NULL;
    for (int i = 0; all_needed && i < names.len; i++) {
        if (!paths[i]) {
            fail(err, "input '%s', of type %s, is not given", names.at[i], type_text(&p->inputs.at[i]->type).text);
            fail_note(err, "add -input %s", shell_word(arena, arena_printf(arena, "%s=FILE", names.at[i])));
            return NULL;
        }
    }
    return paths;
}
