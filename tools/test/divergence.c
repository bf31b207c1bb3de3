/* Finds the first kernel of an optimised program whose result departs from the plain program's.
 *
 * Making an intermediate value an output would change what is fused, and perhaps hide the fault. So both programs stay
 * as they are, and a probe reads each kernel's result out of the workspace before the next kernel runs.
 *
 * The last operation of an optimised kernel mostly has a twin in the plain program: the same operation, of the same
 * type, from the same model nodes. One that stands for a whole formula, such as a recognised normalisation, is compared
 * with whatever has its type and comes from the formula's last node. A loop, or a node made of many operations, gives
 * several twins, and a result is right if it agrees with any. A kernel that only prepares an operand has none, and its
 * fault shows in the kernel after it. In the loop that split-batch makes, a kernel computes one sample, and each sample
 * of the plain result is a twin. Types are compared at their actual sizes, which the two programs may write in
 * different forms. */
#include <math.h>

#include "tools/test/harness.h"

#define MAX_KEPT_BYTES (INT64_C(1) << 31)

/* The plain program's results for one signature. */
typedef struct Twins {
    LIST(Tensor) values;
    int64_t next; /* where to start looking, since they mostly come in order */
    bool has_gap; /* some were too large to keep */
} Twins;

typedef struct Search {
    Arena arena;
    Map twins; /* by signature */
    int64_t batch, kept_bytes;
    int *depths; /* for each instruction of the optimised program, the branches and loops around it */
    Tolerance tolerance;
    Divergence first_large, first_small;

    const Runner *runner;
    int running; /* the instruction, or -1 */
    void (*take)(struct Search *search, const Instr *instr);
} Search;

/* A reshape has no kernel in the plain program, and changes no value. */
static const Node *last_operation(const Node *node)
{
    while (op_info(node->op)->is_fused || node->op == OP_RESHAPE)
        node = op_info(node->op)->is_fused ? node->bodies[0]->outputs.at[0] : node->in.at[0];
    return node;
}

typedef enum Likeness { SAME_OPERATION, SAME_MODEL_NODE, LIKENESSES } Likeness;

/* Of the results that are like this one, but `parts` times as long on the first axis. */
static Twins **twins_slot(Search *search, const Instr *instr, Likeness likeness, int64_t parts)
{
    const Node *node = last_operation(instr->node);
    Ints shape = shape_evaluate(shape_of(node), search->runner->call.workspace);
    if (shape.len)
        shape.at[0] = sat_mul(shape.at[0], parts);
    Type whole = type_new(node->type.elem, shape);
    ShortText type = type_text(&whole);
    bool is_exact = likeness == SAME_OPERATION || !node->origins.len || is_view(node) || node->op == OP_PAD;
    uint64_t signature = is_exact ? (uint64_t)node->op << 32 | node->attrs.scalar : 0;
    signature = hash_bytes(signature * LIKENESSES + likeness, type.text, strlen(type.text));
    if (node->op == OP_POOL) /* of a pool that is taken axis by axis, the first part has no twin */
        signature = hash_bytes(signature, node->attrs.kernel.at, sizeof(int64_t));
    for (int i = is_exact ? 0 : node->origins.len - 1; i < node->origins.len; i++)
        signature = hash_bytes(signature, node->origins.at[i]->name, strlen(node->origins.at[i]->name) + 1);
    return (Twins **)map_slot(&search->twins, &signature, sizeof signature);
}

/* A dense copy of the instruction's result, in its compute type. */
static Tensor read_result(Arena *arena, const Runner *r, const Instr *instr)
{
    const Buffer *buffer = instr->operands.at[0].buffer;
    const Buffer *root = buffer_root(buffer);
    const unsigned char *memory = (const unsigned char *)r->call.workspace + root->offset;
    for (int i = 0; i < r->m->program->outputs.len; i++)
        if (r->m->program->outputs.at[i] == root)
            memory = r->call.outputs[i];
    Layout layout;
    buffer_layout(buffer, &layout);
    layout = layout_evaluate(&layout, r->call.workspace);
    Tensor result = tensor_new(arena, runner_type(r, &buffer->type));
    if (elem_bits(buffer->type.elem) >= 8)
        layout_copy(&layout, (size_t)elem_size(buffer->type.elem), result.blob->data, memory);
    else
        memcpy(result.blob->data, memory + layout.offset.constant, result.blob->size);
    return tensor_widen(arena, &result);
}

/* Only the plain results that an optimised kernel asks for are kept. */
static void ask_for_twins(Search *search, const Instr *instr)
{
    for (int i = 0; i < (search->depths[search->running] ? 2 : 1) * LIKENESSES; i++) {
        Twins **slot = twins_slot(search, instr, i % LIKENESSES, i < LIKENESSES ? 1 : search->batch);
        *slot = *slot ? *slot : NEW(&search->arena, Twins);
    }
}

static void keep(Search *search, const Instr *instr)
{
    Tensor value = {0};
    for (Likeness likeness = 0; likeness < LIKENESSES; likeness++) {
        Twins *twins = *twins_slot(search, instr, likeness, 1);
        if (!twins)
            continue;
        search->kept_bytes += value.blob ? 0 : runner_size(search->runner, type_actual_bytes(&instr->node->type));
        twins->has_gap |= search->kept_bytes > MAX_KEPT_BYTES;
        if (twins->has_gap)
            continue;
        value = value.blob ? value : read_result(&search->arena, search->runner, instr);
        PUSH(&search->arena, twins->values, value);
    }
}

static Divergence measure(const Tensor *actual, const Tensor *plain, int64_t part, Tolerance tolerance)
{
    Elem elem = actual->type.elem;
    Divergence d = {.count = type_fixed_count(&actual->type)};
    for (int64_t i = 0; i < d.count; i++) {
        Scalar x = tensor_get(actual, i);
        Scalar y = tensor_get(plain, part * d.count + i);
        double expected = scalar_to_double(elem, y);
        d.scale = fmax(d.scale, isfinite(expected) ? fabs(expected) : 0);
        if (tolerance_excess(elem, x, y, tolerance) <= 0)
            continue;
        double error = fabs(scalar_to_double(elem, x) - expected);
        d.error = fmax(d.error, isnan(error) ? INFINITY : error);
        d.differing++;
    }
    return d;
}

/* The most alike that the plain program has, or NULL. */
static Twins *find_twins(Search *search, const Instr *instr)
{
    for (int i = 0; i < 2 * LIKENESSES; i++) {
        Twins *twins = *twins_slot(search, instr, i % LIKENESSES, i < LIKENESSES ? 1 : search->batch);
        if (twins && (twins->values.len || twins->has_gap))
            return twins;
    }
    return NULL;
}

/* Near zero, a sum in another order is enough to leave the tolerance. So a departure counts as large only if it is
 * also past the tolerance of the tensor's largest value. */
static void check(Search *search, const Instr *instr)
{
    Twins *twins = find_twins(search, instr);
    if (search->first_large.instr || !twins || twins->has_gap)
        return;
    Arena arena = {0};
    Tensor actual = read_result(&arena, search->runner, instr);
    Divergence closest = {0};
    int64_t parts = type_fixed_count(&twins->values.at[0].type) / type_fixed_count(&actual.type);
    int64_t count = twins->values.len * parts;
    int64_t first = twins->next;
    for (int64_t i = 0; i < count && (i == 0 || closest.differing); i++) {
        int64_t twin = (first + i) % count;
        Divergence d = measure(&actual, &twins->values.at[twin / parts], twin % parts, search->tolerance);
        if (i == 0 || !d.differing || d.error < closest.error) {
            closest = d;
            twins->next = twin + 1;
        }
    }
    arena_free(&arena);
    closest.instr = instr;
    double rounding = is_float(actual.type.elem) ? search->tolerance.atol + search->tolerance.rtol * closest.scale : -1;
    if (closest.differing && closest.error > rounding)
        search->first_large = closest;
    else if (closest.differing && !search->first_small.instr)
        search->first_small = closest;
}

static void after_instruction(void *context, int next)
{
    Search *search = context;
    const Instr *instr = search->running < 0 ? NULL : search->runner->m->program->code.at[search->running];
    if (instr && instr->kind == INSTR_COMPUTE && runner_size(search->runner, count_of(instr->node)))
        search->take(search, instr);
    search->running = next;
}

static bool watch(Search *search, const Runner *r, void (*take)(Search *, const Instr *), Error *err)
{
    search->runner = r;
    search->running = -1;
    search->take = take;
    runner_poison(r);
    return runner_run_probed(r, after_instruction, search, err);
}

bool find_divergence(const Runner *optimized, const Runner *plain, Tolerance tolerance, Divergence *found, Error *err)
{
    Search search = {.twins = {.arena = &search.arena}, .tolerance = tolerance};
    const Program *p = optimized->m->program;
    search.batch = p->inputs.len && p->inputs.at[0]->type.rank > 1 ? optimized->input_shapes[0].at[0] : 1;
    search.depths = NEW_ARRAY(&search.arena, int, p->code.len);
    for (int i = 0; i < p->code.len; i++)
        search.depths[i] = (i ? search.depths[i - 1] : 0) + instr_nesting(p->code.at[i]);
    Error late = {0}; /* a wrong value may well make a later index fail */
    watch(&search, optimized, ask_for_twins, &late);
    if (watch(&search, plain, keep, err))
        watch(&search, optimized, check, &late);
    *found = search.first_large.instr ? search.first_large : search.first_small;
    arena_free(&search.arena);
    return !err->failed;
}

const char *describe_divergence(Arena *arena, const Divergence *d)
{
    Origins origins = d->instr->node->origins;
    const char *nodes = origins.len ? "" : arena_printf(arena, "the instruction '%s'", d->instr->name);
    for (int i = 0; i < origins.len; i++)
        nodes =
            arena_printf(arena, "%s%s'%s' (%s)", nodes, (const char *[]){"node ", ", fused with ", ", "}[min_i64(i, 2)],
                         origins.at[i]->name, origins.at[i]->op_type);
    return arena_printf(arena,
                        "the first to depart from the plain program is %s: %" PRId64 " of %" PRId64
                        " values differ, by up to %.6g where the largest is %.6g; the kernel is %s%s%s",
                        nodes, d->differing, d->count, d->error, d->scale, instr_kind_name(d->instr),
                        d->instr->plan ? ", " : "", d->instr->plan ? d->instr->plan : "");
}
