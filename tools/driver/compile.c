/* Takes a model through the frontend, the passes and the kernel generators. */
#include "tools/driver/compile.h"

#include "backend/target/dot.h"
#include "ir/support/path.h"
#include "ir/support/text.h"

#define AT(member) offsetof(CompileOptions, member)

enum { MAX_THREADS = 1024 };

const Flag model_flags[] = {
    {"model", FLAG_TEXT, AT(model), "MODEL", "the ONNX or TFLite file, if it is not given on its own", 0},
    {"dim", FLAG_BINDING, AT(import.dims), "SYMBOL=N", "give a dimension a size, or a range such as 1..512; repeatable",
     0},
    {"input-shape", FLAG_BINDING, AT(import.shapes), "NAME=1x3x224x224",
     "set an input's shape, which may hold names; repeatable", 0},
    {"input-value", FLAG_BINDING, AT(import.values), "NAME=VALUE", "make an input a constant: numbers or a tensor file",
     0},
    {"max-size", FLAG_REPEATS, AT(import.max_sizes), "[TENSOR=]N",
     "bound the sizes that the data decides, or those of one tensor; repeatable", 0},
    {"seed", FLAG_TEXT, AT(import.seed), "N|argument", "fix the random numbers (0), or let each run give a seed", 0},
    {"outputs", FLAG_LIST, AT(import.outputs), "A,B", "compile only what these tensors need, as the outputs", 0},
    {"rounding", FLAG_CHOICE, AT(import.rounding), "litert|tflm",
     "whose integer results a TFLite model gives, where the two differ", 0},
    {"output-slice", FLAG_BINDING, AT(state.output_slices), "OUTPUT=AXIS:INDEX",
     "compute only this index of an output, as in logits=1:-1; repeatable", 0},
    {"state", FLAG_BINDING, AT(state.pairs), "OUTPUT=INPUT",
     "keep this output as that input of the next run; '*' matches any text; repeatable", 0},
    {"stateful", FLAG_SWITCH, AT(state.stateful), NULL, "keep a TFLite model's variables from run to run", 0},
    {"state-type", FLAG_CHOICE, AT(state.type), "float32|float16", "store the state's floats in at most this type", 0},
    {"expose-state", FLAG_SWITCH, AT(import.expose_state), NULL, "make a TFLite model's variables inputs and outputs",
     0},
    {"follow-links", FLAG_SWITCH, AT(import.follow_links), NULL,
     "let external data be a link out of the model's folder", 0},
    {"verbose", FLAG_SWITCH, AT(import.verbose), NULL, "log each imported node with its shapes", 0},
    {0},
};

const Flag optimization_flags[] = {
    {"O2", FLAG_SETS, AT(passes.level), NULL, "fastest (the default)", OPT_SPEED},
    {"Os", FLAG_SETS, AT(passes.level), NULL, "least memory and size", OPT_SIZE},
    {"O0", FLAG_SETS, AT(passes.level), NULL, "unfused, with plain loops", OPT_NONE},
    {"no-winograd", FLAG_SWITCH, AT(codegen.no_winograd), NULL,
     "convolve directly: smaller weights, a little more exact", 0},
    {"precision", FLAG_CHOICE, AT(codegen.precision), "f32|bf16",
     "let products round their operands to bfloat16, where the processor is faster so", 0},
    {"quantize-weights", FLAG_CHOICE, AT(passes.weights), "none|int8|int4",
     "store matrices in blocks of 32, and round activations by block", 0},
    {"threads", FLAG_COUNT, AT(codegen.threads), "N", "generate code for up to N threads", MAX_THREADS},
    {"io", FLAG_CHOICE, AT(passes.io_in_workspace), "pointers|workspace",
     "where inputs and outputs lie: anywhere (the default), or in the workspace", 0},
    {"mcpu", FLAG_TEXT, AT(target.cpu), "CPU", "the processor, as LLVM names it, or several; by default this one", 0},
    {"mattr", FLAG_JOINED, AT(target.features), "+A,-B", "features to turn on and off; repeatable", 0},
    {"print-after", FLAG_TEXT, AT(passes.print_after), "PASS", "print the IR after a pass, or after 'all'", 0},
    {"time-passes", FLAG_SWITCH, AT(passes.time), NULL, "log the time that each pass takes", 0},
    {"verify", FLAG_SWITCH, AT(passes.verify), NULL, "check the IR after every pass", 0},
    {0},
};

int take_model_operand(const Command *command, CompileOptions *options)
{
    if (command->operands.len + (options->model != NULL) != 1)
        return report_usage(command, "%s",
                            options->model || command->operands.len ? "give one model only" : "no model is given");
    options->model = options->model ? options->model : command->operands.at[0];
    return 0;
}

static bool is_pass(Arena *arena, const char *name, Error *err)
{
    Strings names = pass_names(arena);
    const char *list = "all";
    EACH (const char, known, names) {
        if (streq(name, known) || streq(name, "all"))
            return true;
        list = arena_printf(arena, "%s, %s", list, known);
    }
    fail(err, "there is no pass '%s'", name);
    return fail_note(err, "the choices are %s", list);
}

static void warn_of_precision(Arena *arena, const char *program, const CompileOptions *options, const Target *target)
{
    if (options->codegen.precision != PRECISION_BF16)
        return;
    const Target *best = best_at_bfloat16(target);
    const char *cause = NULL;
    if (options->passes.level == OPT_NONE || options->codegen.iso_c)
        cause = options->codegen.iso_c ? "-iso-c uses no processor's own instructions" : "-O0 has only plain loops";
    else if (!best)
        cause = arena_printf(arena, "'%s' has no bfloat16 dot product", target_newest(target)->cpu);
    if (cause)
        report_warning(program, arena_printf(arena, "-precision=bf16 changes nothing, since %s", cause));
}

int check_compile_flags(Arena *arena, const Command *command, const CompileOptions *options)
{
    Error err = {0};
    Target target;
    if (check_import_flags(&options->import, &err) && check_state_flags(&options->state, &err) &&
        target_resolve(arena, &options->target, &target, &err) &&
        (!options->passes.print_after || is_pass(arena, options->passes.print_after, &err))) {
        warn_of_precision(arena, command->name, options, &target);
        return 0;
    }
    report_error(command, &err);
    return EXIT_USAGE;
}

/* A profile names the model's tensors, so it needs the import's listing of them. */
static Graph *import_with_profile(Arena *arena, const CompileOptions *options, Error *err)
{
    ImportOptions listed = options->import;
    listed.listing = listed.listing ? listed.listing : NEW(arena, Listing);
    Graph *g = import_model(arena, options->model, &listed, err);
    ProfiledNodes profiled;
    if (!g || !load_profile(g, options->model, listed.listing, &options->quantize, &profiled))
        return NULL;
    return quantize_graph(g, profiled, &options->quantize, &options->passes);
}

Graph *load_graph(Arena *arena, const CompileOptions *given, Error *err)
{
    CompileOptions *options = arena_copy(arena, given, sizeof *given);
    options->import.expose_state |= given->state.stateful;
    Graph *g = NULL;
    if (options->quantize.profile)
        g = import_with_profile(arena, options, err);
    else if (check_quantize_flags(&options->quantize, err))
        g = import_model(arena, options->model, &options->import, err);
    const char *warning = g ? idle_state_flag(g, &options->state) : NULL;
    if (warning && options->import.warnings)
        PUSH(arena, *options->import.warnings, warning);
    if (g && (!options->passes.verify || graph_verify(g, err)))
        return g;
    fail_within(err, "%s", options->model);
    return NULL;
}

void report_warnings(const char *program, Strings warnings)
{
    EACH (const char, warning, warnings)
        report_warning(program, warning);
}

bool optimize_model(Graph *g, const CompileOptions *options)
{
    Target target;
    if (!target_resolve(g->arena, &options->target, &target, g->err))
        return false;
    PassOptions passes = options->passes;
    passes.machine = target.machine;
    return apply_state_flags(g, &options->state) && optimize_graph(g, &passes);
}

/* The ways to compile at -Os, from the least code and weights to the most. */
typedef enum Recipe { AS_ASKED, WITH_SPEED_PASSES, AS_FOR_SPEED } Recipe;

static Program *lower_by(Recipe recipe, Graph *g, CompileOptions options)
{
    options.passes.with_speed_passes = recipe == WITH_SPEED_PASSES;
    options.passes.level = recipe == AS_FOR_SPEED ? OPT_SPEED : options.passes.level;
    Program *p = optimize_model(g, &options) ? lower_graph(g, path_file_name(options.model), &options.passes) : NULL;
    if (p)
        p->needs_fast_kernels = recipe == AS_FOR_SPEED;
    else
        fail_within(g->err, "%s", options.model);
    return p;
}

/* Compiles a copy of the graph as far as its memory plan. INT64_MAX if that fails. */
static int64_t workspace_by(Recipe recipe, const Graph *g, CompileOptions options)
{
    Arena arena = {0};
    Error ignored = {0};
    options.passes.print_after = NULL; /* a trial prints nothing */
    options.passes.time = options.passes.verify = false;
    Program *p = lower_by(recipe, graph_clone(&arena, g, &ignored), options);
    int64_t bytes = p && compile_program(p, &options, &ignored) ? p->workspace_size : INT64_MAX;
    arena_free(&arena);
    return bytes;
}

/* What -O2 does for speed can also save memory, as when it writes the parts of a concat in place, and no rule tells in
 * advance how the buffers will pack. So -Os measures, and takes the first recipe that needs no more than -O2. */
static Recipe choose_small_recipe(const Graph *g, const CompileOptions *options)
{
    int64_t limit = workspace_by(AS_FOR_SPEED, g, *options);
    for (Recipe recipe = AS_ASKED; recipe < AS_FOR_SPEED; recipe++)
        if (workspace_by(recipe, g, *options) <= limit)
            return recipe;
    return AS_FOR_SPEED;
}

Program *lower_model(Graph *g, const CompileOptions *options)
{
    return lower_by(options->passes.level == OPT_SIZE ? choose_small_recipe(g, options) : AS_ASKED, g, *options);
}

static bool fits_target(const Program *p, const Target *target, Error *err)
{
    int64_t bytes = sat_add(sat_add(p->workspace_size, p->state_size), p->weights_size);
    EACH (const Buffer, buffer, p->buffers)
        if ((buffer->kind == BUFFER_INPUT || buffer->kind == BUFFER_OUTPUT) && !buffer->home)
            bytes = sat_add(bytes, type_bytes(&buffer->type));
    return target->index_bits == 64 || bytes < INT64_C(1) << (target->index_bits - 1) ||
           fail(err, "it needs %" PRId64 " bytes, past the limit of a %d-bit target", bytes, target->index_bits);
}

/* ISO C has no vectors, and no instructions of a particular processor. */
static const Target *scalar_target(Arena *arena, const Target *target)
{
    Target *scalar = arena_copy(arena, target, sizeof *target);
    scalar->features = scalar->implied = "";
    scalar->unit = "scalar";
    scalar->lanes = 1;
    scalar->registers = target->lanes > 1 ? 16 : target->registers;
    return scalar;
}

static const char *c_prefix(Arena *arena, const char *given, const char *file_name)
{
    const char *name = mangle(arena, given ? given : path_with_extension(arena, file_name, ""));
    return streq(name, "nncc") ? "nncc_net" : name; /* nncc_model and nncc_call are types */
}

Module *compile_program(Program *p, const CompileOptions *options, Error *err)
{
    Target *target = NEW(p->arena, Target);
    if (!target_resolve(p->arena, &options->target, target, err))
        return NULL;
    CodegenOptions codegen = options->codegen;
    if (target->variants && (codegen.for_c_compiler || codegen.iso_c)) {
        fail(err, "generated C is for one processor, which the C compiler's flags choose, but -mcpu names several");
        fail_note(err, "use -emit-obj or -emit-shared, or give -mcpu one name");
        return NULL;
    }
    codegen.name = c_prefix(p->arena, codegen.name, p->name);
    codegen.target = codegen.iso_c            ? scalar_target(p->arena, target)
                     : codegen.for_c_compiler ? target_for_c_compiler(p->arena, target)
                                              : target;
    if (codegen.precision == PRECISION_BF16 && !codegen.iso_c)
        codegen.bfloat16_target = best_at_bfloat16(target);
    codegen.plain = options->passes.level == OPT_NONE;
    codegen.small = options->passes.level == OPT_SIZE && !p->needs_fast_kernels;

    Module *m = plan_kernels(p, &codegen);
    m->options.target = target;
    if (!finish_program(p, &options->passes, err) || !fits_target(p, target, err)) {
        fail_within(err, "%s", options->model);
        return NULL;
    }
    add_entry_points(m);
    add_descriptor(m);
    return m;
}

Module *compile_model(Arena *arena, const CompileOptions *options, Error *err)
{
    Graph *g = load_graph(arena, options, err);
    Program *p = g ? lower_model(g, options) : NULL;
    return p ? compile_program(p, options, err) : NULL;
}
