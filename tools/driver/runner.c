/* Loads a module through one of the three back ends, and calls it. */
#include "tools/driver/runner.h"

#include <dlfcn.h>

#include "backend/llvm/llvm.h"
#include "ir/support/path.h"
#include "ir/support/text.h"
#include "runtime/nncc_cpu.h"
#include "tools/driver/emit.h"

/* Filled with NaNs, so that reading what was never written shows. */
static void *aligned_memory(Arena *arena, int64_t size)
{
    size_t padded = (size_t)round_up(size + 1, BUFFER_ALIGNMENT);
    void *memory = aligned_alloc(BUFFER_ALIGNMENT, padded);
    if (!memory)
        out_of_memory();
    arena_defer(arena, free, memory);
    return memset(memory, 0xff, padded);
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

    r->inputs = NEW_ARRAY(arena, const void *, p->inputs.len);
    r->input_shapes = NEW_ARRAY(arena, Ints, p->inputs.len);
    r->outputs = NEW_ARRAY(arena, Tensor, p->outputs.len);
    void **outputs = NEW_ARRAY(arena, void *, p->outputs.len);
    for (int i = 0; i < p->inputs.len; i++) {
        int64_t size = type_bytes(&p->inputs.at[i]->type);
        r->inputs[i] = memset(aligned_memory(arena, size), 0, (size_t)size);
        r->input_shapes[i] = shape_typical(type_shape(&p->inputs.at[i]->type));
    }
    for (int i = 0; i < p->outputs.len; i++) {
        Blob memory = {.size = (size_t)type_bytes(&p->outputs.at[i]->type), .kind = BLOB_BORROWED};
        outputs[i] = memory.data = aligned_memory(arena, (int64_t)memory.size);
        r->outputs[i] = (Tensor){p->outputs.at[i]->type, blob_slice(arena, &memory, 0, memory.size)};
    }
    r->call = (nncc_call){NNCC_ABI_VERSION, sizeof r->call, r->inputs, outputs,
                          .workspace = aligned_memory(arena, probe_offset(p) + (int64_t)sizeof(ProbeHook))};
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

/* Does what NAME_call does with the inputs' shapes, but says what is wrong with them. */
static bool bind_symbols(const Runner *r, int64_t *values, Error *err)
{
    const Program *p = r->m->program;
    EACH (const Symbol, symbol, p->symbols) {
        int axis = 0;
        int input = program_find_symbol(p, symbol, &axis);
        values[symbol->number] = input < 0 ? 0 : r->input_shapes[input].at[axis];
    }
    for (int i = 0; i < p->inputs.len; i++) {
        const Type *type = &p->inputs.at[i]->type;
        Ints needed = shape_evaluate(type_shape(type), values);
        Type given = type_new(type->elem, r->input_shapes[i]);
        if (!ints_equal(needed, r->input_shapes[i]))
            return fail(err, "input '%s' is %s, but the other sizes make its shape %s, which is %s",
                        p->inputs.at[i]->model_name, type_text(&given).text, shape_text(type_shape(type)).text,
                        shape_text(needed).text);
    }
    return true;
}

static int run_interpreted(const Runner *r, Ints *output_shapes)
{
    const Program *p = r->m->program;
    Scalar *args = heap_alloc((size_t)r->m->body->params.len * sizeof *args);
    Scalar *next = args;
    next++->pointer = (unsigned char *)r->call.weights;
    for (int i = 0; i < p->inputs.len; i++)
        next++->pointer = (unsigned char *)r->inputs[i];
    for (int i = 0; i < p->outputs.len; i++)
        next++->pointer = r->call.outputs[i];
    next->pointer = r->call.workspace;
    int status = interpret(r->m->body, args, NULL);
    free(args);
    for (int i = 0; status == NNCC_OK && i < p->outputs.len; i++)
        output_shapes[i] = shape_evaluate(type_shape(&p->outputs.at[i]->type), r->call.workspace);
    return status;
}

static int run_compiled(const Runner *r, Ints *output_shapes, Arena *arena)
{
    const Program *p = r->m->program;
    const int64_t **inputs = NEW_ARRAY(arena, const int64_t *, p->inputs.len);
    int64_t **outputs = NEW_ARRAY(arena, int64_t *, p->outputs.len);
    for (int i = 0; i < p->inputs.len; i++)
        inputs[i] = r->input_shapes[i].at;
    for (int i = 0; i < p->outputs.len; i++) {
        output_shapes[i].len = p->outputs.at[i]->type.rank;
        outputs[i] = output_shapes[i].at;
    }
    nncc_call call = r->call;
    call.input_shapes = inputs;
    call.output_shapes = outputs;
    return r->model->run(&call);
}

static int run_with_shapes(const Runner *r, Error *err)
{
    const Program *p = r->m->program;
    Arena arena = {0};
    Ints *shapes = NEW_ARRAY(&arena, Ints, p->outputs.len);
    /* The interpreter has only the body, which finds the symbols in the workspace. */
    int64_t *values = r->model ? NEW_ARRAY(&arena, int64_t, p->symbols.len) : r->call.workspace;
    int status = NNCC_ERROR_SIZE;
    if (bind_symbols(r, values, err))
        status = r->model ? run_compiled(r, shapes, &arena) : run_interpreted(r, shapes);
    for (int i = 0; status == NNCC_OK && i < p->outputs.len; i++)
        r->outputs[i].type = type_new(r->outputs[i].type.elem, shapes[i]);
    arena_free(&arena);
    return status;
}

bool runner_run(const Runner *r, Error *err)
{
    bool is_plain_call = r->model && !r->m->program->symbols.len; /* which nncc-run can time with nothing around it */
    int status = is_plain_call ? r->model->run(&r->call) : run_with_shapes(r, err);
    if (status == NNCC_ERROR_INDEX)
        return fail(err, "the run failed: an index is out of range");
    if (status == NNCC_ERROR_SIZE)
        return fail(err, "the run failed: a size is past its bound, or at odds with another");
    return status == NNCC_OK || fail(err, "the run failed with status %d", status);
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
