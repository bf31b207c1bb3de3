/* Takes a model of either format through the compiler, with ranges, a state and a target.
 *
 * The flags are drawn from the size of the file. So a starting file is a model as it stands, a mutation in place keeps
 * the flags, and one that inserts or erases tries others. */
#include "backend/target/dot.h"
#include "ir/support/text.h"

#include "fuzz.h"

/* A number below `count`. It takes the lowest digit of the dice in that base, and leaves the rest for the next. */
static int draw(uint64_t *dice, int count)
{
    int digit = (int)(*dice % (uint64_t)count);
    *dice /= (uint64_t)count;
    return digit;
}

/* Asking LLVM for a processor's features takes longer than most inputs do, so each is resolved once. */
static const Target *draw_target(uint64_t *dice)
{
    static const TargetOptions choices[] = {
        {"x86_64-linux-gnu", "x86-64-v3"},
        {"x86_64-linux-gnu", "cooperlake"},
        {"aarch64-linux-gnu", "cortex-a76"},
        {"thumbv7em-none-eabihf", "cortex-m4"},
    };
    static Target targets[COUNT_OF(choices)];
    static Arena forever;
    int i = draw(dice, COUNT_OF(choices));
    if (!targets[i].triple && !target_resolve(&forever, &choices[i], &targets[i], &(Error){0}))
        abort();
    return &targets[i];
}

static CompileOptions draw_flags(Arena *arena, uint64_t *dice)
{
    static const OptLevel levels[] = {OPT_SPEED, OPT_SPEED, OPT_SIZE, OPT_NONE};
    CompileOptions options = {.passes.verify = true, .codegen = {.name = "model", .target = draw_target(dice)}};
    options.passes.machine = options.codegen.target->machine;
    options.passes.level = levels[draw(dice, COUNT_OF(levels))];
    options.passes.weights = draw(dice, 8) ? WEIGHTS_AS_GIVEN : WEIGHTS_INT4;
    options.passes.io_in_workspace = !draw(dice, 8);
    options.codegen.plain = options.passes.level == OPT_NONE;
    options.codegen.small = options.passes.level == OPT_SIZE;
    options.codegen.bfloat16_target = draw(dice, 2) ? best_at_bfloat16(options.codegen.target) : NULL;
    options.codegen.threads = draw(dice, 4) ? 0 : 3;
    options.import.rounding = draw(dice, 2) ? ROUND_AS_TFLM : ROUND_AS_LITERT;
    options.import.expose_state = draw(dice, 2);
    options.state.stateful = options.import.expose_state && draw(dice, 4);
    PUSH(arena, options.import.max_sizes, "16");
    return options;
}

static void add_binding(Arena *arena, Bindings *bindings, const char *name, const char *text)
{
    PUSH(arena, *bindings, arena_copy(arena, &(Binding){name, text}, sizeof(Binding)));
}

/* Gives each open axis of an input a name and a range, and likewise the fixed axis `opened`, which may be -1. Axes that
 * share a name in the model share one here. */
static void give_ranges(Arena *arena, const ListedTensor *input, int opened, ImportOptions *options)
{
    static const char *const ranges[] = {"0..3", "1..8", "1..40:2", "2..17", "3..3", "0..70:64", "1..300"};
    Strings sizes = {0};
    int known = options->dims.len;
    for (int axis = 0; axis < input->shape.len; axis++) {
        const char *symbol = input->symbols[axis];
        int64_t size = input->shape.at[axis];
        int choice = (int)((symbol ? hash_bytes(0, symbol, strlen(symbol)) : (uint64_t)axis) % COUNT_OF(ranges));
        if (size < 0)
            add_binding(arena, &options->dims, arena_printf(arena, "n%d", choice), ranges[choice]);
        else if (axis == opened)
            add_binding(arena, &options->dims, arena_printf(arena, "to%" PRId64, size),
                        arena_printf(arena, "1..%" PRId64, sat_add(size, 3)));
        PUSH(arena, sizes,
             size < 0 || axis == opened ? options->dims.at[options->dims.len - 1]->name
                                        : arena_printf(arena, "%" PRId64, size));
    }
    if (options->dims.len > known)
        add_binding(arena, &options->shapes, input->name, join_strings(arena, sizes, ","));
}

/* Makes state of each output and the last free input of its element type and rank, from the last output on. */
static void pair_outputs(Graph *g, StateOptions *state)
{
    bool *is_taken = NEW_ARRAY(g->arena, bool, g->inputs.len);
    for (int output = g->outputs.len - 1; output >= 0; output--) {
        const Type *type = &g->outputs.at[output]->type;
        int input = g->inputs.len - 1;
        while (input >= 0 && (is_taken[input] || g->inputs.at[input]->type.elem != type->elem ||
                              g->inputs.at[input]->type.rank != type->rank))
            input--;
        if (input < 0)
            continue;
        is_taken[input] = true;
        add_binding(g->arena, &state->pairs, g->output_names.at[output], g->inputs.at[input]->name);
    }
}

static void compile(Graph *g, CompileOptions *options, uint64_t *dice)
{
    if (!options->state.stateful && draw(dice, 2))
        pair_outputs(g, &options->state);
    if ((options->state.stateful || options->state.pairs.len) && !draw(dice, 4))
        options->state.type = STATE_FLOAT16;
    if (g->outputs.len && !draw(dice, 8))
        add_binding(g->arena, &options->state.output_slices, g->output_names.at[0], draw(dice, 2) ? "1:-1" : "0:0");
    if (!graph_verify(g, g->err) || !apply_state_flags(g, &options->state) || !optimize_graph(g, &options->passes))
        return;
    Program *p = lower_graph(g, "model", &options->passes);
    /* Kernels cost more than all the rest, so most inputs go without. */
    Module *m = p && !draw(dice, 4) ? plan_kernels(p, &options->codegen) : NULL;
    if (!p || !finish_program(p, &options->passes, g->err) || !m)
        return;
    add_entry_points(m);
    function_verify(m->body, g->err);
}

void fuzz_model(Arena *arena, const Blob *file, Frontend *import, Error *err)
{
    uint64_t dice = hash_bytes(0, &file->size, sizeof file->size);
    CompileOptions options = draw_flags(arena, &dice);
    int opened = draw(&dice, 3) ? -1 : draw(&dice, 3);

    Listing listing = {0};
    ImportOptions listed = options.import;
    listed.listing = &listing;
    listed.checks_gpu = true;
    Graph *g = small_graph(arena, err);
    bool imports = import(g, file, &listed);
    for (int i = 0; listing.graphs.len && i < listing.graphs.at[0]->inputs.len; i++)
        give_ranges(arena, listing.graphs.at[0]->inputs.at[i], opened, &options.import);
    if (options.import.dims.len && !strstr(err->message, "internal error")) {
        error_clear(err);
        g = small_graph(arena, err);
        imports = import(g, file, &options.import);
    }
    if (imports)
        compile(g, &options, &dice);
}
