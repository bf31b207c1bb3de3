/* Loads a module through one of the three back ends, and calls it. */
#include "tools/driver/runner.h"

#include <dlfcn.h>

#include "backend/llvm/llvm.h"
#include "ir/support/path.h"
#include "ir/support/text.h"
#include "runtime/nncc_cpu.h"
#include "tools/driver/emit.h"

/* It is left untouched, so that the room for sizes which no run reaches costs nothing. */
static void *aligned_memory(Arena *arena, int64_t size)
{
    size_t padded = (size_t)round_up(size + 1, BUFFER_ALIGNMENT);
    void *memory = aligned_alloc(BUFFER_ALIGNMENT, padded);
    if (!memory)
        out_of_memory();
    arena_defer(arena, free, memory);
    return memory;
}

static void close_library(void *library)
{
    dlclose(library);
}

static void destroy_pool(void *pool)
{
    nncc_pool_destroy(pool);
}

static const void *load_through_c(const Module *m, const char *symbol, Error *err)
{
    Arena *arena = m->arena;
    const char *folder = temporary_folder(arena, err);
    if (!folder)
        return NULL;
    Outputs outputs = {.arena = arena};
    EmitOptions source = {.c = true, .path = path_join(arena, folder, "model.c")};
    const char *path = path_join(arena, folder, "model.so");
    Strings command = c_compiler(arena);
    const char *words[] = {"-std=c99", "-O2", "-march=native", "-Wall", "-Wextra", "-fPIC", "-shared",
                           "-o",       path,  source.path,     "-lm"};
    for (int i = 0; i < COUNT_OF(words); i++)
        PUSH(arena, command, words[i]);
    if (!emit_files(&outputs, m, &source, err) || !outputs_commit(&outputs, err) || !run_program(arena, command, err))
        return NULL;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        fail(err, "%s", dlerror());
        return NULL;
    }
    arena_defer(arena, close_library, library);
    return dlsym(library, symbol);
}

typedef struct ProbeHook {
    Hook hook;
    Probe probe; /* NULL outside runner_run_probed */
    void *context;
} ProbeHook;

static void call_probe(Hook *hook, int32_t at)
{
    const ProbeHook *own = (const ProbeHook *)hook;
    if (own->probe)
        own->probe(own->context, at);
}

static ProbeHook *probe_hook(const Runner *r)
{
    assert(r->m->options.probes);
    return (ProbeHook *)((char *)r->call.workspace + probe_offset(r->m->program));
}

static void make_room_for_inputs(Runner *r)
{
    Arena *arena = r->m->arena;
    Buffers inputs = r->m->program->inputs;
    const int64_t **shapes = NEW_ARRAY(arena, const int64_t *, inputs.len);
    r->call.inputs = r->inputs = NEW_ARRAY(arena, const void *, inputs.len);
    r->call.input_shapes = shapes;
    r->input_shapes = NEW_ARRAY(arena, Ints, inputs.len);
    for (int i = 0; i < inputs.len; i++) {
        r->inputs[i] = aligned_memory(arena, type_bytes(&inputs.at[i]->type));
        r->input_shapes[i] = shape_typical(type_shape(&inputs.at[i]->type));
        shapes[i] = r->input_shapes[i].at;
    }
}

static void make_room_for_outputs(Runner *r)
{
    Arena *arena = r->m->arena;
    Buffers outputs = r->m->program->outputs;
    void **data = NEW_ARRAY(arena, void *, outputs.len);
    int64_t **shapes = NEW_ARRAY(arena, int64_t *, outputs.len);
    r->call.outputs = data;
    r->call.output_shapes = shapes;
    r->outputs = NEW_ARRAY(arena, Tensor, outputs.len);
    for (int i = 0; i < outputs.len; i++) {
        Blob memory = {.size = (size_t)type_bytes(&outputs.at[i]->type), .kind = BLOB_BORROWED};
        data[i] = memory.data = aligned_memory(arena, (int64_t)memory.size);
        r->outputs[i] = (Tensor){outputs.at[i]->type, blob_slice(arena, &memory, 0, memory.size)};
        shapes[i] = NEW_ARRAY(arena, int64_t, MAX_RANK);
    }
}

static void reset_state(const Runner *r)
{
    if (r->model)
        r->model->reset(r->call.state);
    else
        interpret(r->m->reset, &(Scalar){.pointer = r->call.state}, NULL);
}

/* It is the first word of a state that grows. */
static int64_t *state_length(const Runner *r)
{
    return r->call.state;
}

Runner *runner_new(const Module *m, Backend backend, Error *err)
{
    Arena *arena = m->arena;
    const Program *p = m->program;
    Runner *r = NEW(arena, Runner);
    r->m = m;
    const char *symbol = arena_printf(arena, "%s_model", m->options.name);
    if (backend != BACKEND_INTERPRETER)
        r->model = backend == BACKEND_C ? load_through_c(m, symbol, err) : llvm_load(arena, m, symbol, err);
    if (r->model && !nncc_cpu_has(r->model->cpu_needs)) {
        fail(err, "this processor lacks instructions that the code was compiled with");
        fail_note(err, "leave out -mcpu and -mattr, or name an older processor");
    }
    if (err->failed)
        return NULL;

    r->call = (nncc_call){NNCC_ABI_VERSION, sizeof r->call,
                          .workspace = aligned_memory(arena, probe_offset(p) + (int64_t)sizeof(ProbeHook))};
    make_room_for_inputs(r);
    make_room_for_outputs(r);
    if (p->state.count) {
        r->call.state = aligned_memory(arena, p->state_size);
        reset_state(r);
    }
    if (m->options.probes)
        *probe_hook(r) = (ProbeHook){{call_probe}};
    if (!r->model)
        r->call.weights = join_weights(arena, p)->data;
    if (r->model && m->options.threads > 1) {
        r->call.pool = nncc_pool_create(m->options.threads);
        arena_defer(arena, destroy_pool, r->call.pool);
        if (!r->call.pool)
            fail(err, "cannot start %d threads", m->options.threads);
    }
    return err->failed ? NULL : r;
}

void runner_hold_length(Runner *r)
{
    const Program *p = r->m->program;
    if (!p->state.length)
        return;
    memset(r->call.state, 0, (size_t)p->state_size);
    reset_state(r);
    r->holds_length = true;
}

void runner_poison(const Runner *r)
{
    memset(r->call.workspace, 0xff, (size_t)r->m->program->workspace_size);
    for (int i = 0; i < r->m->program->outputs.len; i++)
        memset(r->call.outputs[i], 0xff, r->outputs[i].blob->size);
}

static bool allows(const Type *declared, const Type *actual)
{
    bool fits = declared->elem == actual->elem && declared->rank == actual->rank;
    for (int axis = 0; fits && axis < declared->rank; axis++)
        fits = !dims_never_equal(declared->dims[axis], actual->dims[axis]);
    return fits && type_bytes(actual) <= type_bytes(declared);
}

static bool refuse_input(const Runner *r, int index, const Type *given, Error *err)
{
    const Program *p = r->m->program;
    const Buffer *input = p->inputs.at[index];
    Arena arena = {0};
    Symbols named = {0};
    for (int axis = 0; axis < input->type.rank; axis++)
        dim_collect_symbols(input->type.dims[axis], &arena, &named);
    Capture ranges;
    FILE *out = capture_begin(&ranges);
    EACH (const Symbol, symbol, named) {
        fputs(symbol == named.at[0] ? " with " : " and ", out);
        symbol_print(out, symbol);
    }
    fail(err, "input '%s' takes %s%s, not %s", input->model_name, type_text(&input->type).text,
         capture_end(&ranges, &arena), type_text(given).text);
    arena_free(&arena);
    return false;
}

bool runner_set_input(Runner *r, int index, const Tensor *value, Error *err)
{
    if (!allows(&r->m->program->inputs.at[index]->type, &value->type))
        return refuse_input(r, index, &value->type, err);
    memcpy((void *)r->inputs[index], value->blob->data, (size_t)type_bytes(&value->type));
    r->input_shapes[index] = type_fixed_shape(&value->type);
    return true;
}

/* A run keeps the value of each symbol at the start of its workspace. */
static int64_t *sizes_of(const Runner *r)
{
    return r->call.workspace;
}

int64_t runner_size(const Runner *r, Dim size)
{
    return dim_evaluate(size, sizes_of(r));
}

Type runner_type(const Runner *r, const Type *type)
{
    return type_new(type->elem, shape_evaluate(type_shape(type), sizes_of(r)));
}

const char *runner_sizes_text(Arena *arena, const Runner *r)
{
    Strings parts = {0};
    EACH (const Symbol, symbol, r->m->program->symbols)
        if (!symbol->is_computed)
            PUSH(arena, parts, arena_printf(arena, "%s = %" PRId64, symbol->name, sizes_of(r)[symbol->number]));
    return join_strings(arena, parts, ", ");
}

static bool fail_at_sizes(const Runner *r, Error *err)
{
    Arena arena = {0};
    const char *sizes = runner_sizes_text(&arena, r);
    fail_within(err, "the run failed%s%s", sizes[0] ? " at " : "", sizes);
    arena_free(&arena);
    return false;
}

static bool bind_state_length(const Runner *r, Error *err)
{
    const Symbol *length = r->m->program->state.length;
    if (r->holds_length)
        *state_length(r) = length->typical;
    sizes_of(r)[length->number] = *state_length(r);
    return *state_length(r) <= dim_max(length->value) ||
           fail(err, "the state is full: its length is %" PRId64 ", and -dim %s ends at %" PRId64, *state_length(r),
                length->model_name, dim_max(length->value));
}

/* Does what NAME_call does with the inputs' shapes, but says what is wrong with them. The interpreter has only the
 * body, and so depends on this. */
static bool bind_symbols(const Runner *r, Error *err)
{
    const Program *p = r->m->program;
    EACH (const Symbol, symbol, p->symbols) {
        int axis = 0;
        int input = program_find_symbol(p, symbol, &axis);
        sizes_of(r)[symbol->number] = input < 0 ? 0 : r->input_shapes[input].at[axis];
    }
    if (p->state.length && !bind_state_length(r, err))
        return false;
    for (int i = 0; i < p->inputs.len; i++) {
        const Type *type = &p->inputs.at[i]->type;
        Ints needed = shape_evaluate(type_shape(type), sizes_of(r));
        if (!ints_equal(needed, r->input_shapes[i]))
            return fail(err, "input '%s' is %s, but the other sizes make its shape %s, which is %s",
                        p->inputs.at[i]->model_name, shape_text(r->input_shapes[i]).text,
                        shape_text(type_shape(type)).text, shape_text(needed).text);
    }
    return true;
}

/* The code returns only a status. A check on the inputs' sizes, outside any branch or loop, can be found again. */
static bool explain_bad_size(const Runner *r, Error *err)
{
    const Program *p = r->m->program;
    int depth = 0;
    bool data_decides = false;
    EACH (const Instr, instr, p->code) {
        depth += instr_nesting(instr);
        data_decides |= instr->kind == INSTR_SIZE;
        for (int i = 0; instr->kind == INSTR_CHECK && !depth && i < instr->sizes.len; i++) {
            Dim margin = instr->sizes.at[i];
            if (!dim_depends_on_data(margin) && runner_size(r, margin) < 0)
                return fail(err, "the model needs %s >= %" PRId64, dim_text(dim_sub(margin, margin.constant)).text,
                            -margin.constant);
        }
    }
    fail(err, "a size is past its bound, or at odds with another");
    return data_decides && fail_note(err, "-max-size bounds those that the data decides; -analyze lists them");
}

static int run_interpreted(const Runner *r)
{
    const Program *p = r->m->program;
    Scalar *args = heap_alloc((size_t)r->m->body->params.len * sizeof *args);
    Scalar *next = args;
    next++->pointer = (unsigned char *)r->call.weights;
    for (int i = 0; i < p->inputs.len; i++)
        next++->pointer = (unsigned char *)r->inputs[i];
    for (int i = 0; i < p->outputs.len; i++)
        next++->pointer = r->call.outputs[i];
    if (p->state.count)
        next++->pointer = r->call.state;
    next->pointer = r->call.workspace;
    if (p->takes_seed)
        ((uint64_t *)r->call.workspace)[p->symbols.len] = r->call.seed;
    int status = interpret(r->m->body, args, NULL);
    free(args);
    for (int i = 0; status == NNCC_OK && i < p->outputs.len; i++)
        for (int axis = 0; axis < p->outputs.at[i]->type.rank; axis++)
            r->call.output_shapes[i][axis] = runner_size(r, p->outputs.at[i]->type.dims[axis]);
    return status;
}

bool runner_run(const Runner *r, Error *err)
{
    const Program *p = r->m->program;
    if (p->symbols.len && !bind_symbols(r, err))
        return false;
    int status = r->model ? r->model->run(&r->call) : run_interpreted(r);
    if (status == NNCC_OK) {
        for (int i = 0; i < p->outputs.len; i++)
            for (int axis = 0; axis < r->outputs[i].type.rank; axis++)
                r->outputs[i].type.dims[axis] = DIM(r->call.output_shapes[i][axis]);
        return true;
    }
    if (status == NNCC_ERROR_SIZE)
        explain_bad_size(r, err);
    else if (status == NNCC_ERROR_INDEX)
        fail(err, "an index is out of range");
    else
        fail(err, "its status is %d", status);
    return fail_at_sizes(r, err);
}

bool runner_run_probed(const Runner *r, Probe probe, void *context, Error *err)
{
    ProbeHook *hook = probe_hook(r);
    *hook = (ProbeHook){{call_probe}, probe, context};
    bool ok = runner_run(r, err);
    hook->probe = NULL;
    if (ok)
        probe(context, r->m->program->code.len);
    return ok;
}
