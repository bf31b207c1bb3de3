/* Gives every compute instruction its kernel. Kernels that print alike are one function. */
#include "backend/kernels/tied.h"
#include "backend/target/dot.h"
#include "backend/target/fixed_point.h"
#include "ir/graph/trees.h"
#include "ir/support/text.h"

/* Waking a thread costs about as much as this many multiply-accumulates, or a sixteenth as many moved elements. */
enum { MIN_SHARED_MACS = 1 << 17, MACS_PER_ELEMENT = 16 };

typedef struct Planner {
    Module *m;
    Program *p;
    Map by_text, packed;
    int *readers;          /* by buffer id, for the constants that the graph had */
    WeightBudget *budgets; /* the same for each variant, which so makes the same choices */
    Tables *tables;
    int64_t model_bytes;
} Planner;

/* Negative where the node is not worth threads. */
static Dim spare_work(const Node *node)
{
    Dim elements = count_of(node);
    const Node *anchor = anchor_of(node);
    if (anchor && anchor->in.len && anchor->op != OP_GATHER)
        elements = dim_larger(elements, count_of(anchor->in.at[0]));
    if (anchor && anchor->op == OP_TREES) /* a walk costs at least as much as moving an element */
        elements = dim_larger(elements, dim_mul(dim_of(anchor, 0), count_of(anchor->in.at[TREES_ROOTS])));
    return dim_sub(dim_add(node_macs(node), dim_mul(elements, MACS_PER_ELEMENT)), MIN_SHARED_MACS);
}

/* Frees a constant once its last reader has packed it. The graph's node is its other owner. */
static void forget_reader(Planner *planner, const Instr *instr, int operand)
{
    Buffer *constant = buffer_root(instr->operands.at[operand].buffer);
    if (constant->kind != BUFFER_CONSTANT || operand > instr->node->in.len || --planner->readers[constant->id] > 0)
        return;
    Node *node = instr->node->in.at[operand - 1];
    if (node->value.blob == constant->value.blob) {
        blob_release(node->value.blob);
        node->value.blob = NULL;
    }
    blob_release(constant->value.blob);
    constant->value.blob = NULL;
}

/* Leaves the instruction with one operand or size for each parameter that the kernel uses. */
static void match_parameters(Planner *planner, Instr *instr, Function *fn)
{
    int kept = 1;
    for (int i = 1; i < instr->operands.len; i++) {
        if (fn->params.at[i]->uses == 0) {
            forget_reader(planner, instr, i);
            continue;
        }
        fn->params.at[kept] = fn->params.at[i];
        instr->operands.at[kept++] = instr->operands.at[i];
    }
    int first_size = instr->operands.len;
    instr->operands.len = kept;
    for (int i = first_size; i < fn->params.len; i++) {
        PUSH(planner->p->arena, instr->sizes, *fn->params.at[i]->size);
        fn->params.at[kept++] = fn->params.at[i];
    }
    fn->params.len = kept;
}

static void free_arena(void *arena)
{
    arena_free(arena);
}

/* Keeps the function, and the arena that holds it, unless the module has an equal one. */
static const Function *intern(Planner *planner, const Instr *instr, Function *fn, Arena *arena)
{
    Module *m = planner->m;
    Capture capture;
    FILE *out = capture_begin(&capture);
    function_print(out, fn);
    fprintf(out, "for %d", instr->variant);
    Arena text = {0};
    const char *key = capture_end(&capture, &text);
    void **known = map_slot(&planner->by_text, key, capture.size);
    arena_free(&text);
    if (*known) {
        arena_free(arena);
        return *known;
    }
    fn->name = arena_printf(m->arena, "%s_%s_%zu", m->options.name, instr_kind_name(instr), planner->by_text.len);
    fn->comment = instr->plan;
    fn->variant = instr->variant;
    Functions tasks = {0};
    if (m->options.threads > 1)
        function_split_parallel(arena, fn, m->options.threads, &tasks);
    EACH (Function, task, tasks)
        PUSH(m->arena, m->functions, task);
    PUSH(m->arena, m->functions, fn);
    arena_defer(m->arena, free_arena, arena);
    *known = fn;
    return fn;
}

/* Generated C has intrinsics only for Arm's instructions. */
static int fixed_point_lanes(const Target *target, const CodegenOptions *options)
{
    const FixedPointUnit *unit = find_fixed_point(target);
    bool is_arm = unit && (unit->arch == ARCH_ARM || unit->arch == ARCH_AARCH64);
    return unit && (is_arm || !options->for_c_compiler) ? unit->lanes : 0;
}

static void plan_instruction(Planner *planner, Instr *instr, bool is_in_loop)
{
    Module *m = planner->m;
    Arena *arena = NEW(m->arena, Arena);
    Arena scratch = {0};
    Kernel *k = instr_open_kernel(arena, instr);
    KernelContext ctx = {k,
                         k->b,
                         target_variant(m->options.target, instr->variant),
                         &m->options,
                         &scratch,
                         planner->p,
                         instr,
                         &planner->packed,
                         .budget = planner->budgets ? &planner->budgets[instr->variant] : NULL,
                         .tables = planner->tables,
                         .model_bytes = planner->model_bytes,
                         .is_in_loop = is_in_loop};
    k->b->has_exact_fma = target_has(ctx.target, "fma") && !m->options.plain && !m->options.for_c_compiler;
    k->lanes = m->options.plain ? 1 : ctx.target->lanes;
    k->b->fixed_point_lanes = fixed_point_lanes(ctx.target, &m->options);
    /* Without vectors a formula gains little, and a microcontroller's flash is better spent on one copy in libm. */
    k->b->inlines_libm = k->lanes > 1 && has_l2_cache(&ctx.target->machine);
    k->b->converts_f16 = target_converts_f16(ctx.target) && !m->options.plain; /* which serves the interpreter too */
    k->b->bf16_lanes = bfloat16_dot(ctx.target).intrinsic ? ctx.target->lanes : 0;
    instr->spare_work = spare_work(instr->node);
    k->parallel = !m->options.plain && m->options.threads > 1 && dim_max(instr->spare_work) >= 0;
    ctx.tasks = k->parallel ? m->options.threads : 1;
    use_packed_table(&ctx);
    generate_kernel(&ctx);
    arena_free(&scratch);
    Function *fn = builder_finish(k->b);
    match_parameters(planner, instr, fn);
    instr->kernel = intern(planner, instr, fn, arena);
}

/* Either those that read a table, which come last because a product may have packed it, or all the others. */
static void plan_instructions(Planner *planner, bool table_readers)
{
    int depth = 0; /* of the blocks open since the outermost loop began */
    EACH (Instr, instr, planner->p->code) {
        depth += instr->kind == INSTR_WHILE || (depth > 0 && instr->kind == INSTR_IF);
        depth -= depth > 0 && instr->kind == INSTR_END;
        if (instr->kind == INSTR_COMPUTE && reads_table(planner->tables, instr) == table_readers)
            plan_instruction(planner, instr, depth > 0);
    }
}

/* Follows each compute instruction with a twin for every further variant. To the passes that come next, the twins are
 * steps like any other, so all variants get one memory plan, in which their scratch overlaps. */
static void add_twins(Program *p, int variants)
{
    Instrs code = p->code;
    p->code = (Instrs){0};
    EACH (Instr, instr, code) {
        PUSH(p->arena, p->code, instr);
        for (int variant = 1; instr->kind == INSTR_COMPUTE && variant < variants; variant++) {
            Instr *twin = instr_new(p, INSTR_COMPUTE, instr->name);
            twin->node = instr->node;
            twin->variant = variant;
            for (int i = 0; i < instr->operands.len; i++)
                instr_use(p, twin, instr->operands.at[i].buffer, instr->operands.at[i].access);
            PUSH(p->arena, p->code, twin);
        }
    }
}

Module *plan_kernels(Program *p, const CodegenOptions *options)
{
    Module *m = NEW(p->arena, Module);
    *m = (Module){.arena = p->arena, .options = *options, .program = p};
    Arena arena = {0};
    Planner planner = {m, p, {.arena = &arena}, {.arena = &arena}, NEW_ARRAY(&arena, int, p->buffers.len)};
    int variants = target_variant_count(options->target);
    /* A microcontroller has no flash to spare for Winograd's larger weights. */
    if (!options->plain && !options->small && !options->no_winograd && has_l2_cache(&options->target->machine)) {
        WeightBudget budget = budget_weights(p, options);
        planner.budgets = NEW_ARRAY(&arena, WeightBudget, variants);
        for (int i = 0; i < variants; i++)
            planner.budgets[i] = budget;
    }
    planner.model_bytes = constant_bytes(p);
    add_twins(p, variants);
    EACH (const Instr, instr, p->code)
        for (int i = 0; i < instr->operands.len; i++)
            planner.readers[buffer_root(instr->operands.at[i].buffer)->id]++;
    planner.tables = find_tables(&arena, p);
    for (int is_last = 0; is_last <= 1; is_last++)
        plan_instructions(&planner, is_last);
    arena_free(&arena);
    return m;
}
