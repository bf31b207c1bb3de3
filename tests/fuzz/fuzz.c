/* libFuzzer's entry point, and the helpers of fuzz.h. */
#include "fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

#include "ir/support/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena arena = {0};
    Error err = {0};
    fuzz(&arena, &(Blob){.data = (unsigned char *)data, .size = size, .kind = BLOB_BORROWED}, &err);
    /* A message may quote the input, and the fuzzer soon learns these words. */
    if (strstr(err.message, "internal error") && !memmem(data, size, "internal", strlen("internal"))) {
        fprintf(stderr, "%s\n", err.message);
        abort();
    }
    arena_free(&arena);
    return 0;
}

Graph *small_graph(Arena *arena, Error *err)
{
    Graph *g = graph_new(arena, err);
    *g->fold_budget = 1 << 18;
    return g;
}

static void add_binding(Arena *arena, Bindings *bindings, const char *name, const char *text)
{
    PUSH(arena, *bindings, arena_copy(arena, &(Binding){name, text}, sizeof(Binding)));
}

bool give_ranges(Arena *arena, const Listing *listing, ImportOptions *options)
{
    static const char *const ranges[] = {"0..3", "1..8", "1..40:2", "2..17", "3..3", "0..70:64", "1..300"};
    ListedTensors inputs = listing->graphs.len ? listing->graphs.at[0]->inputs : (ListedTensors){0};
    EACH (const ListedTensor, input, inputs) {
        Strings sizes = {0};
        for (int axis = 0; axis < input->shape.len; axis++) {
            const char *symbol = input->symbols[axis];
            int choice = (int)((symbol ? hash_bytes(0, symbol, strlen(symbol)) : (uint64_t)axis) % COUNT_OF(ranges));
            bool is_open = input->shape.at[axis] < 0;
            PUSH(arena, sizes,
                 arena_printf(arena, is_open ? "n%" PRId64 : "%" PRId64, is_open ? choice : input->shape.at[axis]));
            if (is_open)
                add_binding(arena, &options->dims, sizes.at[axis], ranges[choice]);
        }
        if (ints_contain(input->shape, -1))
            add_binding(arena, &options->shapes, input->name, join_strings(arena, sizes, ","));
    }
    return options->dims.len > 0;
}

void run_passes(Graph *g)
{
    PassOptions options = {
        .level = g->nodes.len % 4 ? OPT_SPEED : OPT_NONE, .machine = APPLICATION_MACHINE, .verify = true};
    Program *p = optimize_graph(g, &options) ? lower_graph(g, "model", &options) : NULL;
    if (p)
        finish_program(p, &options, g->err);
}

static void close_file(void *descriptor)
{
    close(*(int *)descriptor);
}

const char *as_path(Arena *arena, const Blob *file)
{
    int descriptor = memfd_create("input", 0);
    if (descriptor < 0 || write(descriptor, file->data, file->size) != (ssize_t)file->size)
        out_of_memory();
    arena_defer(arena, close_file, arena_copy(arena, &descriptor, sizeof descriptor));
    return arena_printf(arena, "/proc/self/fd/%d", descriptor);
}
