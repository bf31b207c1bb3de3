/* guarded-run: runs models so that a stray access ends the run.
 *
 * Each line of standard input is FOLDER BACKEND LEVEL THREADS CPU SETS, with tabs between, and gets one line in reply:
 * "ok" or what went wrong. The folder holds model.onnx, flags and test_data_set_N/input_M.npy, and receives the outputs
 * beside the inputs. SETS has a digit for each data set: 0 if its sizes do not suit the model, so that the run may fail
 * but must not stray. A child process serves each line, which is much cheaper than loading LLVM anew.
 *
 * The model is compiled once, and runs twice on each set: with a forbidden page right before every buffer, and with one
 * right after its actual end. Inputs and separate weights are read-only. The second runs share one workspace, which
 * starts full of NaNs. The first get a fresh one, of zeros for the first set and of NaNs for the others. The two
 * results must be the same bytes. At Os, the workspace must also be no larger than at O2. */
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frontend/tensors/tensor_file.h"
#include "ir/support/text.h"
#include "tools/test/harness.h"

enum { SECONDS_ALLOWED = 600 };

typedef enum Side { GUARD_AFTER, GUARD_BEFORE } Side;

/* A read-only copy of `contents`, or if that is NULL, memory to write to. It lasts as long as the process. */
static void *guarded(Side side, int64_t size, int64_t alignment, const void *contents)
{
    int64_t page = sysconf(_SC_PAGESIZE);
    int64_t span = round_up(size, page);
    unsigned char *all = mmap(NULL, (size_t)(span + 2 * page), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED || mprotect(all + page, (size_t)span, PROT_READ | PROT_WRITE) != 0)
        out_of_memory();
    unsigned char *data = all + page + (side == GUARD_AFTER ? span - round_up(size, alignment) : 0);
    if (!contents)
        return memset(data, side == GUARD_AFTER ? 0xff : 0, (size_t)size);
    memcpy(data, contents, (size_t)size);
    mprotect(all + page, (size_t)span, PROT_READ);
    return data;
}

static void *guarded_weights_file(const Module *m, Side side)
{
    Capture file;
    write_weights_file(capture_begin(&file), m);
    return guarded(side, weights_file_size(m->program), BUFFER_ALIGNMENT, capture_end(&file, m->arena));
}

/* The outputs, or NULL on failure. Each gets the room that the last run needed, or else the most that any can. */
static void **run_guarded(const Runner *r, Side side, void *workspace, bool sizes_are_known, Error *err)
{
    const Program *p = r->m->program;
    Runner copy = *r;
    void **outputs = NEW_ARRAY(p->arena, void *, p->outputs.len);
    copy.call.outputs = outputs;
    copy.call.inputs = copy.inputs = NEW_ARRAY(p->arena, const void *, p->inputs.len);
    for (int i = 0; i < p->inputs.len; i++) {
        Type actual = type_new(p->inputs.at[i]->type.elem, r->input_shapes[i]);
        copy.inputs[i] = guarded(side, type_bytes(&actual), 1, r->inputs[i]);
    }
    for (int i = 0; i < p->outputs.len; i++) {
        const Type *type = &p->outputs.at[i]->type;
        bool is_exact = sizes_are_known && !dim_depends_on_data(type_count(type));
        outputs[i] = guarded(side, type_bytes(is_exact ? &r->outputs[i].type : type), 1, NULL);
    }
    copy.call.workspace = workspace;
    if (!r->model)
        copy.call.weights = guarded(side, p->weights_size, 1, r->call.weights);
    else if (r->m->options.separate_weights)
        copy.call.weights = guarded_weights_file(r->m, side);
    return runner_run(&copy, err) ? outputs : NULL;
}

static bool run_and_write(const Runner *r, const char *folder, void *shared_workspace, int number, Error *err)
{
    const Program *p = r->m->program;
    void *fresh = guarded(GUARD_BEFORE, p->workspace_size, BUFFER_ALIGNMENT, NULL);
    memset(fresh, number ? 0xff : 0, (size_t)p->workspace_size);
    /* The interpreter is slow, and with fixed sizes does what the loops of -O0 do. */
    void **first = r->model || p->symbols.len ? run_guarded(r, GUARD_BEFORE, fresh, false, err) : NULL;
    void **second = run_guarded(r, GUARD_AFTER, shared_workspace, first != NULL, err);
    for (int i = 0; second && i < p->outputs.len; i++) {
        const Tensor *output = &r->outputs[i];
        size_t size = (size_t)type_bytes(&output->type);
        if (first && memcmp(first[i], second[i], size) != 0)
            return fail(err, "output %d depends on what the memory held before", i);
        memcpy(output->blob->data, second[i], size);
        FILE *file = fopen(arena_printf(p->arena, "%s/output_%d.npy", folder, i), "wb");
        if (file)
            write_npy(file, output);
        if (!file || fclose(file) != 0)
            return fail(err, "cannot write output %d", i);
    }
    return !err->failed;
}

static bool run_sets(Runner *r, const char *case_folder, const char *sets, Error *err)
{
    const Program *p = r->m->program;
    void *workspace = guarded(GUARD_AFTER, p->workspace_size, BUFFER_ALIGNMENT, NULL);
    for (int number = 0; sets[number]; number++) {
        const char *folder = arena_printf(p->arena, "%s/test_data_set_%d", case_folder, number);
        Tensor input;
        for (int i = 0; i < p->inputs.len; i++)
            if (!read_tensor_file(p->arena, arena_printf(p->arena, "%s/input_%d.npy", folder, i), NULL, &input, err) ||
                !runner_set_input(r, i, &input, err))
                return false;
        if (!run_and_write(r, folder, workspace, number, err) && sets[number] != '0')
            return fail_within(err, "set %d", number);
        error_clear(err);
    }
    return true;
}

static bool needs_no_more_than_fastest(const Module *small, CompileOptions options, Error *err)
{
    options.passes.level = OPT_SPEED;
    const Module *fast = compile_model(small->arena, &options, err);
    return fast && (small->program->workspace_size <= fast->program->workspace_size ||
                    fail(err, "the workspace is %" PRId64 " bytes, and %" PRId64 " at -O2",
                         small->program->workspace_size, fast->program->workspace_size));
}

static bool serve(Arena *arena, char *line, Error *err)
{
    enum { FOLDER, BACKEND, LEVEL, THREADS, CPU, SETS, FIELDS };
    const char *field[FIELDS];
    for (int i = 0; i < FIELDS; i++)
        if (!(field[i] = strsep(&line, "\t\n")))
            return fail(err, "a request has %d fields", FIELDS);
    OptLevel level = streq(field[LEVEL], "O2") ? OPT_SPEED : streq(field[LEVEL], "Os") ? OPT_SIZE : OPT_NONE;
    Backend backend = streq(field[BACKEND], "CPU") ? BACKEND_CPU
                      : streq(field[BACKEND], "C") ? BACKEND_C
                                                   : BACKEND_INTERPRETER;
    int threads = (int)strtol(field[THREADS], NULL, 10);
    TestOptions flags = {0};
    if (!read_flags_file(arena, arena_printf(arena, "%s/flags", field[FOLDER]), &flags, err))
        return false;
    CompileOptions options = {
        .import = flags.compile.import,
        .model = arena_printf(arena, "%s/model.onnx", field[FOLDER]),
        .passes = {.level = level, .verify = true},
        .target = {.cpu = *field[CPU] ? field[CPU] : NULL},
        /* Only separate weights can be guarded. Plain -O2 keeps them in the code, as most users do. */
        .codegen = {.threads = threads,
                    .separate_weights = threads || level == OPT_SIZE,
                    .for_c_compiler = backend == BACKEND_C},
    };
    const Module *m = compile_model(arena, &options, err);
    if (m && level == OPT_SIZE && !needs_no_more_than_fastest(m, options, err))
        return false;
    Runner *r = m ? runner_new(m, backend, err) : NULL;
    return r && run_sets(r, field[FOLDER], field[SETS], err);
}

int main(void)
{
    char line[8192];
    while (fgets(line, sizeof line, stdin)) {
        pid_t child = fork();
        if (child == 0) {
            Arena arena = {0};
            Error err = {0};
            alarm(SECONDS_ALLOWED);
            print_text(stdout, serve(&arena, line, &err) ? "ok" : err.message);
            arena_free(&arena);
            return 0;
        }
        int status = 0;
        if (child < 0 || waitpid(child, &status, 0) < 0)
            return 1;
        if (status)
            printf("crashed: %s", WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "the exit status is not 0");
        putchar('\n');
        fflush(stdout);
    }
    return 0;
}
