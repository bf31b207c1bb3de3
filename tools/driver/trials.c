/* The expected outputs are those of the plain program, which shares no tuned kernel with the one under test.
 *
 * A self-test must not fail on sound hardware. But where two scores are nearly tied, or a number lies on a threshold,
 * another order of summing changes an output by far more than a rounding error. So the optimised program runs here too,
 * and a pattern is taken only if the two agree with room to spare. */
#include "tools/driver/trials.h"

#include <math.h>

#include "backend/target/dot.h"
#include "tools/driver/runner.h"

enum { WANTED_TRIALS = 3 };

/* NULL if no layer will round to bfloat16. */
static const Target *bfloat16_target(Arena *arena, const CompileOptions *options, Error *err)
{
    Target *target = NEW(arena, Target);
    bool may_round = options->codegen.precision == PRECISION_BF16 && !options->codegen.iso_c;
    return may_round && target_resolve(arena, &options->target, target, err) ? best_at_bfloat16(target) : NULL;
}

/* The layers that will round to bfloat16 do so here too, even if this machine has to spell that out. */
static Runner *load_on_host(Arena *arena, const Graph *g, CompileOptions options, OptLevel level)
{
    options.codegen = (CodegenOptions){.no_winograd = options.codegen.no_winograd,
                                       .bfloat16_target = bfloat16_target(arena, &options, g->err)};
    options.passes.level = level;
    options.passes.print_after = NULL;
    options.passes.time = false;
    options.target = (TargetOptions){0};
    Program *p = lower_model(graph_clone(arena, g, g->err), &options);
    const Module *m = p ? compile_program(p, &options, g->err) : NULL;
    return m ? runner_new(m, BACKEND_CPU, g->err) : NULL;
}

/* Whether float sums are rounded to few bits on the way, so that an error in their last place can become a step. */
static bool rounds_coarsely(const Program *plain)
{
    bool sums_floats = false;
    bool narrows = false;
    EACH (const Instr, instr, plain->code) {
        const Node *node = instr->node;
        if (!node)
            continue;
        Elem elem = node->type.elem;
        sums_floats |= is_float(elem) && node->op != OP_MAP && !is_view(node) && node->in.len;
        narrows |= (elem != BOOL && elem_bits(elem) <= 16) || node->op == OP_BLOCK_MATMUL;
    }
    return sums_floats && narrows;
}

static double tolerance_of(const Tensor *value, bool is_coarse)
{
    enum { COARSE_STEPS = 4 };
    if (!is_float(value->type.elem))
        return is_coarse && is_byte(value->type.elem) ? COARSE_STEPS : 0;
    double largest = 0;
    for (int64_t i = 0; i < type_max_count(&value->type); i++)
        if (isfinite((float)tensor_get_double(value, i)))
            largest = fmax(largest, fabs(tensor_get_double(value, i)));
    return fmax(largest * (is_coarse ? 0.05 : 0.001), 0x1p-120); /* some units flush subnormal numbers to zero */
}

static bool agrees(const Expected *expected, const Tensor *actual)
{
    bool is_same = type_equal(&expected->value.type, &actual->type);
    for (int64_t i = 0; is_same && i < type_max_count(&actual->type); i++) {
        double x = tensor_get_double(&expected->value, i);
        double y = tensor_get_double(actual, i);
        is_same = x == y || (isnan(x) && isnan(y)) || fabs(x - y) <= expected->tolerance / 2;
    }
    return is_same;
}

static bool run_pattern(Runner *r, int pattern, Error *err)
{
    Arena arena = {0};
    for (int i = 0; i < r->m->program->inputs.len; i++) {
        Tensor input = self_test_input(&arena, r->m->program, i, pattern);
        runner_set_input(r, i, &input, err);
    }
    arena_free(&arena);
    if (r->model->reset)
        r->model->reset(r->call.state);
    return !err->failed && runner_run(r, err);
}

static Tensor copy_widened(Arena *arena, const Tensor *output)
{
    Tensor copy = tensor_new(arena, output->type);
    memcpy(copy.blob->data, output->blob->data, (size_t)type_bytes(&output->type));
    Tensor wide = tensor_widen(arena, &copy);
    blob_retain(wide.blob);
    return wide;
}

static bool make_trial(Arena *arena, Runner *plain, Runner *tuned, Trial *trial, Error *why_not)
{
    if (!run_pattern(plain, trial->pattern, why_not) || !run_pattern(tuned, trial->pattern, why_not))
        return false;
    const Program *p = plain->m->program;
    trial->outputs = NEW_ARRAY(arena, Expected, p->outputs.len);
    for (int i = 0; i < p->outputs.len; i++) {
        Expected *expected = &trial->outputs[i];
        expected->value = copy_widened(arena, &plain->outputs[i]);
        expected->tolerance = tolerance_of(&expected->value, rounds_coarsely(p) || tuned->m->options.bfloat16_target);
        Tensor actual = copy_widened(p->arena, &tuned->outputs[i]);
        if (!agrees(expected, &actual))
            return fail(why_not, "output '%s' differs between -O0 and -O2", p->outputs.at[i]->model_name);
    }
    return true;
}

bool find_trials(const Graph *g, const CompileOptions *options, Trials *trials)
{
    Arena arena = {0};
    Runner *plain = load_on_host(&arena, g, *options, OPT_NONE);
    Runner *tuned = plain ? load_on_host(&arena, g, *options, OPT_SPEED) : NULL;
    Error why_not = {0};
    for (int pattern = 0; tuned && pattern < PATTERNS && trials->len < WANTED_TRIALS; pattern++) {
        Trial trial = {pattern};
        error_clear(&why_not);
        if (make_trial(g->arena, plain, tuned, &trial, &why_not))
            PUSH(g->arena, *trials, trial);
    }
    arena_free(&arena);
    if (!tuned || trials->len)
        return tuned != NULL;
    fail(g->err, "%s: none of the %d inputs that -self-test makes up suits this model: %s", options->model, PATTERNS,
         why_not.message);
    return fail_note(g->err, "fix inputs that take only certain values with -input-value, or choose other -outputs");
}
