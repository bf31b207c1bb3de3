/* The order of the passes. */
#include <time.h>

#include "passes/passes.h"
#include "passes/quant/use_integers.h"

typedef enum Stage {
    CLEAN_UP,       /* these run in turn until none finds more to do */
    AFTER_CLEAN_UP, /* after that, each followed by another clean-up if it changed anything */
    TO_KERNELS,     /* once each, as all that follow */
    AFTER_LOWERING,
    AFTER_PLANNING,
} Stage;

enum {
    FOR_SPEED = 1 << OPT_SPEED,
    FOR_SIZE = 1 << OPT_SIZE,
    OPTIMIZED = FOR_SPEED | FOR_SIZE,
    UNOPTIMIZED = 1 << OPT_NONE,
    ALWAYS = OPTIMIZED | UNOPTIMIZED,
};

typedef struct Pass {
    const char *name;
    Stage stage;
    int levels;
    bool (*on_graph)(Graph *g);
    bool (*for_machine)(Graph *g, const Machine *machine); /* a graph pass that plans for the caches */
    bool (*with_options)(Graph *g, const PassOptions *options);
    void (*on_program)(Program *p);
} Pass;

static const Pass passes[] = {
    {"cse", CLEAN_UP, ALWAYS, .on_graph = merge_duplicates},
    {"fold", CLEAN_UP, ALWAYS, .on_graph = fold_constants},
    {"simplify", CLEAN_UP, ALWAYS, .on_graph = simplify},
    {"sink-transposes", CLEAN_UP, ALWAYS, .on_graph = sink_transposes},
    {"absorb", CLEAN_UP, ALWAYS, .on_graph = absorb_neighbours},
    {"recognize", AFTER_CLEAN_UP, OPTIMIZED, .on_graph = recognize},
    {"channel-norms", AFTER_CLEAN_UP, FOR_SPEED, .for_machine = move_channel_norms},
    {"use-integers", AFTER_CLEAN_UP, ALWAYS, .on_graph = use_integers},
    {"quantize-blocks", AFTER_CLEAN_UP, ALWAYS, .with_options = quantize_blocks},
    {"split-batch", AFTER_CLEAN_UP, OPTIMIZED, .for_machine = split_batch},
    {"unit-transposes", AFTER_CLEAN_UP, ALWAYS, .on_graph = drop_unit_transposes},
    {"read-in-place", TO_KERNELS, OPTIMIZED, .on_graph = read_caches_in_place},
    {"expand-relus", TO_KERNELS, UNOPTIMIZED, .on_graph = expand_relus},
    {"prepare-layers", TO_KERNELS, FOR_SPEED, .on_graph = prepare_layers},
    {"keep-exact", TO_KERNELS, OPTIMIZED, .on_graph = keep_exact},
    {"inline-masks", TO_KERNELS, OPTIMIZED, .on_graph = inline_masks},
    {"split-dequantizes", TO_KERNELS, OPTIMIZED, .on_graph = split_dequantizes},
    {"fuse", TO_KERNELS, OPTIMIZED, .on_graph = fuse},
    {"chain", TO_KERNELS, OPTIMIZED, .for_machine = chain_kernels},
    {"concat-in-place", AFTER_LOWERING, FOR_SPEED, .on_program = place_concat_parts},
    {"io-in-workspace", AFTER_LOWERING, ALWAYS, .on_program = move_io_to_workspace},
    {"share-buffers", AFTER_LOWERING, ALWAYS, .on_program = share_buffers},
    {"overlap-buffers", AFTER_PLANNING, FOR_SIZE, .on_program = overlap_buffers},
    {"place-allocations", AFTER_PLANNING, ALWAYS, .on_program = place_allocations},
    {"assign-offsets", AFTER_PLANNING, ALWAYS, .on_program = assign_offsets},
};

static bool belongs(const Pass *pass, Stage stage, const PassOptions *options)
{
    int levels = 1 << options->level | (options->with_speed_passes ? FOR_SPEED : 0);
    return pass->stage == stage && (pass->levels & levels);
}

/* Real models settle in a few rounds. Stopping early is safe, and keeps the time linear. */
enum { MAX_ROUNDS = 24 };

/* Returns whether the IR is to be printed. */
static bool pass_done(const char *name, clock_t start, const PassOptions *options)
{
    if (options->time)
        fprintf(stderr, "%9.3f ms  %s\n", 1e3 * (double)(clock() - start) / CLOCKS_PER_SEC, name);
    bool print = options->print_after && (streq(options->print_after, name) || streq(options->print_after, "all"));
    if (print)
        printf("// after %s\n", name);
    return print;
}

static bool run_on_graph(const Pass *pass, Graph *g, const PassOptions *options)
{
    if (g->err->failed)
        return false;
    clock_t start = clock();
    bool changed = pass->on_graph      ? pass->on_graph(g)
                   : pass->for_machine ? pass->for_machine(g, &options->machine)
                                       : pass->with_options(g, options);
    if (pass_done(pass->name, start, options))
        graph_print(stdout, g, true);
    if (g->err->failed || (options->verify && !graph_verify(g, g->err)))
        return fail_within(g->err, "pass %s", pass->name);
    return changed;
}

void clean_up_graph(Graph *g, const PassOptions *options)
{
    bool changed = true;
    for (int round = 0; changed && round < MAX_ROUNDS; round++) {
        changed = false;
        for (int i = 0; i < COUNT_OF(passes); i++)
            changed |= belongs(&passes[i], CLEAN_UP, options) && run_on_graph(&passes[i], g, options);
    }
}

Graph *quantize_graph(Graph *g, ProfiledNodes profiled, const QuantizeOptions *quantize, const PassOptions *options)
{
    clock_t start = clock();
    Graph *quantized = apply_profile(g, profiled, quantize);
    if (quantized && pass_done("apply-profile", start, options))
        graph_print(stdout, quantized, true);
    return quantized;
}

bool optimize_graph(Graph *g, const PassOptions *options)
{
    clean_up_graph(g, options);
    for (int i = 0; i < COUNT_OF(passes); i++) {
        if (belongs(&passes[i], AFTER_CLEAN_UP, options) && run_on_graph(&passes[i], g, options))
            clean_up_graph(g, options);
        if (belongs(&passes[i], TO_KERNELS, options))
            run_on_graph(&passes[i], g, options);
    }
    return !g->err->failed;
}

static bool program_done(const char *name, clock_t start, const Program *p, const PassOptions *options, Error *err)
{
    if (pass_done(name, start, options))
        program_print(stdout, p);
    return !options->verify || program_verify(p, err) || fail_within(err, "pass %s", name);
}

static bool run_on_program(Stage stage, Program *p, const PassOptions *options, Error *err)
{
    for (int i = 0; i < COUNT_OF(passes) && !err->failed; i++) {
        if (!belongs(&passes[i], stage, options))
            continue;
        clock_t start = clock();
        passes[i].on_program(p);
        program_done(passes[i].name, start, p, options, err);
    }
    return !err->failed;
}

Program *lower_graph(Graph *g, const char *name, const PassOptions *options)
{
    clock_t start = clock();
    Program *p = lower(g, name);
    p->io_in_workspace = options->io_in_workspace;
    return program_done("lower", start, p, options, g->err) && run_on_program(AFTER_LOWERING, p, options, g->err)
               ? p
               : NULL;
}

bool finish_program(Program *p, const PassOptions *options, Error *err)
{
    return run_on_program(AFTER_PLANNING, p, options, err);
}

Strings pass_names(Arena *arena)
{
    Strings names = {0};
    PUSH(arena, names, "apply-profile");
    for (int i = 0; i < COUNT_OF(passes); i++) {
        if (i && passes[i].on_program && !passes[i - 1].on_program)
            PUSH(arena, names, "lower");
        PUSH(arena, names, passes[i].name);
    }
    return names;
}

bool run_graph_pass(Graph *g, const char *name)
{
    PassOptions options = {.machine = APPLICATION_MACHINE, .verify = true};
    for (int i = 0; i < COUNT_OF(passes); i++) {
        if (passes[i].on_program || !streq(passes[i].name, name))
            continue;
        for (int round = 0; round < MAX_ROUNDS && run_on_graph(&passes[i], g, &options); round++)
            continue;
        return !g->err->failed;
    }
    return fail(g->err, "there is no graph pass '%s'", name);
}
