/* The order of the passes. */
#include <time.h>

#include "passes/passes.h"

typedef struct Pass {
    const char *name;
    enum {
        CLEAN_UP, /* these run in turn until none finds more to do */
        ONCE,
        FOR_SPEED,
        IF_FUSING,
        IF_NOT_FUSING,
        AFTER_LOWERING,
        AFTER_PLANNING,
    } when;
    bool (*on_graph)(Graph *g);
    void (*on_program)(Program *p);
} Pass;

static const Pass passes[] = {
    {"cse", CLEAN_UP, .on_graph = merge_duplicates},
    {"fold", CLEAN_UP, .on_graph = fold_constants},
    {"simplify", CLEAN_UP, .on_graph = simplify},
    {"sink-transposes", CLEAN_UP, .on_graph = sink_transposes},
    {"absorb", CLEAN_UP, .on_graph = absorb_neighbours},
    {"unit-transposes", ONCE, .on_graph = drop_unit_transposes},
    {"expand-relus", IF_NOT_FUSING, .on_graph = expand_relus},
    {"prepare-layers", FOR_SPEED, .on_graph = prepare_layers},
    {"fuse", IF_FUSING, .on_graph = fuse},
    {"share-buffers", AFTER_LOWERING, .on_program = share_buffers},
    {"place-allocations", AFTER_PLANNING, .on_program = place_allocations},
    {"assign-offsets", AFTER_PLANNING, .on_program = assign_offsets},
};

/* Real models settle in a few rounds. Stopping early is safe, and keeps the time linear. */
enum { MOST_ROUNDS = 24 };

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
    bool changed = pass->on_graph(g);
    if (pass_done(pass->name, start, options))
        graph_print(stdout, g, true);
    if (g->err->failed || (options->verify && !graph_verify(g, g->err)))
        return fail_within(g->err, "pass %s", pass->name);
    return changed;
}

static void clean_up(Graph *g, const PassOptions *options)
{
    bool changed = true;
    for (int round = 0; changed && round < MOST_ROUNDS; round++) {
        changed = false;
        for (int i = 0; passes[i].when == CLEAN_UP; i++)
            changed |= run_on_graph(&passes[i], g, options);
    }
}

bool optimize_graph(Graph *g, const PassOptions *options)
{
    clean_up(g, options);
    for (int i = 0; i < COUNT_OF(passes); i++) {
        if (passes[i].when == ONCE && run_on_graph(&passes[i], g, options))
            clean_up(g, options);
        if (passes[i].when == (options->level == OPT_NONE ? IF_NOT_FUSING : IF_FUSING) ||
            (passes[i].when == FOR_SPEED && options->level == OPT_SPEED))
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

static bool run_on_program(int when, Program *p, const PassOptions *options, Error *err)
{
    for (int i = 0; i < COUNT_OF(passes) && !err->failed; i++) {
        if ((int)passes[i].when != when)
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
    for (int i = 0; i < COUNT_OF(passes); i++) {
        if (i && passes[i].on_program && passes[i - 1].on_graph)
            PUSH(arena, names, "lower");
        PUSH(arena, names, passes[i].name);
    }
    return names;
}

bool run_graph_pass(Graph *g, const char *name)
{
    for (int i = 0; i < COUNT_OF(passes); i++) {
        if (!passes[i].on_graph || !streq(passes[i].name, name))
            continue;
        for (int round = 0; round < MOST_ROUNDS && run_on_graph(&passes[i], g, &(PassOptions){.verify = true}); round++)
            continue;
        return !g->err->failed;
    }
    return fail(g->err, "there is no graph pass '%s'", name);
}
